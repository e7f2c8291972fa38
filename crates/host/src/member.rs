//! Makes a host a node, with kubeadm.
//!
//! An attempt that was cut off is resumed, and nothing is ever reset. A reset would take the files that
//! MachineConfigs have put among kubeadm's. Worse, the second member of etcd is half of its quorum from the moment
//! that it is promoted, so without its data the cluster could not even be asked to forget it. kubeadm, when it is run
//! again, finds a member that it has already added or promoted, and goes on from there.

mod config;
mod keepalived;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use drover_host_protocol::Membership;
use drover_manifest::printable;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::config::{Attempt, Image};
use crate::inventory::interfaces;
use crate::machine::{PRIVATE, PUBLIC};
use crate::{Error, Machine, network};

const RECORD_FILE: &str = "/var/lib/drover-host/member.json";
const RECORD_VERSION: u32 = 1;
const CONFIG_FILE: &str = "/var/lib/drover-host/kubeadm.yaml";
const DISCOVERY_FILE: &str = "/var/lib/drover-host/discovery.conf";
const PATCHES: &str = "/var/lib/drover-host/patches";
const OBJECTS_FILE: &str = "/var/lib/drover-host/objects.json";

const KEYS: &str = "/etc/kubernetes/pki";
const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub(crate) const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const ETCD_DATA: &str = "/var/lib/etcd/member";

/// What kubeadm signs with the hub's authorities. It stops at one that is empty or has other names.
const CERTIFICATES: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/healthcheck-client",
    "etcd/peer",
    "etcd/server",
];
const KUBECONFIGS: [&str; 4] = ["admin", "super-admin", "controller-manager", "scheduler"];

const ALL_BUT_NODES: &str = "--without=machines,gitops,sites,policies,operators,status,budget,webhook";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Way {
    Init,
    Join,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    /// kubeadm has been started.
    Begun,
    /// kubeadm has succeeded, and is never run again.
    Member,
    /// So has all that follows it.
    Complete,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    way: Way,
    /// The cluster's, in PEM. A name would not tell one installation of a site from the next.
    authority: String,
    stage: Stage,
}

/// The result is what to tell the hub.
pub(crate) fn establish(
    machine: &Machine,
    way: Way,
    membership: &Membership,
    pools: &[Value],
    say: &dyn Fn(&str),
) -> Result<String, Error> {
    config::check(way, membership)?;
    let authority = membership.keys.get("ca.crt").cloned().unwrap_or_default();
    let stage = match machine.load::<Record>(RECORD_FILE, RECORD_VERSION)? {
        Some(record) if record.way == way && record.authority == authority => Some(record.stage),
        None if !machine.has(KUBELET_KUBECONFIG) && !machine.has(ETCD_DATA) => None,
        _ => return Err(Error::Refused("this host already has another place in a cluster".to_owned())),
    };
    let reach = |stage| {
        let record = Record { version: RECORD_VERSION, way, authority: authority.clone(), stage };
        machine.put(RECORD_FILE, PRIVATE, &json!(record).to_string())
    };
    let node = Node { machine, way, membership };
    if matches!(stage, None | Some(Stage::Begun)) {
        let attempt = if stage.is_some() { node.clear_leftovers()? } else { Attempt::First };
        node.write_inputs(attempt)?;
        reach(Stage::Begun)?;
        node.run_kubeadm(say)?;
        reach(Stage::Member)?;
    }
    if stage != Some(Stage::Complete) {
        say("setting up the node's network and configuration");
        node.complete(pools)?;
        reach(Stage::Complete)?;
    }
    Ok(if way == Way::Init { "started the cluster" } else { "joined the cluster" }.to_owned())
}

/// `drover install` is itself safe to repeat.
pub(crate) fn manage(machine: &Machine) -> Result<String, Error> {
    install(machine, &format!("--image={}", Image::read(machine)?.drover_image))?;
    Ok("installed node configuration".to_owned())
}

fn install(machine: &Machine, what: &str) -> Result<(), Error> {
    machine
        .call(&[
            "drover",
            "install",
            what,
            ALL_BUT_NODES,
            "--kubeconfig",
            &machine.argument(ADMIN_KUBECONFIG)?,
        ])
        .map(drop)
}

struct Node<'a> {
    machine: &'a Machine,
    way: Way,
    membership: &'a Membership,
}

