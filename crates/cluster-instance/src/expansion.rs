//! Runs each level's templates, and filters and orders what they generate.

use std::collections::{BTreeMap, BTreeSet};

use drover_manifest::{Diagnostics, FieldPath, Finding, nearest, printable};
use serde_json::Value;

use crate::built_in::{self, Builder};
use crate::site::{Level, Site, entries, items, levels, text};
use crate::templates::Templates;
use crate::{ConfigMaps, metadata};

/// The `apiVersion` and `kind` of each object that a level's templates generate, whether or not it is kept.
type Kinds = BTreeSet<(String, String)>;

pub(crate) fn objects(site: &Site, config_map: ConfigMaps, diagnostics: &mut Diagnostics) -> Vec<Value> {
    let mut expansion = Expansion {
        site,
        config_map,
        sources: BTreeMap::new(),
        objects: Vec::new(),
        findings: Vec::new(),
        diagnostics: Diagnostics::default(),
    };
    let owner = metadata::owner(site, &mut expansion.findings);
    let levels = levels(&site.spec);
    let Some(cluster) = levels.first() else { return Vec::new() };
    let kinds: Vec<_> = levels.iter().map(|level| expansion.level(level, cluster, &owner)).collect();
    let is_sound =
        expansion.diagnostics.error_count() == 0 && !expansion.findings.iter().any(Finding::is_error);
    if is_sound {
        let all: Kinds = kinds.iter().flatten().cloned().collect();
        for (level, own) in levels.iter().zip(&kinds) {
            expansion.findings.extend(unmatched(level, if level.is_node() { own } else { &all }));
        }
        if expansion.sources.values().all(|source| matches!(source, Source::BuiltIn(_))) {
            expansion.findings.extend(built_in::unread_fields(site, &all));
        }
    }
    diagnostics.extend(expansion.diagnostics);
    let mut reported = BTreeSet::new();
    let findings = expansion.findings.into_iter().filter(|finding| reported.insert(finding.to_string()));
    diagnostics.extend(findings.map(|finding| site.instance.diagnose(finding)));
    expansion.objects.sort_by_cached_key(|object| (metadata::wave(object), text(&object["kind"]).to_owned()));
    if is_sound { expansion.objects } else { Vec::new() }
}

enum Source {
    ConfigMap(Templates),
    BuiltIn(&'static built_in::Set),
    Missing,
}

struct Expansion<'a> {
    site: &'a Site<'a>,
    config_map: ConfigMaps<'a>,
    sources: BTreeMap<(&'a str, &'a str), Source>,
    objects: Vec<Value>,
    /// About the ClusterInstance.
    findings: Vec<Finding>,
    /// About its ConfigMaps.
    diagnostics: Diagnostics,
}

impl<'a> Expansion<'a> {
    fn level(&mut self, level: &Level<'a>, cluster: &Level, owner: &str) -> Kinds {
        let mut kinds = Kinds::new();
        for (index, reference) in items(&level.fields["templateRefs"]).iter().enumerate() {
            let at = level.at.key("templateRefs").index(index).key("name");
            for mut object in self.generate(level, reference, &at) {
                kinds.insert(kind_of(&object));
                if !is_left_out(&object, level) && !is_left_out(&object, cluster) {
                    metadata::complete(&mut object, &[level, cluster], owner, &mut self.findings);
                    self.keep(object, &at);
                }
            }
        }
        kinds
    }

    fn generate(&mut self, level: &Level, reference: &'a Value, at: &FieldPath) -> Vec<Value> {
        let (namespace, name) = (text(&reference["namespace"]), text(&reference["name"]));
        let source = self.sources.entry((namespace, name)).or_insert_with(|| {
            match ((self.config_map)(namespace, name), built_in::find(name)) {
                (Some(found), _) => Source::ConfigMap(Templates::parse(found, &mut self.diagnostics)),
                (None, Some(set)) => Source::BuiltIn(set),
                (None, None) => {
                    self.findings.push(missing(namespace, name, at));
                    Source::Missing
                }
            }
        });
        match source {
            Source::ConfigMap(templates) => {
                let cluster = format!("cluster {}", printable(self.site.cluster_name()));
                let host = printable(text(&level.fields["hostName"]));
                let subject = if level.is_node() { format!("node {host} of {cluster}") } else { cluster };
                templates.render(&self.site.template_data(level), &subject, &mut self.diagnostics)
            }
            Source::BuiltIn(set) => Builder::run(set, self.site, level, at, &mut self.findings),
            Source::Missing => Vec::new(),
        }
    }

