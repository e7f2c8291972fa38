//! One running fleet, with one trouble after another.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{FIPS_REFUSAL, PROXY_IMAGE, assert_blames_the_proxy, crashing, only_cause, operator};
use crate::support::objects::{file_config, machine_set, strict_budget, workload};
use crate::support::{Fleet, assert_has, name, until};

#[test]
fn why_and_the_cluster_operators_name_each_cause_in_a_running_fleet() {
    let fleet = Fleet::of(&[machine_set("worker", 1), file_config("a", "/etc/a", "")]);
    all_is_well_and_it_is_not_taken_for_an_openshift(&fleet);
    drift_and_a_blocked_drain_are_named(&fleet);
    a_proxy_that_fips_mode_refuses_is_named(&fleet);
    a_reader_is_told_what_it_may_not_see_and_gets_every_page_of_the_rest(&fleet);
}

#[track_caller]
fn until_cause(fleet: &Fleet, asked: &str, class: &str) -> Value {
    let is_it =
        |report: &Value| report["causes"].as_array().unwrap().iter().map(|cause| &cause["class"]).eq([class]);
    until(|| fleet.drover(&format!("why {asked} -o json")).json(), is_it)
}

fn all_is_well_and_it_is_not_taken_for_an_openshift(fleet: &Fleet) {
    let (kubectl, version) = (&fleet.kubectl, env!("CARGO_PKG_VERSION"));
    let rows = |kind: &str, columns: usize| {
        let table = kubectl.run(&format!("get {kind}"));
        Vec::from_iter(
            table.lines().map(|row| Vec::from_iter(row.split_whitespace().take(columns)).join(" ")),
        )
    };
    let names =
        ["baremetal", "gitops", "machine-api", "machine-config", "managed-clusters", "olm", "policies"];
    let mut expected = vec!["NAME VERSION AVAILABLE PROGRESSING DEGRADED".to_owned()];
    expected.extend(names.map(|name| format!("{name} {version} True False False")));
    until(|| rows("co", 5), |rows| *rows == expected);
    until(|| rows("clusterversion", 4), |rows| rows.last() == Some(&format!("version {version} True False")));
    assert_has(&fleet.drover("why").exited(0).stdout, "Healthy: nothing is wrong");
    assert_eq!(fleet.drover("status").exited(0).stderr, "");

    let kubeconfig = fs::read_to_string(fleet.path(".drover/kubeconfig")).unwrap();
    kubectl.run("create namespace itself");
    kubectl.create(&[
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "auto-import-secret", "namespace": "itself"},
            "stringData": {"kubeconfig": kubeconfig},
        }),
        json!({
            "apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster",
            "metadata": {"name": "itself"}, "spec": {"hubAcceptsClient": true},
        }),
    ]);
    let claims = until(
        || kubectl.get("mcl/itself")["status"]["clusterClaims"].to_string(),
        |claims| claims.contains("product"),
    );
    assert!(!claims.to_lowercase().contains("openshift"), "{claims}");
}

fn drift_and_a_blocked_drain_are_named(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    let file = fleet.host_path(&fleet.nodes()[0], "/etc/a");
    fs::set_permissions(&file, Permissions::from_mode(0o1644)).unwrap();
    kubectl.until_condition("co/machine-config", "Degraded", "True", "the sticky bit is set");
    kubectl.until_condition("clusterversion/version", "Failing", "True", "the sticky bit is set");
    let report = until_cause(fleet, "clusterversion/version", "Drift");
    assert_has(&only_cause(&report)["message"].to_string(), "/etc/a: mode is 1644");
    assert_has(&fleet.drover("status").exited(1).stderr, "drover why");
    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();

    kubectl.create(&[workload("Deployment", "db"), strict_budget("db")]);
    kubectl.run("-n default wait pdb/db --for=jsonpath={.status.currentHealthy}=1 --timeout=180s");
    kubectl.create(&[file_config("b", "/etc/b", "")]);
    kubectl.until_condition("co/machine-config", "Progressing", "True", "disruption budget db");
    let report = until_cause(fleet, "co/machine-config", "BlockedDrain");
    assert_has(&only_cause(&report)["summary"].to_string(), "PodDisruptionBudget default/db");
    assert_has(&only_cause(&report)["message"].to_string(), "pod default/db-");
}

