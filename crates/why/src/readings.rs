//! For each kind: how an object is doing, what is wrong with the object itself, and where else to look.

pub(crate) mod applications;
pub(crate) mod classic;
mod drains;
pub(crate) mod machines;
pub(crate) mod nodes;
pub(crate) mod operators;
pub(crate) mod policies;
pub(crate) mod sites;
pub(crate) mod workloads;

use drover_kubernetes::Health;
use serde_json::Value;

use crate::json::{items, text};
use crate::{Cause, Class, Snapshot, Subject, Subsystems};

/// Things that a message spells out. The rest are counted.
const MOST_NAMED: usize = 10;

pub(crate) struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub subsystems: &'a dyn Subsystems,
}

pub(crate) struct Reading {
    pub health: Health,
    pub message: String,
    /// What is wrong with the object itself.
    pub causes: Vec<Cause>,
    /// What it depends on. Those that are healthy, or do not exist, are passed over.
    pub leads: Vec<Subject>,
    /// What to do if nothing else explains it.
    pub advice: &'static str,
    /// What is not known of it, in words that follow its name.
    pub gap: Option<String>,
}

impl Reading {
    fn new(health: Health, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { health, message, causes: Vec::new(), leads: Vec::new(), advice: "", gap: None }
    }

    fn healthy() -> Self {
        Self::new(Health::Healthy, "")
    }

    /// Looks further only if it is unhealthy.
    fn or_look(mut self, advice: &'static str, look: impl FnOnce(&mut Self)) -> Self {
        if self.health != Health::Healthy {
            self.advice = advice;
            look(&mut self);
        }
        self
    }

    /// Records a fault that the verdict missed.
    fn degrade(&mut self, cause: Cause) {
        if self.health != Health::Degraded {
            (self.health, self.message) = (Health::Degraded, cause.summary.clone());
        }
        self.causes.push(cause);
    }

    fn follow<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        self.leads.extend(objects.into_iter().map(Subject::of));
    }

    fn follow_named(&mut self, kind: &'static str, namespace: &str, name: &str) {
        if !name.is_empty() {
            self.leads.push(Subject::new(kind, namespace, name));
        }
    }
}

impl Scene<'_> {
    /// The verdict of an object's own subsystem.
    fn verdict(&self, object: &Value) -> Reading {
        match self.subsystems.assess(object, self.snapshot) {
            Some((health, message)) => Reading::new(health, message),
            None => Reading {
                gap: Some("is not in a form that can be assessed".to_owned()),
                ..Reading::healthy()
            },
        }
    }
}

/// The deletions that an owner's status says are held.
fn held(owner: &Value) -> Option<Cause> {
    let hold = Some(&owner["status"]["hold"]).filter(|hold| hold.is_object())?;
    let objects = items(&hold["objects"]);
    let total = hold["total"].as_u64().map_or(objects.len(), |total| total as usize);
    let named =
        objects.iter().take(MOST_NAMED).map(|each| format!("{}: {}", title(each), text(&each["reason"])));
    let mut message = Vec::from_iter(named).join("; ");
    if let more @ 1.. = total.saturating_sub(objects.len().min(MOST_NAMED)) {
        message += &format!("; and {more} more");
    }
    let next = format!(
        "If they should stay, put them back in the source. If they should go, run `drover approve {}`.",
        Subject::of(owner).arguments()
    );
    let summary = format!("the deletion of {} is held", drover_manifest::counted(total, "object"));
    Some(Cause::new(Class::Hold, summary, message, next))
}

/// "Kind namespace/name", for an entry of a status.
fn title(entry: &Value) -> String {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|key| text(&entry[key]));
    drover_kubernetes::Id::new("", kind, namespace, name).to_string()
}
