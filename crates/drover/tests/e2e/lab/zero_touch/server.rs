//! A simulated server: a mock BMC, firmware, a made-up sysfs and a file for a disk.
//!
//! What it boots is real from Ignition on: the config in the medium's area, and `drover host`.

use std::fs::{self, File, Permissions};
use std::net::IpAddr;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use drover_host_protocol::Area;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::image::{AREA, DISK_BYTES};
use super::kubelet::{FirstNode, PROGRAMS, SimulatedKubelet};
use crate::lab::ignition::run_ignition;
use crate::support::{DROVER, MockBmc, Running, drover, run, until};

const KUBEADM_STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/lab/zero_touch/kubeadm.sh");
const TICK: Duration = Duration::from_millis(200);

pub struct Hardware {
    pub name: String,
    pub address: IpAddr,
    pub first_node: FirstNode,
    pub bmc: MockBmc,
    number: u8,
    directory: TempDir,
}

/// What a test can do to a server, and see of it.
#[derive(Default)]
pub struct Panel {
    pub cpus: usize,
    /// At its next start it boots the last ISO that it had, whatever its BMC has been told.
    pub prefers_old_iso: bool,
    /// `iso` or `disk`, for each start.
    pub boots: Vec<&'static str>,
    /// How often its BMC has started it.
    starts: usize,
    system: Option<System>,
}

struct System {
    host: Running,
    kubelet: SimulatedKubelet,
    scratch: TempDir,
}

pub struct SimulatedServer {
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    panel: Arc<Mutex<Panel>>,
    pub hardware: Arc<Hardware>,
}

impl SimulatedServer {
    /// It is off, and its disk is blank.
    pub fn new(name: &str, number: u8, first_node: &FirstNode) -> Self {
        let hardware = Arc::new(Hardware {
            name: format!("{name}.example"),
            address: super::claim_address(number),
            first_node: first_node.clone(),
            bmc: MockBmc::powered(false),
            number,
            directory: TempDir::new().unwrap(),
        });
        hardware.assemble();
        let (panel, (stop, stopped)) =
            (Arc::new(Mutex::new(Panel { cpus: 2, ..Panel::default() })), mpsc::channel());
        let (own_hardware, own_panel) = (hardware.clone(), panel.clone());
        let keeper = thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                own_hardware.tick(&mut own_panel.lock());
            }
        });
        Self { keeper: Some((stop, keeper)), panel, hardware }
    }

    pub fn panel(&self) -> MutexGuard<'_, Panel> {
        self.panel.lock()
    }

    /// Its Agent, for kubectl.
    pub fn agent(&self) -> String {
        format!("agent/{}", self.hardware.uuid())
    }

    /// Its node in a SiteConfig.
    pub fn node(&self, role: &str) -> Value {
        let Hardware { name, bmc, .. } = &*self.hardware;
        json!({
            "hostName": name, "role": role, "bootMACAddress": self.hardware.mac(),
            "bmcAddress": bmc.address(), "bmcCredentialsName": {"name": "bmc"},
            "rootDeviceHints": {"deviceName": "/dev/disk/by-path/pci-2"},
        })
    }

    /// Kills what runs, as a short cut of power would, behind its BMC's back.
    pub fn cut_power(&self) {
        self.panel().system = None;
    }

    /// Its next kubeadm does all its work, and then fails.
    pub fn break_kubeadm(&self) {
        fs::write(self.hardware.path("kubeadm.fails"), "").unwrap();
    }

    pub fn kubeadm_calls(&self) -> String {
        fs::read_to_string(self.hardware.path("kubeadm.calls"))
            .unwrap_or_default()
            .replace('\n', " ")
            .trim()
            .to_owned()
    }

    /// A file of the running system.
    #[track_caller]
    pub fn path(&self, inside: &str) -> PathBuf {
        self.panel().system.as_ref().unwrap().scratch.path().join("root").join(inside)
    }

    #[track_caller]
    pub fn until_it_says(&self, text: &str) -> String {
        until(|| self.console(), |said| said.contains(text))
    }

    /// Only its own words count, since the hub may repeat what it said before a restart.
    #[track_caller]
    pub fn until_it_reports(&self, text: &str) {
        let is_own = |line: &str| line.contains(text) && !line.contains("the hub says");
        until(|| self.console(), |said| said.lines().any(is_own));
    }

    fn console(&self) -> String {
        self.panel().system.as_ref().map(|system| system.host.output()).unwrap_or_default()
    }
}

impl Drop for SimulatedServer {
    fn drop(&mut self) {
        let (stop, keeper) = self.keeper.take().unwrap();
        drop(stop);
        assert!(keeper.join().is_ok() || thread::panicking());
    }
}

impl Hardware {
    pub fn path(&self, inside: &str) -> PathBuf {
        self.directory.path().join(inside)
    }

    pub fn read(&self, medium: &str, Area { offset, bytes }: Area) -> Vec<u8> {
        let mut found = vec![0; bytes as usize];
        File::open(self.path(medium)).unwrap().read_exact_at(&mut found, offset).unwrap();
        found
    }

    pub fn is_bootable(&self) -> bool {
        self.read("sdb", Area { offset: 510, bytes: 2 }) == b"\x55\xaa"
    }

