//! The statuses of Agents, AgentClusterInstalls and InfraEnvs, with upstream's conditions, reasons and states.

use std::collections::BTreeMap;

use drover_api::Status;
use drover_api::site::{AgentClusterInstallStatus, AgentProgress, AgentStatus, DebugInfo, InstallStep};
use drover_kubernetes::conditions::set;
use drover_sites::clusters::installs::NOT_NEEDED;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::decide::{Going, Verdict};
use crate::host::disk::HELD;
use crate::host::{Host, steps};
use crate::roster::{self, Candidacy, Readiness, Shortfall};
use crate::site::{MASTER, WORKER};

const COMPLETED: &str = "InstallationCompleted";
const FAILED: &str = "InstallationFailed";
const IN_PROGRESS: &str = "InstallationInProgress";
const NOT_STARTED: &str = "InstallationNotStarted";

/// Where a cluster's installation stands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    /// Its spec cannot be honoured.
    Refused(String),
    /// Something that it needs is not there yet.
    Lacking(String),
    Short(Shortfall),
    OnHold,
    Installing(u32, String),
    /// It has begun, and something that it needs has gone or can no longer be honoured.
    Interrupted(String),
    Failed(String),
    /// With what is happening to workers that are being added, if any are.
    Installed(Option<String>),
}

/// What an InfraEnv offers.
#[derive(Clone, Debug)]
pub(crate) enum Offer {
    Iso(String),
    Refused(String),
    Pending(String),
    NotNeeded(String),
}

fn debug_info(state: &str, message: &str) -> Option<DebugInfo> {
    Some(DebugInfo { state: state.to_owned(), state_info: message.to_owned(), ..DebugInfo::default() })
}

pub(crate) fn of_install(status: &mut AgentClusterInstallStatus, standing: &Standing, now: Timestamp) {
    let already = (true, "ClusterAlreadyInstalling");
    let stopped = (true, "ClusterInstallationStopped");
    let (state, message, (is_met, requirements), completion) = match standing {
        Standing::Refused(message) => ("insufficient", &**message, (false, "ClusterNotReady"), NOT_STARTED),
        Standing::Lacking(message) => {
            ("pending-for-input", &**message, (false, "ClusterNotReady"), NOT_STARTED)
        }
        Standing::Short((reason, message)) => ("insufficient", &**message, (false, *reason), NOT_STARTED),
        Standing::OnHold => {
            ("ready", "it waits only for holdInstallation", (true, "ClusterIsReady"), "InstallationOnHold")
        }
        Standing::Installing(_, message) => ("installing", &**message, already, IN_PROGRESS),
        Standing::Interrupted(message) => {
            ("installing-pending-user-action", &**message, already, IN_PROGRESS)
        }
        Standing::Failed(message) => ("error", &**message, stopped, FAILED),
        Standing::Installed(adding) => {
            ("adding-hosts", adding.as_deref().unwrap_or("the cluster is installed"), stopped, COMPLETED)
        }
    };
    let (is_refused, is_failed, is_complete) = (
        matches!(standing, Standing::Refused(_) | Standing::Interrupted(_)),
        completion == FAILED,
        completion == COMPLETED,
    );
    let either = |holds, yes, no| (holds, if holds { yes } else { no });
    let all = [
        ("SpecSynced", either(!is_refused, "SyncOK", "InputError"), is_refused),
        ("Validated", either(is_met, "ValidationsPassing", "ValidationsFailing"), !is_met),
        ("RequirementsMet", (is_met, requirements), !is_met),
        ("Completed", (is_complete, completion), true),
        ("Failed", either(is_failed, FAILED, "InstallationNotFailed"), is_failed),
        ("Stopped", either(is_failed || is_complete, completion, "InstallationNotStopped"), is_failed),
    ];
    for (kind, (holds, reason), is_told) in all {
        set(&mut status.conditions, kind, Some(holds), reason, if is_told { message } else { "" }, now);
    }
    status.debug_info = debug_info(state, message);
    let percent = match standing {
        Standing::Installing(percent, _) => Some(*percent),
        _ => is_complete.then_some(100),
    };
    status.others.extend(percent.map(|percent| ("progress".to_owned(), json!({"totalPercentage": percent}))));
}

pub(crate) fn of_infra_env(status: &mut Status, offer: &Offer, now: Timestamp) {
    const URL: &str = "isoDownloadURL";
    const CREATED: &str = "createdTime";
    let (reason, message) = match offer {
        Offer::Iso(_) => ("ImageCreated", "its image can be downloaded"),
        Offer::Refused(message) => ("ImageCreationError", &**message),
        Offer::Pending(message) => ("ImagePending", &**message),
        Offer::NotNeeded(message) => (NOT_NEEDED, &**message),
    };
    set(&mut status.conditions, "ImageCreated", Some(matches!(offer, Offer::Iso(_))), reason, message, now);
    match offer {
        Offer::Iso(url) if status.others.get(URL).is_some_and(|old| old == url) => {}
        Offer::Iso(url) => {
            let created = now.strftime("%FT%TZ").to_string();
            status.others.extend([(URL.to_owned(), json!(url)), (CREATED.to_owned(), json!(created))]);
        }
        _ => status.others.retain(|key, _| ![URL, CREATED].contains(&key.as_str())),
    }
}

