//! Rules for single values: names, durations and choices.

use drover_manifest::{Finding, Severity, is_duration, is_subdomain, printable};

use super::fields::{Fields, Placed};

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
        if !is_subdomain(&name.text) {
            let message = format!("`{}` is not a valid name", printable(&name.text));
            self.add(Finding::error(name.at.clone(), message).help(
                "use at most 253 lower-case letters, digits, `-` and `.`, \
                 and start and end with a letter or digit",
            ));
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
