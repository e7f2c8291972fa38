//! Units, through systemctl, and the health of the two that run pods.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use drover_manifest::printable;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Error, System};
use crate::agent::Assessment;
use crate::disk::Plan;
use crate::disruption::{Disruption, ServiceAction};

pub(super) const KUBELET: &str = "kubelet.service";
const CRI_O: &str = "crio.service";
const RUNTIMES: [&str; 2] = ["containerd.service", CRI_O];

/// The default policy names these, and a host that is not OpenShift's need not have them.
const OPTIONAL: [&str; 3] = [CRI_O, "coreos-update-ca-trust.service", "iri-registry.service"];

/// Only CRI-O and its relatives read these.
const CRI_O_PATHS: [&str; 2] = ["/etc/containers/", "/etc/crio/"];

const HEALTHZ_TIMEOUT: Duration = Duration::from_secs(5);
const STATUS_LINE_BYTES: u64 = 100;

/// What `systemctl show` says of a unit.
pub(super) struct Unit(String);

impl Unit {
    fn property(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    pub fn exists(&self) -> bool {
        self.property("LoadState") != "not-found"
    }

    fn can_run(&self) -> bool {
        self.exists() && self.property("LoadState") != "masked"
    }

    fn is_active(&self) -> bool {
        ["active", "reloading"].contains(&self.property("ActiveState"))
    }

    fn state(&self) -> String {
        match self.property("LoadState") {
            "loaded" => format!("{} ({})", self.property("ActiveState"), self.property("SubState")),
            other => other.to_owned(),
        }
    }
}

impl System {
    pub(super) async fn unit(&self, name: &str) -> Result<Unit, Error> {
        self.call(&["systemctl", "show", "--property=LoadState,ActiveState,SubState", "--", name])
            .await
            .map(Unit)
    }

    pub(super) async fn act(&self, action: &ServiceAction) -> Result<(), Error> {
        let (ServiceAction::Reload(name) | ServiceAction::Restart(name)) = action else {
            return self.call(&["systemctl", "daemon-reload"]).await.map(drop);
        };
        let unit = self.unit(name).await?;
        let verb = match (action, unit.can_run(), unit.is_active()) {
            // The update has removed or masked it.
            (_, false, true) => "stop",
            (ServiceAction::Restart(_), true, _) => "restart",
            (_, _, true) => "reload",
            (_, _, false) => return Ok(()),
        };
        // A unit that a bad config made fail too often would refuse to start on the good one.
        if verb == "restart" && !unit.is_active() {
            drop(self.call(&["systemctl", "reset-failed", "--", name]).await);
        }
        self.call(&["systemctl", verb, "--", name]).await.map(drop)
    }

    /// Leaves out what the default policy asks of units that are not here, and refuses other unknown units.
    pub(super) async fn fit_services(&self, plan: &Plan, cost: Disruption) -> Result<Assessment, Error> {
        let mut fitted =
            Assessment { cost: Disruption { services: Vec::new(), ..cost }, ..Assessment::default() };
        let mut lacks_cri_o = false;
        for action in cost.services {
            match &action {
                ServiceAction::Reload(name) | ServiceAction::Restart(name)
                    if !brings(plan, name) && !self.unit(name).await?.exists() =>
                {
                    let fault = format!("the host has no {}", printable(name));
                    lacks_cri_o |= name == CRI_O;
                    match OPTIONAL.contains(&name.as_str()) {
                        true => fitted.notes.push(format!("{fault}, so it does not {action}")),
                        false => fitted.refusals.push(format!("{fault}, which the disruption policy names")),
                    }
                }
                // A reboot would leave it stopped.
                ServiceAction::Restart(name)
                    if turns_off(plan, name) && !self.unit(name).await?.is_active() =>
                {
                    fitted.notes.push(format!("{} is disabled, so it is not started", printable(name)));
                }
                _ => fitted.cost.services.push(action),
            }
        }
        // A drain for the sake of a runtime that is not here would move pods for nothing.
        if lacks_cri_o && fitted.cost.drain && fitted.cost.services.is_empty() {
            let is_read = |path: &str| !CRI_O_PATHS.iter().any(|prefix| path.starts_with(prefix));
            let read: Vec<_> = plan.changes.iter().filter(|change| is_read(&change.path)).cloned().collect();
            fitted.cost.drain = Disruption::of(&Default::default(), &Default::default(), &read).drain;
        }
        Ok(fitted)
    }

    pub(super) async fn check_health(&self) -> Result<(), Error> {
        let (mut stopped, mut has_runtime) = (Vec::new(), false);
        for name in RUNTIMES {
            let unit = self.unit(name).await?;
            has_runtime |= unit.is_active();
            stopped.extend(unit.exists().then(|| format!("{name} is {}", unit.state())));
        }
        if !has_runtime && !stopped.is_empty() {
            return Err(Error::Unhealthy(stopped.join(", and ")));
        }
        let kubelet = self.unit(KUBELET).await?;
        if !kubelet.is_active() {
            return Err(Error::Unhealthy(format!("{KUBELET} is {}", kubelet.state())));
        }
        let address = self.settings.kubelet_healthz;
        let fault = match tokio::time::timeout(HEALTHZ_TIMEOUT, status_line(address)).await {
            Ok(Ok(line)) if line.split(' ').nth(1) == Some("200") => return Ok(()),
            Ok(Ok(line)) => format!("answers `{}`", printable(line.trim())),
            Ok(Err(error)) => format!("does not answer: {error}"),
            Err(_) => "does not answer in time".to_owned(),
        };
        Err(Error::Unhealthy(format!("the kubelet's /healthz at {address} {fault}")))
    }
}

/// Whether an action is for the unit that holds a process with these control groups.
pub(super) fn acts_on(action: &ServiceAction, groups: &str) -> bool {
    let (ServiceAction::Reload(name) | ServiceAction::Restart(name)) = action else { return false };
    let unit = format!("/{}.service", name.trim_end_matches(".service"));
    groups.lines().any(|line| line.ends_with(&unit))
}

fn turns_off(plan: &Plan, name: &str) -> bool {
    let units = plan.spec.config.as_ref().and_then(|config| config["systemd"]["units"].as_array());
    units.into_iter().flatten().any(|unit| unit["name"] == name && unit["enabled"] == false)
}

/// Whether the update writes this unit, or its template.
fn brings(plan: &Plan, unit: &str) -> bool {
    let stem =
        |name: &str| name.strip_suffix(".service").unwrap_or(name).split('@').next().map(str::to_owned);
    plan.changes.iter().any(|change| {
        change.path.contains("/systemd/system/")
            && change.path.rsplit('/').next().and_then(stem) == stem(unit)
    })
}

async fn status_line(address: SocketAddr) -> io::Result<String> {
    let (mut stream, mut line) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n").await?;
    BufReader::new(stream.take(STATUS_LINE_BYTES)).read_line(&mut line).await?;
    Ok(line)
}
