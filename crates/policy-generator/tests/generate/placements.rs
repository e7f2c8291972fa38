//! Placements, policy sets and bindings.

use serde_json::json;

use crate::repository::{Rendered, Repository, yaml};

const NAME: &str = "/metadata/name";
const SELECTOR: &str = "/spec/predicates/0/requiredClusterSelector/labelSelector";

/// Policies `p0`, `p1` and so on, each with the given fields.
fn render(top: &str, defaults: &str, policies: &[&str]) -> Rendered {
    let policy =
        |(index, fields)| format!("- {{name: p{index}, manifests: [{{path: cm.yaml}}], {fields}}}\n");
    let policies: String = policies.iter().enumerate().map(policy).collect();
    let repository = Repository::with(&[
        ("../edge.yaml", "{kind: Placement, metadata: {name: edge, namespace: hub}}"),
        ("rule.yaml", "{kind: PlacementRule, metadata: {name: old, namespace: hub}}"),
        ("astray.yaml", "{kind: Placement, metadata: {name: astray, namespace: other}}"),
    ]);
    repository
        .render(&format!("{top}\npolicyDefaults: {{namespace: hub, {defaults}}}\npolicies:\n{policies}"))
}

#[test]
fn each_policy_gets_its_own_placement_and_binding() {
    let rendered = render(
        "",
        "",
        &[
            "",
            "placement: {labelSelector: {zone: a, gpu: ''}}",
            "placement: {labelSelector: {matchLabels: {a: b}}}",
        ],
    );
    assert_eq!(rendered.each("Placement", NAME), json!(["placement-p0", "placement-p1", "placement-p2"]));
    assert_eq!(rendered.each("PlacementBinding", NAME), json!(["binding-p0", "binding-p1", "binding-p2"]));
    let expected = "
- matchExpressions: []
- matchExpressions: [{key: gpu, operator: Exists}, {key: zone, operator: In, values: [a]}]
- matchLabels: {a: b}";
    assert_eq!(rendered.each("Placement", SELECTOR), yaml(expected));
    assert_eq!(
        rendered.each("Placement", "/spec/tolerations/1")[0],
        yaml("{key: cluster.open-cluster-management.io/unreachable, operator: Exists}")
    );
}

#[test]
fn a_default_name_shares_one_placement_between_equal_selectors() {
    let other = "placement: {labelSelector: {zone: b}}";
    let defaults = "placement: {name: all, labelSelector: {zone: a}}";
    let rendered = render("placementBindingDefaults: {name: bind}", defaults, &["", other, "", other]);
    assert_eq!(rendered.each("Placement", NAME), json!(["all", "all2"]));
    assert_eq!(rendered.each("PlacementBinding", NAME), json!(["bind", "bind2"]));
    assert_eq!(rendered.each("PlacementBinding", "/subjects/1/name"), json!(["p2", "p3"]));
    render("", defaults, &["", ""]).assert_errors(&["set `placementBindingDefaults.name`"]);
}

#[test]
fn a_placement_is_copied_once_from_a_file_or_only_named() {
    let rendered = render(
        "placementBindingDefaults: {name: bind}",
        "placement: {placementPath: ../edge.yaml}",
        &["", "", "placement: {placementName: there}", "generatePolicyPlacement: false"],
    );
    assert_eq!(rendered.each("Placement", NAME), json!(["edge"]));
    assert_eq!(rendered.each("PlacementBinding", "/placementRef/name"), json!(["edge", "there"]));
}

#[test]
fn a_policy_in_a_set_is_placed_through_it() {
    let rendered = render(
        "placementBindingDefaults: {name: bind}
policySetDefaults: {placement: {labelSelector: {zone: a}}}
policySets: [{name: declared, policies: [p1, elsewhere], generatePolicySetPlacement: false}]",
        "",
        &[
            "policySets: [implied, declared], placement: {placementName: x}",
            "generatePlacementWhenInSet: true",
        ],
    );
    assert_eq!(rendered.each("PolicySet", "/spec/policies"), json!([["elsewhere", "p0", "p1"], ["p0"]]));
    assert_eq!(rendered.each("Placement", NAME), json!(["placement-p1", "placement-implied"]));
    assert_eq!(rendered.each("PlacementBinding", "/subjects/0/kind"), json!(["PolicySet", "Policy"]));
    rendered.assert_warnings(&["ignored, because the policy is in the set `declared`"]);
}

#[test]
fn a_set_does_not_take_the_policies_default_selector() {
    let defaults = "policySets: [s], placement: {labelSelector: {zone: a}}";
    let rendered = render("placementBindingDefaults: {name: bind}", defaults, &[""]);
    assert_eq!(rendered.each("Placement", SELECTOR), json!([{ "matchExpressions": [] }]));
    rendered.assert_warnings(&["picks every cluster"]);
}

#[test]
fn removed_fields_still_make_placement_rules() {
    let rendered = render(
        "",
        "",
        &["placement: {clusterSelectors: {zone: a}}", "", "placement: {placementRulePath: rule.yaml}"],
    );
    assert_eq!(rendered.each("PlacementRule", NAME), json!(["placement-p0", "placement-p1", "old"]));
    assert_eq!(
        rendered.each("PlacementRule", "/spec")[0],
        yaml("clusterSelector: {matchExpressions: [{key: zone, operator: In, values: [a]}]}")
    );
    assert_eq!(
        rendered.each("PlacementBinding", "/placementRef")[0],
        yaml("{apiGroup: apps.open-cluster-management.io, kind: PlacementRule, name: old}")
    );
    rendered.assert_warnings(&["use `labelSelector`", "use `placementPath`"]);
}

#[test]
fn the_old_sharing_of_unequal_selectors_is_kept_and_reported() {
    let policies = ["placement: {clusterSelector: {zone: a}}", "placement: {clusterSelector: {zone: b}}"];
    let rendered = render("placementBindingDefaults: {name: bind}", "placement: {name: all}", &policies);
    assert_eq!(rendered.each("PlacementRule", NAME), json!(["all"]));
    rendered.assert_warnings(&["PlacementRules", "PlacementRules", "whose selector is not its own"]);
}

#[test]
fn placements_that_cannot_work_are_refused() {
    let cases: [(&[&str], &str); 7] = [
        (
            &["placement: {placementName: a, labelSelector: {b: c}}"],
            "both `labelSelector` and `placementName`",
        ),
        (&["placement: {placementName: a}", "placement: {placementRuleName: b}"], "use one kind"),
        (&["placement: {name: a}", "placement: {name: a}", "placement: {name: b}"], "two placements"),
        (&["placement: {labelSelector: {matchLabels: {sno: true}}}"], "matchLabels.sno` must be text"),
        (&["placement: {labelSelector: {matchLabel: {a: b}}}"], "did you mean `matchLabels`?"),
        (&["placement: {placementPath: rule.yaml}"], "holds no Placement"),
        (&["placement: {placementPath: astray.yaml}"], "astray.yaml:1:55"),
    ];
    for (policies, error) in cases {
        render("placementBindingDefaults: {name: bind}", "", policies).assert_errors(&[error]);
    }
}
