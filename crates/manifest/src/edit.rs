//! Changes fields in a file's text, and leaves its comments and layout as they are.
//!
//! Each edit is read back, and is refused unless it changed that one field and nothing else.

use std::ops::Range;

use serde_json::{Value, json};

use crate::emit::{self, Layout};
use crate::finding::Step;
use crate::spans::Spans;
use crate::{Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, decode, read_documents};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file that is being edited.
#[derive(Clone)]
pub struct Editor {
    name: String,
    mark: &'static str,
    text: String,
    documents: Vec<Manifest>,
}

/// What replaces a part of the text.
type Splice = (Range<usize>, String);

impl Editor {
    /// `name` is what diagnostics call the file, which must be UTF-8 and have no error.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let text = decode(name, bytes)?;
        let mark = if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
        if bytes[mark.len()..] != *text.as_bytes() {
            let fault = Diagnostic::error(format!("cannot edit {name}"));
            return Err(fault.help("save it as UTF-8, with lines that end in LF or CRLF").into());
        }
        Ok(Self { name: name.to_owned(), mark, documents: parse(name, &text)?, text })
    }

    /// Its documents as they now are, less the empty ones.
    pub fn documents(&self) -> &[Manifest] {
        &self.documents
    }

    /// The whole file.
    pub fn contents(&self) -> String {
        format!("{}{}", self.mark, self.text)
    }

    /// Sets a field that is absent, null or a scalar, and makes the mappings above it.
    pub fn set(&mut self, document: usize, field: &FieldPath, value: &Value) -> Result<(), Diagnostic> {
        let Some(old) = self.documents.get(document) else {
            return Err(self.refusal(document, field, value));
        };
        if field.find(old.value()) == value {
            return Ok(());
        }
        let splice = || {
            let above = |depth: usize| FieldPath(field.0[..depth].to_vec());
            let depth = (0..field.0.len()).rfind(|depth| !above(*depth).find(old.value()).is_null())?;
            let nest = |inner, step: &Step| match step {
                Step::Key(key) => Some(json!({key: inner})),
                Step::Index(_) => None,
            };
            let inner = field.0[depth + 1..].iter().rev().try_fold(value.clone(), nest)?;
            let (Step::Key(key), parent) = (&field.0[depth], old.spans().at(&above(depth))?) else {
                return None;
            };
            match parent.entry(key).filter(|child| key_start(child) >= Some(parent.range.start)) {
                Some(child) => self.replacement(parent, child, &inner),
                None => self.insertion(parent, key, &inner),
            }
        };
        let splice = splice();
        self.make(document, field, value, splice)
    }

    /// Adds text to the end of a list of texts, which is made if need be, unless the list has it.
    pub fn push(&mut self, document: usize, list: &FieldPath, item: &str) -> Result<(), Diagnostic> {
        let old = self.documents.get(document);
        let Some((old, items)) = old.and_then(|old| Some((old, list.find(old.value()).as_array()?))) else {
            return self.set(document, list, &json!([item]));
        };
        if items.iter().any(|each| each == item) {
            return Ok(());
        }
        let splice = old.spans().at(list).and_then(|spans| match spans.children.last() {
            None => Some(at(spans.range.start + 1, json!(item).to_string())),
            Some(last) if self.is_flow(spans) => Some(at(last.range.end, format!(", {}", json!(item)))),
            Some(last) => {
                let dash = self.text[..last.range.start].rfind('-')?;
                Some(self.lines_after(last.range.end, self.column(dash), &json!([item])))
            }
        });
        self.make(document, list, &items.iter().cloned().chain([json!(item)]).collect(), splice)
    }

    /// Adds a document at the end, under a comment of one line.
    pub fn append(&mut self, comment: &str, document: &Value) -> Result<(), Diagnostic> {
        let start = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        let more = format!("{start}---\n# {comment}\n{}", emit::to_string(document, Layout::Kubernetes));
        let expected = self.values().chain([document.clone()]).collect();
        let fault = Diagnostic::error(format!("cannot add a document to {}", self.name));
        if self.splice(at(self.text.len(), more), expected) {
            Ok(())
        } else {
            Err(fault.help("write it as YAML"))
        }
    }

    fn values(&self) -> impl Iterator<Item = Value> {
        self.documents.iter().map(|each| each.value().clone())
    }

    fn make(
        &mut self,
        document: usize,
        field: &FieldPath,
        value: &Value,
        splice: Option<Splice>,
    ) -> Result<(), Diagnostic> {
        let mut expected: Vec<_> = self.values().collect();
        let place = expected.get_mut(document).and_then(|root| {
            field.0.iter().try_fold(root, |parent, step| match step {
                Step::Key(key) => (parent.is_object() || parent.is_null()).then(|| &mut parent[key]),
                Step::Index(index) => parent.get_mut(index),
            })
        });
        let is_possible = place.map(|place| *place = value.clone()).is_some();
        match is_possible && splice.is_some_and(|splice| self.splice(splice, expected)) {
            true => Ok(()),
            false => Err(self.refusal(document, field, value)),
        }
    }

    fn splice(&mut self, (range, new): Splice, expected: Vec<Value>) -> bool {
        let Some((before, after)) = self.text.get(..range.start).zip(self.text.get(range.end..)) else {
            return false;
        };
        let new = if self.text.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
        let text = format!("{before}{new}{after}");
        let read =
            parse(&self.name, &text).ok().filter(|read| read.iter().map(Manifest::value).eq(&expected));
        read.map(|documents| (self.text, self.documents) = (text, documents)).is_some()
    }

    fn refusal(&self, document: usize, field: &FieldPath, value: &Value) -> Diagnostic {
        let message = format!("cannot set `{field}` and leave the rest of the file as it is");
        let help = format!("write out any alias here, or set it to {value} by hand");
        match self.documents.get(document) {
            Some(found) => found.diagnose(Finding::error(field.clone(), message).help(help)),
            None => Diagnostic::error(format!("{}: {message}", self.name)),
        }
    }

    fn insertion(&self, mapping: &Spans, key: &str, value: &Value) -> Option<Splice> {
        if self.is_flow(mapping) {
            let comma = if mapping.children.is_empty() { "" } else { ", " };
            return Some(at(mapping.range.start + 1, format!("{}: {value}{comma}", json!(key))));
        }
        // Keys that `<<` brings in stand elsewhere, so a mapping that has no others goes by its start.
        let keys = mapping.children.iter().filter_map(key_start);
        let first = keys.filter(|start| *start >= mapping.range.start).min().unwrap_or(mapping.range.start);
        let (column, mut end, mut offset) = (self.column(first), first, first);
        for line in self.text[first..].split_inclusive('\n') {
            let (start, words) = (offset, line.trim());
            offset += line.len();
            let indent = line.len() - line.trim_start_matches(' ').len();
            if words.is_empty() || (words.starts_with('#') && indent <= column) {
                continue;
            } else if start != first
                && (indent < column || line.starts_with("---") || line.starts_with("..."))
            {
                break;
            }
            end = start;
        }
        Some(self.lines_after(end, column, &json!({key: value})))
    }

    fn replacement(&self, mapping: &Spans, entry: &Spans, value: &Value) -> Option<Splice> {
        let key = &entry.key.as_ref()?.1;
        let colon = key.end + self.text[key.end..].find(':')? + 1;
        let is_empty = entry.range.start < colon || self.text[entry.range.clone()].trim().is_empty();
        let old = colon..if is_empty { colon } else { entry.range.end };
        if self.is_flow(mapping) {
            return Some((old, format!(" {value}")));
        }
        if !value.is_array() && !value.is_object() {
            let plain = emit::to_string(value, Layout::Kubernetes);
            let is_one_line = !plain.trim_end().contains('\n');
            return Some((
                old,
                format!(" {}", if is_one_line { plain.trim_end().into() } else { value.to_string() }),
            ));
        }
        let (end, lines) = self.lines_after(old.end, self.column(key.start) + 2, value);
        Some((colon..end.end, format!("{}{lines}", &self.text[old.end..end.start])))
    }

    fn is_flow(&self, collection: &Spans) -> bool {
        self.text[collection.range.start..].starts_with(['{', '['])
    }

    fn column(&self, offset: usize) -> usize {
        self.text[..offset].chars().rev().take_while(|each| *each != '\n').count()
    }

    fn line_end(&self, offset: usize) -> usize {
        self.text[offset..].find(['\r', '\n']).map_or(self.text.len(), |length| offset + length)
    }

    /// A value in block style, on new lines below the one that has `offset`.
    fn lines_after(&self, offset: usize, column: usize, value: &Value) -> Splice {
        let yaml = emit::to_string(value, Layout::Kubernetes);
        at(self.line_end(offset), yaml.lines().map(|line| format!("\n{:column$}{line}", "")).collect())
    }
}

fn at(offset: usize, text: String) -> Splice {
    (offset..offset, text)
}

fn key_start(entry: &Spans) -> Option<usize> {
    Some(entry.key.as_ref()?.1.start)
}

fn parse(name: &str, text: &str) -> Result<Vec<Manifest>, Diagnostics> {
    let mut found = Diagnostics::default();
    // Reading drops one mark. If that were one in `text`, every place would be out by its length.
    let marked = format!("{BYTE_ORDER_MARK}{text}");
    let documents = read_documents(name, marked.as_bytes(), Dialect::Kustomize, &mut found);
    if found.error_count() == 0 { Ok(documents) } else { Err(found) }
}
