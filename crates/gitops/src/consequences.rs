//! What follows from a change to Applications and hooks. An Application's own repository is not in the plan.

use drover_api::application::Application;
use drover_plan::{Cause, Change, Comparison, Consequence, Effect, Kind, Object};

use crate::marks::{Marks, NODE_CONFIGURATION};

const APPLICATION: Kind = ("argoproj.io", "Application");

/// Of a cascade's objects.
const MOST_NAMED: usize = 20;

/// The reboots and losses that cannot be ruled out.
pub fn of(comparison: &Comparison) -> Vec<Consequence> {
    let mut found: Vec<_> = comparison.changes_to(APPLICATION).flat_map(of_application).collect();
    let is_run = |object: &&Object| {
        let value = object.value();
        let marks = Marks::of(|key| value["metadata"]["annotations"][key].as_str(), &mut Vec::new());
        marks.hook.is_some_and(|hook| !hook.stages.is_empty())
    };
    if !comparison.changes.is_empty() {
        let hooks =
            comparison.new.iter().filter(|each| *each.id().group == *NODE_CONFIGURATION).filter(is_run);
        let summary = "it is a hook, so each sync deletes it and makes it again";
        found.extend(hooks.map(|hook| Consequence::on(hook, Effect::MayReboot, summary)));
    }
    found
}

fn of_application(change: &Change) -> Vec<Consequence> {
    let [old, new] = change.values().map(|side| serde_json::from_value::<Application>(side?).ok());
    let say = |effect, summary: &str| Consequence::on(&change.object, effect, summary);
    let Some(new) = new else {
        let Some(old) = old.filter(|old| change.new.is_none() && crate::controller::cascades(old)) else {
            return Vec::new();
        };
        let named = old.status.resources.iter().take(MOST_NAMED);
        let causes = named.map(|each| Cause::new(format!("{} {}", each.kind, each.name), "is one of them"));
        return vec![
            say(Effect::MayDestroy, "its objects are deleted with it").because(causes),
            say(Effect::MayReboot, "its objects may configure nodes"),
        ];
    };
    let prunes = |each: &Application| each.spec.automated().is_some_and(|policy| policy.prune == Some(true));
    let is_steady = old.as_ref().is_some_and(|old| {
        old.spec.automated().is_some()
            && old.spec.all_sources() == new.spec.all_sources()
            && old.spec.destination == new.spec.destination
    });
    let may_prune = prunes(&new) && old.as_ref().is_some_and(|old| !is_steady || !prunes(old));
    let applies = new.spec.automated().is_some() && !is_steady;
    let losses = may_prune.then(|| say(Effect::MayDestroy, "it prunes whatever its source does not give"));
    let reboots = (may_prune || applies)
        .then(|| say(Effect::CannotTell, "it syncs a source that is not in this plan; plan that with --app"));
    losses.into_iter().chain(reboots).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_an_application_or_a_hook_may_do_is_not_planned_as_harmless() {
        let app = |path: &str, automated: Value, finalizers: &[&str]| {
            let source = json!({"repoURL": "file:///a", "path": path});
            let spec = json!({"project": "a", "source": source, "destination": {}, "syncPolicy": {"automated": automated}});
            let metadata = json!({"name": "a", "finalizers": finalizers});
            vec![
                json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}),
            ]
        };
        let config = |hook: &str| {
            let metadata = json!({"name": "a", "annotations": {"argocd.argoproj.io/hook": hook}});
            vec![
                json!({"apiVersion": format!("{NODE_CONFIGURATION}/v1"), "kind": "MachineConfig", "metadata": metadata}),
            ]
        };
        let (pruning, cascade) = (|| json!({"prune": true}), [drover_api::application::CASCADE_FINALIZER]);
        let table: [(_, _, &[_]); 9] = [
            (app("a", pruning(), &[]), vec![], &[]),
            (app("a", pruning(), &cascade), vec![], &["may destroy", "may reboot"]),
            (app("a", pruning(), &[]), app("a", pruning(), &cascade), &[]),
            (app("a", pruning(), &[]), app("b", pruning(), &[]), &["may destroy", "cannot tell"]),
            (app("a", json!({}), &[]), app("a", pruning(), &[]), &["may destroy", "cannot tell"]),
            (app("a", Value::Null, &[]), app("b", Value::Null, &[]), &[]),
            (vec![], app("a", pruning(), &[]), &["cannot tell"]),
            (vec![], config("Sync"), &["may reboot"]),
            (vec![], config("Skip"), &[]),
        ];
        for (old, new, expected) in table {
            let found = of(&Comparison::of(&old, &new));
            assert_eq!(found.iter().map(|each| each.effect.label()).collect::<Vec<_>>(), expected, "{new:?}");
        }
    }
}
