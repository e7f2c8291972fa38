//! Which owners have yet to answer a change that is not in their own spec, and so not in their generation.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Tells the process that runs the controllers whether statuses can be believed. Clones share it.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<HashMap<String, u64>>>);

impl Backlog {
    /// Whether every status reflects the catalogs and sources as the controllers last saw them.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(crate) fn add(&self, mark: &str) {
        *self.0.lock().entry(mark.to_owned()).or_default() += 1;
    }

    /// Call this before looking, and the result once the status is written. A change in between stays.
    pub(crate) fn take(&self, mark: &str) -> impl FnOnce() {
        let seen = self.0.lock().get(mark).copied();
        move || {
            let mut changes = self.0.lock();
            if changes.get(mark).copied() == seen {
                changes.remove(mark);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_during_a_pass_needs_another() {
        let backlog = Backlog::default();
        backlog.add("a");
        let answered = backlog.take("a");
        backlog.add("a");
        answered();
        assert!(!backlog.is_empty());
        backlog.take("a")();
        assert!(backlog.is_empty());
    }
}
