//! From a workload and its pods to the reason that it does not run.
//!
//! Objects are plain JSON, since saved ones are often partial. A cause's text has no counts, times or pods' names, and
//! is the same at each stage of a crash loop, so a status that quotes it is not rewritten at every restart.

mod cause;
mod pod;
#[cfg(test)]
mod tests;
mod words;

use drover_manifest::listed;
use serde_json::Value;

pub use self::cause::{Cause, Fault};
pub use self::pod::{Evidence, of_pod};
pub use self::words::{essence, one_line};

/// Causes that a summary spells out. The rest are counted.
const MOST_NAMED: usize = 3;

/// Why these workloads do not run, the gravest cause first. Those of `pods` that none of them selects are passed over.
///
/// It is empty if nothing is wrong, or if their pods are merely on their way.
pub fn causes<'a>(workloads: &[&Value], pods: impl IntoIterator<Item = &'a Value>) -> Vec<Cause> {
    let own = pods.into_iter().filter(|pod| workloads.iter().any(|workload| selects(workload, pod)));
    let of_pods = own.filter(|pod| !is_spent(pod)).flat_map(|pod| of_pod(pod, &Evidence::default()));
    grouped(workloads.iter().filter_map(|workload| refusal(workload)).chain(of_pods))
}

/// The gravest causes as one line for a status, or `None` if there are none.
pub fn summary(causes: &[Cause]) -> Option<String> {
    (!causes.is_empty()).then(|| listed(causes, MOST_NAMED))
}

/// Joins the causes that share a fault, an image and a message, and puts the gravest first.
pub fn grouped(causes: impl IntoIterator<Item = Cause>) -> Vec<Cause> {
    let mut all = Vec::from_iter(causes);
    all.sort_by(|this, that| this.key().cmp(&that.key()));
    all.dedup_by(|later, first| {
        let is_same = later.key() == first.key();
        if is_same {
            first.containers.append(&mut later.containers);
        }
        is_same
    });
    all
}

/// Why the API server refuses a Deployment's or a ReplicaSet's pods, if it does.
pub fn refusal(workload: &Value) -> Option<Cause> {
    let failure = condition(workload, "ReplicaFailure").filter(|failure| failure["status"] == "True")?;
    Some(refused(text(&failure["message"])))
}

/// The cause behind a controller's message that it could not make a pod.
pub fn refused(message: &str) -> Cause {
    // Each attempt names another pod.
    let reason = message.split_once("\" is ").filter(|(start, _)| start.contains("pods \""));
    Cause::new(Fault::Refused, &one_line(reason.map_or(message, |(_, reason)| reason)))
}

/// Whether a pod is in the namespace of a workload or a disruption budget, and matches its selector.
///
/// A selector with no terms picks nothing.
pub fn selects(workload: &Value, pod: &Value) -> bool {
    let (selector, labels) = (&workload["spec"]["selector"], &pod["metadata"]["labels"]);
    let pairs = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = items(&selector["matchExpressions"]).iter().map(|term| {
        let label = &labels[text(&term["key"])];
        match text(&term["operator"]) {
            "In" => items(&term["values"]).contains(label),
            "NotIn" => !items(&term["values"]).contains(label),
            "Exists" => !label.is_null(),
            "DoesNotExist" => label.is_null(),
            _ => false,
        }
    });
    let mut terms = pairs.map(|(key, value)| labels[key] == *value).chain(expressions).peekable();
    workload["metadata"]["namespace"] == pod["metadata"]["namespace"]
        && terms.peek().is_some()
        && terms.all(|holds| holds)
}

/// Whether a pod is one that its controller has replaced. An evicted pod lingers, and says nothing of the present.
pub fn is_spent(pod: &Value) -> bool {
    let is_of_job = items(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Job");
    !pod["metadata"]["deletionTimestamp"].is_null() || (pod["status"]["phase"] == "Failed" && !is_of_job)
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
