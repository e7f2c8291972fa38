//! Reads JSON pointers and jq paths. A fault is the end of a sentence about the text.

use regex::Regex;
use serde_json::Value;

use super::jq::{Filter, Operator};

/// With `DEEPEST`, this bounds the recursion of parsing and of running a path.
const LONGEST: usize = 1024;
const DEEPEST: usize = 16;

const SUPPORTED: &str = "fields, indexes, [], ?, |, commas and select(), with ==, !=, and, or, not, has, \
                         startswith, endswith, contains and test";

type Parsed<T = Filter> = Result<T, String>;

fn bounded(text: &str) -> Parsed<&str> {
    if text.len() > LONGEST { Err(format!("is longer than {LONGEST} bytes")) } else { Ok(text) }
}

pub(super) fn pointer(text: &str) -> Parsed {
    let tokens =
        bounded(text)?.strip_prefix('/').ok_or("is not a JSON pointer, which starts with /")?.split('/');
    Ok(Filter::Pipe(tokens.map(|token| Filter::Token(token.replace("~1", "/").replace("~0", "~"))).collect()))
}

pub(super) fn expression(text: &str) -> Parsed {
    let mut parser = Parser { rest: bounded(text)?, depth: 0, is_in_select: false };
    let filter = parser.pipe()?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.fault());
    }
    if filter.is_path() { Ok(filter) } else { Err("gives a value, and not the path of a field".to_owned()) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    is_in_select: bool,
}

impl<'a> Parser<'a> {
    fn fault(&self) -> String {
        match self.rest.trim() {
            "" => "ends too soon".to_owned(),
            rest => format!("cannot be read from {rest:?}; of jq, drover knows {SUPPORTED}"),
        }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.fault()) }
    }

    fn take(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(word).filter(|rest| !rest.starts_with(is_in_word));
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn pipe(&mut self) -> Parsed {
        let mut stages = vec![self.comma()?];
        while self.eat("|") {
            stages.push(self.comma()?);
        }
        Ok(Filter::Pipe(stages))
    }

    /// In a condition, commas would multiply the work at each level.
    fn comma(&mut self) -> Parsed {
        let mut all = vec![self.or()?];
        while !self.is_in_select && self.eat(",") {
            all.push(self.or()?);
        }
        Ok(Filter::Comma(all))
    }

    fn or(&mut self) -> Parsed {
        self.chain("or", Operator::Or, |parser| parser.chain("and", Operator::And, Self::comparison))
    }

    fn chain(&mut self, word: &str, operator: Operator, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while self.eat_word(word) {
            left = Filter::Binary(operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Parsed {
        let left = self.term()?;
        match [("==", Operator::Equal), ("!=", Operator::Unequal)]
            .into_iter()
            .find(|(symbol, _)| self.eat(symbol))
        {
            Some((_, operator)) => Ok(Filter::Binary(operator, Box::new([left, self.term()?]))),
            None => Ok(left),
        }
    }

    fn term(&mut self) -> Parsed {
        self.rest = self.rest.trim_start();
        let mut stages = if self.rest.starts_with('.') { Vec::new() } else { vec![self.primary()?] };
        loop {
            if self.rest.trim_start().starts_with("..") {
                return Err(self.fault());
            } else if self.eat(".") {
                if self.rest.starts_with('"') {
                    stages.push(Filter::Key(self.string()?));
                } else if self.rest.starts_with(is_in_word) {
                    stages.push(Filter::Key(self.take(is_in_word).to_owned()));
                } else if !stages.is_empty() && !self.rest.starts_with('[') {
                    return Err(self.fault());
                }
            } else if self.eat("[") {
                stages.push(self.subscript()?);
                self.require("]")?;
            } else if !self.eat("?") {
                return Ok(Filter::Pipe(stages));
            }
        }
    }

    fn subscript(&mut self) -> Parsed {
        self.rest = self.rest.trim_start();
        match self.rest.chars().next() {
            Some(']') => Ok(Filter::Each),
            Some('"') => self.string().map(Filter::Key),
            _ => {
                let fault = self.fault();
                self.take(|c| c.is_ascii_digit() || c == '-').parse().map(Filter::Index).map_err(|_| fault)
            }
        }
    }

    fn primary(&mut self) -> Parsed {
        if self.rest.starts_with('(') {
            return self.parenthesised();
        }
        if self.rest.starts_with('"') {
            return self.string().map(|text| Filter::Literal(text.into()));
        }
        let fault = self.fault();
        let is_number = self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        let pattern = match self.take(|c| is_in_word(c) || (is_number && matches!(c, '-' | '.'))) {
            "select" => {
                let outer = std::mem::replace(&mut self.is_in_select, true);
                let condition = self.parenthesised()?;
                self.is_in_select = outer;
                return Ok(Filter::Select(Box::new(condition)));
            }
            "not" => return Ok(Filter::Not),
            "has" => return self.argument().map(Filter::Has),
            "startswith" => format!("^{}", regex::escape(&self.argument()?)),
            "endswith" => format!("{}$", regex::escape(&self.argument()?)),
            "contains" => regex::escape(&self.argument()?),
            "test" => self.argument()?,
            word => return word.parse::<Value>().map(Filter::Literal).map_err(|_| fault),
        };
        Regex::new(&pattern)
            .map(Filter::Matches)
            .map_err(|_| format!("has a bad regular expression, {pattern:?}"))
    }

    fn parenthesised(&mut self) -> Parsed {
        self.require("(")?;
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(format!("has parentheses more than {DEEPEST} deep"));
        }
        let inner = self.pipe()?;
        self.depth -= 1;
        self.require(")").map(|()| inner)
    }

    fn argument(&mut self) -> Parsed<String> {
        self.require("(")?;
        let text = self.string()?;
        self.require(")").map(|()| text)
    }

    fn string(&mut self) -> Parsed<String> {
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = stream.next().and_then(Result::ok).ok_or_else(|| self.fault())?;
        self.rest = &self.rest[stream.byte_offset()..];
        Ok(text)
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
