//! What a config asks of one root, path by path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;

use drover_api::machine_config::MachineConfigSpec;
use drover_ignition::model::{Model, Node, User};
use drover_manifest::printable;

use super::accounts::{Accounts, GROUP_FILES, USER_FILES};
use super::item::{Item, Owner};
use super::state::State;
use super::{Disk, Error, failed, units};
use crate::{digest, validate};

/// Where a user's keys go, beneath the home directory.
pub(crate) const KEYS_FILE: &str = ".ssh/authorized_keys.d/ignition";

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub items: BTreeMap<String, Item>,
    /// Files' contents, by SHA-256.
    pub contents: HashMap<String, Vec<u8>>,
    /// What the config asks for that will not quite happen.
    pub notes: BTreeSet<String>,
}

pub(super) struct Builder<'a> {
    /// `None` for a host with nothing on it.
    disk: Option<&'a Disk>,
    state: &'a State,
    pub accounts: Accounts,
    pub layout: Layout,
    pub refusals: Vec<String>,
}

impl Layout {
    /// The same whichever config is on the root now, because the root is read as it was before any.
    pub fn of(disk: &Disk, state: &State, spec: &MachineConfigSpec) -> Result<Self, Error> {
        let model = model(spec)?;
        let text = |files: [&str; 2]| -> Result<String, Error> {
            let read = |path| Ok(disk.root.read(path).map_err(failed("read", path))?.unwrap_or_default());
            let parts: Result<Vec<_>, Error> = files.into_iter().map(read).collect();
            Ok(String::from_utf8_lossy(&parts?.join(&b'\n')).into_owned())
        };
        let accounts = Accounts::parse(disk.ownership, &text(USER_FILES)?, &text(GROUP_FILES)?);
        Self::on(Some(disk), state, accounts, &model)
    }

    pub fn on(disk: Option<&Disk>, state: &State, accounts: Accounts, model: &Model) -> Result<Self, Error> {
        let mut builder = Builder { disk, state, accounts, layout: Self::default(), refusals: Vec::new() };
        builder.add_storage(model);
        model.passwd.users.iter().for_each(|user| builder.add_keys(user));
        units::add(&mut builder, &model.systemd.units)?;
        if builder.refusals.is_empty() { Ok(builder.layout) } else { Err(Error::Refused(builder.refusals)) }
    }
}

pub(super) fn model(spec: &MachineConfigSpec) -> Result<Model, Error> {
    let mut findings = Vec::new();
    let Some(config) = validate::parse(spec, &mut findings) else {
        let errors = findings.iter().filter(|finding| finding.is_error());
        return Err(Error::Refused(errors.map(ToString::to_string).collect()));
    };
    config.model().map_err(|_| Error::Refused(vec!["a number in the config is out of range".into()]))
}

/// None, if the config is not valid.
pub(crate) fn users(spec: &MachineConfigSpec) -> Vec<User> {
    // Reading a config decodes all its files.
    let has_users = spec.config.as_ref().is_some_and(|config| config.pointer("/passwd/users/0").is_some());
    has_users.then(|| model(spec).ok()).flatten().map(|model| model.passwd.users).unwrap_or_default()
}

/// By user.
pub(crate) fn password_hashes(spec: &MachineConfigSpec) -> BTreeMap<String, String> {
    let entry = |user: User| Some((user.name, user.password_hash.filter(|hash| !hash.is_empty())?));
    users(spec).into_iter().filter_map(entry).collect()
}

