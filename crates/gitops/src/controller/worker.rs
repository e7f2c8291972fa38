//! One Application's loop, and the first half of each pass: compare, and start or replace a sync.

use std::sync::Arc;
use std::time::Duration;

use drover_api::application::{Application, IgnoreDifferences, Operation, Phase, REFRESH_ANNOTATION};
use drover_kubernetes::Key;
use drover_kubernetes::rollout_lease::RolloutLease;
use kube::ResourceExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::head::{Head, Refresh};
use super::record::Record;
use super::verdict::{consider, describe, give_up, unknown};
use super::{Governors, operation};
use crate::compare::{Knowledge, compare};
use crate::context::{Context, Engine};
use crate::live::{Live, Watched};
use crate::target::Target;
use crate::tasks::Attempt;
use crate::text::short;
use crate::{Error, summary};

/// Changes in the cluster come in bursts. After one, a worker rests this many times as long as its last pass
/// took, within these bounds.
const REST_FACTOR: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// After an error that no watch will announce the end of.
pub(super) const RETRY: Duration = Duration::from_secs(5);

pub(super) struct Worker {
    engine: Arc<Engine>,
    governors: Arc<Governors>,
    /// Told of changes to the Application's objects.
    objects: Arc<Notify>,
    pub head: Head,
    /// The running sync's target, which may be older than the head.
    pub pinned: Option<Arc<Target>>,
    pub knowledge: Knowledge,
    /// What `knowledge` was gathered under.
    known_under: (Vec<IgnoreDifferences>, Option<Arc<Live>>),
    /// Keeps the watches going between passes.
    pub watches: Vec<Arc<Watched>>,
    pub attempt: Attempt,
    /// Since when the running sync has been waiting for a hook.
    pub hook_since: Option<Instant>,
    pub lease: Option<RolloutLease>,
}

impl Worker {
    pub fn new(engine: Arc<Engine>, governors: Arc<Governors>) -> Self {
        let (objects, head, pinned, knowledge, known_under, watches, attempt, hook_since, lease) =
            Default::default();
        Self {
            engine,
            governors,
            objects,
            head,
            pinned,
            knowledge,
            known_under,
            watches,
            attempt,
            hook_since,
            lease,
        }
    }

    pub async fn run(mut self, key: Key) {
        let applications = self.engine.cluster.cache::<Application>();
        let (edits, mut governors, never) =
            (applications.changes_to(key.clone()), self.governors.changes.subscribe(), Notify::new());
        while let Some(application) = applications.get(&key) {
            let tree = self.engine.settings.working_tree.clone().filter(|tree| tree.serves(&application));
            let (started, mut record) =
                (Instant::now(), Record::new(self.engine.cluster.clone(), application));
            let wait = self.pass(&mut record).await;
            let rest = (REST_FACTOR * started.elapsed()).clamp(SHORTEST_REST, LONGEST_REST);
            let (rested, due) = (Instant::now() + rest, Instant::now().checked_add(wait));
            let is_edited = || {
                applications
                    .get(&key)
                    .is_none_or(|latest| latest.resource_version() != record.application.resource_version())
            };
            tokio::select! {
                biased;
                () = tree.as_deref().map_or(&never, |tree| tree.changes()).notified() => self.head.ask(Refresh::Resolve),
                _ = governors.changed() => {
                    if self.head.has_failed() {
                        self.head.ask(Refresh::Resolve);
                    }
                }
                () = async { while !is_edited() { edits.notified().await } } => {}
                () = sleep_until(due.unwrap_or(rested)), if due.is_some() => {}
                () = async { sleep_until(rested).await; self.objects.notified().await; sleep(SHORTEST_REST).await } => {}
            }
        }
    }

    /// Gives the time until the next pass, if nothing changes before then.
    async fn pass(&mut self, record: &mut Record) -> Duration {
        let application = record.application.clone();
        if summary::is_skipped(&application) {
            *self = Self::new(self.engine.clone(), self.governors.clone());
            return Duration::MAX;
        }
        let mut outcome = self.reconcile(record).await;
        if let Err(error) = &outcome
            && !record.is_lost
        {
            give_up(record, error);
            outcome = Ok(if matches!(error, Error::Source(_)) {
                self.head.until_due().max(SHORTEST_REST)
            } else {
                RETRY
            });
        }
        if operation::running(&mut record.status).is_none() {
            (self.pinned, self.hook_since, self.attempt) = Default::default();
            self.release_lease().await;
        }
        if let Ok(wait) = outcome {
            outcome = record.save().await.map(|()| wait);
        }
        match outcome {
            Ok(wait) => wait,
            // The edit that caused this will wake the worker.
            Err(error)
                if matches!(error.status_code(), Some(404 | 409 | 422))
                    && self.is_behind(&record.application).await =>
            {
                RETRY
            }
            Err(error) => {
                tracing::warn!("{error}");
                RETRY
            }
        }
    }

