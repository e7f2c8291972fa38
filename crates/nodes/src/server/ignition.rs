//! The two Ignition configs of a first boot: the pointer that a machine is given, and what it points to.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::machine_config::MachineConfig;
use drover_ignition::{Config, Inexpressible, Spec};
use drover_manifest::{FieldPath, Finding, listed};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::disk::{self, FIRST_BOOT_FILE};

/// The first spec in which a pointer can carry a header.
const POINTER_VERSION: &str = "3.1.0";

/// Why a rendered config cannot be served.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfit {
    #[error("it is not valid: {0}")]
    Invalid(String),
    #[error(transparent)]
    Spec(#[from] Inexpressible),
}

fn data_url(bytes: &str) -> String {
    format!("data:;base64,{}", BASE64_STANDARD.encode(bytes))
}

pub(super) fn pointer(url: &str, authority: &str, pool: &str, token: &str) -> Value {
    let header = json!({"name": "Authorization", "value": format!("Bearer {token}")});
    json!({"ignition": {
        "version": POINTER_VERSION,
        "config": {"merge": [{"source": format!("{url}/config/{pool}"), "httpHeaders": [header]}]},
        "security": {"tls": {"certificateAuthorities": [{"source": data_url(authority)}]}},
    }})
}

pub(super) fn token_in(pointer: &Value) -> Option<&str> {
    pointer["ignition"]["config"]["merge"][0]["httpHeaders"][0]["value"].as_str()?.strip_prefix("Bearer ")
}

/// A config that makes Ignition leave what the agent would, and tells the agent so.
pub(super) fn for_first_boot(rendered: &MachineConfig, spec: Spec) -> Result<Value, Unfit> {
    let mut config = parse(rendered.spec.config.as_ref().unwrap_or(&Value::Null))?.value().clone();
    let mut list = |name: &str| match config["storage"][name].take() {
        Value::Array(nodes) => nodes,
        _ => Vec::new(),
    };
    let (mut files, mut directories, mut links) = (list("files"), list("directories"), list("links"));

    let record = json!(MachineConfig::new(&rendered.name_any(), rendered.spec.clone())).to_string();
    files.retain(|file| file["path"] != FIRST_BOOT_FILE);
    files.push(json!({"path": FIRST_BOOT_FILE, "mode": 0o600, "contents": {"source": data_url(&record)}}));
    // The agent refuses a config whose links cannot be worked out, and says why.
    let enabling = disk::enabling_links(&rendered.spec).unwrap_or_default();
    links.extend(enabling.into_iter().map(|(path, target)| json!({"path": path, "target": target})));

    // Ignition's defaults depend on what is there already, and the agent's do not.
    let or = |field: &mut Value, default: Value| {
        *field = Some(field.take()).filter(|own| !own.is_null()).unwrap_or(default)
    };
    for file in &mut files {
        or(&mut file["mode"], 0o644.into());
        or(&mut file["contents"]["source"], "data:,".into());
    }
    directories.iter_mut().for_each(|directory| or(&mut directory["mode"], 0o755.into()));
    for node in directories.iter_mut().chain(&mut links).filter(|node| node["hard"] != true) {
        ["user", "group"].into_iter().for_each(|owner| or(&mut node[owner], json!({"id": 0})));
    }
    files.iter_mut().chain(&mut links).for_each(|node| node["overwrite"] = true.into());
    for (name, nodes) in [("files", files), ("directories", directories), ("links", links)] {
        config["storage"][name] = nodes.into();
    }
    Ok(parse(&config)?.in_spec(spec)?)
}

fn parse(config: &Value) -> Result<Config, Unfit> {
    let mut findings = Vec::new();
    let config = Config::parse(config, &FieldPath::default(), &mut findings);
    config.ok_or_else(|| Unfit::Invalid(listed(findings.into_iter().filter(Finding::is_error), 3)))
}
