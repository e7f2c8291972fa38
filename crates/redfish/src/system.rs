//! A server's power, and what it boots next.

use serde_json::{Value, json};

use crate::session::{link, links};
use crate::{Bmc, Error};

const SYSTEMS: &str = "/redfish/v1/Systems";

/// Whether a server is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// It is.
    On,
    /// It is not.
    Off,
    /// It is between the two.
    Changing,
}

/// A change of power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// Turn it on.
    On,
    /// Ask its operating system to shut down.
    Shutdown,
    /// Cut its power.
    Off,
    /// Restart it, without turning it off.
    Restart,
}

/// How firmware boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootMode {
    /// By UEFI, with secure boot left as it is.
    Uefi,
    /// By UEFI, with secure boot turned on.
    Secure,
    /// By BIOS.
    Legacy,
}

/// A server, as its BMC last described it.
#[derive(Clone, Debug)]
pub struct System {
    /// Whether it is running.
    pub power: Power,
    path: String,
    pub(crate) body: Value,
}

impl System {
    /// `OK`, `Warning` or `Critical`, if the BMC says.
    pub fn health(&self) -> Option<&str> {
        self.body["Status"]["Health"].as_str()
    }

    pub(crate) fn is_set_to_boot_cd(&self) -> bool {
        let boot = &self.body["Boot"];
        boot["BootSourceOverrideTarget"] == "Cd" && boot["BootSourceOverrideEnabled"] != "Disabled"
    }
}

impl Bmc {
    /// The system that the address names, or else the BMC's only one.
    pub async fn system(&mut self) -> Result<System, Error> {
        let asked = match self.address.system.clone() {
            Some(path) => path,
            None => match links(&self.get(SYSTEMS).await?["Members"])[..] {
                [only] => only.to_owned(),
                ref all => {
                    let fault = format!("has {} systems, {}", all.len(), crate::AMBIGUOUS);
                    return Err(Error::Unusable(fault));
                }
            },
        };
        let body = self.get(&asked).await?;
        let power = match body["PowerState"].as_str() {
            Some("On" | "Paused") => Power::On,
            Some("Off") => Power::Off,
            Some("PoweringOn" | "PoweringOff") => Power::Changing,
            _ => return Err(Error::Unusable(format!("reports no power state at {asked}"))),
        };
        // The address may be an alias, which only reads are redirected from.
        Ok(System { power, path: link(&body).map_or(asked, str::to_owned), body })
    }

    /// Asks for a change of power, which may take effect much later.
    pub async fn reset(&mut self, system: &System, reset: Reset) -> Result<(), Error> {
        let target = system.body["Actions"]["#ComputerSystem.Reset"]["target"].as_str();
        let target = target.ok_or_else(|| Error::Unusable("offers no control of power".to_owned()))?;
        let kind = match reset {
            Reset::On => "On",
            Reset::Shutdown => "GracefulShutdown",
            Reset::Off => "ForceOff",
            Reset::Restart => "ForceRestart",
        };
        self.post(target, json!({"ResetType": kind})).await
    }

    /// Makes the next boot, and only that, one from the virtual CD.
    pub async fn boot_from_media(&mut self, system: &System, mode: BootMode) -> Result<(), Error> {
        let wanted = if mode == BootMode::Legacy { "Legacy" } else { "UEFI" };
        // Apart and only if needed, since on some BMCs a mode is read-only or resets the target.
        if system.body["Boot"]["BootSourceOverrideMode"].as_str().is_some_and(|present| present != wanted) {
            self.patch(&system.path, json!({"Boot": {"BootSourceOverrideMode": wanted}})).await?;
        }
        if mode == BootMode::Secure {
            let settings = link(&system.body["SecureBoot"]);
            let settings = settings.ok_or_else(|| Error::Unusable("offers no secure boot".to_owned()))?;
            if self.get(settings).await?["SecureBootEnable"] != true {
                self.patch(settings, json!({"SecureBootEnable": true})).await?;
            }
        }
        self.boot_once(system, "Cd").await
    }

    /// Undoes [`Bmc::boot_from_media`], if that still holds.
    pub async fn boot_from_disk(&mut self, system: &System) -> Result<(), Error> {
        if system.is_set_to_boot_cd() { self.boot_once(system, "Hdd").await } else { Ok(()) }
    }

    async fn boot_once(&mut self, system: &System, target: &str) -> Result<(), Error> {
        let boot = json!({"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": "Once"});
        self.patch(&system.path, json!({"Boot": boot})).await
    }
}
