//! Reads and writes status conditions.

use drover_api::Condition;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// Sets a condition, keeping its transition time unless its status changes. `None` is Unknown.
pub fn set(
    all: &mut Vec<Condition>,
    kind: &str,
    holds: Option<bool>,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let unchanged_since =
        find(all, kind).filter(|old| old.status == status).and_then(|old| old.last_transition_time.clone());
    let condition = Condition {
        kind: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        severity: String::new(),
        last_transition_time: unchanged_since.or(Some(Time(now))),
    };
    match all.iter_mut().find(|old| old.kind == kind) {
        Some(old) => *old = condition,
        None => all.push(condition),
    }
}

/// The condition of this kind.
pub fn find<'a>(all: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    all.iter().find(|condition| condition.kind == kind)
}

/// The condition of this kind, if it is True.
pub fn holding<'a>(all: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    find(all, kind).filter(|condition| condition.status == "True")
}
