//! Leader election by a Lease.
//!
//! A term runs from just before the request that renewed it, for the renew deadline, on the leader's own clocks. A
//! standby waits for the Lease's whole duration from when it saw that renewal, on its own. So terms never overlap,
//! whatever the network does, and no two machines' clocks are compared.

mod decide;

use std::time::{Duration, Instant};

use drover_kubernetes::fence::{Exempt, FENCE, Moment};
use drover_kubernetes::{Cluster, Step};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use self::decide::{Observer, claimed, holder};
use crate::Error;

/// After a failed renewal.
const SOON: Duration = Duration::from_millis(500);

/// Lets requests that were on their way land, before a successor reads the cluster.
const SETTLING: Duration = Duration::from_secs(1);

/// A Lease that cannot be given back only expires, so it is not worth a long wait.
const TIME_TO_RELEASE: Duration = Duration::from_secs(5);

/// Which Lease, and at what pace.
#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease's namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its times.
    pub timing: Timing,
}

/// Times that keep two terms apart.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    lease_seconds: u16,
    renew_deadline: Duration,
    retry_period: Duration,
}

impl Timing {
    /// From seconds: how long a standby waits, how long a leader goes on unrenewed, and how often each asks.
    pub fn new(lease: u16, renew_deadline: u16, retry_period: u16) -> Result<Self, Error> {
        if retry_period == 0 || renew_deadline / 2 < retry_period || lease <= renew_deadline {
            return Err(Error::Timing);
        }
        let [renew_deadline, retry_period] =
            [renew_deadline, retry_period].map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self { lease_seconds: lease, renew_deadline, retry_period })
    }
}

pub(crate) struct Candidate {
    client: Client,
    api: Api<Lease>,
    election: Election,
    /// Unlike that of any other process, even an earlier one in the same pod.
    identity: String,
    /// The Lease as the last claim left it, which spares a renewal the reading.
    written: Mutex<Option<Lease>>,
}

/// What came of one look at the Lease.
enum Round {
    Won,
    HeldBy(String),
}

type Attempt<T> = Result<T, drover_kubernetes::Error>;

impl Candidate {
    pub fn new(cluster: &Cluster, election: Election) -> Self {
        let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
        let place = pod.or_else(|| std::fs::read_to_string("/proc/sys/kernel/hostname").ok());
        let identity = format!("{}_{:016x}", place.as_deref().map_or("drover", str::trim), fastrand::u64(..));
        let api = Api::namespaced(cluster.client(), &election.namespace);
        Self { client: cluster.client(), api, election, identity, written: Mutex::default() }
    }

    fn lease(&self) -> String {
        format!("{}/{}", self.election.namespace, self.election.name)
    }

    /// Waits until the API server answers. A refusal is an answer, which the next request will report.
    pub async fn reach(&self) {
        let Election { name, timing, .. } = &self.election;
        let mut last_said = String::new();
        loop {
            let look = within(timing.renew_deadline / 2, self.api.get_opt(name)).await;
            let Some(error) = look.step(|| "reach the API server".into()).err().filter(is_outage) else {
                return;
            };
            if std::mem::replace(&mut last_said, error.to_string()) != last_said {
                tracing::warn!("{error}; trying again");
            }
            sleep(timing.retry_period).await;
        }
    }

    /// Waits until it leads.
    pub async fn win(&self) -> Result<(), Error> {
        let (mut observer, mut last_said, mut has_stood) = (Observer::default(), String::new(), false);
        loop {
            let round = self.round(|lease| observer.is_free(lease, &self.identity, Instant::now())).await;
            match round {
                Ok(Round::Won) => break,
                Ok(Round::HeldBy(other)) => {
                    has_stood = true;
                    if std::mem::replace(&mut last_said, other.clone()) != other {
                        tracing::info!("standing by: the lease {} is held by {other}", self.lease());
                    }
                }
                // A replica that could never lead must not pass for a standby. Later, it may be a server starting.
                Err(error) if is_lasting(&error) && !has_stood => return Err(Error::Refused(error)),
                Err(error) if error.status().is_some_and(|status| status.code == 409) => {}
                Err(error) => {
                    if std::mem::replace(&mut last_said, error.to_string()) != last_said {
                        tracing::warn!("{error}");
                    }
                }
            }
            sleep(self.election.timing.retry_period).await;
        }
        tracing::info!("leading, as {} on the lease {}", self.identity, self.lease());
        Ok(())
    }

