//! Builds a kustomization: in this process as far as that goes, and through kustomize for the rest.

use std::path::{Path, PathBuf};

use drover_generator::shown;
use drover_manifest::{Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest};
use rayon::prelude::*;
use serde_json::Value;

use crate::expand::Deferred;
use crate::generators::{Generator, Surroundings, Values};
use crate::isolation::Isolation;
use crate::kustomization::{Entry, Kustomization, Need, Survey, Target};
use crate::kustomize::audit::{self, Plugin};
use crate::object::{self, Object, pass_as_kustomize_would};
use crate::pair::Memory;
use crate::sites::{self, Claim};
use crate::{Consumer, Identity, Origin, Renderer};

pub(crate) struct Walk<'a, C: Consumer> {
    pub renderer: &'a Renderer,
    pub consumer: &'a C,
    /// The kustomizations whose generators asked for this build.
    pub within: Vec<PathBuf>,
    pub expands: bool,
    /// Whether objects come out in kustomize's order, and not as they were read.
    pub sorts: bool,
    /// What another render of nearly the same repository shares with this one.
    pub memory: Option<&'a dyn Memory<C::Kept>>,
}

/// All that has come of some part of the input.
pub(crate) struct Built<T> {
    pub objects: Vec<Object<T>>,
    pub diagnostics: Diagnostics,
    pub claims: Vec<Claim>,
    pub deferred: Deferred,
    /// A generator turned out to be one of kustomize's own.
    pub needs_kustomize: bool,
    pub isolation: Isolation,
}

impl<T> Default for Built<T> {
    fn default() -> Self {
        let (objects, diagnostics, claims, deferred, isolation) = Default::default();
        Self { objects, diagnostics, claims, deferred, needs_kustomize: false, isolation }
    }
}

impl<T> Built<T> {
    pub fn failed(diagnostic: Diagnostic) -> Self {
        Self { diagnostics: diagnostic.into(), ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.diagnostics.extend(other.diagnostics);
        self.claims.extend(other.claims);
        self.deferred.absorb(other.deferred);
        self.needs_kustomize |= other.needs_kustomize;
        self.isolation.absorb(other.isolation);
    }

    /// Works on each item, on every core, and joins the results in the items' order.
    pub fn of_each<I: Sync>(items: &[I], work: impl Fn(&I, &mut Self) + Sync) -> Self
    where
        T: Send,
    {
        let fold = |mut built, item| {
            work(item, &mut built);
            built
        };
        items.par_iter().fold(Self::default, fold).collect::<Vec<_>>().into_iter().collect()
    }
}

impl<T> FromIterator<Self> for Built<T> {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.absorb(part));
        whole
    }
}

impl<'a> Walk<'a, Values> {
    /// A build whose objects are the input of another.
    pub fn inner(renderer: &'a Renderer, within: &[PathBuf]) -> Self {
        Self {
            renderer,
            consumer: &Values,
            within: within.to_vec(),
            expands: false,
            sorts: false,
            memory: None,
        }
    }
}

impl<'a, C: Consumer> Walk<'a, C> {
    pub fn new(renderer: &'a Renderer, consumer: &'a C) -> Self {
        Self {
            renderer,
            consumer,
            within: Vec::new(),
            expands: renderer.options.expand,
            sorts: true,
            memory: None,
        }
    }

    /// The last step of a build, which sees all of it.
    pub fn finish(&self, mut built: Built<C::Kept>) -> Built<C::Kept> {
        let expanded = self.expand(std::mem::take(&mut built.deferred));
        built.absorb(expanded);
        for (fault, origins) in object::duplicates(&built.objects) {
            built.isolation.note_clash(origins, &self.renderer.files);
            built.diagnostics.push(fault);
        }
        built
    }

    pub fn kustomization(&self, directory: &Path) -> Built<C::Kept> {
        let (loaded, diagnostics) = Survey::of(self.renderer, directory).complete();
        self.loaded(loaded.as_ref(), diagnostics)
    }