impl Node<'_> {
    /// Removes what kubeadm can make again, and may have left half written.
    fn clear_leftovers(&self) -> Result<Attempt, Error> {
        let (machine, is_joining) = (self.machine, self.way == Way::Join);
        // For these pods, the kubelet makes an empty kubeconfig where one is missing, at which kubeadm stops.
        for name in ["kube-controller-manager", "kube-scheduler"] {
            machine.remove(&format!("/etc/kubernetes/manifests/{name}.yaml"))?;
        }
        // It takes a while to notice. kubeadm starts it again, but in joining only once etcd has a quorum.
        if !is_joining {
            machine.manage(&["systemctl", "stop", "kubelet.service"])?;
        }
        // A member of etcd that has started may be needed for the quorum, and it needs its certificates.
        if !(is_joining && machine.has(ETCD_DATA)) {
            for name in CERTIFICATES {
                machine.remove(&format!("{KEYS}/{name}.crt"))?;
                machine.remove(&format!("{KEYS}/{name}.key"))?;
            }
        }
        for name in KUBECONFIGS {
            machine.remove(&format!("/etc/kubernetes/{name}.conf"))?;
        }
        let kubelet = [KUBELET_KUBECONFIG, KUBELET_CERTIFICATE, "/var/lib/kubelet/config.yaml"];
        if is_joining && kubelet.iter().all(|path| !machine.value(path).is_empty()) {
            return Ok(Attempt::KubeletHasJoined);
        }
        for path in [KUBELET_KUBECONFIG, KUBELET_CERTIFICATE] {
            machine.remove(path)?;
        }
        Ok(Attempt::Again)
    }

    fn write_inputs(&self, attempt: Attempt) -> Result<(), Error> {
        let Self { machine, membership, .. } = self;
        let image = Image::read(machine)?;
        for (name, pem) in &membership.keys {
            machine.put(
                &format!("{KEYS}/{name}"),
                if name.ends_with(".key") { PRIVATE } else { PUBLIC },
                pem,
            )?;
        }
        for (program, patch) in config::patches() {
            machine.put(&format!("{PATCHES}/{program}.json"), PUBLIC, &patch.to_string())?;
        }
        let documents = match self.way {
            Way::Init => config::init(membership, &image, attempt),
            Way::Join => {
                machine.put(DISCOVERY_FILE, PRIVATE, &config::discovery(membership).to_string())?;
                vec![config::join(membership, &image, attempt)]
            }
        };
        // With no line before it, the first document would have the whole file taken for JSON.
        let text: String = documents.iter().map(|document| format!("---\n{document:#}\n")).collect();
        machine.put(CONFIG_FILE, PRIVATE, &text)
    }

    fn run_kubeadm(&self, say: &dyn Fn(&str)) -> Result<(), Error> {
        if self.way == Way::Init {
            // kubeadm talks to its own API server through the virtual address.
            self.keep_vips()?;
            say("running kubeadm init");
            self.machine.kubeadm(&["init", "--config", CONFIG_FILE, "--skip-token-print"])
        } else {
            say("running kubeadm join");
            self.machine.kubeadm(&["join", "--config", CONFIG_FILE])
        }
    }

    fn complete(&self, pools: &[Value]) -> Result<(), Error> {
        let Self { machine, membership, .. } = self;
        let has_own_network = membership.cluster.has_own_network;
        if self.way == Way::Init {
            install(machine, "--crds-only")?;
            let rights = network::rights().into_iter().filter(|_| has_own_network);
            let objects = Vec::from_iter(rights.chain(pools.iter().cloned()));
            machine.put(
                OBJECTS_FILE,
                PRIVATE,
                &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
            )?;
            let (kubeconfig, file) = (machine.argument(ADMIN_KUBECONFIG)?, machine.argument(OBJECTS_FILE)?);
            let cache = machine.argument("/run/drover-host/kubectl")?;
            // Validating would fetch the whole API's schema, which takes a slow machine minutes.
            let apply = ["kubectl", "apply", "--server-side", "--validate=false", "--filename", &file];
            machine.call(&[&apply[..], &["--kubeconfig", &kubeconfig, "--cache-dir", &cache]].concat())?;
        } else {
            // Only now, so that it never holds the address through which it is still joining.
            self.keep_vips()?;
            // It has the token.
            machine.remove(CONFIG_FILE)?;
        }
        if has_own_network {
            let interface =
                membership.addresses.first().map(|address| self.interface_with(*address)).transpose()?;
            let mtu =
                interface.and_then(|name| machine.value(&format!("/sys/class/net/{name}/mtu")).parse().ok());
            network::ask_for(machine, membership, mtu)?;
        }
        Ok(())
    }

    fn keep_vips(&self) -> Result<(), Error> {
        let Some(config) = keepalived::config(self.membership, &|address| self.interface_with(address))?
        else {
            return Ok(());
        };
        self.machine.offer(keepalived::FILE, PUBLIC, &config)?;
        self.machine.manage(&["systemctl", "enable", "keepalived.service"])?;
        self.machine.manage(&["systemctl", "reload-or-restart", "keepalived.service"])
    }

    fn interface_with(&self, address: IpAddr) -> Result<String, Error> {
        let is_it = |text: &String| text.parse::<IpNet>().is_ok_and(|found| found.addr() == address);
        let mut all = interfaces::read(self.machine)?.into_iter();
        let found = all.find(|it| it.ipv4_addresses.iter().chain(&it.ipv6_addresses).any(is_it));
        found.map(|interface| interface.name).ok_or_else(|| {
            let name = printable(&self.membership.name);
            Error::Invalid(format!("no interface has {address}, which is the address of node {name}"))
        })
    }
}
