use drover_plan::overlay;
use serde_json::{Value, json};

use super::*;

fn config(name: &str, role: &str, spec: Value) -> Value {
    let mut config = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "MachineConfig", "spec": {"config": {"ignition": {"version": "3.2.0"}}}});
    overlay(&mut config, &json!({"metadata": {"name": name, "labels": {ROLE_LABEL: role}}, "spec": spec}));
    config
}

fn ignition(name: &str, ignition: Value) -> Value {
    config(name, WORKER, json!({"config": ignition}))
}

fn file(name: &str, role: &str, path: &str, text: &str) -> Value {
    let file = json!({"path": path, "contents": {"source": format!("data:,{text}%0A")}});
    config(name, role, json!({"config": {"storage": {"files": [file]}}}))
}

fn pool(name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": "MachineConfigPool", "metadata": {"name": name}, "spec": spec})
}

fn custom(name: &str, node_role: &str) -> Value {
    let configs =
        json!({"matchExpressions": [{"key": ROLE_LABEL, "operator": "In", "values": [WORKER, name]}]});
    pool(
        name,
        json!({"machineConfigSelector": configs, "nodeSelector": {"matchLabels": roles(&[node_role])}}),
    )
}

fn roles(roles: &[&str]) -> Labels {
    roles.iter().map(|role| (format!("{ROLE_PREFIX}{role}"), String::new())).collect()
}

/// Three plain workers, and two that are infra nodes too.
fn census() -> Census {
    let nodes = |count, labels: Labels| Nodes { count, old: labels.clone(), new: labels, ..Nodes::default() };
    Census { nodes: vec![nodes(3, roles(&[WORKER])), nodes(2, roles(&[WORKER, "infra"]))], is_whole: false }
}

fn told(found: &[Consequence]) -> Vec<String> {
    let line = |each: &Consequence| {
        let count = each.total().map_or("?".to_owned(), |count| count.to_string());
        format!("{} {} {count} {}", each.effect.label(), each.subjects[0].name, each.when.label())
            .trim_end()
            .to_owned()
    };
    found.iter().map(line).collect()
}

#[test]
fn each_change_costs_the_nodes_that_it_reaches_what_the_agent_would_spend() {
    let motd = |name, role, text| file(name, role, "/etc/motd", text);
    let (infra, paused) = (custom("infra", "infra"), pool(WORKER, json!({"paused": true})));
    let unit = |enabled: bool| {
        ignition("a", json!({"systemd": {"units": [{"name": "a.service", "enabled": enabled}]}}))
    };
    let owned =
        |user: &str| ignition("a", json!({"storage": {"files": [{"path": "/a", "user": {"name": user}}]}}));
    let keys = ignition("a", json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["k"]}]}}));
    let tuned = json!({"apiVersion": "tuned.openshift.io/v1", "kind": "Tuned", "metadata": {"name": "t"}, "spec": {}});
    let table: Vec<(Vec<Value>, Vec<Value>, &[&str])> = vec![
        (vec![], vec![motd("a", WORKER, "x")], &["reboot worker 5"]),
        (vec![motd("a", WORKER, "x")], vec![], &["reboot worker 5"]),
        (vec![motd("a", WORKER, "x")], vec![motd("a", WORKER, "%78")], &[]),
        (vec![], vec![motd("a", MASTER, "x")], &["reboot master ?"]),
        (vec![], vec![motd("a", "elsewhere", "x")], &["reboot elsewhere ?"]),
        (vec![], vec![file("a", WORKER, "/etc/containers/policy.json", "x")], &["reload worker 5"]),
        (vec![], vec![file("a", WORKER, "/etc/containers/registries.conf", "x")], &["drain worker 5"]),
        (vec![], vec![keys], &["write worker 5"]),
        (vec![], vec![unit(false)], &["reboot worker 5"]),
        (vec![unit(false)], vec![unit(true)], &["reboot worker 5"]),
        (vec![owned("core")], vec![owned("chrony")], &["reboot worker 5"]),
        (vec![], vec![config("a", WORKER, json!({"kernelArguments": ["nosmt"]}))], &["reboot worker 5"]),
        (vec![], vec![config("a", WORKER, json!({"fips": true}))], &["refused worker 5"]),
        (vec![], vec![config("a", WORKER, json!({"kernelArguments": "nosmt"}))], &["refused a ?"]),
        (vec![], vec![motd("a", WORKER, "a b")], &["refused worker 5"]),
        (vec![motd("a", WORKER, "a b")], vec![motd("a", WORKER, "x")], &["cannot tell worker 5"]),
        (
            vec![motd("z", WORKER, "z")],
            vec![motd("a", WORKER, "x"), motd("z", WORKER, "z")],
            &["no effect worker 5"],
        ),
        (
            vec![infra.clone()],
            vec![infra.clone(), motd("a", WORKER, "x")],
            &["reboot infra 2", "reboot worker 3"],
        ),
        (vec![infra.clone()], vec![infra.clone(), motd("a", "infra", "x")], &["reboot infra 2"]),
        (vec![], vec![infra.clone()], &[]),
        (vec![], vec![infra.clone(), motd("a", "infra", "x")], &["reboot infra 2"]),
        (vec![infra.clone(), motd("a", "infra", "x")], vec![motd("a", "infra", "x")], &["reboot worker 2"]),
        (vec![infra.clone()], vec![infra.clone(), custom("gpu", "infra")], &["refused gpu and infra 2"]),
        (vec![], vec![paused.clone(), motd("a", WORKER, "x")], &["reboot worker 5 once unpaused"]),
        (vec![paused], vec![], &["may reboot worker 5"]),
        (vec![], vec![pool(WORKER, json!({"maxUnavailable": 2}))], &[]),
        (vec![], vec![tuned], &["may reboot t ?"]),
    ];
    for (old, new, expected) in table {
        assert_eq!(
            told(&of(&Comparison::of(&old, &new), &census())),
            expected,
            "{}\n{}",
            json!(old),
            json!(new)
        );
    }
}

