use std::os::unix::fs::MetadataExt;

use super::*;
use crate::testing::Scratch;

const TOKEN: &str = "abcdef.0123456789abcdef";

/// A host whose kubeadm is a stand-in that fails while the file `/broken` exists.
fn host() -> Scratch {
    let host = Scratch::new();
    let image = json!({"kubernetesVersion": "v1.34.3", "imageRepository": "registry.example", "etcdTag": "3.6.5-0", "droverImage": "drover:1"});
    host.file("/usr/lib/drover/image.json", image.to_string());
    host.stand_in(
        "kubeadm",
        &format!("[ ! -e broken ] || {{ echo 'error: {TOKEN} has expired' >&2; exit 1; }}"),
    );
    let addresses = json!([
        {"family": "inet", "local": "192.0.2.5", "prefixlen": 24},
        {"family": "inet6", "local": "2001:db8::5", "prefixlen": 64},
    ]);
    host.stand_in("ip", &format!("echo '{}'", json!([{"ifname": "bond0.7", "addr_info": addresses}])));
    ["drover", "kubectl"].iter().for_each(|name| host.stand_in(name, ""));
    host
}

fn membership() -> Membership {
    let files = [
        "ca.crt",
        "ca.key",
        "sa.key",
        "sa.pub",
        "front-proxy-ca.crt",
        "front-proxy-ca.key",
        "etcd/ca.crt",
        "etcd/ca.key",
    ];
    serde_json::from_value(json!({
        "name": "one.example.com",
        "isControlPlane": true,
        "addresses": ["192.0.2.5", "2001:db8::5"],
        "token": TOKEN,
        "keys": serde_json::Map::from_iter(files.map(|file| (file.to_owned(), json!("PEM")))),
        "cluster": {
            "name": "edge",
            "endpoint": "192.0.2.10",
            "names": ["api.edge.example.com"],
            "apiVips": ["192.0.2.10", "2001:db8::10"],
            "ingressVips": ["192.0.2.11"],
            "podNetworks": [{"cidr": "10.128.0.0/14", "hostPrefix": 23}, {"cidr": "fd01::/48", "hostPrefix": 64}],
            "serviceNetworks": ["172.30.0.0/16", "fd02::/112"],
            "hasOwnNetwork": true,
        },
    }))
    .unwrap()
}

fn try_to(way: Way, host: &Scratch, membership: &Membership) -> Result<String, String> {
    establish(host, way, membership, &[], &|_| {}).map_err(|error| error.to_string())
}

fn programs(host: &Scratch) -> Vec<String> {
    let calls = host.calls().into_iter().filter(|call| !call.starts_with("ip "));
    calls.map(|call| Vec::from_iter(call.split(' ').take(2)).join(" ")).collect()
}

fn document(host: &Scratch, index: usize) -> Value {
    serde_json::from_str(host.value(CONFIG_FILE).split("---\n").nth(index + 1).unwrap()).unwrap()
}

#[test]
fn a_cluster_is_started_with_the_hubs_keys_and_plan() {
    let host = host();
    try_to(Way::Init, &host, &membership()).unwrap();
    assert!(
        host.calls()
            .contains(&format!("kubeadm init --config {CONFIG_FILE} --skip-token-print --rootfs ROOT"))
    );
    assert_eq!(host.root.join("etc/kubernetes/pki/etcd/ca.key").metadata().unwrap().mode() & 0o777, 0o600);
    let (node, cluster) = (document(&host, 0), document(&host, 1));
    assert_eq!(node["nodeRegistration"]["kubeletExtraArgs"][0]["value"], "192.0.2.5,2001:db8::5");
    assert_eq!(cluster["networking"]["podSubnet"], "10.128.0.0/14,fd01::/48");
    assert_eq!(
        cluster["controllerManager"]["extraArgs"][1],
        json!({"name": "node-cidr-mask-size-ipv6", "value": "64"})
    );
    assert_eq!(
        cluster["apiServer"]["certSANs"],
        json!(["api.edge.example.com", "192.0.2.10", "2001:db8::10"])
    );
    assert_eq!(cluster["dns"]["disabled"], true);
    let vips = host.value(keepalived::FILE);
    assert_eq!((vips.matches("interface bond0.7").count(), vips.matches("track_script").count()), (3, 2));
    assert!(vips.contains("2001:db8::10/128"));
}

