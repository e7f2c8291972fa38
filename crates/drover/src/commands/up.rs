//! `drover up`: a local control plane, every controller, and a source that is kept applied.

mod progress;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::application::NAMESPACE;
use drover_boot_media::Library;
use drover_gitops::Settings;
use drover_kubernetes::{Cluster, crds};
use drover_local::control_plane::{ControlPlane, Launcher, Programs};
use drover_local::hollow::Fleet;
use drover_local::state::StateDir;
use drover_machines::Providers;
use drover_render::{Options, plugin};
use drover_toolchain::Toolchain;

use self::progress::Progress;
use super::{Format, Outcome, stop_request};
use crate::clouds::Clouds;
use crate::config_server::ConfigServer;
use crate::connection::{Connection, DEFAULT_STATE};
use crate::gitops::Rendering;
use crate::hollow::{HollowProvider, NodeAgent};
use crate::install_server::InstallServer;
use crate::source::{self, GitPlace, Source};
use crate::subsystems::{self, Part, Subsystem};

#[derive(clap::Args)]
pub struct Arguments {
    /// A directory, a file or a git URL
    source: Option<PathBuf>,
    /// Where the cluster, its kubeconfig and its nodes' files are kept
    #[arg(long, value_name = "DIR", env = "DROVER_STATE", default_value = DEFAULT_STATE)]
    state: PathBuf,
    /// Stop once converged; exit with 1 if the fleet cannot get there
    #[arg(long)]
    once: bool,
    /// With --once, give up after this long without progress
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "once")]
    timeout: u32,
    /// Dial clusters, BMCs, clouds and the sources of operators beyond this machine
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    place: GitPlace,
    /// How often each git repository is asked for its latest revision
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    poll: u32,
    /// With a directory: read nothing outside this one [default: the git checkout]
    #[arg(long, value_name = "DIR", env = plugin::REPO_ROOT)]
    repo_root: Option<PathBuf>,
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    server: ConfigServer,
    #[command(flatten)]
    installs: InstallServer,
    /// Run only the controllers that need the hollow hosts, and leave the rest to `drover controller`
    #[arg(long, hide = true, conflicts_with_all = ["source", "once"])]
    only_hosts: bool,
    /// How the status is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    clouds: Clouds,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let mut stop = std::pin::pin!(stop_request()?);
    arguments.server.refuse_beyond_loopback()?;
    if !arguments.live {
        arguments.installs.refuse_beyond_loopback()?;
    }
    let options = Options { repo_root: arguments.repo_root.clone(), ..arguments.rendering.options() };
    let source =
        arguments.source.as_deref().map(|path| Source::open(path, &arguments.place, &options)).transpose()?;
    if let Some(tree) = source.as_ref().and_then(|source| source.tree.as_ref()) {
        refuse_state_in_source(&tree.real, &arguments.state)?;
    }
    let state = StateDir::open(&arguments.state)?;
    let start = async {
        let programs = Programs::locate(&Toolchain::from_env()?).await?;
        let launcher = Launcher::new(
            std::env::current_exe().context("cannot find drover itself")?,
            vec![crate::TETHER.into()],
        );
        tracing::info!("starting etcd and the API server in {}", arguments.state.display());
        anyhow::Ok(ControlPlane::start(&state, programs, launcher).await?)
    };
    let mut plane = tokio::select! {
        plane = start => plane?,
        () = &mut stop => return interrupted(&arguments),
    };
    let outcome = tokio::select! {
        outcome = serve(&arguments, &state, &mut plane, source) => outcome,
        () = &mut stop => interrupted(&arguments),
    };
    crate::terminal::stop_log();
    plane.stop().await;
    outcome
}

fn interrupted(arguments: &Arguments) -> anyhow::Result<Outcome> {
    if arguments.once {
        bail!("interrupted before the fleet had converged; the same command resumes it");
    }
    tracing::info!("stopping; the same command resumes the fleet");
    Ok(Outcome::Success)
}

/// The state's own JSON files would be read as manifests.
fn refuse_state_in_source(source: &std::path::Path, state: &std::path::Path) -> anyhow::Result<()> {
    let state = state.canonicalize().or_else(|_| std::path::absolute(state))?;
    let Ok(inside) = state.strip_prefix(source) else { return Ok(()) };
    if !inside.iter().any(|part| part.as_encoded_bytes().starts_with(b".")) {
        bail!("the state directory is inside the source; put it elsewhere, or start its name with a dot");
    }
    Ok(())
}

