use serde_json::{Value, json};

use super::{Team, wishes};
use crate::support::{name, names, until};

/// Two informing policies whose waves are not in the order of their names. The earlier also waits for `gate-CLUSTER`.
fn govern_in_waves(team: &Team) {
    let own =
        |prefix: &str| team.config_map(&format!("{prefix}-{{{{hub .ManagedClusterName hub}}}}"), json!({}));
    let gate =
        team.object("v1", "ConfigMap", "", json!({"data": {"gate": "{{hub .ManagedClusterName hub}}"}}));
    for (name, wave, rule) in [
        ("operators", "2", wishes(&[("musthave", own("operators")), ("musthave", gate)])),
        ("config", "10", wishes(&[("musthave", own("config"))])),
    ] {
        team.govern(name, rule, |policy| {
            policy["metadata"]["annotations"] = json!({"ran.openshift.io/ztp-deploy-wave": wave})
        });
    }
}

fn open_gate(team: &Team, cluster: &str) {
    team.spoke().create(&[team.config_map(&format!("gate-{cluster}"), json!({"gate": cluster}))]);
}

/// What was enforced, in order.
fn created_since(team: &Team, start: u64) -> Vec<String> {
    let mut changes = team.spoke().changes_since(start, "configmaps");
    changes.retain(|change| change.object["metadata"]["namespace"] == team.name);
    let names = changes.into_iter().map(|change| name(&change.object));
    names.filter(|name| name.starts_with("operators-") || name.starts_with("config-")).collect()
}

fn upgrade(team: &Team, name: &str, spec: Value) -> Value {
    team.object("ran.openshift.io/v1alpha1", "ClusterGroupUpgrade", name, json!({"spec": spec}))
}

#[test]
fn an_upgrade_stops_at_a_failed_canary_and_otherwise_goes_through_its_batches_in_order() {
    let (team, clusters) = (Team::new("farm"), ["hazel", "holly", "larch"]);
    let start = team.spoke().revision();
    clusters.iter().for_each(|cluster| team.import(cluster));
    ["hazel", "holly"].iter().for_each(|cluster| open_gate(&team, cluster));
    govern_in_waves(&team);
    let spec = json!({
        "enable": false,
        "clusterLabelSelectors": [{"matchLabels": {"team": "farm"}}],
        "managedPolicies": ["operators", "config"],
        "remediationStrategy": {"maxConcurrency": 1, "canaries": ["larch"]},
    });
    team.hub().create(&[upgrade(&team, "one", spec.clone()), upgrade(&team, "two", spec)]);
    team.hub().until_condition("-n farm cgu/one", "Progressing", "False", "spec.enable is false");
    assert_eq!(team.on_hub("cgu/one")["status"]["remediationPlan"], json!([["larch"], ["hazel"], ["holly"]]));
    team.hub().patch("-n farm cgu/one", &json!({"spec": {"enable": true}}));
    team.until_verdict(
        "larch",
        "operators",
        "enforce NonCompliant",
        "configmaps [operators-larch] in namespace farm found",
    );
    assert!(team.hub().run("get -n farm cgu/one").contains("InProgress"));
    team.hub().patch("-n farm cgu/one", &json!({"spec": {"remediationStrategy": {"timeout": 0}}}));
    team.hub().until_condition("-n farm cgu/one", "Succeeded", "False", "a canary ran out of time");
    team.until_verdict("larch", "operators", "inform NonCompliant", "");
    assert_eq!(created_since(&team, start), ["operators-larch"]);

    open_gate(&team, "larch");
    team.hub().patch("-n farm cgu/two", &json!({"spec": {"enable": true}}));
    team.hub().until_condition("-n farm cgu/two", "Succeeded", "True", "");
    let expected = ["larch", "hazel", "holly"]
        .map(|cluster| [format!("operators-{cluster}"), format!("config-{cluster}")]);
    assert_eq!(created_since(&team, start), expected.concat());
    clusters.iter().for_each(|cluster| drop(team.until_verdict(cluster, "config", "inform Compliant", "")));
    team.hub().run("delete managedcluster hazel holly larch");
}

