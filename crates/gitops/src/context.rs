//! An Application with all that it refers to: its project, its cluster and its repositories.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use drover_api::application::{Application, Source};
use drover_api::project::AppProject;
use drover_kubernetes::holds::Limits;
use drover_kubernetes::{Cluster, Id, tracking};
use drover_repository::{Access, Repositories, Request, is_local, shown_url};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::destination::Known;
use crate::live::Live;
use crate::target::{Collector, Desired, Target};
use crate::{Error, Settings, WorkingTree, ignore, project};

/// A render uses every core, so more at once would only take more memory. A few keep a slow fetch from holding up the rest.
const RENDERS_AT_ONCE: usize = 4;

/// Each is a git process that mostly waits for its server.
const LOOKUPS_AT_ONCE: usize = 16;

/// What all Applications share.
pub struct Engine {
    pub cluster: Cluster,
    pub settings: Settings,
    repositories: Repositories,
    local: Arc<Live>,
    remote: Mutex<HashMap<Known, Weak<Live>>>,
    renders: Semaphore,
    lookups: Semaphore,
}

/// The objects beside Applications that govern them.
pub struct Surroundings {
    pub project: Option<Arc<AppProject>>,
    pub secrets: Vec<Arc<Secret>>,
    pub config_maps: Vec<Arc<ConfigMap>>,
}

/// An Application whose spec is sound, and allowed by its project.
pub struct Context {
    pub engine: Arc<Engine>,
    pub application: Arc<Application>,
    /// Its name in its objects' marks.
    pub owner: Arc<str>,
    pub project: Arc<AppProject>,
    pub known: Known,
    pub live: Arc<Live>,
    pub rules: ignore::Rules,
    pub limits: Limits,
    /// Its sync options.
    pub options: Vec<String>,
    access: Access,
}

impl Engine {
    pub fn new(cluster: Cluster, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            repositories: Repositories::new(settings.cache.join("repositories"), settings.render.clone()),
            local: Arc::new(Live::new(cluster.clone(), settings.kinds.clone())),
            remote: Mutex::default(),
            renders: Semaphore::new(RENDERS_AT_ONCE),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            cluster,
            settings,
        })
    }

    pub async fn admit(
        self: &Arc<Self>,
        application: Arc<Application>,
        around: Surroundings,
    ) -> Result<Context, Error> {
        let (spec, home) = (&application.spec, &self.settings.namespace);
        let (name, namespace) = (spec.project_name(), application.namespace().unwrap_or_default());
        let project =
            around.project.ok_or_else(|| Error::Spec(format!("there is no AppProject {name} in {home}")))?;
        let forbid = |what: String| Err(Error::Spec(format!("the project {name} does not allow {what}")));
        if namespace != *home && !project::permits_namespace(&project, &namespace) {
            return forbid(format!(
                "Applications in {namespace}; add that to its sourceNamespaces, or move this to {home}"
            ));
        }
        if let Some(field) = project::unenforceable(&project) {
            return Err(Error::Spec(format!(
                "the project {name} has `{field}`, which drover cannot enforce"
            )));
        }
        if let Some(source) =
            spec.all_sources().iter().find(|source| !project::permits_source(&project, &source.repo_url))
        {
            return forbid(format!("the repository {}", shown_url(&source.repo_url)));
        }
        let known = Known::find(&spec.destination, &around.secrets)?;
        let is_scoped = !known.project.is_empty() || project.spec.permit_only_project_scoped_clusters;
        if (is_scoped && known.project != name)
            || !permits_namespace(&project, &known, &spec.destination.namespace)
        {
            return forbid(format!(
                "the destination {} with the namespace `{}`",
                known.server, spec.destination.namespace
            ));
        }
        Ok(Context {
            engine: self.clone(),
            owner: if namespace == *home {
                application.name_any()
            } else {
                format!("{namespace}_{}", application.name_any())
            }
            .into(),
            live: self.connect(&known).await?,
            rules: ignore::Rules::new(&spec.ignore_differences)?,
            limits: Limits::of(application.annotations())?,
            options: spec.options().map(str::to_owned).collect(),
            access: Access::new(name, &around.secrets, &around.config_maps),
            project,
            known,
            application,
        })
    }

    async fn connect(&self, known: &Known) -> Result<Arc<Live>, Error> {
        if known.is_local() {
            return Ok(self.local.clone());
        }
        if let Some(live) = self.remote.lock().get(known).and_then(Weak::upgrade) {
            return Ok(live);
        }
        let cluster = Cluster::new(known.client_config(self.settings.is_confined)?)?;
        let mut remote = self.remote.lock();
        remote.retain(|_, live| live.strong_count() > 0);
        let live = remote
            .get(known)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| Arc::new(Live::new(cluster, self.settings.kinds.clone())));
        remote.insert(known.clone(), Arc::downgrade(&live));
        Ok(live)
    }
}

