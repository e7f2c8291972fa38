//! What a decision is made from and what it gives, and the draft that it is worked out on.

use std::time::Duration;

use drover_api::site::{BareMetalHost, BareMetalHostStatus, Credentials, Provisioning};
use drover_redfish::{BootMode, Power, Reset};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::hold;
use super::protection::{IN_SERVICE, Membership, Protection};
use super::state::{Fault, State};

/// Nothing tells us when a server's power changes, so each BMC is asked this often.
pub(super) const POLL: Duration = Duration::from_secs(60);

/// For a host that only a change to some object can move.
pub(super) const RESYNC: Duration = Duration::from_secs(600);

pub(super) struct Observed<'a> {
    pub host: &'a BareMetalHost,
    pub membership: &'a Membership,
    /// `None` until a decision has asked for a [`Action::Look`].
    pub contact: Option<&'a Contact>,
    pub memory: Memory,
}

/// What came of a look at the BMC.
#[derive(Clone, Debug)]
pub(super) enum Contact {
    /// It is beyond loopback, and was not dialled.
    Confined,
    /// Its address or its Secret is missing or wrong, and it was not dialled.
    Misconfigured(String),
    Failed(Credentials, String),
    Seen(Credentials, Sighting),
}

#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub power: Power,
    /// Whether its next boot would be from an image in its virtual CD.
    pub would_boot_media: bool,
    /// Whether a virtual CD holds an image, which is asked only until the host is registered.
    pub came_with_media: bool,
    pub health: Option<String>,
}

/// What this process has asked of a BMC. Losing it repeats a request, and skips no check.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Memory {
    /// A BMC takes its time over power, and asking again may start that time anew.
    pub asked: Option<(Reset, Timestamp)>,
    pub is_inserted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Request {
    Inventory,
    Power(Reset),
    Insert(String),
    BootFromMedia(BootMode),
    /// Empty the virtual CD, and boot from disk.
    Eject,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    /// Decide again after this long, or on a change.
    Wait(Duration),
    /// Leave the BMC alone for as long as the count of errors asks, unless something changes.
    BackOff,
    /// Look at the BMC, and decide again.
    Look,
    /// Merge this into the host's metadata.
    Patch(Value),
    /// Ask this of the BMC, and [`settle`](super::decide::settle) the outcome.
    Request(Request),
}

/// The status is written before the action is taken, and the memory kept only once it is written.
#[derive(Debug)]
pub(super) struct Decision {
    pub status: BareMetalHostStatus,
    pub memory: Memory,
    pub action: Action,
}

/// A decision in the making.
pub(super) struct Step<'a> {
    pub host: &'a BareMetalHost,
    pub membership: &'a Membership,
    pub contact: Option<&'a Contact>,
    pub protections: Vec<Protection>,
    pub now: Timestamp,
    pub status: BareMetalHostStatus,
    pub memory: Memory,
    pub held: Option<hold::Reason>,
}

impl<'a> Step<'a> {
    pub fn new(&Observed { host, membership, contact, memory }: &Observed<'a>, now: Timestamp) -> Self {
        let protections = Protection::all(host.annotations(), host.spec.externally_provisioned, membership);
        let status = host.status.clone().unwrap_or_default();
        Self { host, membership, contact, protections, now, status, memory, held: None }
    }

    pub fn state(&self) -> State {
        State::of(&self.status)
    }

    pub fn record(&mut self) -> &mut Provisioning {
        self.status.provisioning.get_or_insert_default()
    }

    pub fn is_registered(&self) -> bool {
        is_registered(self.host, &self.status)
    }

    pub fn is_marked(&self) -> bool {
        self.host.annotations().contains_key(IN_SERVICE)
    }

    pub fn is_deleting(&self) -> bool {
        self.host.metadata.deletion_timestamp.is_some()
    }

    pub fn annotate(&self, key: &str, value: Option<String>) -> Action {
        Action::Patch(json!({"annotations": {key: value}}))
    }

    /// Moves to a state, which the next decision starts from.
    pub fn enter(&mut self, state: State) -> Action {
        self.record().state = state.name().to_owned();
        self.memory.is_inserted = false;
        self.recover();
        Action::Wait(Duration::ZERO)
    }

    /// Something was tried, and did not work.
    pub fn fail(&mut self, fault: Fault, message: &str) -> Action {
        self.status.error_count = Some(self.errors().saturating_add(1));
        self.show(fault, message);
        Action::BackOff
    }

    /// Something cannot be tried until its author changes it. Finding so again is not another failure.
    pub fn refuse(&mut self, fault: Fault, message: &str, recheck: Duration) -> Action {
        self.status.error_count = Some(self.errors().max(1));
        self.show(fault, message);
        Action::Wait(recheck)
    }

    fn show(&mut self, fault: Fault, message: &str) {
        self.status.error_type = fault.name().to_owned();
        self.status.error_message = message.to_owned();
    }

    pub fn errors(&self) -> i64 {
        self.status.error_count.unwrap_or_default()
    }

    /// A retry is under way. The count stays, so that another failure waits longer.
    pub fn clear_error(&mut self) {
        self.status.error_type.clear();
        self.status.error_message.clear();
    }

    pub fn recover(&mut self) {
        self.clear_error();
        self.status.error_count = Some(0);
    }
}

/// Whether the BMC has answered for this very object. A status that was restored has another's identifier.
pub(super) fn is_registered(host: &BareMetalHost, status: &BareMetalHostStatus) -> bool {
    status.provisioning.as_ref().map(|record| &record.id) == host.metadata.uid.as_ref()
}
