//! What is checked before a revision's first object is touched.

use drover_kubernetes::Cluster;
use drover_manifest::{listed, some_of};

use super::content::Content;
use super::live::Live;
use super::offer::Offer;
use super::sync::{Fault, NAMED};
use crate::obstacle::Obstacle;
use crate::owner::{Owner, RENEW_SECRETS};
use crate::place::{Extent, Place, Write};

pub(crate) async fn check(
    cluster: &Cluster,
    owner: &Owner,
    offer: &Offer,
    is_upgrade: bool,
) -> Result<(), Obstacle> {
    let content = &*offer.content;
    let places: Vec<_> = content.places().collect();
    let account = owner.account.as_ref().map(|name| Place::core("ServiceAccount", &owner.namespace, name));
    let namespace =
        Some(Place::core("Namespace", "", &owner.namespace)).filter(|place| !places.contains(place));
    for needed in namespace.into_iter().chain(account) {
        if needed.read(cluster, Extent::Metadata).await?.is_none() {
            return Err(Obstacle::retrying(format!("there is no {needed}")));
        }
    }
    let found = Live::read(cluster, &places).await?;
    let conflicts: Vec<_> =
        places.iter().zip(&found).filter_map(|(place, live)| live.as_ref()?.conflict(place, owner)).collect();
    if !conflicts.is_empty() {
        return Err(Obstacle::retrying(listed(conflicts, NAMED)));
    }
    let existing = places.iter().zip(&found).filter_map(|(place, live)| live.as_ref().and(Some(place)));
    let replaced = some_of(existing.filter(|place| offer.generated.contains(place)), NAMED);
    if !replaced.is_empty() && owner.annotation(RENEW_SECRETS) != "true" {
        return Err(Obstacle::blocked(format!(
            "its chart would make up new values for {replaced}; give the present ones in its values, \
             or annotate it {RENEW_SECRETS}=true"
        )));
    }
    if owner.checks_crds {
        crds(cluster, content).await?;
    }
    if is_upgrade { rehearse(cluster, owner, content).await } else { Ok(()) }
}

async fn crds(cluster: &Cluster, content: &Content) -> Result<(), Obstacle> {
    let mut findings = Vec::new();
    for part in content.parts.iter().filter(|part| part.place.is_crd()) {
        if let Some(live) = part.place.read(cluster, Extent::Whole).await? {
            findings.extend(drover_bundle::unsafe_changes(&live, &part.object));
        }
    }
    match findings.is_empty() {
        true => Ok(()),
        false => Err(Obstacle::blocked(format!(
            "its CRDs are not safe for stored objects: {}",
            findings.join("; ")
        ))),
    }
}

/// A missing right or an immutable field shows here, while the old revision is still whole.
async fn rehearse(cluster: &Cluster, owner: &Owner, content: &Content) -> Result<(), Obstacle> {
    // These may rely on an object that comes before them, which a dry run does not store.
    let is_dependent = |place: &Place| content.defines(place) || place.kind == "Pod";
    for part in content.parts.iter().filter(|part| !is_dependent(&part.place)) {
        let outcome = part.place.apply(cluster, owner, &part.object, Write::DryRun).await;
        if let Some(fault) =
            outcome.err().map(|error| Fault::of(&part.place, error)).filter(|fault| fault.is_refusal)
        {
            return Err(Obstacle::retrying(fault.message));
        }
    }
    Ok(())
}
