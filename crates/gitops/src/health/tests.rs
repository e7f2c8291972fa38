use drover_api::application::HealthCode::{self, Degraded, Healthy, Progressing, Suspended, Unknown};
use serde_json::{Value, json};

use super::{HOOK_FINALIZER, assess, gates};

/// Each case is a spec, a status, the verdict and a part of the message.
fn check(api_version: &str, kind: &str, cases: &[(Value, Value, HealthCode, &str)]) {
    for (spec, status, code, part) in cases {
        let object = json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status
        });
        let found = assess(&object).unwrap();
        assert!(found.code == *code && found.message.contains(part), "{object} gave {found:?}");
    }
}

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"observedGeneration": 2, "conditions": [{"type": kind, "status": status, "reason": reason}]})
}

const NONE: Value = Value::Null;

#[test]
fn a_sites_kinds_hold_up_no_wave() {
    assert!(gates("apps", "Deployment"));
    for (group, kind) in
        [("hive.openshift.io", "ClusterDeployment"), ("", "Namespace"), ("example.com", "Pod")]
    {
        assert!(!gates(group, kind));
    }
    assert_eq!(assess(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost"})), None);
    assert_eq!(assess(&json!([])), None);
}

#[test]
fn what_is_being_deleted_is_progressing_unless_it_is_a_kept_hook() {
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"deletionTimestamp": "x"}});
    assert_eq!(assess(&service).unwrap().code, Progressing);
    service["metadata"]["finalizers"] = json!([HOOK_FINALIZER]);
    assert_eq!(assess(&service).unwrap().code, Healthy);
}

