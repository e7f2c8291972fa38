//! Merges configs as the Machine Config Operator does.

use std::collections::{HashMap, HashSet};

use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Map, Value, json};

use crate::layout::{self, Claim, Kind};
use crate::normalise::prune;
use crate::schema::{CONFIG, Field, Identity, Shape, items, items_mut};
use crate::{Config, LATEST_VERSION};

/// The outcome of a merge.
#[derive(Debug)]
pub struct Merged {
    /// The result, unless the configs contradict each other.
    pub config: Option<Config>,
    /// Overrides as warnings and contradictions as errors, each with the index of the config it is in.
    pub findings: Vec<(usize, Finding)>,
}

/// Merges named configs, later ones winning field by field.
pub fn merge(configs: &[(&str, &Config)]) -> Merged {
    let mut value = json!({"ignition": {"version": LATEST_VERSION}});
    for (_, config) in configs {
        merge_value(&mut value, &config.value, &CONFIG);
    }
    for file in items_mut(&mut value, "/storage/files") {
        if file["overwrite"].is_null() && file["contents"]["source"].is_string() {
            file["overwrite"] = true.into();
        }
    }
    prune(&mut value);
    let claims = layout::claims(&value, &FieldPath::default());
    let findings = cross_check(configs, &value, &claims);
    let is_valid = !findings.iter().any(|(_, finding)| finding.is_error());
    Merged { config: is_valid.then_some(Config { value, claims }), findings }
}

fn merge_value(earlier: &mut Value, later: &Value, shape: &Shape) {
    let (Shape::Object(known), Some(fields), Some(overrides)) =
        (shape, earlier.as_object_mut(), later.as_object())
    else {
        return earlier.clone_from(later);
    };
    forget_replaced(fields, overrides);
    for field in *known {
        match (&field.shape, overrides.get(field.name)) {
            (Shape::List(item, identity), _) => {
                let displaced = displaced_keys(field, known, later);
                let list = fields.remove(field.name).unwrap_or_default();
                fields.insert(
                    field.name.to_owned(),
                    merge_list(list, &later[field.name], item, *identity, &displaced),
                );
            }
            (shape, Some(value)) => {
                merge_value(fields.entry(field.name).or_insert(Value::Null), value, shape)
            }
            (_, None) => {}
        }
    }
}

/// What described an earlier source or owner does not describe the one that replaces it.
fn forget_replaced(fields: &mut Map<String, Value>, overrides: &Map<String, Value>) {
    if overrides.get("source").is_some_and(|source| fields.get("source") != Some(source)) {
        fields.remove("compression");
        fields.remove("verification");
    }
    for owner in ["user", "group"].into_iter().filter(|owner| overrides.contains_key(*owner)) {
        fields.remove(owner);
    }
}

/// The keys that `later` puts in the other lists of this list's space.
fn displaced_keys(list: &Field, siblings: &[Field], later: &Value) -> HashSet<String> {
    let mut keys = HashSet::new();
    for sibling in siblings.iter().filter(|sibling| sibling.space == list.space && sibling.name != list.name)
    {
        if let Shape::List(_, identity) = sibling.shape {
            keys.extend(items(&later[sibling.name]).filter_map(|item| identity.of(item)));
        }
    }
    keys
}

fn merge_list(
    earlier: Value,
    later: &Value,
    shape: &Shape,
    identity: Identity,
    displaced: &HashSet<String>,
) -> Value {
    let mut list = if let Value::Array(list) = earlier { list } else { Vec::new() };
    list.retain(|item| !identity.of(item).is_some_and(|key| displaced.contains(&key)));
    let positions: HashMap<_, _> =
        list.iter().zip(0..).filter_map(|(item, at)| Some((identity.of(item)?, at))).collect();
    for item in items(later) {
        match identity.of(item).and_then(|key| positions.get(&key).copied()) {
            Some(position) => merge_value(&mut list[position], item, shape),
            None => list.push(item.clone()),
        }
    }
    list.into()
}

/// What only shows when configs meet: overrides, clashing paths, and files left with no contents.
fn cross_check(configs: &[(&str, &Config)], merged: &Value, claims: &[Claim]) -> Vec<(usize, Finding)> {
    let mut findings = Vec::new();
    let mut origins: HashMap<(bool, &str), (usize, &Claim)> = HashMap::new();
    for (index, (_, config)) in configs.iter().enumerate() {
        for claim in &config.claims {
            let earlier = origins.insert((claim.is_systemd(), &claim.path), (index, claim));
            if let Some((earlier, old)) = earlier.filter(|(earlier, _)| *earlier != index) {
                let what = if old.kind == claim.kind { "the one".to_owned() } else { old.to_string() };
                let message = format!("{claim} overrides {what} in {}", printable(configs[earlier].0));
                findings.push((index, Finding::warning(claim.field.clone(), message)));
            }
        }
    }
    let origin = |claim: &Claim| origins.get(&(claim.is_systemd(), claim.path.as_str())).copied();
    for conflict in layout::conflicts(claims) {
        let Some((outer, inner)) = origin(conflict.outer).zip(origin(conflict.inner)) else { continue };
        let ((other, _), (index, blamed)) = if outer.0 > inner.0 { (inner, outer) } else { (outer, inner) };
        let mut finding = conflict.finding(blamed);
        finding.message += &format!(" (see also {})", printable(configs[other].0));
        findings.push((index, finding));
    }
    let files =
        claims.iter().filter(|claim| claim.kind == Kind::File).zip(items(&merged["storage"]["files"]));
    for (claim, file) in files {
        findings.extend(origin(claim).and_then(|(index, claim)| Some((index, contents_fault(claim, file)?))));
    }
    findings
}

fn contents_fault(claim: &Claim, file: &Value) -> Option<Finding> {
    let field = claim.field.clone();
    let is_remote = |part: &Value| {
        part["source"].as_str().is_some_and(|url| !url.is_empty() && !url.starts_with("data:"))
    };
    if is_remote(&file["contents"]) || items(&file["append"]).any(is_remote) {
        let message = format!("{claim} has a remote source, which a running node will refuse");
        Some(Finding::warning(field, message).help("put the contents in a `data:` URL"))
    } else if file["contents"]["source"].is_string() {
        None
    } else if file["append"].is_array() {
        let message = format!(
            "{claim} has `append` but no `contents`, so what it holds would differ from node to node"
        );
        Some(Finding::error(field, message).help("give the whole file in `contents.source`"))
    } else {
        let message = format!("{claim} has no `contents.source`, so it will be empty");
        Some(Finding::warning(field, message).help("if that is meant, say so with `source: \"data:,\"`"))
    }
}
