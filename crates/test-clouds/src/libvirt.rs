//! A real libvirtd for tests, which runs unprivileged in namespaces of its own, behind a proxy.
//!
//! Its domains are emulated, and halt on a blank disk. Starting it needs root, and the programs that `lab/run` installs.

mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::proxy::Proxy;
use crate::{TestCloud, Weather};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

const DAEMON_SOCKET: &str = "run/libvirt/libvirt-sock";

/// Where the daemon sees the pool `default`.
pub const POOL_PATH: &str = "/run/home/pool";

/// The one volume that the pool starts with.
pub const BASE_VOLUME: &str = "lab-base";

/// What the Secret `worker-user-data` holds.
pub const USER_DATA: &str = r#"{"ignition":{"version":"3.2.0"}}"#;

const NETWORK: &str = "<network><name>lab</name><bridge name='lab0' stp='off'/><dns enable='no'/>
  <ip address='192.0.2.1' prefix='24'><dhcp><range start='192.0.2.2' end='192.0.2.254'/></dhcp></ip></network>";

/// A host with the pool `default` and the network `lab`.
pub struct Libvirt {
    proxy: Proxy,
    host: Child,
    directory: TempDir,
}

/// Starts one, and waits until it serves.
pub fn start() -> Libvirt {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    let log = File::create(path.join("log")).unwrap();
    let mut host = Command::new("unshare")
        .args([
            "--net",
            "--mount",
            "--pid",
            "--fork",
            "--mount-proc",
            "sh",
            "-c",
            include_str!("libvirt/host.sh"),
        ])
        .arg("host.sh")
        .arg(path)
        .stdin(Stdio::piped())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap();
    let deadline = Instant::now() + PATIENCE;
    while UnixStream::connect(path.join(DAEMON_SOCKET)).is_err() {
        let may_yet = host.try_wait().unwrap().is_none() && Instant::now() < deadline;
        assert!(may_yet, "libvirtd did not start: {}", fs::read_to_string(path.join("log")).unwrap());
        std::thread::sleep(POLL);
    }
    let proxy = Proxy::start(path.join("libvirt-sock"), path.join(DAEMON_SOCKET));
    let cloud = Libvirt { proxy, host, directory };
    cloud.virsh(&format!(
        "pool-define-as default dir --target {POOL_PATH}; pool-start default; \
         vol-create-as default {BASE_VOLUME} 4M --format qcow2; net-define {}; net-start lab",
        cloud.file(NETWORK).display()
    ));
    cloud
}

impl Libvirt {
    /// What these commands print, when sent past the proxy. All must succeed.
    pub fn virsh(&self, commands: &str) -> String {
        let uri =
            format!("qemu+unix:///session?socket={}", self.directory.path().join(DAEMON_SOCKET).display());
        let mut virsh = Command::new("virsh");
        virsh
            .args(["--quiet", "--connect", &uri, commands])
            .envs([("LC_ALL", "C"), ("LIBVIRT_AUTOSTART", "0")]);
        let output = virsh.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !errors.contains("error:"), "{commands}: {errors}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A new file that holds `text`, and lasts as long as the host.
    pub fn file(&self, text: &str) -> PathBuf {
        let (_, path) = tempfile::NamedTempFile::new_in(self.directory.path()).unwrap().keep().unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// The file of a volume in the pool `default`.
    pub fn volume(&self, name: &str) -> PathBuf {
        self.directory.path().join("pool").join(name)
    }

    /// The XML of each domain and volume that was asked for through the proxy.
    pub fn documents(&self) -> Vec<String> {
        self.proxy.shared.documents.lock().clone()
    }

    /// Has one call of any kind fail, after so many have passed.
    pub fn fail_after(&self, calls: usize) {
        *self.proxy.shared.fuse.lock() = Some(calls);
    }

    /// Ends [`Libvirt::fail_after`], and says whether a call failed.
    pub fn has_failed(&self) -> bool {
        self.proxy.shared.fuse.lock().take().is_none()
    }
}

impl Drop for Libvirt {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        drop(self.host.wait());
    }
}

impl TestCloud for Libvirt {
    fn endpoints(&self) -> Vec<String> {
        Vec::new()
    }

    fn is_reached_when_confined(&self) -> bool {
        false
    }

    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>> {
        [("worker-user-data".into(), [("userData".into(), USER_DATA.into())].into())].into()
    }

    fn provider_spec(&self) -> Value {
        json!({
            "apiVersion": "libvirtproviderconfig.openshift.io/v1beta1",
            "kind": "LibvirtMachineProviderConfig",
            "autostart": true,
            "cloudInit": null,
            "domainMemory": 16,
            "domainVcpu": 1,
            "ignKey": "",
            "ignition": {"userDataSecret": "worker-user-data"},
            "networkInterfaceAddress": "192.0.2.0/24",
            "networkInterfaceHostname": "",
            "networkInterfaceName": "lab",
            "networkUUID": "",
            "uri": format!("qemu+unix:///session?socket={}", self.proxy.socket.display()),
            "volume": {"baseVolumeID": BASE_VOLUME, "poolName": "default", "volumeName": "", "volumeSize": "1Gi"},
        })
    }

    fn refused_spec(&self) -> (Value, &'static str) {
        let mut spec = self.provider_spec();
        spec["volume"]["volumeSize"] = "7Ei".into();
        (spec, "The image size is too large")
    }

    fn inventory(&self) -> Vec<String> {
        let listings = self.virsh("list --all --name; echo @; net-dumpxml lab; net-dumpxml --inactive lab");
        let (domains, networks) = listings.split_once('@').unwrap();
        let instances = domains.split_whitespace().map(|name| format!("instance {name}"));
        let files = fs::read_dir(self.volume("")).unwrap().map(|entry| entry.unwrap().file_name());
        let disks = files.filter(|name| name != BASE_VOLUME).map(|name| format!("disk {}", name.display()));
        let hosts = networks.lines().map(str::trim).filter(|line| line.starts_with("<host "));
        let addresses = hosts.map(|host| format!("address {}", host.rsplit('\'').nth(1).unwrap()));
        instances.chain(disks).chain(addresses).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn weather(&self) -> &Weather {
        &self.proxy.shared.weather
    }
}
