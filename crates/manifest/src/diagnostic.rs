//! Faults that point into a file, and how they are printed.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::Severity;
use crate::source::Source;

/// Characters shown on each side of a fault. Data URLs make lines of a megabyte.
const CONTEXT_CHARACTERS: usize = 100;

/// Diagnostics printed in full. Beyond this they are only counted.
const MOST_SHOWN: usize = 500;

/// A fault, where it is, and its likely fix.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// Whether the input is refused.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
    place: Option<(Arc<Source>, Range<usize>)>,
}

impl Diagnostic {
    /// An error that belongs to no line of any file.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    /// A diagnostic that belongs to no line of any file.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), help: None, place: None }
    }

    /// Adds the likely fix.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn at(self, source: &Arc<Source>, range: Range<usize>) -> Self {
        Self { place: Some((source.clone(), range)), ..self }
    }

    /// Places it at a byte range of some text that is not a manifest, such as a template.
    #[must_use]
    pub fn in_text(self, name: &str, text: &str, range: Range<usize>) -> Self {
        self.at(&Arc::new(Source { name: name.to_owned(), text: text.to_owned() }), range)
    }

    /// Its file, line and column.
    pub fn position(&self) -> Option<(&str, usize, usize)> {
        let (source, range) = self.place.as_ref()?;
        let (line, column) = source.position(range.start);
        Some((&source.name, line, column))
    }

    /// `file:line:column`.
    pub fn location(&self) -> Option<String> {
        self.position().map(|(file, line, column)| format!("{file}:{line}:{column}"))
    }

    /// The message with the source line under it, unless that is part of a Secret.
    pub fn render(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some((source, range)) =
            self.place.as_ref().filter(|(source, range)| source.is_secret_at(range.start))
        {
            let (line, column) = source.position(range.start);
            group = group.element(Origin::path(&source.name).line(line).char_column(column));
        } else if let Some((source, range)) = &self.place {
            let (line, _) = source.position(range.start);
            let (text, marked) = excerpt(&source.text, range);
            let snippet = Snippet::source(text).line_start(line).path(&source.name);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(marked)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

/// The line on which `range` starts, cut soon after that, and the part of it to underline.
fn excerpt<'a>(text: &'a str, range: &Range<usize>) -> (&'a str, Range<usize>) {
    let start = text.floor_char_boundary(range.start);
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let rest = text[start..].split(['\r', '\n']).next().unwrap_or_default();
    let end = start + rest.floor_char_boundary(CONTEXT_CHARACTERS);
    let marked_end = text.floor_char_boundary(range.end.clamp(start, end));
    (&text[line_start..end], start - line_start..marked_end - line_start)
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location().iter().try_for_each(|location| write!(f, "{location}: "))?;
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

/// Everything that was found in some input, so that the user gets every fault at once.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Adds one.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// All of them, in the order found.
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// How many refuse the input.
    pub fn error_count(&self) -> usize {
        self.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count()
    }

    /// Keeps the first of those that say the same about one place, as a fault in a shared file would.
    pub fn dedup(&mut self) {
        let mut seen = HashSet::new();
        self.0.retain(|each| {
            let place = each.place.as_ref().map(|(source, range)| (source.name.clone(), range.start));
            seen.insert((place, each.message.clone()))
        });
    }

    /// Makes every warning an error.
    pub fn make_strict(&mut self) {
        self.0.iter_mut().for_each(|each| each.severity = Severity::Error);
    }

    /// Warnings, then errors, so that the errors are what stays on the screen.
    pub fn render(&self, colour: bool) -> String {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.iter().partition(|each| each.severity == Severity::Error);
        let mut text = String::new();
        for (diagnostics, noun) in [(warnings, "more warning"), (errors, "more error")] {
            text.extend(diagnostics.iter().take(MOST_SHOWN).map(|each| each.render(colour) + "\n\n"));
            if diagnostics.len() > MOST_SHOWN {
                text += &format!("and {}\n\n", crate::counted(diagnostics.len() - MOST_SHOWN, noun));
            }
        }
        text
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<T: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: T) {
        self.0.extend(diagnostics);
    }
}
