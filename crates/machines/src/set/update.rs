//! Says which of a set's machines are stale, and replaces them if the set asks for that.

use std::collections::BTreeSet;

use drover_api::machine::{Machine, MachineSet};
use drover_kubernetes::conditions;
use drover_manifest::{counted, listed, printable, some_of};
use jiff::Timestamp;
use kube::ResourceExt;

use super::decide::{Decision, is_marked};
use super::roll::{Member, Roll};
use super::stale::Template;
use super::strategy::{self, Bounds};
use crate::facts::{MOST_NAMED, failure, time_left};

/// The condition that is False while any machine differs from the template.
pub const UP_TO_DATE: &str = "UpToDate";

pub(super) const STALE: &str = "Stale";
pub(super) const REPLACING: &str = "Replacing";
pub(super) const FAILED: &str = "ReplacementFailed";
const INVALID: &str = "InvalidStrategy";

/// A set's own machines.
pub(super) struct Update<'a, 'b> {
    pub set: &'b MachineSet,
    /// Those that are not being deleted, in the order in which the set would give them up.
    pub members: &'b [&'a Machine],
    pub leaving: &'b [&'a Machine],
    /// `None` if its node is not ready, and otherwise whether it has been for long enough.
    pub availability: &'b dyn Fn(&Machine) -> Option<bool>,
    pub now: Timestamp,
}

