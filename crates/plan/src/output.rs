//! A report for a terminal, and for a pull request. Both say the same things in the same order.

mod markdown;
mod terminal;

use std::collections::BTreeMap;

pub use self::markdown::{COMMENT_BYTES, markdown};
pub use self::terminal::terminal;
use crate::{Action, Consequence, Effect, Entry, Report, Subject, When};

/// More objects than this of one kind and action are told in one line.
const MOST_APART: usize = 10;

/// Names in one list. JSON has them all.
const MOST_NAMES: usize = 8;

/// Objects that are told together. Only the first can have a diff.
struct Batch<'a> {
    first: &'a Entry,
    names: Vec<String>,
}

fn batches(report: &Report) -> Vec<Batch<'_>> {
    fn sort(entry: &Entry) -> (Action, &str, &str) {
        (entry.action, &entry.kind, &entry.reason)
    }
    let mut sizes = BTreeMap::<_, usize>::new();
    report.objects.iter().for_each(|entry| *sizes.entry(sort(entry)).or_default() += 1);
    let (mut batches, mut leaders) = (BTreeMap::new(), BTreeMap::new());
    for (index, entry) in report.objects.iter().enumerate() {
        let leader = match entry.same_as {
            Some(leader) => leader,
            None if entry.diff.is_empty() && sizes[&sort(entry)] > MOST_APART => {
                *leaders.entry(sort(entry)).or_insert(index)
            }
            None => index,
        };
        let slash = if entry.namespace.is_empty() { "" } else { "/" };
        let batch = batches.entry(leader).or_insert(Batch { first: entry, names: Vec::new() });
        batch.names.push(format!("{}{slash}{}", entry.namespace, entry.name));
    }
    batches.into_values().collect()
}

impl Action {
    fn sign(self) -> char {
        match self {
            Self::Delete => '-',
            Self::Hold => '!',
            Self::Keep => '=',
            Self::Update => '~',
            Self::Create => '+',
            Self::Unknown => '?',
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Delete => "deleted",
            Self::Hold => "held",
            Self::Keep => "left in place",
            Self::Update => "changed",
            Self::Create => "created",
            Self::Unknown => "unknown",
        }
    }
}

/// How a format sets users' text apart from drover's.
type Quote<'a> = &'a dyn Fn(&str) -> String;

/// "3,500 nodes".
fn amount(count: usize, noun: &str) -> String {
    match noun.strip_suffix("icy") {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}icies", number(count)),
        None if noun.ends_with('s') => format!("{} {noun}", number(count)),
        None => format!("{} {noun}s", number(count)),
    }
}

fn number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// The first few, and how many more.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMES);
    let shown = names.take(MOST_NAMES).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {} more", number(more)) }
}

/// "2 changed, 1 created".
fn tally(report: &Report) -> String {
    let runs = report.objects.chunk_by(|left, right| left.action == right.action);
    let mut parts: Vec<_> =
        runs.map(|run| format!("{} {}", number(run.len()), run[0].action.label())).collect();
    parts.extend(parts.is_empty().then(|| "no changes".to_owned()));
    parts.extend((!report.deletions_known).then(|| "deletions unknown".to_owned()));
    parts.join(", ")
}

/// The grave consequences in a few words, such as "reboot 3 nodes; once approved: wipe 2 hosts".
fn headline(report: &Report) -> String {
    let mut totals = BTreeMap::<When, BTreeMap<_, Vec<usize>>>::new();
    for each in report
        .consequences
        .iter()
        .filter(|each| each.effect <= Effect::Create && each.effect != Effect::Write)
    {
        let (noun, counts) = match each.unit.filter(|_| each.total().is_some()) {
            Some(unit) => (unit, each.subjects.iter().filter_map(|subject| subject.count).collect()),
            None => (&*each.kind, vec![each.subjects.len()]),
        };
        totals.entry(each.when).or_default().entry((each.effect, noun)).or_default().extend(counts);
    }
    let phrase = |((effect, noun), counts): ((Effect, &str), Vec<usize>)| {
        let total = amount(counts.iter().sum(), noun);
        match effect {
            // Several operators may reboot the same nodes, so their counts are not added.
            Effect::MayReboot if noun == "node" && counts.len() > 1 => {
                format!("may reboot {} or more", amount(counts.into_iter().fold(0, usize::max), noun))
            }
            Effect::MayReboot if noun != "node" => format!("may reboot for {total}"),
            Effect::MayDestroy | Effect::CannotTell | Effect::Refused => {
                format!("{} for {total}", effect.label())
            }
            Effect::Reload => format!("reload services on {total}"),
            _ => format!("{} {total}", effect.label()),
        }
    };
    let stage = |(when, totals): (When, BTreeMap<_, _>)| {
        let phrases = totals.into_iter().map(phrase).collect::<Vec<_>>().join(", ");
        if when == When::Synced { phrases } else { format!("{}: {phrases}", when.label()) }
    };
    match totals.is_empty() {
        true => "no reboot, drain or loss is foreseen".to_owned(),
        false => totals.into_iter().map(stage).collect::<Vec<_>>().join("; "),
    }
}

