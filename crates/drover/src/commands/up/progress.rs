//! Follows a fleet until it has converged or is stuck, and shows it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::MachineConfig;
use drover_kubernetes::{Cluster, Health};
use drover_local::hollow::Fleet;
use tokio::time::{Instant, sleep};

use super::Arguments;
use crate::commands::{Format, Outcome, status};
use crate::connection::DEFAULT_STATE;
use crate::screen;
use crate::summary::{self, Objects, Summary};
use crate::terminal::{self, quoted};

const POLL: Duration = Duration::from_millis(200);

/// A degraded fleet in which nothing has moved for this long is stuck.
const STUCK: Duration = Duration::from_secs(5);

/// The same, while the controllers have yet to report on a pool. On a busy machine they take seconds to start.
const STUCK_AT_START: Duration = Duration::from_secs(30);

pub(super) struct Progress<'a> {
    pub cluster: &'a Cluster,
    pub fleet: &'a Fleet,
    pub operators: drover_operators::Backlog,
    pub arguments: &'a Arguments,
}

impl Progress<'_> {
    pub async fn until_converged(&self, patience: Duration) -> anyhow::Result<Outcome> {
        let summary = self.until_at_rest(None, Some(patience)).await;
        if summary.health == Health::Progressing {
            tracing::warn!("nothing has changed for {} s; --timeout allows longer", patience.as_secs());
        }
        self.show(&summary)?;
        Ok(Outcome::finding_if(!summary.is_converged()))
    }

    pub async fn for_ever(&self) -> anyhow::Result<Outcome> {
        let mut shown = self.until_at_rest(None, None).await;
        self.show(&shown)?;
        loop {
            shown = self.until_at_rest(Some(&shown), None).await;
            tracing::info!("{}", screen::headline(&shown, false).trim_end());
        }
    }

    /// Waits until the fleet has changed from `shown`, and is then converged, stuck or out of patience.
    async fn until_at_rest(&self, shown: Option<&Summary>, patience: Option<Duration>) -> Summary {
        let (mut last, mut since, mut has_changed) = (None, Instant::now(), false);
        loop {
            sleep(POLL).await;
            let summary = Summary::of(&Objects::cached(self.cluster));
            has_changed |= shown != Some(&summary);
            if last.as_ref() != Some(&summary) {
                (last, since) = (Some(summary.clone()), Instant::now());
            }
            let is_starting = summary
                .pools
                .iter()
                .any(|pool| pool.config.is_none() && pool.verdict.health == Health::Progressing);
            let limit = if is_starting { STUCK_AT_START } else { STUCK };
            let is_stuck = summary.health == Health::Degraded && since.elapsed() > limit;
            if has_changed && summary.is_converged() && self.fleet.has_reported() && self.operators.is_empty()
            {
                match self.confirmed().await {
                    Ok(Some(summary)) => return summary,
                    Ok(None) => {}
                    Err(error) => tracing::warn!("{error}"),
                }
            }
            if (has_changed && is_stuck) || patience.is_some_and(|patience| since.elapsed() > patience) {
                return Summary { health: summary.health.max(Health::Progressing), ..summary };
            }
        }
    }

    /// Caches may lag, and a pool's status cannot show that its configs have changed since it was written.
    async fn confirmed(&self) -> anyhow::Result<Option<Summary>> {
        let configs = summary::list::<MachineConfig>(self.cluster).await?;
        let objects = Objects::live(self.cluster).await?;
        let is_caught_up =
            |pool| drover_nodes::controller::is_caught_up(pool, configs.iter().map(Arc::as_ref));
        let pools = Vec::from_iter(objects.pools.iter().map(Arc::as_ref));
        let existing = Vec::from_iter(configs.iter().map(Arc::as_ref));
        let is_generated =
            drover_nodes::generated::decide(&objects.settings, &pools, &existing).is_carried_out(&existing);
        let summary = Summary::of(&objects);
        Ok((summary.is_converged()
            && is_generated
            && objects.pools.iter().map(Arc::as_ref).all(is_caught_up))
        .then_some(summary))
    }

    fn show(&self, summary: &Summary) -> anyhow::Result<()> {
        terminal::tell("\n");
        status::print(summary, self.arguments.output)?;
        if self.arguments.output == Format::Text {
            terminal::tell(&self.suggestions(summary));
        }
        Ok(())
    }

    fn suggestions(&self, summary: &Summary) -> String {
        let Arguments { source, state, once, .. } = self.arguments;
        let drover =
            std::env::args_os().next().map_or_else(|| "drover".to_owned(), |own| quoted(Path::new(&own)));
        let state_flag = if state == Path::new(DEFAULT_STATE) {
            String::new()
        } else {
            format!(" --state {}", quoted(state))
        };
        let mut lines = Vec::new();
        if *once {
            let named = |source: &Path| {
                format!(
                    " {}{}",
                    quoted(drover_gitops::shown_url(&source.to_string_lossy()).as_ref()),
                    self.arguments.place.flags()
                )
            };
            let source = source.as_deref().map(named).unwrap_or_default();
            lines
                .push(("Resume this fleet, and keep it running", format!("{drover} up{source}{state_flag}")));
        }
        let look =
            if *once { "Then, in another terminal, look around" } else { "In another terminal, look around" };
        lines.push((look, format!("{drover} kubectl{state_flag} get mcp,machinesets,nodes -A")));
        let managed = summary.nodes.iter().find_map(|node| {
            let root = self.fleet.get(&node.name)?.root();
            let installed = drover_nodes::disk::Disk::owned_by_caller(&root).ok()?.installed().ok()??;
            Some(state.join("nodes").join(&node.name).join(installed.files().next()?.trim_start_matches('/')))
        });
        if let Some(file) = managed {
            let drift = format!("chmod +t {}; sleep 1; {drover} status{state_flag}", quoted(&file));
            lines.push(("Make a simulated node drift (chmod -t heals it)", drift));
        }
        if source.is_none() && summary.nodes.is_empty() {
            lines.push((
                "Or stop this, and start from the example fleet",
                format!("{drover} init fleet && {drover} up fleet{state_flag}"),
            ));
        }
        let colour = terminal::takes_colour(&io::stderr());
        let line = |(what, how): &(&str, String)| {
            format!("  {}\n  {how}\n", terminal::Style::Quiet.paint(&format!("# {what}"), colour))
        };
        let running = match (once, source) {
            (true, _) => "",
            (false, Some(source)) if !source.exists() => {
                "\nNew commits are applied as they are pushed. Ctrl-C stops the fleet.\n\n"
            }
            (false, Some(_)) => {
                "\nEdits to the source are applied as you save them. Ctrl-C stops the fleet.\n\n"
            }
            (false, None) => "\nCtrl-C stops the fleet.\n\n",
        };
        format!("\nWhat to try next:\n{}{running}", lines.iter().map(line).collect::<String>())
    }
}
