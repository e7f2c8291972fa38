//! A domain's XML, written and read, and the instance that it is.

use std::net::IpAddr;

use drover_machines::Instance;
use k8s_openapi::api::core::v1::NodeAddress;
use quick_xml::escape::escape;
use serde::Deserialize;
use serde_json::json;

use super::config::Config;
use super::identity::Identity;
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

const NAMESPACE: &str = "https://drover.dev/libvirt/1";

/// `virsh domstate` of a domain that runs.
pub(super) const RUNNING: &str = "running";

/// virsh's words for states, and upstream's.
const STATES: [(&str, &str); 8] = [
    ("no state", "None"),
    (RUNNING, "Running"),
    ("idle", "Blocked"),
    ("paused", "Paused"),
    ("in shutdown", "Shutdown"),
    ("crashed", "Crashed"),
    ("pmsuspended", "Suspended"),
    ("shut off", "Shutoff"),
];

/// What `virsh domcapabilities` says the host runs best.
#[derive(Debug, Deserialize)]
pub(super) struct Capabilities {
    domain: String,
    arch: String,
}

/// All that a new domain is made from.
pub(super) struct Definition<'a> {
    pub identity: &'a Identity,
    pub cluster: &'a str,
    pub config: &'a Config,
    pub host: &'a Capabilities,
    pub root_path: &'a str,
    pub ignition_path: &'a str,
}

/// As much of an existing domain as matters here.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Domain {
    metadata: Metadata,
    devices: Devices,
}

