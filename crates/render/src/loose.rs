//! Files that no kustomization lists.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use drover_generator::Folder;
use drover_manifest::{Diagnostics, Dialect, Manifest, has_manifest_extension, limits, read_documents};

use rayon::prelude::*;

use crate::generators::{GENERATORS, Generator};
use crate::kustomization::{self, Survey, Target};
use crate::walk::{Built, Walk};
use crate::{Consumer, Renderer, fault, parent};

pub(crate) const STDIN: &str = "-";

/// The `workload` folder of the extra manifests is known by this file, which has gaps that a SiteConfig fills.
const WORKLOAD_TEMPLATE: &str = "03-workload-partitioning.yaml";

/// What is in a directory, at any depth.
#[derive(Default)]
pub(crate) struct Contents {
    /// Directories that have a kustomization.
    pub kustomizations: Vec<PathBuf>,
    /// Manifests that are in none of those, and not in a reference folder.
    pub files: Vec<PathBuf>,
    pub diagnostics: Diagnostics,
    seen: HashSet<PathBuf>,
}

impl Contents {
    /// Hidden entries are skipped. The search goes on below a kustomization only if `finds_nested`.
    pub fn of(directory: &Path, renderer: &Renderer, finds_nested: bool) -> Self {
        let files = &renderer.files;
        let mut contents = Self::default();
        let mut pending = vec![(directory.to_owned(), false)];
        while let Some((directory, mut is_governed)) = pending.pop() {
            let listed = files
                .resolve(&directory)
                .and_then(|real| Ok((contents.seen.insert(real), files.list(&directory)?)));
            let Ok((true, entries)) = listed.map_err(|error| contents.diagnostics.push(fault(error))) else {
                continue;
            };
            if !kustomization::files_in(&directory).is_empty() {
                contents.kustomizations.push(directory.clone());
                is_governed = true;
            }
            let visible =
                entries.iter().filter(|entry| !entry.name.starts_with('.') && (finds_nested || !is_governed));
            let (directories, plain): (Vec<_>, Vec<_>) = visible.partition(|entry| entry.is_directory);
            contents.files.extend(
                plain
                    .iter()
                    .filter(|file| !is_governed && has_manifest_extension(file.name.as_ref()))
                    .map(|file| directory.join(&file.name)),
            );
            let named = renderer.folders.at_hand(Some(&directory), files);
            let is_reference = |name: &str| {
                let path = directory.join(name);
                name == Folder::SourceCrs.to_string()
                    || (name == "workload" && path.join(WORKLOAD_TEMPLATE).exists())
                    || files.resolve(&path).is_ok_and(|real| named.contains(&Some(real)))
            };
            let below = directories.iter().rev().filter(|entry| !is_reference(&entry.name));
            pending.extend(below.map(|entry| (directory.join(&entry.name), is_governed)));
        }
        contents
    }
}

/// Whether a file has one of these kinds, as far as its text shows. This spares other YAML from being parsed.
pub(crate) fn mentions(bytes: &[u8], kinds: &[&str]) -> bool {
    let text =
        drover_manifest::decode("", bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned());
    let is_kind = |(at, _): (usize, &str)| {
        let value = text[at + "kind".len()..].trim_start_matches(['"', '\'', ':', ' ', '\t']);
        kinds
            .iter()
            .any(|kind| value.strip_prefix(kind).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric)))
    };
    text.match_indices("kind").any(is_kind)
}

