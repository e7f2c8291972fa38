//! Where an object of any kind is served, and the requests that are made for it.

use std::fmt;

use drover_kubernetes::{Cluster, Error, Id, Step};
use drover_plan::{items, text};
use http::header::{ACCEPT, CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::owner::Owner;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE: usize = 500;

/// One object, or with no name all of a kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Place {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

/// How much of an object is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Metadata,
    Whole,
}

/// How an object is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    /// It fails if another has made the object meanwhile.
    Create,
    /// It takes back the fields that others have changed.
    Force,
    /// Nothing is stored.
    DryRun,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl Place {
    /// All objects of a kind.
    pub fn all(api_version: &str, kind: &str, plural: &str) -> Self {
        let [api_version, kind, plural] = [api_version, kind, plural].map(str::to_owned);
        Self { api_version, kind, plural, namespace: String::new(), name: String::new() }
    }

    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self::all("v1", kind, &format!("{}s", kind.to_lowercase())).at(namespace, name)
    }

    pub fn at(&self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), ..self.clone() }
    }

    /// The group and the version.
    pub fn group_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    pub fn id(&self) -> Id {
        Id::new(self.group_version().0, &self.kind, &self.namespace, &self.name)
    }

    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition" && self.group_version().0 == "apiextensions.k8s.io"
    }

    /// Whether it is a pod, or makes pods that are to be running.
    pub fn is_workload(&self) -> bool {
        matches!(
            (self.group_version().0, self.kind.as_str()),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
                | ("batch", "Job")
                | ("", "Pod")
        )
    }

    fn path(&self) -> String {
        let (group, version) = self.group_version();
        let root = if group.is_empty() { "api" } else { "apis" };
        let within = if self.namespace.is_empty() { "" } else { "namespaces" };
        let parts = [root, group, version, within, &self.namespace, &self.plural, &self.name];
        parts.iter().filter(|part| !part.is_empty()).map(|part| format!("/{}", escaped(part))).collect()
    }

    /// `None` if there is no such object, or no such kind.
    pub async fn read(&self, cluster: &Cluster, extent: Extent) -> Result<Option<Value>, Error> {
        let accepted = if extent == Extent::Whole { JSON } else { METADATA };
        let request = http::Request::get(self.path()).header(ACCEPT, accepted);
        if_found(send(cluster, request, &Value::Null).await.step(|| format!("read {self}")))
    }

    /// `None` if there is no such kind.
    pub async fn list(
        &self,
        cluster: &Cluster,
        extent: Extent,
        labels: &str,
    ) -> Result<Option<Vec<Value>>, Error> {
        let accepted = if extent == Extent::Whole { JSON } else { METADATA_LIST };
        let (mut found, mut from) = (Vec::new(), String::new());
        loop {
            let query = format!("limit={PAGE}&labelSelector={}&continue={}", escaped(labels), escaped(&from));
            let request = http::Request::get(format!("{}?{query}", self.path())).header(ACCEPT, accepted);
            let page = send(cluster, request, &Value::Null).await.step(|| format!("list {}", self.plural));
            let Some(page) = if_found(page)? else { return Ok(None) };
            found.extend_from_slice(items(&page["items"]));
            from = text(&page["metadata"]["continue"]).to_owned();
            if from.is_empty() {
                break;
            }
        }
        // The items of a built-in kind do not say what they are.
        let kind = json!({"apiVersion": self.api_version, "kind": self.kind});
        found.iter_mut().for_each(|object| drover_plan::overlay(object, &kind));
        Ok(Some(found))
    }

    /// Applies an object with the rights of the owner's service account, if it names one.
    pub async fn apply(
        &self,
        cluster: &Cluster,
        owner: &Owner,
        object: &Value,
        write: Write,
    ) -> Result<Value, Error> {
        let options = match write {
            Write::Create => "",
            Write::Force => "&force=true",
            Write::DryRun => "&force=true&dryRun=All",
        };
        let address = format!("{}?fieldManager={}{options}", self.path(), escaped(&owner.manager()));
        let mut request = http::Request::patch(address)
            .header(CONTENT_TYPE, "application/apply-patch+yaml")
            .header(ACCEPT, if self.is_workload() { JSON } else { METADATA });
        if let Some(account) = &owner.account {
            let user = format!("system:serviceaccount:{}:{account}", owner.namespace);
            request = request.header("Impersonate-User", user);
        }
        send(cluster, request, object).await.step(|| format!("apply {self}"))
    }

    /// Deletes that very object. It is no fault if it is gone.
    pub async fn delete(&self, cluster: &Cluster, uid: &str) -> Result<(), Error> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        let request = http::Request::delete(self.path()).header(CONTENT_TYPE, JSON);
        if_found(send(cluster, request, &options).await.step(|| format!("delete {self}"))).map(drop)
    }
}

fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

async fn send(cluster: &Cluster, request: http::request::Builder, body: &Value) -> kube::Result<Value> {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    cluster.client().request(request.body(body).map_err(kube::Error::HttpError)?).await
}

pub(crate) fn if_found<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if code(&error) == 404 => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The status of the server's answer, or 0 if it gave none.
pub(crate) fn code(error: &Error) -> u16 {
    error.status().map_or(0, |status| status.code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_to_a_path_or_a_query() {
        assert_eq!(Place::core("Secret", "a", "b/c?d").path(), "/api/v1/namespaces/a/secrets/b%2Fc%3Fd");
        assert_eq!(Place::all("x.dev/v1", "Y", "ys").path(), "/apis/x.dev/v1/ys");
    }
}
