//! The one fault that needs root: a real file system with no room.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use crate::faults::rig::{LONG_LEASE, PARTS, Rig};
use crate::support::{assert_has, run};

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&path)).exited(0);
        Self(path)
    }

    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(1), &mut filler).unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(&self.0));
    }
}

#[test]
fn a_full_disk_stops_only_syncs_which_say_why_prune_nothing_and_go_on_once_there_is_room() {
    let mut rig = Rig::start();
    let disk = SmallDisk::mount(rig.fleet.path("leader"));
    let words = format!("{PARTS} {LONG_LEASE}");
    let (leader, _standby) = (rig.replica("leader", &words), rig.replica("standby", &words));
    rig.settle();

    rig.begin_round(&leader);
    disk.fill();
    // Larger than anything that could make room.
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(200_000).collect();
    rig.repository.write("README.md", &noise);
    rig.repository.commit();
    leader.link.mend();
    rig.spoke.mend();
    rig.until_machines_converged();
    assert_has(&rig.until_unknown("hub"), "No space left on device");

    fs::remove_file(disk.0.join("filler")).unwrap();
    rig.until_converged();
    rig.judge();
}
