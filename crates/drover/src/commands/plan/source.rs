//! Renders a repository into packed objects.

use std::path::PathBuf;
use std::sync::LazyLock;

use drover_kubernetes::Id;
use drover_manifest::{Diagnostics, Manifest, Severity};
use drover_nodes::generated::KINDS;
use drover_plan::{Object, Store, text};
use drover_render::{Consumer, Origin, Rendered, Renderer, Reusable};
use serde_json::Value;

use crate::commands::render::Repository;
use crate::input::OwnKinds;
use crate::terminal;

/// Kinds that have no namespace. kustomize gives one to those that it does not know, and a server ignores it.
const CLUSTER_SCOPED: [(&str, &str); 10] = [
    ("", "Namespace"),
    ("machineconfiguration.openshift.io", "MachineConfig"),
    ("machineconfiguration.openshift.io", "MachineConfigPool"),
    ("operator.openshift.io", "MachineConfiguration"),
    ("cluster.open-cluster-management.io", "ManagedCluster"),
    ("cluster.open-cluster-management.io", "ManagedClusterSet"),
    ("hive.openshift.io", "ClusterImageSet"),
    ("olm.operatorframework.io", "ClusterCatalog"),
    ("olm.operatorframework.io", "ClusterExtension"),
    ("core.rukpak.io", "BundleDeployment"),
];

pub struct Packer<'a> {
    pub store: &'a Store,
    /// What a file is called in the plan.
    pub rename: &'a (dyn Fn(&str) -> String + Sync),
}

impl Consumer for Packer<'_> {
    type Kept = Object;

    fn take(&self, mut object: Value, origin: &Origin, diagnostics: &mut Diagnostics) -> Object {
        let mut id = Id::of(&object);
        if !id.namespace.is_empty()
            && CLUSTER_SCOPED.iter().chain(&KINDS).any(|(group, kind)| id.is(group, kind))
        {
            id.namespace = "".into();
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
        }
        if id.name.is_empty() {
            // Each sync makes another of these.
            id.name = text(&object["metadata"]["generateName"]).into();
            diagnostics.extend(
                id.name
                    .is_empty()
                    .then(|| origin.diagnose(Severity::Error, "`metadata.name` must be text, and not empty")),
            );
        }
        self.store.pack(id, origin.file().map(self.rename).as_deref(), &object)
    }

    fn inspect(&self, manifest: &Manifest, diagnostics: &mut Diagnostics) {
        static KINDS: LazyLock<OwnKinds> = LazyLock::new(OwnKinds::new);
        diagnostics.extend(KINDS.misnamings(manifest).into_iter().map(|finding| manifest.diagnose(finding)));
    }
}

/// The new side, which must have no error.
pub fn render<'a>(
    repository: &Repository,
    renderer: &'a Renderer,
    paths: &[PathBuf],
    store: &Store,
) -> anyhow::Result<(Vec<Object>, Reusable<'a, Object>)> {
    let (Rendered { objects, mut diagnostics }, reusable) =
        renderer.render_reusably(paths, &Packer { store, rename: &str::to_owned });
    if repository.strict {
        diagnostics.make_strict();
    }
    terminal::report(&diagnostics)?;
    Ok((objects, reusable))
}