/// The test stands in for the kubelet, since nothing here runs containers.
fn a_proxy_that_fips_mode_refuses_is_named(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    kubectl.run("create namespace bundles");
    for name in ["core", "helm"] {
        let source =
            json!({"type": "configMaps", "configMaps": [{"configMap": {"name": name}, "path": "manifests"}]});
        kubectl.create(&[
            json!({
                "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "rukpak-system"},
                "immutable": true, "data": {"operator.yaml": operator("bundles", name).to_string()},
            }),
            json!({
                "apiVersion": "core.rukpak.io/v1alpha2", "kind": "BundleDeployment", "metadata": {"name": name},
                "spec": {"installNamespace": "bundles", "provisionerClassName": "core-rukpak-io-plain", "source": source},
            }),
        ]);
    }
    let pods = until(|| kubectl.list("pods -n bundles"), |pods| pods.len() == 2);
    let crash = |restarts| {
        let status = json!({"status": crashing(&format!("{FIPS_REFUSAL}\n"), restarts)});
        pods.iter().for_each(|pod| {
            kubectl.patch(&format!("pod/{} -n bundles --subresource status", name(pod)), &status)
        });
    };
    crash(13);
    let message = kubectl.until_condition(
        "co/olm",
        "Degraded",
        "True",
        "bundledeployment/core, bundledeployment/helm: ",
    );
    for part in ["kube-rbac-proxy", PROXY_IMAGE, FIPS_REFUSAL] {
        assert_eq!(message.matches(part).count(), 1, "{message}");
    }

    let start = kubectl.revision();
    crash(14);
    assert_blames_the_proxy(&fleet.drover("why co/olm -o json").exited(1).json());
    fs::write(fleet.path("saved.yaml"), kubectl.run("get co,bd,deploy,pods -A -o yaml")).unwrap();
    assert_eq!(
        fleet.drover("why co/olm --from saved.yaml").exited(1).stdout,
        fleet.drover("why co/olm").stdout
    );
    let writes = kubectl.changes_since(start, "config.openshift.io/v1/clusteroperators");
    assert!(writes.iter().all(|write| name(&write.object) != "olm"), "{writes:#?}");
}

fn a_reader_is_told_what_it_may_not_see_and_gets_every_page_of_the_rest(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    kubectl.run("create namespace shop");
    kubectl.run("-n shop create role reader --verb list --resource pods,events");
    kubectl.run("-n shop create rolebinding reader --role reader --user reader");
    let mut kubeconfig = kubectl.attempt("config view --raw -o json").json();
    kubeconfig["users"][0]["user"]["as"] = "reader".into();
    fs::write(fleet.path("reader"), kubeconfig.to_string()).unwrap();
    let ask = |words: &str| fleet.drover(&format!("why --kubeconfig reader {words}"));
    let unsure = ask("-n shop").exited(2).stdout;
    assert_has(&unsure, "cannot list applications in shop: it is forbidden");
    assert!(!unsure.contains("Healthy"), "{unsure}");
    assert_has(&ask("mcp/worker").refusal(), "cannot look for machineconfigpool/worker");

    let warning = |number: usize| {
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{number:03}"), "namespace": "shop"},
            "involvedObject": {"kind": "Pod", "name": "web", "namespace": "shop"},
            "type": "Warning", "reason": if number == 500 { "FailedMount" } else { "Other" }, "message": "no such volume",
        })
    };
    kubectl.create(&Vec::from_iter((0..=500).map(warning)));
    let spec = &operator("shop", "web")["spec"]["template"]["spec"];
    kubectl.create(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})]);
    let report = ask("po/web -n shop -o json").exited(1).json();
    assert_eq!((&only_cause(&report)["message"], &report["gaps"]), (&json!("no such volume"), &json!([])));
}
