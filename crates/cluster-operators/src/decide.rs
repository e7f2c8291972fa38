//! The statuses that ClusterOperators and the ClusterVersion should have.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_api::config::{
    ClusterOperator, ClusterOperatorStatus, ClusterVersion, ClusterVersionStatus, OperandVersion,
    RelatedObject, Release, Update,
};
use drover_kubernetes::conditions::{holding, set};
use drover_kubernetes::{Health, Key};
use drover_manifest::{listed, some_of};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

/// Causes that a message spells out, and objects that it names for each. The rest are counted.
const MOST_NAMED: usize = 3;

/// Degraded objects of each kind that are listed as related, beside the kind itself.
const MOST_RELATED: usize = 10;

const MOST_UPDATES: usize = 20;

const AS_EXPECTED: &str = "AsExpected";

/// What is unhealthy among the objects of one kind.
pub(crate) struct Tally {
    pub group: String,
    pub kind: String,
    pub resource: String,
    pub unwell: BTreeMap<Key, (Health, String)>,
}

/// The objects of this health, grouped by the first phrase of what they say, which is the cause. The largest group is first.
fn describe(tallies: &[Tally], wanted: Health) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (rank, tally) in tallies.iter().enumerate() {
        for (key, (_, message)) in tally.unwell.iter().filter(|(_, (health, _))| *health == wanted) {
            let cause = message.split_once("; ").map_or(message.as_str(), |(first, _)| first);
            groups.entry(cause).or_default().push((rank, &tally.kind, key, message.as_str()));
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, objects)| (Reverse(objects.len()), objects.first().copied()));
    let phrases = groups.iter().map(|(cause, objects)| {
        let names = some_of(objects.iter().map(|(_, kind, key, _)| format!("{kind}/{key}")), MOST_NAMED);
        let whole = objects.first().map(|(.., message)| message);
        let shared =
            whole.filter(|whole| objects.iter().all(|(.., message)| message == *whole)).unwrap_or(cause);
        if shared.is_empty() { names } else { format!("{names}: {shared}") }
    });
    listed(phrases, MOST_NAMED)
}

pub(crate) fn operator(
    old: &ClusterOperator,
    tallies: &[Tally],
    version: &str,
    now: Timestamp,
) -> ClusterOperatorStatus {
    let mut status = old.status.clone().unwrap_or_default();
    let [degraded, progressing, paused] =
        [Health::Degraded, Health::Progressing, Health::Paused].map(|health| describe(tallies, health));
    let mut set = |kind, holds, reason, message: &str| {
        set(&mut status.conditions, kind, Some(holds), reason, message, now)
    };
    set("Available", true, AS_EXPECTED, "");
    match (progressing.is_empty(), paused.is_empty()) {
        (false, _) => set("Progressing", true, "ObjectsProgressing", &progressing),
        (true, false) => set("Progressing", false, "ObjectsPaused", &paused),
        (true, true) => set("Progressing", false, AS_EXPECTED, ""),
    }
    set(
        "Degraded",
        !degraded.is_empty(),
        if degraded.is_empty() { AS_EXPECTED } else { "ObjectsDegraded" },
        &degraded,
    );
    status.versions = vec![OperandVersion { name: "operator".to_owned(), version: version.to_owned() }];
    let related = tallies.iter().flat_map(|tally| {
        let degraded = tally.unwell.iter().filter(|(_, (health, _))| *health == Health::Degraded);
        let keys = degraded.take(MOST_RELATED).map(|(key, _)| key.clone()).chain([Key::named("")]);
        keys.map(|Key { namespace, name }| RelatedObject {
            group: tally.group.clone(),
            resource: tally.resource.clone(),
            namespace,
            name,
        })
    });
    status.related_objects = related.collect();
    status
}

