//! `ignoreDifferences`: fields whose live values stand, whatever the repository says.

mod jq;
mod managers;
mod marks;
mod parser;
#[cfg(test)]
mod tests;

use drover_api::application::IgnoreDifferences;
use drover_kubernetes::Id;
use serde_json::Value;

use self::jq::Filter;
use self::marks::Marks;
use crate::project::glob::Syntax;

/// A path that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("ignoreDifferences[{entry}]: {expression:?} {fault}")]
pub struct Error {
    entry: usize,
    expression: String,
    fault: String,
}

/// An Application's `ignoreDifferences`, parsed.
#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    entry: IgnoreDifferences,
    paths: Vec<Filter>,
}

impl Rules {
    /// Parses every path.
    pub fn new(entries: &[IgnoreDifferences]) -> Result<Self, Error> {
        let rule = |(index, entry): (usize, &IgnoreDifferences)| {
            let pointers = entry.json_pointers.iter().map(|text| (text, parser::pointer(text)));
            let expressions = entry.jq_path_expressions.iter().map(|text| (text, parser::expression(text)));
            let paths = pointers.chain(expressions).map(|(text, path)| {
                path.map_err(|fault| Error { entry: index, expression: text.clone(), fault })
            });
            Ok(Rule { entry: entry.clone(), paths: paths.collect::<Result<_, _>>()? })
        };
        entries.iter().enumerate().map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// Whether any rule is about this object.
    pub fn cover(&self, id: &Id) -> bool {
        self.0.iter().any(|rule| rule.covers(id))
    }

    /// Makes each ignored field of `onto` what it is in `live`, and removes those that `live` lacks.
    ///
    /// A manager's fields are only changed where `onto` has them, and a list item that is new keeps its own.
    pub fn overlay(&self, id: &Id, live: &Value, onto: &mut Value) {
        for rule in self.0.iter().filter(|rule| rule.covers(id)) {
            for path in &rule.paths {
                let marks = Marks::of(path, onto);
                marks::overlay(live, &Marks::of(path, live), onto, &marks);
            }
            managers::overlay(&rule.entry.managed_fields_managers, live, onto);
        }
    }
}

impl Rule {
    fn covers(&self, id: &Id) -> bool {
        let entry = &self.entry;
        Syntax::Name.matches(&entry.kind, &id.kind)
            && Syntax::Name.matches(&entry.group, &id.group)
            && (entry.name.is_empty() || *entry.name == *id.name)
            && (entry.namespace.is_empty() || *entry.namespace == *id.namespace)
    }
}
