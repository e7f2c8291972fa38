//! The upgrade that a newly installed site gets without being asked.
//!
//! It may reboot the site, so it needs proof that the site is new: this hub saw its installer at work, and then saw that
//! same installer finish. An adopted cluster never shows the first. A restored hub has other UIDs, so it shows neither.

use drover_api::Condition;
use drover_api::policy::{
    ClusterGroupUpgrade, ClusterGroupUpgradeSpec, ClusterMarks, RemediationStrategy, UpgradeActions,
};
use drover_api::site::ManagedCluster;
use drover_kubernetes::conditions;
use kube::{Resource, ResourceExt};

use crate::assignments::Assignments;
use crate::placement::{Clusters, is_available};
use crate::replica;

pub(crate) const NAMESPACE: &str = "ztp-install";

const WAVE: &str = "ran.openshift.io/ztp-deploy-wave";
const RUNNING: &str = "ztp-running";
const DONE: &str = "ztp-done";

/// On a ManagedCluster: its UID, and that of the installer's object which was seen at work.
const SEEN_INSTALLING: &str = "drover.dev/seen-installing";

/// On such an upgrade: the UID of the ManagedCluster that it was made for.
const MADE_FOR: &str = "drover.dev/first-upgrade-of";

/// A site's AgentClusterInstall or ImageClusterInstall.
pub(crate) struct Installer {
    pub uid: String,
    pub conditions: Vec<Condition>,
    /// Whether its ClusterDeployment says `installed`.
    pub is_installed: bool,
}

#[derive(Debug)]
pub(crate) enum Action {
    Mark(ClusterMarks),
    Create(Box<ClusterGroupUpgrade>),
    /// It is due, and cannot be made.
    Complain(String),
}

/// For a cluster that has no such upgrade yet.
pub(crate) fn decide(
    cluster: &ManagedCluster,
    installer: &Installer,
    assignments: &Assignments,
) -> Option<Action> {
    let completed = conditions::find(&installer.conditions, "Completed")
        .filter(|_| !cluster.labels().contains_key(DONE))?;
    let proof = format!("{}/{}", cluster.uid()?, installer.uid);
    if cluster.annotations().get(SEEN_INSTALLING) != Some(&proof) {
        let is_at_work = !installer.is_installed
            && completed.status == "False"
            && completed.reason.ends_with("InstallationInProgress");
        let add_cluster_annotations = [(SEEN_INSTALLING.to_owned(), proof)].into();
        return is_at_work
            .then(|| Action::Mark(ClusterMarks { add_cluster_annotations, ..ClusterMarks::default() }));
    }
    let is_ready = completed.status == "True" && installer.is_installed && is_available(cluster);
    is_ready.then(|| match in_wave_order(&cluster.name_any(), assignments) {
        Ok(policies) => Action::Create(Box::new(upgrade(cluster, policies))),
        Err(fault) => Action::Complain(fault),
    })
}

/// A policy with no wave is left out, and so is one that enforces already.
fn in_wave_order(cluster: &str, assignments: &Assignments) -> Result<Vec<String>, String> {
    let mut waves = Vec::new();
    for root in assignments
        .of(cluster)
        .map(|own| &own.root)
        .filter(|root| !replica::enforces(&root.spec.remediation_action))
    {
        let Some(wave) = root.annotations().get(WAVE) else { continue };
        let fault = |_| {
            format!(
                "its first upgrade cannot be made: the {WAVE} of the policy {} is not a whole number",
                root.name_any()
            )
        };
        waves.push((wave.parse::<i64>().map_err(fault)?, root.name_any()));
    }
    waves.sort();
    Ok(waves.into_iter().map(|(_, name)| name).collect())
}

fn upgrade(cluster: &ManagedCluster, managed_policies: Vec<String>) -> ClusterGroupUpgrade {
    let adding = |label: &str| ClusterMarks {
        add_cluster_labels: [(label.to_owned(), String::new())].into(),
        ..ClusterMarks::default()
    };
    let after = ClusterMarks {
        remove_cluster_labels: vec![RUNNING.to_owned()],
        remove_cluster_annotations: vec![SEEN_INSTALLING.to_owned()],
        ..adding(DONE)
    };
    let spec = ClusterGroupUpgradeSpec {
        clusters: vec![cluster.name_any()],
        managed_policies,
        remediation_strategy: RemediationStrategy { max_concurrency: 1, ..RemediationStrategy::default() },
        actions: Some(UpgradeActions {
            before_enable: Some(adding(RUNNING)),
            after_completion: Some(after),
            ..UpgradeActions::default()
        }),
        ..ClusterGroupUpgradeSpec::default()
    };
    let mut upgrade = ClusterGroupUpgrade::new(&cluster.name_any(), spec);
    upgrade.metadata.namespace = Some(NAMESPACE.to_owned());
    upgrade.annotations_mut().insert(MADE_FOR.to_owned(), cluster.uid().unwrap_or_default());
    upgrade.owner_references_mut().extend(cluster.controller_owner_ref(&()));
    upgrade
}

/// Why such an upgrade, which has not started, must not: it has come back from a backup.
pub(super) fn doubt(upgrade: &ClusterGroupUpgrade, clusters: &Clusters) -> Option<String> {
    let made_for = upgrade.annotations().get(MADE_FOR)?;
    let is_same = clusters.get(&upgrade.name_any()).is_some_and(|own| own.uid().as_ref() == Some(made_for));
    (!is_same).then(|| format!("it was made for another ManagedCluster of this name; remove the annotation {MADE_FOR} to start it"))
}
