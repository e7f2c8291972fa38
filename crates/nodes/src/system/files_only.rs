//! A root whose services, boot loader and power are not the agent's to touch.

use async_trait::async_trait;

use crate::agent::{Assessment, Host, HostError};
use crate::disk::{Plan, password_hashes};
use crate::disruption::{BootSettings, Disruption, ServiceAction};

const UNMANAGED: &str = "the agent runs without --manage-host";

/// Takes files at no cost, and refuses all else.
pub struct FilesOnly;

#[async_trait]
impl Host for FilesOnly {
    async fn boot_id(&self) -> Result<String, HostError> {
        Err(UNMANAGED.into())
    }

    async fn booted(&self) -> Result<BootSettings, HostError> {
        Ok(BootSettings::default())
    }

    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError> {
        if *settings == BootSettings::default() { Ok(()) } else { Err(UNMANAGED.into()) }
    }

    async fn run(&self, _: &ServiceAction) -> Result<(), HostError> {
        Err(UNMANAGED.into())
    }

    async fn reboot(&self) -> Result<(), HostError> {
        Err(UNMANAGED.into())
    }

    async fn assess(&self, plan: &Plan, cost: Disruption) -> Result<Assessment, HostError> {
        let mut fields = BootSettings::of(&plan.spec).differences(&BootSettings::default());
        fields.extend((!password_hashes(&plan.spec).is_empty()).then_some("passwordHash"));
        let note = format!("only files are written, since {UNMANAGED}; a running host needs {cost}");
        Ok(Assessment {
            refusals: fields
                .iter()
                .map(|field| format!("`{field}` is not a file, and {UNMANAGED}"))
                .collect(),
            notes: Vec::from_iter((cost != Disruption::default()).then_some(note)),
            cost: Disruption::default(),
        })
    }
}
