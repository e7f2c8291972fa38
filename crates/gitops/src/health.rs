//! The health of the kinds that Argo CD assesses. Only these hold up a wave.

mod policies;
mod services;
#[cfg(test)]
mod tests;
mod workloads;

use drover_api::Condition;
use drover_api::application::HealthCode;
use serde::Deserialize;
use serde_json::Value;

/// Keeps a hook from vanishing before its outcome is read, so its deletion says nothing of its health.
const HOOK_FINALIZER: &str = "argocd.argoproj.io/hook-finalizer";

/// How an object is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    /// The verdict.
    pub code: HealthCode,
    /// The cause, which is mostly empty for a healthy object.
    pub message: String,
}

/// Whether objects of this kind are assessed here, and so must be healthy before the next wave starts.
pub fn gates(group: &str, kind: &str) -> bool {
    assessor(group, kind).is_some()
}

/// The health of a live object, if its kind [`gates`].
pub fn assess(object: &Value) -> Option<Assessment> {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let assessor = assessor(group, text(&object["kind"]))?;
    let metadata = &object["metadata"];
    let is_kept_hook = items(&metadata["finalizers"]).iter().any(|finalizer| finalizer == HOOK_FINALIZER);
    if !metadata["deletionTimestamp"].is_null() && !is_kept_hook {
        return Some(progressing("it is being deleted"));
    }
    Some(assessor(object))
}

fn assessor(group: &str, kind: &str) -> Option<fn(&Value) -> Assessment> {
    Some(match (group, kind) {
        ("", "PersistentVolumeClaim") => services::claim,
        ("", "Pod") => workloads::pod,
        ("", "Service") => services::service,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => services::definition,
        ("apiregistration.k8s.io", "APIService") => services::api_service,
        ("apps", "DaemonSet") => workloads::daemon_set,
        ("apps", "Deployment") => workloads::deployment,
        ("apps", "ReplicaSet") => workloads::replica_set,
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps.openshift.io", "DeploymentConfig") => workloads::deployment_config,
        ("argoproj.io", "Workflow") => workloads::workflow,
        ("autoscaling", "HorizontalPodAutoscaler") => services::autoscaler,
        ("batch", "CronJob") => workloads::cron_job,
        ("batch", "Job") => workloads::job,
        ("extensions" | "networking.k8s.io", "Ingress") => services::load_balancer,
        ("operators.coreos.com", "Subscription") => services::subscription,
        ("policy", "PodDisruptionBudget") => services::disruption_budget,
        ("policy.open-cluster-management.io", "CertificatePolicy") => policies::certificate,
        ("policy.open-cluster-management.io", "ConfigurationPolicy") => policies::configuration,
        ("policy.open-cluster-management.io", "OperatorPolicy") => policies::operator,
        ("policy.open-cluster-management.io", "Policy") => policies::policy,
        ("route.openshift.io", "Route") => services::route,
        _ => return None,
    })
}

fn verdict(code: HealthCode, message: impl Into<String>) -> Assessment {
    Assessment { code, message: message.into() }
}

fn healthy() -> Assessment {
    verdict(HealthCode::Healthy, "")
}

fn progressing(message: impl Into<String>) -> Assessment {
    verdict(HealthCode::Progressing, message)
}

fn degraded(message: impl Into<String>) -> Assessment {
    verdict(HealthCode::Degraded, message)
}

fn unreported() -> Assessment {
    progressing("no controller has reported on it")
}

fn unobserved() -> Assessment {
    progressing("its controller has not seen the latest change")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Kubernetes leaves out a count of zero.
fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

fn conditions(status: &Value) -> Vec<Condition> {
    Vec::deserialize(&status["conditions"]).unwrap_or_default()
}

/// What happened, followed by the details that a controller gave, if any.
fn with_detail(summary: &str, detail: &str) -> String {
    if detail.is_empty() { summary.to_owned() } else { format!("{summary}: {detail}") }
}

fn with_cause(summary: &str, condition: &Condition) -> String {
    with_detail(summary, if condition.message.is_empty() { &condition.reason } else { &condition.message })
}
