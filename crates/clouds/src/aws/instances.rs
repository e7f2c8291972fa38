//! Finds instances, and says whose they are.

use std::collections::BTreeMap;

use drover_api::machine::Machine;
use drover_machines::{Instance, Marked, ProviderError};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeAddress;
use kube::ResourceExt;
use serde_json::json;

use super::client::{Client, unclear};
use super::query::Query;
use super::request::NAME_TAG;
use super::xml::Element;
use super::{recorded, recorded_id};
use crate::context::{CLUSTER_MARK, MACHINE_MARK};
use crate::http::quoted;

/// The most that EC2 allows.
const PAGE: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Pending,
    Running,
    /// Stopping, stopped, or in a state that is newer than this code.
    Resting,
    ShuttingDown,
    Terminated,
}

#[derive(Debug, Default, PartialEq)]
pub struct Ec2Instance {
    pub id: String,
    pub state: State,
    pub state_name: String,
    /// Why it last changed its state, as in `Server.InternalError`, and then in words.
    pub reason: (String, String),
    pub token: String,
    pub launched: Timestamp,
    pub vpc: String,
    pub private_ip: String,
    pub ipv6: Vec<String>,
    ipv4: Vec<String>,
    public_ip: String,
    private_name: String,
    public_name: String,
    zone: String,
    instance_type: String,
    is_interruptible: bool,
    tags: BTreeMap<String, String>,
}

impl State {
    pub fn is_ending(self) -> bool {
        matches!(self, Self::ShuttingDown | Self::Terminated)
    }
}

impl Ec2Instance {
    pub fn read(item: &Element) -> Option<Self> {
        let text = |path| item.text(path).to_owned();
        let state = match item.text("instanceState/name") {
            "" => return None,
            "pending" => State::Pending,
            "running" => State::Running,
            "shutting-down" => State::ShuttingDown,
            "terminated" => State::Terminated,
            _ => State::Resting,
        };
        let tags = item.items("tagSet").iter().map(|tag| (tag.text("key").into(), tag.text("value").into()));
        Some(Self {
            id: Some(text("instanceId")).filter(|id| !id.is_empty())?,
            state,
            state_name: quoted(item.text("instanceState/name")),
            reason: (text("stateReason/code"), quoted(item.text("stateReason/message"))),
            token: text("clientToken"),
            launched: item.text("launchTime").parse().unwrap_or_default(),
            vpc: text("vpcId"),
            private_ip: text("privateIpAddress"),
            ipv6: internal_addresses(item, "ipv6AddressesSet", "ipv6Address"),
            ipv4: internal_addresses(item, "privateIpAddressesSet", "privateIpAddress"),
            public_ip: text("ipAddress"),
            private_name: text("privateDnsName"),
            public_name: text("dnsName"),
            zone: text("placement/availabilityZone"),
            instance_type: text("instanceType"),
            is_interruptible: item.text("instanceLifecycle") == "spot",
            tags: tags.collect(),
        })
    }

    pub async fn describe(&self, client: &Client<'_>) -> Result<Instance, ProviderError> {
        Ok(Instance {
            provider_id: self.provider_id(),
            state: self.state_name.clone(),
            addresses: self.addresses(&self.domains(client).await?),
            instance_type: Some(self.instance_type.clone()),
            region: Some(client.region.clone()),
            zone: Some(self.zone.clone()),
            is_interruptible: self.is_interruptible,
            provider_status: Some(json!({"instanceId": self.id, "instanceState": self.state_name})),
        })
    }

    /// One that a listing has only just shown may still be unknown here. The next pass tries again.
    pub async fn terminate(&self, client: &Client<'_>) -> Result<(), ProviderError> {
        let query = Query::ec2("TerminateInstances").with("InstanceId.1", &self.id);
        client.call_unless(&query, &["InvalidInstanceID.NotFound"]).await
    }

    fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    fn tag(&self, key: &str) -> Option<&String> {
        self.tags.get(key)
    }

    /// The domains that the VPC's DHCP gives, since a kubelet names itself by them. An empty one is for a bare name.
    async fn domains(&self, client: &Client<'_>) -> Result<Vec<String>, ProviderError> {
        if self.vpc.is_empty() || self.private_name.is_empty() {
            return Ok(Vec::new());
        }
        let vpcs = client.list(&Query::ec2("DescribeVpcs").with("VpcId.1", &self.vpc), "vpcSet").await?;
        let id = vpcs.first().map(|vpc| vpc.text("dhcpOptionsId")).filter(|id| id.starts_with("dopt-"));
        let Some(id) = id else { return Ok(Vec::new()) };
        let query = Query::ec2("DescribeDhcpOptions").with("DhcpOptionsId.1", id);
        let sets = client.list(&query, "dhcpOptionsSet").await?;
        let mut options = sets.iter().flat_map(|set| set.items("dhcpConfigurationSet"));
        let names = options.find(|option| option.text("key") == "domain-name");
        Ok(names.map_or("", |names| names.text("valueSet/item/value")).split(' ').map(Into::into).collect())
    }

