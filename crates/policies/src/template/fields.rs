//! Joins the templated strings of a document into one template, and puts its output back.
//!
//! They run as one so that a variable lasts from field to field. Upstream runs the document's YAML, where a value
//! with a quote or a line break in it can add fields. Here it stays the text of its own field.

use drover_manifest::FieldPath;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::{Side, from_yaml};

const SEPARATOR: char = '\0';

/// Called at the start of each field, with what `indent` must add there.
pub(super) const MARGIN: &str = "droverMargin";

/// `indent` counts from an object's own left edge, which is this far into the ConfigurationPolicy that the hub resolves.
const HUB_MARGIN: i64 = 8;

struct Field {
    path: FieldPath,
    start: usize,
    /// Whether its output is read as YAML, and so may be a number, a list and so on.
    is_typed: bool,
}

pub(super) struct Joined {
    pub text: String,
    fields: Vec<Field>,
    delimiters: (&'static str, &'static str),
    margin: i64,
    /// A whole string that is typed, the same in a line of YAML, and a call of `autoindent`.
    patterns: [Regex; 3],
}

impl Joined {
    pub fn new(document: &Value, side: &Side) -> Result<Self, String> {
        let delimiters = side.delimiters();
        let (left, right) = (regex::escape(delimiters.0), regex::escape(delimiters.1));
        let typed = format!(r"{left}.*(?:\| *to(?:Int|Bool|Literal)|copy(?:ConfigMap|Secret)Data).*{right}");
        let compile = |pattern: String| Regex::new(&pattern).map_err(|error| error.to_string());
        let patterns = [
            compile(format!("^{typed}$"))?,
            compile(format!(r":\s+(?:[|>]-?\s+)?'?({typed})'?"))?,
            compile(format!(r#"( *)(['"]?{left}.*\| *)autoindent"#))?,
        ];
        let margin = if matches!(side, Side::Hub { .. }) { HUB_MARGIN } else { 0 };
        let mut joined = Self { text: String::new(), fields: Vec::new(), delimiters, margin, patterns };
        joined.gather(document, &FieldPath::default(), 0, false);
        Ok(joined)
    }

    fn gather(&mut self, value: &Value, path: &FieldPath, depth: i64, is_in_map: bool) {
        match value {
            Value::String(text) => self.add(text, path, depth, is_in_map),
            Value::Array(items) => {
                (items.iter().enumerate())
                    .for_each(|(at, item)| self.gather(item, &path.index(at), depth + 1, false));
            }
            Value::Object(fields) => fields.iter().for_each(|(key, field)| {
                self.add(key, &path.key(key), depth, false);
                self.gather(field, &path.key(key), depth + 1, true);
            }),
            _ => {}
        }
    }

    fn add(&mut self, text: &str, path: &FieldPath, depth: i64, may_be_typed: bool) {
        let (left, right) = self.delimiters;
        if !text.contains(left) {
            return;
        }
        let [whole, in_line, autoindent] = &self.patterns;
        // In YAML, each level indents a block of text by two more.
        let margin = self.margin - 2 * depth;
        let is_typed = may_be_typed && whole.is_match(text.trim());
        let text = if text.contains('\n') { in_line.replace_all(text, ": $1") } else { text.into() };
        let text = autoindent.replace_all(&text, |found: &Captures<'_>| {
            let spaces = i64::try_from(found[1].len()).unwrap_or_default();
            format!("{}{}indent {}", &found[1], &found[2], spaces - margin)
        });
        self.fields.push(Field { path: path.clone(), start: self.text.len(), is_typed });
        self.text += &format!("{left} {MARGIN} {margin} {right}{text}{SEPARATOR}");
    }

    /// The field, and the line in it, of a byte of the joined text.
    pub fn place_of(&self, offset: usize) -> String {
        let Some(field) = self.fields.iter().rfind(|field| field.start <= offset) else {
            return String::new();
        };
        let line = self.text.get(field.start..offset).unwrap_or_default().matches('\n').count() + 1;
        match field.path.to_string() {
            path if path.is_empty() => format!("line {line}"),
            path if line == 1 => path,
            path => format!("{path}, line {line}"),
        }
    }

    /// The document, with the output in place of its templates.
    pub fn split(&self, document: &Value, output: &str) -> Result<Value, String> {
        if output.matches(SEPARATOR).count() != self.fields.len() {
            return Err(
                "a block must end in the field where it starts, and no value may hold a NUL".to_owned()
            );
        }
        let value = |(field, text): (&Field, &str)| match field.is_typed {
            true => from_yaml(&format!("value: {}", text.trim()))
                .map(|mut parsed| parsed["value"].take())
                .map_err(|fault| format!("{}: {fault}", field.path)),
            false => Ok(text.into()),
        };
        let values: Result<Vec<_>, _> = self.fields.iter().zip(output.split(SEPARATOR)).map(value).collect();
        Ok(self.fill(document, &mut values?.into_iter()))
    }

    /// Goes through the document in the order of [`Self::gather`].
    fn fill(&self, value: &Value, outputs: &mut impl Iterator<Item = Value>) -> Value {
        match value {
            Value::String(text) if text.contains(self.delimiters.0) => outputs.next().unwrap_or_default(),
            Value::Array(items) => items.iter().map(|item| self.fill(item, outputs)).collect(),
            Value::Object(fields) => {
                let mut filled = Map::new();
                for (key, field) in fields {
                    let key = self.fill(&key.as_str().into(), outputs);
                    filled.insert(drover_plan::text(&key).to_owned(), self.fill(field, outputs));
                }
                filled.into()
            }
            other => other.clone(),
        }
    }
}
