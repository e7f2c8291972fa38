//! Which files of a plain directory are manifests, by Argo CD's rules.

use std::path::{Path, PathBuf};

use drover_api::application::Directory;
use drover_manifest::{Diagnostics, Dialect, decode, read_documents};
use rayon::prelude::*;

use crate::Error;
use crate::glob::{self, Star};
use crate::source::is_on;
use crate::tree::{Tree, files_in};

const ENDINGS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];

/// A file that has this anywhere in it is passed over.
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

/// A file with all of these is meant as a manifest, however broken it is.
const SIGNS: [&str; 3] = ["apiVersion:", "kind:", "metadata:"];

enum Verdict {
    Manifest,
    Other,
    /// It is left out, though it may have been meant.
    Doubtful(&'static str),
}

pub(crate) fn manifests(
    settings: &Directory,
    tree: &Tree,
    directory: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>, Error> {
    let pattern =
        |text: &str| (!text.is_empty()).then(|| glob::compile(text, Star::CrossesSlashes)).transpose();
    let (include, exclude) = (pattern(&settings.include)?, pattern(&settings.exclude)?);
    let takes_any_name = is_on(&settings.others, "disableExtensionFilter");
    let mut files = files_in(directory, settings.recurse)?;
    files.retain(|file| {
        let name = file.strip_prefix(directory).unwrap_or(file).to_string_lossy();
        (takes_any_name || ENDINGS.iter().any(|ending| name.ends_with(ending)))
            && include.as_ref().is_none_or(|include| include.is_match(&name))
            && exclude.as_ref().is_none_or(|exclude| !exclude.is_match(&name))
    });
    let verdicts: Vec<_> = files.par_iter().map(|file| judge(tree, file)).collect();
    let mut found = Vec::new();
    for (file, verdict) in files.into_iter().zip(verdicts) {
        match verdict? {
            Verdict::Manifest => found.push(file),
            Verdict::Other => {}
            Verdict::Doubtful(cause) => warnings.push(format!("{} is left out: {cause}", tree.name(&file))),
        }
    }
    Ok(found)
}

fn judge(tree: &Tree, file: &Path) -> Result<Verdict, Error> {
    if !tree.find(file)?.is_some_and(|real| real.is_file()) {
        return Ok(Verdict::Doubtful("it is a link to no file"));
    }
    let bytes = tree.read(file)?;
    let text = decode("", &bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    let has_extension = |wanted| file.extension().is_some_and(|extension| extension == wanted);
    if text.contains(SKIP_MARK) {
        return Ok(Verdict::Other);
    }
    if has_extension("jsonnet") {
        let name = tree.name(file);
        return Err(Error::Source(format!(
            "{name} is Jsonnet, which is not supported; `directory.exclude` leaves it out"
        )));
    }
    if SIGNS.iter().all(|sign| text.contains(sign)) {
        return Ok(Verdict::Manifest);
    }
    let mut faults = Diagnostics::default();
    let documents = read_documents("", &bytes, Dialect::Kubectl, &mut faults);
    Ok(match faults.error_count() {
        _ if documents.first().is_some_and(|first| !first.kind().is_empty()) => Verdict::Manifest,
        0 => Verdict::Other,
        _ if has_extension("json") => Verdict::Manifest,
        _ => Verdict::Doubtful("it is not valid YAML, and does not look like a manifest"),
    })
}
