//! An instance's place in target pools, and in the load balancer of the control plane.
//!
//! Each step reads its operations before its resource, so that one which ends in between is not asked for again.

use std::collections::BTreeSet;

use drover_api::machine::Machine;
use drover_machines::ProviderError;
use kube::ResourceExt;
use reqwest::Method;
use serde_json::{Value, json};

use super::compute::{Compute, Path, entries};
use super::operations::{Change, History};
use super::place::{Place, cluster_name, is_name, spec_of};

const ROLE_LABEL: &str = "machine.openshift.io/cluster-api-machine-role";

/// What the installer makes for the control plane, by its names.
struct ControlPlane {
    group_name: String,
    group: Path,
    service: Path,
}

impl ControlPlane {
    fn of(place: &Place, machine: &Machine) -> Option<Self> {
        machine.labels().get(ROLE_LABEL).filter(|role| *role == "master")?;
        let cluster = cluster_name(machine).ok()?;
        let group_name = format!("{cluster}-master-{}", place.zone);
        Some(Self {
            group: place.zonal(&["instanceGroups", &group_name]),
            service: place.regional(&["backendServices", &format!("{cluster}-api-internal")]),
            group_name,
        })
    }
}

pub(super) async fn join(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
    pools: &[String],
) -> Result<(), ProviderError> {
    for name in pools {
        let pool = place.regional(&["targetPools", name]);
        let history = History::of(compute, place, &pool).await?;
        let attempt = history.next(Change::Join, format!("joining the target pool {name}"))?;
        if !is_in_pool(compute, place, &pool).await? {
            return Err(attempt
                .send(Method::POST, &pool.join(&["addInstance"]), Some(&members(place)))
                .await);
        }
    }
    match ControlPlane::of(place, machine) {
        Some(control_plane) => join_control_plane(compute, place, &control_plane).await,
        None => Ok(()),
    }
}

async fn join_control_plane(
    compute: &Compute<'_>,
    place: &Place,
    ControlPlane { group_name, group, service }: &ControlPlane,
) -> Result<(), ProviderError> {
    let history = History::of(compute, place, group).await?;
    let make = history.next(Change::MakeGroup, format!("creating the instance group {group_name}"))?;
    let join = history.next(Change::Join, format!("joining the instance group {group_name}"))?;
    let history = History::of(compute, place, service).await?;
    let serve = history.next(Change::Join, format!("adding {group_name} to the API's load balancer"))?;

    match (is_in_group(compute, place, group).await?, read(compute, service).await?) {
        (None, Some(_)) => {
            let body = json!({"name": group_name, "description": "Control-plane machines, kept by drover"});
            Err(make.send(Method::POST, &place.zonal(&["instanceGroups"]), Some(&body)).await)
        }
        (Some(false), _) => {
            Err(join.send(Method::POST, &group.join(&["addInstances"]), Some(&members(place))).await)
        }
        (Some(true), Some(found)) => {
            let mut backends = entries(&found["backends"]).to_vec();
            if backends.iter().any(|backend| group.is(&backend["group"])) {
                return Ok(());
            }
            backends.push(json!({"group": group.link(), "balancingMode": "CONNECTION"}));
            // The patch replaces the whole list, so the fingerprint guards another's change to it.
            let body = json!({"backends": backends, "fingerprint": found["fingerprint"]});
            Err(serve.send(Method::PATCH, service, Some(&body)).await)
        }
        // A cluster that OpenShift's installer did not make has no such load balancer.
        (None | Some(true), None) => Ok(()),
    }
}

/// A pool goes on listing an instance that has been deleted. `recorded` are those that the instance itself names.
pub(super) async fn leave_pools(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
    recorded: Vec<&str>,
) -> Result<(), ProviderError> {
    for name in pool_names(machine, recorded) {
        let pool = place.regional(&["targetPools", name]);
        let history = History::of(compute, place, &pool).await?;
        let attempt = history.next(Change::Leave, format!("leaving the target pool {name}"))?;
        if is_in_pool(compute, place, &pool).await? {
            return Err(attempt
                .send(Method::POST, &pool.join(&["removeInstance"]), Some(&members(place)))
                .await);
        }
    }
    Ok(())
}

/// Deletion would take the instance out of its group too, but without letting connections drain.
pub(super) async fn leave_group(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
) -> Result<(), ProviderError> {
    let Some(ControlPlane { group_name, group, .. }) = ControlPlane::of(place, machine) else {
        return Ok(());
    };
    let history = History::of(compute, place, &group).await?;
    let attempt = history.next(Change::Leave, format!("leaving the instance group {group_name}"))?;
    if is_in_group(compute, place, &group).await? == Some(true) {
        return Err(attempt
            .send(Method::POST, &group.join(&["removeInstances"]), Some(&members(place)))
            .await);
    }
    Ok(())
}

pub(super) async fn pools_joined(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
) -> Result<Vec<String>, ProviderError> {
    let mut joined = Vec::new();
    for name in pool_names(machine, Vec::new()) {
        if is_in_pool(compute, place, &place.regional(&["targetPools", name])).await? {
            joined.push(name.to_owned());
        }
    }
    Ok(joined)
}

fn pool_names<'a>(machine: &'a Machine, recorded: Vec<&'a str>) -> BTreeSet<&'a str> {
    let named = entries(&spec_of(machine)["targetPools"]).iter().filter_map(Value::as_str);
    named.chain(recorded).filter(|name| is_name(name)).collect()
}

async fn is_in_pool(compute: &Compute<'_>, place: &Place, pool: &Path) -> Result<bool, ProviderError> {
    let pool = read(compute, pool).await?.unwrap_or_default();
    Ok(entries(&pool["instances"]).iter().any(|link| place.instance().is(link)))
}

/// `None` if there is no such group.
async fn is_in_group(
    compute: &Compute<'_>,
    place: &Place,
    group: &Path,
) -> Result<Option<bool>, ProviderError> {
    let (path, all) = (group.join(&["listInstances"]), json!({"instanceState": "ALL"}));
    match compute.pages::<Value>(Method::POST, &path, &[], Some(&all)).await {
        Ok(members) => Ok(Some(members.iter().any(|member| place.instance().is(&member["instance"])))),
        Err(refusal) if refusal.is_not_found() => Ok(None),
        Err(refusal) => Err(refusal.passing(&format!("listing the members of {group}"))),
    }
}

async fn read(compute: &Compute<'_>, path: &Path) -> Result<Option<Value>, ProviderError> {
    compute.get(path).await.map_err(|refusal| refusal.passing(&format!("reading {path}")))
}

fn members(place: &Place) -> Value {
    json!({"instances": [{"instance": place.instance().link()}]})
}
