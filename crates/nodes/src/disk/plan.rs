//! What applying a config would change, and whatever would stop it. Nothing is written here.

use std::collections::BTreeSet;

use drover_api::machine_config::MachineConfigSpec;
use drover_manifest::printable;
use serde::Serialize;

use super::item::{Item, ancestors};
use super::layout::{KEYS_FILE, Layout};
use super::root::{Root, TEMPORARY};
use super::state::{self, State};
use super::{Disk, Error, FORCE_FILE, verify};

/// Linux's limit on one part of a path.
const LONGEST_NAME_BYTES: usize = 255;

/// A config that is ready to be applied to one root.
#[derive(Debug)]
pub struct Plan {
    /// The rendered config's name.
    pub name: String,
    /// Its spec.
    pub spec: MachineConfigSpec,
    /// What changes, by path.
    pub changes: Vec<Change>,
    pub(super) layout: Layout,
    /// The state that this was planned on.
    pub(super) serial: u64,
}

/// What happens to one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The path, inside the root.
    pub path: String,
    /// What is done to it.
    #[serde(rename = "action")]
    pub kind: ChangeKind,
}

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    /// Nothing was there.
    Create,
    /// Something else was there.
    Update,
    /// Nothing will be there.
    Remove,
    /// No config has it any more, and the host's own comes back.
    Restore,
    /// The config changed, but someone has already made the same change by hand.
    Accept,
}

impl ChangeKind {
    /// The verb, as in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Remove => "remove",
            Self::Restore => "restore",
            Self::Accept => "accept",
        }
    }
}

impl Change {
    /// Whether this is a user's SSH keys, or a directory that holds them.
    pub fn is_ssh_keys(&self) -> bool {
        let ends = KEYS_FILE.match_indices('/').map(|(end, _)| end).chain([KEYS_FILE.len()]);
        ends.into_iter()
            .any(|end| self.path.strip_suffix(&KEYS_FILE[..end]).is_some_and(|home| home.ends_with('/')))
    }
}

impl Plan {
    /// What the config asks for that will not quite happen.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.layout.notes.iter().map(String::as_str)
    }

    /// Whether what is at this path now would be lost.
    pub fn overwrites(&self, path: &str) -> bool {
        self.changes.iter().any(|change| change.path == path && change.kind != ChangeKind::Accept)
    }
}

pub(super) fn plan(disk: &Disk, state: &State, name: &str, spec: &MachineConfigSpec) -> Result<Plan, Error> {
    let (root, layout) = (&disk.root, Layout::of(disk, state, spec)?);
    let future = |path: &str| layout.items.get(path).or(state.originals.get(path));
    let refusal = |(path, item): (&String, &Item)| {
        let fault = reserved(root, path, item).or_else(|| obstacle(root, state, &future, path, item))?;
        Some(format!("{}: {fault}", printable(path)))
    };
    let refusals: Vec<_> = layout.items.iter().filter_map(refusal).collect();
    if !refusals.is_empty() {
        return Err(Error::Refused(refusals));
    }
    let change = |path: &String| {
        let (target, old) =
            (future(path)?, state.installed.as_ref().and_then(|installed| installed.items.get(path)));
        let kind = match target {
            _ if verify::agrees(root, path, target) => {
                old.is_some_and(|old| old != target).then_some(ChangeKind::Accept)?
            }
            Item::Absent if holds_others_files(root, state, path) => return None,
            Item::Absent => ChangeKind::Remove,
            _ if !layout.items.contains_key(path) => ChangeKind::Restore,
            _ if verify::agrees(root, path, &Item::Absent) => ChangeKind::Create,
            _ => ChangeKind::Update,
        };
        Some(Change { path: path.clone(), kind })
    };
    let paths: BTreeSet<_> = layout.items.keys().chain(state.originals.keys()).collect();
    let changes = paths.into_iter().filter_map(change).collect();
    Ok(Plan { name: name.to_owned(), spec: spec.clone(), changes, layout, serial: state.serial })
}

/// Whether this is a directory that will stay, since it has something in it that drover did not put there.
fn holds_others_files(root: &Root, state: &State, path: &str) -> bool {
    let is_foreign = |name: &String| {
        let inner = format!("{path}/{name}");
        let is_ours = state.originals.contains_key(&inner) || state.created_directories.contains(&inner);
        !is_ours || holds_others_files(root, state, &inner)
    };
    matches!(root.inspect(path), Ok(Item::Directory { .. }))
        && root.list(path).is_ok_and(|names| names.iter().any(is_foreign))
}

/// Why drover keeps a path to itself, under whatever name it is reached.
pub(super) fn reserved(root: &Root, path: &str, item: &Item) -> Option<String> {
    let (real, own) = (root.real_path(path), root.real_path(state::FILE));
    let is_above = own.starts_with(&real) || ancestors(state::FILE).any(|ancestor| ancestor == path);
    if own.parent().is_some_and(|own| real.starts_with(own)) || (is_above && !item.is_directory()) {
        Some(format!("{} holds drover's own record, and no config may change it", state::DIRECTORY))
    } else if real == root.real_path(FORCE_FILE) {
        Some("it would turn the check for drift off".to_owned())
    } else {
        path.split('/').any(|part| part == TEMPORARY).then(|| format!("the name {TEMPORARY} is reserved"))
    }
}

/// `future` gives what will be at a path that is, or was, managed.
fn obstacle<'a>(
    root: &Root,
    state: &State,
    future: &dyn Fn(&str) -> Option<&'a Item>,
    path: &str,
    item: &Item,
) -> Option<String> {
    if path.split('/').any(|part| part.len() > LONGEST_NAME_BYTES) {
        return Some(format!("a part of the path is longer than {LONGEST_NAME_BYTES} bytes"));
    }
    for ancestor in ancestors(path).filter(|_| *item != Item::Absent) {
        let is_passable = match future(ancestor) {
            Some(planned) => !matches!(planned, Item::File { .. } | Item::HardLink { .. }),
            None => root.leads_to_directory(ancestor) || verify::agrees(root, ancestor, &Item::Absent),
        };
        if !is_passable {
            return Some(format!("{} is not a directory on this host", printable(ancestor)));
        }
    }
    if let Item::HardLink { target } = item
        && !matches!(future(target).cloned().or_else(|| root.inspect(target).ok()), Some(Item::File { .. }))
    {
        return Some(format!("{} is not a file to link to", printable(target)));
    }
    let is_ours = state.created_directories.contains(path)
        || state.originals.get(path).is_some_and(|was| !was.is_directory());
    match root.inspect(path) {
        Ok(Item::Directory { .. }) if !item.is_directory() && !is_ours => {
            Some("it is a directory on this host, and a config never removes one of the host's".to_owned())
        }
        Ok(_) => None,
        Err(error) => Some(format!("it cannot be replaced: {error}")),
    }
}
