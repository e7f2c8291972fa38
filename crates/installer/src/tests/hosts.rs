use drover_api::site::{AgentInstallation, InstallStep};
use drover_sites::host::protection::{DETACHED, IN_SERVICE, JOINING, PAUSED};

use super::*;
use crate::host::{Host, binding, disk as disks, media};
use crate::roster::{self, Readiness};
use crate::{shown_hold, status};

fn inventory(patch: Value) -> Value {
    json!({"status": {"inventory": patch}})
}

fn readiness(site: &Site) -> Readiness {
    roster::assess(&Host::all(site), &blueprint(site, "").unwrap(), &release(), false, NOW)
        .remove(0)
        .readiness
}

#[test]
#[rustfmt::skip]
fn each_failed_check_is_named() {
    let addresses = |own: &str| inventory(json!({"interfaces": [{"ipV4Addresses": [own]}]}));
    let table = [
        (json!({}), "it is ready"),
        (inventory(json!({"cpu": {"count": 1}, "memory": {"usableBytes": 1 << 30}})), "needs 2 CPUs, and it has 1; the control plane needs 2048 MiB of memory, and it has 1024 MiB"),
        (inventory(json!({"disks": []})), "it has no disk"),
        (inventory(json!({"disks": [disk("sda", json!({"sizeBytes": 1 << 30}))]})), "/dev/sda has 1024 MiB, and 10 GiB are needed"),
        (inventory(json!({"disks": [disk("sda", json!({"obstacles": ["it is removable"]}))]})), "/dev/sda: it is removable"),
        (addresses("198.51.100.1/24"), "it needs an address in 192.0.2.0/24, and has 198.51.100.1/24"),
        (addresses("192.0.2.2/24"), "agent/agent2 has its address too"),
        (json!({"spec": {"hostname": "localhost"}}), "cannot be a node's name"),
        (json!({"spec": {"hostname": "node2"}}), "another host is called node2"),
        (json!({"spec": {"ignitionConfigOverrides": "[]"}}), "its Ignition override is refused"),
        (json!({"spec": {"approved": false}}), "it is not approved"),
        (json!({"status": {"report": {"clockOffsetMinutes": -5}}}), "5 minutes off"),
        (json!({"status": {"report": {"time": "2020-01-01T00:00:00Z"}}}), "has not reported since 2020-01-01T00:00:00Z"),
    ];
    for (patch, part) in table {
        let found = readiness(&Site { agents: vec![agent(1, patch), agent(2, json!({}))], ..site(json!({})) });
        assert!(found.message().contains(part), "{part}: {found:?}");
    }
}

#[test]
#[rustfmt::skip]
fn hints_pick_a_disk_and_must_not_leave_the_choice_between_a_blank_and_a_used_one() {
    let all = [
        disk("sda", json!({"contents": ["ext4"], "model": "Fast 900", "serial": "A", "hctl": "0:0:0:0"})),
        disk("sdb", json!({"links": ["/dev/disk/by-path/pci-1"], "driveType": "HDD", "wwn": "0x600508b1001c0001aabbccdd00112233"})),
        disk("sdc", json!({"sizeBytes": 500_000_000_000u64})),
    ];
    let table = [
        (Value::Null, None),
        (json!({"deviceName": "/dev/sda"}), Some("sda")),
        (json!({"deviceName": "/dev/disk/by-path/pci-1"}), Some("sdb")),
        (json!({"model": "Fast", "serialNumber": "A", "hctl": "0:0:0:0"}), Some("sda")),
        (json!({"model": "Fast", "serialNumber": "B"}), None),
        (json!({"rotational": false}), None),
        (json!({"rotational": true}), Some("sdb")),
        (json!({"minSizeGigabytes": 500}), Some("sdc")),
        (json!({"minSizeGigabytes": 501}), None),
        (json!({"wwn": "0x600508B1001C0001"}), Some("sdb")),
        (json!({"wwnVendorExtension": "0xaabbccdd00112233"}), Some("sdb")),
        (json!({"colour": "red"}), None),
    ];
    for (hints, expected) in table {
        let hosts = vec![metal(1, json!({"spec": {"rootDeviceHints": hints}}))];
        let site = Site { hosts, agents: vec![agent(1, inventory(json!({"disks": all})))], ..site(json!({})) };
        assert_eq!(disks::choose(&Host::all(&site)[0], 0, "").ok().map(|own| &*own.id), expected, "{hints}");
    }
}

#[test]
fn an_approval_covers_what_the_disk_held_when_it_was_shown_and_nothing_later() {
    let holding = |contents: &str, approved: &str| {
        let mut patch = inventory(json!({"disks": [disk("sda", json!({"contents": [contents]}))]}));
        patch["metadata"] = json!({"annotations": {"drover.dev/approved": approved}});
        Site { agents: vec![agent(1, patch)], ..site(json!({})) }
    };
    let site = holding("xfs", "");
    let hosts = Host::all(&site);
    let candidacy = roster::assess(&hosts, &blueprint(&site, "").unwrap(), &release(), false, NOW).remove(0);
    let shown =
        Agent { status: Some(status::of_candidate(&hosts[0], &candidacy, NOW)), ..hosts[0].agent.clone() };
    let digest = shown_hold(&shown).unwrap().digest;
    assert!(matches!(readiness(&holding("xfs", &digest)), Readiness::Ready(_)));
    assert!(matches!(readiness(&holding("ext4", &digest)), Readiness::Held(_)));
}

