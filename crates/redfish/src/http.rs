//! One request to a BMC, and its answer.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Some BMCs answer a request to insert an image only once they have fetched it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Long enough for a run of requests. A fleet's connections cannot all stay open between polls.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

const MOST_REDIRECTS: usize = 3;

/// Resources are some kilobytes. The JSON parser limits their nesting, to 128.
const MOST_BYTES: usize = 1 << 20;

/// How much of a BMC's complaint is passed on.
const MESSAGE_CHARACTERS: usize = 300;

/// The HTTP clients that all BMCs share, since each that verifies certificates loads the system's roots.
#[derive(Default)]
pub struct Connector {
    verifying: OnceLock<Client>,
    trusting: OnceLock<Client>,
}

impl Connector {
    pub(crate) fn client(&self, verifies: bool) -> Result<Client, Error> {
        let slot = if verifies { &self.verifying } else { &self.trusting };
        if let Some(client) = slot.get() {
            return Ok(client.clone());
        }
        let redirects = Policy::custom(|attempt| {
            let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
            if stays && attempt.previous().len() <= MOST_REDIRECTS {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let client = Client::builder()
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            // A proxy meant for the internet has no business with a BMC's password.
            .no_proxy()
            .redirect(redirects)
            .referer(false)
            // Some BMCs match the names of headers by case.
            .http1_title_case_headers()
            .tls_danger_accept_invalid_certs(!verifies)
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|error| Error::Client(root_cause(&error)))?;
        Ok(slot.get_or_init(|| client).clone())
    }
}

pub(crate) struct Answer {
    /// Null if it is empty, or is not JSON.
    pub body: Value,
    pub headers: HeaderMap,
}

/// `request` names it in errors, which never repeat any of `secrets`.
pub(crate) async fn send(
    builder: RequestBuilder,
    request: String,
    secrets: &[&str],
) -> Result<Answer, Error> {
    let unanswered = |error| Error::Unanswered { request: request.clone(), cause: root_cause(&error) };
    let mut response = builder.send().await.map_err(unanswered)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
        if bytes.len() + chunk.len() > MOST_BYTES {
            return Err(Error::Unusable(format!("answered {request} with over {MOST_BYTES} bytes")));
        }
        bytes.extend_from_slice(&chunk);
    }
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    match response.status().as_u16() {
        200..300 => Ok(Answer { body, headers: response.headers().clone() }),
        401 => Err(Error::Login),
        status => Err(Error::Refused { request, status, message: complaint(&body, secrets) }),
    }
}

fn complaint(body: &Value, secrets: &[&str]) -> String {
    let error = &body["error"];
    let message = error["@Message.ExtendedInfo"][0]["Message"].as_str().or(error["message"].as_str());
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let masked =
        secrets.fold(message.unwrap_or_default().to_owned(), |text, secret| text.replace(secret, "***"));
    masked.chars().filter(|c| !c.is_control()).take(MESSAGE_CHARACTERS).collect()
}

/// The outer errors only say that a request was being sent.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_complaint_is_the_most_specific_one_and_holds_no_secret() {
        let detailed = json!({"error": {"message": "see below", "@Message.ExtendedInfo": [{"Message": "bad\n hunter2"}]}});
        assert_eq!(complaint(&detailed, &["hunter2", ""]), "bad ***");
        assert_eq!(complaint(&json!({"error": {"message": "é".repeat(999)}}), &[]), "é".repeat(300));
        assert_eq!(complaint(&json!([1]), &[]), "");
    }
}
