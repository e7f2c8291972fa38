//! MachineSets, Machines and their health checks.

use drover_kubernetes::selector::Selector;
use jiff::Timestamp;
use serde_json::Value;

use super::{Reading, Scene, drains};
use crate::json::{annotation, condition, is_deleted, is_owned_by, name, namespace, text};
use crate::{Cause, Class, Subject};

fn node_of(machine: &Value) -> &str {
    text(&machine["status"]["nodeRef"]["name"])
}

pub(crate) fn set(scene: &Scene<'_>, set: &Value) -> Reading {
    scene.verdict(set).or_look("", |reading| {
        let mut machines = scene.snapshot.list("Machine", Some(namespace(set)));
        machines.retain(|machine| is_owned_by(machine, set));
        let deleted = text(&set["metadata"]["deletionTimestamp"]);
        let is_late = |machine: &&&Value| {
            let times =
                [text(&machine["metadata"]["creationTimestamp"]), deleted].map(str::parse::<Timestamp>);
            matches!(times, [Ok(made), Ok(deleted)] if made > deleted)
        };
        if let Some(late) = machines.iter().find(is_late) {
            reading.causes.push(Cause::new(
                Class::Runaway,
                "a MachineSet that is being deleted still makes machines",
                format!("{} was made after the deletion of {deleted}", name(late)),
                format!(
                    "Its controller ignores the deletion. Stop it with `kubectl scale --replicas=0 {}`.",
                    Subject::of(set).arguments()
                ),
            ));
        }
        follow_with_nodes(scene, &machines, reading);
    })
}

pub(crate) fn orphan(scene: &Scene<'_>, orphan: &Value) -> Reading {
    scene.verdict(orphan).or_look("Restore its Machine to keep it, or approve its deletion.", |_| {})
}

pub(crate) fn health_check(scene: &Scene<'_>, check: &Value) -> Reading {
    scene.verdict(check).or_look(
        "Repair or delete the unhealthy Machines, or correct the check.",
        |reading| {
            let selector = serde_json::from_value(check["spec"]["selector"].clone()).unwrap_or_default();
            let Ok(selector) = Selector::new(&selector) else { return };
            let mut machines = scene.snapshot.list("Machine", Some(namespace(check)));
            machines.retain(|machine| {
                let labels =
                    serde_json::from_value(machine["metadata"]["labels"].clone()).unwrap_or_default();
                selector.is_empty() || selector.picks(&labels)
            });
            follow_with_nodes(scene, &machines, reading);
        },
    )
}

fn follow_with_nodes(scene: &Scene<'_>, machines: &[&Value], reading: &mut Reading) {
    reading.follow(machines.iter().copied());
    // A Machine stays Running when its node stops being ready, and only its set's or check's count shows it.
    for machine in machines.iter().filter(|machine| !is_deleted(machine) && !node_of(machine).is_empty()) {
        let node = scene.snapshot.get(&Subject::new("Node", "", node_of(machine)));
        reading.follow(node.filter(|node| condition(node, "Ready", "True").is_none()));
    }
}

pub(crate) fn machine(scene: &Scene<'_>, machine: &Value) -> Reading {
    let advice = match machine["status"]["phase"] == "Failed" {
        true => {
            "A failed Machine is never retried. Correct its set's providerSpec, and then delete the Machine."
        }
        false => "",
    };
    scene.verdict(machine).or_look(advice, |reading| {
        let is_drained = condition(machine, "Drained", "True").is_some();
        let is_hooked = condition(machine, "Drainable", "False").is_some();
        if is_deleted(machine) && !is_drained && !is_hooked && !node_of(machine).is_empty() {
            drains::explain(scene, node_of(machine), reading);
        }
        if let Some((namespace, host)) = annotation(machine, "metal3.io/BareMetalHost").split_once('/') {
            reading.follow_named("BareMetalHost", namespace, host);
        }
    })
}
