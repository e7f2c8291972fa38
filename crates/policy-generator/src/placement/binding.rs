//! Binds policies and policy sets to their placements.

use std::collections::{BTreeMap, HashSet};

use drover_manifest::{Finding, printable};
use serde_json::{Value, json};

use super::Kind;
use crate::config::{Config, Placed};
use crate::report::Report;
use crate::{POLICY_API_VERSION, POLICY_GROUP, numbered};

/// A policy or a policy set.
pub(super) struct Subject<'a> {
    pub is_set: bool,
    pub name: &'a Placed,
}

/// One binding for each placement, in the order of the placements' names.
pub(super) fn build(
    placements: &BTreeMap<String, Vec<Subject<'_>>>,
    kind: Kind,
    config: &Config,
    report: &mut Report<'_>,
) -> Vec<Value> {
    let mut bindings = Vec::new();
    let mut names = HashSet::new();
    let mut default_uses = 0;
    for (placement, subjects) in placements {
        let (name, at) = match (subjects.as_slice(), &config.binding_name) {
            ([Subject { is_set: false, name }], _) => (format!("binding-{}", name.text), &name.at),
            (_, Some(default)) => {
                default_uses += 1;
                (numbered(&default.text, default_uses), &default.at)
            }
            ([.., last], None) => {
                let reason = if subjects.len() > 1 { "is shared" } else { "is a policy set's" };
                let message =
                    format!("the placement `{}` {reason}, so its binding needs a name", printable(placement));
                report.add(
                    Finding::error(last.name.at.clone(), message).help("set `placementBindingDefaults.name`"),
                );
                continue;
            }
            ([], None) => continue,
        };
        if !names.insert(name.clone()) {
            let message = format!("two bindings would be named `{}`", printable(&name));
            report.add(Finding::error(at.clone(), message).help("change `placementBindingDefaults.name`"));
        }
        let subjects = subjects.iter().map(|subject| {
            let kind = if subject.is_set { "PolicySet" } else { "Policy" };
            json!({ "apiGroup": POLICY_GROUP, "kind": kind, "name": subject.name.text })
        });
        bindings.push(json!({
            "apiVersion": POLICY_API_VERSION,
            "kind": "PlacementBinding",
            "metadata": { "name": name, "namespace": config.namespace },
            "placementRef": { "apiGroup": kind.group(), "kind": kind.name(), "name": placement },
            "subjects": subjects.collect::<Value>(),
        }));
    }
    bindings
}
