//! What a MachineSet needs, from the machines that exist.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_api::machine::{DeletePolicy, Machine, MachineSet, MachineSetStatus, Phase};
use drover_kubernetes::conditions;
use drover_manifest::{Finding, listed};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::update::Update;
use crate::facts::{MOST_NAMED, controller_of, is_deleting};

/// The condition that is present, and False, while the cluster autoscaler would refuse the set's annotations.
const AUTOSCALABLE: &str = "drover.dev/Autoscalable";

/// A machine with this annotation is the first to go when its set shrinks.
pub const DELETE_ANNOTATION: &str = "machine.openshift.io/delete-machine";
const OLD_DELETE_ANNOTATION: &str = "machine.openshift.io/cluster-api-delete-machine";

/// What to do about one set.
#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// Machines that match and have no controller. Nothing else is done until they are the set's.
    pub adopt: Vec<&'a Machine>,
    /// How many machines are missing.
    pub create: usize,
    /// The surplus machines.
    pub delete: Vec<&'a Machine>,
    /// The stale machines that go now, in a rolling replacement.
    pub replace: Vec<&'a Machine>,
    /// The set as it is before any of that.
    pub status: MachineSetStatus,
    /// When the next machine will have been ready for long enough.
    pub available_in: Option<Duration>,
    /// When the next replacement will have taken too long.
    pub late_in: Option<Duration>,
}

impl Decision<'_> {
    /// Whether any machine is to be adopted, created or deleted.
    pub fn changes_machines(&self) -> bool {
        !self.adopt.is_empty() || self.create > 0 || !self.delete.is_empty() || !self.replace.is_empty()
    }
}

/// `ready_since` gives the time since which a machine's node has been ready.
pub fn decide<'a>(
    set: &MachineSet,
    machines: impl IntoIterator<Item = &'a Machine>,
    ready_since: impl Fn(&Machine) -> Option<Timestamp>,
    now: Timestamp,
) -> Decision<'a> {
    let mut decision = Decision { status: set.status.clone().unwrap_or_default(), ..Decision::default() };
    let status = &mut decision.status;
    status.observed_generation = set.metadata.generation.unwrap_or_default();
    (status.error_reason, status.error_message) = (None, None);
    let selector = match super::selector(set) {
        Ok(selector) => selector,
        Err(fault) => {
            (status.error_reason, status.error_message) =
                (Some("InvalidConfiguration".into()), Some(fault.to_string()));
            return decision;
        }
    };

    let faults = crate::autoscaler::validate(set).into_iter().filter(Finding::is_error);
    match listed(faults, MOST_NAMED).as_str() {
        "" => status.conditions.retain(|each| each.kind != AUTOSCALABLE),
        faults => conditions::set(
            &mut status.conditions,
            AUTOSCALABLE,
            Some(false),
            "InvalidAnnotation",
            faults,
            now,
        ),
    }

    let (mut members, mut leaving, mut orphans) = (Vec::new(), Vec::new(), Vec::new());
    for machine in machines {
        if machine.metadata.namespace != set.metadata.namespace || !selector.picks(machine.labels()) {
            continue;
        }
        let is_own = controller_of(machine).map(|owner| Some(&owner.uid) == set.metadata.uid.as_ref());
        match (is_own, is_deleting(machine)) {
            (Some(true), false) => members.push(machine),
            (Some(true), true) => leaving.push(machine),
            (None, false) => orphans.push(machine),
            _ => {}
        }
    }

    let must_be_ready_for = SignedDuration::from_secs(set.spec.min_ready_seconds.unwrap_or_default().into());
    let wait = |machine: &Machine| {
        Some(must_be_ready_for - now.duration_since(ready_since(machine)?).max(SignedDuration::ZERO))
    };
    let waits: Vec<_> = members.iter().filter_map(|machine| wait(machine)).collect();
    let has_every_label = |machine: &&&Machine| {
        set.spec.template.metadata.labels.iter().all(|(key, value)| machine.labels().get(key) == Some(value))
    };
    let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    status.replicas = count(members.len());
    status.label_selector = selector.to_string();
    // Upstream leaves a zero out, and `oc get` shows a blank for it.
    let unless_zero = |number| Some(count(number)).filter(|number| *number > 0);
    status.fully_labeled_replicas = unless_zero(members.iter().filter(has_every_label).count());
    status.ready_replicas = unless_zero(waits.len());
    status.available_replicas = unless_zero(waits.iter().filter(|wait| !wait.is_positive()).count());
    decision.available_in =
        waits.iter().filter(|wait| wait.is_positive()).min().map(|wait| wait.unsigned_abs());

    // Replacing what the garbage collector removes would keep a foreground deletion going for ever.
    if set.metadata.deletion_timestamp.is_some() {
        return decision;
    }
    let wanted = usize::try_from(set.spec.replicas).unwrap_or(members.len());
    if orphans.is_empty() {
        decision.create = wanted.saturating_sub(members.len());
        let policy = set.spec.delete_policy.unwrap_or_default();
        members.sort_by_key(|machine| deletion_rank(machine, policy));
        decision.delete = members[..members.len().saturating_sub(wanted)].to_vec();
        let availability = &|machine: &Machine| wait(machine).map(|wait| !wait.is_positive());
        Update { set, members: &members, leaving: &leaving, availability, now }.decide(&mut decision);
    }
    decision.adopt = orphans;
    decision
}

