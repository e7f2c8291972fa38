//! The objects that a revision gives. Memory holds what they are compared by, and a file holds their bodies.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_kubernetes::{Id, holds, tracking};
use drover_manifest::printable;
use drover_repository::{Output, Place};
use parking_lot::Mutex;
use serde_json::Value;

use crate::Error;
use crate::marks::{Marks, RUN};
use crate::text::{Digest, digest_of, hash_of, listed};

/// An object saved with `kubectl get` carries these, and they would fail the request.
const SERVERS_FIELDS: [&str; 7] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// One object, as its repository gives it.
#[derive(Debug)]
pub struct Desired {
    /// With the namespace that it states, if any.
    pub(crate) id: Id,
    pub(crate) version: Arc<str>,
    /// Whether its name is only a hook's `generateName`.
    pub(crate) is_prefix: bool,
    pub(crate) file: Arc<str>,
    line: Option<usize>,
    pub(crate) marks: Marks,
    pub(crate) digest: Digest,
    /// Equal for objects that set the same fields, to whatever values.
    pub(crate) shape: u64,
    /// For a CRD: the group and kind that it adds, and whether that has namespaces.
    defines: Option<Box<(String, String, bool)>>,
    body: (u64, usize),
    fault: Option<String>,
    warnings: Vec<String>,
}

impl Desired {
    /// Where it is written, and which object it is.
    pub(crate) fn describe(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", self.file, printable(&self.id.to_string()))
    }
}

/// Takes objects as they are rendered, from any thread.
pub struct Collector {
    /// It has no name, so that no other user can open it and nothing is left behind.
    spool: File,
    length: AtomicU64,
    failure: Mutex<Option<io::Error>>,
    /// A fleet repeats each kind, version and file many times.
    words: Mutex<HashSet<Arc<str>>>,
}

impl Collector {
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(directory)?;
        let (length, failure, words) = Default::default();
        Ok(Self { spool: tempfile::tempfile_in(directory)?, length, failure, words })
    }

    /// Keeps one object.
    pub fn keep(&self, mut object: Value, place: &Place<'_>) -> Desired {
        let mut warnings = Vec::new();
        let marks = Marks::of(|key| object["metadata"]["annotations"][key].as_str(), &mut warnings);
        let mut id = Id::of(&object);
        let prefix = object["metadata"]["generateName"]
            .as_str()
            .filter(|_| id.name.is_empty() && marks.hook.is_some());
        let is_prefix = prefix.inspect(|prefix| id.name = (*prefix).into()).is_some();
        let fault = address_fault(&id).or_else(|| tidy(&mut object, &id).err());

        let bytes = serde_json::to_vec(&object).unwrap_or_default();
        let offset = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        if let Err(error) = self.spool.write_all_at(&bytes, offset) {
            *self.failure.lock() = Some(error);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (api_version, spec) = (text(&object["apiVersion"]), &object["spec"]);
        let mut shape = DefaultHasher::new();
        (&api_version, &id.kind).hash(&mut shape);
        hash_shape(&object, &mut shape);
        Desired {
            defines: id.is("apiextensions.k8s.io", "CustomResourceDefinition").then(|| {
                Box::new((text(&spec["group"]), text(&spec["names"]["kind"]), spec["scope"] != "Cluster"))
            }),
            id: Id {
                group: self.shared(&id.group),
                kind: self.shared(&id.kind),
                namespace: self.shared(&id.namespace),
                name: self.shared(&id.name),
            },
            version: self.shared(api_version.rsplit('/').next().unwrap_or_default()),
            is_prefix,
            file: self.shared(place.file),
            line: place.line,
            marks,
            digest: digest_of(&bytes),
            shape: shape.finish(),
            body: (offset, bytes.len()),
            fault,
            warnings,
        }
    }

    fn shared(&self, word: &str) -> Arc<str> {
        let mut words = self.words.lock();
        words.get(word).cloned().unwrap_or_else(|| {
            let word = Arc::<str>::from(word);
            words.insert(word.clone());
            word
        })
    }

    pub(crate) fn finish(self, output: Output<Desired>, revisions: Vec<String>) -> Result<Target, Error> {
        self.failure.into_inner().map_or(Ok(()), Err)?;
        let Output { mut objects, broken, mut errors, mut warnings, types } = output;
        let sites: HashSet<_> =
            objects.iter().filter(|each| holds::is_site(&each.id)).map(|each| each.file.clone()).collect();
        let mut broken: BTreeSet<_> = broken.into_iter().collect();
        let mut is_confined = true;
        for object in &objects {
            warnings
                .extend(object.warnings.iter().map(|warning| format!("{}: {warning}", object.describe())));
            if let Some(fault) = &object.fault {
                errors.push(format!("{}: {fault}", object.describe()));
                is_confined &= sites.contains(&object.file);
                broken.insert(object.file.to_string());
            }
        }
        if !is_confined {
            return Err(Error::Source(listed(errors)));
        }
        objects.retain(|object| !broken.contains(&*object.file));
        let contents =
            hash_of((objects.iter().map(|each| (each.digest, &each.file)).collect::<Vec<_>>(), &broken));
        let defined = objects.iter_mut().filter_map(|object| Some(*object.defines.take()?)).collect();
        let objects = objects.into_iter().map(Arc::new).collect();
        Ok(Target {
            revisions,
            objects,
            sites,
            broken,
            errors,
            warnings,
            types,
            contents,
            defined,
            spool: self.spool,
        })
    }
}

