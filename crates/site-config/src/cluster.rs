//! Puts one cluster's objects together: standard or overridden, then annotated and filled.

use std::collections::BTreeMap;

use drover_manifest::{Dialect, FieldPath, Finding, schema};
use serde_json::{Map, Value, json};

use crate::extra::Manifests;
use crate::model::{Cluster, CrAnnotations, Node, Site, Version};
use crate::objects::{self, INSPECT, Kind, NODE_LABELS, Subject};
use crate::overrides::Overrides;
use crate::{GENERATED, Job, annotations_of, cluster_field};

/// ACM's observability needs these labels, and fills them in when they have this value.
const DETECTED_LABELS: [(&str, &str); 2] = [("cloud", "auto-detect"), ("vendor", "auto-detect")];

/// Starts the annotation that marks an object which a deprecated field affects.
const DEPRECATED: &str = "ran.openshift.io/ztp-warning-field-deprecation";

/// Upstream has no such mark. Without it, a hub could not know that it would install a disk in the clear.
const UNAPPLIED_ENCRYPTION: &str = "drover.dev/unapplied-disk-encryption";

/// Where an object's settings are looked for, nearest first.
struct Level<'a> {
    at: FieldPath,
    annotations: &'a CrAnnotations,
    bios_file: &'a str,
}

pub(crate) fn objects(
    site: &Site,
    index: usize,
    mut manifests: Manifests,
    overrides: &mut Overrides,
    job: &mut Job<'_>,
) -> Vec<Value> {
    let mut cluster = site.spec.clusters[index].clone();
    if cluster.extra_manifest_only {
        return manifests.values().map(|manifest| manifest.value.clone()).collect();
    }
    if let Some(labels) =
        cluster.cluster_labels.as_mut().filter(|_| !Kind::ManagedCluster.is_in(&cluster.cr_suppression))
    {
        for (key, value) in DETECTED_LABELS {
            labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    }
    let at = cluster_field(index);
    let unapplied = unapplied_encryption(&cluster, &manifests);
    let mut objects = Vec::new();
    for kind in
        Kind::ALL.into_iter().filter(|kind| *kind != Kind::SiteConfigMap || site.version == Version::Two)
    {
        let nodes: Vec<_> = match kind.is_per_node() {
            true => cluster
                .nodes
                .iter()
                .enumerate()
                .filter(|(_, node)| !kind.is_in(&node.cr_suppression))
                .map(Some)
                .collect(),
            false if kind.is_in(&cluster.cr_suppression) => Vec::new(),
            false => vec![None],
        };
        for node in nodes {
            let subject = Subject { site, cluster: &cluster, node: node.map(|(_, node)| node) };
            let own = node.map(|(index, node)| {
                (at.key("nodes").index(index), &node.cr_annotations, &node.bios_config_ref)
            });
            let shared = [
                (at.clone(), &cluster.cr_annotations, &cluster.bios_config_ref),
                (FieldPath::of(&["spec"]), &site.spec.cr_annotations, &site.spec.bios_config_ref),
            ];
            let levels = own.into_iter().chain(shared).map(|(at, annotations, bios)| Level {
                at,
                annotations,
                bios_file: &bios.file_path,
            });
            let mut maker = Maker { kind, subject, levels: levels.collect(), overrides, job };
            objects.extend(maker.make(&mut manifests));
        }
    }
    if let Some(kind) = unapplied {
        // An unknown type has had its warning.
        if ["nbde", "tpm2"].contains(&kind) {
            let finding = Finding::warning(at.key("diskEncryption"), "no extra manifest encrypts a disk");
            job.report(finding.help("add the reference's `disk-encryption.yaml.tmpl`, or remove this"));
        }
        let install = objects.iter_mut().find(|object| object["kind"] == Kind::AgentClusterInstall.name());
        if let Some(annotations) = install.and_then(annotations_of) {
            annotations.insert(UNAPPLIED_ENCRYPTION.to_owned(), kind.into());
        }
    }
    objects
}

/// The type of encryption that a cluster asks for, however it is misspelt, unless a manifest has a LUKS volume.
fn unapplied_encryption<'a>(cluster: &'a Cluster, manifests: &Manifests) -> Option<&'a str> {
    let asked = &cluster.disk_encryption;
    let kind = match asked.kind.as_str() {
        "" | "none" if asked.tang.as_ref().is_some_and(|servers| !servers.is_empty()) => "nbde",
        "" | "none" => return None,
        kind => kind,
    };
    let is_applied =
        manifests.values().any(|each| each.value.pointer("/spec/config/storage/luks/0").is_some());
    (!is_applied).then_some(kind)
}

struct Maker<'a, 'j> {
    kind: Kind,
    subject: Subject<'a>,
    levels: Vec<Level<'a>>,
    overrides: &'a mut Overrides,
    job: &'a mut Job<'j>,
}

