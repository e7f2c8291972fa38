//! An install of a single node that already holds its image.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_manifest::emit::{self, Layout};
use serde_json::{Value, json};

use super::registration::INSTALL_GROUP;
use super::{Builder, hosts, object, without_nulls};

const KIND: &str = "ImageClusterInstall";
const VERSION: &str = "v1alpha1";

pub(super) fn cluster(builder: &mut Builder) -> Vec<Value> {
    let deployment = restoring_status(builder.cluster_deployment(KIND, VERSION, json!({"none": {}})));
    let mut add_ons = builder.add_ons(true);
    add_ons["metadata"]["labels"] =
        json!({"installer.name": "multiclusterhub", "installer.namespace": "open-cluster-management"});
    vec![deployment, builder.managed_cluster(), add_ons]
}

pub(super) fn node(builder: &mut Builder) -> Vec<Value> {
    let mut host = builder.bare_metal_host(1, builder.node.get("cpuArchitecture"));
    hosts::back_up(&mut host);
    host["spec"]["online"] = false.into();
    host["spec"]["externallyProvisioned"] = true.into();
    let secret = network_secret(builder);
    if let Some(secret) = &secret {
        host["spec"]["preprovisioningNetworkDataName"] = secret["metadata"]["name"].clone();
    }
    [install(builder), host].into_iter().chain(secret).collect()
}

fn install(builder: &mut Builder) -> Value {
    let (given, (host, namespace)) = (builder.spec, builder.host());
    let spec = without_nulls(json!({
        "hostname": builder.node["hostName"],
        "bareMetalHostRef": {"name": host, "namespace": namespace},
        "clusterDeploymentRef": {"name": builder.name()},
        "imageSetRef": {"name": given["clusterImageSetNameRef"]},
        "sshKey": builder.ssh_key(),
        "machineNetworks": given["machineNetwork"],
        "additionalNTPSources": given["additionalNTPSources"],
        "proxy": given["proxy"],
        "caBundleRef": given["caBundleRef"],
        "extraManifestsRefs": given["extraManifestsRefs"],
    }));
    restoring_status(builder.cluster_object(&format!("{INSTALL_GROUP}/{VERSION}"), KIND, 1, spec))
}

fn network_secret(builder: &Builder) -> Option<Value> {
    let yaml = emit::to_string(&builder.node.get("nodeNetwork")?["config"], Layout::Kubernetes);
    let mut secret = object("v1", "Secret", builder.host(), 1);
    secret["type"] = "Opaque".into();
    // The operator's value ends with a line break, which decoders pass over.
    secret["data"] = json!({"nmstate": STANDARD.encode(yaml.strip_suffix('\n').unwrap_or(&yaml)) + "\n"});
    Some(secret)
}

/// A restored hub must know that the install is done, or it would start it again.
fn restoring_status(mut object: Value) -> Value {
    object["metadata"]["annotations"]["velero.io/restore-status"] = "true".into();
    object
}
