//! Turns a PolicyGenerator into policies, policy sets, placements and bindings.
//!
//! `config` reads the generator and applies its defaults, `sources` reads the objects that it names, `patch`
//! changes them, and `policy` and `placement` write the result. Each step goes on after a fault, so that one
//! run reports them all.

mod config;
mod expanders;
mod patch;
mod paths;
mod placement;
mod policy;
mod report;
mod rewrite;
mod sources;
mod templates;

use drover_generator::Context;
use drover_manifest::{Diagnostics, Manifest};
use serde_json::Value;

use crate::config::Config;
use crate::report::Report;

const POLICY_GROUP: &str = "policy.open-cluster-management.io";
const POLICY_API_VERSION: &str = "policy.open-cluster-management.io/v1";

/// The objects of one PolicyGenerator, which was read with `Dialect::Kustomize`. None if it has an error.
pub fn generate(manifest: &Manifest, context: &Context<'_>, diagnostics: &mut Diagnostics) -> Vec<Value> {
    let mut report = Report::new(manifest);
    let config = Config::read(manifest, &mut report);

    let entries: Vec<_> = config.policies.iter().flat_map(|policy| &policy.entries).collect();
    let groups = sources::read_all(&entries, context, &mut report);
    let mut groups = patch::apply_all(groups, context, &mut report).into_iter();

    let mut objects = Vec::new();
    for policy in &config.policies {
        let own = groups.by_ref().take(policy.entries.len()).collect();
        objects.push(policy::build(policy, &config.namespace, own, &mut report));
    }
    objects.extend(config.sets.iter().map(|set| policy::build_set(set, &config.namespace)));
    objects.extend(placement::build(&config, context, &mut report));

    let found = report.finish();
    if found.error_count() > 0 {
        objects.clear();
    }
    objects.iter_mut().for_each(rewrite::drop_leading_breaks);
    diagnostics.extend(found);
    objects
}

/// The text at a JSON pointer, or empty text if anything else is there.
fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// An object's `apiVersion`, `kind` and name.
fn identity(object: &Value) -> [&str; 3] {
    ["/apiVersion", "/kind", "/metadata/name"].map(|pointer| text_at(object, pointer))
}

/// A name for the first of its kind, and the name with a number for each later one.
fn numbered(name: &str, count: usize) -> String {
    if count > 1 { format!("{name}{count}") } else { name.to_owned() }
}
