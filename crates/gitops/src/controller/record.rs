//! The status that a pass builds, and its writing.

use std::sync::Arc;

use drover_api::application::{Application, ApplicationStatus, Notice, REFRESH_ANNOTATION};
use drover_kubernetes::{Cluster, Step};
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Error;
use crate::live::timely;

/// Not the one that applies, since an Application may be another's object.
const STATUS_MANAGER: &str = "drover-status";

/// The present, as a status stores it.
pub fn now() -> Time {
    let exact = Timestamp::now();
    Time(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
}

pub struct Record {
    cluster: Cluster,
    /// As it was last read or written.
    pub application: Arc<Application>,
    pub status: ApplicationStatus,
    /// Whether the next write removes the `operation`, or the refresh annotation, as dealt with.
    pub takes_operation: bool,
    pub takes_refresh: bool,
    /// Whether a write has failed, so that this pass must end.
    pub is_lost: bool,
}

impl Record {
    /// Conditions start afresh on each pass.
    pub fn new(cluster: Cluster, application: Arc<Application>) -> Self {
        let status = ApplicationStatus { conditions: Vec::new(), ..application.status.clone() };
        Self { cluster, application, status, takes_operation: false, takes_refresh: false, is_lost: false }
    }

    /// An empty message is no condition.
    pub fn notice(&mut self, kind: &str, message: String) {
        if !message.is_empty() {
            self.status.conditions.push(Notice {
                kind: kind.to_owned(),
                message,
                last_transition_time: None,
            });
        }
    }

    /// Writes only what has changed, and only if nobody else has written since.
    pub async fn save(&mut self) -> Result<(), Error> {
        let stored = &self.application.status;
        let mut news = Vec::new();
        for notice in &mut self.status.conditions {
            let earlier = stored
                .conditions
                .iter()
                .find(|each| each.kind == notice.kind && each.message == notice.message);
            notice.last_transition_time =
                earlier.map_or_else(|| Some(now()), |earlier| earlier.last_transition_time.clone());
            news.extend((earlier.is_none() && !notice.kind.ends_with("Warning")).then(|| notice.clone()));
        }
        if let Some(health) = &mut self.status.health {
            let earlier = stored.health.as_ref().filter(|earlier| earlier.status == health.status);
            health.last_transition_time =
                earlier.map_or_else(|| Some(now()), |earlier| earlier.last_transition_time.clone());
        }
        if self.status == *stored && !self.takes_operation && !self.takes_refresh {
            return Ok(());
        }
        self.status.reconciled_at = Some(now());
        let refresh = format!("/metadata/annotations/{}", REFRESH_ANNOTATION.replace('/', "~1"));
        let taken = [("/operation", self.takes_operation), (&refresh, self.takes_refresh)];
        let mut steps = vec![json!({"op": "add", "path": "/status", "value": self.status})];
        steps.extend(
            taken
                .iter()
                .filter(|(_, is_taken)| *is_taken)
                .map(|(path, _)| json!({"op": "remove", "path": path})),
        );
        self.patch(steps).await?;
        (self.takes_operation, self.takes_refresh) = (false, false);
        news.iter().for_each(|notice| self.cluster.warn(&*self.application, &notice.kind, &notice.message));
        Ok(())
    }

    pub async fn patch(&mut self, mut steps: Vec<Value>) -> Result<(), Error> {
        let (name, namespace) = (self.application.name_any(), self.application.namespace());
        steps.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.application.resource_version()}));
        let path = format!(
            "{}/{name}?fieldManager={STATUS_MANAGER}",
            Application::url_path(&(), namespace.as_deref())
        );
        let request = http::Request::patch(path)
            .header(CONTENT_TYPE, "application/json-patch+json")
            .body(Value::from(steps).to_string().into_bytes());
        let client = self.cluster.client();
        let written =
            timely(async { client.request::<Application>(request.map_err(kube::Error::HttpError)?).await })
                .await;
        self.is_lost = written.is_err();
        let written = written.step(|| format!("update application/{name}"))?;
        self.cluster.cache().record(written.clone());
        self.application = Arc::new(written);
        Ok(())
    }
}
