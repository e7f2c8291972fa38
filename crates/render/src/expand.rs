//! Replaces ClusterInstances by what they generate, once every template ConfigMap has been seen.

use std::collections::HashMap;

use drover_manifest::Manifest;

use crate::walk::{Built, Walk};
use crate::{Consumer, Origin};

#[derive(Default)]
pub(crate) struct Deferred {
    pub instances: Vec<Manifest>,
    pub config_maps: Vec<Manifest>,
}

impl Deferred {
    pub fn absorb(&mut self, other: Self) {
        self.instances.extend(other.instances);
        self.config_maps.extend(other.config_maps);
    }
}

impl<C: Consumer> Walk<'_, C> {
    pub fn expand(&self, Deferred { instances, config_maps }: Deferred) -> Built<C::Kept> {
        let by_name: HashMap<_, _> =
            config_maps.iter().map(|map| ((map.namespace(), map.name()), map)).collect();
        let config_map = |namespace: &str, name: &str| {
            by_name.get(&(Some(namespace), Some(name))).map(|map| (*map).clone())
        };
        Built::of_each(&instances, |instance, built| {
            let origin = Origin::of(instance);
            for object in drover_cluster_instance::expand(instance, &config_map, &mut built.diagnostics) {
                self.add(object, &origin, built);
            }
        })
    }
}
