//! `crTemplates`: users' own versions of the standard objects.

use std::sync::Arc;

use drover_generator::{Parsed, shown};
use drover_manifest::{Dialect, FieldPath, Finding, Manifest, printable};
use serde_json::Value;

use crate::go_view::{Placeholders, Unresolved};
use crate::model::{Site, Texts};
use crate::objects::{INSPECT, Kind, SYNC_WAVE, Subject};
use crate::{Job, cluster_field};

/// Every override that one SiteConfig names.
pub(crate) struct Overrides(Vec<Override>);

struct Override {
    /// The site, cluster or node that names it.
    level: FieldPath,
    kind: String,
    file: String,
    /// The file, or why it cannot be read.
    parsed: Result<Arc<Parsed>, String>,
    fate: Fate,
}

enum Fate {
    /// No object of its kind has come its way.
    Untried,
    /// It names an object that is not one of those it was tried on, each of which is listed.
    Unmatched { named: String, candidates: Vec<String> },
    /// It was applied, or its fault was reported.
    Settled,
}

impl Overrides {
    pub fn load(site: &Site, job: &mut Job<'_>) -> Self {
        let mut levels = vec![(FieldPath::of(&["spec"]), &site.spec.cr_templates)];
        for (index, cluster) in site.spec.clusters.iter().enumerate() {
            levels.push((cluster_field(index), &cluster.cr_templates));
            let nodes = cluster.nodes.iter().enumerate().filter(|(_, node)| node.cr_templates.is_some());
            levels.extend(
                nodes.map(|(node, each)| (cluster_field(index).key("nodes").index(node), &each.cr_templates)),
            );
        }
        let mut overrides = Vec::new();
        for (level, templates) in levels {
            for (kind, file) in templates.iter().flat_map(Texts::iter) {
                let path = job.context.directory.join(file);
                let parsed = job
                    .context
                    .files
                    .parse_shared(&path, Dialect::Kustomize)
                    .map_err(|error| error.to_string());
                overrides.push(Override {
                    level: level.clone(),
                    kind: kind.clone(),
                    file: shown(&path),
                    parsed,
                    fate: Fate::Untried,
                });
            }
        }
        Self(overrides)
    }

    pub fn find(&self, level: &FieldPath, kind: Kind) -> Option<usize> {
        self.0.iter().position(|each| each.kind == kind.name() && each.level == *level)
    }

    /// The object that replaces `standard`, unless the override is faulty or is for another of that kind.
    pub fn apply(
        &mut self,
        index: usize,
        standard: &Value,
        subject: Subject<'_>,
        job: &mut Job<'_>,
    ) -> Option<Value> {
        let entry = &mut self.0[index];
        let earlier = std::mem::replace(&mut entry.fate, Fate::Settled);
        let parsed = entry
            .parsed
            .as_ref()
            .map_err(|cause| job.error(&entry.field(), format!("the override {cause}")))
            .ok()?
            .clone();
        let template = entry.template(&parsed, job)?;
        let mut findings = Vec::new();
        let mut object = template.value().clone();
        fill(&mut object, &FieldPath::default(), &Placeholders::of(subject), &mut findings);
        let is_match =
            ["name", "namespace"].iter().all(|key| object["metadata"][key] == standard["metadata"][key]);
        if is_match {
            reconcile(&mut object, template, standard, &mut findings);
        } else if !matches!(earlier, Fate::Settled) {
            let mut candidates =
                if let Fate::Unmatched { candidates, .. } = earlier { candidates } else { Vec::new() };
            candidates.push(identity(standard));
            entry.fate = Fate::Unmatched { named: identity(&object), candidates };
        }
        job.diagnostics.extend(findings.into_iter().map(|finding| in_override(template, finding)));
        is_match.then_some(object)
    }

    pub fn report_unused(self, job: &mut Job<'_>) {
        for entry in self.0.iter().filter(|entry| Kind::names(|_| true).contains(&entry.kind.as_str())) {
            let Override { file, kind, .. } = entry;
            match &entry.fate {
                Fate::Settled => {}
                Fate::Untried => {
                    let message = format!(
                        "{file} is not used, since every {kind} is left out or has a nearer override"
                    );
                    job.report(Finding::warning(entry.field(), message));
                }
                Fate::Unmatched { named, candidates } => {
                    let message = format!(
                        "{file} overrides nothing: it is for the {kind} {named}, and here there is only {}",
                        candidates.join(", ")
                    );
                    let help = "correct its name and namespace; without its override, a host in service may be reinstalled";
                    job.report(Finding::error(entry.field(), message).help(help));
                }
            }
        }
    }
}

impl Override {
    fn field(&self) -> FieldPath {
        self.level.key("crTemplates").key(&self.kind)
    }

