//! What AWS's error codes mean for a machine.

use std::time::Duration;

use drover_machines::ProviderError;

const THROTTLING: [&str; 7] = [
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "RequestThrottled",
    "RequestThrottledException",
    "EC2ThrottledException",
];

/// With those that end in `Malformed`. No `NotFound` of a resource is here, since a new one may not show yet. Nor is
/// `InvalidAMIID.Unavailable`: a deregistered image stays listed for a while, and then filters choose another.
const PERMANENT: [&str; 13] = [
    "InvalidBlockDeviceMapping",
    "InvalidCharacter",
    "InvalidFilter",
    "InvalidInstanceType",
    "InvalidInstanceType.NotFound",
    "InvalidParameter",
    "InvalidParameterCombination",
    "InvalidParameterDependency",
    "InvalidParameterValue",
    "MissingParameter",
    "UnknownParameter",
    "Unsupported",
    "UnsupportedOperation",
];

/// EC2 gives permanent codes to some passing faults: a profile that IAM has only just made, a crowded zone and a
/// full subnet.
const PASSING_WORDS: [&str; 4] =
    ["iaminstanceprofile", "iam instance profile", "constrained", "sufficient free"];

/// Why a call gave no result.
pub enum Failure {
    Refused(Refusal),
    Other(ProviderError),
}

pub struct Refusal {
    pub action: &'static str,
    pub status: u16,
    pub code: String,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn is(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Refused(refusal) if codes.contains(&refusal.code.as_str()))
    }

    /// Only a launch, and the look-ups for it, can show that a machine will never work.
    pub fn of_launch(self) -> ProviderError {
        match self {
            Self::Refused(refusal) if refusal.is_permanent() => ProviderError::Invalid(refusal.words()),
            other => other.into(),
        }
    }
}

impl Refusal {
    fn is_permanent(&self) -> bool {
        let message = self.message.to_lowercase();
        self.status == 400
            && (PERMANENT.contains(&self.code.as_str()) || self.code.ends_with("Malformed"))
            && !PASSING_WORDS.iter().any(|words| message.contains(words))
    }

    fn words(&self) -> String {
        match self.code.as_str() {
            "" => format!("{}: HTTP status {}", self.action, self.status),
            code => format!("{}: {code}: {}", self.action, self.message),
        }
    }
}

impl From<ProviderError> for Failure {
    fn from(error: ProviderError) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for ProviderError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal)
                if refusal.status == 429 || THROTTLING.contains(&refusal.code.as_str()) =>
            {
                Self::Throttled(refusal.words(), refusal.retry_after)
            }
            Failure::Refused(refusal) => Self::Unavailable(refusal.words()),
            Failure::Other(error) => error,
        }
    }
}
