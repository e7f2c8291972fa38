//! The part of jq that picks fields. Where jq would stop at a value of the wrong type, this passes over it.

use regex::Regex;
use serde_json::Value;

static NULL: Value = Value::Null;
static BOOLEANS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];

#[derive(Debug)]
pub(super) enum Filter {
    Key(String),
    /// From the end, if negative.
    Index(i64),
    /// A part of a JSON pointer, which is a key or an index according to what it meets.
    Token(String),
    Each,
    /// With no stages, this is `.`.
    Pipe(Vec<Filter>),
    Comma(Vec<Filter>),
    Select(Box<Filter>),
    Literal(Value),
    Binary(Operator, Box<[Filter; 2]>),
    Not,
    Has(String),
    /// `test`, and also `startswith`, `endswith` and `contains`.
    Matches(Regex),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Equal,
    Unequal,
    And,
    Or,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Key(String),
    Index(usize),
}

/// A value, which is null if it is missing, and the way to it.
pub(super) type Found<'a> = (Vec<Step>, &'a Value);

impl Filter {
    /// Whether it gives fields of its input, and not new values.
    pub(super) fn is_path(&self) -> bool {
        match self {
            Self::Key(_) | Self::Index(_) | Self::Token(_) | Self::Each | Self::Select(_) => true,
            Self::Pipe(all) | Self::Comma(all) => all.iter().all(Self::is_path),
            Self::Literal(_) | Self::Binary(..) | Self::Not | Self::Has(_) | Self::Matches(_) => false,
        }
    }

    pub(super) fn run<'a>(&'a self, input: &'a Value) -> Vec<Found<'a>> {
        let key = |key: &str| vec![(vec![Step::Key(key.to_owned())], input.get(key).unwrap_or(&NULL))];
        let index = |at: Option<usize>| {
            Vec::from_iter(at.and_then(|at| Some((vec![Step::Index(at)], input.get(at)?))))
        };
        let boolean = |answer: bool| vec![(Vec::new(), &BOOLEANS[usize::from(answer)])];
        match (self, input) {
            (Self::Key(name) | Self::Token(name), Value::Object(_) | Value::Null) => key(name),
            (Self::Token(token), Value::Array(_)) => index(token.parse().ok()),
            (Self::Index(at), Value::Array(items)) => {
                let from_start = if *at < 0 { at.saturating_add_unsigned(items.len() as u64) } else { *at };
                index(from_start.try_into().ok())
            }
            (Self::Each, Value::Array(items)) => (0..items.len()).flat_map(|at| index(Some(at))).collect(),
            (Self::Each, Value::Object(fields)) => fields.keys().flat_map(|name| key(name)).collect(),
            (Self::Pipe(stages), _) => {
                stages.iter().fold(vec![(Vec::new(), input)], |found, stage| stage.after(found))
            }
            (Self::Comma(all), _) => all.iter().flat_map(|filter| filter.run(input)).collect(),
            (Self::Select(condition), _) if condition.run(input).iter().any(|(_, value)| is_true(value)) => {
                vec![(Vec::new(), input)]
            }
            (Self::Literal(value), _) => vec![(Vec::new(), value)],
            (Self::Binary(operator, sides), _) => {
                let [left, right] = sides.each_ref().map(|side| side.run(input));
                let is_possible =
                    |answer: &bool| left.iter().any(|(_, left)| operator.can_give(*answer, left, &right));
                [false, true].into_iter().filter(is_possible).flat_map(boolean).collect()
            }
            (Self::Not, _) => boolean(!is_true(input)),
            (Self::Has(name), _) => boolean(input.get(name).is_some()),
            (Self::Matches(regex), Value::String(text)) => boolean(regex.is_match(text)),
            _ => Vec::new(),
        }
    }

    /// Repeats are dropped, or each `,` in a pipe would double the work.
    fn after<'a>(&'a self, inputs: Vec<Found<'a>>) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        for (way, input) in inputs {
            found
                .extend(self.run(input).into_iter().map(|(rest, value)| ([&way[..], &rest].concat(), value)));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.dedup_by(|a, b| a.0 == b.0 && std::ptr::eq(a.1, b.1));
        found
    }
}

impl Operator {
    fn can_give(self, answer: bool, left: &Value, right: &[Found<'_>]) -> bool {
        let mut right = right.iter().map(|(_, value)| *value);
        match (self, is_true(left)) {
            (Self::Equal, _) => right.any(|right| (left == right) == answer),
            (Self::Unequal, _) => right.any(|right| (left != right) == answer),
            (Self::And, false) => !answer,
            (Self::Or, true) => answer,
            (Self::And | Self::Or, _) => right.any(|right| is_true(right) == answer),
        }
    }
}

fn is_true(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}
