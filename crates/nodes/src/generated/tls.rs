//! A `tlsSecurityProfile` as the kubelet's settings.

use drover_manifest::{FieldPath, Finding, printable, schema};
use serde_json::{Map, Value, json};

const VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];

/// The ciphers that Go has, by OpenSSL's name and Go's. The Intermediate profile has the first six.
const CIPHERS: [(&str, &str); 18] = [
    ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-RSA-CHACHA20-POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-RSA-AES128-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-ECDSA-AES256-SHA", "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA"),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
];

/// Go always offers these with TLS 1.3.
const FIXED_CIPHERS: [&str; 3] =
    ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];

/// The settings, and the profile's faults.
pub(super) fn read(profile: &Value) -> (Map<String, Value>, Vec<Finding>) {
    let (at, any) = (FieldPath::of(&["spec", "tlsSecurityProfile"]), json!({"type": "object"}));
    let custom = json!({"type": "object", "properties": {
        "ciphers": {"type": "array", "items": {"type": "string"}},
        "minTLSVersion": {"type": "string", "enum": VERSIONS},
    }});
    let shape = json!({"type": "object", "properties": {
        "type": {"type": "string", "enum": ["Old", "Intermediate", "Modern", "Custom"]},
        "old": any, "intermediate": any, "modern": any, "custom": custom,
    }});
    let mut findings = schema::check(profile, &shape, &at);
    let first = |count: usize| CIPHERS[..count].iter().map(|(_, name)| *name).collect();
    let (version, ciphers): (_, Vec<_>) = match (profile["type"].as_str(), &profile["custom"]) {
        (Some("Old"), _) => (VERSIONS[0], first(CIPHERS.len())),
        (Some("Modern"), _) => (VERSIONS[3], Vec::new()),
        (Some("Custom"), custom) if custom.is_object() => {
            let version = custom["minTLSVersion"].as_str().unwrap_or(VERSIONS[2]);
            let at = at.key("custom").key("ciphers");
            let ciphers = custom_ciphers(&custom["ciphers"], &at, &mut findings);
            if ciphers.is_empty() && version != VERSIONS[3] {
                findings.push(Finding::error(
                    at,
                    "none of these is a cipher that the kubelet has before TLS 1.3",
                ));
            }
            (version, ciphers)
        }
        _ => (VERSIONS[2], first(6)),
    };
    let mut settings = Map::from_iter([("tlsMinVersion".to_owned(), version.into())]);
    if version != VERSIONS[3] {
        settings.insert("tlsCipherSuites".to_owned(), ciphers.into());
    }
    (settings, findings)
}

fn custom_ciphers(list: &Value, at: &FieldPath, findings: &mut Vec<Finding>) -> Vec<&'static str> {
    let mut ciphers = Vec::new();
    for (index, name) in list.as_array().into_iter().flatten().enumerate() {
        let Some(name) = name.as_str().filter(|name| !FIXED_CIPHERS.contains(name)) else { continue };
        match CIPHERS.iter().find(|(openssl, go)| [*openssl, *go].contains(&name)) {
            Some((_, go)) => ciphers.push(*go),
            None => findings.push(Finding::warning(
                at.index(index),
                format!("the kubelet has no cipher `{}`, so it is left out", printable(name)),
            )),
        }
    }
    ciphers
}
