//! OLM's registry+v1: from a ClusterServiceVersion to the objects that it stands for.

mod check;
mod config;
mod metadata;
mod rbac;
mod webhooks;

use std::collections::BTreeSet;

use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding, Manifest, schema};
use serde_json::{Value, json};

pub(crate) use self::config::config_schema;
pub(crate) use self::metadata::{ANNOTATIONS, DEPENDENCIES};
use crate::json::{identity, items, name, text, without_nulls};
use crate::render::{Folder, LONGEST_LABEL};
use crate::{Error, Rendered, Target, plain};

const CSV: &str = "ClusterServiceVersion";
const CRD: &str = "CustomResourceDefinition";

/// The other kinds that a bundle may hold, which go in the operator's namespace.
const NAMESPACED: [&str; 12] = [
    "ConfigMap",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PodMonitor",
    "PrometheusRule",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];

/// Those that have no namespace.
const CLUSTER_WIDE: [&str; 8] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
    "PriorityClass",
];

/// A ClusterServiceVersion of the right shape, so that its mappings can be written to, and where it is installed.
#[derive(Clone, Copy)]
struct Install<'a> {
    csv: &'a Value,
    namespace: &'a str,
    /// None means all.
    watched: &'a [&'a str],
}

impl<'a> Install<'a> {
    fn strategy(&self, list: &str) -> &'a [Value] {
        items(&self.csv["spec"]["install"]["spec"][list])
    }

    fn webhooks(&self) -> &'a [Value] {
        items(&self.csv["spec"]["webhookdefinitions"])
    }
}

/// As upstream joins them, so that an operator's objects have the same names under either.
fn joined(base: &str, suffix: &str) -> String {
    let is_long = base.len() + suffix.len() > LONGEST_LABEL;
    let length = if is_long { LONGEST_LABEL - suffix.len() - 1 } else { base.len() };
    format!("{}-{suffix}", &base[..base.floor_char_boundary(length)])
}

pub(crate) fn render(folder: Folder<'_>, target: &Target) -> Result<Rendered, Error> {
    let mut diagnostics = Diagnostics::default();
    let (versions, rest): (Vec<_>, Vec<_>) =
        plain::manifests(folder, &mut diagnostics).into_iter().partition(|each| each.kind() == CSV);
    let metadata = metadata::read(folder, &mut diagnostics);
    for manifest in &rest {
        diagnostics.extend(check::object(manifest).into_iter().map(|fault| manifest.diagnose(fault)));
    }
    let (manifest, mut csv) =
        sole_version(&versions, &mut diagnostics).ok_or_else(|| Error::Invalid(diagnostics.clone()))?;
    let (crds, others): (Vec<_>, Vec<_>) =
        rest.into_iter().map(Manifest::into_value).partition(|each| each["kind"] == CRD);

    let mut findings = Vec::from_iter(metadata.apply(&mut csv));
    let watched = Vec::from_iter(BTreeSet::from_iter(target.watch_namespaces.iter().map(String::as_str)));
    let install = Install { csv: &csv, namespace: &target.namespace, watched: &watched };
    // A CRD that could not be read would be reported again, as missing.
    findings.extend(check::version(install, (diagnostics.error_count() == 0).then_some(&crds[..])));
    diagnostics.extend(findings.into_iter().map(|finding| manifest.diagnose(finding)));
    let warnings = Error::unless_sound(diagnostics)?;

    let mut objects =
        Vec::from_iter(crds.into_iter().map(|crd| webhooks::converted(install, placed(crd, None))));
    objects.extend(webhooks::services(install));
    objects.extend(others.into_iter().map(|object| {
        let namespace = NAMESPACED.contains(&text(&object["kind"])).then_some(install.namespace);
        placed(object, namespace)
    }));
    objects.extend(rbac::objects(install));
    objects.extend(install.strategy("deployments").iter().map(|entry| deployment(install, entry, target)));
    objects.extend(webhooks::configurations(install));
    // Many bundles also ship the ServiceAccount that their permissions name, or their webhooks' Service.
    let mut seen = BTreeSet::new();
    objects.retain(|object| seen.insert(identity(object)));
    let (name, version) = (name(&csv).to_owned(), text(&csv["spec"]["version"]).to_owned());
    Ok(Rendered { objects, certificates: webhooks::certificates(install), name, version, warnings })
}

/// The bundle's one ClusterServiceVersion, if it has the right shape.
fn sole_version<'a>(
    versions: &'a [Manifest],
    diagnostics: &mut Diagnostics,
) -> Option<(&'a Manifest, Value)> {
    let Some((first, rest)) = versions.split_first() else {
        diagnostics.extend(
            (diagnostics.error_count() == 0).then(|| Diagnostic::error(format!("the bundle has no {CSV}"))),
        );
        return None;
    };
    let again = format!("a bundle has one {CSV}, and there is another at {}", first.location());
    diagnostics
        .extend(rest.iter().map(|other| other.diagnose(Finding::error(FieldPath::of(&["kind"]), &again))));
    let shape = check::shape();
    let csv = first.coerced(&shape);
    let faults = Vec::from_iter(
        schema::check(&csv, &shape, &FieldPath::default()).into_iter().filter(Finding::is_error),
    );
    let is_sound = faults.is_empty();
    diagnostics.extend(faults.into_iter().map(|fault| first.diagnose(fault)));
    is_sound.then_some((first, csv))
}

/// Generators leave an empty status and time behind, and perhaps their own namespace.
fn placed(mut object: Value, namespace: Option<&str>) -> Value {
    object["status"] = Value::Null;
    object["metadata"]["namespace"] = namespace.into();
    object["metadata"] = without_nulls(object["metadata"].take());
    without_nulls(object)
}

fn deployment(install: Install<'_>, entry: &Value, target: &Target) -> Value {
    let mut spec = entry["spec"].clone();
    let metadata = &mut spec["template"]["metadata"];
    let inherited = [&install.csv["metadata"]["annotations"], &metadata["annotations"]];
    let inherited = inherited.into_iter().filter_map(Value::as_object).flatten();
    let mut annotations = without_nulls(inherited.map(|(key, value)| (key.clone(), value.clone())).collect());
    annotations["olm.targetNamespaces"] = install.watched.join(",").into();
    annotations["olm.operatorNamespace"] = install.namespace.into();
    metadata["annotations"] = annotations;
    *metadata = without_nulls(metadata.take());
    spec["revisionHistoryLimit"] = 1.into();
    if let Some(serving) = webhooks::serving(install, text(&entry["name"])) {
        webhooks::mount(&mut spec["template"]["spec"], &serving.secret);
    }
    let metadata = without_nulls(
        json!({"name": entry["name"], "namespace": install.namespace, "labels": entry["label"]}),
    );
    let mut deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    config::apply(&target.deployment_config, &mut deployment);
    deployment
}
