//! One step of a rolling replacement. It rests only on the machines that exist, so there is nothing to resume.

use super::strategy::Bounds;

/// A machine that is not being deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Member {
    /// It is to be replaced.
    pub is_old: bool,
    pub is_available: bool,
    /// Someone has asked that it be the first to go.
    pub is_marked: bool,
}

pub(super) struct Roll<'a> {
    pub wanted: usize,
    pub bounds: Bounds,
    /// In the order in which the set would give them up.
    pub members: &'a [Member],
    /// Machines that are being deleted. Their instances still count towards the surge.
    pub leaving: usize,
    /// Nothing more is replaced, but the set still follows its size.
    pub is_stopped: bool,
}

/// Machines are given by their place among the members.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Step {
    pub create: usize,
    /// Those that go because the set has shrunk.
    pub surplus: Vec<usize>,
    /// Those that go because they are old.
    pub replace: Vec<usize>,
}

impl Roll<'_> {
    pub fn step(&self) -> Step {
        let Self { wanted, bounds, members, leaving, is_stopped } = *self;
        let (ceiling, floor) = (wanted + bounds.surge, wanted.saturating_sub(bounds.unavailable));
        let mut kept = Vec::from_iter(members.iter().copied().enumerate());
        kept.sort_by_key(|(_, each)| (!each.is_marked, each.is_available, !each.is_old));

        // Old ones are trimmed first, so that a shrinking set keeps the replacements that it has begun.
        let mut surplus = trim(&mut kept, wanted, |each| each.is_old);
        surplus.extend(trim(&mut kept, wanted, |each| !each.is_old));
        surplus.extend(trim(&mut kept, ceiling, |_| true));

        let count = |test: fn(&Member) -> bool| kept.iter().filter(|(_, each)| test(each)).count();
        let missing = wanted.saturating_sub(if is_stopped { kept.len() } else { count(|each| !each.is_old) });
        let room = ceiling.saturating_sub(members.len() + leaving);
        // Machines that others have deleted, and that cannot be drained, must not keep the set below its floor.
        let create = missing.min(room).max(floor.saturating_sub(kept.len()));

        // An old machine that is down may come back, so it too goes only once another stands in for it.
        let mut removable = count(|each| each.is_old || each.is_available).saturating_sub(floor);
        let mut spare = count(|each| each.is_available).saturating_sub(floor);
        let mut replace = Vec::new();
        for (place, each) in kept.iter().filter(|(_, each)| each.is_old && !is_stopped) {
            if removable > 0 && (spare > 0 || !each.is_available) {
                removable -= 1;
                spare -= usize::from(each.is_available);
                replace.push(*place);
            }
        }
        Step { create, surplus, replace }
    }
}

/// Takes out the first of those that pass `test`, until no more than `most` of them are left.
fn trim(kept: &mut Vec<(usize, Member)>, most: usize, test: fn(&Member) -> bool) -> Vec<usize> {
    let excess = kept.iter().filter(|(_, each)| test(each)).count().saturating_sub(most);
    kept.extract_if(.., |(_, each)| test(each)).take(excess).map(|(place, _)| place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `o` is old and `n` new, in capitals if available. `M` is available, and marked.
    fn members(letters: &str) -> Vec<Member> {
        let member = |letter: char| Member {
            is_old: !letter.eq_ignore_ascii_case(&'n'),
            is_available: letter.is_uppercase(),
            is_marked: letter == 'M',
        };
        letters.chars().map(member).collect()
    }

    #[test]
    fn each_step_keeps_within_the_bounds() {
        for (what, (wanted, surge, unavailable), letters, leaving, is_stopped, expected) in [
            ("a new one comes first", (3, 1, 0), "OOO", 0, false, (1, vec![], vec![])),
            ("and is waited for", (3, 1, 0), "OOOn", 0, false, (0, vec![], vec![])),
            ("then an old one goes", (3, 1, 0), "NOOO", 0, false, (0, vec![], vec![1])),
            ("and is waited for too", (3, 1, 0), "NOO", 1, false, (0, vec![], vec![])),
            ("with no surge the old one goes first", (3, 0, 1), "OOO", 0, false, (0, vec![], vec![0])),
            ("and must be gone", (3, 0, 1), "OO", 1, false, (0, vec![], vec![])),
            ("one that is down uses the allowance", (3, 0, 1), "OOo", 0, false, (0, vec![], vec![2])),
            ("an outage deletes nothing", (3, 1, 0), "ooo", 0, false, (1, vec![], vec![])),
            ("stuck drains do not empty the set", (3, 1, 0), "", 3, false, (3, vec![], vec![])),
            ("shrinking keeps the replacement", (2, 1, 0), "OOOn", 0, false, (0, vec![0], vec![])),
            ("and takes the marked one", (2, 1, 0), "OoMn", 0, false, (0, vec![2], vec![])),
            ("growing makes only new ones", (5, 1, 0), "OOOn", 0, false, (2, vec![], vec![])),
            ("a stopped roll replaces nothing", (3, 2, 1), "OOOn", 0, true, (0, vec![], vec![])),
            ("but grows", (5, 2, 1), "OOOn", 0, true, (1, vec![], vec![])),
            ("and shrinks", (2, 2, 1), "OOOn", 0, true, (0, vec![0], vec![])),
        ] {
            let bounds = Bounds { surge, unavailable, ..Bounds::default() };
            let step = Roll { wanted, bounds, members: &members(letters), leaving, is_stopped }.step();
            assert_eq!((step.create, step.surplus, step.replace), expected, "{what}");
        }
    }

    #[test]
    fn whatever_is_scaled_or_breaks_in_mid_roll_the_bounds_hold_and_the_roll_ends() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut wanted, surge) = (random.usize(1..8), random.usize(0..3));
            let bounds =
                Bounds { surge, unavailable: random.usize(usize::from(surge == 0)..3), ..Bounds::default() };
            let (mut all, mut leaving) = (members(&"O".repeat(wanted)), 0);
            let available = |all: &[Member]| all.iter().filter(|each| each.is_available).count();
            for turn in 0..100 {
                let is_calm = turn >= 40;
                if !is_calm && random.u8(..10) == 0 {
                    wanted = random.usize(0..8);
                }
                let Step { create, surplus, replace } =
                    Roll { wanted, bounds, members: &all, leaving, is_stopped: false }.step();
                let floor = wanted.saturating_sub(bounds.unavailable);
                let (before, instances) = (available(&all), all.len() + leaving);
                let mut gone = [surplus, replace].concat();
                gone.sort_unstable();
                leaving += gone.iter().rev().filter(|place| all.remove(**place).is_old).count();
                assert!(available(&all) >= before.min(floor), "seed {seed}");
                all.extend(members(&"n".repeat(create)));
                assert!(
                    create == 0 || instances + create <= wanted + surge || all.len() <= floor,
                    "seed {seed}"
                );

                leaving = if is_calm { 0 } else { random.usize(0..=leaving) };
                for each in &mut all {
                    each.is_available = is_calm || random.u8(..10) < if each.is_available { 9 } else { 4 };
                }
            }
            assert_eq!(all, members(&"N".repeat(wanted)), "seed {seed}");
        }
    }
}
