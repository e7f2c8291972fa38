//! One step for one host: protection, registration, inspection and deletion.

use std::time::Duration;

use drover_api::site::{BareMetalHost, Credentials};
use drover_kubernetes::conditions;
use drover_redfish::{Inventory, Power, Reset};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::protection::{DETACHED, IN_SERVICE, Membership, Protection};
use super::report::PROTECTED;
use super::state::{Fault, State};
use super::step::{Action, Contact, Decision, Observed, RESYNC, Request, Sighting, Step};
use super::{FINALIZER, hardware};

const INSPECT: &str = "inspect.metal3.io";

/// A condition whose reason says whether the inventory answered the annotation [`INSPECT`].
const INSPECTED: &str = "Inspected";
const ON_REQUEST: &str = "Requested";

/// A Secret is watched only once it has been found.
const SECRET_POLL: Duration = Duration::from_secs(10);

/// After this many failures, a host that is being deleted is let go as it is.
const DELETION_RETRIES: i64 = 3;

/// The next step. One that looks or patches leaves the status as it is, so nothing is recorded ahead of its cause.
pub(super) fn decide(observed: &Observed<'_>, now: Timestamp) -> Decision {
    let mut step = Step::new(observed, now);
    let is_paused = step.protections.contains(&Protection::Paused);
    let is_gone = step.is_deleting() && !step.has_finalizer();
    let action = if is_paused || is_gone { Action::Wait(RESYNC) } else { step.take() };
    if is_paused || is_gone || matches!(action, Action::Look | Action::Patch(_)) {
        let status = observed.host.status.clone().unwrap_or_default();
        return Decision { status, memory: observed.memory, action };
    }
    step.conclude(action)
}

/// Records what came of a request. Only [`Request::Inventory`] has an answer.
pub(super) fn settle(
    observed: &Observed<'_>,
    request: &Request,
    outcome: Result<Option<Inventory>, String>,
    now: Timestamp,
) -> Decision {
    let mut step = Step::new(observed, now);
    // A refused shutdown has its time too, after which the power is cut.
    if let (Request::Power(reset @ Reset::Shutdown), _) | (Request::Power(reset), Ok(_)) = (request, &outcome)
    {
        step.memory.asked = Some((*reset, now));
    }
    let action = match (request, outcome) {
        (Request::Inventory, Err(cause)) => step.fail(Fault::Inspection, &cause),
        (Request::Power(_), Err(cause)) => step.fail(Fault::Power, &cause),
        (_, Err(cause)) => step.fail(Fault::Provisioning, &cause),
        (Request::Inventory, Ok(inventory)) => step.inspected(&inventory.unwrap_or_default()),
        (Request::Eject, Ok(_)) => step.deprovisioned(),
        (request, Ok(_)) => {
            step.advance(request);
            step.clear_error();
            Action::Wait(Duration::ZERO)
        }
    };
    step.conclude(action)
}

