//! The objects of one cluster that is to be installed, and the marks that tie them together.

use std::sync::Arc;

use drover_api::site::{
    Agent, AgentClusterInstall, BareMetalHost, ClusterDeployment, ClusterInstance, InfraEnv,
};
use drover_sites::host::protection::{DETACHED, PAUSED};
use kube::{Resource, ResourceExt};

/// On a BareMetalHost and an Agent: the InfraEnv that it boots from.
pub(crate) const INFRA_ENV_LABEL: &str = "infraenvs.agent-install.openshift.io";

pub(crate) const MASTER: &str = "master";
pub(crate) const WORKER: &str = "worker";

/// All are in one namespace, since whoever may write an InfraEnv can get its cluster's keys.
#[derive(Clone)]
pub(crate) struct Site {
    pub install: Arc<AgentClusterInstall>,
    pub deployment: Arc<ClusterDeployment>,
    /// The one that made these objects, if one did.
    pub instances: Vec<Arc<ClusterInstance>>,
    pub infra_envs: Vec<Arc<InfraEnv>>,
    /// Those that boot from one of its InfraEnvs, protected or not.
    pub hosts: Vec<Arc<BareMetalHost>>,
    pub agents: Vec<Arc<Agent>>,
}

impl Site {
    pub fn namespace(&self) -> String {
        self.install.namespace().unwrap_or_default()
    }

    pub fn admin_secret(&self) -> String {
        let metadata =
            self.deployment.spec.cluster_metadata.as_ref().filter(|_| self.deployment.spec.installed);
        let named = metadata.map(|metadata| metadata.admin_kubeconfig_secret_ref.name.clone());
        named.unwrap_or_else(|| format!("{}-admin-kubeconfig", self.deployment.name_any()))
    }

    pub fn infra_env_of(&self, object: &impl Resource) -> Option<&InfraEnv> {
        let name = object.labels().get(INFRA_ENV_LABEL)?;
        self.infra_envs.iter().map(Arc::as_ref).find(|each| each.metadata.name.as_ref() == Some(name))
    }

    /// The hosts that nothing of their own protects.
    pub fn free_hosts(&self) -> impl Iterator<Item = &BareMetalHost> {
        self.hosts.iter().map(Arc::as_ref).filter(|host| {
            !host.spec.externally_provisioned
                && !host.annotations().contains_key(DETACHED)
                && host.metadata.deletion_timestamp.is_none()
        })
    }
}

pub(crate) fn is_paused(host: &BareMetalHost) -> bool {
    host.annotations().contains_key(PAUSED)
}

/// One of the annotations by which a host says what its Agent should be, or nothing.
pub(crate) fn for_agent<'a>(host: &'a BareMetalHost, name: &str) -> &'a str {
    host.annotations().get(&format!("bmac.agent-install.openshift.io/{name}")).map_or("", String::as_str)
}

pub(crate) fn mac_address(written: &str) -> String {
    written.to_lowercase().replace('-', ":")
}
