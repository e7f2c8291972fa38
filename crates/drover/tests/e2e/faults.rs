//! Two replicas of the controller, and all that can go wrong around them in the middle of their work.

mod monitoring;
mod relay;
pub mod rig;
mod starting;
mod witness;

use rustix::process::Signal;
use serde_json::json;

use self::monitoring::LISTENERS;
use self::relay::{Filter, is_watch};
use self::rig::{BRIEF_LEASE, LONG_LEASE, PARTS, Replica, Rig, makes_machine};
use crate::support::objects::file_config;
use crate::support::{Scratch, assert_has, until};

/// Of about thirty that a leader watches.
const MANY_KINDS: usize = 10;

/// One test, since a control plane for each fault would take several times as long.
#[test]
fn every_fault_converges_with_no_duplicate_machine_no_wrong_prune_and_no_breach_of_max_unavailable() {
    let mut rig = Rig::start();
    let long = format!("{PARTS} {LONG_LEASE} {LISTENERS}");
    let first = rig.replica("first", &long);
    let apart =
        rig.replica("apart", &format!("--only operators --leader-elect-resource-name apart {BRIEF_LEASE}"));
    assert_has(&apart.process.output(), "leading");
    apart.link.withhold(|_| true);
    rig.settle();

    let mut frozen = rig.replica("frozen", &format!("{PARTS} {BRIEF_LEASE}"));
    assert_has(&frozen.process.output(), "is held by first_");
    assert_eq!(first.process.terminate(), Some(0));
    frozen.until_leading();

    let mut killed = rig.replica("killed", &long);
    the_leader_is_frozen(&mut rig, frozen, &mut killed);
    let mut leader = rig.replica("leader", &long);
    the_leader_is_killed(&mut rig, killed, &mut leader);
    let standby = rig.replica("standby", &long);
    the_api_server_restarts(&mut rig, &leader, &standby);
    watches_expire(&mut rig, &leader);
    git_is_unreachable(&mut rig, &leader);
    a_spoke_is_unreachable(&mut rig, &leader);
    rig.judge();

    // Its requests were never answered, and never failed.
    assert_has(
        &apart.process.ended().refusal(),
        "lost the lease default/apart: it was not renewed within 12 s",
    );
    monitoring::check(&rig, &leader, &standby);
    only_the_watch_of_nodes_fails(&rig, &leader);
    let writes = Vec::from_iter(standby.link.seen().asked.into_iter().filter(|line| is_update(line)));
    assert_eq!(writes, [""; 0], "a standby changes nothing");

    assert_eq!(standby.process.terminate(), Some(0));
    let nowhere = rig.fleet.drover("controller --leader-elect --leader-elect-namespace nowhere");
    assert_has(&nowhere.refusal(), "cannot claim the lease nowhere/drover: namespaces \"nowhere\" not found");
    rig.fleet.kubectl.patch("-n default lease/drover", &json!({"spec": {"holderIdentity": "another"}}));
    assert_has(&leader.process.ended().refusal(), "it is now held by another");
}

fn is_update(request: &str) -> bool {
    ["PUT ", "PATCH ", "DELETE "].iter().any(|method| request.starts_with(method))
}

fn the_leader_is_killed(rig: &mut Rig, leader: Replica, standby: &mut Replica) {
    rig.begin_round(&leader);
    drop(leader);
    // A Lease that was this short from the start could lapse on a busy machine.
    rig.fleet.kubectl.patch("-n default lease/drover", &json!({"spec": {"leaseDurationSeconds": 1}}));
    rig.spoke.mend();
    standby.until_leading();
    rig.until_converged();
}

