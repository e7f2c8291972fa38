//! Hosts that the hub provisions, and what goes wrong on the way.

use std::fs;

use serde_json::json;

use super::{Hub, image, namespace};
use crate::support::objects::{BMC_LOGIN, bmc_secret, host};
use crate::support::{BmcOptions, Fleet, MockBmc, Running, assert_has, condition, drover, until};

const NODE: &str = "-n east bmh/node";

#[test]
fn a_host_is_inspected_booted_rebooted_left_in_peace_and_deleted_with_its_namespace() {
    let mut hub = Hub::start();
    let bmc =
        MockBmc::start(BmcOptions { is_on: false, has_tls: true, is_on_ipv6: true, has_sessions: true });
    let (spare, address) = (MockBmc::powered(false), format!("redfish://{}/redfish/v1/", bmc.socket));
    let off = || json!({"online": false, "bootMACAddress": "02:00:00:00:00:ab"});
    hub.site(
        "east",
        &[host("east", "node", &address, off()), host("east", "spare", &spare.address(), off())],
    );
    let hardware = json!({
        "systemVendor": {"manufacturer": "Mock"}, "firmware": {"bios": {}}, "ramMebibytes": 1536,
        "cpu": {"arch": "x86_64", "count": 8},
        "nics": [{"name": "nic", "mac": "02:00:00:00:00:ab", "speedGbps": 25}],
        "storage": [{"name": "disk", "sizeBytes": 1000, "rotational": false}],
    });
    assert_eq!((&hub.until_state(NODE, "available")["hardware"], bmc.writes()), (&hardware, vec![]));

    let mut spec = image(&bmc, "a");
    spec["online"] = true.into();
    hub.kubectl().patch(NODE, &json!({"spec": spec}));
    hub.until_state(NODE, "provisioned");
    hub.kubectl().run(&format!("annotate {NODE} reboot.metal3.io="));
    until(|| bmc.writes(), |writes| writes.len() == 5);
    assert_eq!(bmc.writes(), ["InsertMedia", "Boot Cd", "On", "GracefulShutdown", "On"]);
    assert_eq!(json!(bmc.server().booted), json!([spec["image"]["url"]]));
    assert_eq!(bmc.server().tokens.len(), 1);

    for (patch, part) in [
        (json!({"bmc": {"address": spare.address()}}), "immutable unless"),
        (json!({"bmc": null}), "immutable unless"),
        (json!({"bootMACAddress": null}), "immutable once"),
        (json!({"online": false, "disablePowerOff": true}), "must be online"),
    ] {
        let words = format!("patch {NODE} --type=merge -p={}", json!({"spec": patch}));
        assert_has(&hub.kubectl().attempt(&words).exited(1).stderr, part);
    }
    hub.kubectl().patch(NODE, &json!({"spec": {"bootMACAddress": "02:00:00:00:00:AB"}}));

    hub.until(NODE, |status| status["poweredOn"] == true);
    let (start, looks) = (hub.kubectl().revision(), bmc.server().log.len());
    hub.restart();
    until(|| bmc.server().log.len(), |now| *now >= looks + 4);
    for resource in ["metal3.io/v1alpha1/baremetalhosts", "secrets"] {
        assert_eq!(hub.kubectl().changes_since(start, resource).len(), 0);
    }

    // The Secret is shared, so it is kept for the host that is left.
    hub.kubectl().run("-n east delete bmh/spare");
    assert_eq!(
        hub.kubectl().get("-n east secret/bmc")["metadata"]["finalizers"],
        json!(["baremetalhost.metal3.io/secret"])
    );
    hub.kubectl().run("delete namespace/east --timeout=180s");
    assert_eq!(bmc.writes()[5..], ["ForceOff", "EjectMedia"]);
    assert_eq!(bmc.server().log.last().unwrap().method, "DELETE");
    let gone = |resource| hub.kubectl().changes_since(start, resource).last().unwrap().revision;
    assert!(gone("metal3.io/v1alpha1/baremetalhosts") < gone("secrets"));
}

