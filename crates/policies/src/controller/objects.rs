//! Requests for objects of any kind, on the hub or on a managed cluster.

use std::collections::HashMap;

use drover_kubernetes::{Cluster, chain, spoke};
use drover_plan::{items, text};
use http::{Method, Request, header};
use kube::core::Status;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::template::WITHHELD;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A misspelt field must be refused, and not dropped: it would then look as if it were complied with.
const WRITE: &str = "?fieldManager=drover-policies&fieldValidation=Strict";

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// What was asked makes no sense on this cluster.
    #[error("{0}")]
    Faulty(String),
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// Nothing is known of this object, though others may be read.
    #[error("{0}")]
    Unanswered(String),
    /// Nothing is known of the whole cluster.
    #[error("{0}")]
    Unreachable(String),
}

impl Failure {
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Refused(status) if status.code == code)
    }

    /// The words of a fault or a refusal. Not knowing is neither, and is handed back.
    pub fn words(self, is_sensitive: bool) -> Result<String, Self> {
        match self {
            Self::Refused(status) if is_sensitive && status.code != 404 => {
                Ok(format!("status {}; {WITHHELD}", status.code))
            }
            Self::Faulty(_) | Self::Refused(_) => Ok(self.to_string()),
            unknown => Err(unknown),
        }
    }
}

/// How a cluster serves a kind.
#[derive(Clone)]
pub(super) struct Served {
    api_version: String,
    kind: String,
    pub plural: String,
    pub is_namespaced: bool,
}

/// One pass's way to a cluster. It remembers the cluster's kinds no longer than that, since policies add to them.
pub(super) struct Objects {
    cluster: Cluster,
    /// Whose rights it has, if not the connection's own.
    user: Option<String>,
    versions: Mutex<HashMap<String, Value>>,
}

impl Objects {
    pub fn new(cluster: &Cluster, user: Option<String>) -> Self {
        Self { cluster: cluster.clone(), user, versions: Mutex::default() }
    }

    pub async fn served(&self, api_version: &str, kind: &str) -> Result<Served, Failure> {
        if api_version.is_empty() || kind.is_empty() {
            return Err(Failure::Faulty("an object needs an apiVersion and a kind".to_owned()));
        }
        let known = self.versions.lock().get(api_version).cloned();
        let version = match known {
            Some(known) => known,
            None => self.read(version_path(api_version)?).await?.unwrap_or_default(),
        };
        let found = items(&version["resources"])
            .iter()
            .find(|each| each["kind"] == kind && !text(&each["name"]).contains('/'));
        let served = found.map(|found| Served {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: text(&found["name"]).to_owned(),
            is_namespaced: found["namespaced"] == true,
        });
        self.versions.lock().insert(api_version.to_owned(), version);
        served.ok_or_else(|| {
            Failure::Faulty(format!("the cluster has no kind {kind} in {api_version}; is its CRD installed?"))
        })
    }

    pub async fn get(&self, served: &Served, namespace: &str, name: &str) -> Result<Option<Value>, Failure> {
        self.read(format!("{}/{}", served.path(namespace)?, segment(name)?)).await
    }

