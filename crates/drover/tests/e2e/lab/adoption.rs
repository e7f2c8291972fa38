//! A running cluster comes back under a hub: two control planes, a git repository, and sushy-tools for its BMC.

use std::sync::Arc;

use serde_json::json;

use crate::clusters::{Pair, namespace, secret, site_config, sites_repository};
use crate::support::objects::{bmc_secret, config_map};
use crate::support::{Repository, Sushy, assert_has, until};

const HOST_OVERRIDE: &str = r#"apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: "{{ .Node.HostName }}"
  namespace: "{{ .Cluster.ClusterName }}"
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    baremetalhost.metal3.io/detached: by-hand
spec:
  online: true
  externallyProvisioned: true
  automatedCleaningMode: disabled
  bootMACAddress: "{{ .Node.BootMACAddress }}"
  bmc: {address: "{{ .Node.BmcAddress }}", credentialsName: "{{ .Node.BmcCredentialsName.Name }}"}
"#;

const DEPLOYMENT_OVERRIDE: &str = r#"apiVersion: hive.openshift.io/v1
kind: ClusterDeployment
metadata:
  name: "{{ .Cluster.ClusterName }}"
  namespace: "{{ .Cluster.ClusterName }}"
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  clusterName: "{{ .Cluster.ClusterName }}"
  baseDomain: "{{ .Site.BaseDomain }}"
  platform: {agentBareMetal: {}}
  clusterInstallRef:
    {group: extensions.hive.openshift.io, version: v1beta1, kind: AgentClusterInstall, name: "{{ .Cluster.ClusterName }}"}
  installed: true
  clusterMetadata: {clusterID: "", infraID: "", adminKubeconfigSecretRef: {name: never-made}}
"#;

/// A cluster that runs as its policy asks, and a hub whose repository has the site's file but does not list it.
struct Lab {
    name: &'static str,
    pair: Arc<Pair>,
    repository: Repository,
    bmc: Sushy,
}

impl Lab {
    fn start(name: &'static str) -> Self {
        let (pair, repository, bmc) = (Pair::start(), sites_repository(name), Sushy::powered(true));
        let mut setting = config_map(name);
        setting["metadata"]["namespace"] = "default".into();
        pair.spoke.kubectl.create(&[setting.clone()]);
        pair.add_node(name);

        let home = format!("ztp-{name}");
        let spec = json!({"bindingRules": {"site": name}, "sourceFiles": [{"fileName": "Setting.yaml", "policyName": "config"}]});
        let template = json!({"apiVersion": "ran.openshift.io/v1", "kind": "PolicyGenTemplate", "metadata": {"name": "site", "namespace": home}, "spec": spec});
        repository.save("policies/site.yaml", &[template]);
        repository.save("policies/source-crs/Setting.yaml", &[setting]);
        repository.save("policies/namespace.yaml", &[namespace(&home)]);
        repository
            .write("policies/kustomization.yaml", "resources: [namespace.yaml]\ngenerators: [site.yaml]\n");
        repository.write(&format!("sites/{name}.yaml"), &site_config(name, &bmc.address()));
        let commit = repository.commit();
        pair.follow(&format!("{name}-clusters"), &repository, "sites");
        pair.follow(&format!("{name}-policies"), &repository, "policies");
        pair.until_healthy(&format!("{name}-clusters"), &commit);
        // With these the hub could reach the BMC, so only the overrides keep it away.
        pair.kubectl().create(&[namespace(name), bmc_secret(name)]);
        Self { name, pair, repository, bmc }
    }

    fn assert_adopted(&self, commit: &str) {
        let Self { name, pair, bmc, .. } = self;
        pair.until_available(name);
        let replica = format!("get -n {name} policies ztp-{name}.site-config --no-headers");
        until(
            || pair.spoke.kubectl.attempt(&replica).stdout,
            |row| row.contains(" inform ") && row.contains(" Compliant "),
        );
        until(
            || pair.kubectl().get(&format!("-n ztp-{name} policies/site-config"))["status"].take(),
            |status| status["compliant"] == "Compliant" && status["status"][0]["clustername"] == *name,
        );
        for application in ["clusters", "policies"] {
            pair.until_healthy(&format!("{name}-{application}"), commit);
        }
        assert!(!pair.has("-A clustergroupupgrades"));
        assert_eq!(bmc.get("")["PowerState"], "On");
        assert_eq!(until(|| bmc.requests(), |log| !log.is_empty()), ["GET"], "only this test's own request");
    }
}

#[test]
fn a_cluster_is_brought_back_by_hand_with_no_request_to_its_bmc_and_its_missing_secret_is_named() {
    let lab = Lab::start("larch");
    let (hub, repository) = (&lab.pair.hub, &lab.repository);
    let no_prune = r#"[{"op":"replace","path":"/spec/syncPolicy/automated/prune","value":false}]"#;
    hub.kubectl.run(&format!(
        "patch -n openshift-gitops applications.argoproj.io larch-clusters --type=json -p={no_prune}"
    ));
    hub.drover("app set larch-clusters --sync-policy none").exited(0);
    let fields = json!({"autoImportRetry": "5", "kubeconfig": lab.pair.admin_kubeconfig()});
    hub.kubectl.create(&[secret("larch", "auto-import-secret", fields)]);

    repository.write("sites/host.yaml", HOST_OVERRIDE);
    repository.write("sites/deployment.yaml", DEPLOYMENT_OVERRIDE);
    let overrides = "    crTemplates: {BareMetalHost: host.yaml, ClusterDeployment: deployment.yaml}\n";
    repository.write("sites/larch.yaml", &(site_config("larch", &lab.bmc.address()) + overrides));
    repository.write("sites/kustomization.yaml", "resources: [notes.yaml]\ngenerators: [larch.yaml]\n");
    let commit = repository.commit();
    assert_has(&hub.drover("app diff larch-clusters").exited(1).stdout, "BareMetalHost larch/larch.example");
    for words in [
        "sync larch-clusters",
        "set larch-clusters --self-heal",
        "sync larch-clusters",
        "diff larch-clusters",
    ] {
        hub.drover(&format!("app {words}")).exited(0);
    }
    hub.drover("app set larch-clusters --sync-policy automated").exited(0);

    lab.assert_adopted(&commit);
    assert_has(&hub.drover("status").stdout, "the admin kubeconfig Secret larch/never-made does not exist");
}

#[test]
fn a_cluster_is_adopted_by_one_command_with_no_request_to_its_bmc() {
    let lab = Lab::start("maple");
    lab.pair.adopt_if_proven("maple", &lab.repository, "").exited(0);
    lab.assert_adopted(&lab.repository.commit());
    lab.pair.kubectl().until_condition("-n maple clusterdeployment/maple", "Unreachable", "False", "");
}
