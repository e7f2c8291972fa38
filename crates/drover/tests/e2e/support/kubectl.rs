//! The real kubectl, against one test's cluster.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Finished, drover, run, until};

/// Works on the cluster whose state is in `DIRECTORY/.drover`.
pub struct Kubectl(PathBuf);

/// One write to an object.
#[derive(Debug)]
pub struct Change {
    /// `ADDED`, `MODIFIED` or `DELETED`.
    pub kind: String,
    /// Orders it among changes to objects of any kind, since one etcd holds them all.
    pub revision: u64,
    pub object: Value,
}

impl Kubectl {
    pub fn new(directory: &Path) -> Self {
        Self(directory.to_owned())
    }

    /// Namespaced objects are in the machines' namespace unless the words name another.
    pub fn attempt(&self, words: &str) -> Finished {
        run(drover(&self.0, "kubectl -n openshift-machine-api").args(words.split_whitespace()))
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> String {
        self.attempt(words).exited(0).stdout
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.attempt(&format!("get {what} -o json")).exited(0).json()
    }

    #[track_caller]
    pub fn list(&self, what: &str) -> Vec<Value> {
        self.get(what)["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn create(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, list.to_string()).unwrap();
        run(drover(&self.0, "kubectl create -f -").stdin(file.reopen().unwrap())).exited(0);
    }

    #[track_caller]
    pub fn patch(&self, what: &str, patch: &Value) {
        let mut command = drover(&self.0, "kubectl -n openshift-machine-api patch --type merge -p");
        run(command.arg(patch.to_string()).args(what.split_whitespace())).exited(0);
    }

    /// Waits until a condition has this status and a message with this text, and gives the message.
    #[track_caller]
    pub fn until_condition(&self, what: &str, kind: &str, status: &str, text: &str) -> String {
        let message = |found: &Value| found["message"].as_str().unwrap_or_default().to_owned();
        message(&until(
            || condition(&self.get(what), kind).clone(),
            |found| found["status"] == status && message(found).contains(text),
        ))
    }

    /// The present, for [`Kubectl::changes_since`].
    pub fn revision(&self) -> u64 {
        revision(&self.attempt("get --raw /api/v1/namespaces?limit=1").exited(0).json())
    }

    /// Every change to a resource, which may be `GROUP/VERSION/PLURAL`, since `start`. The API server replays them, so none is missed.
    #[track_caller]
    pub fn changes_since(&self, start: u64, resource: &str) -> Vec<Change> {
        let group = match resource {
            "machines" => "apis/machine.openshift.io/v1beta1",
            _ if resource.contains('/') => "apis",
            _ => "api/v1",
        };
        let watch = format!("get --raw /{group}/{resource}?watch=1&resourceVersion={start}&timeoutSeconds=2");
        let change = |line: &str| {
            let event: Value = serde_json::from_str(line).unwrap();
            assert_ne!(event["type"], "ERROR", "{event}");
            let (kind, object) = (event["type"].as_str().unwrap().to_owned(), event["object"].clone());
            Change { kind, revision: revision(&object), object }
        };
        self.run(&watch).lines().map(change).collect()
    }
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

pub fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(name).collect()
}

/// Null if the object has no such condition.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|each| each["type"] == kind).unwrap_or(&Value::Null)
}
