//! The Ignition configs of a discovery system and of a first boot.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::machine_config::MachineConfig;
use drover_host_protocol::{Area, SEED_FILE, Seed};
use drover_ignition::{Config, Spec};
use drover_manifest::{FieldPath, Finding, listed};
use serde_json::{Value, json};

/// The newest that Debian 12's Ignition reads.
const SPEC: Spec = Spec::Three(3);

/// A Secret holds 1 MiB, and the config is quoted in there.
const LONGEST_BYTES: u64 = 768 << 10;

const FAULTS_SHOWN: usize = 3;

/// `boot` installs `rendered`, less what Ignition has other ways for or none.
pub(crate) fn of_role(rendered: &MachineConfig, mut boot: Value) -> Result<Config, String> {
    let spec = &rendered.spec;
    let is_set = |text: &Option<String>| text.as_deref().is_some_and(|text| !["", "default"].contains(&text));
    let beyond = [
        (is_set(&spec.os_image_url), "osImageURL"),
        (is_set(&spec.kernel_type), "kernelType"),
        (spec.extensions.iter().flatten().next().is_some(), "extensions"),
        (spec.fips == Some(true), "fips"),
    ];
    if let Some((_, field)) = beyond.iter().find(|(is_set, _)| *is_set) {
        return Err(format!("a host image cannot honour `{field}`"));
    }
    // As one entry, since Ignition refuses a repeat and the kernel needs some.
    if let Some(arguments) = spec.kernel_arguments.as_ref().filter(|all| !all.is_empty()) {
        boot["kernelArguments"] = json!({"shouldExist": [arguments.join(" ")]});
    }
    parse(&boot)
}

/// The role's config, then the user's `overrides` if there are any, then the seed.
pub(crate) fn assemble(role: Option<&Config>, overrides: &str, seed: &Seed) -> Result<String, String> {
    let read = |text: &str| parse(&text.parse().map_err(|error| format!("it is not JSON: {error}"))?);
    let overrides = Some(overrides).filter(|text| !text.trim().is_empty()).map(read).transpose();
    let overrides = overrides.map_err(|fault| format!("its Ignition override is refused: {fault}"))?;
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(json!(seed).to_string()));
    let file = json!({"path": SEED_FILE, "mode": 0o600, "overwrite": true, "contents": {"source": source}});
    let own = parse(&json!({"ignition": {"version": SPEC.to_string()}, "storage": {"files": [file]}}))?;
    let parts =
        [("the MachineConfigs", role), ("the override", overrides.as_ref()), ("drover's", Some(&own))];
    let parts: Vec<_> = parts.into_iter().filter_map(|(name, config)| Some((name, config?))).collect();
    let merged = drover_ignition::merge(&parts);
    let config = merged.config.ok_or_else(|| errors(merged.findings.into_iter().map(|(_, each)| each)));
    let value = config.and_then(|config| config.in_spec(SPEC).map_err(|fault| fault.to_string()));
    Ok(value.map_err(|fault| format!("its Ignition override does not fit: {fault}"))?.to_string())
}

pub(crate) fn fitted(config: String, area: Area) -> Result<String, String> {
    let (own, most) = (config.len() as u64, area.bytes.min(LONGEST_BYTES));
    if own < most { Ok(config) } else { Err(format!("its Ignition config has {own} bytes, and {most} fit")) }
}

fn parse(value: &Value) -> Result<Config, String> {
    let mut findings = Vec::new();
    let config =
        Config::parse(value, &FieldPath::default(), &mut findings).ok_or_else(|| errors(findings))?;
    let has = |pointer| {
        config.value().pointer(pointer).and_then(Value::as_array).is_some_and(|all| !all.is_empty())
    };
    // These could erase a disk that no hold has shown.
    for pointer in ["/storage/disks", "/storage/raid", "/storage/luks", "/storage/filesystems"] {
        if has(pointer) {
            return Err(format!("a host image cannot honour `{}`", pointer[1..].replace('/', ".")));
        }
    }
    let mut remote = None;
    FieldPath::default().walk(config.value(), &mut |path, value| {
        let path = path.to_string();
        let is_fetched = value.as_str().is_some_and(|url| !url.is_empty() && !url.starts_with("data:"));
        if path.ends_with(".source") && is_fetched {
            remote.get_or_insert(path);
        }
    });
    if has("/ignition/config/merge")
        || value.pointer("/ignition/config/replace/source").is_some_and(Value::is_string)
    {
        return Err("`ignition.config` cannot bring in another config".to_owned());
    }
    match remote {
        Some(path) => Err(format!("`{path}` must be a data: URL, since Ignition runs with no network")),
        None => Ok(config),
    }
}

fn errors(findings: impl IntoIterator<Item = Finding>) -> String {
    listed(findings.into_iter().filter(Finding::is_error), FAULTS_SHOWN)
}