    /// `diagnostics` has the faults that were found while it was loaded.
    pub fn loaded(&self, root: Option<&Kustomization>, diagnostics: Diagnostics) -> Built<C::Kept> {
        let is_sound = diagnostics.error_count() == 0;
        let mut whole = Built { diagnostics, ..Built::default() };
        let Some(root) = root else { return whole };
        let mut built = self.build(root, is_sound);
        if built.needs_kustomize {
            built = self.delegate(root, is_sound);
        } else if root.need == Need::Nothing && self.sorts {
            built.objects.par_sort_by_cached_key(|object| object.identity.rank());
        }
        whole.absorb(built);
        whole
    }

    /// kustomize is run only on what `is_sound`: an entry that was refused is missing here, but not to it.
    fn build(&self, kustomization: &Kustomization, is_sound: bool) -> Built<C::Kept> {
        if kustomization.need > Need::Nothing {
            return self.delegate(kustomization, is_sound);
        }
        let mut whole = Built::of_each(&kustomization.resources, |entry, whole| match &entry.target {
            Target::Base(base) => whole.absorb(self.build(base, is_sound)),
            _ => {
                let mut built = Built::default();
                for manifest in self.resources_in(kustomization, entry, &mut built.diagnostics) {
                    self.add_written(manifest, true, &mut built);
                }
                if let Target::File(path) = &entry.target {
                    built.isolate_if_site(path, &self.renderer.files);
                }
                whole.absorb(built);
            }
        });
        whole.absorb(Built::of_each(&kustomization.generators, |entry, whole| {
            let file = if let Target::File(path) = &entry.target { Some(path) } else { None };
            let recall = |(memory, file): (&dyn Memory<C::Kept>, &PathBuf)| {
                memory.recall(&kustomization.directory, &self.renderer.files.read(file).ok()?)
            };
            if let Some(built) = self.memory.zip(file).and_then(recall) {
                return whole.absorb(built);
            }
            let mut built = Built::default();
            let manifests = self.objects_in(kustomization, entry, &mut built.diagnostics);
            let text = self.text_of_sites(&manifests).filter(|_| file.is_some());
            for manifest in manifests {
                match audit::plugin(&manifest, true) {
                    Ok(Plugin::Ours(generator)) => {
                        self.generate(generator, manifest, &kustomization.directory, &mut built)
                    }
                    Ok(Plugin::BuiltIn) => built.needs_kustomize = true,
                    Err(finding) => built.diagnostics.push(manifest.diagnose(finding)),
                }
            }
            if let Some(path) = file {
                built.isolate(path);
            }
            self.remember(&kustomization.directory, text, &built);
            whole.absorb(built);
        }));
        whole
    }

