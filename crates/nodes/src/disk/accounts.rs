//! A root's own users and groups. This machine's are never consulted.

use std::collections::HashMap;

use drover_ignition::model::Account;
use drover_manifest::printable;

use super::item::Owner;

/// Who gets the files that a config writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ownership {
    AsConfigured,
    /// One user gets them all, and can always read them back.
    Single(Owner),
}

/// The CoreOS family keeps system accounts in the second of each.
pub(super) const USER_FILES: [&str; 2] = ["/etc/passwd", "/usr/lib/passwd"];
pub(super) const GROUP_FILES: [&str; 2] = ["/etc/group", "/usr/lib/group"];

pub(super) struct Accounts {
    ownership: Ownership,
    users: HashMap<String, (Owner, String)>,
    groups: HashMap<String, u32>,
}

impl Accounts {
    pub fn parse(ownership: Ownership, passwd: &str, group: &str) -> Self {
        let user = |line: &str| {
            let [name, _, uid, gid, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((
                name.to_owned(),
                (Owner { uid: uid.parse().ok()?, gid: gid.parse().ok()? }, home.to_owned()),
            ))
        };
        let named_group = |line: &str| {
            let [name, _, gid, ..] = line.split(':').collect::<Vec<_>>()[..] else { return None };
            Some((name.to_owned(), gid.parse().ok()?))
        };
        // In reverse, so that the first line with a name wins.
        let (users, groups) =
            (passwd.lines().rev().filter_map(user), group.lines().rev().filter_map(named_group));
        Self { ownership, users: users.collect(), groups: groups.collect() }
    }

    /// A directory with no accounts at all is no system's root, only files on their way to one.
    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    /// The owner of what a config names no owner for.
    pub fn default_owner(&self) -> Owner {
        if let Ownership::Single(owner) = self.ownership { owner } else { Owner::ROOT }
    }

    /// `mode`, widened by `access` if the owner could otherwise not check the path.
    pub fn mode(&self, mode: u32, access: u32) -> u32 {
        if matches!(self.ownership, Ownership::Single(owner) if owner.uid != 0) {
            mode | access
        } else {
            mode
        }
    }

    pub fn owner(&self, user: &Account, group: &Account) -> Result<Owner, String> {
        if let Ownership::Single(owner) = self.ownership {
            return Ok(owner);
        }
        let number = |account: &Account, what: &str, known: Option<u32>| match (account.id, known) {
            // To `chown`, this number means "leave it".
            (Some(u32::MAX), _) => Err(format!("{} is not a {what}'s number", u32::MAX)),
            (Some(id), _) | (None, Some(id)) => Ok(id),
            _ if self.is_empty() || ["", "root"].contains(&account.name.as_str()) => Ok(0),
            _ => Err(format!("the host has no {what} `{}`", printable(&account.name))),
        };
        Ok(Owner {
            uid: number(user, "user", self.users.get(&user.name).map(|(owner, _)| owner.uid))?,
            gid: number(group, "group", self.groups.get(&group.name).copied())?,
        })
    }

    /// A user's home directory, and who owns what is in it.
    pub fn home(&self, name: &str) -> Result<(String, Owner), String> {
        let (home, owner) = match (self.users.get(name), self.ownership) {
            (Some((_, home)), Ownership::Single(owner)) => (home.clone(), owner),
            (Some((owner, home)), _) => (home.clone(), *owner),
            (None, _) if name == "root" => ("/root".to_owned(), self.default_owner()),
            (None, Ownership::AsConfigured) if !self.is_empty() => {
                return Err(format!("the host has no user `{}` to give SSH keys to", printable(name)));
            }
            (None, _) => (format!("/home/{name}"), self.default_owner()),
        };
        let home = home.trim_end_matches('/');
        if !home.starts_with('/') || home.split('/').skip(1).any(|part| ["", ".", ".."].contains(&part)) {
            return Err(format!("the user `{}` has no usable home directory", printable(name)));
        }
        Ok((home.to_owned(), owner))
    }
}