#[test]
fn each_fault_is_named_and_mending_it_needs_no_wait_and_silent_bmcs_hold_up_no_other() {
    let mut hub = Hub::start();
    let (bmc, silent) =
        (MockBmc::start(BmcOptions { has_tls: true, ..BmcOptions::default() }), MockBmc::powered(false));
    let ipmi = format!("ipmi://{}", bmc.socket);
    hub.kubectl().create(&[namespace("east"), host("east", "node", &ipmi, json!({}))]);
    let refused = |hub: &Hub, part| hub.until_error(NODE, "registration error", part);
    refused(&hub, "the protocol ipmi is not supported");
    let verified = json!({"address": bmc.address(), "disableCertificateVerification": false});
    hub.kubectl().patch(NODE, &json!({"spec": {"bmc": verified}}));
    refused(&hub, "Secret east/bmc does not exist");
    let mut secret = bmc_secret("east");
    secret["stringData"] = json!({"username": BMC_LOGIN.0});
    hub.kubectl().create(&[secret]);
    refused(&hub, "no text under `password`");
    hub.kubectl().patch("-n east secret/bmc", &json!({"stringData": {"password": "mistyped"}}));
    refused(&hub, "certificate");
    assert_eq!(bmc.server().log.len(), 0);

    fs::write(hub.cluster.path("roots.pem"), &bmc.certificate).unwrap();
    hub.controller = None;
    let mut trusting = drover(&hub.cluster.path(""), "controller --work-dir work --only hosts");
    trusting.env("SSL_CERT_FILE", hub.cluster.path("roots.pem"));
    hub.controller = Some(Running::start(&mut trusting, hub.cluster.path("trusting.log")));
    refused(&hub, "does not accept the username and password");

    // More than the controller starts at once.
    silent.server().is_stalled = true;
    let slow: Vec<_> =
        (0..70).map(|n| host("west", &format!("slow-{n}"), &silent.address(), json!({}))).collect();
    hub.site("west", &slow);
    until(|| silent.server().log.len(), |waiting| *waiting >= slow.len());
    let tries = bmc.server().log.iter().filter(|each| each.path.ends_with("Systems/1")).count();
    assert!(tries < 5, "it did not back off, and tried a wrong password {tries} times");
    hub.kubectl().patch("-n east secret/bmc", &json!({"stringData": {"password": BMC_LOGIN.1}}));
    let status = hub.until(NODE, |status| status["poweredOn"] == true);
    assert_eq!((&status["operationalStatus"], &status["errorCount"]), (&json!("OK"), &json!(0)));

    let told =
        [hub.kubectl().run("-n east get events,bmh -o json"), hub.controller.as_ref().unwrap().output()]
            .concat();
    assert_has(&told, "RegistrationError");
    assert!(!told.contains("mistyped") && !told.contains("$ecret"));
}

#[test]
fn up_dials_a_bmc_beyond_loopback_only_with_live_and_says_so() {
    let bmc = MockBmc::powered(true);
    // It is not a loopback address, and yet it leads to this test's mock.
    let address = bmc.address().replace("127.0.0.1", "0.0.0.0");
    let node = host("east", "node", &address, json!({"externallyProvisioned": true}));
    let mut fleet = Fleet::of(&[namespace("east"), bmc_secret("east"), node]);
    let node = fleet.kubectl.get(NODE);
    assert_eq!((&condition(&node, "Manageable")["reason"], bmc.server().log.len()), (&json!("Confined"), 0));
    assert_eq!(fleet.status()["hosts"][0]["health"], "Paused");
    assert_has(&fleet.drover("status").exited(0).stdout, "only with --live");

    assert_eq!(fleet.take_up().terminate(), Some(0));
    fleet.follow("source --live");
    let row = until(|| fleet.status()["hosts"][0].take(), |row| row["state"] == "externally provisioned");
    assert_eq!((&row["health"], &row["poweredOn"], bmc.writes()), (&json!("Healthy"), &json!(true), vec![]));
}