impl Builder<'_> {
    fn add_storage(&mut self, model: &Model) {
        type Add = fn(&mut Builder<'_>, &Node, Owner) -> Result<(), String>;
        let storage = &model.storage;
        let lists: [(_, Add); 3] =
            [(&storage.files, add_file), (&storage.directories, add_directory), (&storage.links, add_link)];
        for (node, add) in
            lists.into_iter().flat_map(|(nodes, add)| nodes.iter().map(move |node| (node, add)))
        {
            [&node.user.name, &node.group.name].into_iter().for_each(|name| self.note_if_unknown(name));
            if let Err(fault) =
                self.accounts.owner(&node.user, &node.group).and_then(|owner| add(self, node, owner))
            {
                self.refusals.push(format!("{}: {fault}", printable(&node.path)));
            }
        }
    }

    fn add_keys(&mut self, user: &User) {
        if user.ssh_authorized_keys.is_empty() {
            return;
        }
        self.note_if_unknown(&user.name);
        let (home, owner) = match self.accounts.home(&user.name) {
            Ok(found) => found,
            Err(fault) => return self.refusals.push(fault),
        };
        let path = format!("{home}/{KEYS_FILE}");
        if self.layout.items.contains_key(&path) {
            return self
                .refusals
                .push(format!("{}: it is both a file and a user's SSH keys", printable(&path)));
        }
        for directory in super::item::ancestors(&path).filter(|directory| directory.len() > home.len()) {
            self.layout.items.entry(directory.to_owned()).or_insert(Item::Directory { mode: 0o700, owner });
        }
        let keys: String = user.ssh_authorized_keys.iter().flat_map(|key| [key.trim_end(), "\n"]).collect();
        self.file(&path, keys.into_bytes(), 0o600, owner);
    }

    fn note_if_unknown(&mut self, name: &str) {
        if self.disk.is_some_and(Disk::sets_owners)
            && self.accounts.is_empty()
            && !["", "root"].contains(&name)
        {
            let note =
                format!("the root has no /etc/passwd, so root owns what is meant for `{}`", printable(name));
            self.layout.notes.insert(note);
        }
    }

    pub fn file(&mut self, path: &str, bytes: Vec<u8>, mode: u32, owner: Owner) {
        let (sha256, size, mode) = (digest::of(&bytes), bytes.len() as u64, self.accounts.mode(mode, 0o400));
        self.layout.contents.insert(sha256.clone(), bytes);
        self.layout.items.insert(path.to_owned(), Item::File { sha256, size, mode, owner });
    }

    /// What would be at a path if no config had ever been applied.
    pub fn original(&self, path: &str) -> Result<Item, Error> {
        match self.state.originals.get(path) {
            Some(original) => Ok(original.clone()),
            None => self
                .disk
                .map_or(Ok(Item::Absent), |disk| disk.root.inspect(path))
                .map_err(failed("examine", path)),
        }
    }

    /// The names in one of the host's directories.
    pub fn list(&self, path: &str) -> Result<Vec<String>, Error> {
        self.disk.map_or(Ok(Vec::new()), |disk| disk.root.list(path)).map_err(failed("list", path))
    }

    /// The text that a path will have: the config's, or else the host's own.
    pub fn future_text(&self, path: &str) -> Result<Option<String>, Error> {
        let read = |path: &str| {
            self.disk.map_or(Ok(None), |disk| disk.root.read(path)).map_err(failed("read", path))
        };
        let item = self.layout.items.get(path).cloned().map_or_else(|| self.original(path), Ok)?;
        let bytes = match item {
            Item::File { sha256, .. } if self.layout.contents.contains_key(&sha256) => {
                self.layout.contents.get(&sha256).cloned()
            }
            Item::File { sha256, .. }
                if let Some(disk) = self.disk
                    && self.state.originals.contains_key(path) =>
            {
                let mut bytes = Vec::new();
                disk.store()
                    .open_copy(&sha256)?
                    .read_to_end(&mut bytes)
                    .map_err(failed("read a copy of", path))?;
                Some(bytes)
            }
            Item::File { .. } => read(path)?,
            Item::Symlink { target, .. } | Item::HardLink { target } if target != units::MASK => {
                let own =
                    self.layout.items.get(&target).and_then(|item| self.layout.contents.get(item.sha256()?));
                let beside =
                    if target.starts_with('/') { "" } else { path.rsplit_once('/').unwrap_or_default().0 };
                own.cloned().map_or_else(|| read(&format!("{beside}/{target}")), |bytes| Ok(Some(bytes)))?
            }
            _ => None,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

fn add_file(builder: &mut Builder<'_>, file: &Node, owner: Owner) -> Result<(), String> {
    let parts: Result<Vec<_>, _> =
        [&file.contents].into_iter().chain(&file.append).map(|part| part.bytes()).collect();
    builder.file(
        &file.path,
        parts.map_err(|fault| fault.to_string())?.concat(),
        file.mode.unwrap_or(0o644),
        owner,
    );
    Ok(())
}

fn add_directory(builder: &mut Builder<'_>, directory: &Node, owner: Owner) -> Result<(), String> {
    // Replacing a link such as /home would hide everything beneath it.
    if !directory.overwrite
        && matches!(builder.original(&directory.path), Ok(Item::File { .. } | Item::Symlink { .. }))
    {
        return Err(
            "the host has a file or link there, which only `overwrite: true` replaces with a directory"
                .into(),
        );
    }
    let mode = builder.accounts.mode(directory.mode.unwrap_or(0o755), 0o700);
    builder.layout.items.insert(directory.path.clone(), Item::Directory { mode, owner });
    Ok(())
}

fn add_link(builder: &mut Builder<'_>, link: &Node, owner: Owner) -> Result<(), String> {
    let target = link.target.clone();
    let item = match link.hard {
        false => Item::Symlink { target, owner },
        true if target.starts_with('/') => Item::HardLink { target },
        true => return Err("a hard link's target must be an absolute path".into()),
    };
    builder.layout.items.insert(link.path.clone(), item);
    Ok(())
}
