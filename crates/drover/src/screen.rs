//! A summary as one screen of text.

use std::collections::HashMap;

use drover_kubernetes::Health;
use drover_manifest::{counted, some_of};

use crate::summary::{Summary, Verdict};
use crate::terminal::{Style, takes_colour, tamed};

/// A table or list shows this many, the least healthy first. The JSON has them all.
const MOST_ROWS: usize = 12;

pub fn render(summary: &Summary, colour: bool) -> String {
    let text = |value: Option<&str>| value.unwrap_or("-").to_owned();
    let counts = |numbers: [i32; 4]| numbers.map(|number| number.to_string());
    let pools = summary.pools.iter().map(|row| {
        let counts = counts([row.nodes, row.updated, row.ready, row.degraded]);
        (&row.name, &row.verdict, counts.into_iter().chain([text(row.config.as_deref())]).collect())
    });
    let settings =
        summary.node_settings.iter().map(|row| (&row.name, &row.verdict, vec![row.kind.to_owned()]));
    let sets = summary.machine_sets.iter();
    let sets = sets.map(|row| {
        (&row.name, &row.verdict, counts([row.desired, row.current, row.ready, row.available]).into())
    });
    let checks = summary.machine_health_checks.iter().map(|row| {
        (&row.name, &row.verdict, [row.machines, row.healthy].map(|count| count.to_string()).into())
    });
    let nodes = summary.nodes.iter();
    let nodes = nodes.map(|row| {
        (&row.name, &row.verdict, [row.pool.as_deref(), row.state, row.config.as_deref()].map(text).into())
    });
    let applications = summary.applications.iter().map(|row| {
        (
            &row.name,
            &row.verdict,
            vec![format!("{:?}", row.sync), format!("{} {:?}", row.objects, row.objects_health)],
        )
    });
    let clusters = summary.clusters.iter().map(|row| {
        let [joined, available] =
            [row.joined, row.available].map(|holds| Some(if holds { "True" } else { "False" }));
        (
            &row.name,
            &row.verdict,
            [joined, available, row.version.as_deref(), row.url.as_deref()].map(text).into(),
        )
    });
    let hosts = summary.hosts.iter().map(|row| {
        let power = row.powered_on.map(|is_on| if is_on { "on" } else { "off" });
        (
            &row.name,
            &row.verdict,
            [Some(row.namespace.as_str()), row.state.as_deref(), power].map(text).into(),
        )
    });
    let policies = summary.policies.iter().map(|row| {
        (
            &row.name,
            &row.verdict,
            vec![text(row.action.as_deref()), format!("{}/{}", row.compliant, row.clusters)],
        )
    });
    let upgrades =
        summary.upgrades.iter().map(|row| (&row.name, &row.verdict, vec![text(row.state.as_deref())]));
    let operators = summary
        .operators
        .iter()
        .map(|row| (&row.name, &row.verdict, vec![row.kind.clone(), text(row.version.as_deref())]));
    let sections = [
        table(&["APPLICATION", "HEALTH", "SYNC", "OBJECTS"], applications, colour),
        table(&["CLUSTER", "HEALTH", "JOINED", "AVAILABLE", "VERSION", "URL"], clusters, colour),
        table(&["POLICY", "HEALTH", "ACTION", "COMPLIANT"], policies, colour),
        table(&["UPGRADE", "HEALTH", "STATE"], upgrades, colour),
        table(&["POOL", "HEALTH", "NODES", "UPDATED", "READY", "DEGRADED", "CONFIG"], pools, colour),
        table(&["SETTINGS", "HEALTH", "KIND"], settings, colour),
        table(&["MACHINESET", "HEALTH", "DESIRED", "CURRENT", "READY", "AVAILABLE"], sets, colour),
        table(&["HEALTHCHECK", "HEALTH", "MACHINES", "HEALTHY"], checks, colour),
        table(&["NODE", "HEALTH", "POOL", "STATE", "CONFIG"], nodes, colour),
        table(&["HOST", "HEALTH", "NAMESPACE", "STATE", "POWER"], hosts, colour),
        table(&["OPERATOR", "HEALTH", "KIND", "VERSION"], operators, colour),
        reasons(summary, colour),
        headline(summary, colour),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn headline(summary: &Summary, colour: bool) -> String {
    let verdict = match summary.health {
        Health::Healthy => "Converged",
        Health::Paused => "Converged, except for what is paused",
        Health::Progressing => "Converging",
        Health::Degraded => "Degraded",
    };
    let parts =
        [(summary.pools.len(), "pool"), (summary.machines.len(), "machine"), (summary.nodes.len(), "node")];
    let clusters = Some((summary.clusters.len(), "cluster")).filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.into_iter().chain(clusters).map(|(count, noun)| counted(count, noun)))
        .join(", ");
    // A site may take an hour, so the verdict does not wait for it.
    let coming = match summary.clusters.iter().filter(|row| row.verdict.health == Health::Progressing).count()
    {
        0 => String::new(),
        count => format!(" ({count} not ready yet)"),
    };
    let source =
        summary.source.as_ref().map(|source| format!(", from {}", tamed(&source.path))).unwrap_or_default();
    let degraded = summary.verdicts().filter(|(_, verdict)| verdict.health == Health::Degraded);
    let lead = match some_of(degraded.map(|(subject, _)| tamed(&subject)), 1) {
        none if none.is_empty() => none,
        culprits => format!("{culprits}. In all: "),
    };
    format!("{}: {lead}{parts}{coming}{source}\n", style(summary.health).paint(verdict, colour))
}

pub fn style(health: Health) -> Style {
    match health {
        Health::Healthy => Style::Good,
        Health::Paused | Health::Progressing => Style::Busy,
        Health::Degraded => Style::Bad,
    }
}

fn table<'a>(
    headings: &[&str],
    rows: impl Iterator<Item = (&'a String, &'a Verdict, Vec<String>)>,
    colour: bool,
) -> String {
    let mut rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|(_, verdict, _)| std::cmp::Reverse(verdict.health));
    let hidden = rows.split_off(rows.len().min(MOST_ROWS)).len();
    let healths: Vec<_> = rows.iter().map(|(_, verdict, _)| verdict.health).collect();
    let rows = rows.into_iter().map(|(name, verdict, rest)| {
        [name.clone(), format!("{:?}", verdict.health)].into_iter().chain(rest).collect()
    });
    aligned(headings, rows, colour, |row, column| (column == 1).then(|| style(healths[row]))) + &more(hidden)
}

