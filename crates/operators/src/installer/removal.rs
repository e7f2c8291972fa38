//! What is deleted once no revision has it, and what is held.

use std::collections::BTreeSet;

use drover_api::application::{HeldObject, Hold};
use drover_kubernetes::holds::{self, Leaving, Limits, Reason};
use drover_kubernetes::{Cluster, Error};
use drover_manifest::{counted, some_of};
use drover_plan::{items, text};

use super::live::Live;
use crate::owner::{KEEP_CRDS, Owner, is_on};
use crate::place::{Extent, Place, code};

/// Helm's, which works here for every format, on the bundle's object or on the live one.
const POLICY: &str = "helm.sh/resource-policy";

/// How many held objects a status lists.
const LISTED: usize = 100;

/// An object that its owner no longer needs.
pub(crate) struct Leftover {
    pub place: Place,
    pub live: Live,
    /// For a CRD, the objects of its kind that are not the owner's own, or why they cannot be listed.
    pub instances: Result<Vec<Live>, String>,
}

/// What happens to the leftovers.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Removal {
    /// Each with its UID.
    pub deleting: Vec<(Place, String)>,
    /// The UIDs that an approval has just released.
    pub approved: Vec<String>,
    pub hold: Option<Hold>,
    /// All that must be looked at again.
    pub remaining: BTreeSet<Place>,
}

/// Those of the places that still have an object of the owner's which it is to delete.
pub(crate) async fn observe(
    cluster: &Cluster,
    owner: &Owner,
    places: &BTreeSet<Place>,
) -> Result<Vec<Leftover>, Error> {
    let (places, mut leftovers) = (Vec::from_iter(places.iter().cloned()), Vec::<Leftover>::new());
    let found = Live::read(cluster, &places).await?;
    for (place, live) in places.into_iter().zip(found) {
        let Some(live) = live.filter(|live| is_to_go(&place, live, owner)) else { continue };
        // It may have been installed in two API versions.
        if leftovers.iter().all(|other| other.live.uid() != live.uid()) {
            let is_open = place.is_crd() && !live.is_deleted();
            let instances = if is_open { instances(cluster, owner, &place).await? } else { Ok(Vec::new()) };
            leftovers.push(Leftover { place, live, instances });
        }
    }
    Ok(leftovers)
}

fn is_to_go(place: &Place, live: &Live, owner: &Owner) -> bool {
    let is_kept = live.annotation(POLICY) == "keep" || (place.is_crd() && is_on(owner.annotation(KEEP_CRDS)));
    live.belongs_to(owner) && !is_kept && (place.is_crd() || !live.is_deleted())
}

async fn instances(
    cluster: &Cluster,
    owner: &Owner,
    crd: &Place,
) -> Result<Result<Vec<Live>, String>, Error> {
    let crd = crd.read(cluster, Extent::Whole).await?.unwrap_or_default();
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    // The stored version needs no conversion webhook, whose operator may be down.
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let Some(version) = served.max_by_key(|version| version["storage"] == true) else {
        return Ok(Err("no version is served".to_owned()));
    };
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
    let all = Place::all(&api_version, text(&names["kind"]), text(&names["plural"]));
    Ok(match all.list(cluster, Extent::Metadata, "").await {
        Ok(Some(found)) => {
            let is_lost = |live: &Live| !live.belongs_to(owner) || live.annotation(POLICY) == "keep";
            Ok(found.into_iter().map(Live).filter(is_lost).collect())
        }
        Ok(None) => Err("the kind is not served".to_owned()),
        // The server's cache of the kind is starting.
        Err(error) if code(&error) == 429 => return Err(error),
        Err(error) => Err(error.cause()),
    })
}

