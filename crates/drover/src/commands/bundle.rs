//! `drover bundle`: operator bundles, with no cluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use drover_bundle::{Error, Fetched, Fetcher, Files, Format, Rendered, Target};
use drover_image::{Access, Reference};
use drover_manifest::{Diagnostic, Severity, printable, to_yaml};
use serde_json::json;

use super::{ObjectFormat, Outcome};
use crate::{bounded, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Print the objects that a registry+v1 bundle, a plain bundle or a Helm chart would install
    Render(Render),
}

#[derive(Args)]
pub struct Render {
    /// A directory, a tar archive, or an image
    #[arg(value_name = "PATH|IMAGE")]
    bundle: PathBuf,
    /// Where it would be installed
    #[arg(short, long, value_name = "NS")]
    namespace: String,
    /// What an operator would watch; may be repeated [default: all namespaces]
    #[arg(long, value_name = "NS", value_delimiter = ',')]
    watch_namespace: Vec<String>,
    /// A chart's values
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// A chart's release [default: the chart's name]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// How the objects are printed; JSON is one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

pub fn run(Command::Render(arguments): Command) -> anyhow::Result<Outcome> {
    let values = arguments.values.as_deref().map(read_values).transpose()?;
    let target = Target {
        name: arguments.release.unwrap_or_default(),
        namespace: arguments.namespace,
        watch_namespaces: arguments.watch_namespace,
        values: values.unwrap_or_default(),
        ..Target::default()
    };
    let Rendered { objects, certificates, mut warnings, .. } = render(&arguments.bundle, &target)?;
    warnings.extend(certificates.iter().map(|serving| {
        let message = format!("the Secret {} and the webhooks' caBundle are left out", serving.secret);
        Diagnostic::new(Severity::Warning, message)
            .help("the controller issues them when it installs the bundle")
    }));
    terminal::print_diagnostics(&warnings);
    match arguments.output {
        ObjectFormat::Json => {
            terminal::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?
        }
        ObjectFormat::Yaml => {
            terminal::print(&objects.iter().map(to_yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"))?;
        }
    }
    Ok(Outcome::Success)
}

/// The bundle at a path or in an image. Its faults are printed.
pub fn render(bundle: &Path, target: &Target) -> anyhow::Result<Rendered> {
    let files = read(bundle)?;
    let prefix = if bundle.is_dir() { bundle.join("").to_string_lossy().into_owned() } else { String::new() };
    // Only git needs a cache.
    let rendered = Fetcher::new(PathBuf::new()).render_under(&prefix, Format::of(&files), &files, target);
    rendered.map_err(|error| match error {
        Error::Invalid(diagnostics) => terminal::refused(diagnostics),
        other => other.into(),
    })
}

/// Its files, as they are.
pub fn read(bundle: &Path) -> anyhow::Result<Files> {
    if bundle.exists() {
        return Ok(drover_bundle::read_path(bundle)?);
    }
    match bundle.to_string_lossy().parse::<Reference>() {
        Ok(image) => Ok(Fetched::from_image(&image, &Access::of_user())?.files),
        Err(cause) => bail!(
            "{} does not exist, and is not an image: {cause}",
            drover_bundle::shown_url(&bundle.to_string_lossy())
        ),
    }
}

fn read_values(file: &Path) -> anyhow::Result<String> {
    let name = printable(&file.to_string_lossy());
    let bytes = bounded::read(file, bounded::VALUES_MIB).with_context(|| format!("cannot read {name}"))?;
    drover_manifest::decode(&name, &bytes).map_err(|fault| anyhow::anyhow!("{fault}"))
}
