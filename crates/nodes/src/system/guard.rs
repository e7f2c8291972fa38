//! Installs the unit that rolls an update back. It needs only systemd and the disk.

use std::fs::File;

use super::{Error, Settings, System};
use crate::digest;

/// The hidden command that the unit runs.
pub const COMMAND: &str = "guard";

const NAME: &str = "drover-guard";

/// A copy of the agent, whose own program may be in a container. This directory is writable on an ostree host,
/// and SELinux lets systemd run what is in it.
const PROGRAM: &str = "/usr/local/sbin/drover-guard";

const UNIT: &str = "/etc/systemd/system/drover-guard.service";
const LINK: &str = "/etc/systemd/system/sysinit.target.wants/drover-guard.service";

pub(super) fn owns(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with(NAME))
}

/// It waits for no other unit and outlives a switch to the emergency shell, since a config can break either.
fn unit(Settings { kubelet_healthz, deadline }: Settings) -> String {
    format!(
        "[Unit]
Description=Roll back a node configuration that leaves the host unhealthy
DefaultDependencies=no
RequiresMountsFor=/var/lib/drover {PROGRAM}
After=systemd-remount-fs.service systemd-journald.socket
Conflicts=shutdown.target
Before=shutdown.target
IgnoreOnIsolate=yes
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={PROGRAM} {COMMAND} --root / --manage-host --kubelet-healthz {kubelet_healthz} --health-deadline {}
Restart=on-failure
RestartSec=5

[Install]
WantedBy=sysinit.target
",
        deadline.as_secs()
    )
}

impl System {
    pub(super) async fn start_guard(&self) -> Result<(), Error> {
        let disk = self.disk.clone();
        let copy = tokio::task::spawn_blocking(move || {
            let own = || File::open("/proc/self/exe");
            if disk.digest_of(PROGRAM)? != Some(own().and_then(digest::of_stream).map_err(Error::OwnProgram)?)
            {
                disk.keep(PROGRAM, 0o755, &mut own().map_err(Error::OwnProgram)?)?;
            }
            Ok::<_, Error>(())
        });
        copy.await.map_err(|cut| Error::OwnProgram(cut.into()))??;
        self.disk.keep(UNIT, 0o644, &mut unit(self.settings).as_bytes())?;
        self.disk.keep_link(LINK, UNIT)?;
        self.relabel(&[PROGRAM, UNIT, LINK]).await?;
        // A program from an image may need libraries that the host lacks.
        self.call(&[PROGRAM, "--version"]).await?;
        self.call(&["systemctl", "daemon-reload"]).await?;
        self.call(&["systemctl", "restart", NAME]).await.map(drop)
    }
}
