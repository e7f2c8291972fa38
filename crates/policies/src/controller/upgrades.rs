//! Carries the decisions of upgrades out.

use drover_api::policy::{ClusterGroupUpgrade, ClusterMarks, Policy};
use drover_api::site::ManagedCluster;
use drover_kubernetes::{Cluster, Error, Key, Next, conditions};
use jiff::Timestamp;
use serde_json::json;

use super::{Shared, attempt_all};
use crate::compliance::Compliance;
use crate::replica;
use crate::upgrade::{self, Decision, Observed, PROGRESSING, STARTED};

pub(super) async fn advance(shared: &Shared) -> Result<Next, Error> {
    let decisions = decide_all(shared);
    let next = decisions.iter().filter_map(|(_, decision)| decision.look_again).min();
    attempt_all(decisions.into_iter().map(|(seen, decision)| act(&shared.hub, seen, decision)).collect())
        .await?;
    Ok(next.map_or(Next::OnChange, Next::After))
}

/// Leaves out those that have nothing to do or to wait for.
fn decide_all(shared: &Shared) -> Vec<(ClusterGroupUpgrade, Decision)> {
    let (policies, upgrades) = (shared.hub.cache::<Policy>(), shared.hub.cache::<ClusterGroupUpgrade>());
    let observed = Observed {
        assignments: &shared.assignments(),
        complies: &|cluster, own| {
            // The original may have been edited since it was assigned.
            let both =
                policies.get(&Key::of(&*own.root)).zip(policies.get(&replica::key(&own.root, cluster)));
            both.and_then(|(root, copy)| replica::verdict_on(&root, &copy)) == Some(Compliance::Compliant)
        },
        upgrade: &|key| upgrades.get(key),
        now: Timestamp::now(),
    };
    let decided = upgrades.list().into_iter().filter_map(|seen| {
        let decision = upgrade::decide(&seen, &observed);
        let is_idle = seen.status.as_ref() == Some(&decision.status)
            && decision.look_again.is_none()
            && !decision.is_unmarked;
        (!is_idle).then(|| (ClusterGroupUpgrade::clone(&seen), decision))
    });
    decided.collect()
}

async fn act(hub: &Cluster, mut seen: ClusterGroupUpgrade, decision: Decision) -> Result<(), Error> {
    if decision.is_unmarked {
        seen = hub.update(&seen, json!({"metadata": {"annotations": {STARTED: seen.metadata.uid}}})).await?;
    }
    let (mut status, mut outcome) = (decision.status, Ok(()));
    for (cluster, marks) in &decision.marks {
        outcome = mark(hub, cluster, marks).await;
        match &outcome {
            Ok(()) => {}
            Err(error) if error.is_stale() => return outcome,
            Err(error) => {
                status = seen.status.clone().unwrap_or_default();
                let has_started = conditions::holding(&status.conditions, PROGRESSING).is_some();
                let (reason, message) =
                    (if has_started { "InProgress" } else { "NotStarted" }, error.to_string());
                conditions::set(
                    &mut status.conditions,
                    PROGRESSING,
                    Some(has_started),
                    reason,
                    &message,
                    Timestamp::now(),
                );
                break;
            }
        }
    }
    if seen.status.as_ref() != Some(&status) {
        let before = seen.status.as_ref().and_then(|status| status.conditions.last());
        let news = status
            .conditions
            .last()
            .filter(|latest| before.is_none_or(|before| before.reason != latest.reason))
            .cloned();
        let written = hub.update_status(&ClusterGroupUpgrade { status: Some(status), ..seen }).await?;
        news.iter().for_each(|latest| hub.announce(&written, &latest.reason, &latest.message));
    }
    outcome
}

pub(super) async fn mark(hub: &Cluster, name: &str, marks: &ClusterMarks) -> Result<(), Error> {
    let Some(cluster) = hub.cache::<ManagedCluster>().get(&Key::named(name)) else { return Ok(()) };
    let Some(patch) = upgrade::patch(&cluster, marks) else { return Ok(()) };
    hub.update(&*cluster, patch).await.map(drop)
}
