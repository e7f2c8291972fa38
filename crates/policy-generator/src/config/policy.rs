//! A policy and its manifests, with `policyDefaults` applied.

use std::collections::BTreeMap;

use drover_manifest::{FieldPath, Finding, printable};
use serde_json::Value;

use super::fields::{Fields, Placed};
use super::options::{Options, dependencies};
use super::placement::Placement;

/// `NAMESPACE.NAME` becomes a label's value on the hub.
const LONGEST_QUALIFIED_NAME: usize = 63;

/// What `policyDefaults` and a policy can both set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub options: Options,
    pub categories: Vec<String>,
    pub controls: Vec<String>,
    pub standards: Vec<String>,
    pub description: String,
    pub annotations: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub configuration_annotations: BTreeMap<String, String>,
    pub hub_service_account: Option<String>,
    pub dependencies: Option<Vec<Value>>,
    pub sets: Vec<Placed>,
    pub placement: Placement,
    pub copy_metadata: bool,
    pub consolidate: bool,
    pub order_manifests: bool,
    pub disabled: bool,
    pub inform_gatekeeper: bool,
    pub inform_kyverno: bool,
    pub generate_placement: bool,
    pub generate_placement_in_set: bool,
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub name: Placed,
    pub at: FieldPath,
    pub settings: Settings,
    pub entries: Vec<Entry>,
}

/// An item of a policy's `manifests`.
#[derive(Debug)]
pub(crate) struct Entry {
    pub at: FieldPath,
    pub path: Placed,
    pub name: Option<String>,
    pub options: Options,
    pub patches: Vec<(FieldPath, Value)>,
    pub openapi: Option<Placed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Defaults,
    Policy,
}

impl Settings {
    pub(super) fn read_defaults(fields: &Fields<'_>, namespace: &str) -> Self {
        let built_in = Self {
            options: Options::built_in(),
            categories: vec!["CM Configuration Management".to_owned()],
            controls: vec!["CM-2 Baseline Configuration".to_owned()],
            standards: vec!["NIST SP 800-53".to_owned()],
            copy_metadata: true,
            consolidate: true,
            inform_gatekeeper: true,
            inform_kyverno: true,
            generate_placement: true,
            ..Self::default()
        };
        built_in.overlaid(fields, namespace, Level::Defaults)
    }

    fn overlaid(&self, fields: &Fields<'_>, namespace: &str, level: Level) -> Self {
        // Upstream understands `yes` and `no` in these only among the defaults.
        let off_by_default =
            |key| if level == Level::Defaults { fields.loose_flag(key) } else { fields.flag(key) };
        let texts = |key, inherited: &Vec<_>| fields.texts(key).unwrap_or_else(|| inherited.clone());
        let map = |key, inherited: &BTreeMap<_, _>| fields.text_map(key).unwrap_or_else(|| inherited.clone());
        let order_manifests = flag_or_cleared(fields, "orderManifests").unwrap_or(self.order_manifests);
        let settings = Self {
            options: self.options.overlaid(fields, namespace, off_by_default("ignorePending")),
            categories: texts("categories", &self.categories),
            controls: texts("controls", &self.controls),
            standards: texts("standards", &self.standards),
            description: fields.text("description").unwrap_or_else(|| self.description.clone()),
            annotations: map("policyAnnotations", &self.annotations),
            labels: map("policyLabels", &self.labels),
            configuration_annotations: map("configurationPolicyAnnotations", &self.configuration_annotations),
            hub_service_account: fields
                .mapping("hubTemplateOptions", |options| options.text("serviceAccountName"))
                .or_else(|| self.hub_service_account.clone()),
            dependencies: dependencies(fields, "dependencies", namespace, &self.dependencies),
            sets: fields.placed_list("policySets").unwrap_or_else(|| self.sets.clone()),
            placement: Placement::read(fields, &self.placement),
            copy_metadata: fields.flag("copyPolicyMetadata").unwrap_or(self.copy_metadata),
            consolidate: fields.flag("consolidateManifests").unwrap_or(self.consolidate && !order_manifests),
            order_manifests,
            disabled: off_by_default("disabled").unwrap_or(self.disabled),
            inform_gatekeeper: fields.flag("informGatekeeperPolicies").unwrap_or(self.inform_gatekeeper),
            inform_kyverno: fields.flag("informKyvernoPolicies").unwrap_or(self.inform_kyverno),
            generate_placement: fields.flag("generatePolicyPlacement").unwrap_or(self.generate_placement),
            generate_placement_in_set: off_by_default("generatePlacementWhenInSet")
                .unwrap_or(self.generate_placement_in_set),
        };
        if order_manifests && settings.consolidate && fields.has("consolidateManifests") {
            let message = "`orderManifests` cannot order manifests that `consolidateManifests` joins";
            let finding = Finding::error(fields.at.key("consolidateManifests"), message);
            fields.add(finding.help("set one of them to false"));
        }
        if fields.has("orderManifests") || fields.has("extraDependencies") {
            settings.check_order(&settings.options, fields);
        }
        settings
    }

