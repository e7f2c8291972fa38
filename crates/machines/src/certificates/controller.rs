//! Approves the requests that match, after reading their Machine and its node afresh.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::Machine;
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::decide::{Verdict, decide, is_open};

const REQUESTS_AT_ONCE: usize = 8;

/// Changes to nodes are too frequent to follow, and only the deletion of one can make a request good.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

struct Controller {
    cluster: Cluster,
    /// The reason that each pending request's last event gave.
    told: Mutex<HashMap<Key, String>>,
}

/// Runs the approver of kubelets' certificates. It never returns.
pub async fn run(cluster: Cluster) {
    let (requests, machines, nodes) =
        (cluster.cache::<Csr>(), cluster.cache::<Machine>(), cluster.cache::<Node>());
    tokio::join!(requests.listed(), machines.listed(), nodes.listed());

    let queue = Queue::default();
    let wake = {
        let queue = queue.clone();
        move |csr: &Csr| is_open(csr).then(|| Key::of(csr)).into_iter().for_each(|key| queue.add(key))
    };
    requests.on_change(wake.clone());
    machines.on_change(move |_| requests.list().iter().for_each(|csr| wake(csr)));

    let controller = Controller { cluster, told: Mutex::default() };
    queue.run(REQUESTS_AT_ONCE, |key| controller.pass(key)).await;
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let Some(csr) = self.cluster.cache::<Csr>().get(&key).filter(|csr| is_open(csr)) else {
            self.told.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let (machines, nodes) = (self.cluster.cache::<Machine>().list(), self.cluster.cache::<Node>());
        let verdict =
            decide(&csr, machines.iter().map(Arc::as_ref), |name| nodes.get(&Key::named(name)).is_some());
        let Verdict::Approve(machine, node) = verdict else { return self.settle(&csr, verdict).await };

        let Key { namespace, name } = Key::of(machine);
        let machines = Api::<Machine>::namespaced(self.cluster.client(), &namespace);
        let machine = machines.get_opt(&name).await.step(|| format!("read machine/{name}"))?;
        let found = self.cluster.all::<Node>().get_opt(&node).await.step(|| format!("read node/{node}"))?;
        self.settle(&csr, decide(&csr, &machine, |_| found.is_some())).await
    }

    async fn settle(&self, csr: &Csr, verdict: Verdict<'_>) -> Result<Next, Error> {
        let name = csr.name_any();
        match verdict {
            Verdict::Ignore => {}
            Verdict::Withhold(machine, why) => {
                if self.told.lock().insert(Key::of(csr), why.clone()).as_ref() != Some(&why) {
                    let message = format!("not approved {why} (machine {})", Key::of(machine));
                    self.cluster.warn(csr, "NotApproved", &message);
                }
                return Ok(Next::After(LOOK_AGAIN));
            }
            Verdict::Approve(machine, _) => {
                let approval = json!({
                    "type": "Approved", "status": "True", "reason": "NodeCSRApprove",
                    "message": format!("drover matched it to the machine {}", Key::of(machine)),
                    "lastUpdateTime": Time(Timestamp::now()),
                });
                let earlier = csr.status.iter().flat_map(|status| status.conditions.iter().flatten());
                let conditions = Vec::from_iter(earlier.map(|each| json!(each)).chain([approval]));
                // The version keeps this from another request of the same name, and from one that was just denied.
                let patch = Patch::Merge(json!({
                    "metadata": {"resourceVersion": csr.resource_version()}, "status": {"conditions": conditions},
                }));
                let written =
                    self.cluster.all::<Csr>().patch_approval(&name, &PatchParams::default(), &patch).await;
                self.cluster.cache().record(written.step(|| format!("approve csr/{name}"))?);
                self.cluster.announce(machine, "CertificateApproved", &format!("approved csr/{name}"));
            }
        }
        Ok(Next::OnChange)
    }
}
