//! A template's text as a tree.

mod lexer;
mod literal;
mod parser;
mod pipeline;

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use self::parser::parse;
use crate::Value;
use crate::functions::Callee;

pub(crate) type Span = Range<usize>;

#[derive(Debug)]
pub(crate) struct Tree {
    pub main: Vec<Node>,
    pub defined: BTreeMap<String, Vec<Node>>,
}

#[derive(Debug)]
pub(crate) enum Node {
    Text(String, Span),
    Action(Pipeline),
    /// An `if` or a `with`, and its chain of `else`s.
    Choice {
        sets_dot: bool,
        branches: Vec<(Pipeline, Vec<Node>)>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: String,
        span: Span,
        argument: Option<Pipeline>,
    },
    Break,
    Continue,
}

#[derive(Debug)]
pub(crate) struct Pipeline {
    pub variables: Vec<String>,
    /// Whether the variables exist already: `=`, and not `:=`.
    pub assigns: bool,
    pub commands: Vec<Command>,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

#[derive(Debug)]
pub(crate) struct Operand {
    pub term: Term,
    pub fields: Vec<(String, Span)>,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) enum Term {
    Dot,
    Literal(Value),
    Variable(String),
    Function(String, Callee),
    Group(Pipeline),
}
