//! What a provider says of a machine's instance, and when its silence can be believed.
//!
//! A cloud may not show what was just made, and a killed controller's last request may still be on its way. So a
//! machine's status records that a creation is being asked for before it is, and absence counts only well after.

use std::time::Duration;

use drover_api::machine::{LastOperation, Machine, MachineStatus};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{Instance, Provider, ProviderError};

const CREATE: &str = "Create";

/// A stored time has lost its fraction.
const ROUNDING: Duration = Duration::from_secs(1);

/// What a machine's provider said of its instance.
#[derive(Clone, Debug)]
pub enum Sighting {
    /// Nothing here serves the machine, for this reason.
    NoProvider(String),
    /// The provider could not tell, for this reason.
    Unknown(String),
    /// None is shown, but one was asked for so lately that it may yet be.
    Unsettled,
    /// There is none, but these things that were made for a machine that is being deleted are left.
    Remains(Vec<String>),
    /// There certainly is none.
    Absent,
    /// It exists.
    Present(Instance),
}

/// Asks the provider. A failure is both [`Sighting::Unknown`] and the error.
pub(super) async fn look(provider: &dyn Provider, machine: &Machine) -> (Sighting, Option<ProviderError>) {
    let (asked_at, is_deleting) = (Timestamp::now(), machine.metadata.deletion_timestamp.is_some());
    let last_request = last_request(machine.status.as_ref());
    let looked = async {
        if let Some(instance) = provider.find(machine).await? {
            return Ok(Sighting::Present(instance));
        }
        let leftovers = if is_deleting { provider.leftovers(machine).await? } else { Vec::new() };
        Ok(match leftovers.is_empty() {
            false => Sighting::Remains(leftovers),
            true if is_settled(last_request, provider.lag(), asked_at) => Sighting::Absent,
            true => Sighting::Unsettled,
        })
    };
    let is_untried =
        machine.spec.provider_id.is_none() && last_request.is_none() && !provider.lag().is_zero();
    match looked.await {
        Ok(sighting) => (sighting, None),
        // The creation will refuse it in the same words, and fail the machine.
        Err(ProviderError::Invalid(_)) if machine.spec.provider_id.is_none() && !is_deleting => {
            (Sighting::Absent, None)
        }
        // Nothing was ever asked for, so wrong credentials need not keep the machine.
        Err(_) if is_untried && is_deleting => (Sighting::Absent, None),
        Err(error) => (Sighting::Unknown(error.to_string()), Some(error)),
    }
}

/// To be stored before a creation is asked for. One record covers the requests of half a lag, to spare writes.
pub(super) fn note_request(status: &mut MachineStatus, lag: Duration, now: Timestamp) {
    let is_covered = last_request(Some(status)).is_some_and(|noted| since(noted, now) < lag / 2);
    if !lag.is_zero() && !is_covered {
        status.last_operation = Some(LastOperation {
            kind: Some(CREATE.to_owned()),
            description: Some("Asked the cloud for the instance".to_owned()),
            last_updated: Some(Time(now)),
            state: None,
        });
    }
}

fn last_request(status: Option<&MachineStatus>) -> Option<Timestamp> {
    let operation = status?.last_operation.as_ref().filter(|each| each.kind.as_deref() == Some(CREATE))?;
    operation.last_updated.as_ref().map(|time| time.0)
}

fn is_settled(last_request: Option<Timestamp>, lag: Duration, now: Timestamp) -> bool {
    lag.is_zero() || last_request.is_none_or(|noted| since(noted, now) > lag / 2 + lag + ROUNDING)
}

/// Zero if `then` is still to come.
pub(super) fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_never_counts_within_a_lag_of_any_request() {
        let (lag, mut status) = (Duration::from_secs(60), MachineStatus::default());
        assert!(is_settled(None, lag, Timestamp::UNIX_EPOCH));
        for request in (0..200).map(|second| Timestamp::from_second(second).unwrap()) {
            note_request(&mut status, lag, request);
            assert!(!is_settled(last_request(Some(&status)), lag, request + lag));
            assert!(is_settled(last_request(Some(&status)), lag, request + 2 * lag));
        }
        assert_eq!(last_request(Some(&status)), Timestamp::from_second(180).ok());
    }
}
