//! Reads a template's blocks: `if`, `with`, `range`, `define` and the rest.

use std::collections::BTreeMap;

use drover_manifest::printable;

use super::lexer::{self, Kind, Token};
use super::{Node, Span, Tree};
use crate::limits::{self, DEEPEST_NESTING};
use crate::{Error, Options, Value};

pub(crate) fn parse(text: &str, options: &Options) -> Result<Tree, Error> {
    let mut parser = Parser {
        text,
        options,
        tokens: lexer::tokens(text, options)?,
        at: 0,
        variables: vec!["$"],
        depth: 0,
        is_in_range: false,
        defined: BTreeMap::new(),
    };
    let (main, stop) = parser.nodes()?;
    match stop.kind {
        Kind::Word(word) => {
            Err(Error::new(&stop.span, format!("this `{word}` belongs to no `if`, `with` or `range`")))
        }
        _ => Ok(Tree { main, defined: parser.defined }),
    }
}

pub(super) struct Parser<'a> {
    text: &'a str,
    pub options: &'a Options,
    tokens: Vec<Token<'a>>,
    at: usize,
    pub variables: Vec<&'a str>,
    depth: usize,
    is_in_range: bool,
    defined: BTreeMap<String, Vec<Node>>,
}

impl<'a> Parser<'a> {
    pub fn peek(&self, ahead: usize) -> Token<'a> {
        let end = || Token { kind: Kind::End, span: self.text.len()..self.text.len(), follows_space: false };
        self.tokens.get(self.at + ahead).cloned().unwrap_or_else(end)
    }

    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek(0);
        self.at += 1;
        token
    }

    /// Passes the next token if it is of this kind.
    pub fn take(&mut self, kind: &Kind) -> bool {
        let is_next = self.peek(0).kind == *kind;
        self.at += usize::from(is_next);
        is_next
    }

    pub fn unexpected(&self, token: &Token, wanted: &str) -> Error {
        let found = printable(self.text[token.span.clone()].trim());
        Error::new(&token.span, format!("expected {wanted}, but found `{found}`"))
    }

    pub fn nested<T>(
        &mut self,
        span: &Span,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.depth >= DEEPEST_NESTING {
            return Err(Error::new(span, limits::too_deep()));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn close(&mut self) -> Result<(), Error> {
        let token = self.next();
        if token.kind == Kind::Close {
            return Ok(());
        }
        Err(self.unexpected(&token, &format!("`{}`", self.options.right)))
    }

    /// The nodes up to an `else`, an `end` or the end of the text, and which of those it was.
    fn nodes(&mut self) -> Result<(Vec<Node>, Token<'a>), Error> {
        let mut nodes = Vec::new();
        loop {
            let token = self.next();
            match token.kind {
                Kind::End => return Ok((nodes, token)),
                Kind::Text(text) => nodes.push(Node::Text(text.to_owned(), token.span)),
                _ if matches!(self.peek(0).kind, Kind::Word("else" | "end")) => {
                    return Ok((nodes, self.next()));
                }
                _ => nodes.extend(self.action()?),
            }
        }
    }

    fn action(&mut self) -> Result<Option<Node>, Error> {
        let Token { kind: Kind::Word(word), span, .. } = self.peek(0) else { return self.output() };
        let read = match word {
            "if" | "with" => Self::choice,
            "range" => Self::range,
            "define" => Self::define,
            "template" | "block" => Self::call,
            "break" | "continue" => Self::jump,
            _ => return self.output(),
        };
        self.at += 1;
        self.nested(&span, |parser| read(parser, word, &span))
    }

    fn output(&mut self) -> Result<Option<Node>, Error> {
        let pipeline = self.pipeline(1)?;
        self.close().map(|()| Some(Node::Action(pipeline)))
    }

    /// The inside of a block, and whether it stopped at an `else`.
    fn body(&mut self, word: &str, span: &Span) -> Result<(Vec<Node>, Option<Span>), Error> {
        self.close()?;
        let scope = self.variables.len();
        let (nodes, stop) = self.nodes()?;
        self.variables.truncate(scope);
        match stop.kind {
            Kind::Word("else") => Ok((nodes, Some(stop.span))),
            Kind::Word(_) => self.close().map(|()| (nodes, None)),
            _ => {
                let help = format!("close it with `{} end {}`", self.options.left, self.options.right);
                Err(Error::new(span, format!("this `{word}` has no `end`")).help(help))
            }
        }
    }

    fn last_body(&mut self, word: &str, span: &Span) -> Result<Vec<Node>, Error> {
        match self.body(word, span)? {
            (nodes, None) => Ok(nodes),
            (_, Some(span)) => {
                Err(Error::new(&span, format!("expected the `end` of the `{word}`, but found `else`")))
            }
        }
    }

    fn choice(&mut self, word: &str, span: &Span) -> Result<Option<Node>, Error> {
        let (scope, mut branches) = (self.variables.len(), Vec::new());
        let otherwise = loop {
            let condition = self.pipeline(1)?;
            let (body, other) = self.body(word, span)?;
            branches.push((condition, body));
            match other {
                None => break Vec::new(),
                Some(_) if self.take(&Kind::Word(word)) => {}
                Some(_) => break self.last_body(word, span)?,
            }
        };
        self.variables.truncate(scope);
        Ok(Some(Node::Choice { sets_dot: word == "with", branches, otherwise }))
    }

    fn range(&mut self, word: &str, span: &Span) -> Result<Option<Node>, Error> {
        let scope = self.variables.len();
        let over = self.pipeline(2)?;
        let was_in_range = std::mem::replace(&mut self.is_in_range, true);
        let (body, other) = self.body(word, span)?;
        self.is_in_range = was_in_range;
        let otherwise = if other.is_some() { self.last_body(word, span)? } else { Vec::new() };
        self.variables.truncate(scope);
        Ok(Some(Node::Range { over, body, otherwise }))
    }

    fn jump(&mut self, word: &str, span: &Span) -> Result<Option<Node>, Error> {
        if !self.is_in_range {
            return Err(Error::new(span, format!("this `{word}` is not inside a `range`")));
        }
        self.close().map(|()| Some(if word == "break" { Node::Break } else { Node::Continue }))
    }

    fn define(&mut self, word: &str, span: &Span) -> Result<Option<Node>, Error> {
        if self.depth > 1 {
            return Err(Error::new(span, "a `define` cannot be inside another block"));
        }
        let (name, _) = self.template_name()?;
        self.definition(name, word, span).map(|()| None)
    }

    fn call(&mut self, word: &str, span: &Span) -> Result<Option<Node>, Error> {
        let (name, name_span) = self.template_name()?;
        let has_argument = word == "block" || self.peek(0).kind != Kind::Close;
        let argument = has_argument.then(|| self.pipeline(1)).transpose()?;
        if word == "block" { self.definition(name.clone(), word, span) } else { self.close() }?;
        Ok(Some(Node::Template { name, span: name_span, argument }))
    }

    fn template_name(&mut self) -> Result<(String, Span), Error> {
        match self.next() {
            Token { kind: Kind::Literal(Value::String(name)), span, .. } => Ok((name.to_string(), span)),
            token => Err(self.unexpected(&token, "a template's name in double quotes")),
        }
    }

    fn definition(&mut self, name: String, word: &str, span: &Span) -> Result<(), Error> {
        let variables = std::mem::replace(&mut self.variables, vec!["$"]);
        let was_in_range = std::mem::replace(&mut self.is_in_range, false);
        let body = self.last_body(word, span)?;
        (self.variables, self.is_in_range) = (variables, was_in_range);
        let is_blank = |nodes: &[Node]| {
            nodes.iter().all(|node| matches!(node, Node::Text(text, _) if text.trim().is_empty()))
        };
        if self.defined.get(&name).is_none_or(|earlier| is_blank(earlier)) {
            self.defined.insert(name, body);
        } else if !is_blank(&body) {
            return Err(Error::new(span, format!("the template `{}` is defined twice", printable(&name))));
        }
        Ok(())
    }
}
