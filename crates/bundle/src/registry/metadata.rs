//! The files of a bundle's `metadata` directory.

use drover_manifest::{
    Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, Severity, read_documents, schema,
};
use serde_json::{Value, json};

use crate::json::{items, text};
use crate::render::Folder;

pub(crate) const ANNOTATIONS: &str = "metadata/annotations.yaml";

/// The types of the properties by which a bundle asks for another.
pub(crate) const DEPENDENCIES: [&str; 3] = ["olm.package.required", "olm.gvk.required", "olm.constraint"];

const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const PROPERTIES: &str = "olm.properties";

pub(super) struct Metadata {
    properties: Vec<Value>,
}

pub(super) fn read(folder: Folder<'_>, diagnostics: &mut Diagnostics) -> Metadata {
    let mut document = |path: &str, field: &str, shape: Value| {
        let (bytes, before) = (folder.files.get(path)?, diagnostics.error_count());
        let first =
            read_documents(&folder.shown(path), bytes, Dialect::Kubectl, diagnostics).into_iter().next();
        let Some(manifest) = first else { return Some(None).filter(|_| diagnostics.error_count() > before) };
        let shape = json!({"type": "object", "properties": {field: shape}});
        let faults = schema::check(manifest.value(), &shape, &FieldPath::default());
        diagnostics
            .extend(faults.into_iter().filter(Finding::is_error).map(|fault| manifest.diagnose(fault)));
        Some(Some(manifest).filter(|_| diagnostics.error_count() == before))
    };
    let list = json!({"type": "array", "items": {"type": "object", "required": ["type"]}});
    let annotations = document(ANNOTATIONS, "annotations", json!({"type": "object"}));
    let [properties, dependencies] = ["properties", "dependencies"].map(|field| {
        let manifest = document(&format!("metadata/{field}.yaml"), field, list.clone()).flatten();
        manifest.map(|manifest: Manifest| items(&manifest.value()[field]).to_vec()).unwrap_or_default()
    });
    match annotations {
        None => {
            diagnostics.push(Diagnostic::error(format!("{} is missing or empty", folder.shown(ANNOTATIONS))))
        }
        Some(Some(manifest)) if text(&manifest.value()["annotations"][PACKAGE]).is_empty() => {
            let fault =
                Finding::error(FieldPath::of(&["annotations"]), format!("`{PACKAGE}` must name the package"));
            diagnostics.push(manifest.diagnose(fault));
        }
        Some(_) => {}
    }
    if !dependencies.is_empty() || properties.iter().any(|each| DEPENDENCIES.contains(&text(&each["type"]))) {
        let warning =
            Diagnostic::new(Severity::Warning, "the bundle depends on others, which are not rendered");
        diagnostics.push(warning.help("a ClusterExtension refuses such a bundle"));
    }
    Metadata { properties }
}

impl Metadata {
    /// Adds the properties to the annotation that an operator's pods get them in.
    pub fn apply(self, csv: &mut Value) -> Option<Finding> {
        if self.properties.is_empty() {
            return None;
        }
        let own = csv["metadata"]["annotations"][PROPERTIES].as_str().unwrap_or("[]");
        let Ok(mut all) = serde_json::from_str::<Vec<Value>>(own) else {
            let field = FieldPath::of(&["metadata", "annotations", PROPERTIES]);
            return Some(Finding::error(field, format!("`{PROPERTIES}` must be a list in JSON")));
        };
        all.extend(self.properties);
        csv["metadata"]["annotations"][PROPERTIES] = Value::from(all).to_string().into();
        None
    }
}
