//! What a sync makes of two sides: what it applies, what it deletes, and what it holds or leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_kubernetes::holds::{self, Leaving, Limits};
use drover_kubernetes::{Id, tracking};
use drover_nodes::consequences::built_in_pool;
use drover_plan::diff::Private;
use drover_plan::{
    Action, Change, Comparison, Consequence, Entry, Object, Report, State, Store, When, labels,
};
use serde_json::json;

use super::subsystems;

const HOOKS: [&str; 2] = ["argocd.argoproj.io/hook", "helm.sh/hook"];

/// Both sides, where all that has left the source is missing from the new one.
#[derive(Default)]
pub struct Sides {
    pub against: String,
    pub old: State,
    pub new: State,
    pub is_live: bool,
    /// How many objects the new source has.
    pub planned: usize,
    pub deletions_known: bool,
    /// Objects whose old version cannot be seen, with the reason.
    pub unknown: BTreeMap<Id, String>,
    pub unlisted: BTreeSet<(String, String)>,
    pub terms: Terms,
    pub notes: Vec<String>,
    pub consequences: Vec<Consequence>,
}

/// What an Application says about pruning.
#[derive(Default)]
pub struct Terms {
    pub limits: Limits,
    pub options: Vec<String>,
    /// Why nothing is pruned, if nothing is.
    pub is_off: Option<&'static str>,
}

/// The report before it is concluded, and all that differs.
pub fn report(mut sides: Sides, store: &Store) -> (Report, Comparison) {
    if !sides.is_live {
        add_built_in_pools(&mut sides);
    }
    let Sides {
        against,
        old,
        new,
        is_live,
        planned,
        deletions_known,
        unknown,
        unlisted,
        terms,
        notes,
        consequences,
    } = sides;
    let mut report = Report { against, deletions_known, notes, consequences, ..Report::default() };
    let unseen =
        unknown.iter().filter_map(|(id, reason)| Some(Entry::new(Action::Unknown, new.get(id)?, reason)));
    report.objects.extend(unseen);
    let mut comparison =
        Comparison { is_live, unknown: unknown.into_keys().collect(), unlisted, ..Comparison::new(old, new) };
    comparison.private = Arc::new(private_files(&comparison, store));

    let (leaving, mut changes): (Vec<_>, Vec<_>) =
        std::mem::take(&mut comparison.changes).into_iter().partition(|change| change.new.is_none());
    let action = |change: &Change| if change.old.is_some() { Action::Update } else { Action::Create };
    report.objects.extend(changes.iter().map(|change| Entry::new(action(change), &change.object, "")));
    let mut waiting = Vec::new();
    for (change, (action, reason, waits)) in leaving.iter().zip(fates(&leaving, planned, &terms)) {
        report.objects.push(Entry::new(action, &change.object, reason));
        if action == Action::Delete {
            changes.push(change.clone());
        } else {
            comparison.new.insert(change.object.clone());
            waiting.extend(waits.then(|| change.clone()));
        }
    }
    changes.sort_by(|left, right| left.id().cmp(right.id()));
    comparison.changes = changes;
    report.consequences.extend(subsystems::all(&comparison));
    if !waiting.is_empty() {
        let when = if terms.is_off.is_some() { When::Pruned } else { When::Approved };
        let later = subsystems::all(&afterwards(&comparison, &waiting));
        report
            .consequences
            .extend(later.into_iter().map(|each| Consequence { when: when.max(each.when), ..each }));
        comparison.changes.extend(waiting);
    }
    (report, comparison)
}

/// A built-in pool exists with its defaults wherever the source does not have it.
fn add_built_in_pools(sides: &mut Sides) {
    let pools = sides.old.iter().chain(sides.new.iter()).filter(|each| built_in_pool(each.id()).is_some());
    for pool in pools.cloned().collect::<Vec<_>>() {
        let metadata = json!({"name": &*pool.id().name});
        let bare =
            json!({"apiVersion": pool.value()["apiVersion"], "kind": &*pool.id().kind, "metadata": metadata});
        if sides.new.get(pool.id()).is_none() {
            sides.notes.push(reset_note(pool.id()));
        }
        for state in
            [&mut sides.old, &mut sides.new].into_iter().filter(|state| state.get(pool.id()).is_none())
        {
            state.insert(Object::new(&bare, pool.source()));
        }
    }
}

pub fn reset_note(pool: &Id) -> String {
    format!("{pool} is built in, so it goes back to its defaults and is not deleted.")
}

/// One config can make private a file whose contents another gives.
fn private_files(comparison: &Comparison, store: &Store) -> Private {
    let mut private = Private::default();
    if !comparison.changes.is_empty() {
        let holders =
            comparison.changes.iter().filter_map(|change| change.old.as_ref()).chain(comparison.new.iter());
        holders
            .filter(|each| ["MachineConfig", "Policy"].contains(&&*each.id().kind))
            .for_each(|each| private.learn(&each.value()));
        store.long_texts().into_iter().for_each(|text| private.learn(&(*text).into()));
    }
    private
}

/// For each object that has left: what is done with it, why, and whether someone can still have it deleted.
fn fates(leaving: &[Change], planned: usize, terms: &Terms) -> Vec<(Action, String, bool)> {
    let option = |change: &Change| {
        let annotations = labels(&change.object.value()["metadata"]["annotations"]);
        let options = terms.options.iter().chain(annotations.get(tracking::SYNC_OPTIONS)).map(String::as_str);
        let is_hook = HOOKS.iter().any(|key| annotations.contains_key(*key));
        let option = tracking::option(options, "Prune");
        let kept =
            is_hook.then_some("it is a hook").or((option == Some("false")).then_some("it has Prune=false"));
        (kept, option == Some("confirm"))
    };
    let options: Vec<_> = leaving.iter().map(option).collect();
    let going = leaving.iter().zip(&options).filter(|(_, (kept, _))| kept.is_none());
    let going: Vec<_> = going
        .map(|(change, (_, asks))| Leaving { id: change.id(), source: change.object.source(), asks: *asks })
        .collect();
    let mut holds = holds::decide(&going, planned + leaving.len() - going.len(), terms.limits).into_iter();
    let fate = |(kept, _): (Option<&str>, bool)| match (kept, terms.is_off) {
        (Some(reason), _) => (Action::Keep, reason.to_owned(), false),
        (None, Some(reason)) => (Action::Keep, reason.to_owned(), true),
        (None, None) => holds.next().flatten().map_or((Action::Delete, String::new(), false), |reason| {
            (Action::Hold, reason.to_string(), true)
        }),
    };
    options.into_iter().map(fate).collect()
}

/// From the state after the sync to the one in which what waits is gone, with all that is in its namespaces.
fn afterwards(synced: &Comparison, waiting: &[Change]) -> Comparison {
    let ids: BTreeSet<_> = waiting.iter().map(Change::id).collect();
    let namespaces: BTreeSet<_> = ids.iter().filter(|id| id.is("", "Namespace")).map(|id| &id.name).collect();
    let stays = |object: &&Object| !ids.contains(object.id()) && !namespaces.contains(&object.id().namespace);
    let later = Comparison::new(synced.new.clone(), synced.new.iter().filter(stays).cloned().collect());
    Comparison {
        is_live: synced.is_live,
        unlisted: synced.unlisted.clone(),
        private: synced.private.clone(),
        ..later
    }
}