    fn template<'p>(&self, parsed: &'p Parsed, job: &mut Job<'_>) -> Option<&'p Manifest> {
        if !job.pass_on(parsed.diagnostics.iter()) {
            return None;
        }
        if let Some(second) = parsed.documents.get(1) {
            let finding =
                Finding::warning(FieldPath::of(&["kind"]), "only the first document of an override is used");
            job.diagnostics.push(in_override(second, finding.help("give each override a file of its own")));
        }
        let template = parsed.documents.first().filter(|first| first.kind() == self.kind);
        if template.is_none() {
            job.error(&self.field(), format!("{} does not start with a {}", self.file, self.kind));
        }
        template
    }
}

/// An override's name is a placeholder, and says nothing.
fn in_override(template: &Manifest, finding: Finding) -> drover_manifest::Diagnostic {
    let message = format!("{} override: {}", printable(template.kind()), finding.message);
    let mut diagnostic = template.diagnose(finding);
    diagnostic.message = message;
    diagnostic
}

fn identity(object: &Value) -> String {
    let metadata = &object["metadata"];
    let parts = [metadata["namespace"].as_str(), metadata["name"].as_str().or(Some("(no name)"))];
    printable(&parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
}

fn placeholder(value: &Value) -> Option<&str> {
    let text = value.as_str().filter(|text| text.starts_with("{{") && text.ends_with("}}"))?;
    Some(text.trim_matches(['{', ' ', '}']))
}

/// Replaces each field whose whole value is a placeholder, and removes it if that has no value.
fn fill(value: &mut Value, at: &FieldPath, values: &Placeholders, findings: &mut Vec<Finding>) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            let at = at.key(key);
            let Some(path) = placeholder(field) else {
                fill(field, &at, values, findings);
                return true;
            };
            let found = values.get(path).map_err(|cause| findings.push(unresolved(at, cause)));
            found.ok().flatten().map(|found| *field = found).is_some()
        }),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .for_each(|(index, item)| fill(item, &at.index(index), values, findings)),
        Value::String(text)
            if text.contains("{{")
                && [".Site.", ".Cluster.", ".Node."].iter().any(|root| text.contains(root)) =>
        {
            let finding = Finding::warning(at.clone(), "this placeholder is left as it is");
            findings.push(
                finding
                    .help("one is filled in only where it is the whole value of a field, and not in a list"),
            );
        }
        _ => {}
    }
}

fn unresolved(at: FieldPath, cause: Unresolved) -> Finding {
    match cause {
        Unresolved::Malformed => Finding::error(at, "this is not a placeholder")
            .help("write one such as `{{ .Site.BaseDomain }}`, `{{ .Cluster.ClusterName }}` or `{{ .Node.HostName }}`"),
        Unresolved::NoNode => Finding::warning(at, "this field is left out, since its object belongs to no node"),
        Unresolved::Unknown(name, meant) => {
            let mut finding = Finding::warning(at, format!("this field is left out, since a site has no `{name}` there"));
            finding.help = meant.map(|meant| format!("did you mean `{meant}`?"));
            finding
        }
    }
}

/// Checks an override against the object that it replaces, and drops from it what upstream drops.
fn reconcile(object: &mut Value, template: &Manifest, standard: &Value, findings: &mut Vec<Finding>) {
    let (at, written) = (FieldPath::of(&["metadata", "annotations"]), &template.value()["metadata"]);
    let (wave, usual) =
        (&object["metadata"]["annotations"][SYNC_WAVE], &standard["metadata"]["annotations"][SYNC_WAVE]);
    if wave.is_null() {
        let finding = Finding::error(at.clone(), "it has no sync-wave annotation");
        findings.push(finding.help(format!("add `{SYNC_WAVE}: {usual}`")));
    } else if wave != usual {
        let message =
            format!("its sync-wave is {}, where release 4.17 has {usual}", printable(&wave.to_string()));
        findings.push(
            Finding::warning(at.key(SYNC_WAVE), message)
                .help("it is kept, but upstream's generator refuses it"),
        );
    }
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    if template.kind() == "BareMetalHost" && written["annotations"][INSPECT] == "disabled" {
        metadata
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
            .map(|annotations| annotations.remove(INSPECT));
        let finding = Finding::warning(
            at.key(INSPECT),
            "this annotation is dropped, as upstream drops it, so the host is inspected",
        );
        findings.push(
            finding.help("write `{{ .Node.IronicInspect }}` here, and `ironicInspect: disabled` on the node"),
        );
    }
    if template.kind() == "ManagedCluster" && written["labels"].is_object() {
        metadata.remove("labels");
        let finding = Finding::warning(
            FieldPath::of(&["metadata", "labels"]),
            "these labels are dropped, as upstream drops them",
        );
        findings.push(
            finding.help("write `labels: \"{{ .Cluster.ClusterLabels }}\"`, and put them in `clusterLabels`"),
        );
    }
}