/// On an uninstall, nothing goes while anything is held. After an upgrade, only what is held stays.
pub(crate) fn decide(owner: &Owner, leftovers: &[Leftover], approved: &BTreeSet<String>) -> Removal {
    let mut held = held(leftovers, approved);
    let lost = held.iter().flat_map(|(each, _)| each.instances.iter().flatten().chain([&each.live]));
    let digest = holds::digest(lost.map(Live::uid));
    let mut removal = Removal::default();
    if owner.approves(&digest) {
        removal.approved = held.drain(..).map(|(each, _)| each.live.uid().to_owned()).collect();
    }
    let is_free = |each: &&Leftover| {
        (held.is_empty() || !owner.is_deleted) && held.iter().all(|(other, _)| other.place != each.place)
    };
    let free: Vec<_> = leftovers.iter().filter(is_free).collect();
    // The operator stays until its CRDs have gone, since their objects' finalizers are its to remove.
    let has_crds = free.iter().any(|each| each.place.is_crd());
    let due = free.into_iter().filter(|each| each.place.is_crd() == has_crds && !each.live.is_deleted());
    removal.deleting = due.map(|each| (each.place.clone(), each.live.uid().to_owned())).collect();
    removal.remaining = leftovers.iter().map(|each| each.place.clone()).collect();
    removal.hold = hold(digest, held.into_iter().map(|(each, reason)| (each.place.id(), reason)));
    removal
}

fn held<'a>(leftovers: &'a [Leftover], approved: &BTreeSet<String>) -> Vec<(&'a Leftover, String)> {
    let is_at_stake = |each: &&Leftover| {
        let is_empty_crd = each.place.is_crd() && each.instances.as_ref().is_ok_and(Vec::is_empty);
        !is_empty_crd && !each.live.is_deleted() && !approved.contains(each.live.uid())
    };
    let at_stake: Vec<_> = leftovers.iter().filter(is_at_stake).collect();
    let ids: Vec<_> = at_stake.iter().map(|each| each.place.id()).collect();
    let leaving =
        ids.iter().zip(&at_stake).map(|(id, each)| Leaving { id, source: None, asks: takes_claims(each) });
    let leaving: Vec<_> = leaving.collect();
    // An uninstall removes everything, so numbers say nothing.
    let reasons = holds::decide(&leaving, 0, Limits { count: usize::MAX, ..Limits::default() });
    let mut held: Vec<_> =
        at_stake.into_iter().zip(reasons).filter_map(|(each, reason)| Some((each, reason?))).collect();
    held.sort_by_key(|(_, reason)| *reason);
    held.into_iter().map(|(each, reason)| (each, explained(each, reason))).collect()
}

/// Whether it is a StatefulSet whose claims Kubernetes deletes with it.
fn takes_claims(leftover: &Leftover) -> bool {
    let spec = &leftover.live.0["spec"];
    spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !items(&spec["volumeClaimTemplates"]).is_empty()
}

fn explained(leftover: &Leftover, reason: Reason) -> String {
    let name = |live: &Live| match ["namespace", "name"].map(|field| text(&live.0["metadata"][field])) {
        ["", name] => name.to_owned(),
        [namespace, name] => format!("{namespace}/{name}"),
    };
    match &leftover.instances {
        Err(cause) => format!("its objects would be lost, and cannot be listed: {cause}"),
        _ if takes_claims(leftover) => Reason::Loses("its volumes").to_string(),
        Ok(found) if found.is_empty() => reason.to_string(),
        Ok(found) => format!(
            "{} would be lost: {}",
            counted(found.len(), "object"),
            some_of(found.iter().map(name), 3)
        ),
    }
}

