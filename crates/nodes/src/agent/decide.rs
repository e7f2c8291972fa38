//! The agent's next step, from what its node and its disk say.

use crate::node_state::{Activity, Drain, NodeState};

/// How the host stands with the config that it should run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Situation {
    /// It runs that config, unchanged.
    Settled,
    /// That config can be written.
    Behind {
        /// Whether the node must be drained first.
        needs_drain: bool,
        /// The last attempt failed, so the node stays Degraded until one succeeds.
        is_retry: bool,
    },
    /// A config is written, and not yet in effect.
    Written {
        /// Whether the node must be drained first.
        needs_drain: bool,
        /// Whether that takes a reboot.
        reboots: bool,
    },
    /// It has drifted, or the config cannot be applied.
    Failing {
        /// Degraded or Unreconcilable.
        activity: Activity,
        /// Why.
        reason: String,
        /// Another attempt will follow, and should not cost another drain.
        will_retry: bool,
    },
}

/// What the agent asks of the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Cordon the node and move its pods.
    Drain,
    /// Let pods back.
    Uncordon,
}

/// What the agent writes on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The config that is in effect. It is also the desired one, if the node has none.
    pub current: Option<String>,
    /// What the agent is doing.
    pub activity: Activity,
    /// Why it is failing, or empty.
    pub reason: String,
    /// A new request.
    pub request: Option<Request>,
}

/// What the agent does next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Update the node's annotations, unless the node has changed meanwhile.
    Report(Report),
    /// Write the desired config.
    Write,
    /// Put the written config into effect.
    Activate,
    /// Nothing, until something changes.
    Wait,
}

/// `installed` is the config on the disk.
///
/// The host is touched only once the node says that it is, so the controller always counts it as out of
/// service first. A report that lost a race with a new desired config fails, and is decided afresh.
pub fn decide(node: &NodeState, installed: Option<&str>, situation: &Situation) -> Step {
    let has_asked = matches!(node.drain, Drain::Requested | Drain::Done | Drain::Undone);
    let release = has_asked.then_some(Request::Uncordon);
    let drained_for = |needs_drain: bool, step| match needs_drain && node.drain != Drain::Done {
        true => ((!has_asked).then_some(Request::Drain), Step::Wait),
        false => (None, step),
    };
    let mut current = installed.map(str::to_owned);
    let mut reason = String::new();
    let (activity, (request, then)) = match *situation {
        Situation::Settled if node.drain == Drain::Idle => (Activity::Done, (None, Step::Wait)),
        Situation::Settled => (Activity::Working, (release, Step::Wait)),
        Situation::Behind { needs_drain, is_retry: true } if node.is_failing() => {
            reason.clone_from(&node.reason);
            (Activity::Degraded, drained_for(needs_drain, Step::Write))
        }
        Situation::Behind { needs_drain, .. } => (Activity::Working, drained_for(needs_drain, Step::Write)),
        Situation::Written { needs_drain, reboots } => {
            current.clone_from(&node.current);
            let next = drained_for(needs_drain, Step::Activate);
            (if reboots && next.1 == Step::Activate { Activity::Rebooting } else { Activity::Working }, next)
        }
        Situation::Failing { activity, reason: ref cause, will_retry } => {
            reason.clone_from(cause);
            if will_retry {
                current.clone_from(&node.current);
            }
            (activity, (release.filter(|_| !will_retry), Step::Wait))
        }
    };
    let is_said = (&node.current, node.activity, &node.reason) == (&current, Some(activity), &reason)
        && (node.desired.is_some() || current.is_none());
    if is_said && request.is_none() {
        then
    } else {
        Step::Report(Report { current, activity, reason, request })
    }
}