impl<C: Consumer> Walk<'_, C> {
    pub fn directory(&self, directory: &Path) -> Built<C::Kept> {
        let Contents { kustomizations, files, diagnostics, .. } =
            Contents::of(directory, self.renderer, false);
        let mut whole = Built { diagnostics, ..Built::default() };
        whole.absorb(self.outermost(&kustomizations).into_iter().collect());
        whole.absorb(self.loose_files(&files, |_| true).into_iter().collect());
        whole
    }

    /// Builds those of these kustomizations that are not a base of another. Each is a build of its own.
    pub fn outermost(&self, directories: &[PathBuf]) -> Vec<Built<C::Kept>> {
        let surveys: Vec<_> = directories.par_iter().map(|each| Survey::of(self.renderer, each)).collect();
        let bases: HashSet<_> = surveys.iter().flat_map(Survey::bases).cloned().collect();
        let build = |survey: Survey| {
            let is_part = survey.root().is_some_and(|root| {
                bases.contains(&root.real) || (root.is_component() && directories.len() > 1)
            });
            let (root, diagnostics) = if is_part { (None, survey.into_faults()) } else { survey.complete() };
            self.loaded(root.as_ref(), diagnostics)
        };
        surveys.into_par_iter().map(build).collect()
    }

    /// What each file gives. Generators go first: an override or an extra manifest that one reads is its own.
    pub fn loose_files(
        &self,
        paths: &[PathBuf],
        is_wanted: impl Fn(&[u8]) -> bool + Sync,
    ) -> Vec<Built<C::Kept>> {
        let files = &self.renderer.files;
        let kinds = GENERATORS.map(|(.., kind)| kind);
        let (generators, rest): (Vec<_>, Vec<_>) =
            paths.par_iter().partition(|path| files.peek(path).is_ok_and(|bytes| mentions(&bytes, &kinds)));
        let mut built: Vec<_> = generators.par_iter().map(|path| self.file(path, parent(path))).collect();
        let consumed = files.read_so_far();
        let is_left = |path: &&&PathBuf| {
            !files.resolve(path).is_ok_and(|real| consumed.contains_key(&real))
                && files.peek(path).ok().is_none_or(|bytes| is_wanted(&bytes))
        };
        built.par_extend(rest.par_iter().filter(is_left).map(|path| self.file(path, parent(path))));
        built
    }

    /// A generator's paths start at the kustomization that lists it, so one above is looked for.
    pub fn lone_file(&self, path: &Path) -> Built<C::Kept> {
        let files = &self.renderer.files;
        let lists_it = |directory: &PathBuf| {
            let survey = Survey::of(self.renderer, directory);
            let is_it = |listed: &PathBuf| files.resolve(listed).ok() == files.resolve(path).ok();
            survey.root().is_some_and(|root| {
                root.generators
                    .iter()
                    .any(|entry| matches!(&entry.target, Target::File(listed) if is_it(listed)))
            })
        };
        let is_generator =
            files.peek(path).is_ok_and(|bytes| mentions(&bytes, &GENERATORS.map(|(.., kind)| kind)));
        let levels =
            files.resolve(path).ok().filter(|_| is_generator).map_or(0, |real| real.ancestors().count() - 1);
        let step_up = |below: &PathBuf| {
            Some(if below.file_name().is_some() && !below.is_symlink() {
                parent(below).to_owned()
            } else {
                below.join("..")
            })
        };
        let above = std::iter::successors(Some(parent(path).to_owned()), step_up).take(levels);
        let owner = above
            .take_while(|directory| files.resolve(directory).is_ok())
            .filter(|each| !kustomization::files_in(each).is_empty())
            .find(lists_it);
        self.file(path, owner.as_deref().unwrap_or(parent(path)))
    }

    pub fn standard_input(&self) -> Built<C::Kept> {
        let mut bytes = Vec::new();
        match std::io::stdin().take(limits::FILE_BYTES + 1).read_to_end(&mut bytes) {
            Ok(size) if size as u64 > limits::FILE_BYTES => {
                Built::failed(fault(drover_generator::ReadError::TooLarge("<stdin>".into())))
            }
            Ok(_) => self.bytes("<stdin>", &bytes, Path::new(".")),
            Err(error) => Built::failed(fault(error)),
        }
    }

    fn file(&self, path: &Path, directory: &Path) -> Built<C::Kept> {
        match self.renderer.files.peek(path) {
            Ok(bytes) => {
                let mut built = self.bytes(&drover_generator::shown(path), &bytes, directory);
                built.isolate_if_site(path, &self.renderer.files);
                built
            }
            Err(error) => Built::failed(fault(error)),
        }
    }

    /// Plain objects would go to kubectl and generators to kustomize, so each is read by that one's rules.
    pub fn bytes(&self, name: &str, bytes: &[u8], directory: &Path) -> Built<C::Kept> {
        let read = |dialect, diagnostics: &mut Diagnostics| -> Vec<Manifest> {
            let documents = read_documents(name, bytes, dialect, diagnostics);
            documents.into_iter().flat_map(|document| document.into_objects(diagnostics)).collect()
        };
        if let Some(built) = self.memory.and_then(|memory| memory.recall(directory, bytes)) {
            return built;
        }
        let mut built = Built::default();
        let objects = read(Dialect::Kubectl, &mut built.diagnostics);
        let text = self.text_of_sites(&objects);
        let has_generators = objects.iter().any(|object| Generator::of(object).is_some());
        for object in objects.into_iter().filter(|object| Generator::of(object).is_none()) {
            match Generator::near_miss(&object) {
                Some(finding) => built.diagnostics.push(object.diagnose(finding)),
                None => self.add_written(object, false, &mut built),
            }
        }
        for object in
            if has_generators { read(Dialect::Kustomize, &mut Diagnostics::default()) } else { Vec::new() }
        {
            if let Some(generator) = Generator::of(&object) {
                self.generate(generator, object, directory, &mut built);
            }
        }
        self.remember(directory, text, &built);
        built
    }
}
