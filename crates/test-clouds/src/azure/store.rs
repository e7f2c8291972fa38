//! The mock's resources, and the operations that are under way on them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::compute;
use crate::server::Response;

/// The error is a refusal.
pub type Outcome<T> = Result<T, Response>;

#[derive(Default)]
pub struct Store {
    pub lag: Duration,
    /// The paths, in lower case, whose next operation fails, each with its code.
    pub doomed: Vec<(String, String)>,
    /// Until when a network interface is held for a VM that was refused, by its path in lower case.
    pub reserved: BTreeMap<String, Instant>,
    pub operations: Vec<Operation>,
    /// By their paths in lower case.
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    body: Value,
    visible_from: Instant,
}

pub struct Operation {
    key: String,
    work: Work,
    ends: Instant,
    /// What its monitor shows.
    pub status: Value,
}

#[derive(Clone)]
pub enum Work {
    Make,
    Tag(Value),
    Delete,
}

impl Store {
    pub fn get(&self, path: &str) -> Option<&Value> {
        self.entries.get(&path.to_lowercase()).map(|entry| &entry.body)
    }

    pub fn body(&mut self, path: &str) -> &mut Value {
        &mut self.entries.get_mut(&path.to_lowercase()).unwrap().body
    }

    /// Reads miss a new resource for half the lag.
    pub fn is_visible(&self, path: &str) -> bool {
        self.entries.get(&path.to_lowercase()).is_some_and(|entry| entry.visible_from <= Instant::now())
    }

    pub fn all(&self, collection: &str) -> impl Iterator<Item = &Value> {
        let is_in = move |body: &&Value| collection_of(text(&body["id"])).eq_ignore_ascii_case(collection);
        self.entries.values().map(|entry| &entry.body).filter(is_in)
    }

    pub fn plant(&mut self, path: &str, properties: Value) {
        self.put(path, json!({"properties": properties}));
        self.body(path)["properties"]["provisioningState"] = "Succeeded".into();
    }

    /// Replaces whatever is there, as ARM does.
    pub fn put(&mut self, path: &str, mut body: Value) {
        (body["id"], body["name"]) = (path.into(), path.rsplit('/').next().into());
        let visible_from = Instant::now() + self.lag / 2;
        self.entries.entry(path.to_lowercase()).or_insert(Entry { body: Value::Null, visible_from }).body =
            body;
    }

    pub fn remove(&mut self, path: &str) {
        self.entries.remove(&path.to_lowercase());
    }

    pub fn is_busy(&self, path: &str) -> bool {
        self.operations.iter().any(|operation| operation.is_running() && operation.key == path.to_lowercase())
    }

    /// Gives the operation's number. It displaces any other on the same resource.
    pub fn begin(&mut self, path: &str, work: Work) -> usize {
        let key = path.to_lowercase();
        for earlier in self.operations.iter_mut().filter(|each| each.is_running() && each.key == key) {
            earlier.status = json!({"status": "Canceled"});
        }
        self.body(path)["properties"]["provisioningState"] = match work {
            Work::Make if collection_of(&key) == "virtualmachines" => "Creating",
            Work::Make | Work::Tag(_) => "Updating",
            Work::Delete => "Deleting",
        }
        .into();
        let status = json!({"status": "InProgress"});
        self.operations.push(Operation { key, work, ends: Instant::now() + self.lag, status });
        self.operations.len() - 1
    }

    /// Ends the operations that are due, but none that this begins.
    pub fn settle(&mut self) {
        let now = Instant::now();
        for number in 0..self.operations.len() {
            if self.operations[number].is_running() && self.operations[number].ends <= now {
                self.finish(number);
            }
        }
    }

    fn finish(&mut self, number: usize) {
        let (key, work) = (self.operations[number].key.clone(), self.operations[number].work.clone());
        let doom = self.doomed.iter().position(|(path, _)| *path == key);
        let code = doom.map(|index| self.doomed.remove(index).1);
        let error = code
            .map(|code| json!({"code": code, "message": format!("The mock was told to fail with {code}.")}));
        let state = if error.is_some() { "Failed" } else { "Succeeded" };
        self.body(&key)["properties"]["provisioningState"] = state.into();
        let is_vm = collection_of(&key) == "virtualmachines";
        if is_vm {
            compute::report(self.body(&key), error.as_ref());
        }
        match (work, &error) {
            (Work::Make, _) | (_, Some(_)) => {}
            (Work::Tag(tags), None) => self.body(&key)["tags"] = tags,
            (Work::Delete, None) if is_vm => compute::dismantle(self, &key),
            (Work::Delete, None) => self.remove(&key),
        }
        self.operations[number].status = json!({"status": state, "error": error});
    }

    /// The first resource of a collection that has a reference to this one.
    pub fn user_of(&self, path: &str, collection: &str) -> Option<&Value> {
        self.users_of(path, collection).next()
    }

    pub fn users_of(&self, path: &str, collection: &str) -> impl Iterator<Item = &Value> {
        let refers = move |body: &&Value| {
            references(&body["properties"]).iter().any(|id| id.eq_ignore_ascii_case(path))
        };
        self.all(collection).filter(refers)
    }

    pub fn require_references(&self, properties: &Value, status: u16, code: &str) -> Outcome<()> {
        let missing = references(properties).into_iter().find(|path| self.get(path).is_none());
        missing.map_or(Ok(()), |path| Err(refusal(status, code, &format!("{path} was not found."))))
    }
}

impl Operation {
    fn is_running(&self) -> bool {
        self.status["status"] == "InProgress"
    }
}

/// Every `id` in a value.
fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => fields.values().flat_map(references).chain(value["id"].as_str()).collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

pub fn collection_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn refusal(status: u16, code: &str, message: &str) -> Response {
    Response::json(status, &json!({"error": {"code": code, "message": message}}))
}

pub fn require(holds: bool, status: u16, code: &str, message: &str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(refusal(status, code, message)) }
}
