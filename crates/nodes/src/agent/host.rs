//! The parts of a host that are not files.

use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine_config::MachineConfigSpec;

use crate::disk::Plan;
use crate::disruption::{BootSettings, Disruption, ServiceAction};

/// What a host said when it could not do something.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// What a host makes of an update, before anything is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    /// What the update costs on this host.
    pub cost: Disruption,
    /// What the host cannot do. Any one of these stops the update.
    pub refusals: Vec<String>,
    /// What will not quite happen.
    pub notes: Vec<String>,
}

/// How a host must prove itself after an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probation {
    /// How long it must stay healthy, since a service that keeps crashing is up for moments.
    pub steady: Duration,
    /// How long it may take to become healthy.
    pub deadline: Duration,
}

/// A host's services, boot loader and power. Every method is safe to repeat.
#[async_trait]
pub trait Host: Send + Sync {
    /// Changes with every boot.
    async fn boot_id(&self) -> Result<String, HostError>;

    /// The settings that this boot has.
    async fn booted(&self) -> Result<BootSettings, HostError>;

    /// Like [`Host::booted`], but equal to `wanted` in each field that this boot satisfies. A real host has
    /// kernel arguments and an image of its own, which are no difference.
    async fn booted_for(&self, _wanted: &BootSettings) -> Result<BootSettings, HostError> {
        self.booted().await
    }

    /// Sets what the next boot will have.
    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError>;

    /// Reloads or restarts a unit.
    async fn run(&self, action: &ServiceAction) -> Result<(), HostError>;

    /// Whether an action would end this very process.
    fn ends_caller(&self, _action: &ServiceAction) -> bool {
        false
    }

    /// Reboots. If it returns at all without an error, the next boot has begun.
    async fn reboot(&self) -> Result<(), HostError>;

    /// Changes nothing. `cost` is what the cluster's policy asks for.
    async fn assess(&self, _plan: &Plan, cost: Disruption) -> Result<Assessment, HostError> {
        Ok(Assessment { cost, ..Assessment::default() })
    }

    /// `None` for a host whose health is not known, and which is never rolled back.
    fn probation(&self) -> Option<Probation> {
        None
    }

    /// Starts whatever rolls the coming update back if the agent cannot.
    async fn arm(&self) -> Result<(), HostError> {
        Ok(())
    }

    /// Follows a write of these paths: labels, the service manager's view of its units, and passwords.
    async fn absorb(&self, _spec: &MachineConfigSpec, _changed: &[String]) -> Result<(), HostError> {
        Ok(())
    }

    /// Whether the host can run pods, by its own evidence. The API server has no part in this.
    async fn health(&self) -> Result<(), HostError> {
        Ok(())
    }

    /// Forgets what was kept only to undo the last [`Host::stage`].
    async fn conclude(&self) -> Result<(), HostError> {
        Ok(())
    }
}
