//! Checks all that kustomize would read or run for a kustomization, and only then runs it.
//!
//! kustomize itself keeps files inside their kustomization's directory. Bases were fenced when they were loaded.
//! That leaves plugins, URLs and helm. drover's generators are also run here, since under kustomize they see only
//! a copy of their manifest, and could not say where a fault is.

use std::collections::HashMap;
use std::path::Path;

use drover_generator::{ReadError, shown};
use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest, printable};
use serde_json::Value;

use crate::generators::Generator;
use crate::kustomization::{Kustomization, Target, field, is_remote, joined};
use crate::walk::{Built, Walk};
use crate::{Consumer, Identity, Origin, Renderer};

const FUNCTION_ANNOTATIONS: [&str; 3] =
    ["config.kubernetes.io/function", "config.k8s.io/function", "config.kubernetes.io/container"];

/// The keys under which kustomize and its built-in plugins take a file, and so would take a URL.
const FILE_KEYS: [&str; 11] = [
    "additionalvaluesfiles",
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "patchesstrategicmerge",
    "path",
    "paths",
    "targetfilepath",
    "valuesfile",
];

const HELM_PLUGIN: &str = "HelmChartInflationGenerator";

pub(crate) enum Plugin {
    Ours(Generator),
    /// One that is compiled into kustomize.
    BuiltIn,
}

/// What would run for a generator's or a transformer's manifest. A repository's own programs never do.
pub(crate) fn plugin(manifest: &Manifest, is_generator: bool) -> Result<Plugin, Finding> {
    let (object, metadata) = (manifest.value(), FieldPath::of(&["metadata"]));
    let annotations = FUNCTION_ANNOTATIONS.iter().map(|key| metadata.key("annotations").key(key));
    let is_function =
        annotations.chain([metadata.key("configFn")]).any(|field| !field.find(object).is_null());
    let arguments = ["argsOneLiner", "argsFromFile"].into_iter().find_map(|key| field(object, key));
    let kind = FieldPath::of(&["kind"]);
    let help = "drover runs SiteConfig, PolicyGenTemplate, PolicyGenerator and kustomize's built-in plugins, and no program of a repository's";
    match (Generator::of(manifest), arguments) {
        _ if is_function => {
            Err(Finding::error(kind, format!("the function {} is not run", printable(manifest.kind())))
                .help(help))
        }
        _ if manifest.api_version() == "builtin" => Ok(Plugin::BuiltIn),
        (Some(_), _) if !is_generator => {
            Err(Finding::error(kind, "this is not a transformer").help("list its file under `generators`"))
        }
        (Some(_), Some((key, _))) => {
            Err(Finding::error(FieldPath::of(&[key]), "drover's generators take no arguments"))
        }
        (Some(generator), None) => Ok(Plugin::Ours(generator)),
        (None, _) => Err(Generator::near_miss(manifest).unwrap_or_else(|| {
            let message = format!(
                "the plugin {} of {} is not run",
                printable(manifest.kind()),
                printable(manifest.api_version())
            );
            Finding::error(kind, message).help(format!("{help}; a plain object belongs under `resources`"))
        })),
    }
}

impl Renderer {
    /// Why this URL may not be fetched, if it may not.
    pub(crate) fn remote_fault(&self, field: &FieldPath, url: &str) -> Option<Finding> {
        if !self.options.allow_remote {
            let finding =
                Finding::error(field.clone(), "this is outside the repository, and would be fetched");
            return Some(finding.help("copy it into the repository, or give --allow-remote"));
        }
        let is_local = url.to_lowercase().contains("file://") && self.files.root().is_some();
        is_local
            .then(|| Finding::error(field.clone(), "a `file://` address would lead outside the repository"))
    }

