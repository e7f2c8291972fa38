//! Finds source files: in the repository's own `source-crs`, and then in the reference folder.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_generator::{Context, Files, Folder, Parsed, ReadError, shown};
use drover_manifest::{Diagnostic, Diagnostics, Dialect, Finding, Severity, nearest, printable};

use crate::template::Entry;

/// The directories of one folder that are searched for a suggestion. The reference folder has about 30, and links may loop.
const MOST_DIRECTORIES_SEARCHED: usize = 200;

/// The source files of one template.
pub(crate) struct Sources<'a> {
    context: &'a Context<'a>,
    own: PathBuf,
    /// Asked for only when a file needs it, since that may pull an image.
    reference: Option<ReferenceFolder>,
    /// The files whose faults have been reported.
    reported: HashSet<String>,
}

enum ReferenceFolder {
    At(PathBuf),
    Unnamed,
    Failed,
}

impl<'a> Sources<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let own = context.directory.join(Folder::SourceCrs.to_string());
        Self { context, own, reference: None, reported: HashSet::new() }
    }

    /// An entry's file, if it is there and is sound.
    pub fn read(
        &mut self,
        entry: &Entry<'_>,
        findings: &mut Vec<Finding>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Arc<Parsed>> {
        let parsed = self.find(entry, diagnostics).map_err(|fault| findings.push(fault)).ok()??;
        if parsed.diagnostics.iter().next().is_none() {
            return Some(parsed);
        }
        if self.reported.insert(entry.file_name.to_owned()) {
            diagnostics.extend(parsed.diagnostics.iter().cloned().map(refusal));
        }
        None
    }

    /// `None` if the reference folder was needed and could not be had, which `diagnostics` then explains.
    fn find(
        &mut self,
        entry: &Entry<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Arc<Parsed>>, Finding> {
        let Context { files, services, .. } = *self.context;
        if let Some(parsed) = parse(files, &self.own, entry)? {
            return Ok(Some(parsed));
        }
        let reference = self.reference.get_or_insert_with(|| match services.folder(Folder::SourceCrs) {
            Ok(directory) => directory.map_or(ReferenceFolder::Unnamed, ReferenceFolder::At),
            Err(faults) => {
                diagnostics.extend(faults);
                ReferenceFolder::Failed
            }
        });
        let (name, own) = (entry.shown_file(), shown(&self.own));
        let (fault, folders) = match reference {
            ReferenceFolder::Failed => return Ok(None),
            ReferenceFolder::Unnamed => {
                let need = format!("`{name}` is not in {own}");
                (Folder::SourceCrs.missing(entry.file_field(), &need), vec![&self.own])
            }
            ReferenceFolder::At(directory) => {
                if let Some(parsed) = parse(files, directory, entry)? {
                    return Ok(Some(parsed));
                }
                let message = format!("`{name}` is in neither {own} nor {}", shown(directory));
                let help = format!("add it to {own}, or name the source-crs of the release that has it");
                (Finding::error(entry.file_field(), message).help(help), vec![&self.own, &*directory])
            }
        };
        let known: Vec<_> = folders.into_iter().flat_map(|folder| file_names(files, folder)).collect();
        Err(match (suggestion(entry.file_name, &known), fault.help.clone()) {
            (Some(name), Some(help)) => {
                fault.help(format!("did you mean `{}`? If not, {help}", printable(name)))
            }
            _ => fault,
        })
    }
}

/// The reader only warns of a repeated key, but upstream's refuses it.
fn refusal(mut fault: Diagnostic) -> Diagnostic {
    if std::mem::replace(&mut fault.severity, Severity::Error) == Severity::Warning {
        return fault.help("remove one of them: a source file may not repeat a key");
    }
    fault
}

fn parse(files: &Files, folder: &Path, entry: &Entry<'_>) -> Result<Option<Arc<Parsed>>, Finding> {
    // Even a name that starts with a slash is relative to the folder.
    match files.parse_shared(&folder.join(entry.file_name.trim_start_matches('/')), Dialect::Kustomize) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(ReadError::Missing(_)) => Ok(None),
        Err(error) => Err(Finding::error(entry.file_field(), error.to_string())),
    }
}

/// The files below `folder` as `fileName` would spell them, shallowest first.
fn file_names(files: &Files, folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    let mut prefixes = VecDeque::from([String::new()]);
    for _ in 0..MOST_DIRECTORIES_SEARCHED {
        let Some(prefix) = prefixes.pop_front() else { break };
        for entry in files.list(&folder.join(&prefix)).unwrap_or_default() {
            if entry.is_directory {
                prefixes.push_back(format!("{prefix}{}/", entry.name));
            } else {
                names.push(format!("{prefix}{}", entry.name));
            }
        }
    }
    names
}

/// Releases move files between directories, so names are compared without them.
fn suggestion<'a>(wanted: &str, known: &'a [String]) -> Option<&'a str> {
    fn stem(path: &str) -> &str {
        let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
        name.rsplit_once('.').map_or(name, |(stem, _)| stem)
    }
    // A dangling link is listed, but is no answer.
    let others = || known.iter().map(String::as_str).filter(|path| *path != wanted);
    let closest = nearest(stem(wanted), others().map(stem))?;
    others().find(|path| stem(path) == closest)
}
