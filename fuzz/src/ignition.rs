//! Ignition configs, and the data URLs in them.

use drover_ignition::model::Resource;
use drover_ignition::{Config, Spec, merge};
use drover_manifest::FieldPath;
use serde_json::{Deserializer, Value, json};

/// The input is configs in JSON. What is accepted, merged or converted is valid, and has only plain paths.
pub fn configs(input: &[u8]) {
    let raw = Deserializer::from_slice(input).into_iter::<Value>().map_while(Result::ok);
    let configs: Vec<_> = raw.filter_map(|raw| parse(&raw).ok()).collect();
    let merged = merge(&Vec::from_iter(configs.iter().map(|config| ("a", config)))).config;
    for config in configs.iter().chain(&merged) {
        let again = parse(config.value()).unwrap_or_else(|why| panic!("{}: {why}", config.value()));
        assert_eq!(again.value(), config.value());
        let storage = config.model().expect("a valid config has a model").storage;
        for node in storage.files.iter().chain(&storage.directories).chain(&storage.links) {
            let is_plain = |rest: &str| rest.split('/').all(|part| !["", ".", ".."].contains(&part));
            assert!(node.path == "/" || node.path.strip_prefix('/').is_some_and(is_plain), "{:?}", node.path);
        }
    }
    let spec = if input.len() % 2 == 0 { Spec::Two } else { Spec::Three((input.len() / 2 % 6) as u8) };
    if let Some(older) = merged.and_then(|merged| merged.in_spec(spec).ok()) {
        parse(&older).unwrap_or_else(|why| panic!("{older}: {why}"));
    }
}

fn parse(raw: &Value) -> Result<Config, String> {
    let mut findings = Vec::new();
    let config = Config::parse(raw, &FieldPath::default(), &mut findings);
    for finding in &findings {
        assert!(!finding.message.contains(char::is_control), "{:?} could steer a terminal", finding.message);
    }
    config.ok_or_else(|| format!("{findings:?}"))
}

/// The input is read as a URL, and then as the contents of one, which must come back whole.
pub fn data_url(input: &[u8]) {
    let read = |url: &str, compression: &str| {
        serde_json::from_value::<Resource>(json!({"source": url, "compression": compression}))
            .unwrap()
            .bytes()
    };
    for compression in ["", "gzip"] {
        if let Err(fault) = read(&String::from_utf8_lossy(input), compression) {
            assert!(!fault.to_string().contains(char::is_control), "{fault:?}");
        }
    }
    let escaped: String = input.iter().map(|byte| format!("%{byte:02x}")).collect();
    assert_eq!(read(&format!("data:,{escaped}"), "").unwrap(), input);
}
