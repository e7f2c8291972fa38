use drover_plan::{Cluster, labels};
use serde_json::{Value, json};

use super::*;

const ALL: Interest = Interest { changes: |id| &*id.kind == "Tuned", context: |_| false };

fn object((group, kind): Kind, name: &str, mut fields: Value) -> Value {
    let version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    overlay(
        &mut fields,
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "ztp"}}),
    );
    fields
}

fn tuned(value: &str) -> Value {
    let definition = json!({"apiVersion": "a/v1", "kind": "Tuned", "metadata": {"name": "t"}, "spec": value});
    json!({"object-templates": [{"complianceType": "musthave", "objectDefinition": definition}]})
}

/// A policy that a PlacementRule binds to the clusters of one group.
fn bound(template: Value, action: &str, group: &str) -> Vec<Value> {
    let spec =
        json!({"remediationAction": action, "policy-templates": [{"objectDefinition": {"spec": template}}]});
    vec![
        object(POLICY, "p", json!({"spec": spec})),
        object(
            BINDING,
            "b",
            json!({"placementRef": {"kind": RULE.1, "name": "r"}, "subjects": [{"kind": "Policy", "name": "p"}]}),
        ),
        object(RULE, "r", json!({"spec": {"clusterSelector": {"matchLabels": {"group": group}}}})),
    ]
}

fn fleet(groups: [&str; 3]) -> Clusters {
    let cluster = |group| Cluster { labels: labels(&json!({"group": group})), nodes: Vec::new() };
    ["east", "north", "west"].map(str::to_owned).into_iter().zip(groups.map(cluster)).collect()
}

fn told(comparison: &Comparison, clusters: &[Clusters; 2]) -> Vec<String> {
    let (found, deliveries) = of(comparison, clusters, ALL);
    let found = found
        .iter()
        .map(|each| format!("{} {}", each.effect.label(), Vec::from_iter(each.clusters.clone()).join(",")));
    let delivered = deliveries.iter().map(|Delivery { clusters, comparison, when }| {
        let what = comparison.changes.first().map_or("unknown", |change| match (&change.old, &change.new) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "update",
        });
        format!("{what} {} {}", clusters.join(","), when.label())
    });
    found.chain(delivered).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_change_is_delivered_to_the_clusters_that_are_bound() {
    let usual = || bound(tuned("1"), "inform", "a");
    let with = |mut template: Value, extra: Value| {
        overlay(&mut template, &extra);
        bound(template, "enforce", "a")
    };
    let mut banned = tuned("1");
    banned["object-templates"][0]["complianceType"] = "mustnothave".into();
    let raw = |n: u8| json!({"object-templates-raw": format!("{{{{ range {n} }}}}\n- objectDefinition:\n    apiVersion: a/v1\n    kind: Tuned\n{{{{ end }}}}")});
    let looked_up = |name: &str, value: &str| {
        let maps = ["sizes", "other"].map(|each| {
            object(("", "ConfigMap"), each, json!({"data": {"a": if each == name { value } else { "" }}}))
        });
        [bound(tuned(r#"{{hub fromConfigMap "" "sizes" "a" hub}}"#), "inform", "a"), maps.into()].concat()
    };
    let table: Vec<(Vec<Value>, Vec<Value>, &[&str])> = vec![
        (
            usual(),
            bound(tuned("2"), "inform", "a"),
            &["bind east,north", "update east,north once remediated"],
        ),
        (vec![], bound(tuned("1"), "enforce", "b"), &["bind west", "create west"]),
        (
            usual(),
            bound(tuned("1"), "inform", "b"),
            &["bind west", "unbind east,north", "create west once remediated"],
        ),
        (usual(), bound(tuned("2"), "inform", "c"), &["no effect", "unbind east,north"]),
        (usual(), vec![], &["unbind east,north"]),
        (
            with(tuned("1"), json!({"pruneObjectBehavior": "DeleteAll"})),
            vec![],
            &["unbind east,north", "delete east,north"],
        ),
        (usual(), bound(banned, "enforce", "a"), &["bind east,north", "delete east,north"]),
        (usual(), bound(tuned("1"), "enforce", "a"), &["bind east,north", "unknown east,north"]),
        (with(raw(1), Value::Null), with(raw(2), Value::Null), &["bind east,north", "unknown east,north"]),
        (looked_up("sizes", "1"), looked_up("sizes", "2"), &["may reboot east,north"]),
        (looked_up("other", "1"), looked_up("other", "2"), &[]),
    ];
    let clusters = [fleet(["a", "a", "b"]), fleet(["a", "a", "b"])];
    for (old, new, expected) in table {
        assert_eq!(told(&Comparison::of(&old, &new), &clusters), expected, "{}\n{}", json!(old), json!(new));
    }
}

#[test]
fn a_namespace_that_a_policy_forbids_or_prunes_is_a_loss_on_the_clusters_where_that_is_new() {
    let policy = |verb: &str, action: &str, group: &str| {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "logs"}});
        let wishes = json!([{"complianceType": verb, "objectDefinition": namespace}]);
        bound(json!({"object-templates": wishes, "pruneObjectBehavior": "DeleteAll"}), action, group)
    };
    let clusters = [fleet(["a", "a", "b"]), fleet(["a", "a", "b"])];
    for (old, new, expected) in [
        (vec![], policy("mustnothave", "inform", "a"), "destroy east,north once remediated"),
        (policy("mustnothave", "inform", "a"), policy("mustnothave", "enforce", "a"), "destroy east,north"),
        (policy("mustnothave", "enforce", "a"), policy("mustnothave", "inform", "a"), ""),
        (policy("mustnothave", "enforce", "a"), policy("mustnothave", "enforce", "b"), "destroy west"),
        (policy("musthave", "enforce", "a"), policy("musthave", "enforce", "b"), "may destroy east,north"),
        (policy("musthave", "inform", "a"), vec![], ""),
        (vec![], policy("musthave", "enforce", "a"), ""),
    ] {
        let found = of(&Comparison::of(&old, &new), &clusters, ALL).0;
        let line = |each: Consequence| {
            format!(
                "{} {} {}",
                each.effect.label(),
                Vec::from_iter(each.clusters).join(","),
                each.when.label()
            )
        };
        let told: String = found.into_iter().filter(|each| each.kind == "Namespace").map(line).collect();
        assert_eq!(told.trim(), expected, "{}", json!(new));
    }
}

