//! A report as a comment on a pull request, which starts with what matters most.

use super::{Batch, amount, batches, headline, number, some_of, suggestions, tally, tame, verdict, whom};
use crate::{Consequence, Report};

/// GitHub's limit on a comment is this many characters, and no character is less than a byte.
pub const COMMENT_BYTES: usize = 65_536;

/// Longer names and lines are cut.
const LONGEST_LINE: usize = 300;

/// How much is shown.
#[derive(Clone, Copy)]
struct Detail {
    cause_lines: usize,
    object_lines: usize,
    /// Of consequences, of each one's causes, of objects and of notes.
    items: usize,
}

/// The report in as much detail as fits in [`COMMENT_BYTES`]. Objects' diffs go first, and the totals never.
pub fn markdown(report: &Report) -> String {
    let batches = batches(report);
    let levels =
        [(400, 400, 1000), (60, 40, 200), (60, 0, 100), (15, 0, 40), (0, 0, 20), (0, 0, 5), (0, 0, 1)];
    let page = |(cause_lines, object_lines, items)| {
        let mut page =
            Page { text: String::new(), detail: Detail { cause_lines, object_lines, items }, is_cut: false };
        page.report(report, &batches);
        page.text
    };
    levels.into_iter().map(page).find(|text| text.len() <= COMMENT_BYTES).unwrap_or_else(|| page((0, 0, 0)))
}

struct Page {
    text: String,
    detail: Detail,
    is_cut: bool,
}

impl Page {
    fn report(&mut self, report: &Report, batches: &[Batch<'_>]) {
        self.text += &format!("### Plan of {} against {}\n\n", code(&report.path), code(&report.against));
        if let Some(verdict) = verdict(report) {
            self.text += &format!("> [!CAUTION]\n> This change fails `{verdict}`.\n\n");
        }
        self.text +=
            &format!("**Impact:** {}\n\n**Objects:** {}\n\n", prose(&headline(report)), tally(report));
        self.each(&report.notes, "", |page, note| page.text += &format!("> [!NOTE]\n> {}\n\n", prose(note)));
        if !report.consequences.is_empty() {
            self.text += "#### Consequences\n\n";
            self.each(&report.consequences, "", Self::consequence);
        }
        let suggestions = suggestions(report);
        if !suggestions.is_empty() {
            self.text += "\n#### Suggestions\n\n";
            self.each(&suggestions, "", |page, yaml| page.block("", "yaml", yaml, page.detail.cause_lines));
        }
        if !batches.is_empty() {
            self.text +=
                &format!("\n<details><summary>{}</summary>\n\n", amount(report.objects.len(), "object"));
            self.each(batches, "", Self::batch);
            self.text += "\n</details>\n";
        }
        if self.is_cut {
            self.text +=
                "\n_Some detail is left out to fit a comment. `-o text` and `-o json` have it all._\n";
        }
    }

    fn each<T>(&mut self, items: &[T], indent: &str, write: impl Fn(&mut Self, &T)) {
        items.iter().take(self.detail.items).for_each(|item| write(self, item));
        if let Some(more) = items.len().checked_sub(self.detail.items).filter(|more| *more > 0) {
            self.text += &format!("{indent}- and {} more\n\n", number(more));
            self.is_cut = true;
        }
    }

    fn consequence(&mut self, consequence: &Consequence) {
        let label = format!("{} {}", consequence.effect.label().to_uppercase(), consequence.when.label());
        let (title, names) = whom(consequence, &code);
        self.text += &format!("- **{}** {title}: {}\n", label.trim_end(), prose(&consequence.summary));
        names.iter().for_each(|line| self.text += &format!("  - {line}\n"));
        self.each(&consequence.causes, "  ", |page, cause| {
            let from = some_of(cause.from.iter().map(|each| code(each)));
            let joint = if from.is_empty() { "" } else { ", by " };
            page.text += &format!("  - {} {}{joint}{from}\n", code(&cause.what), prose(&cause.how));
            page.diff("    ", &cause.diff, page.detail.cause_lines);
        });
    }

    fn batch(&mut self, Batch { first, names }: &Batch<'_>) {
        let (kind, listed) = (prose(&first.kind), some_of(names.iter().map(|name| code(name))));
        let title = match (names.len(), &first.source) {
            (1, Some(source)) => format!("{kind} {listed} in {}", code(source)),
            (1, None) => format!("{kind} {listed}"),
            (count, _) => format!("{}: {listed}", amount(count, &kind)),
        };
        let joint = if first.reason.is_empty() { "" } else { ": " };
        self.text += &format!("- **{}** {title}{joint}{}\n", first.action.label(), prose(&first.reason));
        self.diff("  ", &first.diff, self.detail.object_lines);
    }

    fn diff(&mut self, indent: &str, diff: &str, most: usize) {
        self.block(indent, "diff", diff, most);
    }

    fn block(&mut self, indent: &str, language: &str, text: &str, most: usize) {
        let mut lines: Vec<_> = text.lines().take(most).map(clipped).collect();
        let more = text.lines().count() - lines.len();
        self.is_cut |= more > 0;
        if lines.is_empty() {
            return;
        }
        lines.extend((more > 0).then(|| format!("@@ and {} @@", amount(more, "more line"))));
        let fence = "`".repeat(lines.iter().map(|line| backticks(line) + 1).fold(3, usize::max));
        self.text += &format!("{indent}{fence}{language}\n");
        lines.iter().chain([&fence]).for_each(|line| self.text += &format!("{indent}{line}\n"));
    }
}

fn clipped(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_LINE);
    tame(&text[..end]) + if end < text.len() { "…" } else { "" }
}

/// The longest run of them.
fn backticks(text: &str) -> usize {
    text.split(|each| each != '`').map(str::len).max().unwrap_or_default()
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let text = clipped(text);
    let (fence, gap) =
        ("`".repeat(backticks(&text) + 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// A backslash stops markup, but only a space of no width stops a mention, an issue's number or a bare link.
fn prose(text: &str) -> String {
    let mut out = String::new();
    for each in tame(&text[..text.floor_char_boundary(4 * LONGEST_LINE)]).chars() {
        out.extend("\\`*_[]()<>&~|$!#".contains(each).then_some('\\'));
        out.push(each);
        out.extend("@#".contains(each).then_some("&#8203;"));
    }
    out.replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}
