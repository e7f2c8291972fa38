//! Changes that only an install reads, and that so never reach a running cluster.

use std::collections::{BTreeSet, HashMap, HashSet};

use drover_plan::{Cause, Change, Comparison, Consequence, Effect, items, text};
use serde_json::Value;

use super::{HOST, INFRA_ENV, INSTALL, INSTANCE, cluster_name, is};

const SUMMARY: &str = "install-time only, so a cluster that is already installed does not get this";

const OF_HOST: [&str; 5] = [
    "/spec/rootDeviceHints",
    "/spec/bootMode",
    "/metadata/annotations/bmac.agent-install.openshift.io~1ignition-config-overrides",
    "/metadata/annotations/bmac.agent-install.openshift.io~1installer-args",
    "/metadata/annotations/bmac.agent-install.openshift.io~1role",
];
const OF_INSTALL: [&str; 3] = [
    "/metadata/annotations/agent-install.openshift.io~1install-config-overrides",
    "/spec/manifestsConfigMapRef",
    "/spec/manifestsConfigMapRefs",
];
const OF_INSTANCE: [&str; 5] = [
    "/spec/additionalNTPSources",
    "/spec/clusterImageSetNameRef",
    "/spec/extraManifestsRefs",
    "/spec/ignitionConfigOverride",
    "/spec/installConfigOverrides",
];
const OF_NODE: [&str; 4] = ["/ignitionConfigOverride", "/installerArgs", "/nodeNetwork", "/rootDeviceHints"];

pub(super) fn of(comparison: &Comparison) -> Vec<Consequence> {
    let updates = || comparison.changes.iter().filter(|change| change.old.is_some() && change.new.is_some());
    let mut found: Vec<_> = updates().filter_map(settings).collect();
    let maps: Vec<_> = updates().filter(|change| is(change, ("", "ConfigMap"))).collect();
    let namespaces: HashSet<_> = maps.iter().map(|change| &change.id().namespace).collect();
    let mut readers = HashMap::new();
    let installs = comparison
        .old
        .iter()
        .filter(|each| [INSTALL, INSTANCE].iter().any(|(group, kind)| each.id().is(group, kind)));
    for install in installs.filter(|each| namespaces.contains(&each.id().namespace)) {
        let (value, lists) = (install.value(), ["manifestsConfigMapRefs", "extraManifestsRefs"]);
        let references = lists
            .iter()
            .flat_map(|key| items(&value["spec"][key]))
            .chain([&value["spec"]["manifestsConfigMapRef"]]);
        for reference in references {
            readers.insert(
                (&*install.id().namespace, text(&reference["name"]).to_owned()),
                cluster_name(&value).to_owned(),
            );
        }
    }
    for change in maps {
        let Some(cluster) = readers.get(&(&*change.id().namespace, change.id().name.to_string())) else {
            continue;
        };
        let [old, new] = change.values().map(|side| side.unwrap_or_default()["data"].take());
        let names: BTreeSet<_> =
            [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|data| data.keys()).collect();
        let cause = |name: &String| match (&old[name], &new[name]) {
            (old, new) if old == new => None,
            (Value::Null, _) => Some(Cause::new(name, "is added to the extra manifests")),
            (_, Value::Null) => Some(Cause::new(name, "is taken from the extra manifests")),
            _ => Some(Cause::new(name, "changes in the extra manifests")),
        };
        let causes: Vec<_> = names.into_iter().filter_map(cause).collect();
        found.extend(
            (!causes.is_empty())
                .then(|| Consequence::new(Effect::InstallOnly, "cluster", cluster, SUMMARY).because(causes)),
        );
    }
    found
}

fn settings(change: &Change) -> Option<Consequence> {
    let table: [(_, &[&str]); 5] = [
        (HOST, &OF_HOST),
        (INSTALL, &OF_INSTALL),
        (INSTANCE, &OF_INSTANCE),
        (INFRA_ENV, &["/spec"]),
        ((INFRA_ENV.0, "NMStateConfig"), &["/spec"]),
    ];
    let (_, pointers) = table.into_iter().find(|(kind, _)| is(change, *kind))?;
    let [old, new] = change.values().map(Option::unwrap_or_default);
    let mut fields = BTreeSet::new();
    let mut compare = |old: &Value, new: &Value, pointers: &[&str], prefix: &str| {
        let changed = pointers.iter().filter(|pointer| old.pointer(pointer) != new.pointer(pointer));
        fields.extend(
            changed.map(|pointer| format!("{prefix}{}", pointer[1..].replace('/', ".").replace("~1", "/"))),
        );
    };
    compare(&old, &new, pointers, "");
    for node in items(&new["spec"]["nodes"]) {
        let earlier = items(&old["spec"]["nodes"]).iter().find(|each| each["hostName"] == node["hostName"]);
        earlier.into_iter().for_each(|earlier| compare(earlier, node, &OF_NODE, "spec.nodes[]."));
    }
    let causes: Vec<_> = fields.into_iter().map(|field| Cause::new(field, "changes")).collect();
    (!causes.is_empty())
        .then(|| Consequence::on(&change.object, Effect::InstallOnly, SUMMARY).because(causes))
}
