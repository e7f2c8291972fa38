//! A scan's report, for people.

use drover_fips::{Finding, Kind, Level, Report, Rule, Start, Target, Verdict};
use drover_manifest::counted;

use crate::terminal::Style;

pub fn of(report: &Report, colour: bool) -> String {
    let mut lines: Vec<_> = report.targets.iter().flat_map(|target| lines(target, colour)).collect();
    let programs = || report.targets.iter().flat_map(|target| &target.programs);
    let [passed, failed, unknown] = [Verdict::Pass, Verdict::Fail, Verdict::CannotTell]
        .map(|verdict| programs().filter(|program| program.verdict == verdict).count());
    let mut summary = format!(
        "Scanned {}: {passed} passed, {failed} failed, {unknown} cannot tell",
        counted(programs().count(), "program")
    );
    let unread =
        report.targets.iter().flat_map(|target| &target.findings).filter(|it| it.rule == Rule::Unreadable);
    let containers = report.targets.iter().flat_map(|target| &target.containers);
    let doubts =
        containers.flat_map(|container| &container.findings).filter(|it| it.level == Level::CannotTell);
    let counts = [
        (report.count(Level::Warning), "warning"),
        (report.count(Level::Excepted), "exception"),
        (unread.count(), "unread image"),
        (doubts.count(), "doubtful command"),
    ];
    summary.extend(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| format!("; {}", counted(*count, noun))),
    );
    lines.push(summary + ".\n");
    lines.join("\n")
}

fn lines(target: &Target, colour: bool) -> Vec<String> {
    let verdict = match target.verdict {
        Verdict::Pass => Style::Good.paint("pass", colour),
        Verdict::CannotTell => Style::Busy.paint("cannot tell", colour),
        Verdict::Fail => Style::Bad.paint("fail", colour),
    };
    let mut lines = vec![format!("{}: {verdict}", Style::Heading.paint(&target.name, colour))];
    let mut add = |style: Style, label: &str, text: String, fix: Option<&str>| {
        lines.push(format!("  {} {text}", style.paint(&format!("{label:<11}"), colour)));
        lines.extend(fix.map(|fix| format!("{:14}{} {fix}", "", Style::Quiet.paint("fix:", colour))));
    };
    if let Some(note) = target.platform_note() {
        add(Style::Quiet, "note", note, None);
    }
    for (program, finding) in target.all_findings() {
        let subject = match program {
            Some(program) => match &program.language {
                Some(language) => format!("{} ({language})", program.path),
                None => program.path.clone(),
            },
            None if target.kind == Kind::Image => "the image".to_owned(),
            None => "the directory".to_owned(),
        };
        let (style, label, text, fix) = row(&subject, finding);
        add(style, label, text, fix);
    }
    for container in &target.containers {
        let name = &container.name;
        match &container.start {
            Start::Starts { program } => add(Style::Good, "starts", format!("{name}: {program}"), None),
            Start::WouldNotStart { reason, fix, .. } => {
                add(Style::Bad, "won't start", format!("{name}: {reason}"), Some(fix));
            }
            // One of its findings has the reason.
            Start::CannotTell { .. } => {}
        }
        for finding in &container.findings {
            let (style, label, text, fix) = row(&format!("{name}:"), finding);
            add(style, label, text, fix);
        }
    }
    lines
}

/// A finding's style, label, text and fix.
fn row(subject: &str, finding: &Finding) -> (Style, &'static str, String, Option<&'static str>) {
    let (style, label) = match finding.level {
        Level::Failure => (Style::Bad, "fail"),
        Level::CannotTell => (Style::Busy, "cannot tell"),
        Level::Warning => (Style::Busy, "warning"),
        Level::Excepted => (Style::Quiet, "excepted"),
    };
    let text = format!("{subject} {} [{}]", finding.message, finding.rule.id());
    (style, label, text, (finding.level != Level::Excepted).then_some(finding.fix))
}
