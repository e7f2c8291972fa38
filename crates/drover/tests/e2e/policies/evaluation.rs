use std::io::{ErrorKind, Read};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{POLICY, Team, enforce, wishes};
use crate::support::objects::workload;
use crate::support::{Change, assert_has, eventually, name, until};

const POLICIES: &str = "policy.open-cluster-management.io/v1/policies";

#[test]
fn a_policy_informs_then_enforces_writes_nothing_once_complied_with_and_shows_on_the_spoke() {
    let team = Team::new("shop");
    team.import("alder");
    let mut web = workload("Deployment", "web");
    web["metadata"]["namespace"] = "shop".into();
    web["spec"]["replicas"] = 0.into();
    // The API server drops the first, and respells the second.
    web["spec"]["paused"] = false.into();
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "0.50"}});
    let map = |name, data| team.config_map(name, data);
    team.spoke().create(&[
        map("some", json!({"a": "old", "b": "own"})),
        map("only", json!({"a": "1", "b": "2"})),
        map("banned", json!({})),
    ]);
    let rule = wishes(&[
        ("musthave", map("some", json!({"a": "new"}))),
        ("mustonlyhave", map("only", json!({"a": "1"}))),
        ("mustnothave", map("banned", json!({}))),
        ("mustonlyhave", web),
    ]);
    let start = team.spoke().revision();
    let writes_since = |revision| {
        let all = ["configmaps", "apps/v1/deployments"]
            .into_iter()
            .flat_map(|kind| team.spoke().changes_since(revision, kind));
        let own = all
            .filter(|change| change.object["metadata"]["namespace"] == "shop")
            .map(|change| name(&change.object));
        Vec::from_iter(own.filter(|name| ["some", "only", "banned", "web"].contains(&name.as_str())))
    };
    team.govern("config", rule, |_| {});
    let found = team.until_verdict("alder", "config", "inform NonCompliant", "")["status"].to_string();
    assert_has(&found, "configmaps [some] in namespace shop found but not as specified, at data.a;");
    assert_has(&found, "configmaps [only] in namespace shop found but not as specified, at data.b;");
    assert_has(&found, "configmaps [banned] in namespace shop found, but must not exist");
    assert_has(&found, "deployments [web] in namespace shop not found");
    team.until_overall("config", "NonCompliant NonCompliant");
    assert_has(
        &team.pair.hub.drover("status -o json").stdout,
        "alder: NonCompliant; violation - configmaps [some]",
    );
    assert_eq!(
        team.on_hub("placementdecision/all-decision-1")["status"]["decisions"],
        json!([{"clusterName": "alder"}])
    );
    assert_eq!(writes_since(start), [""; 0]);

    let rules = "apps.open-cluster-management.io";
    let overrides = json!({"bindingOverrides": {"remediationAction": "enforce"}, "subFilter": "restricted"});
    let overriding = team.binding("override", "config", (rules, "PlacementRule", "one"), overrides);
    let rule = team.object(
        &format!("{rules}/v1"),
        "PlacementRule",
        "one",
        json!({"spec": {"clusters": [{"name": "alder"}]}}),
    );
    team.hub().create(&[rule, overriding.clone()]);
    team.until_verdict("alder", "config", "enforce Compliant", "");
    let data =
        ["some", "only", "banned"].map(|name| team.on_spoke(&format!("configmap/{name}"))["data"].take());
    assert_eq!(data, [json!({"a": "new", "b": "own"}), json!({"a": "1"}), Value::Null]);
    team.hub().run("-n shop delete placementbinding/override");
    team.until_verdict("alder", "config", "inform Compliant", "");
    let shown =
        || Vec::from_iter(team.spoke().attempt("get policies -A").stdout.split_whitespace()).join(" ");
    let table = until(shown, |table| table.contains("alder shop.config inform Compliant"));
    assert_has(&table, "NAMESPACE NAME REMEDIATION ACTION COMPLIANCE STATE AGE");

    // Kubernetes' own controller must have had its say.
    until(
        || team.on_spoke("deployment/web"),
        |web| web["status"]["conditions"].to_string().contains("NewReplicaSetAvailable"),
    );
    let start = team.spoke().revision();
    team.hub().create(&[overriding]);
    team.until_verdict("alder", "config", "enforce Compliant", "");
    team.until_overall("config", "Compliant Compliant");
    until(shown, |table| table.contains("alder shop.config enforce Compliant"));
    // Each time that this other policy heals its object, the first has been evaluated again too.
    team.govern("clock", wishes(&[("musthave", map("clock", json!({})))]), enforce);
    team.until_verdict("alder", "clock", "enforce Compliant", "");
    let idle = [team.hub(), team.spoke()].map(|side| (side, side.revision()));
    for _ in 0..3 {
        team.spoke().run("-n shop delete configmap/clock");
        until(|| team.on_spoke("configmap/clock"), |clock| !clock.is_null());
    }
    assert_eq!(writes_since(start), [""; 0]);
    for (side, revision) in idle {
        let mut changes = side.changes_since(revision, POLICIES);
        changes.retain(|Change { object, .. }| {
            name(object) == "shop.config"
                || (name(object) == "config" && object["metadata"]["namespace"] == "shop")
        });
        assert!(changes.is_empty(), "{changes:?}");
    }

    team.hub().run("label managedcluster/alder team-");
    team.until_overall("config", "-");
    for side in [team.hub(), team.spoke()] {
        until(|| side.list("-n alder policies").len(), |count| *count == 0);
    }
    assert!(!team.on_spoke("deployment/web").is_null());
}

