//! Joins the cloud providers to the cluster that holds their Secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_clouds::{Endpoint, Hub, Settings};
use drover_kubernetes::{Cluster, Error, Step};
use drover_machines::{Provider, ProviderError};
use drover_manifest::is_subdomain;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, ResourceExt};
use tokio::sync::OnceCell;

#[derive(clap::Args)]
#[command(next_help_heading = "Clouds")]
pub struct Clouds {
    /// Call a service at this address: ec2, elb, sts, azure, azure-login, gcp or gcp-login; may be repeated
    #[arg(long, value_name = "SERVICE=URL")]
    cloud_endpoint: Vec<Endpoint>,
    /// The one file from which credentials may take a token for workload identity
    #[arg(long, value_name = "FILE")]
    cloud_token_file: Option<PathBuf>,
    /// How long a cloud may take to show a new instance [default: each provider's own]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    cloud_lag: Option<u32>,
}

impl Clouds {
    pub fn providers(&self, cluster: &Cluster, is_confined: bool) -> Vec<Arc<dyn Provider>> {
        let settings = Settings {
            endpoints: self.cloud_endpoint.clone(),
            is_confined,
            token_file: self.cloud_token_file.clone(),
            lag: self.cloud_lag.map(|seconds| Duration::from_secs(seconds.into())),
        };
        drover_clouds::providers(Arc::new(Home { cluster: cluster.clone(), id: OnceCell::new() }), settings)
    }
}

struct Home {
    cluster: Cluster,
    id: OnceCell<String>,
}

#[async_trait]
impl Hub for Home {
    async fn secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<BTreeMap<String, Vec<u8>>>, ProviderError> {
        if !is_subdomain(name) {
            return Ok(None);
        }
        let found = Api::<Secret>::namespaced(self.cluster.client(), namespace).get_opt(name).await;
        let found = found.step(|| format!("read the Secret {namespace}/{name}")).map_err(unavailable)?;
        Ok(found.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }

    /// That namespace lasts as long as the cluster.
    async fn id(&self) -> Result<String, ProviderError> {
        let read = async || {
            let found = self.cluster.all::<Namespace>().get_metadata("kube-system").await;
            found
                .step(|| "read the namespace kube-system".into())
                .map(|found| found.uid().unwrap_or_default())
        };
        self.id.get_or_try_init(read).await.cloned().map_err(unavailable)
    }
}

fn unavailable(error: Error) -> ProviderError {
    ProviderError::Unavailable(error.to_string())
}
