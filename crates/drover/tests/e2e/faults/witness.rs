//! Sees every change to nodes, machines and ConfigMaps, and judges each state that they passed through.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::rig::{MACHINES_PER_ROUND, MAX_UNAVAILABLE};
use crate::support::{Fleet, Running, condition, drover, name, until};

const WATCHED: [&str; 3] = [
    "/api/v1/nodes?watch=1&resourceVersion=0",
    "/apis/machine.openshift.io/v1beta1/machines?watch=1&resourceVersion=0",
    "/api/v1/configmaps?watch=1&resourceVersion=0&labelSelector=synced",
];

#[derive(Default)]
pub struct Witness {
    /// One set for each run of the API server. Each starts with the state at its time.
    watches: Vec<Running>,
}

impl Witness {
    pub fn attend(&mut self, fleet: &Fleet) {
        let first = self.watches.len();
        for (number, path) in (first..).zip(WATCHED) {
            let mut command = drover(&fleet.path(""), &format!("kubectl get --raw {path}"));
            self.watches
                .push(Running::start(&mut command, fleet.path(format!("watch-{number}.json"))).quiet());
        }
        self.watches[first..].iter_mut().for_each(|watch| watch.until_it_says("ADDED"));
    }

    /// Each change to a kind: whether it is a deletion, and the object.
    fn changes(&self, kind: &str) -> Vec<(bool, Value)> {
        let mut changes = Vec::new();
        for output in self.watches.iter().map(Running::output) {
            // The last line may be unfinished, or kubectl's complaint that the server has gone.
            for mut event in output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
                assert_ne!(event["type"], "ERROR", "{event}");
                if event["object"]["kind"] == kind {
                    changes.push((event["type"] == "DELETED", event["object"].take()));
                }
            }
        }
        changes
    }

    /// `starts` has the revision before each round, and `config` is the last round's.
    pub fn judge(&self, starts: &[u64], config: &str) {
        self.judge_rollouts(config);
        self.judge_machines(starts);
        self.judge_prunes(starts);
    }

    fn judge_rollouts(&self, config: &str) {
        let annotation = |node: &Value, key: &str| {
            node["metadata"]["annotations"][format!("machineconfiguration.openshift.io/{key}")].clone()
        };
        let is_out = |node: &&Value| {
            node["spec"]["unschedulable"] == true
                || condition(node, "Ready")["status"] != "True"
                || annotation(node, "desiredConfig") != annotation(node, "currentConfig")
        };
        let replay = || {
            let (mut workers, mut most_out) = (BTreeMap::new(), 0);
            for (_, node) in
                self.changes("Node").into_iter().filter(|(_, node)| name(node).starts_with("worker-"))
            {
                workers.insert(name(&node), node);
                most_out = most_out.max(workers.values().filter(is_out).count());
            }
            (workers.values().all(|node| annotation(node, "currentConfig") == config), most_out)
        };
        assert_eq!(until(replay, |(is_whole, _)| *is_whole).1, MAX_UNAVAILABLE, "the most nodes out at once");
    }

    fn judge_machines(&self, starts: &[u64]) {
        let births = || {
            let mut births = BTreeMap::new();
            for (is_deleted, machine) in self.changes("Machine") {
                assert!(!is_deleted && machine["metadata"]["deletionTimestamp"].is_null(), "{machine}");
                births.entry(name(&machine)).or_insert(revision(&machine));
            }
            births.retain(|name, _| name.starts_with("growing-"));
            births
        };
        let births = until(births, |births| births.len() >= starts.len() * MACHINES_PER_ROUND);
        for round in 1..=starts.len() {
            let made = births.values().filter(|born| round_at(starts, **born) == round).count();
            assert_eq!(made, MACHINES_PER_ROUND, "machines made in round {round}: {births:?}");
        }
    }

    fn judge_prunes(&self, starts: &[u64]) {
        let last = format!("round-{}-", starts.len() - 1);
        let has_last = |changes: &Vec<(bool, Value)>| {
            changes.iter().any(|(gone, map)| *gone && name(map).starts_with(&last))
        };
        let mut deleted = BTreeSet::new();
        for (is_deleted, map) in until(|| self.changes("ConfigMap"), has_last) {
            let address = (map["metadata"]["namespace"].to_string(), name(&map));
            assert!(!deleted.contains(&address), "{address:?} came back");
            if is_deleted {
                let last_round =
                    address.1.strip_prefix("round-").and_then(|rest| rest.split('-').next()?.parse().ok());
                let had_left = last_round.is_some_and(|last: usize| last < round_at(starts, revision(&map)));
                assert!(had_left, "{address:?} was pruned while the repository had it");
                deleted.insert(address);
            }
        }
    }
}

fn round_at(starts: &[u64], revision: u64) -> usize {
    starts.partition_point(|start| *start < revision)
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}
