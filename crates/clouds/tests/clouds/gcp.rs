//! The provider for Compute Engine, against a mock.

mod credentials;
mod life;
mod specs;

use std::sync::Arc;

use drover_api::machine::Machine;
use drover_machines::contract::{self, Breach};
use drover_machines::{Provider, ProviderError};
use drover_test_clouds::TestCloud;
use drover_test_clouds::gcp::{self, MockGcp};
use serde_json::{Value, json};

use crate::suite;

const CLUSTER: &str = "0c105e72-0000-4000-8000-000000000001";

struct Lab {
    cloud: MockGcp,
    provider: Arc<dyn Provider>,
}

impl Lab {
    fn new() -> Self {
        let cloud = gcp::start();
        Self { provider: suite::provider(&cloud), cloud }
    }

    /// With these fields in place of the usual spec's.
    fn machine(&self, number: u32, fields: Value) -> Machine {
        suite::machine(number, with(self.cloud.provider_spec(), fields))
    }

    /// Records the provider ID, as the controller does.
    async fn create(&self, mut machine: Machine) -> Machine {
        machine.spec.provider_id = Some(contract::create(&*self.provider, &machine).await.unwrap());
        machine
    }

    async fn failure(&self, machine: &Machine) -> ProviderError {
        match contract::create(&*self.provider, machine).await {
            Err(Breach::Call(error)) => error,
            other => panic!("{other:?}"),
        }
    }

    async fn delete(&self, machine: &Machine) {
        contract::delete(&*self.provider, machine).await.unwrap();
    }

    fn resource(&self, scope: &str, rest: &str) -> Value {
        self.cloud.engine().resources.get(&format!("{scope}/{rest}")).cloned().unwrap_or_default()
    }
}

fn with(mut value: Value, fields: Value) -> Value {
    value.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    value
}

fn labelled(mut machine: Machine, key: &str, value: &str) -> Machine {
    machine
        .metadata
        .labels
        .get_or_insert_default()
        .insert(format!("machine.openshift.io/{key}"), value.into());
    machine
}

#[track_caller]
fn assert_error(error: &ProviderError, class: &str, words: &str) {
    assert!(format!("{error:?}").starts_with(class) && error.to_string().contains(words), "{error:?}");
}

#[tokio::test]
async fn it_passes_the_suite() {
    suite::passes(&gcp::start()).await;
}

#[tokio::test]
async fn a_survey_covers_every_page_and_zone_and_its_orphans_leave_their_own_pools() {
    let lab = Lab::new();
    for (number, zone) in (1..).zip(["a", "b", "a", "b", "b"]) {
        lab.create(lab.machine(number, json!({"zone": format!("us-central1-{zone}")}))).await;
    }
    let like = lab.machine(0, json!({"targetPools": []}));
    assert_eq!(
        lab.provider.scope(&like),
        lab.provider.scope(&lab.machine(0, json!({"zone": "us-central1-b"})))
    );
    let orphans = lab.provider.survey(&like).await.unwrap();
    assert_eq!(orphans.len(), 5);
    for orphan in orphans {
        let mut ghost = like.clone();
        (ghost.metadata.name, ghost.spec.provider_id) = (Some(orphan.machine_name), Some(orphan.provider_id));
        lab.delete(&ghost).await;
    }
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}
