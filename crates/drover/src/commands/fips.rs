//! `drover fips scan`: whether programs will run in FIPS mode.

mod input;
mod objects;
mod scanner;
mod text;

use std::path::{Path, PathBuf};

use anyhow::Context;
use drover_fips::{Exceptions, Level, Report, Verdict};
use drover_manifest::{Diagnostic, Diagnostics, Severity};

use self::input::Input;
use self::scanner::Scanner;
use super::Outcome;
use crate::{bounded, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Scan programs, root directories, images, or the images that manifests name; exit with 1 unless all pass
    Scan(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A program, a root directory, an image or its layout or archive, manifests (- for standard input), or a bundle
    #[arg(value_name = "PATH|IMAGE", required = true)]
    targets: Vec<PathBuf>,
    /// Take a directory for manifests, even if it holds programs
    #[arg(long)]
    manifests: bool,
    /// Files to pass over and rules to let off, in the TOML of check-payload; may be repeated
    #[arg(long, value_name = "FILE")]
    exceptions: Vec<PathBuf>,
    /// The component whose exceptions apply [default: the image's label com.redhat.component]
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

pub fn run(Command::Scan(arguments): Command) -> anyhow::Result<Outcome> {
    let mut exceptions = read_exceptions(&arguments.exceptions)?;
    exceptions.component = arguments.component;
    let inputs = arguments.targets.iter().map(|target| Input::of(target, arguments.manifests));
    let scanner = Scanner { exceptions, access: drover_image::Access::of_user() };
    let mut targets = Vec::new();
    for (path, input) in arguments.targets.iter().zip(inputs.collect::<anyhow::Result<Vec<_>>>()?) {
        targets.extend(scanner.scan(path, input)?);
    }
    let report = Report::new(targets);
    match arguments.output {
        Format::Text => terminal::print(&text::of(&report, terminal::takes_colour(&std::io::stdout())))?,
        Format::Json => terminal::print_json(&report)?,
        Format::Sarif => terminal::print_json(&report.to_sarif())?,
    }
    let is_warned = arguments.strict && report.count(Level::Warning) > 0;
    Ok(Outcome::finding_if(report.verdict != Verdict::Pass || is_warned))
}

fn read_exceptions(paths: &[PathBuf]) -> anyhow::Result<Exceptions> {
    let (mut exceptions, mut diagnostics) = (Exceptions::default(), Diagnostics::default());
    for path in paths {
        let bytes = bounded::read(path, bounded::EXCEPTIONS_MIB).with_context(|| cannot_read(path))?;
        let (name, text) =
            (path.to_string_lossy(), String::from_utf8(bytes).with_context(|| cannot_read(path))?);
        match exceptions.add(&text) {
            Ok(idle) => diagnostics.extend(idle.into_iter().map(|key| {
                Diagnostic::new(
                    Severity::Warning,
                    format!("`{key}` in {} has no effect", terminal::quoted(path)),
                )
            })),
            Err(error) => {
                diagnostics.push(Diagnostic::error(error.message).in_text(&name, &text, error.place))
            }
        }
    }
    terminal::report(&diagnostics)?;
    Ok(exceptions)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", terminal::quoted(path))
}
