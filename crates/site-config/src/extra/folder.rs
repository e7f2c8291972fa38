//! One folder of extra manifests: plain files, `.tmpl` files, and the parts of the workload partitioning config.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_generator::{Files, ReadError, shown};
use drover_manifest::emit::{self, Layout};
use drover_manifest::{
    Diagnostic, Diagnostics, Dialect, FieldPath, Finding, Manifest, decode, printable, read_documents,
};
use drover_template::{Options, Template, Value as Data};
use serde_json::Value;

use super::Manifests;
use crate::model::Cluster;
use crate::{GENERATED, Job, annotations_of, go_view};

const WORKLOAD: &str = "workload";

/// One manifest, ready for its ConfigMap.
pub(crate) struct Extra {
    pub text: String,
    /// The object in `text`.
    pub value: Value,
    /// Where it was written, if `mergeDefaultMachineConfigs` may take it.
    pub mergeable: Option<Manifest>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Use {
    /// The default folder, or a search path.
    Defaults,
    /// An `extraManifestPath`, whose files are never templates and never merged.
    Additions,
}

pub(super) struct Listing {
    path: PathBuf,
    files: Vec<(String, File)>,
    has_workload: bool,
    diagnostics: Diagnostics,
}

enum File {
    Plain(Arc<Extra>),
    Template { name: String, text: String, template: Template },
}

impl Extra {
    pub fn new(value: Value, mergeable: Option<Manifest>) -> Arc<Self> {
        Arc::new(Self { text: emit::to_string(&value, Layout::Generator), value, mergeable })
    }

    /// `None` if there is no object in it.
    fn parse(
        name: &str,
        bytes: &[u8],
        is_mergeable: bool,
        diagnostics: &mut Diagnostics,
    ) -> Option<Arc<Self>> {
        let mut documents = read_documents(name, bytes, Dialect::Kustomize, diagnostics).into_iter();
        let first = documents.next()?;
        if let Some(second) = documents.next() {
            let finding = Finding::warning(
                FieldPath::of(&["kind"]),
                "this is not installed: only the first document of an extra manifest is",
            );
            diagnostics.push(second.diagnose(finding.help("give each object a file of its own")));
        }
        let mut value = first.value().clone();
        let Some(annotations) = annotations_of(&mut value) else {
            let finding = Finding::error(
                FieldPath::of(&["metadata", "annotations"]),
                "this is not a Kubernetes object",
            );
            diagnostics.push(first.diagnose(finding.help(
                "every file in a folder of extra manifests is one, unless its name starts with a dot",
            )));
            return None;
        };
        annotations.insert(GENERATED.to_owned(), "{}".into());
        Some(Self::new(value, is_mergeable.then_some(first)))
    }
}

impl Listing {
    pub fn read(path: &Path, usage: Use, files: &Files) -> Result<Self, ReadError> {
        let entries = files.list(path)?;
        let has_workload = entries.iter().any(|entry| entry.name == WORKLOAD);
        let mut listing = Self {
            path: path.to_owned(),
            files: Vec::new(),
            has_workload,
            diagnostics: Diagnostics::default(),
        };
        for entry in entries.into_iter().filter(|entry| !entry.is_directory && !entry.name.starts_with('.')) {
            let file = path.join(&entry.name);
            let (name, bytes) = (shown(&file), files.read(&file)?);
            match entry.name.strip_suffix(".tmpl").filter(|_| usage == Use::Defaults) {
                Some(stem) => match template(name, &bytes) {
                    Ok(template) => listing.files.push((stem.to_owned(), template)),
                    Err(fault) => listing.diagnostics.push(fault),
                },
                None => {
                    let extra = Extra::parse(&name, &bytes, usage == Use::Defaults, &mut listing.diagnostics);
                    listing.files.extend(extra.map(|extra| (entry.name, File::Plain(extra))));
                }
            }
        }
        Ok(listing)
    }

    /// Says whether all went well. A template is run once for each role, and blank output is no manifest.
    pub fn add_to(&self, manifests: &mut Manifests, cluster: &Cluster, job: &mut Job<'_>) -> bool {
        let (mut data, mut faults) = (None, Diagnostics::default());
        let roles: BTreeSet<_> = cluster.nodes.iter().map(|node| node.role.as_str()).collect();
        for (key, file) in &self.files {
            let (name, text, template) = match file {
                File::Plain(extra) => {
                    manifests.insert(key.clone(), extra.clone());
                    continue;
                }
                File::Template { name, text, template } => (name, text, template),
            };
            let data = data.get_or_insert_with(|| go_view::template_data(cluster));
            for role in &roles {
                match template
                    .render(&Data::record([("Role", (&Value::from(*role)).into()), ("Data", data.clone())]))
                {
                    Ok(output) => {
                        let name = format!("{name} (as rendered for {})", printable(&cluster.cluster_name));
                        let extra = Extra::parse(&name, output.as_bytes(), false, &mut faults);
                        manifests.extend(extra.map(|extra| (format!("{role}-{key}"), extra)));
                    }
                    Err(error) => faults.push(error.in_file(name, text)),
                }
            }
        }
        job.pass_on(self.diagnostics.iter().chain(faults.iter()))
    }

    /// The MachineConfig that keeps the platform's own work on `cpuset`.
    fn workload_partitioning(
        &self,
        cpuset: &str,
        role: &str,
        job: &mut Job<'_>,
    ) -> Result<Option<Arc<Extra>>, ReadError> {
        let path = |name| self.path.join(WORKLOAD).join(name);
        let read = |name| {
            job.context.files.read(&path(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let packed = |name| read(name).map(|text| BASE64_STANDARD.encode(text.replace("$cpuset", cpuset)));
        let frame = "03-workload-partitioning.yaml";
        let text = read(frame)?
            .replace("$crio", &packed("crio.conf")?)
            .replace("$k8s", &packed("kubelet.conf")?)
            .replace("$mcp", role);
        Ok(Extra::parse(&shown(&path(frame)), text.as_bytes(), false, job.diagnostics))
    }
}

/// `at` is the cluster's place, unless a fault elsewhere may be why no folder has the parts.
pub(super) fn add_workload_partitioning(
    listings: &[Arc<Listing>],
    manifests: &mut Manifests,
    cluster: &Cluster,
    at: Option<&FieldPath>,
    job: &mut Job<'_>,
) {
    let listing = listings.iter().rfind(|listing| listing.has_workload);
    for (index, node) in cluster.nodes.iter().enumerate().filter(|(_, node)| !node.cpuset.is_empty()) {
        let field = || at.map(|at| at.key("nodes").index(index).key("cpuset"));
        let Some(listing) = listing.filter(|_| cluster.num_masters == 1) else {
            let cause = if cluster.num_masters == 1 {
                "no folder of extra manifests has `workload/`"
            } else {
                "there are several masters"
            };
            if let Some(field) = field() {
                job.report(
                    Finding::warning(field, format!("`cpuset` has no effect, since {cause}"))
                        .help("use `cpuPartitioningMode: AllNodes`"),
                );
            }
            continue;
        };
        match listing.workload_partitioning(&node.cpuset, &node.role, job) {
            Ok(extra) => manifests
                .extend(extra.map(|extra| (format!("03-{}-workload-partitioning.yaml", node.role), extra))),
            Err(error) => job.error(&field().unwrap_or_default(), error),
        }
    }
}

fn template(name: String, bytes: &[u8]) -> Result<File, Diagnostic> {
    let text = decode(&name, bytes)?;
    let template =
        Template::parse_with(&text, &Options::go()).map_err(|error| error.in_file(&name, &text))?;
    Ok(File::Template { name, text, template })
}