/// "pool worker (3 nodes)" or "2 hosts", and then the lines that name its subjects, clusters, nodes or machines.
fn whom(consequence: &Consequence, quote: Quote<'_>) -> (String, Vec<String>) {
    let one = |subject: &Subject| match (consequence.unit, subject.count) {
        (Some(unit), Some(count)) => format!("{} ({})", quote(&subject.name), amount(count, unit)),
        (Some(unit), None) => format!("{} ({unit} count unknown)", quote(&subject.name)),
        (None, _) => quote(&subject.name),
    };
    let (title, mut lines) = match consequence.subjects.as_slice() {
        [only] => (format!("{} {}", consequence.kind, one(only)), Vec::new()),
        all => (amount(all.len(), &consequence.kind), vec![some_of(all.iter().map(one))]),
    };
    let members = consequence.subjects.iter().flat_map(|subject| &subject.members).collect();
    let lists: [(_, Vec<_>); 2] =
        [("cluster", consequence.clusters.iter().collect()), (consequence.unit.unwrap_or_default(), members)];
    for (noun, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        lines.push(format!(
            "{}: {}",
            amount(names.len(), noun),
            some_of(names.iter().map(|name| quote(name)))
        ));
    }
    (title, lines)
}

fn verdict(report: &Report) -> Option<String> {
    let gates: Vec<_> = report.failed_on.iter().map(|gate| gate.as_str()).collect();
    (!gates.is_empty()).then(|| format!("--fail-on {}", gates.join(",")))
}

/// A line that cannot steer a terminal or reorder what a reader sees.
fn tame(line: &str) -> String {
    let is_wild = |each: char| {
        (each.is_control() && each != '\t')
            || matches!(each, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    line.chars()
        .flat_map(|each| if is_wild(each) { each.escape_default().collect() } else { vec![each] })
        .collect()
}

/// Each once, though many pools and clusters may share it.
fn suggestions(report: &Report) -> Vec<&str> {
    let all = report.consequences.iter().filter_map(|consequence| consequence.suggestion.as_deref());
    all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Cause, Comparison, Diffs, Gate};

    fn report(count: usize, name: fn(usize) -> String, value: fn(usize) -> String) -> Report {
        let side = |value: fn(usize) -> String| -> Vec<Value> {
            let map = |n| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name(n)}, "data": {"a": value(n)}});
            (0..count).map(map).collect()
        };
        let comparison = Comparison::of(&side(|_| "old".into()), &side(value));
        let mut report = Report { deletions_known: true, ..Report::default() };
        for (n, change) in comparison.changes.iter().enumerate() {
            report.objects.push(Entry::new(Action::Update, &change.object, ""));
            let wipe = Consequence::new(Effect::Wipe, "host", name(n), "its disk is erased");
            report.consequences.push(wipe.because([Cause::new(value(n), "changes")]));
        }
        report.conclude(&comparison, Diffs::Changed, &[Gate::Reboot, Gate::Destroy]);
        report
    }

    #[test]
    fn one_change_to_thousands_is_told_once() {
        let report = report(3500, |n| format!("site{n:04}"), |_| "new".into());
        assert_eq!(
            (report.consequences.len(), Vec::from_iter(report.failed_on.clone())),
            (1, vec![Gate::Destroy])
        );
        for text in [terminal(&report, false), markdown(&report)] {
            assert!(
                text.lines().count() < 40
                    && text.contains("wipe 3,500 hosts")
                    && text.contains("and 3,492 more"),
                "{text}"
            );
            assert_eq!(text.matches("+  a: new").count(), 1, "{text}");
        }
    }

    #[test]
    fn markdown_fits_a_comment_however_much_differs() {
        let report = report(
            400,
            |n| format!("{n}{}", "`*".repeat(300)),
            |n| format!("{n} {}\n", "é".repeat(500)).repeat(5),
        );
        let text = markdown(&report);
        assert!(
            text.len() <= COMMENT_BYTES && text.contains("wipe 400 hosts") && text.contains("left out"),
            "{}",
            text.len()
        );
    }

    #[test]
    fn users_text_stays_text() {
        let mut report =
            report(1, |_| "`@all`\n# <b>\u{1b}[2J".into(), |_| "````\n</details>\u{202e}\n".into());
        report.notes.push("[a](https://a.example) @all <img>".into());
        let text = markdown(&report);
        assert!(text.contains(r"`` `@all`\n# <b>\u{1b}[2J ``") && text.contains("`````diff\n"), "{text}");
        assert!(text.contains(r"\[a\]\(https:&#8203;//a.example\) @&#8203;all \<img\>"), "{text}");
        assert!(![text, terminal(&report, false)].iter().any(|text| text.contains(['\u{1b}', '\u{202e}'])));
    }

    #[test]
    fn a_hold_trips_a_gate_and_a_pause_does_not() {
        for (when, trips) in
            [(When::Remediated, true), (When::Approved, true), (When::Unpaused, false), (When::Pruned, false)]
        {
            let consequences =
                vec![Consequence { when, ..Consequence::new(Effect::Reboot, "pool", "a", "") }];
            let mut report = Report { consequences, ..Report::default() };
            report.conclude(&Comparison::default(), Diffs::None, &[Gate::Reboot]);
            assert_eq!(!report.failed_on.is_empty(), trips, "{when:?}");
        }
    }
}
