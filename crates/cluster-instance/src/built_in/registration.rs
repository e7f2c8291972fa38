//! The objects that make a cluster known to the hub, however it is installed.

use serde_json::{Value, json};

use super::{Builder, object, with_spec};

pub(super) const INSTALL_GROUP: &str = "extensions.hive.openshift.io";

impl Builder<'_> {
    /// A ClusterDeployment that is installed by an object of this kind and version.
    pub(super) fn cluster_deployment(&self, kind: &str, version: &str, platform: Value) -> Value {
        let spec = json!({
            "clusterName": self.name(),
            "baseDomain": self.spec["baseDomain"],
            "pullSecretRef": self.spec["pullSecretRef"],
            "clusterInstallRef": {"group": INSTALL_GROUP, "version": version, "kind": kind, "name": self.name()},
            "platform": platform,
        });
        self.cluster_object("hive.openshift.io/v1", "ClusterDeployment", 1, spec)
    }

    pub(super) fn managed_cluster(&self) -> Value {
        let mut cluster =
            object("cluster.open-cluster-management.io/v1", "ManagedCluster", (self.name(), ""), 2);
        cluster["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
        cluster["metadata"]["labels"] = json!({"cloud": "auto-detect", "vendor": "auto-detect"});
        with_spec(cluster, json!({"hubAcceptsClient": true}))
    }

    /// Policies are always on and search is always off. `others_are_on` is for the remaining add-ons.
    pub(super) fn add_ons(&self, others_are_on: bool) -> Value {
        let mut spec = json!({
            "clusterName": self.name(),
            "clusterNamespace": self.name(),
            "policyController": {"enabled": true},
            "searchCollector": {"enabled": false},
        });
        for other in ["applicationManager", "certPolicyController", "iamPolicyController"] {
            spec[other] = json!({"enabled": others_are_on});
        }
        self.cluster_object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", 2, spec)
    }
}
