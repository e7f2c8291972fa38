//! Hands patches to the real kustomize.

use drover_generator::Services;
use drover_manifest::emit::{self, Layout};
use drover_manifest::printable;
use serde_json::{Value, json};

use super::schemas::Schemas;

/// Characters of kustomize's error that are shown.
const LONGEST_CAUSE: usize = 400;

/// An object that is patched only to make kustomize load Kubernetes' schema. It is left out of the result.
const PRIMER: &str = r#"{"apiVersion": "drover.dev/v1alpha1", "kind": "Primer",
  "metadata": {"name": "primer", "annotations": {"config.kubernetes.io/local-config": "true"}}}"#;

/// The patched objects, in their order. The error is kustomize's text.
pub(super) fn apply(
    objects: &[Value],
    patches: &[Value],
    schemas: &Schemas,
    services: &dyn Services,
) -> Result<Vec<Value>, String> {
    // A patched value keeps the quoting of the one that it replaces, so the layout must be upstream's.
    let numbered = |prefix: &str, values: &[Value]| -> Vec<_> {
        let file =
            |(index, value)| (format!("{prefix}{index}.yaml"), emit::to_string(value, Layout::Generator));
        values.iter().enumerate().map(file).collect()
    };
    let (mut files, patch_files) = (numbered("object", objects), numbered("patch", patches));
    let mut kustomization = json!({
        "resources": files.iter().map(|(name, _)| name.as_str()).collect::<Value>(),
        "patches": patch_files.iter().map(|(name, _)| json!({ "path": name })).collect::<Value>(),
        "sortOptions": { "order": "fifo" },
    });
    files.extend(patch_files);
    if let Some(schema) = schemas.named() {
        files.push(("schema.json".to_owned(), schema.to_owned()));
        kustomization["openapi"] = json!({ "path": "schema.json" });
    }
    if schemas.needs_both(objects, patches) {
        kustomization = after_primer(kustomization, &mut files);
    }
    files.push(("kustomization.yaml".to_owned(), kustomization.to_string()));
    services.kustomize(&files.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect::<Vec<_>>())
}

/// Moves a kustomization to the second of two bases, of which the first loads Kubernetes' schema.
fn after_primer(mut kustomization: Value, files: &mut Vec<(String, String)>) -> Value {
    let order = kustomization["sortOptions"].take();
    files.push(("kustomization.yaml".to_owned(), kustomization.to_string()));
    files.iter_mut().for_each(|(name, _)| name.insert_str(0, "patched/"));
    let primer = json!({ "resources": ["primer.json"], "patches": [{ "path": "primer.json" }] });
    files.push(("primer/kustomization.yaml".to_owned(), primer.to_string()));
    files.push(("primer/primer.json".to_owned(), PRIMER.to_owned()));
    json!({ "resources": ["primer", "patched"], "sortOptions": order })
}

/// The cause in kustomize's error, without the values that it goes on to quote, which may be secret.
pub(super) fn summary(error: &str) -> String {
    let mut lines = error.lines().map(str::trim);
    let cause = lines.clone().find_map(|line| line.strip_prefix("Error: ").or(line.strip_prefix("panic: ")));
    let cause = cause.or_else(|| lines.find(|line| !line.is_empty())).unwrap_or_default();
    // Some errors start with the whole object.
    let cause =
        cause.rsplit_once("}: ").filter(|_| cause.starts_with("map[")).map_or(cause, |(_, rest)| rest);
    let end =
        [": node contents", " in object ", " ('", "map["].iter().filter_map(|quote| cause.find(quote)).min();
    printable(&cause[..cause.floor_char_boundary(end.unwrap_or(cause.len()).min(LONGEST_CAUSE))])
}
