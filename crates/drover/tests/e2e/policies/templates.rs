use serde_json::json;

use super::{Team, enforce, wishes};
use crate::support::until;

/// `hunter2`, plain and in base64.
const PASSWORD: [&str; 2] = ["hunter2", "aHVudGVyMg"];

#[test]
fn templates_read_the_hub_and_the_spoke_within_bounds_and_no_secret_is_shown() {
    let team = Team::new("barn");
    team.import("elder");
    let login = |data| team.object("v1", "Secret", "login", json!({"data": data}));
    team.hub().create(&[
        team.config_map("sites", json!({"elder-vlan": "140"})),
        login(json!({"password": "aHVudGVyMg=="})),
    ]);
    team.spoke().create(&[team.config_map("local", json!({"zone": "north"}))]);
    let data = json!({
        "vlan": "{{hub fromConfigMap `` `sites` (printf `%s-vlan` .ManagedClusterName) hub}}",
        "team": "{{hub (lookup `cluster.open-cluster-management.io/v1` `ManagedCluster` `` .ManagedClusterName).metadata.labels.team hub}}",
        "place": "{{ fromConfigMap `barn` `local` `zone` }}-{{ .ObjectNamespace }}",
    });
    let mut rule = wishes(&[(
        "musthave",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "site"}, "data": data}),
    )]);
    rule["namespaceSelector"] = json!({"include": ["ba?n"]});
    team.govern("site", rule, enforce);
    let copy = team.until_verdict("elder", "site", "enforce Compliant", "");
    assert!(copy["spec"].to_string().contains(r#""vlan":"140""#), "{copy}");
    assert_eq!(
        team.on_spoke("configmap/site")["data"],
        json!({"vlan": "140", "team": "barn", "place": "north-barn"})
    );
    team.hub().patch("-n barn configmap/sites", &json!({"data": {"elder-vlan": "150"}}));
    until(|| team.on_spoke("configmap/site"), |site| site["data"]["vlan"] == "150");

    let raw = "{{ range (lookup `v1` `ConfigMap` `barn` `` `copy=yes`).items }}
- complianceType: musthave
  objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .metadata.name }}-copy, namespace: barn}}
{{ end }}";
    team.govern("raw", json!({"object-templates-raw": raw}), enforce);
    team.until_verdict("elder", "raw", "enforce Compliant", "it asks for no object");
    team.spoke().run("-n barn label configmap/local copy=yes");
    team.until_verdict("elder", "raw", "enforce Compliant", "configmaps [local-copy]");
    let mut picking = wishes(&[("mustnothave", team.config_map("", json!({})))]);
    picking["object-templates"][0]["objectSelector"] = json!({"matchLabels": {"copy": "yes"}});
    team.govern("picking", picking, |_| {});
    team.until_verdict(
        "elder",
        "picking",
        "inform NonCompliant",
        "configmaps [local] in namespace barn found",
    );

    let password = "{{hub fromSecret `` `login` `password` hub}}";
    team.govern("secret", wishes(&[("musthave", login(json!({"password": password})))]), enforce);
    team.until_verdict("elder", "secret", "enforce Compliant", "");
    assert_eq!(team.on_spoke("secret/login")["data"]["password"], "aHVudGVyMg==");
    // The API server quotes a label that it refuses.
    let labelled = team.object("v1", "ConfigMap", "local", json!({"metadata": {"labels": {"a": password}}}));
    team.govern("refused", wishes(&[("musthave", labelled)]), enforce);
    team.until_verdict(
        "elder",
        "refused",
        "enforce NonCompliant",
        "at metadata.labels.a, and cannot be changed",
    );
    let named = team.object("v1", "ConfigMap", &password.replace(" hub}}", " | base64dec hub}}"), json!({}));
    team.govern("named", wishes(&[("musthave", named)]), enforce);
    team.until_verdict("elder", "named", "enforce Compliant", "configmaps [(withheld)] in namespace barn");
    until(
        || team.spoke().attempt("get -n elder policy/barn.refused").stdout,
        |shown| shown.contains("NonCompliant"),
    );
    let stored =
        [team.hub().run("get policies,events -A -o json"), team.spoke().run("get policies -A -o json")];
    for text in stored.into_iter().chain([team.pair.controller.output()]) {
        assert!(!PASSWORD.iter().any(|form| text.contains(form)), "{text}");
    }

    team.hub().run("-n elder create configmap theirs --from-literal a=b");
    let reading = wishes(&[(
        "musthave",
        team.config_map("theirs", json!({"a": "{{hub fromConfigMap `elder` `theirs` `a` hub}}"})),
    )]);
    team.govern("outside", reading, enforce);
    team.until_verdict("elder", "outside", "enforce NonCompliant", "reads only the namespace barn");
    team.hub().run("-n barn create serviceaccount reader");
    team.hub().patch(
        "-n barn policy/outside",
        &json!({"spec": {"hubTemplateOptions": {"serviceAccountName": "reader"}}}),
    );
    team.until_verdict("elder", "outside", "enforce NonCompliant", "forbidden");
    assert!(team.on_spoke("configmap/theirs").is_null());
    team.hub().run("-n elder create role reader --verb get --resource configmaps");
    team.hub().run("-n elder create rolebinding reader --role reader --serviceaccount barn:reader");
    team.until_verdict("elder", "outside", "enforce Compliant", "");
    team.hub().run("delete managedcluster elder");
}
