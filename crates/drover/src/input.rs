//! Reads users' manifests for every command, and finds every fault in drover's own kinds.

mod generated;
mod provider;

use std::collections::HashMap;
use std::path::PathBuf;

use drover_api::machine::{Machine, MachineSet};
use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_api::machine_configuration::{self, MachineConfiguration};
use drover_manifest::{
    Diagnostics, FieldPath, Finding, Manifest, is_subdomain, nearest, printable, read_paths, schema,
};
use drover_nodes::generated::{KINDS, Source};
use drover_nodes::policy::{self, Policy};
use drover_nodes::{pools, render};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::subsystems::Subsystem;

const METADATA_FIELDS: [&str; 11] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Which objects a command cares about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    NodeConfiguration,
    /// All that a render has given, which has no two objects of one name.
    Rendered,
}

/// One object.
pub struct Object {
    pub manifest: Manifest,
    /// What has been reported about it, so that two pools do not both report one fault.
    reported: Vec<Finding>,
}

#[derive(Default)]
pub struct Input {
    pub objects: Vec<Object>,
    pub configs: Vec<MachineConfig>,
    pub pools: Vec<MachineConfigPool>,
    pub policy: Policy,
    sources: Vec<Source>,
    pub diagnostics: Diagnostics,
}

/// One of drover's kinds.
struct Known {
    group: String,
    version: String,
    kind: String,
    schema: Value,
}

