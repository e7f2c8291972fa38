//! Bad generators and bad manifests.

use crate::repository::Repository;

#[test]
fn every_fault_is_reported_once_at_its_place() {
    let rendered = Repository::with(&[]).render(
        "policyDefaults:
  namespace: hub
  evaluationInterval: {compliant: 1d}
  sevrity: high
policies:
- name: Upper
  manifests: [{path: cm.yml}]
- name: b
  disabled: 'true'
  manifests: [{path: cm.yaml, severity: high}]
- name: b",
    );
    rendered.assert_errors(&[
        "g.yaml:4:3: PolicyGenerator: unknown field `policyDefaults.sevrity` (did you mean `severity`?)",
        "g.yaml:6:9: PolicyGenerator: `Upper` is not a valid name",
        "g.yaml:3:35: PolicyGenerator: `1d` is not an evaluation interval",
        "g.yaml:9:13: PolicyGenerator: `policies[1].disabled` must be true or false",
        "g.yaml:10:41: PolicyGenerator: `severity` differs from the policy's",
        "`policies[2].manifests` needs at least one item",
        "g.yaml:11:9: PolicyGenerator: an earlier policy is also named `b`",
        "g.yaml:7:22: PolicyGenerator: cm.yml does not exist (did you mean `cm.yaml`?)",
    ]);
}

#[test]
fn missing_and_contradictory_fields_are_refused() {
    let repository = Repository::with(&[]);
    repository.render("").assert_errors(&["`policyDefaults.namespace` is required", "`policies` needs"]);
    let long = format!("namespace: {}", "n".repeat(62));
    let cases = [
        (long.as_str(), "", "has 64 characters"),
        ("namespace: hub, orderPolicies: true", "dependencies: [{name: a}]", "with `orderPolicies`"),
        ("namespace: hub, orderManifests: true", "consolidateManifests: true", "set one of them to false"),
        ("namespace: hub, extraDependencies: [{name: a}]", "orderManifests: true", "with `orderManifests`"),
        ("namespace: hub", "dependencies: [{kind: Policy}]", "dependencies[0].name` is required"),
        ("namespace: hub", "categories: one", "must be a list"),
        ("namespace: hub", "policySets: [s]", "is a policy set's, so its binding needs a name"),
    ];
    for (defaults, policy, error) in cases {
        let policies = format!("policies: [{{name: p, manifests: [{{path: cm.yaml}}], {policy}}}]");
        repository.render(&format!("policyDefaults: {{{defaults}}}\n{policies}")).assert_errors(&[error]);
    }
}

#[test]
fn a_bad_manifest_is_blamed_in_its_own_file() {
    let group = "apiVersion: policy.open-cluster-management.io/v1";
    let cases = [
        (format!("{group}\nkind: Policy"), "bad.yaml:2:7: Policy: a Policy cannot go inside a policy"),
        (format!("{group}\nkind: CertificatePolicy"), "no `metadata.name`"),
        ("kind: Secret".to_owned(), "bad.yaml:1:1: Secret: this object has no `apiVersion`"),
        ("object-templates-raw: [a]".to_owned(), "write `object-templates-raw: |`"),
        ("- a".to_owned(), "bad.yaml:1:1: this is not a Kubernetes object"),
        ("a: b: c".to_owned(), "invalid YAML"),
        ("---".to_owned(), "`bad.yaml` holds no object"),
    ];
    for (text, error) in cases {
        Repository::with(&[("bad.yaml", &text)])
            .policy("manifests: [{path: bad.yaml}]")
            .assert_errors(&[error]);
    }
}

#[test]
fn a_value_of_any_shape_in_any_field_is_an_error_and_not_a_panic() {
    let repository = Repository::with(&[("odd.yaml", "{apiVersion: v1, kind: A, metadata: 1}")]);
    for value in ["1", "text", "[[]]"] {
        let manifests = [
            value.to_owned(),
            format!("{{path: cm.yaml, patches: [{value}]}}"),
            format!("{{path: cm.yaml, patches: [{{metadata: {value}}}]}}"),
            format!("{{path: cm.yaml, openapi: {value}}}"),
            format!("{{path: odd.yaml, patches: [{{metadata: {{name: {value}}}}}]}}"),
        ];
        for manifest in manifests {
            assert!(!repository.policy(&format!("manifests: [{manifest}]")).errors.is_empty(), "{manifest}");
        }
    }
}
