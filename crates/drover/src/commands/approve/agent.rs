//! `drover approve agent/NAME`: lets an installation erase a disk that is not blank.

use anyhow::Context;
use drover_api::site::Agent;
use drover_installer::shown_hold;

use super::{Arguments, Outcome, host};

/// As kubectl takes them.
pub(super) fn is_kind(kind: &str) -> bool {
    ["agent", "agents"].contains(&kind.to_lowercase().trim_end_matches(".agent-install.openshift.io"))
}

pub(super) async fn run(arguments: &Arguments, name: &str) -> anyhow::Result<Outcome> {
    let (cluster, agent, name) = host::find::<Agent>(arguments, name).await?;
    let title = format!("agent/{name}");
    let hold = shown_hold(&agent).with_context(|| format!("{title} holds no disk"))?;
    if let Some(outcome) = arguments.review(&title, &hold, "Erase that disk?")? {
        return Ok(outcome);
    }
    host::approve(&cluster, &agent, &hold).await?;
    tracing::info!("{title}: approved erasing its disk");
    Ok(Outcome::Success)
}