impl Input {
    /// The node configuration in some files.
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut diagnostics = Diagnostics::default();
        Self::of(read_paths(paths, &mut diagnostics), diagnostics, Scope::NodeConfiguration)
    }

    /// What is wrong with the manifests of a whole fleet, each alone and when its pools merge them.
    pub fn faults_of_source(manifests: Vec<Manifest>) -> Diagnostics {
        let mut input = Self::of(manifests, Diagnostics::default(), Scope::Rendered);
        let names = input
            .pools
            .iter()
            .map(|pool| pool.name_any())
            .chain([pools::MASTER, pools::WORKER].map(str::to_owned));
        let all: Vec<_> = names.map(|name| input.pool(&name)).collect();
        for pool in &all {
            input.render(&pool.name_any(), Some(pool));
        }
        let is_stray = |config: &&MachineConfig| {
            !config.labels().is_empty()
                && !render::is_rendered(config)
                && all.iter().all(|pool| render::sources(pool, [*config]).is_empty())
        };
        let strays: Vec<_> =
            input.configs.iter().filter(is_stray).map(|config| config.metadata.name.as_deref()).collect();
        let manifests = input.objects.iter().map(|object| &object.manifest);
        for manifest in
            manifests.filter(|each| each.kind() == "MachineConfig" && strays.contains(&each.name()))
        {
            let message = "no built-in pool and no pool in the source picks it, so it reaches no node";
            input
                .diagnostics
                .push(manifest.diagnose(Finding::warning(FieldPath::of(&["metadata", "labels"]), message)));
        }
        input.diagnostics
    }

    fn of(manifests: Vec<Manifest>, diagnostics: Diagnostics, scope: Scope) -> Self {
        let mut input = Self { diagnostics, ..Self::default() };
        let known =
            if scope == Scope::Rendered { OwnKinds::new().0 } else { known_kinds(&[Subsystem::Nodes]) };
        let mut places = HashMap::new();
        for manifest in manifests {
            let (mut value, mut findings) = (manifest.value().clone(), Vec::new());
            let kind = recognise(&manifest, &known, &mut findings);
            let is_wanted = kind.is_some() || scope == Scope::Rendered;
            if is_wanted {
                findings.extend(secret_faults(&manifest));
                findings.extend(name_fault(&manifest, kind.is_some()));
            }
            if is_wanted && scope == Scope::NodeConfiguration {
                let namespace =
                    manifest.namespace().filter(|_| !manifest.kind().starts_with("MachineConfig"));
                let identity =
                    [manifest.group(), manifest.kind(), namespace.unwrap_or("default")].map(str::to_owned);
                let first = manifest
                    .name()
                    .and_then(|name| places.insert((identity, name.to_owned()), manifest.clone()));
                let field = FieldPath::of(&["metadata", "name"]);
                findings.extend(first.map(|first| {
                    Finding::error(field, format!("it is also defined at {}", first.location()))
                }));
            }
            if let Some(kind) = kind {
                findings.extend(input.admit(kind, &mut value));
            }
            input.diagnostics.extend(findings.iter().map(|finding| manifest.diagnose(finding.clone())));
            input.objects.extend(is_wanted.then_some(Object { manifest, reported: findings }));
        }
        input
    }

    /// Finds the faults of an object of one of drover's kinds, and makes it what should be stored.
    fn admit(&mut self, kind: &Known, value: &mut Value) -> Vec<Finding> {
        // The controllers write this, and would have to fight a saved copy.
        value.as_object_mut().map(|fields| fields.remove("status"));
        let mut findings = schema::check(value, &kind.schema, &FieldPath::default());
        schema::prune(value, &kind.schema);
        if !findings.iter().any(Finding::is_error) {
            findings.extend(self.validate(&kind.kind, value));
        }
        findings
    }

    fn validate(&mut self, kind: &str, value: &Value) -> Vec<Finding> {
        match kind {
            "MachineConfig" => typed(value, |config| {
                let findings = drover_nodes::validate::config(&config);
                self.configs.push(config);
                findings
            }),
            "MachineConfigPool" => typed(value, |pool| {
                let findings = drover_nodes::validate::pool(&pool);
                self.pools.push(pool);
                findings
            }),
            "MachineConfiguration" => typed(value, |configuration: MachineConfiguration| {
                let findings = policy::validate(&configuration);
                if configuration.name_any() == machine_configuration::NAME {
                    self.policy = Policy::of(&configuration);
                }
                findings
            }),
            _ if let Some(source) = Source::parse(value) => match source {
                Ok(source) => self.sources.push_mut(source).validate(),
                Err(fault) => vec![Finding::error(FieldPath::default(), printable(&fault.to_string()))],
            },
            "MachineHealthCheck" => typed(value, |check| drover_machines::health::validate(&check)),
            "MachineSet" => typed(value, |set: MachineSet| {
                let (template, at) = (&set.spec.template, FieldPath::of(&["spec", "template"]));
                let provider = provider::faults(&template.spec, &template.metadata.labels, &at);
                [drover_machines::set::validate(&set), provider].concat()
            }),
            _ => typed(value, |machine: Machine| {
                let provider = provider::faults(&machine.spec, machine.labels(), &FieldPath::default());
                [drover_machines::machine::validate(&machine), provider].concat()
            }),
        }
    }

    /// The input's pool of this name, or else one that goes by the role label.
    pub fn pool(&self, name: &str) -> MachineConfigPool {
        let by_role = pools::for_role(name);
        let Some(mut pool) = self.pools.iter().find(|pool| pool.name_any() == name).cloned() else {
            return by_role;
        };
        // In a cluster such a manifest only adjusts the built-in pool.
        if [pools::MASTER, pools::WORKER].contains(&name) && pool.spec.machine_config_selector.is_none() {
            pool.spec.machine_config_selector = by_role.spec.machine_config_selector;
        }
        pool
    }

    /// Merges the configs that `pool` picks, or all of them, and reports what only shows when they meet.
    pub fn render(&mut self, name: &str, pool: Option<&MachineConfigPool>) -> Option<MachineConfig> {
        let sources =
            pool.map_or_else(|| self.configs.iter().collect(), |pool| render::sources(pool, &self.configs));
        let rendering = render::render(name, &sources);
        for (config, finding) in rendering.findings {
            let is_it = |object: &&mut Object| {
                object.manifest.kind() == "MachineConfig" && object.manifest.name() == Some(&config)
            };
            if let Some(object) =
                self.objects.iter_mut().find(is_it).filter(|object| !object.reported.contains(&finding))
            {
                self.diagnostics.push(object.manifest.diagnose(finding.clone()));
                object.reported.push(finding);
            }
        }
        rendering.config
    }
}

