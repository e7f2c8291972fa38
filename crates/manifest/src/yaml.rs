//! Builds values from the YAML parser's events, within the limits.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Options, Parser, ScalarStyle, Span};
use serde_json::{Map, Value};

use crate::source::Source;
use crate::spans::{Located, Spans};
use crate::{Diagnostic, Diagnostics, Dialect, Severity, limits, printable, scalar};

/// Roughly what one value and its position take in memory, apart from text.
const NODE_BYTES: usize = 128;

/// Comments with no space before them, in one document.
const MOST_TIGHT_COMMENTS: usize = 100;

/// Writes YAML that kubectl reads back unchanged.
pub fn to_yaml(value: &Value) -> Result<String, impl std::error::Error + Send + Sync + 'static> {
    serde_saphyr::to_string(value)
}

/// Every document of a file. As in kubectl, each is parsed alone, so a fault in one hides none in the next.
pub(crate) fn parse(source: &Arc<Source>, dialect: Dialect, diagnostics: &mut Diagnostics) -> Vec<Located> {
    let mut documents = Vec::new();
    let mut alias_budget = limits::ALIAS_BYTES;
    let has_conflict = LazyCell::new(|| source.text.lines().any(|line| line.starts_with("<<<<<<< ")));
    for part in split(&source.text) {
        let mut builder = Builder {
            source,
            dialect,
            offset: part.start,
            has_conflict: &|| *has_conflict,
            open: Vec::new(),
            anchors: HashMap::new(),
            alias_budget: &mut alias_budget,
            diagnostics,
            documents: &mut documents,
        };
        if let Err(fault) = builder.run(&without_tight_comments(&source.text[part])) {
            diagnostics.push(fault);
        }
    }
    documents
}

fn options() -> Options {
    let mut options = Options::default();
    options.emit_comments = false;
    options.block_scalar_eof_without_line_feed = true;
    options
}

/// Go takes `"a"#b` for text and a comment, and the parser does not, so such comments become spaces.
///
/// Only the parser knows which `#` is outside a string, and each one costs a pass, hence the limit.
fn without_tight_comments(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MOST_TIGHT_COMMENTS {
        let is_suspect = text.match_indices('#').any(|(at, _)| text[..at].ends_with(['"', '\'', ']', '}']));
        let fault = is_suspect
            .then(|| Parser::new_from_str_with_options(&text, options()).find_map(Result::err))
            .flatten();
        let at = fault.and_then(|fault| fault.marker().byte_offset());
        let Some(at) = at.filter(|at| text.get(*at..).is_some_and(|rest| rest.starts_with('#'))) else {
            break;
        };
        let length = text[at..].find(['\r', '\n']).unwrap_or(text.len() - at);
        text.to_mut().replace_range(at..at + length, &" ".repeat(length));
    }
    text
}

/// The text between `---` lines, less the byte-order marks that joining files leaves there.
fn split(text: &str) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let (mut start, mut offset) = (0, 0);
    for line in text.split_inclusive('\n') {
        let rest = line.trim_start_matches('\u{feff}').strip_prefix("---").map(str::trim);
        if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#')) {
            parts.push(start..offset);
            start = offset + line.len();
        }
        offset += line.len();
    }
    parts.push(start..text.len());
    let is_preamble =
        |line: &str| line.starts_with("%YAML") || line.trim().is_empty() || line.starts_with('#');
    parts
        .into_iter()
        .map(|part| part.end - text[part.clone()].trim_start_matches('\u{feff}').len()..part.end)
        .filter(|part| !text[part.clone()].lines().all(is_preamble))
        .collect()
}

#[derive(Clone)]
struct Node {
    located: Located,
    bytes: usize,
    height: usize,
    is_merge_key: bool,
}

impl Node {
    fn new(value: Value, range: Range<usize>) -> Self {
        let bytes = NODE_BYTES + value.as_str().map_or(0, str::len);
        Self { located: Located { value, spans: Spans::leaf(range) }, bytes, height: 0, is_merge_key: false }
    }
}

/// A list or mapping whose end has not been read yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Node>,
    merged: bool,
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    dialect: Dialect,
    offset: usize,
    /// Whether the file has git's marks. It is searched once, however many of its documents are broken.
    has_conflict: &'a dyn Fn() -> bool,
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    alias_budget: &'a mut usize,
    diagnostics: &'a mut Diagnostics,
    documents: &'a mut Vec<Located>,
}

