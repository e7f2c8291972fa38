//! From a commit to a compliant cluster, with a failure at each stage.
//!
//! The servers, their BMCs and their kubelets are simulated, and nothing boots. The hub, Ignition, `drover host`, most
//! phases of kubeadm, and each site's API server are real. The sites share one hub, and suffer each other's restarts of it.

mod hub;
mod image;
mod kubelet;
mod relay;
mod server;
mod tokens;

use std::fs;
use std::net::IpAddr;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use drover_host_protocol::Area;
use serde_json::{Value, json};

use self::hub::{Hub, ROLE_FILE};
use self::image::{DISK_BYTES, SYSTEM};
use self::kubelet::{FirstNode, SICK};
use self::relay::Relay;
use self::server::SimulatedServer;
use crate::clusters::AVAILABLE;
use crate::support::{assert_has, name, names, run, until};

const WHOLE_DISK: Area = Area { offset: 0, bytes: DISK_BYTES };
const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl lab";

/// kubeadm refuses loopback addresses.
fn claim_address(number: u8) -> IpAddr {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this needs a network namespace with no way out");
    let address = IpAddr::from([198, 51, 100, number]);
    run(Command::new("ip").args(["address", "replace", &format!("{address}/32"), "dev", "lo"])).exited(0);
    address
}

fn site(name: &str, image_set: &str, mut cluster: Value) -> Value {
    cluster["clusterName"] = name.into();
    cluster["clusterLabels"] = json!({"fleet": "edge"});
    cluster["networkType"] = "OVNKubernetes".into();
    cluster["machineNetwork"] = json!([{"cidr": "198.51.100.0/24"}]);
    let spec = json!({
        "baseDomain": "example", "pullSecretRef": {"name": "pull"}, "clusterImageSetNameRef": image_set,
        "sshPublicKey": SSH_KEY, "clusters": [cluster],
    });
    json!({"apiVersion": "ran.openshift.io/v1", "kind": "SiteConfig", "metadata": {"name": name, "namespace": name}, "spec": spec})
}

#[test]
fn sites_of_one_and_three_nodes_go_from_a_commit_to_compliant_through_a_failure_at_each_stage() {
    let hub = Hub::start();
    let (repaired, is_repaired) = mpsc::channel();
    let refused = SimulatedServer::new("shift", 30, &FirstNode::default());
    thread::scope(|scope| {
        scope.spawn(|| three_nodes(&hub, repaired));
        scope.spawn(|| openshift_payload(&hub, &refused));
        one_node(&hub, &is_repaired);
    });
    assert_eq!(refused.hardware.bmc.writes(), [""; 0]);
}

fn openshift_payload(hub: &Hub, server: &SimulatedServer) {
    hub.add("shift", &site("shift", "openshift", json!({"nodes": [server.node("master")]})));
    hub.kubectl().until_condition("-n shift agentclusterinstall/shift", "SpecSynced", "False", "OpenShift");
    hub.kubectl().until_condition("-n shift clusterdeployment/shift", "Provisioned", "False", "OpenShift");
    let state = || {
        hub.kubectl().get("-n shift baremetalhost/shift.example")["status"]["provisioning"]["state"].take()
    };
    until(state, |state| state == "available");
}