    /// The operator applies every copy of an object in turn, so the one that is applied last is what stays.
    fn keep(&mut self, object: Value, at: &FieldPath) {
        let title = printable(&format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"])));
        if metadata::wave(&object).is_none() {
            let message = format!("the sync wave of {title} is not a whole number");
            let help = format!("correct its annotation `{}`", metadata::wave_key());
            self.findings.push(Finding::error(at.clone(), message).help(help));
        }
        let Some(earlier) = self.objects.iter_mut().find(|earlier| identity(earlier) == identity(&object))
        else {
            return self.objects.push(object);
        };
        if *earlier != object {
            let message =
                format!("{title} is generated twice, and the copy that is applied last replaces the other");
            let help = "give each node its own name, and take each kind from one template";
            self.findings.push(Finding::warning(at.clone(), message).help(help));
        }
        if metadata::wave(&object) >= metadata::wave(earlier) {
            *earlier = object;
        }
    }
}

fn identity(object: &Value) -> [&Value; 4] {
    [&object["kind"], &object["metadata"]["name"], &object["metadata"]["namespace"], &object["apiVersion"]]
}

fn kind_of(object: &Value) -> (String, String) {
    (text(&object["apiVersion"]).to_owned(), text(&object["kind"]).to_owned())
}

fn is_left_out(object: &Value, level: &Level) -> bool {
    items(&level.fields["suppressedManifests"]).contains(&object["kind"])
        || items(&level.fields["pruneManifests"]).iter().any(|pruned| kind_of(pruned) == kind_of(object))
}

fn missing(namespace: &str, name: &str, at: &FieldPath) -> Finding {
    let message =
        format!("there is no ConfigMap `{}` in the namespace `{}`", printable(name), printable(namespace));
    let help = match nearest(name, built_in::names()) {
        Some(near) => format!("add that ConfigMap of templates to the input, or use the built-in `{near}`"),
        None => "add that ConfigMap of templates to the input, with that namespace".to_owned(),
    };
    Finding::error(at.clone(), message).help(help)
}

/// Warnings for the settings of a level that name a kind which is not generated, and so do nothing.
fn unmatched(level: &Level, kinds: &Kinds) -> Vec<Finding> {
    let mut named: Vec<(FieldPath, &str, Option<&str>)> = Vec::new();
    for (extras, _) in metadata::EXTRAS {
        named.extend(
            entries(&level.fields[extras]).map(|(kind, _)| (level.at.key(extras).key(kind), &**kind, None)),
        );
    }
    for field in ["suppressedManifests", "pruneManifests"] {
        named.extend(items(&level.fields[field]).iter().enumerate().map(|(index, item)| {
            (
                level.at.key(field).index(index),
                text(item.get("kind").unwrap_or(item)),
                item["apiVersion"].as_str(),
            )
        }));
    }
    let judge = |(at, kind, version): (FieldPath, &str, Option<&str>)| {
        let versions: Vec<_> =
            kinds.iter().filter(|(_, known)| known == kind).map(|(version, _)| &**version).collect();
        let names: BTreeSet<_> = kinds.iter().map(|(_, kind)| kind.as_str()).collect();
        let help = match (versions.first(), nearest(kind, names.iter().copied())) {
            (Some(_), _) if version.is_none_or(|version| versions.contains(&version)) => return None,
            (Some(right), _) => format!("its `apiVersion` is `{}`", printable(right)),
            (None, Some(near)) => format!("did you mean `{}`?", printable(near)),
            (None, None) => format!("the kinds here are {}", printable(&Vec::from_iter(names).join(", "))),
        };
        let message = format!("`{at}` matches no generated object, so it does nothing");
        Some(Finding::warning(at, message).help(help))
    };
    named.into_iter().filter_map(judge).collect()
}
