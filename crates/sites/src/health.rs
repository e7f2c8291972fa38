//! The health of a site's objects, read from the conditions and states that upstream's controllers report.

#[cfg(test)]
mod tests;

use drover_api::Condition;
use drover_api::site::{BareMetalHost, BareMetalHostSpec};
use drover_kubernetes::conditions::{find, holding};
use drover_kubernetes::{Health, Id};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::clusters::installs::{NO_KUBECONFIG, NOT_NEEDED, STOPPED, UNSUPPORTED};
use crate::clusters::instance::DELETED;

type Verdict = (Health, String);

const HEALTHY: Verdict = (Health::Healthy, String::new());

/// Whether objects of this kind have a health.
pub fn assesses(group: &str, kind: &str) -> bool {
    assessor(group, kind).is_some()
}

/// How a live object is doing and why, if its kind is one that this [`assesses`].
pub fn assess(object: &Value) -> Option<(Health, String)> {
    let id = Id::of(object);
    let assessor = assessor(&id.group, &id.kind)?;
    let status = &object["status"];
    // A host that is paused from the start never gets a status.
    if status.as_object().is_none_or(|fields| fields.is_empty()) && &*id.kind != "BareMetalHost" {
        return Some((Health::Progressing, "no controller has reported on it".to_owned()));
    }
    Some(assessor(object, &Vec::deserialize(&status["conditions"]).unwrap_or_default()))
}

fn assessor(group: &str, kind: &str) -> Option<fn(&Value, &[Condition]) -> Verdict> {
    Some(match (group, kind) {
        ("agent-install.openshift.io", "Agent") => agent,
        ("agent-install.openshift.io", "InfraEnv") => boot_image,
        ("cluster.open-cluster-management.io", "ManagedCluster") => managed_cluster,
        ("extensions.hive.openshift.io", "AgentClusterInstall" | "ImageClusterInstall") => installation,
        ("hive.openshift.io", "ClusterDeployment") => deployment,
        ("hypershift.openshift.io", "HostedCluster") => hosted_cluster,
        ("hypershift.openshift.io", "NodePool") => node_pool,
        ("metal3.io", "BareMetalHost") => host,
        ("metal3.io", "HostFirmwareSettings") => firmware,
        ("siteconfig.open-cluster-management.io", "ClusterInstance") => instance,
        _ => return None,
    })
}

/// A verdict, with the words of the condition behind it if there is one.
fn because(health: Health, summary: &str, condition: Option<&Condition>) -> Verdict {
    match condition.into_iter().flat_map(|c| [&c.message, &c.reason]).find(|cause| !cause.is_empty()) {
        Some(cause) => (health, format!("{summary}: {cause}")),
        None => (health, summary.to_owned()),
    }
}

fn failing<'a>(all: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    find(all, kind).filter(|condition| condition.status == "False")
}

fn host(object: &Value, _: &[Condition]) -> Verdict {
    // Only what the verdict reads, so that a fault elsewhere in the object cannot hide it.
    let spec = &object["spec"];
    let host = BareMetalHost {
        metadata: ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default(),
        spec: BareMetalHostSpec {
            online: spec["online"] == true,
            externally_provisioned: spec["externallyProvisioned"] == true,
            image: Deserialize::deserialize(&spec["image"]).ok(),
            custom_deploy: Deserialize::deserialize(&spec["customDeploy"]).ok(),
            ..BareMetalHostSpec::default()
        },
        status: Deserialize::deserialize(&object["status"]).ok(),
    };
    crate::host::assess(&host)
}

fn firmware(_: &Value, all: &[Condition]) -> Verdict {
    if let invalid @ Some(_) = failing(all, "Valid") {
        because(Health::Degraded, "its settings are refused", invalid)
    } else if holding(all, "ChangeDetected").is_some() {
        because(Health::Progressing, "its settings are not yet on the host", None)
    } else if let Some(unread) = find(all, "Valid").filter(|valid| valid.reason == UNSUPPORTED) {
        (Health::Healthy, unread.message.clone())
    } else {
        HEALTHY
    }
}

fn deployment(object: &Value, all: &[Condition]) -> Verdict {
    if object["spec"]["installed"] == true {
        // The hub has a credential of its own, so the cluster does well without this one.
        let missing = holding(all, "Unreachable").filter(|condition| condition.reason == NO_KUBECONFIG);
        return missing.map_or(HEALTHY, |missing| (Health::Healthy, missing.message.clone()));
    }
    let failures = [
        "ClusterInstallFailed",
        "ProvisionFailed",
        "ProvisionStopped",
        "InstallLaunchError",
        "InstallerImageResolutionFailed",
        "AuthenticationFailure",
    ];
    // Hive also reports a stop between an installation's success and its setting `installed`.
    let is_complete = holding(all, "ClusterInstallCompleted").is_some();
    match failures.iter().find_map(|kind| holding(all, kind)) {
        failure @ Some(_) if !is_complete => because(Health::Degraded, "its installation failed", failure),
        None if let stop @ Some(_) = failing(all, "Provisioned").filter(|own| own.reason == STOPPED) => {
            because(Health::Degraded, "it cannot go on", stop)
        }
        _ => {
            let obstacle = [
                "ClusterInstallRequirementsMet",
                "RequirementsMet",
                "ClusterInstallCompleted",
                "Provisioned",
            ]
            .iter()
            .find_map(|kind| failing(all, kind));
            because(Health::Progressing, "it is not installed", obstacle)
        }
    }
}

