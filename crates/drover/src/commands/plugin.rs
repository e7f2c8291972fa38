//! `drover plugin`: drover in place of upstream's generator plugins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::bail;
use drover_render::plugin;
use drover_render::text::{Format, Printer};

use super::Outcome;
use super::render::{self, Folders};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy drover into a plugin home, as SiteConfig, PolicyGenTemplate and PolicyGenerator
    Install {
        /// The directory that KUSTOMIZE_PLUGIN_HOME names; plugins of these kinds in it are replaced
        #[arg(value_name = "DIR")]
        home: PathBuf,
        #[command(flatten)]
        folders: Folders,
    },
}

pub fn run(Command::Install { home, folders }: Command) -> anyhow::Result<Outcome> {
    let plugins = plugin::install(&home, &folders.options()).map_err(terminal::refused)?;
    terminal::print(
        &plugins.iter().map(|path| format!("installed {}\n", terminal::quoted(path))).collect::<String>(),
    )?;
    let home = terminal::quoted(&std::path::absolute(home)?);
    terminal::tell(&format!(
        "\nTo use them:\n  KUSTOMIZE_PLUGIN_HOME={home} kustomize build --enable-alpha-plugins DIR\n"
    ));
    Ok(Outcome::Success)
}

/// What drover does when kustomize starts it under a generator's name.
pub fn generate(started_as: &Path, arguments: &[OsString]) -> anyhow::Result<Outcome> {
    let [manifest] = arguments else {
        bail!("this is drover as a kustomize plugin, which takes one file; `drover render` has the options");
    };
    let printer = Printer::new(Format::Yaml);
    render::print(&printer, &plugin::run(started_as, manifest.as_ref(), &printer).map_err(terminal::refused)?)
}
