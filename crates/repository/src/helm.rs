//! Renders charts with the real helm, which sees nothing of the user's environment and has no plugins.

mod dependencies;
mod pull;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use drover_api::application::{self, Source};
use drover_manifest::{Diagnostics, printable, read_bytes};
use drover_render::{Partial, block_on, fault};
use drover_toolchain::{DEAD_PROXY, Tool, Toolchain};

use self::pull::Repository;
use crate::rendering::Rendering;
use crate::scratch::Scratch;
use crate::source::is_on;
use crate::tree::{Tree, files_in};
use crate::variables::{Variables, plain_version};
use crate::{Access, Error, Output, Place, process, range};

#[derive(Default)]
pub(crate) struct Helm {
    program: OnceLock<PathBuf>,
}

/// Where the charts that a chart depends on may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependencies {
    Vendored,
    Fetched,
}

impl Helm {
    pub fn resolve(&self, source: &Source, access: &Access) -> Result<String, Error> {
        let version = source.target_revision.trim();
        match range::is_exact(version) {
            true => Ok(version.to_owned()),
            false => Repository::of(self, source, access)?.highest(&source.chart, version),
        }
    }

    /// A failure to find it is not remembered, since a download may work later.
    fn program(&self) -> Result<&Path, Error> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        let found =
            block_on(async || Toolchain::from_env().map_err(fault)?.locate(Tool::Helm).await.map_err(fault));
        let found =
            found.map_err(|fault| Error::Program { step: "find helm".into(), said: fault.message })?;
        Ok(self.program.get_or_init(|| found))
    }

    fn command(&self, home: &Scratch) -> Result<Command, Error> {
        let mut command = process::command(self.program()?);
        command.current_dir(home.path()).env_clear();
        let places = ["HOME", "TMPDIR", "HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"];
        command.envs(places.map(|name| (name, home.path())));
        Ok(command)
    }

    /// For work on a chart, whose schema may name URLs.
    fn offline(&self, home: &Scratch) -> Result<Command, Error> {
        let mut command = self.command(home)?;
        command.env("HTTP_PROXY", DEAD_PROXY).env("HTTPS_PROXY", DEAD_PROXY);
        Ok(command)
    }
}

