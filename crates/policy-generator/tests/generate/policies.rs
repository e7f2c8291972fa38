//! Defaults, consolidation, ordering and the expanders.

use serde_json::json;

use crate::repository::{CONFIG_MAP, Repository, yaml};

const NAME: &str = "/objectDefinition/metadata/name";
const CONSTRAINT: &str =
    "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Owner, metadata: {name: own}}";

#[test]
fn a_bare_policy_gets_the_built_in_defaults() {
    let rendered = Repository::with(&[]).policy("manifests: [{path: cm.yaml}]");
    let expected = format!(
        "
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: p
  namespace: hub
  annotations:
    policy.open-cluster-management.io/categories: CM Configuration Management
    policy.open-cluster-management.io/controls: CM-2 Baseline Configuration
    policy.open-cluster-management.io/standards: NIST SP 800-53
    policy.open-cluster-management.io/description: ''
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
  - objectDefinition:
      apiVersion: policy.open-cluster-management.io/v1
      kind: ConfigurationPolicy
      metadata: {{name: p}}
      spec:
        remediationAction: inform
        severity: low
        object-templates: [{{complianceType: musthave, objectDefinition: {CONFIG_MAP}}}]"
    );
    assert_eq!(rendered.of_kind("Policy"), [&yaml(&expected)]);
    rendered.assert_warnings(&[]);
}

#[test]
fn false_and_empty_values_override_the_defaults() {
    let rendered = Repository::with(&[]).render(
        "
policyDefaults:
  namespace: hub
  disabled: true
  copyPolicyMetadata: false
  policyLabels: {team: edge}
  dependencies: [{name: base}]
  hubTemplateOptions: {serviceAccountName: reader}
  evaluationInterval: {compliant: 1h, noncompliant: watch}
policies:
- {name: a, manifests: [{path: cm.yaml}]}
- name: b
  disabled: false
  copyPolicyMetadata: true
  policyLabels: {}
  dependencies:
  evaluationInterval: {compliant: ''}
  manifests: [{path: cm.yaml}]",
    );
    let each = |pointer| rendered.each("Policy", pointer);
    assert_eq!(each("/spec/disabled"), json!([true, false]));
    assert_eq!(each("/spec/copyPolicyMetadata"), json!([false, null]));
    assert_eq!(each("/metadata/labels/team"), json!(["edge", null]));
    assert_eq!(each("/spec/dependencies/0/namespace"), json!(["hub", null]));
    assert_eq!(each("/spec/hubTemplateOptions/serviceAccountName"), json!(["reader", "reader"]));
    assert_eq!(
        each("/spec/policy-templates/0/objectDefinition/spec/evaluationInterval"),
        yaml("[{compliant: 1h, noncompliant: watch}, {noncompliant: watch}]")
    );
}

#[test]
fn unconsolidated_manifests_have_their_own_options_and_numbered_names() {
    let rendered = Repository::with(&[]).policy(
        "consolidateManifests: false, ignorePending: true, namespaceSelector: {include: [web]}, manifests: [
          {path: cm.yaml},
          {path: cm.yaml, name: own, remediationAction: enforce, ignorePending: false, namespaceSelector: {include: []}},
          {path: cm.yaml, recordDiff: Log, objectSelector: {matchExpressions: [{key: k, operator: Exists}]}}]",
    );
    assert_eq!(rendered.templates(NAME), json!(["p", "own", "p2"]));
    assert_eq!(rendered.templates("/ignorePending"), json!([true, null, true]));
    assert_eq!(
        rendered.templates("/objectDefinition/spec/namespaceSelector"),
        yaml("[{include: [web]}, {}, {include: [web]}]")
    );
    let last = &rendered.templates("/objectDefinition/spec/object-templates/0")[2];
    assert_eq!(last["recordDiff"], "Log");
    assert_eq!(last["objectSelector"], yaml("matchExpressions: [{key: k, operator: Exists, values: []}]"));
    assert_eq!(rendered.each("Policy", "/spec/remediationAction"), json!([null]));
}

