//! Verdicts, what holds a rule back, and how verdicts add up in a status.

use std::sync::Arc;

use drover_api::policy::{
    BoundPlacement, ClusterCompliance, ComplianceEvent, Dependency, Policy, PolicySet, PolicySetStatus,
    PolicyStatus, PolicyTemplate, TemplateCompliance,
};
use drover_kubernetes::Id;
use drover_plan::text;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::replica::{self, GROUP};

/// Verdicts kept for each rule, as upstream keeps.
const HISTORY: usize = 10;

/// A rule may be about thousands of objects, and its history is stored ten deep.
const LONGEST_MESSAGE: usize = 4096;

/// Where it is an `Option`, `None` is "not known".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compliance {
    Compliant,
    Pending,
    NonCompliant,
}

use Compliance::{Compliant, NonCompliant, Pending};

impl Compliance {
    pub fn parse(text: &str) -> Option<Self> {
        [Compliant, Pending, NonCompliant].into_iter().find(|each| word(Some(*each)) == text)
    }
}

fn word(compliance: Option<Compliance>) -> String {
    compliance.map(|known| format!("{known:?}")).unwrap_or_default()
}

/// The worst of some verdicts. It is Compliant only if all are known to be.
fn worst(all: impl Iterator<Item = Option<Compliance>>) -> Option<Compliance> {
    let order = [Some(Compliant), None, Some(Pending), Some(NonCompliant)];
    all.max_by_key(|each| order.iter().position(|rank| rank == each)).flatten()
}

/// The verdict on one rule, on one cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub compliance: Option<Compliance>,
    pub message: String,
}

impl Verdict {
    pub fn unknown(cause: &str) -> Self {
        Self { compliance: None, message: format!("Unknown; it cannot be evaluated: {cause}") }
    }

    /// The rule itself is at fault.
    pub fn faulty(cause: &str) -> Self {
        Self { compliance: Some(NonCompliant), message: format!("NonCompliant; template-error; {cause}") }
    }

    /// From what was found of each object. Violations come first, so that they are never cut off.
    pub fn of(mut findings: Vec<Result<String, String>>) -> Self {
        findings.sort_by_key(Result::is_ok);
        let compliance = Some(if findings.iter().all(Result::is_ok) { Compliant } else { NonCompliant });
        let parts = findings.iter().map(|finding| match finding {
            Ok(text) => format!("; notification - {text}"),
            Err(text) => format!("; violation - {text}"),
        });
        Self { compliance, message: word(compliance) + &parts.collect::<String>() }
    }
}

/// The verdict on a rule that is not to be evaluated. `copies` are all the cluster's policies.
pub(crate) fn held_back(copy: &Policy, rule: &PolicyTemplate, copies: &[Arc<Policy>]) -> Option<Verdict> {
    let id = Id::of(&rule.object_definition);
    if !id.is(GROUP, "ConfigurationPolicy") {
        let version = text(&rule.object_definition["apiVersion"]);
        return Some(Verdict::faulty(&format!("drover does not evaluate the kind {} in {version}", id.kind)));
    }
    let all = copy.spec.dependencies.iter().chain(&rule.extra_dependencies);
    let unmet: Vec<_> = all.filter_map(|each| unmet(each, copies)).collect();
    let message = format!("Pending; it waits for {}", unmet.join(", and for "));
    (!unmet.is_empty()).then_some(Verdict { compliance: Some(Pending), message })
}

fn unmet(dependency: &Dependency, copies: &[Arc<Policy>]) -> Option<String> {
    let Dependency { kind, name, compliance, .. } = dependency;
    let found = match kind.as_str() {
        "Policy" => copies.iter().find(|copy| copy.name_any() == *name).map(|copy| replica::verdict(copy)),
        _ => copies.iter().find_map(|copy| {
            let place = copy.spec.policy_templates.iter().position(|rule| {
                rule.object_definition["kind"] == **kind
                    && rule.object_definition["metadata"]["name"] == **name
            })?;
            let current =
                copy.status.as_ref().filter(|status| status.observed_generation == copy.metadata.generation);
            let is_evaluated = kind == "ConfigurationPolicy";
            Some(
                current
                    .filter(|_| is_evaluated)
                    .and_then(|status| Compliance::parse(&status.details.get(place)?.compliant)),
            )
        }),
    };
    match found {
        Some(verdict) if word(verdict) == *compliance => None,
        Some(_) => Some(format!("{kind} {name} to be {compliance}")),
        None => Some(format!("{kind} {name}, which this cluster does not have")),
    }
}

