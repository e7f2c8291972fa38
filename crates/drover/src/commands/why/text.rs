//! An answer as a short tree, and a paragraph for each cause.

use drover_manifest::{counted, some_of};
use drover_why::{Finding, Report, Symptom};

use crate::screen::style;
use crate::terminal::{Style, tamed};

/// Branches under one object, and objects in one line. The JSON has them all.
const MOST_NAMED: usize = 5;

/// Causes, lines of one message, and gaps.
const MOST_LISTED: usize = 12;

/// A tree is for finding one's way, and a cause has its message in full.
const BRANCH_CHARACTERS: usize = 200;

pub fn render(report: &Report, is_named: bool, colour: bool) -> String {
    let mut sections = Vec::new();
    if is_named {
        sections.extend(report.symptoms.iter().map(|symptom| tree(symptom, "", colour)));
    }
    sections.extend(report.causes.iter().take(MOST_LISTED).map(|finding| cause(finding, is_named, colour)));
    sections.push(more(report.causes.len(), MOST_LISTED));
    if !report.gaps.is_empty() {
        let lines = report.gaps.iter().take(MOST_LISTED).map(|gap| format!("  {}\n", tamed(gap)));
        let heading = Style::Busy.paint("Not known:", colour);
        sections.push(format!(
            "{heading}\n{}{}",
            String::from_iter(lines),
            more(report.gaps.len(), MOST_LISTED)
        ));
    }
    let examined = counted(report.examined, "object");
    sections.push(match report.health {
        _ if is_named => String::new(),
        Some(health) if !report.causes.is_empty() => {
            let verdict = style(health).paint(&format!("{health:?}"), colour);
            format!("{verdict}: {} among {examined}\n", counted(report.causes.len(), "cause"))
        }
        Some(health) => {
            format!("{}: nothing is wrong with {examined}\n", style(health).paint("Healthy", colour))
        }
        None => format!("Nothing is wrong with the {examined} that could be read\n"),
    });
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn more(total: usize, shown: usize) -> String {
    crate::screen::more(total.saturating_sub(shown))
}

fn tree(Symptom { subject, health, message, because }: &Symptom, indent: &str, colour: bool) -> String {
    let mut said = tamed(&Vec::from_iter(message.split_whitespace()).join(" "));
    if let Some((end, _)) = said.char_indices().nth(BRANCH_CHARACTERS) {
        said.replace_range(end.., "...");
    }
    let (name, verdict) = (tamed(&subject.to_string()), style(*health).paint(&format!("{health:?}"), colour));
    let mut text = format!("{name}  {verdict}{}{said}\n", if said.is_empty() { "" } else { ": " });
    for (index, branch) in because.iter().enumerate().take(MOST_NAMED) {
        let (fork, stem) = if index + 1 == because.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        text += &format!("{indent}{fork}{}", tree(branch, &format!("{indent}{stem}"), colour));
    }
    if because.len() > MOST_NAMED {
        text += &format!("{indent}└─ {}", more(because.len(), MOST_NAMED));
    }
    text
}

fn cause(Finding { cause, health, objects, affects }: &Finding, is_named: bool, colour: bool) -> String {
    let said = Vec::from_iter(cause.message.split_inclusive("; ").flat_map(str::lines).map(str::trim));
    let rest = more(said.len(), MOST_LISTED);
    let rows = [
        ("Image", vec![cause.image.clone()]),
        ("Message", said.into_iter().take(MOST_LISTED).chain([rest.trim()]).map(str::to_owned).collect()),
        ("In", vec![some_of(objects, MOST_NAMED)]),
        ("Affects", Vec::from_iter((!is_named).then(|| some_of(affects, MOST_NAMED)))),
        ("Next", vec![cause.next.clone()]),
    ];
    let mut text = format!(
        "{} {}\n",
        style(*health).paint("Cause:", colour),
        Style::Heading.paint(&tamed(&cause.summary), colour)
    );
    for (label, lines) in rows {
        for (index, line) in lines.iter().filter(|line| !line.is_empty()).enumerate() {
            let label = if index == 0 { format!("{label}:") } else { String::new() };
            text += &format!("  {label:9}{}\n", tamed(line));
        }
    }
    text
}