impl<T: Send> Rendering<'_, T> {
    /// A chart is pulled for each render, so its server always has its say on who may read it.
    pub fn add_pulled_chart(
        &self,
        source: &Source,
        version: &str,
        variables: &Variables,
        output: &mut Output<T>,
    ) -> Result<(), Error> {
        let scratch = Scratch::new()?;
        let repository = Repository::of(&self.repositories.helm, source, self.request.access)?;
        let chart = repository.unpack(&source.chart, version, scratch.path())?;
        let tree = Tree::new(&chart, scratch.path(), None)?;
        self.add_chart(&source.helm.clone().unwrap_or_default(), &tree, &tree.root, variables, output)
    }

    pub fn add_packaged_chart(
        &self,
        files: &BTreeMap<&str, &[u8]>,
        settings: &application::Helm,
        output: &mut Output<T>,
    ) -> Result<(), Error> {
        let scratch = Scratch::new()?;
        for (name, contents) in files {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(Error::Path(format!("the path `{}` could leave the chart", printable(name))));
            }
            let path = scratch.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(scratch.path()))?;
            fs::write(path, contents)?;
        }
        let tree = Tree::new(scratch.path(), scratch.path(), None)?;
        let variables = Variables::new(self.request, &Source::default(), "");
        let text = self.template(settings, &tree, &tree.root, &variables, Dependencies::Vendored)?;
        output.absorb(self.objects(&text, &tree, &tree.root), &tree)
    }

    pub fn add_chart(
        &self,
        settings: &application::Helm,
        tree: &Tree,
        chart: &Path,
        variables: &Variables,
        output: &mut Output<T>,
    ) -> Result<(), Error> {
        let text = self.template(settings, tree, chart, variables, Dependencies::Fetched)?;
        output.absorb(self.objects(&text, tree, chart), tree)
    }

    fn template(
        &self,
        settings: &application::Helm,
        tree: &Tree,
        chart: &Path,
        variables: &Variables,
        dependencies: Dependencies,
    ) -> Result<String, Error> {
        check_links(tree, chart)?;
        let (helm, home) = (&self.repositories.helm, Scratch::new()?);
        let values = self.values(settings, tree, chart, variables, &home)?;
        let mut command = helm.offline(&home)?;
        command.arg("template").args(&values.arguments).args(self.arguments(settings)).arg(chart);
        let step = format!("render the chart in `{}`", tree.name(chart));
        let mut run = || {
            process::run(&mut command, &step, process::BRIEF, |text| {
                values.tidy(&home.tidy(&tree.tidy(text)))
            })
        };
        let text = run().or_else(|error| {
            let missing = dependencies::missing(&error).filter(|_| dependencies == Dependencies::Fetched);
            let missing = missing.ok_or(error)?;
            let passes_credentials = is_on(&settings.others, "passCredentials");
            helm.supply(&missing, tree, chart, self.request.access, passes_credentials)?;
            run()
        })?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// All but the values, up to the release's name. Each value is joined to its flag, so none can be read as one.
    fn arguments(&self, settings: &application::Helm) -> Vec<String> {
        let request = self.request;
        let or = |own: &str, default: &str| if own.is_empty() { default } else { own }.to_owned();
        let api_versions =
            if settings.api_versions.is_empty() { request.api_versions } else { &settings.api_versions };
        let options = [
            ("namespace", or(&settings.namespace, request.namespace)),
            ("kube-version", plain_version(&or(&settings.kube_version, request.kube_version)).to_owned()),
        ];
        let options =
            options.into_iter().chain(api_versions.iter().map(|each| ("api-versions", each.clone())));
        let switches = [
            ("--include-crds", !settings.skip_crds),
            ("--skip-tests", settings.skip_tests),
            ("--skip-schema-validation", settings.skip_schema_validation),
        ];
        options
            .filter(|(_, value)| !value.is_empty())
            .map(|(flag, value)| format!("--{flag}={value}"))
            .chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()))
            .chain(["--".to_owned(), or(&settings.release_name, request.application)])
            .collect()
    }

    fn objects(&self, text: &str, tree: &Tree, chart: &Path) -> Partial<T> {
        let (mut objects, mut diagnostics, mut file) = (Vec::new(), Diagnostics::default(), tree.name(chart));
        // Each document keeps its last line break, which a block of text may end with.
        let starts = text.match_indices("\n---\n# Source: ").map(|(at, _)| at + 1);
        let bounds: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
        for document in bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]) {
            // The comment starts with the chart's name, which need not be its directory's.
            let comment = document.strip_prefix("---\n# Source: ").and_then(|rest| rest.lines().next());
            if let Some((_, template)) = comment.and_then(|comment| comment.split_once('/')) {
                file = tree.name(&chart.join(template.trim_start_matches('/')));
            }
            let found =
                read_bytes(&format!("{file} (as helm renders it)"), document.as_bytes(), &mut diagnostics);
            objects.extend(
                found
                    .into_iter()
                    .map(|each| (self.keep)(each.into_value(), &Place { file: &file, line: None })),
            );
        }
        Partial {
            objects: (diagnostics.error_count() == 0).then_some(objects),
            broken: Default::default(),
            diagnostics,
        }
    }
}

/// helm follows links, and a template can print any file of its chart.
fn check_links(tree: &Tree, chart: &Path) -> Result<(), Error> {
    let (mut seen, mut pending) = (HashSet::new(), vec![chart.to_owned()]);
    while let Some(directory) = pending.pop() {
        for link in files_in(&directory, true)?.iter().filter(|file| file.is_symlink()) {
            // A dependency could be written through a link that leads nowhere yet.
            let dangling = || Error::Path(format!("{} is a link to nothing", tree.name(link)));
            let real = tree.find(link)?.ok_or_else(dangling)?;
            pending.extend((real.is_dir() && seen.insert(real.clone())).then_some(real));
        }
    }
    Ok(())
}
