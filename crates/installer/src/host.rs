//! One host: its Agent, what it has reported, and its BareMetalHost if it has one.

pub(crate) mod binding;
pub(crate) mod checks;
pub(crate) mod disk;
pub(crate) mod media;
pub(crate) mod steps;

use drover_api::site::{Agent, AgentInstallation, AgentReport, BareMetalHost};
use drover_host_protocol::Inventory;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::Deserialize;

use crate::site::{Site, is_paused, mac_address};

/// The server writes a report's time down once in this long, unless the report has news.
pub(crate) const HEARTBEAT: SignedDuration = SignedDuration::from_secs(60);

/// Upstream's limit.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_mins(3);

pub(crate) struct Host<'a> {
    pub agent: &'a Agent,
    pub metal: Option<&'a BareMetalHost>,
    pub inventory: Inventory,
    pub report: AgentReport,
}

impl<'a> Host<'a> {
    pub fn all(site: &'a Site) -> Vec<Self> {
        let one = |agent: &'a Agent| {
            let status = agent.status.as_ref();
            let inventory = status.and_then(|status| Inventory::deserialize(status.inventory.as_ref()?).ok());
            let report = status.and_then(|status| status.report.clone()).unwrap_or_default();
            let mut host = Self { agent, metal: None, inventory: inventory.unwrap_or_default(), report };
            host.metal = site.free_hosts().find(|metal| host.is(metal));
            host
        };
        site.agents.iter().map(|agent| one(agent)).collect()
    }

    pub fn is(&self, metal: &BareMetalHost) -> bool {
        let mac = mac_address(&metal.spec.boot_mac_address);
        !mac.is_empty() && self.inventory.interfaces.iter().any(|each| each.mac_address == mac)
    }

    /// Why it may be neither written nor restarted, if its BareMetalHost has been protected since it was approved.
    pub fn restraint(&self) -> Option<&'static str> {
        let was_bound = self.agent.owner_references().iter().any(|owner| owner.kind == "BareMetalHost");
        match self.metal {
            Some(metal) => is_paused(metal).then_some("its BareMetalHost is paused"),
            None => was_bound.then_some("its BareMetalHost is protected, or is no longer this server's"),
        }
    }

    pub fn hostname(&self) -> &str {
        Some(&self.agent.spec.hostname).filter(|name| !name.is_empty()).unwrap_or(&self.inventory.hostname)
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        match self.metal {
            Some(metal) => format!("host {}", metal.name_any()),
            None => format!("agent/{}", self.agent.name_any()),
        }
    }

    pub fn installation(&self) -> Option<&'a AgentInstallation> {
        self.agent.status.as_ref()?.installation.as_ref()
    }

    pub fn last_seen(&self) -> Timestamp {
        self.report.time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    pub fn is_connected(&self, now: Timestamp) -> bool {
        now.duration_since(self.last_seen()) < LONGEST_SILENCE
    }
}
