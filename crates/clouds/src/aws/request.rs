//! The `RunInstances` request for a spec.

use std::collections::BTreeMap;

use super::config::{AFFINITIES, AUTHENTICATIONS, CONFIDENTIALITIES, Choices, Config, Ebs, INTERFACE_TYPES};
use super::query::Query;
use super::resolve::Resolved;
use super::xml::Element;
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

/// Followed by the cluster's name. AWS's cloud controller knows its instances by it.
pub const CLUSTER_TAG: &str = "kubernetes.io/cluster/";

pub const NAME_TAG: &str = "Name";

/// Whether users cannot set this tag.
pub fn is_reserved(tag: &str) -> bool {
    tag.starts_with(CLUSTER_TAG) || [NAME_TAG, CLUSTER_MARK, MACHINE_MARK].contains(&tag)
}

pub fn default_type(image: &Element) -> &'static str {
    if image.text("architecture") == "arm64" { "m6g.large" } else { "m5.large" }
}

/// It lacks only its user data and its token.
pub fn run_instances(config: &Config, resolved: &Resolved, marks: &[(String, String)]) -> Query {
    let instance_type = match config.instance_type.as_str() {
        "" => default_type(&resolved.image),
        named => named,
    };
    let profile = &config.iam_instance_profile;
    let authentication = word(AUTHENTICATIONS, &config.metadata_service_options.authentication);
    let query = Query::ec2("RunInstances")
        .with("ImageId", resolved.image.text("imageId"))
        .with("InstanceType", instance_type)
        .with("MinCount", 1)
        .with("MaxCount", 1)
        .with_text("KeyName", &config.key_name)
        .with_text("IamInstanceProfile.Name", &profile.id)
        .with_text("IamInstanceProfile.Arn", if profile.id.is_empty() { &profile.arn } else { "" })
        .with_some("MetadataOptions.HttpTokens", authentication)
        .with_some("CpuOptions.AmdSevSnp", word(CONFIDENTIALITIES, &config.cpu_options.confidential_compute));
    let query = market(placement(interface(query, config, resolved), config), config);
    tags(block_devices(query, config, &resolved.image), config, marks)
}

fn word(choices: Choices, value: &str) -> Option<&'static str> {
    choices.into_iter().find(|(choice, _)| *choice == value).map(|(_, word)| word)
}

/// The installer writes zero for a number that was left out.
fn positive(number: u32) -> Option<u32> {
    (number > 0).then_some(number)
}

fn interface(query: Query, config: &Config, resolved: &Resolved) -> Query {
    let address = if resolved.is_wavelength_zone { "Carrier" } else { "Public" };
    query
        .with("NetworkInterface.1.DeviceIndex", config.device_index)
        .with("NetworkInterface.1.SubnetId", &resolved.subnet)
        .with("NetworkInterface.1.DeleteOnTermination", true)
        .with_list("NetworkInterface.1.SecurityGroupId", &resolved.groups)
        .with_some(format!("NetworkInterface.1.Associate{address}IpAddress"), config.public_ip)
        .with_some("NetworkInterface.1.InterfaceType", word(INTERFACE_TYPES, &config.network_interface_type))
}

fn placement(query: Query, config: &Config) -> Query {
    let placement = &config.placement;
    let zone = if config.subnet.id.is_empty() { placement.availability_zone.as_str() } else { "" };
    query
        .with_text("Placement.AvailabilityZone", zone)
        .with_text("Placement.Tenancy", &placement.tenancy)
        .with_text("Placement.GroupName", &config.placement_group_name)
        .with_some("Placement.PartitionNumber", positive(config.placement_group_partition))
        .with_some("Placement.Affinity", word(AFFINITIES, &placement.host.affinity))
        .with_text("Placement.HostId", &placement.host.dedicated_host.id)
}

fn market(query: Query, config: &Config) -> Query {
    if config.is_spot() {
        // Any other kind of request would bring a second instance for the machine.
        let price = config.spot_market_options.as_ref().map_or("", |options| &options.max_price);
        return query
            .with("InstanceMarketOptions.MarketType", "spot")
            .with("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time")
            .with("InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate")
            .with_text("InstanceMarketOptions.SpotOptions.MaxPrice", price);
    }
    let block = (config.market_type == "CapacityBlock").then_some("capacity-block");
    query.with_some("InstanceMarketOptions.MarketType", block).with_text(
        "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId",
        &config.capacity_reservation_id,
    )
}

fn block_devices(mut query: Query, config: &Config, image: &Element) -> Query {
    let mut names = Vec::new();
    for device in &config.block_devices {
        let name =
            if device.device_name.is_empty() { image.text("rootDeviceName") } else { &device.device_name };
        names.push(name);
        let at = format!("BlockDeviceMapping.{}", names.len());
        query = query
            .with(format!("{at}.DeviceName"), name)
            .with_text(format!("{at}.VirtualName"), &device.virtual_name)
            .with_some(format!("{at}.NoDevice"), device.no_device.as_ref().map(|_| ""));
        if let Some(ebs) = &device.ebs {
            query = volume(query, &at, ebs);
        }
    }
    // An image can ask for volumes that outlive their instance, which nothing would ever delete.
    let lasting = image.items("blockDeviceMapping").iter();
    let lasting = lasting.filter(|device| device.text("ebs/deleteOnTermination") == "false");
    let mut sizes: BTreeMap<_, _> =
        lasting.map(|device| (device.text("deviceName"), device.text("ebs/volumeSize"))).collect();
    sizes.retain(|name, _| !names.contains(name));
    for (number, (name, size)) in (names.len() + 1..).zip(sizes) {
        let ebs = Ebs { volume_size: size.parse().unwrap_or_default(), ..Ebs::default() };
        let at = format!("BlockDeviceMapping.{number}");
        query = volume(query.with(format!("{at}.DeviceName"), name), &at, &ebs);
    }
    query
}

fn volume(query: Query, device: &str, ebs: &Ebs) -> Query {
    let at = |name| format!("{device}.Ebs.{name}");
    let key = if ebs.kms_key.id.is_empty() { &ebs.kms_key.arn } else { &ebs.kms_key.id };
    query
        .with(at("DeleteOnTermination"), ebs.delete_on_termination.unwrap_or(true))
        .with_some(at("VolumeSize"), positive(ebs.volume_size))
        .with_text(at("VolumeType"), &ebs.volume_type)
        .with_some(at("Encrypted"), ebs.encrypted)
        .with_text(at("KmsKeyId"), key)
        .with_some(at("Iops"), positive(ebs.iops).filter(|_| ebs.takes_iops()))
        .with_some(at("Throughput"), positive(ebs.throughput_mib).filter(|_| ebs.takes_throughput()))
}

/// Tags that come with the launch leave no moment at which an instance has no marks.
fn tags(mut query: Query, config: &Config, marks: &[(String, String)]) -> Query {
    let own =
        config.tags.iter().rev().filter(|tag| !is_reserved(&tag.name)).map(|tag| (&tag.name, &tag.value));
    let tags: BTreeMap<_, _> = own.chain(marks.iter().map(|(key, value)| (key, value))).collect();
    let spot = config.is_spot().then_some("spot-instances-request");
    for (number, kind) in (1..).zip(["instance", "volume", "network-interface"].into_iter().chain(spot)) {
        query = query.with(format!("TagSpecification.{number}.ResourceType"), kind);
        for (position, (key, value)) in (1..).zip(&tags) {
            let at = format!("TagSpecification.{number}.Tag.{position}");
            query = query.with(format!("{at}.Key"), key).with(format!("{at}.Value"), value);
        }
    }
    query
}