/// The status of a copy, given a verdict for each of its rules.
pub(crate) fn copy_status(
    copy: &Policy,
    verdicts: &[Verdict],
    notices: Vec<String>,
    now: Timestamp,
) -> PolicyStatus {
    let (rules, before) = (&copy.spec.policy_templates, copy.status.clone().unwrap_or_default());
    let detail = |(place, (rule, verdict)): (usize, (&PolicyTemplate, &Verdict))| {
        let template_meta = Some(json!({"name": text(&rule.object_definition["metadata"]["name"])}));
        let earlier = before.details.get(place).filter(|each| each.template_meta == template_meta);
        let mut history = earlier.map(|each| each.history.clone()).unwrap_or_default();
        let message = shortened(&verdict.message);
        if history.first().is_none_or(|latest| latest.message != message) {
            history.insert(
                0,
                ComplianceEvent { last_timestamp: Some(Time(now)), message, ..ComplianceEvent::default() },
            );
            history.truncate(HISTORY);
        }
        TemplateCompliance {
            template_meta,
            compliant: word(verdict.compliance),
            history,
            ..TemplateCompliance::default()
        }
    };
    let counted = rules
        .iter()
        .zip(verdicts)
        .filter(|(rule, verdict)| !(rule.ignore_pending && verdict.compliance == Some(Pending)));
    PolicyStatus {
        compliant: word(worst(counted.map(|(_, verdict)| verdict.compliance).chain([Some(Compliant)]))),
        details: rules.iter().zip(verdicts).enumerate().map(detail).collect(),
        observed_generation: copy.metadata.generation,
        notices,
        ..PolicyStatus::default()
    }
}

fn shortened(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    format!("{kept}{}", if kept.len() < message.len() { " (and more)" } else { "" })
}

/// The status of an original, given the verdict of each of its clusters.
pub(crate) fn root_status(
    root: &Policy,
    placement: Vec<BoundPlacement>,
    verdicts: &[(&str, Option<Compliance>)],
) -> PolicyStatus {
    let entry = |(name, verdict): &(&str, Option<Compliance>)| ClusterCompliance {
        clustername: (*name).to_owned(),
        clusternamespace: (*name).to_owned(),
        compliant: word(*verdict),
        ..ClusterCompliance::default()
    };
    let unbound = placement.is_empty().then(|| "no PlacementBinding names it".to_owned());
    PolicyStatus {
        compliant: word(worst(verdicts.iter().map(|(_, verdict)| *verdict))),
        placement,
        status: verdicts.iter().map(entry).collect(),
        notices: replica::obstacle(root).into_iter().chain(unbound).collect(),
        ..PolicyStatus::default()
    }
}

/// The status of a set. `member` finds a Policy in the set's namespace.
pub(crate) fn set_status(
    set: &PolicySet,
    placement: Vec<BoundPlacement>,
    member: impl Fn(&str) -> Option<Arc<Policy>>,
) -> PolicySetStatus {
    let (mut verdicts, mut remarks) = (Vec::new(), Vec::new());
    for name in &set.spec.policies {
        let found = member(name);
        let verdict = found.as_ref().and_then(|policy| Compliance::parse(&policy.status.as_ref()?.compliant));
        let remark = match found {
            Some(policy) if policy.spec.disabled => Some("is disabled"),
            found => {
                verdicts.push(verdict);
                found.map_or(Some("does not exist"), |_| verdict.is_none().then_some("has no verdict"))
            }
        };
        remarks.extend(remark.map(|remark| format!("{name} {remark}")));
    }
    let status_message = if remarks.is_empty() {
        "all its policies have a verdict".to_owned()
    } else {
        shortened(&remarks.join("; "))
    };
    PolicySetStatus {
        compliant: word(worst(verdicts.into_iter())),
        status_message,
        placement,
        ..PolicySetStatus::default()
    }
}

