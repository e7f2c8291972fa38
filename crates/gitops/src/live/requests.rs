//! Reads, writes and deletes one object. Each write is safe to repeat, and is recorded for the next decision.

use std::sync::Arc;

use drover_kubernetes::{Error, Id, Step};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::api::{DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Entry, MANAGER, Watched, timely};

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// While one of these shares a field with us, the field would stay when it leaves the repository.
const FORMER_MANAGERS: [&str; 4] =
    ["argocd-controller", "kubectl", "kubectl-client-side-apply", "kubectl-create"];

/// A busy controller may change an object between our reading it and deleting it.
const DELETE_TRIES: usize = 5;

/// How an object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Apply,
    Create,
    /// The body must have the resource version that it replaces.
    Replace,
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Foreground,
    Background,
    Orphan,
}

#[derive(Clone)]
struct Request<'a> {
    method: Method,
    id: &'a Id,
    version: &'a str,
    query: String,
    body: Option<(&'static str, &'a Value)>,
    accept: &'static str,
}

impl Watched {
    /// The whole object, in one version. `None` if it does not exist.
    pub async fn read(&self, id: &Id, version: &str) -> Result<Option<Value>, Error> {
        self.found(id, version, JSON).await
    }

    /// What `body` would become.
    pub async fn try_out(&self, id: &Id, version: &str, body: &Value, write: Write) -> Result<Value, Error> {
        let mut request = Self::writing(id, version, body, write);
        request.query += "&dryRun=All";
        self.send_object(request).await.step(|| format!("try out {id}"))
    }

    pub async fn write(
        &self,
        id: &Id,
        version: &str,
        body: &Value,
        write: Write,
    ) -> Result<Arc<Entry>, Error> {
        let accept = if self.is_assessed { JSON } else { METADATA };
        let written = async {
            let written: DynamicObject =
                self.send_object(Request { accept, ..Self::writing(id, version, body, write) }).await?;
            match without_former_managers(&written.metadata) {
                Some(patch) => {
                    let request = Request {
                        method: Method::PATCH,
                        id,
                        version,
                        query: String::new(),
                        body: Some((MERGE, &patch)),
                        accept,
                    };
                    // After a conflict they stay until the next write.
                    Ok(self.send(request).await.unwrap_or(written))
                }
                None => Ok(written),
            }
        };
        let written: DynamicObject = written.await.step(|| format!("apply {id}"))?;
        let (id, entry) = self.entry((written.metadata, self.is_assessed.then_some(written.data)));
        self.record(id, entry.clone());
        Ok(entry)
    }

    /// Annotates the object of that UID, if it is still there and is being deleted.
    pub async fn annotate_leaving(&self, id: &Id, uid: &str, annotations: Value) -> Result<(), Error> {
        let version = self.version();
        let found: Option<DynamicObject> = self.found(id, version, METADATA).await?;
        let metadata = found.map(|found| found.metadata).unwrap_or_default();
        if metadata.uid.as_deref() != Some(uid) || metadata.deletion_timestamp.is_none() {
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
        let body = Some((MERGE, &patch));
        let request =
            Request { method: Method::PATCH, id, version, query: String::new(), body, accept: METADATA };
        self.send::<serde::de::IgnoredAny>(request).await.map(drop).step(|| format!("annotate {id}"))
    }

    /// Deletes an object if the server's own copy, and not only the cache's, passes `is_it`.
    pub async fn delete(
        &self,
        id: &Id,
        propagation: Propagation,
        is_it: impl Fn(&Entry) -> bool,
    ) -> Result<(), Error> {
        let (version, mut tries) = (self.version(), 0);
        loop {
            let uid = self.get(id).map(|entry| entry.uid.clone()).unwrap_or_default();
            let Some(DynamicObject { metadata, .. }) = self.found(id, version, METADATA).await? else {
                self.record_deletion(id, &uid);
                return Ok(());
            };
            let entry = Entry::new(id, &metadata, None);
            if !is_it(&entry) {
                return Ok(());
            }
            let preconditions = json!({"uid": metadata.uid, "resourceVersion": metadata.resource_version});
            let options =
                json!({"propagationPolicy": format!("{propagation:?}"), "preconditions": preconditions});
            let request = Request {
                method: Method::DELETE,
                id,
                version,
                query: String::new(),
                body: Some((JSON, &options)),
                accept: JSON,
            };
            tries += 1;
            match self.send::<serde::de::IgnoredAny>(request).await.step(|| format!("delete {id}")) {
                Err(error) if error.is_stale() && tries < DELETE_TRIES => {}
                outcome => return outcome.map(|_| self.record_deletion(id, &entry.uid)),
            }
        }
    }

    async fn found<T: DeserializeOwned>(
        &self,
        id: &Id,
        version: &str,
        accept: &'static str,
    ) -> Result<Option<T>, Error> {
        match self
            .send(Request { method: Method::GET, id, version, query: String::new(), body: None, accept })
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => found.map(Some).step(|| format!("read {id}")),
        }
    }

    fn writing<'a>(id: &'a Id, version: &'a str, body: &'a Value, write: Write) -> Request<'a> {
        let (method, media, force) = match write {
            Write::Apply => (Method::PATCH, APPLY, "&force=true"),
            Write::Create => (Method::POST, JSON, ""),
            Write::Replace => (Method::PUT, JSON, ""),
        };
        Request {
            method,
            id,
            version,
            query: format!("?fieldManager={MANAGER}{force}"),
            body: Some((media, body)),
            accept: JSON,
        }
    }

    /// A server-side apply refuses a null that kubectl's own would have dropped. Some nulls mean something, as in a
    /// chart's values, so they are dropped only then.
    async fn send_object<T: DeserializeOwned>(&self, request: Request<'_>) -> kube::Result<T> {
        match (self.send(request.clone()).await, request.body) {
            (Err(kube::Error::Api(status)), Some((media, body)))
                if status.code == 422 && status.message.contains("null") =>
            {
                self.send(Request { body: Some((media, &without_nulls(body))), ..request }).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn send<T: DeserializeOwned>(
        &self,
        Request { method, id, version, query, body, accept }: Request<'_>,
    ) -> kube::Result<T> {
        let mut path =
            if id.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", self.resource.group) };
        let namespace = ["namespaces", &id.namespace].into_iter().filter(|_| self.is_namespaced);
        let name = Some(&*id.name).filter(|_| method != Method::POST);
        for part in [version].into_iter().chain(namespace).chain([&*self.resource.plural]).chain(name) {
            path.push('/');
            path.extend(part.bytes().map(|byte| match byte {
                b'-' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            }));
        }
        let (media, bytes) =
            body.map_or((JSON, Vec::new()), |(media, body)| (media, body.to_string().into_bytes()));
        let request = http::Request::builder()
            .method(method)
            .uri(path + &query)
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, media);
        let text =
            timely(self.client.request_text(request.body(bytes).map_err(kube::Error::HttpError)?)).await?;
        serde_json::from_str(&text).map_err(kube::Error::SerdeError)
    }
}

/// A patch that makes them give up their claims. Fields that only they set keep their values.
fn without_former_managers(metadata: &ObjectMeta) -> Option<Value> {
    let (former, rest): (Vec<_>, Vec<_>) = metadata.managed_fields.iter().flatten().partition(|entry| {
        entry.subresource.is_none()
            && entry.manager.as_deref().is_some_and(|name| FORMER_MANAGERS.contains(&name))
    });
    (!former.is_empty() && !rest.is_empty())
        .then(|| json!({"metadata": {"resourceVersion": metadata.resource_version, "managedFields": rest}}))
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        other => other.clone(),
    }
}
