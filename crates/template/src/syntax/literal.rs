//! Go's spellings of numbers, characters and text. Each reader also says how many bytes it took.

use std::str::Chars;

use super::lexer::is_name_part;
use crate::Value;

type Read = (Result<Value, &'static str>, usize);

pub(super) fn quoted(text: &str, quote: char) -> Read {
    let mut is_escaped = false;
    let end = text[1..].find(|character| {
        let ends = (character == quote && !is_escaped) || (character == '\n' && quote != '`');
        is_escaped = character == '\\' && !is_escaped && quote != '`';
        ends
    });
    let Some(inner) = end.filter(|end| text[1 + end..].starts_with(quote)).map(|end| &text[1..=end]) else {
        return (Err("this quote is never closed"), 1);
    };
    let value = match quote {
        '`' => Ok(inner.replace('\r', "").into()),
        '"' => string(inner).ok_or("this text has a bad `\\` escape; a backslash is written `\\\\`"),
        _ => character(inner).ok_or("single quotes hold one character; put text in double quotes"),
    };
    (value, inner.len() + 2)
}

enum Piece {
    Byte(u8),
    Character(char),
}

fn string(inner: &str) -> Option<Value> {
    let (mut rest, mut bytes) = (inner.chars(), Vec::new());
    while !rest.as_str().is_empty() {
        match piece(&mut rest, '"')? {
            Piece::Byte(byte) => bytes.push(byte),
            Piece::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    String::from_utf8(bytes).ok().map(Value::from)
}

fn character(inner: &str) -> Option<Value> {
    let mut rest = inner.chars();
    let code = match piece(&mut rest, '\'')? {
        Piece::Byte(byte) => byte.into(),
        Piece::Character(character) => u32::from(character),
    };
    rest.as_str().is_empty().then_some(Value::Int(code.into()))
}

fn piece(rest: &mut Chars, quote: char) -> Option<Piece> {
    let first = rest.next()?;
    if first != '\\' {
        return Some(Piece::Character(first));
    }
    let kind = rest.next()?;
    let mut digits = |count, radix, start| {
        (0..count).try_fold(start, |code: u32, _| Some(code * radix + rest.next()?.to_digit(radix)?))
    };
    Some(match kind {
        'x' => Piece::Byte(digits(2, 16, 0)?.try_into().ok()?),
        '0'..='7' => Piece::Byte(digits(2, 8, kind.to_digit(8)?)?.try_into().ok()?),
        'u' => Piece::Character(char::from_u32(digits(4, 16, 0)?)?),
        'U' => Piece::Character(char::from_u32(digits(8, 16, 0)?)?),
        _ if kind == quote || kind == '\\' => Piece::Character(kind),
        _ => Piece::Byte(*b"\x07\x08\x0c\n\r\t\x0b".get("abfnrtv".find(kind)?)?),
    })
}

pub(super) fn number(text: &str) -> Read {
    let mut previous = 'e';
    let is_hexadecimal =
        text.trim_start_matches(['+', '-']).get(..2).is_some_and(|it| it.eq_ignore_ascii_case("0x"));
    let length = text.char_indices().find_map(|(at, character)| {
        let may_be_signed = at == 0 || (matches!(previous, 'e' | 'E') && !is_hexadecimal);
        previous = character;
        let belongs =
            is_name_part(character) || character == '.' || (may_be_signed && "+-".contains(character));
        (!belongs).then_some(at)
    });
    let spelling = &text[..length.unwrap_or(text.len())];
    let fault = match spelling {
        "-" => "a `-` that trims must touch the delimiter, with a space on its other side",
        _ => "this is not a number that fits in 64 bits",
    };
    (number_value(&spelling.to_ascii_lowercase()).ok_or(fault), spelling.len())
}

fn number_value(spelling: &str) -> Option<Value> {
    if spelling.ends_with('_') || spelling.contains("__") {
        return None;
    }
    let spelling = spelling.replace('_', "");
    let (sign, unsigned) = spelling.split_at(usize::from(spelling.starts_with(['+', '-'])));
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.contains(['.', 'e']) => {
            return spelling.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
        }
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok().map(Value::Int)
}
