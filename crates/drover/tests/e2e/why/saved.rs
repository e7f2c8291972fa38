//! Saved objects and must-gathers.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{FIPS_REFUSAL, PROXY_IMAGE, assert_blames_the_proxy, crashing, only_cause, operator};
use crate::support::{Scratch, assert_has};

const OPERATORS: [&str; 2] = ["core", "helm"];

fn olm() -> Value {
    json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": "olm"},
        "status": {
            "conditions": [{"type": "Available", "status": "False", "message": "Waiting for Deployment"}],
            "relatedObjects": [{"group": "", "resource": "namespaces", "name": "bundles"}],
        },
    })
}

fn deployment(name: &str) -> Value {
    let mut deployment = operator("bundles", name);
    deployment["status"] = json!({"replicas": 1, "updatedReplicas": 1});
    deployment
}

fn pod(name: &str, last_words: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("{name}-1"), "namespace": "bundles", "labels": {"app": name}},
        "spec": deployment(name)["spec"]["template"]["spec"], "status": crashing(last_words, 13),
    })
}

fn list(kind: &str, items: &[Value]) -> Value {
    json!({"apiVersion": items[0]["apiVersion"], "kind": format!("{kind}List"), "items": items})
}

#[test]
fn an_operator_that_only_waits_for_its_deployment_is_traced_to_one_image_that_fips_mode_refuses() {
    let scratch = Scratch::new();
    scratch.save("saved/olm.yaml", &olm());
    scratch.save("saved/deployments.yaml", &list("", &OPERATORS.map(deployment)));
    scratch
        .save("saved/pods.yaml", &list("", &OPERATORS.map(|name| pod(name, &format!("{FIPS_REFUSAL}\n")))));
    assert_eq!(
        scratch.drover("why co/olm --from saved").exited(1).stdout,
        format!(
            "\
clusteroperator/olm  Degraded: Waiting for Deployment
├─ deployment/bundles/core  Progressing: 0 of 1 pods are available
│  └─ pod/bundles/core-1  Degraded: container kube-rbac-proxy cannot start in FIPS mode
└─ deployment/bundles/helm  Progressing: 0 of 1 pods are available
   └─ pod/bundles/helm-1  Degraded: container kube-rbac-proxy cannot start in FIPS mode

Cause: container kube-rbac-proxy cannot start in FIPS mode
  Image:   {PROXY_IMAGE}
  Message: {FIPS_REFUSAL}
  In:      pod/bundles/core-1, pod/bundles/helm-1
  Next:    Replace the image with one that is built for FIPS mode; restarts will not help. \
`drover fips scan {PROXY_IMAGE}` says what this one lacks.
"
        )
    );
    assert_blames_the_proxy(&scratch.drover("why --from saved -o json").exited(1).json());
    let everything = scratch.drover("why --from saved").stdout;
    assert_has(
        &everything,
        "Affects: clusteroperator/olm, deployment/bundles/core, deployment/bundles/helm\n",
    );
    assert_has(&everything, "Degraded: 1 cause among 5 objects");

    // As they are pasted into a report.
    let bare = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": "...", "status": pod(name, FIPS_REFUSAL)["status"]});
    scratch.save("bare.yaml", &list("", &OPERATORS.map(bare)));
    assert_blames_the_proxy(&scratch.drover("why pods --from bare.yaml -o json").exited(1).json());
}

#[test]
fn a_must_gather_gives_last_words_from_its_logs_and_a_broken_file_in_it_is_a_gap() {
    let scratch = Scratch::new();
    let inside = |path: &str| format!("must-gather.local.1/registry-example-sha256-0/{path}");
    let log = |name: &str| {
        inside(&format!("namespaces/bundles/pods/{name}-1/kube-rbac-proxy/kube-rbac-proxy/logs/previous.log"))
    };
    scratch.save(&inside("cluster-scoped-resources/config.openshift.io/clusteroperators/olm.yaml"), &olm());
    scratch.save(
        &inside("namespaces/bundles/apps/deployments.yaml"),
        &list("Deployment", &OPERATORS.map(deployment)),
    );
    scratch.save(&inside("namespaces/bundles/core/pods.yaml"), &list("Pod", &[pod("core", "")]));
    scratch.write(&inside("namespaces/idle/core/pods.yaml"), "apiVersion: v1\nkind: PodList\nitems: null\n");
    for name in OPERATORS {
        scratch.save(&inside(&format!("namespaces/bundles/pods/{name}-1/{name}-1.yaml")), &pod(name, ""));
        scratch.write(
            &log(name),
            format!("{}2030-01-02T03:04:05.678Z {FIPS_REFUSAL}\n", "noise\n".repeat(100_000)),
        );
    }
    for unread in ["namespaces/bundles/core/secrets.yaml", "etcd_info/member_list.json"] {
        scratch.write(&inside(unread), "{ not: [an object");
    }
    let report = scratch.drover("why --from . -o json").exited(1).json();
    assert_blames_the_proxy(&report);
    assert_eq!(report["gaps"], json!([]));

    scratch.write("outside", "private");
    std::fs::remove_file(scratch.path(&log("core"))).unwrap();
    symlink(scratch.path("outside"), scratch.path(&log("core"))).unwrap();
    scratch.write(&inside("namespaces/bundles/apps/daemonsets.yaml"), "items: [cut short");
    let report = scratch.drover("why deploy core --from must-gather.local.1 -o json").exited(1).json();
    assert_eq!(only_cause(&report)["message"], "it exits with status 1");
    assert_has(report["gaps"][0].as_str().unwrap(), "daemonsets.yaml:1:");
    let unsure = scratch.drover("why -n idle --from must-gather.local.1 -o json").exited(2).json();
    assert_eq!(unsure["health"], "Unknown");
}

