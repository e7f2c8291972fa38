//! What a config asks of a host that is not at hand. The host's own files are unknown, and taken to differ.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::machine_config::MachineConfigSpec;
use drover_ignition::model::Model;
use drover_ignition::unit::DIRECTORY;

use super::accounts::{Accounts, Ownership};
use super::item::Item;
use super::layout::{self, Layout};
use super::state::State;
use super::{Change, ChangeKind, Error, units};
use crate::digest;

/// One config, path by path.
#[derive(Default)]
pub(crate) struct Preview {
    layout: Layout,
    /// Whether each of the host's own units is enabled and masked, by the path that a config's would have.
    switches: BTreeMap<String, [Option<bool>; 2]>,
}

/// What happens to one path.
pub(crate) struct Step<'a> {
    pub change: Change,
    /// The rest of a sentence about the path.
    pub how: String,
    /// Before and after, if a file's contents differ.
    pub contents: Option<[&'a [u8]; 2]>,
    /// Whether everyone may read it on both sides.
    pub is_public: bool,
}

impl Preview {
    pub fn of(spec: &MachineConfigSpec) -> Result<Self, Error> {
        let model = layout::model(spec)?;
        let mut layout = Layout::on(None, &State::default(), accounts(&model), &model)?;
        // On a real host these units exist, and get links in place of a preset.
        layout.items.remove(units::PRESETS);
        let of_the_host = model.systemd.units.iter().filter(|unit| unit.contents.is_empty());
        let switches =
            of_the_host.map(|unit| (format!("{DIRECTORY}/{}", unit.name), [unit.enabled, unit.mask]));
        Ok(Self { layout, switches: switches.filter(|(_, switches)| *switches != [None; 2]).collect() })
    }

    pub fn has(&self, path: &str) -> bool {
        self.item(path).is_some() || self.switches.contains_key(path)
    }

    /// What a host that has this config does to reach `new`.
    pub fn steps_to<'a>(&'a self, new: &'a Self) -> Vec<Step<'a>> {
        let paths =
            [self, new].into_iter().flat_map(|each| each.layout.items.keys().chain(each.switches.keys()));
        paths.collect::<BTreeSet<_>>().into_iter().filter_map(|path| self.step(new, path)).collect()
    }

    fn step<'a>(&'a self, new: &'a Self, path: &str) -> Option<Step<'a>> {
        let (before, after) = (self.item(path), new.item(path));
        let (kind, how) = match (before, after) {
            _ if before == after && self.switches.get(path) == new.switches.get(path) => return None,
            _ if before == after => {
                let how = match new.switches.get(path) {
                    Some([Some(true), _]) => "is enabled",
                    Some([Some(false), _]) => "is disabled",
                    _ => "is left as the host has it",
                };
                (ChangeKind::Update, how.to_owned())
            }
            (_, None) => (ChangeKind::Remove, "is removed, or goes back to the host's own".to_owned()),
            (_, Some(Item::Symlink { target, .. })) if target == units::MASK => {
                (ChangeKind::Update, "is masked".to_owned())
            }
            (None, Some(Item::File { .. })) => (ChangeKind::Create, "is written".to_owned()),
            (None, Some(Item::Directory { .. })) => (ChangeKind::Create, "is made a directory".to_owned()),
            (None, Some(_)) => (ChangeKind::Create, "is linked".to_owned()),
            (Some(before), Some(after)) => (ChangeKind::Update, difference(before, after)),
        };
        let digests = [before, after].map(|item| item.and_then(Item::sha256));
        let bytes = |side: &'a Self, digest: Option<&str>| {
            digest.and_then(|digest| side.layout.contents.get(digest)).map_or(&[][..], Vec::as_slice)
        };
        let contents = (digests[0] != digests[1]).then(|| [bytes(self, digests[0]), bytes(new, digests[1])]);
        let is_public = ![before, after]
            .iter()
            .any(|item| matches!(item, Some(Item::File { mode, .. }) if mode & 0o004 == 0));
        Some(Step { change: Change { path: path.to_owned(), kind }, how, contents, is_public })
    }

    fn item(&self, path: &str) -> Option<&Item> {
        self.layout.items.get(path).filter(|item| **item != Item::Absent)
    }
}

fn difference(before: &Item, after: &Item) -> String {
    let access = |item: &Item| match item {
        Item::File { mode, owner, .. } | Item::Directory { mode, owner } => Some((*mode, *owner)),
        _ => None,
    };
    let Some(((old_mode, old_owner), (mode, owner))) = access(before).zip(access(after)) else {
        return "changes".to_owned();
    };
    let parts = [
        (before.sha256() != after.sha256()).then(|| "changes".to_owned()),
        (old_mode != mode).then(|| format!("goes from mode {old_mode:04o} to {mode:04o}")),
        (old_owner != owner).then(|| "gets another owner".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

/// Every account that a config names, each with a number that depends on its name alone.
fn accounts(model: &Model) -> Accounts {
    let storage = &model.storage;
    let nodes = [&storage.files, &storage.directories, &storage.links].into_iter().flatten();
    let names = nodes
        .flat_map(|node| [&node.user.name, &node.group.name])
        .chain(model.passwd.users.iter().map(|user| &user.name));
    let line = |name: &String| {
        let number = u32::from_str_radix(&digest::of(name.as_bytes())[..7], 16).unwrap_or_default();
        format!("{name}:x:{number}:{number}::/home/{name}:\n")
    };
    let lines: String = names.filter(|name| !["", "root"].contains(&name.as_str())).map(line).collect();
    let lines = format!("root:x:0:0::/root:\n{lines}");
    Accounts::parse(Ownership::AsConfigured, &lines, &lines)
}
