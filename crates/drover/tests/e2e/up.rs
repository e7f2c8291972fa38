//! The local control plane: starting, resuming, stopping and being killed.

use std::collections::HashSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::objects::{config, machine_set};
use crate::support::{Fleet, assert_has, condition, until};

/// A process's name, state and parent, or `None` once it has gone.
fn process(id: u32) -> Option<(String, String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = rest.split_whitespace();
    Some((name.to_owned(), fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

fn is_alive(id: &u32) -> bool {
    process(*id).is_some_and(|(_, state, _)| state != "Z")
}

fn children(parent: u32) -> Vec<u32> {
    let ids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| process(*id).is_some_and(|found| found.2 == parent)).collect()
}

/// What these processes listen on, as the kernel writes it: `ADDRESS:PORT` in hexadecimal.
fn listeners(processes: &[u32]) -> Vec<String> {
    let descriptors = processes.iter().flat_map(|id| fs::read_dir(format!("/proc/{id}/fd")).unwrap());
    let open: HashSet<_> = descriptors
        .filter_map(|entry| Some(entry.ok()?.path().read_link().ok()?.to_str()?.to_owned()))
        .collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows =
        tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let own = rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9])));
    own.map(|row| row[1].to_owned()).collect::<HashSet<_>>().into_iter().collect()
}

#[test]
fn the_example_fleet_converges_and_a_second_run_resumes_it_without_a_reboot() {
    let mut fleet = Fleet::prepare();
    fleet.drover("init source").exited(0);
    let first = fleet.drover("up source --once").exited(0);
    assert_has(&first.stdout, "Converged: 3 pools, 5 machines, 5 nodes");
    assert_has(&first.stderr, "What to try next");
    assert!(!first.stderr.contains("warning"), "{}", first.stderr);
    assert_eq!(fleet.path(".drover").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_has(&fleet.drover("kubectl get nodes").refusal(), "drover up");

    let second = fleet.drover("up source --once -o json").exited(0).json();
    assert_eq!(second["health"], "Healthy");
    fleet.start();
    assert_eq!(fleet.status(), second);
    fleet.nodes().iter().for_each(|node| assert_has(&first.stdout, node));
    assert_eq!(fleet.boots(), [1; 5]);
    fleet.kubectl.run("-n default rollout status deployment/web --timeout=180s");
}

#[test]
fn a_second_up_is_refused_and_no_child_outlives_a_kill_a_stop_or_a_siblings_death() {
    let mut fleet = Fleet::of(&[machine_set("worker", 1)]);
    let nodes = fleet.nodes();
    assert_has(&fleet.drover("up source --once").refusal(), "another `drover up`");

    let up = fleet.take_up();
    let started = children(up.id());
    assert_eq!(started.len(), 4);
    drop(up);
    until(|| started.iter().filter(|id| is_alive(id)).count(), |alive| *alive == 0);

    fleet.start();
    assert_eq!(fleet.nodes(), nodes);
    let up = fleet.take_up();
    let started = children(up.id());
    assert_eq!(up.terminate(), Some(0));
    assert!(!started.iter().any(is_alive));

    fleet.start();
    let up = fleet.take_up();
    let started = children(up.id());
    let scheduler = started.iter().find(|id| process(**id).unwrap().0 == "kube-scheduler").unwrap();
    kill_process(Pid::from_raw((*scheduler).try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert_has(&up.ended().exited(2).stderr, "kube-scheduler stopped unexpectedly");
    assert!(!started.iter().any(is_alive));
}

#[test]
fn every_port_is_on_loopback_and_turns_away_a_client_without_credentials() {
    let mut fleet = Fleet::of(&[]);
    let up = fleet.take_up();
    let listeners = listeners(&[children(up.id()), vec![up.id()]].concat());
    assert_eq!(listeners.len(), 3, "{listeners:?}");
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut unauthorized = 0;
    for listener in listeners {
        let (address, port) = listener.split_once(':').unwrap();
        let address = Ipv4Addr::from(u32::from_str_radix(address, 16).unwrap().to_ne_bytes());
        assert_eq!(address, Ipv4Addr::LOCALHOST);
        let socket = SocketAddrV4::new(address, u16::from_str_radix(port, 16).unwrap());
        for scheme in ["http", "https"] {
            let answer =
                runtime.block_on(async { client.get(format!("{scheme}://{socket}/version")).send().await });
            let status = answer.map(|answer| answer.status().as_u16()).ok();
            assert!(matches!(status, None | Some(400 | 401)), "{scheme}://{socket} answered {status:?}");
            unauthorized += usize::from(status == Some(401));
        }
    }
    assert_eq!(unauthorized, 1);
}

/// These files stand for what users have on disk. A change of format adds a migration, and leaves them as they are.
#[test]
fn a_state_directory_of_format_1_opens_whole() {
    let mut fleet = Fleet::prepare();
    fs::create_dir_all(fleet.path(".drover/instances")).unwrap();
    fs::create_dir_all(fleet.host_path("kept", "/etc")).unwrap();
    let store = |file: &str, text: &str| fs::write(fleet.path(".drover").join(file), text).unwrap();
    store("state.json", include_str!("state-v1/state.json"));
    store("instances/kept.json", include_str!("state-v1/instance.json"));
    store("source.json", include_str!("state-v1/source.json"));
    let mut booted_with = config("arguments", json!({}));
    booted_with["spec"]["kernelArguments"] = json!(["transparent_hugepage=never"]);
    fleet.save("fleet.json", &[booted_with]);
    fleet.start();

    let ready = |nodes: &Vec<Value>| nodes.iter().any(|node| condition(node, "Ready")["status"] == "True");
    let node = until(|| fleet.kubectl.list("nodes"), ready).remove(0);
    assert_eq!(node["status"]["nodeInfo"]["bootID"], "66050fdf46a89e631aef1621bd845a41");
    assert_eq!(node["status"]["addresses"][0]["address"], "127.64.0.9");
    assert_eq!(node["metadata"]["labels"]["topology.kubernetes.io/zone"], "local-a");
    assert_eq!(node["spec"]["providerID"], "hollow:///7c1f0a52-3b0e-4a55-9d0c-5f0e3c1d2b4a");
    let inventory = fs::read_to_string(fleet.path(".drover/source.json")).unwrap();
    ["/earlier/source", "50-worker-access"].iter().for_each(|part| assert_has(&inventory, part));

    assert_eq!(fleet.take_up().terminate(), Some(0));
    fs::write(fleet.path(".drover/state.json"), r#"{"version": 2, "kind": "drover-state"}"#).unwrap();
    assert_has(&fleet.drover("up --once").refusal(), "upgrade drover");
}
