//! Reads the objects that an item of `manifests` names: a file, a directory or a kustomization.

use std::path::Path;
use std::sync::Arc;

use drover_generator::{Context, FileKind, Parsed};
use drover_manifest::{Dialect, FieldPath, Finding, Manifest, printable};
use serde_json::Value;

use crate::config::{Entry, Placed};
use crate::paths::{Reach, locate, unreadable};
use crate::report::Report;

/// The objects of one item of `manifests`.
pub(crate) struct Group<'a> {
    pub entry: &'a Entry,
    pub form: Form,
    pub objects: Vec<Object>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    File,
    Directory,
    Kustomization,
}

pub(crate) struct Object {
    pub value: Value,
    /// Its file and its number there, unless kustomize or a patch made it.
    origin: Option<(Arc<Parsed>, usize)>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { value, origin: None }
    }
}

impl Object {
    /// Reports a finding about one of its fields: in its own file, or else at the path that led to it.
    pub fn report(&self, mut finding: Finding, path: &Placed, report: &mut Report<'_>) {
        match self.origin.as_ref().and_then(|(file, index)| file.documents.get(*index)) {
            Some(document) => report.extend([document.diagnose(finding)]),
            None => {
                let [_, kind, name] = crate::identity(&self.value);
                finding.message =
                    format!("{}: {}", printable(format!("{kind} {name}").trim()), finding.message);
                finding.field = path.at.clone();
                report.add(finding);
            }
        }
    }
}

/// One group for each entry, or `None` where a fault has been reported.
pub(crate) fn read_all<'a>(
    entries: &[&'a Entry],
    context: &Context<'_>,
    report: &mut Report<'_>,
) -> Vec<Option<Group<'a>>> {
    report.each(entries.to_vec(), |entry, report| {
        let (form, objects) = read(&entry.path, context, report)?;
        Some(Group { entry, form, objects })
    })
}

fn read(written: &Placed, context: &Context<'_>, report: &mut Report<'_>) -> Option<(Form, Vec<Object>)> {
    // A missing `path` has been reported already.
    if written.text.is_empty() {
        return None;
    }
    let path = locate(written, Reach::Below, context, report)?;
    let name = printable(&written.text);
    if !matches!(context.files.kind(&path), Ok(Some(FileKind::Directory))) {
        let objects = read_file(&path, written, context, report)?;
        if objects.is_empty() {
            let finding = Finding::error(written.at.clone(), format!("`{name}` holds no object"));
            report.add(finding.help("fill the file, or remove this item"));
            return None;
        }
        return Some((Form::File, objects));
    }

    let mut files =
        context.files.list(&path).map_err(|error| report.add(unreadable(written, &error))).ok()?;
    files.retain(|file| !file.is_directory && (file.name.ends_with(".yaml") || file.name.ends_with(".yml")));
    let is_kustomization =
        files.iter().any(|file| matches!(&*file.name, "kustomization.yaml" | "kustomization.yml"));
    let (form, objects): (_, Vec<_>) = if is_kustomization {
        let built = context.services.build(&path).map_err(|faults| report.extend(faults)).ok()?;
        (Form::Kustomization, built.into_iter().map(Object::from).collect())
    } else {
        // Every file is read before any failure counts, so that all their faults are reported.
        let read: Vec<_> =
            files.iter().map(|file| read_file(&path.join(&file.name), written, context, report)).collect();
        (Form::Directory, read.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    };
    if objects.is_empty() {
        let finding = Finding::warning(written.at.clone(), format!("`{name}` gives no object"));
        report
            .add(finding.help("only a kustomization, or the .yaml and .yml files directly inside, are read"));
    }
    Some((form, objects))
}

/// The documents of one file, all of which are mappings. `written` is the field that led to it.
pub(crate) fn read_file(
    path: &Path,
    written: &Placed,
    context: &Context<'_>,
    report: &mut Report<'_>,
) -> Option<Vec<Object>> {
    let file = context.files.parse_shared(path, Dialect::Kustomize);
    let file = file.map_err(|error| report.add(unreadable(written, &error))).ok()?;
    let mut faults = file.diagnostics.clone();
    faults.extend(file.documents.iter().filter(|document| !document.value().is_object()).map(|document| {
        let finding = Finding::error(FieldPath::default(), "this is not a Kubernetes object");
        document.diagnose(finding.help("each document must be a mapping; put `---` between objects"))
    }));
    let is_sound = faults.error_count() == 0;
    report.extend(faults);
    let object = |(index, document): (usize, &Manifest)| Object {
        value: document.value().clone(),
        origin: Some((file.clone(), index)),
    };
    is_sound.then(|| file.documents.iter().enumerate().map(object).collect())
}
