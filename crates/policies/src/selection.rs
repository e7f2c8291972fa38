//! Which clusters a Placement or a PlacementRule can reach by their labels. `plan` and the controller both ask here.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_kubernetes::selector::Selector;
use drover_plan::{Labels, items, labels, text};
use serde_json::{Value, json};

const SET_LABEL: &str = "cluster.open-cluster-management.io/clusterset";

/// The sets that exist without an object.
pub(crate) const BUILT_IN_SETS: [&str; 2] = ["default", "global"];

/// Clusters by their labels, so that a policy for each site is not tried on every site.
pub(crate) struct Index<'a> {
    labels: BTreeMap<&'a str, &'a Labels>,
    having: HashMap<&'a str, HashMap<&'a str, Vec<&'a str>>>,
}

impl<'a> Index<'a> {
    pub fn new(clusters: impl Iterator<Item = (&'a str, &'a Labels)>) -> Self {
        let mut index = Self { labels: clusters.collect(), having: HashMap::new() };
        for (name, labels) in &index.labels {
            for (key, value) in *labels {
                index.having.entry(key).or_default().entry(value).or_default().push(name);
            }
        }
        index
    }

    /// How many clusters pass any of these.
    pub fn count(&self, selectors: &[Selector]) -> usize {
        self.labels.values().filter(|labels| selectors.iter().any(|each| picks(each, labels))).count()
    }

    /// The clusters that pass the selector's narrowest term.
    fn candidates(&self, selector: &Value) -> Vec<&'a str> {
        let exact = labels(&selector["matchLabels"]);
        let exact = exact.iter().map(|(key, value)| (key.as_str(), vec![value.as_str()]));
        let lists = items(&selector["matchExpressions"]).iter().filter(|term| term["operator"] == "In");
        let lists = lists.map(|term| (text(&term["key"]), items(&term["values"]).iter().map(text).collect()));
        let having = exact.chain(lists).map(|(key, values)| {
            values.into_iter().filter_map(|value| self.having.get(key)?.get(value)).collect::<Vec<_>>()
        });
        match having.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => self.labels.keys().copied().collect(),
        }
    }
}

/// What the spec of a Placement or a PlacementRule asks for.
pub(crate) struct Choice<'a> {
    /// A cluster must pass one. Each is a predicate, its label selector, and that as parsed.
    terms: Vec<(&'a Value, &'a Value, Option<Selector>)>,
    /// A rule's names, which take the place of its selector.
    named: Vec<&'a str>,
    sets: Option<Vec<Selector>>,
}

impl<'a> Choice<'a> {
    /// `sets` pick the clusters that it may choose from, or else it may choose from all.
    pub fn new(spec: &'a Value, sets: Option<Vec<Selector>>) -> Self {
        let predicates = items(&spec["predicates"]).iter().map(|each| &each["requiredClusterSelector"]);
        let mut terms: Vec<_> = predicates.map(|each| (each, &each["labelSelector"])).collect();
        terms.extend(terms.is_empty().then_some((&Value::Null, &spec["clusterSelector"])));
        Self {
            terms: terms.into_iter().map(|(predicate, raw)| (predicate, raw, parse(raw))).collect(),
            named: items(&spec["clusters"]).iter().map(|each| text(&each["name"])).collect(),
            sets,
        }
    }

    pub fn is_valid(&self) -> bool {
        self.terms.iter().all(|(.., selector)| selector.is_some())
    }

    /// Its selectors, as text.
    pub fn descriptions(&self) -> Vec<String> {
        if !self.named.is_empty() {
            return vec![format!("the names {}", self.named.join(", "))];
        }
        let describe = |selector: &Selector| match selector.is_empty() {
            true => "an empty selector".to_owned(),
            false => selector.to_string(),
        };
        self.terms.iter().filter_map(|(.., selector)| selector.as_ref().map(describe)).collect()
    }

    /// The clusters that it reaches. `passes` tests a cluster against the rest of a predicate.
    pub fn among<'c>(&self, index: &Index<'c>, passes: impl Fn(&Value, &str) -> bool) -> BTreeSet<&'c str> {
        if !self.named.is_empty() {
            return self
                .named
                .iter()
                .filter_map(|name| Some(*index.labels.get_key_value(*name)?.0))
                .collect();
        }
        let mut reached = BTreeSet::new();
        for (predicate, raw, selector) in &self.terms {
            let Some(selector) = selector else { continue };
            reached.extend(index.candidates(raw).into_iter().filter(|name| {
                let is_picked =
                    |by: &Selector| index.labels.get(name).is_some_and(|labels| picks(by, labels));
                is_picked(selector)
                    && self.sets.as_ref().is_none_or(|sets| sets.iter().any(is_picked))
                    && passes(predicate, name)
            }));
        }
        reached
    }
}

/// What picks the members of a set, given its spec or null.
pub(crate) fn members(name: &str, spec: &Value) -> Vec<Selector> {
    let (own, member) = (&spec["clusterSelector"], json!({"matchLabels": {SET_LABEL: name}}));
    let raw = match name {
        _ if own["selectorType"] == "LabelSelector" => Vec::from_iter(own.get("labelSelector").cloned()),
        "global" => vec![Value::Null],
        "default" => {
            vec![member, json!({"matchExpressions": [{"key": SET_LABEL, "operator": "DoesNotExist"}]})]
        }
        _ => vec![member],
    };
    raw.iter().filter_map(parse).collect()
}

/// An absent selector is an empty one. `None` if it is not valid.
pub(crate) fn parse(selector: &Value) -> Option<Selector> {
    let selector = if selector.is_null() { json!({}) } else { selector.clone() };
    Selector::new(&serde_json::from_value(selector).ok()?).ok()
}

/// Here an empty selector picks everything.
pub(crate) fn picks(selector: &Selector, labels: &Labels) -> bool {
    selector.is_empty() || selector.picks(labels)
}
