//! Carries out a batch of tasks. Each is safe to repeat, and to interrupt.

use std::sync::Arc;
use std::time::Duration;

use drover_api::application::Phase;
use drover_kubernetes::{Id, holds, tracking};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::compare::{Knowledge, Row, kind_of};
use crate::context::Context;
use crate::live::{Entry, Propagation, Watched, Write};
use crate::marks::RUN;
use crate::order::{Progress, Task};
use crate::target::Desired;
use crate::tasks::{Attempt, Brief, HookRun, Work};
use crate::{Error, REQUESTS_AT_ONCE};

/// A batch ends after this long, so that progress is shown and a newer commit is seen.
const BATCH: Duration = Duration::from_secs(5);

/// For a new CRD to be served, or a deleted object to go.
const SHORT_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(200);

pub struct Actor<'a> {
    pub context: &'a Context,
    pub brief: &'a Brief<'a>,
}

enum Outcome {
    /// With the server's answer, and whether the object was applied just as it is given.
    Written(Arc<Entry>, bool),
    Done(&'static str),
    /// It made way for the task, which the next pass will find still pending.
    Prepared,
}

/// The server's own words, since the caller names the object.
fn cause(error: impl Into<Error>) -> String {
    match error.into() {
        Error::Request(error) => error.cause(),
        other => other.to_string(),
    }
}

impl Actor<'_> {
    pub async fn run<'w>(
        &self,
        batch: impl Iterator<Item = &'w Work<'w>>,
        attempt: &mut Attempt,
        knowledge: &mut Knowledge,
    ) {
        let deadline = Instant::now() + BATCH;
        // A task's state is large, and a fleet has tens of thousands, so each is made only when its turn comes.
        let started: Vec<_> =
            batch.map(|work| async move { Box::pin(self.one(work, deadline)).await }).collect();
        let mut outcomes = stream::iter(started).buffer_unordered(REQUESTS_AT_ONCE);
        while let Some((work, outcome)) = outcomes.next().await {
            match (work, outcome) {
                (_, Ok(Outcome::Prepared)) => {}
                (Work::Hook(hook), Ok(_)) => attempt.note_hook(hook, Phase::Running, "created"),
                (Work::Hook(hook), Err(cause)) => attempt.note_hook(hook, Phase::Failed, &cause),
                (Work::Apply(row) | Work::Prune(row), outcome) => {
                    if let (Ok(Outcome::Written(entry, is_plain)), Some(desired)) = (&outcome, &row.desired) {
                        knowledge.learn(&row.id, desired, entry, *is_plain);
                    }
                    let verb = outcome.map(|outcome| match outcome {
                        Outcome::Done(verb) => verb,
                        _ if row.live.is_some() => "configured",
                        _ => "created",
                    });
                    let version = row
                        .desired
                        .as_ref()
                        .map(|desired| &*desired.version)
                        .or(self.watched(&row.id).map(Watched::version));
                    let suffix = if self.brief.is_dry_run { " (dry run)" } else { "" };
                    attempt.note(
                        row,
                        version.unwrap_or_default(),
                        verb.map(|verb| format!("{verb}{suffix}")),
                    );
                }
            }
        }
    }

    async fn one<'w>(
        &self,
        work: &'w Work<'w>,
        deadline: Instant,
    ) -> (&'w Work<'w>, Result<Outcome, String>) {
        let outcome = match (work, self.watched(work.id())) {
            _ if Instant::now() > deadline => Ok(Outcome::Prepared),
            (_, None) if self.brief.is_dry_run => Ok(Outcome::Done("created once its kind is served")),
            (_, None) => self.until_served(work.id()).await,
            (Work::Apply(row), Some(watched)) => match &row.desired {
                Some(desired) => self.apply(watched, row, desired).await,
                None => Ok(Outcome::Prepared),
            },
            (Work::Prune(_), Some(_)) if self.brief.is_dry_run => Ok(Outcome::Done("pruned")),
            (Work::Prune(row), Some(watched)) => {
                let propagation = self.propagation(row);
                remove(self.context, watched, row, propagation).await.map(Outcome::Done).map_err(cause)
            }
            (Work::Hook(hook), Some(watched)) => self.start(watched, hook).await.map_err(cause),
        };
        (work, outcome)
    }

    fn watched(&self, id: &Id) -> Option<&Watched> {
        self.brief.comparison.watched(id).map(Arc::as_ref)
    }

    fn propagation(&self, row: &Row) -> Propagation {
        let owned = row.live.as_ref().and_then(|live| live.owned.as_ref());
        match owned.and_then(|owned| owned.marks.option(&self.brief.options, "PrunePropagationPolicy")) {
            Some("background") => Propagation::Background,
            Some("orphan") => Propagation::Orphan,
            _ => Propagation::Foreground,
        }
    }

    /// Only a kind whose CRD is in this same sync is waited for.
    async fn until_served(&self, id: &Id) -> Result<Outcome, String> {
        let deadline =
            Instant::now() + if self.brief.target.defines(id) { SHORT_WAIT } else { Duration::ZERO };
        while self.context.live.watch([kind_of(id)]).await.map_err(cause)?.is_empty() {
            if Instant::now() > deadline {
                return Err("the cluster has no such kind".into());
            }
            sleep(POLL).await;
        }
        Ok(Outcome::Prepared)
    }

    async fn apply(&self, watched: &Watched, row: &Row, desired: &Desired) -> Result<Outcome, String> {
        let (id, version, rules) = (&row.id, &*desired.version, &self.context.rules);
        let is_on = |option| desired.marks.is_on(&self.brief.options, option);
        let (mut body, mut write, mut is_plain) =
            (self.context.body(self.brief.target, desired, id).map_err(cause)?, Write::Apply, true);
        let respects = is_on("RespectIgnoreDifferences") && rules.cover(id);
        let live = if row.live.is_some() && (respects || is_on("Replace")) {
            watched.read(id, version).await.map_err(cause)?
        } else {
            None
        };
        if let Some(live) = live {
            if respects {
                let given = body.clone();
                rules.overlay(id, &live, &mut body);
                is_plain = body == given;
            }
            if is_on("Replace") && is_on("Force") {
                return self.recreate(watched, row, desired).await;
            }
            if is_on("Replace") {
                body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
                write = Write::Replace;
            }
        } else if is_on("Replace") {
            write = Write::Create;
        }
        if !self.brief.is_dry_run {
            let written = watched.write(id, version, &body, write).await.map_err(cause)?;
            return Ok(Outcome::Written(written, is_plain && write == Write::Apply));
        }
        match watched.try_out(id, version, &body, write).await {
            Err(error)
                if !(error.status().is_some_and(|status| status.is_not_found())
                    && self.will_have(&id.namespace)) =>
            {
                Err(cause(error))
            }
            _ => Ok(Outcome::Done(if row.live.is_some() { "configured" } else { "created" })),
        }
    }

    /// Whether this sync makes the namespace, which a dry run of it does not.
    fn will_have(&self, namespace: &str) -> bool {
        self.own_namespace().is_some_and(|own| *own.name == *namespace)
            || self.brief.target.has_namespace(namespace)
    }

    async fn recreate(&self, watched: &Watched, row: &Row, desired: &Desired) -> Result<Outcome, String> {
        let (id, version) = (&row.id, &*desired.version);
        if let Some(loss) = holds::loss(id) {
            return Err(format!(
                "`Force=true` would delete it, and {loss} would be lost; take the option away, or delete it yourself"
            ));
        }
        if self.brief.is_dry_run {
            return Ok(Outcome::Done("replaced"));
        }
        let body = self.context.body(self.brief.target, desired, id).map_err(cause)?;
        // The server finds what is wrong with an object before it finds that the name is taken.
        match watched.try_out(id, version, &body, Write::Create).await {
            Err(error) if error.status().is_some_and(|status| status.code == 400) => {
                return Err(cause(error));
            }
            _ => {}
        }
        watched.delete(id, Propagation::Background, |_| true).await.map_err(cause)?;
        let deadline = Instant::now() + SHORT_WAIT;
        while watched.read(id, version).await.map_err(cause)?.is_some() && Instant::now() < deadline {
            sleep(POLL).await;
        }
        Ok(Outcome::Written(watched.write(id, version, &body, Write::Create).await.map_err(cause)?, false))
    }

    async fn start(&self, watched: &Watched, hook: &HookRun) -> Result<Outcome, Error> {
        if hook.is_in_the_way {
            watched.delete(&hook.id, Propagation::Background, |live| !is_of_run(live, hook)).await?;
            return Ok(Outcome::Prepared);
        }
        let mut body = self.context.body(self.brief.target, &hook.desired, &hook.id)?;
        body["metadata"]["annotations"][RUN] = hook.run.as_str().into();
        Ok(Outcome::Written(
            watched.write(&hook.id, &hook.desired.version, &body, Write::Apply).await?,
            false,
        ))
    }

    pub fn has_hooks_to_delete(&self, tasks: &[Task<'_, Work<'_>>]) -> bool {
        tasks.iter().any(|task| spent(task).is_some())
    }

    /// A hook that stays is only untidy, so a failure here does not fail the sync.
    pub async fn delete_hooks(&self, tasks: &[Task<'_, Work<'_>>]) {
        for hook in tasks.iter().filter_map(spent).collect::<Vec<_>>() {
            let Some(watched) = self.watched(&hook.id) else { continue };
            if let Err(error) =
                watched.delete(&hook.id, Propagation::Background, |live| is_of_run(live, hook)).await
            {
                tracing::warn!("{error}");
            }
        }
    }

    /// The destination's namespace, if `CreateNamespace` is on and the repository does not have it.
    fn own_namespace(&self) -> Option<Id> {
        let name = &self.context.application.spec.destination.namespace;
        let is_on = tracking::option(self.brief.options.iter().map(String::as_str), "CreateNamespace")
            == Some("true");
        (is_on && !name.is_empty()).then(|| Id::new("", "Namespace", "", name))
    }

    /// It is not marked as the Application's, so it is never pruned.
    pub async fn ensure_namespace(&self, attempt: &mut Attempt) -> Result<(), String> {
        let Some(id) = self.own_namespace().filter(|_| !attempt.has_namespace && !self.brief.is_dry_run)
        else {
            return Ok(());
        };
        let policy = self.context.application.spec.sync_policy.as_ref();
        let metadata = policy
            .and_then(|policy| policy.managed_namespace_metadata.as_ref())
            .filter(|_| !self.brief.target.has_namespace(&id.name));
        let ensure = async {
            let served = self.context.live.watch([kind_of(&id)]).await.map_err(cause)?;
            let Some(watched) = served.values().next() else {
                return Err("the cluster has no namespaces".to_owned());
            };
            let live = watched.get(&id);
            // Applying over an Application's own namespace would take its fields away.
            if live.is_some_and(|live| metadata.is_none() || live.owned.is_some()) {
                return Ok(());
            }
            self.context.refusal(&id).map_or(Ok(()), Err)?;
            let mut body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata.cloned().unwrap_or_default()});
            body["metadata"]["name"] = (*id.name).into();
            watched.write(&id, "v1", &body, Write::Apply).await.map(drop).map_err(cause)
        };
        ensure.await.map_err(|cause| format!("cannot create {id}: {cause}"))?;
        attempt.has_namespace = true;
        Ok(())
    }
}

