//! The five fields of a crontab line.

use jiff::civil::{Date, DateTime};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// The rarest schedule is 29 February, which can be eight years away.
const LONGEST_GAP_DAYS: usize = 8 * 366;

pub(super) struct Schedule {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Default)]
struct Field {
    bits: u64,
    is_star: bool,
}

impl Schedule {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let [minutes, hours, days, months, weekdays] =
            text.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        // Sunday is both 0 and 7, but a step with no end stops at Saturday.
        let mut weekdays = Field::parse(weekdays, 0, 6 + usize::from(weekdays.contains('7')), &WEEKDAYS)?;
        weekdays.bits |= weekdays.bits >> 7;
        Some(Self {
            minutes: Field::parse(minutes, 0, 59, &[])?,
            hours: Field::parse(hours, 0, 23, &[])?,
            days: Field::parse(days, 1, 31, &[])?,
            months: Field::parse(months, 1, 12, &MONTHS)?,
            weekdays,
        })
    }

    /// The last time that it names, up to and including `now`.
    pub(super) fn latest(&self, now: DateTime) -> Option<DateTime> {
        std::iter::successors(Some(now.date()), |date| date.yesterday().ok())
            .take(LONGEST_GAP_DAYS)
            .filter(|date| self.names(*date))
            .flat_map(|date| self.times(date).rev())
            .find(|time| *time <= now)
    }

    /// The times that it names after `now`, in order.
    pub(super) fn after(&self, now: DateTime) -> impl Iterator<Item = DateTime> {
        std::iter::successors(Some(now.date()), |date| date.tomorrow().ok())
            .take(LONGEST_GAP_DAYS)
            .filter(|date| self.names(*date))
            .flat_map(|date| self.times(date))
            .filter(move |time| *time > now)
    }

    fn times(&self, date: Date) -> impl DoubleEndedIterator<Item = DateTime> {
        let of_hour = move |hour| self.minutes.rising().map(move |minute| date.at(hour, minute, 0, 0));
        self.hours.rising().flat_map(of_hour)
    }

    /// As in cron, where both the day and the weekday are limited, either will do.
    fn names(&self, date: Date) -> bool {
        let (day, weekday) =
            (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        self.months.has(date.month())
            && if self.days.is_star || self.weekdays.is_star { day && weekday } else { day || weekday }
    }
}

impl Field {
    fn parse(text: &str, least: usize, most: usize, names: &[&str]) -> Option<Self> {
        let number = |text: &str| {
            let named = names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|at| at + least);
            named.or_else(|| text.parse().ok()).filter(|number| (least..=most).contains(number))
        };
        let mut field = Self::default();
        for part in text.split(',') {
            let (range, step) = match part.split_once('/') {
                Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
                None => (part, None),
            };
            let is_star = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                _ if is_star => (least, most),
                Some((first, last)) => (number(first)?, number(last)?),
                None if step.is_some() => (number(range)?, most),
                None => (number(range)?, number(range)?),
            };
            if first > last {
                return None;
            }
            let step = step.unwrap_or(1);
            field.is_star |= is_star && step == 1;
            field.bits |= (first..=last).step_by(step).map(|number| 1_u64 << number).sum::<u64>();
        }
        Some(field)
    }

    fn has(&self, number: i8) -> bool {
        self.bits & (1 << number) != 0
    }

    fn rising(&self) -> impl DoubleEndedIterator<Item = i8> {
        (0..60).filter(|number| self.has(*number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_start_is_found() {
        let wednesday = "2026-03-04T10:17:30".parse().unwrap();
        for (schedule, expected) in [
            ("* * * * *", Some("2026-03-04T10:17")),
            ("*/15 * * * ?", Some("2026-03-04T10:15")),
            ("20/20 8-10 * * *", Some("2026-03-04T09:40")),
            ("0 22 * * Fri,SAT", Some("2026-02-28T22:00")),
            ("0 0 1 * mon", Some("2026-03-02T00:00")),
            ("0 0 29 feb *", Some("2024-02-29T00:00")),
            ("0 0 30 2 *", None),
        ] {
            let latest = Schedule::parse(schedule).unwrap().latest(wednesday);
            assert_eq!(latest, expected.map(|time| time.parse().unwrap()), "{schedule}");
        }
    }

    #[test]
    fn a_malformed_schedule_is_refused() {
        for schedule in ["", "@daily", "* * * * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *", "* * * * 8"]
        {
            assert!(Schedule::parse(schedule).is_none(), "{schedule}");
        }
    }
}
