//! What a site asks for. Whatever a host image cannot honour is refused here, before any host is touched.

mod access;
mod networks;
mod unsupported;

use drover_api::machine_config::MachineConfig;
use drover_api::site::ClusterImageSet;
use drover_host_protocol::{Release, Seed};
use drover_ignition::Config;
use drover_manifest::{Diagnostics, Severity, is_subdomain, printable};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::Value;

pub(crate) use self::networks::Networks;
use crate::site::{MASTER, Site, WORKER, for_agent, mac_address};
use crate::{FirstBoot, ignition};

pub(crate) struct Blueprint {
    pub networks: Networks,
    pub control_planes: usize,
    pub workers: usize,
    pub are_control_planes_schedulable: bool,
    /// The extra manifests, in the order of their files' names.
    pub manifests: Vec<Value>,
    master_boot: Config,
    worker_boot: Config,
}

impl Blueprint {
    /// `maps` hold the extra manifests. It gives every fault at once.
    pub fn of(
        site: &Site,
        image_set: &ClusterImageSet,
        maps: &[ConfigMap],
        first_boot: FirstBoot,
    ) -> Result<Self, Vec<String>> {
        let mut faults = own_faults(site);
        let needed = &site.install.spec.provision_requirements;
        let control_planes = usize::try_from(needed.control_plane_agents).unwrap_or_default();
        if ![1, 3, 4, 5].contains(&control_planes) {
            faults.push("spec.provisionRequirements.controlPlaneAgents must be 1, 3, 4 or 5".to_owned());
        }
        let workers = usize::try_from(needed.worker_agents.unwrap_or_default()).unwrap_or_default();
        let (manifests, configs) = read_manifests(maps, &mut faults);
        let networks = Networks::of(site, image_set, &manifests, &mut faults);
        for infra_env in &site.infra_envs {
            let outcome =
                ignition::assemble(None, &infra_env.spec.ignition_config_override, &Seed::default());
            faults.extend(outcome.err().map(|fault| format!("infraenv/{}: {fault}", infra_env.name_any())));
        }
        let [master_boot, worker_boot] = [MASTER, WORKER].map(|role| {
            let boot =
                first_boot(role, &configs).and_then(|(rendered, boot)| ignition::of_role(&rendered, boot));
            boot.map_err(|fault| faults.push(format!("the MachineConfigs for the role {role}: {fault}"))).ok()
        });
        let Some((master_boot, worker_boot)) = master_boot.zip(worker_boot) else { return Err(faults) };
        let are_control_planes_schedulable =
            workers < 2 || site.install.spec.others.get("mastersSchedulable") == Some(&Value::Bool(true));
        let blueprint = Self {
            networks,
            control_planes,
            workers,
            are_control_planes_schedulable,
            manifests,
            master_boot,
            worker_boot,
        };
        blueprint.check_hosts(site, &mut faults);
        if faults.is_empty() { Ok(blueprint) } else { Err(faults) }
    }

    /// What the role's MachineConfigs put in place.
    pub fn boot(&self, is_control_plane: bool) -> &Config {
        if is_control_plane { &self.master_boot } else { &self.worker_boot }
    }

    fn check_hosts(&self, site: &Site, faults: &mut Vec<String>) {
        for host in site.free_hosts() {
            let mut fault = |text: &str| faults.push(format!("baremetalhost/{}: {text}", host.name_any()));
            let (mac, name, role) = (
                mac_address(&host.spec.boot_mac_address),
                for_agent(host, "hostname"),
                for_agent(host, "role"),
            );
            if mac.is_empty() {
                fault("spec.bootMACAddress must be set, since its Agent is found by it");
            } else if site.hosts.iter().filter(|each| mac_address(&each.spec.boot_mac_address) == mac).count()
                > 1
            {
                fault("another host has its bootMACAddress");
            }
            if !name.is_empty() && !is_hostname(name) {
                fault(&format!("`{}` cannot be a node's name", printable(name)));
            }
            if !["", "auto-assign", MASTER, WORKER].contains(&role) {
                fault(&format!("the role `{}` is neither master nor worker", printable(role)));
            }
            let text = for_agent(host, "ignition-config-overrides");
            if !text.is_empty()
                && let Err(cause) =
                    ignition::assemble(Some(self.boot(role != WORKER)), text, &Seed::default())
            {
                fault(&cause);
            }
        }
    }
}

/// Those that show without its ClusterImageSet and its extra manifests.
pub(crate) fn own_faults(site: &Site) -> Vec<String> {
    [unsupported::in_site(site), access::in_site(site)].concat()
}

/// What this image cannot do for the site.
pub(crate) fn misfits(site: &Site, release: &Release) -> Vec<String> {
    let hosts = site.free_hosts().filter_map(|host| {
        let mode = Some(host.spec.boot_mode.as_str()).filter(|mode| !mode.is_empty()).unwrap_or("UEFI");
        let (name, modes) = (host.name_any(), release.boot_modes.join(", "));
        (!release.boot_modes.iter().any(|each| each == mode)).then(|| {
            format!("baremetalhost/{name}: its bootMode is {mode}, and the host image boots in {modes}")
        })
    });
    let infra_envs = site.infra_envs.iter().filter_map(|each| {
        let wanted = match each.spec.cpu_architecture.as_str() {
            "" | "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        let (name, own) = (each.name_any(), &release.architecture);
        (wanted != own).then(|| format!("infraenv/{name}: it is for {wanted}, and the host image for {own}"))
    });
    hosts.chain(infra_envs).collect()
}

/// The kernel allows 64 bytes, and a label's value 63.
pub(crate) fn is_hostname(name: &str) -> bool {
    is_subdomain(name) && name.len() <= 63 && !name.starts_with("localhost")
}

fn read_manifests(maps: &[ConfigMap], faults: &mut Vec<String>) -> (Vec<Value>, Vec<MachineConfig>) {
    let mut files: Vec<_> = maps
        .iter()
        .flat_map(|map| map.data.iter().flatten().map(|(file, text)| (file, map.name_any(), text)))
        .collect();
    files.sort();
    let (mut diagnostics, mut manifests, mut configs) = (Diagnostics::default(), Vec::new(), Vec::new());
    for (file, map, text) in files {
        let name = format!("configmap/{map}/{file}");
        for manifest in drover_manifest::read_bytes(&name, text.as_bytes(), &mut diagnostics) {
            if (manifest.group(), manifest.kind()) == ("machineconfiguration.openshift.io", "MachineConfig") {
                let mut value = manifest.value().clone();
                if value["spec"].is_null() {
                    value["spec"] = Value::Object(Default::default());
                }
                match serde_json::from_value(value) {
                    Ok(config) => configs.push(config),
                    Err(_) => {
                        faults.push(format!("{}: this is not a valid MachineConfig", manifest.location()))
                    }
                }
            }
            manifests.push(manifest.into_value());
        }
    }
    faults
        .extend(diagnostics.iter().filter(|each| each.severity == Severity::Error).map(ToString::to_string));
    (manifests, configs)
}
