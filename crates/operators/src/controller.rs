//! The loops, and what a pass does for either installing kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::operator::{BundleDeployment, ClusterCatalog, ClusterExtension, NAMESPACE};
use drover_bundle::Fetcher;
use drover_kubernetes::{Cache, Cluster, Error, Key, Kind, Next, Queue};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::Settings;
use crate::catalog::{self, Shelf};
use crate::conditions::{Conditions, HEALTHY};
use crate::installer::ledger::Ledger;
use crate::installer::report::{Progress, Report};
use crate::installer::watches::Watches;
use crate::installer::{self, Memory, News, Outcome, Pass, REPAIRED, Wish};
use crate::job::{Waker, patience};
use crate::obstacle::Obstacle;
use crate::owner::Owner;

const FINALIZER: &str = "drover.dev/uninstall";

/// In the backlog until every owner is.
const STARTING: &str = "";

const PASSES_AT_ONCE: usize = 4;

/// So many repairs, each within [`FIGHT_GAP`] of the last, mean that something is undoing them.
const FIGHT_REPAIRS: u32 = 5;
const FIGHT_GAP: Duration = Duration::from_secs(60);

/// What all passes share.
pub(crate) struct Context {
    pub cluster: Cluster,
    pub settings: Settings,
    pub fetcher: Fetcher,
    pub watches: Watches,
    pub shelf: Shelf,
    /// Those that BundleDeployments may name.
    pub config_maps: Arc<Cache<ConfigMap>>,
}

/// A kind that has a bundle installed.
pub(crate) trait Installing: Kind + PartialEq {
    /// What it learns in choosing a bundle, for its status.
    type Notes: Default + Send;

    /// Whether drover is to install it.
    fn is_ours(&self) -> bool;
    fn owner(&self) -> Owner;
    fn wish(&self, context: &Context, ledger: &Ledger) -> (Wish, Self::Notes);
    fn conditions(&mut self, now: Timestamp) -> Conditions<'_>;
    fn report(&mut self, report: &Report, notes: Self::Notes, now: Timestamp);
}

/// Runs the controllers of all three kinds for ever.
pub fn run(cluster: Cluster, settings: Settings) -> impl Future<Output = ()> {
    settings.backlog.add(STARTING);
    serve(cluster, settings)
}

async fn serve(cluster: Cluster, settings: Settings) {
    let config_maps = Cache::watching(Api::namespaced(cluster.client(), NAMESPACE), "");
    let (fetcher, watches, shelf) =
        (Fetcher::new(settings.cache.clone()), Watches::default(), Shelf::default());
    let context = Arc::new(Context { cluster, settings, fetcher, watches, shelf, config_maps });
    let (extensions, deployments) =
        (Loop::<ClusterExtension>::new(&context), Loop::<BundleDeployment>::new(&context));
    let catalogs = context.cluster.cache::<ClusterCatalog>();
    let (on_catalog, on_map) = (extensions.waking_all(), deployments.waking_all());
    catalogs.on_change(move |_| on_catalog());
    context.config_maps.on_change(move |_| on_map());
    tokio::join!(
        catalogs.listed(),
        context.config_maps.listed(),
        extensions.cache.listed(),
        deployments.cache.listed()
    );
    extensions.waking_all()();
    deployments.waking_all()();
    context.settings.backlog.take(STARTING)();
    tokio::join!(catalog::run(&context, extensions.waking_all()), extensions.run(), deployments.run());
}

struct Loop<K> {
    context: Arc<Context>,
    cache: Arc<Cache<K>>,
    queue: Queue,
    states: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<State>>>>,
}

/// What is remembered of one owner.
#[derive(Default)]
struct State {
    uid: String,
    memory: Memory,
    /// The generation that has not come to rest, and since when.
    restless: Option<(Option<i64>, Instant)>,
    repairs: Option<Repairs>,
}

/// A run of repairs.
struct Repairs {
    count: u32,
    first: Instant,
    last: Instant,
}

impl State {
    fn note_repair(&mut self) {
        let now = Instant::now();
        let before = self.repairs.take().filter(|repairs| now - repairs.last < FIGHT_GAP);
        let (count, first) =
            before.map_or((1, now), |repairs| (repairs.count.saturating_add(1), repairs.first));
        self.repairs = Some(Repairs { count, first, last: now });
    }

    /// How long to keep out of a fight over an object.
    fn truce(&self) -> Option<Duration> {
        let repairs = self.repairs.as_ref().filter(|repairs| repairs.count >= FIGHT_REPAIRS)?;
        patience(repairs.first).checked_sub(repairs.last.elapsed())
    }

