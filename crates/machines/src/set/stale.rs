//! How a machine differs from its set's template.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use drover_api::machine::{Machine, MachineSpec};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

/// On a Machine: a digest of the template that it was made from.
const DIGEST: &str = "drover.dev/template-digest";

/// On a Machine: the node labels, annotations and taints that its template gave it. Any others are its own.
const GIVEN: &str = "drover.dev/template-fields";

const PROVIDER: &str = "providerSpec.value";

/// What machines are compared with.
pub(crate) struct Template<'a> {
    spec: &'a MachineSpec,
    fields: BTreeMap<String, Value>,
    digest: String,
}

impl<'a> Template<'a> {
    pub fn new(spec: &'a MachineSpec) -> Self {
        let fields = fields(spec);
        let hash = digest(&SHA256, json!(fields).to_string().as_bytes());
        let digest = hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        Self { spec, fields, digest }
    }

    /// The annotations that a new machine remembers this template by.
    pub fn marks(&self) -> impl Iterator<Item = (String, String)> {
        let given = self.fields.keys().filter(|field| !field.starts_with(PROVIDER));
        let marks = [(DIGEST, self.digest.clone()), (GIVEN, Vec::from_iter(given.cloned()).join(","))];
        marks.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value))
    }

    /// The fields of the machine's spec that make it stale.
    pub fn differences(&self, machine: &Machine) -> BTreeSet<String> {
        let (own, wanted) = (&machine.spec, self.spec);
        if (&own.provider_spec, &own.metadata, &own.taints)
            == (&wanted.provider_spec, &wanted.metadata, &wanted.taints)
        {
            return BTreeSet::new();
        }
        let own = fields(own);
        let given = machine.annotations().get(GIVEN).map_or("", String::as_str);
        let inherited = own
            .keys()
            .filter(|field| field.starts_with(PROVIDER) || given.split(',').any(|each| each == *field));
        let compared = self.fields.keys().chain(inherited);
        compared.filter(|field| own.get(*field) != self.fields.get(*field)).cloned().collect()
    }

    /// Whether another machine would be any different. If admission changes every new one, it would not.
    pub fn supersedes(&self, machine: &Machine) -> bool {
        machine.annotations().get(DIGEST) != Some(&self.digest) && !self.differences(machine).is_empty()
    }
}

/// All that shapes an instance or its node. A list in the provider's settings is one field.
fn fields(spec: &MachineSpec) -> BTreeMap<String, Value> {
    let mut fields = BTreeMap::new();
    if let Some(Value::Object(mut settings)) = spec.provider_spec.value.as_ref().and_then(without_blanks) {
        // The same settings are saved under several API versions.
        settings.remove("apiVersion");
        flatten(PROVIDER, settings.into(), &mut fields);
    }
    for (section, entries) in [("labels", &spec.metadata.labels), ("annotations", &spec.metadata.annotations)]
    {
        fields.extend(entries.iter().map(|(key, value)| (format!("metadata.{section}.{key}"), json!(value))));
    }
    for taint in &spec.taints {
        let value = json!(taint.value.as_deref().unwrap_or_default());
        fields.insert(format!("taints.{}:{}", taint.key, taint.effect), value);
    }
    fields
}

fn flatten(path: &str, value: Value, fields: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            entries.into_iter().for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, fields));
        }
        _ => drop(fields.insert(path.to_owned(), value)),
    }
}

/// Go writes out nulls and empty metadata that nobody typed. Other empty objects count: one asks for a spot instance.
fn without_blanks(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(items.iter().filter_map(without_blanks).collect()),
        Value::Object(entries) => {
            let kept = entries.iter().filter_map(|(key, value)| Some((key.clone(), without_blanks(value)?)));
            let kept = kept.filter(|(key, value)| key != "metadata" || *value != json!({}));
            Some(Map::from_iter(kept).into())
        }
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::facts::overlay;

    fn spec(edit: &Value) -> MachineSpec {
        let mut spec = json!({
            "metadata": {"labels": {"tier": "db"}},
            "providerSpec": {"value": {"kind": "A", "size": "small", "disks": [{"gib": 1}]}},
        });
        overlay(&mut spec, edit);
        serde_json::from_value(spec).unwrap()
    }

    fn made_from(spec: &MachineSpec) -> Machine {
        let mut machine = Machine::new("a", spec.clone());
        machine.annotations_mut().extend(Template::new(spec).marks());
        machine
    }

    #[test]
    fn only_what_shapes_the_instance_or_its_node_makes_a_machine_stale() {
        let provider = |value: Value| json!({"providerSpec": {"value": value}});
        let go =
            json!({"apiVersion": "v2", "metadata": {"creationTimestamp": null}, "tags": [], "key": null});
        for (edit, expected) in [
            (provider(json!({"size": "large"})), vec!["providerSpec.value.size"]),
            (provider(json!({"size": null})), vec!["providerSpec.value.size"]),
            (provider(json!({"disks": [{"gib": 2}]})), vec!["providerSpec.value.disks"]),
            (provider(json!({"spotMarketOptions": {}})), vec!["providerSpec.value.spotMarketOptions"]),
            (json!({"metadata": {"labels": {"tier": "web"}}}), vec!["metadata.labels.tier"]),
            (json!({"taints": [{"key": "a", "effect": "NoSchedule"}]}), vec!["taints.a:NoSchedule"]),
            (provider(go), vec![]),
            (
                json!({"providerID": "a", "lifecycleHooks": {"preDrain": [{"name": "a", "owner": "b"}]}}),
                vec![],
            ),
        ] {
            let found = Template::new(&spec(&edit)).differences(&made_from(&spec(&json!({}))));
            assert_eq!(Vec::from_iter(found), expected, "{edit}");
        }
    }

    #[test]
    fn a_label_that_left_the_template_is_stale_and_a_machines_own_is_not() {
        let (plain, racked) = (spec(&json!({})), spec(&json!({"metadata": {"labels": {"rack": "7"}}})));
        let template = Template::new(&plain);
        assert_eq!(Vec::from_iter(template.differences(&made_from(&racked))), ["metadata.labels.rack"]);
        assert!(template.differences(&Machine { spec: racked, ..made_from(&plain) }).is_empty());
    }

    #[test]
    fn a_machine_that_was_changed_after_it_was_made_is_stale_and_not_superseded() {
        let (plain, large) = (spec(&json!({})), spec(&json!({"providerSpec": {"value": {"size": "large"}}})));
        let (template, changed) =
            (Template::new(&plain), Machine { spec: large.clone(), ..made_from(&plain) });
        assert!(!template.differences(&changed).is_empty() && !template.supersedes(&changed));
        assert!(template.supersedes(&made_from(&large)) && template.supersedes(&Machine::new("a", large)));
    }
}
