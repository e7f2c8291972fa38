//! A control plane with hollow hosts, replicas of the controller, and rounds of work for faults to interrupt.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::relay::Relay;
use super::witness::Witness;
use crate::support::objects::{config_map, file_config, machine_set};
use crate::support::{Fleet, Repository, Running, drover, names, until};

pub const MAX_UNAVAILABLE: usize = 2;
pub const MACHINES_PER_ROUND: usize = 2;
const WORKERS: usize = 3;

/// All but what `up` runs beside its hosts, and operators, which are left for a process with a Lease of its own.
pub const PARTS: &str = "--only nodes,machinesets,gitops,hosts,clusters,policies";

/// For a leader whose Lease a test waits out.
pub const BRIEF_LEASE: &str = "--leader-elect-lease-duration 13 --leader-elect-renew-deadline 12";

/// For one that must outlast a fault. No test has the patience to wait it out.
pub const LONG_LEASE: &str = "--leader-elect-lease-duration 9000 --leader-elect-renew-deadline 6000";

pub struct Replica {
    pub process: Running,
    /// Its only way to the API server.
    pub link: Relay,
}

impl Replica {
    pub fn until_leading(&mut self) {
        self.process.until_it_says("leading");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().try_into().unwrap()).unwrap(), signal).unwrap();
    }
}

/// One repository is synced to two namespaces: `hub` directly, and `spoke` as if it were in another cluster.
pub struct Rig {
    witness: Witness,
    /// The revision before each round.
    starts: Vec<u64>,
    pub git: Relay,
    pub spoke: Relay,
    pub repository: Repository,
    pub fleet: Fleet,
}

