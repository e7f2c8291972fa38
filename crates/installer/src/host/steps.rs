//! A host's record of its installation: what its reports make of it, and when it may be given an order.

use drover_api::site::{AgentInstallation, InstallStep};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Host, media};

/// On an Agent: any new value gives a step that has failed another round of tries. On a BareMetalHost whose disk is
/// not written yet, it boots the ISO again.
pub(crate) const RETRY: &str = "drover.dev/retry";

pub(crate) const MOST_FAILURES: u32 = 5;

/// It doubles with each failure.
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);

/// A restart loses a boot override that was for one time, and a large server takes a quarter of an hour to start.
const SILENCE_BEFORE_RESTART: SignedDuration = SignedDuration::from_mins(30);
const MOST_RESTARTS: u32 = 3;

/// The `id` of its last order.
pub(crate) fn order_id(record: &AgentInstallation) -> String {
    format!("{}-{}", record.id, record.orders)
}

pub(crate) fn enter(record: &mut AgentInstallation, step: InstallStep, now: Timestamp) {
    (record.step, record.since) = (step, Some(Time(now)));
    record.ordered_in.clear();
    forgive(record);
}

fn forgive(record: &mut AgentInstallation) {
    (record.failures, record.failure, record.failed_at) = (0, String::new(), None);
}

fn fail(record: &mut AgentInstallation, cause: &str, now: Timestamp) {
    (record.failures, record.failure) = (record.failures.saturating_add(1), cause.to_owned());
    record.failed_at = Some(Time(now));
    record.ordered_in.clear();
}

pub(crate) fn open_order(record: &mut AgentInstallation, host: &Host<'_>, is_reboot: bool) {
    record.orders = record.orders.saturating_add(1);
    record.ordered_in.clone_from(&host.report.boot);
    record.is_reboot_ordered = is_reboot;
}

pub(crate) fn is_resting(record: &AgentInstallation, now: Timestamp) -> bool {
    let wait = FIRST_RETRY * (1 << record.failures.min(MOST_FAILURES));
    record.failed_at.as_ref().is_some_and(|failed| now.duration_since(failed.0) < wait)
}

/// Takes in what the host has said. One that has not spoken since `listening_since` is not restarted: this hub may
/// have been restored from before the host's cluster went into service.
pub(crate) fn advance(
    record: &mut AgentInstallation,
    host: &Host<'_>,
    listening_since: Timestamp,
    now: Timestamp,
) {
    let report = &host.report;
    if let Some(asked) = host.agent.annotations().get(RETRY).filter(|asked| **asked != record.retry) {
        record.retry.clone_from(asked);
        forgive(record);
    }
    let is_open = !record.ordered_in.is_empty();
    let answer = (is_open && report.order == order_id(record)).then_some(report.outcome.as_str());
    let is_own_system = report.installation == record.id;
    // The mark is written last, so a host that died before it could say so is not written twice.
    let is_marked = host.inventory.disks.iter().any(|disk| disk.installation == record.id);
    match (record.step, answer) {
        (InstallStep::Write | InstallStep::Boot, _) if is_own_system => {
            enter(record, InstallStep::Enter, now)
        }
        (InstallStep::Write, Some("Done")) => enter(record, InstallStep::Boot, now),
        (InstallStep::Write, None) if is_marked => enter(record, InstallStep::Boot, now),
        (_, Some("Failed")) => fail(record, &report.message, now),
        (step, Some("Done")) if !record.is_reboot_ordered => {
            let next = match step {
                InstallStep::Enter => InstallStep::Joined,
                InstallStep::Manage => InstallStep::Managed,
                InstallStep::Finish => InstallStep::Done,
                same => same,
            };
            enter(record, next, now);
        }
        _ if is_open && record.is_reboot_ordered && is_own_system => record.ordered_in.clear(),
        _ if is_open && record.ordered_in != report.boot => match record.is_reboot_ordered {
            true => {
                fail(record, "it has booted the discovery ISO again; eject it, or put the disk first", now)
            }
            false => record.ordered_in.clear(),
        },
        _ => {}
    }

    let restarted = record.restarted_at.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    let silence = now.duration_since(host.last_seen().max(restarted));
    if record.step == InstallStep::Write
        && host.last_seen() >= listening_since
        && silence > SILENCE_BEFORE_RESTART
        && record.restarts < MOST_RESTARTS
        && host.metal.is_some_and(media::has_bmc)
    {
        (record.restarts, record.restarted_at) = (record.restarts + 1, Some(Time(now)));
    }
}
