//! Which disk a host is installed on, and the hold on one that is not blank.

use std::collections::BTreeMap;

use drover_api::application::{HeldObject, Hold};
use drover_api::site::{Agent, RootDeviceHints};
use drover_host_protocol::{Disk, Inventory};
use drover_kubernetes::{conditions, holds};
use drover_manifest::{listed, some_of};
use kube::ResourceExt;
use serde::Deserialize;

use super::Host;

/// The condition that is True while an Agent's disk is held.
pub(crate) const HELD: &str = "InstallationHeld";

const SHOWN: usize = 8;

/// The first that fits. `begun` is the one that its installation has already been given.
pub(crate) fn choose<'a>(host: &'a Host<'_>, least_bytes: u64, begun: &str) -> Result<&'a Disk, String> {
    let hints = host.metal.and_then(|metal| metal.spec.root_device_hints.as_ref());
    let named = &host.agent.spec.installation_disk_id;
    let (all, is_asked_for) = (&host.inventory.disks, |disk: &&Disk| {
        hints.is_none_or(|hints| fits(hints, disk))
            && (named.is_empty() || is_called(disk, named))
            && (begun.is_empty() || disk.id == begun)
    });
    let obstacle = |disk: &Disk| match disk.obstacles.first() {
        None if disk.size_bytes < least_bytes => {
            Some(format!("{} has {}, and {} are needed", disk.path, size(disk.size_bytes), size(least_bytes)))
        }
        first => first.map(|obstacle| format!("{}: {obstacle}", disk.path)),
    };
    let asked: Vec<_> = all.iter().filter(is_asked_for).collect();
    let usable = asked.iter().copied().filter(|disk| obstacle(disk).is_none());
    let (blank, used): (Vec<_>, Vec<_>) = usable.partition(|disk| disk.contents.is_empty());
    // Taking the blank one would put a server that has a system out of service, with no hold.
    if let (Some(blank), Some(used)) = (blank.first(), used.first()) {
        return Err(format!(
            "{} is blank and {} is not, so rootDeviceHints must say which to use",
            blank.id, used.id
        ));
    }
    blank.first().or(used.first()).copied().ok_or_else(|| match (all.is_empty(), asked.is_empty()) {
        (true, _) => "it has no disk".to_owned(),
        (_, true) => {
            let disks = all.iter().map(|disk| format!("{} ({})", disk.id, size(disk.size_bytes)));
            let what = if begun.is_empty() {
                "the one asked for".to_owned()
            } else {
                format!("{begun}, as asked for")
            };
            format!(
                "none of its disks is {what} by rootDeviceHints or installation_disk_id: {}",
                some_of(disks, SHOWN)
            )
        }
        _ => format!("no disk can be used: {}", listed(asked.into_iter().filter_map(obstacle), SHOWN)),
    })
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes >> 30 {
        0..10 => format!("{} MiB", bytes >> 20),
        gibibytes => format!("{gibibytes} GiB"),
    }
}

fn is_called(disk: &Disk, name: &str) -> bool {
    [&disk.id, &disk.path].into_iter().chain(&disk.links).any(|each| each == name)
}

/// Every hint that is set must hold, and one that is not known holds for no disk.
fn fits(hints: &RootDeviceHints, disk: &Disk) -> bool {
    let holds = |hint: &str, test: &dyn Fn(&str) -> bool| hint.is_empty() || test(hint);
    let wwn = disk.wwn.to_lowercase();
    // A name without its vendor's extension is the first 64 bits.
    let short_wwn = wwn.get(..18).filter(|_| wwn.starts_with("0x")).unwrap_or(&wwn);
    let least = u64::try_from(hints.min_size_gigabytes.unwrap_or_default()).unwrap_or_default();
    holds(&hints.device_name, &|name| is_called(disk, name))
        && holds(&hints.hctl, &|hctl| disk.hctl == hctl)
        && holds(&hints.model, &|model| disk.model.contains(model))
        && holds(&hints.vendor, &|vendor| disk.vendor.contains(vendor))
        && holds(&hints.serial_number, &|serial| disk.serial == serial)
        && holds(&hints.wwn, &|own| [&*wwn, short_wwn].contains(&&*own.to_lowercase()))
        && disk.size_bytes / 1_000_000_000 >= least
        && hints.rotational.is_none_or(|spins| spins == (disk.drive_type == "HDD"))
        && hints.others.iter().all(|(key, value)| {
            let value = value.as_str().unwrap_or("?").to_lowercase();
            holds(&value, &|own| match key.as_str() {
                "wwnWithExtension" => wwn == own,
                "wwnVendorExtension" => wwn.strip_prefix(short_wwn) == Some(own.trim_start_matches("0x")),
                _ => false,
            })
        })
}

/// An approval is for what one disk of one Agent held when it was shown.
fn digest(agent: &Agent, disk: &Disk) -> String {
    let identity = [
        format!("agent={}", agent.uid().unwrap_or_default()),
        format!("disk={} {} {}", disk.id, disk.serial, disk.installation),
    ];
    holds::digest(identity.iter().chain(&disk.contents).map(String::as_str))
}

/// Why this disk may not be written yet.
pub(crate) fn hold(agent: &Agent, disk: &Disk) -> Option<String> {
    let digest = digest(agent, disk);
    (!disk.contents.is_empty() && !holds::is_approved(agent.annotations(), &digest)).then(|| {
        format!(
            "its disk {} holds {}. Erasing it waits for `drover approve agent/{} -n {}` (digest {digest})",
            disk.id,
            listed(&disk.contents, SHOWN),
            agent.name_any(),
            agent.namespace().unwrap_or_default(),
        )
    })
}

/// What an Agent's status says is held, with the digest that approves erasing it.
pub fn shown_hold(agent: &Agent) -> Option<Hold> {
    let status = agent.status.as_ref()?;
    conditions::holding(&status.conditions, HELD)?;
    let inventory = Inventory::deserialize(status.inventory.as_ref()?).ok()?;
    let disk = inventory.disks.iter().find(|disk| disk.id == status.installation_disk_id)?;
    let object = HeldObject {
        group: String::new(),
        kind: "Disk".to_owned(),
        namespace: agent.namespace().unwrap_or_default(),
        name: disk.id.clone(),
        reason: format!("it has {} and holds {}", size(disk.size_bytes), disk.contents.join("; ")),
    };
    let kinds = BTreeMap::from([(object.kind.clone(), 1)]);
    Some(Hold { digest: digest(agent, disk), total: 1, kinds, objects: vec![object] })
}