    fn addresses(&self, domains: &[String]) -> Vec<NodeAddress> {
        let host = self.private_name.split('.').next().unwrap_or_default();
        let alias =
            |domain: &String| if domain.is_empty() { host.into() } else { format!("{host}.{domain}") };
        let aliases: Vec<_> = domains.iter().map(alias).filter(|alias| *alias != self.private_name).collect();
        let internal = self.ipv6.iter().chain(&self.ipv4).map(|address| ("InternalIP", address));
        internal
            .chain([("ExternalIP", &self.public_ip)])
            .chain([("InternalDNS", &self.private_name), ("Hostname", &self.private_name)])
            .chain(aliases.iter().map(|alias| ("InternalDNS", alias)))
            .chain([("ExternalDNS", &self.public_name)])
            .filter(|(_, address)| !address.is_empty())
            .map(|(kind, address)| NodeAddress { type_: kind.to_owned(), address: address.clone() })
            .collect()
    }
}

/// EC2 keeps no order, and a status must not change with it. The first is the one that load balancers are given.
fn internal_addresses(instance: &Element, list: &str, field: &str) -> Vec<String> {
    let mut all = Vec::new();
    for interface in
        instance.items("networkInterfaceSet").iter().filter(|each| each.text("status") == "in-use")
    {
        let place = ["attachment/networkCardIndex", "attachment/deviceIndex"]
            .map(|path| interface.text(path).parse::<u32>().unwrap_or_default());
        for each in interface.items(list) {
            let is_primary = each.text("primary") == "true" || each.text("isPrimaryIpv6") == "true";
            all.push((place, !is_primary, each.text(field)));
        }
    }
    all.sort_unstable();
    all.into_iter().map(|(.., address)| address.to_owned()).collect()
}

/// A machine's instances, terminated ones too, the oldest first.
pub async fn of(client: &Client<'_>, machine: &Machine) -> Result<Vec<Ec2Instance>, ProviderError> {
    let mut owned = Vec::new();
    if let Some(uid) = machine.uid().filter(|uid| !uid.is_empty()) {
        owned = tagged(client, MACHINE_MARK, &uid).await?;
        // A copy that someone has made of the instance has its tags, but not its token.
        let (prefix, id) = (super::launch::token_prefix(machine), recorded(machine).map(|(_, id)| id));
        owned.retain(|each| each.token.starts_with(&prefix) || Some(each.id.as_str()) == id);
    }
    if let Some((_, id)) = recorded(machine).filter(|(_, id)| owned.iter().all(|each| each.id != *id)) {
        let name = machine.name_any();
        let listed = list(client, "instance-id", id).await?;
        owned.extend(listed.into_iter().filter(|each| each.id == id && each.tag(NAME_TAG) == Some(&name)));
    }
    owned.sort_by(|a, b| (a.launched, &a.id).cmp(&(b.launched, &b.id)));
    Ok(owned)
}

/// The one that is the machine's instance. No other takes the place of one that was recorded.
pub fn chief<'a>(owned: &'a [Ec2Instance], machine: &Machine) -> Option<&'a Ec2Instance> {
    let mut living = owned.iter().filter(|each| each.state != State::Terminated);
    match recorded_id(machine) {
        Some(_) => living.find(|each| recorded(machine).is_some_and(|(_, id)| each.id == id)),
        None => living.min_by_key(|each| each.state.is_ending()),
    }
}

pub async fn survey(client: &Client<'_>) -> Result<Vec<Marked>, ProviderError> {
    let all = tagged(client, CLUSTER_MARK, &client.context.cluster_id().await?).await?;
    let marked = all.iter().filter(|each| each.state != State::Terminated).filter_map(|each| {
        Some(Marked {
            provider_id: each.provider_id(),
            machine_name: each.tag(NAME_TAG).cloned().unwrap_or_default(),
            machine_uid: each.tag(MACHINE_MARK)?.clone(),
        })
    });
    Ok(marked.collect())
}

/// A filter takes `*` and `?` as wildcards, so what it lets through is compared again.
async fn tagged(client: &Client<'_>, key: &str, value: &str) -> Result<Vec<Ec2Instance>, ProviderError> {
    let mut listed = list(client, &format!("tag:{key}"), value).await?;
    listed.retain(|each| each.tag(key).is_some_and(|found| found == value));
    Ok(listed)
}

pub async fn list(client: &Client<'_>, filter: &str, value: &str) -> Result<Vec<Ec2Instance>, ProviderError> {
    let query = Query::ec2("DescribeInstances").with_filter(filter, [value]).with("MaxResults", PAGE);
    let reservations = client.list(&query, "reservationSet").await?;
    let items = reservations.iter().flat_map(|reservation| reservation.items("instancesSet"));
    let read = items.map(|item| Ec2Instance::read(item).map(|each| (each.id.clone(), each)));
    let by_id: Option<BTreeMap<_, _>> = read.collect();
    Ok(by_id.ok_or_else(|| unclear(&query, "an instance has no ID or no state"))?.into_values().collect())
}
