//! Joins the sync engine to the other subsystems, and to the flags that configure it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_api::application::NAMESPACE;
use drover_api::machine_config::MachineConfigPool;
use drover_gitops::{Kinds, Settings};
use drover_kubernetes::{Health, Id};
use drover_render::{Options, plugin};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::commands::render::Folders;

const MACHINES: &str = "machine.openshift.io";
const NODES: &str = "machineconfiguration.openshift.io";

/// What every command that renders an Application's sources takes.
#[derive(clap::Args)]
pub struct Rendering {
    #[command(flatten)]
    folders: Folders,
    /// Let kustomize fetch remote bases and files
    #[arg(long, env = plugin::ALLOW_REMOTE)]
    allow_remote: bool,
    /// Let kustomize run helm for `helmCharts`
    #[arg(long, env = plugin::ENABLE_HELM)]
    enable_helm: bool,
}

impl Rendering {
    pub fn options(&self) -> Options {
        Options { allow_remote: self.allow_remote, enable_helm: self.enable_helm, ..self.folders.options() }
    }

    /// `cache` must be this process's alone.
    pub fn settings(&self, cache: PathBuf, poll_seconds: u32) -> Settings {
        Settings {
            namespace: NAMESPACE.to_owned(),
            cache,
            poll: Duration::from_secs(poll_seconds.into()),
            render: self.options(),
            is_confined: false,
            reads_local_files: true,
            kinds: Arc::new(Served),
            working_tree: None,
        }
    }
}

/// The kinds that drover's subsystems serve.
struct Served;

type Assessor = fn(&Value) -> Option<(Health, String)>;

fn assessor(group: &str, kind: &str) -> Option<Assessor> {
    Some(match (group, kind) {
        (MACHINES, "Machine") => |object| typed(object, drover_machines::machine::assess),
        (MACHINES, "MachineSet") => |object| typed(object, drover_machines::set::assess),
        ("drover.dev", "OrphanedInstance") => |object| typed(object, drover_machines::orphan::assess),
        (MACHINES, "MachineHealthCheck") => |object| typed(object, drover_machines::health::assess),
        (NODES, "MachineConfigPool") => |object| typed(object, drover_nodes::pool_status::assess),
        ("argoproj.io", "Application") => |object| typed(object, drover_gitops::summary::assess),
        _ if drover_sites::health::assesses(group, kind) => drover_sites::health::assess,
        _ if drover_policies::health::assesses(group, kind) => drover_policies::health::assess,
        _ if drover_operators::health::assesses(group, kind) => drover_operators::health::assess,
        _ => return None,
    })
}

/// The verdict of the subsystem that serves an object's kind.
pub fn assess(object: &Value) -> Option<(Health, String)> {
    let id = Id::of(object);
    assessor(&id.group, &id.kind)?(object)
}

fn typed<K: DeserializeOwned>(
    object: &Value,
    assess: fn(&K) -> (Health, String),
) -> Option<(Health, String)> {
    K::deserialize(object).ok().as_ref().map(assess)
}

impl Kinds for Served {
    fn assesses(&self, group: &str, kind: &str) -> bool {
        assessor(group, kind).is_some()
    }

    fn assess(&self, object: &Value) -> Option<(Health, String)> {
        assess(object)
    }

    /// Deleting a built-in pool would take its rendered configs with it.
    fn built_in(&self, id: &Id) -> Option<Value> {
        let is_it = |pool: &MachineConfigPool| {
            id.is(NODES, "MachineConfigPool") && pool.metadata.name.as_deref() == Some(&id.name)
        };
        let mut pool = drover_nodes::pools::built_in().into_iter().find(is_it)?;
        // Someone may have paused it by hand.
        pool.spec.paused = None;
        Some(json!(pool))
    }
}
