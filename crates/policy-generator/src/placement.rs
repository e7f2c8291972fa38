//! Writes the placements of policies and policy sets, and shares them where upstream does.

mod binding;
pub(crate) mod selector;

use std::collections::{BTreeMap, HashMap, HashSet};

use drover_generator::Context;
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Map, Value, json};

use self::binding::Subject;
use crate::config::{Choice, Config, Placed, Placement, Policy, PolicySet, Target};
use crate::paths::{Reach, locate};
use crate::report::Report;
use crate::{numbered, sources, text_at};

/// All of one generator's placements are of one kind.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Placement,
    Rule,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Placement => "Placement",
            Self::Rule => "PlacementRule",
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::Placement => "cluster.open-cluster-management.io",
            Self::Rule => "apps.open-cluster-management.io",
        }
    }

    fn object(self, name: &str, namespace: &str, selector: &Value) -> Value {
        let (version, spec) = match self {
            Self::Rule => ("v1", json!({ "clusterSelector": selector })),
            Self::Placement => {
                // A cluster keeps its policies while the hub cannot reach it.
                let tolerations = ["unavailable", "unreachable"]
                    .map(|taint| json!({ "key": format!("{}/{taint}", self.group()), "operator": "Exists" }));
                let predicate = json!({ "requiredClusterSelector": { "labelSelector": selector } });
                ("v1beta1", json!({ "predicates": [predicate], "tolerations": tolerations }))
            }
        };
        json!({
            "apiVersion": format!("{}/{version}", self.group()),
            "kind": self.name(),
            "metadata": { "name": name, "namespace": namespace },
            "spec": spec,
        })
    }
}

struct Placer<'a> {
    config: &'a Config,
    context: &'a Context<'a>,
    kind: Kind,
    /// Whether a removed field is used, so that the rules are those of the last release that had it.
    is_legacy: bool,
    objects: Vec<Value>,
    /// Each placement's place in `objects`, and whether it is from a file.
    by_name: HashMap<String, (usize, bool)>,
    /// The name and the selector of the latest placement that was generated for each sharing key.
    generated: HashMap<Option<Map<String, Value>>, (String, Value)>,
}

/// The placements, then their bindings.
pub(crate) fn build(config: &Config, context: &Context<'_>, report: &mut Report<'_>) -> Vec<Value> {
    let policies = config.policies.iter().map(|policy| &policy.settings.placement);
    let own: Vec<_> = policies.chain(config.sets.iter().map(|set| &set.placement)).collect();
    let all = || own.iter().copied().chain([&config.policy_placement, &config.set_placement]);
    // As upstream, a file must exist even if nothing uses it.
    for choice in all().filter_map(|placement| placement.choice.as_ref()) {
        if let Target::Path(path) = &choice.target {
            locate(path, Reach::Repository, context, report);
        }
    }
    let Some(kind) = common_kind(&own, report) else { return Vec::new() };
    let mut placer = Placer {
        config,
        context,
        kind,
        is_legacy: all().any(|placement| placement.has_removed_field),
        objects: Vec::new(),
        by_name: HashMap::new(),
        generated: HashMap::new(),
    };

    let mut wanted = Vec::new();
    for policy in config.policies.iter().filter(|policy| is_placed(policy, config, report)) {
        wanted.push((Subject { is_set: false, name: &policy.name }, &policy.settings.placement));
    }
    for set in config.sets.iter().filter(|set| set.generate_placement) {
        check_reach(set, config, report);
        wanted.push((Subject { is_set: true, name: &set.name }, &set.placement));
    }
    // A name that is missing or repeated has been reported, and would only cause more faults here.
    let mut seen = HashSet::new();
    wanted.retain(|(subject, _)| {
        !subject.name.text.is_empty() && seen.insert((subject.is_set, &subject.name.text))
    });

    let mut subjects: BTreeMap<String, Vec<Subject<'_>>> = BTreeMap::new();
    for (subject, placement) in wanted {
        if let Some(name) = placer.place(&subject, placement, report) {
            subjects.entry(name).or_default().push(subject);
        }
    }
    placer.objects.extend(binding::build(&subjects, kind, config, report));
    placer.objects
}

fn common_kind(placements: &[&Placement], report: &mut Report<'_>) -> Option<Kind> {
    let choices = placements.iter().filter_map(|placement| placement.choice.as_ref());
    let (rules, others): (Vec<&Choice>, Vec<_>) = choices.partition(|choice| choice.is_rule());
    let Some(other) = others.first().filter(|_| !rules.is_empty()) else {
        return Some(if rules.is_empty() { Kind::Placement } else { Kind::Rule });
    };
    for rule in rules {
        let message =
            format!("`{}` asks for a PlacementRule, but `{}` asks for a Placement", rule.key, other.at);
        report.add(Finding::error(rule.at.clone(), message).help("use one kind in a generator"));
    }
    None
}

/// Whether a policy is bound by itself, and not only through its sets.
fn is_placed(policy: &Policy, config: &Config, report: &mut Report<'_>) -> bool {
    let settings = &policy.settings;
    if settings.generate_placement_in_set || !settings.generate_placement {
        return settings.generate_placement_in_set;
    }
    let Some(set) = config.sets.iter().find(|set| set.policies.contains(&policy.name.text)) else {
        return true;
    };
    let is_own = |choice: &&Choice| choice.at == policy.at.key("placement").key(choice.key);
    if let Some(choice) = settings.placement.choice.as_ref().filter(is_own) {
        let message =
            format!("this is ignored, because the policy is in the set `{}`", printable(&set.name.text));
        let help = "give the policy `generatePlacementWhenInSet: true`, or move this to the set";
        report.add(Finding::warning(choice.at.clone(), message).help(help));
    }
    false
}

