//! The MachineConfigs that KubeletConfigs, ContainerRuntimeConfigs and mirror sets stand for.
//!
//! Everything is written as drop-ins, so a host keeps the configuration that its installer gave it.

mod containerd;
mod controller;
mod kubelet;
mod kubelet_fields;
mod mirrors;
mod runtime;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::machine_config::{
    GENERATED_BY_ANNOTATION, MachineConfig, MachineConfigPool, MachineConfigSpec, ROLE_LABEL,
};
use drover_api::node_settings::NAME_SUFFIX_ANNOTATION;
use drover_ignition::LATEST_VERSION;
use drover_manifest::{FieldPath, Finding};
use kube::ResourceExt;
use serde_json::json;

pub use self::controller::{cached, present, run};
pub use self::source::{KINDS, Source};
pub use self::status::assess;
use crate::pools;

/// Marks a MachineConfig as generated, and names its source.
pub const FROM_ANNOTATION: &str = "drover.dev/generated-from";

/// All mirror sets together are one source.
const MIRROR_SETS: &str = "mirror sets";

const BUILT_IN_LABEL: &str = "machineconfiguration.openshift.io/mco-built-in";

/// Suffixes decide the order of a merge, and `10` would sort before `2`.
const LAST_SUFFIX: u8 = 9;

/// Texts by their paths.
type Files = BTreeMap<String, String>;

/// What should become of the generated MachineConfigs.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Those that should exist, each with the indices of its sources.
    pub configs: Vec<(MachineConfig, Vec<usize>)>,
    /// The names of those that should go. A source that fails keeps what it has.
    pub stale: Vec<String>,
    /// One for each source, in order.
    pub verdicts: Vec<Verdict>,
}

/// How one source fares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Errors, which stop it, and warnings of what has no effect.
    pub findings: Vec<Finding>,
    /// What it asks for that a node with containerd does not do.
    pub on_containerd: Vec<Finding>,
    /// Whether it is valid, and fails only because it picks none of the pools.
    pub picks_no_pool: bool,
    /// The number in the names of its configs, in which 0 is left out.
    suffix: Option<u8>,
}

impl Verdict {
    /// Whether its configs are left as they are.
    pub fn has_failed(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}

impl Outcome {
    /// Whether `existing`, which this was decided on, needs no change.
    pub fn is_carried_out(&self, existing: &[&MachineConfig]) -> bool {
        let is_there = |wanted: &MachineConfig| existing.iter().any(|each| is_same(each, wanted));
        self.stale.is_empty() && self.configs.iter().all(|(config, _)| is_there(config))
    }
}

fn is_same(stored: &MachineConfig, wanted: &MachineConfig) -> bool {
    stored.metadata.name == wanted.metadata.name
        && stored.spec == wanted.spec
        && origin(stored) == origin(wanted)
        && stored.labels().get(ROLE_LABEL) == wanted.labels().get(ROLE_LABEL)
        && stored.owner_references() == wanted.owner_references()
}

fn origin(config: &MachineConfig) -> Option<&str> {
    config.annotations().get(FROM_ANNOTATION).map(String::as_str)
}

/// Decides the generated configs of these pools. `existing` is every MachineConfig that there is.
pub fn decide(sources: &[Source], pools: &[&MachineConfigPool], existing: &[&MachineConfig]) -> Outcome {
    let verdict = |source: &Source| Verdict {
        findings: [source.validate(), source.without_effect()].concat(),
        on_containerd: source.beyond_containerd(),
        ..Verdict::default()
    };
    let outcome = Outcome { verdicts: sources.iter().map(verdict).collect(), ..Outcome::default() };
    let mut decision = Decision { sources, pools, existing, outcome };
    decision.settings(kubelet::TOPIC);
    decision.settings(runtime::TOPIC);
    decision.mirrors();

    let mut outcome = decision.outcome;
    let failed = sources.iter().zip(&outcome.verdicts).filter(|(_, verdict)| verdict.has_failed());
    let kept: BTreeSet<_> = failed.map(|(source, _)| source.origin()).collect();
    let is_wanted = |name: &String| outcome.configs.iter().any(|(config, _)| config.name_any() == *name);
    let ours = existing.iter().filter(|config| origin(config).is_some_and(|from| !kept.contains(from)));
    outcome.stale = ours.map(|config| config.name_any()).filter(|name| !is_wanted(name)).collect();
    outcome
}

struct Decision<'a> {
    sources: &'a [Source],
    pools: &'a [&'a MachineConfigPool],
    existing: &'a [&'a MachineConfig],
    outcome: Outcome,
}

