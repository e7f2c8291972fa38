//! What goes wrong in a template, and where.

use std::ops::Range;

use drover_manifest::{Diagnostic, nearest};

/// A fault found while a template was parsed or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The bytes of the template's text that are at fault.
    pub range: Range<usize>,
    /// What is wrong. It never quotes the data, which may be secret, unless the template calls `fail`.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
}

impl Error {
    pub(crate) fn new(range: &Range<usize>, message: impl Into<String>) -> Self {
        Self { range: range.clone(), message: message.into(), help: None }
    }

    pub(crate) fn undeclared(variable: &str, range: &Range<usize>) -> Self {
        Self::new(range, format!("there is no variable `{variable}` here"))
            .help("declare it with `:=`; it lasts until the `end` of its block")
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(word, known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self,
        }
    }

    /// The line of the template's `text` on which the fault starts, counted from 1.
    pub fn line(&self, text: &str) -> usize {
        text.bytes().take(self.range.start).filter(|byte| *byte == b'\n').count() + 1
    }

    /// The fault in a template that is the whole `text` of the file `name`.
    pub fn in_file(self, name: &str, text: &str) -> Diagnostic {
        let mut diagnostic = Diagnostic::error(self.message).in_text(name, text, self.range);
        diagnostic.help = self.help;
        diagnostic
    }
}
