//! Settings that only OpenShift's installer can honour. A cluster that silently lacked them would be a surprise.

use drover_api::application::Others;
use drover_manifest::printable;
use kube::ResourceExt;
use serde_json::Value;

use crate::site::{Site, for_agent};

const OVERRIDES: &str = "agent-install.openshift.io/install-config-overrides";

/// A SiteConfig's generator leaves this where no extra manifest does what its `diskEncryption` asks.
const UNAPPLIED_ENCRYPTION: &str = "drover.dev/unapplied-disk-encryption";

/// The overrides of OpenShift's install config, or null if there are none that can be read.
pub(super) fn overrides(site: &Site) -> Value {
    site.install.annotations().get(OVERRIDES).and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub(super) fn in_site(site: &Site) -> Vec<String> {
    let spec = &site.install.spec;
    let is_encrypted =
        spec.disk_encryption.as_ref().is_some_and(|own| !["", "none"].contains(&&*own.enable_on));
    let flags = [
        (is_encrypted, "spec.diskEncryption"),
        (site.install.annotations().contains_key(UNAPPLIED_ENCRYPTION), "its SiteConfig's diskEncryption"),
        (!["", "BareMetal", "None"].contains(&&*spec.platform_type), "this spec.platformType"),
        (spec.provision_requirements.arbiter_agents > Some(0), "spec.provisionRequirements.arbiterAgents"),
        (has(&spec.others, "ignitionEndpoint"), "spec.ignitionEndpoint"),
        (has(&spec.others, "mirrorRegistryRef"), "spec.mirrorRegistryRef"),
    ];
    let mut asked: Vec<_> =
        flags.iter().filter(|(is_set, _)| *is_set).map(|(_, what)| what.to_string()).collect();
    let overrides = overrides(site);
    for (key, value) in overrides.as_object().into_iter().flatten() {
        let is_harmless = match key.as_str() {
            "networking" => value.as_object().is_some_and(|own| own.keys().all(|key| key == "networkType")),
            // They leave out parts of OpenShift, and a host image has none.
            "capabilities" => true,
            "fips" => value == false,
            "cpuPartitioningMode" => value == "None",
            _ => false,
        };
        if !is_harmless {
            asked.push(format!("`{}` in the install config's overrides", printable(key)));
        }
    }
    for infra_env in &site.infra_envs {
        let fields = ["kernelArguments", "mirrorRegistryRef", "osImageVersion"].into_iter();
        let set = fields.filter(|field| has(&infra_env.spec.others, field));
        asked.extend(set.map(|field| format!("spec.{field} of infraenv/{}", infra_env.name_any())));
    }
    // The built-in templates pass this over, so only the instance has it.
    let encrypted = site.instances.iter().filter(|each| {
        let asked = each.spec.disk_encryption.as_ref();
        asked.is_some_and(|own| !["", "none"].contains(&&*own.kind) || has(&own.others, "tang"))
    });
    asked.extend(encrypted.map(|each| format!("spec.diskEncryption of clusterinstance/{}", each.name_any())));
    let with_arguments =
        site.free_hosts().filter(|host| !["", "[]"].contains(&for_agent(host, "installer-args")));
    asked.extend(
        with_arguments.map(|host| format!("the installer-args of baremetalhost/{}", host.name_any())),
    );

    let mut faults: Vec<_> = asked.iter().map(|what| format!("a host image cannot honour {what}")).collect();
    if site.install.annotations().get(OVERRIDES).is_some_and(|text| !text.is_empty())
        && !overrides.is_object()
    {
        faults.push(format!("the annotation {OVERRIDES} is not a JSON object"));
    }
    faults
}

fn has(fields: &Others, name: &str) -> bool {
    fields
        .get(name)
        .is_some_and(|value| !value.is_null() && value != "" && value.as_array() != Some(&Vec::new()))
}
