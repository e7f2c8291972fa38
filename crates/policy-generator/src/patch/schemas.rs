//! The OpenAPI schemas that a patch is applied under. They say which lists merge by key.
//!
//! Upstream runs all of a generator's patches in one process, where kustomize never forgets a schema, and
//! loads Kubernetes' own only if it is needed before any other is named. So each manifest's result depends on
//! those before it, and repositories rely on that.

use std::sync::Arc;

use drover_generator::{Context, shown};
use drover_manifest::{Diagnostics, Dialect, FieldPath, Finding, Manifest, printable, read_documents};
use serde_json::{Value, json};

use crate::identity;
use crate::paths::{Reach, locate, unreadable};
use crate::report::Report;
use crate::sources::{Form, Group};

/// Where a definition lists the kinds that it describes.
const KINDS: &str = "x-kubernetes-group-version-kind";

#[derive(Clone, Default)]
pub(super) struct Schemas {
    has_built_in: bool,
    /// All that have been named so far as one schema, and its JSON.
    named: Option<Arc<(Value, String)>>,
}

impl Schemas {
    /// Takes in what the next manifest loads. `None` once a fault is reported.
    pub fn advance(
        &mut self,
        group: &Group<'_>,
        context: &Context<'_>,
        report: &mut Report<'_>,
    ) -> Option<()> {
        let entry = group.entry;
        let is_patched = !entry.patches.is_empty();
        if self.named.is_none()
            && (group.form == Form::Kustomization || (is_patched && entry.openapi.is_none()))
        {
            self.has_built_in = true;
        }
        let Some(written) = &entry.openapi else { return Some(()) };
        let path = locate(written, Reach::Below, context, report)?;
        if !is_patched {
            return Some(());
        }
        let bytes =
            context.files.read(&path).map_err(|error| report.add(unreadable(written, &error))).ok()?;
        let mut faults = Diagnostics::default();
        let schema = read_documents(&shown(&path), &bytes, Dialect::Kubectl, &mut faults).into_iter().next();
        if faults.error_count() > 0 {
            report.extend(faults);
            return None;
        }
        let mut schema = schema.map_or_else(|| json!({}), Manifest::into_value);
        if !schema.is_object() {
            let message = format!("`{}` is not an OpenAPI schema", printable(&written.text));
            report.add(
                Finding::error(written.at.clone(), message).help("it must be a mapping with `definitions`"),
            );
            return None;
        }
        if let Some(earlier) = &self.named {
            inherit(&mut schema, &earlier.0);
        }
        let text = schema.to_string();
        self.named = Some(Arc::new((schema, text)));
        Some(())
    }

    /// The named schemas as one file.
    pub fn named(&self) -> Option<&str> {
        self.named.as_ref().map(|named| named.1.as_str())
    }

    /// Whether Kubernetes' schema must be loaded beside the named ones. It takes longer than all the rest.
    pub fn needs_both(&self, objects: &[Value], patches: &[Value]) -> bool {
        let Some(named) = self.named().filter(|_| self.has_built_in) else { return false };
        named.contains("definitions/io.k8s.") || objects.iter().chain(patches).any(holds_built_in)
    }

    /// False only if no schema can describe this mapping.
    pub fn may_describe(&self, mapping: &Value) -> bool {
        let [api_version, kind, _] = identity(mapping);
        !kind.is_empty()
            && (is_built_in(api_version) || self.named().is_some_and(|named| named.contains(kind)))
    }

    /// Warns if another manifest's `openapi` makes this patch replace lists that would otherwise merge.
    pub fn check_lists(&self, patch: &Value, at: &FieldPath, report: &mut Report<'_>) {
        let [api_version, kind, _] = identity(patch);
        let is_displaced = !self.has_built_in && self.named().is_some_and(|named| !named.contains(kind));
        if is_displaced && is_built_in(api_version) && holds_list(patch) {
            let message =
                "this patch replaces whole lists: an earlier `openapi` has displaced Kubernetes' schema";
            let help = "to merge them, put this manifest before the first that has `openapi`";
            report.add(Finding::warning(at.clone(), message).help(help));
        }
    }
}

/// Adds what `schema` does not redefine of an earlier one.
fn inherit(schema: &mut Value, earlier: &Value) {
    let definitions = schema["definitions"].as_object().into_iter().flat_map(|all| all.values());
    let redefined: Vec<_> =
        definitions.filter_map(|each| each[KINDS].as_array()).flatten().cloned().collect();
    for section in ["definitions", "paths"] {
        for (name, item) in earlier[section].as_object().into_iter().flatten() {
            let mut item = item.clone();
            if let Some(kinds) = item.get_mut(KINDS).and_then(Value::as_array_mut) {
                kinds.retain(|kind| !redefined.contains(kind));
            }
            if schema[section].is_null() {
                schema[section] = json!({});
            }
            schema[section].as_object_mut().map(|items| items.entry(name).or_insert(item));
        }
    }
}

/// Whether kustomize may have a schema of its own for this group.
fn is_built_in(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    !api_version.is_empty() && (!group.contains('.') || group.ends_with(".k8s.io"))
}

/// kustomize also finds a schema for an object that is inside another.
fn holds_built_in(value: &Value) -> bool {
    let [api_version, ..] = identity(value);
    is_built_in(api_version)
        || value.as_object().is_some_and(|fields| fields.values().any(holds_built_in))
        || value.as_array().is_some_and(|items| items.iter().any(holds_built_in))
}

fn holds_list(value: &Value) -> bool {
    value.is_array() || value.as_object().is_some_and(|fields| fields.values().any(holds_list))
}
