//! OpenShift's own client.

use std::process::Command;

use crate::support::{Fleet, run};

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
        let mut oc = Command::new("oc");
        oc.env("KUBECONFIG", fleet.path(".drover/kubeconfig")).env("KUBECACHEDIR", fleet.path("oc-cache"));
        let table =
            run(oc.args(["-n", "openshift-machine-api", "get"]).args(what.split(' '))).exited(0).stdout;
        let rows: Vec<_> =
            table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(rows[0], columns);
        assert!(rows.iter().any(|row| row.contains(cells)), "{table}");
    }
}
