//! One hollow host: its record, its root directory, and its simulated boots.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_kubernetes::Cluster;
use drover_kubernetes::node::ROLE_PREFIX;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use super::{HollowSpec, kubelet};
use crate::state::{Error, failed, if_present, write_json};

/// The format of a record.
const VERSION: u64 = 1;

const RECORDS: &str = "instances";
const ROOTS: &str = "nodes";

/// What the host was asked to do, inside its root.
const LOG: &str = "var/log/hollow.log";

/// Long enough to watch, and short enough to wait for.
const REBOOT_TIME: Duration = Duration::from_secs(1);

const UNIT: &str = "[Service]\nExecStart=/bin/true\n\n[Install]\nWantedBy=multi-user.target\n";

/// Just enough of an operating system for configs to replace files and enable units.
const BASE_FILES: [(&str, &str); 8] = [
    ("etc/os-release", "NAME=\"Hollow Linux (simulated)\"\nID=hollow\n"),
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n"),
    ("etc/group", "root:x:0:\ncore:x:1000:\n"),
    ("etc/chrony.conf", "pool ntp.example iburst\n"),
    ("etc/motd", "This host is simulated.\n"),
    ("usr/lib/systemd/system/chronyd.service", UNIT),
    ("usr/lib/systemd/system/crio.service", UNIT),
    ("usr/lib/systemd/system/kubelet.service", UNIT),
];

/// What a host is made from. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Its name, and its node's.
    pub name: String,
    /// Tells it from an earlier or later host of that name.
    pub uid: String,
    /// Its size and place.
    pub spec: HollowSpec,
    /// Labels that its node registers with.
    pub labels: BTreeMap<String, String>,
    /// Taints that its node registers with.
    pub taints: Vec<Taint>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u64,
    identity: Identity,
    address: Ipv4Addr,
    boot: Boot,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Boot {
    /// `None` until the first boot.
    id: Option<String>,
    settings: Value,
    next_settings: Value,
}

/// What the kubelet should report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    FirstBoot,
    Up { boot_id: String },
    Rebooting,
}

/// A simulated host.
pub struct HollowHost {
    directory: PathBuf,
    identity: Identity,
    address: Ipv4Addr,
    boot: Mutex<Boot>,
    software_has_reported: AtomicBool,
    pub(super) stage: watch::Sender<Stage>,
    /// The stage that the Node shows.
    pub(super) reported: watch::Sender<Stage>,
    /// Held while the Node is being created, which must not land after the host has gone.
    pub(super) registering: tokio::sync::Mutex<()>,
}

