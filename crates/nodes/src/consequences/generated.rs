//! Turns changes of KubeletConfigs and the like into changes of the MachineConfigs that they generate.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use drover_api::machine_config::MachineConfig;
use drover_kubernetes::Id;
use drover_plan::{Cause, Change, Comparison, Consequence, Effect, Object, State};
use kube::ResourceExt;
use serde_json::json;

use super::side::Side;
use super::{CONFIG, POOL};
use crate::generated::{self, KINDS, Source};

/// One side, after the controller has done its work.
struct Generation {
    /// Every MachineConfig, with the objects that it is generated from.
    configs: BTreeMap<String, (MachineConfig, Vec<Object>)>,
    /// The sources whose effects `configs` shows.
    modelled: BTreeSet<Id>,
    refusals: Vec<(Id, Consequence)>,
}

fn is_source(id: &Id) -> bool {
    KINDS.iter().any(|(group, kind)| id.is(group, kind))
}

/// A change stays as it is if its effect cannot be told: on OpenShift, or if its pool is defined elsewhere.
pub(super) fn expand(comparison: &Comparison) -> (Cow<'_, Comparison>, Vec<Consequence>) {
    let matters = |change: &Change| is_source(change.id()) || change.id().is(POOL.0, POOL.1);
    let has_sources = || comparison.old.iter().chain(comparison.new.iter()).any(|each| is_source(each.id()));
    let is_blind = KINDS.into_iter().chain([CONFIG, POOL]).any(|kind| comparison.is_blind_to(kind));
    if is_blind || !comparison.changes.iter().any(matters) || !has_sources() {
        return (Cow::Borrowed(comparison), Vec::new());
    }
    let old = Generation::of(&comparison.old, None);
    let new = Generation::of(&comparison.new, Some(&old));
    let changed: BTreeSet<_> = comparison.changes.iter().map(Change::id).collect();

    let mut expanded = comparison.clone();
    expanded.changes.retain(|change| {
        let [before, after] =
            change.values().map(|side| side.is_some_and(|each| each["spec"]["autoSizingReserved"] == true));
        let last = if change.new.is_some() { &new } else { &old };
        !last.modelled.contains(change.id()) || before != after
    });
    for name in old.configs.keys().chain(new.configs.keys()).collect::<BTreeSet<_>>() {
        let sides = [&old, &new].map(|side| side.configs.get(name));
        let is_generated =
            |config: &MachineConfig| config.annotations().contains_key(generated::FROM_ANNOTATION);
        if !sides.iter().flatten().any(|(config, _)| is_generated(config)) {
            continue;
        }
        let from = sides
            .iter()
            .rev()
            .flatten()
            .flat_map(|(_, from)| from)
            .min_by_key(|each| !changed.contains(each.id()));
        let [before, after] = sides
            .map(|side| side.map(|(config, _)| Object::new(&json!(config), from.and_then(Object::source))));
        let Some(object) = after.clone().or(before.clone()) else { continue };
        for (state, version) in [(&mut expanded.old, &before), (&mut expanded.new, &after)] {
            state.remove(object.id());
            version.iter().for_each(|version| state.insert(version.clone()));
        }
        expanded.changes.retain(|change| change.id() != object.id());
        if sides[0].map(|(config, _)| &config.spec) != sides[1].map(|(config, _)| &config.spec) {
            expanded.changes.push(Change { object, old: before, new: after });
        }
    }
    let refusals =
        new.refusals.into_iter().filter(|(id, _)| changed.contains(id)).map(|(_, each)| each).collect();
    (Cow::Owned(expanded), refusals)
}

impl Generation {
    /// What was generated `earlier` is still there, although no file has it.
    fn of(state: &State, earlier: Option<&Self>) -> Self {
        let side = Side::read(state, None, &mut Vec::new());
        let mut configs: BTreeMap<_, _> =
            side.configs.into_iter().map(|(name, (config, _))| (name, (config, Vec::new()))).collect();
        for (name, generated) in
            earlier.into_iter().flat_map(|earlier| &earlier.configs).filter(|(_, (_, from))| !from.is_empty())
        {
            configs.entry(name.clone()).or_insert_with(|| generated.clone());
        }
        let parse = |object: &Object| {
            let mut value = object.value();
            value.as_object_mut()?.remove("status");
            Some((object.clone(), Source::parse(&value)?.ok()?))
        };
        let (objects, sources): (Vec<_>, Vec<_>) =
            KINDS.into_iter().flat_map(|kind| state.of_kind(kind)).filter_map(parse).unzip();
        let existing = Vec::from_iter(configs.values().map(|(config, _)| config));
        let outcome = generated::decide(&sources, &Vec::from_iter(side.pools.values()), &existing);

        configs.retain(|name, _| !outcome.stale.contains(name));
        for (config, from) in outcome.configs {
            configs.insert(
                config.name_any(),
                (config, from.iter().map(|index| objects[*index].clone()).collect()),
            );
        }
        let working = objects.iter().zip(&outcome.verdicts).filter(|(_, verdict)| !verdict.has_failed());
        let refusal = |(object, source): (&Object, &Source)| {
            let faults = source.validate().into_iter().filter(|finding| finding.is_error());
            let causes: Vec<_> = faults.map(|fault| Cause::new(fault.to_string(), "")).collect();
            let refusal = Consequence::on(object, Effect::Refused, "it is not valid, so it reaches no node");
            (!causes.is_empty()).then(|| (object.id().clone(), refusal.because(causes)))
        };
        Self {
            configs,
            modelled: working.map(|(object, _)| object.id().clone()).collect(),
            refusals: objects.iter().zip(&sources).filter_map(refusal).collect(),
        }
    }
}
