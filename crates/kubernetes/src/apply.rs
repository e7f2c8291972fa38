//! Applies and deletes objects of any kind.

use std::collections::HashMap;
use std::fmt;

use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::core::{GroupVersion, GroupVersionKind};
use kube::discovery::{self, Scope};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cluster, Error, Step};

/// An object that was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The version that it was applied in.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if its kind has one.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Tells it from a later object of the same name.
    pub uid: String,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// Server-side apply under one field manager, which remembers how each kind is served.
pub struct Applier {
    cluster: Cluster,
    manager: &'static str,
    kinds: HashMap<(String, String), (ApiResource, Scope)>,
}

impl Applier {
    /// An applier that writes as `manager`.
    pub fn new(cluster: Cluster, manager: &'static str) -> Self {
        Self { cluster, manager, kinds: HashMap::new() }
    }

    /// Makes the cluster's object agree with `object`, taking over the fields that it sets.
    pub async fn apply(&mut self, object: &Value) -> Result<Applied, Error> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (api_version, kind, name) =
            (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
        let mut object = object.clone();
        // An object saved with `kubectl get` carries these, and they would fail the request.
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| {
                !["resourceVersion", "uid", "managedFields", "creationTimestamp"].contains(&key.as_str())
            });
        }
        let params = PatchParams::apply(self.manager).force();
        let stored = async {
            let api = self.api(&api_version, &kind, object["metadata"]["namespace"].as_str()).await?;
            api.patch(&name, &params, &Patch::Apply(&object)).await
        };
        let stored = stored.await.step(|| format!("apply {}/{name}", kind.to_lowercase()))?;
        Ok(Applied {
            api_version,
            kind,
            namespace: stored.namespace(),
            name,
            uid: stored.uid().unwrap_or_default(),
        })
    }

    /// Gives the fields that this manager has of that very object to another, and adds annotations.
    pub async fn hand_over(&mut self, object: &Applied, to: &str, annotations: Value) -> Result<(), Error> {
        let from = self.manager;
        let handed = async {
            let api = self.api_of(object).await?;
            let found = api.get(&object.name).await?.metadata;
            if found.uid.as_ref() != Some(&object.uid) {
                return Ok(());
            }
            let mut managers = found.managed_fields.unwrap_or_default();
            managers
                .iter_mut()
                .filter(|entry| entry.manager.as_deref() == Some(from))
                .for_each(|entry| entry.manager = Some(to.to_owned()));
            let metadata = serde_json::json!({"resourceVersion": found.resource_version, "annotations": annotations, "managedFields": managers});
            api.patch(
                &object.name,
                &PatchParams::default(),
                &Patch::Merge(serde_json::json!({"metadata": metadata})),
            )
            .await
            .map(drop)
        };
        match handed.await.step(|| format!("hand over {object}")) {
            Err(error) if error.status().is_some_and(|status| status.is_not_found()) => Ok(()),
            outcome => outcome,
        }
    }

    /// Whether that very object is still there, and not being deleted.
    pub async fn exists(&mut self, object: &Applied) -> Result<bool, Error> {
        let found = async { self.api_of(object).await?.get(&object.name).await }.await;
        match found.step(|| format!("read {object}")) {
            Ok(found) => Ok(found.metadata.uid.as_ref() == Some(&object.uid)
                && found.metadata.deletion_timestamp.is_none()),
            Err(error) if error.is_stale() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Deletes that very object. It is no fault if it is gone.
    pub async fn delete(&mut self, object: &Applied) -> Result<(), Error> {
        let same = Preconditions { uid: Some(object.uid.clone()), resource_version: None };
        let params = DeleteParams::background().preconditions(same);
        match async { self.api_of(object).await?.delete(&object.name, &params).await }
            .await
            .step(|| format!("delete {object}"))
        {
            Err(error) if !error.is_stale() => Err(error),
            _ => Ok(()),
        }
    }

    async fn api_of(&mut self, object: &Applied) -> kube::Result<Api<DynamicObject>> {
        self.api(&object.api_version, &object.kind, object.namespace.as_deref()).await
    }

    async fn api(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> kube::Result<Api<DynamicObject>> {
        let key = (api_version.to_owned(), kind.to_owned());
        let (resource, scope) = match self.kinds.get(&key) {
            Some(known) => known.clone(),
            None => self.discover(api_version, kind).await?,
        };
        let api = match scope {
            Scope::Cluster => Api::all_with(self.cluster.client(), &resource),
            Scope::Namespaced => {
                let namespace = namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default");
                Api::namespaced_with(self.cluster.client(), namespace, &resource)
            }
        };
        self.kinds.insert(key, (resource, scope));
        Ok(api)
    }

    async fn discover(&self, api_version: &str, kind: &str) -> kube::Result<(ApiResource, Scope)> {
        let unserved = || {
            let message = format!("the cluster has no kind {kind} in {api_version}");
            kube::Error::Api(kube::core::Status::failure(&message, "NotFound").with_code(404).boxed())
        };
        // The version becomes part of a URL.
        if !api_version
            .split('/')
            .all(|part| part.starts_with(char::is_alphanumeric) && !part.contains(['?', '#', '%']))
        {
            return Err(unserved());
        }
        let version: GroupVersion = api_version.parse().map_err(|_| unserved())?;
        let wanted = GroupVersionKind::gvk(&version.group, &version.version, kind);
        match discovery::pinned_kind(&self.cluster.client(), &wanted).await {
            Ok((resource, capabilities)) => Ok((resource, capabilities.scope)),
            Err(kube::Error::Api(status)) if status.code == 404 => Err(unserved()),
            Err(kube::Error::Discovery(_)) => Err(unserved()),
            Err(error) => Err(error),
        }
    }
}