#[test]
fn what_cannot_be_evaluated_says_why_is_never_compliant_and_delays_nothing_else() {
    let team = Team::new("mill");
    // A mock of a cluster that takes a connection and never answers. It sorts before the real one.
    let silence = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", silence.local_addr().unwrap())}}],
        "users": [{"name": "a", "user": {"token": "a"}}],
    });
    team.import_with("birch", &kubeconfig.to_string());
    team.import("cedar");
    let wanting = |name| wishes(&[("musthave", team.config_map(name, json!({})))]);
    team.govern("first", wanting("first"), |_| {});
    team.govern("second", wanting("second"), |policy| {
        enforce(policy);
        policy["spec"]["dependencies"] = json!([{"apiVersion": format!("{POLICY}/v1"), "kind": "Policy", "name": "first", "compliance": "Compliant"}]);
    });
    team.until_verdict("cedar", "second", "enforce Pending", "Policy mill.first to be Compliant");
    assert!(team.on_spoke("configmap/second").is_null());
    team.spoke().create(&[team.config_map("first", json!({}))]);
    team.until_verdict("cedar", "second", "enforce Compliant", "");
    team.until_overall("first", "- - Compliant");
    // While a request to the silent cluster still hangs, the other is healed.
    silence.set_nonblocking(true).unwrap();
    eventually(|| {
        let (mut hanging, _) = silence.accept().map_err(|error| error.to_string())?;
        team.spoke().run("-n mill delete configmap/second");
        until(|| team.on_spoke("configmap/second"), |healed| !healed.is_null());
        hanging.set_nonblocking(true).unwrap();
        match hanging.read_to_end(&mut Vec::new()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            _ => Err("the hub gave that request up first".to_owned()),
        }
    });
    drop(silence);
    team.until_verdict("birch", "first", "inform -", "the cluster does not answer");

    team.govern("operator", json!({}), |policy| {
        policy["spec"]["policy-templates"][0]["objectDefinition"]["kind"] = "OperatorPolicy".into()
    });
    let misspelt = team.object("v1", "ConfigMap", "first", json!({"date": {"a": "b"}}));
    team.govern("misspelt", wishes(&[("musthave", misspelt)]), enforce);
    team.govern(
        "unserved",
        wishes(&[("mustnothave", team.object("a.example/v1", "Thing", "a", json!({})))]),
        |_| {},
    );
    team.until_verdict(
        "cedar",
        "operator",
        "inform NonCompliant",
        "drover does not evaluate the kind OperatorPolicy",
    );
    team.until_verdict("cedar", "misspelt", "enforce NonCompliant", "unknown field \"date\"");
    team.until_verdict("cedar", "unserved", "inform NonCompliant", "no kind Thing in a.example/v1");

    team.set_condition("managedcluster/cedar", "ManagedClusterConditionAvailable", "Unknown", "Test");
    team.until_verdict("cedar", "first", "inform -", "the cluster is not available");
    team.hub().run("delete managedcluster birch cedar");
    until(|| team.hub().list("-n cedar policies").len(), |count| *count == 0);
}
