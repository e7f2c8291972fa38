//! Expands a ClusterInstance into the objects that install its cluster.
//!
//! Nothing here reads a file or a cluster: the caller supplies the ConfigMaps that hold templates.

mod built_in;
mod expansion;
mod fields;
mod install_config;
mod metadata;
mod shape;
mod site;
mod templates;
mod validation;

use drover_manifest::{Diagnostics, Manifest};
use serde_json::Value;

use crate::site::{Site, items, text};

/// The API group of ClusterInstances, which also prefixes the label and annotation of what they generate.
const GROUP: &str = "siteconfig.open-cluster-management.io";

/// Finds a ConfigMap by its namespace and name.
pub type ConfigMaps<'a> = &'a dyn Fn(&str, &str) -> Option<Manifest>;

/// Whether this object is a ClusterInstance, of any version.
pub fn is_cluster_instance(manifest: &Manifest) -> bool {
    manifest.group() == GROUP && manifest.kind() == "ClusterInstance"
}

/// Reports every fault that shows without templates or a cluster.
pub fn validate(instance: &Manifest, diagnostics: &mut Diagnostics) {
    validation::accepted_spec(instance, diagnostics);
}

/// The namespace and name of each ConfigMap of templates that it refers to, once each.
pub fn template_refs(instance: &Manifest) -> Vec<(String, String)> {
    let spec = &instance.value()["spec"];
    let mut found = Vec::new();
    for level in std::iter::once(spec).chain(items(&spec["nodes"])) {
        for reference in items(&level["templateRefs"]) {
            let pair = (text(&reference["namespace"]).to_owned(), text(&reference["name"]).to_owned());
            if !found.contains(&pair) {
                found.push(pair);
            }
        }
    }
    found
}

/// The name of the ClusterImageSet whose `spec.releaseImage` is for [`expand_with_release`].
pub fn image_set_name(instance: &Manifest) -> &str {
    text(&instance.value()["spec"]["clusterImageSetNameRef"])
}

/// The objects that it generates, by sync wave and then kind, or none if there is an error. This also reports
/// all that [`validate`] does. A template that needs the release image is an error.
pub fn expand(instance: &Manifest, config_map: ConfigMaps, diagnostics: &mut Diagnostics) -> Vec<Value> {
    expand_with_release(instance, None, config_map, diagnostics)
}

/// Like [`expand`], with the release image of its ClusterImageSet where that is known.
pub fn expand_with_release(
    instance: &Manifest,
    release_image: Option<&str>,
    config_map: ConfigMaps,
    diagnostics: &mut Diagnostics,
) -> Vec<Value> {
    match validation::accepted_spec(instance, diagnostics) {
        Some(spec) => expansion::objects(&Site::new(instance, &spec, release_image), config_map, diagnostics),
        None => Vec::new(),
    }
}