/// The kinds of nodes and machines, whose schemas name every field.
pub struct OwnKinds(Vec<Known>);

impl OwnKinds {
    pub fn new() -> Self {
        Self(known_kinds(&[Subsystem::Nodes, Subsystem::Machines]))
    }

    /// The errors in an object's kind and name.
    pub fn misnamings(&self, manifest: &Manifest) -> Vec<Finding> {
        let mut findings = Vec::new();
        if recognise(manifest, &self.0, &mut findings).is_some() {
            findings.extend(name_fault(manifest, true));
        }
        findings.retain(Finding::is_error);
        findings
    }

    /// Each has had a warning, and the API server would refuse the whole object for it.
    pub fn drop_unknown_fields(&self, object: &mut Value) {
        if let Some(known) = self.0.iter().find(|known| known.is_of(object)) {
            schema::prune(object, &known.schema);
        }
    }
}

impl Known {
    fn is_of(&self, object: &Value) -> bool {
        object["kind"] == self.kind && object["apiVersion"] == format!("{}/{}", self.group, self.version)
    }
}

const MACHINE_KINDS: [&str; 3] = ["Machine", "MachineSet", "MachineHealthCheck"];

/// The kinds of nodes and machines that users write, for `check`.
pub struct CheckedKinds(Vec<Known>);

impl CheckedKinds {
    pub fn new() -> Self {
        let mut machines = known_kinds(&[Subsystem::Machines]);
        machines.retain(|known| MACHINE_KINDS.contains(&known.kind.as_str()));
        Self(known_kinds(&[Subsystem::Nodes]).into_iter().chain(machines).collect())
    }
}

impl drover_render::Validator for CheckedKinds {
    fn kinds(&self) -> Vec<&str> {
        self.0.iter().map(|known| known.kind.as_str()).collect()
    }

    fn standalone_kinds(&self) -> Vec<&str> {
        KINDS.map(|(_, kind)| kind).into()
    }

    fn validate(&self, object: &Value) -> Vec<Finding> {
        self.0
            .iter()
            .find(|known| known.is_of(object))
            .map(|known| {
                let mut findings = Input::default().admit(known, &mut object.clone());
                // The repository may be for OpenShift, which has providers that drover lacks.
                findings.retain(|each| {
                    each.is_error() || !each.field.to_string().ends_with("providerSpec.value.kind")
                });
                findings.extend(
                    object["metadata"]["name"]
                        .as_str()
                        .filter(|name| !is_subdomain(name))
                        .map(|_| invalid("name")),
                );
                findings
            })
            .unwrap_or_default()
    }
}

fn known_kinds(subsystems: &[Subsystem]) -> Vec<Known> {
    let (text, texts) =
        (json!({"type": "string"}), json!({"type": "object", "additionalProperties": {"type": "string"}}));
    let mut metadata = json!({"name": text, "namespace": text, "labels": texts, "annotations": texts});
    METADATA_FIELDS
        .into_iter()
        .for_each(|field| metadata[field] = json!({"x-kubernetes-preserve-unknown-fields": true}));
    let crds = subsystems.iter().flat_map(|subsystem| subsystem.crds());
    let known = crds.filter_map(|crd| {
        let version = crd.spec.versions.into_iter().next()?;
        let mut schema = json!(version.schema?.open_api_v3_schema);
        schema["properties"]["metadata"] = json!({"type": "object", "properties": metadata});
        ["apiVersion", "kind"].into_iter().for_each(|field| schema["properties"][field] = text.clone());
        Some(Known { group: crd.spec.group, version: version.name, kind: crd.spec.names.kind, schema })
    });
    known.collect()
}

