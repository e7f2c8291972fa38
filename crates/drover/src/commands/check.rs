//! `drover check`: every fault in a repository, with no objects printed.

use anyhow::bail;
use drover_manifest::{Diagnostic, Severity, counted};
use drover_render::Report;
use serde_json::{Value, json};

use super::render::Repository;
use super::{Format, Outcome};
use crate::input::CheckedKinds;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    repository: Repository,
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub fn run(Arguments { repository, output }: Arguments) -> anyhow::Result<Outcome> {
    let Report { kustomizations, objects, mut diagnostics } =
        repository.renderer()?.check(&repository.paths, &CheckedKinds::new());
    if repository.strict {
        diagnostics.make_strict();
    }
    let errors = diagnostics.error_count();
    let warnings = diagnostics.iter().count() - errors;
    let found = format!("{} and {}", counted(errors, "error"), counted(warnings, "warning"));
    if output == Format::Json {
        let faults: Vec<_> = diagnostics.iter().map(as_json).collect();
        terminal::print_json(
            &json!({"kustomizations": kustomizations, "objects": objects, "errors": errors, "warnings": warnings, "diagnostics": faults}),
        )?;
    } else {
        terminal::print_diagnostics(&diagnostics);
    }
    if errors > 0 {
        bail!("found {found}");
    }
    if output == Format::Text {
        terminal::print(&format!(
            "Checked {} and {}: {found}.\n",
            counted(kustomizations, "kustomization"),
            counted(objects, "object")
        ))?;
    }
    Ok(Outcome::Success)
}

fn as_json(diagnostic: &Diagnostic) -> Value {
    let position = diagnostic.position();
    json!({
        "severity": if diagnostic.severity == Severity::Error { "error" } else { "warning" },
        "file": position.map(|(file, ..)| file),
        "line": position.map(|(_, line, _)| line),
        "column": position.map(|(.., column)| column),
        "message": diagnostic.message,
        "help": diagnostic.help,
    })
}
