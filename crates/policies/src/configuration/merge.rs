//! What an object becomes when a policy is laid over it.
//!
//! Whatever already satisfies the policy keeps the cluster's own spelling and order. So an object that complies is
//! equal to its merged form, and needs no request.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_kubernetes::Id;
use drover_manifest::FieldPath;
use drover_plan::predict::quantity::billionths;
use serde_json::{Map, Value};

use crate::replica::LAST_APPLIED;

/// How much a policy says about an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// `musthave`
    AtLeast,
    /// `mustonlyhave`
    Exactly,
}

/// `live`, changed as little as `wanted` allows. Its status is left as it is.
pub(super) fn object(wanted: &Value, live: &Value, extent: Extent, metadata_extent: Extent) -> Value {
    let (id, mut merged) = (Id::of(live), live.as_object().cloned().unwrap_or_default());
    let mut wanted = wanted.as_object().cloned().unwrap_or_default();
    if id.is("", "Secret") {
        fold_string_data(&mut wanted);
    }
    let is_apart = |key: &str| ["apiVersion", "kind", "metadata", "status"].contains(&key);
    if extent == Extent::Exactly {
        let is_managed =
            |key: &str| id.is("", "ServiceAccount") && ["secrets", "imagePullSecrets"].contains(&key);
        merged.retain(|key, _| is_apart(key) || is_managed(key) || wanted.contains_key(key));
    }
    for (key, field) in wanted.iter().filter(|(key, field)| !is_apart(key) && !field.is_null()) {
        merged.insert(key.clone(), value(field, &live[key], extent));
    }
    let mut merged = Value::from(merged);
    for key in ["labels", "annotations"] {
        let (own, asked) =
            (&live["metadata"][key], wanted.get("metadata").map_or(&Value::Null, |all| &all[key]));
        if asked.is_null() || (own.is_null() && is_omitted(asked)) {
            continue;
        }
        let mut marks = value(asked, own, metadata_extent);
        let is_managed = |name: &str| {
            name == LAST_APPLIED || (id.is("", "Namespace") && name.starts_with("openshift.io/sa.scc."))
        };
        if let Some((marks, own)) = marks.as_object_mut().zip(own.as_object()) {
            for (name, kept) in own.iter().filter(|(name, _)| is_managed(name)) {
                marks.entry(name).or_insert_with(|| kept.clone());
            }
        }
        merged["metadata"][key] = marks;
    }
    merged
}

/// The API server stores `stringData` as `data`.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(plain) = secret.get("stringData").and_then(Value::as_object).cloned() else { return };
    let mut data = secret.get("data").and_then(Value::as_object).cloned().unwrap_or_default();
    data.extend(plain.into_iter().map(|(key, each)| (key, BASE64_STANDARD.encode(spelling(&each)).into())));
    secret.remove("stringData");
    secret.insert("data".to_owned(), data.into());
}

pub(super) fn value(wanted: &Value, live: &Value, extent: Extent) -> Value {
    match (wanted, live) {
        (Value::Object(wanted), Value::Object(own)) => {
            let mut merged = if extent == Extent::AtLeast { own.clone() } else { Map::new() };
            let asked = wanted.iter().filter(|(key, field)| !field.is_null() || own.contains_key(*key));
            merged.extend(asked.map(|(key, field)| (key.clone(), value(field, &live[key], extent))));
            merged.into()
        }
        (Value::Array(wanted), Value::Array(live)) => list(wanted, live, extent).into(),
        _ if !live.is_null() && satisfies(wanted, live, extent) => live.clone(),
        _ => wanted.clone(),
    }
}

/// If something must be added, the policy's items come first and in its order, as upstream has them.
fn list(wanted: &[Value], live: &[Value], extent: Extent) -> Vec<Value> {
    let partners = partners(wanted, live, extent);
    let merged = |(item, partner): (&Value, &Option<usize>)| {
        partner.map_or_else(|| item.clone(), |at| value(item, &live[at], extent))
    };
    let merged: Vec<_> = wanted.iter().zip(&partners).map(merged).collect();
    let asked_at = |at: usize| partners.iter().position(|partner| *partner == Some(at));
    let own = live.iter().enumerate().map(|(at, item)| (asked_at(at), item));
    if partners.iter().all(Option::is_some) {
        let kept = own.filter(|(asked, _)| asked.is_some() || extent == Extent::AtLeast);
        return kept.map(|(asked, item)| asked.map_or(item, |asked| &merged[asked]).clone()).collect();
    }
    let others = own.filter(|(asked, _)| asked.is_none() && extent == Extent::AtLeast);
    merged.into_iter().chain(others.map(|(_, item)| item.clone())).collect()
}

