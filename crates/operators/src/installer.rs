//! The one installer. A pass chooses a revision, applies it, judges it, and removes what is left over.
//!
//! Each change of course is written to the ledger before it is acted on, so a pass may end anywhere.

mod content;
pub(crate) mod ledger;
mod live;
pub(crate) mod offer;
mod preflight;
pub(crate) mod removal;
pub(crate) mod report;
pub(crate) mod store;
pub(crate) mod sync;
pub(crate) mod watches;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use drover_manifest::{listed, some_of};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use self::content::Content;
use self::ledger::{Ledger, Revision};
use self::offer::{Offer, Request};
use self::removal::Removal;
use self::report::{Progress, Report};
use self::store::{NAMESPACE, Store};
use self::sync::{Applied, NAMED, Sync, Synced};
use crate::controller::Context;
use crate::fips::{self, Clearance, Scan};
use crate::job::{Job, Waker};
use crate::obstacle::{Obstacle, Stage};
use crate::owner::{Owner, RETRY, digest};
use crate::place::Place;

/// How often a tag, a branch or a URL is fetched again.
const POLL: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Request(#[from] drover_kubernetes::Error),
    #[error(
        "the record of what is installed is damaged; delete Secret {NAMESPACE}/{0} to have it made again"
    )]
    Damaged(String),
    #[error("Secret {NAMESPACE}/{0} is in version {1} of its format, which needs a newer drover")]
    Newer(String, u64),
}

/// What an owner wants, or `None` while that cannot be said yet.
pub(crate) type Wish = Option<Result<Request, Obstacle>>;

/// What saves work between one owner's passes. Nothing relies on it.
#[derive(Default)]
pub(crate) struct Memory {
    is_prepared: bool,
    offer: Job<Arc<Offer>>,
    scan: Job<Option<Arc<Scan>>>,
    contents: HashMap<String, Arc<Content>>,
    applied: Applied,
    renew_at: Option<Timestamp>,
}

impl Memory {
    /// How long until a job is to be repeated or a certificate renewed.
    pub fn wait(&self, now: Timestamp) -> Option<Duration> {
        let jobs = [self.offer.due, self.scan.due].into_iter().flatten();
        let renewal = self.renew_at.and_then(|due| Duration::try_from(due.duration_since(now)).ok());
        // Timers stand still while a machine sleeps, and certificates do not.
        jobs.map(|due| due.saturating_duration_since(Instant::now()))
            .chain(renewal.map(|wait| wait.min(POLL)))
            .min()
    }
}

/// How a pass ended.
pub(crate) enum Outcome {
    Reported(Box<Report>),
    /// The course has changed, and another pass must follow before there is anything to say.
    Again,
    /// Nothing of a deleted owner is left.
    Gone,
}

/// Something that happened, for an event.
pub(crate) struct News {
    pub reason: &'static str,
    pub message: String,
    pub is_bad: bool,
}

/// One pass for one owner.
pub(crate) struct Pass<'a> {
    context: &'a Arc<Context>,
    owner: &'a Owner,
    waker: &'a Waker,
    memory: &'a mut Memory,
    news: &'a mut Vec<News>,
    store: Store<'a>,
    pub ledger: Ledger,
    now: Timestamp,
}

impl<'a> Pass<'a> {
    pub async fn open(
        context: &'a Arc<Context>,
        owner: &'a Owner,
        waker: &'a Waker,
        memory: &'a mut Memory,
        news: &'a mut Vec<News>,
    ) -> Result<Self, Error> {
        let (store, ledger) = Store::open(&context.cluster, owner).await?;
        memory.contents.retain(|digest, _| ledger.revisions().any(|revision| revision.content == *digest));
        Ok(Self { context, owner, waker, memory, news, store, ledger, now: Timestamp::now() })
    }

    pub async fn install(mut self, wish: Wish) -> Result<Outcome, Error> {
        if !self.memory.is_prepared {
            self.store.prepare().await?;
            self.memory.is_prepared = true;
        }
        let course = self.choose(wish).await?;
        self.memory.offer.end_if_unwanted();
        self.memory.scan.end_if_unwanted();
        self.store.save(&self.ledger).await?;
        let synced = self.sync().await?;
        if let Some(synced) = &synced {
            let was_attempting = self.ledger.attempt.is_some();
            self.ledger.conclude(self.owner, synced, self.now);
            self.store.save(&self.ledger).await?;
            if was_attempting && self.ledger.attempt.is_none() {
                let title = self.ledger.target().map_or("", Revision::title);
                self.news.push(match &self.ledger.failure {
                    Some(failure) => {
                        News { reason: "RolledBack", message: failure.message.clone(), is_bad: true }
                    }
                    None => {
                        News { reason: "Installed", message: format!("installed {title}"), is_bad: false }
                    }
                });
                return Ok(Outcome::Again);
            }
        }
        let mut removal = Removal::default();
        // Until a revision is whole and has won, the other's objects may be needed.
        if let (Some(installed), None) = (self.ledger.installed.clone(), &self.ledger.attempt)
            && synced.as_ref().is_some_and(|synced| synced.fault.is_none())
        {
            let content = self.content(&installed).await?;
            self.ledger.keep(content.places());
            removal = self.judge(&self.ledger.leftovers).await?;
            self.remove(&removal).await?;
        }
        self.report(course, synced.as_ref(), &removal)
    }