    /// With no namespace, those of all namespaces.
    pub async fn list(
        &self,
        served: &Served,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>, Failure> {
        let path =
            format!("{}?labelSelector={}", served.path(namespace)?, utf8_percent_encode(selector, ENCODED));
        let list = self.read(path).await?.unwrap_or_default();
        let typed = items(&list["items"]).iter().filter_map(Value::as_object).cloned().map(|mut item| {
            item.extend([
                ("apiVersion".to_owned(), json!(served.api_version)),
                ("kind".to_owned(), json!(served.kind)),
            ]);
            item.into()
        });
        Ok(typed.collect())
    }

    pub async fn create(&self, served: &Served, object: &Value) -> Result<Value, Failure> {
        self.send(Method::POST, served.path(text(&object["metadata"]["namespace"]))? + WRITE, object).await
    }

    /// What an update would store. Nothing is stored.
    pub async fn try_update(&self, served: &Served, object: &Value) -> Result<Value, Failure> {
        self.send(Method::PUT, served.path_of(object)? + WRITE + "&dryRun=All", object).await
    }

    /// The object carries the version that it was read at, so another's change is never undone.
    pub async fn update(&self, served: &Served, object: &Value) -> Result<Value, Failure> {
        self.send(Method::PUT, served.path_of(object)? + WRITE, object).await
    }

    pub async fn update_status(&self, served: &Served, object: &Value) -> Result<Value, Failure> {
        self.send(Method::PUT, served.path_of(object)? + "/status" + WRITE, object).await
    }

    /// Deletes this very object. It is no fault if it is gone.
    pub async fn delete(&self, served: &Served, object: &Value) -> Result<(), Failure> {
        let options =
            json!({"preconditions": {"uid": object["metadata"]["uid"]}, "propagationPolicy": "Background"});
        match self.send(Method::DELETE, served.path_of(object)?, &options).await {
            Err(failure) if !failure.has_code(404) => Err(failure),
            _ => Ok(()),
        }
    }

    async fn read(&self, path: String) -> Result<Option<Value>, Failure> {
        match self.send(Method::GET, path, &Value::Null).await {
            Err(failure) if failure.has_code(404) => Ok(None),
            Err(Failure::Refused(status)) if status.code >= 500 => Err(Failure::Unanswered(status.message)),
            // The complaint about a read quotes no object.
            Err(Failure::Refused(status)) => Err(Failure::Faulty(status.message)),
            outcome => outcome.map(Some),
        }
    }

    async fn send(&self, method: Method, path: String, body: &Value) -> Result<Value, Failure> {
        let mut request =
            Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json");
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() });
        let request =
            request.map_err(|error| Failure::Faulty(format!("no request can be made of it: {error}")))?;
        // Read as text, because the client would log a body that it cannot parse.
        match spoke::promptly(self.cluster.client().request_text(request)).await {
            Ok(answer) => (serde_json::from_str(&answer).ok().filter(Value::is_object))
                .ok_or_else(|| Failure::Unanswered("the answer is not an object in JSON".to_owned())),
            Err(kube::Error::Api(status)) => Err(match status.code {
                401 => Failure::Unreachable("the cluster refuses the hub's credential".to_owned()),
                429 => Failure::Unanswered("the cluster is too busy".to_owned()),
                _ => Failure::Refused(status),
            }),
            Err(error) => {
                Err(Failure::Unreachable(format!("the cluster does not answer: {}", chain(&error))))
            }
        }
    }
}

impl Served {
    fn path(&self, namespace: &str) -> Result<String, Failure> {
        let inside = match self.is_namespaced && !namespace.is_empty() {
            true => format!("/namespaces/{}", segment(namespace)?),
            false => String::new(),
        };
        Ok(format!("{}{inside}/{}", version_path(&self.api_version)?, segment(&self.plural)?))
    }

    fn path_of(&self, object: &Value) -> Result<String, Failure> {
        let metadata = &object["metadata"];
        Ok(format!("{}/{}", self.path(text(&metadata["namespace"]))?, segment(text(&metadata["name"]))?))
    }
}

fn version_path(api_version: &str) -> Result<String, Failure> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

/// A policy's text, as one part of a path and never more.
fn segment(name: &str) -> Result<String, Failure> {
    if ["", ".", ".."].contains(&name) || name.contains(['/', '%']) {
        return Err(Failure::Faulty(
            "a name, namespace or version cannot be empty, `.` or `..`, or have `/` or `%`".to_owned(),
        ));
    }
    Ok(utf8_percent_encode(name, ENCODED).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policys_text_stays_in_its_own_part_of_a_path() {
        let path = |api_version: &str, namespace: &str, name: &str| {
            let served = Served {
                api_version: api_version.into(),
                kind: String::new(),
                plural: "things".into(),
                is_namespaced: true,
            };
            served.path_of(&json!({"metadata": {"namespace": namespace, "name": name}})).ok()
        };
        assert_eq!(path("a.io/v1", "b", "c:d?e#").unwrap(), "/apis/a.io/v1/namespaces/b/things/c%3Ad%3Fe%23");
        for (api_version, namespace, name) in
            [("v1", "b", "../c"), ("v1", "..", "c"), ("v1", "b", ""), ("a/v1/b", "b", "c"), ("/v1", "b", "c")]
        {
            assert_eq!(path(api_version, namespace, name), None);
        }
    }
}
