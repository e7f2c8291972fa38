//! The delimiters and functions that a template is parsed with.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Value;
use crate::functions::{self, Callee, Custom};

/// How to read a template.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) left: String,
    pub(crate) right: String,
    has_sprig: bool,
    custom: BTreeMap<String, Custom>,
}

impl Options {
    /// Go's built-in functions alone.
    pub fn go() -> Self {
        Self { left: "{{".into(), right: "}}".into(), has_sprig: false, custom: BTreeMap::new() }
    }

    /// Go's functions, sprig's and `toYaml`.
    pub fn sprig() -> Self {
        Self { has_sprig: true, ..Self::go() }
    }

    /// Replaces `{{` and `}}`. As in Go, an empty one stands for the default.
    #[must_use]
    pub fn delimiters(self, left: &str, right: &str) -> Self {
        let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
        Self { left: or(left, "{{"), right: or(right, "}}"), ..self }
    }

    /// Adds a function, or replaces one. A piped value is its last argument, and its error is shown at the call.
    #[must_use]
    pub fn function(
        mut self,
        name: &str,
        function: impl Fn(&[Value]) -> Result<Value, String> + Send + Sync + 'static,
    ) -> Self {
        self.custom.insert(name.to_owned(), Custom(Arc::new(function)));
        self
    }

    pub(crate) fn callee(&self, name: &str) -> Option<Callee> {
        self.custom.get(name).cloned().map(Callee::Custom).or_else(|| functions::find(name, self.has_sprig))
    }

    pub(crate) fn function_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = functions::names(self.has_sprig);
        names.extend(self.custom.keys().map(String::as_str));
        names
    }
}
