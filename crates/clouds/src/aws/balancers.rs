//! An instance's place in load balancers. Registering and deregistering are both safe to repeat.

use std::net::IpAddr;

use drover_api::machine::Machine;
use drover_machines::ProviderError;
use serde::Deserialize;

use super::client::Client;
use super::config::LoadBalancer;
use super::instances::{self, Ec2Instance, State};
use super::query::{Api, Query};
use super::refusal::Failure;
use super::xml::Element;
use crate::http::quoted;

/// A name that is not valid is that of no load balancer.
const ABSENT: [&str; 5] =
    ["LoadBalancerNotFound", "TargetGroupNotFound", "InvalidTarget", "InvalidInstance", "ValidationError"];

/// Those that can be read, however faulty the rest of the spec is.
pub fn of(machine: &Machine) -> Vec<LoadBalancer> {
    let listed =
        machine.spec.provider_spec.value.as_ref().and_then(|value| value["loadBalancers"].as_array());
    let read = listed.into_iter().flatten().filter_map(|each| LoadBalancer::deserialize(each).ok());
    read.filter(|balancer| !balancer.name.is_empty()).collect()
}

fn names(machine: &Machine, kind: &str) -> Vec<String> {
    of(machine).into_iter().filter(|each| each.kind == kind).map(|each| each.name).collect()
}

pub async fn join(
    client: &Client<'_>,
    machine: &Machine,
    instance: &Ec2Instance,
) -> Result<(), ProviderError> {
    let unfit = |why: &str| ProviderError::Unavailable(format!("the instance {} {why}", instance.id));
    if instance.state != State::Running && !of(machine).is_empty() {
        return Err(unfit(&format!(
            "is {}, and load balancers take only a running one",
            instance.state_name
        )));
    }
    for name in names(machine, "classic") {
        client.call(&classic("RegisterInstancesWithLoadBalancer", &name, instance)).await?;
    }
    for name in names(machine, "network") {
        for group in target_groups(client, &name).await? {
            let id = target(&group, instance)
                .ok_or_else(|| unfit(&format!("has no address that {name} takes")))?;
            client.call(&network("RegisterTargets", &group, id)).await?;
        }
    }
    Ok(())
}

pub async fn leave(
    client: &Client<'_>,
    machine: &Machine,
    instance: &Ec2Instance,
) -> Result<(), ProviderError> {
    for name in names(machine, "classic") {
        // OpenShift's own policy lacks this permission, and leaves it to AWS to drop a terminated instance.
        let harmless = [ABSENT.as_slice(), &["AccessDenied"]].concat();
        client
            .call_unless(&classic("DeregisterInstancesFromLoadBalancer", &name, instance), &harmless)
            .await?;
    }
    for group in remaining_groups(client, machine).await? {
        if let Some(id) = target(&group, instance) {
            client.call_unless(&network("DeregisterTargets", &group, id), &ABSENT).await?;
        }
    }
    Ok(())
}

/// An address that a target group still has, though no instance does.
pub struct StaleTarget {
    group: Element,
    address: IpAddr,
}

impl StaleTarget {
    pub fn name(&self) -> String {
        format!("the target {} in {}", self.address, quoted(self.group.text("TargetGroupName")))
    }

    pub async fn deregister(&self, client: &Client<'_>) -> Result<(), ProviderError> {
        client
            .call_unless(&network("DeregisterTargets", &self.group, &self.address.to_string()), &ABSENT)
            .await
    }
}

/// An instance that was terminated by others leaves its address registered, and only the machine's status has it.
pub async fn stale_targets(
    client: &Client<'_>,
    machine: &Machine,
) -> Result<Vec<StaleTarget>, ProviderError> {
    let known = machine.status.iter().flat_map(|status| &status.addresses);
    let internal = known.filter(|each| each.type_ == "InternalIP");
    let addresses: Vec<IpAddr> = internal.filter_map(|each| each.address.parse().ok()).collect();
    let mut stale = Vec::new();
    if addresses.is_empty() {
        return Ok(stale);
    }
    for group in remaining_groups(client, machine).await? {
        let is_ipv6 = group.text("IpAddressType") == "ipv6";
        let Some(&address) = addresses.iter().find(|each| each.is_ipv6() == is_ipv6) else { continue };
        if group.text("TargetType") != "ip" || !is_registered(client, &group, address).await? {
            continue;
        }
        let filter =
            if is_ipv6 { "network-interface.ipv6-addresses.ipv6-address" } else { "private-ip-address" };
        let holders = instances::list(client, filter, &address.to_string()).await?;
        if !holders.iter().any(|each| each.state != State::Terminated && each.vpc == group.text("VpcId")) {
            stale.push(StaleTarget { group, address });
        }
    }
    Ok(stale)
}

/// One that is draining leaves by itself, and one with a port of its own was registered by someone else.
async fn is_registered(client: &Client<'_>, group: &Element, address: IpAddr) -> Result<bool, Failure> {
    let query = Query::new(Api::NetworkBalancing, "DescribeTargetHealth");
    let query = query.with("TargetGroupArn", group.text("TargetGroupArn"));
    Ok(client.list(&query, "TargetHealthDescriptions").await?.iter().any(|each| {
        each.text("Target/Id").parse() == Ok(address)
            && each.text("Target/Port") == group.text("Port")
            && each.text("TargetHealth/State") != "draining"
    }))
}

async fn remaining_groups(client: &Client<'_>, machine: &Machine) -> Result<Vec<Element>, ProviderError> {
    let mut groups = Vec::new();
    for name in names(machine, "network") {
        match target_groups(client, &name).await {
            Err(failure) if failure.is(&ABSENT) => {}
            listed => groups.extend(listed?),
        }
    }
    Ok(groups)
}

/// One name at a time, since one that is missing fails a request for several.
async fn target_groups(client: &Client<'_>, name: &str) -> Result<Vec<Element>, Failure> {
    let query = Query::new(Api::NetworkBalancing, "DescribeLoadBalancers").with("Names.member.1", name);
    let mut groups = Vec::new();
    for balancer in client.list(&query, "LoadBalancers").await? {
        let query = Query::new(Api::NetworkBalancing, "DescribeTargetGroups");
        let query = query.with("LoadBalancerArn", balancer.text("LoadBalancerArn"));
        groups.extend(client.list(&query, "TargetGroups").await?);
    }
    groups.retain(|group| ["instance", "ip"].contains(&group.text("TargetType")));
    Ok(groups)
}

fn target<'a>(group: &Element, instance: &'a Ec2Instance) -> Option<&'a String> {
    let id = match (group.text("TargetType"), group.text("IpAddressType")) {
        ("instance", _) => &instance.id,
        (_, "ipv6") => instance.ipv6.first()?,
        _ => &instance.private_ip,
    };
    Some(id).filter(|id| !id.is_empty())
}

fn classic(action: &'static str, name: &str, instance: &Ec2Instance) -> Query {
    let query = Query::new(Api::ClassicBalancing, action).with("LoadBalancerName", name);
    query.with("Instances.member.1.InstanceId", &instance.id)
}

fn network(action: &'static str, group: &Element, id: &str) -> Query {
    let query =
        Query::new(Api::NetworkBalancing, action).with("TargetGroupArn", group.text("TargetGroupArn"));
    query.with("Targets.member.1.Id", id)
}
