//! Policies, their placement, and the objects that go into none.

use serde_json::{Value, json};

use crate::repository::{Generated, Repository, THING, configuration};

const WAVE: &str = "ran.openshift.io/ztp-deploy-wave";
const ONE_POLICY: &str = "sourceFiles: [{fileName: a.yaml, policyName: p}]";

fn generate(spec: &[&str]) -> Generated {
    let in_wave = |wave| format!("{THING}  annotations: {{{WAVE}: {wave}}}");
    let waves = ["'1'", "'2'", "3"].map(in_wave);
    let sources = [("a.yaml", THING), ("w1.yaml", &waves[0]), ("w2.yaml", &waves[1]), ("w3.yaml", &waves[2])];
    Repository::with(&sources).generate(spec)
}

fn terms(objects: &[Value]) -> &Value {
    &objects[1]["spec"]["clusterSelector"]["matchExpressions"]
}

#[test]
fn entries_with_one_policy_name_share_a_policy_and_its_wave() {
    let objects = generate(&[
        "sourceFiles:",
        "- {fileName: a.yaml, policyName: p}",
        "- {fileName: a.yaml, policyName: other}",
        "-",
        "- {fileName: w1.yaml, policyName: p, complianceType: mustnothave}",
    ])
    .quietly();
    let names: Vec<_> = objects.iter().map(|object| &object["metadata"]["name"]).collect();
    assert_eq!(names, ["site-p", "site-other", "site-placementrules", "site-placementbinding"]);
    let thing = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "one"}});
    assert_eq!(
        configuration(&objects[0]),
        &json!({
            "evaluationInterval": {"compliant": "10m", "noncompliant": "10s"},
            "namespaceSelector": {"exclude": ["kube-*"], "include": ["*"]},
            "object-templates": [
                {"complianceType": "musthave", "objectDefinition": thing},
                {"complianceType": "mustnothave", "objectDefinition": thing},
            ],
            "remediationAction": "inform",
            "severity": "low",
        })
    );
    assert_eq!(
        [0, 1].map(|index| objects[index]["metadata"]["annotations"][WAVE].as_str()),
        [Some("1"), None]
    );
    assert_eq!(objects[3]["placementRef"]["name"], "site-placementrules");
    assert_eq!([0, 1].map(|index| &objects[3]["subjects"][index]["name"]), ["site-p", "site-other"]);
}

#[test]
fn one_policy_cannot_have_two_waves_unless_an_entry_moves_its_object() {
    let first = "- {fileName: w1.yaml, policyName: p}";
    generate(&[
        "sourceFiles:",
        first,
        "- {fileName: w2.yaml, policyName: p}",
        "- {fileName: w3.yaml, policyName: p}",
    ])
    .saying(&[
        "Error t.yaml:7:16: w2.yaml is in wave `2`, but w1.yaml has put site-p in wave `1`",
        "Warning t.yaml:8:16: the wave in w3.yaml is not text, so it is ignored",
    ]);
    let moved = format!("- {{fileName: w2.yaml, policyName: p, metadata: {{annotations: {{{WAVE}: 1}}}}}}");
    assert_eq!(generate(&["sourceFiles:", first, &moved]).quietly()[0]["metadata"]["annotations"][WAVE], "1");
}

#[test]
fn any_entry_overrides_the_templates_settings_for_its_policy() {
    let objects = generate(&[
        "complianceType: mustonlyhave",
        "evaluationInterval: {compliant: never, noncompliant: 1h30m}",
        "sourceFiles:",
        "- {fileName: a.yaml, policyName: p}",
        "- {fileName: a.yaml, policyName: p, remediationAction: enforce, evaluationInterval: {noncompliant: watch}}",
        "- {fileName: a.yaml, policyName: q}",
    ])
    .quietly();
    let settings = |policy: &Value| {
        let inner = configuration(policy);
        assert_eq!(inner["remediationAction"], policy["spec"]["remediationAction"]);
        json!([
            inner["remediationAction"],
            inner["evaluationInterval"],
            inner["object-templates"][0]["complianceType"]
        ])
    };
    assert_eq!(
        settings(&objects[0]),
        json!(["enforce", {"compliant": "never", "noncompliant": "watch"}, "mustonlyhave"])
    );
    assert_eq!(
        settings(&objects[1]),
        json!(["inform", {"compliant": "never", "noncompliant": "1h30m"}, "mustonlyhave"])
    );
}

#[test]
fn entries_that_disagree_are_refused_unless_the_first_only_repeats_the_template() {
    let [inform, enforce] = ["inform", "enforce"]
        .map(|action| format!("- {{remediationAction: {action}, fileName: a.yaml, policyName: p}}"));
    generate(&["sourceFiles:", &enforce, &inform])
        .saying(&["Error t.yaml:7:25: `inform` conflicts with `enforce`"]);
    let objects = generate(&["sourceFiles:", &inform, &enforce])
        .saying(&["Warning t.yaml:7:25: `enforce` applies to all of site-p"]);
    assert_eq!(objects[0]["spec"]["remediationAction"], "enforce");
}

