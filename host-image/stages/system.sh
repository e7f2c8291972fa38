# shellcheck shell=bash disable=SC2154 # build sets the variables.
# The stages that make Debian, and then the system that the ISO and the disk share.

make_packages() {
  local names
  names=$(grep --invert-match '^#' "$recipe/packages" | xargs)
  INITRD=No unshare --mount mmdebstrap --quiet --variant=apt --components=main,non-free-firmware \
    --dpkgopt="$recipe/dpkg.cfg" --include="$names $kernel ${packages[*]}" bookworm "$1/root"
}

# add_files FOLDER DIRECTORY: with modes that do not depend on the checkout's.
add_files() {
  mkdir -p "$2"
  tar --create --owner=0 --group=0 --mode=u+rw,go=rX --directory "$recipe/$1" . | tar --extract --keep-directory-symlink --directory "$2"
}

make_system() {
  local root=$1/root version
  copy_root "$base/root" "$root"
  add_files root "$root"
  add_files initramfs "$root/usr/lib/dracut/modules.d/50drover"
  chmod 440 "$root/etc/sudoers.d/core"
  # `*` is no password, and unlike `!` it leaves the account open to keys.
  inside "$root" useradd --create-home --uid 1000 --shell /bin/bash --groups systemd-journal --password '*' core
  install --directory "$root"/{etc/default/grub.d,etc/cni/net.d,etc/kubernetes/manifests,opt/cni/bin}
  cp --link "$root"/usr/lib/cni/* "$root/opt/cni/bin/"

  # Each host makes its own identity. systemd takes this ID to mean a first boot, and applies the presets.
  rm -f "$root"/etc/{hostname,ssh/ssh_host_*} "$root"/var/lib/{dbus/machine-id,systemd/random-seed} "$root"/initrd.img*
  echo uninitialized >"$root/etc/machine-id"
  printf '%s localhost\n' 127.0.0.1 ::1 >"$root/etc/hosts"
  ln --symbolic --force ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  inside "$root" systemctl --quiet --root / preset-all
  # It would wait for answers at the console.
  inside "$root" systemctl --quiet --root / mask systemd-firstboot.service

  version=$(basename "$root"/usr/lib/modules/*)
  inside "$root" dracut --quiet --force "/boot/initrd.img-$version" "$version" 2>&1 | sed '\|/sys/module/|d' >&2
  # The ISO has the kernel beside this, and runs no containers.
  (cd "$root" && mksquashfs . "$1/system.squashfs" -quiet -no-progress -comp zstd -Xcompression-level 6 -wildcards -e \
    'boot/*' opt/cni usr/lib/{cni,dracut,grub,shim} 'usr/bin/containerd*' usr/bin/ctr usr/sbin/runc 2>&1 | sed '/^Unrecognised xattr/d' >&2)
}
