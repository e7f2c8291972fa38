//! Text in Go's quotes.

/// `text` between two `mark`s, with escapes for all that is invisible, or for all that is not ASCII.
pub(crate) fn quote(text: &str, mark: char, is_ascii: bool) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        let code = u32::from(character);
        let letter = "\x07\x08\x0c\n\r\t\x0b".find(character).and_then(|at| "abfnrtv".chars().nth(at));
        match letter {
            Some(letter) => quoted.extend(['\\', letter]),
            None if character == mark || character == '\\' => quoted.extend(['\\', character]),
            None if is_printable(character) && (character.is_ascii() || !is_ascii) => quoted.push(character),
            None if character.is_ascii() => quoted += &format!("\\x{code:02x}"),
            None if code <= 0xffff => quoted += &format!("\\u{code:04x}"),
            None => quoted += &format!("\\U{code:08x}"),
        }
    }
    quoted.push(mark);
    quoted
}

pub(crate) fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    // Rust escapes what Go does, and also a combining mark if it comes first.
    format!("a{character}").escape_debug().count() == 2
}