fn is_of_run(live: &Entry, hook: &HookRun) -> bool {
    live.owned.as_ref().is_some_and(|owned| owned.run.as_deref() == Some(&hook.run))
}

/// The hook of a task, if it has ended in a way for which its policy has it deleted.
fn spent<'a>(task: &'a Task<'_, Work<'_>>) -> Option<&'a HookRun> {
    let Work::Hook(hook) = &task.work else { return None };
    let policy = hook.desired.marks.hook.as_ref().filter(|_| holds::loss(&hook.id).is_none())?;
    match task.progress {
        Progress::Done => policy.is_deleted_on_success.then_some(hook),
        Progress::Failed(_) => policy.is_deleted_on_failure.then_some(hook),
        _ => None,
    }
}

/// Deletes that very object, if it still has the marks that it was judged by. A built-in one is reset and let go.
pub async fn remove(
    context: &Context,
    watched: &Watched,
    row: &Row,
    propagation: Propagation,
) -> Result<&'static str, Error> {
    if let Some(plain) = context.engine.settings.kinds.built_in(&row.id) {
        // Marks that another manager wrote would outlast an apply that merely left them out.
        let mut released = plain.clone();
        released["metadata"]["annotations"] = json!({tracking::OWNER: ""});
        for body in [released, plain] {
            watched.write(&row.id, watched.version(), &body, Write::Apply).await?;
        }
        return Ok("reset");
    }
    let terms =
        |entry: &Entry| (entry.uid.clone(), entry.of(&context.owner).map(|owned| owned.marks.clone()));
    let judged = row.live.as_deref().map(terms);
    watched.delete(&row.id, propagation, |live| Some(terms(live)) == judged).await?;
    // Its deletion was approved with all that it takes along, so it need not ask again. If this fails, it does.
    if let Some((uid, _)) = judged.filter(|_| holds::holds_its_parts(&row.id)) {
        let approval = json!({holds::APPROVAL: holds::digest([&*uid])});
        if let Err(error) = watched.annotate_leaving(&row.id, &uid, approval).await {
            tracing::warn!("{} may need an approval of its own: {error}", row.id);
        }
    }
    Ok("pruned")
}
