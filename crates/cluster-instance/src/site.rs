//! A valid ClusterInstance, as templates see it.

use drover_manifest::{FieldPath, Manifest};
use drover_template::Value as Data;
use serde_json::Value;

use crate::{fields, install_config};

/// What templates call the release image.
pub(crate) const RELEASE_IMAGE: &str = "ReleaseImage";

pub(crate) struct Site<'a> {
    pub instance: &'a Manifest,
    /// With defaults, and without the fields that are unknown or that Go leaves out when they are empty.
    pub spec: Value,
    pub release_image: Option<&'a str>,
    pub install_config_overrides: String,
    data: Data,
    node_data: Vec<Data>,
}

/// The cluster or one node. Each has its own templates, and adjusts what they generate.
pub(crate) struct Level<'a> {
    pub fields: &'a Value,
    pub at: FieldPath,
    node_index: Option<usize>,
}

impl Level<'_> {
    pub fn is_node(&self) -> bool {
        self.node_index.is_some()
    }
}

/// The cluster, and then its nodes.
pub(crate) fn levels(spec: &Value) -> Vec<Level<'_>> {
    let at = FieldPath::of(&["spec"]);
    let nodes = items(&spec["nodes"]).iter().enumerate();
    let nodes = nodes.map(|(index, fields)| Level {
        fields,
        at: at.key("nodes").index(index),
        node_index: Some(index),
    });
    std::iter::once(Level { fields: spec, at: at.clone(), node_index: None }).chain(nodes).collect()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl<'a> Site<'a> {
    pub fn new(instance: &'a Manifest, spec: &Value, release_image: Option<&'a str>) -> Self {
        let data = fields::SPEC.to_value(spec);
        let install_config_overrides = install_config::overrides(spec).unwrap_or_default();
        let node_data = items(&spec["nodes"]).iter().map(|node| fields::NODE.to_value(node)).collect();
        Self { instance, spec: data.to_json(), release_image, install_config_overrides, data, node_data }
    }

    pub fn cluster_name(&self) -> &str {
        text(&self.spec["clusterName"])
    }

    /// The hosts of a role that the install waits for. A single node's workers join afterwards.
    pub fn agents(&self, role: &str) -> i64 {
        if role == "worker" && self.spec["clusterType"] == "SNO" {
            return 0;
        }
        items(&self.spec["nodes"]).iter().filter(|node| node["role"] == role).count() as i64
    }

    /// A template's `.`. It has no release image unless that is known, so that reading it is an error.
    pub fn template_data(&self, level: &Level) -> Data {
        let node = level.node_index.and_then(|index| self.node_data.get(index)).cloned();
        let mut special = vec![
            ("CurrentNode", node.unwrap_or_else(|| fields::NODE.to_value(&Value::Null))),
            ("InstallConfigOverrides", self.install_config_overrides.as_str().into()),
        ];
        special.extend(self.release_image.map(|image| (RELEASE_IMAGE, image.into())));
        let counts =
            [("ControlPlaneAgents", "master"), ("WorkerAgents", "worker"), ("ArbiterAgents", "arbiter")];
        special.extend(counts.map(|(name, role)| (name, self.agents(role).into())));
        Data::record([("Spec", self.data.clone()), ("SpecialVars", Data::record(special))])
    }
}
