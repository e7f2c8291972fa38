//! Applies a plan whole or not at all.
//!
//! Before a path is touched, what is there goes into the journal. Saving the state, with the journal's serial
//! number, completes the update. A journal that is found without that is played backwards.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};

use drover_manifest::printable;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::accounts::Ownership;
use super::item::{Item, Owner, ancestors};
use super::plan::{self, Plan};
use super::state::{Activation, Installed, JOURNAL, Progress, State};
use super::{Disk, Error, failed, verify};

/// One line of the journal.
#[derive(Serialize, Deserialize)]
struct Entry {
    serial: u64,
    path: String,
    before: Item,
}

struct Transaction<'a> {
    disk: &'a Disk,
    plan: &'a Plan,
    state: State,
    journal: File,
}

/// The caller holds the lock.
pub(super) fn run(
    disk: &Disk,
    state: State,
    plan: &Plan,
    activation: Option<Activation>,
    progress: Progress,
) -> Result<(), Error> {
    let outcome = Transaction::begin(disk, state, plan).and_then(|mut transaction| {
        transaction.write()?;
        transaction.commit(activation, progress)
    });
    match (outcome, recover(disk)) {
        // If only the tidying failed, the next recovery repeats it.
        (Ok(()), _) => Ok(()),
        (Err(failure), Ok(true)) => Err(Error::Undone(failure.into())),
        (Err(failure), Ok(false)) => Err(failure),
        (Err(failure), Err(undoing)) => {
            Err(Error::NotUndone { failure: failure.into(), undoing: undoing.into() })
        }
    }
}

/// Undoes an incomplete update, and tells whether there was one. It is safe to repeat and to interrupt.
pub(super) fn recover(disk: &Disk) -> Result<bool, Error> {
    let Some(journal) = disk.root.read(JOURNAL).map_err(failed("read", JOURNAL))? else { return Ok(false) };
    let state = disk.store().load()?;
    // A torn last line was never acted on.
    let entries =
        journal.split(|byte| *byte == b'\n').map_while(|line| serde_json::from_slice::<Entry>(line).ok());
    let entries: Vec<_> = entries.filter(|entry| entry.serial > state.serial).collect();
    for Entry { path, before, .. } in entries.iter().rev() {
        match put(disk, path, before, None) {
            // An earlier, interrupted recovery has already removed the directory that this was in.
            Err(Error::Io { cause, .. }) if super::root::is_missing(&cause) && !has_parent(disk, path) => {}
            outcome => unless_occupied(outcome).map(drop)?,
        }
    }
    disk.store().tidy(&state)?;
    Ok(!entries.is_empty())
}

fn has_parent(disk: &Disk, path: &str) -> bool {
    ancestors(path).last().is_none_or(|parent| disk.root.leads_to_directory(parent))
}

