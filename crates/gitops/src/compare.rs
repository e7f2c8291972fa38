//! Compares what a revision gives with what a cluster has, mostly without reading either's bodies.
//!
//! An object is in sync if it was applied from the same text, and the server still counts as ours every field
//! that we applied. Objects of one shape have equally many fields, so one answer from the server shows what
//! "every field" is for all of them. Only where that leaves doubt is the object read and applied as a dry run,
//! which makes the server the judge of defaults and normalised values.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_api::application::Application;
use drover_kubernetes::{Id, tracking};
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::context::Context;
use crate::live::{Entry, GroupKind, Watched, Write};
use crate::target::{Desired, Target};
use crate::{Error, REQUESTS_AT_ONCE};

/// With more edited objects than this, each is taken to differ. Asking would double the cost of a large sync.
const MOST_EDITS_CHECKED: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Synced,
    Differs,
    Missing,
    /// It has left the repository.
    Extra,
    /// Its file is broken, so nothing says what it should be.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: Id,
    pub desired: Option<Arc<Desired>>,
    pub live: Option<Arc<Entry>>,
    pub state: State,
}

impl Row {
    pub fn needs_applying(&self) -> bool {
        matches!(self.state, State::Differs | State::Missing)
    }

    /// Whether the repository has changed it since `owner` last applied it.
    pub fn is_edited(&self, owner: &str) -> bool {
        let applied = self
            .live
            .as_ref()
            .and_then(|live| live.of(owner))
            .map(|owned| (owned.digest, owned.file.as_deref()));
        applied != self.desired.as_ref().map(|desired| (Some(desired.digest), Some(&*desired.file)))
    }

    /// The other Application that has it.
    pub fn rival(&self, owner: &str) -> Option<&str> {
        Some(&*self.live.as_ref()?.owned.as_ref()?.application).filter(|found| *found != owner)
    }
}

#[derive(Default)]
pub struct Comparison {
    pub rows: Vec<Row>,
    /// The repository's hooks, each at its name or the start of one.
    pub hooks: Vec<(Id, Arc<Desired>)>,
    /// The kinds that the cluster serves, of those that matter here.
    pub served: HashMap<GroupKind, Arc<Watched>>,
    /// The kinds that the Application has or may have.
    pub kinds: BTreeSet<GroupKind>,
    /// Objects that it may not have. While there is one, nothing is synced.
    pub refusals: Vec<String>,
    /// Objects that it gives more than once.
    pub repeats: Vec<String>,
}

impl Comparison {
    pub fn watched(&self, id: &Id) -> Option<&Arc<Watched>> {
        self.served.get(&kind_of(id))
    }
}

pub fn kind_of(id: &Id) -> GroupKind {
    (id.group.clone(), id.kind.clone())
}

/// What the server has told one Application about its objects.
#[derive(Default)]
pub struct Knowledge {
    /// For a shape, the sums of our fields when none has been taken from us.
    whole: HashSet<(u64, u64)>,
    /// Whether an object is in sync, with what that was found for.
    verdicts: HashMap<Id, (u64, bool)>,
}

impl Knowledge {
    /// Takes the server's answer to a write. `is_plain` if that applied the object just as it is given.
    pub fn learn(&mut self, id: &Id, desired: &Desired, written: &Entry, is_plain: bool) {
        match written.owned.as_ref().filter(|_| is_plain) {
            Some(owned) => drop(self.whole.insert((desired.shape, owned.fields))),
            None => drop(self.verdicts.insert(id.clone(), (occasion(desired, written), true))),
        }
    }

    fn verdict(&self, row: &Row, owner: &str) -> Option<bool> {
        let (desired, live) = (row.desired.as_ref()?, row.live.as_ref()?);
        let Some(owned) = live.of(owner).filter(|owned| owned.file.as_deref() == Some(&desired.file)) else {
            return Some(false);
        };
        if owned.digest == Some(desired.digest) && self.whole.contains(&(desired.shape, owned.fields)) {
            return Some(true);
        }
        self.verdicts
            .get(&row.id)
            .filter(|(when, _)| *when == occasion(desired, live))
            .map(|(_, verdict)| *verdict)
    }
}

fn occasion(desired: &Desired, live: &Entry) -> u64 {
    crate::text::hash_of((desired.digest, live.stamp))
}

/// The kinds that an Application's status says it may have. Argo CD's lists its objects instead.
pub fn recorded_kinds(application: &Application) -> BTreeSet<GroupKind> {
    let status = &application.status;
    let own =
        status.inventory.iter().flat_map(|inventory| &inventory.kinds).map(|each| (&each.group, &each.kind));
    let listed = status.resources.iter().map(|each| (&each.group, &each.kind));
    own.chain(listed).map(|(group, kind)| (group.as_str().into(), kind.as_str().into())).collect()
}

