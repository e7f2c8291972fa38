//! Files that the agent reads or keeps for itself, outside any config and any transaction.

use std::io::{self, Read};

use super::item::{Item, Owner, ancestors};
use super::{Disk, Error, failed};

impl Disk {
    /// A file's text, through links, or `None` if there is none.
    pub(crate) fn text(&self, path: &str) -> Result<Option<String>, Error> {
        let bytes = self.root.read(path).map_err(failed("read", path))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Whether a path leads to anything.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.root.resolve(path).and_then(|place| place.stat()).is_ok_and(|found| found.is_some())
    }

    /// The names in a directory, in order.
    pub(crate) fn names_in(&self, path: &str) -> Result<Vec<String>, Error> {
        let mut names = self.root.list(path).map_err(failed("list", path))?;
        names.sort();
        Ok(names)
    }

    /// The SHA-256 of the file at a path.
    pub(crate) fn digest_of(&self, path: &str) -> Result<Option<String>, Error> {
        Ok(self.root.inspect(path).map_err(failed("examine", path))?.sha256().map(str::to_owned))
    }

    /// Replaces a file in one step.
    pub(crate) fn keep(&self, path: &str, mode: u32, contents: &mut dyn Read) -> Result<(), Error> {
        self.place(
            path,
            &Item::File { sha256: String::new(), size: 0, mode, owner: Owner::caller() },
            contents,
        )
    }

    pub(crate) fn keep_link(&self, path: &str, target: &str) -> Result<(), Error> {
        self.place(
            path,
            &Item::Symlink { target: target.to_owned(), owner: Owner::caller() },
            &mut io::empty(),
        )
    }

    pub(crate) fn discard(&self, path: &str) -> Result<(), Error> {
        self.root.put(path, &Item::Absent, &mut io::empty()).map_err(failed("remove", path))
    }

    fn place(&self, path: &str, item: &Item, contents: &mut dyn Read) -> Result<(), Error> {
        let directory = Item::Directory { mode: 0o755, owner: Owner::caller() };
        for ancestor in ancestors(path) {
            if self.root.inspect(ancestor).map_err(failed("examine", ancestor))? == Item::Absent {
                self.root.put(ancestor, &directory, &mut io::empty()).map_err(failed("create", ancestor))?;
            }
        }
        self.root.put(path, item, contents).map_err(failed("write", path))
    }
}