    async fn is_behind(&self, seen: &Application) -> bool {
        let api = kube::Api::<Application>::namespaced(
            self.engine.cluster.client(),
            &seen.namespace().unwrap_or_default(),
        );
        let latest = crate::live::timely(api.get_metadata_opt(&seen.name_any())).await;
        latest.is_ok_and(|latest| {
            latest.is_none_or(|latest| latest.resource_version() != seen.resource_version())
        })
    }

    pub async fn release_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }

    async fn reconcile(&mut self, record: &mut Record) -> Result<Duration, Error> {
        let application = record.application.clone();
        if let Some(state) =
            operation::running(&mut record.status).filter(|state| state.phase == Phase::Terminating)
        {
            operation::end(state, Phase::Failed, "The sync was terminated".into());
        }
        let is_deleted = application.metadata.deletion_timestamp.is_some();
        if is_deleted && !super::cascades(&application) {
            return Ok(Duration::MAX);
        }
        let refresh = application.annotations().get(REFRESH_ANNOTATION);
        (record.takes_refresh, record.takes_operation) = (refresh.is_some(), application.operation.is_some());
        if refresh.is_some() || application.operation.is_some() {
            self.head.ask(if refresh.is_some_and(|kind| kind == "hard") {
                Refresh::Render
            } else {
                Refresh::Resolve
            });
        }
        let context = self.engine.admit(application.clone(), self.governors.around(&application)).await?;
        context.live.listen(&context.owner, &self.objects);
        let (rules, live) = &self.known_under;
        if *rules != application.spec.ignore_differences
            || live.as_ref().is_none_or(|live| !Arc::ptr_eq(live, &context.live))
        {
            (self.knowledge, self.known_under) = (
                Knowledge::default(),
                (application.spec.ignore_differences.clone(), Some(context.live.clone())),
            );
        }
        if is_deleted {
            return self.cascade(&context, record).await;
        }

        let head = self.head.get(&context).await;
        // Setting the annotation while it is still there changes nothing, so that request would be lost.
        if refresh.is_some() {
            self.head.ask(Refresh::Resolve);
        }
        self.review(&context, record, head.as_deref().ok());
        if let Some(asked) = &application.operation {
            self.take(&context, record, asked.clone(), &head).await?;
        }
        let (mut compared, mut wait) = (None, Duration::MAX);
        match &head {
            Ok(target) => {
                let comparison = compare(&context, Some(target), &mut self.knowledge).await?;
                self.watches = comparison.served.values().cloned().collect();
                describe(&context, record, target, &comparison);
                wait = wait.min(consider(&context, record, target, &comparison));
                compared = Some((target.clone(), comparison));
            }
            Err(error) => unknown(record, error),
        }
        if operation::running(&mut record.status).is_some() {
            wait = wait.min(self.advance(&context, record, compared).await?);
        }
        Ok(wait.min(self.head.until_due()))
    }

    /// A sync that someone asks for replaces any that is running.
    async fn take(
        &mut self,
        context: &Context,
        record: &mut Record,
        asked: Operation,
        head: &Result<Arc<Target>, Error>,
    ) -> Result<(), Error> {
        let (spec, named) = (&context.application.spec, operation::named_revisions(&asked));
        let is_dry_run = asked.sync.as_ref().is_some_and(|sync| sync.dry_run);
        if let Some(field) = asked
            .sync
            .iter()
            .flat_map(|sync| sync.others.keys())
            .find(|key| ["manifests", "source", "sources"].contains(&key.as_str()))
        {
            let message = format!("drover syncs only the Application's own sources, so it refuses `{field}`");
            operation::start(&mut record.status, spec, asked, &[]);
            operation::abandon(&mut record.status, Phase::Error, message);
            return Ok(());
        }
        let latest = head
            .as_ref()
            .map(|target| target.revisions.clone())
            .map_err(|error| Error::Source(error.to_string()));
        let revisions = if named.is_empty() { latest } else { context.resolve(&named).await };
        operation::start(&mut record.status, spec, asked, revisions.as_deref().unwrap_or_default());
        let is_elsewhere =
            |revisions: &Vec<String>| head.as_ref().is_ok_and(|head| head.revisions != *revisions);
        let refusal = match revisions {
            Err(error) => error.to_string(),
            Ok(revisions) if spec.automated().is_some() && !is_dry_run && is_elsewhere(&revisions) => {
                format!(
                    "automated sync would undo a sync to {}; turn it off first",
                    short(&revisions.join(", "))
                )
            }
            Ok(_) => return Ok(()),
        };
        operation::abandon(&mut record.status, Phase::Error, refusal);
        Ok(())
    }
}
