//! Reads a kustomization and all its bases.

mod fields;
mod routes;
mod survey;

use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_generator::{FileKind, ReadError, shown};
use drover_manifest::{
    Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, printable, read_documents, schema,
};
use parking_lot::Mutex;
use rayon::prelude::*;

pub(crate) use self::fields::{Need, field};
use self::routes::Routes;
pub(crate) use self::survey::Survey;
use crate::{Renderer, fault};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Levels of bases.
const DEEPEST: usize = 64;

/// Bases in one build. One that is included by two routes counts twice, so a few files could make millions.
const MOST_BASES: usize = 200_000;

pub(crate) struct Kustomization {
    pub directory: PathBuf,
    /// `directory`, resolved.
    pub real: PathBuf,
    pub manifest: Manifest,
    /// Its resources and components.
    pub resources: Vec<Entry>,
    pub generators: Vec<Entry>,
    /// Its transformers and validators.
    pub transformers: Vec<Entry>,
    pub need: Need,
}

/// One item of a list of resources or plugins.
pub(crate) struct Entry {
    pub field: FieldPath,
    pub target: Target,
}

pub(crate) enum Target {
    File(PathBuf),
    Base(Box<Kustomization>),
    /// A plugin's configuration, written in the list itself.
    Inline(Vec<Manifest>),
    Remote,
}

pub(crate) fn has_its_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

/// The kustomization files in a directory. There should be one at most.
pub(crate) fn files_in(directory: &Path) -> Vec<PathBuf> {
    FILE_NAMES
        .iter()
        .map(|name| directory.join(name))
        .filter(|file| file.symlink_metadata().is_ok())
        .collect()
}

/// Whether kustomize would fetch this, even if there is a file of that name.
pub(crate) fn is_remote(text: &str) -> bool {
    let text = text.to_lowercase();
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic())
            && part.chars().all(|each| each.is_ascii_alphanumeric() || each == '-')
    };
    ["git::", "github.com/", "github.com:", "http:", "https:"].iter().any(|start| text.starts_with(start))
        || text.split_once("://").is_some_and(|(scheme, _)| is_word(scheme))
        || text.split_once('@').is_some_and(|(user, rest)| is_word(user) && rest.contains(['/', ':']))
}

fn too_many() -> String {
    format!("bases are limited to {DEEPEST} levels, and {MOST_BASES} in all")
}

struct Loader<'a> {
    renderer: &'a Renderer,
    loaded: AtomicUsize,
    /// With these, a base is loaded only by the first route to it.
    routes: Option<&'a Mutex<Routes>>,
}

impl<'a> Loader<'a> {
    fn new(renderer: &'a Renderer, routes: Option<&'a Mutex<Routes>>) -> Self {
        Self { renderer, loaded: AtomicUsize::new(0), routes }
    }

    fn follows(&self, from: &Path, base: &Path) -> bool {
        self.routes.is_none_or(|routes| routes.lock().add(from, base))
    }

    /// What can be read of a kustomization that is known to exist. `above` has those that led to it.
    fn load(
        &self,
        directory: &Path,
        above: &[PathBuf],
        diagnostics: &mut Diagnostics,
    ) -> Option<Kustomization> {
        let (real, manifest) = self.read(directory, diagnostics)?;
        let above = [above, std::slice::from_ref(&real)].concat();
        let mut findings = Vec::new();
        let need = fields::own_need(manifest.value(), &mut findings);
        let mut list = |keys: &[&str]| {
            let mut items = Vec::new();
            for (key, value) in keys.iter().filter_map(|key| field(manifest.value(), key)) {
                let at = FieldPath::of(&[key]);
                findings.extend(schema::check(
                    value,
                    &serde_json::json!({"type": "array", "items": {"type": "string"}}),
                    &at,
                ));
                let texts = value.as_array().into_iter().flatten().enumerate();
                items.extend(texts.filter_map(|(index, item)| Some((at.index(index), item.as_str()?))));
            }
            let entry = |(field, text): (FieldPath, &str)| {
                let mut found = Diagnostics::default();
                let target = self.target(directory, &real, text, &field, &above, &mut found);
                let target =
                    target.map_err(|finding| found.extend(finding.map(|finding| manifest.diagnose(finding))));
                (target.ok().map(|target| Entry { field, target }), found)
            };
            let (entries, found): (Vec<_>, Vec<_>) = items.into_par_iter().map(entry).unzip();
            diagnostics.extend(found.into_iter().flatten());
            entries.into_iter().flatten().collect::<Vec<_>>()
        };
        let resources = list(&["resources", "bases", "components"]);
        let (generators, transformers) = (list(&["generators"]), list(&["transformers", "validators"]));
        diagnostics.extend(findings.into_iter().map(|finding| manifest.diagnose(finding)));

        let reaches_far = |entry: &Entry| match &entry.target {
            Target::Base(base) => {
                base.need == Need::Everything
                    || entry.field.last_key().is_some_and(|list| list.eq_ignore_ascii_case("generators"))
            }
            Target::Remote => true,
            Target::File(_) | Target::Inline(_) => false,
        };
        let need = if resources.iter().chain(&generators).any(reaches_far) { Need::Everything } else { need };
        Some(Kustomization {
            directory: directory.to_owned(),
            real,
            manifest,
            resources,
            generators,
            transformers,
            need,
        })
    }

