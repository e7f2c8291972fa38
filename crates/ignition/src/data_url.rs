//! A strict reader of data URLs (RFC 2397). Lenient ones drop what follows a `#`, which corrupts a file.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::{DecodeError, Engine, alphabet};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Why a data URL cannot be read. Offsets count bytes from the start of the URL, from 0.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DataUrlError {
    /// The separator between media type and data is missing.
    #[error("the data URL has no comma before its data")]
    NoComma,
    /// What precedes the comma is malformed.
    #[error("the data URL's media type is not of the form `text/plain;charset=utf-8;base64`")]
    MediaType,
    /// A character must be percent-encoded.
    #[error("the data URL has a raw {character:?} at offset {offset}")]
    RawCharacter {
        /// The first such character.
        character: char,
        /// Where it is.
        offset: usize,
    },
    /// A percent sign starts no escape.
    #[error("the data URL has a `%` without two hexadecimal digits at offset {0}")]
    Escape(usize),
    /// A character is not base64.
    #[error("the data URL's base64 has {character:?} at offset {offset}")]
    Base64Character {
        /// The first such character.
        character: char,
        /// Where it is.
        offset: usize,
    },
    /// The base64 is cut short.
    #[error("the data URL's base64 is cut short, or wrongly padded")]
    Base64Length,
}

impl DataUrlError {
    pub(crate) fn help(&self) -> String {
        match self {
            Self::NoComma | Self::MediaType => {
                "start with `data:,` or `data:text/plain;charset=utf-8;base64,`".into()
            }
            Self::RawCharacter { character, .. } => {
                let escape: String =
                    character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
                format!("write it as `{escape}`, or use base64")
            }
            Self::Escape(_) => "write a percent sign as `%25`".into(),
            Self::Base64Character { .. } | Self::Base64Length => {
                "encode the file again with `base64 -w0`".into()
            }
        }
    }
}

pub(crate) fn decode(url: &str) -> Result<Vec<u8>, DataUrlError> {
    let (header, data) = url.split_once(',').ok_or(DataUrlError::NoComma)?;
    let start = header.len() + 1;
    let header = header.strip_prefix("data:").ok_or(DataUrlError::MediaType)?;
    let media_type = header.strip_suffix(";base64");
    if !is_media_type(media_type.unwrap_or(header)) {
        return Err(DataUrlError::MediaType);
    }
    if media_type.is_some() { decode_base64(data, start) } else { decode_percent(data, start) }
}

fn is_media_type(text: &str) -> bool {
    const FAMILIES: [&str; 9] =
        ["text", "image", "audio", "video", "application", "message", "multipart", "x-", "X-"];
    let is_token = |text: &str| {
        !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_graphic() && !br#"()<>@,;:\"/[]?="#.contains(&byte))
    };
    let is_quoted = |text: &str| text.len() > 1 && text.starts_with('"') && text.ends_with('"');
    let is_type = |(family, subtype): (&str, &str)| {
        is_token(family) && is_token(subtype) && FAMILIES.iter().any(|known| family.starts_with(known))
    };
    let mut parts = text.split(';');
    parts.next().is_some_and(|first| first.is_empty() || first.split_once('/').is_some_and(is_type))
        && parts.all(|part| {
            part.split_once('=')
                .is_some_and(|(name, value)| is_token(name) && (is_token(value) || is_quoted(value)))
        })
}

fn decode_base64(data: &str, start: usize) -> Result<Vec<u8>, DataUrlError> {
    let at = |(offset, character)| DataUrlError::Base64Character { character, offset: start + offset };
    if let Some(stray) =
        data.char_indices().find(|(_, each)| !each.is_ascii_alphanumeric() && !"+/=".contains(*each))
    {
        return Err(at(stray));
    }
    BASE64.decode(data).map_err(|error| match error {
        DecodeError::InvalidByte(offset, byte) => at((offset, byte.into())),
        _ => DataUrlError::Base64Length,
    })
}

fn decode_percent(data: &str, start: usize) -> Result<Vec<u8>, DataUrlError> {
    let mut bytes = Vec::with_capacity(data.len());
    let mut characters = data.char_indices();
    while let Some((offset, character)) = characters.next() {
        let offset = start + offset;
        if character == '%' {
            let mut digit = || characters.next().and_then(|(_, digit)| digit.to_digit(16));
            let (high, low) = digit().zip(digit()).ok_or(DataUrlError::Escape(offset))?;
            bytes.push((high * 16 + low) as u8);
        } else if character.is_ascii_graphic() && !"<>#\"{}|\\^[]`".contains(character) {
            bytes.push(character as u8);
        } else {
            return Err(DataUrlError::RawCharacter { character, offset });
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::DataUrlError::*;
    use super::*;

    #[test]
    fn the_spellings_in_use_are_read() {
        for (url, expected) in [
            ("data:,", &b""[..]),
            ("data:,a+b%20c%25%0a,d", b"a+b c%\n,d"),
            ("data:;base64,aGk=", b"hi"),
            ("data:text/plain;charset=utf;base64,aGk=", b"hi"),
            ("data:text/plain;charset=\"utf-8\",%FF", b"\xff"),
        ] {
            assert_eq!(decode(url).as_deref(), Ok(expected), "{url}");
        }
    }

    #[test]
    fn a_refusal_names_the_character_and_its_offset() {
        for (url, expected) in [
            ("data:,a b", RawCharacter { character: ' ', offset: 7 }),
            ("data:,[Unit]", RawCharacter { character: '[', offset: 6 }),
            ("data:,a#b", RawCharacter { character: '#', offset: 7 }),
            ("data:,é", RawCharacter { character: 'é', offset: 6 }),
            ("data:,100%", Escape(9)),
            ("data:;base64,aG k=", Base64Character { character: ' ', offset: 15 }),
            ("data:;base64,aGk", Base64Length),
            ("data:base64,aGk=", MediaType),
            ("data:hello", NoComma),
        ] {
            assert_eq!(decode(url), Err(expected), "{url}");
        }
    }
}