/// Whether an object's annotations say that it has no templates, whatever its text looks like.
pub(crate) fn disables_templates(annotations: &Value) -> bool {
    text(&annotations[format!("{GROUP}/disable-templates")]).eq_ignore_ascii_case("true")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{minute, object, policy, with};

    fn rule(kind: &str, more: Value) -> Value {
        let definition =
            json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": "r"}});
        with(json!({"objectDefinition": definition}), &more)
    }

    #[test]
    fn a_policy_is_compliant_only_if_every_cluster_is_known_to_be() {
        let yes = Some(Compliant);
        for (verdicts, expected) in [
            (vec![], ""),
            (vec![yes, yes], "Compliant"),
            (vec![yes, None], ""),
            (vec![None, Some(Pending), yes], "Pending"),
            (vec![Some(NonCompliant), Some(Pending), None], "NonCompliant"),
        ] {
            let verdicts: Vec<_> = verdicts.into_iter().map(|each| ("a", each)).collect();
            assert_eq!(root_status(&policy("p", json!({})), Vec::new(), &verdicts).compliant, expected);
        }
    }

    #[test]
    fn a_rule_waits_for_its_dependencies_and_an_unknown_kind_is_never_compliant() {
        let status = json!({"compliant": "Compliant", "observedGeneration": 1, "details": [{"compliant": "Compliant"}]});
        let other = policy(
            "ztp.a",
            json!({"spec": {"policy-templates": [rule("ConfigurationPolicy", json!({}))]}, "status": status}),
        );
        let on = |kind, name, compliance| json!({"extraDependencies": [{"apiVersion": "", "kind": kind, "name": name, "compliance": compliance}]});
        let ignoring = with(on("Policy", "absent", "Compliant"), &json!({"ignorePending": true}));
        for (kind, more, message, overall) in [
            ("ConfigurationPolicy", on("Policy", "ztp.a", "Compliant"), "Compliant", "Compliant"),
            ("ConfigurationPolicy", on("ConfigurationPolicy", "r", "Compliant"), "Compliant", "Compliant"),
            (
                "ConfigurationPolicy",
                on("Policy", "ztp.a", "NonCompliant"),
                "Policy ztp.a to be NonCompliant",
                "Pending",
            ),
            ("ConfigurationPolicy", ignoring.clone(), "which this cluster does not have", "Compliant"),
            ("OperatorPolicy", ignoring, "drover does not evaluate the kind OperatorPolicy", "NonCompliant"),
        ] {
            let copy = policy("ztp.p", json!({"spec": {"policy-templates": [rule(kind, more)]}}));
            let verdict = held_back(&copy, &copy.spec.policy_templates[0], std::slice::from_ref(&other));
            let verdict = verdict.unwrap_or(Verdict::of(Vec::new()));
            assert!(verdict.message.contains(message), "{verdict:?}");
            assert_eq!(copy_status(&copy, &[verdict], Vec::new(), minute(0)).compliant, overall);
        }
    }

    #[test]
    fn history_grows_only_when_the_verdict_changes_and_is_bounded() {
        let mut copy =
            Arc::unwrap_or_clone(policy("p", json!({"spec": {"policy-templates": [rule("x", json!({}))]}})));
        for turn in 0..30 {
            let verdict = Verdict::of(vec![Ok("é".repeat(9000)), Err(format!("{}", turn / 2))]);
            let status = Some(copy_status(&copy, &[verdict], Vec::new(), minute(turn)));
            assert_eq!(status == copy.status, turn % 2 == 1);
            copy.status = status;
        }
        let history = &copy.status.unwrap().details[0].history;
        assert_eq!(history.len(), HISTORY);
        assert!(
            history[0].message.starts_with("NonCompliant; violation - 14;")
                && history[0].message.len() < 4200
        );
    }

    #[test]
    fn a_set_leaves_out_disabled_members_but_not_missing_ones() {
        let member = |name: &str| match name {
            "good" => Some(policy(name, json!({"status": {"compliant": "Compliant"}}))),
            "off" => Some(policy(name, json!({"spec": {"disabled": true}}))),
            _ => None,
        };
        for (other, compliant, message) in
            [("off", "Compliant", "off is disabled"), ("gone", "", "gone does not exist")]
        {
            let status =
                set_status(&object("s", json!({"spec": {"policies": ["good", other]}})), Vec::new(), member);
            assert_eq!((status.compliant.as_str(), status.status_message.as_str()), (compliant, message));
        }
    }
}
