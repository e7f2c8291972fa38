//! Gives each Application a worker, for as long as it exists.

mod act;
mod cascade;
mod head;
mod operation;
mod record;
mod sync;
mod verdict;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use drover_api::application::Application;
use drover_api::project::AppProject;
use drover_kubernetes::{Cache, Cluster, Key};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::worker::Worker;
use crate::Settings;
use crate::context::{Engine, Surroundings};
use crate::destination::SECRET_TYPE;

/// The objects that govern Applications.
struct Governors {
    namespace: String,
    projects: Arc<Cache<AppProject>>,
    secrets: Arc<Cache<Secret>>,
    config_maps: Arc<Cache<ConfigMap>>,
    changes: watch::Sender<()>,
}

impl Governors {
    async fn watch(cluster: &Cluster, namespace: &str) -> Self {
        let projects = Cache::<AppProject>::watching(Api::namespaced(cluster.client(), namespace), "");
        let secrets = Cache::<Secret>::watching(Api::namespaced(cluster.client(), namespace), SECRET_TYPE);
        let config_maps = Cache::<ConfigMap>::watching(Api::namespaced(cluster.client(), namespace), "");
        tokio::join!(projects.listed(), secrets.listed(), config_maps.listed());
        let changes = watch::Sender::new(());
        let [on_project, on_secret, on_map] = [(); 3].map(|()| changes.clone());
        projects.on_change(move |_| on_project.send_replace(()));
        secrets.on_change(move |_| on_secret.send_replace(()));
        config_maps.on_change(move |map| {
            if map.name_any().starts_with("argocd-") {
                on_map.send_replace(());
            }
        });
        Self { namespace: namespace.to_owned(), projects, secrets, config_maps, changes }
    }

    fn around(&self, application: &Application) -> Surroundings {
        let project =
            Key { namespace: self.namespace.clone(), name: application.spec.project_name().to_owned() };
        Surroundings {
            project: self.projects.get(&project),
            secrets: self.secrets.list(),
            config_maps: self.config_maps.list(),
        }
    }
}

/// Whether deleting it deletes its objects.
pub fn cascades(application: &Application) -> bool {
    cascade::finalizer(application).is_some()
}

/// Keeps every Application reconciled. It returns only if a worker has crashed.
pub async fn run(cluster: Cluster, settings: Settings) {
    let applications = cluster.cache::<Application>();
    let (governors, ()) =
        tokio::join!(Governors::watch(&cluster, &settings.namespace), applications.listed());
    let (governors, engine) = (Arc::new(governors), Engine::new(cluster, settings));
    let (changed, mut changes) = mpsc::unbounded_channel();
    applications.on_change(move |application| drop(changed.send(Key::of(application))));
    let (mut workers, mut running) =
        (JoinSet::new(), HashMap::<Key, (Option<String>, tokio::task::AbortHandle)>::new());
    loop {
        tokio::select! {
            Some(key) = changes.recv() => {
                let uid = applications.get(&key).and_then(|application| application.uid());
                if running.get(&key).is_some_and(|(known, _)| *known == uid) {
                    continue;
                }
                running.remove(&key).inspect(|(_, worker)| worker.abort());
                if uid.is_some() {
                    let worker = Worker::new(engine.clone(), governors.clone());
                    running.insert(key.clone(), (uid, workers.spawn(worker.run(key))));
                }
            }
            Some(ended) = workers.join_next() => {
                if let Some(crash) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                    std::panic::resume_unwind(crash);
                }
            }
        }
    }
}
