//! From nmstate's format to networkd's.
#![cfg(test)]

use drover_host_protocol::Network;
use drover_nmstate::translate;
use serde_json::{Value, json};

const CARDS: [(&str, &str); 4] = [
    ("eth0", "52:54:00:00:00:0A"),
    ("eth1", "52:54:00:00:00:0b"),
    ("eth2", "52-54-00-00-00-0c"),
    ("spare", "52:54:00:00:00:0d"),
];

fn site() -> Value {
    let address = |ip, length| json!({"enabled": true, "address": [{"ip": ip, "prefix-length": length}]});
    let options = json!({"miimon": "140", "primary": "eth1", "fail_over_mac": 0});
    json!({
        "interfaces": [
            {"name": "bond0", "type": "bond", "mtu": 9000, "description": "uplink",
             "link-aggregation": {"mode": "active-backup", "port": ["eth0", "eth1"], "options": options}},
            {"name": "bond0.7", "type": "vlan", "state": "up", "vlan": {"base-iface": "bond0", "id": 7},
             "ipv4": address("192.0.2.5", 24), "ipv6": address("2001:db8::5", 64)},
            {"name": "eth2", "type": "ethernet", "mac-address": "52:54:00:00:00:0C",
             "ipv4": {"enabled": true, "dhcp": true, "auto-dns": false, "auto-gateway": false, "auto-route-metric": 50},
             "ipv6": {"enabled": true, "dhcp": true, "autoconf": true, "auto-routes": false}},
        ],
        "routes": {"config": [
            {"destination": "0.0.0.0/0", "next-hop-interface": "bond0.7", "next-hop-address": "192.0.2.1", "table-id": 254},
            {"destination": "2001:db8:1::9/48", "next-hop-interface": "bond0.7", "next-hop-address": "2001:db8:2::1", "metric": 9},
        ]},
        "dns-resolver": {"config": {"server": ["192.0.2.53"], "search": ["site.example"]}},
    })
}

/// The site, with one value set or added.
fn changed(pointer: &str, value: Value) -> Result<Network, Vec<String>> {
    let (mut config, (parent, key)) = (site(), pointer.rsplit_once('/').unwrap());
    match config.pointer_mut(pointer) {
        Some(place) => *place = value,
        None => config.pointer_mut(parent).unwrap()[key] = value,
    }
    translate(&config, &CARDS)
}

fn file(network: &Network, name: &str) -> String {
    Vec::from_iter(network.files[&format!("10-drover-{name}")].split_whitespace()).join(" ")
}

#[test]
fn a_vlan_on_a_bond_has_its_addresses_and_nothing_under_it_asks_for_one() {
    let network = translate(&site(), &CARDS).unwrap();
    let (idle, silent) = (
        "ActivationPolicy=up RequiredForOnline=no [Network]",
        "DHCP=no LinkLocalAddressing=no IPv6AcceptRA=no",
    );
    let card = |last| format!("[Match] PermanentMACAddress=52:54:00:00:00:0{last} [Link]");
    let dns = "DNS=192.0.2.53 Domains=site.example";
    let expected = [
        ("eth0.network", format!("{} {idle} Bond=bond0 {silent}", card('a'))),
        ("eth1.network", format!("{} {idle} Bond=bond0 PrimarySlave=yes {silent}", card('b'))),
        ("spare.network", format!("{} {idle} {silent}", card('d'))),
        (
            "bond0.netdev",
            "[NetDev] Name=bond0 MTUBytes=9000 Kind=bond MACAddress=52:54:00:00:00:0b \
             [Bond] Mode=active-backup MIIMonitorSec=140ms FailOverMACPolicy=none"
                .to_owned(),
        ),
        ("bond0.network", format!("[Match] Name=bond0 [Link] MTUBytes=9000 {idle} VLAN=bond0.7 {silent}")),
        ("bond0.7.netdev", "[NetDev] Name=bond0.7 Kind=vlan [VLAN] Id=7 Protocol=802.1q".to_owned()),
        (
            "bond0.7.network",
            format!(
                "[Match] Name=bond0.7 [Link] ActivationPolicy=up RequiredForOnline=yes [Network] DHCP=no \
                 LinkLocalAddressing=ipv6 IPv6AcceptRA=no Address=192.0.2.5/24 Address=2001:db8::5/64 {dns} \
                 [Route] Destination=0.0.0.0/0 Gateway=192.0.2.1 Table=254 \
                 [Route] Destination=2001:db8:1::/48 Gateway=2001:db8:2::1 GatewayOnLink=yes Metric=9"
            ),
        ),
        (
            "eth2.network",
            format!(
                "{} ActivationPolicy=up RequiredForOnline=yes [Network] DHCP=yes LinkLocalAddressing=ipv6 \
                 IPv6AcceptRA=yes {dns} [DHCPv4] ClientIdentifier=mac DUIDType=link-layer UseDNS=no UseDomains=no \
                 UseGateway=no UseRoutes=yes RouteMetric=50 RoutesToDNS=no RoutesToNTP=no UseMTU=yes \
                 [DHCPv6] DUIDType=link-layer UseDNS=yes UseDomains=yes \
                 [IPv6AcceptRA] DHCPv6Client=yes UseDNS=yes UseDomains=yes UseGateway=no UseRoutePrefix=no",
                card('c')
            ),
        ),
    ];
    assert_eq!(network.files.len(), expected.len());
    for (name, text) in expected {
        assert_eq!(file(&network, name), text);
    }
    assert_eq!(network.mac_addresses, ['a', 'b', 'c', 'd'].map(|last| format!("52:54:00:00:00:0{last}")));
    assert_eq!(json!(network.addresses), json!(["192.0.2.5", "2001:db8::5"]));
}

