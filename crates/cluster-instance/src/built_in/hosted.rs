//! A cluster whose control plane runs on the hub, with a pool for each worker.

use drover_manifest::{FieldPath, Finding};
use serde_json::{Value, json};

use super::{Builder, object, without_nulls};
use crate::site::entries;
use crate::templates::NEEDS_IMAGE_SET;

const API: &str = "hypershift.openshift.io/v1beta1";

pub(super) fn cluster(builder: &mut Builder) -> Vec<Value> {
    let key_name = format!("sshkey-{}", builder.name());
    let mut key = object("v1", "Secret", (&key_name, builder.name()), 1);
    key["metadata"]["labels"] = json!({"hypershift.openshift.io/safe-to-delete-with-cluster": "true"});
    key["stringData"] = json!({"id_rsa.pub": builder.ssh_key()});

    let mut managed = builder.managed_cluster();
    managed["metadata"]["labels"] = json!({"cloud": "BareMetal", "vendor": "OpenShift", "ishosted": "true"});
    let annotations = &mut managed["metadata"]["annotations"];
    annotations["import.open-cluster-management.io/hosting-cluster-name"] = "local-cluster".into();
    annotations["import.open-cluster-management.io/klusterlet-deploy-mode"] = "Hosted".into();
    annotations["open-cluster-management/created-via"] = "hypershift".into();

    let mut add_ons = builder.add_ons(false);
    for absent in ["clusterName", "clusterNamespace", "iamPolicyController"] {
        add_ons["spec"].as_object_mut().and_then(|spec| spec.remove(absent));
    }
    vec![control_plane(builder, &key_name), key, managed, add_ons]
}

pub(super) fn node(builder: &mut Builder) -> Vec<Value> {
    [builder.infra_env(), builder.agent_host(), pool(builder)]
        .into_iter()
        .chain(builder.network_config())
        .collect()
}

fn release(builder: &mut Builder) -> Value {
    if builder.site.release_image.is_none() {
        let at = FieldPath::of(&["spec", "clusterImageSetNameRef"]);
        let finding = Finding::error(at, "a hosted cluster needs its release image, which is not known");
        builder.findings.push(finding.help(NEEDS_IMAGE_SET));
    }
    json!({"image": builder.site.release_image})
}

fn control_plane(builder: &mut Builder, key_name: &str) -> Value {
    let given = builder.spec;
    let services = ["APIServer", "OAuthServer", "OIDC", "Konnectivity", "Ignition"].map(|service| {
        let way = if service == "APIServer" { "LoadBalancer" } else { "Route" };
        json!({"service": service, "servicePublishingStrategy": {"type": way}})
    });
    let networking = ["networkType", "clusterNetwork", "machineNetwork", "serviceNetwork"];
    let spec = without_nulls(json!({
        "infraID": builder.name(),
        "release": release(builder),
        "platform": {"type": "Agent", "agent": {"agentNamespace": builder.name()}},
        "dns": {"baseDomain": given["baseDomain"]},
        "networking": without_nulls(networking.map(|field| (field, given[field].clone())).into_iter().collect()),
        "services": services,
        "pullSecret": given["pullSecretRef"],
        "sshKey": {"name": key_name},
        "additionalTrustBundle": given["caBundleRef"],
        "fips": false,
        "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
        "controllerAvailabilityPolicy": "HighlyAvailable",
        "infrastructureAvailabilityPolicy": "HighlyAvailable",
        "olmCatalogPlacement": "management",
        "configuration": {"operatorhub": {"disableAllDefaultSources": true}},
    }));
    builder.cluster_object(API, "HostedCluster", 1, spec)
}

fn pool(builder: &mut Builder) -> Value {
    let (host, _) = builder.host();
    let selector = json!({"matchLabels": {"agent-install.openshift.io/bmh": host}});
    let spec = without_nulls(json!({
        "clusterName": builder.name(),
        "replicas": 1,
        "release": release(builder),
        "platform": {"type": "Agent", "agent": {"agentLabelSelector": selector}},
        "management": {"upgradeType": "InPlace", "inPlace": {"maxUnavailable": "100%"}, "autoRepair": true},
        "config": [{"name": format!("machineconfigs-{host}")}],
        "tuningConfig": [{"name": format!("performanceprofile-{host}")}],
        "nodeLabels": builder.node["nodeLabels"],
    }));
    let mut pool = builder.node_object(API, "NodePool", 2, spec);
    // Unlike other kinds, a pool keeps the cluster's labels where its node has some of its own.
    for (key, value) in entries(&builder.spec["extraLabels"]["NodePool"]) {
        pool["metadata"]["labels"][key] = value.clone();
    }
    pool
}
