//! What is wrong with a SiteConfig's own fields.

use drover_manifest::{FieldPath, Finding, nearest, printable};
use serde_json::Value;

use crate::cluster_field;
use crate::model::{Cluster, CrAnnotations, MASTER, Node, Partition, Site, Texts, Version};
use crate::objects::Kind;

/// Below this many MiB, the root file system is too small for an install.
const EARLIEST_PARTITION_START: i64 = 25_000;

pub(crate) fn site(site: &Site, findings: &mut Vec<Finding>) {
    let (spec, at) = (&site.spec, FieldPath::of(&["spec"]));
    if spec.clusters.is_empty() {
        findings.push(Finding::warning(at.key("clusters"), "it has no clusters, so it gives no objects"));
    } else {
        for (field, value) in
            [("baseDomain", &spec.base_domain), ("pullSecretRef", &spec.pull_secret_ref.name)]
        {
            findings.extend(
                value.is_empty().then(|| Finding::warning(at.key(field), format!("it has no `{field}`"))),
            );
        }
    }
    kinds(&spec.cr_templates, &spec.cr_annotations, &at, false, findings);
    for (index, each) in spec.clusters.iter().enumerate() {
        let (at, name) = (cluster_field(index), &each.cluster_name);
        if name.is_empty() {
            findings.push(Finding::error(at.key("clusterName"), "this cluster has no `clusterName`"));
        } else if spec.clusters[..index].iter().any(|earlier| earlier.cluster_name == *name) {
            findings.push(Finding::error(
                at.key("clusterName"),
                format!("two clusters are named `{}`", printable(name)),
            ));
        }
        if each.cluster_image_set_name_ref.is_empty() && spec.cluster_image_set_name_ref.is_empty() {
            let message = "neither this cluster nor its site has a `clusterImageSetNameRef`";
            findings.push(Finding::error(at.key("clusterName"), message));
        }
        if site.version == Version::One && each.site_config_map != Default::default() {
            let finding =
                Finding::warning(at.key("siteConfigMap"), "`siteConfigMap` is ignored in version 1");
            findings.push(finding.help("write `apiVersion: ran.openshift.io/v2`"));
        }
        cluster(each, &at, findings);
    }
}

fn cluster(cluster: &Cluster, at: &FieldPath, findings: &mut Vec<Finding>) {
    if cluster.count_masters() == 0 {
        findings.push(Finding::error(at.key("nodes"), "this cluster has no node with the role `master`"));
    }
    findings.extend(choice(at, "cpuPartitioningMode", &cluster.cpu_partitioning_mode, &["None", "AllNodes"]));
    let encryption =
        choice(&at.key("diskEncryption"), "type", &cluster.disk_encryption.kind, &["none", "nbde", "tpm2"]);
    if let Some(mut finding) = encryption {
        finding.message += ", so no disk is encrypted";
        findings.push(lesser(finding));
    }
    let overrides: serde_json::Value = cluster.install_config_overrides.parse().unwrap_or_default();
    if overrides["networking"]["networkType"].as_str().is_some_and(|own| own != cluster.network_type) {
        let message = format!("its `networkType` is replaced by {}", printable(&cluster.network_type));
        let finding = Finding::warning(at.key("installConfigOverrides"), message);
        findings.push(finding.help("set the cluster's own `networkType`"));
    }
    findings.extend(not_json(at, "ignitionConfigOverride", &cluster.ignition_config_override));
    if cluster.extra_manifests.search_paths.is_some() && !cluster.extra_manifest_path.is_empty() {
        let finding =
            Finding::warning(at.key("extraManifestPath"), "this is ignored, since there are `searchPaths`");
        findings.push(finding.help("add it to `extraManifests.searchPaths`"));
    }
    kinds(&cluster.cr_templates, &cluster.cr_annotations, at, false, findings);
    suppression(&cluster.cr_suppression, at, false, findings);
    for (index, each) in cluster.nodes.iter().enumerate() {
        let at = at.key("nodes").index(index);
        let makes_a_host = !cluster.extra_manifest_only && !Kind::BareMetalHost.is_in(&each.cr_suppression);
        if each.host_name.is_empty() && makes_a_host {
            findings.push(Finding::error(at.key("hostName"), "this node has no `hostName`"));
        }
        if each.disk_partition.is_some() && cluster.count_masters() > 1 {
            let finding =
                Finding::error(at.key("diskPartition"), "`diskPartition` works only with one master");
            findings.push(finding.help("partition the disk in `ignitionConfigOverride`"));
        }
        node(each, &at, findings);
    }
}

