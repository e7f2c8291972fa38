use serde_json::json;

use super::*;

const REFUSAL: &str = "FIPS mode is enabled, but the required OpenSSL backend is unavailable";

fn deployment() -> Value {
    json!({"metadata": {"namespace": "a"}, "spec": {"selector": {"matchLabels": {"app": "web"}}}})
}

fn pod(name: &str, mut status: Value) -> Value {
    status["name"] = name.into();
    let spec = json!({"name": name, "image": "r.test/proxy:1", "resources": {"limits": {"memory": "64Mi"}}});
    json!({
        "metadata": {"namespace": "a", "labels": {"app": "web"}}, "spec": {"containers": [spec]},
        "status": {"phase": "Running", "containerStatuses": [status, {"name": "fine", "ready": true}]},
    })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn looping(end: Value) -> Value {
    json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": end}})
}

fn said(pods: &[Value]) -> String {
    summary(&causes(&[&deployment()], pods)).unwrap_or_default()
}

#[test]
fn containers_that_share_an_image_and_a_message_have_one_cause() {
    let crash =
        |time: &str| looping(json!({"exitCode": 1, "message": format!("starting\n{time} {REFUSAL}\n")}));
    let pods = [pod("proxy", crash("")), pod("proxy", crash("2030/01/02 03:04:05")), pod("gate", crash(""))];
    let expected =
        format!("containers gate, proxy cannot start in FIPS mode (image r.test/proxy:1): {REFUSAL}");
    assert_eq!(said(&pods), expected);
}

#[test]
fn a_cause_reads_the_same_at_each_stage_of_its_loop() {
    let end = json!({"exitCode": 2, "message": "no database"});
    let running = json!({"state": {"running": {}}, "restartCount": 4, "lastState": {"terminated": end}});
    for stage in [json!({"state": {"terminated": end}}), running, looping(end)] {
        let expected =
            "container c keeps crashing (image r.test/proxy:1): it exits with status 2: no database";
        assert_eq!(said(&[pod("c", stage)]), expected);
    }
    let backing_off = waiting("ImagePullBackOff", "Back-off pulling image \"x\": ErrImagePull: not found");
    assert_eq!(said(&[pod("c", backing_off)]), said(&[pod("c", waiting("ErrImagePull", "not found"))]));
}

#[test]
fn each_state_of_a_container_has_its_fault() {
    for (status, expected) in [
        (
            looping(json!({"exitCode": 137, "reason": "OOMKilled"})),
            Some((Fault::OutOfMemory, "its limit is 64Mi")),
        ),
        (looping(json!({"exitCode": 0})), Some((Fault::CrashLoop, "it exits with status 0"))),
        (looping(json!({"reason": "StartError", "message": "no sh"})), Some((Fault::Config, "no sh"))),
        (waiting("InvalidImageName", "bad name"), Some((Fault::Pull, "bad name"))),
        (waiting("CreateContainerConfigError", "no secret"), Some((Fault::Config, "no secret"))),
        (json!({"state": {"running": {}}}), Some((Fault::Probe, "its readiness probe has not passed"))),
        (waiting("ContainerCreating", ""), None),
        (json!({"ready": true, "restartCount": 9, "lastState": {"terminated": {"exitCode": 1}}}), None),
    ] {
        let found = of_pod(&pod("c", status), &Evidence::default());
        assert_eq!(found.first().map(|cause| (cause.fault, cause.message.as_str())), expected);
    }
}

#[test]
fn a_pod_that_is_refused_or_fits_nowhere_is_a_cause() {
    let mut workload = deployment();
    let message = "pods \"web-1-x\" is forbidden: exceeded quota";
    workload["status"] =
        json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]});
    let mut unplaced = pod("c", json!({}));
    let message = "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes";
    unplaced["status"] =
        json!({"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": message}]});
    assert_eq!(
        summary(&causes(&[&workload], [&unplaced])).unwrap(),
        "the API server refuses its pods: forbidden: exceeded quota; \
         no node can take a pod: 0/3 nodes are available: 3 Insufficient cpu."
    );
}

#[test]
fn pods_of_others_and_pods_that_were_replaced_do_not_count() {
    let mut pods = [(); 4].map(|()| pod("c", waiting("ErrImagePull", "")));
    pods[0]["metadata"]["namespace"] = "b".into();
    pods[1]["metadata"]["labels"]["app"] = "other".into();
    pods[2]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    pods[3]["status"]["phase"] = "Failed".into();
    assert_eq!(said(&pods), "");
    assert!(!selects(&json!({"metadata": {"namespace": "a"}}), &pods[3]));
}

#[test]
fn logs_and_events_say_what_a_status_does_not() {
    let event = |reason: &str, message: &str| json!({"reason": reason, "message": message});
    let (pull, mount) =
        (event("Failed", "Failed to pull image \"x\": denied"), event("FailedMount", "no volume"));
    let probe = event("Unhealthy", "Liveness probe failed: timeout");
    let evidence = Evidence { logs: vec![("c", REFUSAL)], warnings: vec![&pull, &mount, &probe] };
    for (code, expected) in
        [(137, "Liveness probe failed: timeout"), (2, "it exits with status 2: no database")]
    {
        let pod = pod("d", looping(json!({"exitCode": code, "message": "no database"})));
        assert_eq!(of_pod(&pod, &evidence)[0].message, expected);
    }
    for (status, expected) in [
        (looping(json!({"exitCode": 1})), (Fault::Fips, REFUSAL)),
        (waiting("ImagePullBackOff", "Back-off pulling image \"x\""), (Fault::Pull, "denied")),
        (waiting("ContainerCreating", ""), (Fault::Setup, "no volume")),
    ] {
        let mut pod = pod("c", status);
        pod["status"]["phase"] = "Pending".into();
        let cause = &of_pod(&pod, &evidence)[0];
        assert_eq!((cause.fault, cause.message.as_str()), expected);
    }
}

#[test]
fn the_essence_of_a_log_is_one_short_line_without_its_time() {
    for (log, expected) in [
        ("a\n2030-01-02T03:04:05.6Z E0102 03:04:05.6    1 main.go:9] no route\n\n", "no route"),
        ("panic: nil map\n\ngoroutine 1 [running]:\nmain.main()", "panic: nil map"),
        (r#"{"ts": 1, "msg": "cannot start", "error": "no lease"}"#, "cannot start: no lease"),
        ("10.0.0.1:80 is \u{1b}[31mdown", "10.0.0.1:80 is [31mdown"),
        ("", ""),
    ] {
        assert_eq!(essence(log), expected);
    }
    assert_eq!(essence(&"é".repeat(5000)).len(), 603);
}