/// A cluster whose Secret names a project is one of that project's destinations.
fn permits_namespace(project: &AppProject, known: &Known, namespace: &str) -> bool {
    project.metadata.name.as_deref() == Some(&known.project)
        || project::permits_destination(project, &known.server, &known.name, namespace)
}

impl Context {
    /// Why the Application may not have this object, if it may not.
    pub fn refusal(&self, id: &Id) -> Option<String> {
        let project = self.application.spec.project_name();
        if !project::permits_kind(&self.project, id) {
            Some(format!("the project {project} does not allow its kind"))
        } else if !id.namespace.is_empty() && !permits_namespace(&self.project, &self.known, &id.namespace) {
            Some(format!("the project {project} does not allow the namespace {}", id.namespace))
        } else {
            (!self.known.permits(&id.namespace))
                .then(|| "it is outside the namespaces that the cluster's Secret allows".into())
        }
    }

    pub fn is_itself(&self, id: &Id) -> bool {
        let metadata = &self.application.metadata;
        id.is("argoproj.io", "Application")
            && self.known.is_local()
            && (metadata.namespace.as_deref(), metadata.name.as_deref())
                == (Some(&id.namespace), Some(&id.name))
    }

    pub fn body(&self, target: &Target, object: &Desired, id: &Id) -> Result<Value, Error> {
        target.body(object, id, tracking::mark(&self.owner, id, &self.application.spec.destination.namespace))
    }

    pub fn working_tree(&self) -> Option<Arc<dyn WorkingTree>> {
        self.engine.settings.working_tree.clone().filter(|tree| tree.serves(&self.application))
    }

    /// The exact revision of each source. `instead` names others than the spec's, where it is not empty.
    pub async fn resolve(&self, instead: &[String]) -> Result<Vec<String>, Error> {
        let mut sources: Vec<Source> = self.application.spec.all_sources().to_vec();
        if sources.is_empty() {
            return Err(Error::Spec("it has neither `source` nor `sources`".into()));
        }
        if !self.engine.settings.reads_local_files && sources.iter().any(|source| is_local(&source.repo_url))
        {
            return Err(Error::Source(
                "the repository is on the controller's own disk, so it cannot be read from here".into(),
            ));
        }
        for (source, revision) in sources.iter_mut().zip(instead).filter(|(_, revision)| !revision.is_empty())
        {
            source.target_revision.clone_from(revision);
        }
        let (engine, access, tree) = (self.engine.clone(), self.access.clone(), self.working_tree());
        let _turn = self.engine.lookups.acquire().await;
        blocking(move || match tree {
            Some(tree) => Ok(vec![tree.revision()]),
            None => sources.iter().map(|source| Ok(engine.repositories.resolve(source, &access)?)).collect(),
        })
        .await
    }

    pub async fn render(&self, revisions: Vec<String>) -> Result<Arc<Target>, Error> {
        let (engine, access, tree) = (self.engine.clone(), self.access.clone(), self.working_tree());
        let application = self.application.clone();
        let (kube_version, api_versions) =
            if tree.is_some() { Default::default() } else { self.live.capabilities().await? };
        let _turn = self.engine.renders.acquire().await;
        blocking(move || {
            let collector = Collector::new(&engine.settings.cache)?;
            let output = match tree {
                Some(tree) => tree.render(&revisions.concat(), &collector).map_err(Error::Source)?,
                None => {
                    let request = Request {
                        sources: application.spec.all_sources(),
                        revisions: &revisions,
                        access: &access,
                        application: &application.name_any(),
                        namespace: &application.spec.destination.namespace,
                        kube_version: &kube_version,
                        api_versions: &api_versions,
                    };
                    engine.repositories.render(&request, &|object, place| collector.keep(object, place))?
                }
            };
            collector.finish(output, revisions).map(Arc::new)
        })
        .await
    }
}

/// A crash in one repository's render is that Application's fault alone.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|crash| Error::Source(format!("the render did not finish: {crash}")))?
}
