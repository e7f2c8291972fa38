//! `drover app`: Applications, with argocd's flags.

mod diff;
mod set;
mod show;
mod sync;

use std::time::Duration;

use anyhow::{Context, bail};
use clap::Subcommand;
use drover_api::application::{Application, NAMESPACE};
use drover_kubernetes::{Cluster, Step};
use drover_manifest::is_subdomain;
use futures::{StreamExt, stream::BoxStream};
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::Outcome;
use crate::connection::Target;
use crate::terminal::tamed;

#[derive(Subcommand)]
pub enum Command {
    /// List Applications
    List(show::List),
    /// Show one, with its conditions and objects
    Get(show::Get),
    /// Show its last successful syncs
    History(show::History),
    /// Show what a sync would change; exit with 1 if it would change anything
    Diff(diff::Arguments),
    /// Sync, and wait; exit with 1 if that fails or leaves something to delete
    Sync(sync::Arguments),
    /// Wait until it is synced and healthy; exit with 1 if time runs out
    Wait(sync::Wait),
    /// Stop the running sync
    TerminateOp(sync::Terminate),
    /// Change its sync policy, source or destination
    Set(set::Arguments),
}

pub async fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::List(arguments) => show::list(arguments).await,
        Command::Get(arguments) => show::get(arguments).await,
        Command::History(arguments) => show::history(arguments).await,
        Command::Diff(arguments) => diff::run(arguments).await,
        Command::Sync(arguments) => sync::run(arguments).await,
        Command::Wait(arguments) => sync::wait(arguments).await,
        Command::TerminateOp(arguments) => sync::terminate(arguments).await,
        Command::Set(arguments) => set::run(arguments).await,
    }
}

/// Where Applications are looked for.
#[derive(clap::Args)]
pub struct Place {
    /// The Application's namespace [default: openshift-gitops, or else the only one that has it]
    #[arg(short, long, short_alias = 'N', alias = "app-namespace", value_name = "NAME")]
    pub(super) namespace: Option<String>,
    #[command(flatten)]
    pub(super) target: Target,
}

/// One Application, as it was last read.
pub struct Handle {
    pub cluster: Cluster,
    api: Api<Application>,
    pub application: Application,
}

impl Place {
    async fn list(
        &self,
        cluster: &Cluster,
        namespace: Option<&str>,
        params: &ListParams,
    ) -> anyhow::Result<Vec<Application>> {
        let api = match namespace.or(self.namespace.as_deref()) {
            Some(namespace) if !is_subdomain(namespace) => bail!("`{}` is not a namespace", tamed(namespace)),
            Some(namespace) => Api::namespaced(cluster.client(), namespace),
            None => cluster.all(),
        };
        match api.list(params).await.step(|| "list Applications".into()) {
            Err(error) if error.status().is_some_and(|status| status.code == 404) => {
                bail!("this cluster has no Applications among its kinds; run `drover install --crds-only`")
            }
            listed => Ok(listed?.items),
        }
    }

    /// `name` may be `NAMESPACE/NAME`.
    pub async fn open(&self, name: &str) -> anyhow::Result<Handle> {
        let (namespace, name) = name
            .split_once('/')
            .map_or((self.namespace.as_deref(), name), |(namespace, name)| (Some(namespace), name));
        if !is_subdomain(name) {
            bail!("`{}` is not the name of an Application", tamed(name));
        }
        let (cluster, params) =
            (self.target.open().await?, ListParams::default().fields(&format!("metadata.name={name}")));
        let mut found = self.list(&cluster, namespace.or(Some(NAMESPACE)), &params).await?;
        if found.is_empty() && namespace.is_none() {
            found = self.list(&cluster, None, &params).await.unwrap_or_default();
        }
        if found.len() > 1 {
            bail!("more than one namespace has an Application {name}; say which with -n");
        }
        let application = found.pop().with_context(|| {
            format!("there is no Application {name}; `drover app list` shows those that there are")
        })?;
        Ok(Handle {
            api: Api::namespaced(cluster.client(), &application.namespace().unwrap_or_default()),
            cluster,
            application,
        })
    }
}

impl Handle {
    /// Applies a merge patch.
    pub async fn patch(&mut self, patch: Value) -> anyhow::Result<()> {
        let (name, params) = (
            self.application.name_any(),
            PatchParams { field_manager: Some("drover-app".into()), ..PatchParams::default() },
        );
        self.application = self
            .api
            .patch(&name, &params, &Patch::Merge(patch))
            .await
            .step(|| format!("update application/{name}"))?;
        Ok(())
    }

    /// Shows `is_over` each form of it from now on. False if `seconds` pass first; 0 is for ever.
    async fn until(
        &mut self,
        seconds: u32,
        mut is_over: impl FnMut(&Application) -> bool,
    ) -> anyhow::Result<bool> {
        let name = self.application.name_any();
        let mut forms: BoxStream<'_, _> =
            watcher::watch_object(self.api.clone(), &name).default_backoff().boxed();
        let follow = async {
            while let Some(form) = forms.next().await {
                match form {
                    Ok(form) => {
                        self.application =
                            form.with_context(|| format!("application/{name} has been deleted"))?
                    }
                    Err(error) => {
                        drover_kubernetes::watch_complaint(&error)
                            .inspect(|cause| tracing::warn!("cannot watch application/{name}: {cause}"));
                        continue;
                    }
                }
                if is_over(&self.application) {
                    break;
                }
            }
            Ok(true)
        };
        match seconds {
            0 => follow.await,
            _ => tokio::time::timeout(Duration::from_secs(seconds.into()), follow).await.unwrap_or(Ok(false)),
        }
    }
}
