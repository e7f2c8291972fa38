//! Picks a scalar's style, and writes it in that style.

use std::fmt::Write;

use serde_json::Value;

use super::Layout;
use crate::scalar::resolve_plain;

/// In the Kubernetes layout, a line is broken at the first space beyond this column.
const FOLD_COLUMN: usize = 80;

/// Where a scalar starts, and how far its later lines are indented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub(super) indent: usize,
    pub(super) column: usize,
    /// How much of `indent` is beyond its parent's.
    pub(super) step: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

pub(super) fn key(text: &str, out: &mut String) {
    let style = Some(style(text, Layout::Kubernetes))
        .filter(|style| *style != Style::Literal)
        .unwrap_or(Style::Double);
    flow(text, style, None, out);
}

/// Ends with a line break.
pub(super) fn value(text: &str, place: Place, layout: Layout, out: &mut String) {
    match style(text, layout) {
        Style::Literal => literal(text, place, out),
        style => {
            flow(text, style, Some(place).filter(|_| layout == Layout::Kubernetes), out);
            out.push('\n');
        }
    }
}

/// Anything but a string, and only an empty collection. Ends with a line break.
pub(super) fn other(value: &Value, out: &mut String) {
    match value.as_f64().filter(|_| value.is_f64()).map(|number| (number, format!("{number:e}"))) {
        Some((number, scientific)) => {
            let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
            match exponent.parse::<i32>().unwrap_or_default() {
                -4..6 => drop(writeln!(out, "{number}")),
                exponent => drop(writeln!(out, "{digits}e{exponent:+03}")),
            }
        }
        None => drop(writeln!(out, "{value}")),
    }
}

fn style(text: &str, layout: Layout) -> Style {
    let is_multiline = text.contains('\n');
    if !text.is_ascii() || text.bytes().any(|byte| byte < b' ' || byte == 0x7f) {
        let is_fine = |each: char| {
            !needs_escape(each)
                || each == '\n'
                || (each == '\t' && is_multiline && layout == Layout::Generator)
        };
        // A tab at the start of a block would be read as its indentation.
        if !text.chars().all(is_fine) || text.trim_start_matches('\n').starts_with('\t') {
            return Style::Double;
        }
    }
    if is_multiline {
        let is_blank = text.bytes().all(|byte| byte == b'\n');
        return if is_blank || text.ends_with(' ') || text.contains(" \n") {
            Style::Double
        } else {
            Style::Literal
        };
    }
    if reads_as_something_else(text) {
        return Style::Double;
    }
    let bytes = text.as_bytes();
    let starts_badly = match bytes {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => true,
    };
    let is_ambiguous =
        text.ends_with([' ', ':']) || bytes.windows(2).any(|pair| pair == b": " || pair == b" #");
    if starts_badly || is_ambiguous { Style::Single } else { Style::Plain }
}

fn needs_escape(character: char) -> bool {
    !matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}')
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

/// Whether some version of YAML takes this, unquoted, for a number, a boolean, a null, a time or a merge.
fn reads_as_something_else(text: &str) -> bool {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return text.len() <= 5 && (text == "<<" || !matches!(resolve_plain(text), Ok(Value::String(_))));
    }
    !matches!(resolve_plain(text), Ok(Value::String(_))) || is_base_60(text) || is_timestamp(text)
}

fn is_digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_base_60(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let Some((first, rest)) = whole.split_once(':') else { return false };
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    first.starts_with(|digit: char| digit.is_ascii_digit())
        && is_number(first)
        && is_number(fraction)
        && rest.split(':').all(|part| is_digits(part, 1..=1) || (is_digits(part, 2..=2) && part < "60"))
}

fn is_timestamp(text: &str) -> bool {
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "0:"));
    let mut parts = date.split('-');
    [4..=4, 1..=2, 1..=2].into_iter().all(|lengths| parts.next().is_some_and(|part| is_digits(part, lengths)))
        && parts.next().is_none()
        && time.contains(':')
        && time.bytes().all(|byte| byte.is_ascii_digit() || b":.+-Z".contains(&byte))
}

/// Writes one of the styles that stay in the line, folded if there is a `place`.
fn flow(text: &str, style: Style, place: Option<Place>, out: &mut String) {
    if style == Style::Plain
        && (place.is_none_or(|place| place.column + text.len() <= FOLD_COLUMN) || !text.contains(' '))
    {
        return out.push_str(text);
    }
    let quote = match style {
        Style::Single => "'",
        Style::Double => "\"",
        Style::Plain | Style::Literal => "",
    };
    out.push_str(quote);
    let (mut column, mut follows_space) = (place.map_or(0, |place| place.column) + quote.len(), false);
    for (offset, character) in text.char_indices() {
        let is_inner_space = character == ' ' && !follows_space && offset > 0 && offset + 1 < text.len();
        let precedes_space = text.as_bytes().get(offset + 1) == Some(&b' ');
        follows_space = character == ' ';
        match place
            .filter(|_| is_inner_space && column > FOLD_COLUMN && (style == Style::Double || !precedes_space))
        {
            Some(Place { indent, .. }) => {
                out.push('\n');
                out.extend(std::iter::repeat_n(' ', indent));
                out.extend(precedes_space.then_some('\\'));
                column = indent + usize::from(precedes_space);
            }
            None => column += push_quoted(character, style, out),
        }
    }
    out.push_str(quote);
}

/// Gives how many columns it wrote.
fn push_quoted(character: char, style: Style, out: &mut String) -> usize {
    let start = out.len();
    match (style, character) {
        (Style::Single, '\'') => out.push_str("''"),
        (Style::Double, '"' | '\\') => out.extend(['\\', character]),
        (Style::Double, _) if needs_escape(character) => {
            let named =
                "\0\x07\x08\t\n\x0b\x0c\r\x1b\u{85}\u{2028}\u{2029}".chars().zip("0abtnvfreNLP".chars());
            match ({ named }.find(|(raw, _)| *raw == character), u32::from(character)) {
                (Some((_, letter)), _) => out.extend(['\\', letter]),
                (None, code @ ..=0xff) => drop(write!(out, "\\x{code:02X}")),
                (None, code @ ..=0xffff) => drop(write!(out, "\\u{code:04X}")),
                (None, code) => drop(write!(out, "\\U{code:08X}")),
            }
        }
        _ => {
            out.push(character);
            return 1;
        }
    }
    out.len() - start
}

fn literal(text: &str, place: Place, out: &mut String) {
    out.push('|');
    if text.starts_with([' ', '\n']) {
        out.push_str(&place.step.to_string());
    }
    out.extend(match text.strip_suffix('\n') {
        None => Some('-'),
        Some(rest) => rest.ends_with('\n').then_some('+'),
    });
    out.push('\n');
    let indent = " ".repeat(place.indent);
    for line in text.strip_suffix('\n').unwrap_or(text).split('\n') {
        out.extend([if line.is_empty() { "" } else { &indent }, line, "\n"]);
    }
}
