//! Tells a config's kernel arguments from the host's own, though both may have the same one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Splits as the kernel does, at spaces outside double quotes. One entry of a config may hold several.
pub(super) fn words(lines: &[impl AsRef<str>]) -> Vec<String> {
    let split = |line: &str| {
        let mut is_quoted = false;
        let parts = line.split(|letter: char| {
            is_quoted ^= letter == '"';
            letter.is_ascii_whitespace() && !is_quoted
        });
        parts.filter(|word| !word.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    lines.iter().flat_map(|line| split(line.as_ref())).collect()
}

/// GRUB moves the quotes from around a value to around the whole argument.
fn bare(word: &str) -> String {
    word.replace('"', "")
}

fn count(words: &[String], bare_word: &str) -> usize {
    words.iter().filter(|word| bare(word) == bare_word).count()
}

/// Each argument that a config has added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ledger(BTreeMap<String, Counts>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Counts {
    /// How often the host had it before.
    own: usize,
    /// The most that may have been added since.
    added: usize,
}

impl Ledger {
    /// Notes that `wanted` is about to be added to a host that has booted with `booted`.
    pub fn add(&mut self, wanted: &[String], booted: &[String]) {
        for word in wanted.iter().map(|word| bare(word)) {
            let (own, added) = (count(booted, &word), count(wanted, &word));
            let counts = self.0.entry(word).or_insert(Counts { own, added });
            counts.added = counts.added.max(added);
        }
    }

    /// Notes that `added` was added before this boot, which has `booted`.
    pub fn take_over(&mut self, added: &[String], booted: &[String]) {
        for word in added.iter().map(|word| bare(word)) {
            let added = count(added, &word);
            let own = count(booted, &word).saturating_sub(added);
            self.0.insert(word, Counts { own, added });
        }
    }

    pub fn keep_only(&mut self, wanted: &[String]) {
        self.0.iter_mut().for_each(|(word, counts)| counts.added = count(wanted, word));
        self.0.retain(|_, counts| counts.added > 0);
    }

    /// Parts a command line into the host's own arguments and those that configs added.
    pub fn part(&self, line: &[String]) -> (Vec<String>, Vec<String>) {
        let mut seen = BTreeMap::<String, usize>::new();
        line.iter().cloned().partition(|word| {
            let times = seen.entry(bare(word)).or_default();
            *times += 1;
            self.0.get(&bare(word)).is_none_or(|counts| *times <= counts.own)
        })
    }

    /// Whether a boot has all of `wanted`, in order and with its repeats, and nothing that should have gone.
    pub fn is_booted(&self, wanted: &[String], booted: &[String]) -> bool {
        let mut rest = booted.iter();
        let lingers = |(word, counts): (&String, &Counts)| {
            count(wanted, word) < counts.added && count(booted, word) > counts.own + count(wanted, word)
        };
        wanted.iter().all(|word| rest.any(|found| bare(found) == bare(word))) && !self.0.iter().any(lingers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGES: &str = "hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=8";

    #[test]
    fn a_boot_counts_only_with_every_argument_in_order_and_none_left_over() {
        let mut ledger = Ledger::default();
        ledger.add(&words(&[PAGES, "quiet"]), &words(&["ro quiet"]));
        for (wanted, booted, expected) in [
            (PAGES, &*format!("ro quiet {PAGES}"), true),
            (PAGES, "ro quiet hugepagesz=1G hugepages=8 hugepagesz=2M", false),
            (PAGES, "ro quiet hugepagesz=2M hugepages=8 hugepagesz=1G hugepages=8", false),
            (PAGES, &*format!("ro quiet {PAGES} quiet"), false),
            ("", "ro quiet by-hand", true),
            ("", "ro quiet hugepages=8", false),
            ("dyndbg=\"file a +p\"", "ro \"dyndbg=file a +p\"", true),
        ] {
            assert_eq!(
                ledger.is_booted(&words(&[wanted]), &words(&[booted])),
                expected,
                "{wanted} in {booted}"
            );
        }
    }

    #[test]
    fn the_hosts_own_copy_of_an_argument_is_never_taken_for_a_configs() {
        let mut ledger = Ledger::default();
        ledger.add(&words(&["quiet a"]), &words(&["quiet ro"]));
        assert_eq!(ledger.part(&words(&["quiet ro quiet a"])), (words(&["quiet ro"]), words(&["quiet a"])));
        ledger.keep_only(&[]);
        assert!(ledger.is_booted(&[], &words(&["quiet ro a"])));
    }
}
