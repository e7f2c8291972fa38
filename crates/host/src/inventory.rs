//! A host's hardware, as its kernel shows it.

pub(crate) mod contents;
pub(crate) mod disks;
pub(crate) mod interfaces;
pub(crate) mod partitions;

use drover_host_protocol::{Boot, Cpu, Disk, Inventory, Memory, Vendor};

use crate::Machine;

/// The disks are the caller's, since they cost far more to read than the rest.
pub(crate) fn read(machine: &Machine, disks: Vec<Disk>) -> Inventory {
    let firmware = |name: &str| machine.value(&format!("/sys/class/dmi/id/{name}"));
    let (processors, memory) = (machine.value("/proc/cpuinfo"), machine.value("/proc/meminfo"));
    let kibibytes =
        fields(&memory, "MemTotal").find_map(|text| text.strip_suffix(" kB")?.parse::<u64>().ok());
    let interfaces = interfaces::read(machine).inspect_err(|error| tracing::warn!("{error}"));
    Inventory {
        hostname: machine.value("/proc/sys/kernel/hostname"),
        cpu: Cpu {
            count: fields(&processors, "processor").count().try_into().unwrap_or(u32::MAX),
            architecture: std::env::consts::ARCH.to_owned(),
            model_name: fields(&processors, "model name").next().unwrap_or_default().to_owned(),
        },
        memory: Memory { usable_bytes: kibibytes.unwrap_or_default().saturating_mul(1024) },
        disks,
        interfaces: interfaces.unwrap_or_default(),
        boot: Boot { current_boot_mode: if has_uefi(machine) { "uefi" } else { "bios" }.to_owned() },
        system_vendor: Vendor {
            manufacturer: firmware("sys_vendor"),
            product_name: firmware("product_name"),
            serial_number: firmware("product_serial"),
        },
    }
}

pub(crate) fn has_uefi(machine: &Machine) -> bool {
    machine.has("/sys/firmware/efi")
}

fn fields<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.filter(move |(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