#[test]
fn raw_templates_and_policy_kinds_come_before_the_consolidated_objects() {
    let operator = "{apiVersion: policy.open-cluster-management.io/v1beta1, kind: OperatorPolicy,
      metadata: {name: op, namespace: gone}}";
    let rendered =
        Repository::with(&[("raw.yaml", "object-templates-raw: '{{ x }}'"), ("op.yaml", operator)]).policy(
            "remediationAction: InformOnly, manifests: [{path: cm.yaml}, {path: raw.yaml}, {path: op.yaml}]",
        );
    assert_eq!(rendered.templates("/objectDefinition/metadata"), yaml("[{name: p}, {name: op}, {name: p2}]"));
    assert_eq!(rendered.templates("/objectDefinition/spec/object-templates-raw")[0], "{{ x }}");
    assert_eq!(rendered.each("Policy", "/spec/remediationAction"), json!(["inform"]));
}

#[test]
fn ordering_makes_each_wait_for_the_one_before() {
    let rendered = Repository::with(&[]).render(
        "
policyDefaults: {namespace: hub, orderPolicies: true, orderManifests: true}
policies:
- {name: a, manifests: [{path: cm.yaml}, {path: cm.yaml}]}
- {name: b, manifests: [{path: cm.yaml}]}",
    );
    let common = "apiVersion: policy.open-cluster-management.io/v1, compliance: Compliant, name: a";
    assert_eq!(
        rendered.each("Policy", "/spec/dependencies"),
        yaml(&format!("[null, [{{{common}, kind: Policy, namespace: hub}}]]"))
    );
    assert_eq!(
        rendered.templates("/extraDependencies"),
        yaml(&format!("[null, [{{{common}, kind: ConfigurationPolicy}}]]"))
    );
}

#[test]
fn constraints_and_kyverno_policies_are_watched_for_violations() {
    let kyverno =
        "{apiVersion: policies.kyverno.io/v1, kind: NamespacedMutatingPolicy, metadata: {name: tag}}";
    let repository = Repository::with(&[("gk.yaml", CONSTRAINT), ("ky.yaml", kyverno)]);
    let rendered = repository.policy("manifests: [{path: ky.yaml}, {path: gk.yaml}]");
    assert_eq!(
        rendered.templates(NAME),
        json!(["p", "inform-kyverno-tag", "inform-gatekeeper-audit-own", "inform-gatekeeper-admission-own"])
    );
    assert_eq!(
        rendered.templates("/objectDefinition/spec/object-templates/0/objectDefinition/kind"),
        json!(["NamespacedMutatingPolicy", "ClusterPolicyReport", "Owner", "Event"])
    );
    let quiet = repository.policy("informKyvernoPolicies: false, manifests: [{path: ky.yaml}]");
    assert_eq!(quiet.templates(NAME), json!(["p"]));
}

#[test]
fn a_constraint_that_is_not_watched_is_a_template_itself() {
    let rendered = Repository::with(&[("gk.yaml", CONSTRAINT)]).policy(
        "informGatekeeperPolicies: false, severity: high, gatekeeperEnforcementAction: warn, manifests: [{path: gk.yaml}]",
    );
    assert_eq!(rendered.templates("/objectDefinition/spec"), json!([{ "enforcementAction": "warn" }]));
    assert_eq!(
        rendered.templates("/objectDefinition/metadata/annotations"),
        json!([{ "policy.open-cluster-management.io/severity": "high" }])
    );
}

#[test]
fn what_upstream_silently_changes_or_ignores_is_a_warning() {
    let rendered = Repository::with(&[]).policy(
        "severity: hihg, disabled: yes, policyLabels: {release: 4.20},
         manifests: [{path: cm.yaml, name: first}, {path: cm.yaml, name: second}]",
    );
    rendered.assert_warnings(&[
        "did you mean `high`?",
        "`4.20` is read as `4.2`",
        "`disabled: yes` is ignored",
        "`second` is ignored",
    ]);
    assert_eq!(rendered.each("Policy", "/metadata/labels/release"), json!(["4.2"]));
    assert_eq!(rendered.each("Policy", "/spec/disabled"), json!([false]));
    assert_eq!(rendered.templates(NAME), json!(["first"]));
}

#[test]
fn a_block_of_text_loses_a_leading_line_break_as_upstream() {
    let object =
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {block: "\n\nx", quoted: "\nx "}}"#;
    let patched = r#"{path: cm.yaml, patches: [{data: {a: "\nx"}}]}"#;
    let rendered =
        Repository::with(&[("a.yaml", object)]).policy(&format!("manifests: [{{path: a.yaml}}, {patched}]"));
    assert_eq!(rendered.wrapped("/data"), json!([{ "block": "\nx", "quoted": "\nx " }, { "a": "x" }]));
}
