//! Which machines are replaced when they are unhealthy.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Condition;

const DURATION: &str = r"^0$|^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$";

/// Which machines to watch, and what makes one unhealthy.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machine.openshift.io", version = "v1beta1", kind = "MachineHealthCheck", namespaced)]
#[kube(status = "MachineHealthCheckStatus", derive = "Default", derive = "PartialEq")]
#[kube(shortname = "mhc", shortname = "mhcs")]
#[kube(doc = "Deletes unhealthy Machines, so that their set replaces them, unless too many are unhealthy.")]
#[kube(printcolumn(name = "MaxUnhealthy", type_ = "string", json_path = ".spec.maxUnhealthy"))]
#[kube(printcolumn(name = "ExpectedMachines", type_ = "integer", json_path = ".status.expectedMachines"))]
#[kube(printcolumn(name = "CurrentHealthy", type_ = "integer", json_path = ".status.currentHealthy"))]
pub struct MachineHealthCheckSpec {
    /// Picks the machines. An empty one picks all in the namespace.
    #[serde(default)]
    pub selector: LabelSelector,
    /// A node that meets any of these is unhealthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unhealthy_conditions: Vec<UnhealthyCondition>,
    /// Nothing is remediated while more machines than this, a number or a percentage, are unhealthy.
    #[serde(default = "all_machines")]
    #[schemars(schema_with = "number_or_percentage")]
    pub max_unhealthy: IntOrString,
    /// How long a machine may be without a node. With 0, for ever.
    #[serde(default = "ten_minutes")]
    #[schemars(regex(pattern = DURATION))]
    pub node_startup_timeout: String,
    /// A template for objects through which another controller remediates, in place of a deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remediation_template: Option<ObjectReference>,
}

fn all_machines() -> IntOrString {
    IntOrString::String("100%".to_owned())
}

fn ten_minutes() -> String {
    "10m".to_owned()
}

fn number_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": "^((100|[0-9]{1,2})%|[0-9]+)$"})
}

/// A state of a node that is unhealthy if it lasts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyCondition {
    /// The type of the node's condition.
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Its status.
    #[schemars(length(min = 1))]
    pub status: String,
    /// How long it must last.
    #[schemars(regex(pattern = DURATION))]
    pub timeout: String,
}

/// How the machines are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineHealthCheckStatus {
    /// How many the selector picks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_machines: Option<i32>,
    /// How many of those are healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_healthy: Option<i32>,
    /// How many more may become unhealthy before remediation stops.
    #[serde(default)]
    pub remediations_allowed: i32,
    /// RemediationAllowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
