//! OpenShift's own client.

use std::process::Command;

use crate::support::objects::config_map;
use crate::support::{Fleet, run};

fn oc(fleet: &Fleet, words: &str) -> String {
    let mut oc = Command::new("oc");
    oc.env("KUBECONFIG", fleet.path(".drover/kubeconfig")).env("KUBECACHEDIR", fleet.path("oc-cache"));
    run(oc.args(words.split(' '))).exited(0).stdout
}

#[test]
fn oc_patches_an_application_and_shows_its_columns() {
    let fleet = Fleet::of(&[config_map("a")]);
    let patch = r#"[{"op":"replace","path":"/spec/syncPolicy/automated/prune","value":false}]"#;
    let said = oc(
        &fleet,
        &format!("patch -n openshift-gitops applications.argoproj.io up-source --type=json -p={patch}"),
    );
    assert_eq!(said, "application.argoproj.io/up-source patched\n");
    fleet.drover("app set up-source --sync-policy none").exited(0);
    let policy = oc(&fleet, "get applications -n openshift-gitops up-source -o jsonpath={.spec.syncPolicy}");
    assert!(policy.contains("syncOptions") && !policy.contains("automated"), "{policy}");
    let table = oc(&fleet, "get applications.argoproj.io -A");
    let expected = "NAMESPACE NAME SYNC STATUS HEALTH STATUS openshift-gitops up-source Synced Healthy";
    assert_eq!(table.split_whitespace().collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn oc_shows_upstreams_columns() {
    let mut fleet = Fleet::prepare();
    fleet.drover("init source").exited(0);
    fleet.start();
    let pool_columns = "NAME CONFIG UPDATED UPDATING DEGRADED MACHINECOUNT READYMACHINECOUNT UPDATEDMACHINECOUNT \
                        DEGRADEDMACHINECOUNT AGE";
    for (what, columns, cells) in [
        ("mcp", pool_columns, " True False False 3 3 3 0 "),
        ("mc", "NAME GENERATEDBYCONTROLLER IGNITIONVERSION AGE", "50-worker-chrony 3.5.0 "),
        ("machine", "NAME PHASE TYPE REGION ZONE AGE", " Running hollow local local-a "),
        ("machine -o wide", "NAME PHASE TYPE REGION ZONE AGE NODE PROVIDERID STATE", " hollow:///"),
        ("machineset", "NAME DESIRED CURRENT READY AVAILABLE AGE", "worker 3 3 3 3 "),
    ] {
        let table = oc(&fleet, &format!("-n openshift-machine-api get {what}"));
        let rows: Vec<_> =
            table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(rows[0], columns);
        assert!(rows.iter().any(|row| row.contains(cells)), "{table}");
    }
}