/// Without a target, every object of the Application is extra, its hooks too.
pub async fn compare(
    context: &Context,
    target: Option<&Target>,
    knowledge: &mut Knowledge,
) -> Result<Comparison, Error> {
    let objects = target.map_or(&[][..], |target| &target.objects);
    let mut comparison = Comparison {
        kinds: objects.iter().map(|object| kind_of(&object.id)).collect(),
        ..Comparison::default()
    };
    let mut wanted = recorded_kinds(&context.application);
    wanted.extend(comparison.kinds.iter().cloned());
    comparison.served = context.live.watch(wanted).await?;
    let places = target.map(|target| place(context, target, &mut comparison)).unwrap_or_default();
    for (kind, watched) in &comparison.served {
        let owned = watched.owned_by(&context.owner);
        comparison.kinds.extend((!owned.is_empty()).then(|| kind.clone()));
        for (id, live) in
            owned.into_iter().filter(|(id, _)| !places.contains(id) && context.refusal(id).is_none())
        {
            let Some(owned) =
                live.owned.as_ref().filter(|owned| owned.marks.hook.is_none() || target.is_none())
            else {
                continue;
            };
            let is_broken =
                target.zip(owned.file.as_deref()).is_some_and(|(target, file)| target.broken.contains(file));
            let state = if is_broken { State::Unknown } else { State::Extra };
            comparison.rows.push(Row { id, desired: None, live: Some(live), state });
        }
    }
    let extras = comparison.rows.partition_point(|row| row.desired.is_some());
    comparison.rows[extras..].sort_by(|left, right| left.id.cmp(&right.id));
    knowledge.verdicts.retain(|id, _| places.contains(id));
    if let Some(target) = target {
        settle(context, target, &mut comparison, knowledge).await?;
    }
    Ok(comparison)
}

/// Gives each object its namespace and its row, and returns where they all are.
fn place(context: &Context, target: &Target, comparison: &mut Comparison) -> HashSet<Id> {
    let (default, none): (Arc<str>, Arc<str>) =
        (context.application.spec.destination.namespace.as_str().into(), "".into());
    let mut places = HashSet::with_capacity(target.objects.len());
    // Backwards, so that of two with one identity the later counts.
    for desired in target.objects.iter().rev() {
        let watched = comparison.watched(&desired.id);
        let is_namespaced =
            watched.map(|watched| watched.is_namespaced).or_else(|| target.scope_of(&desired.id));
        let namespace = match is_namespaced {
            Some(false) => &none,
            _ if desired.id.namespace.is_empty() => &default,
            _ => &desired.id.namespace,
        };
        let id = Id { namespace: namespace.clone(), ..desired.id.clone() };
        let live = watched.and_then(|watched| watched.get(&id));
        if !desired.is_prefix && !places.insert(id.clone()) {
            comparison.repeats.push(desired.describe());
            continue;
        }
        if desired.marks.hook.as_ref().is_some_and(|hook| hook.stages.is_empty()) {
            continue;
        }
        let homeless = (is_namespaced == Some(true) && id.namespace.is_empty())
            .then(|| "it has no namespace, and nor has the destination".to_owned());
        comparison.refusals.extend(
            homeless.or_else(|| context.refusal(&id)).map(|cause| format!("{}: {cause}", desired.describe())),
        );
        match desired.marks.hook {
            Some(_) => comparison.hooks.push((id, desired.clone())),
            None => {
                let state = if live.is_some() { State::Differs } else { State::Missing };
                comparison.rows.push(Row { id, desired: Some(desired.clone()), live, state });
            }
        }
    }
    comparison.rows.reverse();
    comparison.hooks.reverse();
    comparison.refusals.reverse();
    places
}

