//! What the installer keeps in Secrets. Each belongs to the object that it is named after, and goes with it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use drover_api::site::{Agent, AgentClusterInstall, InfraEnv};
use drover_boot_media::HostImage;
use drover_host_protocol::{ClusterPlan, Task};
use drover_kubernetes::{Cache, Cluster, Error, Key, Kind, Step, holds};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const VERSION: u64 = 1;
const LABEL: &str = "drover.dev/installer";
const KEY: &str = "record.json";

/// Something that is kept in a Secret.
pub(crate) trait Record: Serialize + DeserializeOwned {
    type Owner: Kind;

    /// The end of the Secret's name, and its label's value.
    const NAME: &str;

    fn key(owner: &Key) -> Key {
        Key { namespace: owner.namespace.clone(), name: format!("{}-{}", owner.name, Self::NAME) }
    }

    /// The error never quotes the Secret.
    fn from_secret(secret: &Secret) -> Result<Self, String> {
        let name = secret.name_any();
        let bytes = secret.data.as_ref().and_then(|data| data.get(KEY)).filter(|_| is_ours(secret));
        let bytes =
            bytes.ok_or_else(|| format!("the Secret {name} is in the way: drover did not make it"))?;
        let unreadable = |_| format!("the Secret {name} cannot be read");
        let value: Value = serde_json::from_slice(&bytes.0).map_err(unreadable)?;
        match value["version"].as_u64() {
            Some(VERSION) => serde_json::from_value(value).map_err(unreadable),
            _ => Err(format!("the Secret {name} was written by a newer drover")),
        }
    }

    fn to_secret(&self, owner: &Self::Owner) -> Secret {
        let (key, mut value) = (Self::key(&Key::of(owner)), json!(self));
        value["version"] = VERSION.into();
        let metadata = ObjectMeta {
            name: Some(key.name),
            namespace: Some(key.namespace),
            labels: Some([(LABEL.to_owned(), Self::NAME.to_owned())].into()),
            owner_references: Some(owner.owner_ref(&()).into_iter().collect()),
            ..ObjectMeta::default()
        };
        let data = [(KEY.to_owned(), ByteString(value.to_string().into_bytes()))];
        Secret { metadata, data: Some(data.into()), ..Secret::default() }
    }
}

/// All that is needed to serve one InfraEnv.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Discovery {
    /// What its hosts present.
    pub token: String,
    /// What the ISO's URL has in its place, since BMCs send no header.
    pub download_key: String,
    /// The `releaseImage` that `image` was found under. A tag that moves does not move a site.
    pub source: String,
    pub image: HostImage,
    pub pull_secret: String,
    pub ignition: String,
}

impl Record for Discovery {
    type Owner = InfraEnv;
    const NAME: &str = "discovery";
}

impl Discovery {
    /// It changes with the ISO's bytes, so that no BMC reads parts of two.
    pub fn file_name(&self) -> String {
        format!("{}.iso", holds::digest([&*self.image.release.iso.digest, &*self.ignition]))
    }
}

/// What is fixed when a cluster's installation starts. It is removed once the cluster is installed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Installation {
    /// A UUID, which becomes the cluster's.
    pub id: String,
    pub source: String,
    pub image: HostImage,
    pub plan: ClusterPlan,
    /// The control plane first. The very first starts the cluster.
    pub members: Vec<Member>,
    pub keys: BTreeMap<String, String>,
    pub admin_kubeconfig: String,
}

impl Record for Installation {
    type Owner = AgentClusterInstall;
    const NAME: &str = "installation";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub agent: String,
    pub is_control_plane: bool,
    pub hostname: String,
    pub addresses: Vec<IpAddr>,
}

/// A host's last order. Its Agent's status says whether it is still open.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instruction {
    pub id: String,
    /// The system that it is for, as a report names it.
    pub installation: String,
    pub task: Task,
}

impl Record for Instruction {
    type Owner = Agent;
    const NAME: &str = "order";
}

pub(crate) fn is_ours(secret: &impl Resource) -> bool {
    secret.labels().contains_key(LABEL)
}

pub(crate) fn watch_discoveries(cluster: &Cluster) -> Arc<Cache<Secret>> {
    Cache::watching(cluster.all(), &format!("{LABEL}={}", Discovery::NAME))
}

/// A Secret as the API server has it now.
pub(crate) async fn read(cluster: &Cluster, key: &Key) -> Result<Option<Secret>, Error> {
    let api = Api::<Secret>::namespaced(cluster.client(), &key.namespace);
    api.get_opt(&key.name).await.step(|| format!("read the Secret {key}"))
}

/// Makes the Secret, or replaces `old`. It gives false if the name has been taken meanwhile.
pub(crate) async fn write(cluster: &Cluster, old: Option<&Secret>, new: &Secret) -> Result<bool, Error> {
    let Some(old) = old else { return Ok(cluster.create(new).await?.is_some()) };
    let patch = json!({"metadata": {"ownerReferences": new.metadata.owner_references}, "data": new.data});
    cluster.update(old, patch).await.map(|_| true)
}
