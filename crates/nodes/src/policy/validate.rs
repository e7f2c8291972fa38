//! What the API server would refuse in a MachineConfiguration, and what would surprise its author.

use std::collections::BTreeSet;

use drover_api::machine_configuration::{
    Action, ActionKind, LONGEST_UNIT_NAME, MOST_ACTIONS, MOST_ENTRIES, MachineConfiguration, NAME, UNIT_TYPES,
};
use drover_manifest::{FieldPath, Finding, printable};
use kube::ResourceExt;

/// The fields of upstream's spec.
const FIELDS: [&str; 12] = [
    "bootImageSkewEnforcement",
    "failedRevisionLimit",
    "forceRedeploymentReason",
    "irreconcilableValidationOverrides",
    "logLevel",
    "managedBootImages",
    "managementState",
    "nodeDisruptionPolicy",
    "observedConfig",
    "operatorLogLevel",
    "succeededRevisionLimit",
    "unsupportedConfigOverrides",
];

/// Those that drover does not act on, though their authors expect something to happen.
const MISSED: [&str; 2] = ["irreconcilableValidationOverrides", "managedBootImages"];

/// Every fault in a MachineConfiguration.
pub fn validate(configuration: &MachineConfiguration) -> Vec<Finding> {
    let (spec, mut findings) = (FieldPath::of(&["spec"]), Vec::new());
    if configuration.name_any() != NAME {
        let field = FieldPath::of(&["metadata", "name"]);
        findings.push(Finding::warning(field, format!("only the one named `{NAME}` counts")));
    }
    for field in configuration.spec.others.keys().map(String::as_str) {
        if MISSED.contains(&field) {
            findings
                .push(Finding::warning(spec.key(field), format!("`{field}` is stored, but not acted on")));
        } else if !FIELDS.contains(&field) {
            findings.push(Finding::unknown_field(&spec, field, FIELDS));
        }
    }
    let Some(policy) = &configuration.spec.node_disruption_policy else { return findings };
    let at = spec.key("nodeDisruptionPolicy");
    let files: Vec<_> = policy.files.iter().map(|entry| (&entry.path, &entry.actions)).collect();
    let units: Vec<_> = policy.units.iter().map(|entry| (&entry.name, &entry.actions)).collect();
    for (list, key, entries) in [("files", "path", files), ("units", "name", units)] {
        findings.extend(excess(&at.key(list), entries.len(), MOST_ENTRIES));
        let mut seen = BTreeSet::new();
        for (index, (name, actions)) in entries.into_iter().enumerate() {
            let entry = at.key(list).index(index);
            if !seen.insert(name) {
                findings
                    .push(Finding::error(entry.key(key), format!("`{}` is listed twice", printable(name))));
            }
            if list == "units" {
                findings.extend(unit_fault(entry.key(key), name));
            } else if !name.starts_with('/') || name.contains('*') {
                let help = "give an absolute path; a directory covers all that is beneath it";
                findings.push(Finding::warning(entry.key(key), "this covers no file").help(help));
            }
            findings.extend(action_faults(&entry.key("actions"), actions));
        }
    }
    let keys = policy.sshkey.iter();
    findings.extend(keys.flat_map(|entry| action_faults(&at.key("sshkey").key("actions"), &entry.actions)));
    findings
}

fn action_faults(at: &FieldPath, actions: &[Action]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(excess(at, actions.len(), MOST_ACTIONS));
    for (index, action) in actions.iter().enumerate() {
        let at = at.index(index);
        if actions.len() > 1 && matches!(action.kind, ActionKind::Reboot | ActionKind::None) {
            findings.push(Finding::error(at.key("type"), format!("{:?} must stand alone", action.kind)));
        }
        let pairs = [
            (ActionKind::Reload, "reload", &action.reload),
            (ActionKind::Restart, "restart", &action.restart),
        ];
        for (kind, field, service) in pairs {
            findings.extend(match (action.kind == kind, service) {
                (true, Some(service)) => unit_fault(at.key(field).key("serviceName"), &service.service_name),
                (true, None) => {
                    Some(Finding::error(at.key("type"), format!("a {kind:?} needs `{field}.serviceName`")))
                }
                (false, Some(_)) => {
                    Some(Finding::error(at.key(field), format!("only a {kind:?} may have `{field}`")))
                }
                (false, None) => None,
            });
        }
    }
    findings
}

fn excess(at: &FieldPath, count: usize, most: usize) -> Option<Finding> {
    (count > most)
        .then(|| Finding::error(at.clone(), format!("`{at}` has {count} items, and may have {most}")))
}

fn unit_fault(at: FieldPath, name: &str) -> Option<Finding> {
    let fault = || Finding::error(at, format!("`{}` is not a unit's name", printable(name)));
    (!is_unit_name(name)).then(|| fault().help("give the full name, such as chronyd.service"))
}

pub(super) fn is_unit_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || br":._@\-".contains(&byte);
    name.len() <= LONGEST_UNIT_NAME
        && name.bytes().all(is_allowed)
        && name.rsplit_once('.').is_some_and(|(stem, kind)| !stem.is_empty() && UNIT_TYPES.contains(&kind))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn faults(spec: Value) -> Vec<String> {
        let configuration =
            serde_json::from_value(json!({"metadata": {"name": NAME}, "spec": spec})).unwrap();
        validate(&configuration).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_fault_of_a_policy_is_named_once() {
        let file = |actions: Value| json!({"files": [{"path": "/a", "actions": actions}]});
        let restart = |name: &str| file(json!([{"type": "Restart", "restart": {"serviceName": name}}]));
        let entry = json!({"path": "/a", "actions": []});
        for (policy, expected) in [
            (file(json!([{"type": "Drain"}, {"type": "None"}])), "None must stand alone"),
            (file(json!([{"type": "Reload"}])), "needs `reload.serviceName`"),
            (file(json!([{"type": "Drain", "reload": {"serviceName": "a.service"}}])), "only a Reload"),
            (file(json!(vec![json!({"type": "Drain"}); 11])), "may have 10"),
            (restart("chronyd"), "not a unit's name"),
            (restart("a b.service"), "not a unit's name"),
            (json!({"files": [entry, entry]}), "listed twice"),
            (json!({"files": [{"path": "/etc/*.conf", "actions": []}]}), "covers no file"),
            (json!({"units": [{"name": ".service", "actions": []}]}), "not a unit's name"),
        ] {
            let found = faults(json!({"nodeDisruptionPolicy": policy}));
            assert!(matches!(&found[..], [only] if only.contains(expected)), "{policy}: {found:?}");
        }
        assert_eq!(
            faults(json!({"nodeDisruptionPolicy": restart("getty@tty1.service"), "logLevel": "Normal"})),
            [""; 0]
        );
        assert_eq!(faults(json!({"nodeDisruptionPolicies": {}})).len(), 1);
    }
}
