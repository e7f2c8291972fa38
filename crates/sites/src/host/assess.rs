//! A host's health, from drover's status or from upstream's.

use drover_api::site::BareMetalHost;
use drover_kubernetes::Health;
use drover_kubernetes::conditions::{find, holding};
use kube::ResourceExt;

use super::hold;
use super::protection::{Membership, Protection};
use super::report::{CONFINED, MANAGEABLE};

/// How a host is doing, and why.
pub fn assess(host: &BareMetalHost) -> (Health, String) {
    let spec = &host.spec;
    // What its cluster means for it is in its state.
    let protections = Protection::all(host.annotations(), spec.externally_provisioned, &Membership::Free);
    let is_detached = host.status.as_ref().is_some_and(|status| status.operational_status == "detached");
    let status = match (&host.status, protections.first()) {
        _ if is_detached => return (Health::Healthy, Protection::Detached.to_string()),
        (_, Some(paused @ Protection::Paused)) => return (Health::Paused, paused.to_string()),
        (None, _) => return (Health::Progressing, "no controller has reported on it".to_owned()),
        (Some(status), _) => status,
    };
    let confined = find(&status.conditions, MANAGEABLE).filter(|condition| condition.reason == CONFINED);
    if let Some(wait) = confined.or(holding(&status.conditions, hold::CONDITION)) {
        return (Health::Paused, wait.message.clone());
    }
    let state = status.provisioning.as_ref().map_or("", |provisioning| &provisioning.state);
    let awaits_image = spec.online
        && (spec.image.as_ref().is_some_and(|image| !image.url.is_empty()) || spec.custom_deploy.is_some());
    let (health, message) = match (status.operational_status.as_str(), state) {
        _ if !status.error_type.is_empty() => {
            return (Health::Degraded, format!("{}: {}", status.error_type, status.error_message));
        }
        ("error", _) => (Health::Degraded, status.error_message.as_str()),
        ("servicing", _) => (Health::Progressing, "its firmware is being changed"),
        _ if protections.contains(&Protection::External) => (Health::Healthy, ""),
        (_, "available" | "ready") if awaits_image => (Health::Progressing, "it awaits its image"),
        (_, "provisioned" | "externally provisioned" | "available" | "ready" | "unmanaged") => {
            (Health::Healthy, "")
        }
        (_, "") => (Health::Progressing, "it is not registered"),
        _ => return (Health::Progressing, format!("it is {state}")),
    };
    (health, message.to_owned())
}
