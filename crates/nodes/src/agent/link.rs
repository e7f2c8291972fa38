//! All that the agent asks of the cluster, and tells it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine_config::MachineConfig;
use drover_kubernetes::{Cluster, Key, Step as _};
use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use tokio::time::timeout;

use super::{Error, Report, Request};
use crate::node_state::{Activity, NodeState, annotation};
use crate::policy::{self, Policy};

/// A request that takes longer has hung.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[async_trait]
pub(super) trait Link: Sync {
    fn node(&self) -> NodeState;

    async fn config(&self, name: &str) -> Result<Option<Arc<MachineConfig>>, Error>;

    async fn policy(&self) -> Result<Policy, Error>;

    /// Fails if the node has changed since [`Link::node`] was read.
    async fn report(&self, report: &Report, rolled_back: Option<&str>) -> Result<(), Error>;

    fn announce(&self, reason: &str, message: &str);

    fn warn(&self, reason: &str, message: &str);
}

pub(super) struct ClusterLink<'a> {
    pub cluster: &'a Cluster,
    pub node: Arc<Node>,
}

async fn in_time<T>(request: impl Future<Output = T>) -> Result<T, Error> {
    timeout(REQUEST_TIMEOUT, request).await.map_err(|_| Error::Timeout)
}

#[async_trait]
impl Link for ClusterLink<'_> {
    fn node(&self) -> NodeState {
        NodeState::of(&self.node)
    }

    /// An agent on its own watches no configs, since every pool's would cost every node their memory.
    async fn config(&self, name: &str) -> Result<Option<Arc<MachineConfig>>, Error> {
        if let Some(config) = self.cluster.started().and_then(|configs| configs.get(&Key::named(name))) {
            return Ok(Some(config));
        }
        // An annotation can hold anything, and this goes into a URL.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
            return Ok(None);
        }
        let found = in_time(self.cluster.all::<MachineConfig>().get_opt(name)).await?;
        Ok(found.step(|| format!("read machineconfig/{name}"))?.map(Arc::new))
    }

    async fn policy(&self) -> Result<Policy, Error> {
        Ok(in_time(policy::fetch(self.cluster)).await??)
    }

    async fn report(&self, report: &Report, rolled_back: Option<&str>) -> Result<(), Error> {
        let desired = self.node().desired.or(report.current.clone());
        // It stays while the node tries again, so that it tries alone.
        let earlier = self.node().rolled_back.filter(|_| report.activity != Activity::Done);
        let rolled_back = rolled_back.or(earlier.as_deref());
        let mut annotations = json!({
            annotation::CURRENT_CONFIG: report.current,
            annotation::DESIRED_CONFIG: desired,
            annotation::STATE: report.activity.as_str(),
            annotation::REASON: report.reason,
            annotation::ROLLED_BACK: rolled_back,
        });
        if let Some(request) = report.request {
            let verb = if request == Request::Drain { "drain" } else { "uncordon" };
            annotations[annotation::DESIRED_DRAIN] = format!("{verb}-{}", desired.unwrap_or_default()).into();
        }
        in_time(self.cluster.update(&*self.node, json!({"metadata": {"annotations": annotations}})))
            .await??;
        Ok(())
    }

    fn announce(&self, reason: &str, message: &str) {
        self.cluster.announce(&*self.node, reason, message);
    }

    fn warn(&self, reason: &str, message: &str) {
        self.cluster.warn(&*self.node, reason, message);
    }
}
