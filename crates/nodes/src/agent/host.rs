//! The parts of a host that are not files.

use async_trait::async_trait;

use crate::disruption::{BootSettings, ServiceAction};

/// What a host said when it could not do something.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// A host's services, boot loader and power. Every method is safe to repeat.
#[async_trait]
pub trait Host: Send + Sync {
    /// Changes with every boot.
    async fn boot_id(&self) -> Result<String, HostError>;

    /// The settings that this boot has.
    async fn booted(&self) -> Result<BootSettings, HostError>;

    /// Sets what the next boot will have.
    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError>;

    /// Reloads or restarts a unit.
    async fn run(&self, action: &ServiceAction) -> Result<(), HostError>;

    /// Reboots. If it returns at all without an error, the next boot has begun.
    async fn reboot(&self) -> Result<(), HostError>;
}
