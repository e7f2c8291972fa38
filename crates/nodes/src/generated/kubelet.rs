//! A KubeletConfig as a file for the kubelet's `--config-dir`, and the unit's drop-in that passes that flag.

use drover_api::machine_config::MachineConfigPool;
use drover_api::node_settings::KubeletConfigSpec;
use drover_kubernetes::node::ROLE_PREFIX;
use drover_manifest::{FieldPath, Finding, schema};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::{Files, kubelet_fields, tls};
use crate::pools::MASTER;

pub(super) const TOPIC: &str = "kubelet";

const DIRECTORY: &str = "/etc/kubernetes/kubelet.conf.d";

/// It sorts after kubeadm's `10-kubeadm.conf`, whose variable it replaces.
const UNIT_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-drover.conf";

/// They must agree with the runtime or the cluster, so upstream refuses them.
const FORBIDDEN: [&[&str]; 7] = [
    &["cgroupDriver"],
    &["clusterDNS"],
    &["clusterDomain"],
    &["failSwapOn"],
    &["featureGates"],
    &["memorySwap", "swapBehavior"],
    &["staticPodPath"],
];

/// The kubelet does not start if one of these records was made under another policy.
const CHECKPOINTS: [(&str, &str); 2] = [
    ("cpuManagerPolicy", "/var/lib/kubelet/cpu_manager_state"),
    ("memoryManagerPolicy", "/var/lib/kubelet/memory_manager_state"),
];

fn field() -> FieldPath {
    FieldPath::of(&["spec", "kubeletConfig"])
}

fn own(spec: &KubeletConfigSpec) -> &Value {
    spec.kubelet_config.as_ref().unwrap_or(&Value::Null)
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || [json!(""), json!([]), json!({})].contains(value)
}

pub(super) fn validate(spec: &KubeletConfigSpec) -> Vec<Finding> {
    let (own, at) = (own(spec), field());
    let mut findings = if own.is_null() { Vec::new() } else { kubelet_fields::check(own, &at) };
    for path in FORBIDDEN.map(FieldPath::of).iter().filter(|path| !is_empty(path.find(own))) {
        findings.push(Finding::error(at.join(path), format!("a KubeletConfig may not set `{path}`")));
    }
    if spec.log_level.is_some_and(|level| !(0..=10).contains(&level)) {
        findings
            .push(Finding::error(FieldPath::of(&["spec", "logLevel"]), "the log level must be from 0 to 10"));
    }
    if spec.auto_sizing_reserved == Some(true) && !is_empty(&own["systemReserved"]) {
        findings.push(Finding::error(
            at.key("systemReserved"),
            "it cannot be set together with `autoSizingReserved`",
        ));
    }
    let [reserved, system] = ["systemReservedCgroup", "systemCgroups"].map(|key| &own[key]);
    if !is_empty(reserved) && !is_empty(system) && reserved != system {
        findings
            .push(Finding::error(at.key("systemReservedCgroup"), "it must be the same as `systemCgroups`"));
    }
    for key in ["healthzPort", "healthzBindAddress"].into_iter().filter(|key| !own[key].is_null()) {
        let message = "the agent rolls this back if the kubelet's /healthz then stops answering it";
        findings
            .push(Finding::warning(at.key(key), message).help("give the agent the same `--kubelet-healthz`"));
    }
    findings.extend(spec.tls_security_profile.iter().flat_map(|profile| tls::read(profile).1));
    findings
}

pub(super) fn without_effect(spec: &KubeletConfigSpec) -> Vec<Finding> {
    let warning = Finding::warning(
        FieldPath::of(&["spec", "autoSizingReserved"]),
        "`autoSizingReserved` is stored, but not acted on",
    );
    Vec::from_iter((spec.auto_sizing_reserved == Some(true)).then(|| warning.help("set `systemReserved`")))
}

/// An empty `staticPodPath` turns static pods off, and a control plane is made of them.
pub(super) fn fault_in(spec: &KubeletConfigSpec, pool: &MachineConfigPool) -> Option<Finding> {
    let (name, selector) = (pool.name_any(), json!(pool.spec.node_selector).to_string());
    let is_control_plane = [MASTER, "arbiter"].contains(&name.as_str())
        || (name != crate::pools::WORKER
            && [MASTER, "control-plane"]
                .iter()
                .any(|role| selector.contains(&format!("\"{ROLE_PREFIX}{role}\""))));
    (is_control_plane && own(spec)["staticPodPath"] == "").then(|| {
        Finding::error(
            field().key("staticPodPath"),
            format!("it would stop the control plane in the pool {name}"),
        )
    })
}

pub(super) fn files(spec: &KubeletConfigSpec) -> Files {
    let mut own = own(spec).clone();
    schema::prune(&mut own, kubelet_fields::schema());
    let mut own = if let Value::Object(fields) = own { fields } else { Map::new() };
    // Upstream takes an empty one for unset, and in a drop-in it would clear the host's.
    own.retain(|key, _| key == "staticPodPath" || !FORBIDDEN.iter().any(|path| path[0] == key));

    let mut settings =
        spec.tls_security_profile.as_ref().map(|profile| tls::read(profile).0).unwrap_or_default();
    settings.extend(own);
    let mut settings = Value::Object(settings);
    if let Some(level) = spec.log_level {
        settings["logging"]["verbosity"] = level.into();
    }
    settings["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
    settings["kind"] = "KubeletConfiguration".into();
    settings.sort_all_objects();

    let mut unit = format!(
        "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml --config-dir={DIRECTORY}\"\n"
    );
    for (_, record) in CHECKPOINTS.iter().filter(|(policy, _)| !settings[policy].is_null()) {
        // The second is for the boot after this drop-in has gone.
        unit += &format!("ExecStartPre=-/bin/rm -f {record}\nExecStopPost=-/bin/rm -f {record}\n");
    }
    Files::from([
        (format!("{DIRECTORY}/50-drover.conf"), format!("{settings:#}\n")),
        (UNIT_DROP_IN.to_owned(), unit),
    ])
}