/// All that an Application's sources give at one revision each.
pub struct Target {
    pub revisions: Vec<String>,
    pub objects: Vec<Arc<Desired>>,
    /// The files that give a cluster or a host.
    pub sites: HashSet<Arc<str>>,
    /// Site files that gave nothing because of `errors`.
    pub broken: BTreeSet<String>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub types: Vec<&'static str>,
    /// Equal for revisions that give the same objects.
    pub contents: u64,
    defined: Vec<(String, String, bool)>,
    spool: File,
}

impl Target {
    /// Whether it has the CRD of this object's kind.
    pub fn defines(&self, id: &Id) -> bool {
        self.scope_of(id).is_some()
    }

    /// Whether that CRD gives the kind namespaces.
    pub fn scope_of(&self, id: &Id) -> Option<bool> {
        self.defined
            .iter()
            .find(|(group, kind, _)| id.is(group, kind))
            .map(|(.., is_namespaced)| *is_namespaced)
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.objects.iter().any(|object| object.id.is("", "Namespace") && *object.id.name == *name)
    }

    /// The object as it is sent: at `id`, and marked as `owner`'s.
    pub fn body(&self, object: &Desired, id: &Id, owner: String) -> Result<Value, Error> {
        let (offset, length) = object.body;
        let mut bytes = vec![0; length];
        self.spool.read_exact_at(&mut bytes, offset)?;
        let mut body: Value = serde_json::from_slice(&bytes).map_err(io::Error::from)?;
        let metadata = &mut body["metadata"];
        metadata["name"] = (*id.name).into();
        metadata["namespace"] = (*id.namespace).into();
        if let Some(fields) = metadata.as_object_mut().filter(|_| id.namespace.is_empty()) {
            fields.remove("namespace");
        }
        let marks = [
            (tracking::OWNER, owner),
            (tracking::SOURCE, object.file.to_string()),
            (tracking::DIGEST, hex::encode(object.digest)),
        ];
        marks.into_iter().for_each(|(key, value)| metadata["annotations"][key] = value.into());
        Ok(body)
    }
}

/// What an object is marked with once it has been applied as it is given here.
pub fn digest(mut object: Value) -> Option<String> {
    let id = Id::of(&object);
    tidy(&mut object, &id).ok()?;
    Some(hex::encode(digest_of(serde_json::to_vec(&object).ok()?)))
}

/// Names become part of a URL. The server has stricter rules of its own for each kind.
fn address_fault(id: &Id) -> Option<String> {
    let is_unsafe = |part: &str| part.contains(['/', '%', '?', '#']) || [".", ".."].contains(&part);
    match () {
        () if id.name.is_empty() => Some("it has no `metadata.name`".into()),
        () if is_unsafe(&id.name) || is_unsafe(&id.namespace) => Some("this is not a valid name".into()),
        () => None,
    }
}

