//! A report as lines of text, which end with what matters most.

use super::{Batch, amount, batches, headline, some_of, suggestions, tally, tame, verdict, whom};
use crate::{Action, Consequence, Effect, Report};

const BOLD: u8 = 1;
const QUIET: u8 = 2;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;

/// The whole report.
pub fn terminal(report: &Report, colour: bool) -> String {
    let mut page = Page { text: String::new(), colour };
    page.line(0, &[(Some(BOLD), &format!("Plan of {} against {}", report.path, report.against))]);
    page.section("Objects", &batches(report), Page::batch);
    page.section("Suggestions", &suggestions(report), |page, yaml| {
        yaml.lines().for_each(|line| page.line(2, &[(line.starts_with('#').then_some(QUIET), line)]));
    });
    page.section("Consequences", &report.consequences, Page::consequence);
    page.section("Notes", &report.notes, |page, note| page.line(2, &[(Some(YELLOW), note)]));
    page.text.push('\n');
    page.line(0, &[(Some(BOLD), "Objects: "), (None, &tally(report))]);
    page.line(0, &[(Some(BOLD), "Impact:  "), (None, &headline(report))]);
    if let Some(verdict) = verdict(report) {
        page.line(0, &[(Some(BOLD), "Failed:  "), (Some(RED), &verdict)]);
    }
    page.text
}

struct Page {
    text: String,
    colour: bool,
}

impl Page {
    fn line(&mut self, indent: usize, parts: &[(Option<u8>, &str)]) {
        self.text += &" ".repeat(indent);
        for (style, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
            self.text += &match style.filter(|_| self.colour) {
                Some(style) => format!("\x1b[{style}m{}\x1b[0m", tame(part)),
                None => tame(part),
            };
        }
        self.text.push('\n');
    }

    fn section<T>(&mut self, title: &str, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.text.push('\n');
            self.line(0, &[(Some(BOLD), title)]);
            items.iter().for_each(|item| write(self, item));
        }
    }

    fn diff(&mut self, indent: usize, diff: &str) {
        for line in diff.lines() {
            let style = [('+', GREEN), ('-', RED), ('@', QUIET)]
                .into_iter()
                .find(|(sign, _)| line.starts_with(*sign));
            self.line(indent, &[(style.map(|(_, style)| style), line)]);
        }
    }

    fn batch(&mut self, Batch { first, names }: &Batch<'_>) {
        let style = match first.action {
            Action::Create => GREEN,
            Action::Delete | Action::Hold => RED,
            _ => YELLOW,
        };
        let (title, source) = match names.as_slice() {
            [only] => {
                (format!("{} {only}", first.kind), first.source.as_ref().map(|source| format!("  {source}")))
            }
            _ => (format!("{}: {}", amount(names.len(), &first.kind), some_of(names.iter().cloned())), None),
        };
        let reason = if first.reason.is_empty() {
            String::new()
        } else {
            format!("  {}: {}", first.action.label(), first.reason)
        };
        let sign = format!("{} ", first.action.sign());
        self.line(
            2,
            &[
                (Some(style), &sign),
                (None, &title),
                (Some(QUIET), &source.unwrap_or_default()),
                (Some(style), &reason),
            ],
        );
        self.diff(6, &first.diff);
    }

    fn consequence(&mut self, consequence: &Consequence) {
        let style = match consequence.effect {
            effect if effect <= Effect::Refused => RED,
            effect if effect <= Effect::Reload => YELLOW,
            _ => GREEN,
        };
        let label = format!("{} {}", consequence.effect.label().to_uppercase(), consequence.when.label());
        let (title, names) = whom(consequence, &str::to_owned);
        let title = format!("  {title}: ");
        self.line(2, &[(Some(style), label.trim_end()), (Some(BOLD), &title), (None, &consequence.summary)]);
        names.iter().for_each(|line| self.line(6, &[(None, line)]));
        for cause in &consequence.causes {
            let from = if cause.from.is_empty() {
                String::new()
            } else {
                format!(", by {}", some_of(cause.from.iter().cloned()))
            };
            self.line(6, &[(None, format!("{} {}", cause.what, cause.how).trim_end()), (Some(QUIET), &from)]);
            self.diff(10, &cause.diff);
        }
    }
}
