//! Hosts that may be in service.

use serde_json::{Value, json};

use super::{Hub, image};
use crate::support::objects::host;
use crate::support::{MockBmc, assert_has, condition};

fn installed(namespace: &str) -> Value {
    json!({
        "apiVersion": "hive.openshift.io/v1",
        "kind": "ClusterDeployment",
        "metadata": {"name": namespace, "namespace": namespace},
        "spec": {"clusterName": namespace, "baseDomain": "example", "platform": {}, "installed": true},
    })
}

#[test]
fn a_restored_hub_writes_to_no_protected_host_and_boots_a_running_one_only_once_approved() {
    let mut hub = Hub::start();
    let [external, detached, paused, member, running] = [(); 5].map(|()| MockBmc::powered(true));
    let with = |namespace, name, bmc: &MockBmc, (section, key, value): (&str, &str, Value)| {
        let mut host = host(namespace, name, &bmc.address(), image(bmc, "a"));
        let top = if section == "spec" { &mut host } else { &mut host["metadata"] };
        top[section][key] = value;
        host
    };
    hub.site(
        "east",
        &[
            with("east", "external", &external, ("spec", "externallyProvisioned", json!(true))),
            with(
                "east",
                "detached",
                &detached,
                ("annotations", "baremetalhost.metal3.io/detached", json!("")),
            ),
            with("east", "paused", &paused, ("annotations", "baremetalhost.metal3.io/paused", json!(""))),
            host("east", "running", &running.address(), image(&running, "a")),
        ],
    );
    hub.site("copied", &[host("copied", "twin", &external.address(), json!({"online": false}))]);
    hub.until("-n copied bmh/twin", |status| {
        status["errorMessage"].to_string().contains("that of the host east/external")
    });
    hub.kubectl().run("-n copied delete bmh/twin");
    assert!(external.server().is_on);
    // Its site is without power, and its ClusterDeployment comes late.
    member.server().is_on = false;
    hub.site(
        "west",
        &[with("west", "member", &member, ("labels", "infraenvs.agent-install.openshift.io", json!("west")))],
    );
    hub.kubectl().until_condition("-n west bmh/member", "ProvisioningHeld", "True", "no ClusterDeployment");
    member.server().is_on = true;
    hub.kubectl().create(&[installed("west")]);

    let settle = |hub: &Hub| {
        hub.until_state("-n east bmh/external", "externally provisioned");
        hub.until("-n east bmh/detached", |status| status["operationalStatus"] == "detached");
        hub.until_state("-n west bmh/member", "provisioned");
        hub.kubectl().until_condition(
            "-n east bmh/running",
            "ProvisioningHeld",
            "True",
            "drover approve baremetalhost/running",
        );
    };
    settle(&hub);
    assert_eq!(
        condition(&hub.kubectl().get("-n west bmh/member"), "Protected")["reason"],
        "ClusterInstalled"
    );
    hub.controller = None;
    running.server().is_on = false;
    for host in ["east bmh/external", "east bmh/detached", "east bmh/running", "west bmh/member"] {
        hub.kubectl().patch(&format!("-n {host} --subresource=status"), &json!({"status": null}));
        assert_eq!(hub.kubectl().get(&format!("-n {host}"))["status"], Value::Null);
    }
    hub.restart();
    settle(&hub);

    // The override is dropped by mistake, and the site is taken apart in the worst order.
    hub.kubectl()
        .patch("-n east bmh/external", &json!({"spec": {"externallyProvisioned": false, "image": null}}));
    hub.until_state("-n east bmh/external", "available");
    hub.kubectl().run("-n west delete clusterdeployment/west bmh/member --timeout=180s");
    hub.kubectl().run("-n east delete bmh/external bmh/detached --timeout=180s");
    assert_eq!([&external, &member, &running].map(MockBmc::writes), [[""; 0]; 3]);
    assert_eq!([&detached, &paused].map(|bmc| bmc.server().log.len()), [0, 0]);

    let approve = |words: &str| hub.cluster.drover(&format!("approve {words}"));
    assert_has(&approve("bmh/paused").refusal(), "is not held");
    assert_has(&approve("bmh/running -n west").refusal(), "there is no BareMetalHost running");
    let digest = approve("baremetalhost/running --dry-run -o json").exited(0).json()["digest"].take();
    hub.kubectl().patch("-n east bmh/running", &json!({"spec": image(&running, "b")}));
    assert_has(
        &approve(&format!("bmh/running --digest {}", digest.as_str().unwrap())).refusal(),
        "has changed",
    );
    running.server().is_on = true;
    assert_has(&approve("baremetalhost/running").exited(0).stdout, "/b.iso");
    hub.until_state("-n east bmh/running", "provisioned");
    assert_eq!(running.writes(), ["ForceOff", "InsertMedia", "Boot Cd", "On"]);
    assert_eq!(running.server().booted, [format!("{}/b.iso", running.url())]);
}
