//! What the operator's own sets of templates generate, for a reference to one that is not in the input.

mod assisted;
mod hosted;
mod hosts;
mod image_based;
mod registration;

use std::collections::BTreeSet;

use drover_manifest::{Diagnostics, Dialect, FieldPath, Finding, read_documents};
use serde_json::{Value, json};

use crate::metadata;
use crate::site::{Level, Site, text};

pub(crate) struct Set {
    name: &'static str,
    is_for_nodes: bool,
    build: fn(&mut Builder) -> Vec<Value>,
}

const SETS: [Set; 6] = [
    Set { name: "ai-cluster-templates-v1", is_for_nodes: false, build: assisted::cluster },
    Set { name: "ai-node-templates-v1", is_for_nodes: true, build: assisted::node },
    Set { name: "ibi-cluster-templates-v1", is_for_nodes: false, build: image_based::cluster },
    Set { name: "ibi-node-templates-v1", is_for_nodes: true, build: image_based::node },
    Set { name: "hcp-cluster-templates-v1", is_for_nodes: false, build: hosted::cluster },
    Set { name: "hcp-node-templates-v1", is_for_nodes: true, build: hosted::node },
];

pub(crate) fn find(name: &str) -> Option<&'static Set> {
    SETS.iter().find(|set| set.name == name)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SETS.iter().map(|set| set.name)
}

/// Warnings for security settings that the built-in sets, which generated `kinds`, pass over.
pub(crate) fn unread_fields(site: &Site, kinds: &BTreeSet<(String, String)>) -> Vec<Finding> {
    let takes_bundle = kinds.iter().any(|(_, kind)| kind == "ImageClusterInstall" || kind == "HostedCluster");
    let encryption = &site.spec["diskEncryption"];
    let fields = [
        (
            "diskEncryption",
            !matches!(text(&encryption["type"]), "" | "none") || encryption["tang"][0].is_object(),
        ),
        ("caBundleRef", site.spec["caBundleRef"].is_object() && !takes_bundle),
    ];
    let warn = |field| {
        Finding::warning(
            FieldPath::of(&["spec", field]),
            format!("these built-in templates ignore `{field}`"),
        )
        .help("read it in a template of your own, or set it with `extraManifestsRefs`")
    };
    let unread = fields.into_iter().filter(|(_, is_unread)| *is_unread).map(|(field, _)| warn(field));
    unread.chain(crate::install_config::replaced_network_type(&site.spec)).collect()
}

/// What a set is built from.
pub(crate) struct Builder<'a> {
    site: &'a Site<'a>,
    spec: &'a Value,
    /// The fields of the node, in a set that is for nodes.
    node: &'a Value,
    node_at: &'a FieldPath,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Builder<'a> {
    /// The objects of `set`, which `level` refers to `at`.
    pub fn run(
        set: &Set,
        site: &'a Site,
        level: &'a Level,
        at: &FieldPath,
        findings: &'a mut Vec<Finding>,
    ) -> Vec<Value> {
        if set.is_for_nodes && !level.is_node() {
            let finding = Finding::error(at.clone(), format!("`{}` is for nodes", set.name));
            findings.push(finding.help(format!("use `{}` here", set.name.replace("node", "cluster"))));
            return Vec::new();
        }
        if !set.is_for_nodes && level.is_node() {
            let finding =
                Finding::warning(at.clone(), format!("`{}` generates nothing for a node", set.name));
            findings.push(finding.help(format!("use `{}` here", set.name.replace("cluster", "node"))));
        }
        (set.build)(&mut Self { site, spec: &site.spec, node: level.fields, node_at: &level.at, findings })
    }

    fn name(&self) -> &'a str {
        self.site.cluster_name()
    }

    /// The name and namespace of the node's objects.
    fn host(&self) -> (&'a str, &'a str) {
        match self.node.get("hostRef") {
            Some(reference) => (text(&reference["name"]), text(&reference["namespace"])),
            None => (text(&self.node["hostName"]), self.name()),
        }
    }

    fn cluster_object(&self, api_version: &str, kind: &str, wave: u8, spec: Value) -> Value {
        with_spec(object(api_version, kind, (self.name(), self.name()), wave), spec)
    }

    fn node_object(&self, api_version: &str, kind: &str, wave: u8, spec: Value) -> Value {
        with_spec(object(api_version, kind, self.host(), wave), spec)
    }

    fn ssh_key(&mut self) -> String {
        let (key, at) = (text(&self.spec["sshPublicKey"]), FieldPath::of(&["spec", "sshPublicKey"]));
        let pasted = self.pasted(key, '"', at.clone());
        if pasted.trim().lines().count() < key.lines().filter(|line| !line.trim().is_empty()).count() {
            let finding =
                Finding::warning(at, "the lines of `sshPublicKey` are joined, so only one key works");
            self.findings.push(finding.help("put an empty line between keys"));
        }
        pasted
    }

    /// The operator pastes text between YAML's quotes with no escaping, which folds its lines and reads its escapes.
    fn pasted(&mut self, given: &str, quote: char, at: FieldPath) -> String {
        let is_special =
            |mark| mark == quote || matches!(mark, '\n' | '\r') || (mark == '\\' && quote == '"');
        if !given.contains(is_special) {
            return given.to_owned();
        }
        let (yaml, mut faults) = (format!("{quote}{given}{quote}"), Diagnostics::default());
        match &read_documents("", yaml.as_bytes(), Dialect::Kustomize, &mut faults)[..] {
            [only] if only.value().is_string() && faults.error_count() == 0 => text(only.value()).to_owned(),
            _ => {
                let message =
                    format!("the operator cannot render `{at}`, which it puts between `{quote}` marks");
                let help =
                    if quote == '"' { "put `\\` before each `\"` and `\\`" } else { "write each `'` twice" };
                self.findings.push(Finding::error(at, message).help(help));
                String::new()
            }
        }
    }
}

fn object(api_version: &str, kind: &str, (name, namespace): (&str, &str), wave: u8) -> Value {
    let annotations = json!({metadata::wave_key(): wave.to_string()});
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
    })
}

fn with_spec(mut object: Value, spec: Value) -> Value {
    object["spec"] = spec;
    object
}

/// The mapping without the fields that were taken from something unset.
fn without_nulls(mut mapping: Value) -> Value {
    mapping.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    mapping
}
