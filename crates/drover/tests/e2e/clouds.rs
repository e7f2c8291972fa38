//! Machines on clouds, none of which is real. No instance boots, so the tests register the Nodes.

mod killer;

use std::fs;
use std::time::Duration;

use drover_test_clouds::{CLUSTER_NAME, Forecast, TestCloud};
use serde_json::{Value, json};

use self::killer::Killer;
use crate::support::objects::machine_set;
use crate::support::{Cluster, Kubectl, assert_has, condition, name, names, until};

const SETS: &str = "/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machinesets";

#[test]
fn on_azure_and_gcp_kills_and_faults_leave_one_instance_for_each_machine_and_then_nothing() {
    exercise(&[("azure", &drover_test_clouds::azure::start()), ("gcp", &drover_test_clouds::gcp::start())]);
}

#[cfg(feature = "lab")]
mod lab {
    #[test]
    fn on_moto_and_libvirt_kills_and_faults_leave_one_instance_for_each_machine_and_then_nothing() {
        super::exercise(&[
            ("aws", &drover_test_clouds::aws::start()),
            ("libvirt", &drover_test_clouds::libvirt::start()),
        ]);
    }
}

/// A cloud, with the word that its objects are named and labelled by.
type Named<'a> = (&'static str, &'a dyn TestCloud);