fn node(node: &Node, at: &FieldPath, findings: &mut Vec<Finding>) {
    if !["enabled", "disabled"].contains(&node.ironic_inspect.as_str()) {
        let field = at.key("ironicInspect");
        findings.push(Finding::not_one_of(
            field,
            "ironicInspect",
            &node.ironic_inspect,
            &["enabled", "disabled"],
        ));
    }
    let doubts = [
        choice(at, "role", &node.role, &[MASTER, "worker", "auto-assign"]),
        choice(at, "bootMode", &node.boot_mode, &["UEFI", "UEFISecureBoot", "legacy"]),
        choice(at, "automatedCleaningMode", &node.automated_cleaning_mode, &["disabled", "metadata"]),
    ];
    findings.extend(doubts.into_iter().flatten().map(lesser));
    findings.extend(not_json(at, "installerArgs", &node.installer_args));
    findings.extend(not_json(at, "ignitionConfigOverride", &node.ignition_config_override));
    kinds(&node.cr_templates, &node.cr_annotations, at, true, findings);
    suppression(&node.cr_suppression, at, true, findings);
    for (index, disk) in node.disk_partition.iter().flatten().enumerate() {
        let at = at.key("diskPartition").index(index).key("partitions");
        disk.partitions
            .iter()
            .enumerate()
            .for_each(|(index, each)| partition(each, &at.index(index), findings));
    }
}

fn partition(partition: &Partition, at: &FieldPath, findings: &mut Vec<Finding>) {
    let rules = [
        (
            "start",
            partition.start >= EARLIEST_PARTITION_START,
            format!("{EARLIEST_PARTITION_START} or more, to leave room for the root"),
        ),
        ("size", partition.size > 0, "above 0".to_owned()),
        ("mount_point", partition.mount_point.starts_with('/'), "an absolute path".to_owned()),
    ];
    let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
    findings.extend(
        broken.map(|(field, _, rule)| Finding::error(at.key(field), format!("`{field}` must be {rule}"))),
    );
}

fn choice(at: &FieldPath, field: &str, value: &str, allowed: &[&str]) -> Option<Finding> {
    (!value.is_empty() && !allowed.contains(&value))
        .then(|| Finding::not_one_of(at.key(field), field, value, allowed))
}

/// For a fault that upstream renders all the same.
fn lesser(mut finding: Finding) -> Finding {
    finding.severity = drover_manifest::Severity::Warning;
    finding
}

fn not_json(at: &FieldPath, field: &str, text: &str) -> Option<Finding> {
    let cause = Some(text).filter(|text| !text.is_empty()).map(serde_json::from_str::<Value>)?.err()?;
    Some(Finding::warning(
        at.key(field),
        format!("`{field}` is not JSON, so the installer will refuse it: {cause}"),
    ))
}

fn kinds(
    templates: &Option<Texts>,
    annotations: &CrAnnotations,
    at: &FieldPath,
    is_node: bool,
    findings: &mut Vec<Finding>,
) {
    let known = Kind::names(|kind| !is_node || kind.is_per_node());
    for kind in templates.iter().flat_map(Texts::keys).filter(|kind| !known.contains(&kind.as_str())) {
        let what = if is_node { "kind for a node to override" } else { "kind to override" };
        findings.push(Finding::not_one_of(at.key("crTemplates").key(kind), what, kind, &known));
    }
    for kind in
        annotations.add.iter().flat_map(|add| add.keys()).filter(|kind| !known.contains(&kind.as_str()))
    {
        findings.push(without_effect(at.key("crAnnotations").key("add").key(kind), kind, &known, is_node));
    }
}

fn suppression(kinds: &Option<Vec<String>>, at: &FieldPath, is_node: bool, findings: &mut Vec<Finding>) {
    let known = Kind::names(|kind| kind.is_per_node() == is_node);
    for (index, kind) in
        kinds.iter().flatten().enumerate().filter(|(_, kind)| !known.contains(&kind.as_str()))
    {
        findings.push(without_effect(at.key("crSuppression").index(index), kind, &known, is_node));
    }
}

fn without_effect(field: FieldPath, kind: &str, known: &[&str], is_node: bool) -> Finding {
    let help = match nearest(kind, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if Kind::names(|_| true).contains(&kind) => {
            format!("set it on {}", if is_node { "the cluster" } else { "each node" })
        }
        None => format!("the kinds are {}", known.join(", ")),
    };
    Finding::warning(field, format!("`{}` has no effect here", printable(kind))).help(help)
}