/// A near miss is reported, since it would otherwise be passed over as some other kind of object.
fn recognise<'a>(manifest: &Manifest, known: &'a [Known], findings: &mut Vec<Finding>) -> Option<&'a Known> {
    let (group, kind) = (manifest.group(), manifest.kind());
    let Some(found) = known.iter().find(|each| each.kind == kind) else {
        let siblings = || known.iter().filter(|each| each.group == group).map(|each| each.kind.as_str());
        let field = FieldPath::of(&["kind"]);
        if let Some(meant) = nearest(kind, siblings()).filter(|meant| meant.len().abs_diff(kind.len()) < 3)
            && !kind.starts_with("MachineOS")
        {
            findings.push(
                Finding::error(field, "there is no such kind").help(format!("did you mean `{meant}`?")),
            );
        }
        return None;
    };
    let expected = format!("{}/{}", found.group, found.version);
    if manifest.api_version() != expected
        && (group.is_empty() || nearest(group, [found.group.as_str()]).is_some())
    {
        let message = format!("there is no such kind in `{}`", printable(manifest.api_version()));
        findings.push(
            Finding::error(FieldPath::of(&["apiVersion"]), message).help(format!("write `{expected}`")),
        );
    }
    (manifest.api_version() == expected).then_some(found)
}

/// The API server's refusal of these would quote the value.
fn secret_faults(manifest: &Manifest) -> Vec<Finding> {
    let sections = ["data", "stringData"].into_iter().filter(|_| manifest.kind() == "Secret");
    let faults = sections.flat_map(|section| {
        let (at, entries) = (FieldPath::of(&[section]), &manifest.value()[section]);
        let whole = (!entries.is_object() && !entries.is_null())
            .then(|| Finding::error(at.clone(), format!("`{at}` must be a mapping")));
        let wrong = entries
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_string() && !value.is_null());
        wrong
            .map(move |(key, _)| {
                Finding::error(at.key(key), format!("`{}` must be text", at.key(key)))
                    .help("put it in quotes")
            })
            .chain(whole)
    });
    faults.collect()
}

/// Other kinds have their own rules for names, so those need only be safe in a URL.
fn name_fault(manifest: &Manifest, is_ours: bool) -> Option<Finding> {
    let field = |name| FieldPath::of(&["metadata", name]);
    let Some(name) = manifest.name() else {
        // The schema check explains a name that is not text.
        let is_explained =
            is_ours && !matches!(manifest.value()["metadata"]["name"], Value::Null | Value::String(_));
        let is_hook = !is_ours && manifest.value()["metadata"]["generateName"].is_string();
        return (!is_explained && !is_hook)
            .then(|| Finding::error(field("name"), "it has no `metadata.name`"));
    };

    let is_safe = !name.contains(['/', '%', '?', '#']) && ![".", ".."].contains(&name);
    if manifest.namespace().is_some_and(|namespace| !is_subdomain(namespace)) {
        return Some(invalid("namespace"));
    }
    (!is_safe || (is_ours && !is_subdomain(name))).then(|| invalid("name"))
}

fn invalid(field: &str) -> Finding {
    let rule = "a name has up to 253 lower-case letters, digits, `-` and `.`, and starts and ends with a letter or digit";
    Finding::error(FieldPath::of(&["metadata", field]), format!("this is not a valid {field}")).help(rule)
}

fn typed<K: DeserializeOwned>(value: &Value, check: impl FnOnce(K) -> Vec<Finding>) -> Vec<Finding> {
    let mut value = value.clone();
    // The CRDs default this too.
    if value["spec"].is_null() {
        value["spec"] = json!({});
    }
    serde_json::from_value(value)
        .map_or_else(|fault| vec![Finding::error(FieldPath::default(), printable(&fault.to_string()))], check)
}
