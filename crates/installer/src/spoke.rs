//! The requests that the hub makes of a cluster that it is installing. Each is safe to repeat, and ends in time.

use std::collections::BTreeMap;

use drover_kubernetes::apply::Applier;
use drover_kubernetes::node::{self, ROLE_PREFIX};
use drover_kubernetes::spoke::{Credential, promptly};
use drover_kubernetes::{Cluster, Error, Id, Step};
use drover_manifest::listed;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::decide::Nodes;
use crate::keys::random_hex;
use crate::site::{MASTER, WORKER};
use crate::stored::Member;

const MANAGER: &str = "drover-installer";

/// Each order to join brings a token of its own.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

/// What a cluster says goes into status, and the cluster may say anything.
const LONGEST_TEXT: usize = 500;

pub(crate) struct Spoke(Cluster);

pub(crate) fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()
}

async fn in_time<T>(step: &str, requests: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
    let outcome = promptly(async { Ok(requests.await) }).await.step(|| step.to_owned()).flatten();
    outcome.map_err(|error| cut(&format!("in the cluster, the hub {error}")))
}

impl Spoke {
    pub fn connect(kubeconfig: &str, is_confined: bool) -> Result<Self, String> {
        let cluster = Credential::parse(kubeconfig.as_bytes()).and_then(|admin| admin.connect(is_confined));
        cluster.map(Self).map_err(|refusal| format!("the cluster's admin kubeconfig {refusal}"))
    }

    pub async fn nodes(&self) -> Nodes {
        const STEP: &str = "list the nodes";
        let list = async { self.0.all::<Node>().list(&Default::default()).await.step(|| STEP.to_owned()) };
        let cause = |each: &Node| {
            let told = node::condition(each, "Ready").and_then(|ready| ready.message.as_deref());
            (!node::is_ready(each)).then(|| cut(told.unwrap_or("its kubelet has not said why")))
        };
        Ok(in_time(STEP, list).await?.iter().map(|each| (each.name_any(), cause(each))).collect())
    }

    /// A bootstrap token, as kubeadm would make it.
    pub async fn token(&self, now: Timestamp) -> Result<String, String> {
        let (id, secret) = (random_hex(3)?, random_hex(8)?);
        let token = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
            "stringData": {
                "token-id": id, "token-secret": secret,
                "expiration": (now + TOKEN_LIFETIME).strftime("%FT%TZ").to_string(),
                "usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        });
        in_time("make a bootstrap token", Applier::new(self.0.clone(), MANAGER).apply(&token)).await?;
        Ok(format!("{id}.{secret}"))
    }

    /// Gives a node the roles that pools go by, which a kubelet may not give itself.
    pub async fn label(
        &self,
        member: &Member,
        own: &BTreeMap<String, String>,
        takes_work: bool,
    ) -> Result<(), String> {
        let roles =
            [(MASTER, member.is_control_plane), (WORKER, takes_work)].into_iter().filter(|(_, has)| *has);
        let mut labels = own.clone();
        labels.extend(roles.map(|(role, _)| (format!("{ROLE_PREFIX}{role}"), String::new())));
        let step = format!("label the node {}", member.hostname);
        let update = async {
            let node = self.0.all::<Node>().get(&member.hostname).await.step(|| step.clone())?;
            let mut taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
            taints.retain(|taint| !takes_work || taint.key != format!("{ROLE_PREFIX}control-plane"));
            self.0.update(&node, json!({"metadata": {"labels": labels}, "spec": {"taints": taints}})).await
        };
        in_time(&step, update).await.map(drop)
    }

    /// One that fails does not stop the rest, since it may need a later one's CRD or namespace.
    pub async fn apply(&self, manifests: &[Value]) -> Result<(), String> {
        let (mut applier, mut faults) = (Applier::new(self.0.clone(), MANAGER), Vec::new());
        for manifest in manifests {
            let Id { kind, name, .. } = Id::of(manifest);
            let attempt = async {
                match applier.apply(manifest).await {
                    Err(error) if error.status().is_none() && self.nodes().await.is_err() => Err(error),
                    outcome => Ok(outcome.err()),
                }
            };
            let refusal = in_time("apply an extra manifest", attempt).await?;
            faults.extend(refusal.map(|error| cut(&format!("{kind} {name}: {}", error.cause()))));
        }
        if faults.is_empty() {
            Ok(())
        } else {
            Err(format!("the cluster refuses extra manifests: {}", listed(faults, 3)))
        }
    }
}
