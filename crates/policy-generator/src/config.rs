//! A PolicyGenerator's fields, checked, and with every default applied.

mod checks;
mod fields;
mod options;
mod placement;
mod policy;

use std::collections::{BTreeSet, HashSet};

use drover_manifest::{Finding, Manifest, printable};
use serde_json::json;

use self::fields::Fields;
pub(crate) use self::fields::Placed;
pub(crate) use self::options::Options;
pub(crate) use self::placement::{Choice, Placement, Target};
pub(crate) use self::policy::{Entry, Policy, Settings};
use crate::POLICY_API_VERSION;
use crate::report::Report;

#[derive(Debug)]
pub(crate) struct Config {
    pub namespace: String,
    pub binding_name: Option<Placed>,
    pub policy_placement: Placement,
    pub set_placement: Placement,
    pub policies: Vec<Policy>,
    /// Those declared, then those that only a policy names.
    pub sets: Vec<PolicySet>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PolicySet {
    pub name: Placed,
    pub description: String,
    pub policies: BTreeSet<String>,
    pub placement: Placement,
    pub generate_placement: bool,
}

impl Config {
    /// Reads all that can be read. The rest is reported, and left empty.
    pub fn read(manifest: &Manifest, report: &mut Report<'_>) -> Self {
        let (config, findings) = fields::read(manifest, Self::read_root);
        findings.into_iter().for_each(|finding| report.add(finding));
        config
    }

    fn read_root(root: &Fields<'_>) -> Self {
        root.skip("apiVersion");
        root.skip("kind");
        root.mapping("metadata", |metadata| (metadata.text("name"), metadata.text_map("annotations")));

        let (namespace, is_ordered, defaults) = root.mapping("policyDefaults", |fields| {
            let namespace = fields.required("namespace").text;
            let is_ordered = fields.loose_flag("orderPolicies").unwrap_or_default();
            let defaults = Settings::read_defaults(fields, &namespace);
            check_policy_order(is_ordered, &defaults, fields);
            (namespace, is_ordered, defaults)
        });
        let mut policies = root.required_list("policies", |fields| {
            let policy = Policy::read(fields, &defaults, &namespace);
            check_policy_order(is_ordered, &policy.settings, fields);
            policy
        });
        if is_ordered {
            chain(&mut policies, &namespace);
        }

        let built_in = PolicySet { generate_placement: true, ..PolicySet::default() };
        let set_defaults = root.mapping("policySetDefaults", |fields| built_in.overlaid(fields));
        let sets = root.list("policySets", |fields| PolicySet::read(fields, &set_defaults));
        let mut sets = sets.unwrap_or_default();
        check_unique(root, "policy", policies.iter().map(|policy| &policy.name));
        check_unique(root, "policy set", sets.iter().map(|set| &set.name));
        for policy in &policies {
            join_sets(root, policy, &mut sets, &set_defaults);
        }

        Self {
            namespace,
            binding_name: root.mapping("placementBindingDefaults", |fields| fields.name("name")),
            policy_placement: defaults.placement,
            set_placement: set_defaults.placement,
            policies,
            sets,
        }
    }
}

impl PolicySet {
    fn overlaid(&self, fields: &Fields<'_>) -> Self {
        Self {
            placement: Placement::read(fields, &self.placement),
            generate_placement: fields.flag("generatePolicySetPlacement").unwrap_or(self.generate_placement),
            ..Self::default()
        }
    }

    fn read(fields: &Fields<'_>, defaults: &Self) -> Self {
        Self {
            name: fields.required_name(),
            description: fields.text("description").unwrap_or_default(),
            policies: fields.texts("policies").into_iter().flatten().collect(),
            ..defaults.overlaid(fields)
        }
    }
}

/// Puts a policy in the sets that it names, and makes those that are not declared.
fn join_sets(root: &Fields<'_>, policy: &Policy, sets: &mut Vec<PolicySet>, defaults: &PolicySet) {
    for name in &policy.settings.sets {
        if let Some(set) = sets.iter_mut().find(|set| set.name == *name) {
            set.policies.insert(policy.name.text.clone());
            continue;
        }
        root.check_name(name);
        sets.push(PolicySet {
            name: name.clone(),
            policies: [policy.name.text.clone()].into(),
            placement: Placement { choice: defaults.placement.choice.clone(), ..Placement::default() },
            ..defaults.clone()
        });
    }
}

fn check_policy_order(is_ordered: bool, settings: &Settings, fields: &Fields<'_>) {
    if is_ordered && fields.has("dependencies") && !settings.dependencies().is_empty() {
        let message = "`dependencies` cannot be used with `orderPolicies`, which writes its own";
        fields.add(Finding::error(fields.at.key("dependencies"), message).help("keep one of them"));
    }
}

/// Makes each policy wait for the one before it.
fn chain(policies: &mut [Policy], namespace: &str) {
    let mut previous = None;
    for policy in policies {
        policy.settings.dependencies = previous.replace(vec![json!({
            "apiVersion": POLICY_API_VERSION,
            "compliance": "Compliant",
            "kind": "Policy",
            "name": policy.name.text,
            "namespace": namespace,
        })]);
    }
}

fn check_unique<'a>(root: &Fields<'_>, noun: &str, names: impl Iterator<Item = &'a Placed>) {
    let mut seen = HashSet::new();
    for name in names.filter(|name| !name.text.is_empty() && !seen.insert(&name.text)) {
        let message = format!("an earlier {noun} is also named `{}`", printable(&name.text));
        root.add(Finding::error(name.at.clone(), message).help("rename one, or join the two"));
    }
}