pub(crate) fn version<'a>(
    old: &ClusterVersion,
    operators: impl IntoIterator<Item = &'a ClusterOperator>,
    version: &str,
    now: Timestamp,
) -> ClusterVersionStatus {
    let mut status = old.status.clone().unwrap_or_default();
    status.observed_generation = old.metadata.generation;
    status.desired = Some(Release { version: version.to_owned(), ..Release::default() });
    if status.history.first().is_none_or(|latest| latest.version != version) {
        let (started_time, completion_time) = (Some(Time(now)), Some(Time(now)));
        let (state, version) = ("Completed".to_owned(), version.to_owned());
        status
            .history
            .insert(0, Update { state, version, started_time, completion_time, ..Update::default() });
        status.history.truncate(MOST_UPDATES);
    }
    let failing = operators.into_iter().filter_map(|operator| {
        let fault = holding(&operator.status.as_ref()?.conditions, "Degraded")?;
        Some(format!("Cluster operator {} is degraded: {}", operator.name_any(), fault.message))
    });
    let failing = listed(failing, MOST_NAMED);
    let mut set = |kind, holds, reason, message: &str| {
        set(&mut status.conditions, kind, Some(holds), reason, message, now)
    };
    set("Available", true, AS_EXPECTED, "");
    set("Progressing", false, AS_EXPECTED, &format!("Cluster version is drover {version}"));
    set(
        "Failing",
        !failing.is_empty(),
        if failing.is_empty() { AS_EXPECTED } else { "ClusterOperatorDegraded" },
        &failing,
    );
    match old.spec.others.get("desiredUpdate").is_some_and(|update| !update.is_null()) {
        true => set(
            "ReleaseAccepted",
            false,
            "NotSupported",
            "drover does not update itself, so desiredUpdate is ignored",
        ),
        false => status.conditions.retain(|condition| condition.kind != "ReleaseAccepted"),
    }
    status
}

#[cfg(test)]
mod tests {
    use drover_kubernetes::conditions::find;

    use super::*;

    fn hosts(verdicts: impl IntoIterator<Item = (Health, String)>) -> [Tally; 1] {
        let key = |number: usize| Key { namespace: format!("site-{number:04}"), name: "a".to_owned() };
        let unwell =
            verdicts.into_iter().enumerate().map(|(number, verdict)| (key(number), verdict)).collect();
        [Tally { group: "metal3.io".into(), kind: "host".into(), resource: "hosts".into(), unwell }]
    }

    fn reported(tallies: &[Tally]) -> ClusterOperator {
        let mut new = ClusterOperator::new("baremetal", Default::default());
        new.status = Some(operator(&new, tallies, "1.0.0", Timestamp::MIN));
        new
    }

    #[test]
    fn a_whole_fleets_trouble_is_a_short_status_with_its_commonest_cause_first() {
        let verdicts = (0..3500).map(|n| {
            (Health::Degraded, if n < 500 { n.to_string() } else { format!("no route; tried {n}") })
        });
        let status = reported(&hosts(verdicts)).status.unwrap();
        assert_eq!(
            holding(&status.conditions, "Degraded").unwrap().message,
            "host/site-0500/a, host/site-0501/a, host/site-0502/a and 2997 more: no route; \
             host/site-0000/a: 0; host/site-0001/a: 1; and 498 more"
        );
        assert_eq!(status.related_objects.len(), MOST_RELATED + 1);
    }

    #[test]
    fn a_later_look_at_the_same_state_changes_nothing() {
        let tallies = hosts([(Health::Paused, "it is held".to_owned())]);
        let first = reported(&tallies);
        assert_eq!(Some(operator(&first, &tallies, "1.0.0", Timestamp::MAX)), first.status);
        let progress = find(&first.status.as_ref().unwrap().conditions, "Progressing").unwrap();
        assert_eq!((&*progress.status, &*progress.message), ("False", "host/site-0000/a: it is held"));
    }

    #[test]
    fn the_version_keeps_its_history_repeats_a_failure_and_declines_an_update() {
        let failing = reported(&hosts([(Health::Degraded, "no route".to_owned())]));
        let mut cluster = ClusterVersion::default();
        cluster.spec.others.insert("desiredUpdate".to_owned(), serde_json::json!({"version": "4.20.0"}));
        for running in ["1.0.0", "1.0.0", "1.1.0"] {
            cluster.status = Some(version(&cluster, [&failing], running, Timestamp::MIN));
        }
        let status = cluster.status.unwrap();
        assert_eq!(Vec::from_iter(status.history.iter().map(|update| &update.version)), ["1.1.0", "1.0.0"]);
        let failure = &holding(&status.conditions, "Failing").unwrap().message;
        assert_eq!(failure, "Cluster operator baremetal is degraded: host/site-0000/a: no route");
        assert_eq!(find(&status.conditions, "ReleaseAccepted").unwrap().status, "False");
    }
}
