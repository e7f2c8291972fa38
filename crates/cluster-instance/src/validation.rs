//! What the API server, the operator's webhook and its controller refuse, as far as that needs no cluster.

use std::sync::LazyLock;

use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest, counted, schema};
use serde_json::{Value, json};

use crate::site::{Level, items, levels, text};
use crate::{GROUP, fields, install_config};

/// One address of each IP family.
const MOST_VIRTUAL_IPS: usize = 2;

/// The operator puts a generation into names, and keeps 100 of their 253 bytes for the rest.
const LONGEST_GENERATION: usize = 153;

const MAC_ADDRESS_LENGTH: usize = 17;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "type": "object",
        "required": ["metadata", "spec"],
        "properties": {
            "apiVersion": {"type": "string", "enum": [format!("{GROUP}/v1alpha1")]},
            "kind": {},
            "metadata": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": {"type": "string"}, "namespace": {"type": "string"}},
                "x-kubernetes-preserve-unknown-fields": true,
            },
            "spec": fields::SPEC.schema(),
            "status": {},
        },
    })
});

/// The `spec` with its defaults, unless it has an error.
pub(crate) fn accepted_spec(instance: &Manifest, diagnostics: &mut Diagnostics) -> Option<Value> {
    let mut object = instance.value().clone();
    object.get_mut("spec").into_iter().for_each(|spec| fields::SPEC.apply_defaults(spec));
    let mut checker = Checker(schema::check(&object, &SCHEMA, &FieldPath::default()));
    let spec = object.get_mut("spec").map(Value::take).unwrap_or_default();
    for level in levels(&spec) {
        checker.either_level(&level);
        if level.is_node() {
            checker.node(level.fields, &level.at)
        } else {
            checker.cluster(&spec, &level.at)
        }
    }
    let is_accepted = !checker.0.iter().any(Finding::is_error);
    diagnostics.extend(checker.0.into_iter().map(|finding| instance.diagnose(finding)));
    is_accepted.then_some(spec)
}

/// Each check passes over a value of the wrong type, which the schema has reported.
struct Checker(Vec<Finding>);

impl Checker {
    fn refuse(&mut self, at: FieldPath, fault: &str, help: &str) {
        let message = format!("`{at}` {fault}");
        self.0.push(Finding::error(at, message).help(help));
    }

    fn filled(&mut self, parent: &Value, at: &FieldPath, key: &str) {
        if parent[key] == "" {
            self.refuse(at.key(key), "is empty", "give it a value");
        }
    }

    fn reference(&mut self, reference: &Value, at: &FieldPath) {
        self.filled(reference, at, "name");
        self.filled(reference, at, "namespace");
    }

    /// The schema lets these go without a name, but then the controller finds no such object.
    fn local_reference(&mut self, reference: &Value, at: &FieldPath) {
        if reference.is_object() && (reference["name"].is_null() || reference["name"] == "") {
            self.refuse(at.clone(), "has no `name`", "name an object in the ClusterInstance's namespace");
        }
    }

    fn json(&mut self, parent: &Value, at: &FieldPath, key: &str) {
        let given = Some(text(&parent[key])).filter(|given| !given.is_empty());
        if let Some(Err(error)) = given.map(serde_json::from_str::<Value>) {
            let fault = format!("is not JSON: {error} of the value");
            self.refuse(at.key(key), &fault, "write JSON, with its keys and text in double quotes");
        }
    }

    fn either_level(&mut self, level: &Level) {
        let (references, at) = (&level.fields["templateRefs"], level.at.key("templateRefs"));
        if references.as_array().is_some_and(Vec::is_empty) {
            let usual = if level.is_node() { "ai-node-templates-v1" } else { "ai-cluster-templates-v1" };
            let help = format!("the usual one is `{{name: {usual}, namespace: open-cluster-management}}`");
            self.refuse(at.clone(), "names no templates", &help);
        }
        for (index, reference) in items(references).iter().enumerate() {
            self.reference(reference, &at.index(index));
        }
        self.json(level.fields, &level.at, "ignitionConfigOverride");
    }

