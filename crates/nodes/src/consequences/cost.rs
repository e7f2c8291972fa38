//! What it costs a node to go from one pool's config to another's, and which configs are to blame.

use std::collections::BTreeSet;

use drover_api::machine_config::{MachineConfig, MachineConfigPool, MachineConfigSpec};
use drover_manifest::printable;
use drover_plan::{Cause, Comparison, Consequence, Effect, Object, When, diff};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::side::Side;
use crate::disk::{Preview, Step};
use crate::disruption::{BootSettings, Disruption, first_boot_only};
use crate::maintenance::{self, WINDOW_ANNOTATION};
use crate::policy::{self, Policy};
use crate::{pool_status, pools, render, validate};

const SPARING: &str =
    "# To spare a reboot, check this and add it to nodeDisruptionPolicy in MachineConfiguration cluster";

/// A config that a node gains, loses, or gets another version of.
struct Edit<'a> {
    object: &'a Object,
    specs: [MachineConfigSpec; 2],
    paths: BTreeSet<String>,
}

/// The consequences for nodes that were in the pool `from`, if any, and will be in `pool`.
pub(super) fn of(
    comparison: &Comparison,
    (old, from): (&Side, Option<&str>),
    (new, pool): (&Side, &MachineConfigPool),
) -> Vec<Consequence> {
    let name = pool.name_any();
    let say = |effect, summary: &str| Consequence::new(effect, "pool", &name, summary);
    let earlier = from.and_then(|from| old.pools.get(from));
    let (before, after) = (earlier.map(|pool| old.sources(pool)).unwrap_or_default(), new.sources(pool));
    let edits = edits([(old, &before), (new, &after)]);
    let is_paused = |pool: &MachineConfigPool| pool.spec.paused == Some(true);
    // What a paused pool has been holding back lands when its nodes are free of it.
    let released = earlier.filter(|earlier| is_paused(earlier) && !is_paused(pool));
    let backlog = released.filter(|pool| !comparison.is_live || pools::reached(pool) != pools::target(pool));
    // So does what has been waiting for a window or a veto, when those change.
    let timing = timing(pool, new);
    let backlog =
        backlog.or(earlier.filter(|was| pool_status::is_closed(was) && self::timing(was, old) != timing));
    let own_faults: Vec<_> = validate::pool(pool).into_iter().filter(|finding| finding.is_error()).collect();
    if !own_faults.is_empty()
        && (!edits.is_empty()
            || earlier.is_none_or(|earlier| {
                earlier.spec != pool.spec || earlier.annotations() != pool.annotations()
            }))
    {
        let causes = own_faults.iter().map(|fault| Cause::new(fault.to_string(), ""));
        return vec![say(Effect::Refused, "it is not valid, so no node is updated").because(causes)];
    }
    if edits.is_empty() && backlog.is_none() {
        return Vec::new();
    }

    let target = match merge(&name, &after, new) {
        Ok(spec) => spec,
        Err((culprits, causes))
            if comparison.is_live && !edits.iter().any(|edit| culprits.contains(&*edit.object.id().name)) =>
        {
            return vec![
                say(
                    Effect::CannotTell,
                    "drover cannot merge the configs that it already has, so its nodes may reboot",
                )
                .because(causes),
            ];
        }
        Err((_, causes)) => {
            return vec![
                say(Effect::Refused, "its configs cannot be merged, so no node is updated").because(causes),
            ];
        }
    };
    let running = |pool| Some(old.configs.get(pools::reached(pool)?)?.0.spec.clone());
    let mut found = Vec::new();
    let base = match (backlog.and_then(running), merge(&name, &before, old)) {
        (Some(running), _) => Some(running),
        (None, merged) => {
            let summary = if released.is_some() {
                "it is unpaused, so its nodes get whatever has been waiting"
            } else {
                "its nodes may get whatever has been waiting"
            };
            found.extend(backlog.map(|_| say(Effect::MayReboot, summary)));
            merged.ok().map(|merged| earlier.map(|_| merged)).unwrap_or_else(|| earlier.and_then(running))
        }
    };
    let previews = base.as_ref().map(|base| (Preview::of(base), Preview::of(&target)));
    match (&base, previews) {
        (Some(base), Some((Ok(before), Ok(after)))) => {
            let transition =
                Transition { comparison, specs: [base, &target], edits: &edits, policy: &new.policy };
            found.extend(transition.cost(pool, &before.steps_to(&after)));
            found.extend(transition.masked(&name, &before.steps_to(&after), new, &new.sources(pool)));
        }
        (_, Some((_, Err(fault)))) => {
            found.push(
                say(Effect::Refused, "its nodes cannot apply the config")
                    .because([Cause::new(fault.to_string(), "")]),
            );
        }
        _ => found.push(say(Effect::CannotTell, "what its nodes run now is unknown, so they may reboot")),
    }
    for each in found.iter_mut().filter(|each| each.effect != Effect::Nothing) {
        if let Some(from) = from.filter(|from| *from != name) {
            each.summary = format!("nodes come from the pool {from}; {}", each.summary);
        }
        if is_paused(pool) {
            each.when = When::Unpaused;
        }
        if each.effect != Effect::Refused {
            each.summary += &timing;
        }
    }
    found
}