/// A table for standard output.
pub fn columns(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    aligned(headings, rows, takes_colour(&std::io::stdout()), |_, _| None)
}

fn aligned(
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
    colour: bool,
    style: impl Fn(usize, usize) -> Option<Style>,
) -> String {
    let mut lines = vec![headings.iter().map(|heading| (*heading).to_owned()).collect::<Vec<_>>()];
    lines.extend(rows.map(|cells| cells.iter().map(|cell| tamed(cell)).collect()));
    let width =
        |column: usize| lines.iter().map(|cells| cells[column].chars().count() + 3).max().unwrap_or_default();
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let mut text = String::new();
    for (line, cells) in lines.iter().enumerate() {
        let last = cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or_default();
        for (column, cell) in cells.iter().enumerate().take(last + 1) {
            let padded = format!("{cell:0$}", if column == last { 0 } else { widths[column] });
            let style = line.checked_sub(1).map_or(Some(Style::Heading), |row| style(row, column));
            text += &style.map_or(padded.clone(), |style| style.paint(&padded, colour));
        }
        text.push('\n');
    }
    text
}

fn reasons(summary: &Summary, colour: bool) -> String {
    let mut verdicts: Vec<_> =
        summary.verdicts().filter(|(_, verdict)| !verdict.message.is_empty()).collect();
    verdicts.sort_by_key(|(_, verdict)| std::cmp::Reverse(verdict.health));
    // A pool repeats what its nodes report.
    let failing: Vec<_> =
        summary.nodes.iter().filter(|node| node.verdict.health == Health::Degraded).collect();
    let repeats = |message: &str| {
        failing.iter().any(|node| message.starts_with(&format!("Node {} is reporting", node.name)))
    };
    verdicts.retain(|(_, verdict)| !repeats(&verdict.message));
    let (verdicts, hidden) = some_of_each_kind(verdicts);
    let mut text = String::new();
    for (subject, Verdict { health, message }) in verdicts {
        text += &format!("{}\n", style(*health).paint(&tamed(&subject), colour));
        // A node's reason is a list. Any other may be one sentence, and keeps its semicolons.
        let ending: &[char] = if subject.starts_with("node/") { &[';', ' '] } else { &[' '] };
        text.extend(
            message.split_inclusive("; ").map(|part| format!("  {}\n", tamed(part.trim_end_matches(ending)))),
        );
    }
    text + &more(hidden)
}

/// The kinds take turns, so that a crowd of one does not hide another. It also gives how many are left out.
fn some_of_each_kind<T>(all: Vec<(String, T)>) -> (Vec<(String, T)>, usize) {
    let mut seen = HashMap::<_, usize>::new();
    let mut turns = Vec::new();
    for (index, (subject, _)) in all.iter().enumerate() {
        let turn = seen.entry(subject.split(['/', ' ']).next()).or_default();
        turns.push((*turn, index));
        *turn += 1;
    }
    turns.sort_unstable();
    let hidden = turns.split_off(turns.len().min(MOST_ROWS)).len();
    let chosen = all.into_iter().enumerate().filter(|(index, _)| turns.iter().any(|(_, own)| own == index));
    (chosen.map(|(_, each)| each).collect(), hidden)
}

pub fn more(hidden: usize) -> String {
    if hidden == 0 { String::new() } else { format!("and {hidden} more (-o json has them all)\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_of_one_kind_does_not_hide_another() {
        let subjects = (0..20).map(|number| format!("policy/{number}")).chain(["managedcluster/a".into()]);
        let (shown, hidden) = some_of_each_kind(subjects.map(|subject| (subject, ())).collect());
        assert_eq!((shown[0].0.as_str(), shown[11].0.as_str(), hidden), ("policy/0", "managedcluster/a", 9));
    }
}
