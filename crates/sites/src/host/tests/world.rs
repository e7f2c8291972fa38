//! One host, its server, and a stand-in for the executor that can be cut off between any two writes.

use drover_api::site::{BareMetalHost, BareMetalHostStatus, Credentials};
use drover_kubernetes::conditions::holding;
use drover_kubernetes::holds::APPROVAL;
use drover_redfish::{Inventory, Power, Reset};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::host::decide::{decide, settle};
use crate::host::hold;
use crate::host::protection::Membership;
use crate::host::state::State;
use crate::host::step::{Action, Contact, Memory, Observed, POLL, Request, Sighting};

pub const IMAGE: &str = "http://images.example/a.iso";

#[derive(Default)]
pub struct Server {
    pub is_on: bool,
    /// Power changes at the look after next.
    pub pending: Option<(bool, u8)>,
    pub media: Option<String>,
    pub boots_media: bool,
    /// The images that it has booted.
    pub booted: Vec<String>,
    pub ignores: Option<Reset>,
    pub refuses_media: bool,
    pub is_down: bool,
    pub looks: usize,
    pub requests: Vec<Request>,
}

/// Where the process dies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Nowhere,
    BeforeAction,
    AfterRequest,
}

pub struct World {
    pub host: Option<BareMetalHost>,
    pub membership: Membership,
    pub server: Server,
    pub has_secret: bool,
    pub memory: Memory,
    pub now: Timestamp,
    pub states: Vec<&'static str>,
    pub api_writes: usize,
    creations: usize,
}

/// A JSON merge patch.
fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    for (key, value) in fields {
        merge(&mut target[key], value);
    }
    target.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
}

impl Server {
    fn look(&mut self) -> Sighting {
        self.pending = match self.pending {
            Some((is_on, 0)) => {
                if is_on && std::mem::take(&mut self.boots_media) {
                    self.booted.extend(self.media.clone());
                }
                self.is_on = is_on;
                None
            }
            pending => pending.map(|(is_on, looks)| (is_on, looks - 1)),
        };
        let power = if self.is_on { Power::On } else { Power::Off };
        Sighting {
            power,
            would_boot_media: self.boots_media && self.media.is_some(),
            came_with_media: self.media.is_some(),
            health: None,
        }
    }

    fn take(&mut self, request: &Request) -> Result<Option<Inventory>, String> {
        match request {
            Request::Inventory => return Ok(Some(Inventory::default())),
            Request::Insert(_) if self.refuses_media => return Err("no such image".to_owned()),
            Request::Power(reset) if self.ignores == Some(*reset) => {}
            Request::Power(Reset::Restart) => self.pending = Some((true, 0)),
            Request::Power(reset) => self.pending = Some((*reset == Reset::On, 1)),
            Request::Insert(image) => self.media = Some(image.clone()),
            Request::BootFromMedia(_) => self.boots_media = true,
            Request::Eject => (self.media, self.boots_media) = (None, false),
        }
        self.requests.push(request.clone());
        Ok(None)
    }
}

impl World {
    pub fn empty(is_on: bool) -> Self {
        Self {
            host: None,
            membership: Membership::Free,
            server: Server { is_on, ..Server::default() },
            has_secret: true,
            memory: Memory::default(),
            now: Timestamp::UNIX_EPOCH,
            states: Vec::new(),
            api_writes: 0,
            creations: 0,
        }
    }

    /// At rest, with a host that should be on and has these fields too.
    pub fn of(is_on: bool, fields: &Value) -> Self {
        let mut world = Self::empty(is_on);
        world.create(fields);
        world.run();
        world
    }

    pub fn create(&mut self, fields: &Value) {
        self.creations += 1;
        let mut host = json!({
            "metadata": {"name": "a", "namespace": "east", "uid": self.creations.to_string()},
            "spec": {"online": true, "bmc": {"address": "redfish://bmc.example", "credentialsName": "bmc"}},
        });
        merge(&mut host, fields);
        (self.host, self.memory) = (Some(serde_json::from_value(host).unwrap()), Memory::default());
    }

