//! Finds orphans, wherever a Machine or a MachineSet is, or was since this process started.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{
    Machine, MachineSet, MachineSpec, OrphanedInstance, OrphanedInstanceSpec, ProviderSpec,
};
use drover_kubernetes::{Cluster, Error, Step, holds};
use kube::ResourceExt;
use kube::api::ListParams;
use parking_lot::Mutex;

use super::{exists, ghost, is_claimed};
use crate::{CLUSTER_LABEL, Marked, Provider, ProviderError, Providers};

const PERIOD: Duration = Duration::from_secs(600);

/// A place that has emptied is surveyed once more. Its credentials may have gone too, so that is not tried for ever.
const TRIES: u8 = 6;

/// A report's name is this much of its machine's, and this much of a digest.
const NAME_CHARACTERS: usize = 200;
const DIGEST_CHARACTERS: usize = 8;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Cloud(#[from] ProviderError),
    #[error(transparent)]
    Cluster(#[from] Error),
}

struct Place {
    like: Machine,
    /// How many more tries it gets, if nothing names it again.
    tries: u8,
}

pub(super) async fn run(cluster: &Cluster, providers: &Providers) {
    let (machines, sets) = (cluster.cache::<Machine>(), cluster.cache::<MachineSet>());
    tokio::join!(machines.listed(), sets.listed());
    let places = Arc::new(Mutex::new(BTreeMap::<String, Place>::new()));
    let remember = {
        let (places, providers) = (places.clone(), providers.clone());
        move |namespace: Option<String>, labels: &BTreeMap<String, String>, provider_spec: &ProviderSpec| {
            let spec = MachineSpec { provider_spec: provider_spec.clone(), ..MachineSpec::default() };
            let mut like = Machine::new("survey", spec);
            like.metadata.namespace = namespace;
            let label = labels.get_key_value(CLUSTER_LABEL);
            like.labels_mut().extend(label.map(|(key, value)| (key.clone(), value.clone())));
            let Ok(provider) = providers.of(&like) else { return };
            let Some(scope) = provider.scope(&like) else { return };
            let key = format!("{} {} {scope}", provider.kind(), like.namespace().unwrap_or_default());
            places.lock().insert(key, Place { like, tries: TRIES });
        }
    };
    let of_machine = {
        let remember = remember.clone();
        move |machine: &Machine| remember(machine.namespace(), machine.labels(), &machine.spec.provider_spec)
    };
    machines.on_change(of_machine.clone());
    loop {
        machines.list().iter().for_each(|machine| of_machine(machine));
        for set in sets.list() {
            let template = &set.spec.template;
            remember(set.namespace(), &template.metadata.labels, &template.spec.provider_spec);
        }
        let due: Vec<_> = {
            let mut places = places.lock();
            places.retain(|_, place| place.tries > 0);
            let take = |(key, place): (&String, &mut Place)| {
                (key.clone(), place.like.clone(), std::mem::take(&mut place.tries))
            };
            places.iter_mut().map(take).collect()
        };
        for (key, like, tries) in due {
            let Ok(provider) = providers.of(&like) else { continue };
            if let Err(failure) = survey(cluster, provider, &like).await {
                tracing::warn!("cannot look for orphaned instances of {}: {failure}", provider.kind());
                places.lock().entry(key).and_modify(|place| place.tries = place.tries.max(tries - 1));
            }
        }
        tokio::time::sleep(PERIOD).await;
    }
}

async fn survey(cluster: &Cluster, provider: &dyn Provider, like: &Machine) -> Result<(), Failure> {
    let mut suspects: Vec<_> =
        provider.survey(like).await?.into_iter().map(|each| report(each, like)).collect();
    let (cached, reports) = (cluster.cache::<Machine>().list(), cluster.cache::<OrphanedInstance>().list());
    suspects.retain(|suspect| {
        !is_claimed(&suspect.spec, cached.iter().map(Arc::as_ref))
            && !reports.iter().any(|known| known.spec.machine_uid == suspect.spec.machine_uid)
    });
    if suspects.is_empty() {
        return Ok(());
    }
    // A Machine is there before its instance and after it. So an instance that is seen both before and after a
    // list that lacks its Machine is neither being created nor being deleted.
    let live =
        cluster.all::<Machine>().list(&ListParams::default()).await.step(|| "list the machines".into())?;
    for suspect in suspects.iter().filter(|suspect| !is_claimed(&suspect.spec, &live.items)) {
        if exists(provider, &ghost(suspect)).await? {
            cluster.create(suspect).await?;
        }
    }
    Ok(())
}

fn report(marked: Marked, like: &Machine) -> OrphanedInstance {
    let Marked { provider_id, machine_name, machine_uid } = marked;
    // The name comes from the cloud, where anyone may have changed it.
    let plain = machine_name
        .chars()
        .map(|each| if each.is_ascii_alphanumeric() { each.to_ascii_lowercase() } else { '-' });
    let (stem, digest) =
        (plain.take(NAME_CHARACTERS).collect::<String>(), holds::digest([machine_uid.as_str()]));
    let name = format!("{stem}-{}", &digest[..DIGEST_CHARACTERS]);
    let provider_spec = like.spec.provider_spec.clone();
    let spec = OrphanedInstanceSpec { provider_id, machine_name, machine_uid, provider_spec };
    let mut report = OrphanedInstance::new(name.trim_start_matches('-'), spec);
    (report.metadata.namespace, report.metadata.labels) = (like.namespace(), like.metadata.labels.clone());
    report
}
