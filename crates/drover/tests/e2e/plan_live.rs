//! `drover plan` against a cluster, and against what then happens in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::plan::{consequences, objects};
use crate::support::objects::{config, config_map, file_config, machine_set, workload};
use crate::support::{Finished, Fleet, assert_has, eventually, name, names};

const INFRA: &str = "node-role.kubernetes.io/infra";

fn stage(fleet: &Fleet, objects: &[Value]) {
    fs::create_dir_all(fleet.path("staging")).unwrap();
    fs::write(
        fleet.path("staging/fleet.json"),
        objects.iter().map(|object| format!("{object}\n")).collect::<String>(),
    )
    .unwrap();
}

fn application(fleet: &Fleet) -> Value {
    fleet.kubectl.list("applications -n openshift-gitops").remove(0)
}

fn pool(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool", "metadata": {"name": name}, "spec": spec})
}

/// Writes `NAME.json`, a kubeconfig for a service account that has only these rules.
fn account(fleet: &Fleet, name: &str, rules: Value) {
    let (rbac, metadata) =
        ("rbac.authorization.k8s.io/v1", json!({"name": name, "namespace": "openshift-machine-api"}));
    let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": "openshift-machine-api"});
    fleet.kubectl.create(&[
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}),
        json!({"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": name}, "subjects": [subject], "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}}),
    ]);
    let mut kubeconfig = fleet.kubectl.attempt("config view --raw -o json").exited(0).json();
    kubeconfig["users"][0]["user"] =
        json!({"token": fleet.kubectl.run(&format!("create token {name}")).trim()});
    fs::write(fleet.path(format!("{name}.json")), kubeconfig.to_string()).unwrap();
}

#[test]
fn with_rights_only_to_read_a_plan_sees_real_changes_and_says_what_it_cannot_see() {
    let mut web = workload("Deployment", "web");
    let container = json!({"name": "main", "image": "a", "resources": {"limits": {"cpu": "2000m"}}, "ports": [{"containerPort": 80}], "env": []});
    web["spec"]["template"]["spec"]["containers"] = json!([container]);
    web["metadata"]["labels"] = json!({"tier": "front"});
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}, "stringData": {"a": value}});
    let annotated = |name: &str, options: &str| {
        let mut map = config_map(name);
        map["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-options": options});
        map
    };
    let base = [machine_set("worker", 1), web.clone(), secret("hunter2")];
    let leaving = [
        config_map("plain"),
        annotated("kept", "Prune=false"),
        annotated("asks", "Prune=confirm"),
        pool("worker", json!({"maxUnavailable": 2})),
    ];
    let all = [&base[..], &leaving].concat();
    let fleet = Fleet::of(&all);
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    account(&fleet, "reader", json!([rule(&["*"], &["*"], &["get", "list"])]));
    account(
        &fleet,
        "narrow",
        json!([rule(&["argoproj.io", "apps"], &["*"], &["get"]), rule(&[""], &["configmaps"], &["list"])]),
    );
    // As one of OpenShift's own would, this has the last word on a path.
    fleet.roll_out("worker", || fleet.kubectl.create(&[file_config("99-base", "/etc/base", "theirs")]));
    let app = format!("--app {}", name(&application(&fleet)));
    let attempt = |account: &str, words: &str| -> Finished {
        fleet.drover(&format!("plan staging --kubeconfig {account}.json -o json {words}"))
    };
    let plan = |words: &str| attempt("reader", words).exited(0).json();

    stage(&fleet, &all);
    assert_eq!((objects(&plan(&app)), consequences(&plan(&app))), (vec![], vec![]));

    web["metadata"]["labels"].take();
    stage(
        &fleet,
        &[machine_set("worker", 1), web, secret("swordfish"), file_config("50-ours", "/etc/base", "ours")],
    );
    let changes = ["update Deployment web", "update Secret token", "create MachineConfig 50-ours"];
    let blind = plan("--fail-on reboot");
    assert_eq!(
        (objects(&blind), &blind["deletionsKnown"]),
        (changes.map(str::to_owned).into(), &json!(false))
    );
    assert_eq!(consequences(&blind), ["nothing worker=1"]);
    assert_has(blind["objects"][0]["diff"].as_str().unwrap(), "-    tier: front");
    assert_has(blind["objects"][1]["diff"].as_str().unwrap(), "+  a: (hidden, changed)");
    let whole = objects(&plan(&app));
    assert_eq!(whole[..3], ["delete ConfigMap plain", "hold ConfigMap asks", "keep ConfigMap kept"]);
    assert!(whole.contains(&"update MachineConfigPool worker".to_owned()), "{whole:?}");

    let narrow = attempt("narrow", &format!("{app} --fail-on reboot,destroy")).exited(1).json();
    for expected in [
        "update Deployment web",
        "unknown Secret token",
        "unknown MachineConfig 50-ours",
        "unknown MachineSet worker",
    ] {
        assert!(objects(&narrow).contains(&expected.to_owned()), "{:?}", objects(&narrow));
    }
    assert_eq!(
        (&narrow["failedOn"], &narrow["deletionsKnown"]),
        (&json!(["reboot", "destroy"]), &json!(false))
    );

    // Argo CD's own Application lists its objects in its status.
    let argo = |name: &str, server: &str| {
        let metadata = json!({"name": name, "namespace": "default", "annotations": {"argocd.argoproj.io/skip-reconcile": "true"}});
        let destination = json!({"server": server, "namespace": "kube-public"});
        let spec = json!({"project": "default", "destination": destination, "syncPolicy": {"automated": {"prune": false}}});
        let set = json!({"group": "machine.openshift.io", "version": "v1beta1", "kind": "MachineSet", "namespace": "openshift-machine-api", "name": "worker"});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec, "status": {"resources": [set]}})
    };
    fleet
        .kubectl
        .create(&[argo("here", "https://kubernetes.default.svc"), argo("there", "https://127.0.0.1:1")]);
    stage(&fleet, &[config_map("plain")]);
    let unpruned = plan("--app default/here --fail-on destroy");
    assert_eq!(objects(&unpruned), ["keep MachineSet worker", "create ConfigMap plain"]);
    assert_eq!(unpruned["objects"][1]["namespace"], "kube-public");
    assert_eq!(consequences(&unpruned), ["destroy openshift-machine-api/worker=1 pruned"]);
    assert_has(&attempt("reader", "--app default/there").refusal(), "syncs to another cluster");
}

