//! `mergeDefaultMachineConfigs`: one MachineConfig for each role, in place of many.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use drover_ignition::Config;
use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest};
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::{Extra, Manifests};
use crate::{GENERATED, Job};

const ROLE_LABEL: &str = "machineconfiguration.openshift.io/role";

/// What upstream's merge writes, and so what every OpenShift that it supports can read.
const USUAL_VERSION: &str = "3.2.0";

/// Merges by the addresses of their parts, which the cache of folders keeps alive and so unique.
#[derive(Default)]
pub(super) struct Cache(RwLock<HashMap<Vec<usize>, Arc<Merged>>>);

type Merged = (Option<Arc<Extra>>, Diagnostics);

impl Cache {
    pub fn merge(&self, manifests: &mut Manifests, job: &mut Job<'_>) {
        let mut by_role = BTreeMap::<_, Vec<_>>::new();
        let is_mergeable = |_: &String, extra: &mut Arc<Extra>| {
            extra.mergeable.is_some() && extra.value["kind"] == "MachineConfig"
        };
        for (_, extra) in manifests.extract_if(.., is_mergeable) {
            let role = extra.value["metadata"]["labels"][ROLE_LABEL].as_str().unwrap_or_default().to_owned();
            by_role.entry(role).or_default().push(extra);
        }
        for (role, parts) in by_role {
            let key: Vec<_> = parts.iter().map(|part| Arc::as_ptr(part).addr()).collect();
            let known = self.0.read().get(&key).cloned();
            let merged = known.unwrap_or_else(|| {
                let mut diagnostics = Diagnostics::default();
                let sources = parts.iter().filter_map(|part| part.mergeable.as_ref()).collect();
                let merged = Arc::new((merge(&role, sources, &mut diagnostics), diagnostics));
                self.0.write().entry(key).or_insert(merged).clone()
            });
            job.pass_on(merged.1.iter());
            manifests.extend(merged.0.clone().map(|extra| (format!("{}.yaml", name(&role)), extra)));
        }
    }
}

fn name(role: &str) -> String {
    format!("predefined-extra-manifests-{role}")
}

fn merge(role: &str, mut sources: Vec<&Manifest>, diagnostics: &mut Diagnostics) -> Option<Arc<Extra>> {
    sources.sort_by_key(|source| source.name());
    let at = FieldPath::of(&["spec", "config"]);
    let mut configs = Vec::new();
    for source in &sources {
        let mut findings = Vec::new();
        let raw = at.find(source.value());
        let config =
            Config::parse(raw, &at, &mut findings).and_then(|config| in_upstreams_order(raw, config));
        configs.extend(config.map(|config| (*source, config)));
        findings.retain(Finding::is_error);
        findings.extend(lost_by_trimming(source.value()));
        diagnostics.extend(findings.into_iter().map(|finding| source.diagnose(finding)));
    }
    let named: Vec<_> =
        configs.iter().map(|(source, config)| (source.name().unwrap_or_default(), config)).collect();
    let merged = drover_ignition::merge(&named);
    let errors = merged.findings.into_iter().filter(|(_, finding)| finding.is_error());
    diagnostics.extend(errors.map(|(index, finding)| configs[index].0.diagnose(finding)));
    let mut config = merged.config?.value().clone();
    for file in config.pointer_mut("/storage/files").and_then(Value::as_array_mut).into_iter().flatten() {
        file.as_object_mut().map(|file| file.entry("overwrite").or_insert(true.into()));
    }

    let field = |key: &'static str| sources.iter().map(move |source| &source.value()["spec"][key]);
    let all = |key| field(key).filter_map(Value::as_array).flatten();
    let last =
        |key| field(key).filter_map(Value::as_str).rfind(|text| !text.is_empty() && *text != "default");
    let from_ignition =
        config.as_object_mut().and_then(|config| config.remove("kernelArguments")).unwrap_or_default();
    let mut arguments = Vec::new();
    for argument in
        all("kernelArguments").chain(from_ignition["shouldExist"].as_array().into_iter().flatten())
    {
        if !arguments.contains(&argument) {
            arguments.push(argument);
        }
    }
    let mut object = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": name(role), "labels": {ROLE_LABEL: role}, "annotations": {GENERATED: "{}"}},
        "spec": {
            "config": in_usual_version(config),
            "kernelArguments": arguments,
            "kernelType": last("kernelType").unwrap_or("default"),
            "extensions": all("extensions").collect::<Vec<_>>(),
            "fips": field("fips").any(|fips| fips == true),
            "osImageURL": last("osImageURL"),
            "baseOSExtensionsContainerImage": last("baseOSExtensionsContainerImage"),
        },
    });
    trim(&mut object);
    Some(Extra::new(object, None))
}

/// Upstream's conversion from spec 2 reverses these lists. That means nothing, but other bytes would be a diff.
fn in_upstreams_order(raw: &Value, config: Config) -> Option<Config> {
    if raw["ignition"]["version"] != "2.2.0" {
        return Some(config);
    }
    let mut value = config.value().clone();
    for list in ["/storage/files", "/systemd/units"] {
        value.pointer_mut(list).and_then(Value::as_array_mut).into_iter().for_each(|items| items.reverse());
    }
    Config::parse(&value, &FieldPath::default(), &mut Vec::new())
}

/// A config stays in the latest version only if it needs to.
fn in_usual_version(config: Value) -> Value {
    let mut older = config.clone();
    older["ignition"]["version"] = USUAL_VERSION.into();
    let read =
        |raw| Config::parse(raw, &FieldPath::default(), &mut Vec::new()).map(|read| read.value().clone());
    if read(&older) == read(&config) { older } else { config }
}

/// Removes all that is empty, false or zero, as upstream does. Says whether anything is left.
fn trim(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| trim(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(trim);
            !items.is_empty()
        }
        scalar => !(scalar.is_null() || *scalar == "" || *scalar == false || *scalar == 0),
    }
}

fn lost_by_trimming(source: &Value) -> Vec<Finding> {
    let (mut at, mut findings) = (FieldPath::of(&["spec", "config"]), Vec::new());
    let config = at.find(source);
    at.walk(config, &mut |field, value| {
        if (field.last_key() == Some("enabled") && value == false)
            || (field.last_key() == Some("mode") && value == 0)
        {
            let finding = Finding::warning(field.clone(), "the merge drops this setting, as upstream's does");
            findings.push(finding.help("turn `mergeDefaultMachineConfigs` off"));
        }
    });
    findings
}
