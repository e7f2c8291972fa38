//! Metrics of this process and its controllers, under the names of client-go and controller-runtime.

use std::fmt;

use drover_kubernetes::tally;
use jiff::Timestamp;
use prometheus_client::metrics::MetricType::{Counter, Histogram};

use super::page::Page;

/// The controller of BareMetalHosts.
const HOSTS: &str = "sites-host";

pub(super) struct Process {
    lease: Option<String>,
    started: Timestamp,
}

impl Process {
    pub fn new(lease: Option<String>) -> Self {
        Self { lease, started: Timestamp::now() }
    }

    pub fn write(&self, page: &mut Page<'_>, is_active: bool) -> fmt::Result {
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        page.gauge("drover_build_info", "The version that is running.")?.set(&version, 1)?;
        page.gauge("process_start_time_seconds", "When this process started.")?
            .set(&[], self.started.as_second())?;
        if let Some(bytes) = resident_bytes() {
            page.gauge("process_resident_memory_bytes", "Memory in use.")?.set(&[], bytes)?;
        }
        if let Some(lease) = &self.lease {
            page.gauge("leader_election_master_status", "1 for the leader, and 0 for a standby.")?
                .set(&[("name", lease)], is_active)?;
        }
        controllers(page)
    }
}

fn controllers(page: &mut Page<'_>) -> fmt::Result {
    let tallies = tally::all();
    let each = || tallies.iter().map(|(name, tally)| (("controller", name.as_str()), tally));

    let mut passes = page.family(Counter, "controller_runtime_reconcile", "Passes, by how they ended.")?;
    for (controller, tally) in each() {
        passes.count(&[controller, ("result", "success")], tally.settled)?;
        passes.count(&[controller, ("result", "requeue_after")], tally.postponed)?;
        passes.count(&[controller, ("result", "requeue")], tally.stale)?;
        passes.count(&[controller, ("result", "error")], tally.failed)?;
    }
    let mut errors = page.family(Counter, "controller_runtime_reconcile_errors", "Passes that failed.")?;
    each().try_for_each(|(controller, tally)| errors.count(&[controller], tally.failed))?;
    let mut times =
        page.family(Histogram, "controller_runtime_reconcile_time_seconds", "How long passes took.")?;
    each().try_for_each(|(controller, tally)| times.durations(&[controller], tally))?;
    let mut active = page.gauge("controller_runtime_active_workers", "Passes that are running.")?;
    each().try_for_each(|(controller, tally)| active.set(&[controller], tally.running))?;
    let mut depth = page.gauge("workqueue_depth", "Objects that wait for a pass.")?;
    each().try_for_each(|(controller, tally)| {
        depth.set(&[("name", controller.1), controller], tally.waiting)
    })?;
    let mut retries = page.family(
        Counter,
        "workqueue_retries",
        "Passes that were repeated after a failure or a conflict.",
    )?;
    for (controller, tally) in each() {
        retries.count(&[("name", controller.1), controller], tally.failed + tally.stale)?;
    }
    match tallies.get(HOSTS) {
        Some(hosts) => page
            .family(Counter, "metal3_reconcile_error", "Passes over hosts that failed.")?
            .count(&[], hosts.failed),
        None => Ok(()),
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    kibibytes.parse::<u64>().ok()?.checked_mul(1024)
}