#[test]
fn a_cluster_starts_only_with_all_its_hosts_and_says_which_it_lacks() {
    let needs = json!({"controlPlaneAgents": 3, "workerAgents": 1});
    let mut site = site(json!({"spec": {"apiVIP": "192.0.2.100", "provisionRequirements": needs}}));
    site.hosts = vec![metal(4, json!({"spec": {"externallyProvisioned": true}}))];
    let role = |role: &str| json!({"spec": {"role": role}});
    site.agents = vec![agent(1, role("worker")), agent(2, role("")), agent(3, role("master"))];
    let members = |site: &Site| {
        let (hosts, blueprint) = (Host::all(site), blueprint(site, "").unwrap());
        roster::members(site, &hosts, &roster::assess(&hosts, &blueprint, &release(), false, NOW), &blueprint)
    };
    let (reason, message) = members(&site).unwrap_err();
    assert_eq!(reason, "InsufficientAgents");
    assert!(
        message.starts_with(
            "2 of 3 control-plane hosts and 1 of 1 workers are ready; host node4: it is externally"
        ),
        "{message}"
    );
    site.agents.push(agent(5, role("")));
    let order: Vec<_> =
        members(&site).unwrap().into_iter().map(|each| (each.hostname, each.is_control_plane)).collect();
    assert_eq!(json!(order), json!([["node2", true], ["node3", true], ["node5", true], ["node1", false]]));
}

#[test]
fn only_the_one_agent_of_an_unprotected_host_is_approved() {
    let unapproved = || json!({"spec": {"approved": false}});
    let is_approved = |host: Value, agents: Vec<Arc<Agent>>| {
        let site = Site { hosts: vec![metal(1, host)], agents, ..site(json!({})) };
        let hosts = Host::all(&site);
        binding::patch(&hosts[0], &hosts).is_some_and(|patch| patch["spec"]["approved"] == true)
    };
    let twin = agent(2, inventory(json!({"interfaces": [{"macAddress": "02:00:00:00:00:01"}]})));
    assert!(is_approved(json!({}), vec![agent(1, unapproved())]));
    assert!(!is_approved(json!({}), vec![agent(2, unapproved())]));
    assert!(!is_approved(json!({}), vec![agent(1, unapproved()), twin]));
    assert!(!is_approved(json!({"metadata": {"annotations": {DETACHED: ""}}}), vec![agent(1, unapproved())]));
}

#[test]
#[rustfmt::skip]
fn a_host_has_the_iso_until_its_disk_is_written_and_keeps_it_in_mid_write() {
    let (old, new) = ("https://hub/sites/east/east/iso/k/old.iso", "https://hub/sites/east/east/iso/k/new.iso");
    let again = "https://hub/sites/east/east/iso/k/1-e3b0/new.iso";
    let with = |url: &str| json!({"spec": {"image": {"url": url}}});
    let marked = |key: &str| json!({"metadata": {"annotations": {key: ""}}});
    let at = |step, restarts| Some(AgentInstallation { step, restarts, ..AgentInstallation::default() });
    let table = [
        (json!({}), None, false, Some(json!(new))),
        (with(new), None, false, None),
        (with(old), None, false, Some(json!(new))),
        (with(old), at(InstallStep::Write, 0), false, None),
        (with(old), at(InstallStep::Write, 1), false, Some(json!(again))),
        (with(again), at(InstallStep::Write, 1), false, None),
        (with(new), at(InstallStep::Boot, 0), false, Some(Value::Null)),
        (marked(IN_SERVICE), at(InstallStep::Joined, 0), false, None),
        (marked("drover.dev/retry"), None, false, Some(json!(new.replace("/new", "/0-01ba/new")))),
        (with("https://images.example/own.iso"), None, false, None),
        (marked(PAUSED), None, false, None),
        (json!({}), None, true, None),
        (marked(IN_SERVICE), None, true, Some(json!(new))),
    ];
    for (host, record, is_installed, expected) in table {
        let patch = media::steer(&metal(1, host.clone()), record.as_ref(), new, is_installed, NOW);
        assert_eq!(patch.as_ref().map(|own| own["spec"]["image"]["url"].clone()), expected, "{host} {record:?}");
        assert!(patch.is_none_or(|own| (own["metadata"]["annotations"][JOINING] == "node1-uid") == is_installed));
    }
    let running = media::steer(&metal(1, json!({})), at(InstallStep::Enter, 0).as_ref(), new, false, NOW);
    assert_eq!(running, Some(json!({"metadata": {"annotations": {IN_SERVICE: NOW}}})));
}
