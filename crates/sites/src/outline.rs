//! Objects that are watched only to know that they exist, and whose they are.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use drover_kubernetes::{Cache, Cluster, Kind, tracking};
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use serde::{Deserialize, Serialize};

use crate::clusters::instance::OWNED_BY;

/// The outline of every object of a kind, which keeps other people's Secrets and large ConfigMaps out of memory.
pub fn outlines<K: Kind>(hub: &Cluster) -> Arc<Cache<Outline<K>>> {
    hub.cache()
}

/// An object's identity, version and deletion time, and a ClusterInstance's marks. It has no other label or annotation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "PartialObjectMeta<K>", bound = "")]
pub struct Outline<K> {
    /// What is left of it.
    pub metadata: ObjectMeta,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K> From<PartialObjectMeta<K>> for Outline<K> {
    fn from(whole: PartialObjectMeta<K>) -> Self {
        let ObjectMeta { name, namespace, uid, resource_version, deletion_timestamp, .. } = whole.metadata;
        let owner = whole.metadata.labels.and_then(|mut all| all.remove_entry(OWNED_BY));
        // An Application's digest has the same key, and is on every object of a fleet.
        let annotations =
            whole.metadata.annotations.filter(|all| owner.is_some() || !all.contains_key(tracking::OWNER));
        let digest = annotations.and_then(|mut all| all.remove_entry(tracking::DIGEST));
        let [labels, annotations] = [owner, digest].map(|entry| entry.map(|entry| [entry].into()));
        let metadata = ObjectMeta {
            name,
            namespace,
            uid,
            resource_version,
            deletion_timestamp,
            labels,
            annotations,
            ..ObjectMeta::default()
        };
        Self { metadata, kind: PhantomData }
    }
}

impl<K: Kind> Resource for Outline<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn metadata_api() -> bool {
        true
    }

    fn kind(dynamic: &()) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &()) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &()) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &()) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_outline_keeps_an_objects_identity_and_only_a_cluster_instances_marks() {
        let (owner, digest) = (json!({OWNED_BY: "a_a"}), json!({tracking::DIGEST: "1"}));
        let synced = json!({tracking::DIGEST: "1", tracking::OWNER: "sites"});
        for (labels, annotations, kept) in [
            (json!({OWNED_BY: "a_a", "b": "c"}), json!({tracking::DIGEST: "1", "b": "c"}), [&owner, &digest]),
            (owner.clone(), synced.clone(), [&owner, &digest]),
            (json!({"b": "c"}), digest.clone(), [&Value::Null, &digest]),
            (json!({"b": "c"}), synced, [&Value::Null, &Value::Null]),
        ] {
            let identity = json!({"name": "a", "namespace": "b", "uid": "c", "resourceVersion": "4", "deletionTimestamp": "2020-01-01T00:00:00Z"});
            let mut metadata = identity.clone();
            (metadata["labels"], metadata["annotations"]) = (labels, annotations);
            let outline: Outline<Secret> = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            let ObjectMeta { labels, annotations, .. } = outline.metadata;
            assert_eq!([&json!(labels), &json!(annotations)], kept);
            assert_eq!(json!(ObjectMeta { labels: None, annotations: None, ..outline.metadata }), identity);
        }
    }
}