/// Sets once took their placement from `policyDefaults`. One that still expects to now picks every cluster.
fn check_reach(set: &PolicySet, config: &Config, report: &mut Report<'_>) {
    let is_unset = set.placement.choice.is_none() && set.placement.empty_selectors.is_empty();
    if is_unset && config.policy_placement.choice.is_some() {
        let message = "this policy set picks every cluster: `policyDefaults.placement` is only for policies";
        report.add(Finding::warning(set.name.at.clone(), message).help("set `policySetDefaults.placement`"));
    }
}

impl Placer<'_> {
    /// The name of the subject's placement, which is written if it is new.
    fn place(
        &mut self,
        subject: &Subject<'_>,
        placement: &Placement,
        report: &mut Report<'_>,
    ) -> Option<String> {
        match placement.choice.as_ref().map(|choice| &choice.target) {
            Some(Target::Name(name)) => Some(name.clone()),
            Some(Target::Path(path)) => self.copy(path, report),
            Some(Target::Selector(written)) => Some(self.generate(subject, placement, Some(written), report)),
            None => Some(self.generate(subject, placement, None, report)),
        }
    }

    fn generate(
        &mut self,
        subject: &Subject<'_>,
        placement: &Placement,
        written: Option<&Map<String, Value>>,
        report: &mut Report<'_>,
    ) -> String {
        // The old releases compared this one field, whichever held the selector.
        let compared = if self.is_legacy { "clusterSelectors" } else { "labelSelector" };
        let key = written.filter(|_| placement.choice.as_ref().is_some_and(|choice| choice.key == compared));
        let key = key.cloned().or_else(|| placement.empty_selectors.contains(&compared).then(Map::new));
        let selector = match written.or(key.as_ref().filter(|_| !self.is_legacy)) {
            Some(written) => selector::to_label_selector(written),
            None => json!({ "matchExpressions": [] }),
        };

        let set_default = self.config.set_placement.name.as_ref().filter(|_| subject.is_set);
        let default = set_default.or(self.config.policy_placement.name.as_ref());
        let (name, at) = match (&placement.name, default, self.generated.get(&key)) {
            (Some(own), ..) => (own.text.clone(), &own.at),
            (None, Some(_), Some((shared, its_selector))) => {
                if *its_selector != selector {
                    let message = format!(
                        "this shares the placement `{}`, whose selector is not its own",
                        printable(shared)
                    );
                    let help = "give it a `placement.name`, or use only `labelSelector` in this generator";
                    report.add(Finding::warning(subject.name.at.clone(), message).help(help));
                }
                return shared.clone();
            }
            (None, Some(default), None) => (numbered(&default.text, self.generated.len() + 1), &default.at),
            (None, None, _) => (format!("placement-{}", subject.name.text), &subject.name.at),
        };
        self.add(&name, self.kind.object(&name, &self.config.namespace, &selector), false, at, report);
        self.generated.insert(key, (name.clone(), selector));
        name
    }

    /// Takes the first placement in a file.
    fn copy(&mut self, path: &Placed, report: &mut Report<'_>) -> Option<String> {
        let file = locate(path, Reach::Repository, self.context, report)?;
        let objects = sources::read_file(&file, path, self.context, report)?;
        let kind = self.kind.name();
        let Some(object) = objects.into_iter().find(|object| object.value["kind"] == kind) else {
            let finding =
                Finding::error(path.at.clone(), format!("`{}` holds no {kind}", printable(&path.text)));
            report.add(
                finding.help("`placementPath` takes a Placement, and `placementRulePath` a PlacementRule"),
            );
            return None;
        };
        let namespace = &self.config.namespace;
        if !namespace.is_empty() && text_at(&object.value, "/metadata/namespace") != namespace {
            let message = format!("this must be in the policies' namespace, `{}`", printable(namespace));
            let finding = Finding::error(FieldPath::of(&["metadata", "namespace"]), message);
            object.report(finding.help("set `metadata.namespace`"), path, report);
        }
        let name = text_at(&object.value, "/metadata/name").to_owned();
        if name.is_empty() {
            let finding = Finding::error(FieldPath::of(&["metadata", "name"]), "`metadata.name` is required");
            object.report(finding, path, report);
            return None;
        }
        match self.by_name.get(&name) {
            Some((index, true)) if self.objects.get(*index) == Some(&object.value) => {}
            Some((_, true)) => {
                let message =
                    format!("this file is ignored: an earlier one has another {kind} `{}`", printable(&name));
                report.add(Finding::warning(path.at.clone(), message).help("rename one of them"));
            }
            _ => self.add(&name, object.value, true, &path.at, report),
        }
        Some(name)
    }

    fn add(&mut self, name: &str, object: Value, is_copy: bool, at: &FieldPath, report: &mut Report<'_>) {
        if self.by_name.insert(name.to_owned(), (self.objects.len(), is_copy)).is_some() {
            let message = format!("two placements would be named `{}`", printable(name));
            let help = "give one another `placement.name`, or share the first with `placementName`";
            report.add(Finding::error(at.clone(), message).help(help));
        }
        self.objects.push(object);
    }
}
