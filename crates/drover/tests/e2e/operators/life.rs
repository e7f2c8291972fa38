//! One extension, from its first install to its removal from the source.

use serde_json::{Value, json};

use super::{EXTENSIONS, catalog, extension, object, records, until_gone, until_settled, workload};
use crate::mock_registry::MockRegistry;
use crate::sample_bundle::Bundle;
use crate::support::{Fleet, assert_has, condition, until};

const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties";
const WIDGETS: &str = "clusterextension/widgets";
const OPERATOR: &str = "-n default deployment/widgets-operator";

pub fn an_extension_in_the_source_goes_through_its_whole_life(fleet: &mut Fleet, registry: &MockRegistry) {
    let mut bundles =
        ["1.0.0", "1.1.0", "1.2.0"].map(|version| Bundle::new("widgets", version).with_webhook());
    bundles[0].others.push(object("v1", "ConfigMap", "only-in-the-first"));
    bundles[2].others.push(object("v1", "ConfigMap", "only-in-the-last"));
    workload(&mut bundles[2])["template"]["spec"]["nodeSelector"] = json!({"no": "such-node"});
    workload(&mut bundles[2])["progressDeadlineSeconds"] = json!(5);
    bundles[2].crd.pointer_mut(FIELDS).unwrap()["added"] = json!({"type": "string"});
    let catalog = [catalog(registry, &bundles)];
    fleet.save("catalog.json", &catalog);
    fleet.save("extension.json", &[extension("widgets", "1.0.0")]);
    let row = fleet.drover("up source --once -o json").exited(0).json()["operators"][0].take();
    assert_eq!(
        row,
        json!({"kind": "ClusterExtension", "name": "widgets", "version": "1.0.0", "health": "Healthy", "message": ""})
    );

    drift_is_repaired_after_a_restart_with_the_catalog_gone(fleet);
    let authority = trusted(fleet);
    fleet.save("catalog.json", &catalog);
    fleet.kubectl.until_condition(WIDGETS, "Progressing", "True", "it has what it asks for");
    an_upgrade_raises_no_alarm_and_removes_what_it_drops(fleet);
    a_failed_upgrade_is_rolled_back_with_its_cause(fleet);
    assert_eq!(trusted(fleet), authority);
    pruning_it_is_held_while_its_crd_has_objects(fleet);
}

/// The webhook's authority, which must be that of the Secret that the operator serves from.
fn trusted(fleet: &Fleet) -> Value {
    let mut webhooks = fleet.kubectl.list("validatingwebhookconfigurations");
    let authority = webhooks[0]["webhooks"][0]["clientConfig"]["caBundle"].take();
    assert_eq!(fleet.kubectl.list("-n default secrets")[0]["data"]["ca.crt"].as_str().unwrap(), authority);
    authority
}

fn an_upgrade_raises_no_alarm_and_removes_what_it_drops(fleet: &Fleet) {
    let (kubectl, start) = (&fleet.kubectl, fleet.kubectl.revision());
    fleet.save("extension.json", &[extension("widgets", "1.1.x")]);
    until_settled(kubectl, "widgets", "1.1.0");
    until_gone(kubectl, "-n default configmap/only-in-the-first");
    let changes = kubectl.changes_since(start, EXTENSIONS);
    let seen = |kind, field| {
        Vec::from_iter(changes.iter().map(|change| condition(&change.object, kind)[field].as_str().unwrap()))
    };
    assert!(seen("Installed", "status").iter().all(|status| *status == "True"));
    assert!(!seen("Healthy", "status").contains(&"False"));
    let reasons = seen("Progressing", "reason");
    assert!(
        reasons.contains(&"RollingOut")
            && reasons.iter().all(|each| ["RollingOut", "Succeeded"].contains(each)),
        "{reasons:?}"
    );
}