impl Step<'_> {
    fn take(&mut self) -> Action {
        if self.is_deleting() {
            if let Some(action) = self.forget() {
                return action;
            }
        } else if !self.has_finalizer() {
            return self.set_finalizer(true);
        } else if !self.is_marked() && self.has_been_in_service() {
            return self.mark();
        }
        if self.protections.contains(&Protection::Detached) {
            return self.detach();
        }
        match (has_bmc(self.host), self.state(), self.contact) {
            (false, State::Unmanaged, _) => Action::Wait(RESYNC),
            (false, State::New | State::Registering, _) => self.enter(State::Unmanaged),
            (true, State::New | State::Unmanaged, _) => self.enter(State::Registering),
            (.., None) => Action::Look,
            (.., Some(Contact::Confined | Contact::Misconfigured(_))) if self.is_deleting() => {
                self.enter(State::Deleting)
            }
            (.., Some(Contact::Confined)) => {
                self.recover();
                Action::Wait(RESYNC)
            }
            (.., Some(Contact::Misconfigured(cause))) => self.refuse(Fault::Registration, cause, SECRET_POLL),
            (.., Some(Contact::Failed(credentials, cause))) => self.unreachable(credentials, cause),
            (.., Some(Contact::Seen(credentials, sighting))) => self.manage(credentials, sighting),
        }
    }

    fn has_finalizer(&self) -> bool {
        self.host.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    fn set_finalizer(&self, is_wanted: bool) -> Action {
        let others = self.host.finalizers().iter().map(String::as_str).filter(|each| *each != FINALIZER);
        Action::Patch(json!({"finalizers": Vec::from_iter(others.chain(is_wanted.then_some(FINALIZER)))}))
    }

    /// The mark and the condition each restore the other, so losing either one loses nothing.
    fn has_been_in_service(&self) -> bool {
        // Another hub's work is not carried on, since that hub may have finished it since.
        let is_restored = !self.is_registered()
            && matches!(
                self.state(),
                State::Provisioning | State::Provisioned | State::External | State::Deprovisioning
            );
        !self.protections.is_empty()
            || is_restored
            || conditions::holding(&self.status.conditions, PROTECTED).is_some()
    }

    fn mark(&self) -> Action {
        self.annotate(IN_SERVICE, Some(self.now.to_string()))
    }

    /// Lets a deleted host go without a word to its BMC, unless it is one that this hub may shut down.
    fn forget(&mut self) -> Option<Action> {
        if self.state() == State::Deleting {
            return Some(self.set_finalizer(false));
        }
        let options = self.host.annotations().get(DETACHED).and_then(|text| text.parse::<Value>().ok());
        if options.is_some_and(|options| options["deleteAction"] == "delay") {
            return None;
        }
        let is_unclaimed = matches!(self.state(), State::Registering | State::Inspecting | State::Available);
        let may_be_adopted = is_unclaimed && *self.membership == Membership::Unknown;
        let is_ours =
            self.is_registered() && !self.is_marked() && !self.has_been_in_service() && !may_be_adopted;
        let has_given_up = self.errors() > DELETION_RETRIES;
        (!is_ours || has_given_up || !has_bmc(self.host)).then(|| self.enter(State::Deleting))
    }

    /// The state that a protection gives, whatever the BMC would say.
    fn adopted_state(&self) -> Option<State> {
        self.protections.iter().find_map(|protection| match protection {
            Protection::External => Some(State::External),
            Protection::Installed(_) => Some(State::Provisioned),
            Protection::Paused | Protection::Detached => None,
        })
    }

    fn detach(&mut self) -> Action {
        let last = if self.state() == State::New { State::Unmanaged } else { self.state() };
        self.enter(self.adopted_state().unwrap_or(last));
        Action::Wait(RESYNC)
    }

    fn unreachable(&mut self, credentials: &Credentials, cause: &str) -> Action {
        self.status.tried_credentials = Some(credentials.clone());
        let fault = match (self.is_registered(), self.state()) {
            (true, _) if self.status.good_credentials.as_ref() == Some(credentials) => Fault::Power,
            (false, State::Provisioned | State::External) => Fault::ProvisionedRegistration,
            _ => Fault::Registration,
        };
        self.fail(fault, cause)
    }

    fn manage(&mut self, credentials: &Credentials, sighting: &Sighting) -> Action {
        if !self.is_registered()
            && (sighting.power != Power::Off || sighting.came_with_media)
            && !self.is_marked()
        {
            return self.mark();
        }
        self.record().id = self.host.uid().unwrap_or_default();
        self.status.tried_credentials = Some(credentials.clone());
        self.status.good_credentials = Some(credentials.clone());
        self.status.powered_on = Some(sighting.power != Power::Off);
        if [Fault::Registration, Fault::ProvisionedRegistration].iter().any(|fault| fault.is_in(&self.status))
        {
            self.recover();
        }
        // No path from here for a protected host leads to its media or its boot order.
        if let Some(state) = self.adopted_state() {
            return if self.state() == state { self.keep_power(sighting) } else { self.enter(state) };
        }
        match self.state() {
            State::Provisioning | State::Provisioned if self.is_deleting() => {
                self.enter(State::Deprovisioning)
            }
            State::Deprovisioning => self.deprovision(sighting),
            State::PoweringOff if self.is_deleting() => {
                self.power_off(sighting).unwrap_or_else(|| self.enter(State::Deleting))
            }
            _ if self.is_deleting() => self.enter(State::PoweringOff),
            State::Inspecting if self.may_inspect() => Action::Request(Request::Inventory),
            State::Inspecting => self.enter(State::Available),
            State::Available if self.is_inspection_asked() => self.enter(State::Inspecting),
            State::Available => self.offer(sighting),
            State::Provisioning => self.provision(sighting),
            State::Provisioned => self.keep_provisioned(sighting),
            State::External => {
                // As upstream has it, the image in the spec is taken to be the one that it runs.
                self.record().image = self.host.spec.image.clone();
                self.enter(State::Provisioned)
            }
            State::New | State::Unmanaged | State::Registering | State::PoweringOff | State::Deleting => {
                self.enter(if self.may_inspect() { State::Inspecting } else { State::Available })
            }
        }
    }

    fn may_inspect(&self) -> bool {
        self.host.spec.inspection_mode != "disabled"
            && self.host.annotations().get(INSPECT).is_none_or(|value| value != "disabled")
    }

    /// The annotation is not removed, since sites' templates set it and would put it back for ever.
    fn is_inspection_asked(&mut self) -> bool {
        let last = self.status.conditions.iter_mut().find(|each| each.kind == INSPECTED);
        let answered = last.filter(|last| last.reason == ON_REQUEST);
        if !self.host.annotations().contains_key(INSPECT) {
            answered.into_iter().for_each(|last| last.reason = INSPECTED.to_owned());
            return false;
        }
        answered.is_none() && self.may_inspect()
    }

    fn inspected(&mut self, inventory: &Inventory) -> Action {
        self.status.hardware = Some(hardware::details(inventory));
        let reason = if self.host.annotations().contains_key(INSPECT) { ON_REQUEST } else { INSPECTED };
        conditions::set(&mut self.status.conditions, INSPECTED, Some(true), reason, "", self.now);
        self.enter(State::Available)
    }
}

fn has_bmc(host: &BareMetalHost) -> bool {
    host.spec.bmc.as_ref().is_some_and(|bmc| !bmc.address.is_empty() || !bmc.credentials_name.is_empty())
}

/// Upstream's wait after this many errors: 2 minutes and doubling, less up to half by `jitter`, from 0 to 1.
pub(super) fn back_off(errors: i64, jitter: f64) -> Duration {
    Duration::from_secs(60 << errors.clamp(1, 9)).mul_f64(1.0 - jitter / 2.0)
}