    /// The faults of a kustomization's own fields, or of a built-in plugin's.
    fn reach_faults(&self, settings: &Manifest, directory: &Path) -> Vec<Finding> {
        let mut findings = Vec::new();
        FieldPath::default().walk(settings.value(), &mut |at, value| {
            let is_file = at.last_key().is_some_and(|key| FILE_KEYS.contains(&&*key.to_lowercase()));
            let Some(text) = value.as_str().filter(|text| is_file && !text.contains('\n')) else { return };
            // A generator's file may be `key=path`.
            let paths = [Some(text), text.split_once('=').map(|(_, path)| path)];
            let url = paths
                .into_iter()
                .flatten()
                .find(|path| is_remote(path) && path.to_lowercase().starts_with("http"));
            findings.extend(url.and_then(|url| self.remote_fault(at, url)));
        });
        findings.extend(self.missing_files(settings, directory));
        let root = settings.value();
        let listed =
            ["helmCharts", "helmChartInflationGenerator"].into_iter().filter_map(|key| field(root, key));
        let mut charts: Vec<_> = listed
            .flat_map(|(key, charts)| charts.as_array().into_iter().flatten().map(move |chart| (key, chart)))
            .collect();
        charts.extend((settings.kind() == HELM_PLUGIN).then_some(("kind", root)));
        for (key, chart) in charts {
            let globals = field(root, "helmGlobals").map_or(&Value::Null, |(_, globals)| globals);
            findings.extend(
                self.chart_fault(chart, globals, directory)
                    .map(|(message, help)| Finding::error(FieldPath::of(&[key]), message).help(help)),
            );
        }
        findings
    }

    /// The files that a ConfigMap or a Secret is to be made of, where kustomize's own complaint would have no place.
    fn missing_files(&self, settings: &Manifest, directory: &Path) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (key, list) in ["configMapGenerator", "secretGenerator"]
            .into_iter()
            .filter_map(|key| field(settings.value(), key))
        {
            FieldPath::of(&[key]).walk(list, &mut |at, value| {
                let Some(text) = value.as_str().filter(|_| at.last_key() == Some("files")) else { return };
                let path = text.split_once('=').map_or(text, |(_, path)| path);
                if let (false, Err(missing @ ReadError::Missing(_))) =
                    (is_remote(path), self.files.resolve(&joined(directory, path)))
                {
                    let mut finding = Finding::error(at.clone(), missing.to_string());
                    finding.help = path
                        .contains("source-crs/")
                        .then(|| "kustomize cannot see --source-crs; copy the file in".to_owned());
                    findings.push(finding);
                }
            });
        }
        findings
    }

    /// helm reads and writes wherever a kustomization tells it to, and follows links.
    fn chart_fault(
        &self,
        chart: &Value,
        globals: &Value,
        directory: &Path,
    ) -> Option<(String, &'static str)> {
        if !self.options.enable_helm {
            return Some(("this would run helm, which may fetch charts".to_owned(), "give --enable-helm"));
        }
        let text = |key| [chart, globals].into_iter().find_map(|settings| field(settings, key)?.1.as_str());
        let home = joined(directory, text("chartHome").unwrap_or("charts"));
        let names = ["name", "chartName", "version", "chartVersion"].into_iter().filter_map(text);
        if names.chain(text("releaseName")).any(|name| name.contains("..") || name.starts_with(['/', '-']))
            || text("helmBin").is_some()
        {
            return Some((
                "this chart's name or version would be read as a path or a flag".to_owned(),
                "use a plain name",
            ));
        }
        let mut pending: Vec<_> = [Some(home), text("configHome").map(|path| joined(directory, path))]
            .into_iter()
            .flatten()
            .collect();
        let mut seen = std::collections::HashSet::new();
        while let Some(path) = pending.pop() {
            // What is missing will be created, so the nearest thing that exists decides.
            let existing = path
                .ancestors()
                .map(|each| self.files.resolve(each))
                .find(|found| !matches!(found, Err(ReadError::Missing(_))));
            match existing {
                Some(Ok(real)) => {
                    let entries = if path.is_dir() && seen.insert(real) {
                        self.files.list(&path).unwrap_or_default()
                    } else {
                        Vec::new()
                    };
                    pending.extend(entries.into_iter().map(|entry| path.join(entry.name)));
                }
                _ => {
                    return Some((
                        format!("helm would use {}, which is outside the repository", shown(&path)),
                        "keep charts inside it",
                    ));
                }
            }
        }
        None
    }
}

