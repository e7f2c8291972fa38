//! Asks the API server whose a token is, and whether they may read the metrics.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use drover_kubernetes::{Cluster, Step};
use drover_listener::Response;
use http::StatusCode;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::PATH;
use crate::election::within;

/// A right that is revoked lasts this much longer, and one that is granted takes this long to count.
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const REFUSED_FOR: Duration = Duration::from_secs(5);

/// Anyone can present tokens, so they must be able neither to fill memory nor to flood the API server.
const MOST_VERDICTS: usize = 256;
const REVIEWS_AT_ONCE: usize = 2;

/// Prometheus gives a scrape ten seconds.
const TIME_TO_REVIEW: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Allowed,
    Unknown,
    Forbidden,
}

pub(super) struct Access {
    cluster: Cluster,
    verdicts: Mutex<Verdicts>,
    reviews: Semaphore,
}

impl Access {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            verdicts: Mutex::default(),
            reviews: Semaphore::new(REVIEWS_AT_ONCE),
        }
    }

    pub async fn admit(&self, token: Option<&str>) -> Result<(), Response> {
        let verdict = match token.filter(|token| !token.is_empty()) {
            Some(token) => self.verdict(token).await,
            None => Ok(Verdict::Unknown),
        };
        Err(match verdict {
            Ok(Verdict::Allowed) => return Ok(()),
            Ok(Verdict::Unknown) => {
                Response::text(StatusCode::UNAUTHORIZED, "a valid bearer token is needed")
            }
            Ok(Verdict::Forbidden) => {
                Response::text(StatusCode::FORBIDDEN, format!("the right to get the URL {PATH} is needed"))
            }
            Err(error) => Response {
                summary: error.to_string(),
                ..Response::text(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked")
            },
        })
    }

    async fn verdict(&self, token: &str) -> Result<Verdict, drover_kubernetes::Error> {
        if let Some(known) = self.verdicts.lock().get(token, Instant::now()) {
            return Ok(known);
        }
        let verdict = within(TIME_TO_REVIEW, self.review(token)).await.step(|| "review a token".into())?;
        self.verdicts.lock().put(token, verdict, Instant::now());
        Ok(verdict)
    }

    async fn review(&self, token: &str) -> kube::Result<Verdict> {
        let _turn = self.reviews.acquire().await;
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
        let question = TokenReview { spec, ..TokenReview::default() };
        let status = self.cluster.all().create(&PostParams::default(), &question).await?.status;
        let known = status.filter(|status| status.authenticated == Some(true));
        let Some(user) = known.and_then(|status| status.user) else { return Ok(Verdict::Unknown) };
        let reading = NonResourceAttributes { path: Some(PATH.to_owned()), verb: Some("get".to_owned()) };
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(reading),
            resource_attributes: None,
        };
        let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let status = self.cluster.all().create(&PostParams::default(), &question).await?.status;
        Ok(if status.is_some_and(|status| status.allowed) { Verdict::Allowed } else { Verdict::Forbidden })
    }
}

/// Each with its expiry, by the digest of its token.
#[derive(Default)]
struct Verdicts(HashMap<Vec<u8>, (Verdict, Instant)>);

impl Verdicts {
    fn get(&self, token: &str, now: Instant) -> Option<Verdict> {
        let (verdict, expiry) = self.0.get(digest(&SHA256, token.as_bytes()).as_ref())?;
        (now < *expiry).then_some(*verdict)
    }

    /// Refusals give way, so that a stream of bad tokens cannot push Prometheus's out.
    fn put(&mut self, token: &str, verdict: Verdict, now: Instant) {
        let is_full = self.0.len() >= MOST_VERDICTS;
        self.0.retain(|_, (kept, expiry)| now < *expiry && (!is_full || *kept == Verdict::Allowed));
        if self.0.len() < MOST_VERDICTS {
            let lasts = if verdict == Verdict::Allowed { ALLOWED_FOR } else { REFUSED_FOR };
            self.0.insert(digest(&SHA256, token.as_bytes()).as_ref().to_vec(), (verdict, now + lasts));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_expire_and_refusals_neither_fill_memory_nor_push_a_good_token_out() {
        let (mut verdicts, now) = (Verdicts::default(), Instant::now());
        verdicts.put("good", Verdict::Allowed, now);
        (0..1000).for_each(|number| verdicts.put(&number.to_string(), Verdict::Unknown, now));
        assert!(verdicts.0.len() <= MOST_VERDICTS);
        let both = |later| ["good", "999"].map(|token| verdicts.get(token, now + later));
        assert_eq!(both(Duration::ZERO), [Some(Verdict::Allowed), Some(Verdict::Unknown)]);
        assert_eq!(both(REFUSED_FOR), [Some(Verdict::Allowed), None]);
        assert_eq!(both(ALLOWED_FOR), [None, None]);
    }
}