    /// While anything is held, all stays installed and is kept in repair.
    pub async fn uninstall(mut self) -> Result<Outcome, Error> {
        (self.memory.offer, self.memory.scan) = Default::default();
        let mut places = BTreeSet::new();
        if !self.store.is_orphaned().await? {
            places.clone_from(&self.ledger.leftovers);
            for revision in Vec::from_iter(self.ledger.revisions().cloned()) {
                places.extend(self.content(&revision).await?.places());
            }
        }
        let removal = self.judge(&places).await?;
        if removal.remaining.is_empty() {
            self.store.remove().await?;
            return Ok(Outcome::Gone);
        }
        if removal.hold.is_none() {
            (self.ledger.installed, self.ledger.attempt) = (None, None);
            self.remove(&removal).await?;
        }
        let synced = self.sync().await?;
        self.report(Progress::Settled, synced.as_ref(), &removal)
    }

    fn report(&self, course: Progress, synced: Option<&Synced>, removal: &Removal) -> Result<Outcome, Error> {
        if !removal.deleting.is_empty() {
            return Ok(Outcome::Again);
        }
        Ok(Outcome::Reported(Report::new(self.owner, &self.ledger, course, synced, removal).into()))
    }

    /// Finds the revision that is wanted, and if it is new and passes every check, begins on it.
    async fn choose(&mut self, wish: Wish) -> Result<Progress, Error> {
        let request = match wish {
            Some(Ok(request)) => request,
            other => {
                let is_as_asked =
                    self.ledger.installed.as_ref().is_some_and(|each| each.asked == self.owner.asked);
                // Going back needs no source.
                if is_as_asked {
                    self.ledger.attempt.take_if(|attempt| attempt.revision.asked != self.owner.asked);
                }
                return Ok(other
                    .and_then(Result::err)
                    .map_or(Progress::Unknown, |obstacle| stopped(obstacle, is_as_asked)));
            }
        };
        if let Some(known) = request.is_fixed.then(|| self.recognise(&request.digest)).flatten() {
            return Ok(known);
        }
        let is_as_asked = self.ledger.installed.as_ref().is_some_and(|each| each.request == request.digest);
        let title = request.bundle.as_ref().map_or("the bundle", |bundle| &bundle.name).to_owned();
        let input = digest(&json!([
            request.digest,
            self.owner.asked,
            self.owner.annotation(RETRY),
            request.image,
            request.auth
        ]));
        let (lifetime, context) = ((!request.is_fixed).then_some(POLL), self.context.clone());
        match self.memory.offer.poll(&input, |_| lifetime, self.waker, || offer::prepare(context, request)) {
            None if is_as_asked => Ok(Progress::Unknown),
            None => Ok(Progress::Working(format!("fetching {title}"))),
            Some(Err(obstacle)) => Ok(stopped(obstacle, is_as_asked)),
            Some(Ok(offer)) => match self.recognise(&offer.revision.key) {
                Some(known) => Ok(known),
                None => self.admit(&offer).await,
            },
        }
    }

    /// How things stand, if the ledger knows the revision with this key.
    fn recognise(&mut self, key: &str) -> Option<Progress> {
        Some(if self.ledger.installed.as_ref().is_some_and(|installed| installed.key == key) {
            self.ledger.settle(self.owner);
            Progress::Settled
        } else if self.ledger.target().is_some_and(|target| target.key == key) {
            Progress::Settled
        } else {
            let failure = &self.ledger.failure_of(key, self.owner)?.message;
            Progress::Stopped(Obstacle::blocked(format!(
                "{failure}; to try it again, give the annotation {RETRY} a new value"
            )))
        })
    }

