//! Says exactly how a path differs from what it should be, without showing any file's contents.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};

use drover_ignition::symbolic_mode;
use drover_manifest::{counted, printable};
use rustix::fs::{FileType, Stat};
use serde::Serialize;

use super::item::{Item, Owner};
use super::root::{Place, Root, is_missing, mode_of, type_of};
use crate::digest;

/// Gives the bytes that have this SHA-256, if they are known.
pub(super) type Contents<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// The way in which a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Aspect {
    /// It is missing, should be missing, or is another kind of thing.
    Type,
    /// A file's bytes.
    Contents,
    /// A link's target.
    Target,
    /// Its permission bits.
    Mode,
    /// Its user or group.
    Owner,
    /// It could not be examined, so nothing is known.
    Unreadable,
}

/// One way in which one path differs from its config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The path, inside the root.
    pub path: String,
    /// What differs.
    pub aspect: Aspect,
    /// What was found, and what was expected.
    pub message: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A list of these is joined by semicolons.
        let text = format!("{}: {}", printable(&self.path), self.message);
        f.write_str(&text.replace("; ", "\\u{3b} "))
    }
}

pub(super) fn all(root: &Root, items: &BTreeMap<String, Item>, contents: Contents<'_>) -> Vec<Difference> {
    items.iter().flat_map(|(path, item)| differences(root, path, item, contents)).collect()
}

pub(super) fn agrees(root: &Root, path: &str, item: &Item) -> bool {
    differences(root, path, item, &|_| None).is_empty()
}

fn differences(root: &Root, path: &str, item: &Item, contents: Contents<'_>) -> Vec<Difference> {
    let mut found = Vec::new();
    if let Err(error) = compare(root, path, item, contents, &mut found) {
        found.push((Aspect::Unreadable, format!("cannot be read: {error}")));
    }
    found.into_iter().map(|(aspect, message)| Difference { path: path.to_owned(), aspect, message }).collect()
}

fn compare(
    root: &Root,
    path: &str,
    item: &Item,
    contents: Contents<'_>,
    found: &mut Vec<(Aspect, String)>,
) -> io::Result<()> {
    let expected = match item {
        Item::Absent => None,
        Item::File { .. } | Item::HardLink { .. } => Some(FileType::RegularFile),
        Item::Directory { .. } => Some(FileType::Directory),
        Item::Symlink { .. } => Some(FileType::Symlink),
    };
    let actual = examine(root, path)?;
    let actual_type = actual.as_ref().map(|(_, stat)| type_of(stat));
    if actual_type != expected {
        let link_to = |target: &str| format!("a link to {}", printable(target));
        let is = match &actual {
            Some((place, _)) if actual_type == Some(FileType::Symlink) => {
                link_to(&place.link_target()?.to_string_lossy())
            }
            _ => actual_type.map_or("missing", type_name).to_owned(),
        };
        let should_be = match item {
            Item::Symlink { target, .. } => link_to(target),
            _ => expected.map_or("nothing there", type_name).to_owned(),
        };
        found.push((Aspect::Type, format!("is {is}, expected {should_be}")));
        return Ok(());
    }
    let Some((place, stat)) = actual else { return Ok(()) };
    if let Item::File { mode, .. } | Item::Directory { mode, .. } = item {
        found.extend(mode_difference(mode_of(&stat), *mode).map(|text| (Aspect::Mode, text)));
    }
    if let Item::File { owner, .. } | Item::Directory { owner, .. } | Item::Symlink { owner, .. } = item {
        let Owner { uid, gid } = Owner::of(&stat);
        if Owner::of(&stat) != *owner {
            found
                .push((Aspect::Owner, format!("owner is {uid}:{gid}, expected {}:{}", owner.uid, owner.gid)));
        }
    }
    match item {
        Item::File { sha256, size, .. } => {
            let actual_size = u64::try_from(stat.st_size).unwrap_or_default();
            if actual_size != *size || digest::of_stream(place.open()?)? != *sha256 {
                found.push((
                    Aspect::Contents,
                    contents_difference(&place, actual_size, *size, contents(sha256))?,
                ));
            }
        }
        Item::Symlink { target, .. } => {
            let actual = place.link_target()?;
            if actual != **target {
                let actual = actual.to_str().map_or_else(|| format!("{actual:?}"), printable);
                found.push((Aspect::Target, format!("links to {actual}, expected {}", printable(target))));
            }
        }
        Item::HardLink { target } => {
            let identity = |stat: &Stat| (stat.st_dev, stat.st_ino);
            if examine(root, target)?.is_none_or(|(_, other)| identity(&other) != identity(&stat)) {
                found.push((
                    Aspect::Target,
                    format!("is a file of its own, expected a hard link to {}", printable(target)),
                ));
            }
        }
        Item::Absent | Item::Directory { .. } => {}
    }
    Ok(())
}

