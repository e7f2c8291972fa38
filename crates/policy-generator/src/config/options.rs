//! The options that pass from `policyDefaults` to a policy, and from there to each of its manifests.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::fields::{Fields, Placed};
use crate::POLICY_API_VERSION;

const COMPLIANCE_TYPES: &[&str] = &["musthave", "mustonlyhave", "mustnothave"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub remediation_action: String,
    pub severity: String,
    pub compliance_type: String,
    pub metadata_compliance_type: String,
    pub prune_object_behavior: String,
    pub record_diff: String,
    pub recreate_option: String,
    pub gatekeeper_enforcement_action: String,
    pub evaluation_interval: ByCompliance,
    pub custom_message: ByCompliance,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub extra_dependencies: Option<Vec<Value>>,
    pub ignore_pending: bool,
}

/// One text for when a policy is compliant, and one for when it is not. Each is inherited by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ByCompliance([Placed; 2]);

/// Inherited whole, unless any field is given, even an empty one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selector {
    labels: Option<BTreeMap<String, String>>,
    expressions: Option<Vec<Value>>,
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
}

impl Options {
    pub(super) fn built_in() -> Self {
        Self {
            remediation_action: "inform".to_owned(),
            severity: "low".to_owned(),
            compliance_type: "musthave".to_owned(),
            ..Self::default()
        }
    }

    /// These options, with those in `fields` laid over them. Each level has its own rule for `ignorePending`.
    pub(super) fn overlaid(
        &self,
        fields: &Fields<'_>,
        namespace: &str,
        ignore_pending: Option<bool>,
    ) -> Self {
        let choice = |key, choices, inherited: &String| {
            fields.choice(key, choices).unwrap_or_else(|| inherited.clone())
        };
        let remediations = &["inform", "enforce", "InformOnly"];
        let prunings = &["None", "DeleteIfCreated", "DeleteAll"];
        Self {
            remediation_action: choice("remediationAction", remediations, &self.remediation_action),
            severity: choice("severity", &["low", "medium", "high", "critical"], &self.severity),
            compliance_type: choice("complianceType", COMPLIANCE_TYPES, &self.compliance_type),
            metadata_compliance_type: choice(
                "metadataComplianceType",
                &["musthave", "mustonlyhave"],
                &self.metadata_compliance_type,
            ),
            prune_object_behavior: choice("pruneObjectBehavior", prunings, &self.prune_object_behavior),
            record_diff: choice("recordDiff", &["None", "Log", "InStatus"], &self.record_diff),
            recreate_option: choice(
                "recreateOption",
                &["None", "IfRequired", "Always"],
                &self.recreate_option,
            ),
            gatekeeper_enforcement_action: fields
                .text("gatekeeperEnforcementAction")
                .unwrap_or_else(|| self.gatekeeper_enforcement_action.clone()),
            evaluation_interval: fields
                .mapping("evaluationInterval", |own| self.evaluation_interval.overlaid(own)),
            custom_message: fields.mapping("customMessage", |own| self.custom_message.overlaid(own)),
            namespace_selector: fields
                .mapping("namespaceSelector", Selector::of_namespaces)
                .or(&self.namespace_selector),
            object_selector: fields.mapping("objectSelector", Selector::of_labels).or(&self.object_selector),
            extra_dependencies: dependencies(
                fields,
                "extraDependencies",
                namespace,
                &self.extra_dependencies,
            ),
            ignore_pending: ignore_pending.unwrap_or(self.ignore_pending),
        }
    }

    pub(super) fn check_intervals(&self, fields: &Fields<'_>) {
        self.evaluation_interval.0.iter().for_each(|interval| fields.check_interval(interval));
    }

    /// The fields that differ, of those that a ConfigurationPolicy has only once.
    pub(super) fn conflicts(&self, other: &Self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("evaluationInterval", self.evaluation_interval != other.evaluation_interval),
            ("customMessage", self.custom_message != other.custom_message),
            ("namespaceSelector", self.namespace_selector != other.namespace_selector),
            ("pruneObjectBehavior", self.prune_object_behavior != other.prune_object_behavior),
            ("remediationAction", self.remediation_action != other.remediation_action),
            ("severity", self.severity != other.severity),
            ("extraDependencies", self.extra_dependencies != other.extra_dependencies),
            ("ignorePending", self.ignore_pending != other.ignore_pending),
        ];
        fields.into_iter().filter_map(|(field, differs)| differs.then_some(field))
    }

    pub fn extra_dependencies(&self) -> &[Value] {
        self.extra_dependencies.as_deref().unwrap_or_default()
    }
}

/// A list of dependencies. Its key with no value clears the inherited list.
pub(super) fn dependencies(
    fields: &Fields<'_>,
    key: &'static str,
    namespace: &str,
    inherited: &Option<Vec<Value>>,
) -> Option<Vec<Value>> {
    let own = fields.list(key, |fields| {
        let kind = fields.text("kind").unwrap_or_else(|| "Policy".to_owned());
        let mut dependency = json!({
            "apiVersion": fields.text("apiVersion").as_deref().unwrap_or(POLICY_API_VERSION),
            "compliance": fields.text("compliance").as_deref().unwrap_or("Compliant"),
            "kind": kind,
            "name": fields.required("name").text,
        });
        if let Some(namespace) =
            fields.text("namespace").as_deref().or((kind == "Policy").then_some(namespace))
        {
            dependency["namespace"] = namespace.into();
        }
        dependency
    });
    if fields.has(key) { own } else { inherited.clone() }
}

impl ByCompliance {
    const KEYS: [&str; 2] = ["compliant", "noncompliant"];

    fn overlaid(&self, fields: &Fields<'_>) -> Self {
        let mut texts = self.clone();
        for (key, text) in Self::KEYS.into_iter().zip(&mut texts.0) {
            if let Some(own) = fields.text_or_empty(key) {
                *text = own;
            }
        }
        texts
    }

    pub fn to_value(&self) -> Option<Value> {
        let given = Self::KEYS.into_iter().zip(&self.0).filter(|(_, placed)| !placed.text.is_empty());
        let fields: Map<_, _> = given.map(|(key, placed)| (key.to_owned(), json!(placed.text))).collect();
        (!fields.is_empty()).then(|| fields.into())
    }
}

impl Selector {
    fn of_labels(fields: &Fields<'_>) -> Self {
        let expressions = fields.list("matchExpressions", |term| {
            json!({
                "key": term.text("key").unwrap_or_default(),
                "operator": term.text("operator").unwrap_or_default(),
                "values": term.texts("values").unwrap_or_default(),
            })
        });
        Self { labels: fields.text_map("matchLabels"), expressions, ..Self::default() }
    }

    fn of_namespaces(fields: &Fields<'_>) -> Self {
        Self { include: fields.texts("include"), exclude: fields.texts("exclude"), ..Self::of_labels(fields) }
    }

    fn or(self, inherited: &Self) -> Self {
        if self == Self::default() { inherited.clone() } else { self }
    }

    pub fn to_value(&self) -> Option<Value> {
        let names = |names: &Option<Vec<String>>| {
            names.as_ref().filter(|names| !names.is_empty()).map(|names| json!(names))
        };
        let fields = [
            ("matchLabels", self.labels.as_ref().map(|labels| json!(labels))),
            ("matchExpressions", self.expressions.clone().map(Value::from)),
            ("include", names(&self.include)),
            ("exclude", names(&self.exclude)),
        ];
        (*self != Self::default())
            .then(|| fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}
