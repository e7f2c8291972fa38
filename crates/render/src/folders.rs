//! Finds the two folders of the ztp-site-generate image: from a flag, or from the repository's `.drover.yaml`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use drover_generator::{Files, Folder, ReadError, shown};
use drover_image::Reference;
use drover_manifest::{Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Severity, printable, schema};
use drover_toolchain::Toolchain;
use parking_lot::Mutex;
use serde_json::json;

use crate::{Options, block_on, fault, parent};

const SETTINGS: &str = ".drover.yaml";

/// The format of the settings file.
const VERSION: u64 = 1;

/// Where the image keeps both folders.
const IN_IMAGE: &str = "/home/ztp";

pub(crate) const BOTH: [Folder; 2] = [Folder::SourceCrs, Folder::ExtraManifests];

/// What one place names, in the order of [`BOTH`].
type Pair = [Option<Arc<Named>>; 2];

pub(crate) struct Folders {
    flags: Pair,
    /// The settings above the path being rendered, for bases that are not beneath any of their own.
    start: Option<Pair>,
    beside_plugin: Pair,
    /// The settings in each resolved directory that has been looked in.
    nearest: Mutex<HashMap<PathBuf, Result<Option<Pair>, Diagnostics>>>,
}

struct Named {
    source: Source,
    /// An image is pulled only when something needs it.
    directory: OnceLock<Result<PathBuf, Diagnostic>>,
}

enum Source {
    Directory(PathBuf),
    Image(Reference),
}

impl Folders {
    /// `path` is what is being rendered, if anything is.
    pub fn new(path: Option<&Path>, options: &Options, files: &Files) -> Result<Self, Diagnostics> {
        let flag = |text: &Option<String>| {
            text.as_ref()
                .map(|text| Source::parse(text, Path::new("")).map(Named::new))
                .transpose()
                .map_err(Diagnostic::error)
        };
        let flags = [flag(&options.source_crs)?, flag(&options.extra_manifests)?];
        let mut folders =
            Self { flags, start: None, beside_plugin: Pair::default(), nearest: Mutex::default() };
        if let Some(path) = path {
            folders.start = folders.settings_for(if path.is_dir() { path } else { parent(path) }, files)?;
        }
        Ok(folders)
    }

    /// Takes the folders in `directory` in place of any that are named.
    pub fn prefer_those_in(&mut self, directory: &Path) {
        for (flag, found) in self.flags.iter_mut().zip(those_in(directory)) {
            *flag = found.or(flag.take());
        }
    }

    /// Takes the folders that upstream's image keeps beside its plugins, where none is named.
    pub fn fall_back_on(&mut self, plugin_directory: &Path) {
        self.beside_plugin = those_in(plugin_directory);
    }

    /// The folder for a generator that runs in `directory`.
    pub fn get(
        &self,
        folder: Folder,
        directory: Option<&Path>,
        files: &Files,
    ) -> Result<Option<PathBuf>, Diagnostics> {
        let index = usize::from(folder == Folder::ExtraManifests);
        let named =
            self.named(directory, files)?[index].clone().or_else(|| self.beside_plugin[index].clone());
        let Some(named) = named else {
            // The image's extra manifests are a copy of this part of its source-crs.
            let whole = if folder == Folder::ExtraManifests {
                self.get(Folder::SourceCrs, directory, files)?
            } else {
                None
            };
            return Ok(whole.map(|whole| whole.join(folder.to_string())).filter(|part| part.is_dir()));
        };
        Ok(Some(named.directory.get_or_init(|| named.open(folder, files)).clone()?))
    }

    /// The directories of the folders that are named for `directory`, where finding them takes no pull.
    pub fn at_hand(&self, directory: Option<&Path>, files: &Files) -> [Option<PathBuf>; 2] {
        self.named(directory, files).unwrap_or_default().map(|named| {
            let named = named?;
            match &named.source {
                Source::Directory(directory) => directory.canonicalize().ok(),
                Source::Image(_) => named.directory.get()?.clone().ok(),
            }
        })
    }

    /// The extra manifests for `directory`, if something has already needed the folder that they are in.
    pub fn opened_extra_manifests(&self, directory: &Path, files: &Files) -> Option<PathBuf> {
        let [source_crs, extra] = self.named(Some(directory), files).ok()?;
        extra.or(source_crs)?.directory.get()?;
        self.get(Folder::ExtraManifests, Some(directory), files).ok()?
    }

    /// Whether extra manifests have been named for `directory` in their own right, and are not these.
    pub fn names_other_extra_manifests(&self, directory: &Path, own: &Path, files: &Files) -> bool {
        let [_, named] = self.named(Some(directory), files).unwrap_or_default();
        named.is_some() && self.at_hand(Some(directory), files)[1] != own.canonicalize().ok()
    }

    fn named(&self, directory: Option<&Path>, files: &Files) -> Result<Pair, Diagnostics> {
        let own = directory.map(|directory| self.settings_for(directory, files)).transpose()?.flatten();
        let [source_crs, extra] = own.or_else(|| self.start.clone()).unwrap_or_default();
        let [source_flag, extra_flag] = self.flags.clone();
        Ok([source_flag.or(source_crs), extra_flag.or(extra)])
    }