    fn cluster(&mut self, spec: &Value, at: &FieldPath) {
        self.filled(spec, at, "clusterName");
        self.filled(spec, at, "clusterImageSetNameRef");
        self.local_reference(&spec["pullSecretRef"], &at.key("pullSecretRef"));
        for (index, reference) in items(&spec["extraManifestsRefs"]).iter().enumerate() {
            self.local_reference(reference, &at.key("extraManifestsRefs").index(index));
        }
        for key in
            ["apiVIPs", "ingressVIPs"].into_iter().filter(|key| items(&spec[key]).len() > MOST_VIRTUAL_IPS)
        {
            self.refuse(
                at.key(key),
                "has more than two addresses",
                "give at most one each for IPv4 and IPv6",
            );
        }
        let before = self.0.len();
        self.json(spec, at, "installConfigOverrides");
        if self.0.len() == before && install_config::overrides(spec).is_none() {
            let help =
                "give a JSON object that starts with `{` and is not empty; `networking` must be an object";
            self.refuse(at.key("installConfigOverrides"), "cannot be joined with the network type", help);
        }
        if spec["reinstall"]["generation"].as_str().is_some_and(|generation| !is_generation(generation)) {
            let help =
                format!("use 1 to {LONGEST_GENERATION} of a-z, 0-9 and `-`, with no `-` at either end");
            self.refuse(at.key("reinstall").key("generation"), "is not a valid name", &help);
        }
        self.roles(spec, at);
    }

    fn roles(&mut self, spec: &Value, at: &FieldPath) {
        let count = |role: &str| items(&spec["nodes"]).iter().filter(|node| node["role"] == role).count();
        let (masters, arbiters) = (count("master"), count("arbiter"));
        if spec["nodes"].as_array().is_none_or(|nodes| nodes.len() != masters + arbiters + count("worker")) {
            return;
        }
        let rule = match text(&spec["clusterType"]) {
            "HighlyAvailableArbiter" if masters >= 2 && arbiters >= 1 => return,
            "HighlyAvailableArbiter" => "a HighlyAvailableArbiter cluster needs two masters and an arbiter",
            _ if arbiters > 0 => "an arbiter needs `clusterType: HighlyAvailableArbiter`",
            "HostedControlPlane" if masters == 0 => return,
            "HostedControlPlane" => "a HostedControlPlane cluster has only workers",
            "SNO" if masters != 1 => "an SNO cluster has exactly one master",
            _ if masters == 0 => "a cluster needs a master",
            _ => return,
        };
        let fault =
            format!("has {} and {}, but {rule}", counted(masters, "master"), counted(arbiters, "arbiter"));
        self.refuse(at.key("nodes"), &fault, "check each node's `role`, which is `master` unless it is set");
    }

    fn node(&mut self, node: &Value, at: &FieldPath) {
        self.filled(&node["bmcCredentialsName"], &at.key("bmcCredentialsName"), "name");
        self.reference(&node["hostRef"], &at.key("hostRef"));
        if node["hostRef"].is_null() {
            self.filled(node, at, "hostName");
        }
        self.json(node, at, "installerArgs");
        self.mac_address(&node["bootMACAddress"], at.key("bootMACAddress"), true);
        let (interfaces, at) = (&node["nodeNetwork"]["interfaces"], at.key("nodeNetwork").key("interfaces"));
        if interfaces.as_array().is_some_and(Vec::is_empty) {
            self.refuse(at.clone(), "is empty", "list an interface's `name` and `macAddress`");
        }
        for (index, interface) in items(interfaces).iter().enumerate() {
            self.mac_address(&interface["macAddress"], at.index(index).key("macAddress"), false);
        }
    }

    /// Where `may_be_part`, the CRD's pattern has no anchors, and takes any text with an address inside it.
    fn mac_address(&mut self, value: &Value, at: FieldPath, may_be_part: bool) {
        let Some(given) = value.as_str().map(str::as_bytes).filter(|given| !is_mac_address(given)) else {
            return;
        };
        let message = format!("`{at}` is not a MAC address");
        let is_let_through = may_be_part && given.windows(MAC_ADDRESS_LENGTH).any(is_mac_address);
        let finding =
            if is_let_through { Finding::warning(at, message) } else { Finding::error(at, message) };
        self.0.push(finding.help("write six pairs of hexadecimal digits with colons between them"));
    }
}

fn is_mac_address(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| if at % 3 == 2 { *byte == b':' } else { byte.is_ascii_hexdigit() };
    text.len() == MAC_ADDRESS_LENGTH && text.iter().enumerate().all(fits)
}

fn is_generation(name: &str) -> bool {
    (1..=LONGEST_GENERATION).contains(&name.len())
        && name.trim_matches('-') == name
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
