//! An object's identity and origin, and kustomize's rules for both.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding, Manifest, Severity, printable};
use serde_json::Value;

/// The kinds that kustomize puts first, in order.
const FIRST: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// Marks an object that only configures kustomize, and is left out of its output.
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// Takes objects as they are made, from any thread and in any order.
pub trait Consumer: Sync {
    /// What stays in memory of each.
    type Kept: Send;

    /// Takes one object.
    fn take(&self, object: Value, origin: &Origin, diagnostics: &mut Diagnostics) -> Self::Kept;

    /// Sees an object that is written out in a file, with its places, just before it is taken.
    fn inspect(&self, _manifest: &Manifest, _diagnostics: &mut Diagnostics) {}
}

/// The place in the repository that an object comes from: its own manifest, or its generator's.
#[derive(Clone)]
pub struct Origin(Arc<Diagnostic>);

impl Origin {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        Self::at(manifest, FieldPath::of(&["metadata", "name"]))
    }

    pub(crate) fn at(manifest: &Manifest, field: FieldPath) -> Self {
        Self(Arc::new(manifest.diagnose(Finding::error(field, ""))))
    }

    /// Its file, as messages show it.
    pub fn file(&self) -> Option<&str> {
        self.0.position().map(|(file, ..)| file)
    }

    /// `file:line:column`.
    pub fn location(&self) -> String {
        self.0.location().unwrap_or_default()
    }

    /// Whether the two are one place, perhaps reached by different paths.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        let place = |origin: &Self| {
            let (file, line, column) = origin.0.position()?;
            Some((Path::new(file).canonicalize().unwrap_or_else(|_| file.into()), line, column))
        };
        place(self) == place(other)
    }

    /// A fault that is reported at this place.
    pub fn diagnose(&self, severity: Severity, message: &str) -> Diagnostic {
        let mut diagnostic = Diagnostic::clone(&self.0);
        diagnostic.severity = severity;
        diagnostic.message += message;
        diagnostic
    }
}

/// What tells one object from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its `kind`.
    pub kind: String,
    /// Its namespace, or empty.
    pub namespace: String,
    /// Its name, or empty.
    pub name: String,
}

impl Identity {
    /// The identity of an object.
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        Self { api_version: text(&object["apiVersion"]), kind: text(&object["kind"]), namespace, name }
    }

    /// kustomize's order. It compares joined texts, in which `~` stands for what is absent.
    pub(crate) fn rank(&self) -> (usize, String, String) {
        let position = |kinds: &[&str]| kinds.iter().position(|kind| *kind == self.kind);
        let class =
            position(&FIRST).or(position(&LAST).map(|last| FIRST.len() + 1 + last)).unwrap_or(FIRST.len());
        let (group, version) = self.api_version.split_once('/').unwrap_or(("~G", &self.api_version));
        let namespace = if self.namespace.is_empty() { "~X" } else { &self.namespace };
        (class, format!("{group}_{version}_{}", self.kind), format!("{namespace}|{}", self.name))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        f.write_str(&printable(&format!("{} {}{slash}{}", self.kind, self.namespace, self.name)))
    }
}

#[derive(Clone)]
pub(crate) struct Object<T> {
    pub identity: Identity,
    pub origin: Origin,
    pub kept: T,
}

/// One error for each pair of places that give the same objects, however many those are.
pub(crate) fn duplicates<T>(objects: &[Object<T>]) -> Vec<(Diagnostic, [&Origin; 2])> {
    let (mut first_of, mut pairs, mut found) = (HashMap::new(), HashSet::new(), Vec::new());
    for object in objects.iter().filter(|object| !object.identity.name.is_empty()) {
        let Identity { api_version, kind, namespace, name } = &object.identity;
        let namespace = if namespace == "default" { "" } else { namespace };
        let first: &Object<T> = first_of.entry((api_version, kind, namespace, name)).or_insert(object);
        if !std::ptr::eq(first, object)
            && pairs.insert((Arc::as_ptr(&first.origin.0), Arc::as_ptr(&object.origin.0)))
        {
            let message = match first.origin.is_same_place(&object.origin) {
                true => format!("this gives {} twice, or is included twice", object.identity),
                false => format!("{} also comes from {}", object.identity, first.origin.location()),
            };
            found.push((object.origin.diagnose(Severity::Error, &message), [&first.origin, &object.origin]));
        }
    }
    found
}

/// Does to an object's annotations what passing through kustomize does, and says whether it comes out at all.
///
/// `written` is the object in its file, if it has one: there an annotation such as `4.10` keeps its spelling.
pub(crate) fn pass_as_kustomize_would(object: &mut Value, written: Option<&Manifest>) -> bool {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return true };
    let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) else {
        metadata.remove("annotations");
        return true;
    };
    annotations.retain(|key, value| {
        let typed = || {
            written?
                .typed(&FieldPath::of(&["metadata", "annotations", key]))
                .filter(|typed| !typed.contains(':'))
        };
        match &*value {
            Value::Array(_) | Value::Object(_) => *value = "".into(),
            // The reader has made a time of a date.
            Value::String(time) if time.ends_with("T00:00:00Z") => *value = typed().unwrap_or(time).into(),
            Value::String(_) => {}
            scalar => *value = typed().map_or_else(|| scalar.to_string(), str::to_owned).into(),
        }
        let bookkeeping = [
            "config.kubernetes.io/origin",
            "config.kubernetes.io/path",
            "config.kubernetes.io/index",
            "config.k8s.io/id",
        ];
        !key.starts_with("internal.config.kubernetes.io/") && !bookkeeping.contains(&key.as_str())
    });
    let is_local = annotations.get(LOCAL_CONFIG).is_some_and(|local| local != "false");
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    !is_local
}
