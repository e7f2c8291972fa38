//! A controller that is killed.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Value, json};

use super::{App, Hub, marked, pod, with};
use crate::support::objects::config_map;
use crate::support::{name, until};

fn maps(prefix: &str, numbers: Range<usize>) -> Vec<Value> {
    numbers.map(|number| config_map(&format!("{prefix}-{number:03}"))).collect()
}

/// The pods hold the sync at known points, so that each kill is surely in the middle of it.
#[test]
fn a_sync_and_an_approved_prune_finish_after_kills_with_nothing_else_deleted_and_no_hook_run_twice() {
    let app = App::on(Hub::start(), "killed");
    app.make_room_for_pods();
    let (start, restart) = (app.kubectl().revision(), || (app.hub.kill(), app.hub.resume()));
    let in_wave = |wave: &str, objects: Vec<Value>| {
        objects.into_iter().map(|object| marked(object, "sync-wave", wave)).collect::<Vec<_>>()
    };
    let slow = with(config_map("old-slow"), json!({"metadata": {"finalizers": ["example.test/wait"]}}));
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "only"}});
    app.repository.save(
        "hook.yaml",
        &[marked(marked(pod("hook"), "hook", "PreSync"), "hook-delete-policy", "HookSucceeded")],
    );
    app.repository.save("kept.yaml", &[maps("kept", 0..100), vec![pod("gate")]].concat());
    app.repository.save(
        "old.yaml",
        &[maps("old", 0..100), in_wave("1", [maps("old", 100..300), vec![slow]].concat())].concat(),
    );
    app.repository.save("role.yaml", &[role]);
    app.create(json!({"syncPolicy": {"automated": {"prune": true}}}));
    app.until_sync("Running", "hook Pod killed/hook");
    restart();
    app.end_pod("hook", "Succeeded");
    app.until_sync("Running", "Pod killed/gate");
    app.kubectl().run("-n killed delete pod/hook");
    restart();
    app.end_pod("gate", "Succeeded");
    until(|| app.maps().len(), |count| *count > 200);
    restart();
    assert_eq!(
        app.until_synced(&app.repository.git("rev-parse HEAD"))["history"].as_array().unwrap().len(),
        1
    );
    assert_eq!(app.maps().len(), 401);

    // While it is down, the only object of a kind leaves the repository, and another drifts.
    app.hub.kill();
    app.edit("configmap/kept-050", json!({"data": {"key": null}}));
    ["hook.yaml", "role.yaml"].iter().for_each(|file| app.repository.remove(file));
    let commit = app.repository.commit();
    app.hub.resume();
    assert_eq!(
        app.until_synced(&commit)["operationState"]["message"],
        format!("At {}, applied 1 object, pruned 1", &commit[..7])
    );

    app.repository.remove("old.yaml");
    let commit = app.push();
    app.until_notice("DeletionHeld", "301 objects");
    app.drover("approve application/@").exited(0);
    app.until_sync("Running", "ConfigMap killed/old-slow is being deleted");
    app.hub.kill();
    assert_eq!(app.maps().len(), 201);
    app.edit("configmap/old-slow", json!({"metadata": {"finalizers": null}}));
    app.hub.resume();
    app.until_synced(&commit);

    let changes = |resource, kind: &str| {
        app.kubectl()
            .changes_since(start, resource)
            .into_iter()
            .filter(|change| change.kind == kind)
            .map(|change| name(&change.object))
            .collect::<Vec<_>>()
    };
    let deleted: BTreeSet<_> = changes("configmaps", "DELETED").into_iter().collect();
    assert!(deleted.len() == 301 && deleted.iter().all(|name| name.starts_with("old-")), "{deleted:?}");
    assert_eq!(changes("pods", "ADDED"), ["hook", "gate"]);
}
