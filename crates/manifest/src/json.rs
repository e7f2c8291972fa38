//! JSON, which is not quite YAML: it has surrogate escapes, and objects may follow each other directly.

use std::sync::Arc;

use serde_json::{Deserializer, Value};

use crate::source::Source;
use crate::spans::{Located, Spans};
use crate::{Diagnostic, limits};

/// Every value in the file.
pub(crate) fn parse(source: &Arc<Source>) -> Result<Vec<Located>, Diagnostic> {
    let mut scanner = Scanner { text: &source.text, at: 0 };
    let mut documents = Vec::new();
    for value in Deserializer::from_str(&source.text).into_iter::<Value>() {
        let value = value.map_err(|error| syntax_fault(source, &error))?;
        let spans = scanner
            .value(0)
            .ok_or_else(|| Diagnostic::error(limits::too_deep()).at(source, scanner.at..scanner.at))?;
        documents.push(Located { value, spans });
    }
    Ok(documents)
}

fn syntax_fault(source: &Arc<Source>, error: &serde_json::Error) -> Diagnostic {
    let lines_above = source.text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let at = lines_above.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Diagnostic::error(limits::syntax_fault("JSON", cause)).at(source, at..at)
}

/// Finds the places of values in text that is already known to be JSON.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl Scanner<'_> {
    fn value(&mut self, depth: usize) -> Option<Spans> {
        let first = self.next_token()?;
        let start = self.at;
        if first != b'{' && first != b'[' {
            self.at += self.scalar_length(first);
            return Some(Spans::leaf(start..self.at));
        }
        if depth == limits::DEPTH {
            return None;
        }
        self.at += 1;
        let mut spans = Spans::leaf(start..self.at);
        while !matches!(self.next_token()?, b'}' | b']') {
            let mut key = None;
            if first == b'{' {
                let range = self.value(depth)?.range;
                key = serde_json::from_str(&self.text[range.clone()]).ok().map(|name| (name, range));
            }
            spans.children.push(Spans { key, ..self.value(depth + 1)? });
        }
        self.at += 1;
        Some(spans)
    }

    fn next_token(&mut self) -> Option<u8> {
        self.at += self.rest().iter().position(|byte| !b" \t\r\n,:".contains(byte))?;
        self.rest().first().copied()
    }

    fn scalar_length(&self, first: u8) -> usize {
        let rest = self.rest();
        if first != b'"' {
            return rest.iter().position(|byte| b" \t\r\n,]}[{\"".contains(byte)).unwrap_or(rest.len());
        }
        let mut length = 1;
        while let Some(byte) = rest.get(length).filter(|byte| **byte != b'"') {
            length += if *byte == b'\\' { 2 } else { 1 };
        }
        length + 1
    }

    fn rest(&self) -> &[u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }
}
