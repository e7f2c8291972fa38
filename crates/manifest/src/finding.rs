//! What a validator says about one field.

use std::fmt;

use serde_json::Value;

use crate::{nearest, printable};

/// Whether something stops the work or only deserves a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The input is refused.
    Error,
    /// The input is used, but may not do what its author meant.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

/// The way from an object's root to one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(pub(crate) Vec<Step>);

impl FieldPath {
    /// The path through these keys.
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).to_owned())).collect())
    }

    /// The path of a field of this mapping.
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    /// The path of an item of this list.
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    /// The path that goes on from this one by `rest`.
    pub fn join(&self, rest: &Self) -> Self {
        Self([&self.0[..], &rest.0[..]].concat())
    }

    /// What this path leads to in `root`, or null.
    pub fn find<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, step| match step {
            Step::Key(key) => &value[key],
            Step::Index(index) => &value[index],
        })
    }

    /// Calls `visit` on `value`, which is at this path, and on all that is in it, parents first.
    pub fn walk<'a>(&mut self, value: &'a Value, visit: &mut impl FnMut(&Self, &'a Value)) {
        visit(self, value);
        let fields =
            value.as_object().into_iter().flatten().map(|(key, field)| (Step::Key(key.clone()), field));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, item)| (Step::Index(index), item));
        for (step, child) in fields.chain(items) {
            self.0.push(step);
            self.walk(child, visit);
            self.0.pop();
        }
    }

    /// The last key on the way.
    pub fn last_key(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if position == 0 => f.write_str(&printable(key)),
            Step::Key(key) => write!(f, ".{}", printable(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// A fault in one field, with its likely fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Whether the object is refused.
    pub severity: Severity,
    /// The field at fault, or the one that is missing.
    pub field: FieldPath,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
    pub(crate) about_key: bool,
}

impl Finding {
    /// A fault that makes the object unusable.
    pub fn error(field: FieldPath, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, field, message: message.into(), help: None, about_key: false }
    }

    /// Something that is allowed, but probably not meant.
    pub fn warning(field: FieldPath, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(field, message) }
    }

    /// The warning for a key of `parent` that is not among `known`.
    pub fn unknown_field<'a>(
        parent: &FieldPath,
        key: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let help = nearest(key, known).map(|field| format!("did you mean `{field}`?"));
        let message = format!("unknown field `{}` is ignored", printable(key));
        Self { help, about_key: true, ..Self::warning(parent.key(key), message) }
    }

    /// The error for a value that is not among `allowed`.
    pub fn not_one_of(field: FieldPath, what: &str, value: &str, allowed: &[&str]) -> Self {
        let choices = format!("the choices are {}", allowed.join(", "));
        let help = match nearest(value, allowed.iter().copied()) {
            Some(choice) => format!("did you mean `{choice}`? ({choices})"),
            None => choices,
        };
        Self::error(field, format!("unknown {what} `{}`", printable(value))).help(help)
    }

    /// Adds the likely fix.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Whether this finding refuses the object.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}