async fn serve(
    arguments: &Arguments,
    state: &StateDir,
    plane: &mut ControlPlane,
    source: Option<Source>,
) -> anyhow::Result<Outcome> {
    let cluster = Connection::through(&state.kubeconfig()).open().await?;
    let prepare = async |subsystem: Subsystem| {
        let foreign = match crds::ownership(&cluster, &subsystem.essential_crds()).await? {
            // A source may have brought its own.
            crds::Ownership::Foreign(crd)
                if ![Subsystem::Nodes, Subsystem::Machines].contains(&subsystem) =>
            {
                tracing::debug!(
                    "the CRDs of {} are left alone, because something else installed {crd}",
                    subsystem.name()
                );
                Some(subsystem)
            }
            _ => subsystem.install(&cluster).await.map(|_| None)?,
        };
        subsystem.create_built_ins(&cluster, NAMESPACE).await.map(|()| foreign)
    };
    let prepared = futures::future::try_join_all(Subsystem::ALL.map(prepare)).await?;
    let foreign: Vec<_> = prepared.into_iter().flatten().collect();
    let application = source::install(&cluster, state.path(), source.as_ref()).await?;
    let tree = source.and_then(|source| source.tree);
    let settings = Settings {
        is_confined: !arguments.live,
        working_tree: tree.clone().map(|tree| tree as _),
        ..arguments.rendering.settings(state.path().join("sources"), arguments.poll)
    };
    let follow = async {
        match &tree {
            Some(tree) => tree.follow().await,
            None => std::future::pending().await,
        }
    };
    let syncing = subsystems::run(
        &cluster,
        &[Part::Gitops],
        Providers::default(),
        Some(settings),
        None,
        None,
        !arguments.live,
    );
    tokio::select! {
        outcome = run_fleet(arguments, state, plane, &cluster, application, &foreign) => outcome,
        () = state.deleted() => bail!("the state directory has been deleted, so the fleet is gone"),
        failure = syncing, if !arguments.only_hosts => Err(failure),
        () = follow => bail!("the source is no longer followed"),
    }
}

async fn run_fleet(
    arguments: &Arguments,
    state: &StateDir,
    plane: &mut ControlPlane,
    cluster: &Cluster,
    application: Option<String>,
    foreign: &[Subsystem],
) -> anyhow::Result<Outcome> {
    // Before any other controller runs, so that each sees the whole source at once.
    if let Some(name) = application {
        source::until_applied(cluster, &name).await?;
    }
    plane.start_controllers().await?;
    let fleet =
        Arc::new(Fleet::open(cluster.clone(), state.path(), Arc::new(NodeAgent::new(cluster.clone())))?);
    let mut providers = Providers(vec![Arc::new(HollowProvider(fleet.clone()))]);
    providers.0.extend(arguments.clouds.providers(cluster, !arguments.live));
    let is_ours = |part: &Part| *part != Part::Gitops && !foreign.contains(&part.subsystem());
    let mut parts: Vec<_> = Part::ALL.into_iter().filter(is_ours).collect();
    if arguments.only_hosts {
        tracing::info!("running only the hollow hosts");
        parts = vec![Part::MachineLifecycle];
    }
    let operators = crate::operators::settings(state.path().join("bundles"), !arguments.live);
    let progress = Progress { cluster, fleet: &fleet, operators: operators.backlog.clone(), arguments };
    let server = arguments.server.start(cluster).await?;
    let library = Library::new(state.path().join("host-images")).with_local_images();
    let (installer, install_server) = arguments.installs.start(cluster, library, !arguments.live).await?;
    let follow = async {
        if arguments.once {
            progress.until_converged(Duration::from_secs(arguments.timeout.into())).await
        } else {
            progress.for_ever().await
        }
    };
    tokio::select! {
        outcome = follow => outcome,
        failure = server => Err(failure),
        failure = install_server => Err(failure),
        failure = plane.exited() => Err(failure.into()),
        failure = subsystems::run(cluster, &parts, providers, None, Some(operators), installer, !arguments.live) => Err(failure),
        _ = fleet.run_pods() => bail!("pods are no longer simulated"),
    }
}
