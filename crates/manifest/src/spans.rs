//! Where each part of a document is in its file.

use std::ops::Range;

use serde_json::Value;

use crate::FieldPath;
use crate::finding::Step;

/// A value and the places of its parts.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub value: Value,
    pub spans: Spans,
}

/// A tree of byte ranges in the shape of a value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spans {
    pub range: Range<usize>,
    /// The key that this value is stored under, and that key's place.
    pub key: Option<(String, Range<usize>)>,
    pub children: Vec<Spans>,
}

impl Spans {
    pub fn leaf(range: Range<usize>) -> Self {
        Self { range, ..Self::default() }
    }

    /// The last entry for `key`, which is the one that counts.
    pub fn entry(&self, key: &str) -> Option<&Self> {
        self.children.iter().rfind(|child| child.key.as_ref().is_some_and(|(name, _)| name == key))
    }

    pub fn at(&self, field: &FieldPath) -> Option<&Self> {
        field.0.iter().try_fold(self, Self::child)
    }

    fn child(&self, step: &Step) -> Option<&Self> {
        match step {
            Step::Key(key) => self.entry(key),
            Step::Index(index) => self.children.get(*index),
        }
    }

    /// The place of a field, or of its nearest ancestor if it is absent.
    pub fn find(&self, field: &FieldPath, prefer_key: bool) -> Range<usize> {
        let mut node = self;
        for step in &field.0 {
            match node.child(step) {
                Some(child) => node = child,
                None => break,
            }
        }
        let is_scalar = node.children.is_empty() && !node.range.is_empty();
        match &node.key {
            Some((_, key)) if prefer_key || !is_scalar => key.clone(),
            _ => node.range.clone(),
        }
    }
}
