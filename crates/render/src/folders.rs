//! Finds the two folders of the ztp-site-generate image: from a flag, or from the repository's `.drover.yaml`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use drover_generator::{Files, Folder, ReadError};
use drover_image::Reference;
use drover_manifest::{Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, printable, schema};
use drover_toolchain::Toolchain;
use serde_json::json;

use crate::{Options, block_on, fault, parent};

const SETTINGS: &str = ".drover.yaml";

/// The format of the settings file.
const VERSION: u64 = 1;

/// Where the image keeps both folders.
const IN_IMAGE: &str = "/home/ztp";

pub(crate) struct Folders {
    source_crs: Option<Named>,
    extra_manifests: Option<Named>,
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
    /// The settings file is looked for above `path`, if there is one.
    pub fn new(path: Option<&Path>, options: &Options, files: &Files) -> Result<Self, Diagnostics> {
        let settings = path.map(|path| settings(path, files)).transpose()?.flatten();
        let named = |flag: &Option<String>, key| match (flag, &settings) {
            (Some(text), _) => Source::parse(text, Path::new("")).map(Some).map_err(Diagnostic::error),
            (None, Some((directory, settings))) => {
                let source =
                    settings.value()[key].as_str().map(|text| Source::parse(text, directory)?.fenced(files));
                source
                    .transpose()
                    .map_err(|cause| settings.diagnose(Finding::error(FieldPath::of(&[key]), cause)))
            }
            (None, None) => Ok(None),
        };
        let lazily = |source| Named { source, directory: OnceLock::new() };
        Ok(Self {
            source_crs: named(&options.source_crs, "sourceCrs")?.map(lazily),
            extra_manifests: named(&options.extra_manifests, "extraManifests")?.map(lazily),
        })
    }

    /// Names the folders that upstream's image keeps beside its plugins, unless others have been named.
    pub fn fall_back_on(&mut self, plugin_directory: &Path) {
        for (named, folder) in
            [(&mut self.source_crs, Folder::SourceCrs), (&mut self.extra_manifests, Folder::ExtraManifests)]
        {
            let path = plugin_directory.join(folder.to_string());
            if named.is_none() && path.is_dir() {
                *named = Some(Named { source: Source::Directory(path), directory: OnceLock::new() });
            }
        }
    }

    pub fn get(&self, folder: Folder, files: &Files) -> Result<Option<PathBuf>, Diagnostic> {
        let Some(named) = self.named(folder) else {
            // The image's extra manifests are a copy of this part of its source-crs.
            let whole =
                if folder == Folder::ExtraManifests { self.get(Folder::SourceCrs, files)? } else { None };
            return Ok(whole.map(|whole| whole.join(folder.to_string())).filter(|part| part.is_dir()));
        };
        let find = || {
            let directory = match &named.source {
                Source::Directory(directory) => directory.clone(),
                Source::Image(reference) => pull(reference)?.join(folder.to_string()),
            };
            files.allow(&directory).map_err(fault).map(|()| directory)
        };
        named.directory.get_or_init(find).clone().map(Some)
    }

    /// The folder's directory, if that takes no pull.
    pub fn at_hand(&self, folder: Folder) -> Option<&Path> {
        let named = self.named(folder)?;
        match &named.source {
            Source::Directory(directory) => Some(directory),
            Source::Image(_) => named.directory.get()?.as_deref().ok(),
        }
    }

    fn named(&self, folder: Folder) -> Option<&Named> {
        if folder == Folder::SourceCrs { &self.source_crs } else { &self.extra_manifests }.as_ref()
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

/// The nearest settings file at or above `path`, inside the fence, with its directory.
fn settings(path: &Path, files: &Files) -> Result<Option<(PathBuf, Manifest)>, Diagnostics> {
    let Ok(start) = files.resolve(if path.is_dir() { path } else { parent(path) }) else { return Ok(None) };
    for directory in
        start.ancestors().take_while(|directory| files.root().is_none_or(|root| directory.starts_with(root)))
    {
        let mut parsed = match files.parse(&near(&directory.join(SETTINGS)), Dialect::Kubectl) {
            Err(ReadError::Missing(_)) => continue,
            read => read.map_err(fault)?,
        };
        let text = json!({"type": "string"});
        let fields = json!({"version": {"type": "integer"}, "sourceCrs": text, "extraManifests": text});
        for document in &parsed.documents {
            let mut findings = schema::check(
                document.value(),
                &json!({"type": "object", "properties": fields}),
                &FieldPath::default(),
            );
            if document.value()["version"].as_u64().is_some_and(|version| version > VERSION) {
                findings =
                    vec![Finding::error(FieldPath::of(&["version"]), "this file is for a later drover")];
            }
            parsed.diagnostics.extend(findings.into_iter().map(|finding| document.diagnose(finding)));
        }
        // A misspelt key would otherwise show only as a folder that nobody has named.
        parsed.diagnostics.make_strict();
        return match parsed.diagnostics.error_count() {
            0 => Ok(parsed.documents.into_iter().next().map(|settings| (near(directory), settings))),
            _ => Err(parsed.diagnostics),
        };
    }
    Ok(None)
}

/// An absolute path as it is reached from the working directory, if it is inside that.
fn near(path: &Path) -> PathBuf {
    std::env::current_dir()
        .ok()
        .and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)))
        .unwrap_or_else(|| path.to_owned())
}
