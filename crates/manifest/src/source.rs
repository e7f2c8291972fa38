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
        let source = Arc::new(Self { name: name.to_owned(), text });
        match fault {
            None => Ok(source),
            Some((offset, fault)) => {
                Err(Diagnostic::error(fault).at(&source, offset..offset).help("save the file as UTF-8 text"))
            }
        }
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
