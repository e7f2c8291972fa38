//! What makes a MachineConfig or a pool unusable, beyond its schema.

use drover_api::machine_config::{MachineConfig, MachineConfigPool, MachineConfigSpec, ROLE_LABEL};
use drover_ignition::Config;
use drover_kubernetes::drain;
use drover_kubernetes::selector::Selector;
use drover_manifest::{FieldPath, Finding, nearest, printable};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::Value;

use crate::node_state::annotation::{DRIFT, REPAIR};
use crate::{maintenance, pools, render};

pub(crate) const DEFAULT_KERNEL: &str = "default";

const KERNEL_TYPES: [&str; 3] = [DEFAULT_KERNEL, "realtime", "64k-pages"];

const EXTENSIONS: [&str; 7] =
    ["ipsec", "kerberos", "kernel-devel", "sandboxed-containers", "sysstat", "two-node-ha", "usbguard"];

/// Every fault in one MachineConfig.
pub fn config(config: &MachineConfig) -> Vec<Finding> {
    let mut findings = Vec::new();
    parse(&config.spec, &mut findings);
    if config.labels().is_empty() && !render::is_rendered(config) {
        let field = FieldPath::of(&["metadata", "name"]);
        let help = format!("add the label `{ROLE_LABEL}: worker`, or another pool's name");
        findings.push(Finding::warning(field, "it has no labels, so no pool picks it").help(help));
    }
    findings.extend(role_slip(config));
    findings
}

/// Any role may be a custom pool's, so only what looks like a slip of the fingers is reported.
fn role_slip(config: &MachineConfig) -> Option<Finding> {
    let (labels, at) = (config.labels(), FieldPath::of(&["metadata", "labels"]));
    let (key, meant) = match labels.get(ROLE_LABEL) {
        Some(role) => {
            let meant = nearest(role, [pools::WORKER, pools::MASTER])?;
            (ROLE_LABEL, Some(meant).filter(|meant| meant != role && meant.len() == role.len())?)
        }
        None => {
            let is_close = |key: &&String| {
                key.len().abs_diff(ROLE_LABEL.len()) < 2 && nearest(key, [ROLE_LABEL]).is_some()
            };
            (labels.keys().find(is_close)?.as_str(), ROLE_LABEL)
        }
    };
    Some(
        Finding::warning(at.key(key), "no built-in pool picks this label")
            .help(format!("did you mean `{meant}`?")),
    )
}

/// A spec's Ignition config, unless anything in the spec adds an error to `findings`.
pub(crate) fn parse(spec: &MachineConfigSpec, findings: &mut Vec<Finding>) -> Option<Config> {
    let at = FieldPath::of(&["spec"]);
    let mut faults = Vec::new();
    if let Some(kernel) = spec.kernel_type.as_deref().filter(|kernel| !kernel.is_empty())
        && !KERNEL_TYPES.contains(&kernel)
    {
        faults.push(Finding::not_one_of(at.key("kernelType"), "kernelType", kernel, &KERNEL_TYPES));
    }
    for (index, name) in spec.extensions.iter().flatten().enumerate() {
        if !EXTENSIONS.contains(&name.as_str()) {
            faults.push(Finding::not_one_of(
                at.key("extensions").index(index),
                "extension",
                name,
                &EXTENSIONS,
            ));
        }
    }
    for (index, argument) in spec.kernel_arguments.iter().flatten().enumerate() {
        if argument.trim().contains(char::is_control) {
            let message = format!("the kernel argument `{}` has a control character", printable(argument));
            faults.push(Finding::error(at.key("kernelArguments").index(index), message));
        }
    }
    let raw = spec.config.as_ref().unwrap_or(&Value::Null);
    let config = Config::parse(raw, &at.key("config"), findings);
    let config = config.filter(|_| faults.is_empty());
    findings.extend(faults);
    config
}

/// Every fault in one pool.
pub fn pool(pool: &MachineConfigPool) -> Vec<Finding> {
    let at = FieldPath::of(&["spec"]);
    let mut findings = Vec::new();
    let spec = &pool.spec;
    for (field, selector) in
        [("machineConfigSelector", &spec.machine_config_selector), ("nodeSelector", &spec.node_selector)]
    {
        if let Some(Err(fault)) = selector.as_ref().map(Selector::new) {
            let field = at.key(field).key("matchExpressions").index(fault.index);
            findings.push(Finding::error(field, fault.to_string()));
        }
    }
    if let Err(fault) = pools::max_unavailable(pool, 1) {
        let fault = Finding::error(at.key("maxUnavailable"), fault.to_string());
        let is_quoted =
            matches!(&spec.max_unavailable, Some(IntOrString::String(text)) if text.parse::<u32>().is_ok());
        findings.push(fault.help(if is_quoted {
            "remove the quotes"
        } else {
            "write a number such as 2, or a percentage such as 10%"
        }));
    }
    let annotations = FieldPath::of(&["metadata", "annotations"]);
    if let Err(fault) = drain::timeout(pool.annotations()) {
        findings.push(Finding::error(annotations.key(drain::TIMEOUT_ANNOTATION), fault.to_string()));
    }
    let at_window = annotations.key(maintenance::WINDOW_ANNOTATION);
    match maintenance::windows(pool) {
        Err(fault) => {
            let fault = Finding::error(at_window, fault.to_string());
            findings.push(fault.help("write it like `0 22 * * Fri,Sat for 4h in Europe/Berlin`"));
        }
        // A schedule that names any time at all does so within years of every other.
        Ok(windows) if windows.iter().any(|window| window.next_opening(Timestamp::UNIX_EPOCH).is_none()) => {
            findings.push(Finding::warning(at_window, "a maintenance window never opens"));
        }
        Ok(_) => {}
    }
    // A misspelt one would silently let nodes reboot at any time.
    let known =
        [maintenance::WINDOW_ANNOTATION, drain::TIMEOUT_ANNOTATION, maintenance::VETO_ANNOTATION, DRIFT];
    let own = |key: &'static str| key.trim_start_matches("drover.dev/");
    for key in pool.annotations().keys().filter(|key| !known.iter().any(|each| key.starts_with(each))) {
        if let Some(meant) = key.strip_prefix("drover.dev/").and_then(|rest| nearest(rest, known.map(own))) {
            let warning =
                Finding::warning(annotations.key(key), format!("`{}` has no effect", printable(key)));
            findings.push(warning.help(format!("did you mean `drover.dev/{meant}`?")));
        }
    }
    let modes = ["report", REPAIR];
    if let Some(mode) = pool.annotations().get(DRIFT).filter(|mode| !modes.contains(&mode.as_str())) {
        findings.push(Finding::not_one_of(annotations.key(DRIFT), DRIFT, mode, &modes));
    }
    let unused = [
        ("osImageStream", spec.os_image_stream.is_some()),
        ("pinnedImageSets", !spec.pinned_image_sets.is_empty()),
    ];
    for (field, _) in unused.into_iter().filter(|(_, is_set)| *is_set) {
        findings.push(Finding::warning(at.key(field), format!("`{field}` is stored, but not acted on")));
    }
    findings
}
