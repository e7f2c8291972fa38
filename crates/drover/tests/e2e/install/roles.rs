//! Each subsystem does its job with its own role alone, and then all are taken out and put back.
//!
//! The cluster has no kubelet, so the test runs the Deployment's command, with its service account's token.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{INSTALL, installed, log_in};
use crate::clusters::{AVAILABLE, instance, namespace, secret};
use crate::support::objects::{bmc_secret, config_map, host, machine_set};
use crate::support::settings::kubelet_config;
use crate::support::{Cluster, MockBmc, Repository, Running, assert_has, drover, name, until};

const SUBSYSTEMS: [&str; 6] = ["nodes", "machines", "gitops", "sites", "policies", "operators"];
const PREFIX: &str = "machineconfiguration.openshift.io";
const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

/// The kinds that the scenarios make, or have made.
const KINDS: &str = "machineconfigs,machines,machinesets,applications,bundledeployments,baremetalhosts,\
                     clusterinstances,managedclusters,policies,configmaps";

#[test]
fn each_role_is_enough_for_its_subsystem_and_uninstalling_loses_nothing() {
    let (cluster, bmc, repository) = (Cluster::start(), MockBmc::powered(false), Repository::new(None));
    alone(&cluster, "operators", "", || install_a_bundle(&cluster));
    alone(&cluster, "gitops", "", || sync_an_application(&cluster, &repository));
    alone(&cluster, "machines", "", || scale_a_set(&cluster));
    alone(&cluster, "nodes", "--config-server 127.0.0.1:0", || render_serve_and_drain(&cluster));
    alone(&cluster, "sites", "", || manage_a_host_and_import_a_site(&cluster, &bmc));
    alone(&cluster, "sites,policies", "", || enforce_a_policy(&cluster));
    uninstall_and_install_again(&cluster);
    cluster.kubectl.run("-n drover-system delete deploy/drover-controller");
    super::webhook::every_replica_refuses_new_faults_and_none_locks_the_cluster(&cluster);
}

fn alone(cluster: &Cluster, subsystems: &str, arguments: &str, job: impl FnOnce()) {
    let others = Vec::from_iter(SUBSYSTEMS.into_iter().filter(|each| !subsystems.contains(each))).join(",");
    cluster.drover(&format!("{INSTALL} --without {others} -- {arguments}")).exited(0);
    let mut words = command_of_pod(cluster);
    if subsystems.contains("policies") {
        cluster.kubectl.run("delete clusterrolebinding/drover-sites");
        words = words.replace("hosts,clusters,", "");
    }
    let controller = start(cluster, &words, "a");
    job();
    until(|| cluster.kubectl.get("clusterversion/version"), |version| version["status"].is_object());
    stop(controller);
    // Its pods would never become ready, and so never be replaced.
    cluster.kubectl.run("-n drover-system delete deploy/drover-controller");
}

/// With addresses on loopback, and a directory of the test's.
pub fn command_of_pod(cluster: &Cluster) -> String {
    let container = "{.spec.template.spec.containers[0]['command','args'][*]}";
    let words = cluster
        .kubectl
        .run(&format!("-n drover-system get deploy/drover-controller -o jsonpath={container}"));
    let local = |word: &str| match word.split_once("=0.0.0.0:") {
        Some((flag, _)) => format!("{flag}=127.0.0.1:0"),
        None => word.replace("/var/cache/drover/", ""),
    };
    Vec::from_iter(words.strip_prefix("drover ").unwrap().split(' ').map(local)).join(" ")
}

pub fn start(cluster: &Cluster, words: &str, pod: &str) -> Running {
    log_in(&cluster.kubectl, &cluster.path(""), pod, "-n drover-system drover-controller");
    let mut command = drover(&cluster.path(""), words);
    command.env("KUBECONFIG", pod).env("POD_NAME", pod).env("POD_NAMESPACE", "drover-system");
    Running::start(&mut command, cluster.path(&format!("{pod}.log")))
}

#[track_caller]
pub fn stop(controller: Running) {
    assert!(!controller.output().to_lowercase().contains("forbidden"));
    assert_eq!(controller.terminate(), Some(0));
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    (fields["metadata"]["name"], fields["metadata"]["namespace"]) = (name.into(), namespace.into());
    fields
}

#[track_caller]
fn until_there(cluster: &Cluster, what: &str, is_there: bool) {
    until(
        || cluster.kubectl.run(&format!("get {what} --ignore-not-found")),
        |found| found.is_empty() != is_there,
    );
}

