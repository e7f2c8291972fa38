//! Makes rollouts wait while node configuration is half applied, so that one change costs one reboot.
//!
//! The wait is a Lease, so it ends by itself if whoever asked for it dies.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::{Cache, Cluster, Error, Step};

/// Every cluster has it.
const NAMESPACE: &str = "kube-system";
const LABEL: &str = "drover.dev/holds-rollouts";

/// Long enough for a controller to restart and go on.
const SECONDS: i32 = 30;
const RENEWAL: Duration = Duration::from_secs(10);

/// While this is kept, rollouts wait. Dropping it lets the Lease expire.
pub struct RolloutLease {
    api: Api<Lease>,
    name: String,
    renewal: AbortHandle,
}

impl RolloutLease {
    /// `None` if the cluster does not let us. `holder` is the name of an Application.
    pub async fn take(cluster: &Cluster, holder: &str) -> Result<Option<Self>, Error> {
        let (api, name) = (
            Api::namespaced(cluster.client(), NAMESPACE),
            format!("drover-sync-{}", crate::holds::digest([holder])),
        );
        match renew(&api, &name, holder).await {
            Err(error) if error.status().is_some_and(|status| status.code == 403) => {
                tracing::warn!("{error}");
                return Ok(None);
            }
            outcome => outcome?,
        }
        let (own_api, own_name, holder) = (api.clone(), name.clone(), holder.to_owned());
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                drop(
                    renew(&own_api, &own_name, &holder).await.inspect_err(|error| tracing::warn!("{error}")),
                );
            }
        });
        Ok(Some(Self { api, name, renewal: renewal.abort_handle() }))
    }

    /// Lets rollouts go on now. If that fails, they do once the Lease has expired.
    pub async fn release(self) {
        self.renewal.abort();
        drop(timeout(RENEWAL, self.api.delete(&self.name, &DeleteParams::default())).await);
    }
}

impl Drop for RolloutLease {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

async fn renew(api: &Api<Lease>, name: &str, holder: &str) -> Result<(), Error> {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": SECONDS, "renewTime": MicroTime(Timestamp::now())});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "labels": {LABEL: "true"}}, "spec": spec});
    let renewed =
        timeout(RENEWAL, api.patch(name, &PatchParams::apply("drover").force(), &Patch::Apply(lease))).await;
    renewed
        .unwrap_or_else(|late| Err(kube::Error::Service(late.into())))
        .map(drop)
        .step(|| "make rollouts wait for a sync".into())
}

/// Watches the Leases that rollouts wait for.
pub fn watch(cluster: &Cluster) -> Arc<Cache<Lease>> {
    Cache::watching(Api::namespaced(cluster.client(), NAMESPACE), LABEL)
}

/// How long the last of these lasts, unless all have expired.
pub fn remaining(leases: &[Arc<Lease>], now: Timestamp) -> Option<Duration> {
    let left = |lease: &Arc<Lease>| {
        let spec = lease.spec.as_ref()?;
        let length = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
        Duration::try_from(length.saturating_sub(now.duration_since(spec.renew_time.as_ref()?.0))).ok()
    };
    leases.iter().filter_map(left).max().filter(|left| !left.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_that_nobody_renews_stops_holding_rollouts() {
        let spec = json!({"leaseDurationSeconds": 30, "renewTime": "1970-01-01T00:00:00.000000Z"});
        let leases = [
            Arc::new(serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()),
            Arc::default(),
        ];
        let left = [10, 30, 31].map(|second| remaining(&leases, Timestamp::from_second(second).unwrap()));
        assert_eq!(left, [Some(Duration::from_secs(20)), None, None]);
    }
}
