//! Finds what a generator's paths lead to.

use std::path::{Component, Path, PathBuf};

use drover_generator::{Context, Folder, ReadError, shown};
use drover_manifest::{Finding, nearest, printable};

use crate::config::Placed;
use crate::report::Report;

/// Where a path may lead, once its links are resolved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Strictly below the kustomization's directory. This is upstream's rule for manifests and schemas.
    Below,
    /// Anywhere in the repository.
    Repository,
}

/// The path to read, in the repository or else in the source-crs folder. `None` once a fault is reported.
pub(crate) fn locate(
    path: &Placed,
    reach: Reach,
    context: &Context<'_>,
    report: &mut Report<'_>,
) -> Option<PathBuf> {
    let own = context.directory.join(&path.text);
    let found = match (context.files.resolve(&own), within_source_crs(&path.text)) {
        (Ok(_), _) if reach == Reach::Repository => Ok(own),
        (Ok(real), _) => check_below(path, &real, context).map(|()| own),
        (Err(ReadError::Missing(_)), Some(rest)) => {
            let folder = context.services.folder(Folder::SourceCrs);
            in_folder(path, &rest, folder.map_err(|faults| report.extend(faults)).ok()?, context)
        }
        (Err(error @ ReadError::Missing(_)), None) => Err(suggest(unreadable(path, &error), &own, context)),
        (Err(error), _) => Err(unreadable(path, &error)),
    };
    found.map_err(|finding| report.add(finding)).ok()
}

pub(crate) fn unreadable(path: &Placed, error: &ReadError) -> Finding {
    Finding::error(path.at.clone(), error.to_string())
}

fn check_below(path: &Placed, real: &Path, context: &Context<'_>) -> Result<(), Finding> {
    let base = context.files.resolve(context.directory).map_err(|error| unreadable(path, &error))?;
    let (fault, help) = if real == base {
        ("is the kustomization's own directory", "name the files, or move them to a directory below it")
    } else if !real.starts_with(&base) {
        (
            "leads out of the kustomization's directory",
            "move it there, or name it in a kustomization below there",
        )
    } else {
        return Ok(());
    };
    Err(Finding::error(path.at.clone(), format!("`{}` {fault}", printable(&path.text))).help(help))
}

/// What follows `source-crs/`, if the path starts so and never climbs.
fn within_source_crs(path: &str) -> Option<PathBuf> {
    let path: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
    let rest = path.strip_prefix("source-crs").ok()?;
    rest.components().all(|part| matches!(part, Component::Normal(_))).then(|| rest.to_owned())
}

fn in_folder(
    path: &Placed,
    rest: &Path,
    folder: Option<PathBuf>,
    context: &Context<'_>,
) -> Result<PathBuf, Finding> {
    let absent = format!("`{}` is not in the repository", printable(&path.text));
    let folder = folder.ok_or_else(|| Folder::SourceCrs.missing(path.at.clone(), &absent))?;
    let candidate = folder.join(rest);
    match context.files.resolve(&candidate) {
        Ok(_) => Ok(candidate),
        Err(ReadError::Missing(_)) => {
            let finding = Finding::error(path.at.clone(), format!("{absent}, nor in {}", shown(&folder)));
            let finding =
                finding.help("check the name, and that the source-crs folder is of the right release");
            Err(suggest(finding, &candidate, context))
        }
        Err(error) => Err(unreadable(path, &error)),
    }
}

/// Adds the name in the same directory that was probably meant.
fn suggest(finding: Finding, missing: &Path, context: &Context<'_>) -> Finding {
    let siblings = missing.parent().and_then(|parent| context.files.list(parent).ok()).unwrap_or_default();
    let name = missing.file_name().unwrap_or_default().to_string_lossy();
    match nearest(&name, siblings.iter().map(|entry| entry.name.as_str())).filter(|near| *near != name) {
        Some(near) => finding.help(format!("did you mean `{}`?", printable(near))),
        None if finding.help.is_none() => finding.help("paths start at the kustomization's directory"),
        None => finding,
    }
}
