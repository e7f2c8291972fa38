//! What is wrong between a site's networks, or between sites, in SiteConfigs and ClusterInstances alike.

use std::collections::HashMap;

use drover_manifest::{Diagnostic, Diagnostics, FieldPath, Finding, Manifest, Severity, printable};
use ipnet::IpNet;
use serde_json::Value;

use crate::Origin;

/// Something that only one cluster or host in a fleet can have.
pub(crate) struct Claim {
    what: &'static str,
    /// Without the differences in spelling that mean nothing.
    value: String,
    origin: Origin,
}

pub(crate) fn examine(site: &Manifest, claims: &mut Vec<Claim>, diagnostics: &mut Diagnostics) {
    let (root, spec) = (site.value(), FieldPath::of(&["spec"]));
    let items =
        |at: FieldPath| (0..at.find(root).as_array().map_or(0, Vec::len)).map(move |index| at.index(index));
    let mut claim = |what, field: FieldPath, tidy: fn(&str) -> String| {
        let value = field.find(root).as_str().filter(|text| !text.is_empty()).map(tidy);
        claims.extend(value.map(|value| Claim { what, value, origin: Origin::at(site, field) }));
    };
    let mut findings = Vec::new();
    let clusters =
        if site.kind() == "SiteConfig" { items(spec.key("clusters")).collect() } else { vec![spec] };
    for cluster in clusters {
        claim("cluster name", cluster.key("clusterName"), str::to_owned);
        findings.extend(name_fault(cluster.key("clusterName"), root));
        for node in items(cluster.key("nodes")) {
            if site.kind() == "SiteConfig" {
                findings.extend(unreachable_host(&node, root));
            }
            let mac = node.key("bootMACAddress");
            findings.extend(mac_fault(&mac, mac.find(root)));
            claim("boot MAC address", mac, |mac| mac.to_lowercase().replace('-', ":"));
            claim("BMC address", node.key("bmcAddress"), bmc_of);
        }
        let networks = ["machineNetwork", "clusterNetwork", "serviceNetwork"]
            .into_iter()
            .flat_map(|key| items(cluster.key(key)).map(move |item| (key, item)));
        let networks = networks
            .map(|(key, item)| (key, if item.find(root).is_object() { item.key("cidr") } else { item }));
        overlaps(
            networks.filter_map(|(key, field)| Some((key, field.find(root).as_str()?, field))),
            &mut findings,
        );
    }
    diagnostics.extend(findings.into_iter().map(|finding| site.diagnose(finding)));
}

/// The host and path of a BMC's address. Two drivers at one address still reach one machine.
fn bmc_of(address: &str) -> String {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = host.rsplit('@').next().unwrap_or(host);
    format!("{}{path}", host.strip_suffix(":443").unwrap_or(host).to_lowercase())
}

/// A cluster's name is its namespace's too.
fn name_fault(field: FieldPath, root: &Value) -> Option<Finding> {
    let name = field.find(root).as_str()?;
    let is_plain =
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    let rule = "use up to 63 lower-case letters, digits and `-`, with no `-` at either end";
    (!is_plain || name.len() > 63 || name.starts_with('-') || name.ends_with('-'))
        .then(|| Finding::warning(field, "a hub will refuse this name").help(rule))
}

fn unreachable_host(at: &FieldPath, root: &Value) -> Option<Finding> {
    let node = at.find(root);
    let is_suppressed =
        node["crSuppression"].as_array().is_some_and(|kinds| kinds.contains(&"BareMetalHost".into()));
    let missing: Vec<_> = ["bmcAddress", "bmcCredentialsName", "bootMACAddress"]
        .into_iter()
        .filter(|key| node[key].is_null())
        .collect();
    (!missing.is_empty() && !is_suppressed).then(|| {
        Finding::warning(
            at.key("hostName"),
            format!("this host has no {}, so a hub cannot install it", missing.join(" or ")),
        )
    })
}

fn mac_fault(field: &FieldPath, mac: &Value) -> Option<Finding> {
    let parts: Vec<_> = mac.as_str().filter(|mac| !mac.is_empty())?.split([':', '-']).collect();
    let is_valid = parts.len() == 6
        && parts.iter().all(|part| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_hexdigit()));
    (!is_valid).then(|| {
        Finding::warning(field.clone(), "this is not a MAC address")
            .help("write six pairs of hexadecimal digits, joined by `:`")
    })
}

fn overlaps<'a>(networks: impl Iterator<Item = (&'a str, &'a str, FieldPath)>, findings: &mut Vec<Finding>) {
    let mut earlier: Vec<(&str, IpNet)> = Vec::new();
    for (key, text, field) in networks {
        let Ok(network) = text.parse::<IpNet>() else {
            findings.push(
                Finding::warning(field, format!("`{}` is not a network", printable(text)))
                    .help("write an address and a prefix length, as in 192.0.2.0/24"),
            );
            continue;
        };
        if let Some((other_key, other)) =
            earlier.iter().find(|(_, other)| other.contains(&network) || network.contains(other))
        {
            findings.push(Finding::warning(
                field,
                format!("the {key} {network} overlaps the {other_key} {other}"),
            ));
        }
        earlier.push((key, network));
    }
}

/// A site that two builds share is one site, and does not clash with itself.
pub(crate) fn clashes(claims: Vec<Claim>) -> Vec<Diagnostic> {
    let mut first_of = HashMap::new();
    let mut found = Vec::new();
    for claim in &claims {
        let first: &Claim = first_of.entry((claim.what, &claim.value)).or_insert(claim);
        if !std::ptr::eq(first, claim) && !first.origin.is_same_place(&claim.origin) {
            let message = format!(
                "the {} {} is also at {}",
                claim.what,
                printable(&claim.value),
                first.origin.location()
            );
            found.push(claim.origin.diagnose(Severity::Warning, &message));
        }
    }
    found
}
