//! Reads values with their paths, and gathers every fault.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use serde_json::Value;

/// All files travel in a boot medium's config area.
const MOST_ITEMS: usize = 1024;

/// Faults go in an object's status.
const MOST_FAULTS: usize = 100;

/// Of a name or another's text in a fault.
const LONGEST_NAME: usize = 64;

#[derive(Default)]
pub(crate) struct Faults(RefCell<Vec<String>>);

impl Faults {
    pub fn add(&self, path: &str, fault: impl Display) {
        self.0.borrow_mut().push(format!("{path}: {fault}"));
    }

    pub fn into_result(self) -> Result<(), Vec<String>> {
        let mut all = self.0.into_inner();
        if all.len() > MOST_FAULTS {
            let rest = all.split_off(MOST_FAULTS);
            all.push(format!("and {} more", rest.len()));
        }
        if all.is_empty() { Ok(()) } else { Err(all) }
    }
}

/// Another's text, short and on one line.
pub(crate) fn shown(text: &str) -> String {
    text.chars().take(LONGEST_NAME).flat_map(char::escape_debug).collect()
}

/// Whether it is safe as part of a file's name, and as a value that networkd may take for a pattern or a list.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character))
}

pub(crate) const A_NAME: &str = "a name of up to 64 letters, digits, `_`, `.` and `-`";
pub(crate) const A_MAC: &str = "one interface's hardware address, such as 52:54:00:12:34:56";

/// In lower case with colons.
pub(crate) fn mac(text: &str) -> Option<String> {
    let octet =
        |part: &str| u8::from_str_radix(part, 16).ok().filter(|_| part.len() == 2 && !part.starts_with('+'));
    let octets: [u8; 6] = text.split([':', '-']).map(octet).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    let is_unicast = octets[0] & 1 == 0 && octets != [0; 6];
    is_unicast.then(|| octets.map(|octet| format!("{octet:02x}")).join(":"))
}

/// A value. What reads it gives `None` only after it has added a fault.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub path: String,
    value: &'a Value,
    faults: &'a Faults,
}

impl<'a> Field<'a> {
    pub fn root(name: &str, value: &'a Value, faults: &'a Faults) -> Self {
        Self { path: name.to_owned(), value, faults }
    }

    pub fn refuse(&self, fault: impl Display) {
        self.faults.add(&self.path, fault);
    }

    /// As in nmstate, a number or a switch may be in quotes.
    pub fn text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(self.value.to_string()),
            _ => None,
        }
    }

    pub fn parse<T>(&self, expected: impl Display, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let text = self.text();
        let parsed = text.as_deref().and_then(parse);
        match (&parsed, text) {
            (Some(_), _) => {}
            (None, Some(text)) => self.refuse(format_args!("must be {expected}, and not `{}`", shown(&text))),
            (None, None) => self.refuse(format_args!("must be {expected}")),
        }
        parsed
    }

    pub fn switch(&self) -> Option<bool> {
        self.parse("true or false", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "y" | "1" => Some(true),
            "false" | "no" | "off" | "n" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> Option<u32> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.parse(expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn word(&self, words: &[&'static str]) -> Option<&'static str> {
        self.parse(words.join(" or "), |text| words.iter().find(|word| **word == text).copied())
    }

    pub fn name(&self) -> Option<String> {
        self.parse(A_NAME, |text| is_name(text).then(|| text.to_owned()))
    }

    pub fn mac(&self) -> Option<String> {
        self.parse(A_MAC, mac)
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.parse("an IP address", |text| text.parse().ok())
    }

    pub fn list(&self) -> Vec<Self> {
        let Some(items) = self.value.as_array().filter(|items| items.len() <= MOST_ITEMS) else {
            self.refuse(format_args!("must be a list of at most {MOST_ITEMS} items"));
            return Vec::new();
        };
        let item =
            |(index, value)| Self { path: format!("{}[{index}]", self.path), value, faults: self.faults };
        items.iter().enumerate().map(item).collect()
    }

    pub fn object(&self) -> Object<'a> {
        if !self.value.is_object() {
            self.refuse("must be a mapping");
        }
        Object { whole: self.clone(), known: BTreeSet::new() }
    }
}

/// A mapping, which remembers what it was asked for so that it can refuse the rest.
pub(crate) struct Object<'a> {
    pub whole: Field<'a>,
    known: BTreeSet<&'static str>,
}

impl<'a> Object<'a> {
    pub fn get(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.insert(key);
        let value = self.whole.value.get(key).filter(|value| !value.is_null())?;
        Some(Field { path: format!("{}.{key}", self.whole.path), value, faults: self.whole.faults })
    }

    pub fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        let field = self.get(key);
        if field.is_none() && self.whole.value.is_object() {
            self.whole.refuse(format_args!("needs `{key}`"));
        }
        field
    }

    /// Accepts a field that changes nothing on a host.
    pub fn describes(&mut self, key: &'static str) {
        self.known.insert(key);
    }

    pub fn list(&mut self, key: &'static str) -> Vec<Field<'a>> {
        self.get(key).map(|field| field.list()).unwrap_or_default()
    }

    pub fn switch(&mut self, key: &'static str) -> Option<bool> {
        self.get(key)?.switch()
    }

    pub fn number(&mut self, key: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        self.get(key)?.number(range)
    }

    pub fn word(&mut self, key: &'static str, words: &[&'static str]) -> Option<&'static str> {
        self.get(key)?.word(words)
    }

    pub fn finish(self) {
        let Field { path, value, faults } = self.whole;
        for key in value.as_object().into_iter().flat_map(|all| all.keys()) {
            if !self.known.contains(key.as_str()) {
                faults.add(&format!("{path}.{}", shown(key)), "this field is not supported");
            }
        }
    }
}
