//! `spec.online`, and the reboot annotations.

use std::time::Duration;

use drover_redfish::{Power, Reset};
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::Value;

use super::state::{Fault, State};
use super::step::{Action, POLL, Request, Sighting, Step};

/// Alone it asks for one reboot. With a `/SUFFIX` it keeps the host off until it is removed.
pub(crate) const REBOOT: &str = "reboot.metal3.io";

/// How long a change of power may take. A shutdown that takes longer is followed by a cut, as upstream has it.
const PATIENCE: SignedDuration = SignedDuration::from_secs(180);

/// How often a BMC is asked while its power is changing.
const CHANGE_POLL: Duration = Duration::from_secs(2);

const WOULD_REINSTALL: &str = "it may be in service, and its BMC is set to boot the image in its virtual CD, so \
                               it is not started; eject that image or clear the boot override at the BMC";

impl Step<'_> {
    /// For a host with nothing else to do.
    pub fn keep_power(&mut self, sighting: &Sighting) -> Action {
        let (spec, annotations) = (&self.host.spec, self.host.annotations());
        let options = |text: &str| text.parse::<Value>().unwrap_or_default();
        let reboots: Vec<_> = (annotations.iter())
            .filter(|(key, _)| key.split('/').next() == Some(REBOOT))
            .filter(|(key, _)| *key == REBOOT || !spec.disable_power_off)
            .map(|(key, text)| (key, options(text)))
            .filter(|(_, options)| self.state() != State::Available || options["force"] == true)
            .collect();
        let has_restarted = matches!(self.memory.asked, Some((Reset::Restart, _)));
        if annotations.contains_key(REBOOT) && (sighting.power == Power::Off || has_restarted) {
            return self.annotate(REBOOT, None);
        }
        let ends_on = spec.online && reboots.iter().all(|(key, _)| *key == REBOOT);
        let would_start = ends_on && (sighting.power == Power::Off || !reboots.is_empty());
        if would_start && sighting.would_boot_media && self.is_marked() {
            return self.refuse(Fault::Power, WOULD_REINSTALL, POLL);
        }
        let reset = match () {
            () if spec.disable_power_off && !reboots.is_empty() => {
                return Action::Request(Request::Power(Reset::Restart));
            }
            () if spec.disable_power_off || (spec.online && reboots.is_empty()) => Reset::On,
            () if reboots.iter().any(|(_, options)| options["mode"] == "hard") => Reset::Off,
            () => Reset::Shutdown,
        };
        self.drive(reset, sighting).unwrap_or_else(|| {
            self.memory.asked = None;
            self.recover();
            Action::Wait(POLL)
        })
    }

    /// Cuts the power, where that is allowed. `None` once there is nothing left to do.
    pub fn power_off(&mut self, sighting: &Sighting) -> Option<Action> {
        // It is about to be booted anyway.
        if self.state() == State::Provisioning && self.host.annotations().contains_key(REBOOT) {
            return Some(self.annotate(REBOOT, None));
        }
        if self.host.spec.disable_power_off { None } else { self.drive(Reset::Off, sighting) }
    }

    /// The next step to the power that `reset` leads to. `None` once it is there.
    pub fn drive(&mut self, reset: Reset, sighting: &Sighting) -> Option<Action> {
        let goal = |reset| if matches!(reset, Reset::On | Reset::Restart) { Power::On } else { Power::Off };
        let pending = self.memory.asked.filter(|(asked, _)| goal(*asked) != sighting.power);
        let is_late = pending.is_some_and(|(_, since)| self.now.duration_since(since) > PATIENCE);
        match pending.map(|(asked, _)| asked) {
            // An operating system may ignore a shutdown, so a later wish need not wait for it.
            Some(Reset::Shutdown) if reset == Reset::On && sighting.power == Power::On => None,
            Some(Reset::Shutdown) if reset == Reset::Off || (is_late && reset == Reset::Shutdown) => {
                Some(Action::Request(Request::Power(Reset::Off)))
            }
            Some(_) if is_late => {
                self.memory.asked = None;
                let message =
                    format!("its power has not changed {} s after the BMC was asked", PATIENCE.as_secs());
                Some(self.fail(Fault::Power, &message))
            }
            None if sighting.power == goal(reset) => None,
            None if sighting.power != Power::Changing => Some(Action::Request(Request::Power(reset))),
            _ => {
                self.clear_error();
                Some(Action::Wait(CHANGE_POLL))
            }
        }
    }
}
