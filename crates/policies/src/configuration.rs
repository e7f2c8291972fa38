//! A ConfigurationPolicy: what it asks for, in which namespaces, and how often.

mod merge;
#[cfg(test)]
mod tests;
mod veil;
mod wish;

use std::time::Duration;

use drover_api::policy::{ConfigurationPolicySpec, NamespaceSelector, ObjectTemplate};
use drover_plan::{items, labels, text};
use glob::Pattern;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::veil::Veil;
pub(crate) use self::wish::{Finding, Step, Wish, pending_install_plan};
use crate::compliance::{Compliance, disables_templates};
use crate::template::{Document, WITHHELD, from_yaml};
use crate::{replica, selection};

const OBJECT_FIELDS: [&str; 2] = ["object-templates", "object-templates-raw"];

/// Where a policy sets no interval, or asks for a watch.
const USUAL_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// In effect never, and far from overflowing a clock.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A ConfigurationPolicy whose hub templates are resolved.
#[derive(Debug)]
pub(crate) struct Rule {
    pub spec: ConfigurationPolicySpec,
    pub is_enforced: bool,
    pub has_templates: bool,
    pub is_sensitive: bool,
    /// While the cluster complies, and otherwise.
    intervals: [Duration; 2],
}

impl Rule {
    /// `action` is the Policy's, which overrides the rule's own.
    pub fn read(definition: &Document, action: &str) -> Result<Self, String> {
        let spec: ConfigurationPolicySpec =
            typed(&definition.value["spec"], "spec", definition.is_sensitive)?;
        if !spec.object_templates.is_empty() && !spec.object_templates_raw.is_empty() {
            return Err("it has both object-templates and object-templates-raw".to_owned());
        }
        // It would otherwise ask for nothing, and every cluster would comply.
        let mut keys = definition.value["spec"].as_object().into_iter().flatten().map(|(key, _)| key);
        let is_slip = |key: &&String| {
            key.to_lowercase().starts_with("object") && !OBJECT_FIELDS.contains(&key.as_str())
        };
        if let Some(key) = keys.find(is_slip) {
            return Err(format!(
                "spec has no field {}; write object-templates",
                drover_manifest::printable(key)
            ));
        }
        let own = spec.remediation_action.as_str();
        let action = if action.is_empty() || own.eq_ignore_ascii_case("informonly") { own } else { action };
        let given = spec.evaluation_interval.clone().unwrap_or_default();
        Ok(Self {
            is_enforced: replica::enforces(action),
            has_templates: !disables_templates(&definition.value["metadata"]["annotations"]),
            is_sensitive: definition.is_sensitive,
            intervals: [interval(&given.compliant)?, interval(&given.noncompliant)?],
            spec,
        })
    }

    /// How long a verdict stands.
    pub fn interval(&self, compliance: Option<Compliance>) -> Duration {
        self.intervals[usize::from(compliance != Some(Compliance::Compliant))]
    }
}

fn interval(given: &str) -> Result<Duration, String> {
    match given {
        "" | "watch" => Ok(USUAL_INTERVAL),
        "never" => Ok(LONGEST_INTERVAL),
        _ => (given.parse::<SignedDuration>().ok())
            .and_then(|signed| Duration::try_from(signed).ok())
            .map(|interval| interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
            .ok_or_else(|| {
                "an evaluationInterval must be like 10s or 1h30m, or be `watch` or `never`".to_owned()
            }),
    }
}

/// serde's message quotes the value that it refuses.
fn typed<'a, T: Deserialize<'a>>(value: &'a Value, place: &str, is_sensitive: bool) -> Result<T, String> {
    T::deserialize(value).map_err(|error| {
        let is_quoting = is_sensitive || crate::template::mentions(value, "Secret");
        let cause = error.to_string();
        let cause = if is_quoting && !cause.starts_with("missing field") { WITHHELD } else { &cause };
        format!("{place} is not of the right shape: {cause}")
    })
}

/// The objects in `object-templates-raw`, once its templates are resolved.
pub(crate) fn raw_templates(raw: &Document) -> Result<Vec<ObjectTemplate>, String> {
    const PLACE: &str = "object-templates-raw";
    match from_yaml(text(&raw.value)).map_err(|fault| format!("{PLACE}: {fault}"))? {
        Value::Null => Ok(Vec::new()),
        list => typed(&list, PLACE, raw.is_sensitive),
    }
}

/// What a rule asks for and drover does not do.
pub(crate) fn notices(definition: &Value) -> Vec<String> {
    let (spec, name) = (&definition["spec"], text(&definition["metadata"]["name"]));
    let recreates = |each: &Value| !["", "None"].contains(&text(&each["recreateOption"]));
    let ignored = [
        (
            text(&spec["pruneObjectBehavior"]).starts_with("Delete"),
            "pruneObjectBehavior is not acted on, so its objects outlive it",
        ),
        (
            items(&spec["object-templates"]).iter().any(recreates),
            "recreateOption is not acted on, so no object is deleted to change it",
        ),
        (spec.get("customMessage").is_some(), "customMessage is not acted on"),
    ];
    ignored.into_iter().filter(|(is_set, _)| *is_set).map(|(_, notice)| format!("{name}: {notice}")).collect()
}

/// The names of those among a cluster's namespaces that a selector picks. One with no terms picks none.
pub(crate) fn selected(selector: &NamespaceSelector, namespaces: &[Value]) -> Result<Vec<String>, String> {
    let has_labels = selector.match_labels.is_some() || selector.match_expressions.is_some();
    let by_labels =
        json!({"matchLabels": selector.match_labels, "matchExpressions": selector.match_expressions});
    let by_labels = selection::parse(&by_labels).ok_or("namespaceSelector.matchExpressions is not valid")?;
    let (include, exclude) = (patterns(&selector.include)?, patterns(&selector.exclude)?);
    let is_picked = |metadata: &&Value| {
        let is_among =
            |patterns: &[Pattern]| patterns.iter().any(|each| each.matches(text(&metadata["name"])));
        (is_among(&include) || (include.is_empty() && has_labels))
            && !is_among(&exclude)
            && selection::picks(&by_labels, &labels(&metadata["labels"]))
            && (metadata["deletionTimestamp"].is_null() || selector.terminating_inclusion != "Never")
    };
    let picked = namespaces.iter().map(|each| &each["metadata"]).filter(is_picked);
    Ok(picked.map(|metadata| text(&metadata["name"]).to_owned()).collect())
}

fn patterns(all: &[String]) -> Result<Vec<Pattern>, String> {
    // Go negates a class with `^`.
    let compile = |each: &String| {
        Pattern::new(&each.replace("[^", "[!"))
            .map_err(|error| format!("namespaceSelector has a bad pattern: {}", error.msg))
    };
    all.iter().map(compile).collect()
}
