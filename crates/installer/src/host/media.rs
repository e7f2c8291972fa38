//! What a BareMetalHost boots. Only its spec is written, so every protection and hold of hosts applies.

use drover_api::site::{AgentInstallation, BareMetalHost, InstallStep};
use drover_kubernetes::holds;
use drover_sites::host::protection::{DETACHED, IN_SERVICE, JOINING};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::steps::RETRY;
use crate::site::is_paused;

/// Who has detached a host, as upstream spells it.
const DETACHER: &str = "assisted-service-controller";

fn image(metal: &BareMetalHost) -> Option<&str> {
    metal.spec.image.as_ref().map(|image| image.url.as_str()).filter(|url| !url.is_empty())
}

/// Whether it has an image that someone else gave it, which is never taken away.
pub(crate) fn has_other_image(metal: &BareMetalHost) -> bool {
    let own = format!("/sites/{}/", metal.namespace().unwrap_or_default());
    image(metal).is_some_and(|url| !(url.contains(&own) && url.contains("/iso/")))
}

pub(crate) fn has_bmc(metal: &BareMetalHost) -> bool {
    metal.spec.bmc.as_ref().is_some_and(|bmc| !bmc.address.is_empty())
}

/// Whether its BMC has yet to eject the discovery ISO.
pub(crate) fn is_inserted(metal: &BareMetalHost) -> bool {
    let state = metal.status.as_ref().and_then(|status| status.provisioning.as_ref());
    has_bmc(metal) && (image(metal).is_some() || state.is_some_and(|own| own.state != "available"))
}

/// The patch that gives a host the ISO at `url` until its disk is written.
///
/// A host of an installed cluster is opened only once it is marked as maybe in service, so that it always waits for approval.
pub(crate) fn steer(
    metal: &BareMetalHost,
    installation: Option<&AgentInstallation>,
    url: &str,
    is_cluster_installed: bool,
    now: Timestamp,
) -> Option<Value> {
    if is_paused(metal) || !has_bmc(metal) || has_other_image(metal) {
        return None;
    }
    // From here on it runs a node, so if its record is lost, its next ISO must be held.
    if installation.is_some_and(|own| own.step >= InstallStep::Enter) && !is_inserted(metal) {
        let mark = json!({"metadata": {"annotations": {IN_SERVICE: now}}});
        return (!metal.annotations().contains_key(IN_SERVICE)).then_some(mark);
    }
    let (restarts, asked) = (installation.map_or(0, |own| own.restarts), metal.annotations().get(RETRY));
    let again = (restarts > 0 || asked.is_some())
        .then(|| format!("/{restarts}-{}/", &holds::digest(asked.map(String::as_str))[..4]));
    let wanted = match (installation, image(metal)) {
        (Some(own), _) if own.step > InstallStep::Write => None,
        // A new URL would cut its power in mid-write.
        (Some(_), Some(present)) if again.as_ref().is_none_or(|again| present.contains(again)) => {
            Some(present.to_owned())
        }
        _ => Some(match (again, url.rsplit_once('/')) {
            (Some(again), Some((folder, file))) => format!("{folder}{again}{file}"),
            _ => url.to_owned(),
        }),
    };
    let mut patch =
        json!({"spec": {"image": wanted.as_ref().map(|url| json!({"url": url, "format": "live-iso"}))}});
    if is_cluster_installed && metal.annotations().get(JOINING) != metal.metadata.uid.as_ref() {
        patch["metadata"] = json!({"annotations": {JOINING: metal.uid()}});
        return metal.annotations().contains_key(IN_SERVICE).then_some(patch);
    }
    (wanted.as_deref() != image(metal)).then_some(patch)
}

/// The patch that leaves an installed host alone for good.
pub(crate) fn detach() -> Value {
    json!({"metadata": {"annotations": {DETACHED: DETACHER, JOINING: null}}})
}

/// The patch that protects again a host that turns out not to be new.
pub(crate) fn close(metal: &BareMetalHost) -> Option<Value> {
    let is_open = metal.annotations().contains_key(JOINING) && !is_paused(metal) && !has_other_image(metal);
    is_open.then(|| json!({"metadata": {"annotations": {JOINING: null}}, "spec": {"image": null}}))
}