impl<'a> Decision<'a> {
    /// Those that have a suffix keep it. The others come after them, in name order.
    fn settings(&mut self, topic: &str) {
        let sources = self.sources;
        let mut order: Vec<_> = (0..sources.len())
            .filter(|index| sources[*index].topic() == topic)
            .map(|index| (self.earlier_suffix(&sources[index]), index))
            .collect();
        order.sort_by_key(|(suffix, index)| (suffix.is_none(), sources[*index].name()));

        let mut taken = BTreeMap::<String, BTreeMap<u8, usize>>::new();
        let mut newcomers = Vec::new();
        for (suffix, index) in order {
            let picked = self.picked(index);
            let is_free = |suffix: &u8| {
                !picked.iter().any(|pool| taken.get(pool).is_some_and(|taken| taken.contains_key(suffix)))
            };
            match suffix.filter(is_free) {
                Some(suffix) => self.claim(index, suffix, &picked, &mut taken),
                None if self.outcome.verdicts[index].has_failed() => {}
                None => newcomers.push((index, picked)),
            }
        }
        for (index, picked) in newcomers {
            let last = picked.iter().filter_map(|pool| taken.get(pool)?.keys().last()).max();
            match last.map_or(0, |last| last + 1) {
                suffix @ ..=LAST_SUFFIX => self.claim(index, suffix, &picked, &mut taken),
                _ => self.fail(
                    index,
                    Finding::error(selector_field(), "a pool has used up its ten names for this kind")
                        .help("delete the objects that it no longer needs, the latest among them"),
                ),
            }
        }
        if topic == kubelet::TOPIC {
            taken.iter().for_each(|(pool, claims)| self.warn_of_overridden(pool, claims));
        }
    }

    fn earlier_suffix(&self, source: &Source) -> Option<u8> {
        let number = |text: &str| if text.is_empty() { Some(0) } else { text.parse().ok() };
        let annotated = source.meta().annotations.as_ref().and_then(|all| all.get(NAME_SUFFIX_ANNOTATION));
        let in_use = || {
            let own = self.existing.iter().find(|config| origin(config) == Some(&source.origin()))?;
            number(own.name_any().rsplit_once(source.topic())?.1.trim_start_matches('-'))
        };
        annotated.and_then(|text| number(text)).filter(|suffix| *suffix <= LAST_SUFFIX).or_else(in_use)
    }

    /// The names of the pools that a source picks. Adds the faults that depend on them.
    fn picked(&mut self, index: usize) -> Vec<String> {
        let source = &self.sources[index];
        let selector = source.pool_selector().and_then(pools::selector);
        let is_picked =
            |pool: &&&MachineConfigPool| selector.as_ref().is_some_and(|each| each.picks(pool.labels()));
        let picked: Vec<_> = self.pools.iter().filter(is_picked).collect();
        let verdict = &mut self.outcome.verdicts[index];
        if picked.is_empty() && !verdict.has_failed() {
            let help =
                "the built-in pools have the label `pools.operator.machineconfiguration.openshift.io/NAME`";
            verdict
                .findings
                .push(Finding::error(selector_field(), "it picks no MachineConfigPool").help(help));
            verdict.picks_no_pool = true;
        }
        if let Source::Kubelet(config) = source {
            verdict.findings.extend(picked.iter().find_map(|pool| kubelet::fault_in(&config.spec, pool)));
        }
        let mut names: Vec<_> = picked.iter().map(|pool| pool.name_any()).collect();
        if verdict.has_failed() {
            // Its configs stay, so their names are still taken.
            let own = self.existing.iter().filter(|config| origin(config) == Some(&source.origin()));
            names.extend(own.filter_map(|config| config.labels().get(ROLE_LABEL).cloned()));
        }
        names
    }

    fn claim(
        &mut self,
        index: usize,
        suffix: u8,
        picked: &[String],
        taken: &mut BTreeMap<String, BTreeMap<u8, usize>>,
    ) {
        for pool in picked {
            taken.entry(pool.clone()).or_default().insert(suffix, index);
        }
        if !self.outcome.verdicts[index].has_failed()
            && self.emit(&[index], picked, suffix, &self.sources[index].files())
        {
            self.outcome.verdicts[index].suffix = Some(suffix);
        }
    }