#[test]
fn a_node_that_is_relabelled_takes_its_new_pools_config() {
    let objects = [custom("infra", "infra"), file("a", "infra", "/etc/motd", "x")];
    let nodes =
        vec![Nodes { count: 1, old: roles(&[WORKER]), new: roles(&[WORKER, "infra"]), ..Nodes::default() }];
    let found = of(&Comparison::of(&objects, &objects), &Census { nodes, is_whole: true });
    assert_eq!(told(&found), ["reboot infra 1"]);
    assert!(found[0].summary.starts_with("nodes come from the pool worker"));
}

#[test]
fn a_cause_names_its_file_and_config_and_shows_only_what_everyone_may_read() {
    let side = |text: &str| {
        let mut token = file("b", WORKER, "/etc/token", text);
        token["spec"]["config"]["storage"]["files"][0]["mode"] = 0o600.into();
        // This one inherits the mode.
        [file("a", WORKER, "/etc/motd", text), token, file("c", WORKER, "/etc/token", text)]
    };
    let found = of(&Comparison::of(&side("one"), &side("two")), &census());
    let [motd, token] = found[0].causes.as_slice() else { panic!("{found:?}") };
    assert_eq!(
        (&*motd.what, &*motd.from, &*motd.diff),
        ("/etc/motd", &["MachineConfig a".to_owned()][..], "@@ -1 +1 @@\n-one\n+two\n")
    );
    assert_eq!((&*token.how, &*token.diff), ("changes (hidden: it is not world-readable)", ""));
}

#[test]
fn offline_a_role_without_a_pool_keeps_its_cost_and_is_said_to_be_unknown() {
    let summary = |old: &[Value], role| {
        let new = [old, &[file("a", role, "/etc/motd", "x")]].concat();
        let found = of(&Comparison::of(old, &new), &census());
        assert_eq!(Vec::from_iter(found.iter().map(|each| each.effect)), [Effect::Reboot]);
        found[0].summary.clone()
    };
    assert!(summary(&[], "wrker").contains("; no such pool is known (did you mean worker?), so only if"));
    assert!(summary(&[], "storage").ends_with("; no such pool is known, so only if the cluster has one"));
    assert!(!summary(&[], WORKER).contains("no such pool"));
    assert!(!summary(&[custom("infra", "infra")], "infra").contains("no such pool"));
}

#[test]
fn live_what_cannot_be_merged_or_listed_is_never_taken_for_nothing() {
    let live = |old: &[Value], added: Value| Comparison {
        is_live: true,
        ..Comparison::of(old, &[old, &[added]].concat())
    };
    let (motd, whole) = (file("a", WORKER, "/etc/motd", "x"), Census { is_whole: true, ..census() });
    let base = config("00-worker", WORKER, json!({"config": {"ignition": {"version": "3.9.0"}}}));
    assert_eq!(told(&of(&live(&[base], motd.clone()), &whole)), ["cannot tell worker 5"]);

    let mut rendered = file("rendered-worker-1", WORKER, "/etc/motd", "masks it");
    rendered["metadata"]["annotations"] = json!({drover_api::machine_config::GENERATED_BY_ANNOTATION: "1"});
    assert_eq!(told(&of(&live(&[rendered], motd.clone()), &whole)), ["reboot worker 5"]);
    assert_eq!(told(&of(&live(&[], file("a", MASTER, "/a", "x")), &whole)), ["no effect master ?"]);
    assert_eq!(told(&of(&live(&[], file("a", "typo", "/a", "x")), &whole)), ["no effect a ?"]);

    let blind = Comparison { unlisted: [(GROUP.into(), "MachineConfig".into())].into(), ..live(&[], motd) };
    assert_eq!(told(&of(&blind, &whole)), ["cannot tell MachineConfig ?"]);
}

