//! From a bundle's files to its objects.

use drover_manifest::{Diagnostics, FieldPath, is_subdomain, listed, printable, schema};
use serde_json::{Value, json};

use crate::registry::{self, ANNOTATIONS};
use crate::{Error, Fetcher, Files, Serving, chart, plain};

/// Kubernetes' limit on the name of a namespace or a Service.
pub(crate) const LONGEST_LABEL: usize = 63;

/// What a bundle's files are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// OLM's registry+v1: a ClusterServiceVersion and its CRDs.
    Registry,
    /// Objects in `manifests`, which are used as they are.
    Plain,
    /// A Helm chart.
    Helm,
}

/// Where a bundle is installed, and how.
#[derive(Clone, Default)]
pub struct Target {
    /// A chart's release. The default is the chart's name.
    pub name: String,
    /// Where its namespaced objects go.
    pub namespace: String,
    /// What an operator watches. None means all.
    pub watch_namespaces: Vec<String>,
    /// OLM's changes to an operator's Deployments, or null.
    pub deployment_config: Value,
    /// A chart's values, as YAML.
    pub values: String,
    /// The cluster's version, such as `v1.34.3`.
    pub kube_version: String,
    /// What the cluster serves, as `GROUP/VERSION` and `GROUP/VERSION/KIND`.
    pub api_versions: Vec<String>,
}

/// What a bundle installs.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// Those of plain bundles and charts may lack a namespace.
    pub objects: Vec<Value>,
    /// What its webhooks need.
    pub certificates: Vec<Serving>,
    /// That of its ClusterServiceVersion or chart.
    pub name: String,
    /// The same.
    pub version: String,
    /// What did not stop the render.
    pub warnings: Diagnostics,
}

/// A bundle's files, and what messages put before their names.
#[derive(Clone, Copy)]
pub(crate) struct Folder<'a> {
    pub files: &'a Files,
    pub prefix: &'a str,
}

impl Folder<'_> {
    pub fn shown(&self, file: &str) -> String {
        printable(&format!("{}{file}", self.prefix))
    }
}

impl Format {
    /// What these files seem to be.
    pub fn of(files: &Files) -> Self {
        if chart::root(files).is_some() {
            Self::Helm
        } else if files
            .keys()
            .any(|name| name == ANNOTATIONS || name.ends_with(".clusterserviceversion.yaml"))
        {
            Self::Registry
        } else {
            Self::Plain
        }
    }
}

impl Target {
    /// Takes a ClusterExtension's `spec.config.inline`.
    pub fn configure(&mut self, inline: &Value) -> Result<(), Error> {
        if inline.is_null() {
            return Ok(());
        }
        let fields =
            json!({"watchNamespace": {"type": "string"}, "deploymentConfig": registry::config_schema()});
        check_settings(inline, &json!({"type": "object", "properties": fields}), "config")?;
        let watched = inline["watchNamespace"].as_str().filter(|name| !name.is_empty());
        self.watch_namespaces = Vec::from_iter(watched.map(str::to_owned));
        self.deployment_config = inline["deploymentConfig"].clone();
        Ok(())
    }

    fn check(&self, format: Format) -> Result<(), Error> {
        let is_label = |name: &str| is_subdomain(name) && !name.contains('.') && name.len() <= LONGEST_LABEL;
        let own = (format == Format::Registry || !self.namespace.is_empty()).then_some(&self.namespace);
        if let Some(name) = self.watch_namespaces.iter().chain(own).find(|name| !is_label(name)) {
            return Err(Error::invalid(format!("`{}` cannot be a namespace's name", printable(name))));
        }
        if format != Format::Helm && !self.values.trim().is_empty() {
            return Err(Error::invalid("only a Helm chart takes values"));
        }
        if format != Format::Registry
            && !(self.watch_namespaces.is_empty() && self.deployment_config.is_null())
        {
            return Err(Error::invalid(
                "only a registry+v1 bundle takes namespaces to watch, or a deploymentConfig",
            ));
        }
        match self.deployment_config.is_null() {
            true => Ok(()),
            false => check_settings(&self.deployment_config, &registry::config_schema(), "deploymentConfig"),
        }
    }
}

/// An unknown field is an error here, since a misspelled `watchNamespace` would grant rights in every namespace.
fn check_settings(settings: &Value, schema: &Value, name: &str) -> Result<(), Error> {
    let mut findings = schema::check(settings, schema, &FieldPath::of(&[name]));
    for finding in &mut findings {
        finding.message = finding.message.trim_end_matches(" is ignored").to_owned();
    }
    match findings.is_empty() {
        true => Ok(()),
        false => Err(Error::invalid(format!("the configuration is not valid: {}", listed(&findings, 10)))),
    }
}

impl Fetcher {
    /// The same files give the same objects, unless a chart asks for random ones. Nothing is fetched but helm itself.
    pub fn render(&self, format: Format, files: &Files, target: &Target) -> Result<Rendered, Error> {
        self.render_under("", format, files, target)
    }

    /// [`render`](Self::render), with `prefix` before the files' names in messages.
    pub fn render_under(
        &self,
        prefix: &str,
        format: Format,
        files: &Files,
        target: &Target,
    ) -> Result<Rendered, Error> {
        target.check(format)?;
        let folder = Folder { files, prefix };
        match format {
            Format::Registry => registry::render(folder, target),
            Format::Plain => plain::render(folder),
            Format::Helm => chart::render(&self.repositories, folder, target),
        }
    }
}
