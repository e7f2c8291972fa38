//! Works out how a disk stands with the config that it should have.

use drover_api::machine_config::MachineConfig;
use kube::ResourceExt;

use crate::disk::{self, Difference, Disk, FORCE_FILE, Installed, Plan};
use crate::disruption;
use crate::node_state::Activity;

/// Differences that a reason spells out. An annotation has room for far more, and a reader has not.
const MOST_NAMED: usize = 50;

pub(super) enum Observation {
    Settled,
    Drifted(String),
    Refused(Activity, String),
    /// With the drift that the plan writes over without having been forced to, if any.
    Behind(Box<Plan>, Option<String>),
}

/// `desired` is `None` if it is the installed config.
pub(super) fn observe(
    disk: &Disk,
    installed: Option<&Installed>,
    desired: Option<&MachineConfig>,
    may_repair: bool,
) -> Observation {
    let is_forced = disk.is_forced();
    let mut drift =
        installed.filter(|_| !is_forced).map(|installed| disk.drift(installed)).unwrap_or_default();
    let (name, spec) = match (desired, installed) {
        (Some(desired), _) => (desired.name_any(), &desired.spec),
        (None, Some(installed))
            if is_forced || installed.progress.is_from_first_boot || (may_repair && !drift.is_empty()) =>
        {
            (installed.name.clone(), &installed.spec)
        }
        _ if drift.is_empty() => return Observation::Settled,
        _ => return Observation::Drifted(describe(&drift)),
    };
    let fixed = installed.and_then(|old| Some((old.config_name()?, &old.spec)));
    let fixed = fixed.map(|(_, old)| disruption::first_boot_only(old, spec)).unwrap_or_default();
    if !fixed.is_empty() {
        let reason = format!("{name} changes {}, which only a node's first boot can set", fixed.join(", "));
        return Observation::Refused(Activity::Unreconcilable, reason);
    }
    let plan = match disk.plan(&name, spec) {
        Ok(plan) => plan,
        Err(error @ disk::Error::Refused(_)) => {
            return Observation::Refused(Activity::Degraded, format!("cannot apply {name}: {error}"));
        }
        Err(error) => return Observation::Refused(Activity::Degraded, error.to_string()),
    };
    // A change by hand may be someone's emergency fix, so it is never written over unasked.
    drift.retain(|difference| desired.is_none() || plan.overwrites(&difference.path));
    if !drift.is_empty() && !may_repair {
        let remedy = format!("{name} waits until that is undone, or until {FORCE_FILE} exists");
        return Observation::Drifted(format!("{}; {remedy}", describe(&drift)));
    }
    Observation::Behind(Box::new(plan), (!drift.is_empty()).then(|| describe(&drift)))
}

fn describe(drift: &[Difference]) -> String {
    let mut lines: Vec<_> = drift.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if drift.len() > MOST_NAMED {
        lines.push(format!("and {} more, which `drover config verify` lists", drift.len() - MOST_NAMED));
    }
    lines.join("; ")
}