/// Takes out what is the server's or a controller's to write.
fn tidy(object: &mut Value, id: &Id) -> Result<(), String> {
    object.as_object_mut().map(|fields| fields.remove("status"));
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut).ok_or("it has no `metadata`")?;
    metadata.retain(|key, value| !value.is_null() && !SERVERS_FIELDS.contains(&key.as_str()));
    if metadata.get("namespace").is_some_and(|namespace| !namespace.is_string()) {
        return Err("`metadata.namespace` must be text; put it in quotes".into());
    }
    if let Some(annotations) = metadata.get_mut("annotations") {
        let annotations = annotations.as_object_mut().ok_or("`metadata.annotations` must be a mapping")?;
        annotations.retain(|key, _| {
            ![tracking::OWNER, tracking::SOURCE, tracking::DIGEST, RUN].contains(&key.as_str())
        });
    }
    if id.is("", "Secret") { fold_string_data(object) } else { Ok(()) }
}

/// The server would record `stringData` as ours, and a change to `data` would then go unseen.
///
/// Its refusal of a value that is not text would also quote the value.
fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let mut data = serde_json::Map::new();
    for (section, is_plain) in [("data", false), ("stringData", true)] {
        let entries = match secret.as_object_mut().and_then(|fields| fields.remove(section)) {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => return Err(format!("`{section}` must be a mapping")),
        };
        for (key, value) in entries {
            let text = value.as_str().or(value.is_null().then_some(""));
            let text = text
                .ok_or_else(|| format!("`{section}.{}` must be text; put it in quotes", printable(&key)))?;
            data.insert(key, if is_plain { BASE64_STANDARD.encode(text).into() } else { text.into() });
        }
    }
    if !data.is_empty() {
        secret["data"] = data.into();
    }
    Ok(())
}

fn hash_shape(value: &Value, hasher: &mut DefaultHasher) {
    std::mem::discriminant(value).hash(hasher);
    match value {
        Value::Array(items) => {
            items.len().hash(hasher);
            items.iter().for_each(|item| hash_shape(item, hasher));
        }
        Value::Object(fields) => {
            fields.len().hash(hasher);
            for (key, value) in fields {
                key.hash(hasher);
                hash_shape(value, hasher);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn target(files: &[(&str, Value)]) -> Result<Target, Error> {
        let collector = Collector::new(&std::env::temp_dir()).unwrap();
        let objects = files
            .iter()
            .map(|(file, object)| collector.keep(object.clone(), &Place { file, line: Some(3) }))
            .collect();
        collector.finish(
            Output { objects, broken: vec![], errors: vec![], warnings: vec![], types: vec![] },
            vec![],
        )
    }

    fn secret(value: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "uid": "1"}, "stringData": {"key": value}})
    }

    #[test]
    fn a_body_comes_back_placed_and_marked_and_without_what_the_server_writes() {
        let target = target(&[("a.yaml", secret("one".into())), ("b.yaml", secret("two".into()))]).unwrap();
        let [first, second] = &target.objects[..] else { unreachable!() };
        assert!(first.shape == second.shape && first.digest != second.digest);
        let body = target.body(second, &Id::new("", "Secret", "there", "a"), "mark".into()).unwrap();
        let annotations = json!({tracking::OWNER: "mark", tracking::SOURCE: "b.yaml", tracking::DIGEST: hex::encode(second.digest)});
        let metadata = json!({"name": "a", "namespace": "there", "annotations": annotations});
        assert_eq!(
            body,
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "dHdv"}})
        );
    }

    #[test]
    fn a_fault_spoils_a_site_alone_or_else_everything_and_shows_no_secret() {
        let host =
            json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "a"}});
        let (sound, faulty) = (("b.yaml", secret("one".into())), ("a.yaml", secret(123_456.into())));
        let partial = target(&[("a.yaml", host), faulty.clone(), sound.clone()]).unwrap();
        assert_eq!((partial.objects.len(), partial.broken), (1, ["a.yaml".to_owned()].into()));
        let error = target(&[faulty, sound]).err().unwrap().to_string();
        assert_eq!(error, "a.yaml:3: Secret a: `stringData.key` must be text; put it in quotes");
    }

    #[test]
    fn a_name_cannot_lead_a_request_elsewhere() {
        for metadata in
            [json!({"name": "../nodes/a"}), json!({"name": "a", "namespace": ".."}), json!({}), json!(3)]
        {
            assert!(
                target(&[("a.yaml", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))])
                    .is_err()
            );
        }
    }
}