/// Finds which of the objects that exist are in sync, asking the server about as few as it can.
async fn settle(
    context: &Context,
    target: &Target,
    comparison: &mut Comparison,
    knowledge: &mut Knowledge,
) -> Result<(), Error> {
    let owner = &*context.owner;
    let is_open = |row: &&Row| row.state == State::Differs && knowledge.verdict(row, owner).is_none();
    let mut doubtful: Vec<_> =
        comparison.rows.iter().filter(is_open).filter(|row| context.refusal(&row.id).is_none()).collect();
    let checks_edits = doubtful.iter().filter(|row| row.is_edited(owner)).count() <= MOST_EDITS_CHECKED;
    // An apply would not show what a replacement removes.
    let is_replaced = |row: &Row| {
        row.desired.as_ref().is_some_and(|desired| desired.marks.is_on(&context.options, "Replace"))
    };
    doubtful.retain(|row| {
        !row.is_edited(owner) || ((checks_edits || context.rules.cover(&row.id)) && !is_replaced(row))
    });

    // One of each shape goes first, since its answer may settle the rest.
    let mut classes = HashSet::new();
    let class = |row: &Row| Some((row.desired.as_ref()?.shape, row.live.as_ref()?.owned.as_ref()?.fields));
    let (firsts, rest): (Vec<_>, Vec<_>) = doubtful.into_iter().partition(|row| classes.insert(class(row)));
    for round in [firsts, rest] {
        let round = round.into_iter().filter(|row| knowledge.verdict(row, owner).is_none());
        let comparison = &*comparison;
        // A question's state is large, so each is made only when its turn comes.
        let asked: Vec<_> =
            round.map(|row| async move { Box::pin(ask(context, target, comparison, row)).await }).collect();
        let mut answers = stream::iter(asked).buffer_unordered(REQUESTS_AT_ONCE);
        while let Some(answer) = answers.next().await {
            let Some(Answer { id, occasion, is_synced, whole }) = answer? else { continue };
            knowledge.verdicts.insert(id, (occasion, is_synced));
            knowledge.whole.extend(whole);
        }
    }
    for row in comparison.rows.iter_mut().filter(|row| row.state == State::Differs) {
        if knowledge.verdict(row, owner) == Some(true) {
            row.state = State::Synced;
        }
    }
    Ok(())
}

struct Answer {
    id: Id,
    occasion: u64,
    is_synced: bool,
    whole: Option<(u64, u64)>,
}

async fn ask(
    context: &Context,
    target: &Target,
    comparison: &Comparison,
    row: &Row,
) -> Result<Option<Answer>, Error> {
    let (Some(desired), Some(live), Some(watched)) = (&row.desired, &row.live, comparison.watched(&row.id))
    else {
        return Ok(None);
    };
    let mut answer =
        Answer { id: row.id.clone(), occasion: occasion(desired, live), is_synced: false, whole: None };
    match predict(context, target, watched, &row.id, desired).await {
        Ok(None) => {}
        Ok(Some(Prediction { live, applied, fields })) => {
            answer.is_synced = live == applied;
            answer.whole = fields.map(|fields| (desired.shape, fields));
        }
        // What the server would refuse is not what it has. The sync will say why.
        Err(error) if matches!(error.status_code(), Some(400 | 403 | 404 | 413 | 422 | 500)) => {}
        Err(error) => return Err(error),
    }
    Ok(Some(answer))
}

/// An object now and after an apply, without what may differ.
pub struct Prediction {
    pub live: Value,
    pub applied: Value,
    /// The sum of our fields after the apply, if it took the object just as it is given.
    fields: Option<u64>,
}

/// `None` if the object does not exist.
pub async fn predict(
    context: &Context,
    target: &Target,
    watched: &Watched,
    id: &Id,
    desired: &Desired,
) -> Result<Option<Prediction>, Error> {
    let mut tries = 0;
    loop {
        let Some(mut live) = watched.read(id, &desired.version).await? else { return Ok(None) };
        let given = context.body(target, desired, id)?;
        let mut body = given.clone();
        // An ignored field may be one that the server would not let us change.
        context.rules.overlay(id, &live, &mut body);
        let mut applied = watched.try_out(id, &desired.version, &body, Write::Apply).await?;
        // A write between the two requests would look like a difference.
        tries += 1;
        if applied["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"] && tries < 3 {
            continue;
        }
        let metadata = serde_json::from_value(applied["metadata"].clone()).unwrap_or_default();
        let fields =
            Entry::new(id, &metadata, None).owned.map(|owned| owned.fields).filter(|_| body == given);
        context.rules.overlay(id, &live, &mut applied);
        [&mut live, &mut applied].into_iter().for_each(strip);
        return Ok(Some(Prediction { live, applied, fields }));
    }
}

fn strip(object: &mut Value) {
    let mut remove = |parent: &str, key: &str| {
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key))
    };
    remove("", "status");
    ["managedFields", "resourceVersion", "generation"]
        .into_iter()
        .for_each(|key| drop(remove("/metadata", key)));
    [tracking::DIGEST, "kubectl.kubernetes.io/last-applied-configuration"]
        .into_iter()
        .for_each(|key| drop(remove("/metadata/annotations", key)));
}
