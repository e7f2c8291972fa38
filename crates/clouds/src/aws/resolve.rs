//! Looks up what a spec refers to. The same listings give the same choices in any order, so that a repeated
//! launch is the same request.

use std::collections::BTreeSet;

use drover_machines::ProviderError;
use jiff::Timestamp;

use super::client::Client;
use super::config::{Config, Reference};
use super::query::Query;
use super::refusal::Failure;
use super::xml::Element;

pub struct Resolved {
    pub image: Element,
    pub subnet: String,
    pub groups: BTreeSet<String>,
    /// There a public address comes from the carrier.
    pub is_wavelength_zone: bool,
}

pub async fn resolve(client: &Client<'_>, config: &Config) -> Result<Resolved, Failure> {
    let image = image(client, &config.ami).await?;
    let groups = groups(client, &config.security_groups).await?;
    let subnet = subnet(client, config).await?;
    let mut is_wavelength_zone = false;
    if config.public_ip.is_some() {
        let query =
            Query::ec2("DescribeAvailabilityZones").with("ZoneName.1", subnet.text("availabilityZone"));
        let zones = client.list(&query, "availabilityZoneInfo").await?;
        is_wavelength_zone = zones.iter().any(|zone| zone.text("zoneType") == "wavelength-zone");
    }
    Ok(Resolved { image, subnet: subnet.text("subnetId").to_owned(), groups, is_wavelength_zone })
}

pub async fn image(client: &Client<'_>, ami: &Reference) -> Result<Element, Failure> {
    let images = client.list(&select("DescribeImages", "ImageId.1", ami), "imagesSet").await?;
    let available = images.into_iter().filter(|image| image.text("imageState") == "available");
    let newest = available.max_by_key(|image| {
        (image.text("creationDate").parse::<Timestamp>().ok(), image.text("imageId").to_owned())
    });
    newest.ok_or_else(|| nothing("available image", "ami"))
}

async fn subnet(client: &Client<'_>, config: &Config) -> Result<Element, Failure> {
    let mut query = select("DescribeSubnets", "SubnetId.1", &config.subnet);
    let zone = &config.placement.availability_zone;
    if config.subnet.id.is_empty() && !zone.is_empty() {
        query = query.with_filter("availability-zone", [zone]);
    }
    let subnets = client.list(&query, "subnetSet").await?;
    let first = subnets.into_iter().min_by(|a, b| a.text("subnetId").cmp(b.text("subnetId")));
    first.ok_or_else(|| nothing("subnet", "subnet"))
}

/// The installer lists groups that only some clusters have, so one filter may match nothing.
async fn groups(client: &Client<'_>, references: &[Reference]) -> Result<BTreeSet<String>, Failure> {
    let mut ids = BTreeSet::new();
    for reference in references {
        if !reference.id.is_empty() {
            ids.insert(reference.id.clone());
        } else if !reference.filters.is_empty() {
            let query = select("DescribeSecurityGroups", "GroupId.1", reference);
            let groups = client.list(&query, "securityGroupInfo").await?;
            ids.extend(groups.iter().map(|group| group.text("groupId").to_owned()));
        }
    }
    if ids.is_empty() { Err(nothing("security group", "securityGroups")) } else { Ok(ids) }
}

fn select(action: &'static str, id: &str, reference: &Reference) -> Query {
    if reference.id.is_empty() {
        reference
            .filters
            .iter()
            .fold(Query::ec2(action), |query, each| query.with_filter(&each.name, &each.values))
    } else {
        Query::ec2(action).with(id, &reference.id)
    }
}

/// What was made or tagged a moment ago may not show yet.
fn nothing(kind: &str, field: &str) -> Failure {
    ProviderError::Unavailable(format!("no {kind} matches spec.providerSpec.value.{field}")).into()
}
