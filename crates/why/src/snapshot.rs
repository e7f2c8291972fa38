//! What has been read of a cluster so far.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::Subject;
use crate::json::{label, name, namespace, text};
use crate::kinds::Kind;

/// On the copy of a ClusterServiceVersion that classic OLM keeps in each namespace.
pub(crate) const COPIED: &str = "olm.copiedFrom";

/// The objects of a kind, in one namespace or in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Listing {
    pub kind: &'static str,
    pub namespace: Option<String>,
}

/// The log of one run of a container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Log {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub is_previous: bool,
}

/// Objects and logs, and a note of those that were asked for.
#[derive(Default)]
pub struct Snapshot {
    objects: BTreeMap<Subject, Value>,
    /// The end of each log that was looked for. It is empty if there was none.
    pub(crate) logs: BTreeMap<Log, String>,
    /// The lists that were read, so that what is not in one does not exist.
    pub(crate) listed: BTreeSet<Listing>,
    /// What could not be read.
    pub(crate) gaps: Vec<String>,
    pub(crate) asked_lists: RefCell<BTreeSet<Listing>>,
    pub(crate) asked_logs: RefCell<BTreeSet<Log>>,
}

impl Snapshot {
    /// Keeps an object, if it is of a kind that is followed. It replaces an earlier one of its name.
    pub fn add(&mut self, mut object: Value) {
        let Some(kind) = Kind::of(&object) else { return };
        self.listed.insert(Listing { kind: kind.name, namespace: Some(namespace(&object).to_owned()) });
        if !label(&object, COPIED).is_empty() || (kind.name == "Event" && object["type"] != "Warning") {
            return;
        }
        // People cut the metadata out of what they paste into a report.
        if !object["metadata"].is_object() {
            object["metadata"] = json!({});
        }
        if name(&object).is_empty() {
            object["metadata"]["name"] = format!("unnamed-{}", self.objects.len() + 1).into();
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| key != "managedFields" && (kind.is_namespaced || key != "namespace"));
        }
        // A hand that edits a saved object leaves the quotes off numbers.
        for marks in ["labels", "annotations"] {
            let values =
                object["metadata"].get_mut(marks).and_then(Value::as_object_mut).into_iter().flatten();
            values
                .filter(|(_, value)| !value.is_string())
                .for_each(|(_, value)| *value = value.to_string().into());
        }
        self.objects.insert(Subject::of(&object), object);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The objects of a kind, in one namespace or in all.
    pub fn list<'a>(&'a self, kind: &'static str, within: Option<&str>) -> Vec<&'a Value> {
        self.ask(kind, within);
        let from = self.objects.range(Subject::new(kind, within.unwrap_or_default(), "")..);
        from.take_while(|(each, _)| each.kind == kind && within.is_none_or(|within| each.namespace == within))
            .map(|(_, object)| object)
            .collect()
    }

    /// One object.
    pub fn get(&self, subject: &Subject) -> Option<&Value> {
        self.ask(subject.kind, Some(&subject.namespace));
        self.objects.get(subject)
    }

    /// Whether the objects of a kind were read in a namespace, or with `None` in any.
    pub(crate) fn has_listed(&self, kind: &str, within: Option<&str>) -> bool {
        let mut lists = self.listed.iter().filter(|listing| listing.kind == kind);
        lists
            .any(|listing| listing.namespace.as_deref().zip(within).is_none_or(|(own, wanted)| own == wanted))
    }

    fn ask(&self, kind: &'static str, within: Option<&str>) {
        let namespace = within.filter(|within| !within.is_empty()).map(str::to_owned);
        self.asked_lists.borrow_mut().insert(Listing { kind, namespace });
    }

    /// An object's Warning events, the latest first.
    pub(crate) fn warnings(&self, object: &Value) -> Vec<&Value> {
        let mut events = self.list("Event", Some(namespace(object)));
        events.retain(|event| {
            let (about, uid) = (&event["involvedObject"], &object["metadata"]["uid"]);
            let is_namesake = about["uid"].is_string() && uid.is_string() && about["uid"] != *uid;
            about["kind"] == object["kind"] && about["name"] == name(object) && !is_namesake
        });
        // The API server writes times in UTC, so they sort as text.
        events.sort_by_key(|event| {
            std::cmp::Reverse(text(&event["lastTimestamp"]).max(text(&event["eventTime"])))
        });
        events
    }

    pub(crate) fn log(&self, pod: &Value, container: &str, is_previous: bool) -> &str {
        let [namespace, pod, container] = [namespace(pod), name(pod), container].map(str::to_owned);
        let log = Log { namespace, pod, container, is_previous };
        self.logs.get(&log).map(String::as_str).unwrap_or_else(|| {
            self.asked_logs.borrow_mut().insert(log);
            ""
        })
    }
}