    /// The nearest settings at or above `directory`, inside the fence.
    fn settings_for(&self, directory: &Path, files: &Files) -> Result<Option<Pair>, Diagnostics> {
        let Ok(real) = files.resolve(directory) else { return Ok(None) };
        let mut known = self.nearest.lock();
        for each in real.ancestors().take_while(|each| files.root().is_none_or(|root| each.starts_with(root)))
        {
            if let Some(found) =
                known.entry(each.to_owned()).or_insert_with(|| read_settings(&near(each), files)).clone()?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

fn those_in(directory: &Path) -> Pair {
    BOTH.map(|folder| {
        Some(directory.join(folder.to_string()))
            .filter(|path| path.is_dir())
            .map(|path| Named::new(Source::Directory(path)))
    })
}

impl Named {
    fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, directory: OnceLock::new() })
    }

    /// A folder that is plainly not the one meant would leave every site short, with nothing to show it.
    fn open(&self, folder: Folder, files: &Files) -> Result<PathBuf, Diagnostic> {
        let directory = match &self.source {
            Source::Directory(directory) => directory.clone(),
            Source::Image(reference) => pull(reference)?.join(folder.to_string()),
        };
        let entries = files.allow(&directory).and_then(|()| files.list(&directory)).map_err(fault)?;
        let refuse = |cause, help| {
            Err(Diagnostic::error(format!("the {folder} folder {} {cause}", shown(&directory))).help(help))
        };
        if entries.iter().all(|entry| entry.name.starts_with('.')) {
            return refuse("is empty", "if it is a submodule, check it out");
        }
        if folder == Folder::ExtraManifests
            && entries.iter().any(|entry| entry.is_directory && entry.name == folder.to_string())
        {
            return refuse("has another inside it", "name the inner one");
        }
        Ok(directory)
    }
}

impl Source {
    /// A mistyped directory must not be looked for on the internet, so an image needs its registry or its transport.
    fn parse(text: &str, base: &Path) -> Result<Self, String> {
        if base.join(text).is_dir() {
            return Ok(Self::Directory(base.join(text)));
        }
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let has_registry =
            !rest.is_empty() && !first.starts_with('.') && (first.contains('.') || first == "localhost");
        if !has_registry && !first.contains(':') {
            return Err(format!(
                "{} is neither a directory nor an image with its registry's name",
                printable(text)
            ));
        }
        let reference: Reference = text.parse().map_err(|error| fault(error).message)?;
        Ok(Self::Image(reference.relative_to(base)))
    }

    /// What a repository names must be in the repository.
    fn fenced(self, files: &Files) -> Result<Self, String> {
        let path = match &self {
            Self::Directory(directory) => Some(directory.as_path()),
            Self::Image(reference) => reference.path(),
        };
        path.map(|path| files.resolve(path)).transpose().map_err(|error| error.to_string())?;
        Ok(self)
    }
}

fn pull(reference: &Reference) -> Result<PathBuf, Diagnostic> {
    let toolchain = Toolchain::from_env().map_err(fault)?;
    let cache = toolchain
        .cache()
        .ok_or_else(|| Diagnostic::error("there is nowhere to keep the image").help("set DROVER_CACHE"))?;
    block_on(async || {
        drover_image::cached_directory(reference, IN_IMAGE, &cache.join("images")).await.map_err(fault)
    })
}

/// `None` if the directory has no settings file.
fn read_settings(directory: &Path, files: &Files) -> Result<Option<Pair>, Diagnostics> {
    let mut parsed = match files.parse(&directory.join(SETTINGS), Dialect::Kubectl) {
        Err(ReadError::Missing(_)) => return Ok(None),
        read => read.map_err(fault)?,
    };
    let Some(settings) = parsed.documents.first() else {
        return if parsed.diagnostics.error_count() == 0 {
            Ok(Some(Pair::default()))
        } else {
            Err(parsed.diagnostics)
        };
    };
    let text = json!({"type": "string"});
    let fields = json!({"version": {"type": "integer"}, "sourceCrs": text, "extraManifests": text});
    let mut findings = schema::check(
        settings.value(),
        &json!({"type": "object", "properties": fields}),
        &FieldPath::default(),
    );
    let pair = ["sourceCrs", "extraManifests"].map(|key| {
        let source =
            Source::parse(settings.value()[key].as_str()?, directory).and_then(|source| source.fenced(files));
        source
            .map(Named::new)
            .map_err(|cause| findings.push(Finding::error(FieldPath::of(&[key]), cause)))
            .ok()
    });
    if settings.value()["version"].as_u64().is_some_and(|version| version > VERSION) {
        findings = vec![Finding::error(FieldPath::of(&["version"]), "this file is for a later drover")];
    }
    // A misspelt key would otherwise show only as a folder that nobody has named.
    for mut finding in findings {
        finding.message = finding.message.replace(" is ignored", "");
        finding.severity = Severity::Error;
        parsed.diagnostics.push(settings.diagnose(finding));
    }
    if parsed.diagnostics.error_count() == 0 { Ok(Some(pair)) } else { Err(parsed.diagnostics) }
}

/// An absolute path as it is reached from the working directory, if it is inside that.
fn near(path: &Path) -> PathBuf {
    std::env::current_dir()
        .ok()
        .and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)))
        .unwrap_or_else(|| path.to_owned())
}
