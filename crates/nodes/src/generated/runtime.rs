//! A ContainerRuntimeConfig as drop-ins for CRI-O and containerd. A later object wins setting by setting.

use drover_api::node_settings::{RuntimeSettings, Store};
use drover_manifest::{FieldPath, Finding, printable};
use drover_plan::predict::quantity::billionths;
use serde_json::{Value, json};

use super::Files;

pub(super) const TOPIC: &str = "containerruntime";

const LOG_LEVELS: [&str; 7] = ["fatal", "panic", "error", "warn", "info", "debug", "trace"];

/// A container cannot start with fewer.
const FEWEST_PROCESSES: i64 = 20;

/// conmon's read buffer, which a log must exceed.
const SMALLEST_LOG_BYTES: i64 = 8192;

fn field(name: &str) -> FieldPath {
    FieldPath::of(&["spec", "containerRuntimeConfig", name])
}

fn bytes(quantity: &Value) -> Option<i64> {
    (billionths(quantity)? / 1_000_000_000).try_into().ok()
}

/// Zero is the same as unset.
fn size(quantity: &Option<Value>) -> Option<i64> {
    bytes(quantity.as_ref()?).filter(|size| *size != 0)
}

fn stores(settings: &RuntimeSettings) -> [(&'static str, &[Store]); 3] {
    [
        ("additionalLayerStores", &settings.additional_layer_stores),
        ("additionalImageStores", &settings.additional_image_stores),
        ("additionalArtifactStores", &settings.additional_artifact_stores),
    ]
}

pub(super) fn validate(settings: &RuntimeSettings) -> Vec<Finding> {
    let mut findings = Vec::new();
    let choices: [(_, _, &[&str]); 2] = [
        ("logLevel", &settings.log_level, &LOG_LEVELS),
        ("defaultRuntime", &settings.default_runtime, &["crun", "runc"]),
    ];
    for (name, value, allowed) in choices {
        if !value.is_empty() && !allowed.contains(&value.as_str()) {
            findings.push(Finding::not_one_of(field(name), name, value, allowed));
        }
    }
    let mut refuse = |name, message: String| findings.push(Finding::error(field(name), message));
    if settings.pids_limit.is_some_and(|limit| limit != 0 && limit < FEWEST_PROCESSES) {
        refuse("pidsLimit", format!("the limit must be 0, or at least {FEWEST_PROCESSES}"));
    }
    for (name, quantity) in [("logSizeMax", &settings.log_size_max), ("overlaySize", &settings.overlay_size)]
    {
        if quantity.as_ref().is_some_and(|quantity| bytes(quantity).is_none()) {
            refuse(name, "this is not a size, such as 50Mi".to_owned());
        }
    }
    if size(&settings.log_size_max).is_some_and(|size| (1..=SMALLEST_LOG_BYTES).contains(&size)) {
        refuse(
            "logSizeMax",
            format!("the size must be over {SMALLEST_LOG_BYTES} bytes, or negative for no limit"),
        );
    }
    if size(&settings.overlay_size).is_some_and(|size| size < 0) {
        refuse("overlaySize", "the size cannot be negative".to_owned());
    }
    for (name, stores) in stores(settings) {
        for (index, Store { path }) in stores.iter().enumerate() {
            let is_plain = path.chars().all(|each| each.is_ascii_alphanumeric() || "/._-".contains(each));
            if !is_plain || !path.starts_with('/') || path.len() < 2 || path.contains("//") {
                let message =
                    format!("`{}` is not an absolute path of letters, digits and `._-`", printable(path));
                findings.push(Finding::error(field(name).index(index).key("path"), message));
            }
        }
    }
    findings
}

/// containerd 1 replaces a plugin's whole section with a drop-in's, so not even its default runtime can be set.
pub(super) fn beyond_containerd(settings: &RuntimeSettings) -> Vec<Finding> {
    let fields = [
        ("pidsLimit", settings.pids_limit.is_some(), Some("podPidsLimit")),
        ("logSizeMax", size(&settings.log_size_max).is_some(), Some("containerLogMaxSize")),
        ("overlaySize", size(&settings.overlay_size).is_some(), None),
        ("defaultRuntime", !settings.default_runtime.is_empty(), None),
    ];
    let stores = stores(settings).map(|(name, stores)| (name, !stores.is_empty(), None));
    let warning = |(name, _, instead): (&str, bool, Option<&str>)| {
        let warning = Finding::warning(field(name), "it has no effect on containerd");
        instead
            .into_iter()
            .fold(warning, |warning, other| warning.help(format!("set `{other}` in a KubeletConfig")))
    };
    fields.into_iter().chain(stores).filter(|(_, is_set, _)| *is_set).map(warning).collect()
}

/// The values are validated, so their JSON is TOML too.
pub(super) fn files(settings: &RuntimeSettings) -> Files {
    let text = |text: &String| (!text.is_empty()).then(|| json!(text));
    let list = |items: Vec<String>| (!items.is_empty()).then(|| json!(items));
    let paths = |stores: &[Store], before: &str, after: &str| -> Vec<String> {
        stores.iter().map(|store| format!("{before}{}{after}", store.path)).collect()
    };
    let storage = [
        Vec::from_iter(size(&settings.overlay_size).map(|size| format!("overlay.size={size}"))),
        paths(&settings.additional_image_stores, "overlay.imagestore=", ""),
        paths(&settings.additional_layer_stores, "overlay.additionallayerstore=", ":ref"),
    ];
    let artifacts = paths(&settings.additional_artifact_stores, "", "");
    let crio = [
        ("logLevel", "crio.runtime", "log_level", text(&settings.log_level)),
        ("pidsLimit", "crio.runtime", "pids_limit", settings.pids_limit.map(Value::from)),
        ("logSizeMax", "crio.runtime", "log_size_max", size(&settings.log_size_max).map(Value::from)),
        ("defaultRuntime", "crio.runtime", "default_runtime", text(&settings.default_runtime)),
        ("additionalArtifactStores", "crio.runtime", "additional_artifact_stores", list(artifacts)),
        ("storage", "crio", "storage_option", list(storage.concat())),
    ];
    let crio = crio.into_iter().filter_map(|(name, table, key, value)| {
        Some((format!("/etc/crio/crio.conf.d/01-ctrcfg-{name}"), format!("[{table}]\n{key} = {}\n", value?)))
    });
    // With no `version`, it leaves that of the importing file alone.
    let containerd = text(&settings.log_level).map(|level| {
        ("/etc/containerd/conf.d/01-ctrcfg-logLevel.toml".to_owned(), format!("[debug]\nlevel = {level}\n"))
    });
    crio.chain(containerd).collect()
}