#[test]
fn an_empty_file_is_a_gap_and_only_a_list_that_was_read_shows_that_an_operator_is_gone() {
    let scratch = Scratch::new();
    let inside = |path: &str| format!("gathered/namespaces/{path}.yaml");
    let classic = |kind: &str, namespace: &str, name: &str, status: Value| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": kind, "metadata": metadata, "status": status})
    };
    let status = json!({"state": "AtLatestKnown", "installedCSV": "s.v1", "conditions": []});
    scratch
        .save(&inside("a/operators.coreos.com/subscriptions/s"), &classic("Subscription", "a", "s", status));
    let ask = |code| scratch.drover("why --from gathered -o json").exited(code).json();
    assert_eq!(ask(0)["health"], "Healthy");

    scratch.write(&inside("a/core/pods"), "");
    assert_eq!(ask(2)["gaps"], json!([format!("{} is empty", inside("a/core/pods"))]));
    std::fs::remove_file(scratch.path(&inside("a/core/pods"))).unwrap();

    let version = |namespace: &str, name: &str| {
        let path = inside(&format!("{namespace}/operators.coreos.com/clusterserviceversions/{name}"));
        scratch
            .save(&path, &classic("ClusterServiceVersion", namespace, name, json!({"phase": "Succeeded"})));
    };
    version("b", "other");
    assert_has(&ask(2)["gaps"].to_string(), "subscription/a/s has installed s.v1");
    version("a", "other");
    assert_eq!(only_cause(&ask(1))["summary"], "an installed operator is gone");
    scratch.write(&inside("a/operators.coreos.com/clusterserviceversions/s.v1"), "{ cut short");
    assert_eq!(ask(2)["causes"], json!([]));
    version("a", "s.v1");
    assert_eq!(ask(0)["health"], "Healthy");
}

#[test]
fn an_operator_that_reports_no_fault_is_shown_with_a_broken_pod_and_not_with_one_that_is_starting() {
    let (scratch, mut operator, mut pod) = (Scratch::new(), olm(), pod("core", FIPS_REFUSAL));
    operator["status"]["conditions"][0]["status"] = "True".into();
    scratch.save("saved/olm.yaml", &operator);
    scratch.save("saved/pod.yaml", &pod);
    assert_has(
        &scratch.drover("why co/olm --from saved").exited(1).stdout,
        "clusteroperator/olm  Degraded: it reports no fault itself\n└─ pod/bundles/core-1  Degraded",
    );
    pod["status"] = json!({"phase": "Pending"});
    scratch.save("saved/pod.yaml", &pod);
    assert_eq!(scratch.drover("why co/olm --from saved").exited(0).stdout, "clusteroperator/olm  Healthy\n");
}

#[test]
fn a_question_that_has_no_answer_is_refused_with_what_to_ask_instead() {
    let scratch = Scratch::new();
    let mut namesake = deployment("core");
    namesake["metadata"]["namespace"] = "other".into();
    namesake["status"]["availableReplicas"] = 1.into();
    scratch.save("a.yaml", &list("", &[deployment("core"), namesake]));
    scratch.write("broken.yaml", "kind: Pod\n  apiVersion: v1\n");
    scratch.write("none.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}");
    scratch.write("a.tar.gz", "");
    for (words, expected) in [
        ("deploy/core --from a.yaml", "in each of bundles, other; choose with -n"),
        ("deploy/cor --from a.yaml", "there is no deployment/cor; did you mean core?"),
        ("deploymnet/core --from a.yaml", "did you mean deployment?"),
        ("secret/a --from a.yaml", "`secret` is not a kind that why follows"),
        ("deploy/ --from a.yaml", "write KIND/NAME"),
        ("--from broken.yaml", "broken.yaml:2:"),
        ("--from none.yaml", "has no object of a kind that why follows"),
        ("--from a.tar.gz", "unpack it"),
        ("--from missing", "cannot read missing"),
    ] {
        assert_has(&scratch.drover(&format!("why {words}")).refusal(), expected);
    }
    for words in ["Deployment/other/core", "deployments.apps/core -n other"] {
        let answer = scratch.drover(&format!("why {words} --from a.yaml")).exited(0);
        assert_eq!(answer.stdout, "deployment/other/core  Healthy\n");
    }
}

#[test]
fn saved_text_steers_neither_a_terminal_nor_a_shell_and_a_circle_ends() {
    let scratch = Scratch::new();
    scratch.save("pod.yaml", &pod("a;b\u{1b}[2J", "x\u{1b}[2J"));
    let text = scratch.drover("why --from pod.yaml").exited(1).stdout;
    assert!(!text.contains('\u{1b}'), "{text}");
    assert_has(&text, "--previous 'pod/a;b\\u{1b}[2J-1' -n bundles");

    let link = |number: usize| {
        let mut operator = olm();
        operator["metadata"]["name"] = number.to_string().into();
        let next = |to: usize| json!({"group": "config.openshift.io", "resource": "clusteroperators", "name": to.to_string()});
        operator["status"]["relatedObjects"] = json!([next(number), next((number + 1) % 100)]);
        operator
    };
    scratch.save("circle.yaml", &list("", &Vec::from_iter((0..100).map(link))));
    let report = scratch.drover("why --from circle.yaml -o json").exited(1).json();
    assert_eq!(only_cause(&report)["message"], "Waiting for Deployment");
}
