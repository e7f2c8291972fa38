//! A bond's `link-aggregation`.

use std::net::Ipv4Addr;

use crate::read::{Field, Object};

/// The kernel also knows each word of these lists by its place in it.
const MODES: &[&str] =
    &["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];

/// The kernel's limit.
const MOST_ARP_TARGETS: usize = 16;

enum Takes {
    Milliseconds,
    Number(u32, u32),
    Word(&'static [&'static str]),
    Switch,
}

/// nmstate's name, networkd's, the values, and the modes in which it has an effect if that is not all.
const OPTIONS: &[(&str, &str, Takes, &[&str])] = &[
    ("miimon", "MIIMonitorSec", Takes::Milliseconds, &[]),
    ("updelay", "UpDelaySec", Takes::Milliseconds, &[]),
    ("downdelay", "DownDelaySec", Takes::Milliseconds, &[]),
    ("lacp_rate", "LACPTransmitRate", Takes::Word(&["slow", "fast"]), &["802.3ad"]),
    ("ad_select", "AdSelect", Takes::Word(&["stable", "bandwidth", "count"]), &["802.3ad"]),
    ("ad_actor_sys_prio", "AdActorSystemPriority", Takes::Number(1, 65535), &["802.3ad"]),
    ("ad_user_port_key", "AdUserPortKey", Takes::Number(0, 1023), &["802.3ad"]),
    ("min_links", "MinLinks", Takes::Number(0, 65535), &[]),
    (
        "xmit_hash_policy",
        "TransmitHashPolicy",
        Takes::Word(&["layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4"]),
        &[],
    ),
    ("fail_over_mac", "FailOverMACPolicy", Takes::Word(&["none", "active", "follow"]), &[]),
    ("primary_reselect", "PrimaryReselectPolicy", Takes::Word(&["always", "better", "failure"]), &[]),
    ("arp_interval", "ARPIntervalSec", Takes::Milliseconds, ARP_MODES),
    ("arp_validate", "ARPValidate", Takes::Word(&["none", "active", "backup", "all"]), ARP_MODES),
    ("arp_all_targets", "ARPAllTargets", Takes::Word(&["any", "all"]), ARP_MODES),
    ("num_grat_arp", "GratuitousARP", Takes::Number(0, 255), &[]),
    ("resend_igmp", "ResendIGMP", Takes::Number(0, 255), &[]),
    ("packets_per_slave", "PacketsPerSlave", Takes::Number(0, 65535), &["balance-rr"]),
    ("tlb_dynamic_lb", "DynamicTransmitLoadBalancing", Takes::Switch, &["balance-tlb"]),
];

const ARP_MODES: &[&str] = &["balance-rr", "active-backup", "balance-xor", "broadcast"];
const PRIMARY_MODES: &[&str] = &["active-backup", "balance-tlb", "balance-alb"];

#[derive(Default)]
pub(crate) struct Bond {
    pub ports: Vec<String>,
    pub primary: Option<String>,
    /// The section `[Bond]`.
    pub settings: Vec<(&'static str, String)>,
}

fn numbered_word(field: &Field, words: &[&'static str]) -> Option<&'static str> {
    field.parse(words.join(" or "), |text| {
        words.iter().find(|word| **word == text).or_else(|| words.get(text.parse::<usize>().ok()?)).copied()
    })
}

impl Bond {
    pub fn read(field: &Field) -> Self {
        let mut object = field.object();
        let mode = object.require("mode").and_then(|mode| numbered_word(&mode, MODES));
        // The last is nmstate 1's word.
        let ports = ["port", "ports", "slaves"].map(|key| object.list(key)).concat();
        if ports.is_empty() {
            field.refuse("needs at least one `port`");
        }
        let mut bond = Self { ports: ports.iter().filter_map(Field::name).collect(), ..Self::default() };
        bond.settings.extend(mode.map(|mode| ("Mode", mode.to_owned())));
        if let Some(options) = object.get("options") {
            bond.read_options(options.object(), mode);
        }
        // This is NetworkManager's default. With networkd's, a bond would never notice that a port has failed.
        if !bond.watches("ARPIntervalSec") && !bond.settings.iter().any(|(key, _)| *key == "MIIMonitorSec") {
            bond.settings.push(("MIIMonitorSec", "100ms".to_owned()));
        }
        object.finish();
        bond
    }

    fn watches(&self, interval: &str) -> bool {
        self.settings.iter().any(|(key, value)| *key == interval && value != "0ms")
    }

    fn read_options(&mut self, mut options: Object, mode: Option<&str>) {
        let mut get = |name, modes: &[&str]| {
            let field = options.get(name)?;
            if !modes.is_empty() && mode.is_some_and(|mode| !modes.contains(&mode)) {
                field.refuse(format_args!("needs the mode {}", modes.join(" or ")));
            }
            Some(field)
        };
        for (name, key, takes, modes) in OPTIONS {
            let value = get(name, modes).and_then(|field| match takes {
                Takes::Milliseconds => field.number(0..=i32::MAX as u32).map(|time| format!("{time}ms")),
                Takes::Number(least, most) => field.number(*least..=*most).map(|number| number.to_string()),
                Takes::Word(words) => numbered_word(&field, words).map(str::to_owned),
                Takes::Switch => field.switch().map(|switch| switch.to_string()),
            });
            self.settings.extend(value.map(|value| (*key, value)));
        }
        let targets = get("arp_ip_target", ARP_MODES).and_then(|field| {
            field.parse(
                format_args!("up to {MOST_ARP_TARGETS} IPv4 addresses, with commas between"),
                |text| {
                    let each = text
                        .split(',')
                        .map(|target| Some(target.trim().parse::<Ipv4Addr>().ok()?.to_string()));
                    each.collect::<Option<Vec<_>>>().filter(|all| all.len() <= MOST_ARP_TARGETS)
                },
            )
        });
        self.primary = get("primary", PRIMARY_MODES).and_then(|field| {
            field.parse("one of the bond's ports", |text| {
                self.ports.iter().find(|port| *port == text).cloned()
            })
        });
        if self.watches("ARPIntervalSec") != targets.is_some() {
            options.whole.refuse("`arp_interval` and `arp_ip_target` need each other");
        }
        if self.watches("ARPIntervalSec") && self.watches("MIIMonitorSec") {
            options.whole.refuse("`arp_interval` and `miimon` exclude each other");
        }
        self.settings.extend(targets.map(|targets| ("ARPIPTargets", targets.join(" "))));
        options.finish();
    }
}
