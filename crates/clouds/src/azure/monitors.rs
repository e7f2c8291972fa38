//! Where Azure tells how the last change to each resource ended.
//!
//! Only a VM says why it failed. For the rest, the reason is at an address that Azure gives once, when it accepts
//! the change. No step depends on these: after a restart, a reason is known one attempt later.

use std::collections::HashMap;

use parking_lot::Mutex;
use reqwest::{Method, Url};

use super::id::Id;

/// Those of changes that went well are never asked for, so all are forgotten when there are this many.
const MOST_MONITORS: usize = 4096;

#[derive(Default)]
pub struct Monitors(Mutex<HashMap<(Method, String), Url>>);

impl Monitors {
    pub fn get(&self, method: Method, id: &Id) -> Option<Url> {
        self.0.lock().get(&(method, id.canonical_path())).cloned()
    }

    pub fn set(&self, method: Method, id: &Id, monitor: Option<Url>) {
        let (mut monitors, key) = (self.0.lock(), (method, id.canonical_path()));
        if monitors.len() >= MOST_MONITORS {
            monitors.clear();
        }
        match monitor {
            Some(monitor) => monitors.insert(key, monitor),
            None => monitors.remove(&key),
        };
    }
}
