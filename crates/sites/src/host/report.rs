//! The parts of a host's status that follow from the rest: its operational status and its conditions.

use drover_kubernetes::conditions;
use serde_json::Value;

use super::hold;
use super::protection::Protection;
use super::state::{State, as_reason};
use super::step::{Action, Contact, Decision, Step};

/// True while the host gets no boot, media or wipe request.
pub(super) const PROTECTED: &str = "Protected";

pub(super) const MANAGEABLE: &str = "Manageable";

/// Why a host is not manageable, where its BMC is not dialled.
pub(super) const CONFINED: &str = "Confined";

/// Fields of the spec that need an agent on the host.
const IGNORED: [&str; 5] = ["firmware", "metaData", "networkData", "raid", "userData"];

impl Step<'_> {
    pub fn conclude(mut self, action: Action) -> Decision {
        let (state, has_error) = (self.state(), !self.status.error_type.is_empty());
        let is_detached = self.protections.contains(&Protection::Detached);
        let is_confined = matches!(self.contact, Some(Contact::Confined));
        let operational = match state {
            _ if is_detached => "detached",
            _ if has_error => "error",
            _ if is_confined => "delayed",
            State::Unmanaged => "discovered",
            _ => "OK",
        };
        self.status.operational_status = operational.to_owned();
        // The API server would fill these in, and the status would then never be as it was decided.
        self.status.error_count.get_or_insert(0);
        self.status.provisioning_fail_count.get_or_insert(0);

        let (manageable, message) = match state {
            _ if is_detached => ("NotManaged", "it is detached, so its BMC gets no requests"),
            _ if is_confined => {
                (CONFINED, "its BMC is beyond this machine, which `up` dials only with --live")
            }
            State::Unmanaged => ("NotManaged", "it has no spec.bmc"),
            State::Registering if has_error => ("RegistrationFailed", ""),
            State::Registering => ("Registering", ""),
            _ if matches!(self.contact, Some(Contact::Failed(..) | Contact::Misconfigured(_))) => {
                ("PowerFailure", "")
            }
            _ => (MANAGEABLE, ""),
        };
        self.set(MANAGEABLE, manageable == MANAGEABLE, manageable, message);

        let is_available = state == State::Available;
        self.set(
            "AvailableForProvisioning",
            is_available,
            if is_available { "Available" } else { "NotAvailable" },
            "",
        );
        let is_provisioned = matches!(state, State::Provisioned | State::External);
        let provisioned = if is_provisioned { "Provisioned" } else { "NotProvisioned" };
        self.set("Provisioned", is_provisioned, provisioned, "");
        let unready = is_detached.then_some("Detached").or(has_error.then_some("Error"));
        self.set("Ready", is_provisioned && unready.is_none(), unready.unwrap_or(provisioned), "");
        match state {
            _ if is_detached => self.set("Progressing", false, "Detached", ""),
            _ if is_confined || is_available || is_provisioned || state == State::Unmanaged => {
                self.set("Progressing", false, "NotProgressing", "");
            }
            _ => self.set("Progressing", true, &as_reason(state.name()), ""),
        }
        self.report_health();
        self.report_restraints();
        Decision { status: self.status, memory: self.memory, action }
    }

    fn report_health(&mut self) {
        let health = if let Some(Contact::Seen(_, sighting)) = self.contact {
            sighting.health.as_deref()
        } else {
            None
        };
        let (holds, reason) = match health {
            Some("OK") => (Some(true), "Healthy"),
            Some("Warning") => (Some(false), "Warning"),
            Some("Critical") => (Some(false), "CriticalError"),
            _ => (None, "Unknown"),
        };
        conditions::set(&mut self.status.conditions, "Healthy", holds, reason, "", self.now);
    }

    fn report_restraints(&mut self) {
        // Only an approval takes a marked host into provisioning, and its mark is about to go.
        let in_service =
            (self.is_marked() && self.state() != State::Provisioning).then_some(hold::Reason::InService);
        let protection = self.protections.first().map(|each| (each.reason(), each.to_string()));
        self.show_if(PROTECTED, protection.or(in_service.map(|each| (each.name(), each.cause().to_owned()))));
        self.show_if(hold::CONDITION, self.held.map(|reason| (reason.name(), reason.message(self.host))));

        let is_given = |field: &&str| {
            self.host
                .spec
                .others
                .get(*field)
                .and_then(Value::as_object)
                .is_some_and(|fields| !fields.is_empty())
        };
        let ignored: Vec<_> =
            IGNORED.into_iter().filter(is_given).map(|field| format!("spec.{field}")).collect();
        let message = format!("stored, and not acted on: {}", ignored.join(", "));
        self.show_if("FieldsIgnored", (!ignored.is_empty()).then_some(("NeedsAgent", message)));
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        conditions::set(&mut self.status.conditions, kind, Some(holds), reason, message, self.now);
    }

    /// drover's own conditions are there only while they hold.
    fn show_if(&mut self, kind: &str, cause: Option<(&str, String)>) {
        match cause {
            Some((reason, message)) => self.set(kind, true, reason, &message),
            None => self.status.conditions.retain(|condition| condition.kind != kind),
        }
    }
}
