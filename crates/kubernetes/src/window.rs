//! A span of time that comes round on a schedule, for syncs and for maintenance.

mod schedule;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::schedule::Schedule;
use crate::duration;

/// A part of a window that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// When it opens.
    #[error("its schedule must be a crontab's five fields")]
    Schedule,
    /// How long it stays open.
    #[error("its duration must be like 1h30m")]
    Duration,
    /// Whose clock it goes by.
    #[error("its timeZone is not in the controller's time zone database")]
    Zone,
}

/// It is measured by the wall clock, even across a change of summer time, as in Argo CD.
pub struct Window {
    schedule: Schedule,
    length: Duration,
    zone: TimeZone,
}

impl Window {
    /// An empty `zone` is UTC.
    pub fn new(schedule: &str, length: &str, zone: &str) -> Result<Self, Fault> {
        Ok(Self {
            schedule: Schedule::parse(schedule).ok_or(Fault::Schedule)?,
            length: duration::parse(length).ok_or(Fault::Duration)?,
            zone: match zone {
                "" | "UTC" => TimeZone::UTC,
                name => TimeZone::get(name).map_err(|_| Fault::Zone)?,
            },
        })
    }

    /// Whether it is open.
    pub fn is_open(&self, now: Timestamp) -> bool {
        let now = self.zone.to_datetime(now);
        self.schedule.latest(now).is_some_and(|start| now.duration_since(start).unsigned_abs() < self.length)
    }

    /// When it next opens after `now`, if it ever does.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        if self.length.is_zero() {
            return None;
        }
        // A start that summer time skips comes when the clock jumps, unless the jump passes the end too.
        let moment = |start| {
            let first = self.zone.to_ambiguous_timestamp(start).earlier().ok()?;
            let jump = self.zone.following(first).next().map(|transition| transition.timestamp());
            if self.zone.to_datetime(first) != start {
                return jump;
            }
            if first > now { Some(first) } else { self.zone.to_ambiguous_timestamp(start).later().ok() }
        };
        let mut starts = self.schedule.after(self.zone.to_datetime(now)).filter_map(moment);
        starts.find(|start| *start > now && self.is_open(*start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_opening_follows_the_zones_clock() {
        for (schedule, length, now, expected) in [
            ("0 22 * * Sat", "4h", "2026-03-04T10:00:00Z", Some("2026-03-07T21:00:00Z")),
            ("0 22 * * Sat", "4h", "2026-07-01T10:00:00Z", Some("2026-07-04T20:00:00Z")),
            // On the 29th, the clock goes from 02:00 to 03:00.
            ("30 2 * * *", "1h", "2026-03-28T12:00:00Z", Some("2026-03-29T01:00:00Z")),
            ("30 2 * * *", "10m", "2026-03-28T12:00:00Z", Some("2026-03-30T00:30:00Z")),
            ("0 0 30 2 *", "1h", "2026-03-04T10:00:00Z", None),
            ("* * * * *", "0", "2026-03-04T10:00:00Z", None),
        ] {
            let window = Window::new(schedule, length, "Europe/Berlin").unwrap();
            let next = window.next_opening(now.parse().unwrap());
            assert_eq!(next, expected.map(|time| time.parse().unwrap()), "{schedule} for {length}");
        }
    }
}