impl Rig {
    pub fn start() -> Self {
        let (mut fleet, repository) = (Fleet::prepare(), Repository::new(None));
        fleet.start_only_hosts();
        let (git, spoke) = (Relay::to_url(&repository.url()), link(&fleet));
        repository.save("kept.yaml", &maps("kept"));
        let rig = Self { witness: Witness::default(), starts: Vec::new(), git, spoke, repository, fleet };
        rig.commit();
        let mut growing = machine_set("growing", 0);
        // In another pool, so that a node that is joining is not taken for one that a rollout took out.
        growing["spec"]["template"]["spec"]["metadata"] =
            json!({"labels": {"node-role.kubernetes.io/master": ""}});
        let labels = json!({"argocd.argoproj.io/secret-type": "cluster"});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "spoke", "namespace": "openshift-gitops", "labels": labels},
            "stringData": {"name": "spoke", "server": rig.spoke.url()},
        });
        rig.fleet.kubectl.patch("mcp/worker", &json!({"spec": {"maxUnavailable": MAX_UNAVAILABLE}}));
        rig.fleet.kubectl.create(&[
            rig.config(),
            machine_set("worker", WORKERS as u32),
            growing,
            secret,
            rig.application("hub", "in-cluster"),
            rig.application("spoke", "spoke"),
        ]);
        rig
    }

    fn application(&self, name: &str, cluster: &str) -> Value {
        let spec = json!({
            "project": "default",
            "source": {"repoURL": format!("{}/repository", self.git.url()), "path": "."},
            "destination": {"name": cluster, "namespace": name},
            "syncPolicy": {"automated": {"prune": true}, "syncOptions": ["CreateNamespace=true"]},
        });
        let metadata = json!({"name": name, "namespace": "openshift-gitops"});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
    }

    fn round(&self) -> usize {
        self.starts.len()
    }

    fn config(&self) -> Value {
        file_config("round", "/etc/round", &self.round().to_string())
    }

    fn commit(&self) {
        self.repository.save("round.yaml", &maps(&format!("round-{}", self.round())));
        self.repository.commit();
    }

    /// Starts a replica, and waits until it leads or stands by. All that it writes to disk is under `name/`.
    pub fn replica(&self, name: &str, words: &str) -> Replica {
        let (link, home) = (link(&self.fleet), self.fleet.path(name));
        let kubeconfig = json!({
            "current-context": "relay",
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
            "clusters": [{"name": "relay", "cluster": {"server": link.url()}}],
        });
        fs::create_dir_all(&home).unwrap();
        fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let election = "--leader-elect --leader-elect-retry-period 1";
        let mut command = drover(
            &home,
            &format!("controller --kubeconfig kubeconfig --work-dir work --poll 1 {election} {words}"),
        );
        command.env("POD_NAME", name).env("POD_NAMESPACE", "default").env("TMPDIR", &home);
        let mut process =
            Running::start(&mut command, self.fleet.path(Path::new(name).with_extension("log")));
        process.until_it_says("the lease default/");
        Replica { process, link }
    }

    /// From here on, every change is judged.
    pub fn settle(&mut self) {
        self.until_converged();
        self.witness.attend(&self.fleet);
    }

    /// Starts a rollout, a scale-up and two syncs, and stops each at its worst moment: its first write has taken
    /// effect, and the leader does not know.
    pub fn begin_round(&mut self, leader: &Replica) {
        leader
            .link
            .withhold(|request| starts_node(request) || makes_machine(request) || applies_map(request));
        self.spoke.withhold(applies_map);
        self.starts.push(self.fleet.kubectl.revision());
        self.commit();
        self.fleet.kubectl.patch("mc/round", &json!({"spec": self.config()["spec"]}));
        self.fleet
            .kubectl
            .run(&format!("scale machineset/growing --replicas {}", self.round() * MACHINES_PER_ROUND));
        let has_all = |withheld: &Vec<String>| {
            ["/nodes/", "/machines", "/hub/", "/spoke/"]
                .iter()
                .all(|part| withheld.iter().any(|line| line.contains(part)))
        };
        until(|| [leader.link.seen().withheld, self.spoke.seen().withheld].concat(), has_all);
    }

    /// Kills the API server, with etcd and the hosts. The replicas are let back once the witness is.
    pub fn restart_control_plane(&mut self, replicas: [&Replica; 2]) {
        drop(self.fleet.take_up());
        let links = || replicas.iter().map(|replica| &replica.link).chain([&self.spoke]);
        links().for_each(Relay::cut);
        self.fleet.start_only_hosts();
        self.witness.attend(&self.fleet);
        links().for_each(Relay::mend);
    }

    pub fn until_converged(&self) {
        self.until_machines_converged();
        ["hub", "spoke"].into_iter().for_each(|name| self.until_synced(name));
    }

    pub fn until_machines_converged(&self) {
        let (kubectl, round) = (&self.fleet.kubectl, self.round().to_string());
        let hosts = || fs::read_dir(self.fleet.path(".drover/nodes")).into_iter().flatten().flatten();
        let updated = || {
            hosts()
                .filter(|host| {
                    fs::read_to_string(host.path().join("etc/round")).is_ok_and(|text| text == round)
                })
                .count()
        };
        until(updated, |count| *count == WORKERS);
        self.fleet.until_updated("worker", &self.fleet.target("worker"));
        let grown = self.round() * MACHINES_PER_ROUND;
        let ready = |set: &Value| set["status"]["readyReplicas"].as_u64().unwrap_or(0) as usize;
        until(
            || Vec::from_iter(kubectl.list("machinesets").iter().map(ready)),
            |ready| *ready == [grown, WORKERS],
        );
        assert_eq!(hosts().count(), WORKERS + grown);
    }

    pub fn until_synced(&self, application: &str) {
        let commit = self.repository.git("rev-parse HEAD");
        self.until_application(application, |status| {
            status["sync"]["revision"] == commit
                && status["sync"]["status"] == "Synced"
                && status["operationState"]["phase"] == "Succeeded"
        });
        let wanted = names(&[maps("kept"), maps(&format!("round-{}", self.round()))].concat());
        assert_eq!(
            names(&self.fleet.kubectl.list(&format!("-n {application} configmaps -l synced"))),
            wanted
        );
    }

    /// Waits until an Application says that it cannot tell how it stands, and gives its reasons.
    pub fn until_unknown(&self, application: &str) -> String {
        self.until_application(application, |status| status["sync"]["status"] == "Unknown")["conditions"]
            .to_string()
    }

    #[track_caller]
    fn until_application(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        until(
            || self.fleet.kubectl.get(&format!("-n openshift-gitops application/{name}"))["status"].take(),
            test,
        )
    }

    /// No machine too many, no wrong prune and no breach of `maxUnavailable`, at any moment so far.
    pub fn judge(&self) {
        self.witness.judge(&self.starts, &self.fleet.target("worker"));
    }
}

fn link(fleet: &Fleet) -> Relay {
    Relay::to_cluster(&serde_json::from_slice(&fs::read(fleet.path(".drover/kubeconfig")).unwrap()).unwrap())
}

fn maps(prefix: &str) -> Vec<Value> {
    let mut maps = Vec::from_iter((0..3).map(|number| config_map(&format!("{prefix}-{number}"))));
    maps.iter_mut().for_each(|map| map["metadata"]["labels"] = json!({"synced": "yes"}));
    maps
}

fn starts_node(request: &str) -> bool {
    request.starts_with("PATCH /api/v1/nodes/worker-") && request.contains("/desiredConfig")
}

pub fn makes_machine(request: &str) -> bool {
    request.starts_with("POST /apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machines?")
}

fn applies_map(request: &str) -> bool {
    !request.starts_with("GET ") && request.contains("/configmaps/round-") && !request.contains("dryRun")
}
