//! What the hub knows of a cluster already, and the Secrets that it needs.

use anyhow::ensure;
use drover_api::site::{ClusterDeployment, ManagedCluster};
use drover_kubernetes::conditions::holding;
use drover_kubernetes::spoke::{self, Credential};
use drover_kubernetes::{Cluster, Error, Step};
use drover_sites::clusters::{AUTO_IMPORT_SECRET, AVAILABLE, IDENTITY_CLAIM};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

pub struct Hub {
    pub cluster: Cluster,
    /// The hub's own ID.
    pub id: String,
    /// The IDs that it has on record for the cluster.
    pub known: Vec<String>,
    /// The `clusterMetadata` of the cluster's installed ClusterDeployment, which can no longer change.
    pub record: Option<Value>,
    name: String,
    is_imported: bool,
}

#[derive(Serialize)]
pub struct Write {
    pub action: &'static str,
    pub object: String,
    #[serde(skip)]
    request: Request,
}

enum Request {
    Namespace,
    Create(Box<Secret>),
    Update(Box<Secret>, Value),
}

impl Hub {
    pub async fn read(cluster: Cluster, name: &str) -> anyhow::Result<Self> {
        let deployments = Api::<ClusterDeployment>::namespaced(cluster.client(), name);
        let deployments = deployments.list(&ListParams::default()).await;
        let is_unserved = matches!(&deployments, Err(kube::Error::Api(status)) if status.code == 404);
        ensure!(
            !is_unserved,
            "the hub has no ClusterDeployments among its kinds; run `drover install --crds-only`"
        );
        let mut deployments = deployments.step(|| "list the hub's ClusterDeployments".into())?.into_iter();
        let installed = deployments.find(|each| each.name_any() == name && each.spec.installed);
        let record = installed.and_then(|deployment| deployment.spec.cluster_metadata);
        let managed = cluster.all::<ManagedCluster>().get_opt(name).await;
        let managed = managed.step(|| format!("read managedcluster/{name}"))?;
        let status = managed.and_then(|managed| managed.status).unwrap_or_default();
        let home = cluster.all::<Namespace>().get_metadata("kube-system").await;
        let claims = status.cluster_claims.iter().filter(|claim| claim.name == IDENTITY_CLAIM);
        let known = claims.map(|claim| &claim.value).chain(record.iter().map(|record| &record.cluster_id));
        Ok(Self {
            id: home.step(|| "ask the hub for its ID".into())?.uid().unwrap_or_default(),
            known: known.filter(|id| !id.is_empty()).cloned().collect(),
            record: record.map(|record| json!(record)),
            name: name.to_owned(),
            is_imported: holding(&status.conditions, AVAILABLE).is_some(),
            cluster,
        })
    }

    /// Another name under which it has imported this cluster, or is about to.
    pub async fn other_name(&self, facts: &super::identity::Facts) -> Result<Option<String>, Error> {
        let all = self.cluster.all::<ManagedCluster>().list(&ListParams::default()).await;
        let is_it = |each: &ManagedCluster| {
            let claims = each.status.iter().flat_map(|status| &status.cluster_claims);
            let claim = |name: &str| Some(claims.clone().find(|claim| claim.name == name)?.value.as_str());
            each.name_any() != self.name && facts.has_claims(claim)
        };
        if let Some(found) = all.step(|| "list the hub's ManagedClusters".into())?.into_iter().find(is_it) {
            return Ok(Some(found.name_any()));
        }
        let offers = ListParams::default().fields(&format!("metadata.name={AUTO_IMPORT_SECRET}"));
        let offers = self.cluster.all::<Secret>().list(&offers).await;
        let offers = offers.step(|| "list the hub's pending imports".into())?;
        let leads_there =
            |secret: &&Secret| Credential::of(secret).is_ok_and(|it| it.server() == facts.server);
        Ok(offers
            .iter()
            .filter(leads_there)
            .filter_map(ResourceExt::namespace)
            .find(|name| *name != self.name))
    }

    /// What the hub lacks. A cluster that is imported needs no second import.
    pub async fn writes(&self, admin_secret: &str, credential: &Credential) -> Result<Vec<Write>, Error> {
        let (namespace, mut writes) = (&self.name, Vec::new());
        let found = self.cluster.all::<Namespace>().get_metadata_opt(namespace).await;
        if found.step(|| format!("read namespace/{namespace}"))?.is_none() {
            writes.push(Write {
                action: "create",
                object: format!("Namespace {namespace}"),
                request: Request::Namespace,
            });
        }
        let kubeconfig = ByteString(credential.to_kubeconfig().to_string().into());
        let names = [admin_secret, if self.is_imported { "" } else { AUTO_IMPORT_SECRET }];
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            let object = format!("Secret {namespace}/{name}");
            let found = Api::<Secret>::namespaced(self.cluster.client(), namespace).get_opt(name).await;
            let is_same = |secret| {
                Credential::of(secret).is_ok_and(|it| it.to_kubeconfig() == credential.to_kubeconfig())
            };
            let (action, request) = match &found.step(|| format!("read the {object}"))? {
                Some(secret) if is_same(secret) => continue,
                Some(secret) => (
                    "change",
                    Request::Update(secret.clone().into(), json!({"data": {spoke::KEY: kubeconfig}})),
                ),
                None => {
                    let metadata = ObjectMeta { namespace: Some(namespace.clone()), ..named(name) };
                    let data = Some([(spoke::KEY.to_owned(), kubeconfig.clone())].into());
                    ("create", Request::Create(Secret { metadata, data, ..Secret::default() }.into()))
                }
            };
            writes.push(Write { action, object, request });
        }
        Ok(writes)
    }

    pub async fn carry_out(&self, writes: &[Write]) -> Result<(), Error> {
        for write in writes {
            match &write.request {
                Request::Namespace => {
                    drop(
                        self.cluster
                            .create(&Namespace { metadata: named(&self.name), ..Namespace::default() })
                            .await?,
                    );
                }
                Request::Create(secret) => drop(self.cluster.create(&**secret).await?),
                Request::Update(secret, patch) => drop(self.cluster.update(&**secret, patch.clone()).await?),
            }
        }
        Ok(())
    }
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }
}
