//! Takes away the finalizers that only drover's controllers would ever remove.
//!
//! Each controller puts its own back when it next runs. An Application's cascade is its author's wish and not the
//! controller's, so that one is noted in an annotation, and restored from there.

use drover_api::application::{Application, CASCADE_FINALIZER};
use drover_api::site::BareMetalHost;
use drover_kubernetes::crds::{self, Ownership};
use drover_kubernetes::{Cluster, Error, Step};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams, ObjectMeta, Patch, PatchParams};
use kube::core::GroupVersionKind;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use crate::Component;
use crate::installed::{Found, list};

/// On an Application: the finalizers that were taken from it, separated by commas.
const SET_ASIDE: &str = "drover.dev/finalizers-set-aside";

/// The one finalizer that is put on a kind which is not drover's.
const ON_SECRETS: &str = "baremetalhost.metal3.io/secret";

/// Those that have upstream's names. drover's own begin with `drover.dev/`.
const UPSTREAMS: [&str; 4] = [
    "baremetalhost.metal3.io",
    "clusterinstance.siteconfig.open-cluster-management.io/finalizer",
    "machine.machine.openshift.io",
    "managedcluster-import-controller.open-cluster-management.io/cleanup",
];

fn is_cascade(finalizer: &str) -> bool {
    matches!(finalizer.strip_prefix(CASCADE_FINALIZER), Some("" | "/foreground" | "/background"))
}

fn is_ours(kind: &str, finalizer: &str) -> bool {
    match kind {
        "Secret" => finalizer == ON_SECRETS,
        "Application" if is_cascade(finalizer) => true,
        _ => finalizer.starts_with("drover.dev/") || UPSTREAMS.contains(&finalizer),
    }
}

fn names(metadata: &ObjectMeta) -> impl Iterator<Item = &str> {
    metadata.finalizers.iter().flatten().map(String::as_str)
}

/// The change to an object's metadata that frees it, unless it is free.
fn released(kind: &str, metadata: &ObjectMeta) -> Option<Value> {
    let (ours, others): (Vec<_>, Vec<_>) = names(metadata).partition(|name| is_ours(kind, name));
    let mut change = json!({"finalizers": others});
    let cascades = Vec::from_iter(ours.iter().copied().filter(|name| is_cascade(name)));
    if !cascades.is_empty() {
        change["annotations"] = json!({SET_ASIDE: cascades.join(",")});
    }
    (!ours.is_empty()).then_some(change)
}

/// The change that undoes [`released`]. No finalizer can be added to what is being deleted.
fn restored(metadata: &ObjectMeta) -> Option<Value> {
    let aside = metadata.annotations.as_ref()?.get(SET_ASIDE)?;
    let is_missing = |name: &&str| is_cascade(name) && !names(metadata).any(is_cascade);
    let all = Vec::from_iter(names(metadata).chain(aside.split(',').filter(is_missing)));
    metadata
        .deletion_timestamp
        .is_none()
        .then(|| json!({"finalizers": all, "annotations": {SET_ASIDE: null}}))
}

/// The objects of these subsystems that have a finalizer of ours. On another's kind, the same name is another's.
pub(crate) async fn claimed(cluster: &Cluster, subsystems: &[Component]) -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    for crd in subsystems.iter().flat_map(|subsystem| subsystem.crds()) {
        if crds::ownership(cluster, std::slice::from_ref(&crd)).await? != Ownership::Ours {
            continue;
        }
        let secrets =
            (crd.name_any() == BareMetalHost::crd_name()).then(|| ApiResource::erase::<Secret>(&()));
        for resource in resource_of(&crd).into_iter().chain(secrets) {
            let is_claimed = |metadata: &ObjectMeta| released(&resource.kind, metadata).is_some();
            found.extend(list(cluster, &resource, ListParams::default(), is_claimed).await?);
        }
    }
    Ok(found)
}

fn resource_of(crd: &CustomResourceDefinition) -> Option<ApiResource> {
    let (spec, version) = (&crd.spec, crd.spec.versions.iter().find(|version| version.storage)?);
    let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
    Some(ApiResource::from_gvk_with_plural(&kind, &spec.names.plural))
}

pub(crate) async fn release(cluster: &Cluster, object: &Found) -> Result<(), Error> {
    change(cluster, object, |metadata| released(&object.resource.kind, metadata)).await
}

/// Gives each Application the cascade that `uninstall` took from it.
pub async fn restore_cascades(cluster: &Cluster) -> Result<(), Error> {
    let (resource, is_due) =
        (ApiResource::erase::<Application>(&()), |seen: &ObjectMeta| restored(seen).is_some());
    for application in list(cluster, &resource, ListParams::default(), is_due).await? {
        // One that cannot be written must not keep the controllers from starting.
        if let Err(error) = change(cluster, &application, restored).await {
            tracing::warn!("{error}");
        }
    }
    Ok(())
}

/// A list of finalizers is replaced whole, so each write is made only on the version that it was decided on.
async fn change(
    cluster: &Cluster,
    object: &Found,
    decide: impl Fn(&ObjectMeta) -> Option<Value>,
) -> Result<(), Error> {
    let (api, step) = (object.api(cluster), || format!("change the finalizers of {object}"));
    let mut seen = Some(object.metadata.clone());
    while let Some((metadata, mut change)) = seen.as_ref().and_then(|seen| Some((seen, decide(seen)?))) {
        change["resourceVersion"] = json!(metadata.resource_version);
        let patch = Patch::Merge(json!({"metadata": change}));
        match api.patch_metadata(object.name(), &PatchParams::default(), &patch).await.step(step) {
            Err(error) if error.is_stale() => {
                seen = api.get_metadata_opt(object.name()).await.step(step)?.map(|fresh| fresh.metadata);
            }
            outcome => return outcome.map(drop),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metadata(fields: Value) -> ObjectMeta {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn only_our_finalizers_are_taken() {
        for (kind, finalizer, is_taken) in [
            ("Machine", "machine.machine.openshift.io", true),
            ("ClusterExtension", "drover.dev/uninstall", true),
            ("ClusterExtension", "orphan", false),
            ("Secret", ON_SECRETS, true),
            ("Secret", "baremetalhost.metal3.io", false),
            ("Application", "resources-finalizer.argocd.argoproj.io/background", true),
            ("Application", "resources-finalizer.argocd.argoproj.io/other", false),
            ("AppProject", CASCADE_FINALIZER, false),
        ] {
            let change = released(kind, &metadata(json!({"finalizers": ["example.com/theirs", finalizer]})));
            let left = change.map(|mut change| change["finalizers"].take());
            assert_eq!(left, is_taken.then(|| json!(["example.com/theirs"])), "{finalizer} on a {kind}");
        }
    }

    #[test]
    fn a_cascade_comes_back_unless_another_was_chosen_since() {
        let mut aside =
            released("Application", &metadata(json!({"finalizers": ["a", CASCADE_FINALIZER]}))).unwrap();
        let back = json!({"finalizers": ["a", CASCADE_FINALIZER], "annotations": {SET_ASIDE: null}});
        assert_eq!(restored(&metadata(aside.clone())), Some(back));

        aside["finalizers"] = json!([format!("{CASCADE_FINALIZER}/background")]);
        assert_eq!(restored(&metadata(aside.clone())).unwrap()["finalizers"], aside["finalizers"]);
        aside["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        assert_eq!(restored(&metadata(aside)), None);
    }
}
