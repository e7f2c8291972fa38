//! Whether a running cluster is the one that a site describes.

use anyhow::{anyhow, ensure};
use drover_kubernetes::spoke::{Credential, promptly};
use drover_kubernetes::{Cluster, Error, Step};
use drover_plan::text;
use drover_sites::clusters::{IDENTITY_CLAIM, identify};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

const OPENSHIFT_CLAIM: &str = "id.openshift.io";

/// What a site says of its cluster.
pub struct Description {
    /// `NAME.BASE-DOMAIN`.
    pub domain: String,
    pub hosts: Vec<String>,
}

/// What a cluster says of itself. Only OpenShift has the last three.
#[derive(Default)]
pub struct Facts {
    pub id: String,
    pub server: String,
    nodes: Vec<String>,
    openshift_id: Option<String>,
    domain: String,
    infrastructure: String,
}

impl Facts {
    /// It writes nothing there.
    pub async fn ask(credential: &Credential) -> anyhow::Result<Self> {
        let server = credential.server().to_owned();
        let cluster =
            credential.connect(false).map_err(|refusal| anyhow!("the cluster's kubeconfig {refusal}"))?;
        let (mut review, all) = (SelfSubjectAccessReview::default(), Some("*".to_owned()));
        review.spec.resource_attributes = Some(ResourceAttributes {
            group: all.clone(),
            resource: all.clone(),
            verb: all,
            ..Default::default()
        });
        let review = promptly(cluster.all().create(&PostParams::default(), &review)).await;
        let review = review.step(|| format!("reach the cluster at {server}"))?;
        ensure!(
            review.status.is_some_and(|it| it.allowed),
            "the kubeconfig is not an administrator's of {server}"
        );

        let (_, mut claims) = identify(&cluster).await?;
        let nodes = promptly(cluster.all::<Node>().list_metadata(&ListParams::default())).await;
        let nodes =
            nodes.step(|| "list the cluster's nodes".into())?.iter().map(ResourceExt::name_any).collect();
        let (dns, infrastructure) = (
            setting(&cluster, "DNS", "dnses").await?,
            setting(&cluster, "Infrastructure", "infrastructures").await?,
        );
        Ok(Self {
            id: claims.remove(IDENTITY_CLAIM).unwrap_or_default(),
            server,
            nodes,
            openshift_id: claims.remove(OPENSHIFT_CLAIM),
            domain: text(&dns["spec"]["baseDomain"]).to_owned(),
            infrastructure: text(&infrastructure["status"]["infrastructureName"]).to_owned(),
        })
    }

    /// A ClusterDeployment's `clusterMetadata` for it.
    pub fn record(&self, name: &str) -> Value {
        json!({
            "adminKubeconfigSecretRef": {"name": format!("{name}-admin-kubeconfig")},
            "clusterID": self.openshift_id.as_ref().unwrap_or(&self.id),
            "infraID": if self.infrastructure.is_empty() { name } else { &self.infrastructure },
        })
    }

    /// Whether these are its claims. Clusters that were made from one image differ only in OpenShift's ID.
    pub fn has_claims<'a>(&self, claim: impl Fn(&str) -> Option<&'a str>) -> bool {
        let openshift_ids = claim(OPENSHIFT_CLAIM).zip(self.openshift_id.as_deref());
        claim(IDENTITY_CLAIM) == Some(&self.id) && openshift_ids.is_none_or(|(theirs, own)| theirs == own)
    }

    /// Why it is the site's cluster, or why not. `known` has the IDs that the hub has on record under its name.
    pub fn judge(&self, site: &Description, known: &[String]) -> Result<String, String> {
        let host = self.server.split(['/', ':']).nth(3).unwrap_or_default();
        let by_address = host.strip_prefix("api.").or(host.strip_prefix("api-int."));
        let domain = Some(self.domain.as_str()).filter(|domain| !domain.is_empty()).or(by_address);
        let matched =
            site.hosts.iter().filter(|host| self.nodes.iter().any(|node| is_same_host(host, node))).count();
        let nodes = format!("{matched} of the site's {} hosts are among its nodes", site.hosts.len());
        if let Some(other) =
            known.iter().find(|id| **id != self.id && Some(*id) != self.openshift_id.as_ref())
        {
            return Err(format!("the hub knows a cluster with another ID, {other}, by this name"));
        }
        match (domain, self.nodes.first()) {
            (Some(domain), _) if domain.eq_ignore_ascii_case(&site.domain) => {
                Ok(format!("its domain is {domain}, and {nodes}"))
            }
            (Some(domain), _) => Err(format!("its domain is {domain}, and the site's is {}", site.domain)),
            (None, Some(_)) if matched > 0 => Ok(nodes),
            (None, Some(node)) => {
                Err(format!("none of its nodes, such as {node}, is one of the site's hosts"))
            }
            (None, None) => {
                Ok("it has no nodes and no domain, so nothing shows which cluster it is".to_owned())
            }
        }
    }
}

/// A node may go by its short name, but two domains are two hosts.
fn is_same_host(one: &str, other: &str) -> bool {
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(short));
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}

/// One of OpenShift's settings, or null.
async fn setting(cluster: &Cluster, kind: &str, plural: &str) -> Result<Value, Error> {
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("config.openshift.io", "v1", kind), plural);
    match promptly(Api::<DynamicObject>::all_with(cluster.client(), &resource).get("cluster")).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
        found => found.map(|found| found.data).step(|| format!("read the cluster's {kind}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_known_by_its_id_then_its_domain_then_its_nodes() {
        let site = Description { domain: "east.example".into(), hosts: vec!["a.east.example".into()] };
        let cases: [(_, _, &[&str], &[&str], _); 9] = [
            ("https://192.0.2.1", "east.example", &["renamed"], &["own"], true),
            ("https://api.east.example:6443", "west.example", &["a"], &[], false),
            ("https://api.east.example:6443", "", &["renamed"], &[], true),
            ("https://api.west.example", "", &["a"], &[], false),
            ("https://192.0.2.1", "", &["b", "A"], &[], true),
            ("https://192.0.2.1", "", &["a.west.example"], &[], false),
            ("https://192.0.2.1", "", &["a.east.example"], &[], true),
            ("https://192.0.2.1", "east.example", &["a"], &["other"], false),
            ("https://192.0.2.1", "", &[], &[], true),
        ];
        for (server, domain, nodes, known, is_it) in cases {
            let [nodes, known] =
                [nodes, known].map(|all| Vec::from_iter(all.iter().map(|it| (*it).to_owned())));
            let facts = Facts {
                id: "own".into(),
                server: server.into(),
                domain: domain.into(),
                nodes,
                ..Facts::default()
            };
            let verdict = facts.judge(&site, &known);
            assert_eq!(verdict.is_ok(), is_it, "{server} {domain}: {verdict:?}");
        }
    }
}
