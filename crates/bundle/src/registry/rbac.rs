//! The accounts, roles and bindings that an operator's permissions stand for.

use aws_lc_rs::digest::{SHA224, digest};
use serde_json::{Value, json};

use super::{Install, joined};
use crate::json::{items, name, text, without_nulls};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Every namespace has this account already.
const DEFAULT_ACCOUNT: &str = "default";

/// The fields of a rule after `verbs`, in the order in which they are hashed.
pub(super) const RULE_LISTS: [&str; 4] = ["apiGroups", "resources", "resourceNames", "nonResourceURLs"];

pub(super) fn objects(install: Install<'_>) -> Vec<Value> {
    let (local, global) = (install.strategy("permissions"), install.strategy("clusterPermissions"));
    let accounts = local.iter().chain(global).map(account).filter(|name| *name != DEFAULT_ACCOUNT);
    let mut objects = Vec::from_iter(accounts.map(|name| {
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": install.namespace}})
    }));
    objects.extend(global.iter().flat_map(|permission| grant(install, permission, None)));
    for permission in local {
        objects
            .extend(install.watched.iter().flat_map(|namespace| grant(install, permission, Some(namespace))));
        if install.watched.is_empty() {
            let mut rules = items(&permission["rules"]).to_vec();
            rules.push(
                json!({"verbs": ["get", "list", "watch"], "apiGroups": [""], "resources": ["namespaces"]}),
            );
            let widened = json!({"serviceAccountName": permission["serviceAccountName"], "rules": rules});
            objects.extend(grant(install, &widened, None));
        }
    }
    objects
}

fn account(permission: &Value) -> &str {
    permission["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_ACCOUNT)
}

fn grant(install: Install<'_>, permission: &Value, namespace: Option<&str>) -> [Value; 2] {
    let (account, version) = (account(permission), format!("{GROUP}/v1"));
    let rules = permission["rules"].as_array().map(|rules| Vec::from_iter(rules.iter().map(fields)));
    let hash = base36(digest(&SHA224, as_go_writes(permission, rules.as_deref()).as_bytes()).as_ref());
    let name = joined(&format!("{}-{account}", name(install.csv)), &hash);
    let rules = rules
        .into_iter()
        .flatten()
        .map(|rule| rule.into_iter().map(|(key, list)| (key, list.clone())).collect());
    let rules: Vec<Value> = rules.collect();
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let metadata = without_nulls(json!({"name": name, "namespace": namespace}));
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": install.namespace}],
        }),
    ]
}

type Rule<'a> = Vec<(&'static str, &'a Value)>;

fn fields(rule: &Value) -> Rule<'_> {
    let lists =
        RULE_LISTS.into_iter().map(|key| (key, &rule[key])).filter(|(_, list)| !items(list).is_empty());
    [("verbs", &rule["verbs"])].into_iter().chain(lists).collect()
}

/// The bytes that upstream hashes for a role's name.
fn as_go_writes(permission: &Value, rules: Option<&[Rule<'_>]>) -> String {
    let written = |rule: &Rule<'_>| {
        format!(
            "{{{}}}",
            Vec::from_iter(rule.iter().map(|(key, list)| format!("\"{key}\":{list}"))).join(",")
        )
    };
    let rules = rules.map_or("null".to_owned(), |rules| {
        format!("[{}]", Vec::from_iter(rules.iter().map(written)).join(","))
    });
    let account = Value::from(text(&permission["serviceAccountName"]));
    let json = format!("{{\"serviceAccountName\":{account},\"rules\":{rules}}}\n");
    ['<', '>', '&']
        .into_iter()
        .fold(json, |json, mark| json.replace(mark, &format!("\\u{:04x}", u32::from(mark))))
}

fn base36(big_endian: &[u8]) -> String {
    let (mut number, mut digits) = (big_endian.to_vec(), Vec::new());
    while number.iter().any(|byte| *byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let part = remainder * 256 + u32::from(*byte);
            (*byte, remainder) = ((part / 36) as u8, part % 36);
        }
        digits.extend(char::from_digit(remainder, 36));
    }
    digits.iter().rev().collect()
}