/// What a change does, whether as foretold or as seen.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rebooted: BTreeSet<String>,
    drained: BTreeSet<String>,
    machines_created: usize,
    machines_destroyed: BTreeSet<String>,
    objects: BTreeSet<String>,
}

fn foretold(plan: &Value) -> Outcome {
    let is_made = |line: &String| ["create", "delete", "hold"].iter().any(|action| line.starts_with(action));
    let mut outcome =
        Outcome { objects: objects(plan).into_iter().filter(is_made).collect(), ..Outcome::default() };
    for each in plan["consequences"].as_array().unwrap().iter().filter(|each| each["when"] == "synced") {
        for subject in each["subjects"].as_array().unwrap() {
            let members = subject["members"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|name| name.as_str().unwrap().to_owned());
            match each["effect"].as_str().unwrap() {
                "reboot" => [&mut outcome.rebooted, &mut outcome.drained]
                    .into_iter()
                    .for_each(|set| set.extend(members.clone())),
                "drain" => outcome.drained.extend(members),
                "create" => outcome.machines_created += subject["count"].as_u64().unwrap() as usize,
                "destroy" => outcome.machines_destroyed.extend(members),
                effect => assert!(["reload", "write", "nothing"].contains(&effect), "{each:#}"),
            }
        }
    }
    outcome
}

struct Snapshot {
    boots: BTreeMap<String, usize>,
    machines: BTreeSet<String>,
    objects: BTreeSet<String>,
}

