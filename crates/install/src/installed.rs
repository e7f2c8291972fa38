//! Finds and deletes what earlier installations have made.

use std::fmt;

use drover_kubernetes::{Cluster, Error, Step};
use k8s_openapi::api::admissionregistration::v1 as admission;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{ResourceQuota, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Preconditions};
use serde_json::Value;

/// Holds the object's own name, so that a copy which someone has made under another is not taken for ours.
pub(crate) const MARK: &str = "drover.dev/installed-as";

/// Keeps a list of a fleet's objects from being one large answer.
const PAGE: u32 = 500;

/// In the order of applying. They are removed in reverse, so the agent never has its rights without its policy.
pub(crate) const KINDS: &[fn() -> ApiResource] = &[
    || ApiResource::erase::<ResourceQuota>(&()),
    || ApiResource::erase::<ServiceAccount>(&()),
    || ApiResource::erase::<admission::ValidatingAdmissionPolicy>(&()),
    || ApiResource::erase::<admission::ValidatingAdmissionPolicyBinding>(&()),
    || ApiResource::erase::<ClusterRole>(&()),
    || ApiResource::erase::<Role>(&()),
    || ApiResource::erase::<ClusterRoleBinding>(&()),
    || ApiResource::erase::<RoleBinding>(&()),
    || ApiResource::erase::<Service>(&()),
    || ApiResource::erase::<PodDisruptionBudget>(&()),
    || ApiResource::erase::<Deployment>(&()),
    || ApiResource::erase::<DaemonSet>(&()),
    || ApiResource::erase::<admission::ValidatingWebhookConfiguration>(&()),
];

/// An object's place in the order of applying. Namespaces have none, and so come first.
pub(crate) fn rank(object: &Value) -> Option<usize> {
    KINDS.iter().position(|kind| object["kind"] == kind().kind)
}

/// An object in the cluster, without its body.
pub(crate) struct Found {
    pub resource: ApiResource,
    pub metadata: ObjectMeta,
}

impl Found {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn is(&self, object: &Value) -> bool {
        object["kind"] == self.resource.kind
            && object["metadata"]["name"] == self.name()
            && object["metadata"]["namespace"].as_str() == self.metadata.namespace.as_deref()
    }

    pub fn api(&self, cluster: &Cluster) -> Api<DynamicObject> {
        match &self.metadata.namespace {
            Some(namespace) => Api::namespaced_with(cluster.client(), namespace, &self.resource),
            None => Api::all_with(cluster.client(), &self.resource),
        }
    }

    /// Whether this call deleted it.
    pub async fn delete(&self, cluster: &Cluster) -> Result<bool, Error> {
        let same = Preconditions { uid: self.metadata.uid.clone(), resource_version: None };
        let outcome =
            self.api(cluster).delete(self.name(), &DeleteParams::background().preconditions(same)).await;
        match outcome.step(|| format!("delete {self}")) {
            Err(error) if error.is_stale() => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.resource.kind, self.name(), self.metadata.namespace.as_deref()))
    }
}

/// `role/a in b`.
pub(crate) fn shown(kind: &str, name: &str, namespace: Option<&str>) -> String {
    let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("{}/{name}{place}", kind.to_lowercase())
}

/// Every object of a kind that `parameters` select, and that is `wanted`.
pub(crate) async fn list(
    cluster: &Cluster,
    resource: &ApiResource,
    parameters: ListParams,
    wanted: impl Fn(&ObjectMeta) -> bool,
) -> Result<Vec<Found>, Error> {
    let api = Api::<DynamicObject>::all_with(cluster.client(), resource);
    let (mut parameters, mut found) = (parameters.limit(PAGE), Vec::new());
    loop {
        let page = api.list_metadata(&parameters).await.step(|| format!("list {}", resource.plural))?;
        let kept = page.items.into_iter().map(|item| item.metadata).filter(&wanted);
        found.extend(kept.map(|metadata| Found { resource: resource.clone(), metadata }));
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(found);
        }
    }
}

/// All that has our mark, in the order of removing.
pub(crate) async fn all(cluster: &Cluster) -> Result<Vec<Found>, Error> {
    let is_original =
        |found: &ObjectMeta| found.labels.as_ref().and_then(|labels| labels.get(MARK)) == found.name.as_ref();
    let mut found = Vec::new();
    for kind in KINDS.iter().rev() {
        found.extend(list(cluster, &kind(), ListParams::default().labels(MARK), is_original).await?);
    }
    Ok(found)
}
