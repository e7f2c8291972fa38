//! The objects in a bundle's `manifests` directory.

use std::collections::BTreeMap;

use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding, Manifest, read_bytes, schema};
use serde_json::json;

use crate::files::MANIFESTS;
use crate::json::identity;
use crate::render::Folder;
use crate::{Error, Rendered};

pub(crate) fn render(folder: Folder<'_>) -> Result<Rendered, Error> {
    let mut diagnostics = Diagnostics::default();
    let objects = manifests(folder, &mut diagnostics).into_iter().map(Manifest::into_value).collect();
    Ok(Rendered { objects, warnings: Error::unless_sound(diagnostics)?, ..Rendered::default() })
}

/// Every object that has a name and sound metadata, each once.
pub(crate) fn manifests(folder: Folder<'_>, diagnostics: &mut Diagnostics) -> Vec<Manifest> {
    let mut found = Vec::new();
    for (path, bytes) in folder.files {
        match path.split_once('/') {
            Some((MANIFESTS, name)) if name.starts_with('.') => {}
            Some((MANIFESTS, name)) if name.contains('/') => diagnostics.push(Diagnostic::error(format!(
                "{} is in a subdirectory, and a bundle's `{MANIFESTS}` may have none",
                folder.shown(path)
            ))),
            Some((MANIFESTS, _)) => found.extend(read_bytes(&folder.shown(path), bytes, diagnostics)),
            _ => {}
        }
    }
    // An empty bundle would look like a wish to remove all that is installed.
    if found.is_empty() && diagnostics.error_count() == 0 {
        diagnostics
            .push(Diagnostic::error(format!("the bundle has no objects in {}", folder.shown(MANIFESTS))));
    }
    let text = json!({"type": "string"});
    let metadata =
        json!({"type": "object", "required": ["name"], "properties": {"name": text, "namespace": text}});
    let shape = json!({"type": "object", "required": ["metadata"], "properties": {"metadata": metadata}});
    let mut seen = BTreeMap::new();
    found.retain(|manifest| {
        let mut faults = schema::check(manifest.value(), &shape, &FieldPath::default());
        faults.retain(Finding::is_error);
        let name = FieldPath::of(&["metadata", "name"]);
        if faults.is_empty() && manifest.name().is_none() {
            faults.push(Finding::error(name, "its name is empty"));
        } else if faults.is_empty() {
            let first = seen.insert(identity(manifest.value()), manifest.location());
            faults.extend(first.map(|first| Finding::error(name, format!("it is also at {first}"))));
        }
        let is_sound = faults.is_empty();
        diagnostics.extend(faults.into_iter().map(|fault| manifest.diagnose(fault)));
        is_sound
    });
    found
}
