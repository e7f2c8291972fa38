//! The programs' command lines.
//!
//! Paths are relative to the state directory, in which the programs run. That keeps its name, which may
//! hold commas or anything else, away from their flag parsers.

use super::pki::{
    API_SERVER, CLUSTER_CA, ETCD_CA, ETCD_CLIENT, ETCD_SERVER, SERVICE_ACCOUNT, certificate, key, public_key,
};
use super::ports::{Ports, url};
use crate::state::TEMPORARY_PREFIX;

pub const CONTROLLER_MANAGER_KUBECONFIG: &str = "pki/controller-manager.kubeconfig";
pub const SCHEDULER_KUBECONFIG: &str = "pki/scheduler.kubeconfig";

/// The default of 20 to 50 protects a shared server. Here it would only slow a fleet of a thousand nodes.
const API_QPS: u32 = 1000;

/// Lets a controller catch up on a whole fleet at once.
const API_BURST: u32 = 2 * API_QPS;

/// A lone member cannot lose an election, but waits out this timeout before it holds one.
const ETCD_ELECTION_MILLISECONDS: u32 = 100;

/// The longest interval that etcd allows with that timeout, so that it wakes as seldom as it can.
const ETCD_HEARTBEAT_MILLISECONDS: u32 = ETCD_ELECTION_MILLISECONDS / 5;

/// etcd keeps this many entries in memory and replays them when it resumes. Version 3.4's default is ten
/// times as many, for the sake of slow peers.
const ETCD_SNAPSHOT_ENTRIES: u32 = 10_000;

pub fn etcd(ports: Ports) -> Vec<String> {
    let (client, peer) = (url(ports.etcd_client), url(ports.etcd_peer));
    vec![
        "--name=drover".into(),
        "--data-dir=etcd".into(),
        "--logger=zap".into(),
        "--log-outputs=stderr".into(),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        "--client-cert-auth=true".into(),
        format!("--trusted-ca-file={}", certificate(ETCD_CA)),
        format!("--cert-file={}", certificate(ETCD_SERVER)),
        format!("--key-file={}", key(ETCD_SERVER)),
        // On resuming, etcd keeps the peer address that it first had. A lone member never dials it.
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=drover={peer}"),
        "--peer-client-cert-auth=true".into(),
        format!("--peer-trusted-ca-file={}", certificate(ETCD_CA)),
        format!("--peer-cert-file={}", certificate(ETCD_SERVER)),
        format!("--peer-key-file={}", key(ETCD_SERVER)),
        format!("--election-timeout={ETCD_ELECTION_MILLISECONDS}"),
        format!("--heartbeat-interval={ETCD_HEARTBEAT_MILLISECONDS}"),
        format!("--snapshot-count={ETCD_SNAPSHOT_ENTRIES}"),
    ]
}

pub fn api_server(ports: Ports) -> Vec<String> {
    vec![
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        format!("--secure-port={}", ports.api),
        // A loopback address is not a valid endpoint for the `kubernetes` Service.
        "--endpoint-reconciler-type=none".into(),
        format!("--tls-cert-file={}", certificate(API_SERVER)),
        format!("--tls-private-key-file={}", key(API_SERVER)),
        format!("--client-ca-file={}", certificate(CLUSTER_CA)),
        "--anonymous-auth=false".into(),
        "--authorization-mode=Node,RBAC".into(),
        "--enable-admission-plugins=NodeRestriction".into(),
        "--profiling=false".into(),
        format!("--etcd-servers={}", url(ports.etcd_client)),
        format!("--etcd-cafile={}", certificate(ETCD_CA)),
        format!("--etcd-certfile={}", certificate(ETCD_CLIENT)),
        format!("--etcd-keyfile={}", key(ETCD_CLIENT)),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        format!("--service-account-key-file={}", public_key(SERVICE_ACCOUNT)),
        format!("--service-account-signing-key-file={}", key(SERVICE_ACCOUNT)),
        "--service-cluster-ip-range=10.96.0.0/16".into(),
        // Node agents' DaemonSets are privileged, and real clusters accept them.
        "--allow-privileged=true".into(),
    ]
}

pub fn controller_manager() -> Vec<String> {
    let mut flags = client(CONTROLLER_MANAGER_KUBECONFIG);
    flags.extend([
        // The built-in roles grant each controller's rights to its own service account.
        "--use-service-account-credentials=true".into(),
        format!("--service-account-private-key-file={}", key(SERVICE_ACCOUNT)),
        format!("--root-ca-file={}", certificate(CLUSTER_CA)),
        // It creates this directory, by default under `/usr`, and runs what it finds there. It even does so while
        // the state is being deleted, so the name is one that an empty state directory may have.
        format!("--flex-volume-plugin-dir={TEMPORARY_PREFIX}-volume-plugins"),
    ]);
    flags
}

pub fn scheduler() -> Vec<String> {
    client(SCHEDULER_KUBECONFIG)
}

fn client(kubeconfig: &str) -> Vec<String> {
    vec![
        format!("--kubeconfig={kubeconfig}"),
        "--secure-port=0".into(),
        // The state directory's lock rules out a rival, and a killed run's lease would delay the next.
        "--leader-elect=false".into(),
        format!("--kube-api-qps={API_QPS}"),
        format!("--kube-api-burst={API_BURST}"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control_plane::pki::Pki;

    const PORTS: Ports = Ports { api: 1, etcd_client: 2, etcd_peer: 3 };

    fn value<'a>(flags: &'a [String], name: &str) -> &'a str {
        flags.iter().find_map(|flag| flag.strip_prefix(&format!("--{name}="))).unwrap()
    }

    #[test]
    fn only_loopback_ports_with_tls_are_opened() {
        assert_eq!(value(&etcd(PORTS), "listen-client-urls"), "https://127.0.0.1:2");
        assert_eq!(value(&etcd(PORTS), "listen-peer-urls"), "https://127.0.0.1:3");
        assert_eq!(value(&api_server(PORTS), "bind-address"), "127.0.0.1");
        assert_eq!(value(&controller_manager(), "secure-port"), "0");
        assert_eq!(value(&scheduler(), "secure-port"), "0");
    }

    #[test]
    fn every_port_demands_credentials_and_etcd_does_not_trust_the_clusters() {
        let (etcd, api_server) = (etcd(PORTS), api_server(PORTS));
        assert_eq!(value(&api_server, "anonymous-auth"), "false");
        for port in ["", "peer-"] {
            assert_eq!(value(&etcd, &format!("{port}client-cert-auth")), "true");
            assert_ne!(value(&etcd, &format!("{port}trusted-ca-file")), value(&api_server, "client-ca-file"));
        }
    }

    #[test]
    fn every_file_that_a_flag_names_is_relative_and_is_issued() {
        let state = tempfile::TempDir::new().unwrap();
        Pki::issue(state.path()).unwrap();
        for flag in [etcd(PORTS), api_server(PORTS), controller_manager(), scheduler()].concat() {
            if let Some((_, file)) = flag.split_once("file=") {
                assert!(!file.starts_with('/') && state.path().join(file).is_file(), "{flag}");
            }
        }
    }
}