    fn check_order(&self, options: &Options, fields: &Fields<'_>) {
        if self.order_manifests && !options.extra_dependencies().is_empty() {
            let key = if fields.has("extraDependencies") { "extraDependencies" } else { "orderManifests" };
            let message = "`extraDependencies` cannot be used with `orderManifests`, which writes its own";
            fields.add(Finding::error(fields.at.key(key), message).help("keep one of them"));
        }
    }

    pub fn dependencies(&self) -> &[Value] {
        self.dependencies.as_deref().unwrap_or_default()
    }
}

/// A boolean whose key with no value means false.
fn flag_or_cleared(fields: &Fields<'_>, key: &'static str) -> Option<bool> {
    fields.loose_flag(key).or(fields.has(key).then_some(false))
}

impl Policy {
    pub(super) fn read(fields: &Fields<'_>, defaults: &Settings, namespace: &str) -> Self {
        let name = fields.required_name();
        let qualified = format!("{namespace}.{}", name.text);
        if qualified.len() > LONGEST_QUALIFIED_NAME {
            let message = format!(
                "`{}` has {} characters, and the limit is {LONGEST_QUALIFIED_NAME}",
                printable(&qualified),
                qualified.len()
            );
            fields.add(Finding::error(name.at.clone(), message).help("shorten the name or the namespace"));
        }
        let settings = defaults.overlaid(fields, namespace, Level::Policy);
        settings.options.check_intervals(fields);
        let entries = fields.required_list("manifests", |entry| Entry::read(entry, &settings, namespace));
        Self { name, at: fields.at.clone(), settings, entries }
    }
}

impl Entry {
    fn read(fields: &Fields<'_>, policy: &Settings, namespace: &str) -> Self {
        let options = policy.options.overlaid(fields, namespace, flag_or_cleared(fields, "ignorePending"));
        options.check_intervals(fields);
        if fields.has("extraDependencies") {
            policy.check_order(&options, fields);
        }
        for key in options.conflicts(&policy.options).filter(|_| policy.consolidate) {
            let message = format!("`{key}` differs from the policy's, whose manifests are consolidated");
            let help = "set it on the policy, or give the policy `consolidateManifests: false`";
            fields.add(Finding::error(fields.at.key(key), message).help(help));
        }
        // Upstream's reference lists it here, but its program refuses it.
        if fields.has("hubTemplateOptions") {
            fields.skip("hubTemplateOptions");
            let message = "a manifest cannot have `hubTemplateOptions`";
            fields.add(
                Finding::error(fields.at.key("hubTemplateOptions"), message).help("set it on the policy"),
            );
        }
        Self {
            at: fields.at.clone(),
            path: fields.required("path"),
            name: fields.text("name"),
            options,
            patches: fields.open_mappings("patches"),
            openapi: fields.mapping("openapi", |openapi| openapi.placed("path")),
        }
    }
}
