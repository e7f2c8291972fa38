//! The objects of a cluster, as they are when nothing overrides them.

use serde_json::{Value, json};

use crate::model::{Cluster, Node, Site, Version};

pub(crate) const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub(crate) const INSPECT: &str = "inspect.metal3.io";
pub(crate) const NODE_LABELS: &str = "bmac.agent-install.openshift.io.node-label";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Namespace,
    AgentClusterInstall,
    ClusterDeployment,
    NmStateConfig,
    InfraEnv,
    BareMetalHost,
    HostFirmwareSettings,
    ExtraManifests,
    ManagedCluster,
    KlusterletAddonConfig,
    SiteConfigMap,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::Namespace,
        Self::AgentClusterInstall,
        Self::ClusterDeployment,
        Self::NmStateConfig,
        Self::InfraEnv,
        Self::BareMetalHost,
        Self::HostFirmwareSettings,
        Self::ExtraManifests,
        Self::ManagedCluster,
        Self::KlusterletAddonConfig,
        Self::SiteConfigMap,
    ];

    /// Its API version, its kind and its sync wave.
    fn facts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Namespace => ("v1", "Namespace", "0"),
            Self::AgentClusterInstall => ("extensions.hive.openshift.io/v1beta1", "AgentClusterInstall", "1"),
            Self::ClusterDeployment => ("hive.openshift.io/v1", "ClusterDeployment", "1"),
            Self::NmStateConfig => ("agent-install.openshift.io/v1beta1", "NMStateConfig", "1"),
            Self::InfraEnv => ("agent-install.openshift.io/v1beta1", "InfraEnv", "1"),
            Self::BareMetalHost => ("metal3.io/v1alpha1", "BareMetalHost", "3"),
            Self::HostFirmwareSettings => ("metal3.io/v1alpha1", "HostFirmwareSettings", "1"),
            Self::ExtraManifests => ("v1", "ConfigMap", "1"),
            Self::ManagedCluster => ("cluster.open-cluster-management.io/v1", "ManagedCluster", "2"),
            Self::KlusterletAddonConfig => {
                ("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "2")
            }
            Self::SiteConfigMap => ("v1", "ConfigMap", "2"),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().1
    }

    pub fn names(wanted: impl Fn(Self) -> bool) -> Vec<&'static str> {
        Self::ALL
            .into_iter()
            .filter(|kind| *kind != Self::SiteConfigMap && wanted(*kind))
            .map(Self::name)
            .collect()
    }

    pub fn is_per_node(self) -> bool {
        matches!(self, Self::NmStateConfig | Self::BareMetalHost | Self::HostFirmwareSettings)
    }

    pub fn is_in(self, kinds: &Option<Vec<String>>) -> bool {
        kinds.iter().flatten().any(|kind| kind == self.name())
    }
}

/// What one object is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub site: &'a Site,
    pub cluster: &'a Cluster,
    pub node: Option<&'a Node>,
}