fn install_a_bundle(cluster: &Cluster) {
    let files = json!({"data": {"a.yaml": config_map("bundled").to_string()}});
    let source =
        json!({"type": "configMaps", "configMaps": [{"configMap": {"name": "files"}, "path": "manifests"}]});
    let spec = json!({"installNamespace": "default", "provisionerClassName": "core-rukpak-io-plain", "source": source});
    cluster.kubectl.create(&[
        object("v1", "ConfigMap", "rukpak-system", "files", files),
        object("core.rukpak.io/v1alpha2", "BundleDeployment", "", "bundle", json!({"spec": spec})),
    ]);
    cluster.kubectl.until_condition("bundledeployment/bundle", "Healthy", "True", "");
}

fn sync_an_application(cluster: &Cluster, repository: &Repository) {
    repository.save("a.yaml", &[config_map("synced")]);
    repository.commit();
    let spec = json!({
        "project": "default",
        "source": {"repoURL": repository.url(), "path": "."},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "default"},
        "syncPolicy": {"automated": {}},
    });
    let fields = json!({"metadata": {"finalizers": [CASCADE, "example.com/theirs"]}, "spec": spec});
    cluster.kubectl.create(&[object(
        "argoproj.io/v1alpha1",
        "Application",
        "openshift-gitops",
        "app",
        fields,
    )]);
    until_there(cluster, "-n default configmap/synced", true);
}

fn scale_a_set(cluster: &Cluster) {
    let kubectl = &cluster.kubectl;
    kubectl.create(&[machine_set("set", 2)]);
    let has = |count| {
        move |all: &Vec<Value>| all.len() == count && all.iter().all(|each| each["status"].is_object())
    };
    until(|| kubectl.list("machines"), has(2));
    kubectl.run("scale machineset/set --replicas 1");
    until(|| kubectl.list("machines"), has(1));
    until(|| kubectl.get("machineset/set"), |set| set["status"]["replicas"] == 1);
}

fn render_serve_and_drain(cluster: &Cluster) {
    let kubectl = &cluster.kubectl;
    kubectl.create(&[kubelet_config("pods", json!({"maxPods": 50}))]);
    kubectl.until_condition("kubeletconfig/pods", "Success", "True", "");
    until(|| kubectl.get("mcp/worker")["status"].to_string(), |status| status.contains("generated-kubelet"));
    until(|| kubectl.get("machineconfiguration/cluster"), |settings| settings["status"].is_object());
    until_there(cluster, "secret/worker-user-data", true);

    let containers = json!([{"name": "main", "image": "registry.example/app"}]);
    let pod =
        json!({"spec": {"nodeName": "mock", "terminationGracePeriodSeconds": 0, "containers": containers}});
    let node = json!({"spec": {"taints": [{"key": "mock", "effect": "NoSchedule"}]}});
    kubectl.create(&[object("v1", "Node", "", "mock", node), object("v1", "Pod", "default", "work", pod)]);
    let ask = |request: &str| {
        kubectl.run(&format!("annotate --overwrite node/mock {PREFIX}/desiredDrain={request}"));
        let annotations = || kubectl.get("node/mock")["metadata"]["annotations"].take();
        until(annotations, |all| all[format!("{PREFIX}/lastAppliedDrain")] == request);
    };
    ask("drain-");
    until_there(cluster, "-n default pod/work", false);
    assert_has(&cluster.drover("uninstall").refusal(), "node/mock is cordoned for an update");
    ask("uncordon-");
    until(|| kubectl.run("-n default get events"), |events| events.contains("Uncordon"));
    kubectl.run("delete node/mock");
}

/// The hub stands for the site's cluster too.
fn manage_a_host_and_import_a_site(cluster: &Cluster, bmc: &MockBmc) {
    let (kubectl, admin) =
        (&cluster.kubectl, fs::read_to_string(cluster.path(".drover/kubeconfig")).unwrap());
    let mut site = instance("edge", &["edge"], &bmc.address());
    site["spec"]["extraAnnotations"] = json!({"BareMetalHost": {"baremetalhost.metal3.io/detached": ""}});
    kubectl.create(&[
        namespace("rack"),
        bmc_secret("rack"),
        host("rack", "spare", &bmc.address(), json!({"online": false})),
        namespace("edge"),
        secret("edge", "auto-import-secret", json!({"kubeconfig": admin})),
        site,
    ]);
    until(|| kubectl.get("-n rack bmh/spare"), |host| host["status"]["provisioning"]["state"] == "available");
    kubectl.until_condition("-n edge clusterinstance/edge", "RenderedTemplatesApplied", "True", "");
    kubectl.until_condition("managedcluster/edge", AVAILABLE, "True", "");
    until_there(cluster, "-n edge secret/auto-import-secret", false);
}

