//! What a policy wishes of one object, and the steps from what a cluster has to a finding.
//!
//! No finding holds a value: a field is named, and that is all.

use drover_api::policy::ObjectTemplate;
use drover_kubernetes::Id;
use drover_manifest::{FieldPath, counted, some_of};
use drover_plan::text;
use serde_json::Value;

use super::merge::{self, Extent};
use crate::template::Document;

/// Fields or objects named in one finding.
const MOST_NAMED: usize = 5;

/// What is as it should be, or what is not.
pub(crate) type Finding = Result<String, String>;

/// What comes next for an object.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Found(Finding),
    Create,
    Delete,
    /// Ask the API server, in a dry run, what it would make of this. Only it knows its defaults and spellings.
    Try(Value),
    /// Write what was tried, which changes these fields.
    Update(String),
}

pub(crate) struct Wish {
    pub wanted: Value,
    /// `None` for `mustnothave`.
    extent: Option<Extent>,
    metadata_extent: Option<Extent>,
    is_enforced: bool,
    /// Whether an API server's complaint, which may quote a value, must be withheld.
    pub is_sensitive: bool,
    /// Its kind's plural.
    resource: String,
}

fn extent(kind: &str) -> Result<Option<Extent>, String> {
    match kind.to_ascii_lowercase().as_str() {
        "musthave" => Ok(Some(Extent::AtLeast)),
        "mustonlyhave" => Ok(Some(Extent::Exactly)),
        "mustnothave" => Ok(None),
        _ => Err("a compliance type must be musthave, mustonlyhave or mustnothave".to_owned()),
    }
}

impl Wish {
    pub fn new(
        template: &ObjectTemplate,
        wanted: Document,
        resource: &str,
        is_enforced: bool,
    ) -> Result<Self, String> {
        let for_metadata = Some(template.metadata_compliance_type.as_str()).filter(|own| !own.is_empty());
        Ok(Self {
            extent: extent(&template.compliance_type)?,
            metadata_extent: for_metadata.map(extent).transpose()?.flatten(),
            is_enforced,
            is_sensitive: wanted.is_sensitive || wanted.value["kind"] == "Secret",
            resource: resource.to_owned(),
            wanted: wanted.value,
        })
    }

    /// Says something of the object, in upstream's form.
    pub fn says(&self, what: &str) -> String {
        self.says_of(text(&self.wanted["metadata"]["name"]), what)
    }

    fn says_of(&self, names: &str, what: &str) -> String {
        let namespace = text(&self.wanted["metadata"]["namespace"]);
        let names = if names.is_empty() { String::new() } else { format!(" [{names}]") };
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        format!("{}{names}{place} {what}", self.resource)
    }

    /// The first step, given the object of that name.
    pub fn look(&self, live: Option<&Value>) -> Step {
        match (self.extent, live) {
            (None, None) => Step::Found(Ok(self.says("missing as expected"))),
            (None, Some(live)) if !live["metadata"]["deletionTimestamp"].is_null() => {
                Step::Found(Err(self.says("found, and still being deleted")))
            }
            (None, Some(_)) if self.is_enforced => Step::Delete,
            (None, Some(_)) => Step::Found(Err(self.says("found, but must not exist"))),
            (Some(_), None) if self.is_enforced => Step::Create,
            (Some(_), None) => Step::Found(Err(self.says("not found"))),
            (Some(extent), Some(live)) => match self.merged(live, extent) {
                merged if merged == *live => Step::Found(self.finding(Vec::new(), live)),
                merged => Step::Try(merged),
            },
        }
    }

    /// The step after [`Step::Try`], given what the API server made of `tried`, or why it refused.
    pub fn after_trial(&self, live: &Value, tried: &Value, trial: Result<Value, String>) -> Step {
        let changes = |new: &Value| merge::differences(&content(new), &content(live), &FieldPath::default());
        match trial.map(|stored| changes(&stored)) {
            Ok(fields) if self.is_enforced && !fields.is_empty() => Step::Update(named(&fields)),
            Ok(fields) => Step::Found(self.finding(fields, live)),
            Err(refusal) => {
                let what = format!(
                    "found but not as specified, at {}, and cannot be changed: {refusal}",
                    named(&changes(tried))
                );
                Step::Found(Err(self.says(&what)))
            }
        }
    }

    /// The finding on an object that differs at these fields, and perhaps in its status, which is never written.
    pub fn finding(&self, mut fields: Vec<FieldPath>, live: &Value) -> Finding {
        fields.extend(self.status_differences(live));
        match fields.is_empty() {
            true => Ok(self.says("found as specified")),
            false => Err(self.says(&format!("found but not as specified, at {}", named(&fields)))),
        }
    }

    /// The finding on a wish with no name, given every object of its kind. It is never enforced.
    pub fn among(&self, all: &[Value]) -> Finding {
        let is_match = |live: &&Value| {
            let merged = self.merged(live, self.extent.unwrap_or(Extent::AtLeast));
            merge::satisfies(&content(&merged), &content(live), Extent::Exactly)
                && self.status_differences(live).is_empty()
        };
        let names: Vec<_> = all.iter().filter(is_match).map(|live| text(&live["metadata"]["name"])).collect();
        let aside = if self.is_enforced { "; an object with no name is not enforced" } else { "" };
        match (self.extent, names.is_empty()) {
            (Some(_), false) => Ok(self.says_of(&named(&names), "found as specified")),
            (Some(_), true) => {
                Err(self
                    .says(&format!("not found as specified, among {}{aside}", counted(all.len(), "object"))))
            }
            (None, false) => Err(self.says_of(&named(&names), &format!("found, but must not exist{aside}"))),
            (None, true) => Ok(self.says("missing as expected")),
        }
    }

    fn merged(&self, live: &Value, extent: Extent) -> Value {
        merge::object(&self.wanted, live, extent, self.metadata_extent.unwrap_or(extent))
    }

    fn status_differences(&self, live: &Value) -> Vec<FieldPath> {
        let (wanted, own, extent) =
            (&self.wanted["status"], &live["status"], self.extent.unwrap_or(Extent::AtLeast));
        if wanted.is_null() || merge::satisfies(wanted, own, extent) {
            return Vec::new();
        }
        let (merged, path) = (merge::value(wanted, own, extent), FieldPath::of(&["status"]));
        let mut fields = merge::differences(&merged, own, &FieldPath::default());
        fields.retain(|field| !(field.find(own).is_null() && merge::is_omitted(field.find(&merged))));
        if fields.is_empty() { vec![path] } else { fields.iter().map(|field| path.join(field)).collect() }
    }
}

/// An object without its status, or the metadata that an API server keeps.
fn content(object: &Value) -> Value {
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.remove("status");
    if let Some(metadata) = content.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key == "labels" || key == "annotations");
    }
    content.into()
}

fn named(all: &[impl ToString]) -> String {
    some_of(all.iter().map(ToString::to_string), MOST_NAMED)
}

/// The InstallPlan that a Subscription of OLM's waits for.
pub(crate) fn pending_install_plan(live: &Value) -> Option<&str> {
    let status = &live["status"];
    let is_waiting =
        Id::of(live).is("operators.coreos.com", "Subscription") && status["state"] == "UpgradePending";
    status["installPlanRef"]["name"]
        .as_str()
        .or(status["installplan"]["name"].as_str())
        .filter(|_| is_waiting)
}
