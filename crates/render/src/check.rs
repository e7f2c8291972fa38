//! Finds every fault below a directory, and keeps no objects.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use drover_manifest::{
    Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, Severity, printable, read_documents,
};
use parking_lot::RwLock;
use serde_json::Value;

use crate::generators::GENERATORS;
use crate::loose::{Contents, mentions};
use crate::walk::{Built, Walk};
use crate::{Consumer, Origin, Renderer, sites};

const MACHINE_CONFIG: &str = "MachineConfig";

/// Knows the kinds that the subsystems serve.
pub trait Validator: Sync {
    /// The kinds that it has anything to say about.
    fn kinds(&self) -> Vec<&str>;

    /// Those of them, besides MachineConfig, that it is asked about when they stand on their own.
    fn standalone_kinds(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The faults of one object.
    fn validate(&self, object: &Value) -> Vec<Finding>;
}

/// The outcome of a check.
pub struct Report {
    /// The kustomizations that were found.
    pub kustomizations: usize,
    /// The objects that they and the other files give.
    pub objects: usize,
    /// Every fault.
    pub diagnostics: Diagnostics,
}

struct Checker<'a> {
    validator: &'a dyn Validator,
    standalone: Vec<&'a str>,
    /// The embedded texts that have been looked at. Every site has the same few.
    seen: RwLock<foldhash::HashMap<Box<str>, usize>>,
    faulty: RwLock<Vec<Vec<Faulty>>>,
}

/// A MachineConfig with faults, inside another object or made by a generator.
#[derive(Clone)]
struct Faulty {
    config: Value,
    findings: Vec<Finding>,
}

/// What is wrong inside one object, and where that object is from.
type Suspects = Option<(Origin, Vec<usize>, Vec<Faulty>)>;

impl Renderer {
    /// Builds every kustomization below each path, and validates what those and the other manifests give.
    pub fn check(&self, paths: &[PathBuf], validator: &dyn Validator) -> Report {
        let checker = Checker {
            validator,
            standalone: validator.standalone_kinds(),
            seen: RwLock::default(),
            faulty: RwLock::default(),
        };
        let walk = Walk::new(self, &checker);
        let mut kinds = validator.kinds();
        kinds.extend(GENERATORS.map(|(.., kind)| kind).into_iter().chain(["ClusterInstance"]));
        let (mut whole, mut kustomizations) = (Built::default(), 0);
        for path in paths {
            if !path.is_dir() {
                whole.absorb(walk.finish(walk.path(path)));
                continue;
            }
            let contents = Contents::of(path, self, true);
            kustomizations += contents.kustomizations.len();
            whole.diagnostics.extend(contents.diagnostics);
            // Each is applied on its own, so one object in two of them is no fault.
            whole.absorb(
                walk.outermost(&contents.kustomizations)
                    .into_iter()
                    .map(|built| walk.finish(built))
                    .collect(),
            );
            let is_ours = |bytes: &[u8]| mentions(bytes, &kinds);
            let loose = walk.loose_files(&contents.files, is_ours).into_iter().map(|mut built| {
                whole.deferred.absorb(std::mem::take(&mut built.deferred));
                walk.finish(built)
            });
            let loose: Built<_> = loose.collect();
            whole.absorb(loose);
        }
        let expanded = walk.expand(std::mem::take(&mut whole.deferred));
        whole.absorb(expanded);
        let Built { objects, mut diagnostics, claims, .. } = whole;
        let count = objects.len();
        diagnostics
            .extend(checker.place(objects.into_iter().filter_map(|object| object.kept).collect(), self));
        diagnostics.extend(sites::clashes(claims));
        if count == 0 && diagnostics.iter().next().is_none() {
            diagnostics.push(Diagnostic::new(Severity::Warning, "there is nothing here to check"));
        }
        diagnostics.dedup();
        Report { kustomizations, objects: count, diagnostics }
    }
}

impl Consumer for Checker<'_> {
    type Kept = Suspects;

    fn inspect(&self, manifest: &Manifest, diagnostics: &mut Diagnostics) {
        if drover_cluster_instance::is_cluster_instance(manifest) {
            drover_cluster_instance::validate(manifest, diagnostics);
        } else if manifest.kind() != MACHINE_CONFIG {
            diagnostics.extend(
                self.validator
                    .validate(manifest.value())
                    .into_iter()
                    .map(|finding| manifest.diagnose(finding)),
            );
        }
    }

    fn take(&self, object: Value, origin: &Origin, _: &mut Diagnostics) -> Suspects {
        let texts =
            object["data"].as_object().filter(|_| object["kind"] == "ConfigMap").into_iter().flatten();
        let shared: Vec<_> = texts.filter_map(|(_, text)| self.in_text(text.as_str()?)).collect();
        let own = self.in_value(&object);
        (!shared.is_empty() || !own.is_empty()).then(|| (origin.clone(), shared, own))
    }
}