#[test]
fn a_failed_start_is_resumed_and_a_finished_one_is_not_repeated() {
    let (host, membership) = (host(), membership());
    host.file("/broken", "");
    let failure = try_to(Way::Init, &host, &membership).unwrap_err();
    assert_eq!(failure, "`kubeadm init` failed (exit status: 1): error: *** has expired");
    assert!(host.has(keepalived::FILE));

    host.remove("/broken").unwrap();
    let (half_written, kept) =
        ("/etc/kubernetes/pki/apiserver.crt", ["/var/lib/etcd/member/wal", "/var/lib/kubelet/config.json"]);
    kept.iter().chain([&half_written]).for_each(|path| host.file(path, ""));
    let (pod, mount) = ("/etc/kubernetes/manifests/kube-scheduler.yaml", "/etc/kubernetes/scheduler.conf");
    host.file(pod, "");
    std::fs::create_dir(host.locate(mount).unwrap()).unwrap();
    host.stand_in("kubectl", "exit 1");
    try_to(Way::Init, &host, &membership).unwrap_err();
    assert!(!host.has(pod) && !host.has(mount));
    assert_eq!(programs(&host), ["kubeadm init", "kubeadm init", "drover install", "kubectl apply"]);
    assert!(!host.has(half_written) && kept.iter().all(|path| host.has(path)));
    assert!(host.value(CONFIG_FILE).contains("DirAvailable--var-lib-etcd"));

    host.stand_in("kubectl", "");
    for expected in [&["drover install", "kubectl apply"][..], &[]] {
        try_to(Way::Init, &host, &membership).unwrap();
        assert_eq!(programs(&host), expected);
    }
}

#[test]
fn a_half_joined_member_of_etcd_keeps_its_data_its_certificates_and_its_kubelet() {
    let (host, membership) = (host(), membership());
    host.file("/broken", "");
    try_to(Way::Join, &host, &membership).unwrap_err();
    assert!(!host.has(keepalived::FILE) && document(&host, 0)["skipPhases"].is_null());
    let kept = [
        "/var/lib/etcd/member/wal",
        "/etc/kubernetes/pki/etcd/peer.crt",
        KUBELET_KUBECONFIG,
        KUBELET_CERTIFICATE,
        "/var/lib/kubelet/config.yaml",
    ];
    kept.iter().for_each(|path| host.file(path, "x"));
    try_to(Way::Join, &host, &membership).unwrap_err();
    assert_eq!(document(&host, 0)["skipPhases"], json!(["kubelet-start"]));

    host.remove("/broken").unwrap();
    try_to(Way::Join, &host, &membership).unwrap();
    assert!(kept.iter().all(|path| host.has(path)) && host.has(keepalived::FILE) && !host.has(CONFIG_FILE));
}

#[test]
fn a_node_of_another_cluster_is_left_alone() {
    let (ours, stranger, mut membership) = (host(), host(), membership());
    try_to(Way::Join, &ours, &membership).unwrap();
    ours.calls();
    stranger.file(KUBELET_KUBECONFIG, "");
    let refusal = Err("this host already has another place in a cluster".to_owned());
    assert_eq!(try_to(Way::Init, &stranger, &membership), refusal);
    assert_eq!(try_to(Way::Init, &ours, &membership), refusal);
    membership.keys.insert("ca.crt".to_owned(), "another".to_owned());
    assert_eq!(try_to(Way::Join, &ours, &membership), refusal);
    assert_eq!([ours.calls(), stranger.calls()].concat(), [""; 0]);
}

#[test]
fn a_bad_order_is_refused_before_anything_is_written() {
    type Change = fn(&mut Membership);
    let changes: [(Change, &str); 7] = [
        (|it| it.name = "a b".to_owned(), "cannot be a node's name"),
        (|it| it.cluster.endpoint = "a/b".to_owned(), "neither an address nor a name"),
        (|it| it.addresses = it.cluster.api_vips.clone(), "moves between nodes"),
        (|it| it.cluster.service_networks[0] += ",x", "not a range"),
        (|it| drop(it.keys.insert("../x".to_owned(), String::new())), "not one of a cluster's keys"),
        (|it| drop(it.keys.remove("sa.key")), "has no sa.key"),
        (|it| it.is_control_plane = false, "a worker cannot"),
    ];
    let host = host();
    for (change, cause) in changes {
        let mut membership = membership();
        change(&mut membership);
        assert!(try_to(Way::Init, &host, &membership).unwrap_err().contains(cause), "{cause}");
    }
    assert!(!host.has(KEYS) && !host.has(RECORD_FILE));
}