impl Maker<'_, '_> {
    /// `None` if the cluster or node has no use for this kind.
    fn make(&mut self, manifests: &mut Manifests) -> Option<Value> {
        let (kind, Subject { site, cluster, node }) = (self.kind, self.subject);
        let chosen = self.levels.iter().find_map(|level| self.overrides.find(&level.at, kind));
        let bios = self.levels.iter().position(|level| !level.bios_file.is_empty());
        let is_wanted = match kind {
            Kind::NmStateConfig => chosen.is_some() || node.is_some_and(has_network),
            Kind::HostFirmwareSettings => bios.is_some(),
            Kind::SiteConfigMap => {
                let map = &cluster.site_config_map;
                !map.name.is_empty() || map.data.as_ref().is_some_and(|data| !data.is_empty())
            }
            _ => true,
        };
        // An override of a site's ConfigMap has found its object even where that is then left out.
        if !is_wanted && kind != Kind::SiteConfigMap {
            return None;
        }
        let standard = objects::standard(kind, self.subject);
        let own = chosen.and_then(|chosen| self.overrides.apply(chosen, &standard, self.subject, self.job));
        let mut object = is_wanted.then(|| own.unwrap_or(standard))?;
        match kind {
            Kind::AgentClusterInstall if site.version == Version::One && cluster.is_accelerated() => {
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.remove("manifestsConfigMapRef");
                    spec.insert(
                        "manifestsConfigMapRefs".to_owned(),
                        json!(cluster.manifests_config_map_refs),
                    );
                }
            }
            Kind::HostFirmwareSettings => object["spec"] = json!({"settings": self.bios_settings(bios?)}),
            Kind::ExtraManifests => {
                let texts = std::mem::take(manifests)
                    .into_iter()
                    .map(|(name, each)| (name, each.text.as_str().into()));
                let own = object.get_mut("data").and_then(Value::as_object_mut).map(std::mem::take);
                object["data"] = texts.chain(own.unwrap_or_default()).collect::<Map<_, _>>().into();
            }
            Kind::ManagedCluster if !object["metadata"]["labels"].is_object() => {
                object["metadata"]["labels"] = json!(BTreeMap::from(DETECTED_LABELS));
            }
            Kind::SiteConfigMap if cluster.site_config_map.name.is_empty() => {
                object["metadata"]["name"] = format!("ztp-site-{}", cluster.cluster_name).into();
            }
            _ => {}
        }
        self.annotate(annotations_of(&mut object)?);
        Some(object)
    }

    fn annotate(&self, annotations: &mut Map<String, Value>) {
        let (kind, cluster) = (self.kind, self.subject.cluster);
        let inspects = annotations.get(INSPECT).is_none_or(|inspect| inspect != "disabled");
        let added = self.levels.iter().find_map(|level| level.annotations.add.as_ref()?.get(kind.name()));
        for (key, value) in added.into_iter().flatten() {
            annotations.entry(key).or_insert_with(|| value.as_str().into());
        }
        if kind == Kind::BareMetalHost {
            if inspects {
                annotations.remove(INSPECT);
            }
            if let Some(Value::Object(labels)) = annotations.remove(NODE_LABELS) {
                annotations
                    .extend(labels.into_iter().map(|(key, value)| (format!("{NODE_LABELS}.{key}"), value)));
            }
        }
        let deprecated = match kind.name() {
            "AgentClusterInstall" if cluster.nodes.iter().any(|node| !node.cpuset.is_empty()) => {
                Some(("cpuset", "cpuPartitioningMode"))
            }
            "ConfigMap" if !cluster.extra_manifest_path.is_empty() => {
                Some(("extraManifestPath", "ExtraManifests.SearchPaths"))
            }
            _ => None,
        };
        if let Some((field, successor)) = deprecated {
            // This value is part of upstream's output, so a hub that moves to drover sees no change.
            let note = format!(
                "{field} will be deprecated after OCP 4.15, please use {successor} for OCP versions >= 4.14"
            );
            annotations.insert(format!("{DEPRECATED}-{field}"), note.into());
        }
        annotations.insert(GENERATED.to_owned(), "{}".into());
    }

    fn bios_settings(&mut self, level: usize) -> Value {
        let Level { at, bios_file, .. } = &self.levels[level];
        let (job, field) = (&mut *self.job, at.key("biosConfigRef").key("filePath"));
        let read = job.context.files.parse_shared(&job.context.directory.join(bios_file), Dialect::Kustomize);
        let Ok(parsed) = read.map_err(|error| job.error(&field, error)) else { return Value::Null };
        let Some(document) = parsed.documents.first().filter(|_| job.pass_on(parsed.diagnostics.iter()))
        else {
            if job.pass_on(parsed.diagnostics.iter()) {
                job.report(Finding::warning(field, "this BIOS profile is empty"));
            }
            return json!({});
        };
        let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let mut settings = document.coerced(&texts);
        settings
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_null())
            .for_each(|(_, value)| *value = "".into());
        let faults = schema::check(&settings, &texts, &FieldPath::default());
        job.diagnostics.extend(
            faults
                .into_iter()
                .map(|fault| document.diagnose(fault.help("a BIOS profile has lines of `Name: value`"))),
        );
        settings
    }
}

fn has_network(node: &Node) -> bool {
    let network = &node.node_network;
    network.config.as_ref().is_some_and(|config| !config.is_empty())
        || network.interfaces.as_ref().is_some_and(|interfaces| !interfaces.is_empty())
}
