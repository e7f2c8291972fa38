//! What a change to the three kinds will do. No catalog or bundle is fetched for it.

use drover_plan::general::{self, Fixed};
use drover_plan::{Cause, Change, Comparison, Consequence, Effect, text};
use serde_json::Value;

use crate::KEEP_CRDS;
use crate::health::{CATALOG, DEPLOYMENT, EXTENSION};
use crate::owner::is_on;

const FIXED: &Fixed =
    &[(EXTENSION, &["/spec/namespace", "/spec/serviceAccount/name", "/spec/source/catalog/packageName"])];

/// The fields that choose or shape a bundle.
const CHOOSING: [&str; 4] = ["source", "config", "provisionerClassName", "installNamespace"];

/// The consequences of installing, changing and removing operators and their catalogs.
pub fn of(comparison: &Comparison) -> Vec<Consequence> {
    let summary = "a field that is immutable changes, so the update fails";
    let mut found = general::fixed_fields(comparison, FIXED, Effect::Refused, summary);
    let is_refused = |change: &&Change| {
        found.iter().any(|each| each.subjects.iter().any(|subject| subject.name == change.object.name()))
    };
    let extensions = comparison.changes_to(EXTENSION).filter(|change| !is_refused(change));
    let installs: Vec<_> = extensions.chain(comparison.changes_to(DEPLOYMENT)).filter_map(install).collect();
    found.extend(installs);
    found.extend(comparison.changes_to(CATALOG).filter_map(catalog));
    found
}

fn install(change: &Change) -> Option<Consequence> {
    let on = |effect, summary: &str| Some(Consequence::on(&change.object, effect, summary));
    match change.values() {
        [Some(old), None] if is_on(text(&old["metadata"]["annotations"][KEEP_CRDS])) => on(
            Effect::MayDestroy,
            "uninstalled; its CRDs stay, and any volume or namespace of its own is held for an approval",
        ),
        [Some(_), None] => on(
            Effect::Destroy,
            "uninstalled with its CRDs; one that still has objects is held for an approval",
        ),
        [Some(old), Some(new)] => {
            let causes = changed(&old, &new, &CHOOSING);
            let summary = "may move to another bundle, which restarts its pods; a CRD that it drops is held if it has objects";
            on(Effect::Reload, summary).filter(|_| !causes.is_empty()).map(|each| each.because(causes))
        }
        [None, _] => None,
    }
}

fn catalog(change: &Change) -> Option<Consequence> {
    let [Some(old), new] = change.values() else { return None };
    let (effect, summary) = match new.filter(|new| new["spec"]["availabilityMode"] != "Unavailable") {
        None => (Effect::Nothing, "what was installed from it stays, and gets no upgrades from it"),
        Some(new) if changed(&old, &new, &["source"]).is_empty() => return None,
        Some(_) => (Effect::Reload, "extensions that do not pin a version may be upgraded"),
    };
    Some(Consequence::on(&change.object, effect, summary))
}

fn changed(old: &Value, new: &Value, fields: &[&str]) -> Vec<Cause> {
    let differing = fields.iter().filter(|field| old["spec"][**field] != new["spec"][**field]);
    differing.map(|field| Cause::new(format!("spec.{field}"), "changes")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, annotations: Value, spec: Value) -> Vec<Value> {
        let metadata = json!({"name": "a", "annotations": annotations});
        vec![
            json!({"apiVersion": "olm.operatorframework.io/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        ]
    }

    #[test]
    fn removing_an_extension_is_a_loss_and_removing_its_catalog_is_not() {
        let extension = |package: &str, version: &str, keeps: &str| {
            let source = json!({"catalog": {"packageName": package, "version": version}});
            object("ClusterExtension", json!({KEEP_CRDS: keeps}), json!({"source": source}))
        };
        let catalog =
            |image: &str| object("ClusterCatalog", json!({}), json!({"source": {"image": {"ref": image}}}));
        for (old, new, expected) in [
            (extension("a", "1", ""), vec![], Some(Effect::Destroy)),
            (extension("a", "1", "true"), vec![], Some(Effect::MayDestroy)),
            (extension("a", "1", ""), extension("a", "2", ""), Some(Effect::Reload)),
            (extension("a", "1", ""), extension("b", "1", ""), Some(Effect::Refused)),
            (extension("a", "1", ""), extension("a", "1", "true"), None),
            (catalog("a"), vec![], Some(Effect::Nothing)),
            (catalog("a"), catalog("b"), Some(Effect::Reload)),
        ] {
            let effects: Vec<_> = of(&Comparison::of(&old, &new)).iter().map(|each| each.effect).collect();
            assert_eq!(effects, Vec::from_iter(expected), "{old:?} {new:?}");
        }
    }
}