fn enforce_a_policy(cluster: &Cluster) {
    let (policy, placement) = ("policy.open-cluster-management.io", "cluster.open-cluster-management.io");
    let here = |api_version: String, kind, name, fields| object(&api_version, kind, "default", name, fields);
    let data = json!({"data": {"key": r#"{{hub fromConfigMap "" "synced" "key" hub}}"#}});
    let wish = json!({"complianceType": "musthave", "objectDefinition": here("v1".into(), "ConfigMap", "enforced", data)});
    let rule = here(
        format!("{policy}/v1"),
        "ConfigurationPolicy",
        "rule",
        json!({"spec": {"object-templates": [wish]}}),
    );
    let spec = json!({"disabled": false, "remediationAction": "inform", "policy-templates": [{"objectDefinition": rule}]});
    let binding = json!({
        "placementRef": {"apiGroup": placement, "kind": "Placement", "name": "all"},
        "subjects": [{"apiGroup": policy, "kind": "Policy", "name": "wish"}],
    });
    let set = json!({"spec": {"clusterSet": "global"}});
    cluster.kubectl.create(&[
        here(format!("{placement}/v1beta2"), "ManagedClusterSetBinding", "global", set),
        here(format!("{placement}/v1beta1"), "Placement", "all", json!({"spec": {}})),
        here(format!("{policy}/v1"), "Policy", "wish", json!({"spec": spec})),
        here(format!("{policy}/v1"), "PlacementBinding", "wish", binding),
    ]);
    until(
        || cluster.kubectl.get("-n default policy/wish"),
        |wish| wish["status"]["compliant"] == "NonCompliant",
    );
    let strategy = json!({"maxConcurrency": 1});
    let upgrade =
        json!({"spec": {"clusters": ["edge"], "managedPolicies": ["wish"], "remediationStrategy": strategy}});
    cluster.kubectl.create(&[here(
        "ran.openshift.io/v1alpha1".into(),
        "ClusterGroupUpgrade",
        "now",
        upgrade,
    )]);
    cluster.kubectl.until_condition("-n default cgu/now", "Succeeded", "True", "");
    assert_eq!(cluster.kubectl.get("-n default configmap/enforced")["data"]["key"], "value");
}

fn uninstall_and_install_again(cluster: &Cluster) {
    let kubectl = &cluster.kubectl;
    let objects = || [kubectl.list(&format!("{KINDS} -A")), kubectl.list("-n rack secrets")].concat();
    let identities = || BTreeSet::from_iter(objects().iter().map(|each| each["metadata"]["uid"].to_string()));
    let finalizers = || {
        let all = objects().into_iter().filter_map(|each| each["metadata"]["finalizers"].as_array().cloned());
        Vec::from_iter(BTreeSet::from_iter(all.flatten().map(|each| each.as_str().unwrap().to_owned())))
    };
    let claimed = [
        "baremetalhost.metal3.io",
        "baremetalhost.metal3.io/secret",
        "clusterinstance.siteconfig.open-cluster-management.io/finalizer",
        "drover.dev/rendered-config",
        "drover.dev/uninstall",
        "example.com/theirs",
        "managedcluster-import-controller.open-cluster-management.io/cleanup",
        CASCADE,
    ];
    let run_everything = || {
        let installing = cluster.drover(INSTALL).exited(0);
        let controller = start(cluster, &command_of_pod(cluster), "a");
        until(finalizers, |found| *found == claimed);
        stop(controller);
        installing.stderr
    };
    // Each subsystem that was left out has let go of its objects.
    assert!(finalizers().iter().all(|each| !each.starts_with("drover.dev/") && each != CASCADE));
    assert_has(&run_everything(), "this adds gitops");

    let stuck = cluster.drover(&format!("{INSTALL} --without operators --timeout 1")).exited(2);
    assert_has(&stuck.stderr, "the controllers still run in pod/drover-controller-");
    assert_eq!(finalizers(), claimed);
    kubectl.run("get clusterrole/drover-operators");

    // Only a provider's controller adds this one.
    let machine = format!("machine/{}", name(&kubectl.list("machines")[0]));
    kubectl.patch(&machine, &json!({"metadata": {"finalizers": ["machine.machine.openshift.io"]}}));
    kubectl.run(&format!("delete {machine} --wait=false"));
    let whole = installed(kubectl);
    assert_has(
        &cluster.drover("uninstall").refusal(),
        &format!("{machine} in openshift-machine-api is being deleted"),
    );
    assert_eq!(installed(kubectl), whole);

    let mut before = identities();
    before.remove(&kubectl.get(&machine)["metadata"]["uid"].to_string());
    cluster.drover("uninstall --force").exited(0);
    assert_eq!((finalizers(), installed(kubectl)), (vec!["example.com/theirs".to_owned()], String::new()));
    assert_eq!(kubectl.run("-n drover-system get pods,leases,secrets -o name"), "");
    assert_eq!(identities(), before);
    assert_eq!(cluster.drover("uninstall").exited(0).stdout, "");

    run_everything();
    assert!(identities().is_superset(&before));
}
