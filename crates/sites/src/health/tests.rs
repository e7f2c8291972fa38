use drover_kubernetes::Health::{self, Degraded, Healthy, Paused, Progressing};
use serde_json::{Value, json};

use super::{assess, assesses};

const NONE: Value = Value::Null;

/// Each case is a spec, a status, the verdict and a part of the message.
fn check(group: &str, kind: &str, cases: &[(Value, Value, Health, &str)]) {
    for (spec, status, health, part) in cases {
        let object =
            json!({"apiVersion": format!("{group}/v1"), "kind": kind, "spec": spec, "status": status});
        let found = assess(&object).unwrap();
        assert!(found.0 == *health && found.1.contains(part), "{object} gave {found:?}");
    }
}

/// From `TYPE=STATUS` or `TYPE=STATUS=REASON`, with spaces between.
fn status(conditions: &str) -> Value {
    let condition =
        |text: &str| ["type", "status", "reason"].into_iter().zip(text.split('=')).collect::<Value>();
    json!({"conditions": conditions.split(' ').map(condition).collect::<Value>()})
}

#[test]
fn every_kind_with_a_meaningful_status_is_progressing_until_it_has_one() {
    let mut without_health = Vec::new();
    for crd in drover_api::site_crds() {
        let (group, kind) = (crd.spec.group, crd.spec.names.kind);
        if assesses(&group, &kind) {
            check(&group, &kind, &[(NONE, NONE, Progressing, "no controller")]);
        } else {
            without_health.push(kind);
        }
    }
    assert_eq!(without_health, ["ClusterImageSet", "KlusterletAddonConfig", "NMStateConfig"]);
}

#[test]
#[rustfmt::skip]
fn a_host_that_is_installed_or_left_alone_is_healthy() {
    let state = |state: &str| json!({"operationalStatus": "OK", "provisioning": {"state": state}});
    let broken = |operational: &str| json!({
        "operationalStatus": operational, "errorType": "registration error", "errorMessage": "no answer",
    });
    check("metal3.io", "BareMetalHost", &[
        (NONE, state("inspecting"), Progressing, "it is inspecting"),
        (NONE, state("available"), Healthy, ""),
        (json!({"online": true, "image": {"url": "a"}}), state("available"), Progressing, "image"),
        (NONE, state("provisioned"), Healthy, ""),
        (json!({"externallyProvisioned": true}), state("registering"), Healthy, ""),
        (json!({"externallyProvisioned": true}), broken("error"), Degraded, "registration error: no answer"),
        (NONE, broken("detached"), Healthy, "detached"),
    ]);
    check("metal3.io", "HostFirmwareSettings", &[
        (NONE, status("Valid=False=ConfigurationError"), Degraded, "ConfigurationError"),
        (NONE, status("Valid=True ChangeDetected=True"), Progressing, ""),
        (NONE, status("Valid=True ChangeDetected=False"), Healthy, ""),
        (NONE, status("Valid=Unknown=InstallNotSupported"), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_installation_says_what_it_waits_for_or_why_it_failed() {
    check("hive.openshift.io", "ClusterDeployment", &[
        (json!({"installed": true}), status("ProvisionStopped=True Unreachable=True"), Healthy, ""),
        (NONE, status("ClusterInstallFailed=True=NoDisk"), Degraded, "NoDisk"),
        (NONE, status("ProvisionStopped=True ClusterInstallCompleted=True"), Progressing, ""),
        (NONE, status("ClusterInstallRequirementsMet=False=InsufficientAgents"), Progressing, "InsufficientAgents"),
    ]);
    check("extensions.hive.openshift.io", "AgentClusterInstall", &[
        (NONE, status("Completed=True Stopped=True"), Healthy, ""),
        (NONE, status("SpecSynced=False=InputError"), Degraded, "InputError"),
        (NONE, status("Stopped=True=InstallationCancelled"), Degraded, "Cancelled"),
        (json!({"holdInstallation": true}), status("Completed=False=InstallationOnHold"), Paused, ""),
        (json!({"holdInstallation": true}), status("RequirementsMet=False=InsufficientAgents"), Paused, "InsufficientAgents"),
    ]);
    check("extensions.hive.openshift.io", "ImageClusterInstall", &[
        (NONE, status("RequirementsMet=False=HostValidationPending"), Progressing, "Pending"),
        (NONE, status("RequirementsMet=False=HostValidationFailed"), Degraded, "Failed"),
    ]);
    check("agent-install.openshift.io", "InfraEnv", &[
        (NONE, status("ImageCreated=True"), Healthy, ""),
        (NONE, status("ImageCreated=False=ImageCreationError"), Degraded, ""),
    ]);
    check("siteconfig.open-cluster-management.io", "ClusterInstance", &[
        (NONE, status("Provisioned=True RenderedTemplates=False=Failed"), Degraded, "RenderedTemplates"),
        (NONE, json!({"paused": {"reason": "by hand"}}), Paused, "by hand"),
        (NONE, status("Provisioned=False=InProgress"), Progressing, "InProgress"),
        (NONE, status("Provisioned=True"), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_cluster_that_is_not_available_is_degraded_only_once_it_has_been_up() {
    let accepted = || json!({"hubAcceptsClient": true});
    check("cluster.open-cluster-management.io", "ManagedCluster", &[
        (NONE, status("HubAcceptedManagedCluster=False"), Paused, ""),
        (accepted(), status("ManagedClusterConditionAvailable=Unknown"), Progressing, ""),
        (accepted(), status("ManagedClusterJoined=True ManagedClusterConditionAvailable=Unknown=Silent"), Degraded, "Silent"),
        (accepted(), status("ManagedClusterImportSucceeded=False=ManagedClusterImportFailed"), Degraded, "imported"),
        (accepted(), status("ManagedClusterConditionAvailable=True"), Healthy, ""),
    ]);
    check("hypershift.openshift.io", "HostedCluster", &[
        (NONE, status("Available=False Degraded=True"), Progressing, ""),
        (NONE, status("Available=True Degraded=True"), Degraded, ""),
        (NONE, status("Available=True"), Healthy, ""),
    ]);
    check("hypershift.openshift.io", "NodePool", &[
        (NONE, status("ValidMachineConfig=False"), Degraded, ""),
        (NONE, status("Ready=True UpdatingConfig=True"), Progressing, "updated"),
        (NONE, status("Ready=True"), Healthy, ""),
    ]);
}
