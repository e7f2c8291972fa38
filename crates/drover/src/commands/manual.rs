//! `drover completions` and `drover man-pages`: the command line, described to shells and to man.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Outcome;
use crate::{Arguments, terminal};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that reads it
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManPages {
    /// Where a page for each command is written
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn completions(Completions { shell }: &Completions) -> anyhow::Result<Outcome> {
    // The generator panics if a write fails, as it does into `head`.
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut Arguments::command(), "drover", &mut script);
    terminal::print_with(|out| out.write_all(&script))?;
    Ok(Outcome::Success)
}

pub fn man_pages(ManPages { directory }: &ManPages) -> anyhow::Result<Outcome> {
    clap_mangen::generate_to(Arguments::command(), directory)
        .with_context(|| format!("cannot write in {}", terminal::quoted(directory)))?;
    Ok(Outcome::Success)
}