fn examine(root: &Root, path: &str) -> io::Result<Option<(Place, Stat)>> {
    match root.locate(path) {
        Ok(place) => Ok(place.stat()?.map(|stat| (place, stat))),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

fn type_name(kind: FileType) -> &'static str {
    match kind {
        FileType::RegularFile => "a file",
        FileType::Directory => "a directory",
        FileType::Symlink => "a link",
        FileType::Fifo => "a pipe",
        FileType::Socket => "a socket",
        FileType::CharacterDevice => "a character device",
        FileType::BlockDevice => "a block device",
        FileType::Unknown => "of an unknown type",
    }
}

fn mode_difference(actual: u32, expected: u32) -> Option<String> {
    let changed = |bit: u32| ((actual ^ expected) & bit != 0).then_some(actual & bit != 0);
    let mut causes = Vec::new();
    for (bit, name) in [(0o4000, "setuid"), (0o2000, "setgid"), (0o1000, "sticky")] {
        causes.extend(
            changed(bit)
                .map(|is_set| format!("the {name} bit is {}", if is_set { "set" } else { "not set" })),
        );
    }
    for (shift, who) in [(6, "the owner"), (3, "the group"), (0, "others")] {
        for (is_set, verb) in [(true, "can"), (false, "cannot")] {
            let rights = [(4, "read"), (2, "write"), (1, "execute")].into_iter();
            let rights: Vec<_> = rights
                .filter(|(bit, _)| changed(bit << shift) == Some(is_set))
                .map(|(_, name)| name)
                .collect();
            if !rights.is_empty() {
                causes.push(format!("{who} {verb} {}", rights.join(if is_set { " and " } else { " or " })));
            }
        }
    }
    let show = |mode| format!("{mode:04o} ({})", symbolic_mode(mode));
    (actual != expected)
        .then(|| format!("mode is {}, expected {}: {}", show(actual), show(expected), causes.join(", ")))
}

/// Gives no digest either: that of a short secret is as good as the secret.
fn contents_difference(
    place: &Place,
    size: u64,
    expected_size: u64,
    expected: Option<Vec<u8>>,
) -> io::Result<String> {
    let bytes = counted(size.try_into().unwrap_or(usize::MAX), "byte");
    let sizes = match size == expected_size {
        true => format!("the size is unchanged at {bytes}"),
        false => format!("the size is {bytes}, expected {expected_size}"),
    };
    let Some(expected) = expected else { return Ok(format!("contents differ: {sizes}")) };
    let mut actual = Vec::new();
    place.open()?.take(expected_size).read_to_end(&mut actual)?;
    let common =
        actual.iter().zip(&expected).take_while(|(found, wanted)| found == wanted).map(|(byte, _)| byte);
    let line = 1 + common.filter(|byte| **byte == b'\n').count();
    Ok(format!("contents differ from line {line}: {sizes}"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_mode_is_explained_bit_by_bit() {
        let sticky = "mode is 1644 (rw-r--r-T), expected 0644 (rw-r--r--): the sticky bit is set";
        assert_eq!(mode_difference(0o1644, 0o644).unwrap(), sticky);
        let several = mode_difference(0o4073, 0o644).unwrap();
        let causes = "the setuid bit is set, the owner cannot read or write, the group can write and execute, \
                      others can write and execute, others cannot read";
        assert!(several.ends_with(causes), "{several}");
    }

    #[test]
    fn every_wrong_mode_has_an_explanation_of_its_own() {
        let causes = (0..=0o7777)
            .filter_map(|mode| Some(mode_difference(mode, 0o644)?.split_once(": ")?.1.to_owned()));
        assert_eq!(causes.collect::<HashSet<_>>().len(), 0o7777);
    }
}
