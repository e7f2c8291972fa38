//! An instance as Compute Engine describes it, and whose it is.

use std::collections::BTreeMap;

use drover_machines::{Instance, Marked, ProviderError};
use k8s_openapi::api::core::v1::NodeAddress;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::compute::{Compute, entries, last_segment};
use super::place::{Place, provider_id};
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

/// The key of the metadata that lists an instance's target pools, so that it can leave them without its spec.
pub(super) const POOLS_KEY: &str = "drover-target-pools";

/// It has no `Debug`, since its metadata holds the user data.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Vm {
    name: String,
    zone: String,
    pub status: String,
    machine_type: String,
    #[serde(default)]
    pub deletion_protection: bool,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    network_interfaces: Vec<Value>,
    #[serde(default)]
    scheduling: Value,
    #[serde(default)]
    metadata: Value,
}

/// What has a machine's name in its zone.
pub(super) enum Occupant {
    Own(Box<Vm>),
    Foreign,
    Nobody,
    /// The project or the zone does not exist, and the machine never had an instance.
    Nowhere,
}

impl Occupant {
    pub async fn of(compute: &Compute<'_>, place: &Place) -> Result<Self, ProviderError> {
        let what = || format!("reading the instance {}", place.name);
        match compute.call::<Vm>(Method::GET, &place.instance(), &[], None).await {
            Ok(vm) if place.is_recorded || vm.labels.get(MACHINE_MARK) == Some(&place.owner) => {
                Ok(Self::Own(Box::new(vm)))
            }
            Ok(_) => Ok(Self::Foreign),
            Err(refusal) if place.is_nowhere(compute, &refusal).await? => Ok(Self::Nowhere),
            Err(refusal) if refusal.is_not_found() && !refusal.is_nowhere(&place.project) => Ok(Self::Nobody),
            Err(refusal) => Err(refusal.passing(&what())),
        }
    }

    pub fn own(self) -> Option<Box<Vm>> {
        if let Self::Own(vm) = self { Some(vm) } else { None }
    }
}

impl Vm {
    pub fn is_running(&self) -> bool {
        self.status == "RUNNING"
    }

    pub fn is_stopped(&self) -> bool {
        ["STOPPED", "TERMINATED"].contains(&self.status.as_str())
    }

    pub fn is_starting(&self) -> bool {
        ["PENDING", "PROVISIONING", "STAGING"].contains(&self.status.as_str())
    }

    pub fn target_pools(&self) -> Vec<&str> {
        let item = entries(&self.metadata["items"]).iter().find(|item| item["key"] == POOLS_KEY);
        item.and_then(|item| item["value"].as_str()).unwrap_or_default().split_whitespace().collect()
    }

    pub fn marked(&self, project: &str, cluster: &str) -> Option<Marked> {
        self.labels.get(CLUSTER_MARK).filter(|mark| *mark == cluster)?;
        Some(Marked {
            provider_id: provider_id(project, last_segment(&self.zone), &self.name),
            machine_name: self.name.clone(),
            machine_uid: self.labels.get(MACHINE_MARK)?.clone(),
        })
    }

    pub fn describe(&self, place: &Place) -> Instance {
        Instance {
            provider_id: provider_id(&place.project, &place.zone, &place.name),
            state: self.status.clone(),
            addresses: self.addresses(place),
            instance_type: Some(last_segment(&self.machine_type).to_owned()),
            region: Some(place.region().to_owned()),
            zone: Some(place.zone.clone()),
            is_interruptible: self.scheduling["preemptible"] == true
                || self.scheduling["provisioningModel"] == "SPOT",
            provider_status: Some(json!({"instanceId": self.name, "instanceState": self.status})),
        }
    }

    /// Of every interface, since the cloud's node controller gives a node them all.
    fn addresses(&self, Place { project, zone, name, .. }: &Place) -> Vec<NodeAddress> {
        let ips = self.network_interfaces.iter().flat_map(|interface| {
            let external =
                entries(&interface["accessConfigs"]).iter().map(|each| ("ExternalIP", &each["natIP"]));
            [("InternalIP", &interface["networkIP"])].into_iter().chain(external)
        });
        let ips =
            ips.filter_map(|(kind, ip)| Some((kind, ip.as_str().filter(|ip| !ip.is_empty())?.to_owned())));
        // In DNS, the project `example.com:a` is `a.example.com`.
        let project = project.rsplit(':').collect::<Vec<_>>().join(".");
        // Whether a project has zonal or global names is not known here.
        let names = [
            format!("{name}.{zone}.c.{project}.internal"),
            format!("{name}.c.{project}.internal"),
            name.clone(),
        ];
        let all = ips.chain(names.map(|name| ("InternalDNS", name)));
        all.map(|(kind, address)| NodeAddress { type_: kind.to_owned(), address }).collect()
    }
}
