//! Machines on Compute Engine.
//!
//! An instance has its machine's name, which is unique in a zone, so there can be no second one. What a call needs
//! to know of earlier calls, it reads from the cloud's own list of operations.

mod balancers;
mod capacity;
mod compute;
mod credentials;
mod disks;
mod instance;
mod operations;
mod place;
mod refusal;
mod request;
mod spec;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_machines::{Capacity, Instance, Marked, Provider, ProviderError};
use drover_manifest::printable;
use kube::ResourceExt;
use reqwest::Method;

use self::compute::{Compute, Path};
use self::credentials::{Credentials, Tokens};
use self::instance::{Occupant, Vm};
use self::operations::{Change, History};
use self::place::Place;
use self::spec::Spec;
pub(crate) use self::validation::validate;
use crate::context::CLUSTER_MARK;
use crate::{Context, Service};

/// The kind of its `providerSpec.value`.
pub const KIND: &str = "GCPMachineProviderSpec";

/// An accepted insert is listed at once, so this has only to outlast a request that is still on its way.
const LAG: Duration = Duration::from_secs(90);

struct Gcp {
    context: Arc<Context>,
    tokens: Tokens,
}

pub(crate) fn provider(context: Arc<Context>) -> Arc<dyn Provider> {
    Arc::new(Gcp { context, tokens: Tokens::default() })
}

