//! The provider for Azure, against a mock.

mod credentials;
mod failures;
mod ownership;
mod requests;
mod validation;

use std::sync::Arc;

use drover_api::machine::Machine;
use drover_machines::{Instance, Provider, ProviderError, contract};
use drover_test_clouds::TestCloud;
use drover_test_clouds::azure::{self, MockAzure, path};
use drover_test_clouds::server::Response;
use serde_json::{Value, json};

use crate::suite;

const VM: &str = "Compute/virtualMachines/lab-worker-1";
const OS_DISK: &str = "Compute/disks/lab-worker-1_OSDisk";
const DATA_DISK: &str = "Compute/disks/lab-worker-1_data";
const NIC: &str = "Network/networkInterfaces/lab-worker-1-nic";
const ADDRESS: &str = "Network/publicIPAddresses/lab-lab-worker-1";
const EVERYTHING: [&str; 5] = [VM, OS_DISK, DATA_DISK, NIC, ADDRESS];

/// The mock has no lag here, so a creation that takes more calls than this is going round in circles.
const MOST_CALLS: usize = 20;

struct Lab {
    cloud: MockAzure,
    provider: Arc<dyn Provider>,
}

impl Lab {
    fn new() -> Self {
        let cloud = azure::start();
        Self { provider: suite::provider(&cloud), cloud }
    }

    /// With these fields in place of those of the mock's spec.
    fn machine(&self, number: u32, changes: Value) -> Machine {
        suite::machine(number, changed(self.cloud.provider_spec(), changes))
    }

    /// The first outcome that is not a wait.
    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        for _ in 0..MOST_CALLS {
            match self.provider.create(machine).await {
                Err(ProviderError::Pending(_)) => {}
                outcome => return outcome,
            }
        }
        panic!("the creation does not end");
    }

    async fn delete(&self, machine: &Machine) {
        contract::delete(&*self.provider, machine).await.unwrap();
    }

    async fn delete_all_with(&self, machine: &Machine) {
        self.delete(machine).await;
        assert_eq!(self.cloud.inventory(), [""; 0]);
    }

    fn resource(&self, rest: &str) -> Value {
        self.cloud.resource(&path(rest))
    }

    /// The body of the last PUT of a resource.
    fn sent(&self, rest: &str) -> Value {
        let requests = self.cloud.requests();
        requests.iter().rfind(|each| each.method == "PUT" && each.path == path(rest)).unwrap().json()
    }

    /// The names that requests of a method were for, in order.
    fn targets(&self, method: &str) -> Vec<String> {
        let requests = self.cloud.requests().into_iter().filter(|each| each.method == method);
        requests.map(|each| each.path.rsplit('/').next().unwrap().to_owned()).collect()
    }
}

fn changed(mut spec: Value, changes: Value) -> Value {
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    spec
}

fn refusal(status: u16, code: &str) -> Response {
    Response::json(status, &json!({"error": {"code": code, "message": "Azure's\nwords."}}))
}

#[track_caller]
fn unavailable<T: std::fmt::Debug>(outcome: Result<T, ProviderError>) -> String {
    match outcome {
        Err(ProviderError::Unavailable(words)) => words,
        other => panic!("expected a passing error, but got {other:?}"),
    }
}

#[tokio::test]
async fn azure_passes_the_suite() {
    suite::passes(&azure::start()).await;
}
