//! A comparison as a status of bounded size.

use std::cmp::Reverse;

use drover_api::application::{
    ApplicationStatus, HealthCode, HealthStatus, KindName, ResourceStatus, SyncCode,
};
use drover_kubernetes::Id;

use crate::compare::{Comparison, Row, State};

/// With the longest names and messages, these take under half of what etcd stores.
const MOST_RESOURCES: usize = 500;
const MESSAGE_BYTES: usize = 300;

fn sync_code(row: &Row) -> SyncCode {
    match row.state {
        State::Synced => SyncCode::Synced,
        State::Unknown => SyncCode::Unknown,
        State::Differs | State::Missing | State::Extra => SyncCode::OutOfSync,
    }
}

/// Whether it has left the repository, and asks not to be counted against the Application for that.
pub fn is_tolerated(row: &Row) -> bool {
    row.state == State::Extra
        && row
            .live
            .as_ref()
            .and_then(|live| live.owned.as_ref())
            .is_some_and(|owned| owned.marks.ignores_extraneous)
}

fn health(row: &Row) -> Option<(HealthCode, &str)> {
    match &row.live {
        None => Some((HealthCode::Missing, "")),
        Some(live) if live.is_terminating => Some((HealthCode::Progressing, "It is being deleted")),
        Some(live) => live.health.as_ref().map(|health| (health.code, health.message.as_str())),
    }
}

/// Sets the objects, their totals and their health, and gives the verdict on them all.
pub fn report(
    status: &mut ApplicationStatus,
    comparison: &Comparison,
    is_itself: impl Fn(&Id) -> bool,
) -> SyncCode {
    // An Application that lists itself would otherwise wait for its own health.
    let mut rows: Vec<_> =
        comparison.rows.iter().map(|row| (row, health(row).filter(|_| !is_itself(&row.id)))).collect();
    let count = |test: &dyn Fn(&Row) -> bool| {
        comparison.rows.iter().filter(|row| test(row)).count().try_into().unwrap_or(u32::MAX)
    };
    let inventory = status.inventory.get_or_insert_default();
    inventory.total = count(&|_| true);
    inventory.out_of_sync = count(&|row| sync_code(row) == SyncCode::OutOfSync && !is_tolerated(row));
    inventory.requires_pruning = count(&|row| row.state == State::Extra);
    inventory.kinds.clear();
    let verdict = if inventory.out_of_sync > 0 { SyncCode::OutOfSync } else { SyncCode::Synced };
    let mut totals = std::collections::BTreeMap::new();
    rows.iter().filter_map(|(_, health)| *health).for_each(|(code, _)| *totals.entry(code).or_insert(0) += 1);
    inventory.health = totals.into_iter().map(|(code, total)| (format!("{code:?}"), total)).collect();
    record_kinds(status, comparison);

    let worst = rows
        .iter()
        .rev()
        .filter_map(|(row, health)| Some((&row.id, (*health)?)))
        .max_by_key(|(_, (code, _))| *code);
    status.health = Some(match worst {
        None | Some((_, (HealthCode::Healthy, _))) => {
            HealthStatus { status: HealthCode::Healthy, ..HealthStatus::default() }
        }
        Some((id, (code, ""))) => shown(code, &format!("{id} is {code:?}")),
        Some((id, (code, message))) => shown(code, &format!("{id}: {message}")),
    });
    rows.sort_by_key(|(row, health)| {
        let code = health.map_or(HealthCode::Healthy, |(code, _)| code);
        Reverse((code >= HealthCode::Degraded, row.state != State::Synced, code))
    });
    rows.truncate(MOST_RESOURCES);
    status.resources = rows.into_iter().map(|(row, health)| resource(comparison, row, health)).collect();
    verdict
}

/// Adds a comparison's kinds to those that the Application may have.
pub fn record_kinds(status: &mut ApplicationStatus, comparison: &Comparison) {
    let kinds = &mut status.inventory.get_or_insert_default().kinds;
    let named = comparison
        .kinds
        .iter()
        .map(|(group, kind)| KindName { group: group.to_string(), kind: kind.to_string() });
    let new: Vec<_> = named.filter(|kind| !kinds.contains(kind)).collect();
    kinds.extend(new);
}

fn shown(code: HealthCode, message: &str) -> HealthStatus {
    let message = message[..message.floor_char_boundary(MESSAGE_BYTES)].to_owned();
    HealthStatus { status: code, message, last_transition_time: None }
}

fn resource(comparison: &Comparison, row: &Row, health: Option<(HealthCode, &str)>) -> ResourceStatus {
    let [group, kind, namespace, name] =
        [&row.id.group, &row.id.kind, &row.id.namespace, &row.id.name].map(ToString::to_string);
    let version = row
        .desired
        .as_ref()
        .map(|desired| &*desired.version)
        .or(comparison.watched(&row.id).map(|watched| watched.version()));
    ResourceStatus {
        group,
        version: version.unwrap_or_default().to_owned(),
        kind,
        namespace,
        name,
        status: Some(sync_code(row)),
        health: health.map(|(code, message)| shown(code, message)),
        requires_pruning: row.state == State::Extra,
        sync_wave: row.desired.as_ref().map(|desired| desired.marks.wave).filter(|wave| *wave != 0),
        ..ResourceStatus::default()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::health::Assessment;
    use crate::live::Entry;

    #[test]
    fn a_fleets_status_is_small_with_its_problems_first_and_all_of_it_counted() {
        let row = |number: usize, state, code| {
            let live =
                Entry { health: Some(Assessment { code, message: "é".repeat(5000) }), ..Entry::default() };
            let id = Id::new(&"g".repeat(60), "Kind", &"n".repeat(63), &format!("{number:0>253}"));
            Row { id, desired: None, live: Some(Arc::new(live)), state }
        };
        let mut rows: Vec<_> =
            (0..31_500).map(|number| row(number, State::Synced, HealthCode::Progressing)).collect();
        rows.extend([row(1, State::Extra, HealthCode::Healthy), row(2, State::Synced, HealthCode::Degraded)]);
        let mut status = ApplicationStatus::default();
        assert_eq!(
            report(&mut status, &Comparison { rows, ..Comparison::default() }, |_| false),
            SyncCode::OutOfSync
        );
        assert!(serde_json::to_vec(&status).unwrap().len() < 512 << 10);
        assert!(status.resources[0].name.ends_with('2') && status.resources[1].requires_pruning);
        let inventory = status.inventory.unwrap();
        assert_eq!(
            (inventory.total, inventory.out_of_sync, inventory.health["Progressing"]),
            (31_502, 1, 31_500)
        );
        assert_eq!(status.health.unwrap().status, HealthCode::Degraded);
    }
}
