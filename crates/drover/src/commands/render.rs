//! `drover render`: the objects of files, directories and kustomizations.

use std::path::PathBuf;

use drover_render::text::{self, Printer};
use drover_render::{Options, Rendered, Renderer, plugin};

use super::{ObjectFormat, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    repository: Repository,
    /// How the objects are printed; JSON is one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

/// What every command that renders takes.
#[derive(clap::Args)]
pub struct Repository {
    /// Files, directories or kustomizations, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    folders: Folders,
    /// Replace each ClusterInstance by the objects that it generates
    #[arg(long)]
    expand: bool,
    /// Take warnings for errors
    #[arg(long)]
    pub strict: bool,
    /// Read nothing outside this directory [default: the git checkout]
    #[arg(long, value_name = "DIR", env = plugin::REPO_ROOT)]
    repo_root: Option<PathBuf>,
    /// Let kustomize fetch remote bases and files
    #[arg(long, env = plugin::ALLOW_REMOTE)]
    allow_remote: bool,
    /// Let kustomize run helm for `helmCharts`
    #[arg(long, env = plugin::ENABLE_HELM)]
    enable_helm: bool,
}

#[derive(clap::Args)]
pub struct Folders {
    /// The objects that policies start from: a directory, or the ztp-site-generate image
    #[arg(long, value_name = "DIR|IMAGE", env = plugin::SOURCE_CRS)]
    source_crs: Option<String>,
    /// The manifests that sites install by default: a directory, or that image
    #[arg(long, value_name = "DIR|IMAGE", env = plugin::EXTRA_MANIFESTS)]
    extra_manifests: Option<String>,
}

impl Folders {
    pub fn options(&self) -> Options {
        let named = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Options {
            source_crs: named(&self.source_crs),
            extra_manifests: named(&self.extra_manifests),
            ..Options::default()
        }
    }
}

impl Repository {
    pub fn options(&self) -> Options {
        let Self { expand, allow_remote, enable_helm, .. } = *self;
        Options {
            expand,
            allow_remote,
            enable_helm,
            repo_root: self.repo_root.clone(),
            ..self.folders.options()
        }
    }

    /// The first path decides the fence and the settings file.
    pub fn renderer(&self) -> anyhow::Result<Renderer> {
        Renderer::new(self.paths.first().map_or(".".as_ref(), |path| path), self.options())
            .map_err(terminal::refused)
    }
}

pub fn run(Arguments { repository, output }: Arguments) -> anyhow::Result<Outcome> {
    let printer = Printer::new(match output {
        ObjectFormat::Yaml => text::Format::Yaml,
        ObjectFormat::Json => text::Format::Json,
    });
    let mut rendered = repository.renderer()?.render(&repository.paths, &printer);
    if repository.strict {
        rendered.diagnostics.make_strict();
    }
    print(&printer, &rendered)
}

pub fn print(printer: &Printer, rendered: &Rendered<text::Text>) -> anyhow::Result<Outcome> {
    terminal::report(&rendered.diagnostics)?;
    terminal::print_with(|mut out| printer.print(&rendered.objects, &mut out))?;
    Ok(Outcome::Success)
}
