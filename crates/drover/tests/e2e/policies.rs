//! Policies on a hub, against another real control plane.

mod evaluation;
mod templates;
mod upgrades;

use std::fs;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Cluster, Kubectl, Running, eventually, until};

const POLICY: &str = "policy.open-cluster-management.io";
const CLUSTER: &str = "cluster.open-cluster-management.io";

/// A hub that runs only the controllers of policies, so the tests stand in for import and for an installer.
struct Pair {
    controller: Running,
    hub: Cluster,
    spoke: Cluster,
}

/// One test's part of the pair: a namespace of this name on each side, and the clusters that have it as a label.
struct Team {
    name: &'static str,
    pair: Arc<Pair>,
}

impl Team {
    fn new(name: &'static str) -> Self {
        static SHARED: Mutex<Weak<Pair>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let pair = shared.upgrade().unwrap_or_else(|| {
            let (hub, spoke) = (Cluster::start(), Cluster::start());
            hub.drover("install --crds-only").exited(0);
            Arc::new(Pair { controller: hub.controller("--only policies"), hub, spoke })
        });
        *shared = Arc::downgrade(&pair);
        drop(shared);
        let team = Self { name, pair };
        team.spoke().run(&format!("create namespace {name}"));
        team.hub().run(&format!("create namespace {name}"));
        let selector = json!({"labelSelector": {"matchLabels": {"team": name}}});
        team.hub().create(&[
            team.object(
                &format!("{CLUSTER}/v1beta2"),
                "ManagedClusterSetBinding",
                "global",
                json!({"spec": {"clusterSet": "global"}}),
            ),
            team.object(
                &format!("{CLUSTER}/v1beta1"),
                "Placement",
                "all",
                json!({"spec": {"predicates": [{"requiredClusterSelector": selector}]}}),
            ),
        ]);
        team
    }

    fn hub(&self) -> &Kubectl {
        &self.pair.hub.kubectl
    }

    fn spoke(&self) -> &Kubectl {
        &self.pair.spoke.kubectl
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
        (fields["metadata"]["name"], fields["metadata"]["namespace"]) = (name.into(), self.name.into());
        fields
    }

    fn config_map(&self, name: &str, data: Value) -> Value {
        self.object("v1", "ConfigMap", name, json!({"data": data}))
    }

    /// The one spoke stands for every cluster.
    fn import(&self, cluster: &str) {
        self.import_with(cluster, &fs::read_to_string(self.pair.spoke.path(".drover/kubeconfig")).unwrap());
    }

    fn import_with(&self, cluster: &str, kubeconfig: &str) {
        let secret = json!({"name": "drover-hub-kubeconfig", "namespace": cluster, "labels": {"drover.dev/hub-credential": ""}});
        let managed = json!({"name": cluster, "labels": {"team": self.name}});
        self.hub().create(&[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": cluster}}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"kubeconfig": kubeconfig}}),
            json!({"apiVersion": format!("{CLUSTER}/v1"), "kind": "ManagedCluster", "metadata": managed, "spec": {"hubAcceptsClient": true}}),
        ]);
        self.set_condition(
            &format!("managedcluster/{cluster}"),
            "ManagedClusterConditionAvailable",
            "True",
            "Test",
        );
    }

    fn set_condition(&self, what: &str, kind: &str, status: &str, reason: &str) {
        let conditions = json!([{"type": kind, "status": status, "reason": reason}]);
        self.hub()
            .patch(&format!("{what} --subresource status"), &json!({"status": {"conditions": conditions}}));
    }

    /// Creates an informing policy of one ConfigurationPolicy, bound to all the team's clusters, once `edit` has had it.
    fn govern(&self, name: &str, mut rule: Value, edit: impl FnOnce(&mut Value)) {
        rule["evaluationInterval"] = json!({"compliant": "1s", "noncompliant": "1s"});
        let rule = json!({"apiVersion": format!("{POLICY}/v1"), "kind": "ConfigurationPolicy", "metadata": {"name": name}, "spec": rule});
        let spec = json!({"disabled": false, "remediationAction": "inform", "policy-templates": [{"objectDefinition": rule}]});
        let mut policy = self.object(&format!("{POLICY}/v1"), "Policy", name, json!({"spec": spec}));
        edit(&mut policy);
        self.hub().create(&[policy, self.binding(name, name, (CLUSTER, "Placement", "all"), json!({}))]);
    }

    fn binding(
        &self,
        name: &str,
        policy: &str,
        (group, kind, placement): (&str, &str, &str),
        mut fields: Value,
    ) -> Value {
        fields["placementRef"] = json!({"apiGroup": group, "kind": kind, "name": placement});
        fields["subjects"] = json!([{"apiGroup": POLICY, "kind": "Policy", "name": policy}]);
        self.object(&format!("{POLICY}/v1"), "PlacementBinding", name, fields)
    }

    fn on_hub(&self, what: &str) -> Value {
        self.hub().get(&format!("-n {} {what}", self.name))
    }

    /// Null if the spoke has no such object.
    fn on_spoke(&self, what: &str) -> Value {
        let text = self.spoke().run(&format!("get -n {} {what} --ignore-not-found -o json", self.name));
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Waits until a cluster's copy has this action and verdict, with this in its latest message, and gives the copy.
    #[track_caller]
    fn until_verdict(&self, cluster: &str, policy: &str, state: &str, part: &str) -> Value {
        eventually(|| {
            let found =
                self.hub().attempt(&format!("get -n {cluster} policy/{}.{policy} -o json", self.name));
            let copy: Value = serde_json::from_str(&found.stdout).map_err(|_| found.stderr)?;
            let text = |pointer| copy.pointer(pointer).and_then(Value::as_str).unwrap_or("-");
            let is_it = format!("{} {}", text("/spec/remediationAction"), text("/status/compliant")) == state
                && copy["status"]["observedGeneration"] == copy["metadata"]["generation"]
                && text("/status/details/0/history/0/message").contains(part);
            if is_it { Ok(copy.clone()) } else { Err(format!("{policy} has {}", copy["status"])) }
        })
    }

    /// Waits until an original has these verdicts: its own, and then each cluster's.
    #[track_caller]
    fn until_overall(&self, policy: &str, expected: &str) {
        let verdicts = || {
            let status = self.on_hub(&format!("policy/{policy}"))["status"].take();
            let all = std::iter::once(&status).chain(status["status"].as_array().into_iter().flatten());
            Vec::from_iter(all.map(|each| each["compliant"].as_str().unwrap_or("-"))).join(" ")
        };
        until(verdicts, |found| found == expected);
    }
}

fn wishes(all: &[(&str, Value)]) -> Value {
    let all = all.iter().map(|(kind, object)| json!({"complianceType": kind, "objectDefinition": object}));
    json!({"object-templates": Vec::from_iter(all)})
}

fn enforce(policy: &mut Value) {
    policy["spec"]["remediationAction"] = "enforce".into();
}