impl Snapshot {
    /// Waits until the cluster has this source, less what is held, and every node has its pool's config.
    fn settled(fleet: &Fleet, source: &[Value]) -> Self {
        let title = |object: &Value| format!("{} {}", object["kind"].as_str().unwrap(), name(object));
        let target = |pool: &str| {
            name(&fleet.drover(&format!("config render --pool {pool} source -o json")).exited(0).json())
        };
        let has_infra = source.iter().any(|each| title(each) == "MachineConfigPool infra");
        let targets = BTreeMap::from([
            ("worker", target("worker")),
            ("infra", if has_infra { target("infra") } else { String::new() }),
        ]);
        let is_paused = source.iter().any(|each| each["spec"]["paused"] == true);
        eventually(|| {
            let live = fleet.kubectl.list("mc,mcp,machinesets,machines,nodes");
            let of =
                |kind: &str| live.iter().filter(|each| each["kind"] == kind).cloned().collect::<Vec<_>>();
            let is_planned = |title: &String| {
                title.starts_with("Machine")
                    && !["Machine ", "rendered-", "Pool master", "Pool worker"]
                        .iter()
                        .any(|part| title.contains(part))
            };
            let objects: BTreeSet<_> = live.iter().map(title).filter(is_planned).collect();
            let wanted = source.iter().map(title).filter(is_planned).chain(held(fleet));
            let sets = of("MachineSet")
                .into_iter()
                .map(|set| source.iter().find(|each| title(each) == title(&set)).cloned().unwrap_or(set));
            let size: u64 = sets.map(|set| set["spec"]["replicas"].as_u64().unwrap()).sum();
            let is_done = |node: &Value| {
                let note = |key: &str| {
                    &node["metadata"]["annotations"][format!("machineconfiguration.openshift.io/{key}")]
                };
                let pool =
                    if has_infra && node["metadata"]["labels"][INFRA] == "" { "infra" } else { "worker" };
                let is_current = *note("currentConfig") == targets[pool] || (is_paused && pool == "worker");
                is_current && *note("state") == "Done" && node["spec"]["unschedulable"] != true
            };
            let is_aimed = |pool: &Value| {
                targets
                    .get(&*name(pool))
                    .is_none_or(|target| pool["spec"]["configuration"]["name"] == *target)
            };
            let (nodes, machines) = (of("Node"), of("Machine"));
            let checks = [
                objects == wanted.collect(),
                [nodes.len(), machines.len()] == [size as usize; 2],
                nodes.iter().all(is_done),
                of("MachineConfigPool").iter().all(is_aimed),
            ];
            if checks.contains(&false) {
                return Err(format!("{checks:?} with {objects:?}"));
            }
            Ok(Self {
                boots: names(&nodes).into_iter().zip(fleet.boots()).collect(),
                machines: names(&machines).into_iter().collect(),
                objects,
            })
        })
    }
}

fn held(fleet: &Fleet) -> Vec<String> {
    let hold = application(fleet)["status"]["hold"]["objects"].take();
    hold.as_array()
        .into_iter()
        .flatten()
        .map(|each| format!("{} {}", each["kind"].as_str().unwrap(), each["name"].as_str().unwrap()))
        .collect()
}

fn seen(fleet: &Fleet, start: u64, before: &Snapshot, after: &Snapshot) -> Outcome {
    let stays = |node: &String| before.boots.contains_key(node) && after.boots.contains_key(node);
    let boots = |node: &String| after.boots[node] - before.boots[node];
    assert!(
        after.boots.keys().filter(|node| stays(node)).all(|node| boots(node) <= 1),
        "a node booted twice"
    );
    let cordons = fleet
        .kubectl
        .changes_since(start, "nodes")
        .into_iter()
        .filter(|change| change.object["spec"]["unschedulable"] == true);
    let created = after.objects.difference(&before.objects).map(|title| format!("create {title}"));
    let deleted = before.objects.difference(&after.objects).map(|title| format!("delete {title}"));
    Outcome {
        rebooted: after.boots.keys().filter(|node| stays(node) && boots(node) > 0).cloned().collect(),
        drained: cordons.map(|change| name(&change.object)).filter(stays).collect(),
        machines_created: after.machines.difference(&before.machines).count(),
        machines_destroyed: before.machines.difference(&after.machines).cloned().collect(),
        objects: created
            .chain(deleted)
            .chain(held(fleet).into_iter().map(|title| format!("hold {title}")))
            .collect(),
    }
}

