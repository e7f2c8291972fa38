#!/bin/bash
# drover-first-boot before-root|after-root: applies the config area's Ignition config, in the initramfs of both systems.
# A disk's boot is a first boot for as long as its area has a config, so all of this is safe to repeat.
set -euo pipefail
umask 022

work=/run/drover-first-boot
config=$work/config.json cache=$work/cache.json
# Its presence says that the files have been begun. It has the first sizes of those that are only appended to.
attempt=/sysroot/var/lib/drover-first-boot
config_partition=3 root_partition=4

stage() {
  IGNITION_CONFIG_FILE=$config ignition -platform file -root /sysroot -stage "$1" -log-to-stdout \
    -config-cache $cache -state-file $work/state -neednet $work/needs-network >$work/log 2>&1 ||
    { tail -n 20 $work/log && echo "Ignition has failed in its stage $1" && return 1; }
}

# read_area FILE: the first byte is erased first, so what has none is the rest of an erasure that was cut off.
read_area() {
  if cmp --silent --bytes 1 "$1" /dev/zero; then return; fi
  tr --delete '\0' <"$1" >$config
  stage fetch-offline
  [[ ! -e $work/needs-network ]] || { echo "the Ignition config names a URL, and only data: URLs are read" && return 1; }
}

# All is copied to memory, since a BMC's virtual CD is slow and may go away.
load_discovery_system() {
  local medium=/dev/disk/by-label/DROVER_DISCOVERY layer
  echo "waiting for the discovery CD"
  until [[ -e $medium ]]; do sleep 1; done
  mkdir -p /run/live/{medium,system,drover,memory}
  mount -t iso9660 -o ro $medium /run/live/medium
  # /run is too small for it.
  mount -t tmpfs -o size=75%,mode=755 tmpfs /run/live/memory
  mkdir /run/live/memory/{upper,work}
  for layer in system drover; do
    cp /run/live/medium/$layer.squashfs /run/live/memory/
    mount -t squashfs -o loop,ro /run/live/memory/$layer.squashfs /run/live/$layer
  done
  read_area /run/live/medium/config.area
  umount /run/live/medium
}

find_disk() {
  local word name
  for word in $(</proc/cmdline); do
    if [[ $word == root=UUID=* ]]; then root=/dev/disk/by-uuid/${word#root=UUID=}; fi
  done
  name=$(readlink --canonicalize-existing "$root")
  area=${name%"$root_partition"}$config_partition
  disk=/dev/$(lsblk --nodeps --noheadings --output PKNAME "$name")
}

edit_table() {
  sfdisk --quiet --no-reread --lock "$@"
  udevadm settle
}

# Whether the table says that its backup is in the disk's last sector.
table_spans_disk() {
  local backup
  backup=$(od --address-radix n --format u8 --skip-bytes $((512 + 32)) --read-bytes 8 "$disk")
  ((backup + 1 == $(blockdev --getsz "$disk")))
}

prepare_disk() {
  find_disk
  read_area "$area"
  if [[ -e $config ]]; then
    ROOT_DEVICE=$root stage kargs
  elif table_spans_disk; then
    return
  fi
  table_spans_disk || edit_table --relocate gpt-bak-std "$disk"
  # The config's partitions come first, and the root takes what is left before them. systemd grows its filesystem.
  if [[ -e $config ]]; then stage disks; fi
  edit_table --partno $root_partition "$disk" <<<',+'
  until [[ -e $root && -e $area ]]; do sleep 1; done
}

# Ignition would refuse the files that it wrote before the power was cut, and append to others twice.
undo_earlier_attempt() {
  local size path
  if [[ -e $attempt ]]; then
    echo "an earlier first boot was cut off"
    while read -r size path; do truncate --no-create --size "$size" "/sysroot$path"; done <$attempt
    jq '((.storage.files[]? | select(.contents.source)), .storage.links[]?).overwrite = true' $cache >$cache.new
    mv $cache.new $cache
    return
  fi
  jq --raw-output '.storage.files[]? | select(.append and (.contents.source | not)) | .path' $cache |
    while read -r path; do echo "$(stat --format %s "/sysroot$path" 2>/dev/null || echo 0) $path"; done >$attempt.new
  sync $attempt.new && mv $attempt.new $attempt && sync
}

erase_area() {
  local bytes
  find_disk
  bytes=$(blockdev --getsize64 "$area")
  if cmp --silent --bytes "$bytes" "$area" /dev/zero; then return; fi
  sync
  dd status=none conv=fsync if=/dev/zero of="$area" bs=512 count=1
  dd status=none conv=fsync if=/dev/zero of="$area" bs="$bytes" count=1
  rm -f $attempt
}

is_discovery() { [[ " $(</proc/cmdline) " == *' root=overlay '* ]]; }

case $1 in
  before-root)
    mkdir --mode 700 $work
    if is_discovery; then load_discovery_system; else prepare_disk; fi
    ;;
  after-root)
    if [[ -e $config ]]; then
      mount -o remount,rw /sysroot
      stage mount
      undo_earlier_attempt
      stage files
      stage umount
      echo "Ignition has applied the config"
    fi
    is_discovery || erase_area
    rm -r $work
    ;;
esac