/// The end of a summary, where a pool's nodes may not start at once.
fn timing(pool: &MachineConfigPool, side: &Side) -> String {
    let window = pool.annotations().get(WINDOW_ANNOTATION);
    let window = window.map(|text| format!("; in the maintenance window {}", printable(text.trim())));
    let is_vetoed = !maintenance::vetoes(side.pools.values()).is_empty();
    window.unwrap_or_default() + if is_vetoed { "; once no pool has a veto" } else { "" }
}

/// The error has the names of the configs at fault, and their faults.
fn merge(
    pool: &str,
    sources: &[&MachineConfig],
    side: &Side,
) -> Result<MachineConfigSpec, (BTreeSet<String>, Vec<Cause>)> {
    let rendering = render::render(pool, sources);
    let fault = |(name, finding): &(String, drover_manifest::Finding)| {
        let cause = Cause::new(finding.to_string(), "");
        (
            name.clone(),
            side.configs.get(name).into_iter().fold(cause, |cause, (_, object)| cause.from(object)),
        )
    };
    let faults = || rendering.findings.iter().filter(|(_, finding)| finding.is_error()).map(fault).unzip();
    rendering.config.as_ref().map(|config| config.spec.clone()).ok_or_else(faults)
}

fn edits<'a>(sides: [(&'a Side, &[&MachineConfig]); 2]) -> Vec<Edit<'a>> {
    let names: BTreeSet<_> =
        sides.iter().flat_map(|(_, sources)| sources.iter().map(|each| each.name_any())).collect();
    let edit = |name: String| {
        let [old, new] = sides.map(|(side, sources)| {
            side.configs.get(&name).filter(|_| sources.iter().any(|each| each.name_any() == name))
        });
        // Its role decides its place in the merge.
        let [was, is] = [old, new]
            .map(|each| each.map(|(config, _)| (&config.spec, config.labels().get(super::ROLE_LABEL))));
        let object = &new.or(old).filter(|_| was != is)?.1;
        let specs = [was, is].map(|each| each.map(|(spec, _)| spec.clone()).unwrap_or_default());
        let [before, after] = specs.each_ref().map(|spec| Preview::of(spec).unwrap_or_default());
        let paths = before.steps_to(&after).into_iter().map(|step| step.change.path).collect();
        Some(Edit { object, specs, paths })
    };
    names.into_iter().filter_map(edit).collect()
}

struct Transition<'a> {
    comparison: &'a Comparison,
    specs: [&'a MachineConfigSpec; 2],
    edits: &'a [Edit<'a>],
    policy: &'a Policy,
}

