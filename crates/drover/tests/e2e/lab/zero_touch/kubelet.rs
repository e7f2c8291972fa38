//! What stands for a node's kubelet and keepalived, and for the unit `drover-network`.
//!
//! The first node runs the real etcd, API server and controller manager, from the manifests and certificates that
//! the real kubeadm has made. Other nodes of the control plane run nothing.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};

use drover_toolchain::{Tool, Toolchain};
use serde_json::{Value, json};

use super::relay::Relay;
use super::server::Hardware;
use crate::support::{Finished, Running, run};

const KUBECONFIG: &str = "etc/kubernetes/kubelet.conf";

/// While a server has this file, its node does not become ready.
pub const SICK: &str = "kubelet.fails";

const MANAGER_CHANGES: &str =
    "secure-port=0 leader-elect=false controllers=serviceaccount-token-controller,node-ipam-controller";

/// etcd, the API server, the controller manager and kubectl.
pub static PROGRAMS: LazyLock<[PathBuf; 4]> = LazyLock::new(|| {
    let tools = [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::Kubectl];
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(Toolchain::from_env().unwrap().locate_all(&tools)).unwrap()
});

/// The root of a site's first node, once it has one.
pub type FirstNode = Arc<OnceLock<PathBuf>>;

pub fn kubectl(kubeconfig: &Path, words: &[&str]) -> Finished {
    let mut kubectl = Command::new(&PROGRAMS[3]);
    run(kubectl
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--cache-dir")
        .arg(kubeconfig.with_extension("cache"))
        .args(words))
}

pub struct SimulatedKubelet {
    root: PathBuf,
    control_plane: Vec<Running>,
    vip: Option<Relay>,
    network: Option<Running>,
    is_registered: bool,
    is_ready: bool,
}

impl SimulatedKubelet {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            control_plane: Vec::new(),
            vip: None,
            network: None,
            is_registered: false,
            is_ready: false,
        }
    }

    /// Takes one step towards what the files in its root ask for.
    pub fn tend(&mut self, hardware: &Hardware) {
        let has = |path: &str| self.root.join(path).exists();
        if !has("var/lib/kubelet/config.yaml") {
            return;
        }
        if has("etc/kubernetes/manifests/etcd.yaml") && self.control_plane.is_empty() {
            self.start_control_plane(hardware);
        } else if has("etc/kubernetes/bootstrap-kubelet.conf") && !has(KUBECONFIG) {
            self.bootstrap(hardware);
        } else if !self.is_registered {
            self.is_registered = self.register(hardware);
        } else if has("var/lib/drover-host/network.json") && self.control_plane.len() == 2 {
            // It ends if it finds no API server, and nothing here would start it again.
            self.start_pod(&PROGRAMS[2], "kube-controller-manager", MANAGER_CHANGES);
        } else if has("var/lib/drover-host/network.json") && self.network.is_none() {
            self.network = Some(Running::start(
                &mut hardware.drover("network", &self.root),
                self.root.join("network.log"),
            ));
        } else if has("etc/cni/net.d/50-drover.conflist") && !self.is_ready && !hardware.path(SICK).exists() {
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
            // kubectl first reads the status, which a node may not.
            let admin = hardware.first_node.get().unwrap().join("etc/kubernetes/admin.conf");
            self.is_ready = kubectl(
                &admin,
                &["patch", "node", &hardware.name, "--subresource=status", "--patch", &status],
            )
            .code
                == Some(0);
        }
    }

    fn start_control_plane(&mut self, Hardware { address, first_node, .. }: &Hardware) {
        first_node.set(self.root.clone()).unwrap();
        // All sites share one loopback address, and the etcd here is older than the one that the manifest is for.
        let etcd = format!(
            "listen-client-urls=https://{address}:2379 listen-metrics-urls feature-gates watch-progress-notify-interval"
        );
        let server = format!("bind-address={address} etcd-servers=https://{address}:2379");
        self.start_pod(&PROGRAMS[0], "etcd", &etcd);
        self.start_pod(&PROGRAMS[1], "kube-apiserver", &server);
        let vips = fs::read_to_string(self.root.join("etc/keepalived/keepalived.conf")).unwrap_or_default();
        let vip = vips.lines().find_map(|line| line.trim().strip_suffix("/32")?.parse().ok());
        self.vip = vip.map(|vip| Relay::plain(SocketAddr::new(vip, 6443), SocketAddr::new(*address, 6443)));
    }

    fn start_pod(&mut self, program: &Path, name: &str, changes: &str) {
        let mut command = Command::new(program);
        command.current_dir(&self.root).args(self.flags(name, changes));
        self.control_plane.push(Running::start(&mut command, self.root.join(format!("{name}.log"))).quiet());
    }

    /// A static pod's, with paths inside the root. A change with no value only takes a flag away.
    fn flags(&self, pod: &str, changes: &str) -> Vec<String> {
        let manifest =
            fs::read_to_string(self.root.join(format!("etc/kubernetes/manifests/{pod}.yaml"))).unwrap();
        let is_kept = |flag: &&str| {
            !changes.split(' ').any(|change| change.split('=').next() == flag.split('=').next())
        };
        let own = manifest.lines().filter_map(|line| line.trim().strip_prefix("- --")).filter(is_kept);
        let all = own.chain(changes.split(' ').filter(|change| change.contains('=')));
        all.map(|flag| format!("--{}", flag.replace("=/", "="))).collect()
    }

    /// kubeadm has used the token by now. The cluster's answer to a request for a certificate is made up here.
    fn bootstrap(&self, Hardware { name, first_node, .. }: &Hardware) {
        let mut kubeadm = Command::new("kubeadm");
        kubeadm.args([
            "kubeconfig",
            "user",
            "--org=system:nodes",
            "--config=/var/lib/drover-host/kubeadm.yaml",
        ]);
        kubeadm
            .arg(format!("--client-name=system:node:{name}"))
            .arg("--rootfs")
            .arg(first_node.get().unwrap());
        fs::write(self.root.join(KUBECONFIG), run(&mut kubeadm).exited(0).stdout).unwrap();
    }

    fn register(&self, Hardware { name, address, first_node, .. }: &Hardware) -> bool {
        // Trying costs a program's run.
        if first_node.get() == Some(&self.root) && std::net::TcpStream::connect((*address, 6443)).is_err() {
            return false;
        }
        let node: Value = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {"addresses": [{"type": "InternalIP", "address": address}]},
        });
        let file = self.root.join("node.json");
        fs::write(&file, node.to_string()).unwrap();
        kubectl(
            &self.root.join(KUBECONFIG),
            &["create", "--raw", "/api/v1/nodes", "--filename", file.to_str().unwrap()],
        )
        .code
            == Some(0)
    }
}
