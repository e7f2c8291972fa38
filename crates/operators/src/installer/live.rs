//! What the cluster has in a place, and whose it is.

use drover_kubernetes::{Cluster, Error};
use drover_plan::{items, text};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::owner::{INSTALLED_BY, Owner, digest};
use crate::place::{Extent, Place};

const READS_AT_ONCE: usize = 8;

/// An object in the cluster. Of most kinds it has only the metadata.
#[derive(Clone, Debug)]
pub(crate) struct Live(pub Value);

impl Live {
    /// What is in each place, in their order.
    pub async fn read(cluster: &Cluster, places: &[Place]) -> Result<Vec<Option<Self>>, Error> {
        let read = |place: Place| async move {
            let extent = if place.is_workload() { Extent::Whole } else { Extent::Metadata };
            Ok(place.read(cluster, extent).await?.map(Self))
        };
        stream::iter(places.to_vec()).map(read).buffered(READS_AT_ONCE).try_collect().await
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn annotation(&self, key: &str) -> &str {
        text(&self.0["metadata"]["annotations"][key])
    }

    pub fn is_deleted(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    /// An object whose mark was stripped is still its owner's if the owner's fields are in it.
    pub fn belongs_to(&self, owner: &Owner) -> bool {
        match self.annotation(INSTALLED_BY) {
            "" => items(&self.0["metadata"]["managedFields"])
                .iter()
                .any(|each| each["manager"] == *owner.manager()),
            mark => mark == owner.mark(),
        }
    }

    /// Why the owner must leave it alone, if so.
    pub fn conflict(&self, place: &Place, owner: &Owner) -> Option<String> {
        (!self.belongs_to(owner)).then(|| match self.annotation(INSTALLED_BY) {
            "" if place.is_crd()
                && self.0["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "drover" =>
            {
                format!("drover serves {place} itself, so this bundle cannot be installed beside it")
            }
            "" => format!(
                "{place} exists already; to hand it over, annotate it {INSTALLED_BY}={}",
                owner.mark()
            ),
            other => format!("{place} belongs to {other}"),
        })
    }

    /// Changes with anything that a bundle can set, and where the kind counts generations, with little else.
    pub fn fingerprint(&self) -> String {
        let metadata = &self.0["metadata"];
        let version = metadata.get("generation").unwrap_or(&metadata["resourceVersion"]);
        digest(&json!([metadata["uid"], version, metadata["labels"], metadata["annotations"]]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::owner;

    #[test]
    fn only_a_mark_or_the_owners_own_fields_make_an_object_its_own() {
        let (owner, place) = (owner(), Place::core("ConfigMap", "a", "b"));
        for (mark, manager, is_ours) in [
            ("ClusterExtension/widgets", "kubectl", true),
            ("", "drover/clusterextension/widgets", true),
            ("", "kubectl", false),
            ("BundleDeployment/widgets", "drover/clusterextension/widgets", false),
        ] {
            let metadata =
                json!({"annotations": {INSTALLED_BY: mark}, "managedFields": [{"manager": manager}]});
            assert_eq!(
                Live(json!({"metadata": metadata})).conflict(&place, &owner).is_none(),
                is_ours,
                "{mark} {manager}"
            );
        }
    }
}
