//! Splits a template into text and the words of its actions.

use drover_manifest::printable;

use super::{Span, literal};
use crate::{Error, Options, Value};

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind<'a> {
    Text(&'a str),
    Open,
    Close,
    Word(&'a str),
    Field(&'a str),
    Variable(&'a str),
    Literal(Value),
    /// One of `. , | ( ) = :=`.
    Mark(&'a str),
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind<'a>,
    pub span: Span,
    pub follows_space: bool,
}

pub(super) fn tokens<'a>(text: &'a str, options: &'a Options) -> Result<Vec<Token<'a>>, Error> {
    let mut lexer = Lexer { text, at: 0, right: &options.right, tokens: Vec::new() };
    while let Some(length) = lexer.rest().find(&options.left) {
        let open = lexer.at + length..lexer.at + length + options.left.len();
        let trims = text[open.end..].strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACES));
        let before = &lexer.rest()[..length];
        lexer.plain(if trims { before.trim_end_matches(SPACES) } else { before });
        lexer.at = open.end + if trims { 2 } else { 0 };
        if lexer.rest().starts_with("/*") { lexer.comment(&open) } else { lexer.action(&open) }?;
    }
    lexer.plain(lexer.rest());
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    right: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn push(&mut self, kind: Kind<'a>, span: Span) {
        let follows_space = self.text[..span.start].ends_with(SPACES);
        self.tokens.push(Token { kind, span, follows_space });
    }

    fn plain(&mut self, text: &'a str) {
        if !text.is_empty() {
            self.push(Kind::Text(text), self.at..self.at + text.len());
        }
    }

    /// Passes a closing delimiter, if one is next, and the space that it trims.
    fn close(&mut self) -> Option<Span> {
        let marked = self.rest().strip_prefix(SPACES).and_then(|rest| rest.strip_prefix('-'));
        let trimming = marked.and_then(|rest| rest.strip_prefix(self.right));
        let after = trimming.or_else(|| self.rest().strip_prefix(self.right))?;
        let span = self.at..self.text.len() - after.len();
        self.at = self.text.len() - trimming.map_or(after, |rest| rest.trim_start_matches(SPACES)).len();
        Some(span)
    }

    fn comment(&mut self, open: &Span) -> Result<(), Error> {
        let length =
            self.rest()[2..].find("*/").ok_or_else(|| Error::new(open, "this comment has no `*/`"))?;
        self.at += length + 4;
        let message = || format!("`{}` must come straight after a comment", self.right);
        let fault = Error::new(&(self.at - 2..self.at), message());
        self.close().map(drop).ok_or(fault)
    }

    fn action(&mut self, open: &Span) -> Result<(), Error> {
        self.push(Kind::Open, open.clone());
        loop {
            if let Some(span) = self.close() {
                self.push(Kind::Close, span);
                return Ok(());
            }
            match self.rest().chars().next() {
                None => return Err(Error::new(open, format!("this action has no `{}`", self.right))),
                Some(space) if SPACES.contains(&space) => self.at += 1,
                Some(first) => {
                    let (kind, length) = self.word(first)?;
                    self.push(kind, self.at..self.at + length);
                    self.at += length;
                }
            }
        }
    }

    fn word(&self, first: char) -> Result<(Kind<'a>, usize), Error> {
        let rest = self.rest();
        let is_fraction = first == '.' && rest[1..].starts_with(|next: char| next.is_ascii_digit());
        let (value, length) = match first {
            ':' if rest.starts_with(":=") => return Ok((Kind::Mark(":="), 2)),
            ',' | '|' | '(' | ')' | '=' => return Ok((Kind::Mark(&rest[..1]), 1)),
            '"' | '`' | '\'' => literal::quoted(rest, first),
            _ if is_fraction || matches!(first, '+' | '-' | '0'..='9') => literal::number(rest),
            _ if matches!(first, '.' | '$') || is_name_part(first) => return self.name(first),
            _ => return Err(self.stray(0, first)),
        };
        let value = value.map_err(|message| Error::new(&(self.at..self.at + length), message))?;
        Ok((Kind::Literal(value), length))
    }

    fn name(&self, first: char) -> Result<(Kind<'a>, usize), Error> {
        let after = self.rest()[first.len_utf8()..].trim_start_matches(is_name_part);
        let name = &self.rest()[..self.rest().len() - after.len()];
        let next = after.chars().next().filter(|next| !SPACES.contains(next) && !".,|:()".contains(*next));
        if let Some(next) = next.filter(|_| !after.starts_with(self.right)) {
            let error = self.stray(name.len(), next);
            return Err(match (first, next) {
                ('.', '-' | '/') => error.help("read such a key with `index`, as in `index .Labels \"a-b\"`"),
                _ => error,
            });
        }
        let kind = match name {
            "." => Kind::Mark("."),
            "true" | "false" => Kind::Literal(Value::Bool(name == "true")),
            "nil" => Kind::Literal(Value::Nil),
            _ if first == '.' => Kind::Field(&name[1..]),
            _ if first == '$' => Kind::Variable(name),
            _ => Kind::Word(name),
        };
        Ok((kind, name.len()))
    }

    fn stray(&self, offset: usize, character: char) -> Error {
        let span = self.at + offset..self.at + offset + character.len_utf8();
        Error::new(&span, format!("`{}` cannot stand here", printable(&character.to_string())))
    }
}

pub(super) fn is_name_part(character: char) -> bool {
    character == '_' || character.is_alphanumeric()
}
