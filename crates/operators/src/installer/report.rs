//! What a pass has to say, for either kind's status.

use drover_api::application::Hold;
use drover_kubernetes::{Health, Id};
use drover_manifest::{listed, some_of};

use super::ledger::{Ledger, Revision};
use super::removal::Removal;
use super::sync::{NAMED, Synced};
use crate::fips::Assurance;
use crate::obstacle::Obstacle;
use crate::owner::{KEEP_CRDS, Owner};

/// How the way to what the owner asks for stands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Progress {
    /// Not known yet, as after a restart. What was last said stands.
    Unknown,
    /// It has what it asks for.
    Settled,
    /// It has what it asked for, but whether there is anything newer cannot be seen.
    CutOff(Obstacle),
    Working(String),
    Stopped(Obstacle),
    /// A revision would not start on this FIPS cluster.
    Held(Obstacle, Hold, Assurance),
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub installed: Option<Revision>,
    pub progress: Progress,
    pub health: (Health, String),
    pub hold: Option<Hold>,
    pub fips: Option<Assurance>,
}

impl Report {
    /// `course` is how the search for the wanted revision went.
    pub fn new(
        owner: &Owner,
        ledger: &Ledger,
        course: Progress,
        synced: Option<&Synced>,
        removal: &Removal,
    ) -> Self {
        let fault = synced.and_then(|synced| synced.fault.as_ref());
        let detail = synced.map(|synced| synced.message.clone()).unwrap_or_default();
        let fips = ledger.target().and_then(|revision| revision.fips.clone());
        let (hold, fips) = match &course {
            Progress::Held(_, hold, assurance) => (Some(hold.clone()), Some(assurance.clone())),
            _ => (removal.hold.clone(), fips),
        };
        let progress = match (course, fault, &ledger.attempt, &removal.hold) {
            (course @ (Progress::Held(..) | Progress::Stopped(_)), .., None)
            | (course @ Progress::Held(..), ..) => course,
            (Progress::Stopped(obstacle), .., Some(hold)) => {
                Progress::Stopped(Obstacle::blocked(format!("{}; {}", obstacle.message, held(owner, hold))))
            }
            (.., Some(hold)) => Progress::Stopped(Obstacle::blocked(held(owner, hold))),
            (_, Some(fault), ..) => Progress::Stopped(Obstacle::retrying(&fault.message)),
            (_, _, Some(attempt), _) => {
                let detail = if detail.is_empty() { "seeing that it stays healthy" } else { &detail };
                Progress::Working(format!("upgrading to {}: {detail}", attempt.revision.title()))
            }
            _ if !removal.remaining.is_empty() => {
                Progress::Working(format!("removing {}", some_of(&removal.remaining, NAMED)))
            }
            (course, ..) => course,
        };
        let health = match (synced, fault) {
            (None, _) => (Health::Progressing, "nothing is installed".to_owned()),
            // Pods come and go in an upgrade. If it fails, the rollback says why.
            _ if ledger.attempt.is_some() => (Health::Progressing, "a revision is rolling out".to_owned()),
            (_, Some(fault)) => (Health::Degraded, fault.message.clone()),
            (Some(synced), None) => (synced.health, detail),
        };
        Self { installed: ledger.installed.clone(), progress, health, hold, fips }
    }

    /// Whether nothing is waited for that no watch would show.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.progress, Progress::Settled | Progress::CutOff(_)) && self.health.0 == Health::Healthy
    }
}

fn held(owner: &Owner, hold: &Hold) -> String {
    let objects = hold.objects.iter().map(|each| {
        format!("{} ({})", Id::new(&each.group, &each.kind, &each.namespace, &each.name), each.reason)
    });
    let has_crds = hold.kinds.contains_key("CustomResourceDefinition");
    let other = if has_crds { format!(", or annotate it {KEEP_CRDS}=true") } else { String::new() };
    format!("deleting is held: {}; run `drover approve {}`{other}", listed(objects, NAMED), owner.title())
}
