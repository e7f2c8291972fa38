//! The functions that a template can call.

mod arguments;
mod cases;
mod encodings;
mod go;
mod lists;
mod maps;
mod numbers;
mod paths;
mod patterns;
mod text;
mod values;
mod versions;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_manifest::{counted, printable};

use self::arguments::Arguments;
use crate::Value;

type Outcome<T = Value> = Result<T, String>;

/// A function's names with spaces between, how many arguments it takes, and what it does.
type Entry = (&'static str, RangeInclusive<usize>, fn(Arguments) -> Outcome);

const MANY: usize = usize::MAX;

/// Sprig's come first, since its `slice` replaces Go's.
const TABLES: [&[Entry]; 11] = [
    cases::FUNCTIONS,
    encodings::FUNCTIONS,
    lists::FUNCTIONS,
    maps::FUNCTIONS,
    numbers::FUNCTIONS,
    paths::FUNCTIONS,
    patterns::FUNCTIONS,
    text::FUNCTIONS,
    values::FUNCTIONS,
    versions::FUNCTIONS,
    go::FUNCTIONS,
];

/// These look at no more than the top of their arguments, so a large one costs them nothing.
const SHALLOW: [&str; 12] =
    ["and", "or", "not", "len", "index", "get", "hasKey", "default", "empty", "dig", "ternary", "kindIs"];

/// Sprig's functions that fail when they are called, and why.
const REFUSED: [(&str, &str); 4] = [
    ("env expandenv getHostByName", "a template cannot read the environment or the network"),
    (
        "now ago date dateInZone date_in_zone dateModify date_modify mustDateModify must_date_modify htmlDate \
         htmlDateInZone toDate mustToDate unixEpoch durationRound",
        "dates depend on the clock and the time zone, and the output must be the same on every run",
    ),
    (
        "randInt randAlpha randAlphaNum randAscii randNumeric shuffle uuidv4",
        "it is random, and the output must be the same on every run",
    ),
    (
        "genPrivateKey genCA genSelfSignedCert genSignedCert buildCustomCert derivePassword",
        "keys and passwords belong in a Secret that is made elsewhere",
    ),
];

type Closure = dyn Fn(&[Value]) -> Outcome + Send + Sync;

#[derive(Clone)]
pub(crate) struct Custom(pub Arc<Closure>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}

#[derive(Debug)]
pub(crate) enum Callee {
    BuiltIn { entry: &'static Entry, unread: usize },
    Custom(Custom),
    Refused(&'static str),
}

fn entries(has_sprig: bool) -> impl Iterator<Item = &'static Entry> {
    TABLES.into_iter().skip(if has_sprig { 0 } else { TABLES.len() - 1 }).flatten()
}

pub(crate) fn find(name: &str, has_sprig: bool) -> Option<Callee> {
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    match entries(has_sprig).find(|(names, ..)| is_among(names)) {
        Some(entry) if SHALLOW.contains(&name) => Some(Callee::BuiltIn { entry, unread: MANY }),
        Some(entry) => Some(Callee::BuiltIn { entry, unread: matches!(name, "set" | "unset").into() }),
        None => REFUSED
            .iter()
            .find(|(names, _)| has_sprig && is_among(names))
            .map(|(_, why)| Callee::Refused(why)),
    }
}

pub(crate) fn names(has_sprig: bool) -> Vec<&'static str> {
    entries(has_sprig).flat_map(|(names, ..)| names.split(' ')).collect()
}

impl Callee {
    /// How many of its first arguments it does not go through. If there are any, it makes no new list or map.
    pub fn unread(&self) -> usize {
        if let Self::BuiltIn { unread, .. } = self { *unread } else { 0 }
    }

    /// Whether this argument is the result, so that the later ones must not be evaluated.
    pub fn is_decided_by(&self, argument: &Value) -> bool {
        match self {
            Self::BuiltIn { entry: ("and", ..), .. } => !argument.is_true(),
            Self::BuiltIn { entry: ("or", ..), .. } => argument.is_true(),
            _ => false,
        }
    }

    pub fn call(&self, name: &str, values: &[Value]) -> Outcome {
        let result = match self {
            Self::Refused(why) => return Err(format!("`{name}` is not available: {why}")),
            Self::Custom(Custom(function)) => function(values),
            Self::BuiltIn { entry: (_, count, function), .. } if count.contains(&values.len()) => {
                function(Arguments(values))
            }
            Self::BuiltIn { entry: (_, count, _), .. } => {
                let wanted = match (*count.start(), *count.end()) {
                    (fewest, MANY) => format!("at least {}", counted(fewest, "argument")),
                    (fewest, most) if fewest == most => counted(most, "argument"),
                    (fewest, most) => format!("{fewest} to {most} arguments"),
                };
                return Err(format!("`{name}` takes {wanted}, but has {}", values.len()));
            }
        };
        result.map_err(|message| format!("`{}`: {message}", printable(name)))
    }
}