/// The objects of a site that its installer would write to.
fn add_site(team: &Team, name: &str, is_installed: bool) {
    team.import(name);
    let (metadata, group) = (json!({"name": name, "namespace": name}), "extensions.hive.openshift.io");
    let deployment = json!({
        "clusterName": name,
        "baseDomain": "example",
        "platform": {},
        "installed": is_installed,
        "clusterInstallRef": {"group": group, "version": "v1beta1", "kind": "AgentClusterInstall", "name": name},
    });
    let install = json!({"clusterDeploymentRef": {"name": name}, "networking": {}, "provisionRequirements": {"controlPlaneAgents": 1}});
    team.hub().create(&[
        json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterDeployment", "metadata": metadata, "spec": deployment}),
        json!({"apiVersion": format!("{group}/v1beta1"), "kind": "AgentClusterInstall", "metadata": metadata, "spec": install}),
    ]);
}

#[test]
fn a_newly_installed_site_is_upgraded_by_itself_in_wave_order_and_an_adopted_one_is_not() {
    let team = Team::new("field");
    let start = team.spoke().revision();
    govern_in_waves(&team);
    let report = |site: &str, status, reason| {
        team.set_condition(&format!("-n {site} agentclusterinstall/{site}"), "Completed", status, reason)
    };
    let metadata = |site: &str| team.hub().get(&format!("managedcluster/{site}"))["metadata"].take();
    add_site(&team, "adopted", true);
    report("adopted", "True", "InstallationCompleted");
    add_site(&team, "fresh", false);
    report("fresh", "False", "InstallationInProgress");
    until(|| metadata("fresh"), |own| own["annotations"]["drover.dev/seen-installing"].is_string());
    report("fresh", "True", "InstallationCompleted");
    team.hub().patch("-n fresh clusterdeployment/fresh", &json!({"spec": {"installed": true}}));
    until(|| metadata("fresh"), |own| own["labels"]["ztp-running"] == "");
    open_gate(&team, "fresh");
    team.hub().until_condition("-n ztp-install cgu/fresh", "Succeeded", "True", "");
    assert_eq!(metadata("fresh")["labels"], json!({"team": "field", "ztp-done": ""}));
    assert_eq!(created_since(&team, start), ["operators-fresh", "config-fresh"]);
    assert_eq!(names(&team.hub().list("-n ztp-install cgu")), ["fresh"]);
    team.until_verdict("adopted", "config", "inform NonCompliant", "not found");
    team.hub().run("delete managedcluster adopted fresh");
}

/// The CRDs are mocks of OLM's, which accept anything, and no OLM runs.
#[test]
fn an_upgrade_approves_the_install_that_its_subscription_waits_for() {
    let (team, group) = (Team::new("yard"), "operators.coreos.com");
    team.import("maple");
    for (kind, plural) in [("Subscription", "subscriptions"), ("InstallPlan", "installplans")] {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let metadata = json!({"name": format!("{plural}.{group}")});
        team.spoke().create(&[json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})]);
        until(|| team.spoke().attempt(&format!("get {plural}")).code, |code| *code == Some(0));
    }
    let object = |kind, fields| team.object(&format!("{group}/v1alpha1"), kind, "ptp", fields);
    team.spoke().create(&[
        object(
            "Subscription",
            json!({"status": {"state": "UpgradePending", "installPlanRef": {"name": "ptp"}}}),
        ),
        object("InstallPlan", json!({"spec": {"approval": "Manual", "approved": false}})),
    ]);
    team.govern(
        "ptp",
        wishes(&[("musthave", object("Subscription", json!({"status": {"state": "AtLatestKnown"}})))]),
        |_| {},
    );
    team.until_verdict("maple", "ptp", "inform NonCompliant", "at status.state");
    assert_eq!(team.on_spoke("installplan/ptp")["spec"]["approved"], false);
    let spec = json!({"clusters": ["maple"], "managedPolicies": ["ptp"], "remediationStrategy": {"maxConcurrency": 1}});
    team.hub().create(&[upgrade(&team, "ptp", spec)]);
    until(|| team.on_spoke("installplan/ptp"), |plan| plan["spec"]["approved"] == true);
    team.spoke().patch("-n yard subscription/ptp", &json!({"status": {"state": "AtLatestKnown"}}));
    team.hub().until_condition("-n yard cgu/ptp", "Succeeded", "True", "");
    team.hub().run("delete managedcluster maple");
}