/// What diagnostics call kustomize's output.
fn output_name(kustomization: &Kustomization) -> String {
    format!("{} (as kustomize builds it)", shown(&kustomization.directory))
}

/// The resources that an audit has read, for giving kustomize's output its places back.
type Written = Built<Manifest>;

impl<C: Consumer> Walk<'_, C> {
    /// Has kustomize build this, unless it or the rest of its build has an error.
    pub fn delegate(&self, root: &Kustomization, is_sound: bool) -> Built<C::Kept> {
        let Built { objects: written, diagnostics, claims, .. } = self.audit(root, is_sound);
        let mut built = Built { diagnostics, claims, ..Built::default() };
        if !is_sound || built.diagnostics.error_count() > 0 {
            return built;
        }
        let name = output_name(root);
        let output = self.renderer.kustomize().and_then(|kustomize| {
            let failed = |said| {
                root.manifest
                    .diagnose(Finding::error(FieldPath::default(), format!("kustomize failed: {said}")))
            };
            kustomize.build(root, self.renderer, &name, self.sorts).map_err(failed)
        });
        let Ok(output) = output.map_err(|fault| built.diagnostics.push(fault)) else { return built };
        let written: HashMap<_, _> =
            written.iter().map(|object| (object.identity.to_string(), &object.kept)).collect();
        built.absorb(Built::of_each(&output, |object, built| {
            let source = written
                .get(&Identity::of(object.value()).to_string())
                .filter(|source| source.value() == object.value());
            self.add_written(source.map_or(object, |source| source).clone(), false, built);
        }));
        built
    }

    fn audit(&self, kustomization: &Kustomization, is_sound: bool) -> Written {
        let (own, directory) = (&kustomization.manifest, &kustomization.directory);
        let mut whole = Written::of_each(&kustomization.resources, |entry, built| match &entry.target {
            Target::Base(base) => built.absorb(self.audit(base, is_sound)),
            _ => {
                for manifest in self.resources_in(kustomization, entry, &mut built.diagnostics) {
                    let (identity, origin) = (Identity::of(manifest.value()), Origin::of(&manifest));
                    built.objects.push(crate::object::Object { identity, origin, kept: manifest });
                }
            }
        });
        whole.diagnostics.extend(
            self.renderer.reach_faults(own, directory).into_iter().map(|finding| own.diagnose(finding)),
        );
        for (entries, is_generator) in
            [(&kustomization.generators, true), (&kustomization.transformers, false)]
        {
            whole.absorb(Written::of_each(entries, |entry, built| {
                let manifests = match &entry.target {
                    Target::Base(base) => self.built_plugins(base, is_sound, &mut built.diagnostics),
                    _ => self.objects_in(kustomization, entry, &mut built.diagnostics),
                };
                for manifest in manifests.into_iter().map(Manifest::relayed) {
                    let faults = match plugin(&manifest, is_generator) {
                        Ok(Plugin::Ours(generator)) => {
                            self.run(generator, &manifest, directory, built);
                            continue;
                        }
                        Ok(Plugin::BuiltIn) => self.renderer.reach_faults(&manifest, directory),
                        Err(finding) => vec![finding],
                    };
                    built.diagnostics.extend(faults.into_iter().map(|finding| manifest.diagnose(finding)));
                }
            }));
        }
        whole
    }

    /// Plugins' manifests may themselves come from a kustomization, whose patches could change what they run.
    fn built_plugins(
        &self,
        base: &Kustomization,
        is_sound: bool,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Manifest> {
        let walk = Walk::inner(self.renderer, &self.within);
        let built = walk.delegate(base, is_sound);
        diagnostics.extend(
            built.diagnostics.into_iter().filter(|each| each.severity == drover_manifest::Severity::Error),
        );
        let name = output_name(base);
        let text = |value| drover_manifest::emit::to_string(value, drover_manifest::emit::Layout::Kubernetes);
        built
            .objects
            .iter()
            .flat_map(|object| drover_manifest::read_bytes(&name, text(&object.kept).as_bytes(), diagnostics))
            .collect()
    }
}
