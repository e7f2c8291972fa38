//! What can be at a path. These types are part of the stored state's format.

use rustix::fs::Stat;
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };

    pub fn caller() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    pub fn of(stat: &Stat) -> Self {
        Self { uid: stat.st_uid, gid: stat.st_gid }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Item {
    Absent,
    File { sha256: String, size: u64, mode: u32, owner: Owner },
    Directory { mode: u32, owner: Owner },
    Symlink { target: String, owner: Owner },
    HardLink { target: String },
}

impl Item {
    pub fn sha256(&self) -> Option<&str> {
        if let Self::File { sha256, .. } = self { Some(sha256) } else { None }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }
}

/// The directories above a path, outermost first, without the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').skip(1).map(|(end, _)| &path[..end])
}
