//! An install by the assisted installer.

use drover_manifest::FieldPath;
use serde_json::{Value, json};

use super::registration::INSTALL_GROUP;
use super::{Builder, hosts, without_nulls};

const KIND: &str = "AgentClusterInstall";
const VERSION: &str = "v1beta1";

pub(super) fn cluster(builder: &mut Builder) -> Vec<Value> {
    let platform =
        json!({"agentBareMetal": {"agentSelector": {"matchLabels": {"cluster-name": builder.name()}}}});
    let deployment = builder.cluster_deployment(KIND, VERSION, platform);
    vec![install(builder), deployment, builder.managed_cluster(), builder.add_ons(false)]
}

pub(super) fn node(builder: &mut Builder) -> Vec<Value> {
    let (mut environment, mut host) = (builder.infra_env(), builder.agent_host());
    environment["spec"]["clusterRef"] = json!({"name": builder.name(), "namespace": builder.name()});
    hosts::back_up(&mut host);
    [environment, host].into_iter().chain(builder.network_config()).collect()
}

fn install(builder: &mut Builder) -> Value {
    let (site, given) = (builder.site, builder.spec);
    let services = given["serviceNetwork"].as_array();
    let networking = without_nulls(json!({
        "clusterNetwork": given["clusterNetwork"],
        "machineNetwork": given["machineNetwork"],
        "serviceNetwork": services.map(|networks| Vec::from_iter(networks.iter().map(|network| &network["cidr"]))),
    }));
    let mut spec = without_nulls(json!({
        "clusterDeploymentRef": {"name": builder.name()},
        "imageSetRef": {"name": given["clusterImageSetNameRef"]},
        "holdInstallation": given["holdInstallation"] == true,
        "platformType": given["platformType"],
        "apiVIPs": given["apiVIPs"],
        "ingressVIPs": given["ingressVIPs"],
        "proxy": given["proxy"],
        "manifestsConfigMapRefs": given["extraManifestsRefs"],
        "sshPublicKey": builder.ssh_key(),
        "provisionRequirements": {
            "controlPlaneAgents": site.agents("master"),
            "arbiterAgents": site.agents("arbiter"),
            "workerAgents": site.agents("worker"),
        },
    }));
    // With no networks the operator prints the key with no value.
    spec["networking"] = if networking == json!({}) { Value::Null } else { networking };
    let mut install = builder.cluster_object(&format!("{INSTALL_GROUP}/{VERSION}"), KIND, 1, spec);

    let at = FieldPath::of(&["spec", "installConfigOverrides"]);
    install["metadata"]["annotations"]["agent-install.openshift.io/install-config-overrides"] =
        builder.pasted(&site.install_config_overrides, '\'', at).into();
    install
}
