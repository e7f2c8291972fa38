//! Changes that end later, followed with no memory.
//!
//! Each attempt's `requestId` is made of the machine, the change and a count, and its operation repeats that ID. So
//! the operations on a resource tell what was tried. A repeated request has the same ID and is ignored, while an
//! attempt after a failure has a new one, without which the cloud would give the old failure again.

use aws_lc_rs::digest::{SHA256, digest};
use drover_machines::ProviderError;
use reqwest::Method;
use serde_json::Value;

use super::compute::{Compute, Path};
use super::place::Place;
use super::refusal::Refusal;
use crate::http::quoted;

/// The numbers are stored in the cloud's operations, so they must not change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Makes the instance. Only this one can fail a machine.
    Insert = 1,
    Delete = 2,
    Join = 3,
    Leave = 4,
    MakeGroup = 5,
}

/// One machine's operations on one resource.
pub(super) struct History<'a> {
    compute: &'a Compute<'a>,
    /// How all their IDs begin. `None` if the credentials may not see operations.
    stem: Option<String>,
    operations: Vec<Value>,
}

/// A change that may be asked for, since no earlier attempt at it is running.
pub(super) struct Attempt<'a> {
    compute: &'a Compute<'a>,
    change: Change,
    what: String,
    request_id: Option<String>,
    last_failure: Option<Refusal>,
}

impl<'a> History<'a> {
    pub async fn of(compute: &'a Compute<'a>, place: &Place, target: &Path) -> Result<Self, ProviderError> {
        let list = if target.is_regional() { Place::regional } else { Place::zonal }(place, &["operations"]);
        let stem = stem(&place.owner, target);
        let mut operations = match compute.list(&list, ("targetLink", &target.link())).await {
            Ok(operations) => operations,
            // OpenShift's own credentials lack this permission. Regional changes are harmless to repeat.
            Err(refusal) if target.is_regional() && refusal.is_forbidden() => {
                return Ok(Self { compute, stem: None, operations: Vec::new() });
            }
            Err(refusal) if place.is_nowhere(compute, &refusal).await? => Vec::new(),
            Err(refusal) => return Err(refusal.passing(&format!("listing the operations on {target}"))),
        };
        operations.retain(|operation| request_id(operation).starts_with(&stem));
        Ok(Self { compute, stem: Some(stem), operations })
    }

    /// The names of those that have not ended.
    pub fn running(&self) -> impl Iterator<Item = String> {
        self.operations.iter().filter(|operation| !is_done(operation)).map(name)
    }

    pub fn is_running(&self, change: Change) -> bool {
        self.attempts(change).iter().any(|(_, operation)| !is_done(operation))
    }

    /// The next attempt, or an error while one is running. `what` is as in `creating the instance a`.
    pub fn next(&self, change: Change, what: String) -> Result<Attempt<'a>, ProviderError> {
        let attempts = self.attempts(change);
        let count = attempts.last().map_or(0, |(count, _)| *count).saturating_add(1);
        let last_ended = attempts.iter().rfind(|(_, operation)| is_done(operation));
        let attempt = Attempt {
            compute: self.compute,
            change,
            what,
            request_id: self.prefix(change).map(|prefix| format!("{prefix}{count:08x}")),
            last_failure: last_ended.and_then(|(_, operation)| Refusal::of_operation(operation)),
        };
        match attempts.iter().find(|(_, operation)| !is_done(operation)) {
            Some((_, running)) => Err(attempt.waiting_for(running)),
            None => Ok(attempt),
        }
    }

    fn prefix(&self, change: Change) -> Option<String> {
        self.stem.as_ref().map(|stem| format!("{stem}{:04x}", change as u8))
    }

    /// With their counts, the oldest first.
    fn attempts(&self, change: Change) -> Vec<(u32, &Value)> {
        let Some(prefix) = self.prefix(change) else { return Vec::new() };
        let count = |operation| u32::from_str_radix(request_id(operation).strip_prefix(&prefix)?, 16).ok();
        let mut attempts: Vec<_> =
            self.operations.iter().filter_map(|each| Some((count(each)?, each))).collect();
        attempts.sort_by_key(|(count, _)| *count);
        attempts
    }
}

impl Attempt<'_> {
    /// Fails if the last attempt showed that none can succeed.
    pub fn require_hope(&self) -> Result<(), ProviderError> {
        match &self.last_failure {
            Some(failure) if failure.is_permanent() => Err(self.error(failure)),
            _ => Ok(()),
        }
    }

    pub fn follows_passing_failure(&self) -> bool {
        self.last_failure.as_ref().is_some_and(|failure| !failure.is_permanent())
    }

    pub fn require_no_failure(&self) -> Result<(), ProviderError> {
        self.last_failure.as_ref().map_or(Ok(()), |failure| Err(self.error(failure)))
    }

    /// Asks for the change, and gives the reason to call again: at best, the change has begun.
    pub async fn send(self, method: Method, path: &Path, body: Option<&Value>) -> ProviderError {
        let query = self.request_id.as_deref().map(|id| ("requestId", id));
        match self.compute.call(method, path, query.as_slice(), body).await {
            Ok(operation) => match Refusal::of_operation(&operation) {
                Some(failure) => self.error(&failure),
                None => self.waiting_for(&operation),
            },
            Err(refusal) => self.error(&refusal),
        }
    }

    /// A failure stays in view, and keeps the controller backing off, until a later attempt has ended.
    fn waiting_for(&self, operation: &Value) -> ProviderError {
        match &self.last_failure {
            Some(failure) => failure.passing(&format!("{} again, after a failure", self.what)),
            None => ProviderError::Pending(format!("{} (operation {})", self.what, name(operation))),
        }
    }

    fn error(&self, refusal: &Refusal) -> ProviderError {
        if self.change == Change::Insert && refusal.is_permanent() {
            refusal.fatal(&self.what)
        } else {
            refusal.passing(&self.what)
        }
    }
}

/// The first four groups of a UUID.
fn stem(owner: &str, target: &Path) -> String {
    let hash = hex::encode(digest(&SHA256, format!("{owner} {target}").as_bytes()));
    format!("{}-{}-4{}-8{}-", &hash[..8], &hash[8..12], &hash[12..15], &hash[15..18])
}

fn request_id(operation: &Value) -> &str {
    operation["clientOperationId"].as_str().unwrap_or_default()
}

fn name(operation: &Value) -> String {
    quoted(operation["name"].as_str().unwrap_or_default())
}

fn is_done(operation: &Value) -> bool {
    operation["status"] == "DONE"
}
