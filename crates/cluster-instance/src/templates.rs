//! Users' own templates: each key of a ConfigMap makes one object, or none.

use std::ops::Range;

use drover_manifest::{
    Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, Severity, printable, read_documents,
    schema,
};
use drover_template::{Error, Template, Value as Data};
use serde_json::Value;

use crate::metadata;
use crate::site::{RELEASE_IMAGE, entries, text};

/// The help for a template that needs the release image when that is not known.
pub(crate) const NEEDS_IMAGE_SET: &str =
    "put the ClusterImageSet that `clusterImageSetNameRef` names in the input";

pub(crate) struct Templates {
    config_map: Manifest,
    parsed: Vec<(String, Template)>,
}

impl Templates {
    pub fn parse(config_map: Manifest, diagnostics: &mut Diagnostics) -> Self {
        let (data, at) = (&config_map.value()["data"], FieldPath::of(&["data"]));
        if entries(data).next().is_none() {
            let finding = Finding::warning(at.clone(), "it has no templates, so it generates nothing");
            diagnostics.push(config_map.diagnose(finding.help("put each template under a key of `data`")));
        }
        let mut parsed = Vec::new();
        for (key, source) in entries(data).filter(|(_, source)| !source.is_null()) {
            match source.as_str().map(Template::parse) {
                Some(Ok(template)) => parsed.push((key.clone(), template)),
                Some(Err(error)) => diagnostics.push(diagnose(&config_map, key, error, "")),
                None => {
                    let finding = schema::wrong_type(&at.key(key), "string", source);
                    diagnostics.push(config_map.diagnose(finding.help("start the template with `|`")));
                }
            }
        }
        Self { config_map, parsed }
    }

    /// The objects for `data`. `subject` says which cluster or node that is.
    pub fn render(&self, data: &Data, subject: &str, diagnostics: &mut Diagnostics) -> Vec<Value> {
        let mut objects = Vec::new();
        for (key, template) in &self.parsed {
            let mut faults = Vec::new();
            match template.render(data) {
                Ok(output) if output.trim().is_empty() => {}
                Ok(output) => objects.extend(read_object(&output, &mut faults)),
                Err(error) => {
                    diagnostics.push(diagnose(&self.config_map, key, error, &format!(", for {subject}")))
                }
            }
            diagnostics.extend(faults.into_iter().map(|fault| {
                let message = format!("the output of `{}` for {subject} {}", printable(key), fault.message);
                let mut finding = Finding::error(FieldPath::of(&["data", key]), message);
                (finding.severity, finding.help) = (fault.severity, fault.help);
                self.config_map.diagnose(finding)
            }));
        }
        objects
    }
}

fn read_object(output: &str, faults: &mut Vec<Diagnostic>) -> Option<Value> {
    let mut found = Diagnostics::default();
    let mut documents = read_documents("", output.as_bytes(), Dialect::Kustomize, &mut found).into_iter();
    let is_yaml = found.error_count() == 0;
    faults.extend(found.into_iter().map(|mut fault| {
        fault.message =
            format!("has a fault on its line {}: {}", line_of(&fault).unwrap_or(1), fault.message);
        fault
    }));
    if !is_yaml {
        return None;
    }
    let object = documents.next().map(Manifest::into_value).unwrap_or_default();
    if documents.next().is_some() {
        let fault = Diagnostic::new(Severity::Warning, "has several documents, and only the first is used");
        faults.push(fault.help("give each object a key of its own"));
    }
    faults.extend(metadata::faults(&object));
    faults.iter().all(|fault| fault.severity == Severity::Warning).then_some(object)
}

fn line_of(diagnostic: &Diagnostic) -> Option<usize> {
    diagnostic.location()?.rsplit(':').nth(1)?.parse().ok()
}

fn diagnose(config_map: &Manifest, key: &str, mut error: Error, purpose: &str) -> Diagnostic {
    let source = text(&config_map.value()["data"][key]);
    if source.get(error.range.clone()).and_then(|field| field.strip_prefix('.')) == Some(RELEASE_IMAGE)
        && source[..error.range.start].ends_with(".SpecialVars")
    {
        (error.message, error.help) = ("the release image is not known".into(), Some(NEEDS_IMAGE_SET.into()));
    }
    let message =
        format!("line {} of template `{}`{purpose}: {}", error.line(source), printable(key), error.message);
    let mut diagnostic = config_map.diagnose(Finding::error(FieldPath::of(&["data", key]), message));
    diagnostic.help = error.help.take();
    match line_of(&diagnostic).and_then(|line| range_in_file(config_map.file_text(), line, source, &error)) {
        Some(range) => diagnostic.in_text(config_map.file(), config_map.file_text(), range),
        None => diagnostic,
    }
}

/// Where a fault is in the file, if the template is written there line for line, on or just after `first_line`.
fn range_in_file(file: &str, first_line: usize, source: &str, error: &Error) -> Option<Range<usize>> {
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let is_copy = |start: &usize| {
        let mut written = lines.iter().skip(*start);
        source.lines().all(|line| written.next().is_some_and(|written| written.trim() == line.trim()))
    };
    let line = [first_line.saturating_sub(1), first_line].into_iter().find(is_copy)? + error.line(source) - 1;
    let line_start: usize = lines.iter().take(line).map(|line| line.len()).sum();
    let from_fault = source.get(error.range.start..)?.lines().next()?.trim_end();
    let start = line_start + lines.get(line)?.trim_end().len().checked_sub(from_fault.len())?;
    Some(start..start + error.range.len().min(from_fault.len()))
}