    fn next(&mut self, generation: Option<i64>, is_at_rest: bool) -> Next {
        let before = self.restless.filter(|(seen, _)| *seen == generation);
        self.restless = (!is_at_rest).then(|| before.unwrap_or((generation, Instant::now())));
        let look = self.restless.map(|(_, since)| patience(since));
        look.into_iter().chain(self.memory.wait(Timestamp::now())).min().map_or(Next::OnChange, Next::After)
    }
}

impl<K: Installing> Loop<K> {
    fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            cache: context.cluster.cache(),
            queue: Queue::default(),
            states: Mutex::default(),
        }
    }

    fn waking_all(&self) -> impl Fn() + Send + Sync + use<K> {
        let (cache, queue, backlog) =
            (self.cache.clone(), self.queue.clone(), self.context.settings.backlog.clone());
        move || {
            for key in cache.list().iter().map(|object| Key::of(&**object)) {
                backlog.add(&Self::mark(&key));
                queue.add(key);
            }
        }
    }

    fn mark(key: &Key) -> String {
        format!("{}/{key}", K::kind(&()))
    }

    async fn run(&self) {
        let queue = self.queue.clone();
        self.cache.on_change(move |object| queue.add(Key::of(object)));
        self.queue.run(PASSES_AT_ONCE, |key| self.pass(key)).await;
    }

    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let (cluster, waker) = (&self.context.cluster, Waker(self.queue.clone(), key.clone()));
        let mark = Self::mark(&key);
        let answered = self.context.settings.backlog.take(&mark);
        let is_claimed = |object: &K| object.finalizers().iter().any(|each| each == FINALIZER);
        let is_new = |object: &K| object.is_ours() && object.meta().deletion_timestamp.is_none();
        let Some(object) = self.cache.get(&key).filter(|object| is_claimed(object) || is_new(object)) else {
            self.states.lock().remove(&key);
            self.context.watches.set(cluster, mark.clone(), &waker, [].into());
            answered();
            return Ok(Next::OnChange);
        };
        if !is_claimed(&object) {
            return self.set_finalizer(&object, true).await;
        }
        let (owner, state) = (object.owner(), self.states.lock().entry(key).or_default().clone());
        let mut state = state.lock().await;
        if state.uid != owner.uid {
            *state = State { uid: owner.uid.clone(), ..State::default() };
        }
        if let Some(wait) = state.truce() {
            return Ok(Next::After(wait));
        }
        let (mut news, mut notes) = (Vec::new(), K::Notes::default());
        let outcome = async {
            let pass = Pass::open(&self.context, &owner, &waker, &mut state.memory, &mut news).await?;
            if owner.is_deleted {
                return pass.uninstall().await;
            }
            let wish;
            (wish, notes) = object.wish(&self.context, &pass.ledger);
            pass.install(wish).await
        };
        let outcome = outcome.await;
        for News { reason, message, is_bad } in news {
            let tell = if is_bad { Cluster::warn } else { Cluster::announce };
            tell(cluster, &*object, reason, &message);
            if reason == REPAIRED {
                state.note_repair();
            }
        }
        let (mut updated, now) = (K::clone(&object), Timestamp::now());
        let is_answer =
            !matches!(&outcome, Ok(Outcome::Reported(report)) if report.progress == Progress::Unknown);
        let next = match outcome {
            Ok(Outcome::Again) => return Ok(Next::After(Duration::ZERO)),
            Ok(Outcome::Gone) => return self.set_finalizer(&object, false).await,
            Ok(Outcome::Reported(report)) => {
                updated.report(&report, notes, now);
                state.next(object.meta().generation, report.is_at_rest())
            }
            // The server is busy or away, which says nothing of the owner.
            Err(installer::Error::Request(error)) if error.is_stale() || !is_lasting(&error) => {
                return Err(error);
            }
            Err(error) => {
                let mut conditions = updated.conditions(now);
                conditions.set(HEALTHY, None, "NotAssessed", "its workloads cannot be looked at");
                conditions.stopped(&Obstacle::retrying(error));
                state.memory = Memory::default();
                state.next(object.meta().generation, false)
            }
        };
        if updated != *object {
            cluster.update_status(&updated).await?;
        }
        if is_answer {
            answered();
        }
        Ok(next)
    }

    async fn set_finalizer(&self, object: &K, is_wanted: bool) -> Result<Next, Error> {
        let others = object.finalizers().iter().map(String::as_str).filter(|each| *each != FINALIZER);
        let finalizers: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).collect();
        self.context.cluster.update(object, json!({"metadata": {"finalizers": finalizers}})).await?;
        Ok(Next::OnChange)
    }
}

fn is_lasting(error: &Error) -> bool {
    error.status().is_some_and(|status| ![429, 504].contains(&status.code))
}
