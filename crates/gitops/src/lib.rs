//! Keeps clusters as their repositories describe them.
//!
//! Each Application has a worker. On every pass it renders the sources if they have moved, compares them with
//! watched metadata, and asks pure functions what follows: `schedule` whether a sync starts, `pruning` what may be
//! deleted, and `tasks` and `order` what a running sync does next. How far a sync has come is read from the cluster
//! each time, so one that was interrupted simply goes on.

mod compare;
pub mod consequences;
mod context;
mod controller;
mod destination;
mod error;
mod health;
pub mod ignore;
mod live;
mod marks;
mod order;
mod preview;
mod project;
mod pruning;
mod schedule;
mod status;
pub mod summary;
mod target;
mod tasks;
mod text;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_api::application::{Application, Destination};
use drover_api::project::{AppProject, AppProjectSpec, KindPattern};
use drover_kubernetes::{Health, Id};
pub use drover_repository::{Output, Place, shown_url};
use serde_json::Value;
use tokio::sync::Notify;

pub use crate::controller::run;
pub use crate::error::Error;
pub use crate::live::MANAGER;
pub use crate::preview::{Difference, Preview, preview};
pub use crate::target::{Collector, Desired, digest};
pub use crate::text::short;

/// On an Application, as `true`: a new revision applies only what it has changed, and other objects keep their live edits.
pub const KEEP_LIVE_EDITS: &str = "drover.dev/keep-live-edits";

/// On an Application: how long a running hook is left to finish before a newer revision replaces its sync.
pub const HOOK_GRACE: &str = "drover.dev/hook-grace";

/// In an operation's `info`: tells it from others, so that whoever asked for it can follow it.
pub const OPERATION_ID: &str = "Id";

/// For each Application. More does not make an API server store objects faster.
const REQUESTS_AT_ONCE: usize = 16;

/// What the operator has chosen. Nothing in a repository can change it.
pub struct Settings {
    /// Where projects, repository Secrets and cluster Secrets are. Applications elsewhere need their project's leave.
    pub namespace: String,
    /// A directory for clones and rendered objects.
    pub cache: PathBuf,
    /// How often each repository is asked for its latest revision.
    pub poll: Duration,
    /// The reference folders, and what kustomize may do.
    pub render: drover_render::Options,
    /// Whether clusters beyond loopback are refused.
    pub is_confined: bool,
    /// Whether a source may be on this machine's disk.
    pub reads_local_files: bool,
    /// What other subsystems know of their kinds.
    pub kinds: Arc<dyn Kinds>,
    /// A directory that stands in for an Application's repository.
    pub working_tree: Option<Arc<dyn WorkingTree>>,
}

/// What other subsystems know of their kinds.
pub trait Kinds: Send + Sync {
    /// Whether [`Kinds::assess`] can judge objects of this kind.
    fn assesses(&self, group: &str, kind: &str) -> bool;

    /// An object's health, and the reason for it. This never holds up a wave.
    fn assess(&self, object: &Value) -> Option<(Health, String)>;

    /// What an object goes back to instead of being deleted, if a cluster must always have it.
    fn built_in(&self, id: &Id) -> Option<Value>;
}

/// A directory that is synced as it is, with no commits.
pub trait WorkingTree: Send + Sync {
    /// Whether it is this Application's source.
    fn serves(&self, application: &Application) -> bool;

    /// A name for its present contents.
    fn revision(&self) -> String;

    /// Its objects, or why there are none. It must fail if the contents are no longer `revision`.
    fn render(&self, revision: &str, collector: &Collector) -> Result<Output<Desired>, String>;

    /// Told when the revision has changed.
    fn changes(&self) -> &Notify;
}

/// The project `default`, which allows everything.
pub fn default_project(namespace: &str) -> AppProject {
    let any = || "*".to_owned();
    let spec = AppProjectSpec {
        source_repos: vec![any()],
        destinations: vec![Destination { server: any(), name: String::new(), namespace: any() }],
        cluster_resource_whitelist: vec![KindPattern { group: any(), kind: any(), name: String::new() }],
        ..AppProjectSpec::default()
    };
    let mut project = AppProject::new("default", spec);
    project.metadata.namespace = Some(namespace.to_owned());
    project
}
