//! One step of the agent: it observes, lets [`decide`] choose, and acts.

use std::sync::Arc;
use std::time::Duration;

use drover_kubernetes::chain;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::link::Link;
use super::observe::{Observation, observe};
use super::trial::{CHECK, Clock, is_open, is_returning};
use super::updater::{MOST_FAILED_BOOTS, Update, Updater};
use super::{Assessment, Error, FULL_CHECK, POLL, RETRY, Report, Situation, Step, decide, host_failed};
use crate::disk::{
    self, Activation, Change, ChangeKind, Disk, FORCE_FILE, Installed, Plan, Rejection, Watcher,
    password_hashes,
};
use crate::disruption::{BootSettings, Disruption};
use crate::node_state::{Activity, NodeState};
use crate::policy::PASSWORDS;

/// More repairs than this in that time mean that another program writes the same file, and a person must choose.
const MOST_REPAIRS: usize = 5;
const REPAIR_WINDOW: Duration = Duration::from_secs(10 * 60);

/// The last attempt to change the host, which failed.
struct Failure {
    desired: Option<String>,
    reason: String,
    retry_at: Instant,
}

/// What one pass leaves for the next. Losing it costs only time.
pub(super) struct Passes<'a> {
    updater: &'a Updater,
    watcher: Option<(Watcher, Arc<Notify>)>,
    failure: Option<Failure>,
    clock: Option<Clock>,
    repairs: Vec<Instant>,
    /// The config whose boot settings this boot was found to have, since asking may start a program.
    booted: Option<String>,
    /// Whether the node has ever said what this run would say.
    pub has_checked_in: bool,
}

type Seen = (Situation, Option<Update>);

fn degraded(reason: String, will_retry: bool) -> Seen {
    (Situation::Failing { activity: Activity::Degraded, reason, will_retry }, None)
}

fn written(needs_drain: bool, reboots: bool) -> Seen {
    (Situation::Written { needs_drain, reboots }, None)
}

/// Other errors pass by themselves, and the node need not tell of them.
fn needs_a_person(error: &Error) -> bool {
    match error {
        Error::Cluster(error) => error.status().is_some_and(|status| status.code == 403),
        other => matches!(other, Error::Host(..)),
    }
}

/// The rollback from the very config that the node is still asked to run.
fn standing_rejection<'a>(node: &NodeState, installed: Option<&'a Installed>) -> Option<&'a Rejection> {
    installed?.progress.rejected.as_ref().filter(|rejected| node.desired.as_ref() == Some(&rejected.name))
}

impl<'a> Passes<'a> {
    pub fn new(updater: &'a Updater, watcher: Option<(Watcher, Arc<Notify>)>) -> Self {
        let repairs = Vec::new();
        Self { updater, watcher, failure: None, clock: None, repairs, booted: None, has_checked_in: false }
    }

    /// Takes one step, and gives the longest wait before the next. There is no link until the node is known.
    pub async fn next(&mut self, link: Option<&dyn Link>) -> Result<Duration, Error> {
        let supervised = self.updater.supervise(&mut self.clock).await;
        let link = match (link, &supervised) {
            (_, Ok(Some(Duration::ZERO))) => return Ok(Duration::ZERO),
            (None, _) => return Ok(supervised?.unwrap_or(FULL_CHECK)),
            (Some(link), _) => link,
        };
        let node = link.node();
        self.failure.take_if(|failure| failure.desired != node.desired);

        let (installed, is_watched) = self.read_and_watch().await?;
        let mut wait = if is_watched { FULL_CHECK } else { POLL };
        let (mut situation, update) = match (&installed, supervised) {
            (Err(disk::Error::Busy), _) | (_, Err(Error::Disk(disk::Error::Busy))) => return Ok(POLL),
            (Err(error), _) => degraded(error.to_string(), true),
            (_, Err(error)) => degraded(error.to_string(), true),
            (Ok(installed), Ok(_)) => {
                match self.situation(link, &node, installed.as_ref(), &mut wait).await {
                    Err(error) if needs_a_person(&error) => degraded(error.to_string(), true),
                    seen => seen?,
                }
            }
        };
        match (&self.failure, &mut situation) {
            (_, Situation::Settled) => self.failure = None,
            (Some(failure), Situation::Behind { .. } | Situation::Written { .. })
                if failure.retry_at > Instant::now() =>
            {
                wait = wait.min(failure.retry_at - Instant::now());
                situation = degraded(failure.reason.clone(), true).0;
            }
            (Some(_), Situation::Behind { is_retry, .. }) => *is_retry = true,
            // What stands in the way of an update is not watched.
            (_, Situation::Failing { .. }) if node.is_updating() => wait = wait.min(RETRY),
            // The guard may have the turn, and nothing signals its end.
            (_, Situation::Written { .. }) => wait = wait.min(CHECK),
            _ => {}
        }

        let installed = installed.ok().flatten();
        let rolled_back =
            standing_rejection(&node, installed.as_ref()).map(|rejected| rejected.name.as_str());
        let step = decide(&node, installed.as_ref().and_then(Installed::config_name), &situation);
        if let Step::Report(report) = step {
            link.report(&report, rolled_back).await?;
            tell(link, &node, &report, update.map(|update| update.cost));
            return Ok(Duration::ZERO);
        }
        self.has_checked_in = true;
        self.updater.metrics.lock().show(&node);
        if step == Step::Write {
            wait = wait.min(CHECK);
        }
        let Some(outcome) = self.act(link, step, update, installed).await.transpose() else {
            return Ok(wait);
        };
        self.failure = outcome.err().map(|error| Failure {
            desired: node.desired,
            reason: error.to_string(),
            retry_at: Instant::now() + RETRY,
        });
        Ok(Duration::ZERO)
    }

