use super::*;
use crate::testing::{cluster, minute, object};

fn clusters() -> Clusters {
    let labelled =
        |set: &str| json!({"labels": {"du": "sno", "cluster.open-cluster-management.io/clusterset": set}});
    let taint = json!({"key": "unreachable", "effect": "NoSelect", "timeAdded": minute(0).to_string()});
    by_name(vec![
        cluster("a", json!({"metadata": labelled("edge")})),
        cluster(
            "b",
            json!({"metadata": labelled("edge"), "status": {"clusterClaims": [{"name": "zone", "value": "1"}]}}),
        ),
        cluster("c", json!({})),
        cluster("down", json!({"spec": {"taints": [taint]}, "status": {"conditions": []}})),
        cluster("leaving", json!({"metadata": {"deletionTimestamp": minute(0).to_string()}})),
    ])
}

#[test]
fn a_placement_chooses_among_the_sets_that_are_bound_to_its_namespace() {
    let needing = |selector: Value| json!({"predicates": [{"requiredClusterSelector": selector}]});
    let term = |key: &str, operator: &str| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    let tolerating = |seconds: i64| json!({"tolerations": [{"key": "unreachable", "operator": "Exists", "tolerationSeconds": seconds}]});
    let (clusters, sets) = (clusters(), ["edge", "empty"].map(|name| object(name, json!({"spec": {}}))));
    for (bound, spec, expected, reason) in [
        ("global", json!({}), "a b c", "AllDecisionsScheduled"),
        ("edge", json!({}), "a b", "AllDecisionsScheduled"),
        ("default", json!({}), "c", "AllDecisionsScheduled"),
        ("absent", json!({}), "", "NoManagedClusterSetBindings"),
        ("empty", json!({}), "", "AllManagedClusterSetsEmpty"),
        ("global", json!({"clusterSets": ["edge"]}), "", "NoIntersection"),
        (
            "global",
            needing(json!({"labelSelector": {"matchLabels": {"du": "sno"}}})),
            "a b",
            "AllDecisionsScheduled",
        ),
        ("global", needing(json!({"claimSelector": term("zone", "Exists")})), "b", "AllDecisionsScheduled"),
        ("global", needing(json!({"labelSelector": term("other", "Exists")})), "", "NoManagedClusterMatched"),
        ("global", needing(json!({"labelSelector": term("du", "Like")})), "", "Misconfigured"),
        ("global", needing(json!({"celSelector": {"celExpressions": ["true"]}})), "", "Misconfigured"),
        ("global", tolerating(61), "a b c down", "AllDecisionsScheduled"),
        ("global", tolerating(60), "a b c", "AllDecisionsScheduled"),
        ("global", json!({"numberOfClusters": 2}), "a c", "AllDecisionsScheduled"),
        ("global", json!({"numberOfClusters": 4}), "a b c", "NotAllDecisionsScheduled"),
    ] {
        let fleet =
            Fleet::new(&clusters, &sets, &[object(bound, json!({"spec": {"clusterSet": bound}}))], minute(1));
        let (chosen, status) = fleet.place(&object("p", json!({"spec": spec})), &["c".to_owned()].into());
        assert_eq!(chosen.join(" "), expected, "{bound} {spec}");
        assert!(status.conditions.iter().any(|each| each.reason == reason), "{status:?}");
    }
}

#[test]
fn a_rule_chooses_by_name_or_else_by_label_and_ignores_taints() {
    let (clusters, sno) = (clusters(), json!({"matchLabels": {"du": "sno"}}));
    for (spec, expected) in [
        (json!({}), "a b c down"),
        (json!({"clusterSelector": sno}), "a b"),
        (json!({"clusterSelector": sno, "clusters": [{"name": "c"}, {"name": "absent"}]}), "c"),
        (
            json!({"clusterConditions": [{"type": "ManagedClusterConditionAvailable", "status": "True"}]}),
            "a b c",
        ),
        (json!({"clusterReplicas": 1}), "a"),
        (json!({"clusterReplicas": -1}), ""),
    ] {
        let (chosen, status) =
            Fleet::new(&clusters, &[], &[], minute(1)).rule(&object("r", json!({"spec": spec})));
        assert_eq!((chosen.join(" ").as_str(), status.decisions.len()), (expected, chosen.len()), "{spec}");
    }
}

#[test]
fn a_vendor_that_is_left_to_be_detected_counts_as_what_the_cluster_claims() {
    let site = |name, vendor: &str, product: &str| {
        let claim = json!({"name": "product.open-cluster-management.io", "value": product});
        cluster(
            name,
            json!({"metadata": {"labels": {"vendor": vendor}}, "status": {"clusterClaims": [claim]}}),
        )
    };
    let sites = [("a", "auto-detect", "OpenShift"), ("b", "auto-detect", "Other"), ("c", "own", "OpenShift")];
    let clusters =
        with_vendors(&by_name(sites.map(|(name, vendor, product)| site(name, vendor, product)).into()));
    let rule = object("r", json!({"spec": {"clusterSelector": {"matchLabels": {"vendor": "OpenShift"}}}}));
    assert_eq!(Fleet::new(&clusters, &[], &[], minute(1)).rule(&rule).0, ["a"]);
}
