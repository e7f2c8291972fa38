//! `drover controller`: the controllers, against an existing cluster.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::application::NAMESPACE;
use drover_boot_media::Library;
use drover_gitops::Settings;
use drover_machines::Providers;
use drover_service::Replica;

use super::{Outcome, stop_request};
use crate::clouds::Clouds;
use crate::config_server::ConfigServer;
use crate::connection::Connection;
use crate::gitops::Rendering;
use crate::install_server::InstallServer;
use crate::service::Service;
use crate::subsystems::{self, Part};
use crate::webhook::Webhook;

const START_UP: Duration = Duration::from_secs(8);
const TRIM_PERIOD: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    controllers: Controllers,
    #[command(flatten)]
    service: Service,
}

#[derive(clap::Args)]
struct Controllers {
    /// Run only these, separated by commas [default: every subsystem whose CRDs are installed]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
    /// Where projects, and the Secrets of repositories and clusters, are
    #[arg(long, value_name = "NAME", default_value = NAMESPACE)]
    gitops_namespace: String,
    /// How often each repository is asked for its latest revision
    #[arg(long, value_name = "SECONDS", default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    poll: u32,
    /// Where clones, bundles and host images are kept between runs; no other controller may share it [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    server: ConfigServer,
    #[command(flatten)]
    installs: InstallServer,
    #[command(flatten)]
    webhook: Webhook,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    clouds: Clouds,
}

pub async fn run(Arguments { controllers, service }: Arguments) -> anyhow::Result<Outcome> {
    let stop = stop_request()?;
    tokio::spawn(give_memory_back());
    let replica = service.start().await?;
    let outcome = tokio::select! {
        outcome = serve(controllers, &service, &replica) => outcome,
        () = stop => Ok(Outcome::Success),
    };
    replica.retire().await;
    outcome
}

/// Much of what a start, a render or a large list has used is not needed again.
async fn give_memory_back() {
    tokio::time::sleep(START_UP).await;
    drover_resident::evict();
    loop {
        drop(tokio::task::spawn_blocking(drover_resident::trim).await);
        tokio::time::sleep(TRIM_PERIOD).await;
    }
}

async fn serve(
    Controllers {
        only,
        gitops_namespace,
        poll,
        work_dir,
        rendering,
        server,
        installs,
        webhook,
        connection,
        clouds,
    }: Controllers,
    service: &Service,
    replica: &Replica,
) -> anyhow::Result<Outcome> {
    let cluster = connection.open().await?;
    replica.reach(&cluster).await;
    let chosen = if only.is_empty() { &Part::ALL[..] } else { &only };
    let wanted: Vec<_> = chosen.iter().map(|part| part.subsystem()).collect();
    let found = subsystems::unclaimed(&cluster, &wanted).await?;
    let may_go_without = only.is_empty() && found.iter().any(|(_, is_installed)| *is_installed);
    let mut parts = Vec::new();
    for (subsystem, is_installed) in found {
        let complaint =
            || format!("the CRDs of {} are missing; run `drover install --crds-only`", subsystem.name());
        match is_installed {
            true => {
                subsystem.create_built_ins(&cluster, &gitops_namespace).await?;
                parts.extend(chosen.iter().filter(|part| part.subsystem() == subsystem));
            }
            false if may_go_without => tracing::warn!("{}", complaint()),
            false => bail!(complaint()),
        }
    }
    if server.is_wanted() && !parts.contains(&Part::Nodes) {
        bail!("the config server needs the controllers of nodes, which do not run here");
    }
    if installs.is_wanted() && !parts.contains(&Part::Clusters) {
        bail!("the install server needs the controllers of clusters, which do not run here");
    }
    let needs_disk =
        installs.is_wanted() || [Part::Gitops, Part::Operators].iter().any(|part| parts.contains(part));
    let temporary =
        (needs_disk && work_dir.is_none()).then(|| tempfile::TempDir::with_prefix("drover-")).transpose();
    let temporary = temporary.context("cannot make a temporary directory; name one with --work-dir")?;
    let cache = work_dir.or(temporary.as_ref().map(|directory| directory.path().to_owned()));

    // What every replica serves.
    service.serve_metrics(replica, &cluster).await?;
    let server = server.start(&cluster).await?;
    let library = Library::new(cache.clone().unwrap_or_default().join("host-images"));
    let (installer, install_server) = installs.start(&cluster, library, false).await?;
    let _webhook = webhook.start(&cluster).await?;

    // What only the leader runs.
    let operators = cache.as_ref().map(|cache| crate::operators::settings(cache.join("bundles"), false));
    let gitops =
        cache.map(|cache| Settings { namespace: gitops_namespace, ..rendering.settings(cache, poll) });
    let names: Vec<_> = parts
        .iter()
        .filter_map(clap::ValueEnum::to_possible_value)
        .map(|name| name.get_name().to_owned())
        .collect();
    let controllers = async {
        tracing::info!("running {}", names.join(", "));
        // Hollow hosts live in the state directory of `up`, so their provider is not here.
        let providers = Providers(clouds.providers(&cluster, false));
        subsystems::run(&cluster, &parts, providers, gitops, operators, installer, false).await
    };
    tokio::select! {
        failure = replica.lead(&cluster, controllers) => Err(failure?),
        failure = server => Err(failure),
        failure = install_server => Err(failure),
    }
}
