use serde_json::json;

use super::*;

fn hub() -> Side {
    let labels = [("zone".to_owned(), "z1".to_owned())].into();
    Side::Hub { cluster: "east".into(), labels, policy_metadata: json!({"name": "p"}) }
}

fn spoke() -> Side {
    let claims = [("id".to_owned(), "7".to_owned())].into();
    Side::Cluster { claims, namespace: "shop".into(), name: String::new(), object: Value::Null }
}

/// Answers each lookup as the controller does, one run at a time.
fn resolved(side: &Side, value: Value) -> Result<Document, Stop> {
    let node = |roles: &[&str]| {
        let labels: Value =
            roles.iter().map(|role| (format!("node-role.kubernetes.io/{role}"), "")).collect();
        json!({"metadata": {"name": roles.join("-"), "labels": labels}})
    };
    let (document, mut answers) = (Document { value, is_sensitive: false }, Answers::new());
    loop {
        let query = match resolve(&document, side, &Arc::new(answers.clone())) {
            Err(Stop::Needs(query)) => query,
            outcome => return outcome,
        };
        let found = match (query.kind.as_str(), query.name.as_str()) {
            ("ConfigMap", "site") => {
                Some(json!({"data": {"z1-vlan": "140", "nics": "[\"a\"]", "text": "it's\nb: c"}}))
            }
            ("Secret", "login") => Some(json!({"data": {"password": "aHVudGVyMg=="}})),
            ("ManagedCluster", "east") => {
                Some(json!({"kind": "ManagedCluster", "metadata": {"name": "east"}}))
            }
            ("Node", "") => Some(json!({"items": [node(&["infra", "worker"]), node(&["infra", "master"])]})),
            _ => None,
        };
        assert!(answers.insert(query, Ok(found)).is_none());
    }
}

#[test]
fn a_field_becomes_text_unless_a_function_gives_it_a_type() {
    let vlan = r#"fromConfigMap "" "site" (printf "%s-vlan" (index .ManagedClusterLabels "zone"))"#;
    for (action, expected) in [
        (vlan.to_owned(), json!("140")),
        (format!("{vlan} | toInt"), json!(140)),
        (r#"fromConfigMap "" "site" "nics" | toLiteral"#.into(), json!(["a"])),
        (r#"fromConfigMap "" "site" "text""#.into(), json!("it's\nb: c")),
        (r#"fromConfigMap "" "site" "absent""#.into(), json!("")),
        (
            r#"copyConfigMapData "" "site""#.into(),
            json!({"z1-vlan": "140", "nics": "[\"a\"]", "text": "it's\nb: c"}),
        ),
        (r#""True" | toBool"#.into(), json!(true)),
        (r#"index .ManagedClusterLabels "absent""#.into(), json!("")),
        (r#"empty (lookup "v1" "ConfigMap" "" "absent")"#.into(), json!("true")),
        (
            "empty (index (lookup `a/v1` `ManagedCluster` `` `east`).metadata.annotations `a`)".into(),
            json!("true"),
        ),
        ("print .ManagedClusterName .PolicyMetadata.name".into(), json!("eastp")),
    ] {
        let found = resolved(&hub(), json!({"a": format!("{{{{hub {action} hub}}}}"), "b": "{{ .Later }}"}));
        assert_eq!(
            found,
            Ok(Document { value: json!({"a": expected, "b": "{{ .Later }}"}), is_sensitive: false })
        );
    }
}

#[test]
fn a_clusters_templates_share_variables_and_keep_blocks_of_text_in_shape() {
    for (given, expected) in [
        (json!({"a": "{{ $x := 1 -}} ", "{{ $x }}": ["{{ $x | toInt }}"]}), json!({"a": "", "1": ["1"]})),
        (
            json!("{{ .ObjectNamespace }} {{ fromClusterClaim `id` }}{{ lookupClusterClaim `no` }}"),
            json!("shop 7"),
        ),
        (
            json!("{{ range (getNodesWithExactRoles `infra`).items }}{{ .metadata.name }}{{ end }}"),
            json!("infra-worker"),
        ),
        (json!("a: '{{ `1` | toInt }}'\nb: '{{ 2 }}'\n"), json!("a: 1\nb: '2'\n")),
        (json!({"a": "b:\n  {{ `1\n2` | indent 4 }}"}), json!({"a": "b:\n  1\n  2"})),
        (json!({"a": "b:\n   {{ \"1\\n2\" | autoindent }}"}), json!({"a": "b:\n   1\n   2"})),
        (
            json!("{{ (fromYaml `a: [1]`).a | toJSON | base64enc | base64dec }}{{ skipObject false }}"),
            json!("[1]"),
        ),
    ] {
        assert_eq!(resolved(&spoke(), given).map(|found| found.value), Ok(expected));
    }
    assert_eq!(resolved(&spoke(), json!("{{ skipObject }}")), Err(Stop::Skipped));
}

#[test]
fn a_fault_names_its_field_and_never_quotes_a_secret() {
    for (given, expected) in [
        (
            json!({"a": [{"b": "\n{{ fromConfigMap `x` `absent` `k` }}"}]}),
            "a[0].b, line 2: `fromConfigMap`: there is no ConfigMap absent",
        ),
        (
            json!({"a": "{{ 1 }}", "b": "{{ fail (fromSecret `x` `login` `password`) }}"}),
            "b: the cause is withheld",
        ),
        (
            json!({"a": "{{ print `[` (fromSecret `x` `login` `password`) | toLiteral }}"}),
            "a: it does not give YAML",
        ),
        (json!({"a": "{{ if false }}", "b": "{{ end }}"}), "a block must end in the field"),
        (json!({"a": "{{ env `HOME` }}"}), "a: `env` is not available"),
        (json!({"a": "{{ indent 9999999999 `x` }}"}), "a: `indent`: the result is too large"),
        (json!({"a": "{{ lookup `v1` }}"}), "a: `lookup`: it takes 4 arguments"),
    ] {
        let Err(Stop::Fault(fault)) = resolved(&spoke(), given) else { panic!("{expected}") };
        assert!(fault.starts_with(expected) && !fault.contains("aHVud"), "{fault}");
    }
    for action in [
        "fromSecret `` `login` `password`",
        "copySecretData `` `login`",
        "lookup `v1` `Secret` `` `login`",
        "protect `a`",
    ] {
        assert!(
            resolved(&hub(), format!("{{{{hub {action} hub}}}}").into()).unwrap().is_sensitive,
            "{action}"
        );
    }
}

#[test]
fn a_hub_template_reads_only_its_namespace_and_its_own_cluster() {
    let fence = Fence { namespace: "ztp".into(), cluster: "east".into() };
    let clusters = "cluster.open-cluster-management.io/v1";
    for (api_version, kind, namespace, name, is_namespaced, is_allowed) in [
        ("v1", "Secret", "", "a", true, true),
        ("v1", "Secret", "", "", true, true),
        ("v1", "Secret", "ztp", "a", true, true),
        ("v1", "Secret", "east", "a", true, false),
        ("v1", "Node", "", "east", false, false),
        (clusters, "ManagedCluster", "", "east", false, true),
        (clusters, "ManagedCluster", "", "west", false, false),
        (clusters, "ManagedCluster", "", "", false, false),
    ] {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        let query = Query { api_version, kind, namespace, name, ..Query::default() };
        let asked = fence.confine(&query, is_namespaced).ok().map(|asked| asked.namespace);
        assert_eq!(asked.as_deref(), is_allowed.then_some("ztp"), "{query:?}");
    }
}
