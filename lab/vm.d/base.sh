# shellcheck shell=bash
# Runs inside a fresh Debian root, and makes it one that boots with Ignition or from ostree.
set -euo pipefail

install --mode 755 /dev/stdin /usr/sbin/policy-rc.d <<<$'#!/bin/sh\nexit 101'
apt-get update -qq
INITRD=No DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends dracut dracut-network gdisk \
  grub-pc-bin grub2-common ignition isc-dhcp-client linux-image-cloud-amd64 ostree ostree-boot policycoreutils \
  curl e2fsprogs procps

# Debian's Ignition always relabels.
install -D --mode 644 /dev/stdin /etc/selinux/config <<<$'SELINUX=disabled\nSELINUXTYPE=none'
install -D --mode 644 /dev/stdin /etc/selinux/none/contexts/files/file_contexts <<<'/.* <<none>>'

kernel=$(basename /lib/modules/*)
dracut --force --no-hostonly --no-early-microcode --compress 'gzip -1' --add-drivers 'qemu_fw_cfg virtio_net' \
  --modules 'systemd systemd-initrd dracut-systemd base rootfs-block fs-lib udev-rules kernel-modules bash network-legacy ignition ostree' \
  "/boot/initrd.img-$kernel" "$kernel"
mkdir -p /boot/grub
cp -r /usr/lib/grub/i386-pc /boot/grub/
grub-mkimage --format i386-pc --output /boot/grub/core.img --prefix '(hd0,msdos1)/boot/grub' biosdisk part_msdos ext2

systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service serial-getty@.service \
  systemd-networkd-wait-online.service
apt-get clean
rm -rf /usr/share/{doc,locale,man} /var/lib/apt/lists/*
