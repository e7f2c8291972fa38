//! What Azure's errors mean for a machine.

use drover_machines::ProviderError;
use serde_json::Value;

use super::resource::items;
use crate::http::{Answer, quoted};

/// These say that a description of a resource is wrong, so that sending it again cannot help.
const PERMANENT: [&str; 14] = [
    "AvailabilityZoneNotSupported",
    "InvalidAvailabilityZone",
    "InvalidDomainNameLabel",
    "InvalidParameter",
    "InvalidRequestContent",
    "InvalidRequestFormat",
    "InvalidResourceName",
    "LinkedInvalidPropertyId",
    "LocationNotAvailableForResourceType",
    "LocationNotSupportAvailabilityZones",
    "PlatformImageNotFound",
    "ResourceTypeNotSupportAvailabilityZones",
    "VMMarketplaceInvalidInput",
    "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
];

/// With these words, `InvalidParameter` is about the subscription's features or about capacity, which both change.
const PASSING_WORDS: [&str; 2] = ["not enabled for this subscription", "cluster where the availability set"];

/// With these words, the catch-all `BadRequest` says that the size and the image do not go together.
const PERMANENT_WORDS: &str = "cannot boot";

/// These end by themselves. A network interface stays reserved for three minutes after its VM was refused.
const BUSY: [&str; 2] = ["AnotherOperationInProgress", "NicReservedForAnotherVm"];

/// Any other 404, such as a proxy's or one for the subscription, says nothing of the resource.
const ABSENT: [&str; 3] = ["NotFound", "ResourceGroupNotFound", "ResourceNotFound"];

/// Whether a request describes a resource to be made. No other can fail a machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Making,
    Other,
}

pub fn is_absence(answer: &Answer) -> bool {
    answer.status == 404 && error_in(answer)["code"].as_str().is_some_and(|code| ABSENT.contains(&code))
}

/// Whether the identity's role lacks the permission.
pub fn is_barred(answer: &Answer) -> bool {
    answer.status == 403 && error_in(answer)["code"] == "AuthorizationFailed"
}

/// For an answer that is no success.
pub fn of_answer(what: &str, answer: &Answer, purpose: Purpose) -> ProviderError {
    let error = error_in(answer);
    let status = format!("HTTP {}", answer.status);
    let (code, words) = (error["code"].as_str().unwrap_or(&status), words_of(&error));
    match answer.status {
        // The VM that a read missed is there.
        412 => ProviderError::Pending(said(what, code, &words)),
        // This is no throttling: something that the resource refers to, such as its subnet, is being changed.
        429 if code == "RetryableError" && answer.retry_after().is_none() => {
            ProviderError::Pending(said(what, code, &words))
        }
        429 => ProviderError::Throttled(said(what, code, &words), answer.retry_after()),
        401 | 403 | 500.. => ProviderError::Unavailable(said(what, code, &words)),
        _ if BUSY.contains(&code) => ProviderError::Pending(said(what, code, &words)),
        _ => of_code(what, code, &words, purpose),
    }
}

pub fn of_code(what: &str, code: &str, words: &str, purpose: Purpose) -> ProviderError {
    let is_permanent = match code {
        "InvalidParameter" if PASSING_WORDS.iter().any(|passing| words.contains(passing)) => false,
        "BadRequest" => words.contains(PERMANENT_WORDS),
        _ => PERMANENT.contains(&code),
    };
    if purpose == Purpose::Making && is_permanent {
        ProviderError::Invalid(said(what, code, words))
    } else {
        ProviderError::Unavailable(said(what, code, words))
    }
}

/// An error's message and those of its details, which often hold the cause.
pub fn words_of(error: &Value) -> String {
    let parts = std::iter::once(error).chain(items(&error["details"]));
    parts.filter_map(|part| part["message"].as_str()).collect::<Vec<_>>().join(" ")
}

fn said(what: &str, code: &str, words: &str) -> String {
    format!("{what}: {}", quoted(format!("{code}: {words}").trim_end_matches([':', ' '])))
}

fn error_in(answer: &Answer) -> Value {
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    body["error"].clone()
}
