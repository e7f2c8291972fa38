//! A scratch repository whose kustomization is in `site/`, and a fake of the renderer.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_generator::{Context, Files, Folder, Services};
use drover_manifest::{Diagnostics, Dialect, Severity, read_documents};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CONFIG_MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: motd, namespace: web}, data: {a: b}}";

/// Runs nothing: it records what it is asked, and gives fixed answers.
#[derive(Default)]
pub struct FakeServices {
    pub source_crs: Option<PathBuf>,
    pub kustomize_error: Option<String>,
    pub folder_requests: AtomicUsize,
    pub kustomize_calls: Mutex<Vec<BTreeMap<String, String>>>,
}

impl Services for FakeServices {
    fn folder(&self, _: Folder) -> Result<Option<PathBuf>, Diagnostics> {
        self.folder_requests.fetch_add(1, Ordering::SeqCst);
        Ok(self.source_crs.clone())
    }

    fn build(&self, directory: &Path) -> Result<Vec<Value>, Diagnostics> {
        let name = directory.file_name().unwrap().to_str();
        Ok(vec![json!({ "apiVersion": "v1", "kind": "FakeBuild", "metadata": { "name": name } })])
    }

    fn kustomize(&self, files: &[(&str, &[u8])]) -> Result<Vec<Value>, String> {
        let files =
            files.iter().map(|(name, bytes)| (name.to_string(), String::from_utf8_lossy(bytes).into()));
        self.kustomize_calls.lock().unwrap().push(files.collect());
        self.kustomize_error
            .clone()
            .map_or(Ok(vec![json!({ "apiVersion": "v1", "kind": "FakePatched" })]), Err)
    }
}

pub struct Repository {
    root: TempDir,
    pub services: FakeServices,
}

pub struct Rendered {
    pub objects: Vec<Value>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Repository {
    /// These files, and `cm.yaml`.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let repository = Self { root: TempDir::new().unwrap(), services: FakeServices::default() };
        for (name, text) in [("cm.yaml", CONFIG_MAP)].iter().chain(files) {
            let path = repository.path(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        repository
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("site").join(name)
    }

    /// Renders a generator, whose lines are numbered as in `fields`.
    pub fn render(&self, fields: &str) -> Rendered {
        let text = format!("{fields}\nkind: PolicyGenerator\n");
        let mut diagnostics = Diagnostics::default();
        let generator =
            read_documents("g.yaml", text.as_bytes(), Dialect::Kustomize, &mut diagnostics).remove(0);
        let files = Files::inside(self.root.path()).unwrap();
        let context = Context { directory: &self.path(""), files: &files, services: &self.services };
        let objects = drover_policy_generator::generate(&generator, &context, &mut diagnostics);
        let said = |severity| {
            let found = diagnostics.iter().filter(|each| each.severity == severity);
            found.map(|each| each.to_string().replace(self.path("").to_str().unwrap(), "")).collect()
        };
        Rendered { objects, errors: said(Severity::Error), warnings: said(Severity::Warning) }
    }

    /// Renders one policy, `p`, with these fields.
    pub fn policy(&self, fields: &str) -> Rendered {
        self.render(&format!("policyDefaults: {{namespace: hub}}\npolicies: [{{name: p, {fields}}}]"))
    }
}

impl Rendered {
    pub fn of_kind(&self, kind: &str) -> Vec<&Value> {
        assert_eq!(self.errors, [""; 0]);
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    /// What is at `pointer` in each object of a kind.
    pub fn each(&self, kind: &str, pointer: &str) -> Value {
        pluck(self.of_kind(kind), pointer)
    }

    /// What is at `pointer` in each template of the first policy.
    pub fn templates(&self, pointer: &str) -> Value {
        pluck(self.of_kind("Policy")[0]["spec"]["policy-templates"].as_array().unwrap(), pointer)
    }

    /// What is at `pointer` in each object of the first policy's first template.
    pub fn wrapped(&self, pointer: &str) -> Value {
        let lists = self.templates("/objectDefinition/spec/object-templates");
        pluck(lists[0].as_array().unwrap(), &format!("/objectDefinition{pointer}"))
    }

    #[track_caller]
    pub fn assert_errors(&self, parts: &[&str]) {
        assert_mentions(&self.errors, parts);
        assert!(self.objects.is_empty());
    }

    #[track_caller]
    pub fn assert_warnings(&self, parts: &[&str]) {
        assert_mentions(&self.warnings, parts);
    }
}

#[track_caller]
fn assert_mentions(said: &[String], parts: &[&str]) {
    let matches = said.len() == parts.len() && said.iter().zip(parts).all(|(line, part)| line.contains(part));
    assert!(matches, "{said:#?}\nshould mention {parts:#?}");
}

fn pluck<'a>(values: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Value {
    values.into_iter().map(|value| value.pointer(pointer).cloned().unwrap_or_default()).collect()
}

pub fn yaml(text: &str) -> Value {
    read_documents("", text.as_bytes(), Dialect::Kustomize, &mut Diagnostics::default())
        .remove(0)
        .into_value()
}
