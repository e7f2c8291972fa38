//! Merges a pool's MachineConfigs into the one that its nodes run.

use std::collections::BTreeMap;

use drover_api::machine_config::{
    GENERATED_BY_ANNOTATION, MachineConfig, MachineConfigPool, MachineConfigSpec, ROLE_LABEL,
};
use drover_manifest::{FieldPath, Finding};
use kube::ResourceExt;

use crate::validate::{self, DEFAULT_KERNEL};
use crate::{digest, pools};

/// etcd stores 1.5 MiB at most. The rest is left for the object's metadata.
const LARGEST_SPEC_BYTES: usize = (3 << 19) - (8 << 10);

/// The outcome of a merge.
#[derive(Debug)]
pub struct Rendering {
    /// The rendered config, unless there is an error.
    pub config: Option<MachineConfig>,
    /// Errors and warnings, each with the name of the config that it is in.
    pub findings: Vec<(String, Finding)>,
}

/// Whether this is the product of a merge, and so never an ingredient of one.
pub fn is_rendered(config: &MachineConfig) -> bool {
    config.name_any().starts_with("rendered-") && config.annotations().contains_key(GENERATED_BY_ANNOTATION)
}

/// The configs that a pool picks.
pub fn sources<'a>(
    pool: &MachineConfigPool,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> Vec<&'a MachineConfig> {
    let Some(selector) = pools::selector(&pool.spec.machine_config_selector) else { return Vec::new() };
    in_merge_order(
        configs.into_iter().filter(|config| selector.picks(config.labels()) && !is_rendered(config)),
    )
}

/// The worker role's configs come first, so that a custom pool's own win whatever their names.
fn in_merge_order<'a>(configs: impl IntoIterator<Item = &'a MachineConfig>) -> Vec<&'a MachineConfig> {
    let mut configs: Vec<_> = configs.into_iter().collect();
    configs.sort_by_key(|config| {
        (config.labels().get(ROLE_LABEL).is_none_or(|role| role != pools::WORKER), &config.metadata.name)
    });
    configs
}

/// Merges `sources`. The name depends on nothing but the pool's name and the merged spec.
pub fn render(pool: &str, sources: &[&MachineConfig]) -> Rendering {
    let sources = in_merge_order(sources.iter().copied());
    let mut findings = Vec::new();
    let config = merge(&sources, &mut findings).map(|(spec, hash)| {
        let mut config = MachineConfig::new(&format!("rendered-{pool}-{hash}"), spec);
        let maker = format!("drover-{}", env!("CARGO_PKG_VERSION"));
        config.metadata.annotations = Some(BTreeMap::from([(GENERATED_BY_ANNOTATION.to_owned(), maker)]));
        config
    });
    Rendering { config, findings }
}

fn merge(
    sources: &[&MachineConfig],
    findings: &mut Vec<(String, Finding)>,
) -> Option<(MachineConfigSpec, String)> {
    let mut parsed = Vec::new();
    for source in sources {
        let mut found = Vec::new();
        parsed.extend(validate::parse(&source.spec, &mut found).map(|config| (source.name_any(), config)));
        findings.extend(found.into_iter().map(|finding| (source.name_any(), finding)));
    }
    let merged =
        drover_ignition::merge(&parsed.iter().map(|(name, config)| (&**name, config)).collect::<Vec<_>>());
    findings.extend(merged.findings.into_iter().map(|(index, finding)| (parsed[index].0.clone(), finding)));

    let specs = || sources.iter().map(|source| &source.spec);
    let last = |field: fn(&MachineConfigSpec) -> &Option<String>, unset: &str| {
        let mut values = specs().filter_map(|spec| field(spec).as_deref());
        Some(values.rfind(|value| !value.is_empty() && *value != unset).unwrap_or(unset).to_owned())
    };
    let all = |field: fn(&MachineConfigSpec) -> &Option<Vec<String>>| {
        Some(specs().filter_map(|spec| field(spec).clone()).flatten().collect())
    };
    let spec = MachineConfigSpec {
        config: Some(merged.config?.value().clone()),
        kernel_arguments: all(|spec| &spec.kernel_arguments),
        kernel_type: last(|spec| &spec.kernel_type, DEFAULT_KERNEL),
        extensions: all(|spec| &spec.extensions),
        fips: Some(specs().any(|spec| spec.fips == Some(true))),
        os_image_url: last(|spec| &spec.os_image_url, ""),
        base_os_extensions_container_image: last(|spec| &spec.base_os_extensions_container_image, ""),
    };
    let bytes = canonical(&spec);
    findings.extend(kernel_clash(sources, &spec).into_iter().chain(excess(sources, bytes.len())));
    let is_valid = !findings.iter().any(|(_, finding)| finding.is_error());
    is_valid.then(|| (spec, digest::of(&bytes)[..32].to_owned()))
}

/// A change to these bytes renames every rendered config, and so starts a rollout in every pool.
fn canonical(spec: &MachineConfigSpec) -> Vec<u8> {
    let mut value = serde_json::json!(spec);
    value.sort_all_objects();
    value.to_string().into_bytes()
}

fn kernel_clash(sources: &[&MachineConfig], merged: &MachineConfigSpec) -> Option<(String, Finding)> {
    let kernel = merged.kernel_type.as_deref().filter(|kernel| *kernel != DEFAULT_KERNEL)?;
    sources.iter().find_map(|source| {
        let index = source.spec.extensions.as_ref()?.iter().position(|name| name == "kernel-devel")?;
        let message =
            format!("the extension kernel-devel needs the default kernel, and the pool has {kernel}");
        Some((
            source.name_any(),
            Finding::error(FieldPath::of(&["spec", "extensions"]).index(index), message),
        ))
    })
}

fn excess(sources: &[&MachineConfig], size: usize) -> Option<(String, Finding)> {
    let excess = size.checked_sub(LARGEST_SPEC_BYTES).filter(|excess| *excess > 0)?;
    let largest = sources.iter().max_by_key(|source| canonical(&source.spec).len())?;
    let message = format!(
        "the merged config is {excess} bytes over the {LARGEST_SPEC_BYTES} that can be stored, \
         and this is its largest part"
    );
    let fault = Finding::error(FieldPath::of(&["spec", "config"]), message);
    Some((largest.name_any(), fault.help("pack large files with `compression: gzip`")))
}
