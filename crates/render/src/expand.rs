//! Replaces ClusterInstances by what they generate, once every template ConfigMap has been seen.

use std::collections::HashMap;

use drover_cluster_instance::{expand_with_release, image_set_name};
use drover_manifest::Manifest;

use crate::walk::{Built, Walk};
use crate::{Consumer, Origin};

#[derive(Default)]
pub(crate) struct Deferred {
    pub instances: Vec<Manifest>,
    /// What expansion may look up.
    references: Vec<Manifest>,
}

impl Deferred {
    pub fn note(&mut self, object: Manifest) {
        if ["ConfigMap", "ClusterImageSet"].contains(&object.kind()) {
            self.references.push(object);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.instances.extend(other.instances);
        self.references.extend(other.references);
    }
}

impl<C: Consumer> Walk<'_, C> {
    pub fn expand(&self, Deferred { instances, references }: Deferred) -> Built<C::Kept> {
        let by_name: HashMap<_, _> =
            references.iter().map(|each| ((each.kind(), each.namespace(), each.name()), each)).collect();
        let config_map = |namespace: &str, name: &str| {
            by_name.get(&("ConfigMap", Some(namespace), Some(name))).map(|map| (*map).clone())
        };
        Built::of_each(&instances, |instance, built| {
            let origin = Origin::of(instance);
            let image_set = by_name.get(&("ClusterImageSet", None, Some(image_set_name(instance))));
            let release = image_set.and_then(|set| set.value()["spec"]["releaseImage"].as_str());
            for object in expand_with_release(instance, release, &config_map, &mut built.diagnostics) {
                self.add(object, &origin, built);
            }
        })
    }
}