impl HollowHost {
    pub(super) fn load_all(directory: &Path) -> Result<Vec<Self>, Error> {
        let records = directory.join(RECORDS);
        let mut hosts = Vec::new();
        for entry in
            if_present(fs::read_dir(&records)).map_err(failed("list", &records))?.into_iter().flatten()
        {
            let path = entry.map_err(failed("list", &records))?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                hosts.push(Self::new(directory, crate::state::read_json(&path, VERSION)?));
            }
        }
        Ok(hosts)
    }

    /// The record comes last, so a root without one is only an earlier attempt's.
    pub(super) fn create(directory: &Path, identity: Identity, address: Ipv4Addr) -> Result<Self, Error> {
        let host =
            Self::new(directory, Record { version: VERSION, identity, address, boot: Boot::default() });
        let root = host.root();
        let hostname = format!("{}\n", host.identity.name);
        let lay_out = || -> io::Result<()> {
            if_present(fs::remove_dir_all(&root))?;
            for path in ["home/core", "run", "usr/lib/systemd/system", "etc", "var/log"] {
                fs::create_dir_all(root.join(path))?;
            }
            for (path, contents) in BASE_FILES.into_iter().chain([("etc/hostname", hostname.as_str())]) {
                fs::write(root.join(path), contents)?;
            }
            fs::create_dir_all(directory.join(RECORDS))
        };
        lay_out().map_err(failed("create", &root))?;
        host.change_boot(|_| {})?;
        Ok(host)
    }

    fn new(directory: &Path, Record { identity, address, boot, .. }: Record) -> Self {
        Self {
            directory: directory.to_owned(),
            identity,
            address,
            stage: watch::Sender::new(
                boot.id.clone().map_or(Stage::FirstBoot, |boot_id| Stage::Up { boot_id }),
            ),
            reported: watch::Sender::new(Stage::FirstBoot),
            boot: Mutex::new(boot),
            software_has_reported: AtomicBool::new(false),
            registering: tokio::sync::Mutex::default(),
        }
    }

    /// What it was made from.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Its address, on loopback. Nothing listens there.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// What its node has in `spec.providerID`.
    pub fn provider_id(&self) -> String {
        format!("hollow:///{}", self.identity.uid)
    }

    /// Its root directory.
    pub fn root(&self) -> PathBuf {
        self.directory.join(ROOTS).join(&self.identity.name)
    }

    pub(super) fn record_path(&self) -> PathBuf {
        self.directory.join(RECORDS).join(format!("{}.json", self.identity.name))
    }

    /// The labels that its node registers with. It is a worker unless it is a master.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.own_labels().into_iter().chain(self.identity.labels.clone()).collect()
    }

    pub(super) fn own_labels(&self) -> BTreeMap<String, String> {
        let Identity { name, spec, labels, .. } = &self.identity;
        let role = if labels.contains_key(&format!("{ROLE_PREFIX}master")) { "master" } else { "worker" };
        let hostname = name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']);
        let labels = [
            (&*format!("{ROLE_PREFIX}{role}"), Some("")),
            ("kubernetes.io/hostname", Some(hostname)),
            ("kubernetes.io/os", Some("linux")),
            ("kubernetes.io/arch", Some(super::ARCHITECTURE)),
            ("node.kubernetes.io/instance-type", Some(&spec.instance_type)),
            ("topology.kubernetes.io/region", Some(&spec.region)),
            ("topology.kubernetes.io/zone", spec.zone.as_deref()),
        ];
        labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
    }

    /// Changes with every boot, and is `None` until the first is finished.
    pub fn boot_id(&self) -> Option<String> {
        self.boot.lock().id.clone()
    }

    /// What was staged when this boot began.
    pub fn boot_settings(&self) -> Value {
        self.boot.lock().settings.clone()
    }

    /// Sets what the next boot will have.
    pub fn stage(&self, settings: Value) -> Result<(), Error> {
        self.change_boot(|boot| boot.next_settings = settings)
    }

    /// Starts the kubelet of a new host.
    pub fn finish_first_boot(&self) -> Result<(), Error> {
        self.come_up().map(drop)
    }

    /// Has the Node go NotReady, and waits until it is Ready again under a new boot ID.
    pub async fn reboot(&self) -> Result<(), Error> {
        self.stage.send_replace(Stage::Rebooting);
        self.until_reported(&Stage::Rebooting).await;
        tokio::time::sleep(REBOOT_TIME).await;
        self.until_reported(&self.come_up()?).await;
        Ok(())
    }

    /// Adds a line to the host's log, which stands in for whatever a real host would have done.
    pub fn log(&self, line: &str) {
        let path = self.root().join(LOG);
        // A config may have put a link on the way, and nothing is written outside the root.
        if path.ancestors().take(LOG.split('/').count()).any(Path::is_symlink) {
            return;
        }
        let file = File::options().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "{:.3} {line}", Timestamp::now())) {
            tracing::debug!("node/{}: cannot write /{LOG}: {error}", self.identity.name);
        }
    }

    /// Says that the software has brought the Node up to date.
    pub fn software_has_reported(&self) {
        self.software_has_reported.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_reported(&self, cluster: &Cluster) -> bool {
        self.software_has_reported.load(Ordering::Relaxed) || !kubelet::is_powered(cluster, self)
    }

    pub(super) fn is_up(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Up { .. })
    }

    fn come_up(&self) -> Result<Stage, Error> {
        let boot_id = format!("{:032x}", fastrand::u128(..));
        self.change_boot(|boot| {
            (boot.id, boot.settings) = (Some(boot_id.clone()), boot.next_settings.clone())
        })?;
        self.log(&format!("boot {boot_id} {}", self.boot_settings()));
        let stage = Stage::Up { boot_id };
        self.stage.send_replace(stage.clone());
        Ok(stage)
    }

    async fn until_reported(&self, stage: &Stage) {
        // The sender lives in `self`, so the wait cannot fail.
        drop(self.reported.subscribe().wait_for(|reported| reported == stage).await);
    }

    fn change_boot(&self, change: impl FnOnce(&mut Boot)) -> Result<(), Error> {
        let mut current = self.boot.lock();
        let mut record = Record {
            version: VERSION,
            identity: self.identity.clone(),
            address: self.address,
            boot: current.clone(),
        };
        change(&mut record.boot);
        write_json(&self.record_path(), &record)?;
        *current = record.boot;
        Ok(())
    }
}
