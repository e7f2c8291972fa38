//! Notices changes to directory entries, through inotify.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use futures::StreamExt;
use inotify::{EventMask, EventOwned, Inotify, WatchMask, Watches};
use parking_lot::Mutex;
use tokio::sync::Notify;

const EVENT_BUFFER_BYTES: usize = 16 << 10;

/// Whom to wake, by watch and by name in the watched directory.
type Subscribers = HashMap<i32, HashMap<OsString, Weak<Notify>>>;

/// One inotify instance for any number of roots, since a user may have only 128.
#[derive(Clone)]
pub struct Watcher(Arc<Mutex<(Watches, Subscribers)>>);

impl Watcher {
    /// Starts watching nothing.
    pub fn start() -> io::Result<Self> {
        let mut events = Inotify::init()?.into_event_stream(vec![0; EVENT_BUFFER_BYTES])?;
        let shared = Arc::new(Mutex::new((events.watches(), Subscribers::new())));
        let weak = Arc::downgrade(&shared);
        tokio::spawn(async move {
            while let Some((Ok(event), shared)) = events.next().await.zip(weak.upgrade()) {
                deliver(&mut shared.lock().1, &event);
            }
        });
        Ok(Self(shared))
    }

    /// Wakes `signal`, for as long as it is held, when any of these entries changes, appears or goes.
    pub fn watch(&self, entries: &[PathBuf], signal: &Arc<Notify>) -> io::Result<()> {
        let changes =
            WatchMask::ATTRIB | WatchMask::MODIFY | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        let (watches, subscribers) = &mut *self.0.lock();
        for (directory, name) in entries.iter().filter_map(|entry| entry.parent().zip(entry.file_name())) {
            let watch = watches.add(directory, changes | WatchMask::DONT_FOLLOW)?.get_watch_descriptor_id();
            subscribers.entry(watch).or_default().insert(name.to_owned(), Arc::downgrade(signal));
        }
        Ok(())
    }
}

fn deliver(subscribers: &mut Subscribers, event: &EventOwned) {
    let wake = |signal: &Weak<Notify>| signal.upgrade().iter().for_each(|signal| signal.notify_one());
    let watch = event.wd.get_watch_descriptor_id();
    if event.mask.contains(EventMask::Q_OVERFLOW) {
        subscribers.values().flat_map(HashMap::values).for_each(wake);
    } else if event.mask.contains(EventMask::IGNORED) {
        subscribers.remove(&watch).iter().flat_map(HashMap::values).for_each(wake);
    } else {
        event.name.iter().filter_map(|name| subscribers.get(&watch)?.get(name)).for_each(wake);
    }
}