impl Transition<'_> {
    fn cost(&self, pool: &MachineConfigPool, steps: &[Step<'_>]) -> Option<Consequence> {
        let say = |effect, summary: &str| Consequence::new(effect, "pool", pool.name_any(), summary);
        let [old, new] = self.specs;
        let fixed = first_boot_only(old, new);
        if !fixed.is_empty() {
            let cause = |field: &String| {
                self.blame(Cause::new(field, "changes"), |edit| {
                    first_boot_only(&edit.specs[0], &edit.specs[1]).contains(field)
                })
            };
            let summary = "only a first boot can make this change, so nodes become Unreconcilable and the rollout stops";
            return Some(say(Effect::Refused, summary).because(fixed.iter().map(cause)));
        }
        let [before, after] = self.specs.map(BootSettings::of);
        let changes: Vec<_> = steps.iter().map(|step| step.change.clone()).collect();
        let disruption = Disruption::under(self.policy, &before, &after, &changes);
        let mut causes: Vec<_> =
            before.differences(&after).into_iter().map(|field| self.setting(field)).collect();
        // What forces a reboot comes first.
        let (forcing, others): (Vec<_>, Vec<_>) =
            steps.iter().partition(|step| disruption.reboot_for.contains(&step.change.path));
        causes.extend(forcing.iter().filter_map(|step| self.path(step, "")));
        let aside = if disruption.reboots() { ", which alone needs no reboot" } else { "" };
        causes.extend(others.iter().filter_map(|step| self.path(step, aside)));

        let pace = match &pool.spec.max_unavailable {
            Some(IntOrString::String(share)) => format!("{share} at a time"),
            _ => format!("{} at a time", pools::max_unavailable(pool, 0).unwrap_or(1)),
        };
        let services = disruption.services.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let (effect, summary) = match disruption {
            _ if disruption.reboots() => (Effect::Reboot, format!("drain and reboot, {pace}")),
            Disruption { drain: true, .. } if services.is_empty() => {
                (Effect::Drain, format!("drain, {pace}; no reboot"))
            }
            Disruption { drain: true, .. } => {
                (Effect::Drain, format!("drain and {services}, {pace}; no reboot"))
            }
            _ if !services.is_empty() => (Effect::Reload, format!("{services}; no drain and no reboot")),
            _ if !causes.is_empty() => (Effect::Write, "no drain and no reboot".to_owned()),
            _ => return None,
        };
        let entries = (before == after).then(|| policy::suggest(self.policy, new, &changes)).flatten();
        let suggestion = entries.map(|yaml| format!("{SPARING}\n{yaml}"));
        Some(Consequence { suggestion, ..say(effect, &summary).because(causes) })
    }

    /// Paths that a config changes and the merge does not.
    fn masked(
        &self,
        pool: &str,
        steps: &[Step<'_>],
        new: &Side,
        sources: &[&MachineConfig],
    ) -> Option<Consequence> {
        let is_lost = |path: &&String| !steps.iter().any(|step| step.change.path == **path);
        let lost: Vec<_> = self
            .edits
            .iter()
            .flat_map(|edit| edit.paths.iter().filter(is_lost).map(move |path| (edit, path)))
            .collect();
        lost.first()?;
        let previews: Vec<_> = sources
            .iter()
            .map(|source| (source.name_any(), Preview::of(&source.spec).unwrap_or_default()))
            .collect();
        let cause = |(edit, path): (&Edit<'_>, &String)| {
            let (winner, _) = previews
                .iter()
                .rfind(|(_, preview)| preview.has(path))
                .filter(|(name, _)| **name != *edit.object.id().name)?;
            Some(
                Cause::new(path, format!("of {} is overridden", edit.object.id()))
                    .from(&new.configs.get(winner)?.1),
            )
        };
        let causes: Vec<_> = lost.into_iter().filter_map(cause).collect();
        let summary = "another config has the last word, so these paths stay as they are";
        (!causes.is_empty()).then(|| Consequence::new(Effect::Nothing, "pool", pool, summary).because(causes))
    }

    fn setting(&self, field: &str) -> Cause {
        let value = |spec: &MachineConfigSpec| json!(spec)[field].take();
        let lines = |spec: &MachineConfigSpec| -> String {
            let all = match value(spec) {
                Value::Array(items) => items,
                other => vec![other],
            };
            all.iter()
                .filter_map(Value::as_str)
                .filter(|text| !text.is_empty())
                .flat_map(|text| [text, "\n"])
                .collect()
        };
        let [old, new] = self.specs.map(lines);
        let cause = Cause::new(field, "changes")
            .showing(diff::files(old.as_bytes(), new.as_bytes()).unwrap_or_default());
        self.blame(cause, |edit| lines(&edit.specs[0]) != lines(&edit.specs[1]))
    }

    /// `None` for a directory that only holds SSH keys.
    fn path(&self, step: &Step<'_>, aside: &str) -> Option<Cause> {
        let path = &step.change.path;
        let (remark, diff) = match step.contents {
            None if step.change.is_ssh_keys() => return None,
            None => ("", None),
            Some(_) if step.change.is_ssh_keys() => (" (SSH keys)", None),
            Some(_) if !step.is_public || self.comparison.private.covers(path) => {
                (" (hidden: it is not world-readable)", None)
            }
            Some([old, new]) => diff::files(old, new).map_or((" (not text)", None), |diff| ("", Some(diff))),
        };
        let cause =
            Cause::new(path, format!("{}{remark}{aside}", step.how)).showing(diff.unwrap_or_default());
        Some(self.blame(cause, |edit| edit.paths.contains(path)))
    }

    /// A change of order alone is put down to every config that was edited.
    fn blame(&self, cause: Cause, is_behind: impl Fn(&Edit<'_>) -> bool) -> Cause {
        let is_plain = self.edits.iter().any(&is_behind);
        self.edits
            .iter()
            .filter(|edit| !is_plain || is_behind(edit))
            .fold(cause, |cause, edit| cause.from(edit.object))
    }
}
