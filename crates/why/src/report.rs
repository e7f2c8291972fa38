//! An answer. These types are the JSON of `why`.

use std::collections::BTreeSet;
use std::fmt;

use drover_kubernetes::Health;
use drover_workload::Fault;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::json::{name, namespace};
use crate::kinds::Kind;

/// An object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    /// Its kind.
    pub kind: &'static str,
    /// Its namespace, or empty.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Subject {
    /// An object, by its parts.
    pub fn new(kind: &'static str, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(Kind::of(object).map_or("", |kind| kind.name), namespace(object), name(object))
    }

    /// As arguments of kubectl or drover, quoted for a shell.
    pub(crate) fn arguments(&self) -> String {
        let named = quoted(&format!("{}/{}", self.kind.to_lowercase(), self.name));
        if self.namespace.is_empty() { named } else { format!("{named} -n {}", quoted(&self.namespace)) }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}/{}{slash}{}", self.kind.to_lowercase(), self.namespace, self.name)
    }
}

/// A word as a shell takes it. Advice is pasted into shells, and names in a saved file may be anything.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|each| each.is_ascii_alphanumeric() || "/._-@+:".contains(each));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// What sort of cause it is, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Class {
    /// A disruption budget keeps a pod on a node.
    BlockedDrain,
    /// A node's files, or an Application's objects, differ from what they should be.
    Drift,
    /// Something waits for a person's approval.
    Hold,
    /// An Application's source cannot be read or applied.
    FailedSync,
    /// An operator cannot be installed or upgraded.
    FailedInstall,
    /// A cluster does not comply with a policy.
    Violation,
    /// A pool's configs cannot be merged.
    InvalidConfig,
    /// A node is not ready.
    NodeDown,
    /// A MachineSet that is being deleted goes on making machines.
    Runaway,
    /// An operator's version or requirements cannot be found.
    Unresolved,
    /// Nothing more is known than what the object says of itself.
    Reported,
    /// A fault of a pod.
    #[serde(untagged)]
    Workload(Fault),
}

/// Something that is wrong, and is not the effect of anything else that is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    /// Its sort.
    pub class: Class,
    /// What is wrong.
    pub summary: String,
    /// The containers that have it, if it is a container's.
    pub containers: BTreeSet<String>,
    /// Their image, or empty.
    pub image: String,
    /// The details, mostly in the words of whatever failed. It may be empty.
    pub message: String,
    /// What to do, for the first object that has it.
    pub next: String,
}

impl Cause {
    pub(crate) fn new(
        class: Class,
        summary: impl Into<String>,
        message: impl Into<String>,
        next: impl Into<String>,
    ) -> Self {
        let (summary, message, next) = (summary.into(), message.into(), next.into());
        Self { class, summary, containers: BTreeSet::new(), image: String::new(), message, next }
    }

    /// What causes share if they are one. Containers of several names may have one cause.
    pub(crate) fn key(&self) -> (Class, String, String, String) {
        let summary = if self.containers.is_empty() { self.summary.clone() } else { String::new() };
        (self.class, summary, self.image.clone(), self.message.clone())
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        if let Class::Workload(fault) = self.class {
            self.containers.extend(other.containers);
            let (containers, image, message) = (self.containers.clone(), String::new(), String::new());
            self.summary = drover_workload::Cause { fault, containers, image, message }.headline();
        }
    }
}

/// A cause, with all that suffers from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The cause.
    #[serde(flatten)]
    pub cause: Cause,
    /// The worst health among `objects`.
    pub health: Health,
    /// The objects that have it.
    pub objects: Vec<Subject>,
    /// The others that are unhealthy and lead to it, the most general first.
    pub affects: Vec<Subject>,
}

/// An object's state, and the unhealthy objects behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Symptom {
    /// The object.
    #[serde(flatten)]
    pub subject: Subject,
    /// How it is doing.
    pub health: Health,
    /// What it says.
    pub message: String,
    /// What it depends on. An object appears once in a tree.
    pub because: Vec<Symptom>,
}

/// The answer to a question.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The worst health found. It is `None` if nothing was found and something could not be read.
    #[serde(serialize_with = "or_unknown")]
    pub health: Option<Health>,
    /// How many objects were asked about.
    pub examined: usize,
    /// The causes: the gravest first, and then those with the most effects.
    pub causes: Vec<Finding>,
    /// The object that was named, or each unhealthy one that no other leads to.
    pub symptoms: Vec<Symptom>,
    /// What could not be read.
    pub gaps: Vec<String>,
}

fn or_unknown<S: Serializer>(health: &Option<Health>, serializer: S) -> Result<S::Ok, S::Error> {
    match health {
        Some(health) => health.serialize(serializer),
        None => serializer.serialize_str("Unknown"),
    }
}
