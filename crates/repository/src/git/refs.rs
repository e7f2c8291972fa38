//! A server's branches and tags, and what a revision means among them.

use std::collections::BTreeMap;

use drover_manifest::printable;

use super::command::Online;
use crate::access::Remote;
use crate::range::{self, Range};
use crate::{Error, process};

const ID_LENGTH: usize = 40;

/// The shortest that Argo CD takes for a commit.
const SHORT_ID_LENGTH: usize = 7;

/// Each ref's commit, by its full name.
pub(super) struct Refs(BTreeMap<String, String>);

pub(super) fn is_short_id(text: &str) -> bool {
    (SHORT_ID_LENGTH..=ID_LENGTH).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_full_id(text: &str) -> bool {
    text.len() == ID_LENGTH && is_short_id(text)
}

pub(super) fn unknown(remote: &Remote, revision: &str) -> Error {
    let revision = printable(if revision.is_empty() { "HEAD" } else { revision });
    Error::Revision { url: remote.address.shown(), revision }
}

impl Refs {
    pub fn of(remote: &Remote) -> Result<Self, Error> {
        let mut git = Online::new(remote)?;
        git.command.args(["ls-remote", "--", &remote.address.url()]);
        let listed = git.run("read", process::BRIEF, str::to_owned)?;
        let listed = String::from_utf8_lossy(&listed);
        // An annotated tag's commit comes after the tag itself, and takes its place.
        let mut refs = BTreeMap::new();
        for (id, name) in listed.lines().filter_map(|line| line.split_once('\t')) {
            if !is_full_id(id) {
                return Err(Error::Url {
                    url: remote.address.shown(),
                    cause: "only SHA-1 repositories are supported",
                });
            }
            refs.insert(name.trim_end_matches("^{}").to_owned(), id.to_owned());
        }
        Ok(Self(refs))
    }

    /// As in Argo CD, a range comes before a name, and a branch before a tag. Only tags need have the `prefix`.
    pub fn find(&self, revision: &str, prefix: &str) -> Option<&str> {
        let (revision, tags) =
            (if revision.is_empty() { "HEAD" } else { revision }, format!("refs/tags/{prefix}"));
        let is_version = range::version(revision).is_some();
        let highest = Range::parse(revision).filter(|_| !is_version).and_then(|range| {
            let versions =
                self.0.iter().filter_map(|(name, id)| Some((range::version(name.strip_prefix(&tags)?)?, id)));
            versions.filter(|(version, _)| range.allows(version)).max().map(|(_, id)| id)
        });
        let name = if is_version { format!("{prefix}{revision}") } else { revision.to_owned() };
        let mut places = ["", "refs/heads/", "refs/tags/", "refs/"].iter();
        highest.or_else(|| places.find_map(|place| self.0.get(&format!("{place}{name}")))).map(String::as_str)
    }
}