#[test]
fn a_relabelled_cluster_gains_the_policies_of_its_new_labels() {
    let objects = bound(tuned("1"), "enforce", "a");
    let clusters = [fleet(["a", "b", "b"]), fleet(["b", "a", "b"])];
    assert_eq!(
        told(&Comparison::of(&objects, &objects), &clusters),
        ["bind north", "unbind east", "create north"]
    );
}

#[test]
fn with_no_cluster_known_a_change_is_still_delivered() {
    let comparison = Comparison::of(&bound(tuned("1"), "enforce", "a"), &bound(tuned("2"), "enforce", "a"));
    assert_eq!(told(&comparison, &Default::default()), ["bind", "update"]);
    assert_eq!(
        of(&comparison, &Default::default(), ALL).0[0].summary,
        "reaches the clusters picked by group=a"
    );
}

#[test]
fn a_placement_reaches_only_the_sets_that_its_namespace_may_use() {
    let mut clusters = fleet(["a", "a", "b"]);
    clusters
        .get_mut("east")
        .unwrap()
        .labels
        .insert("cluster.open-cluster-management.io/clusterset".into(), "edge".into());
    let predicate = json!({"requiredClusterSelector": {"labelSelector": {"matchExpressions": [{"key": "group", "operator": "In", "values": ["a"]}]}}});
    for (set, is_live, expected) in [
        (None, false, "bind east,north"),
        (None, true, "no effect"),
        (Some("edge"), true, "bind east"),
        (Some("default"), true, "bind north"),
        (Some("global"), true, "bind east,north"),
    ] {
        let mut objects = vec![
            bound(tuned("1"), "inform", "").remove(0),
            object(POLICY_SET, "s", json!({"spec": {"policies": ["p"]}})),
            object(
                BINDING,
                "b",
                json!({"placementRef": {"kind": "Placement", "name": "r"}, "subjects": [{"kind": "PolicySet", "name": "s"}]}),
            ),
            object(PLACEMENT, "r", json!({"spec": {"predicates": [predicate]}})),
        ];
        objects.extend(set.map(|name| object(SET_BINDING, name, json!({}))));
        let comparison = Comparison { is_live, ..Comparison::of(&[], &objects) };
        assert_eq!(told(&comparison, &[clusters.clone(), clusters.clone()])[0], expected, "{set:?}");
    }
}