fn settings(policy: Value) -> Value {
    let spec = json!({"nodeDisruptionPolicy": policy});
    json!({"apiVersion": "operator.openshift.io/v1", "kind": SETTINGS.1, "metadata": {"name": "cluster"}, "spec": spec})
}

#[test]
fn the_policy_that_a_plan_suggests_spares_the_reboot() {
    let plan = |new: &[Value]| of(&Comparison::of(&[], new), &census());
    let text =
        "[Service]\nExecStart=/bin/app --config=/etc/app.conf\n[Install]\nWantedBy=multi-user.target\n";
    let unit = |more: Value| {
        let mut unit = json!({"name": "app.service", "enabled": true, "contents": text});
        overlay(&mut unit, &more);
        ignition("unit", json!({"systemd": {"units": [unit]}}))
    };
    let at = |path| file("file", WORKER, path, "x");
    for (mut new, expected) in [
        (vec![at("/etc/chrony.conf")], "restart chronyd.service; no drain"),
        (vec![at("/etc/a: \"b\", #c")], "no drain and no reboot"),
        (
            vec![at("/etc/app.conf"), unit(json!({}))],
            "restart app.service, reload systemd, restart app.service;",
        ),
    ] {
        let yaml = plan(&new).remove(0).suggestion.unwrap();
        let documents = drover_manifest::read_documents(
            "suggestion",
            yaml.as_bytes(),
            drover_manifest::Dialect::Kubectl,
            &mut Default::default(),
        );
        new.push(settings(documents[0].value().clone()));
        let found = plan(&new).remove(0);
        assert!(found.summary.starts_with(expected) && found.suggestion.is_none(), "{yaml}{found:?}");
    }

    let wanted = settings(json!({"files": [{"path": "/etc/motd", "actions": [{"type": "Reboot"}]}]}));
    for new in [
        vec![at("/etc/modprobe.d/a.conf")],
        vec![at("/etc/motd"), wanted],
        vec![at("/etc/motd"), config("a", WORKER, json!({"kernelArguments": ["nosmt"]}))],
        vec![unit(json!({"enabled": false}))],
    ] {
        let found = plan(&new).remove(0);
        assert_eq!((found.effect, found.suggestion), (Effect::Reboot, None), "{}", json!(new));
    }
}

#[test]
fn a_policy_that_a_server_would_refuse_spares_nothing() {
    let bad =
        settings(json!({"files": [{"path": "/etc/motd", "actions": [{"type": "None"}, {"type": "Drain"}]}]}));
    let plan = |new: &[Value]| told(&of(&Comparison::of(&[], new), &census()));
    assert_eq!(
        plan(&[bad.clone(), file("a", WORKER, "/etc/motd", "x")]),
        ["refused cluster ?", "reboot worker 5"]
    );
    assert_eq!(plan(&[bad]), ["refused cluster ?"]);
}

#[test]
fn a_plan_names_a_pools_window_and_sees_what_its_removal_lets_through() {
    let windowed = |text: &str| {
        let mut pool = pool(WORKER, json!({}));
        pool["metadata"]["annotations"] = json!({crate::maintenance::WINDOW_ANNOTATION: text});
        pool
    };
    let plan = |old: &[Value], new: &[Value]| of(&Comparison::of(old, new), &census());
    let (mut saturdays, motd) = (windowed("0 22 * * Sat for 4h"), file("a", WORKER, "/etc/motd", "x"));
    assert_eq!(
        plan(&[], &[saturdays.clone(), motd.clone()])[0].summary,
        "drain and reboot, 1 at a time; in the maintenance window 0 22 * * Sat for 4h"
    );
    assert_eq!(told(&plan(&[], &[windowed("Saturdays")])), ["refused worker 5"]);

    saturdays["status"] = json!({
        "configuration": {"name": "rendered-worker-1"},
        "conditions": [{"type": "Updating", "status": "False", "reason": "OutsideMaintenanceWindow"}],
    });
    let mut running = config("rendered-worker-1", WORKER, json!({}));
    running["metadata"]["annotations"] = json!({drover_api::machine_config::GENERATED_BY_ANNOTATION: "1"});
    let found = plan(&[saturdays, motd.clone(), running.clone()], &[pool(WORKER, json!({})), motd, running]);
    assert_eq!(told(&found), ["reboot worker 5"]);
}
