use drover_api::site::{AgentInstallation, AgentReport, AgentStatus, InstallStep};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::*;
use crate::decide::{Going, Job, Observed, Verdict, decide};
use crate::host::{Host, steps};
use crate::stored::Member;

/// The hub's passes, with simulated hosts that do what a test says.
struct World {
    site: Site,
    now: Timestamp,
    are_nodes_ready: bool,
    boots: u32,
}

impl World {
    /// Up to three are the control plane.
    fn new(count: u8) -> Self {
        let site =
            Site { agents: (1..=count).map(|number| agent(number, json!({}))).collect(), ..site(json!({})) };
        Self { site, now: NOW, are_nodes_ready: true, boots: 0 }
    }

    fn status(&mut self, at: usize) -> &mut AgentStatus {
        Arc::make_mut(&mut self.site.agents[at]).status.as_mut().unwrap()
    }

    fn record(&mut self, at: usize) -> AgentInstallation {
        self.status(at).installation.clone().unwrap()
    }

    fn pass(&mut self) -> Vec<Verdict> {
        let site = self.site.clone();
        let hosts = Host::all(&site);
        let member = |at: usize, host: &Host<'_>| Member {
            agent: host.agent.name_any(),
            is_control_plane: at < 3,
            hostname: host.hostname().to_owned(),
            addresses: Vec::new(),
        };
        let members: Vec<_> =
            hosts.iter().enumerate().map(|(at, host)| (member(at, host), Some(host))).collect();
        let cause = (!self.are_nodes_ready).then(|| "no network".to_owned());
        let nodes = &Ok(hosts.iter().map(|host| (host.hostname().to_owned(), cause.clone())).collect());
        let observed =
            Observed { id: "east", members: &members, nodes, least_disk_bytes: 0, listening_since: NOW };
        let mut verdicts: Vec<_> = decide(&observed, self.now).into_iter().flatten().collect();
        for (at, verdict) in verdicts.iter_mut().enumerate() {
            if let Some(job) = &verdict.job {
                steps::open_order(&mut verdict.record, &hosts[at], *job == Job::Reboot);
            }
            self.status(at).installation = Some(verdict.record.clone());
        }
        verdicts
    }

    fn job(&mut self) -> String {
        name(self.pass()[0].job.as_ref())
    }

    fn answer(&mut self, at: usize, outcome: &str) {
        let (order, time) = (steps::order_id(&self.record(at)), Some(Time(self.now)));
        let report = self.status(at).report.as_mut().unwrap();
        *report = AgentReport {
            order,
            time,
            outcome: outcome.into(),
            message: "the cause".into(),
            ..report.clone()
        };
    }

    fn boot(&mut self, at: usize, is_from_disk: bool) {
        self.boots += 1;
        let installation = if is_from_disk { self.record(at).id } else { String::new() };
        let (boot, time) = (self.boots.to_string(), Some(Time(self.now)));
        self.status(at).report = Some(AgentReport { boot, installation, time, ..AgentReport::default() });
    }

    fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    /// The jobs of each pass, as obedient hosts get them, until there are none.
    fn run(&mut self) -> Vec<String> {
        let mut rounds = Vec::new();
        loop {
            let jobs: Vec<_> = self.pass().into_iter().map(|verdict| verdict.job).collect();
            if jobs.iter().all(Option::is_none) {
                return rounds;
            }
            assert!(self.pass().iter().all(|again| again.job.is_none()), "an order was given twice");
            for (at, job) in jobs.iter().enumerate() {
                match job {
                    Some(Job::Reboot) => self.boot(at, true),
                    Some(_) => self.answer(at, "Done"),
                    None => {}
                }
            }
            rounds.push(Vec::from_iter(jobs.iter().map(|job| name(job.as_ref()))).join(" "));
        }
    }
}

