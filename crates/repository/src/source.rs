//! How a source is to be rendered: by its own settings, the repository's overrides, and what is in its directory.

use std::path::{Path, PathBuf};

use drover_api::application::{Directory, Helm, Kustomize, Plugin, Source};
use drover_manifest::printable;
use serde_json::Value;

use crate::Error;
use crate::tree::Tree;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What upstream's ZTP instructions call kustomize with the generators as its plugins.
const ZTP_PLUGIN: &str = "kustomize-with-local-plugins";

/// Options that have no field of their own in the API's types, and are acted on all the same.
const HONOURED: [&str; 6] = [
    "tagPrefix",
    "directory.disableExtensionFilter",
    "kustomize.forceCommonLabels",
    "kustomize.forceCommonAnnotations",
    "kustomize.commonAnnotationsEnvsubst",
    "helm.passCredentials",
];

pub(crate) enum Method {
    Directory(Directory),
    Kustomize(Kustomize),
    Helm(Helm),
    /// The plugin `drover`.
    Drover,
    ZtpPlugin,
}

impl Method {
    pub fn of(source: &Source, directory: &Path) -> Result<Self, Error> {
        let mut chosen: Vec<_> = [
            source.directory.clone().filter(is_set).map(Self::Directory),
            source.kustomize.clone().filter(|set| *set != Kustomize::default()).map(Self::Kustomize),
            source.helm.clone().filter(|set| *set != Helm::default()).map(Self::Helm),
            source.plugin.as_ref().filter(|set| **set != Plugin::default()).map(Self::plugin).transpose()?,
        ]
        .into_iter()
        .flatten()
        .collect();
        if let [first, second, ..] = &chosen[..] {
            let [first, second] = [first, second].map(|each| each.name().to_lowercase());
            return Err(Error::Source(format!("a source cannot have both `{first}` and `{second}`")));
        }
        Ok(chosen.pop().unwrap_or_else(|| match () {
            () if kustomization_in(directory).is_some() => Self::Kustomize(Kustomize::default()),
            () if directory.join("Chart.yaml").symlink_metadata().is_ok() => Self::Helm(Helm::default()),
            () => Self::Directory(Directory::default()),
        }))
    }

    fn plugin(plugin: &Plugin) -> Result<Self, Error> {
        match &*plugin.name {
            "drover" => Ok(Self::Drover),
            ZTP_PLUGIN => Ok(Self::ZtpPlugin),
            other => Err(Error::Source(format!(
                "the plugin `{}` is not run: the plugins are `drover` and `{ZTP_PLUGIN}`",
                printable(other)
            ))),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Directory(_) => "Directory",
            Self::Kustomize(_) => "Kustomize",
            Self::Helm(_) => "Helm",
            Self::Drover | Self::ZtpPlugin => "Plugin",
        }
    }
}

/// Argo CD's own tools write `directory: {jsonnet: {}}` into sources of every type.
fn is_set(directory: &Directory) -> bool {
    let jsonnet = directory.jsonnet.clone().filter(says_something);
    Directory { jsonnet, ..directory.clone() } != Directory::default()
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

pub(crate) fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().map(|name| directory.join(name)).find(|file| file.symlink_metadata().is_ok())
}

/// The source with `.argocd-source.yaml`, and then the Application's own such file, laid over it.
pub(crate) fn overridden(
    source: &Source,
    tree: &Tree,
    directory: &Path,
    name: &str,
) -> Result<Source, Error> {
    let mut merged = source.clone();
    for file in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{name}.yaml")] {
        let (patch, file) = (tree.document(&directory.join(&file))?, tree.name(&directory.join(file)));
        if !patch.is_null() {
            let patched = serde_json::to_value(&merged).and_then(|mut value| {
                merge(&mut value, patch);
                serde_json::from_value(value)
            });
            merged = patched
                .map_err(|error| Error::Source(format!("{file}: {}", printable(&error.to_string()))))?;
        }
    }
    let Source { directory, kustomize, helm, plugin, .. } = merged;
    Ok(Source { directory, kustomize, helm, plugin, ..source.clone() })
}

/// A JSON merge patch.
fn merge(value: &mut Value, patch: Value) {
    match (value, patch) {
        (Value::Object(fields), Value::Object(patches)) => {
            for (key, patch) in patches {
                match patch {
                    Value::Null => drop(fields.remove(&key)),
                    _ => merge(fields.entry(key).or_insert(Value::Object(Default::default())), patch),
                }
            }
        }
        (value, patch) => *value = patch,
    }
}

/// A warning for each option that is set and is not acted on.
pub(crate) fn ignored_options(source: &Source) -> Vec<String> {
    let groups = [
        ("", Some(&source.others)),
        ("directory.", source.directory.as_ref().map(|directory| &directory.others)),
        ("kustomize.", source.kustomize.as_ref().map(|kustomize| &kustomize.others)),
        ("helm.", source.helm.as_ref().map(|helm| &helm.others)),
        ("plugin.", source.plugin.as_ref().map(|plugin| &plugin.others)),
    ];
    let set = groups.into_iter().flat_map(|(group, others)| {
        let others = others.into_iter().flatten().filter(|(_, value)| says_something(value));
        others.map(move |(key, _)| format!("{group}{key}"))
    });
    let has_env = source.plugin.as_ref().is_some_and(|plugin| !plugin.env.is_empty());
    set.chain(has_env.then(|| "plugin.env".to_owned()))
        .filter(|option| !HONOURED.contains(&option.as_str()))
        .map(|option| format!("the source's `{}` is ignored", printable(&option)))
        .collect()
}

/// Whether one of the [`HONOURED`] switches is on.
pub(crate) fn is_on(others: &drover_api::application::Others, key: &str) -> bool {
    others.get(key).is_some_and(|value| value == true)
}
