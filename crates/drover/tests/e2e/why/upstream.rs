//! Objects written by hand in the forms that upstream's controllers report.

use serde_json::Value;

use super::only_cause;
use crate::support::{Scratch, assert_has};

/// What is asked; the kinds from there to its one cause; that cause's class; and some of its words.
type Case<'a> = (&'a str, &'a str, &'a str, &'a [&'a str]);

fn check(objects: &str, cases: &[Case<'_>]) {
    let scratch = Scratch::new();
    scratch.write("saved.yaml", objects);
    for (asked, chain, class, words) in cases {
        let report = scratch.drover(&format!("why {asked} --from saved.yaml -o json")).exited(1).json();
        let links = std::iter::successors(report["symptoms"].get(0), |link: &&Value| link["because"].get(0));
        assert_eq!(
            Vec::from_iter(links.map(|link| link["kind"].as_str().unwrap())).join(" "),
            *chain,
            "{report:#}"
        );
        let cause = only_cause(&report);
        assert_eq!(
            (&cause["class"], &report["gaps"]),
            (&Value::from(*class), &Value::Array(Vec::new())),
            "{report:#}"
        );
        words.iter().for_each(|part| assert_has(&cause.to_string(), part));
    }
}

#[test]
fn pools_and_machines_lead_to_drift_budgets_dead_nodes_and_a_set_that_outlives_its_deletion() {
    check(
        include_str!("nodes.yaml"),
        &[
            (
                "co/machine-config",
                "ClusterOperator MachineConfigPool Node",
                "Drift",
                &["/etc/bond", "sticky"],
            ),
            (
                "mcp/edge",
                "MachineConfigPool Node",
                "BlockedDrain",
                &["shop/db blocks", "shop/db-0", "needs 1"],
            ),
            ("no/waiting", "Node MachineConfigPool Node", "BlockedDrain", &[]),
            ("mcp/typo", "MachineConfigPool", "InvalidConfig", &["99-typo"]),
            ("machine/leaving", "Machine", "BlockedDrain", &["shop/db-0"]),
            ("machineset/silent", "MachineSet Node", "NodeDown", &["stopped posting"]),
            ("machineset/undead", "MachineSet", "Runaway", &["undead-2", "--replicas=0"]),
        ],
    );
}

#[test]
fn operators_lead_to_their_plans_their_catalogs_and_their_pods() {
    check(
        include_str!("operators.yaml"),
        &[
            ("sub/down", "Subscription ClusterServiceVersion Deployment Pod", "OutOfMemory", &["50Mi"]),
            ("sub/manual", "Subscription InstallPlan", "Hold", &["manual.v1", "approved"]),
            (
                "sub/cut-off",
                "Subscription CatalogSource Pod",
                "Pull",
                &["manifest unknown", "registry.example/index"],
            ),
            ("sub/misspelled", "Subscription", "Unresolved", &["no such package"]),
            ("sub/gone", "Subscription", "FailedInstall", &["no ClusterServiceVersion gone.v1 in a"]),
            ("sub/stuck", "Subscription", "FailedInstall", &["cannot be unpacked", "DeadlineExceeded"]),
            ("sub/stillborn", "Subscription", "FailedInstall", &["cannot be unpacked", "DeadlineExceeded"]),
            ("sub/flapping", "Subscription ClusterServiceVersion Deployment Pod", "OutOfMemory", &["50Mi"]),
            ("sub/stranded", "Subscription CatalogSource Pod", "Pull", &["manifest unknown"]),
            ("csv/needy.v1", "ClusterServiceVersion", "Unresolved", &["widgets.example.com"]),
            ("ip/failed", "InstallPlan", "Reported", &["unpacking timed out", "never retried"]),
            ("clusterextension/stale", "ClusterExtension ClusterCatalog", "Reported", &["no such tag"]),
            ("clusterextension/unsafe", "ClusterExtension", "FailedInstall", &["a field was removed"]),
            ("bd/held", "BundleDeployment", "Hold", &["not start in FIPS", "approve bundledeployment/held"]),
            ("sts/refused", "StatefulSet", "Refused", &["exceeded quota"]),
            ("po/unbound", "Pod PersistentVolumeClaim", "Reported", &["no such class"]),
        ],
    );
}

#[test]
fn applications_sites_and_upgrades_lead_to_failed_syncs_holds_hosts_and_violations() {
    check(
        include_str!("fleet.yaml"),
        &[
            ("app/unreadable", "Application", "FailedSync", &["no such branch"]),
            ("app/refused", "Application", "FailedSync", &["ConfigMap a/b: denied by a webhook"]),
            ("app/edited", "Application", "Drift", &["ConfigMap a/b", "drover app diff edited"]),
            ("app/forgotten", "Application", "Drift", &["BareMetalHost east/a", "drover adopt"]),
            (
                "app/holding",
                "Application",
                "Hold",
                &["and 1 more", "drover approve application/holding -n git"],
            ),
            ("app/far", "Application", "Reported", &["missed its deadline", "another cluster"]),
            (
                "app/sites",
                "Application ClusterInstance ClusterDeployment BareMetalHost",
                "Reported",
                &["401", "BMC"],
            ),
            ("mcl/west", "ManagedCluster ClusterDeployment BareMetalHost", "Reported", &["401"]),
            (
                "bmh/north/a",
                "BareMetalHost",
                "Hold",
                &["drover adopt", "drover approve baremetalhost/a -n north"],
            ),
            ("plc/time", "Policy Policy", "Violation", &["chrony] not found", "\"east\"", "\"south\""]),
            ("cgu/late", "ClusterGroupUpgrade Policy", "Violation", &["chrony] not found"]),
        ],
    );
}