/// Whether these annotations ask that their machine be the first to go.
pub(crate) fn is_marked(annotations: &BTreeMap<String, String>) -> bool {
    [DELETE_ANNOTATION, OLD_DELETE_ANNOTATION].iter().any(|key| annotations.contains_key(*key))
}

/// The lowest goes first. The UID is the random part, and is the same in every pass.
fn deletion_rank(machine: &Machine, policy: DeletePolicy) -> impl Ord + '_ {
    let status = machine.status.as_ref();
    let has_failed = status.is_some_and(|status| {
        status.phase == Some(Phase::Failed) || status.error_reason.is_some() || status.error_message.is_some()
    });
    let created = machine.creation_timestamp().map_or(0, |time| time.0.as_second());
    let by_policy = match policy {
        DeletePolicy::Random => status.is_some_and(|status| status.node_ref.is_some()).into(),
        DeletePolicy::Oldest => created,
        DeletePolicy::Newest => -created,
    };
    (!is_marked(machine.annotations()), !has_failed, by_policy, &machine.metadata.uid)
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub const NOW: Timestamp = Timestamp::constant(2_000_000_000, 0);

    pub fn set(replicas: i32, policy: Option<&str>) -> MachineSet {
        let spec = json!({
            "replicas": replicas, "deletePolicy": policy, "minReadySeconds": 60,
            "selector": {"matchLabels": {"set": "a"}}, "template": {"metadata": {"labels": {"set": "a"}}},
        });
        serde_json::from_value(json!({"metadata": {"name": "a", "uid": "set"}, "spec": spec})).unwrap()
    }

    pub fn machine(name: &str, days_old: i64, edit: impl FnOnce(&mut Value)) -> Machine {
        let owner =
            json!({"apiVersion": "v", "kind": "MachineSet", "name": "a", "uid": "set", "controller": true});
        let created = NOW - SignedDuration::from_hours(24 * days_old);
        let metadata = json!({
            "name": name, "uid": name, "labels": {"set": "a"}, "ownerReferences": [owner],
            "creationTimestamp": created.to_string(),
        });
        let mut value = json!({"metadata": metadata, "spec": {}, "status": {"nodeRef": {"name": name}}});
        edit(&mut value);
        serde_json::from_value(value).unwrap()
    }

    fn victims(set: &MachineSet, machines: &[Machine]) -> Vec<String> {
        decide(set, machines, |_| None, NOW).delete.iter().map(|machine| machine.name_any()).collect()
    }

    #[test]
    fn the_annotated_machine_goes_first_and_then_the_policy_picks_however_old_they_are() {
        let marked =
            machine("marked", 0, |value| value["metadata"]["annotations"][DELETE_ANNOTATION] = "".into());
        let machines = [machine("500", 500, |_| {}), machine("900", 900, |_| {}), marked];
        assert_eq!(victims(&set(1, Some("Oldest")), &machines), ["marked", "900"]);
        assert_eq!(victims(&set(1, Some("Newest")), &machines), ["marked", "500"]);
        let marked = machine("marked", 0, |value| {
            value["metadata"]["annotations"][OLD_DELETE_ANNOTATION] = "now".into()
        });
        assert_eq!(victims(&set(1, Some("Oldest")), &[machine("900", 900, |_| {}), marked]), ["marked"]);
    }

    #[test]
    fn by_default_a_failed_machine_goes_first_and_then_one_with_no_node() {
        let machines = [
            machine("a-running", 1, |_| {}),
            machine("b-nodeless", 1, |value| value["status"] = Value::Null),
            machine("c-failed", 1, |value| value["status"]["phase"] = "Failed".into()),
        ];
        assert_eq!(victims(&set(1, None), &machines), ["c-failed", "b-nodeless"]);
    }

    #[test]
    fn only_its_own_living_machines_count_and_orphans_are_adopted_before_any_is_created() {
        let mut machines = vec![
            machine("own", 1, |_| {}),
            machine("another's", 1, |value| value["metadata"]["ownerReferences"][0]["uid"] = "other".into()),
            machine("deleting", 1, |value| value["metadata"]["deletionTimestamp"] = NOW.to_string().into()),
            machine("relabelled", 1, |value| value["metadata"]["labels"]["set"] = "b".into()),
            machine("elsewhere", 1, |value| value["metadata"]["namespace"] = "other".into()),
        ];
        assert_eq!(decide(&set(3, None), &machines, |_| None, NOW).create, 2);
        machines.push(machine("orphan", 1, |value| value["metadata"]["ownerReferences"] = json!([])));
        let decision = decide(&set(3, None), &machines, |_| None, NOW);
        assert_eq!((decision.adopt, decision.create), (vec![&machines[5]], 0));
    }

    #[test]
    fn a_set_that_is_being_deleted_or_cannot_recognise_its_machines_does_nothing() {
        let orphans = [machine("orphan", 1, |value| value["metadata"]["ownerReferences"] = json!([]))];
        let [mut deleting, mut mismatched, mut empty] = [3; 3].map(|replicas| set(replicas, None));
        deleting.metadata.deletion_timestamp = orphans[0].creation_timestamp();
        mismatched.spec.template.metadata.labels.clear();
        empty.spec.selector.match_labels = None;
        for (set, is_invalid) in [(deleting, false), (mismatched, true), (empty, true)] {
            for machines in [&orphans[..], &[]] {
                let decision = decide(&set, machines, |_| None, NOW);
                assert!(!decision.changes_machines());
                assert_eq!(decision.status.error_message.is_some(), is_invalid);
            }
        }
    }

    #[test]
    fn a_machine_is_available_once_it_has_been_ready_for_long_enough() {
        let machines = [machine("100", 1, |_| {}), machine("45", 1, |_| {}), machine("never", 1, |_| {})];
        let since =
            |machine: &Machine| Some(NOW - SignedDuration::from_secs(machine.name_any().parse().ok()?));
        let Decision { status, available_in, .. } = decide(&set(3, None), &machines, since, NOW);
        assert_eq!(
            (status.replicas, status.ready_replicas, status.available_replicas),
            (3, Some(2), Some(1))
        );
        assert_eq!(available_in, Some(Duration::from_secs(15)));
    }
}