#[derive(Debug, Default, Deserialize)]
struct Metadata {
    #[serde(rename = "drover-marks")]
    marks: Option<Marks>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Marks {
    #[serde(rename = "@drover-cluster")]
    pub cluster: String,
    #[serde(rename = "@drover-machine")]
    pub machine: String,
    /// The Machine's name and pool, which outlast a renaming of the domain and an edit of the spec.
    #[serde(rename = "@name")]
    pub name: String,
    #[serde(rename = "@pool")]
    pub pool: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Devices {
    interface: Vec<Interface>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Interface {
    mac: Mac,
    source: Source,
}

#[derive(Debug, Default, Deserialize)]
struct Mac {
    #[serde(default, rename = "@address")]
    address: String,
}

#[derive(Debug, Default, Deserialize)]
struct Source {
    #[serde(rename = "@network")]
    network: Option<String>,
}

impl Domain {
    pub fn marks(&self) -> Option<&Marks> {
        self.metadata.marks.as_ref()
    }

    pub fn networks(&self) -> impl Iterator<Item = &str> {
        self.devices.interface.iter().filter_map(|interface| interface.source.network.as_deref())
    }

    /// The network and MAC address of its first interface. Any others were added by hand.
    pub fn attachment(&self) -> Option<(&str, &str)> {
        let interface = self.devices.interface.first()?;
        Some((interface.source.network.as_deref()?, &interface.mac.address))
    }
}

impl Definition<'_> {
    pub fn xml(&self) -> String {
        let Self { identity, config, host, .. } = self;
        let [name, uuid, cluster, pool, network, kind, arch, root, ignition] = [
            identity.name.as_str(),
            &identity.uuid,
            self.cluster,
            &config.volume.pool_name,
            &config.network_interface_name,
            &host.domain,
            &host.arch,
            self.root_path,
            self.ignition_path,
        ]
        .map(escape);
        let (memory, cpus, mac) = (config.domain_memory, config.domain_vcpu, identity.mac());
        let cpu = if host.domain == "kvm" { "host-passthrough" } else { "maximum" };
        let (firmware, board, features) = match host.arch.as_str() {
            "x86_64" => ("", "", "<features><acpi/><apic/><pae/></features>"),
            "aarch64" => (" firmware='efi'", " machine='virt'", "<features><acpi/></features>"),
            _ => ("", "", ""),
        };
        // These have no fw_cfg device, so Ignition looks for a disk with this serial number.
        let (fw_cfg, ignition_disk) = if host.arch.starts_with("s390") || host.arch.starts_with("ppc64") {
            let disk = format!(
                "<disk type='file' device='disk'><driver name='qemu' type='raw'/><source file='{ignition}'/>\
                 <target dev='vdb' bus='virtio'/><readonly/><serial>ignition</serial></disk>"
            );
            (String::new(), disk)
        } else {
            let entry = format!("<entry name='opt/com.coreos/config' file='{ignition}'/>");
            (format!("<sysinfo type='fwcfg'>{entry}</sysinfo>"), String::new())
        };
        format!(
            "<domain type='{kind}'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <metadata>
    <drover:drover-marks xmlns:drover='{NAMESPACE}'
      {CLUSTER_MARK}='{cluster}' {MACHINE_MARK}='{uuid}' name='{name}' pool='{pool}'/>
  </metadata>
  <memory unit='MiB'>{memory}</memory>
  <vcpu>{cpus}</vcpu>
  <os{firmware}><type arch='{arch}'{board}>hvm</type></os>
  <cpu mode='{cpu}'/>
  {features}{fw_cfg}
  <devices>
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2'/><source file='{root}'/><target dev='vda' bus='virtio'/>
    </disk>{ignition_disk}
    <interface type='network'>
      <mac address='{mac}'/><source network='{network}'/><model type='virtio'/>
    </interface>
    <console type='pty'/>
    <channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
  </devices>
</domain>"
        )
    }
}

/// The addresses in one of virsh's tables of leases, where each has its prefix length.
pub(super) fn leased(table: &str) -> Vec<IpAddr> {
    table.split_whitespace().filter_map(|word| word.split_once('/')?.0.parse().ok()).collect()
}

/// A guest can put any name in its lease, and addresses decide which certificates it gets. So its name is the Machine's.
pub(super) fn instance(identity: &Identity, state: &str, leases: &[IpAddr]) -> Instance {
    let state = STATES.iter().find(|(word, _)| *word == state).map_or("Unknown", |(_, state)| state);
    let address = |kind: &str, address: String| NodeAddress { type_: kind.to_owned(), address };
    let mut leases = leases.to_vec();
    leases.sort();
    leases.dedup();
    let mut addresses: Vec<_> = leases.iter().map(|ip| address("InternalIP", ip.to_string())).collect();
    if !addresses.is_empty() {
        addresses.extend(["Hostname", "InternalDNS"].map(|kind| address(kind, identity.name.clone())));
    }
    let status = json!({
        "apiVersion": "libvirtproviderconfig.openshift.io/v1beta1",
        "kind": "LibvirtMachineProviderStatus",
        "instanceID": identity.uuid,
        "instanceState": state,
    });
    Instance {
        provider_id: identity.provider_id(),
        state: state.to_owned(),
        addresses,
        provider_status: Some(status),
        ..Instance::default()
    }
}

#[cfg(all(test, feature = "lab"))]
mod lab {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_domain_for_each_architecture_fits_libvirts_schema() {
        let identity = Identity { name: "a".into(), uuid: "00000001-1234-4abc-8def-0123456789ab".into() };
        let mut config = Config::default();
        (config.domain_memory, config.domain_vcpu, config.network_interface_name) = (1, 1, "a".into());
        for (arch, delivery) in
            [("x86_64", "fwcfg"), ("aarch64", "fwcfg"), ("s390x", "<serial>"), ("ppc64le", "<serial>")]
        {
            let host = Capabilities { domain: "kvm".into(), arch: arch.into() };
            let (root_path, ignition_path) = ("/a'<&", "/b'<&");
            let definition = Definition {
                identity: &identity,
                cluster: "c",
                config: &config,
                host: &host,
                root_path,
                ignition_path,
            };
            let xml = definition.xml();
            assert!(xml.contains(delivery) && xml.contains("host-passthrough"), "{xml}");
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(xml.as_bytes()).unwrap();
            let mut lint = std::process::Command::new("xmllint");
            lint.args(["--noout", "--relaxng", "/usr/share/libvirt/schemas/domain.rng"]).arg(file.path());
            let output = lint.output().unwrap();
            assert!(output.status.success(), "{arch}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
