//! Reads the inside of an action: variables, commands and their operands.

use super::lexer::{Kind, Token};
use super::parser::Parser;
use super::{Command, Operand, Pipeline, Span, Term};
use crate::Error;

impl<'a> Parser<'a> {
    /// A pipeline that sets at most `most_variables`.
    pub(super) fn pipeline(&mut self, most_variables: usize) -> Result<Pipeline, Error> {
        let start = self.peek(0).span.start;
        let (variables, assigns) = self.declaration(most_variables)?;
        let mut commands = vec![self.command()?];
        while self.take(&Kind::Mark("|")) && !matches!(self.peek(0).kind, Kind::Close | Kind::Mark(")")) {
            let command = self.command()?;
            if matches!(command.head.term, Term::Literal(_) | Term::Dot) && command.head.fields.is_empty() {
                return Err(Error::new(&command.head.span, "only a function can come after `|`"));
            }
            commands.push(command);
        }
        let end = commands.last().map_or(start, |last| last.arguments.last().unwrap_or(&last.head).span.end);
        self.variables.extend(&variables);
        Ok(Pipeline {
            variables: variables.into_iter().map(str::to_owned).collect(),
            assigns,
            commands,
            span: start..end,
        })
    }

    fn declaration(&mut self, most: usize) -> Result<(Vec<&'a str>, bool), Error> {
        let mut names = Vec::new();
        while let (Kind::Variable(name), Kind::Mark(mark @ ("," | "=" | ":="))) =
            (self.peek(0).kind, self.peek(1).kind)
        {
            let span = self.next().span;
            self.next();
            names.push(name);
            if mark != "," {
                return Ok((names, mark == "="));
            }
            if names.len() >= most {
                return Err(Error::new(
                    &span,
                    "too many variables: a `range` sets two, and anything else one",
                ));
            }
        }
        if names.is_empty() {
            Ok((names, false))
        } else {
            Err(self.unexpected(&self.peek(0), "a variable and `:=`"))
        }
    }

    fn command(&mut self) -> Result<Command, Error> {
        let mut command = Command { head: self.operand()?, arguments: Vec::new() };
        loop {
            let next = self.peek(0);
            match next.kind {
                Kind::Close | Kind::Mark("|" | ")") => return Ok(command),
                _ if next.follows_space => command.arguments.push(self.operand()?),
                _ => return Err(self.unexpected(&next, "a space")),
            }
        }
    }

    fn operand(&mut self) -> Result<Operand, Error> {
        let token = self.next();
        let (mut span, mut fields) = (token.span.clone(), Vec::new());
        let term = match token.kind {
            Kind::Mark(".") => return Ok(Operand { term: Term::Dot, fields, span }),
            Kind::Literal(value) => return Ok(Operand { term: Term::Literal(value), fields, span }),
            Kind::Field(name) => {
                fields.push((name.to_owned(), token.span));
                Term::Dot
            }
            Kind::Variable(name) => self.variable(name, &span)?,
            Kind::Word(name) => self.function(name, &span)?,
            Kind::Mark("(") => {
                let group = self.nested(&span, |parser| parser.pipeline(1))?;
                let close = self.next();
                if close.kind != Kind::Mark(")") {
                    return Err(Error::new(&span, "this `(` has no `)`"));
                }
                span.end = close.span.end;
                Term::Group(group)
            }
            _ => return Err(self.unexpected(&token, "a value")),
        };
        while let Token { kind: Kind::Field(name), span: field, follows_space: false } = self.peek(0) {
            self.next();
            span.end = field.end;
            fields.push((name.to_owned(), field));
        }
        Ok(Operand { term, fields, span })
    }

    fn variable(&self, name: &str, span: &Span) -> Result<Term, Error> {
        if self.variables.contains(&name) {
            return Ok(Term::Variable(name.to_owned()));
        }
        Err(Error::undeclared(name, span).suggest(name, self.variables.iter().skip(1).copied()))
    }

    fn function(&self, name: &str, span: &Span) -> Result<Term, Error> {
        let unknown = || {
            let error = Error::new(span, format!("there is no function `{name}`"));
            error.help(format!("a field is written `.{name}`")).suggest(name, self.options.function_names())
        };
        Ok(Term::Function(name.to_owned(), self.options.callee(name).ok_or_else(unknown)?))
    }
}
