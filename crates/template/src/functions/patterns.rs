//! Sprig's regular expressions, in Go's syntax.

use regex::Regex;

use super::{Arguments, Entry, Outcome};
use crate::limits::{MOST_ITEMS, fits};
use crate::{List, Value};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("regexMatch mustRegexMatch", 2..=2, |args| Ok(pattern(args)?.is_match(args.text(1)?).into())),
    ("regexFind mustRegexFind", 2..=2, |args| {
        Ok(pattern(args)?.find(args.text(1)?).map_or("", |found| found.as_str()).into())
    }),
    ("regexFindAll mustRegexFindAll", 3..=3, |args| {
        let (pattern, most) = (pattern(args)?, args.most(2)?.min(MOST_ITEMS + 1));
        let found = Value::strings(pattern.find_iter(args.text(1)?).take(most).map(|found| found.as_str()));
        Ok(if found.is_true() { found } else { Value::List(List::nil()) })
    }),
    ("regexReplaceAll mustRegexReplaceAll", 3..=3, |args| replace(args, args.text(2)?)),
    ("regexReplaceAllLiteral mustRegexReplaceAllLiteral", 3..=3, |args| {
        replace(args, &args.text(2)?.replace('$', "$$"))
    }),
    ("regexSplit mustRegexSplit", 3..=3, split),
    ("regexQuoteMeta", 1..=1, |args| {
        let escape = |mark| r"\.+*?()|[]{}^$".contains(mark).then_some('\\').into_iter().chain([mark]);
        Ok(args.text(0)?.chars().flat_map(escape).collect::<String>().into())
    }),
];

fn pattern(args: Arguments) -> Outcome<Regex> {
    Regex::new(&translated(args.text(0)?)).map_err(|error| {
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("the pattern is not valid: {cause}")
    })
}

/// Go's classes are ASCII, and it takes as plain characters some marks to which Rust gives a meaning.
fn translated(pattern: &str) -> String {
    let (mut result, mut rest, mut class_start) = (String::new(), pattern.chars(), None);
    while let Some(character) = rest.next() {
        let after = rest.as_str();
        match (character, class_start) {
            ('\\', _) => result += &escape(&mut rest),
            ('[', None) => {
                result.push('[');
                class_start = Some(result.len() + usize::from(after.starts_with('^')));
            }
            ('[', Some(_)) if let Some((name, after)) = named_class(after) => {
                result += &format!("[{name}:]");
                rest = after.chars();
            }
            (']', Some(start)) if start < result.len() => {
                result.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => result.extend(['\\', character]),
            ('{', None) if !is_repetition(after) => result += r"\{",
            _ => result.push(character),
        }
    }
    result
}

/// The `:alpha` of `[:alpha:]`, and what follows it all.
fn named_class(after_bracket: &str) -> Option<(&str, &str)> {
    let rest = after_bracket
        .strip_prefix(':')?
        .trim_start_matches(|next: char| next.is_ascii_alphabetic() || next == '^');
    Some((&after_bracket[..after_bracket.len() - rest.len()], rest.strip_prefix(":]")?))
}

fn is_repetition(after_brace: &str) -> bool {
    after_brace.starts_with(|next: char| next.is_ascii_digit())
        && after_brace.trim_start_matches(|next: char| next.is_ascii_digit() || next == ',').starts_with('}')
}

fn escape(rest: &mut std::str::Chars) -> String {
    let Some(letter) = rest.next() else { return "\\".into() };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    match letter {
        'd' | 'D' => format!("[{negation}0-9]"),
        'w' | 'W' => format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' => format!(r"[{negation}\t\n\f\r ]"),
        'b' => r"(?-u:\b)".into(),
        '<' | '>' => letter.into(),
        'Q' => {
            let (literal, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
            *rest = after.chars();
            regex::escape(literal)
        }
        'p' | 'P' | 'x' if rest.as_str().starts_with('{') => {
            format!("\\{letter}{}}}", rest.take_while(|next| *next != '}').collect::<String>())
        }
        _ => format!("\\{letter}"),
    }
}

fn replace(args: Arguments, replacement: &str) -> Outcome {
    let (text, references) = (args.text(1)?, replacement.matches('$').count());
    let (mut result, mut done) = (String::new(), 0);
    for groups in pattern(args)?.captures_iter(text) {
        let whole = groups.get_match();
        fits(result.len().saturating_add(whole.len().saturating_mul(references)))?;
        result += &text[done..whole.start()];
        groups.expand(replacement, &mut result);
        done = whole.end();
    }
    Ok((result + &text[done..]).into())
}

/// Unlike Rust, Go makes no empty part for an empty match at either end.
fn split(args: Arguments) -> Outcome {
    let (pattern, text, most) = (pattern(args)?, args.text(1)?, args.most(2)?.min(MOST_ITEMS + 1));
    let is_inside = |found: &regex::Match| found.end() > 0 && found.start() < text.len();
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in pattern.find_iter(text).filter(is_inside).take(most.saturating_sub(1)) {
        parts.push(&text[start..found.start()]);
        start = found.end();
    }
    parts.extend((most > 0).then_some(&text[start..]));
    Ok(Value::strings(parts))
}