    /// `None` if there was nothing to do yet.
    async fn act(
        &mut self,
        link: &dyn Link,
        step: Step,
        update: Option<Update>,
        installed: Option<Installed>,
    ) -> Result<Option<()>, Error> {
        let is_pending = installed.as_ref().is_some_and(|it| it.activation.is_some() && !is_returning(it));
        if step == Step::Wait || (step == Step::Activate && !is_pending) {
            return Ok(None);
        }
        let Some(_turn) = self.updater.on_disk(Disk::take_turn).await? else { return Ok(None) };
        self.booted = None;
        if let Some(update) = update {
            let notes = update.plan.notes().chain(update.notes.iter().map(String::as_str));
            notes.for_each(|note| link.warn("ConfigNote", note));
            let repairs = update.repairs.clone();
            self.updater.write(update, installed).await?;
            if let Some(drift) = repairs {
                self.repairs.push(Instant::now());
                link.warn("DriftRepaired", &drift);
            }
            return Ok(Some(()));
        }
        // The guard may have had a turn since the disk was read.
        let standing = |it: &Installed| {
            (
                it.name.clone(),
                it.activation.clone(),
                it.progress.trial.as_ref().map(|trial| trial.failure.is_some()),
            )
        };
        let fresh = self.updater.on_disk(Disk::installed).await?;
        let Some(fresh) = fresh.filter(|fresh| Some(standing(fresh)) == installed.as_ref().map(standing))
        else {
            return Ok(Some(()));
        };
        if let Some(Activation::Reboot { boot_id, .. }) = &fresh.activation
            && *boot_id == self.updater.boot_id().await?
        {
            link.announce("Reboot", "rebooting");
        }
        self.updater.activate(&fresh).await.map(Some)
    }

    /// The watches are set before anything is compared, so that no change falls between the two.
    async fn read_and_watch(&self) -> Result<(Result<Option<Installed>, disk::Error>, bool), Error> {
        let watcher = self.watcher.clone();
        let read = move |disk: &Disk| {
            let installed =
                disk.recover().and_then(|_| disk.adopt_first_boot()).and_then(|_| disk.installed());
            let entries = disk.entries_to_watch(installed.as_ref().ok().and_then(Option::as_ref));
            Ok((installed, watcher.is_some_and(|(watcher, signal)| watcher.watch(&entries, &signal).is_ok())))
        };
        self.updater.on_disk(read).await
    }

    /// How an update stands that is written and not over.
    async fn under_way(&self, installed: &Installed) -> Result<Option<Seen>, Error> {
        Ok(match &installed.activation {
            _ if is_returning(installed) => Some(written(false, false)),
            Some(Activation::Services { drain, .. }) => Some(written(*drain, false)),
            Some(Activation::Reboot { boot_id, failures }) if *failures < MOST_FAILED_BOOTS => {
                let reboots = *boot_id == self.updater.boot_id().await?;
                Some(written(reboots, reboots))
            }
            _ => installed.progress.trial.as_ref().map(|_| written(false, false)),
        })
    }

