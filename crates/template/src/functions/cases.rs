//! Sprig's functions that change the case of letters.

use super::{Arguments, Entry, Outcome};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("upper", 1..=1, |args| recase(args, |_, letter| upper(letter))),
    ("lower", 1..=1, |args| recase(args, |_, letter| lower(letter))),
    ("swapcase", 1..=1, |args| {
        recase(args, |_, letter| if letter.is_uppercase() { lower(letter) } else { upper(letter) })
    }),
    ("untitle", 1..=1, |args| {
        recase(args, |before, letter| if before.is_whitespace() { lower(letter) } else { letter })
    }),
    ("title", 1..=1, |args| {
        recase(args, |before, letter| {
            let is_mark = before.is_ascii() && !before.is_ascii_alphanumeric() && before != '_';
            if is_mark || before.is_whitespace() { upper(letter) } else { letter }
        })
    }),
    ("initials", 1..=1, |args| {
        Ok(args.text(0)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>().into())
    }),
    ("camelcase", 1..=1, |args| Ok(camel_case(args.text(0)?).into())),
    ("snakecase", 1..=1, |args| Ok(separated(args.text(0)?, '_').into())),
    ("kebabcase", 1..=1, |args| Ok(separated(args.text(0)?, '-').into())),
];

/// Go maps a character to one character, so `ß` has no capital.
fn upper(letter: char) -> char {
    Some(letter.to_uppercase()).filter(|all| all.len() == 1).and_then(|mut all| all.next()).unwrap_or(letter)
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

/// Changes each character, given the one before it.
fn recase(args: Arguments, change: fn(char, char) -> char) -> Outcome {
    let text = args.text(0)?;
    let pairs = std::iter::once(' ').chain(text.chars()).zip(text.chars());
    Ok(pairs.map(|(before, letter)| change(before, letter)).collect::<String>().into())
}

fn is_joiner(character: char) -> bool {
    matches!(character, '-' | '_') || character.is_whitespace()
}

/// Each word but the first starts with a capital, in place of the joiner before it.
fn camel_case(text: &str) -> String {
    let (mut result, mut is_first) = (String::new(), true);
    for piece in text.split_inclusive(is_joiner) {
        let mut letters = piece.chars().peekable();
        if let Some(initial) = letters.next_if(|initial| !is_joiner(*initial)) {
            if !is_first {
                result.pop();
            }
            result.push(if std::mem::take(&mut is_first) { lower(initial) } else { upper(initial) });
            while let Some(capital) = letters.next_if(|next| initial.is_uppercase() && next.is_uppercase()) {
                result.push(lower(capital));
            }
        }
        result.extend(letters);
    }
    result
}

/// Lower case, with `joiner` between words. Digits go with the small letters after them, if there are any.
fn separated(text: &str, joiner: char) -> String {
    let letters: Vec<_> = text.chars().collect();
    let is_small = |letter: &char| letter.is_alphabetic() && !letter.is_uppercase();
    let (mut result, mut is_in_numbered_word) = (String::new(), false);
    for (at, letter) in letters.iter().enumerate() {
        let before = letters[..at].last().filter(|before| before.is_alphanumeric());
        let mut after = letters.iter().skip(at + 1);
        let starts_word = before.is_some_and(|before| match letter {
            _ if letter.is_uppercase() => !before.is_uppercase() || after.next().is_some_and(is_small),
            _ if letter.is_numeric() && !is_in_numbered_word => {
                after.find(|next| !next.is_numeric()).is_some_and(is_small)
            }
            _ => false,
        });
        is_in_numbered_word = letter.is_numeric() || (is_in_numbered_word && is_small(letter));
        result.extend(starts_word.then_some(joiner));
        result.push(if is_joiner(*letter) { joiner } else { lower(*letter) });
    }
    result
}
