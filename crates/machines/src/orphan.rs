//! Instances that bear this cluster's marks and have no Machine. Each is reported, and deleted only on approval.

mod controller;
mod survey;

use drover_api::machine::{Machine, MachineSpec, OrphanPhase, OrphanedInstance, OrphanedInstanceSpec};
use drover_kubernetes::{Cluster, Health, crds, holds};
use kube::ResourceExt;

use crate::machine::is_same_id;
use crate::{Provider, ProviderError, Providers};

/// Looks for orphans, and deletes those that are approved. It never returns.
pub async fn run(cluster: Cluster, providers: Providers) {
    crds::served::<OrphanedInstance>(&cluster).await;
    tokio::join!(survey::run(&cluster, &providers), controller::run(&cluster, &providers));
}

/// An orphan needs a person until it is approved.
pub fn assess(orphan: &OrphanedInstance) -> (Health, String) {
    match &orphan.status {
        None => (Health::Progressing, "Waiting for the controller".to_owned()),
        Some(status) if status.phase == OrphanPhase::Held => (Health::Degraded, status.message.clone()),
        Some(status) => (Health::Progressing, status.message.clone()),
    }
}

/// What an approval must say. It covers neither a later report nor an edited one.
fn digest(orphan: &OrphanedInstance) -> String {
    let spec = serde_json::to_string(&orphan.spec).unwrap_or_default();
    holds::digest([orphan.uid().unwrap_or_default().as_str(), &spec])
}

/// A restored Machine has another UID, and one that is being created has no provider ID.
fn is_claimed<'a>(orphan: &OrphanedInstanceSpec, machines: impl IntoIterator<Item = &'a Machine>) -> bool {
    machines.into_iter().any(|machine| {
        machine.metadata.uid.as_ref() == Some(&orphan.machine_uid)
            || machine.spec.provider_id.as_ref().is_some_and(|id| is_same_id(id, &orphan.provider_id))
    })
}

/// The Machine that the instance has lost. With no provider ID, it reaches only what is marked with its UID, and so
/// never a later instance of the same name.
fn ghost(orphan: &OrphanedInstance) -> Machine {
    let spec = MachineSpec { provider_spec: orphan.spec.provider_spec.clone(), ..MachineSpec::default() };
    let mut machine = Machine::new(&orphan.spec.machine_name, spec);
    (machine.metadata.namespace, machine.metadata.uid) =
        (orphan.namespace(), Some(orphan.spec.machine_uid.clone()));
    machine.metadata.labels.clone_from(&orphan.metadata.labels);
    machine
}

async fn exists(provider: &dyn Provider, ghost: &Machine) -> Result<bool, ProviderError> {
    Ok(provider.find(ghost).await?.is_some() || !provider.leftovers(ghost).await?.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn orphan(uid: &str, machine_uid: &str) -> OrphanedInstance {
        let spec = json!({"providerID": "azure:///A", "machineName": "a", "machineUID": machine_uid, "providerSpec": {}});
        serde_json::from_value(json!({"metadata": {"uid": uid}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_machine_claims_its_instance_by_its_uid_or_its_id_and_not_by_its_name() {
        let claims = |uid: &str, id: Option<&str>| {
            let machine = json!({"metadata": {"name": "a", "uid": uid}, "spec": {"providerID": id}});
            is_claimed(&orphan("1", "old").spec, [&serde_json::from_value(machine).unwrap()])
        };
        assert!(claims("old", None) && claims("new", Some("azure:///a")));
        assert!(!claims("new", None) && !claims("new", Some("azure:///b")));
    }

    #[test]
    fn an_approval_covers_neither_a_later_report_nor_an_edited_one() {
        let approved = digest(&orphan("1", "a"));
        assert_eq!(digest(&orphan("1", "a")), approved);
        assert!(![orphan("2", "a"), orphan("1", "b")].iter().any(|other| digest(other) == approved));
    }
}