    fn read(&self, directory: &Path, diagnostics: &mut Diagnostics) -> Option<(PathBuf, Manifest)> {
        let files = &self.renderer.files;
        let [file] = &files_in(directory)[..] else {
            diagnostics.push(Diagnostic::error(format!(
                "{} must have exactly one of {}",
                shown(directory),
                FILE_NAMES.join(", ")
            )));
            return None;
        };
        let read = files.resolve(directory).and_then(|real| Ok((real, files.parse(file, Dialect::Kubectl)?)));
        let (real, parsed) = read.map_err(|error| diagnostics.push(fault(error))).ok()?;
        let is_sound = parsed.diagnostics.error_count() == 0;
        diagnostics.extend(parsed.diagnostics);
        let manifest = parsed.documents.into_iter().next().filter(|_| is_sound);
        if manifest.is_none() && is_sound {
            let empty = Diagnostic::error("this kustomization is empty").in_text(&shown(file), "", 0..0);
            diagnostics.push(empty.help("if it is meant to give nothing, write `resources: []`"));
        }
        Some((real, manifest?))
    }

    /// The error is `None` if the fault is in another file, and has been added to `diagnostics`, or for a route
    /// that is not followed.
    fn target(
        &self,
        directory: &Path,
        real: &Path,
        text: &str,
        field: &FieldPath,
        above: &[PathBuf],
        diagnostics: &mut Diagnostics,
    ) -> Result<Target, Option<Finding>> {
        let (files, list) = (&self.renderer.files, field.last_key().unwrap_or_default().to_lowercase());
        let refuse = |message: String| Some(Finding::error(field.clone(), message));
        if ["generators", "transformers", "validators"].contains(&list.as_str()) && is_inline(text) {
            // If kustomize could not read it as YAML, it would go there, unchecked.
            if joined(directory, text).symlink_metadata().is_ok() {
                return Err(refuse("this is both YAML and the name of a file".into()));
            }
            let name = format!("{} ({field})", shown(&directory.join(FILE_NAMES[0])));
            return Ok(Target::Inline(read_documents(
                &name,
                text.as_bytes(),
                Dialect::Kustomize,
                diagnostics,
            )));
        }
        if is_remote(text) {
            return self
                .renderer
                .remote_fault(field, text)
                .map_or(Ok(Target::Remote), |finding| Err(Some(finding)));
        }
        let path = joined(directory, text);
        let found =
            files.resolve(&path).and_then(|found| Ok((files.kind(&found)?, found))).map_err(|error| {
                match error {
                    ReadError::Missing(_) => missing(&path, field, self.renderer),
                    other => Finding::error(field.clone(), other.to_string()),
                }
            });
        match found? {
            (Some(FileKind::Directory), _) if Path::new(text).is_absolute() => {
                Err(refuse("a base's path must be relative".into()))
            }
            (Some(FileKind::Directory), found) if above.iter().any(|earlier| earlier.starts_with(&found)) => {
                Err(refuse(format!(
                    "{} holds a kustomization that leads here, and kustomize takes that for a cycle",
                    shown(&path)
                )))
            }
            (Some(FileKind::Directory), _)
                if above.len() >= DEEPEST || self.loaded.fetch_add(1, Ordering::Relaxed) >= MOST_BASES =>
            {
                Err(refuse(too_many()))
            }
            (Some(FileKind::Directory), _) if files_in(&path).is_empty() => {
                Err(refuse(format!("the directory {} has no kustomization.yaml", shown(&path))))
            }
            (Some(FileKind::Directory), found) if !self.follows(real, &found) => Err(None),
            (Some(FileKind::Directory), found) => {
                // Messages then say `base`, and not `overlay/../base`.
                let tidy = joined(Path::new(""), &path.to_string_lossy());
                let path = if files.resolve(&tidy).is_ok_and(|same| same == found) && tidy != Path::new("") {
                    tidy
                } else {
                    path
                };
                let base = self.load(&path, above, diagnostics).ok_or(None)?;
                match (base.is_component(), list == "components") {
                    (true, false) => {
                        Err(refuse("this is a Component, so it belongs under `components`".into()))
                    }
                    (false, true) => {
                        Err(refuse("this is not a Component, so it belongs under `resources`".into()))
                    }
                    _ => Ok(Target::Base(Box::new(base))),
                }
            }
            (_, found) if !found.starts_with(real) => {
                let finding = Finding::error(
                    field.clone(),
                    format!("kustomize reads no file outside its own directory, as {} is", shown(&path)),
                );
                Err(Some(finding.help("give that file's directory a kustomization, and name the directory")))
            }
            _ => Ok(Target::File(path)),
        }
    }
}

impl Kustomization {
    pub fn is_component(&self) -> bool {
        self.manifest.kind() == "Component"
    }

    /// The kustomizations that it names itself.
    pub fn bases(&self) -> impl Iterator<Item = &Self> {
        let entries = self.resources.iter().chain(&self.generators).chain(&self.transformers);
        entries.filter_map(|entry| if let Target::Base(base) = &entry.target { Some(&**base) } else { None })
    }
}

/// Joins as kustomize does, which takes `link/..` away before it looks where the link leads.
pub(crate) fn joined(directory: &Path, text: &str) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for part in Path::new(text).components() {
        match part {
            Component::ParentDir if cleaned.file_name().is_some() => drop(cleaned.pop()),
            Component::CurDir => {}
            _ => cleaned.push(part),
        }
    }
    directory.join(cleaned)
}

/// kustomize first tries each item as YAML.
fn is_inline(text: &str) -> bool {
    text.contains(['\n', '{']) || text.contains(": ")
}

fn missing(path: &Path, field: &FieldPath, renderer: &Renderer) -> Finding {
    let mut finding = Finding::error(field.clone(), format!("{} does not exist", shown(path)));
    let siblings = renderer.files.list(crate::parent(path)).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let meant = drover_manifest::nearest(&name, siblings.iter().map(|entry| entry.name.as_str()));
    finding.help = meant.map(|meant| format!("did you mean {}?", printable(meant)));
    finding
}
