//! Tells UEFI to boot the disk that was written, and not another that it has known for longer.

use crate::inventory::{has_uefi, partitions};
use crate::{Error, Machine};

const LABEL: &str = "drover";

/// Where firmware looks on a disk that it has no entry for.
const LOADER: &str =
    if cfg!(target_arch = "aarch64") { r"\EFI\BOOT\BOOTAA64.EFI" } else { r"\EFI\BOOT\BOOTX64.EFI" };

/// Most firmware finds the disk anyway, so a failure is only told. The result ends a sentence.
pub(super) fn prefer(machine: &Machine, path: &str, head: &[u8]) -> String {
    if !machine.is_managed || !has_uefi(machine) {
        return String::new();
    }
    match add_entry(machine, path, head) {
        Ok(()) => ", and put it first in the boot order".to_owned(),
        Err(error) => format!(", but the boot order is as it was: {error}"),
    }
}

fn add_entry(machine: &Machine, path: &str, head: &[u8]) -> Result<(), Error> {
    let partition = partitions::read(head).into_iter().find(|partition| partition.is_for_firmware);
    let number = partition.ok_or_else(|| Error::Image("has no EFI partition".to_owned()))?.number.to_string();
    for entry in own_entries(&machine.call(&["efibootmgr"])?) {
        machine.manage(&["efibootmgr", "--delete-bootnum", "--bootnum", entry])?;
    }
    machine.manage(&[
        "efibootmgr",
        "--create",
        "--disk",
        path,
        "--part",
        &number,
        "--label",
        LABEL,
        "--loader",
        LOADER,
    ])
}

fn own_entries(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter_map(|line| {
        let (number, rest) = line.strip_prefix("Boot")?.split_at_checked(4)?;
        (rest.trim_start_matches(['*', ' ']).split('\t').next() == Some(LABEL)).then_some(number)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_entries_of_earlier_writes_are_removed() {
        let listing =
            "BootOrder: 0001\nBoot0001* drover\tHD(1,GPT)\nBoot0002* drover rescue\nBoot000A  drover\n";
        assert_eq!(Vec::from_iter(own_entries(listing)), ["0001", "000A"]);
    }
}