#[test]
#[rustfmt::skip]
fn a_rollout_is_healthy_once_every_pod_is_new_and_available() {
    let two = || json!({"replicas": 2});
    let pods = |all: u8, updated: u8, available: u8| json!({
        "observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": available,
        "readyReplicas": available, "currentRevision": "a", "updateRevision": "b",
        "desiredNumberScheduled": all, "updatedNumberScheduled": updated, "numberAvailable": available,
    });
    let strategy = |strategy: Value| json!({"replicas": 2, "updateStrategy": strategy});
    let partition = |at: u8| strategy(json!({"type": "RollingUpdate", "rollingUpdate": {"partition": at}}));
    check("apps/v1", "Deployment", &[
        (json!({"paused": true}), NONE, Suspended, "paused"),
        (two(), json!({"observedGeneration": 1}), Progressing, "latest change"),
        (two(), condition("Progressing", "False", "ProgressDeadlineExceeded"), Degraded, "deadline"),
        (two(), pods(2, 1, 2), Progressing, "1 of 2 pods are updated"),
        (two(), pods(3, 2, 2), Progressing, "old pods"),
        (two(), pods(2, 2, 0), Progressing, "0 of 2 pods are available"),
        (two(), pods(2, 2, 2), Healthy, ""),
    ]);
    check("apps/v1", "StatefulSet", &[
        (two(), pods(2, 2, 1), Progressing, "ready"),
        (two(), pods(2, 2, 2), Progressing, "revision b"),
        (partition(0), pods(2, 1, 2), Progressing, "updated"),
        (partition(1), pods(2, 1, 2), Healthy, ""),
        (strategy(json!({"type": "OnDelete"})), pods(2, 0, 2), Healthy, ""),
    ]);
    check("apps/v1", "DaemonSet", &[
        (NONE, pods(2, 1, 2), Progressing, "updated"),
        (NONE, pods(2, 2, 1), Progressing, "available"),
        (strategy(json!({"type": "OnDelete"})), pods(2, 0, 0), Healthy, ""),
    ]);
    check("apps/v1", "ReplicaSet", &[
        (two(), condition("ReplicaFailure", "True", "FailedCreate"), Degraded, "FailedCreate"),
        (two(), pods(2, 2, 2), Healthy, ""),
    ]);
    let available = |status: &str, all: u8| json!({"replicas": all, "conditions": [{"type": "Available", "status": status}]});
    check("apps.openshift.io/v1", "DeploymentConfig", &[
        (NONE, available("True", 1), Progressing, "rollout"),
        (NONE, available("False", 1), Degraded, "neither"),
        (NONE, available("False", 0), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_crash_loop_degrades_only_a_pod_that_should_run_for_ever() {
    let (always, never) = (|| json!({"restartPolicy": "Always"}), || json!({"restartPolicy": "Never"}));
    let pod = |phase: &str, field: &str, state: Value| json!({"phase": phase, "containerStatuses": [{"name": "web", field: state}]});
    let looping = || pod("Running", "state", json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    let killed = || json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    check("v1", "Pod", &[
        (always(), looping(), Degraded, "container web is in CrashLoopBackOff"),
        (never(), looping(), Progressing, ""),
        (always(), pod("Running", "lastState", killed()), Degraded, "status 137"),
        (always(), pod("Running", "lastState", json!({})), Progressing, "not ready"),
        (always(), json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}), Healthy, ""),
        (never(), pod("Failed", "state", killed()), Degraded, "OOMKilled"),
        (never(), json!({"phase": "Succeeded"}), Healthy, ""),
        (never(), NONE, Unknown, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_job_is_judged_by_how_it_ended() {
    check("batch/v1", "Job", &[
        (NONE, NONE, Progressing, ""),
        (NONE, condition("Failed", "True", "BackoffLimitExceeded"), Degraded, "BackoffLimitExceeded"),
        (NONE, condition("Suspended", "True", ""), Suspended, ""),
        (NONE, condition("Suspended", "False", ""), Progressing, ""),
        (NONE, condition("Complete", "True", ""), Healthy, ""),
    ]);
    let late = || json!({"lastScheduleTime": "2026-01-02T00:00:00Z", "lastSuccessfulTime": "2026-01-01T00:00:00Z"});
    check("batch/v1", "CronJob", &[
        (NONE, late(), Degraded, "2026-01-02"),
        (json!({"suspend": true}), late(), Healthy, ""),
        (NONE, json!({}), Healthy, ""),
    ]);
    check("argoproj.io/v1alpha1", "Workflow", &[(NONE, json!({"phase": "Error", "message": "why"}), Degraded, "why")]);
}

#[test]
#[rustfmt::skip]
fn what_workloads_rely_on_is_healthy_once_it_serves() {
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "a"}]}});
    check("v1", "Service", &[(NONE, NONE, Healthy, ""), (json!({"type": "LoadBalancer"}), NONE, Progressing, "address")]);
    check("networking.k8s.io/v1", "Ingress", &[(NONE, address, Healthy, "")]);
    check("v1", "PersistentVolumeClaim", &[(NONE, json!({"phase": "Lost"}), Degraded, "lost")]);
    check("route.openshift.io/v1", "Route", &[
        (NONE, json!({"ingress": [condition("Admitted", "True", "")]}), Healthy, ""),
        (NONE, json!({"ingress": [condition("Admitted", "True", ""), {}]}), Progressing, ""),
        (NONE, json!({"ingress": [condition("Admitted", "False", "HostAlreadyClaimed")]}), Degraded, "Claimed"),
    ]);
    check("autoscaling/v2", "HorizontalPodAutoscaler", &[
        (NONE, condition("ScalingActive", "False", "InvalidSelector"), Degraded, "InvalidSelector"),
        (NONE, condition("AbleToScale", "True", ""), Healthy, ""),
    ]);
    check("autoscaling/v1", "HorizontalPodAutoscaler", &[(NONE, NONE, Progressing, "")]);
    check("policy/v1", "PodDisruptionBudget", &[
        (NONE, condition("DisruptionAllowed", "False", "InsufficientPods"), Healthy, ""),
        (NONE, condition("DisruptionAllowed", "False", "SyncFailed"), Degraded, "SyncFailed"),
    ]);
    check("apiregistration.k8s.io/v1", "APIService", &[(NONE, condition("Available", "False", "Gone"), Progressing, "Gone")]);
    check("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[
        (NONE, json!({"conditions": null}), Progressing, ""),
        (NONE, condition("Established", "False", "Installing"), Progressing, ""),
        (NONE, condition("NamesAccepted", "False", "KindConflict"), Degraded, "KindConflict"),
        (NONE, condition("Established", "True", ""), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_an_installed_operator_may_wait_for_approval_in_good_health() {
    let manual = || json!({"installPlanApproval": "Manual"});
    let waiting = |installed: Value| json!({
        "state": "UpgradePending", "installedCSV": installed,
        "conditions": [{"type": "InstallPlanPending", "status": "True", "reason": "RequiresApproval"}],
    });
    check("operators.coreos.com/v1alpha1", "Subscription", &[
        (manual(), waiting(json!("a.v1")), Healthy, "approval"),
        (manual(), waiting(NONE), Progressing, "RequiresApproval"),
        (NONE, condition("ResolutionFailed", "True", "Unsatisfiable"), Degraded, "Unsatisfiable"),
        (NONE, json!({"state": "AtLatestKnown", "conditions": []}), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_policy_names_a_few_of_those_who_do_not_comply() {
    let version = "policy.open-cluster-management.io/v1";
    let clusters: Vec<_> = (0..7).map(|n| json!({"clustername": format!("c{n}")})).collect();
    check(version, "Policy", &[
        (NONE, NONE, Progressing, "no controller"),
        (json!({"disabled": true}), NONE, Healthy, ""),
        (NONE, json!({"placement": [{}]}), Healthy, "no cluster"),
        (NONE, json!({"compliant": "NonCompliant", "status": clusters}), Degraded, "c4 and 2 more"),
        (NONE, json!({"compliant": "Pending", "details": [{"templateMeta": {"name": "ptp"}}]}), Degraded, "ptp"),
    ]);
    let evaluated = |generation: u8| json!({
        "compliant": "NonCompliant", "lastEvaluatedGeneration": generation,
        "compliancyDetails": [{"conditions": [{"type": "violation", "message": "no such map"}]}],
    });
    check(version, "ConfigurationPolicy", &[(NONE, evaluated(1), Progressing, ""), (NONE, evaluated(2), Degraded, "no such map")]);
    check(version, "CertificatePolicy", &[(NONE, json!({"compliant": "Compliant"}), Healthy, "")]);
    check(version, "OperatorPolicy", &[(NONE, condition("Compliant", "False", "Missing"), Degraded, "Missing")]);
}