/// A directory that someone else has put files in is left as it is. Tells whether the step was done.
fn unless_occupied(outcome: Result<(), Error>) -> Result<bool, Error> {
    match outcome {
        Err(Error::Io { action: "remove", cause, .. }) if cause.kind() == ErrorKind::DirectoryNotEmpty => {
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

/// A file's contents are `new`, or else come from the kept copies.
fn put(disk: &Disk, path: &str, item: &Item, new: Option<&[u8]>) -> Result<(), Error> {
    if verify::agrees(&disk.root, path, item) {
        // This clears what a write that was cut off has left.
        let temporary = format!("{}/{}", ancestors(path).last().unwrap_or_default(), super::root::TEMPORARY);
        let is_left = !verify::agrees(&disk.root, &temporary, &Item::Absent);
        return if is_left { put(disk, &temporary, &Item::Absent, None) } else { Ok(()) };
    }
    let outcome = match (new, item.sha256()) {
        (None, Some(sha256)) => disk.root.put(path, item, &mut disk.store().open_copy(sha256)?),
        _ => disk.root.put(path, item, &mut new.unwrap_or_default()),
    };
    outcome.map_err(failed(if *item == Item::Absent { "remove" } else { "write" }, path))
}

impl<'a> Transaction<'a> {
    fn begin(disk: &'a Disk, mut state: State, plan: &'a Plan) -> Result<Self, Error> {
        state.serial += 1;
        disk.store().write(JOURNAL, &mut io::empty())?;
        let journal = disk.root.locate(JOURNAL).and_then(|place| place.create(OFlags::APPEND));
        Ok(Self { disk, plan, state, journal: journal.map_err(failed("open", JOURNAL))? })
    }

    /// What is leaving goes first and from the inside out, so that a directory can give way to a file.
    fn write(&mut self) -> Result<(), Error> {
        let items = &self.plan.layout.items;
        let needed: BTreeSet<_> = items.keys().flat_map(|path| ancestors(path)).collect();
        let known = self.state.originals.keys().chain(&self.state.created_directories);
        let leaving: BTreeSet<_> = known.cloned().collect();
        for path in leaving.iter().rev() {
            self.release(path, needed.contains(path.as_str()))?;
        }
        let (hard_links, others): (Vec<_>, Vec<_>) =
            items.iter().partition(|(_, item)| matches!(item, Item::HardLink { .. }));
        others.into_iter().chain(hard_links).try_for_each(|(path, item)| self.manage(path, item))
    }

    fn release(&mut self, path: &str, holds_managed_paths: bool) -> Result<(), Error> {
        if self.plan.layout.items.contains_key(path) {
            return Ok(());
        }
        if let Some(original) = self.state.originals.remove(path) {
            if original == Item::Absent && matches!(self.disk.root.inspect(path), Ok(Item::Directory { .. }))
            {
                self.state.created_directories.insert(path.to_owned());
            } else {
                self.create_parents(path, &original)?;
                self.change(path, &original)?;
            }
        }
        if self.state.created_directories.contains(path) && !holds_managed_paths {
            let is_directory = matches!(self.disk.root.inspect(path), Ok(Item::Directory { .. }));
            if !is_directory || unless_occupied(self.change(path, &Item::Absent))? {
                self.state.created_directories.remove(path);
            }
        }
        Ok(())
    }

    fn manage(&mut self, path: &str, item: &Item) -> Result<(), Error> {
        // A link that was written a moment ago may have changed where this leads.
        if let Some(fault) = plan::reserved(&self.disk.root, path, item) {
            return Err(Error::Refused(vec![format!("{}: {fault}", printable(path))]));
        }
        if !self.state.originals.contains_key(path) {
            let was_created = self.state.created_directories.remove(path);
            let original = if was_created { Item::Absent } else { self.disk.store().snapshot(path)? };
            self.state.originals.insert(path.to_owned(), original);
        }
        self.create_parents(path, item)?;
        self.change(path, item)
    }

    fn create_parents(&mut self, path: &str, item: &Item) -> Result<(), Error> {
        let owner = if let Ownership::Single(owner) = self.disk.ownership { owner } else { Owner::ROOT };
        for ancestor in ancestors(path).filter(|_| *item != Item::Absent) {
            if verify::agrees(&self.disk.root, ancestor, &Item::Absent) {
                self.change(ancestor, &Item::Directory { mode: 0o755, owner })?;
                self.state.created_directories.insert(ancestor.to_owned());
            }
        }
        Ok(())
    }

    fn change(&mut self, path: &str, item: &Item) -> Result<(), Error> {
        if verify::agrees(&self.disk.root, path, item) {
            return Ok(());
        }
        let entry = Entry {
            serial: self.state.serial,
            path: path.to_owned(),
            before: self.disk.store().snapshot(path)?,
        };
        let line = format!("{}\n", serde_json::json!(entry));
        self.journal
            .write_all(line.as_bytes())
            .and_then(|()| self.journal.sync_data())
            .map_err(failed("write", JOURNAL))?;
        let contents = item.sha256().and_then(|sha256| self.plan.layout.contents.get(sha256));
        put(self.disk, path, item, contents.map(Vec::as_slice))
    }

    fn commit(mut self, activation: Option<Activation>, progress: Progress) -> Result<(), Error> {
        let Plan { name, spec, layout, .. } = self.plan;
        // Two paths of the config may be one file, through a link on the host.
        let undone = verify::all(&self.disk.root, &layout.items, &|_| None);
        if !undone.is_empty() {
            return Err(Error::Refused(undone.iter().map(|each| format!("once written, {each}")).collect()));
        }
        let items = layout.items.clone();
        self.state.installed =
            Some(Installed { name: name.clone(), spec: spec.clone(), activation, progress, items });
        self.state.unfinished = None;
        self.disk.store().save(&self.state)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_that_is_cut_off_is_undone_and_one_that_was_saved_is_kept() {
        let files = json!([
            {"path": "/etc/motd", "contents": {"source": "data:,new"}},
            {"path": "/etc/deep/er/file", "contents": {"source": "data:,new"}},
        ]);
        let spec = json!({"config": {"ignition": {"version": "3.5.0"}, "storage": {"files": files}}});
        for is_saved in [false, true] {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir(root.path().join("etc")).unwrap();
            fs::write(root.path().join("etc/motd"), "old").unwrap();
            let disk = Disk::open(root.path()).unwrap();
            let plan = disk.plan("new", &serde_json::from_value(spec.clone()).unwrap()).unwrap();
            drop(disk.store().lock().unwrap());

            let mut transaction = Transaction::begin(&disk, State::default(), &plan).unwrap();
            transaction.write().unwrap();
            transaction.journal.write_all(b"{\"serial\": 1, \"pa").unwrap();
            if is_saved {
                transaction.commit(None, Progress::default()).unwrap();
            }

            assert_eq!(disk.recover().unwrap(), !is_saved);
            assert_eq!(
                fs::read_to_string(root.path().join("etc/motd")).unwrap(),
                if is_saved { "new" } else { "old" }
            );
            assert_eq!(root.path().join("etc/deep").exists(), is_saved);
            assert!(!disk.store().has_journal().unwrap());
        }
    }
}
