//! The KubeletConfigs, ContainerRuntimeConfigs and mirror sets of a summary.

use std::sync::Arc;

use drover_kubernetes::{Cluster, Error, Kind};
use drover_nodes::generated::{self, Source};
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;

use super::{Verdict, list_if_allowed};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SettingsRow {
    pub kind: &'static str,
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

pub async fn live(cluster: &Cluster) -> Result<Vec<Source>, Error> {
    async fn all<K: Kind>(cluster: &Cluster, wrap: fn(K) -> Source) -> Result<Vec<Source>, Error> {
        Ok(generated::present(list_if_allowed(cluster).await?, wrap))
    }
    let kinds = tokio::try_join!(
        all(cluster, Source::Kubelet),
        all(cluster, Source::Runtime),
        all(cluster, Source::DigestMirrors),
        all(cluster, Source::TagMirrors),
        all(cluster, Source::ContentPolicy),
    )?;
    Ok(<[_; 5]>::from(kinds).concat())
}

pub fn rows(sources: &[Source], nodes: &[Arc<Node>]) -> Vec<SettingsRow> {
    let row = |source: &Source| SettingsRow {
        kind: source.kind(),
        name: source.name().to_owned(),
        verdict: generated::assess(source, nodes.iter().map(Arc::as_ref)).into(),
    };
    sources.iter().map(row).collect()
}