impl Builder<'_> {
    fn run(&mut self, text: &str) -> Result<(), Diagnostic> {
        for event in Parser::new_from_str_with_options(text, options()) {
            let (event, span) = event.map_err(|error| {
                let at = self.offset + error.marker().byte_offset().unwrap_or_default();
                self.syntax_fault(at, &error.info())
            })?;
            self.take(event, &span)?;
        }
        Ok(())
    }

    fn take(&mut self, event: Event<'_>, span: &Span) -> Result<(), Diagnostic> {
        let range = span.byte_range().unwrap_or_default();
        let range = self.offset + range.start..self.offset + range.end;
        match event {
            Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let tag = tag.as_ref().map(|tag| tag.suffix());
                let value = scalar::resolve(&text, plain, tag, self.dialect)
                    .map_err(|fault| self.fault(&range, fault))?;
                self.finish(
                    Node { is_merge_key: plain && text == "<<", ..Node::new(value, range) },
                    anchor_id,
                )
            }
            Event::SequenceStart { anchor_id, .. } => self.begin(Value::Array(Vec::new()), range, anchor_id),
            Event::MappingStart { anchor_id, .. } => self.begin(Value::Object(Map::new()), range, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match self.open.pop() {
                Some(open) => self.finish(open.node, open.anchor),
                None => Ok(()),
            },
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id);
                let node =
                    node.ok_or_else(|| self.fault(&range, "this alias is inside its own anchor"))?.clone();
                self.check_depth(node.height, &range)?;
                self.charge(node.bytes, &range)?;
                self.finish(node, 0)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, empty: Value, range: Range<usize>, anchor: usize) -> Result<(), Diagnostic> {
        self.check_depth(1, &range)?;
        self.open.push(Open {
            node: Node { height: 1, ..Node::new(empty, range) },
            anchor,
            key: None,
            merged: false,
        });
        Ok(())
    }

    /// Hands a complete node to the list, mapping or document that holds it.
    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), Diagnostic> {
        if anchor != 0 {
            self.charge(node.bytes, &node.located.spans.range)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(mut parent) = self.open.pop() else {
            self.documents.push(node.located);
            return Ok(());
        };
        parent.node.bytes += node.bytes;
        parent.node.height = parent.node.height.max(node.height + 1);
        let Located { value, spans } = &mut parent.node.located;
        match (value, parent.key.take()) {
            (Value::Array(items), _) => {
                items.push(node.located.value);
                spans.children.push(node.located.spans);
            }
            (Value::Object(fields), Some(key)) if key.is_merge_key => {
                parent.merged = true;
                self.merge(fields, spans, node.located)?;
            }
            (Value::Object(fields), Some(key)) => {
                let (name, range) = self.key_name(key.located)?;
                if fields.insert(name.clone(), node.located.value).is_some() && !parent.merged {
                    let message = format!("`{}` is set twice, and only this one counts", printable(&name));
                    self.diagnostics
                        .push(Diagnostic::new(Severity::Warning, message).at(self.source, range.clone()));
                }
                spans.children.push(Spans { key: Some((name, range)), ..node.located.spans });
            }
            _ => parent.key = Some(node),
        }
        self.open.push(parent);
        Ok(())
    }

    /// As in Go, merged keys replace those above the `<<`, and the first mapping of a list wins.
    fn merge(
        &self,
        fields: &mut Map<String, Value>,
        spans: &mut Spans,
        from: Located,
    ) -> Result<(), Diagnostic> {
        let mappings = match from.value {
            Value::Array(items) => items.into_iter().zip(from.spans.children).collect(),
            single => vec![(single, from.spans)],
        };
        let mut merged = Map::new();
        let is_own = |key: &str| self.dialect == Dialect::Kustomize && fields.contains_key(key);
        for (mapping, mut places) in mappings.into_iter().rev() {
            let Value::Object(mut mapping) = mapping else {
                return Err(self.fault(&places.range, "`<<` takes a mapping or a list of mappings"));
            };
            mapping.retain(|key, _| !is_own(key));
            places.children.retain(|child| child.key.as_ref().is_none_or(|(key, _)| !is_own(key)));
            merged.extend(mapping);
            spans.children.extend(places.children);
        }
        fields.extend(merged);
        Ok(())
    }

    fn key_name(&self, key: Located) -> Result<(String, Range<usize>), Diagnostic> {
        let range = key.spans.range;
        match key.value {
            Value::String(name) => Ok((name, range)),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Ok((scalar.to_string(), range)),
            Value::Null => Err(self.fault(&range, "a key cannot be empty or null")),
            _ => Err(self
                .fault(&range, "a key cannot be a list or a mapping")
                .help("if this is a template's `{{ placeholder }}`, render the template first or quote it")),
        }
    }

    fn check_depth(&self, more: usize, range: &Range<usize>) -> Result<(), Diagnostic> {
        if self.open.len() + more > limits::DEPTH {
            return Err(self.fault(range, limits::too_deep()));
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize, range: &Range<usize>) -> Result<(), Diagnostic> {
        let limit = limits::ALIAS_BYTES >> 20;
        let left = self.alias_budget.checked_sub(bytes);
        *self.alias_budget = left.ok_or_else(|| {
            self.fault(range, format!("aliases expand beyond the limit of {limit} MiB a file"))
        })?;
        Ok(())
    }

    fn fault(&self, range: &Range<usize>, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.source, range.clone())
    }

    fn syntax_fault(&self, at: usize, cause: &str) -> Diagnostic {
        let text = &self.source.text;
        let line_start = text[..text.floor_char_boundary(at)].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let above = text[..line_start].lines().next_back().unwrap_or_default();
        let help = if line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else if above.contains('\u{a0}') || line.contains('\u{a0}') {
            "this line or the one above has a non-breaking space; replace it with an ordinary one"
        } else if (self.has_conflict)() {
            "this file has an unresolved merge conflict"
        } else {
            "check the indentation and quoting on this line and the one above"
        };
        self.fault(&(at..at), limits::syntax_fault("YAML", cause)).help(help)
    }
}