    async fn situation(
        &mut self,
        link: &dyn Link,
        node: &NodeState,
        installed: Option<&Installed>,
        wait: &mut Duration,
    ) -> Result<Seen, Error> {
        let is_forced = self.updater.disk.is_forced();
        if let Some(installed) = installed {
            // Without a trial nothing rolls a config back, so one that cannot take effect gives way to the next.
            let is_left = node.desired.as_ref().is_some_and(|name| *name != installed.name);
            let gives_way = is_left && self.failure.is_some() && !is_open(installed);
            if let Some(seen) = self.under_way(installed).await?.filter(|_| !gives_way) {
                return Ok(seen);
            }
            match standing_rejection(node, Some(installed)) {
                Some(Rejection { name, cause }) if !is_forced => {
                    let good = installed.config_name().unwrap_or("the host's own files");
                    let lacking = self.updater.lacking(installed).await?;
                    let rest = lacking.map(|it| format!("; the host still lacks {it}")).unwrap_or_default();
                    return Ok(degraded(format!("rolled back from {name} to {good}: {cause}{rest}"), false));
                }
                // If the config is ever asked for again, it gets another trial.
                None if installed.progress.rejected.is_some() && node.desired.is_some() => {
                    self.updater.amend(|progress| progress.rejected = None).await?;
                }
                _ => {}
            }
        }
        let wanted = node.desired.as_ref().filter(|name| installed.is_none_or(|old| old.name != **name));
        let desired = if let Some(name) = wanted { link.config(name).await? } else { None };
        if let (Some(name), None) = (wanted, &desired) {
            // A missing config is usually back at once.
            *wait = (*wait).min(2 * POLL);
            return Ok(degraded(format!("the desired config {name} does not exist"), false));
        }
        if let Some(installed) =
            installed.filter(|it| desired.is_none() && self.booted.as_ref() != Some(&it.name))
        {
            match self.updater.lacking(installed).await? {
                Some(lacking) if !is_forced && !installed.progress.is_from_first_boot => {
                    let has_tried = installed.activation.is_some();
                    let verb = if has_tried { "keeps booting" } else { "has booted" };
                    return Ok(degraded(format!("the host {verb} without {lacking}"), has_tried));
                }
                Some(_) => {}
                None => self.booted = Some(installed.name.clone()),
            }
        }

        self.repairs.retain(|then| then.elapsed() < REPAIR_WINDOW);
        let (may_repair, old) = (node.repairs_drift && self.repairs.len() < MOST_REPAIRS, installed.cloned());
        let look = move |disk: &Disk| Ok(observe(disk, old.as_ref(), desired.as_deref(), may_repair));
        let observation = self.updater.on_disk(look).await?;
        {
            let since = &mut self.updater.metrics.lock().drifted_since;
            *since =
                matches!(observation, Observation::Drifted(_)).then(|| since.unwrap_or_else(Timestamp::now));
        }
        Ok(match observation {
            Observation::Settled => (Situation::Settled, None),
            Observation::Drifted(drift) if node.repairs_drift => {
                degraded(format!("{drift}; repairs are paused, since something keeps undoing them"), false)
            }
            Observation::Drifted(drift) => degraded(drift, false),
            Observation::Refused(activity, reason) => {
                (Situation::Failing { activity, reason, will_retry: false }, None)
            }
            Observation::Behind(plan, repairs) => {
                self.appraise(link, installed, plan, repairs, is_forced).await?
            }
        })
    }

    /// What a plan costs on this host, or why the host cannot take it.
    async fn appraise(
        &self,
        link: &dyn Link,
        installed: Option<&Installed>,
        plan: Box<Plan>,
        repairs: Option<String>,
        is_forced: bool,
    ) -> Result<Seen, Error> {
        let (host, name, wanted) = (&self.updater.host, &plan.name, BootSettings::of(&plan.spec));
        let is_new = installed.is_none_or(|old| old.name != *name);
        let is_first = installed.is_some_and(|old| old.progress.is_from_first_boot);
        let booted = self.updater.booted_for(&wanted).await?;
        let mut changes = plan.changes.clone();
        if installed.map(|old| password_hashes(&old.spec)).unwrap_or_default() != password_hashes(&plan.spec)
        {
            changes.push(Change { path: PASSWORDS.to_owned(), kind: ChangeKind::Update });
        }
        let mut cost = Disruption::under(&link.policy().await?, &booted, &wanted, &changes);
        // No pool has made room for a repair, and every node may drift at once.
        if !is_new && !is_forced && !is_first && cost.drain {
            cost = Disruption::default();
        }
        let Assessment { cost, refusals, notes } =
            host.assess(&plan, cost).await.map_err(host_failed("examine the host"))?;
        if !refusals.is_empty() {
            let reason = format!("this host cannot take {name}: {}", refusals.join("; "));
            return Ok((
                Situation::Failing { activity: Activity::Unreconcilable, reason, will_retry: false },
                None,
            ));
        }
        let has_effect = is_first || !changes.is_empty() || cost.reboots();
        let mut is_trial = is_new && has_effect && host.probation().is_some();
        if is_trial && let Err(fault) = host.health().await {
            if !is_forced {
                let remedy = format!("{name} waits until the host is healthy, or until {FORCE_FILE} exists");
                return Ok(degraded(format!("{}; {remedy}", chain(&*fault)), true));
            }
            // There is nothing good to go back to.
            is_trial = false;
        }
        let situation = Situation::Behind { needs_drain: cost.drain, is_retry: false };
        Ok((situation, Some(Update { plan, cost, notes, repairs, has_effect, is_trial })))
    }
}

/// Makes an event of what is news in a report.
fn tell(link: &dyn Link, was: &NodeState, report: &Report, cost: Option<Disruption>) {
    match (was.activity, report.activity, cost) {
        (_, now, _) if now.is_failing() && was.reason != report.reason => {
            link.warn(now.as_str(), &report.reason)
        }
        (Some(before), now, _) if before == now => {}
        (_, Activity::Working, Some(cost)) => {
            link.announce("UpdateStarted", &format!("the update needs {cost}"))
        }
        (Some(_), Activity::Done, _) => {
            link.announce("NodeDone", &format!("runs {}", report.current.as_deref().unwrap_or("no config")));
        }
        _ => {}
    }
}