pub(crate) fn standard(kind: Kind, Subject { site, cluster, node }: Subject<'_>) -> Value {
    let name = text(&cluster.cluster_name);
    let (api_version, kind_name, wave) = kind.facts();
    let mut metadata =
        json!({"name": node.map_or(name, |node| text(&node.host_name)), "annotations": {SYNC_WAVE: wave}});
    if !matches!(kind, Kind::Namespace | Kind::ManagedCluster) {
        metadata["namespace"] = json!(name);
    }
    let mut object = json!({"apiVersion": api_version, "kind": kind_name});
    let pull_secret = || json!({"name": text(&site.spec.pull_secret_ref.name)});
    let proxy = Some(&cluster.proxy).filter(|proxy| **proxy != Default::default());
    match (kind, node) {
        (Kind::Namespace, _) => metadata["labels"] = json!({"name": name}),
        (Kind::AgentClusterInstall, _) => {
            metadata["annotations"]["agent-install.openshift.io/install-config-overrides"] =
                json!(cluster.network_type);
            let count = |count: usize| Some(count).filter(|count| *count > 0);
            object["spec"] = json!({
                "clusterDeploymentRef": {"name": name},
                "holdInstallation": cluster.hold_installation.then_some(true),
                "imageSetRef": {"name": text(&cluster.cluster_image_set_name_ref)},
                "apiVIP": text(&cluster.api_vip),
                "apiVIPs": cluster.api_vips,
                "ingressVIP": text(&cluster.ingress_vip),
                "ingressVIPs": cluster.ingress_vips,
                "networking": {
                    "clusterNetwork": cluster.cluster_network,
                    "machineNetwork": cluster.machine_network,
                    "serviceNetwork": cluster.service_network,
                },
                "provisionRequirements": {
                    "controlPlaneAgents": count(cluster.num_masters),
                    "workerAgents": count(cluster.num_workers),
                },
                "proxy": proxy,
                "sshPublicKey": text(&site.spec.ssh_public_key),
                "manifestsConfigMapRef": (site.version == Version::One).then(|| json!({"name": name})),
                "manifestsConfigMapRefs": (site.version == Version::Two).then_some(&cluster.manifests_config_map_refs),
            });
        }
        (Kind::ClusterDeployment, _) => {
            let install = json!({"group": "extensions.hive.openshift.io", "version": "v1beta1", "kind": "AgentClusterInstall", "name": name});
            object["spec"] = json!({
                "baseDomain": text(&site.spec.base_domain),
                "clusterInstallRef": install,
                "clusterName": name,
                "platform": {"agentBareMetal": {"agentSelector": {"matchLabels": {"cluster-name": name}}}},
                "pullSecretRef": pull_secret(),
            });
        }
        (Kind::InfraEnv, _) => {
            object["spec"] = json!({
                "additionalNTPSources": cluster.additional_ntp_sources,
                "clusterRef": {"name": name, "namespace": name},
                "ignitionConfigOverride": text(&cluster.ignition_config_override),
                "nmStateConfigLabelSelector": {"matchLabels": {"nmstate-label": name}},
                "proxy": proxy,
                "pullSecretRef": pull_secret(),
                "sshAuthorizedKey": text(&site.spec.ssh_public_key),
            });
        }
        (Kind::ManagedCluster, _) => {
            metadata["labels"] = json!(cluster.cluster_labels);
            object["spec"] = json!({"hubAcceptsClient": true});
        }
        (Kind::KlusterletAddonConfig, _) => {
            object["spec"] =
                json!({"clusterName": name, "clusterNamespace": name, "policyController": {"enabled": true}});
            for addon in
                ["applicationManager", "certPolicyController", "iamPolicyController", "searchCollector"]
            {
                object["spec"][addon] = json!({"enabled": false});
            }
        }
        (Kind::SiteConfigMap, _) => {
            let map = &cluster.site_config_map;
            (metadata["name"], metadata["namespace"]) = (json!(text(&map.name)), json!(text(&map.namespace)));
            object["data"] = json!(map.data);
        }
        (Kind::NmStateConfig, Some(node)) => {
            metadata["labels"] = json!({"nmstate-label": name});
            object["spec"] = json!({"interfaces": node.node_network.interfaces});
        }
        (Kind::BareMetalHost, Some(node)) => object["spec"] = host(node, name, &mut metadata),
        _ => {}
    }
    object["metadata"] = metadata;
    drop_nulls(&mut object);
    // These are the user's own, nulls and all.
    let free_form = match (kind, node) {
        (Kind::NmStateConfig, Some(node)) => vec![("config", &node.node_network.config)],
        (Kind::BareMetalHost, Some(node)) => {
            vec![("rootDeviceHints", &node.root_device_hints), ("userData", &node.user_data)]
        }
        _ => Vec::new(),
    };
    for (key, fields) in free_form {
        fields.iter().for_each(|fields| object["spec"][key] = fields.clone().into());
    }
    object
}

fn host(node: &Node, cluster: Option<&str>, metadata: &mut Value) -> Value {
    metadata["labels"] = json!({"infraenvs.agent-install.openshift.io": cluster});
    let annotations = &mut metadata["annotations"];
    annotations[INSPECT] = json!(node.ironic_inspect);
    annotations[NODE_LABELS] = json!(node.node_labels);
    for (key, value) in [
        ("hostname", &node.host_name),
        ("role", &node.role),
        ("installer-args", &node.installer_args),
        ("ignition-config-overrides", &node.ignition_config_override),
    ] {
        annotations[format!("bmac.agent-install.openshift.io/{key}")] = json!(text(value));
    }
    json!({
        "automatedCleaningMode": text(&node.automated_cleaning_mode),
        "bmc": {
            "address": text(&node.bmc_address),
            "credentialsName": text(&node.bmc_credentials_name.name),
            "disableCertificateVerification": true,
        },
        "bootMACAddress": text(&node.boot_mac_address),
        "bootMode": text(&node.boot_mode),
        "online": true,
    })
}

/// Empty text leaves its field out.
fn text(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        });
    }
}