    pub fn patch(&mut self, patch: &Value) {
        let Some(host) = self.host.take() else { return };
        let mut host = json!(host);
        merge(&mut host, patch);
        let is_free = host["metadata"]["finalizers"].as_array().is_none_or(Vec::is_empty);
        let is_gone = is_free && host["metadata"]["deletionTimestamp"].is_string();
        self.host = (!is_gone).then(|| serde_json::from_value(host).unwrap());
    }

    /// Makes a change, and gives the writes that the BMC gets for it.
    pub fn change(&mut self, patch: &Value) -> Vec<Request> {
        self.server.requests.clear();
        self.patch(patch);
        self.run();
        self.server.requests.clone()
    }

    pub fn approval(&self) -> Value {
        annotation(APPROVAL, hold::shown(self.host.as_ref().unwrap()).unwrap().digest)
    }

    pub fn status(&self) -> BareMetalHostStatus {
        self.host.as_ref().unwrap().status.clone().unwrap_or_default()
    }

    pub fn state(&self) -> &'static str {
        State::of(&self.status()).name()
    }

    /// Why it is held, or empty.
    pub fn held(&self) -> String {
        holding(&self.status().conditions, hold::CONDITION)
            .map(|held| held.reason.clone())
            .unwrap_or_default()
    }

    /// Passes, until the host is gone, rests or backs off.
    pub fn run(&mut self) {
        let rests = |action: &Action| match action {
            Action::Wait(wait) => *wait >= POLL / 6,
            action => *action == Action::BackOff,
        };
        assert!(
            (0..500).any(|_| self.pass(Cut::Nowhere).is_none_or(|action| rests(&action))),
            "it never rests"
        );
    }

    /// `None` if there is no host, or the pass was cut off.
    pub fn pass(&mut self, cut: Cut) -> Option<Action> {
        self.now += SignedDuration::from_secs(2);
        let (host, membership) = (&self.host.clone()?, &self.membership.clone());
        let mut decision =
            decide(&Observed { host, membership, contact: None, memory: self.memory }, self.now);
        let contact = (decision.action == Action::Look).then(|| self.look());
        let contact = contact.as_ref();
        if contact.is_some() {
            decision = decide(&Observed { host, membership, contact, memory: self.memory }, self.now);
        }
        self.write(decision.status, decision.memory);
        if let (Action::Request(request), Cut::Nowhere | Cut::AfterRequest) = (&decision.action, cut) {
            let outcome = self.server.take(request);
            if cut == Cut::Nowhere {
                let observed =
                    Observed { host: self.host.as_ref()?, membership, contact, memory: self.memory };
                decision = settle(&observed, request, outcome, self.now);
                self.write(decision.status, decision.memory);
            }
        }
        if cut != Cut::Nowhere {
            self.memory = Memory::default();
            return None;
        }
        if let Action::Patch(metadata) = &decision.action {
            self.api_writes += 1;
            self.patch(&json!({"metadata": metadata}));
        }
        Some(decision.action)
    }

    fn look(&mut self) -> Contact {
        if !self.has_secret {
            return Contact::Misconfigured("no Secret".to_owned());
        }
        self.server.looks += 1;
        match self.server.is_down {
            true => Contact::Failed(Credentials::default(), "no answer".to_owned()),
            false => Contact::Seen(Credentials::default(), self.server.look()),
        }
    }

    fn write(&mut self, status: BareMetalHostStatus, memory: Memory) {
        self.memory = memory;
        if status != self.status() {
            let state = State::of(&status).name();
            self.states.extend((state != self.state()).then_some(state));
            self.host.as_mut().unwrap().status = Some(status);
            self.api_writes += 1;
        }
    }
}

pub fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

pub fn image(url: &str) -> Value {
    spec(json!({"image": {"url": url, "format": "live-iso"}}))
}

pub fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

pub fn deletion() -> Value {
    json!({"metadata": {"deletionTimestamp": "2000-01-01T00:00:00Z"}})
}

pub fn both(mut first: Value, second: &Value) -> Value {
    merge(&mut first, second);
    first
}