impl<'a> Update<'a, '_> {
    /// Sets the condition. In mid-roll it also overrules what the set's size alone would have it do.
    pub fn decide(&self, decision: &mut Decision<'a>) {
        let template = Template::new(&self.set.spec.template.spec);
        let (mut stale, mut fields) = (BTreeSet::new(), BTreeSet::new());
        for machine in self.members {
            let differences = template.differences(machine);
            stale.extend((!differences.is_empty()).then(|| machine.name_any()));
            fields.extend(differences);
        }
        let (reason, outlook) = self.roll(&template, decision);
        let (is_up_to_date, reason, message) = match stale.len() {
            0 if reason != REPLACING => (true, "", String::new()),
            0 => (false, reason, outlook),
            count => {
                let (count, names) = (counted(count, "stale machine"), some_of(&stale, MOST_NAMED));
                let fields = some_of(fields.iter().map(|field| printable(field)), MOST_NAMED);
                (
                    false,
                    reason,
                    format!("{count} ({names}), differing from the template in {fields}. {outlook}"),
                )
            }
        };
        let all = &mut decision.status.conditions;
        conditions::set(all, UP_TO_DATE, Some(is_up_to_date), reason, &message, self.now);
    }

    /// Gives the condition's reason, and what happens next.
    fn roll(&self, template: &Template<'_>, decision: &mut Decision<'a>) -> (&'static str, String) {
        let (bounds, fault) = match strategy::bounds(self.set) {
            Ok(Some(bounds)) => (bounds, None),
            Ok(None) => {
                let advice =
                    format!("Delete them, or annotate the set with {}=RollingUpdate", strategy::STRATEGY);
                return (STALE, advice);
            }
            Err(faults) => {
                (Bounds::default(), Some((INVALID, format!("None is replaced: {}", listed(faults, 1)))))
            }
        };
        let is_finishing = self.leaving.iter().any(|each| template.supersedes(each));
        let superseded = Vec::from_iter(self.members.iter().map(|each| template.supersedes(each)));
        if !superseded.contains(&true) && (!is_finishing || fault.is_some()) {
            return (
                STALE,
                "They were changed after they were made from it, so they are not replaced".to_owned(),
            );
        }

        // The autoscaler marks a machine and then shrinks the set, whose surge would hide that from it.
        let marks_count = !is_marked(&self.set.spec.template.metadata.annotations);
        let members = Vec::from_iter(self.members.iter().zip(superseded).map(|(machine, is_superseded)| {
            let is_marked = marks_count && is_marked(machine.annotations());
            let is_available = failure(machine).is_none() && (self.availability)(machine) == Some(true);
            Member { is_old: is_superseded || is_marked, is_available, is_marked }
        }));
        let awaited =
            self.members.iter().zip(&members).filter(|(_, each)| !each.is_old && !each.is_available);
        let mut awaited = Vec::from_iter(awaited.map(|(machine, _)| *machine));
        awaited.sort_by_key(|machine| &machine.metadata.name);
        let has_more = members.iter().any(|each| each.is_old);
        let stop = fault.or_else(|| self.failed(&awaited, bounds, decision).filter(|_| has_more));

        let wanted = usize::try_from(self.set.spec.replicas).unwrap_or(members.len());
        let step = Roll {
            wanted,
            bounds,
            members: &members,
            leaving: self.leaving.len(),
            is_stopped: stop.is_some(),
        }
        .step();
        let machines = |places: Vec<usize>| places.into_iter().map(|place| self.members[place]).collect();
        (decision.create, decision.delete, decision.replace) =
            (step.create, machines(step.surplus), machines(step.replace));
        stop.unwrap_or_else(|| {
            let waits = (awaited.iter().map(|each| format!("{} to be available", each.name_any())))
                .chain(self.leaving.iter().map(|each| format!("{} to be deleted", each.name_any())));
            match some_of(waits, MOST_NAMED) {
                none if none.is_empty() => (REPLACING, "They are being replaced".to_owned()),
                waits => (REPLACING, format!("Waiting for {waits}")),
            }
        })
    }

    /// The first replacement that has failed, or is late. It also notes when the next would be.
    fn failed(
        &self,
        awaited: &[&Machine],
        bounds: Bounds,
        decision: &mut Decision<'a>,
    ) -> Option<(&'static str, String)> {
        let stopped = |machine: &Machine, how: String| {
            let advice = "Correct the template, or delete that machine to try again";
            Some((FAILED, format!("Replacement has stopped, because {} {how}. {advice}", machine.name_any())))
        };
        for machine in awaited {
            if let Some(cause) = failure(machine) {
                return stopped(machine, format!("has failed: {}", cause.trim_end_matches('.')));
            }
            if (self.availability)(machine).is_none() {
                let created = machine.creation_timestamp().map_or(self.now, |time| time.0);
                let Some(left) = time_left(created, bounds.timeout, self.now) else {
                    return stopped(machine, "has no ready node, and its time is up".to_owned());
                };
                decision.late_in = decision.late_in.into_iter().chain([left]).min();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::super::decide;
    use super::super::decide::tests::{NOW, machine, set};
    use super::*;

    fn large_set(strategy: Option<&str>) -> MachineSet {
        let mut set = set(2, Some("Oldest"));
        set.spec.template.spec.provider_spec.value = Some(json!({"size": "large"}));
        set.annotations_mut().extend(strategy.map(|name| (strategy::STRATEGY.to_owned(), name.to_owned())));
        set
    }

    fn with_replacement(days_old: i64, status: Value) -> [Machine; 3] {
        let new = machine("new", days_old, |value| {
            value["spec"]["providerSpec"]["value"]["size"] = "large".into();
            value["status"] = status;
        });
        [machine("old", 5, |_| {}), machine("older", 9, |_| {}), new]
    }

    fn decided<'a>(set: &MachineSet, machines: &'a [Machine]) -> (Decision<'a>, drover_api::Condition) {
        let ready_since = |machine: &Machine| crate::facts::node_name(machine).map(|_| Timestamp::UNIX_EPOCH);
        let decision = decide(set, machines, ready_since, NOW);
        let condition = conditions::find(&decision.status.conditions, UP_TO_DATE).unwrap().clone();
        (decision, condition)
    }

    #[test]
    fn stale_machines_are_named_and_stay_unless_the_set_opts_in_correctly() {
        let machines = with_replacement(0, Value::Null);
        for (strategy, reason, create) in
            [(None, STALE, 0), (Some("Rolling"), INVALID, 0), (Some("RollingUpdate"), REPLACING, 1)]
        {
            let (decision, condition) = decided(&large_set(strategy), &machines[..2]);
            assert_eq!((condition.status.as_str(), condition.reason.as_str()), ("False", reason));
            assert_eq!((decision.create, decision.delete.len(), decision.replace.len()), (create, 0, 0));
            let expected =
                "2 stale machines (old, older), differing from the template in providerSpec.value.size.";
            assert!(condition.message.starts_with(expected), "{}", condition.message);
        }
        assert_eq!(decided(&set(2, None), &machines[..2]).1.status, "True");
    }

    #[test]
    fn an_old_machine_goes_only_for_a_replacement_that_works() {
        let failed = json!({"phase": "Failed", "errorMessage": "no such size"});
        for (days_old, status, reason, words, replaced) in [
            (0, json!({"nodeRef": {"name": "new"}}), REPLACING, "being replaced", vec!["older"]),
            (0, Value::Null, REPLACING, "Waiting for new to be available", vec![]),
            (1, Value::Null, FAILED, "new has no ready node", vec![]),
            (0, failed, FAILED, "new has failed: no such size", vec![]),
        ] {
            let machines = with_replacement(days_old, status);
            let (decision, condition) = decided(&large_set(Some("RollingUpdate")), &machines);
            assert!(condition.reason == reason && condition.message.contains(words), "{condition:?}");
            assert_eq!(Vec::from_iter(decision.replace.iter().map(|each| each.name_any())), replaced);
            assert_eq!((decision.create, decision.delete.len()), (0, 0));
            assert_eq!(decision.late_in, words.starts_with("Waiting").then_some(Duration::from_secs(1800)));
        }
    }

    #[test]
    fn going_back_to_the_old_template_removes_only_the_failed_replacement() {
        let mut set = large_set(Some("RollingUpdate"));
        set.spec.template.spec.provider_spec.value = None;
        let machines = with_replacement(0, json!({"phase": "Failed"}));
        let (decision, _) = decided(&set, &machines);
        assert_eq!((decision.create, decision.replace), (0, vec![&machines[2]]));
    }
}
