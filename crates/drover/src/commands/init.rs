//! `drover init`: writes the example fleet.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::Outcome;
use crate::terminal;

// `example` is a link to `examples/fleet`, which `cargo package` copies into the crate.
macro_rules! example {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../example/", $name)))),*]
    };
}

const EXAMPLE: [(&str, &str); 7] = example![
    "configs/infra-ingress.yaml",
    "configs/worker-access.yaml",
    "configs/worker-chrony.yaml",
    "configs/worker-housekeeping.yaml",
    "machines.yaml",
    "pools.yaml",
    "workload.yaml",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write it; no file there is replaced
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(Arguments { directory }: &Arguments) -> anyhow::Result<Outcome> {
    let paths = EXAMPLE.map(|(name, _)| directory.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} exists, so nothing was written; choose another directory", taken.display());
    }
    for (path, (_, text)) in paths.iter().zip(EXAMPLE) {
        let write = || {
            path.parent().into_iter().try_for_each(fs::create_dir_all)?;
            File::create_new(path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        terminal::print(&format!("wrote {}\n", path.display()))?;
    }
    terminal::tell(&format!("\nStart it with: drover up {}\n", terminal::quoted(directory)));
    Ok(Outcome::Success)
}