/// When it thaws, the answers that it waited for are there, and tell it to go on with work that its successor has done.
fn the_leader_is_frozen(rig: &mut Rig, leader: Replica, standby: &mut Replica) {
    rig.begin_round(&leader);
    // A request that is already on its way cannot be stopped, so it is frozen once it has none.
    leader.link.withhold(|_| true);
    until(|| leader.link.seen().withheld, |all| all.iter().any(|line| line.contains("/default/leases/")));
    leader.signal(Signal::STOP);
    rig.spoke.mend();
    leader.link.mend();
    standby.until_leading();
    rig.until_converged();

    let before = leader.link.seen().asked.len();
    leader.signal(Signal::CONT);
    assert_has(&leader.process.ended().refusal(), "lost the lease default/drover");
    assert_eq!(leader.link.seen().asked[before..], [""; 0]);
}

fn the_api_server_restarts(rig: &mut Rig, leader: &Replica, standby: &Replica) {
    rig.begin_round(leader);
    rig.restart_control_plane([leader, standby]);
    rig.until_converged();
}

/// The leader works on for a while without its watches, and what they would have told it is lost.
fn watches_expire(rig: &mut Rig, leader: &Replica) {
    rig.begin_round(leader);
    let made = || leader.link.seen().asked.iter().filter(|line| makes_machine(line)).count();
    let (before, expired_before) = (made(), leader.link.seen().expired.len());
    leader.link.withhold(is_watch);
    rig.spoke.mend();
    until(made, |now| *now > before);
    let revision = rig.fleet.kubectl.revision();
    [&leader.link, &rig.spoke].iter().for_each(|link| link.expire_watches(revision));
    rig.until_converged();
    // Not every kind: one whose watch is resumed on a connection that has just been cut is listed afresh at once.
    until(|| leader.link.seen().expired.len(), |count| *count > expired_before + MANY_KINDS);
}

fn git_is_unreachable(rig: &mut Rig, leader: &Replica) {
    rig.begin_round(leader);
    rig.git.cut();
    leader.link.mend();
    rig.spoke.mend();
    assert_has(&rig.until_unknown("hub"), "ComparisonError");
    rig.until_machines_converged();
    rig.git.mend();
    rig.until_converged();
}

fn a_spoke_is_unreachable(rig: &mut Rig, leader: &Replica) {
    rig.begin_round(leader);
    rig.spoke.cut();
    leader.link.mend();
    assert_has(&rig.until_unknown("spoke"), "ComparisonError");
    rig.until_synced("hub");
    rig.spoke.mend();
    rig.until_converged();
}

/// The leader hears of a new config, but could not know if all the nodes that its pool can spare were out already.
fn only_the_watch_of_nodes_fails(rig: &Rig, leader: &Replica) {
    let (kubectl, before) = (&rig.fleet.kubectl, leader.link.seen().asked.len());
    let count =
        |filter: Filter| leader.link.seen().asked[before..].iter().filter(|line| filter(line)).count();
    let reads_nodes: Filter = |request| request.starts_with("GET /api/v1/nodes?");
    leader.link.refuse(reads_nodes);
    until(|| count(reads_nodes), |tries| *tries > 1);
    rig.fleet.retarget("worker", || kubectl.create(&[file_config("blind", "/etc/blind", "")]));
    until(
        || kubectl.get("mcp/worker"),
        |pool| pool["status"]["observedGeneration"] == pool["metadata"]["generation"],
    );
    let updates_node: Filter = |request| request.starts_with("PATCH /api/v1/nodes/");
    assert_eq!(count(updates_node), 0);
    leader.link.mend();
    until(|| count(updates_node), |started| *started > 0);
}

#[test]
fn bad_flags_are_refused_before_any_cluster_is_asked() {
    let (scratch, taken) = (Scratch::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for (words, complaint) in [
        ("--leader-elect --leader-elect-lease-duration 20", "must last longer than its renew deadline"),
        ("--leader-elect --leader-elect-namespace ../a", "only small letters"),
        ("--leader-elect-retry-period 1", "--leader-elect"),
        ("--metrics-address example", "write an IP address and a port"),
        (
            &format!("--health-address {} --log-format json", taken.local_addr().unwrap()),
            "\"level\":\"error\"",
        ),
    ] {
        assert_has(&scratch.drover(&format!("controller {words}")).refusal(), complaint);
    }
}
