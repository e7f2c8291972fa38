//! Upstream's names for a host's states and errors.

use drover_api::site::BareMetalHostStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    New,
    Unmanaged,
    Registering,
    Inspecting,
    Available,
    Provisioning,
    Provisioned,
    External,
    Deprovisioning,
    PoweringOff,
    Deleting,
}

/// A state's first name is the one that is written. The others may be in a status from upstream.
const NAMES: [(State, &str); 13] = [
    (State::Unmanaged, "unmanaged"),
    (State::Registering, "registering"),
    (State::Inspecting, "inspecting"),
    (State::Available, "available"),
    (State::Available, "ready"),
    (State::Available, "preparing"),
    (State::Available, "match profile"),
    (State::Provisioning, "provisioning"),
    (State::Provisioned, "provisioned"),
    (State::External, "externally provisioned"),
    (State::Deprovisioning, "deprovisioning"),
    (State::PoweringOff, "powering off before delete"),
    (State::Deleting, "deleting"),
];

impl State {
    pub fn of(status: &BareMetalHostStatus) -> Self {
        let name = status.provisioning.as_ref().map_or("", |provisioning| &provisioning.state);
        NAMES.iter().find(|(_, each)| *each == name).map_or(Self::New, |(state, _)| *state)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(state, _)| *state == self).map_or("", |(_, name)| name)
    }
}

/// The step that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Registration,
    ProvisionedRegistration,
    Inspection,
    Provisioning,
    Power,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Registration => "registration error",
            Self::ProvisionedRegistration => "provisioned registration error",
            Self::Inspection => "inspection error",
            Self::Provisioning => "provisioning error",
            Self::Power => "power management error",
        }
    }

    pub fn is_in(self, status: &BareMetalHostStatus) -> bool {
        status.error_type == self.name()
    }
}

/// A state or an error as the reason of an event: `PowerManagementError`.
pub(super) fn as_reason(name: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
    };
    name.split(' ').map(capitalised).collect()
}