/// For each wanted item, the live one that satisfies it, or else that has its `name`. None serves two.
fn partners(wanted: &[Value], live: &[Value], extent: Extent) -> Vec<Option<usize>> {
    let mut partners = satisfying(wanted, live, extent);
    for (place, item) in wanted.iter().enumerate() {
        let name = item["name"].as_str().filter(|name| !name.is_empty() && partners[place].is_none());
        if let Some(name) = name {
            partners[place] =
                (0..live.len()).find(|at| live[*at]["name"] == name && !partners.contains(&Some(*at)));
        }
    }
    partners
}

fn satisfying(wanted: &[Value], live: &[Value], extent: Extent) -> Vec<Option<usize>> {
    let mut is_taken = vec![false; live.len()];
    let take = |item| {
        let found = (0..live.len()).find(|at| !is_taken[*at] && satisfies(item, &live[*at], extent))?;
        is_taken[found] = true;
        Some(found)
    };
    wanted.iter().map(take).collect()
}

/// Whether `live` is as `wanted` asks. The order of a list does not matter.
pub(super) fn satisfies(wanted: &Value, live: &Value, extent: Extent) -> bool {
    let may_have_more = extent == Extent::AtLeast;
    match (wanted, live) {
        (_, Value::Null) => is_omitted(wanted),
        (Value::Object(wanted), Value::Object(own)) => {
            wanted.iter().all(|(key, field)| satisfies(field, &live[key], extent))
                && (may_have_more || own.keys().all(|key| wanted.contains_key(key)))
        }
        (Value::Array(wanted), Value::Array(live)) => {
            (may_have_more || wanted.len() == live.len())
                && satisfying(wanted, live, extent).iter().all(Option::is_some)
        }
        (Value::Null, _) => live.is_object() && may_have_more,
        (Value::Object(_) | Value::Array(_), _) | (_, Value::Object(_) | Value::Array(_)) => false,
        (Value::Number(wanted), Value::Number(live)) if wanted.is_f64() || live.is_f64() => {
            wanted.as_f64() == live.as_f64()
        }
        _ => wanted == live || is_spelled_otherwise(&spelling(wanted), &spelling(live)),
    }
}

/// What an API server commonly leaves out of an object.
pub(super) fn is_omitted(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn spelling(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}

/// Only a unit makes text a quantity: the versions `4.1` and `4.10` are not the same.
fn is_spelled_otherwise(wanted: &str, live: &str) -> bool {
    let has_unit = |text: &str| text.ends_with(char::is_alphabetic);
    wanted == live
        || ((has_unit(wanted) || has_unit(live))
            && billionths(&wanted.into()).is_some_and(|amount| Some(amount) == billionths(&live.into())))
}

/// The fields at which two forms of a value differ, in more than the order of a list.
pub(super) fn differences(new: &Value, old: &Value, path: &FieldPath) -> Vec<FieldPath> {
    match (new, old) {
        _ if new == old => Vec::new(),
        (Value::Object(fields), Value::Object(others)) => {
            let keys = fields.keys().chain(others.keys().filter(|key| !fields.contains_key(*key)));
            keys.flat_map(|key| differences(&new[key], &old[key], &path.key(key))).collect()
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            let count = |all: &[Value], item: &Value| all.iter().filter(|each| *each == item).count();
            if new.iter().all(|item| count(new, item) == count(old, item)) {
                return Vec::new();
            }
            let pairs = new.iter().zip(old).enumerate();
            pairs.flat_map(|(at, (new, old))| differences(new, old, &path.index(at))).collect()
        }
        _ => vec![path.clone()],
    }
}
