#!/bin/bash
# shellcheck disable=SC2154 # dracut sets the variables.
# A dracut module that runs Ignition from a config area. Debian's own wants a network, and cannot set kernel arguments.

check() { return 0; }
depends() { echo systemd bash; }
installkernel() { instmods isofs squashfs overlay loop ext4 xfs vfat; }

install() {
  local unit
  inst_multiple blockdev cmp dd grep jq lsblk od sfdisk stat sync tail tr truncate udevadm \
    groupadd groupdel useradd userdel usermod mkfs.ext4 mkfs.fat mkfs.xfs mkswap sgdisk wipefs
  inst_binary "$moddir/../30ignition/ignition" /usr/bin/ignition
  # Debian's Ignition always relabels, and this system has no SELinux.
  printf '#!/bin/sh\ncat >/dev/null\n' >"$initdir/usr/sbin/setfiles"
  chmod +x "$initdir/usr/sbin/setfiles"
  inst_script "$moddir/first-boot.sh" /usr/sbin/drover-first-boot
  inst_script "$moddir/kernel-arguments.sh" /usr/sbin/ignition-kargs-helper
  inst_hook cmdline 90 "$moddir/accept-overlay.sh"
  inst_rules 60-cdrom_id.rules
  for unit in drover-before-root.service drover-after-root.service; do
    inst_simple "$moddir/$unit" "$systemdsystemunitdir/$unit"
    $SYSTEMCTL --quiet --root "$initdir" add-requires initrd.target "$unit"
  done
  inst_simple /etc/systemd/system.conf.d/drover.conf
}