    pub fn drover(&self, verb: &str, root: &Path) -> Command {
        let mut command = drover(root, &format!("host {verb} --root ."));
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin", self.path("bin").display()));
        command
    }

    fn uuid(&self) -> String {
        format!("00000000-0000-4000-8000-{:012x}", self.number)
    }

    fn mac(&self) -> String {
        format!("02:00:00:00:00:{:02x}", self.number)
    }

    fn assemble(&self) {
        for disk in ["sda", "sdb"] {
            File::create(self.path(disk)).unwrap().set_len(DISK_BYTES).unwrap();
        }
        let address = json!({"family": "inet", "local": self.address, "prefixlen": 24, "scope": "global"});
        let links =
            json!([{"ifname": "eno1", "flags": ["LOWER_UP"], "address": self.mac(), "addr_info": [address]}]);
        let kubeadm = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|it| it.join("kubeadm"))
            .find(|it| it.exists());
        fs::create_dir(self.path("bin")).unwrap();
        fs::write(self.path("bin/ip"), format!("#!/bin/sh\necho '{links}'\n")).unwrap();
        fs::set_permissions(self.path("bin/ip"), Permissions::from_mode(0o755)).unwrap();
        symlink(KUBEADM_STAND_IN, self.path("bin/kubeadm")).unwrap();
        for (name, program) in
            [("real-kubeadm", &*kubeadm.unwrap()), ("kubectl", &PROGRAMS[3]), ("drover", Path::new(DROVER))]
        {
            symlink(program, self.path("bin").join(name)).unwrap();
        }
    }

    fn tick(&self, panel: &mut Panel) {
        let starts =
            self.bmc.writes().iter().filter(|write| ["On", "ForceRestart"].contains(&write.as_str())).count();
        let (is_on, media) = {
            let bmc = self.bmc.server();
            (bmc.is_on, bmc.media.clone())
        };
        if std::mem::replace(&mut panel.starts, starts) != starts || !is_on {
            panel.system = None;
        }
        match &mut panel.system {
            Some(system) => system.kubelet.tend(self),
            None if is_on => self.start(panel, media),
            None => {}
        }
    }

    /// A medium that cannot be fetched is tried again, since the hub may be restarting.
    fn start(&self, panel: &mut Panel, media: Option<String>) {
        let is_from_iso = match media {
            Some(url) => {
                // Few BMCs check a certificate.
                let mut curl = Command::new("curl");
                curl.args(["--silent", "--fail", "--insecure", "--noproxy", "*", "--output"])
                    .arg(self.path("iso"))
                    .arg(url);
                if run(&mut curl).code != Some(0) {
                    return;
                }
                true
            }
            None if self.is_bootable() => std::mem::take(&mut panel.prefers_old_iso),
            None => return,
        };
        panel.boots.push(if is_from_iso { "iso" } else { "disk" });
        let (scratch, area) =
            (self.fresh_root(panel), self.read(if is_from_iso { "iso" } else { "sdb" }, AREA));
        run_ignition(
            &scratch,
            &serde_json::Deserializer::from_slice(&area).into_iter().next().unwrap().unwrap(),
        );
        let root = scratch.path().join("root");
        run(&mut self.drover("prepare", &root)).exited(0);
        let log = self.path(&format!("{}.{}.log", self.name, panel.boots.len()));
        let host = Running::start(&mut self.drover("run", &root), log);
        panel.system = Some(System { host, kubelet: SimulatedKubelet::new(root), scratch });
    }

    fn fresh_root(&self, panel: &Panel) -> TempDir {
        let image = json!({"kubernetesVersion": "v1.34.3", "imageRepository": "registry.example", "etcdTag": "3.6.5-0", "droverImage": "registry.example/drover:1"});
        let scratch = crate::lab::tree::root_with(&[
            ("etc/passwd", "root:x:0:0::/root:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n"),
            ("etc/group", "root:x:0:\ncore:x:1000:\n"),
            ("etc/selinux/config", "SELINUXTYPE=none\n"),
            ("proc/cpuinfo", &"processor\t: 0\n\n".repeat(panel.cpus)),
            ("proc/meminfo", "MemTotal:  4194304 kB\n"),
            ("proc/net/route", "Iface\n"),
            ("proc/sys/kernel/hostname", "localhost\n"),
            ("proc/sys/kernel/random/boot_id", &format!("boot-{}\n", panel.boots.len())),
            ("sys/class/dmi/id/product_uuid", &self.uuid()),
            ("sys/block/sda/size", &(DISK_BYTES / 512).to_string()),
            ("sys/block/sdb/size", &(DISK_BYTES / 512).to_string()),
            ("sys/firmware/efi/runtime", ""),
            ("usr/lib/drover/image.json", &image.to_string()),
        ]);
        let devices = scratch.path().join("root/dev");
        fs::create_dir_all(devices.join("disk/by-path")).unwrap();
        for (disk, place) in [("sda", "pci-1"), ("sdb", "pci-2")] {
            fs::hard_link(self.path(disk), devices.join(disk)).unwrap();
            symlink(format!("../../{disk}"), devices.join("disk/by-path").join(place)).unwrap();
        }
        scratch
    }
}
