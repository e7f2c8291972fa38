//! What Compute Engine's errors mean for a machine.

use std::time::Duration;

use drover_machines::ProviderError;
use serde_json::Value;

use super::compute::entries;
use crate::http::{Answer, quoted};

/// A request's reasons are in camel case, and an operation's codes in capitals.
///
/// An operation's `RESOURCE_NOT_FOUND` is not among them: a zone that is short of capacity can give it, while a missing
/// image or network is refused at once.
const PERMANENT: [&str; 8] = [
    "badRequest",
    "fieldSizeTooLarge",
    "invalid",
    "invalidResourceUsage",
    "notFound",
    "required",
    "INVALID_FIELD_VALUE",
    "INVALID_USAGE",
];

/// The same reasons come with others: a missing token is a 401 with `required`.
const PERMANENT_STATUSES: [u64; 3] = [400, 404, 413];

/// The fields of an insert whose values hold the user data.
const SECRET_FIELDS: [&str; 2] = ["field 'resource'", "field 'resource.metadata"];

/// These come with the status 403, which alone would say that a permission is missing.
const THROTTLING: [&str; 4] =
    ["rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", "RESOURCE_OPERATION_RATE_EXCEEDED"];

/// Why a request or an operation did not succeed.
#[derive(Clone, Debug, Default)]
pub(super) struct Refusal {
    /// Zero if the cloud gave none.
    status: u64,
    codes: Vec<String>,
    words: String,
    is_throttled: bool,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn of(answer: &Answer) -> Self {
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let refusal = Self::new(answer.status.into(), &body["error"], "reason");
        Self { retry_after: answer.retry_after(), ..refusal }
    }

    /// `None` unless it has failed.
    pub fn of_operation(operation: &Value) -> Option<Self> {
        let status = operation["httpErrorStatusCode"].as_u64().unwrap_or_default();
        operation["error"].is_object().then(|| Self::new(status, &operation["error"], "code"))
    }

    pub fn unusable(words: &str) -> Self {
        Self { words: words.to_owned(), ..Self::default() }
    }

    fn new(status: u64, error: &Value, code_field: &str) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let errors = entries(&error["errors"]);
        let codes: Vec<_> = errors.iter().map(|each| text(&each[code_field])).collect();
        let said = codes.iter().zip(errors).map(|(code, each)| format!("{code}: {}", message(each)));
        let words = match errors {
            [] => format!("HTTP {status} {} {}", text(&error["status"]), message(error)),
            _ => said.collect::<Vec<_>>().join("; "),
        };
        let is_throttled = status == 429 || codes.iter().any(|code| THROTTLING.contains(&code.as_str()));
        Self { status, codes, words: quoted(&words), is_throttled, retry_after: None }
    }

    fn has(&self, status: u64, code: &str) -> bool {
        self.status == status && self.codes.iter().any(|each| each == code)
    }

    /// A 404 from a proxy, or from a wrong endpoint, has no such reason.
    pub fn is_not_found(&self) -> bool {
        self.has(404, "notFound")
    }

    pub fn is_forbidden(&self) -> bool {
        self.has(403, "forbidden")
    }

    /// The cloud says this of a zone that a policy forbids, and of one that does not exist.
    pub fn denies_location(&self) -> bool {
        self.status == 403 && self.words.contains("Permission denied on 'locations/")
    }

    /// Whether the project or the zone does not exist. Only the words tell that from other errors.
    pub fn is_nowhere(&self, project: &str) -> bool {
        (self.is_not_found() && self.words.contains(&format!("'projects/{project}'")))
            || (self.has(400, "invalid") && self.words.contains("field 'zone'"))
    }

    /// Whether an insert that met this would always meet it.
    pub fn is_permanent(&self) -> bool {
        PERMANENT_STATUSES.contains(&self.status)
            && !self.is_throttled
            && !self.codes.is_empty()
            && self.codes.iter().all(|code| PERMANENT.contains(&code.as_str()))
    }

    /// As an error that fails the machine.
    pub fn fatal(&self, what: &str) -> ProviderError {
        ProviderError::Invalid(format!("{what}: {}", self.words))
    }

    /// As an error after which the call is repeated.
    pub fn passing(&self, what: &str) -> ProviderError {
        let words = format!("{what}: {}", self.words);
        if self.is_throttled {
            ProviderError::Throttled(words, self.retry_after)
        } else if self.has(400, "resourceNotReady") {
            ProviderError::Pending(words)
        } else {
            ProviderError::Unavailable(words)
        }
    }
}

/// The cloud quotes what it refuses, as in `Invalid value for field 'a': 'value'. Why.` User data is left out.
fn message(error: &Value) -> String {
    let said = error["message"].as_str().unwrap_or_default();
    match said.split_once(": '") {
        Some((field, rest)) if SECRET_FIELDS.iter().any(|secret| field.contains(secret)) => {
            format!("{field}.{}", rest.rsplit_once("'.").map_or("", |(_, why)| why))
        }
        _ => said.to_owned(),
    }
}

impl From<ProviderError> for Refusal {
    fn from(error: ProviderError) -> Self {
        let refusal = Self::unusable(&error.to_string());
        match error {
            ProviderError::Throttled(_, retry_after) => Self { is_throttled: true, retry_after, ..refusal },
            _ => refusal,
        }
    }
}
