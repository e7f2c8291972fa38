//! KubeletConfigs and the like, and the config server.

use serde_json::{Value, json};

use crate::support::objects::{file_config, machine_set};
use crate::support::settings::{digest_mirrors, kubelet_config, runtime_config};
use crate::support::{Fleet, Scratch, UserData, assert_has, until};

const KUBELET_FILE: &str = "/etc/kubernetes/kubelet.conf.d/50-drover.conf";

#[test]
fn check_places_a_fault_and_config_apply_writes_the_drop_ins_and_says_what_containerd_lacks() {
    let scratch = Scratch::new();
    scratch.save("bad/kubelet.json", &kubelet_config("a", json!({"clusterDomain": "a"})));
    scratch.save("bad/mirrors.json", &digest_mirrors(json!([{"source": "https://a.example"}])));
    for command in ["check bad", "config render --pool worker bad"] {
        let refusal = scratch.drover(command).refusal();
        for part in
            ["bad/kubelet.json:", "may not set `clusterDomain`", "bad/mirrors.json:", "with no scheme"]
        {
            assert_has(&refusal, part);
        }
    }

    scratch.save("good/kubelet.json", &kubelet_config("a", json!({"maxPods": 9})));
    scratch.save("good/runtime.json", &runtime_config(json!({"pidsLimit": 99})));
    scratch.save(
        "good/mirrors.json",
        &digest_mirrors(json!([{"source": "a.example", "mirrors": ["m.example"]}])),
    );
    scratch.write("root/etc/hostname", "a");
    scratch.drover("check --strict good").exited(0);
    assert_has(&scratch.drover("config apply --root root good").exited(0).stderr, "no effect on containerd");
    assert_has(&scratch.read(&format!("root{KUBELET_FILE}")).unwrap(), "\"maxPods\": 9");
    assert_has(&scratch.read("root/etc/containerd/certs.d/a.example/hosts.toml").unwrap(), "m.example");
    assert_has(&scratch.drover("up --config-server 0.0.0.0:0").refusal(), "only on loopback");
}

#[test]
fn settings_reach_a_node_and_leave_with_their_objects_and_only_a_current_token_fetches_them() {
    let mut fleet = Fleet::prepare();
    let mirrors = digest_mirrors(json!([{"source": "a.example", "mirrors": ["m.example"]}]));
    let base = [machine_set("one", 1), file_config("a", "/etc/a", "a")];
    fleet.save("base.json", &base);
    fleet.save("settings.json", &[kubelet_config("pods", json!({"maxPods": 9})), mirrors]);
    fleet.follow("source --config-server 127.0.0.1:0");
    let (kubectl, node) = (&fleet.kubectl, &fleet.nodes()[0]);
    assert_has(&fleet.host_file(node, KUBELET_FILE).unwrap(), "\"maxPods\": 9");
    let offline = fleet.drover("config render --pool worker -o json source").exited(0).json();
    assert_eq!(offline["metadata"]["name"], fleet.target("worker"));
    kubectl.until_condition("kubeletconfig/pods", "Success", "True", "Success");
    the_server_wants_a_current_token(&fleet);

    fleet.save("settings.json", &[kubelet_config("pods", json!({"maxPods": 9}))]);
    until(|| fleet.host_file(node, "/etc/containerd/certs.d/a.example/hosts.toml"), Option::is_none);
    std::fs::write(fleet.path("next.json"), kubelet_config("pods", json!({"maxPods": 8})).to_string())
        .unwrap();
    assert_has(&fleet.drover("plan next.json --fail-on reboot").exited(1).stdout, KUBELET_FILE);

    kubectl.create(&[runtime_config(json!({"pidsLimit": 99}))]);
    kubectl.until_condition("ctrcfg/runtime", "Success", "True", "no effect on containerd");
    kubectl.patch("ctrcfg/runtime", &json!({"spec": {"containerRuntimeConfig": {"pidsLimit": 1}}}));
    kubectl.until_condition("ctrcfg/runtime", "Failure", "True", "at least 20");
    assert_has(&fleet.drover("status").exited(1).stdout, "containerruntimeconfig/runtime");
    assert_eq!(kubectl.get("mc/99-worker-generated-containerruntime")["metadata"]["generation"], 1);

    kubectl.run("delete ctrcfg/runtime");
    fleet.save("settings.json", &[]);
    until(|| kubectl.run("get mc -o name"), |names| !names.contains("generated"));
    until(|| fleet.host_file(node, KUBELET_FILE), Option::is_none);
}

fn the_server_wants_a_current_token(fleet: &Fleet) {
    let (worker, master) = (UserData::of(fleet, "worker"), UserData::of(fleet, "master"));
    assert_eq!(worker.get("/healthz", "", "").0, 200);
    assert_eq!(worker.get("/config/worker", "", "3.4.0").0, 401);
    assert_eq!(worker.get("/config/worker", &master.token, "3.4.0").0, 401);
    for (asked, served) in [("2.4.0", "2.2.0"), ("3.4.0", "3.4.0")] {
        let (status, body) = worker.get("/config/worker", &worker.token, asked);
        assert_eq!(status, 200, "{body}");
        assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["ignition"]["version"], served);
        assert_has(&body, KUBELET_FILE);
    }

    fleet.kubectl.run("delete secret worker-user-data -n openshift-machine-api");
    let renewed = UserData::of(fleet, "worker");
    until(|| renewed.get("/config/worker", &renewed.token, "3.4.0").0, |status| *status == 200);
    assert_eq!(worker.get("/config/worker", &worker.token, "3.4.0").0, 401);
    let log = std::fs::read_to_string(fleet.path("up.log")).unwrap();
    assert_has(&log, "served 127.0.0.1 rendered-worker-");
    assert!([worker, master, renewed].iter().all(|each| !log.contains(&each.token)));
}
