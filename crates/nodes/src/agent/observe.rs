//! Works out how a disk stands with the config that it should have.

use drover_api::machine_config::MachineConfig;
use kube::ResourceExt;

use super::Situation;
use crate::disk::{self, Difference, Disk, FORCE_FILE, Installed, Plan};
use crate::disruption::{self, BootSettings, Disruption};
use crate::node_state::Activity;
use crate::policy::Policy;

/// Differences that a reason spells out. An annotation has room for far more, and a reader has not.
const MOST_NAMED: usize = 50;

pub(super) struct Update {
    pub plan: Plan,
    pub disruption: Disruption,
}

/// `desired` is `None` if it is the installed config. There is an update if the situation is `Behind`.
pub(super) fn observe(
    disk: &Disk,
    installed: Option<&Installed>,
    desired: Option<&MachineConfig>,
    booted: &BootSettings,
    policy: &Policy,
) -> (Situation, Option<Update>) {
    let failing = |activity, reason| (Situation::Failing { activity, reason, will_retry: false }, None);
    let is_forced = disk.is_forced();
    let mut drift =
        installed.filter(|_| !is_forced).map(|installed| disk.drift(installed)).unwrap_or_default();
    let (name, spec) = match (desired, installed) {
        (Some(desired), _) => (desired.name_any(), &desired.spec),
        (None, Some(installed)) if is_forced => (installed.name.clone(), &installed.spec),
        _ if drift.is_empty() => return (Situation::Settled, None),
        _ => return failing(Activity::Degraded, describe(&drift)),
    };
    let fixed = installed.map(|old| disruption::first_boot_only(&old.spec, spec)).unwrap_or_default();
    if !fixed.is_empty() {
        let reason = format!("{name} changes {}, which only a node's first boot can set", fixed.join(", "));
        return failing(Activity::Unreconcilable, reason);
    }
    let plan = match disk.plan(&name, spec) {
        Ok(plan) => plan,
        Err(error @ disk::Error::Refused(_)) => {
            return failing(Activity::Degraded, format!("cannot apply {name}: {error}"));
        }
        Err(error) => return failing(Activity::Degraded, error.to_string()),
    };
    // A change by hand may be someone's emergency fix, so it is never written over unasked.
    drift.retain(|difference| plan.overwrites(&difference.path));
    if !drift.is_empty() {
        let remedy = format!("{name} waits until that is undone, or until {FORCE_FILE} exists");
        return failing(Activity::Degraded, format!("{}; {remedy}", describe(&drift)));
    }
    let disruption = Disruption::under(policy, booted, &BootSettings::of(spec), &plan.changes);
    (Situation::Behind { needs_drain: disruption.drain, is_retry: false }, Some(Update { plan, disruption }))
}

fn describe(drift: &[Difference]) -> String {
    let mut lines: Vec<_> = drift.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if drift.len() > MOST_NAMED {
        lines.push(format!("and {} more, which `drover config verify` lists", drift.len() - MOST_NAMED));
    }
    lines.join("; ")
}