fn one_node(hub: &Hub, is_repaired: &mpsc::Receiver<()>) {
    let (first_node, proxy) = (FirstNode::default(), Relay::proxy(hub.socket));
    let server = SimulatedServer::new("solo", 10, &first_node);
    let (hardware, agent) = (&server.hardware, format!("-n solo {}", server.agent()));
    run(Command::new("mkfs.ext4").args(["-q", "-L", "payroll"]).arg(hardware.path("sdb"))).exited(0);
    let old_system = hardware.read("sdb", WHOLE_DISK);

    let mut cluster = json!({"nodes": [server.node("master")], "proxy": {"httpsProxy": format!("http://{}", proxy.socket)}});
    add_with_a_bmc_that_refuses_the_iso(hub, "solo", &cluster, &server);
    fs::write(hardware.path(SICK), "").unwrap();

    // Its disk holds a system.
    hub.until_it_says("solo", "ext4 \"payroll\"");
    is_repaired.recv().unwrap();
    tokens::open_only_their_own_site(hub, "solo", "trio");
    assert!(hardware.read("sdb", WHOLE_DISK) == old_system);
    proxy.stall_after(SYSTEM.bytes * 3 / 4);
    assert_has(&hub.cluster.drover(&format!("approve {agent}")).exited(0).stdout, "payroll");

    // It loses power in mid-write, and needs no second approval.
    server.until_it_reports("writing /dev/sdb: 60%");
    server.cut_power();
    assert!(!hardware.is_bootable());
    server.until_it_reports("writing /dev/sdb: 60%");

    // The hub dies in mid-download. The server then boots the ISO again by mistake.
    server.panel().prefers_old_iso = true;
    hub.restart();
    proxy.stall_after(u64::MAX);
    server.until_it_says("waiting to be restarted by hand");
    let console = fs::read_to_string(hardware.path("solo.example.2.log")).unwrap();
    assert!(console.contains("the download waits at byte 3"), "{console}");
    assert!(!console.contains("damaged"), "{console}");
    server.cut_power();

    // The hub dies while kubeadm runs.
    server.until_it_says("running kubeadm init");
    hub.restart();
    heal_the_node_that_is_waited_for(hub, "solo", &server);
    until_compliant(hub, "solo", &[&server]);
    assert_eq!(
        (&server.panel().boots[..], &*server.kubeadm_calls()),
        (&["iso", "iso", "iso", "disk"][..], "init")
    );

    // A worker comes later, and waits for an approval.
    let worker = SimulatedServer::new("extra", 11, &first_node);
    cluster["nodes"] = json!([server.node("master"), worker.node("worker")]);
    hub.change("solo", &site("solo", "host", cluster));
    let metal = "-n solo baremetalhost/extra.example";
    until(|| hub.has(metal), |has| *has);
    hub.kubectl().until_condition(metal, "ProvisioningHeld", "True", "");
    // Like any host of an installed cluster, it gets the power that its spec asks for, and nothing else.
    assert!(worker.hardware.bmc.writes().iter().all(|write| write == "On"));
    let writes = hardware.bmc.writes();
    hub.cluster.drover(&format!("approve {metal}")).exited(0);
    worker.until_it_says("finished");
    assert_installed(hub, "solo", &worker, "worker");
    assert!(!worker.path("etc/kubernetes/pki/ca.key").exists());
    assert_eq!(names(&in_cluster(&server, "nodes")), ["extra.example", "solo.example"]);
    assert_eq!(hardware.bmc.writes(), writes);
}

fn three_nodes(hub: &Hub, repaired: mpsc::Sender<()>) {
    let first_node = FirstNode::default();
    let servers =
        [21, 22, 23].map(|number| SimulatedServer::new(&format!("trio-{number}"), number, &first_node));
    let nodes = servers.each_ref().map(|server| server.node("master"));
    let mut cluster = json!({"nodes": nodes, "apiVIP": claim_address(20), "ingressVIP": "198.51.100.29", "holdInstallation": true});

    // One server is too small, and then the installation is on hold.
    servers[2].panel().cpus = 1;
    add_with_a_bmc_that_refuses_the_iso(hub, "trio", &cluster, &servers[0]);
    fs::write(servers[2].hardware.path(SICK), "").unwrap();
    hub.until_it_says("trio", "needs 2 CPUs, and it has 1");
    servers[2].panel().cpus = 2;
    servers[2].cut_power();
    hub.until_it_says("trio", "holdInstallation");
    assert_has(&hub.cluster.drover("why aci/trio -n trio").stdout, "Turn holdInstallation off");
    assert!(servers.iter().all(|server| server.hardware.read("sdb", SYSTEM) != hub.image.system));

    // The hub's copy of the image has rotted.
    let copy = hub.cluster.path("work/host-images").join(hub.image.disk.digest.replace(':', "-"));
    let sound = fs::read(&copy).unwrap();
    let mut rotten = sound.clone();
    rotten[sound.len() / 2] ^= 1;
    fs::write(&copy, rotten).unwrap();
    cluster["holdInstallation"] = false.into();
    hub.change("trio", &site("trio", "host", cluster));
    for server in &servers {
        server.until_it_says("the disk image is damaged");
        assert!(!server.hardware.is_bootable());
    }
    fs::write(&copy, sound).unwrap();
    repaired.send(()).unwrap();

    // kubeadm fails once in starting the cluster and once in joining it, and the hub dies between two joins.
    servers[..2].iter().for_each(SimulatedServer::break_kubeadm);
    hub.until_it_says("trio", "an injected failure, with the token ***");
    servers[0].until_it_says("started the cluster");
    servers[1].until_it_says("joined the cluster");
    hub.restart();
    heal_the_node_that_is_waited_for(hub, "trio", &servers[2]);
    until_compliant(hub, "trio", &servers.each_ref());
    assert_eq!(servers.each_ref().map(SimulatedServer::kubeadm_calls), ["init init", "join join", "join"]);

    // One commit and one approval remove it, and its servers run on.
    let writes = servers.each_ref().map(|server| server.hardware.bmc.writes());
    hub.remove("trio");
    until(
        || hub.cluster.drover("approve application/sites --dry-run").stdout,
        |held| held.contains("ClusterDeployment"),
    );
    assert!(hub.has("managedcluster/trio"));
    hub.cluster.drover("approve application/sites").exited(0);
    until(|| hub.has("managedcluster/trio namespace/trio"), |has| !has);
    assert_eq!(servers.each_ref().map(|server| server.hardware.bmc.writes()), writes);
    assert!(servers.iter().all(|server| server.hardware.bmc.server().is_on));
    assert_eq!(in_cluster(&servers[0], "nodes").len(), 3);
}

