//! The suite that every provider passes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_clouds::{Hub, Settings};
use drover_machines::{Provider, ProviderError, contract};
use drover_test_clouds::{Forecast, TestCloud};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

struct Secrets {
    cluster: &'static str,
    data: BTreeMap<String, BTreeMap<String, String>>,
}

#[async_trait]
impl Hub for Secrets {
    async fn secret(&self, _: &str, name: &str) -> Result<Option<BTreeMap<String, Vec<u8>>>, ProviderError> {
        let as_bytes = |(key, value): (&String, &String)| (key.clone(), value.clone().into_bytes());
        Ok(self.data.get(name).map(|data| data.iter().map(as_bytes).collect()))
    }

    async fn id(&self) -> Result<String, ProviderError> {
        Ok(self.cluster.to_owned())
    }
}

pub fn settings(cloud: &dyn TestCloud) -> Settings {
    let endpoints = cloud.endpoints().iter().map(|each| each.parse().unwrap()).collect();
    Settings { endpoints, is_confined: cloud.is_reached_when_confined(), ..Settings::default() }
}

/// A provider with nothing in its memory, as after a restart.
pub fn provider(cloud: &dyn TestCloud) -> Arc<dyn Provider> {
    provider_with(cloud, "0c105e72-0000-4000-8000-000000000001", cloud.secrets(), settings(cloud))
}

pub fn provider_with(
    cloud: &dyn TestCloud,
    cluster: &'static str,
    data: BTreeMap<String, BTreeMap<String, String>>,
    settings: Settings,
) -> Arc<dyn Provider> {
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let providers = drover_clouds::providers(Arc::new(Secrets { cluster, data }), settings);
    let spec = cloud.provider_spec();
    providers.into_iter().find(|provider| spec["kind"] == provider.kind()).unwrap()
}

pub fn machine(number: u32, spec: Value) -> Machine {
    let metadata = json!({
        "name": format!("lab-worker-{number}"),
        "namespace": "openshift-machine-api",
        "uid": format!("{number:08x}-1234-4abc-8def-0123456789ab"),
        "labels": {"machine.openshift.io/cluster-api-cluster": drover_test_clouds::CLUSTER_NAME},
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": {"providerSpec": {"value": spec}}})).unwrap()
}

/// The cloud must have nothing in it, and is left so.
pub async fn passes(cloud: &dyn TestCloud) {
    contract::check(&*provider(cloud), &machine(1, cloud.provider_spec())).await.unwrap();
    assert_eq!(cloud.inventory(), [""; 0]);
    a_refusal_has_the_clouds_words_and_leaves_nothing(cloud).await;
    a_survey_leads_to_an_orphans_deletion_and_shows_no_other_clusters_instance(cloud).await;
    faults_lead_to_one_instance_each_and_then_to_none(cloud).await;
}

async fn a_refusal_has_the_clouds_words_and_leaves_nothing(cloud: &dyn TestCloud) {
    let (provider, (spec, words)) = (provider(cloud), cloud.refused_spec());
    let machine = machine(2, spec);
    let outcome = contract::create(&*provider, &machine).await;
    let is_refused =
        matches!(&outcome, Err(contract::Breach::Call(ProviderError::Invalid(said))) if said.contains(words));
    assert!(is_refused, "{outcome:?}");
    contract::delete(&*provider, &machine).await.unwrap();
    assert_eq!(cloud.inventory(), [""; 0]);
}

async fn a_survey_leads_to_an_orphans_deletion_and_shows_no_other_clusters_instance(cloud: &dyn TestCloud) {
    let provider = provider(cloud);
    let machines: Vec<_> = (3..6).map(|number| machine(number, cloud.provider_spec())).collect();
    for machine in &machines {
        contract::create(&*provider, machine).await.unwrap();
    }
    let like = machine(0, cloud.provider_spec());
    let other =
        provider_with(cloud, "0c105e72-0000-4000-8000-000000000002", cloud.secrets(), settings(cloud));
    assert_eq!(other.survey(&like).await.unwrap(), []);
    let surveyed = provider.survey(&like).await.unwrap();
    assert_eq!(surveyed.len(), machines.len());
    for orphan in surveyed {
        let mut ghost = like.clone();
        (ghost.metadata.name, ghost.metadata.uid) = (Some(orphan.machine_name), Some(orphan.machine_uid));
        ghost.spec.provider_id = Some(orphan.provider_id);
        contract::delete(&*provider, &ghost).await.unwrap();
    }
    assert_eq!(cloud.inventory(), [""; 0]);
}

async fn faults_lead_to_one_instance_each_and_then_to_none(cloud: &dyn TestCloud) {
    let forecast = Forecast { seed: 1, percent: 20, lag: Duration::from_millis(300) };
    let provider = provider(cloud);
    let machines: Vec<_> = (6..10).map(|number| machine(number, cloud.provider_spec())).collect();
    cloud.weather().set(forecast);
    let created = machines.iter().map(|machine| persist(async || provider.create(machine).await.map(Some)));
    futures::future::join_all(created).await;
    let inventory = cloud.inventory();
    assert_eq!(inventory.iter().filter(|each| each.starts_with("instance ")).count(), 4, "{inventory:?}");

    // As in the controller, absence counts only once the cloud's lag has passed.
    let settled = Instant::now() + forecast.lag;
    let deleted = machines.iter().map(|machine| {
        persist(async || {
            let is_settled = Instant::now() > settled;
            provider.delete(machine).await?;
            let is_gone =
                provider.find(machine).await?.is_none() && provider.leftovers(machine).await?.is_empty();
            Ok((is_settled && is_gone).then_some(()))
        })
    });
    futures::future::join_all(deleted).await;
    assert!(cloud.weather().faults() > 0);
    cloud.weather().set(Forecast::default());
    assert_eq!(cloud.inventory(), [""; 0]);
}

/// Repeats a step through every passing error. A permanent one would have failed the machine.
async fn persist<T>(step: impl AsyncFn() -> Result<Option<T>, ProviderError>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match step().await {
            Ok(Some(outcome)) => return outcome,
            Err(ProviderError::Invalid(words)) => panic!("a passing fault was taken as permanent: {words}"),
            other => assert!(Instant::now() < deadline, "no end: {:?}", other.err()),
        }
        tokio::time::sleep(POLL).await;
    }
}
