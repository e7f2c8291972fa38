//! A ClusterInstance's objects, kept to the kinds of a site and to its own cluster.

use drover_api::site::ClusterInstance;
use drover_kubernetes::Id;
use drover_manifest::{Diagnostics, Manifest, Severity, printable, read_bytes};
use drover_plan::text;
use serde_json::{Value, json};

/// Faults that one condition lists.
const MOST_FAULTS: usize = 5;

pub(super) const MANAGED: (&str, &str) = ("cluster.open-cluster-management.io", "ManagedCluster");

/// The controller writes with the hub's rights, which a template's author need not have.
const KINDS: [(&str, &str); 13] = [
    ("", "ConfigMap"),
    ("", "Secret"),
    ("agent-install.openshift.io", "InfraEnv"),
    ("agent-install.openshift.io", "NMStateConfig"),
    ("agent.open-cluster-management.io", "KlusterletAddonConfig"),
    MANAGED,
    ("extensions.hive.openshift.io", "AgentClusterInstall"),
    ("extensions.hive.openshift.io", "ImageClusterInstall"),
    ("hive.openshift.io", "ClusterDeployment"),
    ("hypershift.openshift.io", "HostedCluster"),
    ("hypershift.openshift.io", "NodePool"),
    ("metal3.io", "BareMetalHost"),
    ("metal3.io", "HostFirmwareSettings"),
];

/// The steps from a ClusterInstance to its objects, each with a condition of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    ClusterInstanceValidated,
    RenderedTemplates,
    RenderedTemplatesValidated,
    RenderedTemplatesApplied,
}

/// Why a ClusterInstance does not get its objects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub(super) stage: Stage,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn unless_empty(stage: Stage, faults: impl Iterator<Item = String>) -> Result<(), Self> {
        let message = faults.take(MOST_FAULTS).collect::<Vec<_>>().join("; ");
        if message.is_empty() { Ok(()) } else { Err(Self { stage, message }) }
    }
}

/// What the templates are given. Nothing else of a ClusterInstance changes its objects.
pub(super) fn essence(instance: &ClusterInstance) -> Value {
    let mut value = json!(instance);
    value["metadata"] = json!({"name": instance.metadata.name, "namespace": instance.metadata.namespace});
    value["status"].take();
    value
}

/// The objects of a ClusterInstance, in the order of applying, from ConfigMaps that include its templates.
pub fn render(instance: &Value, config_maps: &[Value], release: Option<&str>) -> Result<Vec<Value>, Fault> {
    let check = |stage, found: &Diagnostics| {
        let errors = found.iter().filter(|each| each.severity == Severity::Error);
        Fault::unless_empty(stage, errors.map(|each| each.message.clone()))
    };
    let (mut found, stage) = (Diagnostics::default(), Stage::ClusterInstanceValidated);
    let manifest = manifest(instance, &mut found);
    manifest.iter().for_each(|manifest| drover_cluster_instance::validate(manifest, &mut found));
    check(stage, &found)?;
    let manifest = manifest.ok_or(Fault { stage, message: "it is not an object".to_owned() })?;
    let cluster = text(&instance["spec"]["clusterName"]);
    if manifest.namespace() != Some(cluster) {
        let message = format!("it must be in the namespace of its cluster's name, {}", printable(cluster));
        return Err(Fault { stage, message });
    }
    let find = |namespace: &str, name: &str| {
        let wanted = Id::new("", "ConfigMap", namespace, name);
        self::manifest(config_maps.iter().find(|map| Id::of(map) == wanted)?, &mut Diagnostics::default())
    };
    let mut objects = drover_cluster_instance::expand_with_release(&manifest, release, &find, &mut found);
    check(Stage::RenderedTemplates, &found)?;
    // A site that names no network gives a null, which an API server refuses.
    let networks = objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/networking"));
    networks
        .filter(|networking| networking.is_null())
        .for_each(|networking| *networking = serde_json::json!({}));
    let faults = objects.iter_mut().filter_map(|object| confine(object, cluster).err());
    Fault::unless_empty(Stage::RenderedTemplatesValidated, faults)?;
    Ok(objects)
}

fn manifest(value: &Value, found: &mut Diagnostics) -> Option<Manifest> {
    read_bytes("", value.to_string().as_bytes(), found).pop()
}

/// Puts an object in its cluster's namespace if it names none, and refuses one that is not its cluster's.
fn confine(object: &mut Value, cluster: &str) -> Result<(), String> {
    let id = Id::of(object);
    let refuse = |cause: &str| Err(printable(&format!("a template makes the {id}, {cause}")));
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    if !KINDS.iter().any(|(group, kind)| id.is(group, kind)) {
        return refuse("which is not one of a site's kinds");
    } else if !id.name.bytes().all(is_plain) || !id.name.starts_with(char::is_alphanumeric) {
        return refuse("whose name may have only a-z, 0-9, `-` and `.`");
    } else if object["type"] == "kubernetes.io/service-account-token" {
        return refuse("which would be filled with a service account's token");
    } else if !object["metadata"]["ownerReferences"].is_null() {
        return refuse("whose ownerReferences could have it deleted with no hold");
    }
    let is_managed = id.is(MANAGED.0, MANAGED.1);
    let place = if is_managed { &*id.name } else { &*id.namespace };
    if !place.is_empty() && place != cluster {
        return refuse(&format!("which does not belong to the cluster {cluster}"));
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("namespace");
        metadata.extend((!is_managed).then(|| ("namespace".to_owned(), cluster.into())));
    }
    Ok(())
}