fn add_with_a_bmc_that_refuses_the_iso(hub: &Hub, name: &str, cluster: &Value, server: &SimulatedServer) {
    let insert = "/redfish/v1/Managers/1/VirtualMedia/2/Actions/VirtualMedia.InsertMedia";
    let refusal = (500, String::new(), json!({"error": {"message": "no licence for media"}}));
    server.hardware.bmc.server().scripted.insert(insert.to_owned(), refusal);
    hub.add(name, &site(name, "host", cluster.clone()));
    hub.until_it_says(name, "no licence for media");
    server.hardware.bmc.server().scripted.clear();
    hub.kubectl().patch(&format!("-n {name} secret/bmc"), &json!({"stringData": {"note": "try now"}}));
}

fn heal_the_node_that_is_waited_for(hub: &Hub, site: &str, server: &SimulatedServer) {
    let stage = || hub.kubectl().get(&format!("-n {site} {}", server.agent()))["status"].take();
    until(stage, |status| status.to_string().contains("its node is not ready"));
    assert_ne!(hub.kubectl().get(&format!("-n {site} clusterdeployment/{site}"))["spec"]["installed"], true);
    fs::remove_file(server.hardware.path(SICK)).unwrap();
}

fn in_cluster(first: &SimulatedServer, what: &str) -> Vec<Value> {
    let found =
        kubelet::kubectl(&first.path("etc/kubernetes/admin.conf"), &["get", what, "-A", "-o", "json"]);
    found.exited(0).json()["items"].as_array().unwrap().clone()
}

fn until_compliant(hub: &Hub, site: &str, servers: &[&SimulatedServer]) {
    let (kubectl, managed) = (hub.kubectl(), format!("managedcluster/{site}"));
    for server in servers {
        server.until_it_says("finished");
    }
    kubectl.until_condition(&format!("-n {site} agentclusterinstall/{site}"), "Completed", "True", "");
    for kind in ["ManagedClusterJoined", AVAILABLE] {
        kubectl.until_condition(&managed, kind, "True", "");
    }
    until(|| kubectl.get(&managed)["metadata"]["labels"].take(), |labels| labels["ztp-done"] == "");
    let verdicts = || kubectl.get("-n ztp-edge policies/edge-config")["status"]["status"].take();
    let is_compliant =
        |verdict: &Value| verdict["clustername"] == site && verdict["compliant"] == "Compliant";
    until(verdicts, |all| all.as_array().into_iter().flatten().any(is_compliant));

    servers.iter().for_each(|server| assert_installed(hub, site, server, "master"));
    let present = names(&in_cluster(servers[0], "configmaps,daemonsets,machineconfigs,machineconfigpools"));
    for expected in ["setting", "drover-agent", "50-master", "master"] {
        assert!(present.iter().any(|found| found == expected), "{expected} in {present:?}");
    }
    for node in in_cluster(servers[0], "nodes") {
        assert_eq!(node["metadata"]["labels"]["node-role.kubernetes.io/master"], "", "{}", name(&node));
        assert!(!node["spec"]["taints"].to_string().contains("control-plane"), "{node}");
    }
}

fn assert_installed(hub: &Hub, site: &str, server: &SimulatedServer, role: &str) {
    let (hardware, read) = (&server.hardware, |path| fs::read_to_string(server.path(path)).unwrap());
    let metal =
        || hub.kubectl().get(&format!("-n {site} baremetalhost/{}", hardware.name))["metadata"].take();
    until(metal, |metadata| metadata["annotations"]["baremetalhost.metal3.io/detached"].is_string());
    until(|| server.path("etc/drover/host.json").exists(), |has_seed| !has_seed);
    assert_eq!(hardware.bmc.server().media, None);
    assert!(hardware.read("sdb", SYSTEM) == hub.image.system);
    assert!(hardware.read("sda", WHOLE_DISK) == vec![0; DISK_BYTES as usize]);
    assert_eq!(
        [ROLE_FILE, "etc/hostname", "home/core/.ssh/authorized_keys"]
            .map(|path| read(path).trim().to_owned()),
        [role, &hardware.name, SSH_KEY]
    );
    assert_has(&read("etc/cni/net.d/50-drover.conflist"), ".0/23");
    if role == "master" {
        assert_has(&read("etc/kubernetes/manifests/kube-apiserver.yaml"), "failureThreshold: 20");
    }
}