fn installation(object: &Value, all: &[Condition]) -> Verdict {
    let unmet = failing(all, "RequirementsMet");
    let failure = holding(all, "Failed")
        .or(failing(all, "SpecSynced"))
        .or(holding(all, "Stopped"))
        .or(unmet.filter(|unmet| unmet.reason.ends_with("Failed")));
    let completed = find(all, "Completed");
    if holding(all, "Completed").is_some() {
        HEALTHY
    } else if failure.is_some() {
        because(Health::Degraded, "it cannot go on", failure)
    } else if object["spec"]["holdInstallation"] == true
        && completed.is_none_or(|completed| completed.reason != "InstallationInProgress")
    {
        let summary = if unmet.is_some() {
            "holdInstallation is set, and it is not ready"
        } else {
            "holdInstallation is set"
        };
        because(Health::Paused, summary, unmet)
    } else {
        because(Health::Progressing, "it has not finished", unmet.or(completed))
    }
}

fn agent(_: &Value, all: &[Condition]) -> Verdict {
    let installed = find(all, "Installed");
    if holding(all, "Installed").is_some() {
        HEALTHY
    } else if installed.is_some_and(|own| own.reason == "InstallationFailed") {
        because(Health::Degraded, "its installation failed", installed)
    } else if let held @ Some(_) = holding(all, "InstallationHeld") {
        because(Health::Paused, "it is held", held)
    } else if let unfit @ Some(_) = failing(all, "Validated") {
        because(Health::Degraded, "it is not fit to be installed", unfit)
    } else {
        because(Health::Progressing, "it is not installed", failing(all, "RequirementsMet").or(installed))
    }
}

fn boot_image(_: &Value, all: &[Condition]) -> Verdict {
    match find(all, "ImageCreated") {
        Some(created) if created.status == "True" || created.reason == NOT_NEEDED => HEALTHY,
        Some(failure) if failure.reason == "ImageCreationError" => {
            because(Health::Degraded, "its image cannot be made", Some(failure))
        }
        other => because(Health::Progressing, "its image is not made", other),
    }
}

fn instance(object: &Value, all: &[Condition]) -> Verdict {
    let status = &object["status"];
    let failure =
        all.iter().find(|c| c.status != "True" && matches!(c.reason.as_str(), "Failed" | "TimedOut"));
    if let Some(failure) = failure {
        because(Health::Degraded, &format!("{} is not true", failure.kind), Some(failure))
    } else if status["paused"].is_object() {
        (Health::Paused, format!("it is paused: {}", status["paused"]["reason"].as_str().unwrap_or_default()))
    } else if let deletion @ Some(_) = failing(all, DELETED) {
        let health = if status["hold"].is_object() { Health::Degraded } else { Health::Progressing };
        because(health, "it has objects to delete", deletion)
    } else if status.get("observedGeneration").is_some_and(|seen| *seen != object["metadata"]["generation"]) {
        because(Health::Progressing, "its controller has not seen the latest change", None)
    } else if holding(all, "Provisioned").is_some() {
        HEALTHY
    } else if object["spec"]["holdInstallation"] == true {
        because(Health::Paused, "holdInstallation is set", None)
    } else {
        because(Health::Progressing, "it is not installed", find(all, "Provisioned"))
    }
}

fn managed_cluster(object: &Value, all: &[Condition]) -> Verdict {
    let available = find(all, "ManagedClusterConditionAvailable");
    let import = failing(all, "ManagedClusterImportSucceeded");
    if object["spec"]["hubAcceptsClient"] != true {
        because(Health::Paused, "the hub does not accept it", None)
    } else if available.is_some_and(|available| available.status == "True") {
        HEALTHY
    } else if available.is_some() && holding(all, "ManagedClusterJoined").is_some() {
        because(Health::Degraded, "it is not available", available)
    } else if import.is_some_and(|import| import.reason == "ManagedClusterImportFailed") {
        because(Health::Degraded, "it cannot be imported", import)
    } else {
        because(Health::Progressing, "it has not joined and reported", import)
    }
}

fn hosted_cluster(_: &Value, all: &[Condition]) -> Verdict {
    let invalid = ["ValidConfiguration", "ValidReleaseImage", "SupportedHostedCluster"];
    let available = holding(all, "Available");
    // A control plane that is still starting reports Degraded too.
    let failure =
        invalid.iter().find_map(|kind| failing(all, kind)).or(available.and(holding(all, "Degraded")));
    match (failure, available) {
        (Some(_), _) => because(Health::Degraded, "its control plane has a fault", failure),
        (None, Some(_)) => HEALTHY,
        (None, None) => because(Health::Progressing, "it is not available", find(all, "Available")),
    }
}

fn node_pool(object: &Value, all: &[Condition]) -> Verdict {
    let invalid = ["ValidReleaseImage", "ValidMachineConfig", "ValidTuningConfig", "ValidPlatformConfig"];
    if let failure @ Some(_) = invalid.iter().find_map(|kind| failing(all, kind)) {
        because(Health::Degraded, "its spec is refused", failure)
    } else if let update @ Some(_) = holding(all, "UpdatingVersion").or(holding(all, "UpdatingConfig")) {
        because(Health::Progressing, "its nodes are being updated", update)
    } else if holding(all, "Ready").is_some() || object["spec"]["replicas"] == 0 {
        HEALTHY
    } else {
        because(Health::Progressing, "its nodes are not ready", find(all, "Ready"))
    }
}