fn name(job: Option<&Job>) -> String {
    job.map_or("-".to_owned(), |job| {
        format!("{job:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    })
}

#[test]
fn the_control_plane_joins_one_at_a_time_and_no_host_finishes_before_its_node_is_ready() {
    let mut world = World { are_nodes_ready: false, ..World::new(5) };
    let expected = [
        "Write Write Write Write Write",
        "Reboot Reboot Reboot Reboot Reboot",
        "Init - - - -",
        "- Join - - -",
        "- - Join - -",
        "- - - Join Join",
        "Manage - - - -",
    ];
    assert_eq!(world.run(), expected);
    assert_eq!(world.pass()[4].message, "its node is not ready: no network");
    world.are_nodes_ready = true;
    assert_eq!(world.run(), ["Finish Finish Finish Finish Finish"]);
    assert!(world.pass().iter().all(|verdict| verdict.record.step == InstallStep::Done));
}

#[test]
fn a_restart_brings_the_same_order_again_but_a_written_disk_is_never_written_twice() {
    let mut world = World::new(1);
    assert_eq!(world.job(), "Write");
    world.boot(0, false);
    assert_eq!(world.job(), "Write");
    // It dies between its last write and its report.
    world.boot(0, false);
    let written = json!({"contents": ["gpt"], "installation": world.record(0).id});
    world.status(0).inventory.as_mut().unwrap()["disks"] = json!([disk("sda", written)]);
    assert_eq!(world.job(), "Reboot");
    world.boot(0, false);
    assert!(world.pass()[0].message.contains("it has booted the discovery ISO again"));
    world.boot(0, true);
    assert_eq!(world.job(), "Init");
    world.boot(0, true);
    assert_eq!(world.run(), ["Init", "Manage", "Finish"]);
}

#[test]
fn a_disk_that_gains_contents_between_two_tries_is_held() {
    let mut world = World::new(1);
    assert_eq!(world.job(), "Write");
    world.boot(0, false);
    let disks = [disk("sda", json!({"contents": ["xfs"]})), disk("sdb", json!({}))];
    world.status(0).inventory.as_mut().unwrap()["disks"] = json!(disks);
    let verdict = world.pass().remove(0);
    assert_eq!((verdict.job, verdict.going), (None, Going::Held));
}

#[test]
fn a_step_is_tried_five_times_with_rests_and_then_again_on_request() {
    let mut world = World::new(1);
    for _ in 0..5 {
        assert_eq!(world.job(), "Write");
        world.answer(0, "Failed");
        assert_eq!(world.job(), "-");
        world.wait(2);
    }
    let verdict = world.pass().remove(0);
    assert_eq!(verdict.going, Going::Failed);
    assert!(verdict.message.starts_with("it has failed 5 times: the cause."), "{}", verdict.message);
    Arc::make_mut(&mut world.site.agents[0]).annotations_mut().insert(steps::RETRY.into(), "1".into());
    assert_eq!(world.run(), ["Write", "Reboot", "Init", "Manage", "Finish"]);
}

#[test]
fn a_stalled_host_says_where_it_is_and_a_silent_one_is_booted_again_three_times() {
    let mut world = World::new(1);
    world.site.hosts = vec![metal(1, json!({}))];
    world.pass();
    world.wait(21);
    world.answer(0, "Running");
    assert_eq!(
        world.pass()[0].message,
        "it is writing its disk: the cause (at this step since 2027-01-15T08:00:00Z)"
    );
    let restarts = [29, 2, 29, 2, 31, 31].map(|minutes| {
        world.wait(minutes);
        world.pass()[0].record.restarts
    });
    assert_eq!(restarts, [0, 1, 1, 2, 3, 3]);
    assert!(world.pass()[0].message.contains("but it has not reported since 2027-01-15T08:21:00Z"));
}

#[test]
fn a_restored_hub_does_not_restart_a_host_that_it_has_never_heard() {
    let mut world = World::new(1);
    world.site.hosts = vec![metal(1, json!({}))];
    world.status(0).report.as_mut().unwrap().time = Some(Time(NOW - SignedDuration::from_mins(1)));
    world.pass();
    world.wait(600);
    assert_eq!(world.pass()[0].record.restarts, 0);
}

#[test]
fn a_host_that_is_protected_after_its_approval_is_not_written() {
    let owner =
        json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "name": "node1", "uid": ""});
    let marked =
        |key: &str| json!({"metadata": {"annotations": {format!("baremetalhost.metal3.io/{key}"): ""}}});
    let external = json!({"spec": {"externallyProvisioned": true}});
    for (patch, job) in
        [(json!({}), "Write"), (marked("paused"), "-"), (marked("detached"), "-"), (external, "-")]
    {
        let mut world = World::new(1);
        world.site.agents = vec![agent(1, json!({"metadata": {"ownerReferences": [owner]}}))];
        world.site.hosts = vec![metal(1, patch)];
        assert_eq!(world.job(), job);
    }
}

#[test]
fn a_first_host_that_comes_back_blank_does_not_start_a_second_cluster() {
    let mut world = World { are_nodes_ready: false, ..World::new(3) };
    world.run();
    world.site.agents[0] = agent(1, json!({}));
    let verdict = world.pass().remove(0);
    assert_eq!((verdict.job, verdict.going), (None, Going::Failed));
}