#[test]
fn each_setting_reaches_its_file() {
    let by_mac =
        json!({"name": "x", "type": "ethernet", "identifier": "mac-address", "mac-address": CARDS[3].1});
    let arp = json!({"arp_interval": 50, "arp_ip_target": "192.0.2.1, 192.0.2.2"});
    let lacp = json!({"mode": 4, "ports": ["eno5"], "options": {"lacp_rate": "fast"}});
    let cases = [
        ("/interfaces/2/state", json!("down"), "eth2.network", "ActivationPolicy=down RequiredForOnline=no"),
        ("/interfaces/2/ipv4/enabled", json!("false"), "eth2.network", "DHCP=ipv6"),
        ("/interfaces/2/ipv6/autoconf", json!(false), "eth2.network", "WithoutRA=solicit"),
        ("/interfaces/2/ipv6/dhcp", json!(false), "eth2.network", "DHCPv6Client=no"),
        (
            "/interfaces/2/name",
            json!("enp1s0"),
            "enp1s0.network",
            "Name=enp1s0 [Link] MACAddress=52:54:00:00:00:0c",
        ),
        ("/interfaces/2", by_mac, "x.network", "PermanentMACAddress=52:54:00:00:00:0d"),
        ("/interfaces/0/copy-mac-from", json!("eth0"), "bond0.netdev", "MACAddress=52:54:00:00:00:0a"),
        (
            "/interfaces/0/link-aggregation/options",
            arp,
            "bond0.netdev",
            "backup ARPIntervalSec=50ms ARPIPTargets=192.0.2.1 192.0.2.2",
        ),
        (
            "/interfaces/0/link-aggregation",
            lacp,
            "bond0.netdev",
            "none [Bond] Mode=802.3ad LACPTransmitRate=fast MIIMonitorSec=100ms",
        ),
        ("/routes/config/0/next-hop-address", json!("0.0.0.0"), "bond0.7.network", "0.0.0.0/0 Table=254"),
    ];
    for (pointer, value, name, expected) in cases {
        let text = file(&changed(pointer, value).unwrap(), name);
        assert!(text.contains(expected), "{pointer}: {text}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_its_path() {
    let cases = [
        ("/route-rules", json!({}), "config.route-rules: this field is not supported"),
        ("/interfaces", json!([]), "config.interfaces: at least one"),
        ("/interfaces", json!(vec![json!({}); 257]), "config.interfaces: there may be at most 256"),
        (
            "/interfaces/2/type",
            json!("linux-bridge"),
            "[2].type: must be ethernet or bond or vlan, and not `linux-bridge`",
        ),
        ("/interfaces/2/ethernet", json!({"speed": 1000}), "[2].ethernet: this field"),
        ("/interfaces/2/name", json!("eth9"), "[2]: `eth9` needs its hardware address"),
        ("/interfaces/2/name", json!("bond0"), "[2]: `bond0` is there twice"),
        ("/interfaces/2/name", json!("eth0"), "[0]: `eth0` is a port, so it cannot have addresses"),
        ("/interfaces/2/mtu", json!(1000), "[2].mtu: must be a number from 1280"),
        ("/interfaces/2/ipv4/enabled", Value::Null, "[2].ipv4: needs `enabled: true`"),
        ("/interfaces/2/ipv4/autoconf", json!(true), "[2].ipv4.autoconf: this field"),
        ("/interfaces/1/name", json!("a-very-long-vlan"), "over 15 characters"),
        ("/interfaces/1/mtu", json!(9001), "[1]: `bond0` has a smaller MTU"),
        ("/interfaces/1/vlan/id", json!(4095), "[1].vlan.id: must be a number from 0 to 4094"),
        ("/interfaces/1/vlan/base-iface", json!("bond0.7"), "[1]: `bond0.7` is a VLAN"),
        ("/interfaces/1/vlan/base-iface", json!("eth0"), "[1]: `eth0` is a port"),
        ("/interfaces/1/ipv4/address/0/ip", json!("2001:db8::5"), "address[0].ip: must be a host's IPv4"),
        (
            "/interfaces/1/ipv6/enabled",
            json!(false),
            "config[1].next-hop-interface: `bond0.7` does not have IPv6",
        ),
        ("/interfaces/0/state", json!("down"), "[1]: `bond0` is down"),
        ("/interfaces/0/link-aggregation/port/0", json!("bond0"), "[0]: `bond0` is not ethernet"),
        (
            "/interfaces/0/link-aggregation/options/lacp_rate",
            json!("fast"),
            "lacp_rate: needs the mode 802.3ad",
        ),
        ("/interfaces/0/link-aggregation/options/arp_interval", json!(5), "exclude each other"),
        ("/interfaces/0/link-aggregation/options/balance-slb", json!(1), "options.balance-slb: this field"),
        ("/routes/config/0/next-hop-address", json!("fe80::1"), "config[0]: `destination` and"),
        ("/routes/config/0/next-hop-interface", json!("eth7"), "`eth7` is not an interface"),
    ];
    for (pointer, value, expected) in cases {
        let faults = changed(pointer, value).unwrap_err();
        assert!(faults.iter().any(|fault| fault.contains(expected)), "{pointer}: {faults:?}");
    }
}

#[test]
fn every_fault_is_given_at_once() {
    let cards = [("a", "ff:ff:ff:ff:ff:ff"), ("../b", CARDS[0].1), ("c", CARDS[1].1), ("d", CARDS[1].1)];
    let faults =
        translate(&json!({"interfaces": [{"name": "c", "mtu": "big"}], "ovn": {}}), &cards).unwrap_err();
    let paths = Vec::from_iter(faults.iter().map(|fault| fault.split(':').next().unwrap()));
    assert_eq!(
        paths,
        [
            "interfaces[0].macAddress",
            "interfaces[1].name",
            "config.interfaces[0].mtu",
            "config.ovn",
            "interfaces"
        ]
    );
}

#[test]
fn no_value_can_become_another_line_a_pattern_or_a_path() {
    fn places(value: &Value, pointer: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(all) => all.iter().map(|(key, child)| (key.clone(), child)).collect(),
            Value::Array(all) => all.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
            _ => Vec::new(),
        };
        let below = |(key, child): (String, &Value)| {
            let pointer = format!("{pointer}/{key}");
            [places(child, &pointer), vec![pointer]].concat()
        };
        children.into_iter().flat_map(below).collect()
    }
    for pointer in places(&site(), "").iter().filter(|pointer| !pointer.ends_with("/description")) {
        let own = site().pointer(pointer).unwrap().to_string().replace('"', "");
        for tail in ["\nDHCP=yes", " eth1", "/../x", "*", "\\"] {
            let faults = changed(pointer, json!(format!("{own}{tail}"))).expect_err(pointer);
            assert!(!faults.concat().contains('\n'), "{faults:?}");
        }
    }
}
