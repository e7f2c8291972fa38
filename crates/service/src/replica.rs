//! One controller process, from its start to its end.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use drover_kubernetes::Cluster;
use drover_kubernetes::fence::FENCE;
use drover_listener::Site;
use tokio::net::TcpListener;
use tokio::task::{JoinError, JoinSet};

use crate::Error;
use crate::election::{Candidate, Election};
use crate::metrics::Metrics;
use crate::probes::Probes;

/// What probes and metrics say of this process.
#[derive(Default)]
pub(crate) struct Standing {
    pub is_ready: AtomicBool,
    /// Whether its controllers run, by election or for want of one.
    pub is_active: AtomicBool,
}

/// This process, among others that may stand for the same Lease.
pub struct Replica {
    election: Option<Election>,
    standing: Arc<Standing>,
    candidate: OnceLock<Candidate>,
}

impl Replica {
    /// With no election, it is its own leader.
    pub fn new(election: Option<Election>) -> Self {
        Self { election, standing: Arc::default(), candidate: OnceLock::new() }
    }

    /// Answers `/healthz` and `/readyz` from now on.
    pub async fn serve_probes(&self, address: SocketAddr) -> Result<(), Error> {
        listen(address, Probes(self.standing.clone())).await
    }

    /// Answers `/metrics` from now on, with the certificate in `tls`, or else one of its own.
    pub async fn serve_metrics(
        &self,
        cluster: &Cluster,
        address: SocketAddr,
        tls: Option<PathBuf>,
    ) -> Result<(), Error> {
        let lease = self.election.as_ref().map(|election| election.name.clone());
        listen(address, Metrics::new(cluster, self.standing.clone(), lease, tls)?).await
    }

    /// With an election, waits until the API server answers. After a reboot a pod starts before the server or the
    /// proxy that leads to it, and ending would only earn it the kubelet's back-off.
    pub async fn reach(&self, cluster: &Cluster) {
        if let Some(candidate) = self.candidate(cluster) {
            candidate.reach().await;
        }
    }

    fn candidate(&self, cluster: &Cluster) -> Option<&Candidate> {
        let election = self.election.as_ref()?;
        Some(self.candidate.get_or_init(|| Candidate::new(cluster, election.clone())))
    }

    /// Reports ready, waits to be elected, and then runs `controllers` for as long as it leads.
    pub async fn lead<T>(&self, cluster: &Cluster, controllers: impl Future<Output = T>) -> Result<T, Error> {
        self.standing.is_ready.store(true, Ordering::Relaxed);
        let controllers = FENCE.guard(async {
            self.standing.is_active.store(true, Ordering::Relaxed);
            controllers.await
        });
        let Some(candidate) = self.candidate(cluster) else { return Ok(controllers.await) };
        candidate.win().await?;
        tokio::select! {
            biased;
            lost = candidate.hold() => Err(lost),
            outcome = controllers => Ok(outcome),
        }
    }

    /// Stops whatever is left of the controllers, and then gives the Lease back if it is still this replica's.
    pub async fn retire(self) {
        self.standing.is_ready.store(false, Ordering::Relaxed);
        let was_active = self.standing.is_active.swap(false, Ordering::Relaxed);
        if let Some(candidate) = self.candidate.get() {
            candidate.resign(was_active).await;
        }
    }
}

async fn listen<S: Site>(address: SocketAddr, site: S) -> Result<(), Error> {
    let failed = |cause| Error::Listen(S::NAME, address, cause);
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!("serving {} on {}", S::NAME, listener.local_addr().map_err(failed)?);
    tokio::spawn(drover_listener::serve(listener, Arc::new(site)));
    Ok(())
}

/// The controllers' tasks. None takes a step after its process's term as leader, and all end when this is dropped.
#[derive(Default)]
pub struct Controllers(JoinSet<()>);

impl Controllers {
    /// Starts one.
    pub fn spawn(&mut self, controller: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(FENCE.guard(controller));
    }

    /// Waits for any to end.
    pub async fn join_next(&mut self) -> Option<Result<(), JoinError>> {
        self.0.join_next().await
    }
}
