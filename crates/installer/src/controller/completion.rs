//! The end of an installation. The cluster's keys are removed last, so a hub that stops half way knows what is left.

use drover_api::Reference;
use drover_api::site::ClusterMetadata;
use drover_kubernetes::spoke::KEY;
use drover_kubernetes::{Error, Key};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::json;

use super::{Pass, Stop, outlines};
use crate::host::{Host, media};
use crate::site::is_paused;
use crate::stored::{self, Installation, Instruction, Record};

impl Pass<'_> {
    /// Stores the admin kubeconfig, and marks the ClusterDeployment. The Secret has no owner, so that nothing collects it.
    pub(super) async fn declare_installed(&self, begun: &Installation) -> Result<(), Stop> {
        let (cluster, site) = (&self.hub.cluster, &self.site);
        let (name, data) = (
            site.admin_secret(),
            [(KEY.to_owned(), ByteString(begun.admin_kubeconfig.clone().into_bytes()))],
        );
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            namespace: Some(site.namespace()),
            ..ObjectMeta::default()
        };
        let secret = Secret { metadata, data: Some(data.into()), ..Secret::default() };
        if cluster.create(&secret).await?.is_none() && self.read::<Secret>(&name).await?.data != secret.data {
            return Err(Stop::Lacking(format!(
                "the cluster runs, but the Secret {name} is in the way of its kubeconfig"
            )));
        }
        let metadata = ClusterMetadata {
            cluster_id: begun.id.clone(),
            infra_id: begun.id.clone(),
            admin_kubeconfig_secret_ref: Reference { name, ..Reference::default() },
            ..ClusterMetadata::default()
        };
        if site.install.spec.cluster_metadata.as_ref() != Some(&metadata) {
            cluster.update(&*site.install, json!({"spec": {"clusterMetadata": metadata}})).await?;
        }
        cluster
            .update(&*site.deployment, json!({"spec": {"installed": true, "clusterMetadata": metadata}}))
            .await?;
        cluster.announce(&*site.install, "InstallationCompleted", "the cluster is installed");
        Ok(())
    }

    /// Detaches a host that is installed, and forgets its last order. That is done once, so a person can undo it.
    pub(super) async fn release(&self, host: &Host<'_>) -> Result<(), Error> {
        let order = Instruction::key(&Key::of(host.agent));
        if outlines::<Secret>(&self.hub.cluster).get(&order).is_none() || host.metal.is_some_and(is_paused) {
            return Ok(());
        }
        if let Some(metal) = host.metal {
            self.hub.cluster.update(metal, media::detach()).await?;
        }
        self.remove(&order).await
    }

    /// Removes one of the installer's Secrets, if it is there.
    pub(super) async fn remove(&self, key: &Key) -> Result<(), Error> {
        let cluster = &self.hub.cluster;
        if outlines::<Secret>(cluster).get(key).is_none() {
            return Ok(());
        }
        match stored::read(cluster, key).await?.filter(stored::is_ours) {
            Some(found) => cluster.delete(&found).await,
            None => Ok(()),
        }
    }

    /// Removes the keys of a cluster that this installation has made, once its kubeconfig is safe.
    pub(super) async fn forget_keys(&self) -> Result<(), Stop> {
        let Some((secret, begun)) = self.begun(false).await? else { return Ok(()) };
        let metadata = self.site.deployment.spec.cluster_metadata.as_ref();
        if metadata.is_some_and(|own| own.cluster_id == begun.id) {
            self.hub.cluster.delete(&secret).await?;
        }
        Ok(())
    }
}
