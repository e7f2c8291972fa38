//! A call's arguments, read as the types that a function needs.

use super::Outcome;
use crate::{List, Map, Value};

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub &'a [Value]);

impl<'a> Arguments<'a> {
    pub fn any(self, index: usize) -> &'a Value {
        self.0.get(index).unwrap_or(&Value::Nil)
    }

    pub fn rest(self, start: usize) -> &'a [Value] {
        self.0.get(start..).unwrap_or_default()
    }

    /// The arguments from `start` on, each read by `read`.
    pub fn each<T>(self, start: usize, read: fn(Self, usize) -> Outcome<T>) -> Outcome<Vec<T>> {
        (start..self.0.len()).map(|index| read(self, index)).collect()
    }

    pub fn wrong(self, index: usize, wanted: &str) -> String {
        format!("argument {} must be {wanted}, but it is {}", index + 1, self.any(index).noun())
    }

    pub fn text(self, index: usize) -> Outcome<&'a str> {
        self.any(index).target().as_str().ok_or_else(|| self.wrong(index, "text"))
    }

    pub fn int(self, index: usize) -> Outcome<i64> {
        match self.any(index).target() {
            Value::Int(number) => Ok(*number),
            Value::Float(number) if number.fract() == 0.0 => Ok(*number as i64),
            _ => Err(self.wrong(index, "a whole number")),
        }
    }

    pub fn count(self, index: usize) -> Outcome<usize> {
        self.int(index)?.try_into().map_err(|_| format!("argument {} cannot be negative", index + 1))
    }

    /// A greatest number of results, where a negative one means all.
    pub fn most(self, index: usize) -> Outcome<usize> {
        Ok(self.int(index)?.try_into().unwrap_or(usize::MAX))
    }

    pub fn boolean(self, index: usize) -> Outcome<bool> {
        match self.any(index).target() {
            Value::Bool(truth) => Ok(*truth),
            _ => Err(self.wrong(index, "true or false")),
        }
    }

    pub fn list(self, index: usize) -> Outcome<&'a List> {
        if let Value::List(list) = self.any(index) { Ok(list) } else { Err(self.wrong(index, "a list")) }
    }

    /// As in Go, nothing can stand for a map, and is an empty one.
    pub fn map(self, index: usize) -> Outcome<Map> {
        match self.any(index) {
            Value::Map(map) => Ok(map.clone()),
            Value::Nil => Ok(Map::nil()),
            _ => Err(self.wrong(index, "a map")),
        }
    }
}

/// The bytes of `text` from `start` to `end`.
pub(super) fn cut(text: &str, start: usize, end: usize) -> Outcome<&str> {
    text.get(start..end).ok_or_else(|| {
        format!("bytes {start} to {end} are not whole characters of the text, which has {} bytes", text.len())
    })
}
