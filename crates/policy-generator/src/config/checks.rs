//! Rules for single values: names, durations and choices.

use drover_manifest::{Finding, Severity, printable};

use super::fields::{Fields, Placed};

/// Kubernetes' limit on a name.
const LONGEST_NAME: usize = 253;

/// Go's units of time, in nanoseconds.
const UNITS: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 3.6e12)];

impl Fields<'_> {
    /// An object's name, if there is one.
    pub fn name(&self, key: &'static str) -> Option<Placed> {
        self.placed(key).inspect(|name| self.check_name(name))
    }

    /// An object's name, which must be there.
    pub fn required_name(&self) -> Placed {
        self.name("name").unwrap_or_else(|| self.required("name"))
    }

    pub fn check_name(&self, name: &Placed) {
        if !is_name(&name.text) {
            let message = format!("`{}` is not a valid name", printable(&name.text));
            self.add(Finding::error(name.at.clone(), message).help(format!(
                "use at most {LONGEST_NAME} lower-case letters, digits, `-` and `.`, \
                 and start and end with a letter or digit"
            )));
        }
    }

    pub fn check_interval(&self, interval: &Placed) {
        if !matches!(interval.text.as_str(), "" | "never" | "watch") && !is_duration(&interval.text) {
            let message = format!("`{}` is not an evaluation interval", printable(&interval.text));
            let help = "write a duration in h, m and s, such as `1h30m`, or `never` or `watch`";
            self.add(Finding::error(interval.at.clone(), message).help(help));
        }
    }

    /// Text that upstream passes on unchecked, and that the cluster refuses unless it is one of `choices`.
    pub fn choice(&self, key: &'static str, choices: &[&str]) -> Option<String> {
        let Placed { text, at } = self.placed(key)?;
        if !text.contains("{{") && !choices.iter().any(|choice| choice.eq_ignore_ascii_case(&text)) {
            let mut finding = Finding::not_one_of(at, key, &text, choices);
            finding.severity = Severity::Warning;
            self.add(finding);
        }
        Some(text)
    }
}

fn is_name(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= LONGEST_NAME && name.split('.').all(is_label)
}

/// Whether Go reads it as a duration.
fn is_duration(text: &str) -> bool {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest.is_empty() || rest == "0" {
        return rest == "0";
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut nanoseconds = 0.0;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let scale = UNITS.iter().find(|(name, _)| *name == unit);
        let (Ok(number), Some((_, scale))) = (number.parse::<f64>(), scale) else { return false };
        nanoseconds += number * scale;
        rest = after;
    }
    nanoseconds <= i64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_those_that_go_reads() {
        for good in ["0", "-0", "30s", "1h30m", "1.5h", ".5s", "2.m", "+10µs", "2562047h"] {
            assert!(is_duration(good), "{good}");
        }
        for bad in ["", "-", "10", "1d", "s", ".s", "1h 30m", "1h30", "1.2.3s", "1e3s", "2562048h"] {
            assert!(!is_duration(bad), "{bad}");
        }
    }

    #[test]
    fn names_are_dns_subdomains() {
        for good in ["a", "0", "a-b.c-4.20", &"a".repeat(LONGEST_NAME)] {
            assert!(is_name(good), "{good}");
        }
        for bad in ["", "A", "a_b", "-a", "a-", "a..b", "a.-b", "é", &"a".repeat(LONGEST_NAME + 1)] {
            assert!(!is_name(bad), "{bad}");
        }
    }
}