    /// Renews the Lease, and returns when the term is over, whatever a request is doing.
    pub async fn hold(&self) -> Error {
        let Timing { renew_deadline, retry_period, .. } = self.election.timing;
        let expired = async {
            // Timers stand still while the machine is suspended, so no wait is long.
            while !FENCE.remaining().is_zero() {
                sleep(FENCE.remaining().min(SOON)).await;
            }
            format!("it was not renewed within {} s", renew_deadline.as_secs())
        };
        let taken = async {
            let mut wait = retry_period;
            loop {
                sleep(wait).await;
                // One that has been deleted is still ours, since standbys wait for that too.
                match self.round(|lease| lease.is_none_or(|lease| holder(lease) == self.identity)).await {
                    Ok(Round::Won) => wait = retry_period,
                    Ok(Round::HeldBy(other)) => return format!("it is now held by {other}"),
                    Err(error) => {
                        if std::mem::replace(&mut wait, SOON) != SOON {
                            tracing::warn!("{error}");
                        }
                    }
                }
            }
        };
        let cause = tokio::select! {
            biased;
            cause = expired => cause,
            cause = taken => cause,
        };
        FENCE.shut();
        Error::Lost { lease: self.lease(), cause }
    }

    /// Reads the Lease, and claims it if it may. The write names the version that was read, so only one claim wins.
    async fn round(&self, may_claim: impl FnOnce(Option<&Lease>) -> bool) -> Attempt<Round> {
        let Election { name, timing, .. } = &self.election;
        let round = async {
            let written = self.written.lock().take();
            let found = if written.is_some() { written } else { self.api.get_opt(name).await? };
            if !may_claim(found.as_ref()) {
                let other = found.as_ref().map(holder).filter(|other| !other.is_empty());
                return Ok(Round::HeldBy(other.unwrap_or("nobody").to_owned()));
            }
            let (is_new, start) = (found.is_none(), Moment::now());
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            let lease = found.unwrap_or(Lease { metadata, spec: None });
            let lease = claimed(lease, &self.identity, timing.lease_seconds, Timestamp::now());
            let written = match is_new {
                true => self.api.create(&PostParams::default(), &lease).await?,
                false => self.api.replace(name, &PostParams::default(), &lease).await?,
            };
            *self.written.lock() = Some(written);
            FENCE.extend(start, timing.renew_deadline);
            Ok(Round::Won)
        };
        // A dead connection must leave time for another.
        within(timing.renew_deadline / 2, round).await.step(|| format!("claim the lease {}", self.lease()))
    }

    /// Ends the term. A standby looks too, since it may have been stopped in the middle of a claim that won.
    pub async fn resign(&self, was_leading: bool) {
        let is_lost = FENCE.remaining().is_zero();
        FENCE.shut();
        if is_lost {
            return;
        }
        if was_leading {
            sleep(SETTLING).await;
        }
        let released = within(TIME_TO_RELEASE, self.release()).await;
        match released.step(|| format!("release the lease {}", self.lease())) {
            Ok(true) => tracing::info!("released the lease {}", self.lease()),
            Err(error) if was_leading => tracing::warn!("{error}"),
            _ => {}
        }
    }

    async fn release(&self) -> kube::Result<bool> {
        let (route, name) = (Request::new(self.api.resource_url()), &self.election.name);
        let mut lease = self.past_the_fence(route.get(name, &Default::default())).await?;
        if holder(&lease) != self.identity {
            return Ok(false);
        }
        lease.spec.get_or_insert_default().holder_identity = None;
        let body = serde_json::to_vec(&lease).map_err(kube::Error::SerdeError)?;
        self.past_the_fence(route.replace(name, &PostParams::default(), body)).await.map(|_| true)
    }

    async fn past_the_fence(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Lease> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.extensions_mut().insert(Exempt);
        self.client.request(request).await
    }
}

/// Whether it takes a person to mend it: missing rights, a missing namespace, or a bad name.
fn is_lasting(error: &drover_kubernetes::Error) -> bool {
    error.status().is_some_and(|status| [400, 403, 404, 422].contains(&status.code))
}

/// Whether the server is away, starting or too busy.
fn is_outage(error: &drover_kubernetes::Error) -> bool {
    error.status().is_none_or(|status| status.code == 429 || status.code >= 500)
}

pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    let late = |_| Err(kube::Error::Service(format!("no answer in {} s", limit.as_secs_f32()).into()));
    timeout(limit, request).await.unwrap_or_else(late)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_that_would_let_terms_overlap_or_lapse_are_refused() {
        let times = [(30, 20, 4), (3, 2, 1), (20, 20, 4), (10, 20, 4), (30, 20, 11), (30, 20, 0)];
        let accepted = times.map(|(lease, renew, retry)| Timing::new(lease, renew, retry).is_ok());
        assert_eq!(accepted, [true, true, false, false, false, false]);
    }
}
