//! Keeps a new config if the host stays healthy on it, and goes back if not.
//!
//! The agent and the guard both do this, taking turns, so either is enough. Neither asks the cluster anything.

use std::sync::Arc;
use std::time::Duration;

use drover_kubernetes::chain;
use tokio::time::{Instant, sleep};

use super::updater::{MOST_FAILED_BOOTS, Updater};
use super::{Error, Host, Probation, RETRY};
use crate::disk::{Activation, Disk, Installed, Trial};

pub(super) const CHECK: Duration = Duration::from_secs(1);

/// The guard is started before the write that it is for, and waits this long for it.
const LINGER: Duration = Duration::from_secs(60);

/// A config that crashes its host sooner than the deadline would otherwise be on trial for ever. This counts the
/// boot in which it was written, and leaves room for those that lose their settings.
const MOST_BOOTS: usize = 2 + MOST_FAILED_BOOTS as usize;

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Wait,
    Keep,
    RollBack(String),
}

/// One process's view of one trial.
#[derive(Debug)]
pub(super) struct Clock {
    config: String,
    is_in_effect: bool,
    started: Instant,
    healthy_since: Option<Instant>,
}

impl Clock {
    fn judge(&mut self, now: Instant, terms: Probation, fault: Option<String>) -> Verdict {
        match fault {
            // The update may be waiting for the API server, which is no reason to undo it.
            None if !self.is_in_effect => self.started = now,
            None if now - *self.healthy_since.get_or_insert(now) >= terms.steady => return Verdict::Keep,
            None => {}
            Some(fault) if now - self.started >= terms.deadline => {
                let seconds = terms.deadline.as_secs();
                return Verdict::RollBack(format!("the host was not healthy after {seconds} s: {fault}"));
            }
            Some(_) => self.healthy_since = None,
        }
        Verdict::Wait
    }
}

fn has_given_up(installed: &Installed) -> bool {
    matches!(installed.activation, Some(Activation::Reboot { failures, .. }) if failures >= MOST_FAILED_BOOTS)
}

/// Whether a rollback is written, and not yet in effect.
pub(super) fn is_returning(installed: &Installed) -> bool {
    installed.progress.rejected.is_some() && installed.activation.is_some() && !has_given_up(installed)
}

/// Whether a trial or a rollback is under way.
pub(super) fn is_open(installed: &Installed) -> bool {
    installed.progress.trial.is_some() || is_returning(installed)
}

impl Updater {
    /// Takes one step of a trial or a rollback. Gives the wait before the next, or `None` if there is neither.
    pub(super) async fn supervise(&self, clock: &mut Option<Clock>) -> Result<Option<Duration>, Error> {
        let has_work = |disk: &Disk| {
            Ok(disk.is_cut_off()?
                || disk.unfinished()?.is_some()
                || disk.installed()?.as_ref().is_some_and(is_open))
        };
        let Some(terms) = self.host.probation() else { return Ok(None) };
        if !self.on_disk(has_work).await? {
            *clock = None;
            return Ok(None);
        }
        let Some(_turn) = self.on_disk(Disk::take_turn).await? else { return Ok(Some(CHECK)) };
        let installed = self.on_disk(|disk| disk.recover().and_then(|_| disk.installed())).await?;
        if let Some(unfinished) = self.on_disk(Disk::unfinished).await? {
            return self.get_over(unfinished).await.map(|()| Some(Duration::ZERO));
        }
        let Some(installed) = installed.filter(is_open) else { return Ok(None) };
        match installed.progress.trial.clone() {
            Some(trial) => return self.try_out(installed, trial, terms, clock).await.map(Some),
            None => self.activate(&installed).await?,
        }
        Ok(Some(Duration::ZERO))
    }

    async fn try_out(
        &self,
        installed: Installed,
        mut trial: Trial,
        terms: Probation,
        clock: &mut Option<Clock>,
    ) -> Result<Duration, Error> {
        let boot_id = self.boot_id().await?;
        if let Some(cause) = trial.failure.clone() {
            self.roll_back(installed, trial, cause).await?;
        } else if !trial.boots.contains(&boot_id) {
            trial.boots.push(boot_id);
            let cause = || format!("the host booted {MOST_BOOTS} times without proving healthy");
            trial.failure = (trial.boots.len() > MOST_BOOTS).then(cause);
            self.amend(|progress| progress.trial = Some(trial)).await?;
        } else if has_given_up(&installed) {
            let lacking = self.lacking(&installed).await?.unwrap_or_else(|| "its settings".to_owned());
            self.condemn(format!("the host keeps booting without {lacking}")).await?;
        } else if matches!(&installed.activation, Some(Activation::Reboot { boot_id: ended, .. }) if *ended != boot_id)
        {
            self.activate(&installed).await?;
        } else {
            let fault = self.host.health().await.err().map(|fault| chain(&*fault));
            let (config, is_in_effect, now) =
                (installed.name, installed.activation.is_none(), Instant::now());
            clock.take_if(|clock| (&clock.config, clock.is_in_effect) != (&config, is_in_effect));
            let clock =
                clock.get_or_insert(Clock { config, is_in_effect, started: now, healthy_since: None });
            match clock.judge(now, terms, fault) {
                Verdict::Wait => return Ok(CHECK),
                Verdict::RollBack(cause) => self.condemn(cause).await?,
                Verdict::Keep => {
                    self.conclude().await?;
                    self.amend(|progress| *progress = Default::default()).await?;
                    tracing::debug!("keeping {}", clock.config);
                }
            }
        }
        Ok(Duration::ZERO)
    }
}

/// Sees an update to its end on a host whose agent may be gone.
pub struct Guard(Updater);

impl Guard {
    /// The guard of one host.
    pub fn new(disk: Disk, host: Arc<dyn Host>) -> Self {
        Self(Updater::new(disk, host))
    }

    /// Returns once there has been no update for a while.
    pub async fn run(&self) {
        let (mut clock, mut last_busy) = (None, Instant::now());
        while last_busy.elapsed() < LINGER {
            let outcome = self.0.supervise(&mut clock).await.inspect_err(|error| tracing::warn!("{error}"));
            let wait = outcome.unwrap_or(Some(RETRY));
            sleep(wait.unwrap_or(CHECK)).await;
            if wait.is_some() {
                last_busy = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each second, `+` if the host is healthy. Gives the first verdict and its second.
    fn outcome(is_in_effect: bool, health: &str) -> Option<(u64, bool)> {
        let terms = Probation { steady: Duration::from_secs(2), deadline: Duration::from_secs(5) };
        let started = Instant::now();
        let mut clock = Clock { config: String::new(), is_in_effect, started, healthy_since: None };
        (0..).zip(health.chars()).find_map(|(second, letter)| {
            let fault = (letter != '+').then(String::new);
            let verdict = clock.judge(started + Duration::from_secs(second), terms, fault);
            (verdict != Verdict::Wait).then_some((second, verdict == Verdict::Keep))
        })
    }

    #[test]
    fn a_config_is_kept_once_health_is_steady_and_undone_at_the_deadline() {
        assert_eq!(outcome(true, "--+++"), Some((4, true)));
        assert_eq!(outcome(true, "----+++"), Some((6, true)));
        assert_eq!(outcome(true, "---------"), Some((5, false)));
        assert_eq!(outcome(true, "++-++-++-"), Some((5, false)));
    }

    #[test]
    fn an_update_that_only_waits_is_neither_kept_nor_undone() {
        assert_eq!(outcome(false, "++++++++++--++++"), None);
        assert_eq!(outcome(false, "+++-----"), Some((7, false)));
    }
}
