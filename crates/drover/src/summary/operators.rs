//! The catalogs, extensions and bundle deployments of a summary.

use std::sync::Arc;

use drover_api::operator::{BundleDeployment, ClusterCatalog, ClusterExtension};
use drover_kubernetes::{Cluster, Error, Kind};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::{Verdict, list_if_allowed};

pub struct Operators {
    catalogs: Vec<Arc<ClusterCatalog>>,
    extensions: Vec<Arc<ClusterExtension>>,
    deployments: Vec<Arc<BundleDeployment>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OperatorRow {
    pub kind: String,
    pub name: String,
    pub version: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Operators {
    pub async fn live(cluster: &Cluster) -> Result<Self, Error> {
        let (catalogs, extensions, deployments) =
            tokio::try_join!(list_if_allowed(cluster), list_if_allowed(cluster), list_if_allowed(cluster))?;
        Ok(Self { catalogs, extensions, deployments })
    }

    pub fn cached(cluster: &Cluster) -> Self {
        Self {
            catalogs: cluster.cache().list(),
            extensions: cluster.cache().list(),
            deployments: cluster.cache().list(),
        }
    }

    pub fn rows(&self) -> Vec<OperatorRow> {
        rows(&self.extensions).chain(rows(&self.deployments)).chain(rows(&self.catalogs)).collect()
    }
}

fn rows<K: Kind>(objects: &[Arc<K>]) -> impl Iterator<Item = OperatorRow> {
    objects.iter().filter_map(|object| {
        let value = json!(**object);
        Some(OperatorRow {
            kind: K::kind(&()).into_owned(),
            name: object.name_any(),
            version: value["status"]["install"]["bundle"]["version"].as_str().map(str::to_owned),
            verdict: drover_operators::health::assess(&value)?.into(),
        })
    })
}
