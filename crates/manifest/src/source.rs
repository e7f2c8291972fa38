//! A file's bytes as text.

use std::sync::Arc;

use crate::Diagnostic;

/// The decoded text of one file.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Decodes UTF-8 or UTF-16, and drops a byte-order mark.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Self>, Diagnostic> {
        let (text, fault) = match bytes {
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
                (String::new(), Some("UTF-32 is not supported"))
            }
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [1..=0x7f, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes),
            [0, 1..=0x7f, 0, _, ..] => utf16(bytes, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest),
        };
        // The YAML parser would take a NUL for the end of the file, and silently drop the rest.
        let control = text.bytes().position(|byte| byte < b' ' && !b"\t\n\r".contains(&byte));
        let fault = match control {
            Some(offset) => Some((offset, "a control character is not allowed in a manifest")),
            None => fault.map(|fault| (text.len(), fault)),
        };
        // A carriage return on its own ends a line too. Offsets stay as they are.
        let is_alone = |(at, _): (usize, &str)| !text[at + 1..].starts_with('\n');
        let text = match text.match_indices('\r').any(is_alone) {
            true => text.split("\r\n").map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n"),
            false => text,
        };
        let source = Arc::new(Self { name: name.to_owned(), text });
        match fault {
            None => Ok(source),
            Some((offset, fault)) => {
                Err(Diagnostic::error(fault).at(&source, offset..offset).help("save the file as UTF-8 text"))
            }
        }
    }

    /// Whether the document around an offset looks like a Secret. It need not be valid YAML.
    pub fn is_secret_at(&self, offset: usize) -> bool {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        let start = before.rfind("\n---").unwrap_or(0);
        let document = &self.text[start..before.len() + after.find("\n---").unwrap_or(after.len())];
        let has = |key: &str, test: fn(&str) -> bool| {
            let is_word_start = |at: usize| !document[..at].ends_with(char::is_alphanumeric);
            let mut values = document.match_indices(key).filter(|(at, _)| is_word_start(*at));
            values.any(|(at, _)| {
                document[at + key.len()..].trim_start_matches('"').strip_prefix(':').is_some_and(test)
            })
        };
        let is_secret = |value: &str| {
            let rest = value.trim_start_matches([' ', '"', '\'']).strip_prefix("Secret");
            rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        has("kind", is_secret) && (has("data", |_| true) || has("stringData", |_| true))
    }

    /// The line and column, from 1, of a byte offset.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.bytes().filter(|byte| *byte == b'\n').count() + 1, before[line_start..].chars().count() + 1)
    }
}

/// The text up to the first fault, and that fault.
type Decoded = (String, Option<&'static str>);

fn utf8(bytes: &[u8]) -> Decoded {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    (valid.to_owned(), (valid.len() < bytes.len()).then_some("the next byte is not valid UTF-8"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            Ok(character) => text.push(character),
            Err(_) => return (text, Some("the next character is not valid UTF-16")),
        }
    }
    (text, (!odd_byte.is_empty()).then_some("the file ends in the middle of a UTF-16 character"))
}