impl Gcp {
    async fn connect(&self, machine: &Machine) -> Result<Compute<'_>, ProviderError> {
        let secret = self.context.secret(machine, place::credentials_secret(machine)).await?;
        Ok(Compute::new(&self.context, &self.tokens, Credentials::read(&secret)?))
    }

    /// `None` for a machine that is too faulty to have had anything made for it.
    async fn locate(&self, machine: &Machine) -> Result<Option<(Compute<'_>, Place)>, ProviderError> {
        let located = async {
            let compute = self.connect(machine).await?;
            let place = Place::of(machine, compute.project())?;
            Ok((compute, place))
        };
        match located.await {
            Ok(located) => Ok(Some(located)),
            Err(_) if place::recorded_id(machine).is_none() && require_valid(machine).is_err() => Ok(None),
            Err(ProviderError::Invalid(words)) => Err(ProviderError::Unavailable(words)),
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl Provider for Gcp {
    fn kind(&self) -> &str {
        KIND
    }

    fn declines(&self, _machine: &Machine) -> Option<String> {
        self.context.out_of_reach(&[Service::Gcp, Service::GcpLogin])
    }

    fn lag(&self) -> Duration {
        self.context.settings.lag.unwrap_or(LAG)
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError> {
        let Some((compute, place)) = self.locate(machine).await? else { return Ok(None) };
        Ok(Occupant::of(&compute, &place).await?.own().map(|vm| vm.describe(&place)))
    }

    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        require_valid(machine)?;
        let spec: Spec = crate::spec::of(machine)?;
        let compute = self.connect(machine).await?;
        let place = Place::of(machine, compute.project())?;

        // Operations are read first: one that ends between the two reads has then left its instance.
        let history = History::of(&compute, &place, &place.instance()).await?;
        let insert = history.next(Change::Insert, format!("creating the instance {}", place.name))?;
        let vm = match Occupant::of(&compute, &place).await? {
            Occupant::Own(vm) => vm,
            Occupant::Foreign => {
                return Err(ProviderError::Unavailable(format!(
                    "the name {} is taken in {} by an instance that is not this machine's",
                    place.name, place.zone
                )));
            }
            Occupant::Nobody | Occupant::Nowhere => {
                insert.require_hope()?;
                let body = request::for_machine(&self.context, machine, &spec, &place).await?;
                return Err(insert.send(Method::POST, &place.zonal(&["instances"]), Some(&body)).await);
            }
        };
        if vm.is_stopped() && insert.follows_passing_failure() && !place.is_recorded {
            // It holds the name that the next attempt needs, and OpenShift's credentials may not start it.
            let what = format!("deleting the instance {}, which failed to start", place.name);
            match history.next(Change::Delete, what)?.send(Method::DELETE, &place.instance(), None).await {
                ProviderError::Pending(_) => {}
                error => return Err(error),
            }
        }
        if !vm.is_running() {
            insert.require_no_failure()?;
        }
        if vm.is_starting() {
            return Err(ProviderError::Pending(format!("the instance {} is {}", place.name, vm.status)));
        }
        balancers::join(&compute, &place, machine, &spec.target_pools).await?;
        Ok(vm.describe(&place))
    }

    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError> {
        let Some((compute, place)) = self.locate(machine).await? else { return Ok(()) };
        let history = History::of(&compute, &place, &place.instance()).await?;
        if history.is_running(Change::Insert) {
            return Err(ProviderError::Pending(format!("the instance {} is still being made", place.name)));
        }
        let delete = history.next(Change::Delete, format!("deleting the instance {}", place.name))?;
        match Occupant::of(&compute, &place).await? {
            Occupant::Own(vm) if vm.deletion_protection => Err(ProviderError::Unavailable(format!(
                "the instance {0} has deletion protection; to lift it, run `gcloud compute instances update {0} \
                 --project {1} --zone {2} --no-deletion-protection`",
                place.name, place.project, place.zone
            ))),
            Occupant::Own(vm) => {
                balancers::leave_pools(&compute, &place, machine, vm.target_pools()).await?;
                balancers::leave_group(&compute, &place, machine).await?;
                Err(delete.send(Method::DELETE, &place.instance(), None).await)
            }
            Occupant::Nobody => {
                balancers::leave_pools(&compute, &place, machine, Vec::new()).await?;
                disks::delete_stranded(&compute, &place, machine).await
            }
            Occupant::Foreign => disks::delete_stranded(&compute, &place, machine).await,
            Occupant::Nowhere => Ok(()),
        }
    }

    async fn leftovers(&self, machine: &Machine) -> Result<Vec<String>, ProviderError> {
        let Some((compute, place)) = self.locate(machine).await? else { return Ok(Vec::new()) };
        let history = History::of(&compute, &place, &place.instance()).await?;
        let mut left: Vec<_> = history.running().map(|name| format!("the operation {name}")).collect();
        match Occupant::of(&compute, &place).await? {
            // An insert may have ended since `find` looked.
            Occupant::Own(_) => left.push(format!("the instance {}", place.name)),
            Occupant::Nobody => {
                let pools = balancers::pools_joined(&compute, &place, machine).await?;
                left.extend(pools.iter().map(|pool| format!("the entry in the target pool {pool}")));
            }
            Occupant::Foreign => {}
            Occupant::Nowhere => return Ok(left),
        }
        let disks = disks::stranded(&compute, &place, machine).await?;
        left.extend(disks.iter().map(|disk| format!("the disk {disk}")));
        Ok(left)
    }

    fn scope(&self, like: &Machine) -> Option<String> {
        let project = match place::named_project(like) {
            Some(project) if !place::is_project(project) => return None,
            Some(project) => format!("the GCP project {project}"),
            None => "the GCP project".to_owned(),
        };
        let secret = printable(place::credentials_secret(like));
        Some(format!("{project} of the Secret {}/{secret}", like.namespace().unwrap_or_default()))
    }

    async fn survey(&self, like: &Machine) -> Result<Vec<Marked>, ProviderError> {
        let compute = self.connect(like).await?;
        let project = place::project(like, compute.project())?;
        let cluster = self.context.cluster_id().await?;
        let path = Path::of(&["projects", project, "aggregated", "instances"]);
        let mark = format!("labels.{CLUSTER_MARK}");
        let vms: Vec<Vm> =
            compute.list(&path, (&mark, &cluster)).await.map_err(|why| why.passing("listing instances"))?;
        Ok(vms.iter().filter_map(|vm| vm.marked(project, &cluster)).collect())
    }

    async fn capacity(&self, like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        crate::spec::require_valid(like, validate)?;
        let spec: Spec = crate::spec::of(like)?;
        let compute = self.connect(like).await?;
        capacity::of(&compute, place::project(like, compute.project())?, &spec).await.map(Some)
    }
}

/// Fails a machine whose spec, name or labels can never give an instance.
fn require_valid(machine: &Machine) -> Result<(), ProviderError> {
    crate::spec::require_valid(machine, validate)?;
    place::instance_name(machine)?;
    place::cluster_name(machine).map(drop)
}
