//! A hub and another cluster, each a real control plane.

mod adopt;
mod import;
mod instances;
mod rehearsal;

use std::fs;
use std::net::TcpListener;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Cluster, Finished, Kubectl, Repository, Running, drover, run, until};

pub const AVAILABLE: &str = "ManagedClusterConditionAvailable";

/// A hub with every controller. Its spoke stands for any number of managed clusters.
pub struct Pair {
    _controller: Running,
    pub hub: Cluster,
    pub spoke: Cluster,
}

impl Pair {
    /// Tests that run at one time share one, each with cluster names of its own.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Pair>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let pair = shared.upgrade().unwrap_or_else(Self::start);
        *shared = Arc::downgrade(&pair);
        pair
    }

    pub fn start() -> Arc<Self> {
        let (hub, spoke) = (Cluster::start(), Cluster::start());
        hub.drover("install --crds-only").exited(0);
        Arc::new(Self { _controller: hub.controller("--poll 1"), hub, spoke })
    }

    pub fn kubectl(&self) -> &Kubectl {
        &self.hub.kubectl
    }

    pub fn admin_kubeconfig(&self) -> String {
        fs::read_to_string(self.spoke.path(".drover/kubeconfig")).unwrap()
    }

    /// Gives the spoke the node of a site.
    pub fn add_node(&self, site: &str) {
        let metadata = json!({"name": format!("{site}.example")});
        self.spoke.kubectl.create(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})]);
    }

    /// Other tests have imported the same spoke under their own names, which `adopt` would refuse.
    pub fn adopt(&self, name: &str, repository: &Repository, more: &str) -> Finished {
        self.adopt_if_proven(name, repository, &format!("--skip-identity-check {more}"))
    }

    pub fn adopt_if_proven(&self, name: &str, repository: &Repository, more: &str) -> Finished {
        let mut command = drover(&self.hub.path(""), &format!("adopt {name} {more} --cluster-kubeconfig"));
        run(command.arg(self.spoke.path(".drover/kubeconfig")).arg("--repo").arg(repository.path("")))
    }

    pub fn follow(&self, name: &str, repository: &Repository, path: &str) {
        self.kubectl().create(&[application(name, repository, path)]);
    }

    pub fn application(&self, name: &str) -> Value {
        self.kubectl().get(&format!("-n openshift-gitops application/{name}"))["status"].take()
    }

    #[track_caller]
    pub fn until_healthy(&self, application: &str, commit: &str) {
        until(
            || self.application(application),
            |status| {
                status["sync"]["revision"] == commit
                    && status["sync"]["status"] == "Synced"
                    && status["health"]["status"] == "Healthy"
            },
        );
    }

    #[track_caller]
    pub fn until_available(&self, cluster: &str) {
        until(|| self.has(&format!("managedcluster/{cluster}")), |has| *has);
        for kind in ["HubAcceptedManagedCluster", "ManagedClusterJoined", AVAILABLE] {
            self.kubectl().until_condition(&format!("managedcluster/{cluster}"), kind, "True", "");
        }
    }

    pub fn has(&self, what: &str) -> bool {
        !self.kubectl().run(&format!("get {what} --ignore-not-found -o name")).is_empty()
    }

    #[track_caller]
    pub fn until_gone(&self, what: &str) {
        until(|| self.has(what), |has| !has);
    }
}

/// A port that stands for a BMC or a cluster, and never answers.
struct MockSilence(TcpListener);

impl MockSilence {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    fn bmc(&self) -> String {
        format!("redfish-virtualmedia+http://{}/redfish/v1/Systems/1", self.address())
    }

    #[track_caller]
    fn assert_never_dialled(&self) {
        assert_eq!(self.0.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}

/// An Application of a directory, which syncs, heals and prunes by itself.
pub fn application(name: &str, repository: &Repository, path: &str) -> Value {
    let spec = json!({
        "project": "default",
        "source": {"repoURL": repository.url(), "path": path},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
        "syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "syncOptions": ["CreateNamespace=true"]},
    });
    let metadata = json!({"name": name, "namespace": "openshift-gitops"});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn secret(namespace: &str, name: &str, fields: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": fields})
}

/// A SiteConfig as a person writes one.
pub fn site_config(name: &str, bmc: &str) -> String {
    format!(
        r#"# The rack by the door.
apiVersion: ran.openshift.io/v1
kind: SiteConfig
metadata: {{name: {name}, namespace: {name}}}
spec:
  baseDomain:   example
  pullSecretRef: {{name: pull}}
  clusterImageSetNameRef: "4.17"
  clusters:
  - clusterName: {name}
    clusterLabels: {{site: {name}}}
    machineNetwork:
    - cidr: 192.0.2.0/24  # shared with the cameras

    nodes:
    - hostName: {name}.example
      bmcAddress: {bmc}
      bmcCredentialsName: {{name: bmc}}
      bootMACAddress: "02:00:00:00:00:01"
      nodeLabels: {{rack: door}}
      rootDeviceHints: {{deviceName: /dev/sdb}}
"#
    )
}

/// A repository whose directory `sites` has a kustomization with no site in it.
pub fn sites_repository(name: &str) -> Repository {
    let repository = Repository::new(None);
    repository.write(".drover.yaml", "extraManifests: extra\n");
    repository.save("extra/motd.yaml", &[crate::support::objects::file_config("motd", "/etc/motd", "hello")]);
    repository.save("sites/notes.yaml", &[crate::support::objects::config_map(name)]);
    repository.write(
        "sites/kustomization.yaml",
        "resources:\n  - notes.yaml\ngenerators:\n# one line for each site\n",
    );
    repository
}

pub fn instance(name: &str, hosts: &[&str], bmc: &str) -> Value {
    let templates = |level| json!([{"name": format!("ai-{level}-templates-v1"), "namespace": "templates"}]);
    let node = |(index, host): (usize, &&str)| {
        json!({
            "hostName": format!("{host}.example"), "role": if index == 0 { "master" } else { "worker" },
            "bmcAddress": format!("{bmc}{index}"), "bmcCredentialsName": {"name": "bmc"},
            "bootMACAddress": format!("02:00:00:00:01:0{index}"), "templateRefs": templates("node"),
        })
    };
    json!({
        "apiVersion": "siteconfig.open-cluster-management.io/v1alpha1",
        "kind": "ClusterInstance",
        "metadata": {"name": name, "namespace": name},
        "spec": {
            "clusterName": name, "baseDomain": "example", "clusterImageSetNameRef": "4.17",
            "machineNetwork": [{"cidr": "192.0.2.0/24"}], "pullSecretRef": {"name": "pull"},
            "templateRefs": templates("cluster"), "nodes": Vec::from_iter(hosts.iter().enumerate().map(node)),
        },
    })
}
