//! Applications, from real repositories served on loopback.

mod commands;
mod differences;
mod holds;
mod limits;
mod restart;
mod sites;
mod sources;
mod up;
mod waves;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Cluster, Finished, Kubectl, Repository, Running, names, until};

/// A cluster with the controller. It polls too seldom for any test to see, so each commit needs a refresh.
struct Hub {
    controller: Mutex<Option<Running>>,
    cluster: Cluster,
}

impl Hub {
    fn start() -> Arc<Self> {
        let hub = Self { controller: Mutex::default(), cluster: Cluster::start() };
        hub.cluster.drover("install --crds-only").exited(0);
        hub.resume();
        Arc::new(hub)
    }

    /// Tests that run at one time share one, each with an Application and a namespace of its own.
    fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Hub>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let hub = shared.upgrade().unwrap_or_else(Self::start);
        *shared = Arc::downgrade(&hub);
        hub
    }

    fn kill(&self) {
        self.controller.lock().take();
    }

    fn resume(&self) {
        *self.controller.lock() = Some(self.cluster.controller("--only gitops --poll 3600"));
    }
}

/// An Application, its repository, and the namespace of its name.
struct App {
    name: &'static str,
    repository: Repository,
    hub: Arc<Hub>,
}

impl App {
    fn prepare(name: &'static str) -> Self {
        Self::on(Hub::shared(), name)
    }

    fn on(hub: Arc<Hub>, name: &'static str) -> Self {
        Self { name, repository: Repository::new(None), hub }
    }

    /// Commits, and creates the Application with `spec` merged over one that syncs only by hand.
    fn create(&self, spec: Value) -> String {
        let commit = self.repository.commit();
        self.kubectl().create(&[self.manifest(spec)]);
        commit
    }

    fn manifest(&self, spec: Value) -> Value {
        let mut whole = json!({
            "project": "default",
            "source": {"repoURL": self.repository.url(), "path": "."},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": self.name},
            "syncPolicy": {"syncOptions": ["CreateNamespace=true"]},
        });
        merge(&mut whole, spec);
        let metadata = json!({"name": self.name, "namespace": "openshift-gitops"});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": whole})
    }

    /// Synced by automated sync with prune, from a file `all.yaml` of these objects.
    fn of(name: &'static str, objects: &[Value], mut spec: Value) -> Self {
        let app = Self::prepare(name);
        app.repository.save("all.yaml", objects);
        spec["syncPolicy"]["automated"]["prune"] = true.into();
        app.until_synced(&app.create(spec));
        app
    }

    fn kubectl(&self) -> &Kubectl {
        &self.hub.cluster.kubectl
    }

    /// drover, with `@` for the Application's name.
    fn drover(&self, words: &str) -> Finished {
        self.hub.cluster.drover(&words.replace('@', self.name))
    }

    fn address(&self) -> String {
        format!("-n openshift-gitops application/{}", self.name)
    }

    fn status(&self) -> Value {
        self.kubectl().get(&self.address())["status"].take()
    }

    fn patch(&self, patch: Value) {
        self.kubectl().patch(&self.address(), &patch);
    }

    /// Commits, and asks for a refresh as a webhook would.
    fn push(&self) -> String {
        let commit = self.repository.commit();
        self.kubectl()
            .run(&format!("annotate --overwrite {} argocd.argoproj.io/refresh=normal", self.address()));
        commit
    }

    #[track_caller]
    fn until(&self, test: impl Fn(&Value) -> bool) -> Value {
        until(|| self.status(), test)
    }

    /// Waits until it has compared this commit with this outcome, and no sync is running.
    #[track_caller]
    fn until_at(&self, commit: &str, code: &str) -> Value {
        self.until(|status| {
            status["sync"]["revision"] == commit
                && status["sync"]["status"] == code
                && status["operationState"]["phase"] != "Running"
        })
    }

    #[track_caller]
    fn until_synced(&self, commit: &str) -> Value {
        self.until_at(commit, "Synced")
    }

    /// Waits for a condition with this text, and gives its message.
    #[track_caller]
    fn until_notice(&self, kind: &str, text: &str) -> String {
        let message = |status: &Value| {
            let notices = status["conditions"].as_array()?.iter().filter(|notice| notice["type"] == kind);
            notices
                .filter_map(|notice| notice["message"].as_str())
                .find(|message| message.contains(text))
                .map(str::to_owned)
        };
        message(&self.until(|status| message(status).is_some())).unwrap()
    }

    /// Waits until its sync is in this phase, and says this.
    #[track_caller]
    fn until_sync(&self, phase: &str, text: &str) -> Value {
        self.until(|status| {
            let state = &status["operationState"];
            state["phase"] == phase && state["message"].as_str().is_some_and(|message| message.contains(text))
        })
    }

    /// One object in its namespace.
    #[track_caller]
    fn get(&self, what: &str) -> Value {
        self.kubectl().get(&format!("-n {} {what}", self.name))
    }

    fn edit(&self, what: &str, patch: Value) {
        self.kubectl().patch(&format!("-n {} {what}", self.name), &patch);
    }

    /// The ConfigMaps in its namespace, less the cluster's own.
    fn maps(&self) -> Vec<String> {
        names(
            &self.kubectl().list(&format!(
                "-n {} configmaps --field-selector metadata.name!=kube-root-ca.crt",
                self.name
            )),
        )
    }
}

fn merge(whole: &mut Value, part: Value) {
    match part {
        Value::Object(fields) if whole.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut whole[key], value))
        }
        other => *whole = other,
    }
}

/// An object with `part` merged in.
fn with(mut object: Value, part: Value) -> Value {
    merge(&mut object, part);
    object
}

/// An object with one of Argo CD's annotations.
fn marked(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {format!("argocd.argoproj.io/{key}"): value}}}))
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// One of Argo CD's own Secrets.
fn argo_secret(name: &str, kind: &str, fields: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "openshift-gitops", "labels": {"argocd.argoproj.io/secret-type": kind}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": fields})
}

/// No node runs it, so it ends when a test says that it has.
fn pod(name: &str) -> Value {
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "registry.example/app"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

impl App {
    /// A pod needs its namespace's service account, which comes a moment after the namespace.
    fn make_room_for_pods(&self) {
        self.kubectl().create(&[namespace(self.name)]);
        until(
            || self.kubectl().list(&format!("-n {} serviceaccounts", self.name)),
            |found| !found.is_empty(),
        );
    }

    /// Waits for an unfinished pod whose name starts so, and ends it in this phase.
    #[track_caller]
    fn end_pod(&self, prefix: &str, phase: &str) {
        let pending = || {
            names(
                &self.kubectl().list(&format!("-n {} pods --field-selector status.phase=Pending", self.name)),
            )
        };
        let name =
            until(|| pending().into_iter().find(|name| name.starts_with(prefix)), Option::is_some).unwrap();
        self.edit(&format!("pod/{name} --subresource=status"), json!({"status": {"phase": phase}}));
    }
}
