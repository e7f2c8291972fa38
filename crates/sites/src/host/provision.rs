//! Booting an image, and taking it away again. No protected host gets here.

use drover_api::site::Image;
use drover_redfish::{BootMode, Power, Reset};
use kube::ResourceExt;

use super::hold;
use super::protection::{IN_SERVICE, Ties};
use super::state::{Fault, State};
use super::step::{Action, POLL, Request, Sighting, Step};

/// Upstream's limit on tries of one image.
const MOST_TRIES: i64 = 5;

impl<'a> Step<'a> {
    fn image(&self) -> Option<&'a Image> {
        self.host.spec.image.as_ref().filter(|image| !image.url.is_empty())
    }

    /// The image in the spec, if it is still this one.
    fn image_if(&self, earlier: Option<&Image>) -> Option<&'a Image> {
        self.image().filter(|image| earlier.is_some_and(|earlier| earlier.url == image.url))
    }

    /// Why what the spec asks for cannot be done by virtual media alone.
    fn obstacle(&self) -> Option<&'static str> {
        if self.host.spec.custom_deploy.as_ref().is_some_and(|deploy| !deploy.method.is_empty()) {
            return Some("spec.customDeploy needs an agent on the host, which drover does not have");
        }
        let image = self.image()?;
        let path = image.url.split('?').next().unwrap_or_default();
        if image.format != "live-iso" && !(image.format.is_empty() && path.ends_with(".iso")) {
            return Some("drover cannot write an image to disk; spec.image.format must be live-iso");
        }
        let is_url =
            path.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty());
        (!is_url).then_some("spec.image.url must be a URL that the BMC can fetch")
    }

    /// For a host that is available.
    pub fn offer(&mut self, sighting: &Sighting) -> Action {
        if self.host.spec.image != self.status.last_attempted_image {
            self.status.last_attempted_image = None;
            self.status.provisioning_fail_count = Some(0);
        }
        if let Some(obstacle) = self.obstacle().filter(|_| self.host.spec.online) {
            return self.refuse(Fault::Provisioning, obstacle, POLL);
        }
        let Some(image) = self.image().filter(|_| self.host.spec.online) else {
            // Started now, a site's new host would run whatever its disks hold, and be cut off later with no hold.
            let awaits_first_iso =
                Ties::infra_env("", self.host.labels()).is_some() && self.record().boot_mode.is_empty();
            if awaits_first_iso && sighting.power == Power::Off {
                self.recover();
                return Action::Wait(POLL);
            }
            return self.keep_power(sighting);
        };
        self.held = hold::Reason::of(self.host, self.membership);
        if self.held.is_some() {
            self.recover();
            return Action::Wait(POLL);
        }
        if self.status.provisioning_fail_count >= Some(MOST_TRIES) {
            let message = format!(
                "provisioning has failed {MOST_TRIES} times, as its events tell; change spec.image to try again"
            );
            return self.refuse(Fault::Provisioning, &message, POLL);
        }
        self.status.last_attempted_image = Some(image.clone());
        let mode = Some(self.host.spec.boot_mode.as_str()).filter(|mode| !mode.is_empty()).unwrap_or("UEFI");
        self.record().boot_mode = mode.to_owned();
        self.record().image = None;
        self.enter(State::Provisioning)
    }

    /// Power off, insert, set the boot order, power on. The image in the status says that only the last is left.
    pub fn provision(&mut self, sighting: &Sighting) -> Action {
        let image = self.image_if(self.status.last_attempted_image.as_ref());
        if self.is_marked() {
            // The approval is spent here: the mark is in its digest.
            let is_approved = image.is_some() && hold::Reason::of(self.host, self.membership).is_none();
            return if is_approved { self.annotate(IN_SERVICE, None) } else { self.release() };
        }
        if Fault::Provisioning.is_in(&self.status) {
            let failures = self.status.provisioning_fail_count.unwrap_or_default();
            self.status.provisioning_fail_count = Some(failures.saturating_add(1));
            return self.enter(State::Deprovisioning);
        }
        let Some(image) = image else { return self.enter(State::Deprovisioning) };
        if self.record().image.is_none() {
            return self.power_off(sighting).unwrap_or_else(|| {
                Action::Request(match self.record().boot_mode.clone().as_str() {
                    _ if !self.memory.is_inserted => Request::Insert(image.url.clone()),
                    "legacy" => Request::BootFromMedia(BootMode::Legacy),
                    "UEFISecureBoot" => Request::BootFromMedia(BootMode::Secure),
                    _ => Request::BootFromMedia(BootMode::Uefi),
                })
            });
        }
        if self.host.spec.disable_power_off && sighting.power == Power::On && self.memory.asked.is_none() {
            return Action::Request(Request::Power(Reset::Restart));
        }
        self.drive(Reset::On, sighting).unwrap_or_else(|| {
            self.status.provisioning_fail_count = Some(0);
            self.enter(State::Provisioned)
        })
    }

    /// Records a request that the BMC has carried out.
    pub fn advance(&mut self, request: &Request) {
        match request {
            Request::Insert(_) => self.memory.is_inserted = true,
            Request::BootFromMedia(_) => {
                self.record().image = self.status.last_attempted_image.clone();
                self.memory.asked = None;
            }
            Request::Inventory | Request::Power(_) | Request::Eject => {}
        }
    }

    pub fn keep_provisioned(&mut self, sighting: &Sighting) -> Action {
        let given = self.record().image.clone();
        match self.image_if(given.as_ref()) {
            Some(_) => self.keep_power(sighting),
            None if self.is_marked() => self.release(),
            None => self.enter(State::Deprovisioning),
        }
    }

    pub fn deprovision(&mut self, sighting: &Sighting) -> Action {
        if self.is_marked() {
            return self.release();
        }
        self.power_off(sighting).unwrap_or(Action::Request(Request::Eject))
    }

    pub fn deprovisioned(&mut self) -> Action {
        self.record().image = None;
        self.enter(if self.is_deleting() { State::PoweringOff } else { State::Available })
    }

    /// A host that may be in service is not deprovisioned. It keeps running, and any new image is held.
    fn release(&mut self) -> Action {
        self.record().image = None;
        self.enter(State::Available)
    }
}
