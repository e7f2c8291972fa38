//! The objects that boot a host.

use drover_manifest::FieldPath;
use serde_json::{Value, json};

use super::{Builder, without_nulls};
use crate::site::{entries, text};

const AGENT_API: &str = "agent-install.openshift.io/v1beta1";

/// The prefix of the annotations that a BareMetalHost passes to its Agent.
const FOR_AGENT: &str = "bmac.agent-install.openshift.io";

/// Marks a host for the hub's backup.
pub(super) fn back_up(host: &mut Value) {
    host["metadata"]["labels"]["cluster.open-cluster-management.io/backup"] = "cluster-activation".into();
}

impl Builder<'_> {
    pub(super) fn bare_metal_host(&self, wave: u8, architecture: Option<&Value>) -> Value {
        let spec = without_nulls(json!({
            "online": true,
            "architecture": architecture,
            "bootMode": self.node["bootMode"],
            "bootMACAddress": self.node["bootMACAddress"],
            "automatedCleaningMode": self.node["automatedCleaningMode"],
            "rootDeviceHints": self.node["rootDeviceHints"],
            "bmc": {
                "address": self.node["bmcAddress"],
                "credentialsName": self.node["bmcCredentialsName"]["name"],
                "disableCertificateVerification": true,
            },
        }));
        let mut host = self.node_object("metal3.io/v1alpha1", "BareMetalHost", wave, spec);
        host["metadata"]["annotations"]["inspect.metal3.io"] = text(&self.node["ironicInspect"]).into();
        host
    }

    /// The node's own, or else the cluster's if all its nodes share one.
    fn architecture(&self) -> Option<&Value> {
        self.node.get("cpuArchitecture").or(self.spec.get("cpuArchitecture")).filter(|name| *name != "multi")
    }

    /// A BareMetalHost that boots the discovery image of [`Self::infra_env`].
    pub(super) fn agent_host(&mut self) -> Value {
        let mut host = self.bare_metal_host(3, self.architecture());
        host["metadata"]["labels"] = json!({"infraenvs.agent-install.openshift.io": self.host().0});
        let annotations = &mut host["metadata"]["annotations"];
        annotations[format!("{FOR_AGENT}/hostname")] = self.node["hostName"].clone();
        annotations[format!("{FOR_AGENT}/role")] = self.node["role"].clone();
        for (label, value) in entries(&self.node["nodeLabels"]) {
            annotations[format!("{FOR_AGENT}.node-label.{label}")] = value.clone();
        }
        for (field, name) in
            [("installerArgs", "installer-args"), ("ignitionConfigOverride", "ignition-config-overrides")]
        {
            if let Some(json) = self.node[field].as_str() {
                annotations[format!("{FOR_AGENT}/{name}")] =
                    self.pasted(json, '\'', self.node_at.key(field)).into();
            }
        }
        host
    }

    pub(super) fn infra_env(&mut self) -> Value {
        let ignition = text(&self.spec["ignitionConfigOverride"]);
        let spec = without_nulls(json!({
            "cpuArchitecture": self.architecture(),
            "pullSecretRef": self.spec["pullSecretRef"],
            "proxy": self.spec["proxy"],
            "additionalNTPSources": self.spec["additionalNTPSources"],
            "sshAuthorizedKey": self.ssh_key(),
            "ignitionConfigOverride": self.pasted(ignition, '\'', FieldPath::of(&["spec", "ignitionConfigOverride"])),
            "nmStateConfigLabelSelector": {"matchLabels": self.network_labels()},
        }));
        self.node_object(AGENT_API, "InfraEnv", 1, spec)
    }

    pub(super) fn network_config(&self) -> Option<Value> {
        let network = self.node.get("nodeNetwork")?;
        let spec = json!({"config": network["config"], "interfaces": network["interfaces"]});
        let mut config = self.node_object(AGENT_API, "NMStateConfig", 1, spec);
        config["metadata"]["labels"] = self.network_labels();
        Some(config)
    }

    fn network_labels(&self) -> Value {
        json!({"nmstate-label": self.host().0})
    }
}
