//! The objects that a Policy carries.

use drover_kubernetes::{Id, holds};
use drover_manifest::{Diagnostics, Dialect, read_documents};
use drover_plan::{Cause, Consequence, Effect, Object, State, When, items, text};
use serde_json::{Value, json};

use super::GROUP;
use super::placement::Placed;

/// Stands for the name of an object that only a template can tell.
const TEMPLATED: &str = "(templated)";

pub(super) struct Policy {
    pub object: Object,
    /// Only those that someone wants to hear of.
    pub carried: Vec<Carried>,
    /// Those whose deletion loses more than the object.
    pub precious: Vec<Carried>,
    pub is_enforced: bool,
    /// Whether any of its templates deletes what it stops asking for.
    pub prunes: bool,
    pub is_disabled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Have,
    Remove,
}

#[derive(Clone)]
pub(super) struct Carried {
    pub object: Object,
    pub verb: Verb,
    pub is_enforced: bool,
    pub prunes: bool,
    /// Whether what arrives differs from what is written.
    pub is_templated: bool,
    /// Its text, if the hub fills something in.
    hub_template: Option<String>,
}

/// Whether a hub's templates can read this object.
pub(super) fn is_template_input(id: &Id) -> bool {
    id.is("", "ConfigMap") || id.is("", "Secret")
}

pub(super) fn enforces(action: &Value) -> bool {
    text(action).eq_ignore_ascii_case("enforce")
}

impl Policy {
    /// `None` for a hub's copy of a policy in a cluster's namespace.
    pub fn read(object: &Object, is_wanted: fn(&Id) -> bool) -> Option<Self> {
        let value = object.value();
        if value["metadata"]["labels"].get(format!("{GROUP}/root-policy")).is_some() {
            return None;
        }
        let (spec, source) = (&value["spec"], object.id().to_string());
        let mut policy = Self {
            object: object.clone(),
            carried: Vec::new(),
            precious: Vec::new(),
            is_enforced: false,
            prunes: false,
            is_disabled: spec["disabled"] == true,
        };
        let templates = items(&spec["policy-templates"]).iter().map(|each| &each["objectDefinition"]["spec"]);
        let is_enforced = |template: &Value| {
            enforces(spec.get("remediationAction").unwrap_or(&template["remediationAction"]))
        };
        policy.is_enforced = templates.clone().all(is_enforced);
        for template in templates {
            let prunes = text(&template["pruneObjectBehavior"]).starts_with("Delete");
            policy.prunes |= prunes;
            for wish in items(&template["object-templates"])
                .iter()
                .chain(&raw_wishes(text(&template["object-templates-raw"])))
            {
                let definition = &wish["objectDefinition"];
                // A validator only looks at a status.
                let is_validator = definition.get("status").is_some() && definition.get("spec").is_none();
                let id = Id::of(definition);
                let (is_heard, is_precious) = (is_wanted(&id) && !is_validator, holds::loss(&id).is_some());
                if !is_heard && !is_precious {
                    continue;
                }
                let json = definition.to_string();
                let carried = Carried {
                    object: Object::new(definition, Some(&source)),
                    verb: if text(&wish["complianceType"]).eq_ignore_ascii_case("mustnothave") {
                        Verb::Remove
                    } else {
                        Verb::Have
                    },
                    is_enforced: is_enforced(template),
                    prunes,
                    is_templated: has_template(definition),
                    hub_template: json.contains("{{hub").then_some(json),
                };
                policy.precious.extend(is_precious.then(|| carried.clone()));
                policy.carried.extend(is_heard.then_some(carried));
            }
        }
        Some(policy)
    }

    pub fn when(&self, placed: &Placed) -> When {
        let enforces =
            self.is_enforced || placed.is_enforced || self.carried.iter().any(|carried| carried.is_enforced);
        if enforces { When::Synced } else { When::Remediated }
    }

    pub fn manner(&self, placed: &Placed) -> &'static str {
        if self.when(placed) == When::Synced {
            "it is enforced at once"
        } else {
            "it only informs until it is remediated"
        }
    }

    /// The objects that may change although the policy's text does not show it.
    pub fn stirred(&self, inputs: &[&Id], hub: &State, is_unknown: bool) -> Vec<Consequence> {
        let namespace = &self.object.id().namespace;
        let inputs: Vec<_> = inputs.iter().filter(|id| id.namespace == *namespace).collect();
        let stir = |carried: &Carried| {
            if is_unknown {
                return Some(
                    carried.uncertain(Cause::new("its earlier version", "is unknown").from(&self.object)),
                );
            }
            let template = carried.hub_template.as_ref().filter(|text| {
                !inputs.is_empty() && ["from", "copy", "lookup"].iter().any(|word| text.contains(word))
            })?;
            let is_named = |id: &Id| template.contains(&format!("\\\"{}\\\"", id.name));
            // A name may be computed, and then it could be any.
            let names_none = || {
                !hub.iter().any(|each| {
                    is_template_input(each.id()) && each.id().namespace == *namespace && is_named(each.id())
                })
            };
            let input =
                inputs.iter().find(|id| is_named(id)).or_else(|| inputs.first().filter(|_| names_none()))?;
            Some(carried.uncertain(Cause::new(input.to_string(), "changes, and is read").from(&self.object)))
        };
        self.carried.iter().filter_map(stir).collect()
    }
}

impl Carried {
    pub fn reads_labels(&self) -> bool {
        self.hub_template.as_ref().is_some_and(|text| text.contains("ManagedClusterLabels"))
    }

    pub fn uncertain(&self, cause: Cause) -> Consequence {
        Consequence::on(
            &self.object,
            Effect::MayReboot,
            "it may arrive with other values, which may reboot nodes",
        )
        .because([cause])
    }
}

fn has_template(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(has_template),
        Value::Object(fields) => fields.values().any(has_template),
        _ => false,
    }
}

/// Text that is not YAML until a template has run gives one object for each API version and kind that it mentions.
fn raw_wishes(raw: &str) -> Vec<Value> {
    let mut diagnostics = Diagnostics::default();
    let documents = read_documents("", raw.as_bytes(), Dialect::Kubectl, &mut diagnostics);
    if let [document] = documents.as_slice()
        && diagnostics.error_count() == 0
        && document.value().is_array()
    {
        return items(document.value()).to_vec();
    }
    let values = |key: &'static str| {
        let value = move |line: &str| {
            Some(
                line.trim_start_matches([' ', '-'])
                    .strip_prefix(key)?
                    .trim()
                    .trim_matches(['"', '\''])
                    .to_owned(),
            )
        };
        raw.lines().filter_map(value).collect::<std::collections::BTreeSet<_>>()
    };
    let verb = if raw.to_lowercase().contains("mustnothave") { "mustnothave" } else { "musthave" };
    let wish = |(version, kind): (&String, &String)| json!({"complianceType": verb, "objectDefinition": {"apiVersion": version, "kind": kind, "metadata": {"name": TEMPLATED}, "spec": {"template": format!("{{{{{raw}")}}});
    let (versions, kinds) = (values("apiVersion:"), values("kind:"));
    versions.iter().flat_map(|version| kinds.iter().map(move |kind| (version, kind))).map(wish).collect()
}