    async fn admit(&mut self, offer: &Arc<Offer>) -> Result<Progress, Error> {
        let (owner, title) = (self.owner, offer.revision.title());
        let refused = |obstacle: Obstacle| Obstacle {
            message: format!("cannot install {title}: {}", obstacle.message),
            ..obstacle
        };
        let input =
            digest(&json!([offer.revision.key, owner.annotation(fips::ANNOTATION), owner.annotation(RETRY)]));
        let scan = || {
            let objects = offer
                .content
                .parts
                .iter()
                .filter(|part| !part.place.is_crd())
                .map(|part| part.object.clone());
            fips::scan(self.context.clone(), owner.clone(), objects.collect())
        };
        let assurance = match self.memory.scan.poll(
            &input,
            |scan| Some(fips::lifetime(scan.as_deref())),
            self.waker,
            scan,
        ) {
            None => return Ok(Progress::Working(format!("checking {title}"))),
            Some(Err(obstacle)) => return Ok(Progress::Stopped(refused(obstacle))),
            Some(Ok(None)) => None,
            Some(Ok(Some(scan))) => match fips::decide(owner, &offer.revision.key, &scan) {
                Clearance::Granted(assurance) => Some(assurance),
                Clearance::Held(obstacle, hold, assurance) => {
                    return Ok(Progress::Held(refused(obstacle), hold, assurance));
                }
            },
        };
        let installed = self.ledger.installed.clone();
        if let Err(obstacle) =
            preflight::check(&self.context.cluster, owner, offer, installed.is_some()).await
        {
            return Ok(Progress::Stopped(refused(obstacle)));
        }
        let mut places: Vec<_> = offer.content.places().collect();
        if let Some(installed) = installed {
            places.extend(self.content(&installed).await?.places());
        }
        self.store.prepare().await?;
        self.store.put(&offer.packed).await?;
        self.memory.contents.insert(offer.revision.content.clone(), offer.content.clone());
        let revision = Revision { asked: owner.asked.clone(), fips: assurance, ..offer.revision.clone() };
        self.ledger.begin(revision, places.into_iter(), self.now);
        if !offer.warnings.is_empty() {
            self.news.push(News {
                reason: "BundleWarning",
                message: listed(&offer.warnings, NAMED),
                is_bad: true,
            });
        }
        Ok(Progress::Settled)
    }

    async fn sync(&mut self) -> Result<Option<Synced>, Error> {
        let (cluster, owner) = (&self.context.cluster, self.owner);
        let Some(target) = self.ledger.target().cloned() else {
            self.context.watches.set(
                cluster,
                owner.mark(),
                self.waker,
                self.ledger.leftovers.iter().cloned().collect(),
            );
            return Ok(None);
        };
        let content = self.content(&target).await?;
        let is_repair = self.ledger.attempt.is_none();
        let sync =
            Sync { cluster, owner, applied: &mut self.memory.applied, is_repair, repaired: Vec::new() };
        let synced = sync.run(&content, &target.content, &self.context.settings, self.now).await?;
        // A kind whose CRD is still to come cannot be watched.
        let existing = content.places().filter(|place| self.memory.applied.contains_key(&place.id()));
        self.context.watches.set(cluster, owner.mark(), self.waker, existing.collect());
        self.memory.renew_at = synced.renew_at;
        if !synced.repaired.is_empty() {
            self.news.push(News {
                reason: REPAIRED,
                message: format!("restored {}", some_of(&synced.repaired, NAMED)),
                is_bad: true,
            });
        }
        Ok(Some(synced))
    }

    async fn judge(&self, places: &BTreeSet<Place>) -> Result<Removal, Error> {
        let leftovers = removal::observe(&self.context.cluster, self.owner, places).await?;
        Ok(removal::decide(self.owner, &leftovers, &self.ledger.approved))
    }

    async fn remove(&mut self, removal: &Removal) -> Result<(), Error> {
        self.ledger.leftovers.clone_from(&removal.remaining);
        self.ledger.approved.extend(removal.approved.iter().cloned());
        self.store.save(&self.ledger).await?;
        for (place, uid) in &removal.deleting {
            place.delete(&self.context.cluster, uid).await?;
            self.memory.applied.remove(&place.id());
        }
        if !removal.deleting.is_empty() {
            let deleted = some_of(removal.deleting.iter().map(|(place, _)| place), NAMED);
            self.news.push(News { reason: "Removed", message: format!("deleted {deleted}"), is_bad: false });
        }
        Ok(())
    }

    async fn content(&mut self, revision: &Revision) -> Result<Arc<Content>, Error> {
        if let Some(content) = self.memory.contents.get(&revision.content) {
            return Ok(content.clone());
        }
        let content = Arc::new(self.store.get(revision).await?);
        self.memory.contents.insert(revision.content.clone(), content.clone());
        Ok(content)
    }
}

/// The reason of the event for drift.
pub(crate) const REPAIRED: &str = "Repaired";

/// A source that has gone takes nothing from an owner that has what it asked for.
fn stopped(obstacle: Obstacle, is_as_asked: bool) -> Progress {
    if is_as_asked && obstacle.stage == Stage::Source {
        Progress::CutOff(obstacle)
    } else {
        Progress::Stopped(obstacle)
    }
}
