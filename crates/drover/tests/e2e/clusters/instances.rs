//! ClusterInstances, and the fields that are immutable.

use serde_json::{Value, json};

use super::{MockSilence, Pair, instance, namespace, secret};
use crate::support::{assert_has, name, names, until};

const SITE_KINDS: &str =
    "agentclusterinstalls,baremetalhosts,clusterdeployments,infraenvs,klusterletaddonconfigs";

/// As a backup has it: installed, and with no status.
fn restored_deployment(name: &str) -> Value {
    let install = json!({"group": "extensions.hive.openshift.io", "version": "v1beta1", "kind": "AgentClusterInstall", "name": name});
    let spec = json!({
        "clusterName": name, "baseDomain": "example", "clusterInstallRef": install, "installed": true,
        "platform": {"agentBareMetal": {"agentSelector": {"matchLabels": {"cluster-name": name}}}},
        "clusterMetadata": {"clusterID": "", "infraID": "", "adminKubeconfigSecretRef": {"name": "admin"}},
    });
    let metadata = json!({"name": name, "namespace": name});
    json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterDeployment", "metadata": metadata, "spec": spec})
}

#[test]
fn a_restored_site_is_provisioned_names_its_missing_secret_and_is_then_never_written() {
    let (pair, bmc) = (Pair::shared(), MockSilence::new());
    let (hub, own) = (pair.kubectl(), "-n sage clusterinstance/sage");
    let mut site = instance("sage", &["sage"], &bmc.bmc());
    site["spec"]["extraAnnotations"] = json!({"BareMetalHost": {"baremetalhost.metal3.io/detached": ""}});
    hub.create(&[namespace("sage"), restored_deployment("sage"), site]);
    hub.until_condition(own, "Provisioned", "True", "");
    hub.until_condition(own, "RenderedTemplatesApplied", "True", "");
    let missing = "Secret sage/admin does not exist";
    hub.until_condition("-n sage clusterdeployment/sage", "Unreachable", "True", missing);
    hub.until_condition("managedcluster/sage", "ManagedClusterImportSucceeded", "False", missing);
    assert_has(&pair.hub.drover("status -o json").stdout, missing);

    hub.patch("managedcluster/sage", &json!({"spec": {"leaseDurationSeconds": 1}}));
    hub.create(&[secret("sage", "admin", json!({"kubeconfig": pair.admin_kubeconfig()}))]);
    pair.until_available("sage");
    hub.until_condition("-n sage clusterdeployment/sage", "Unreachable", "False", "");
    hub.until_condition("-n sage agentclusterinstall/sage", "Completed", "True", "");
    assert!(pair.has("-n sage secret/admin"));

    // Any change in its namespace brings a pass of each controller.
    let start = hub.revision();
    hub.run("-n sage create secret generic unrelated");
    for resource in [
        "siteconfig.open-cluster-management.io/v1alpha1/clusterinstances",
        "hive.openshift.io/v1/clusterdeployments",
        "cluster.open-cluster-management.io/v1/managedclusters",
    ] {
        let changes = hub.changes_since(start, resource);
        assert!(changes.iter().all(|change| name(&change.object) != "sage"), "{changes:#?}");
    }

    for (what, patch, field) in [
        ("clusterdeployment/sage", r#"{"installed":null}"#, "installed"),
        ("clusterdeployment/sage", r#"{"clusterMetadata":{"infraID":"x"}}"#, "clusterMetadata"),
        ("clusterdeployment/sage", r#"{"platform":{"none":{}}}"#, "platform"),
        ("agentclusterinstall/sage", r#"{"apiVIP":"192.0.2.9"}"#, "apiVIP"),
        ("infraenv/sage.example", r#"{"clusterRef":{"name":"x"}}"#, "clusterRef"),
        ("clusterinstance/sage", r#"{"machineNetwork":[{"cidr":"192.0.2.0/25"}]}"#, "machineNetwork"),
    ] {
        let refused = hub.attempt(&format!(r#"-n sage patch {what} --type merge -p {{"spec":{patch}}}"#));
        assert_has(&refused.exited(1).stderr, &format!("{field} is immutable"));
    }
    hub.patch(
        own,
        &json!({"spec": {"clusterImageSetNameRef": "4.18", "extraLabels": {"ManagedCluster": {"a": "b"}}}}),
    );
    until(|| hub.get("managedcluster/sage"), |managed| managed["metadata"]["labels"]["a"] == "b");
    hub.until_condition(own, "RenderedTemplatesApplied", "True", "");
    bmc.assert_never_dialled();
}

#[test]
fn a_new_site_says_that_it_is_not_installed_and_loses_nothing_without_an_approval() {
    let (pair, bmc) = (Pair::shared(), MockSilence::new());
    let (hub, own) = (pair.kubectl(), "-n teak clusterinstance/teak");
    let mut site = instance("teak", &["a", "b"], &bmc.bmc());
    site["spec"]["extraAnnotations"] = json!({"BareMetalHost": {"baremetalhost.metal3.io/detached": ""}});
    site["spec"]["templateRefs"].as_array_mut().unwrap().push(json!({"name": "own", "namespace": "teak"}));
    hub.create(&[namespace("teak"), site.clone()]);
    hub.until_condition(own, "RenderedTemplates", "False", "no ConfigMap `own`");
    let template = |place: &str| json!({"a": format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: made, namespace: {place}}}")});
    hub.create(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own", "namespace": "teak"}, "data": template("default")})]);
    hub.until_condition(own, "RenderedTemplatesValidated", "False", "does not belong to the cluster teak");
    assert_eq!(hub.list(&format!("-n teak {SITE_KINDS}")).len(), 0);
    hub.patch("-n teak configmap/own", &json!({"data": template("teak")}));
    hub.until_condition(own, "RenderedTemplatesApplied", "True", "");
    for (what, kind) in
        [(own, "Provisioned"), ("-n teak cd/teak", "Provisioned"), ("-n teak aci/teak", "Completed")]
    {
        hub.until_condition(what, kind, "False", "it has no --install-server");
    }
    hub.patch(own, &json!({"spec": {"machineNetwork": [{"cidr": "192.0.2.0/25"}]}}));

    hub.patch(own, &json!({"spec": {"nodes": [site["spec"]["nodes"][0]]}}));
    hub.until_condition(
        own,
        "RenderedTemplatesDeleted",
        "False",
        "BareMetalHost b.example (a host would be lost)",
    );
    let hosts = || names(&hub.list("-n teak baremetalhosts,infraenvs"));
    assert_eq!(hosts().len(), 4);
    assert_has(&pair.hub.drover("approve clusterinstance/teak").exited(0).stdout, "b.example");
    until(hosts, |left| *left == ["a.example", "a.example"]);

    hub.run(&format!("delete {own} --wait=false"));
    hub.until_condition(
        own,
        "RenderedTemplatesDeleted",
        "False",
        "ClusterDeployment teak (a cluster would be lost)",
    );
    assert!(pair.has("managedcluster/teak") && hosts().len() == 2);
    pair.hub.drover("approve clusterinstance/teak").exited(0);
    pair.until_gone(own);
    assert_eq!(hub.list(&format!("-n teak {SITE_KINDS}")).len(), 0);
    assert!(!pair.has("managedcluster/teak") && !pair.has("-n teak configmap/made"));
    bmc.assert_never_dialled();
}
