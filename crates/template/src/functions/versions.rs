//! Sprig's `semver` and `semverCompare`, with the ranges of its version 2.

use std::cmp::Ordering;

use super::{Entry, Outcome};
use crate::{Struct, Value};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("semver", 1..=1, |args| Ok(Version::exact(args.text(0)?)?.to_value(args.text(0)?))),
    ("semverCompare", 2..=2, |args| {
        let (version, mut is_allowed) = (Version::exact(args.text(1)?)?, false);
        for choice in args.text(0)?.split("||") {
            let mut answers = choice.split(',').map(|condition| version.meets(condition));
            is_allowed |= answers.try_fold(true, |all, answer| answer.map(|answer| all && answer))?;
        }
        Ok(is_allowed.into())
    }),
];

struct Version<'a> {
    numbers: [i64; 3],
    /// How many numbers come before a wildcard. A lone major number has one after it.
    fixed: usize,
    has_wildcard: bool,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, metadata) = text.split_once('+').unwrap_or((text, ""));
        let (text, prerelease) = text.split_once('-').unwrap_or((text, ""));
        let parts: Vec<_> = text.split('.').collect();
        let wildcard = parts.iter().position(|part| matches!(*part, "x" | "X" | "*"));
        let mut numbers = [0; 3];
        for (at, part) in parts.iter().enumerate().take(wildcard.unwrap_or(parts.len())) {
            *numbers.get_mut(at)? = part.parse().ok()?;
        }
        let fixed = wildcard.unwrap_or(if parts.len() == 1 { 1 } else { 3 });
        let mut marks = prerelease.chars().chain(metadata.chars());
        let is_valid = marks.all(|mark| mark.is_ascii_alphanumeric() || matches!(mark, '.' | '-'));
        is_valid.then_some(Self { numbers, fixed, has_wildcard: wildcard.is_some(), prerelease, metadata })
    }

    fn exact(text: &'a str) -> Outcome<Self> {
        let version = Self::parse(text).filter(|version| !version.has_wildcard);
        version.ok_or_else(|| "this is not a version such as 1.2.3".into())
    }

    fn to_value(&self, original: &str) -> Value {
        let [major, minor, patch] = self.numbers;
        let mut text = format!("{major}.{minor}.{patch}");
        for (mark, part) in [('-', self.prerelease), ('+', self.metadata)] {
            text.extend((!part.is_empty()).then(|| format!("{mark}{part}")));
        }
        let fields = [
            ("Major", Value::Int(major)),
            ("Minor", minor.into()),
            ("Patch", patch.into()),
            ("Prerelease", self.prerelease.into()),
            ("Metadata", self.metadata.into()),
            ("Original", original.into()),
            ("String", text.as_str().into()),
        ];
        let all =
            fields.into_iter().fold(Struct::default(), |all, (name, value)| all.field(name, name, value));
        all.shown_as(text.as_str().into(), text).into()
    }

    fn order(&self, other: &Self) -> Ordering {
        let key = |version: &Self| {
            let labels =
                version.prerelease.split('.').map(|label| label.parse::<u64>().map_err(|_| label.to_owned()));
            (version.numbers, version.prerelease.is_empty(), labels.collect::<Vec<_>>())
        };
        key(self).cmp(&key(other))
    }

    fn meets(&self, condition: &str) -> Outcome<bool> {
        match condition.split_once(" - ") {
            Some((low, high)) => {
                Ok(self.compares(&format!(">={low}"))? & self.compares(&format!("<={high}"))?)
            }
            None => self.compares(condition),
        }
    }

    fn compares(&self, condition: &str) -> Outcome<bool> {
        let fault = || "this is not a range such as `>=1.2, <2.0`".to_owned();
        let condition = condition.trim();
        let bound = condition.trim_start_matches(['=', '!', '<', '>', '~', '^']);
        let operator = &condition[..condition.len() - bound.len()];
        let bound = Version::parse(bound.trim_start()).ok_or_else(fault)?;
        let (order, is_loose) = (self.order(&bound), bound.fixed < 3);
        let places = if bound.fixed == 1 { 1 } else { 2 };
        let pairs = || self.numbers.iter().zip(bound.numbers).take(places);
        let is_same_series = pairs().all(|(ours, theirs)| *ours == theirs);
        let is_any = bound.numbers == [0; 3] && matches!(bound.fixed, 0 | 3);
        let is_near = order.is_ge() && (is_any || is_same_series);
        let holds = match operator {
            "!=" if !is_loose => return Ok(order.is_ne()),
            "!=" => !is_same_series,
            "" | "=" if !is_loose => order.is_eq(),
            "" | "=" | "~" | "~>" => is_near,
            "^" => order.is_ge() && self.numbers[0] == bound.numbers[0],
            ">" => order.is_gt(),
            ">=" | "=>" => order.is_ge(),
            "<" | "<=" | "=<" if is_loose => pairs().all(|(ours, theirs)| *ours <= theirs),
            "<" => order.is_lt(),
            "<=" | "=<" => order.is_le(),
            _ => return Err(fault()),
        };
        Ok(holds && (self.prerelease.is_empty() || !bound.prerelease.is_empty()))
    }
}
