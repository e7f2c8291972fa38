//! Renders two versions of a repository for little more than the cost of one.
//!
//! A file of SiteConfigs gives the same objects on both sides if its text is the same, and so is everything that any
//! SiteConfig has looked at: overrides, BIOS profiles, extra manifests and the listings of their folders. If one of
//! those differs, nothing is reused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_generator::{Entry, FileKind, Files, Folder};
use drover_manifest::{Diagnostics, Manifest};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::generators::Generator;
use crate::object::Object;
use crate::walk::{Built, Walk};
use crate::{Consumer, Rendered, Renderer};

/// Sees each file of generators, with the directory that they run in.
pub(crate) trait Memory<T>: Sync {
    fn recall(&self, _directory: &Path, _text: &[u8]) -> Option<Built<T>> {
        None
    }

    fn note(&self, _directory: &Path, _text: String, _built: &Built<T>) {}
}

/// The objects of each file that is run in one directory, by its text.
type Sites<T> = HashMap<Box<[u8]>, Vec<Object<T>>>;

/// What one render has learnt that a render of another version can use.
pub struct Reusable<'a, T> {
    renderer: &'a Renderer,
    sites: Mutex<HashMap<PathBuf, Sites<T>>>,
}

/// What could be rendered of an earlier version, which may have faults.
pub struct Earlier<T> {
    /// The objects of its sound parts, and every fault.
    pub rendered: Rendered<T>,
    /// The files of sites and generators that have errors. `None` if an error is not confined to those.
    pub broken: Option<BTreeSet<String>>,
}

/// Sites by their resolved directory on the other side.
struct Recalled<T>(HashMap<PathBuf, Sites<T>>);

impl<T: Clone + Send> Memory<T> for Reusable<'_, T> {
    fn note(&self, directory: &Path, text: String, built: &Built<T>) {
        let (text, objects) = (text.into_bytes().into(), built.objects.clone());
        self.sites.lock().entry(directory.to_owned()).or_default().insert(text, objects);
    }
}

impl<T: Clone + Sync> Memory<T> for Recalled<T> {
    fn recall(&self, directory: &Path, text: &[u8]) -> Option<Built<T>> {
        let objects = self.0.get(&directory.canonicalize().ok()?)?.get(text)?.clone();
        Some(Built { objects, ..Built::default() })
    }
}

impl<C: Consumer> Walk<'_, C> {
    /// The text of a file that holds nothing but SiteConfigs, if anyone wants it.
    pub fn text_of_sites(&self, manifests: &[Manifest]) -> Option<String> {
        let are_sites = manifests.iter().all(|each| Generator::of(each) == Some(Generator::SiteConfig));
        Some(manifests.first().filter(|_| are_sites && self.memory.is_some())?.file_text().to_owned())
    }

    pub fn remember(&self, directory: &Path, text: Option<String>, built: &Built<C::Kept>) {
        if let Some((memory, text)) = self.memory.zip(text).filter(|_| built.diagnostics.error_count() == 0) {
            memory.note(directory, text, built);
        }
    }

    /// The order of a kustomization's objects is left as it was read.
    fn unsorted(self, paths: &[PathBuf]) -> Built<C::Kept> {
        let walk = Self { sorts: false, ..self };
        walk.concluded(paths.iter().map(|path| walk.path(path)).collect())
    }
}

impl Renderer {
    /// Like [`Renderer::render`], in no particular order, and keeps what a render of another version can use.
    pub fn render_reusably<C: Consumer<Kept: Clone>>(
        &self,
        paths: &[PathBuf],
        consumer: &C,
    ) -> (Rendered<C::Kept>, Reusable<'_, C::Kept>) {
        let reusable = Reusable { renderer: self, sites: Mutex::default() };
        let Built { objects, diagnostics, .. } =
            Walk { memory: Some(&reusable), ..Walk::new(self, consumer) }.unsorted(paths);
        (kept(objects, diagnostics), reusable)
    }

    /// Renders an earlier version, in which the second of `anchors` stands for the first. A site that is alike in both
    /// is not generated again, and gives what the consumer kept of the later one.
    pub fn render_earlier<C: Consumer<Kept: Clone + Sync>>(
        &self,
        paths: &[PathBuf],
        consumer: &C,
        later: Reusable<'_, C::Kept>,
        anchors: [&Path; 2],
    ) -> Earlier<C::Kept> {
        let recalled = later.for_use_by(self, anchors);
        let Built { objects, diagnostics, isolation, .. } =
            Walk { memory: Some(&recalled), ..Walk::new(self, consumer) }.unsorted(paths);
        Earlier {
            rendered: kept(objects, diagnostics),
            broken: (!isolation.has_other_errors).then_some(isolation.broken),
        }
    }
}

fn kept<T>(objects: Vec<Object<T>>, diagnostics: Diagnostics) -> Rendered<T> {
    Rendered { objects: objects.into_iter().map(|object| object.kept).collect(), diagnostics }
}

impl<T> Reusable<'_, T> {
    fn for_use_by(self, other: &Renderer, anchors: [&Path; 2]) -> Recalled<T> {
        let (own, asked) = (self.renderer, self.renderer.site_files.asked_so_far());
        let counterpart = |path: &Path, [from, to]: [&Path; 2]| {
            let [path, from] = [path, from].map(|each| std::path::absolute(Path::new(".").join(each)).ok());
            Some(to.join(path?.strip_prefix(from?).ok()?))
        };
        let agree_under = |anchors: [&Path; 2]| {
            let mut pairs = asked.iter().filter_map(|path| Some((path, counterpart(path, anchors)?)));
            pairs.all(|(path, twin)| {
                sight(&own.files, path).is_some_and(|seen| Some(seen) == sight(&other.files, &twin))
            })
        };
        if !agree_under(anchors) {
            return Recalled(HashMap::default());
        }
        let mut verdicts = HashMap::default();
        let place = |(directory, sites): (PathBuf, Sites<T>)| {
            let twin = counterpart(&directory, anchors)?;
            // A folder that no site has opened is no input, and asking for it might pull an image.
            let mut are_alike = true;
            if let Some(folder) = own.folders.opened_extra_manifests(&directory, &own.files) {
                let theirs = other.folders.get(Folder::ExtraManifests, Some(&twin), &other.files).ok()??;
                are_alike = *verdicts
                    .entry([folder, theirs])
                    .or_insert_with_key(|[own, theirs]| own == theirs || agree_under([own, theirs]));
            }
            Some((twin.canonicalize().ok().filter(|_| are_alike)?, sites))
        };
        // A loose file that a site reads is that site's, and no object in its own right.
        let twins = asked.iter().filter_map(|path| counterpart(path, anchors));
        twins.for_each(|twin| drop(other.files.read(&twin)));
        Recalled(self.sites.into_inner().into_iter().filter_map(place).collect())
    }
}

#[derive(PartialEq)]
enum Sight {
    Nothing,
    File(Vec<u8>),
    Directory(Vec<Entry>),
}

/// All that a generator can learn from a path. `None` if that is an error.
fn sight(files: &Files, path: &Path) -> Option<Sight> {
    match files.kind(path).ok()? {
        None => Some(Sight::Nothing),
        Some(FileKind::File) => files.peek(path).ok().map(Sight::File),
        Some(FileKind::Directory) => files.list(path).ok().map(Sight::Directory),
    }
}
