//! Installs drover's CRDs, and leaves another's alone.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::api::{Patch, PatchParams};
use kube::{CustomResourceExt, ResourceExt};

use crate::{Cluster, Error, Step};

const OWNER_LABEL: &str = "app.kubernetes.io/managed-by";
const OWNER: &str = "drover";

/// The API server takes some milliseconds to serve a new kind.
const POLL: Duration = Duration::from_millis(20);

/// How often a controller asks whether a CRD that it lacks has been installed.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// Whose a subsystem's CRDs are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// All are installed, by drover.
    Ours,
    /// This one is not installed, and none is another's.
    Missing(String),
    /// This one was installed by something else, whose controllers drover must not fight.
    Foreign(String),
}

/// Looks up who owns these CRDs in the cluster.
pub async fn ownership(cluster: &Cluster, crds: &[Crd]) -> Result<Ownership, Error> {
    let mut ownership = Ownership::Ours;
    for name in crds.iter().map(Crd::name_any) {
        match cluster.all::<Crd>().get_metadata_opt(&name).await.step(|| format!("read the CRD {name}"))? {
            Some(found) if found.labels().get(OWNER_LABEL).is_some_and(|owner| owner == OWNER) => {}
            Some(_) => return Ok(Ownership::Foreign(name)),
            None => ownership = Ownership::Missing(name),
        }
    }
    Ok(ownership)
}

/// Installs or upgrades CRDs, and waits until they are served. Check [`ownership`] first.
pub async fn install(cluster: &Cluster, crds: &[Crd]) -> Result<(), Error> {
    let api = cluster.all::<Crd>();
    let install_one = async |mut crd: Crd| {
        let name = crd.name_any();
        crd.labels_mut().insert(OWNER_LABEL.to_owned(), OWNER.to_owned());
        let mut crd = api.patch(&name, &PatchParams::apply(OWNER).force(), &Patch::Apply(crd)).await?;
        while !is_established(&crd) {
            tokio::time::sleep(POLL).await;
            crd = api.get(&name).await?;
        }
        Ok(())
    };
    let installs = crds.iter().map(async |crd| {
        install_one(crd.clone()).await.step(|| format!("install the CRD {}", crd.name_any()))
    });
    futures::future::try_join_all(installs).await.map(drop)
}

/// Those of these CRDs that are not another's.
pub async fn unclaimed(cluster: &Cluster, crds: Vec<Crd>) -> Result<Vec<Crd>, Error> {
    let mut free = Vec::new();
    for crd in crds {
        match ownership(cluster, std::slice::from_ref(&crd)).await? {
            Ownership::Foreign(name) => tracing::warn!("the CRD {name} is another's, so it is left alone"),
            _ => free.push(crd),
        }
    }
    Ok(free)
}

/// Waits until drover has installed a kind. In a cluster of an earlier release, that may be never.
pub async fn served<K: CustomResourceExt>(cluster: &Cluster) {
    let (crd, mut said) = ([K::crd()], String::new());
    loop {
        let complaint = match ownership(cluster, &crd).await {
            Ok(Ownership::Ours) => return,
            Ok(Ownership::Missing(name)) => {
                format!("the CRD {name} is missing; run `drover install --crds-only`")
            }
            Ok(Ownership::Foreign(name)) => {
                format!("the CRD {name} is another's, so its objects are left alone")
            }
            Err(error) => error.to_string(),
        };
        if complaint != said {
            tracing::warn!("{complaint}");
            said = complaint;
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

fn is_established(crd: &Crd) -> bool {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}