#[test]
fn the_reboots_drains_creations_and_deletions_that_happen_are_those_that_were_planned() {
    let mut infra_set = machine_set("infra", 1);
    infra_set["spec"]["template"]["spec"]["metadata"] = json!({"labels": {INFRA: ""}});
    let role = "machineconfiguration.openshift.io/role";
    let selector =
        json!({"matchExpressions": [{"key": role, "operator": "In", "values": ["worker", "infra"]}]});
    let infra_pool = pool(
        "infra",
        json!({"machineConfigSelector": selector, "nodeSelector": {"matchLabels": {INFRA: ""}}}),
    );
    let mut infra_config = file_config("infra", "/etc/infra", "a");
    infra_config["metadata"]["labels"][role] = "infra".into();
    let keys = config(
        "keys",
        json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]}}),
    );
    let worker = |paused: bool| pool("worker", json!({"maxUnavailable": 3, "paused": paused}));
    let set = "openshift-machine-api/worker";

    // Each step puts objects into the source, or takes out one that it names.
    let steps: Vec<(Vec<Value>, Vec<String>)> = vec![
        (vec![file_config("z-motd", "/etc/motd", "a")], vec!["reboot worker=3".into()]),
        (vec![file_config("policy", "/etc/containers/policy.json", "{}")], vec!["reload worker=3".into()]),
        (
            vec![file_config("registries", "/etc/containers/registries.conf", "")],
            vec!["drain worker=3".into()],
        ),
        (vec![keys], vec!["write worker=3".into()]),
        (vec![file_config("a-motd", "/etc/motd", "masked")], vec!["nothing worker=3".into()]),
        (vec![infra_pool, infra_config], vec!["reboot infra=1".into()]),
        (
            vec![worker(true), file_config("z-motd", "/etc/motd", "b")],
            vec!["reboot infra=1".into(), "reboot worker=2 unpaused".into()],
        ),
        (vec![worker(false)], vec!["reboot worker=2".into()]),
        (vec![machine_set("worker", 3)], vec![format!("create {set}=1")]),
        (vec![machine_set("worker", 1)], vec![format!("destroy {set}=2")]),
        (vec![json!(["MachineConfig", "z-motd"])], vec!["reboot infra=1 worker=1".into()]),
        (vec![json!(["MachineSet", "infra"])], vec!["destroy openshift-machine-api/infra=1 approved".into()]),
    ];
    let mut source = vec![machine_set("worker", 2), infra_set, worker(false)];
    let fleet = Fleet::of(&source);
    let app = name(&application(&fleet));
    let mut before = Snapshot::settled(&fleet, &source);
    for (edits, expected) in steps {
        for edit in edits {
            let key = |object: &Value| json!([object["kind"], object["metadata"]["name"]]);
            source.retain(|each| key(each) != edit && key(each) != key(&edit));
            source.extend(edit.is_object().then_some(edit));
        }
        stage(&fleet, &source);
        let plan = fleet.drover(&format!("plan staging --app {app} -o json")).exited(0).json();
        let offline = fleet.drover("plan staging --from source -o json").exited(0).json();
        let sorted = |plan: &Value| {
            BTreeSet::from_iter(consequences(plan).iter().flat_map(|line| line.split(' ')).map(str::to_owned))
        };
        assert_eq!(
            sorted(&plan),
            expected.iter().flat_map(|line| line.split(' ')).map(str::to_owned).collect(),
            "{plan:#}"
        );
        // Only the cluster knows what a paused pool has been holding back.
        if consequences(&offline) != ["mayReboot worker=2"] {
            assert_eq!((consequences(&offline), objects(&offline)), (consequences(&plan), objects(&plan)));
        }

        let start = fleet.kubectl.revision();
        fleet.save("fleet.json", &source);
        let after = Snapshot::settled(&fleet, &source);
        assert_eq!(seen(&fleet, start, &before, &after), foretold(&plan), "{expected:?}");
        before = after;
    }
}
