//! The pools and configs on one side of a change.

use std::collections::BTreeMap;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_api::machine_configuration::NAME;
use drover_plan::{Cause, Consequence, Effect, Object, State, overlay};
use kube::ResourceExt;
use serde_json::json;

use super::{CONFIG, POOL, SETTINGS, built_in_pool};
use crate::policy::{self, Policy};
use crate::{pools, render};

pub(super) struct Side {
    /// The built-in ones are always there.
    pub pools: BTreeMap<String, MachineConfigPool>,
    /// The rendered ones too.
    pub configs: BTreeMap<String, (MachineConfig, Object)>,
    pub policy: Policy,
}

fn mistyped(object: &Object) -> Consequence {
    // The parser's message may quote a value.
    let summary = "a field has the wrong type, so it cannot be applied; `drover check` shows which";
    Consequence::on(object, Effect::Refused, summary)
}

/// The policy of a MachineConfiguration, unless a server would refuse it.
pub(super) fn policy_of(object: &Object) -> Result<Policy, Box<Consequence>> {
    let spec = Some(object.value()["spec"].take()).filter(|spec| !spec.is_null());
    let value = json!({"metadata": {"name": &*object.id().name}, "spec": spec.unwrap_or_else(|| json!({}))});
    let configuration = serde_json::from_value(value).map_err(|_| mistyped(object))?;
    let faults = policy::validate(&configuration).into_iter().filter(|finding| finding.is_error());
    let causes: Vec<_> = faults.map(|fault| Cause::new(fault.to_string(), "")).collect();
    if causes.is_empty() {
        return Ok(Policy::of(&configuration));
    }
    Err(Consequence::on(object, Effect::Refused, "it is not valid, so it cannot be applied")
        .because(causes)
        .into())
}

impl Side {
    /// An object that a server would refuse is added to `refusals`, and stays as it is on the `earlier` side.
    pub fn read(state: &State, earlier: Option<&Self>, refusals: &mut Vec<Consequence>) -> Self {
        let pools = pools::built_in().into_iter().map(|pool| (pool.name_any(), pool)).collect();
        let mut side = Self { pools, configs: BTreeMap::new(), policy: Policy::default() };
        for object in state.of_kind(SETTINGS).into_iter().filter(|object| &*object.id().name == NAME) {
            side.policy = policy_of(object).unwrap_or_else(|refusal| {
                refusals.push(*refusal);
                earlier.map(|side| side.policy.clone()).unwrap_or_default()
            });
        }
        let mut refuse = |object: &Object| refusals.push(mistyped(object));
        for object in state.of_kind(POOL) {
            let mut value =
                built_in_pool(object.id()).map_or_else(|| json!({"spec": {}}), |pool| json!(pool));
            let mut own = object.value();
            // A selector is replaced whole, and a policy's status is no pool's.
            for key in ["nodeSelector", "machineConfigSelector"]
                .into_iter()
                .filter(|key| own["spec"][key].is_object())
            {
                value["spec"][key].take();
            }
            if let Some(fields) = own.as_object_mut() {
                fields.retain(|key, field| key != "status" || field["configuration"].is_object());
            }
            overlay(&mut value, &own);
            let name = object.id().name.to_string();
            let pool = serde_json::from_value(value).map_err(|_| refuse(object)).ok();
            side.pools.extend(pool.or_else(|| earlier?.pools.get(&name).cloned()).map(|pool| (name, pool)));
        }
        for object in state.of_kind(CONFIG) {
            let mut value = json!({"spec": {}});
            overlay(&mut value, &object.value());
            let name = object.id().name.to_string();
            let config = serde_json::from_value(value)
                .map_err(|_| refuse(object))
                .ok()
                .map(|config| (config, object.clone()));
            side.configs
                .extend(config.or_else(|| earlier?.configs.get(&name).cloned()).map(|config| (name, config)));
        }
        side
    }

    /// The configs that a pool merges, in order.
    pub fn sources(&self, pool: &MachineConfigPool) -> Vec<&MachineConfig> {
        render::sources(pool, self.configs.values().map(|(config, _)| config))
    }

    /// The configs that no pool picks.
    pub fn unpicked(&self) -> Vec<Object> {
        let picked: Vec<_> = self.pools.values().flat_map(|pool| self.sources(pool)).collect();
        let is_left = |config: &MachineConfig| {
            !render::is_rendered(config) && !picked.iter().any(|each| std::ptr::eq(*each, config))
        };
        self.configs
            .values()
            .filter(|(config, _)| is_left(config))
            .map(|(_, object)| object.clone())
            .collect()
    }
}
