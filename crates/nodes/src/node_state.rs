//! The annotations through which a node's agent and the controller talk, read into types.
//!
//! The controller writes the desired config and confirms drains. The agent writes all the rest.

use std::fmt;

use drover_kubernetes::drain::Purpose;
use drover_kubernetes::node;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

/// The annotations' keys.
pub mod annotation {
    /// The rendered config that the node runs.
    pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
    /// The rendered config that the node should run.
    pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
    /// What the agent is doing.
    pub const STATE: &str = "machineconfiguration.openshift.io/state";
    /// Why the agent is failing.
    pub const REASON: &str = "machineconfiguration.openshift.io/reason";
    /// The agent's request: `drain-CONFIG` or `uncordon-CONFIG`.
    pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
    /// The last request that the controller completed.
    pub const LAST_APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
    /// What blocks the drain.
    pub const DRAIN_STATUS: &str = "drover.dev/drain-status";
    /// The controller confirmed the drain without making one, since the cluster has no other node.
    pub const DRAIN_SKIPPED: &str = "drover.dev/drain-skipped";
    /// When a drain that has a timeout began.
    pub const DRAIN_STARTED: &str = "drover.dev/drain-started";
    /// The rendered config that the node has rolled back from. The agent removes it when it is Done.
    pub const ROLLED_BACK: &str = "drover.dev/rolled-back-from";
    /// On a pool, `report` or `repair`. The controller copies `repair` to the pool's nodes.
    pub const DRIFT: &str = "drover.dev/drift";
    /// The value of [`DRIFT`] that has drift written over.
    pub const REPAIR: &str = "repair";
}

/// What an agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Nothing: the node runs its current config.
    Done,
    /// An update.
    Working,
    /// The reboot that completes an update.
    Rebooting,
    /// The node has drifted, or an update failed.
    Degraded,
    /// The desired config changes what cannot be changed on a running node.
    Unreconcilable,
}

impl Activity {
    const ALL: [Self; 5] = [Self::Done, Self::Working, Self::Rebooting, Self::Degraded, Self::Unreconcilable];

    /// Its value in the annotation.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::Working => "Working",
            Self::Rebooting => "Rebooting",
            Self::Degraded => "Degraded",
            Self::Unreconcilable => "Unreconcilable",
        }
    }

    /// Whether the agent needs help.
    pub fn is_failing(self) -> bool {
        matches!(self, Self::Degraded | Self::Unreconcilable)
    }
}

/// How far the agent's request for a drain has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Drain {
    /// There is none.
    #[default]
    Idle,
    /// The controller has yet to finish it.
    Requested,
    /// The node is cordoned and empty.
    Done,
    /// It was done, but someone has uncordoned the node since, so pods may be back.
    Undone,
    /// The agent has asked for the node to be uncordoned.
    Releasing,
}

/// Why a node takes no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impediment {
    /// Its kubelet is not ready.
    NotReady,
    /// It is short of disk space.
    DiskPressure,
    /// Its network is not set up.
    NetworkUnavailable,
    /// It is cordoned.
    Cordoned,
}

impl fmt::Display for Impediment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotReady => "is not ready",
            Self::DiskPressure => "is short of disk space",
            Self::NetworkUnavailable => "has no network",
            Self::Cordoned => "is cordoned",
        })
    }
}

/// All that a rollout needs to know of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeState {
    /// The node's name.
    pub name: String,
    /// Its zone, if it has one.
    pub zone: Option<String>,
    /// When it joined.
    pub created: Option<Timestamp>,
    /// The rendered config that it runs.
    pub current: Option<String>,
    /// The rendered config that it should run.
    pub desired: Option<String>,
    /// What its agent is doing, or `None` if no agent has ever reported.
    pub activity: Option<Activity>,
    /// Why its agent is failing, or empty.
    pub reason: String,
    /// How far its drain has come.
    pub drain: Drain,
    /// What blocks that drain.
    pub drain_blocker: Option<String>,
    /// Why it takes no work.
    pub impediment: Option<Impediment>,
    /// The rendered config that it has rolled back from.
    pub rolled_back: Option<String>,
    /// Whether its pool has drift written over.
    pub repairs_drift: bool,
}

impl NodeState {
    /// Reads a Node.
    pub fn of(node: &Node) -> Self {
        let read = |key| node.annotations().get(key).filter(|value| !value.is_empty());
        let is_cordoned = node::is_cordoned(node);
        let request = read(annotation::DESIRED_DRAIN);
        let wants_drain = request.is_some_and(|request| request.starts_with("drain-"));
        let has_drain_marks = Purpose::ConfigUpdate.holds(node)
            || read(annotation::DRAIN_STATUS).or(read(annotation::DRAIN_SKIPPED)).is_some();
        let drain = match (wants_drain, request.is_none() || request == read(annotation::LAST_APPLIED_DRAIN))
        {
            (true, true) if is_cordoned || read(annotation::DRAIN_SKIPPED).is_some() => Drain::Done,
            (true, true) => Drain::Undone,
            (true, false) => Drain::Requested,
            // A drain that was called off was never confirmed, so an older release may look like this one's.
            (false, true) if request.is_some() && has_drain_marks => Drain::Releasing,
            (false, true) => Drain::Idle,
            (false, false) => Drain::Releasing,
        };
        let impediments = [
            (!node::is_ready(node), Impediment::NotReady),
            (node::has_condition(node, "DiskPressure"), Impediment::DiskPressure),
            (node::has_condition(node, "NetworkUnavailable"), Impediment::NetworkUnavailable),
            (is_cordoned, Impediment::Cordoned),
        ];
        let activity = |text: &String| Activity::ALL.into_iter().find(|known| known.as_str() == text);
        Self {
            name: node.name_any(),
            zone: node.labels().get("topology.kubernetes.io/zone").cloned(),
            created: node.creation_timestamp().map(|time| time.0),
            current: read(annotation::CURRENT_CONFIG).cloned(),
            desired: read(annotation::DESIRED_CONFIG).cloned(),
            // A state that we do not know is certainly not Done.
            activity: read(annotation::STATE).map(|text| activity(text).unwrap_or(Activity::Working)),
            reason: read(annotation::REASON).cloned().unwrap_or_default(),
            drain,
            drain_blocker: read(annotation::DRAIN_STATUS).cloned(),
            impediment: impediments
                .into_iter()
                .find(|(applies, _)| *applies)
                .map(|(_, impediment)| impediment),
            rolled_back: read(annotation::ROLLED_BACK).cloned(),
            repairs_drift: read(annotation::DRIFT).is_some_and(|mode| mode == annotation::REPAIR),
        }
    }

    /// Whether an update has been started on it, and is not over.
    pub fn is_updating(&self) -> bool {
        self.current != self.desired
            || self.drain != Drain::Idle
            || matches!(self.activity, Some(Activity::Working | Activity::Rebooting))
    }

    /// Whether its agent needs help.
    pub fn is_failing(&self) -> bool {
        self.activity.is_some_and(Activity::is_failing)
    }

    /// Whether it counts against its pool's `maxUnavailable`.
    pub fn is_unavailable(&self) -> bool {
        self.is_updating() || self.is_failing() || self.impediment.is_some()
    }

    /// Whether it runs `config`, and its agent is content.
    pub fn runs(&self, config: &str) -> bool {
        self.current.as_deref() == Some(config)
            && self.activity == Some(Activity::Done)
            && !self.is_updating()
    }
}