impl Checker<'_> {
    /// The index in `faulty` of what is wrong in an embedded manifest, if anything is.
    fn in_text(&self, text: &str) -> Option<usize> {
        let known = self.seen.read().get(text).copied();
        let index = known.unwrap_or_else(|| {
            let is_worth_parsing = mentions(text.as_bytes(), &[MACHINE_CONFIG]);
            let documents = read_documents(
                "",
                if is_worth_parsing { text.as_bytes() } else { b"" },
                Dialect::Kubectl,
                &mut Diagnostics::default(),
            );
            let found = documents.iter().flat_map(|document| self.in_value(document.value())).collect();
            *self.seen.write().entry(text.into()).or_insert_with(|| {
                let mut faulty = self.faulty.write();
                faulty.push(found);
                faulty.len() - 1
            })
        });
        Some(index).filter(|index| self.faulty.read().get(*index).is_some_and(|found| !found.is_empty()))
    }

    fn in_value(&self, object: &Value) -> Vec<Faulty> {
        let judge = |(at, config): (FieldPath, &Value)| {
            let mut findings = self.validator.validate(config);
            // A policy's templates are filled in on the cluster, and it may name a config only to look for it.
            let is_templated = |finding: &Finding| finding.field.find(config).to_string().contains("{{");
            if at != FieldPath::default() {
                findings.retain(|finding| !config["spec"].is_null() && !is_templated(finding));
            }
            // On its own, such a config may yet be meant for a policy.
            findings
                .iter_mut()
                .filter(|finding| is_templated(finding))
                .for_each(|finding| finding.severity = Severity::Warning);
            (!findings.is_empty()).then(|| Faulty { config: config.clone(), findings })
        };
        self.judged(object).into_iter().filter_map(judge).collect()
    }

    fn judged<'a>(&self, object: &'a Value) -> Vec<(FieldPath, &'a Value)> {
        let stands_alone = self.standalone.iter().any(|kind| object["kind"] == *kind);
        if stands_alone { vec![(FieldPath::default(), object)] } else { machine_configs(object) }
    }

    /// Reports each fault in the file where its config is written, or else at the first object that has it.
    fn place(
        &self,
        suspects: Vec<(Origin, Vec<usize>, Vec<Faulty>)>,
        renderer: &Renderer,
    ) -> Vec<Diagnostic> {
        if suspects.is_empty() {
            return Vec::new();
        }
        let mut files: Vec<PathBuf> = renderer.files.read_so_far().into_values().collect();
        files.extend(suspects.iter().filter_map(|(origin, ..)| origin.file()).map(PathBuf::from));
        files.sort();
        files.dedup();
        let documents: Vec<_> =
            files.iter().flat_map(|file| documents_with(&self.validator.kinds(), file, renderer)).collect();
        let key = |config: &Value| (config["metadata"]["name"].to_string(), config["spec"].to_string());
        let mut written = HashMap::<_, Vec<_>>::new();
        for document in &documents {
            self.judged(document.value())
                .into_iter()
                .for_each(|(at, config)| written.entry(key(config)).or_default().push((document, at)));
        }

        let (mut shared, mut diagnostics) = (std::mem::take(&mut *self.faulty.write()), Vec::new());
        for (origin, indexes, own) in suspects {
            let take = |index: &usize| shared.get_mut(*index).map(std::mem::take).unwrap_or_default();
            let first_seen_here: Vec<_> = indexes.iter().flat_map(take).collect();
            for Faulty { config, findings } in first_seen_here.into_iter().chain(own) {
                let places = written.get(&key(&config)).map_or(&[][..], Vec::as_slice);
                for finding in findings {
                    diagnostics.extend(places.iter().map(|(document, at)| {
                        let mut finding = finding.clone();
                        finding.field = at.join(&finding.field);
                        document.diagnose(finding)
                    }));
                    if places.is_empty() {
                        let name = printable(config["metadata"]["name"].as_str().unwrap_or_default());
                        let mut diagnostic = origin.diagnose(
                            finding.severity,
                            &format!(
                                "in its {} {name}, at {}: {}",
                                config["kind"].as_str().unwrap_or_default(),
                                finding.field,
                                finding.message
                            ),
                        );
                        diagnostic.help = finding.help;
                        diagnostics.push(diagnostic);
                    }
                }
            }
        }
        diagnostics
    }
}

fn documents_with(kinds: &[&str], file: &Path, renderer: &Renderer) -> Vec<Manifest> {
    let bytes = renderer.files.peek(file).ok().filter(|bytes| mentions(bytes, kinds)).unwrap_or_default();
    // A flag written `yes` is text to one dialect, so the copy in an object may match either reading.
    let read = |dialect| {
        read_documents(&drover_generator::shown(file), &bytes, dialect, &mut Diagnostics::default())
    };
    [Dialect::Kustomize, Dialect::Kubectl].into_iter().flat_map(read).collect()
}

/// Every MachineConfig in an object, the object itself included. A mere reference to one has no metadata.
fn machine_configs(object: &Value) -> Vec<(FieldPath, &Value)> {
    fn holds_one(value: &Value) -> bool {
        match value {
            Value::Object(fields) => value["kind"] == MACHINE_CONFIG || fields.values().any(holds_one),
            Value::Array(items) => items.iter().any(holds_one),
            _ => false,
        }
    }
    let mut found = Vec::new();
    if holds_one(object) {
        FieldPath::default().walk(object, &mut |at, value| {
            found.extend(
                (value["kind"] == MACHINE_CONFIG && value["metadata"].is_object())
                    .then(|| (at.clone(), value)),
            );
        });
    }
    found
}