    /// The objects of a file under `resources`.
    pub fn resources_in(
        &self,
        kustomization: &Kustomization,
        entry: &Entry,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Manifest> {
        let objects = self.objects_in(kustomization, entry, diagnostics);
        diagnostics.extend(objects.iter().filter_map(|object| Some(object.diagnose(misplaced(object)?))));
        objects
    }

    /// The objects of an entry that is a file, or is inline.
    pub fn objects_in(
        &self,
        kustomization: &Kustomization,
        entry: &Entry,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Manifest> {
        let documents = match &entry.target {
            Target::Inline(documents) => documents.clone(),
            Target::File(path) => match self.renderer.files.parse(path, Dialect::Kustomize) {
                Ok(parsed) => {
                    if parsed.documents.is_empty() && parsed.diagnostics.error_count() == 0 {
                        let finding = Finding::warning(
                            entry.field.clone(),
                            format!("{} has nothing in it", shown(path)),
                        );
                        diagnostics.push(
                            kustomization
                                .manifest
                                .diagnose(finding.help("a sync would delete whatever it used to give")),
                        );
                    }
                    diagnostics.extend(parsed.diagnostics);
                    parsed.documents
                }
                Err(error) => {
                    diagnostics.push(
                        kustomization
                            .manifest
                            .diagnose(Finding::error(entry.field.clone(), error.to_string())),
                    );
                    Vec::new()
                }
            },
            Target::Base(_) | Target::Remote => Vec::new(),
        };
        let documents = documents
            .into_iter()
            .filter(|document| document.value().as_object().is_none_or(|fields| !fields.is_empty()));
        let mut objects: Vec<_> = documents.flat_map(|document| document.into_objects(diagnostics)).collect();
        objects.retain(|object| {
            let is_named = !Identity::of(object.value()).name.is_empty();
            let finding = || {
                Finding::error(
                    FieldPath::of(&["metadata", "name"]),
                    "kustomize needs every object to have a `metadata.name`",
                )
            };
            diagnostics.extend((!is_named).then(|| object.diagnose(finding())));
            is_named
        });
        objects
    }

    /// Runs a generator whose relative paths start at `directory`.
    pub fn generate(
        &self,
        generator: Generator,
        manifest: Manifest,
        directory: &Path,
        built: &mut Built<C::Kept>,
    ) {
        let manifest = manifest.relayed();
        let origin = Origin::of(&manifest);
        for mut object in self.run(generator, &manifest, directory, built) {
            if pass_as_kustomize_would(&mut object, None) {
                self.add(object, &origin, built);
            }
        }
    }

    pub fn run<T>(
        &self,
        generator: Generator,
        manifest: &Manifest,
        directory: &Path,
        built: &mut Built<T>,
    ) -> Vec<Value> {
        // Only a PolicyGenerator builds other kustomizations.
        let own =
            (generator == Generator::Policies).then(|| self.renderer.files.resolve(directory).ok()).flatten();
        let within: Vec<_> = self.within.iter().cloned().chain(own).collect();
        let mut diagnostics = Diagnostics::default();
        let objects = Surroundings { renderer: self.renderer, directory, within: &within }.generate(
            generator,
            manifest,
            &mut diagnostics,
        );
        let is_whole = diagnostics.error_count() == 0;
        built.diagnostics.extend(diagnostics);
        if generator == Generator::SiteConfig {
            sites::examine(manifest, &mut built.claims, &mut built.diagnostics);
        }
        if is_whole { objects } else { Vec::new() }
    }

    /// Adds an object that is written out in a file.
    pub fn add_written(&self, manifest: Manifest, is_kustomized: bool, built: &mut Built<C::Kept>) {
        let mut object = manifest.value().clone();
        if is_kustomized && !pass_as_kustomize_would(&mut object, Some(&manifest)) {
            return;
        }
        let origin = Origin::of(&manifest);
        if drover_cluster_instance::is_cluster_instance(&manifest) {
            sites::examine(&manifest, &mut built.claims, &mut built.diagnostics);
            if self.expands {
                return built.deferred.instances.push(manifest);
            }
        }
        if manifest.kind() != "ClusterInstance" && manifest.kind().eq_ignore_ascii_case("ClusterInstance") {
            let finding = Finding::warning(FieldPath::of(&["kind"]), "there is no such kind")
                .help("write `ClusterInstance`");
            built.diagnostics.push(manifest.diagnose(finding));
        }
        self.consumer.inspect(&manifest, &mut built.diagnostics);
        if self.expands {
            built.deferred.note(manifest);
        }
        self.add(object, &origin, built);
    }

    pub fn add(&self, object: Value, origin: &Origin, built: &mut Built<C::Kept>) {
        let identity = Identity::of(&object);
        let kept = self.consumer.take(object, origin, &mut built.diagnostics);
        built.objects.push(Object { identity, origin: origin.clone(), kept });
    }
}

fn misplaced(resource: &Manifest) -> Option<Finding> {
    Generator::of(resource)?;
    let finding =
        Finding::warning(FieldPath::of(&["kind"]), "it is under `resources`, so it is printed as it is");
    Some(finding.help("list its file under `generators`"))
}
