//! The requests that the hub makes of a managed cluster. Each ends within a timeout.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_kubernetes::apply::Applier;
use drover_kubernetes::spoke::{Credential, Refusal, promptly};
use drover_kubernetes::{Cluster, Error, Step};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind};
use serde_json::json;

/// Every cluster has it, so the hub's account needs no namespace of its own.
const HOME: &str = "kube-system";

/// A cluster fills a token in within moments.
const TOKEN_POLL: Duration = Duration::from_millis(200);

/// What a cluster says goes into status, and the cluster may say anything.
const LONGEST_TEXT: usize = 500;

/// The claim that tells one cluster from every other.
pub const IDENTITY_CLAIM: &str = "id.k8s.io";

/// What came of asking a cluster about itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// Its version of Kubernetes, and its claims.
    Answered(String, BTreeMap<&'static str, String>),
    /// It does not accept the credential.
    Rejected(String),
    /// Its API server answered with a fault.
    Unwell(String),
    /// It did not answer, or could not be asked.
    Silent(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the kubeconfig {0}")]
    Refused(#[from] Refusal),
    #[error("{}", cut(&.0.to_string()))]
    Request(#[from] Error),
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()
}

async fn in_time<T>(step: &str, requests: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    promptly(async { Ok(requests.await) }).await.step(|| step.to_owned())?
}

/// A cluster's version of Kubernetes, and the claims that say which cluster it is.
pub async fn identify(cluster: &Cluster) -> Result<(String, BTreeMap<&'static str, String>), Error> {
    let ask = async {
        let home = cluster.all::<Namespace>().get_metadata(HOME).await?;
        let version = cut(&cluster.client().apiserver_version().await?.git_version);
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("config.openshift.io", "v1", "ClusterVersion"));
        let openshift = match Api::<DynamicObject>::all_with(cluster.client(), &kind).get("version").await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            found => Some(found?),
        };
        // A cluster that drover runs has a ClusterVersion too.
        let (label, drover) = drover_api::config::OWN_LABEL;
        let is_drovers = |found: &DynamicObject| {
            found
                .metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(label))
                .is_some_and(|owner| owner == drover)
        };
        let openshift = openshift.filter(|found| !is_drovers(found)).map(|found| found.data);
        let product = if openshift.is_some() { "OpenShift" } else { "Other" };
        let openshift = openshift.unwrap_or_default();
        let claims = [
            (IDENTITY_CLAIM, home.metadata.uid.as_deref()),
            ("id.openshift.io", openshift["spec"]["clusterID"].as_str()),
            ("kubeversion.open-cluster-management.io", Some(version.as_str())),
            ("product.open-cluster-management.io", Some(product)),
            ("version.openshift.io", openshift["status"]["desired"]["version"].as_str()),
        ];
        let claims = claims.into_iter().filter_map(|(name, value)| Some((name, cut(value?)))).collect();
        Ok((version, claims))
    };
    promptly(ask).await.step(|| "ask the cluster about itself".into())
}

pub async fn probe(stored: &Secret, is_confined: bool) -> Contact {
    let ask = async { Ok(identify(&Credential::of(stored)?.connect(is_confined)?).await?) };
    let failure: Failure = match ask.await {
        Ok((version, claims)) => return Contact::Answered(version, claims),
        Err(failure) => failure,
    };
    match &failure {
        Failure::Refused(Refusal::Confined(_)) => Contact::Silent(failure.to_string()),
        Failure::Refused(_) => Contact::Rejected(failure.to_string()),
        Failure::Request(error) => match error.status().map(|status| status.code) {
            Some(401 | 403) => Contact::Rejected(failure.to_string()),
            Some(_) => Contact::Unwell(failure.to_string()),
            None => Contact::Silent(failure.to_string()),
        },
    }
}

/// Makes a service account for the hub, and gives a credential that is known to work. It is safe to repeat.
///
/// The binding owns the account and its token, so that the account can remove all three with one request.
pub async fn enrol(admin: &Credential, account: &str, is_confined: bool) -> Result<Credential, Failure> {
    let cluster = admin.connect(is_confined)?;
    let make = async {
        let (mut applier, rbac) = (Applier::new(cluster.clone(), "drover-hub"), "rbac.authorization.k8s.io");
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": account},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": HOME}],
        });
        let owner = applier.apply(&binding).await?;
        let owner =
            json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": account, "uid": owner.uid});
        let mut metadata = json!({"name": account, "namespace": HOME, "ownerReferences": [owner]});
        applier.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;
        // Such a token does not expire, as one would while a site is cut off.
        metadata["annotations"] = json!({"kubernetes.io/service-account.name": account});
        let kind = "kubernetes.io/service-account-token";
        applier
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind}))
            .await
    };
    in_time("make the hub's service account", make).await?;
    let wait = async {
        loop {
            let data = Api::<Secret>::namespaced(cluster.client(), HOME).get(account).await?.data;
            match data.filter(|data| data.contains_key("token")) {
                Some(data) => return Ok(data),
                None => tokio::time::sleep(TOKEN_POLL).await,
            }
        }
    };
    let mut data =
        promptly(wait).await.step(|| "get a token from the cluster's controller manager".into())?;
    let mut field = |key: &str| data.remove(key).unwrap_or_default().0;
    let own = admin.with_token(&String::from_utf8_lossy(&field("token")));
    if !own.verifies_server() {
        let pinned = own.with_authorities(&BASE64_STANDARD.encode(field("ca.crt")));
        if let Ok(cluster) = pinned.connect(is_confined)
            && identify(&cluster).await.is_ok()
        {
            return Ok(pinned);
        }
    }
    identify(&own.connect(is_confined)?).await?;
    Ok(own)
}

/// Takes the hub's service account off a cluster, and touches nothing else there.
pub async fn withdraw(stored: &Secret, account: &str, is_confined: bool) -> Result<(), Failure> {
    let bindings = Credential::of(stored)?.connect(is_confined)?.all::<ClusterRoleBinding>();
    let deleted = promptly(bindings.delete(account, &DeleteParams::background())).await;
    Ok(deleted.map(drop).step(|| "remove the hub's service account".into())?)
}
