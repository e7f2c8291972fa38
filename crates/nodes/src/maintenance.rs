//! When a pool's nodes may start an update: its maintenance windows, and the vetoes of any pool.

use std::fmt;

use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::window::{Fault, Window};
use drover_manifest::{printable, some_of};
use jiff::Timestamp;
use kube::ResourceExt;

/// On a pool: `SCHEDULE for DURATION [in ZONE]`, or several with `;` between them.
pub const WINDOW_ANNOTATION: &str = "drover.dev/maintenance-window";

/// On any pool, with a reason, it holds every pool. Each party may have its own: `drover.dev/veto-storage`.
pub const VETO_ANNOTATION: &str = "drover.dev/veto";

/// Each is searched on every pass over its pool.
const MOST_WINDOWS: usize = 32;

/// Vetoes that a status names. The rest are counted.
const VETOES_NAMED: usize = 5;

/// A value of [`WINDOW_ANNOTATION`] that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidWindow {
    /// It lacks the word `for`.
    #[error("the maintenance window `{0}` is not `SCHEDULE for DURATION`")]
    Form(String),
    /// One of its parts is wrong.
    #[error("the maintenance window `{0}` cannot be read: {1}")]
    Part(String, Fault),
    /// There are too many.
    #[error("a pool may have {MOST_WINDOWS} maintenance windows")]
    Excess,
}

/// Why no node of a pool may start an update now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Closure {
    /// None of its windows is open. The next opens at this time, if any ever does.
    Window(Option<Timestamp>),
    /// Its windows are unknown, which is not to have none.
    Unreadable(InvalidWindow),
    /// These vetoes stand.
    Veto(Vec<String>),
}

impl fmt::Display for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Window(Some(next)) => write!(f, "the next maintenance window opens at {next}"),
            Self::Window(None) => f.write_str("the maintenance window never opens"),
            Self::Unreadable(fault) => fault.fmt(f),
            Self::Veto(vetoes) => write!(f, "updates are vetoed by {}", some_of(vetoes, VETOES_NAMED)),
        }
    }
}

/// What keeps `pool` from starting nodes at `now`. `all` are the cluster's pools.
pub fn closure<'a>(
    pool: &MachineConfigPool,
    all: impl IntoIterator<Item = &'a MachineConfigPool>,
    now: Timestamp,
) -> Option<Closure> {
    let vetoes = vetoes(all);
    match windows(pool) {
        _ if !vetoes.is_empty() => Some(Closure::Veto(vetoes)),
        Err(fault) => Some(Closure::Unreadable(fault)),
        Ok(windows) if windows.is_empty() || windows.iter().any(|window| window.is_open(now)) => None,
        Ok(windows) => Some(Closure::Window(windows.iter().filter_map(|each| each.next_opening(now)).min())),
    }
}

/// Each veto's place and reason.
pub(crate) fn vetoes<'a>(pools: impl IntoIterator<Item = &'a MachineConfigPool>) -> Vec<String> {
    let is_veto = |key: &str| {
        key.strip_prefix(VETO_ANNOTATION).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let of_pool = |pool: &'a MachineConfigPool| {
        let vetoes = pool.annotations().iter().filter(move |(key, _)| is_veto(key));
        vetoes.map(|(key, reason)| printable(&format!("{key} on pool {} ({reason})", pool.name_any())))
    };
    pools.into_iter().flat_map(of_pool).collect()
}

/// A pool that has none may update at any time.
pub(crate) fn windows(pool: &MachineConfigPool) -> Result<Vec<Window>, InvalidWindow> {
    let Some(text) = pool.annotations().get(WINDOW_ANNOTATION) else { return Ok(Vec::new()) };
    if text.split(';').count() > MOST_WINDOWS {
        return Err(InvalidWindow::Excess);
    }
    let window = |text: &str| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (schedule, rest) =
            text.split_once(" for ").ok_or_else(|| InvalidWindow::Form(printable(&text)))?;
        let (length, zone) = rest.split_once(" in ").unwrap_or((rest, ""));
        // Elsewhere a bare number is seconds, and nobody means a window of four of those.
        let has_unit = length.ends_with(char::is_alphabetic);
        let window = if has_unit { Window::new(schedule, length, zone) } else { Err(Fault::Duration) };
        window.map_err(|fault| InvalidWindow::Part(printable(&text), fault))
    };
    text.split(';').map(window).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_that_never_opens_or_is_misspelt_gets_a_warning() {
        let warnings = |key, text| crate::validate::pool(&annotated("a", key, text)).len();
        assert_eq!(warnings(WINDOW_ANNOTATION, "0 22 * * 7 for 4h"), 0);
        assert_eq!(warnings(WINDOW_ANNOTATION, "0 0 30 2 * for 4h"), 1);
        assert_eq!(warnings("drover.dev/maintenence-window", "0 22 * * 7 for 4h"), 1);
    }
    use crate::pools;

    fn annotated(name: &str, key: &str, value: &str) -> MachineConfigPool {
        let mut pool = pools::for_role(name);
        pool.annotations_mut().insert(key.to_owned(), value.to_owned());
        pool
    }

    #[test]
    fn a_pool_is_closed_outside_its_windows_and_when_they_cannot_be_read() {
        let sunday = "2026-03-08T00:30:00Z".parse().unwrap();
        for (window, expected) in [
            ("0 22 * * Sat for 4h", ""),
            ("0 22 * * Sat for 3h in Europe/Berlin", "opens at 2026-03-14T21:00:00Z"),
            ("0 22 * * Sat for 1h;\n 30 9 * * Mon-Fri for 30m", "opens at 2026-03-09T09:30:00Z"),
            ("0 9 * * Mon for 1h; 0 0 * * Sun for 1h", ""),
            ("0 0 30 2 * for 1h", "never opens"),
            ("", "is not `SCHEDULE for DURATION`"),
            ("Sat 22:00 for 4h", "five fields"),
            ("0 22 * * Sat for 4", "its duration"),
            ("0 22 * * Sat for 4h in Berlin", "time zone database"),
            (&"* * * * * for 1h;".repeat(40), "may have 32"),
        ] {
            let found = closure(&annotated("a", WINDOW_ANNOTATION, window), [], sunday);
            let found = found.map(|closure| closure.to_string()).unwrap_or_default();
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{window}: {found}");
        }
    }

    #[test]
    fn a_veto_on_one_pool_closes_another() {
        let closed_by = |key| {
            let found =
                closure(&pools::for_role("a"), [&annotated("b", key, "rebuilding")], Timestamp::UNIX_EPOCH);
            found.map(|closure| closure.to_string())
        };
        assert_eq!(
            closed_by("drover.dev/veto-ceph").unwrap(),
            "updates are vetoed by drover.dev/veto-ceph on pool b (rebuilding)"
        );
        assert!(closed_by("drover.dev/veto").is_some());
        assert_eq!(closed_by("drover.dev/vetoes"), None);
    }
}