#[test]
fn binding_rules_become_the_same_sorted_terms_every_time() {
    let spec = [
        "bindingRules: {zone: 'a,b', du: , common: true}",
        "bindingExcludedRules: {zone: b, done: ''}",
        ONE_POLICY,
    ];
    let expected = json!([
        {"key": "common", "operator": "In", "values": ["true"]},
        {"key": "du", "operator": "Exists"},
        {"key": "zone", "operator": "In", "values": ["a", "b"]},
        {"key": "done", "operator": "DoesNotExist"},
        {"key": "zone", "operator": "NotIn", "values": ["b"]},
    ]);
    for _ in 0..20 {
        assert_eq!(terms(&generate(&spec).quietly()), &expected);
    }
    assert_eq!(terms(&generate(&[ONE_POLICY]).quietly()), &json!([]));
}

#[test]
fn an_unquoted_version_loses_its_zero_as_it_does_under_kustomize() {
    let objects = generate(&["bindingRules: {version: 4.10}", ONE_POLICY])
        .saying(&["Warning t.yaml:5:27: `4.10` is not quoted, so it becomes `4.1`"]);
    assert_eq!(terms(&objects)[0]["values"], json!(["4.1"]));
}

#[test]
fn every_fault_of_a_template_is_reported_at_once() {
    generate(&[
        "bindingRules: {a: x, b: x, c: 'x, y'}",
        "bindingExcludedRules: {a: x, b: ''}",
        "evaluationInterval: {compliant: 1d}",
        "remediationAction: enforced",
        "mcp: [worker]",
        "sourceFiles:",
        "- {fileName: a.yaml, policyname: p}",
        "- {policyName: p}",
        "- {fileName: a.yaml, policyName: placementrules}",
    ])
    .saying(&[
        "Error t.yaml:9:3: `spec.mcp` must be text",
        "Warning t.yaml:11:24: unknown field `policyname` is ignored (did you mean `policyName`?)",
        "Error t.yaml:12:5: `spec.sourceFiles[1].fileName` is required",
        "Warning t.yaml:8:22: unknown remediationAction `enforced` (did you mean `enforce`?",
        "Error t.yaml:7:35: `1d` is not an interval",
        "Error t.yaml:13:36: `site-placementrules` is the name of this template's placement",
        "Error t.yaml:6:29: this excludes every cluster that `bindingRules` picks by `a`",
        "Error t.yaml:6:35: this excludes every cluster that `bindingRules` picks by `b`",
        "Warning t.yaml:5:33: a label's value cannot start or end with a space",
    ]);
}

#[test]
fn names_are_required_and_must_fit_with_their_namespace() {
    let named = |length| {
        generate(&[&format!("sourceFiles: [{{policyName: {}, fileName: a.yaml}}]", "p".repeat(length))])
    };
    assert_eq!(named(54).quietly().len(), 3);
    assert!(named(55).messages[0].contains("has 64 characters, and the limit is 63"));
    let repository = Repository::with(&[("a.yaml", THING)]);
    let with = |metadata: &str| {
        repository.generate_from(&format!("metadata: {{{metadata}}}\nspec: {{{ONE_POLICY}}}"))
    };
    assert!(
        with(&format!("namespace: a, name: {}", "n".repeat(45))).messages[0]
            .contains("-placementbinding` has 64")
    );
    with("name: ''").saying(&[
        "Error t.yaml:1:18: `metadata.name` is required",
        "Error t.yaml:1:1: `metadata.namespace`",
    ]);
}

#[test]
fn bare_objects_keep_their_wave_and_get_no_placement() {
    let objects =
        generate(&["wrapInPolicy: no", "sourceFiles: [{fileName: w3.yaml, policyName: p}]"]).quietly();
    assert_eq!(
        objects,
        [
            json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "one", "annotations": {WAVE: "3"}}})
        ]
    );
}

#[test]
fn the_last_of_two_bare_objects_with_one_name_wins_with_a_warning() {
    let objects = generate(&[
        "sourceFiles:",
        "- {fileName: a.yaml, spec: {a: 1}}",
        "- {fileName: a.yaml, spec: {b: 2}}",
    ])
    .saying(&["Warning t.yaml:7:16: Thing one replaces what an earlier entry generated"]);
    assert_eq!(objects.iter().map(|object| &object["spec"]).collect::<Vec<_>>(), [&json!({"b": 2})]);
}

#[test]
fn a_bare_list_is_opened() {
    let list =
        "kind: List\nmetadata: {name: all}\nitems: [{kind: Thing, metadata: {name: one, annotations: {}}}]";
    let objects =
        Repository::with(&[("a.yaml", list)]).generate(&["sourceFiles: [{fileName: a.yaml}]"]).quietly();
    assert_eq!(objects, [json!({"kind": "Thing", "metadata": {"name": "one"}})]);
}