/// What is true of a host at every stage.
fn basics(host: &Host<'_>, is_control_plane: bool, hold: Option<&str>, now: Timestamp) -> AgentStatus {
    let mut status = host.agent.status.clone().unwrap_or_default();
    status.role = if is_control_plane { MASTER } else { WORKER }.to_owned();
    let all = &mut status.conditions;
    set(all, "SpecSynced", Some(true), "SyncOK", "", now);
    set(all, "Bound", Some(true), "Bound", "", now);
    match host.is_connected(now) {
        true => set(all, "Connected", Some(true), "AgentIsConnected", "", now),
        false => set(all, "Connected", Some(false), "AgentIsDisconnected", &roster::silence(host), now),
    }
    match hold {
        Some(hold) => set(all, HELD, Some(true), "DiskNotBlank", hold, now),
        None => all.retain(|condition| condition.kind != HELD),
    }
    status
}

pub(crate) fn of_candidate(host: &Host<'_>, candidacy: &Candidacy, now: Timestamp) -> AgentStatus {
    let (readiness, message) = (&candidacy.readiness, candidacy.readiness.message());
    let hold = matches!(readiness, Readiness::Held(_)).then_some(message);
    let mut status = basics(host, candidacy.is_control_plane, hold, now);
    let (state, reason) = match readiness {
        Readiness::Silent(_) => ("disconnected", "AgentNotReady"),
        Readiness::Unfit(_) => ("insufficient", "AgentNotReady"),
        Readiness::Unapproved => ("known", "AgentIsNotApproved"),
        Readiness::Held(_) => ("pending-for-input", "AgentNotReady"),
        Readiness::Ready(_) => ("known", "AgentIsReady"),
    };
    let failures: Vec<_> = candidacy.checks.iter().filter_map(|check| check.failure.as_deref()).collect();
    let validated = if failures.is_empty() { "ValidationsPassing" } else { "ValidationsFailing" };
    let all = &mut status.conditions;
    set(all, "Validated", Some(failures.is_empty()), validated, &failures.join("; "), now);
    set(all, "RequirementsMet", Some(matches!(readiness, Readiness::Ready(_))), reason, message, now);
    set(all, "Installed", Some(false), NOT_STARTED, "", now);
    let mut groups = BTreeMap::<_, Vec<Value>>::new();
    for check in &candidacy.checks {
        let (outcome, told) =
            check.failure.as_deref().map_or(("success", ""), |failure| ("failure", failure));
        groups
            .entry(check.group)
            .or_default()
            .push(json!({"id": check.id, "status": outcome, "message": told}));
    }
    AgentStatus {
        bootstrap: false,
        installation_disk_id: candidacy.disk.clone(),
        validations_info: Some(json!(groups)),
        progress: None,
        debug_info: debug_info(state, message),
        installation: None,
        ..status
    }
}

/// Upstream's word for a step, and how much of the whole lies before it.
pub(crate) fn stage(step: InstallStep) -> (&'static str, u32) {
    match step {
        InstallStep::Write => ("Writing image to disk", 10),
        InstallStep::Boot => ("Rebooting", 40),
        InstallStep::Enter => ("Configuring", 60),
        InstallStep::Joined | InstallStep::Manage => ("Joined", 80),
        InstallStep::Managed | InstallStep::Finish => ("Joined", 90),
        InstallStep::Done => ("Done", 100),
    }
}

pub(crate) fn of_member(
    host: &Host<'_>,
    verdict: &Verdict,
    (is_control_plane, is_first): (bool, bool),
    now: Timestamp,
) -> AgentStatus {
    let Verdict { record, going, message, .. } = verdict;
    let mut status = basics(host, is_control_plane, (*going == Going::Held).then_some(message), now);
    let (current_stage, installation_percentage) = stage(record.step);
    let (state, reason, current_stage) = match going {
        _ if record.step == InstallStep::Done => ("installed", COMPLETED, current_stage),
        Going::Failed => ("error", FAILED, "Failed"),
        Going::Held => ("installing-pending-user-action", IN_PROGRESS, current_stage),
        Going::On | Going::Waiting => ("installing-in-progress", IN_PROGRESS, current_stage),
    };
    let requirements =
        if reason == IN_PROGRESS { "AgentAlreadyInstalling" } else { "AgentInstallationStopped" };
    let all = &mut status.conditions;
    set(all, "Validated", Some(true), "ValidationsPassing", "", now);
    set(all, "RequirementsMet", Some(true), requirements, "", now);
    set(all, "Installed", Some(reason == COMPLETED), reason, message, now);
    let is_told = host.report.order == steps::order_id(record) && !record.ordered_in.is_empty();
    let progress = AgentProgress {
        current_stage: current_stage.to_owned(),
        progress_info: if is_told { host.report.message.clone() } else { String::new() },
        installation_percentage,
        stage_start_time: record.since.clone(),
        ..AgentProgress::default()
    };
    AgentStatus {
        bootstrap: is_first,
        installation_disk_id: record.disk.clone(),
        progress: Some(progress),
        debug_info: debug_info(state, message),
        installation: Some(record.clone()),
        ..status
    }
}
