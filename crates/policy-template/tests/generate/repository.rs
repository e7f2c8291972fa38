//! A repository on disk, with a reference folder beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_generator::{Context, Files, Folder, Services};
use drover_manifest::{Diagnostic, Diagnostics, Dialect, read_documents};
use serde_json::Value;
use tempfile::TempDir;

/// Three lines, so `spec:` is line 4 and its first field is line 5.
const HEAD: &str =
    "apiVersion: ran.openshift.io/v1\nkind: PolicyGenTemplate\nmetadata: {name: site, namespace: ztp}\n";

/// A source object. More of its `metadata`, or its sections, may be appended.
pub const THING: &str = "apiVersion: v1\nkind: Thing\nmetadata:\n  name: one\n";

pub struct Repository {
    root: TempDir,
    /// What is answered when the reference folder is asked for.
    pub folder: Result<Option<PathBuf>, Diagnostic>,
    pub times_asked: AtomicUsize,
}

pub struct Generated {
    pub objects: Vec<Value>,
    /// `Severity file:line:column: message (help)`, without the subject or the temporary directory.
    pub messages: Vec<String>,
}

impl Repository {
    /// With these files in its own `source-crs`.
    pub fn with(sources: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let repository = Self { root, folder: Ok(None), times_asked: AtomicUsize::new(0) };
        fs::create_dir_all(repository.path("git/source-crs")).unwrap();
        sources.iter().for_each(|(name, text)| repository.write(&format!("git/source-crs/{name}"), text));
        repository
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Generates from a template with these lines in its `spec`.
    pub fn generate(&self, spec: &[&str]) -> Generated {
        self.generate_from(&format!("{HEAD}spec:\n  {}\n", spec.join("\n  ")))
    }

    pub fn generate_from(&self, template: &str) -> Generated {
        let mut diagnostics = Diagnostics::default();
        let manifests = read_documents("t.yaml", template.as_bytes(), Dialect::Kustomize, &mut diagnostics);
        let directory = self.path("git");
        let files = Files::inside(&directory).unwrap();
        self.folder.iter().flatten().for_each(|folder| files.allow(folder).unwrap());
        let context = Context { directory: &directory, files: &files, services: self };
        let objects = drover_policy_template::generate(&manifests[0], &context, &mut diagnostics);
        let root = format!("{}/", self.root.path().display());
        let shown = |each: &Diagnostic| {
            format!("{:?} {each}", each.severity).replace(&root, "").replace("PolicyGenTemplate site: ", "")
        };
        Generated { objects, messages: diagnostics.iter().map(shown).collect() }
    }
}

impl Services for Repository {
    fn folder(&self, folder: Folder) -> Result<Option<PathBuf>, Diagnostics> {
        assert_eq!(folder, Folder::SourceCrs);
        self.times_asked.fetch_add(1, Ordering::Relaxed);
        Ok(self.folder.clone()?)
    }

    fn build(&self, _: &Path) -> Result<Vec<Value>, Diagnostics> {
        panic!("a PolicyGenTemplate builds no kustomization")
    }

    fn kustomize(&self, _: &[(&str, &[u8])]) -> Result<Vec<Value>, String> {
        panic!("a PolicyGenTemplate needs no kustomize")
    }
}

impl Generated {
    /// The objects, given that there is one message for each of `starts`, and that it starts so.
    #[track_caller]
    pub fn saying(self, starts: &[&str]) -> Vec<Value> {
        let matches = self.messages.iter().zip(starts).all(|(message, start)| message.starts_with(start));
        assert!(matches && self.messages.len() == starts.len(), "{:#?}", self.messages);
        self.objects
    }

    /// The objects, given that there is no message.
    #[track_caller]
    pub fn quietly(self) -> Vec<Value> {
        self.saying(&[])
    }
}

/// The `spec` of a Policy's ConfigurationPolicy.
pub fn configuration(policy: &Value) -> &Value {
    &policy["spec"]["policy-templates"][0]["objectDefinition"]["spec"]
}
