//! `ran.openshift.io/v1alpha1`: enforcing policies on some clusters, a few at a time.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::application::Others;
use crate::schemas::conditions;
use crate::{Condition, Reference};

/// Which policies are enforced, where, and at what pace.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "ran.openshift.io", version = "v1alpha1", kind = "ClusterGroupUpgrade")]
#[kube(plural = "clustergroupupgrades", shortname = "cgu", namespaced)]
#[kube(status = "ClusterGroupUpgradeStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Enforces informing policies once, in order, on a few clusters at a time.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[-1:].reason"))]
#[kube(printcolumn(name = "Details", type_ = "string", json_path = ".status.conditions[-1:].message"))]
pub struct ClusterGroupUpgradeSpec {
    /// Whether it may start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = true))]
    pub enable: Option<bool>,
    /// Clusters by name, in the order in which they go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    /// More clusters, each entry as `KEY=VALUE`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_selector: Vec<String>,
    /// More clusters, which pass any of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_label_selectors: Vec<LabelSelector>,
    /// The policies' names, in the order in which they are enforced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_policies: Vec<String>,
    /// The pace.
    pub remediation_strategy: RemediationStrategy,
    /// With `Abort`, a batch that runs out of time ends the upgrade. Otherwise the next starts.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub batch_timeout_action: String,
    /// Upgrades that must succeed first.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "blockingCRs")]
    pub blocking_crs: Vec<Reference>,
    /// Changes to the clusters' labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<UpgradeActions>,
    /// Whether images are fetched first. drover does not, and so does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = false))]
    pub pre_caching: Option<bool>,
    /// Whether each cluster is backed up first. drover does not, and so does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = false))]
    pub backup: Option<bool>,
    /// Work to deliver in place of policies. drover does not, and so does not start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifest_work_templates: Vec<String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The pace of an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemediationStrategy {
    /// Clusters that go first, one at a time. If one runs out of time, no other starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canaries: Vec<String>,
    /// The size of a batch. Less than 1 means all.
    pub max_concurrency: i64,
    /// Minutes for the whole upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 240))]
    pub timeout: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What an upgrade does to its ManagedClusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeActions {
    /// To all that need it, as it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_enable: Option<ClusterMarks>,
    /// To each, once it complies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_completion: Option<ClusterMarks>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Changes to a ManagedCluster's labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterMarks {
    /// Labels to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub add_cluster_labels: BTreeMap<String, String>,
    /// Labels to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_cluster_labels: Vec<String>,
    /// The older way to remove labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub delete_cluster_labels: BTreeMap<String, String>,
    /// Annotations to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub add_cluster_annotations: BTreeMap<String, String>,
    /// Annotations to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_cluster_annotations: Vec<String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How far an upgrade is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterGroupUpgradeStatus {
    /// The aspects of its state, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The batches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remediation_plan: Vec<Vec<String>>,
    /// The size of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub computed_max_concurrency: Option<i64>,
    /// The policies, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_policies_for_upgrade: Vec<Reference>,
    /// Those that every cluster complied with at the start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_policies_compliant_before_upgrade: Vec<String>,
    /// The clusters that it has finished with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterOutcome>,
    /// The batch that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<UpgradeProgress>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How an upgrade ended for one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOutcome {
    /// The cluster.
    pub name: String,
    /// `complete` or `timedout`.
    pub state: String,
    /// The policy at which it ran out of time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_policy: Option<Reference>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An upgrade's clock, and its current batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeProgress {
    /// When it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    /// The batch, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_batch: Option<i64>,
    /// When that started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_batch_started_at: Option<Time>,
    /// Each of its clusters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub current_batch_remediation_progress: BTreeMap<String, ClusterProgress>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How far one cluster of a batch is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterProgress {
    /// InProgress or Completed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// The policy that it is at, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_index: Option<i64>,
    /// Since when it has complied with that, if the policy asks for a soak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_compliant_at: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
