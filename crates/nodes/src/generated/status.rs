//! What a source's status says, and what that means for its health.

use drover_api::node_settings::SettingsStatus;
use drover_kubernetes::{Health, conditions};
use drover_manifest::{Finding, listed};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::{Source, Verdict};

const SUCCESS: &str = "Success";
const FAILURE: &str = "Failure";
const ACCEPTED: &str = "Accepted";

/// Findings that a message spells out. `drover check` lists the faults in full.
const MOST_NAMED: usize = 10;

fn describe<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    listed(findings, MOST_NAMED)
}

fn stored(source: &Source) -> Option<&Option<SettingsStatus>> {
    match source {
        Source::Kubelet(config) => Some(&config.status),
        Source::Runtime(config) => Some(&config.status),
        _ => None,
    }
}

/// The status that a source should have, unless it has it, or is of a kind that has none.
pub(super) fn next(source: &Source, verdict: &Verdict, now: Timestamp) -> Option<SettingsStatus> {
    let old = stored(source)?;
    let has_failed = verdict.has_failed();
    let message = match describe(verdict.findings.iter().chain(&verdict.on_containerd)) {
        _ if has_failed => {
            format!("Error: {}", describe(verdict.findings.iter().filter(|each| each.is_error())))
        }
        warnings if warnings.is_empty() => SUCCESS.to_owned(),
        warnings => format!("{SUCCESS}, with warnings: {warnings}"),
    };
    let last = if has_failed { FAILURE } else { SUCCESS };
    let mut all = old.as_ref().and_then(|status| status.conditions.clone()).unwrap_or_default();
    all.retain(|condition| [ACCEPTED, last].contains(&condition.kind.as_str()));
    if matches!(source, Source::Kubelet(_)) {
        conditions::set(&mut all, ACCEPTED, Some(!has_failed), "", &message, now);
    }
    conditions::set(&mut all, last, Some(true), "", &message, now);
    let observed_generation = source.meta().generation.unwrap_or_default();
    Some(SettingsStatus { observed_generation, conditions: Some(all) })
        .filter(|new| Some(new) != old.as_ref())
}

/// A source's health, and why. What containerd cannot do is told only if one of `nodes` runs it.
pub fn assess<'a>(source: &Source, nodes: impl IntoIterator<Item = &'a Node>) -> (Health, String) {
    let Some(status) = stored(source) else {
        let faults = source.validate();
        if !faults.is_empty() {
            return (
                Health::Degraded,
                format!("no mirrors change until this is put right: {}", describe(&faults)),
            );
        }
        let mut runtimes = nodes
            .into_iter()
            .filter_map(|node| Some(&node.status.as_ref()?.node_info.as_ref()?.container_runtime_version));
        let has_containerd = runtimes.any(|runtime| runtime.starts_with("containerd:"));
        return (Health::Healthy, describe(source.beyond_containerd().iter().filter(|_| has_containerd)));
    };
    let current =
        status.as_ref().filter(|status| Some(status.observed_generation) >= source.meta().generation);
    match current.and_then(|status| status.conditions.as_ref()?.last()) {
        None => (Health::Progressing, "its MachineConfigs are not generated yet".to_owned()),
        Some(last) if last.kind == FAILURE || last.status == "False" => {
            (Health::Degraded, last.message.clone())
        }
        Some(last) if last.message == SUCCESS => (Health::Healthy, String::new()),
        Some(last) => (Health::Healthy, last.message.clone()),
    }
}
