//! Versions as programs report them.

use std::fmt;

/// A release series. Patch releases never decide whether a program is suitable.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Finds the version on the first line of `output`. Later lines give those of Go or of libraries.
    pub fn find(output: &str) -> Option<Self> {
        output.lines().next()?.split_whitespace().find_map(|word| {
            let mut parts = word.strip_prefix('v').unwrap_or(word).split('.');
            Some(Self::new(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// An inclusive range of versions. An open one ends with its major version.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub oldest: Version,
    pub newest: Option<Version>,
}

impl Range {
    pub fn contains(self, version: Version) -> bool {
        (self.oldest..=self.newest.unwrap_or(Version::new(self.oldest.major, u32::MAX))).contains(&version)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.newest {
            Some(newest) => write!(f, "{} to {newest}", self.oldest),
            None => write!(f, "{} or a later {}.x", self.oldest, self.oldest.major),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_read_from_the_first_line_of_each_programs_format() {
        for (output, expected) in [
            ("etcd Version: 3.4.16\nGo Version: go1.13.15\n", Some(Version::new(3, 4))),
            ("Kubernetes v1.35.0-alpha.1+abc\n", Some(Version::new(1, 35))),
            ("Client Version: v1.32.4-dispatcher\nKustomize Version: v5.5.0\n", Some(Version::new(1, 32))),
            ("Client Version: unknown\nKustomize Version: v5.5.0\n", None),
            ("", None),
        ] {
            assert_eq!(Version::find(output), expected, "{output}");
        }
    }

    #[test]
    fn a_range_includes_both_ends_and_no_other_major_version() {
        let closed = Range { oldest: Version::new(1, 33), newest: Some(Version::new(1, 35)) };
        let accepted: Vec<_> = (0..99).filter(|&minor| closed.contains(Version::new(1, minor))).collect();
        assert_eq!(accepted, [33, 34, 35]);

        let open = Range { newest: None, ..closed };
        assert!(open.contains(Version::new(1, 99)));
        assert!(!open.contains(Version::new(2, 33)));
    }
}