fn exercise(clouds: &[Named<'_>]) {
    let cluster = Cluster::start();
    let kubectl = &cluster.kubectl;
    cluster.drover("install --crds-only").exited(0);
    let endpoints = clouds.iter().flat_map(|(_, cloud)| cloud.endpoints());
    let flags: String = endpoints.map(|each| format!(" --cloud-endpoint {each}")).collect();
    let killer = Killer::start(&cluster, &format!("--only machines --cloud-lag 2{flags}"));
    let seed = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    for (word, cloud) in clouds {
        kubectl.create(&secrets(word, *cloud));
        killer.kill_at_each_step(word, cloud.weather());
        cloud.weather().set(Forecast { seed, percent: 5, lag: Duration::from_millis(700) });
    }

    // One set lives, one is refused, and one is deleted while its machine is being created.
    for (word, cloud) in clouds {
        kubectl.create(&[
            set(word, "kept", 2, cloud.provider_spec()),
            set(word, "refused", 1, cloud.refused_spec().0),
        ]);
    }
    for (word, cloud) in clouds {
        let refused = until(|| machines(kubectl, word, "refused"), |found| are_all(found, 1, "Failed"));
        assert_has(refused[0]["status"]["errorMessage"].as_str().unwrap(), cloud.refused_spec().1);
        kubectl.run(&format!("delete machineset/{word}-refused"));
    }
    for (word, cloud) in clouds {
        let made = until(|| machines(kubectl, word, "kept"), |found| are_all(found, 2, "Provisioned"));
        kubectl.create(&made.iter().map(node).collect::<Vec<_>>());
        let before = cloud.inventory();
        kubectl.create(&[set(word, "brief", 1, cloud.provider_spec())]);
        until(|| cloud.inventory(), |now| now.iter().any(|each| !before.contains(each)));
        kubectl.run(&format!("delete machineset/{word}-brief"));
    }
    for (word, cloud) in clouds {
        let running = until(
            || kubectl.list(&format!("machines -l cloud={word}")),
            |found| are_all(found, 2, "Running"),
        );
        assert_eq!(instances(*cloud), names(&running));
    }
    an_orphan_is_held_until_it_is_approved(&cluster, &killer, clouds);
    foreground_deletion_leaves_nothing_and_makes_no_machine(&cluster, clouds);
    assert!(clouds.iter().all(|(word, cloud)| cloud.weather().faults() > 0 && killer.kills(word) >= 3));
}

fn an_orphan_is_held_until_it_is_approved(cluster: &Cluster, killer: &Killer, clouds: &[Named<'_>]) {
    let kubectl = &cluster.kubectl;
    // The survey that follows a start is the only one for ten minutes, so it must meet no fault.
    let forecasts: Vec<_> =
        clouds.iter().map(|(_, cloud)| cloud.weather().set(Forecast::default())).collect();
    let lost: Vec<_> = clouds.iter().map(|(word, _)| name(&machines(kubectl, word, "kept")[0])).collect();
    killer.while_stopped(|| {
        for ((word, _), machine) in clouds.iter().zip(&lost) {
            kubectl.run(&format!("scale machineset/{word}-kept --replicas=1"));
            kubectl.patch(&format!("machine/{machine}"), &json!({"metadata": {"finalizers": null}}));
            kubectl.run(&format!("delete machine/{machine}"));
        }
    });
    let is_held = |orphan: &Value| orphan["status"]["phase"] == "Held";
    let orphans =
        until(|| kubectl.list("orphan"), |found| found.len() == lost.len() && found.iter().all(is_held));
    assert_has(&cluster.drover("status").exited(1).stdout, &format!("it is the node {}", lost[0]));
    assert_has(&cluster.drover("why").exited(1).stdout, "has no Machine");
    for (((_, cloud), orphan), forecast) in clouds.iter().zip(&orphans).zip(forecasts) {
        assert_eq!(instances(*cloud).len(), 2);
        cloud.weather().set(forecast);
        assert_has(
            &cluster.drover(&format!("approve orphan/{} --digest 0", name(orphan))).refusal(),
            "has changed",
        );
        cluster.drover(&format!("approve orphan/{}", name(orphan))).exited(0);
    }
    until(|| kubectl.list("orphan"), Vec::is_empty);
    for (word, cloud) in clouds {
        assert_eq!(instances(*cloud), names(&machines(kubectl, word, "kept")));
    }
    assert_eq!(names(&kubectl.list("nodes")), names(&kubectl.list("machines")));
}

fn foreground_deletion_leaves_nothing_and_makes_no_machine(cluster: &Cluster, clouds: &[Named<'_>]) {
    let (kubectl, start) = (&cluster.kubectl, cluster.kubectl.revision());
    let options = json!({"kind": "DeleteOptions", "apiVersion": "v1", "propagationPolicy": "Foreground"});
    fs::write(cluster.path("options.json"), options.to_string()).unwrap();
    for (word, _) in clouds {
        kubectl.run(&format!("delete --raw {SETS}/{word}-kept -f options.json"));
    }
    until(|| names(&kubectl.list("machinesets")), Vec::is_empty);
    assert_eq!(kubectl.list("machines,nodes"), [Value::Null; 0]);
    clouds.iter().for_each(|(_, cloud)| assert_eq!(cloud.inventory(), [""; 0]));

    let changes = kubectl.changes_since(start, "machines");
    assert!(changes.iter().all(|change| change.kind != "ADDED"), "{changes:#?}");
    for change in
        changes.iter().filter(|change| condition(&change.object, "InstanceExists")["status"] == "False")
    {
        assert_eq!(condition(&change.object, "Drained")["message"], "The node was drained");
    }
}

/// Clouds may give their Secrets the same names, so each name gets the cloud's word, here and in [`set`].
fn secrets(word: &str, cloud: &dyn TestCloud) -> Vec<Value> {
    let secret = |(name, data)| {
        let metadata = json!({"name": format!("{word}-{name}"), "namespace": "openshift-machine-api"});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    };
    cloud.secrets().into_iter().map(secret).collect()
}

fn set(word: &str, role: &str, replicas: u32, mut spec: Value) -> Value {
    for place in ["/credentialsSecret/name", "/userDataSecret/name", "/ignition/userDataSecret"] {
        if let Some(name) = spec.pointer_mut(place) {
            *name = format!("{word}-{}", name.as_str().unwrap()).into();
        }
    }
    let mut set = machine_set(&format!("{word}-{role}"), replicas);
    let template = &mut set["spec"]["template"];
    template["metadata"]["labels"]["cloud"] = word.into();
    template["metadata"]["labels"]["machine.openshift.io/cluster-api-cluster"] = CLUSTER_NAME.into();
    template["spec"]["providerSpec"]["value"] = spec;
    set
}

fn node(machine: &Value) -> Value {
    let spec = json!({"providerID": machine["spec"]["providerID"]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name(machine)}, "spec": spec})
}

fn machines(kubectl: &Kubectl, word: &str, role: &str) -> Vec<Value> {
    kubectl.list(&format!("machines -l set={word}-{role}"))
}

fn are_all(machines: &[Value], count: usize, phase: &str) -> bool {
    machines.len() == count && machines.iter().all(|machine| machine["status"]["phase"] == phase)
}

/// The names of their machines, in order.
fn instances(cloud: &dyn TestCloud) -> Vec<String> {
    let inventory = cloud.inventory();
    let mut found: Vec<_> =
        inventory.iter().filter_map(|each| each.strip_prefix("instance ")).map(str::to_owned).collect();
    found.sort();
    found
}