    fn warn_of_overridden(&mut self, pool: &str, claims: &BTreeMap<u8, usize>) {
        let verdicts = &mut self.outcome.verdicts;
        let working: Vec<_> =
            claims.values().copied().filter(|index| !verdicts[*index].has_failed()).collect();
        let Some((last, earlier)) = working.split_last() else { return };
        let message = format!(
            "it has no effect in the pool {pool}, which takes all its settings from the later {}",
            self.sources[*last].origin()
        );
        for index in earlier {
            verdicts[*index]
                .findings
                .push(Finding::warning(selector_field(), &message).help("make one object of the two"));
        }
    }

    /// One bad set stops them all, since leaving it out could send pulls to a registry that it forbids.
    fn mirrors(&mut self) {
        let sources = self.sources;
        let sets: Vec<_> =
            (0..sources.len()).filter(|index| sources[*index].topic() == mirrors::TOPIC).collect();
        if let Some(bad) = sets.iter().find(|index| self.outcome.verdicts[**index].has_failed()) {
            let message = format!("no mirrors change while {} has a fault", sources[*bad].title());
            for index in &sets {
                let verdict = &mut self.outcome.verdicts[*index];
                if !verdict.has_failed() {
                    verdict.findings.push(Finding::warning(FieldPath::of(&["spec"]), &message));
                }
            }
            return;
        }
        let rules: Vec<_> = sets.iter().flat_map(|index| sources[*index].mirror_rules()).collect();
        let built_in = self.pools.iter().filter(|pool| pool.labels().contains_key(BUILT_IN_LABEL));
        let files = mirrors::files(&rules);
        if !files.is_empty() {
            self.emit(&sets, &built_in.map(|pool| pool.name_any()).collect::<Vec<_>>(), 0, &files);
        }
    }

    /// Adds a config for each pool, unless one of the names is another's.
    fn emit(&mut self, from: &[usize], pools: &[String], suffix: u8, files: &Files) -> bool {
        let Some(source): Option<&'a Source> = from.first().map(|index| &self.sources[*index]) else {
            return false;
        };
        let configs: Vec<_> = pools.iter().map(|pool| config(source, pool, suffix, files)).collect();
        let is_anothers = |name: &String| {
            self.existing.iter().any(|each| each.name_any() == *name && origin(each).is_none())
        };
        if let Some(name) = configs.iter().map(ResourceExt::name_any).find(is_anothers) {
            let message = format!("there is already a MachineConfig {name}, which drover did not generate");
            let fault = Finding::error(FieldPath::of(&["metadata", "name"]), message)
                .help("rename or delete that one");
            from.iter().for_each(|index| self.fail(*index, fault.clone()));
            return false;
        }
        self.outcome.configs.extend(configs.into_iter().map(|config| (config, from.to_vec())));
        true
    }

    fn fail(&mut self, index: usize, fault: Finding) {
        self.outcome.verdicts[index].findings.push(fault);
    }
}

fn selector_field() -> FieldPath {
    FieldPath::of(&["spec", "machineConfigPoolSelector"])
}

/// A change to these bytes starts a rollout in every pool that has such a config.
fn config(source: &Source, pool: &str, suffix: u8, files: &Files) -> MachineConfig {
    let file = |(path, text): (&String, &String)| {
        let source = format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(text));
        json!({"path": path, "mode": 0o644, "overwrite": true, "contents": {"source": source}})
    };
    let files: Vec<_> = files.iter().map(file).collect();
    let ignition = json!({"ignition": {"version": LATEST_VERSION}, "storage": {"files": files}});
    let ending = if suffix == 0 { String::new() } else { format!("-{suffix}") };
    let spec = MachineConfigSpec { config: Some(ignition), ..MachineConfigSpec::default() };
    let mut config = MachineConfig::new(&format!("99-{pool}-generated-{}{ending}", source.topic()), spec);
    config.labels_mut().insert(ROLE_LABEL.to_owned(), pool.to_owned());
    config.annotations_mut().extend([
        (FROM_ANNOTATION.to_owned(), source.origin()),
        (GENERATED_BY_ANNOTATION.to_owned(), format!("drover-{}", env!("CARGO_PKG_VERSION"))),
    ]);
    config.metadata.owner_references = source.as_owner().map(|owner| vec![owner]);
    config
}