fn a_failed_upgrade_is_rolled_back_with_its_cause(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    fleet.save("extension.json", &[extension("widgets", "1.2.0")]);
    let message =
        kubectl.until_condition(WIDGETS, "Progressing", "False", "widgets.v1.2.0 failed and was rolled back");
    assert_has(&message, "node affinity/selector");
    kubectl.until_condition(WIDGETS, "Healthy", "True", "");
    until_gone(kubectl, "-n default configmap/only-in-the-last");
    assert!(kubectl.get("crd/widgets.example.com").pointer(FIELDS).unwrap()["added"].is_object());
    let row = fleet.drover("status -o json").exited(1).json()["operators"][0].take();
    assert_eq!((&row["version"], &row["health"]), (&json!("1.1.0"), &json!("Degraded")));
    let application = || kubectl.list("applications -A").remove(0)["status"]["health"].take();
    until(application, |health| health["status"] == "Degraded");

    // A repair shows that passes go on, and none of them has tried the upgrade again.
    let generation = kubectl.get(OPERATOR)["metadata"]["generation"].take();
    kubectl.run("-n default delete serviceaccount/widgets-operator --wait=false");
    until(|| kubectl.attempt("-n default get serviceaccount/widgets-operator").code, |code| *code == Some(0));
    assert_eq!(kubectl.get(OPERATOR)["metadata"]["generation"], generation);
    fleet.save("extension.json", &[extension("widgets", "1.1.0")]);
    until_settled(kubectl, "widgets", "1.1.0");
}

fn drift_is_repaired_after_a_restart_with_the_catalog_gone(fleet: &mut Fleet) {
    std::fs::remove_file(fleet.path("source/catalog.json")).unwrap();
    fleet.start();
    let kubectl = &fleet.kubectl;
    kubectl.until_condition(WIDGETS, "Progressing", "True", "stays installed, but cannot be upgraded");
    let image = || kubectl.attempt(&format!("get {OPERATOR} -o jsonpath={{..image}}")).stdout;
    for drift in ["delete --wait=false OPERATOR", "set image OPERATOR manager=127.0.0.1:1/other:1"] {
        kubectl.run(&drift.replace("OPERATOR", OPERATOR));
        until(image, |image| image.ends_with("widgets:1.0.0"));
    }
    until_settled(kubectl, "widgets", "1.0.0");
}

fn pruning_it_is_held_while_its_crd_has_objects(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    kubectl.create(&[object("example.com/v1", "Widget", "precious")]);
    assert_has(&fleet.drover("approve clusterextension/widgets").refusal(), "holds nothing");
    let before =
        kubectl.run("-n default get crd/widgets.example.com deployment/widgets-operator -o jsonpath={..uid}");
    std::fs::remove_file(fleet.path("source/extension.json")).unwrap();
    let message =
        kubectl.until_condition(WIDGETS, "Progressing", "False", "1 object would be lost: default/precious");
    assert_has(&message, "drover approve clusterextension/widgets");
    let stale = kubectl.get(WIDGETS)["status"]["hold"]["digest"].take();

    kubectl.create(&[object("example.com/v1", "Widget", "later")]);
    kubectl.patch(WIDGETS, &json!({"metadata": {"annotations": {"drover.dev/approved": stale}}}));
    kubectl.until_condition(WIDGETS, "Progressing", "False", "2 objects would be lost");
    let both = "-n default get crd/widgets.example.com deployment/widgets-operator";
    assert_eq!(
        kubectl.run(&format!("{both} -o jsonpath={{..uid}}{{..deletionTimestamp}}{{..ownerReferences}}")),
        before
    );

    assert_has(&fleet.drover("approve clusterextension/widgets").exited(0).stdout, "widgets.example.com");
    until_gone(kubectl, WIDGETS);
    let kinds = "crds,deploy,svc,secrets,sa,clusterroles,clusterrolebindings,validatingwebhookconfigurations";
    assert_eq!(kubectl.run(&format!("get {kinds} -A -l drover.dev/installed -o name")), "");
    assert_eq!(records(kubectl, "widgets"), [""; 0]);
}
