//! Whether a CRD's new definition could break the objects that are stored under the old one, or their clients.

use std::collections::BTreeSet;

use drover_manifest::{printable, some_of};
use serde_json::Value;

use crate::json::{items, name, text, texts};

const MINIMUMS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const MAXIMUMS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

/// The keywords in which no change is known to be safe. All others are prose, or the API server drops them.
const FIXED: [&str; 22] = [
    "type",
    "default",
    "format",
    "pattern",
    "nullable",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "additionalProperties",
    "items",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-validations",
];

/// The characters of a value that a finding shows.
const LONGEST_VALUE: usize = 80;

/// Each change from the `live` CRD that is not known to be safe, by OLM v1's rules.
pub fn unsafe_changes(live: &Value, wanted: &Value) -> Vec<String> {
    let mut findings = Vec::new();
    let (before, after) = (&live["spec"]["scope"], &wanted["spec"]["scope"]);
    if before != after {
        findings.push(format!("its scope changes from {} to {}", shown(before), shown(after)));
    }
    for stored in texts(&live["status"]["storedVersions"]) {
        if versions(wanted).iter().all(|version| version["name"] != stored) {
            findings.push(format!(
                "the version {} is removed, and objects may be stored in it",
                printable(stored)
            ));
        }
    }
    for old in versions(live) {
        if let Some(new) = versions(wanted).iter().find(|new| new["name"] == old["name"]) {
            findings.extend(between(old, new, &printable(text(&old["name"]))));
        }
    }
    // With no conversion, the same stored object is read through every served version.
    if wanted["spec"]["conversion"]["strategy"] != "Webhook" {
        let known = BTreeSet::from_iter(among_served(live));
        findings.extend(among_served(wanted).into_iter().filter(|finding| !known.contains(finding)));
    }
    findings.into_iter().map(|finding| format!("CRD {}: {finding}", printable(name(wanted)))).collect()
}

fn versions(crd: &Value) -> &[Value] {
    items(&crd["spec"]["versions"])
}

fn among_served(crd: &Value) -> Vec<String> {
    let mut served = Vec::from_iter(versions(crd).iter().filter(|version| version["served"] == true));
    served.sort_by_key(|version| maturity(text(&version["name"])));
    let mut findings = Vec::new();
    for (index, old) in served.iter().enumerate() {
        for new in &served[index + 1..] {
            findings.extend(between(
                old,
                new,
                &printable(&format!("{} to {}", text(&old["name"]), text(&new["name"]))),
            ));
        }
    }
    findings
}

/// Kubernetes' order: any other name, then alpha, beta and stable, each by its numbers.
fn maturity(version: &str) -> Option<(usize, u32, u32)> {
    let rest = version.strip_prefix('v')?;
    let mut stages = ["alpha", "beta"].into_iter().enumerate();
    let (stage, (major, minor)) =
        stages.find_map(|(stage, word)| Some((stage, rest.split_once(word)?))).unwrap_or((2, (rest, "0")));
    Some((stage, major.parse().ok()?, minor.parse().ok()?))
}

fn between(old: &Value, new: &Value, versions: &str) -> Vec<String> {
    let mut findings = Vec::new();
    let mut pending =
        vec![(String::new(), &old["schema"]["openAPIV3Schema"], &new["schema"]["openAPIV3Schema"])];
    while let Some((path, old, new)) = pending.pop() {
        let place = if path.is_empty() { "the root".to_owned() } else { printable(&path) };
        if old.is_object() && !new.is_object() {
            findings.push(format!("{versions}: {place} is removed"));
            continue;
        }
        findings.extend(changes(old, new).into_iter().map(|change| format!("{versions}: {place} {change}")));
        for (key, field) in old["properties"].as_object().into_iter().flatten().rev() {
            pending.push((format!("{path}.{key}"), field, &new["properties"][key]));
        }
        for (keyword, step) in [("items", "[*]"), ("additionalProperties", ".*")] {
            pending.extend(
                old[keyword].is_object().then(|| (format!("{path}{step}"), &old[keyword], &new[keyword])),
            );
        }
    }
    findings
}

/// Those in one schema's own keywords.
fn changes(old: &Value, new: &Value) -> Vec<String> {
    let mut changes = Vec::new();
    let lacking = |keyword: &str, from: &Value, to: &Value| {
        let kept = Vec::from_iter(items(&to[keyword]).iter().map(normal));
        some_of(items(&from[keyword]).iter().filter(|each| !kept.contains(&normal(each))).map(shown), 10)
    };
    let (required, dropped) = (lacking("required", new, old), lacking("enum", old, new));
    changes.extend((!required.is_empty()).then(|| format!("now requires {required}")));
    changes.extend((!dropped.is_empty()).then(|| format!("no longer lists {dropped} in its enum")));
    if items(&old["enum"]).is_empty() && !items(&new["enum"]).is_empty() {
        changes.push("gets an enum".to_owned());
    }
    let is_tighter = |keyword: &str, sign: f64| match (old[keyword].as_f64(), new[keyword].as_f64()) {
        (Some(old), Some(new)) => sign * new > sign * old,
        (old, new) => old.is_none() && new.is_some(),
    };
    let differs = |keyword: &str| match (keyword, &old[keyword], &new[keyword]) {
        // These are walked into.
        ("items" | "additionalProperties", Value::Object(_), _) => false,
        ("default" | "additionalProperties", old, new) if old.is_null() != new.is_null() => true,
        (_, old, new) => normal(old) != normal(new),
    };
    let changed = (MINIMUMS.into_iter().filter(|keyword| is_tighter(keyword, 1.0)))
        .chain(MAXIMUMS.into_iter().filter(|keyword| is_tighter(keyword, -1.0)))
        .chain(FIXED.into_iter().filter(|keyword| differs(keyword)));
    changes.extend(changed.map(|keyword| {
        format!("changes {keyword} from {} to {}", shown(&old[keyword]), shown(&new[keyword]))
    }));
    changes
}

/// The API server leaves out what is false or empty, and may write 1.0 as 1.
fn normal(value: &Value) -> Value {
    match value {
        Value::Bool(false) => Value::Null,
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(normal).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), normal(field)))
            .filter(|(_, field)| !field.is_null())
            .collect(),
        other => other.clone(),
    }
}

fn shown(value: &Value) -> String {
    let whole = if value.is_null() { "nothing".to_owned() } else { value.to_string() };
    let start = String::from_iter(whole.chars().take(LONGEST_VALUE));
    if start.len() < whole.len() { format!("{start}...") } else { start }
}
