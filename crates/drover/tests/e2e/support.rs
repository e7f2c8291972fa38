//! What the end-to-end tests share.

mod bmc;
mod cluster;
#[cfg(feature = "lab")]
mod distribution;
mod fleet;
mod kubectl;
pub mod objects;
mod process;
mod repository;
mod scratch;
#[path = "../../../repository/tests/repository/server.rs"]
pub mod server;
pub mod settings;
#[cfg(feature = "lab")]
mod sushy;
mod user_data;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use self::bmc::{BmcOptions, MockBmc};
pub use self::cluster::Cluster;
#[cfg(feature = "lab")]
pub use self::distribution::Distribution;
pub use self::fleet::{Fleet, Turn};
pub use self::kubectl::{Change, Kubectl, condition, name, names};
pub use self::process::{DROVER, Finished, Running, drover, run};
pub use self::repository::Repository;
pub use self::scratch::{Scratch, only};
#[cfg(feature = "lab")]
pub use self::sushy::Sushy;
pub use self::user_data::UserData;

/// Only a hang takes this long, even on a busy machine. `TEST_PATIENCE` gives other seconds, to fail sooner.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap()))
});

/// Most looks start a kubectl, so a long wait looks less often, and leaves the cores to what it waits for.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Waits until `look` finds something. Its last complaint explains a failure.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(complaint) => assert!(started.elapsed() < *PATIENCE, "gave up waiting: {complaint}"),
        }
        std::thread::sleep((started.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// Waits until what `look` gives passes `test`, and returns that.
#[track_caller]
pub fn until<T: std::fmt::Debug>(mut look: impl FnMut() -> T, test: impl Fn(&T) -> bool) -> T {
    eventually(|| {
        let seen = look();
        if test(&seen) { Ok(seen) } else { Err(format!("last saw {seen:?}")) }
    })
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is missing from:\n{text}");
}
