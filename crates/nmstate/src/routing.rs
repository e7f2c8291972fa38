//! `routes` and `dns-resolver`.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::read::Field;

/// Each is repeated for every interface that has an address.
const MOST_RESOLVER_ITEMS: usize = 32;

pub(crate) struct Route {
    pub path: String,
    pub destination: IpNet,
    pub interface: String,
    pub gateway: Option<IpAddr>,
    pub metric: Option<u32>,
    pub table: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Resolver {
    pub servers: Vec<IpAddr>,
    pub search: Vec<String>,
}

impl Route {
    pub fn read_all(field: &Field) -> Vec<Self> {
        let mut object = field.object();
        let routes = object.list("config").iter().filter_map(Self::read).collect();
        object.finish();
        routes
    }

    fn read(field: &Field) -> Option<Self> {
        let mut object = field.object();
        let network =
            |text: &str| text.parse().ok().or_else(|| Some(IpNet::from(text.parse::<IpAddr>().ok()?)));
        let destination = object.require("destination").and_then(|it| it.parse("ADDRESS/PREFIX", network));
        let interface = object.require("next-hop-interface").and_then(|name| name.name());
        // nmstate writes no gateway as an empty or unspecified one, the default metric as -1, and the main table as 0.
        let mut unless = |key, unset: &str| object.get(key).filter(|it| it.text().as_deref() != Some(unset));
        let gateway =
            unless("next-hop-address", "").and_then(|it| it.address()).filter(|it| !it.is_unspecified());
        let metric = unless("metric", "-1").and_then(|metric| metric.number(0..=u32::MAX));
        let table = unless("table-id", "0").and_then(|table| table.number(0..=u32::MAX));
        object.finish();
        let destination = destination?.trunc();
        if gateway.is_some_and(|gateway| gateway.is_ipv4() != destination.addr().is_ipv4()) {
            field.refuse("`destination` and `next-hop-address` are of different families");
        }
        Some(Self { path: field.path.clone(), destination, interface: interface?, gateway, metric, table })
    }
}

impl Resolver {
    pub fn read(field: &Field) -> Self {
        let mut object = field.object();
        let config = object.get("config");
        object.finish();
        let Some(config) = config else { return Self::default() };
        let mut object = config.object();
        let domain =
            |field: &Field| field.parse("a domain name", |text| is_domain(text).then(|| text.to_owned()));
        let server = |field: &Field| {
            field.parse("a server's IP address", |text| {
                text.parse().ok().filter(|it: &IpAddr| !it.is_unspecified())
            })
        };
        let resolver = Self {
            servers: object.list("server").iter().filter_map(server).collect(),
            search: object.list("search").iter().filter_map(domain).collect(),
        };
        if resolver.servers.len().max(resolver.search.len()) > MOST_RESOLVER_ITEMS {
            config.refuse(format_args!(
                "there may be at most {MOST_RESOLVER_ITEMS} servers, and as many domains"
            ));
        }
        object.finish();
        resolver
    }
}

fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
    };
    text.len() <= 253 && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}