/// `None` if nothing is held.
pub(crate) fn hold(
    digest: String,
    held: impl Iterator<Item = (drover_kubernetes::Id, String)>,
) -> Option<Hold> {
    let mut hold = Hold { digest, ..Hold::default() };
    for (id, reason) in held {
        let [group, kind, namespace, name] =
            [id.group, id.kind, id.namespace, id.name].map(|part| part.to_string());
        hold.total += 1;
        *hold.kinds.entry(kind.clone()).or_default() += 1;
        if hold.objects.len() < LISTED {
            hold.objects.push(HeldObject { group, kind, namespace, name, reason });
        }
    }
    (hold.total > 0).then_some(hold)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::owner::INSTALLED_BY;
    use crate::testing::owner;

    fn live(name: &str) -> Live {
        Live(json!({"metadata": {"name": name, "uid": name, "annotations": {INSTALLED_BY: owner().mark()}}}))
    }

    fn crd(name: &str, instances: Result<&[&str], &str>) -> Leftover {
        let all =
            Place::all("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
        let instances =
            instances.map(|names| names.iter().copied().map(live).collect()).map_err(str::to_owned);
        Leftover { place: all.at("", name), live: live(name), instances }
    }

    fn core(kind: &str, name: &str) -> Leftover {
        Leftover { place: Place::core(kind, "a", name), live: live(name), instances: Ok(Vec::new()) }
    }

    fn leaving() -> Owner {
        Owner { is_deleted: true, ..owner() }
    }

    /// The names of what is deleted, and of what is held.
    fn outcome(owner: &Owner, leftovers: &[Leftover]) -> [String; 2] {
        let removal = decide(owner, leftovers, &BTreeSet::new());
        let held = removal.hold.into_iter().flat_map(|hold| hold.objects).map(|each| each.name);
        [Vec::from_iter(removal.deleting.into_iter().map(|(_, uid)| uid)), held.collect()]
            .map(|names| names.join(" "))
    }

    #[test]
    fn a_crd_with_objects_holds_a_whole_uninstall_but_only_itself_after_an_upgrade() {
        let leftovers = [crd("used", Ok(&["w"])), core("ConfigMap", "map")];
        assert_eq!(outcome(&leaving(), &leftovers), ["", "used"]);
        assert_eq!(outcome(&owner(), &leftovers), ["map", "used"]);
    }

    #[test]
    fn a_crd_whose_objects_cannot_be_listed_is_held_and_so_is_a_volume() {
        let leftovers = [crd("dark", Err("no webhook")), core("PersistentVolumeClaim", "data")];
        assert_eq!(outcome(&leaving(), &leftovers), ["", "data dark"]);
    }

    #[test]
    fn a_stateful_set_is_held_only_if_its_claims_would_go_with_it() {
        for (policy, expected) in [("Delete", ["", "db"]), ("Retain", ["db", ""])] {
            let mut set = core("StatefulSet", "db");
            set.live.0["spec"] = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
            assert_eq!(outcome(&leaving(), &[set]), expected);
        }
    }

    #[test]
    fn the_operator_goes_only_after_its_crds_have() {
        let mut leftovers = [crd("empty", Ok(&[])), core("ConfigMap", "map")];
        assert_eq!(outcome(&leaving(), &leftovers), ["empty", ""]);
        leftovers[0].live.0["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert_eq!(outcome(&leaving(), &leftovers), ["", ""]);
        assert_eq!(outcome(&leaving(), &leftovers[1..]), ["map", ""]);
    }

    #[test]
    fn an_approval_covers_the_objects_that_were_shown_and_lasts_through_the_removal() {
        let (mut owner, shown) =
            (leaving(), [crd("used", Ok(&["w"])), core("PersistentVolumeClaim", "data")]);
        let digest = decide(&owner, &shown, &BTreeSet::new()).hold.unwrap().digest;
        owner.annotations.insert(holds::APPROVAL.into(), digest);
        let more = [crd("used", Ok(&["w", "later"])), core("PersistentVolumeClaim", "data")];
        assert_eq!(outcome(&owner, &more), ["", "data used"]);
        assert_eq!(outcome(&owner, &shown), ["used", ""]);
        let approved = decide(&owner, &shown, &BTreeSet::new()).approved.into_iter().collect();
        assert_eq!(
            decide(&owner, &shown[1..], &approved).deleting,
            [(shown[1].place.clone(), "data".into())]
        );
    }

    #[test]
    fn what_is_anothers_or_asked_to_be_kept_is_not_deleted() {
        let (Leftover { place, mut live, .. }, mut keeper) = (crd("a", Ok(&[])), owner());
        keeper.annotations.insert(KEEP_CRDS.into(), "True".into());
        assert!(is_to_go(&place, &live, &owner()) && !is_to_go(&place, &live, &keeper));
        assert!(!is_to_go(&place, &live, &Owner { name: "other".into(), ..owner() }));
        live.0["metadata"]["annotations"][POLICY] = json!("keep");
        assert!(!is_to_go(&place, &live, &owner()));
    }
}
