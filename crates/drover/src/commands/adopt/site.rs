//! Finds the file that describes a cluster, and the kustomization that is to list it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use drover_kubernetes::Id;
use drover_manifest::{
    Diagnostics, Dialect, Editor, FieldPath, Manifest, decode, list_files, read_documents,
};
use drover_plan::{items, text};
use drover_render::shown;
use drover_sites::clusters::instance;
use serde_json::Value;

use super::draft::{Draft, belongs_to};
use super::identity::Description;
use crate::terminal;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub struct Site {
    pub name: String,
    pub file: PathBuf,
    pub editor: Editor,
    pub document: usize,
    /// The cluster's fields: a ClusterInstance's `spec`, or one of a SiteConfig's `clusters`.
    pub cluster: FieldPath,
    /// Where a SiteConfig's paths start.
    pub base: PathBuf,
    /// The outermost kustomization that includes the site, or else its directory.
    top: PathBuf,
}

/// A site's objects.
pub struct Objects {
    /// Those that a sync applies.
    pub synced: Vec<Value>,
    /// Those, and what a ClusterInstance among them makes.
    pub effective: Vec<Value>,
    pub warnings: String,
}

fn cluster_in(document: &Manifest, name: &str) -> Option<FieldPath> {
    let (spec, at) = (&document.value()["spec"], FieldPath::of(&["spec"]));
    match (document.group(), document.kind()) {
        ("siteconfig.open-cluster-management.io", "ClusterInstance") => {
            (spec["clusterName"] == name).then_some(at)
        }
        ("ran.openshift.io", "SiteConfig") => {
            let index = items(&spec["clusters"]).iter().position(|cluster| cluster["clusterName"] == name)?;
            Some(at.key("clusters").index(index))
        }
        _ => None,
    }
}

impl Site {
    pub fn find(draft: &Draft, name: &str, directory: &Path, chosen: Option<&Path>) -> anyhow::Result<Self> {
        let (place, mut faults) = (chosen.unwrap_or(directory), Diagnostics::default());
        draft.locate(place).with_context(|| format!("{} is not in the repository", shown(place)))?;
        let mut files = Vec::new();
        for file in list_files(&[place.to_owned()], &mut faults).iter().filter_map(|path| draft.locate(path))
        {
            let Ok(bytes) = draft.read(&file) else { continue };
            let is_likely = |text: String| text.contains(name) && text.contains("clusterName");
            if decode("", &bytes).is_ok_and(is_likely) {
                let documents = read_documents(&draft.shown(&file), &bytes, Dialect::Kustomize, &mut faults);
                let places = documents.iter().enumerate();
                files.extend(
                    places.filter_map(|(index, each)| Some((file.clone(), index, cluster_in(each, name)?))),
                );
            }
        }
        if files.len() > 1 {
            let names: Vec<_> = files.iter().map(|(file, ..)| draft.shown(file)).collect();
            bail!("the cluster {name} is described in each of {}; choose one with --site", names.join(", "));
        }
        let Some((file, document, cluster)) = files.pop() else {
            terminal::print_diagnostics(&faults);
            bail!("no SiteConfig or ClusterInstance in {} has the clusterName {name}", shown(place));
        };
        let (editor, base) = (draft.open(&file)?, file.parent().unwrap_or(&file).to_owned());
        Ok(Self { name: name.to_owned(), file, editor, document, cluster, top: base.clone(), base })
    }

    pub fn value(&self) -> &Value {
        self.editor.documents().get(self.document).map_or(&Value::Null, Manifest::value)
    }

    pub fn is_instance(&self) -> bool {
        self.value()["kind"] == "ClusterInstance"
    }

    pub fn nodes(&self) -> &[Value] {
        items(&self.cluster.find(self.value())["nodes"])
    }

    pub fn description(&self) -> Description {
        Description {
            domain: format!("{}.{}", self.name, text(&self.value()["spec"]["baseDomain"])),
            hosts: self.nodes().iter().map(|node| text(&node["hostName"]).to_owned()).collect(),
        }
    }

    /// Has the nearest kustomization above the file list it, unless some kustomization above it does.
    pub fn enlist(&mut self, draft: &mut Draft) -> anyhow::Result<()> {
        let mut above = Vec::new();
        for directory in self.file.ancestors().skip(1) {
            if let Some(file) = KUSTOMIZATIONS.iter().find_map(|name| draft.resolve(&directory.join(name))) {
                above.push((directory.to_owned(), draft.open(&file)?, file));
            }
        }
        let lists = |draft: &Draft, (directory, editor, _): &(PathBuf, Editor, PathBuf), wanted: &Path| {
            let fields = editor.documents().first().map_or(&Value::Null, Manifest::value);
            let mut entries =
                ["generators", "resources", "bases"].into_iter().flat_map(|key| items(&fields[key]));
            entries
                .any(|entry| draft.resolve(&directory.join(text(entry))).is_some_and(|found| found == wanted))
        };
        let listing = above.iter().position(|each| lists(draft, each, &self.file));
        let mut above = above.into_iter().skip(listing.unwrap_or(0));
        let Some((directory, mut editor, file)) = above.next() else { return Ok(()) };
        if listing.is_none() {
            let list = FieldPath::of(&[if self.is_instance() { "resources" } else { "generators" }]);
            let entry =
                self.file.strip_prefix(&directory)?.to_str().context("the site's path is not UTF-8")?;
            editor.push(0, &list, entry).map_err(|fault| terminal::refused(fault.into()))?;
            draft.write(&file, editor.contents())?;
        }
        (self.base, self.top) = (directory.clone(), directory);
        for outer in above {
            if lists(draft, &outer, &self.top) {
                self.top = outer.0;
            } else {
                let (outer, inner) = (draft.shown(&outer.2), draft.shown(&self.top));
                tracing::warn!(
                    "{outer} does not list {inner}; add it there, unless an Application syncs it directly"
                );
            }
        }
        Ok(())
    }

    pub fn objects(&self, draft: &Draft) -> anyhow::Result<Objects> {
        let (all, warnings) = draft.render(&self.top, &self.name)?;
        let synced: Vec<_> = all.iter().filter(|each| belongs_to(each, &self.name)).cloned().collect();
        let mut effective = synced.clone();
        for each in synced.iter().filter(|each| each["kind"] == "ClusterInstance") {
            let set = Id::new(
                "hive.openshift.io",
                "ClusterImageSet",
                "",
                text(&each["spec"]["clusterImageSetNameRef"]),
            );
            let release =
                all.iter().find(|each| Id::of(each) == set).map(|set| text(&set["spec"]["releaseImage"]));
            let made = instance::render(each, &all, release);
            effective.extend(made.with_context(|| format!("cannot expand {}", draft.shown(&self.file)))?);
        }
        Ok(Objects { synced, effective, warnings })
    }
}
