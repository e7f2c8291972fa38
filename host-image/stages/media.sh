# shellcheck shell=bash disable=SC2154 # build sets the variables.
# The ISO, the disk, and the OCI artifact that holds them.

MiB=$((1 << 20))
iso=$output/discovery.iso disk=$output/disk.raw.zst
# A disk's config has every MachineConfig twice, in base64.
iso_area_bytes=$((2 * MiB)) disk_area_bytes=$((8 * MiB))
# Where the disk's partitions start, in MiB: GRUB for BIOS, the EFI system partition, the config area and the root.
bios_start=1 efi_start=2 area_start=18 root_start=26
# Ignition writes before the root has grown.
spare_mib=64

# shellcheck disable=SC1091
own_arguments() { (source "$root/etc/default/grub" && echo "$GRUB_CMDLINE_LINUX"); }

# efi_partition FILE MIB GRUB: Debian's signed shim, and one of its signed GRUBs.
efi_partition() {
  mkfs.fat -C -n EFI "$1" $(($2 * 1024)) >/dev/null
  mmd -i "$1" ::EFI ::EFI/BOOT ::EFI/debian
  mcopy -i "$1" "$root/usr/lib/shim/shimx64.efi.signed" ::EFI/BOOT/BOOTX64.EFI
  mcopy -i "$1" "$root/usr/lib/grub/x86_64-efi-signed/$3.efi.signed" ::EFI/BOOT/grubx64.efi
}

make_iso() {
  local tree=$work/iso layer=$work/own block
  mkdir -p "$tree"/{.disk,boot/grub} "$layer/usr/local/bin"
  ln "$root/usr/local/bin/drover" "$layer/usr/local/bin/"
  mksquashfs "$layer" "$tree/drover.squashfs" -quiet -no-progress -comp zstd -Xcompression-level 3 >/dev/null
  ln "$system/system.squashfs" "$tree/"
  ln "$root"/boot/vmlinuz-* "$tree/boot/vmlinuz"
  ln "$root"/boot/initrd.img-* "$tree/boot/initrd.img"
  head --bytes $iso_area_bytes /dev/zero >"$tree/config.area"
  # The signed GRUB finds its CD by this file.
  echo "drover discovery" >"$tree/.disk/info"
  cat >"$tree/boot/grub/grub.cfg" <<END
linux /boot/vmlinuz root=overlay rootfstype=overlay rw $(own_arguments) \\
  rootflags=lowerdir=/run/live/drover:/run/live/system,upperdir=/run/live/memory/upper,workdir=/run/live/memory/work
initrd /boot/initrd.img
boot
END
  inside "$root" grub-mkimage --format i386-pc-eltorito --prefix /boot/grub biosdisk iso9660 normal linux >"$tree/boot/bios.img"
  efi_partition "$tree/boot/efi.img" 6 gcdx64
  rm -f "$iso"
  xorriso -report_about sorry -as mkisofs -quiet -o "$iso" -rock -volid DROVER_DISCOVERY -c boot/boot.cat \
    -b boot/bios.img -no-emul-boot -boot-load-size 4 -boot-info-table \
    -eltorito-alt-boot -e boot/efi.img -no-emul-boot "$tree" 2>&1 | sed '/^xorriso [0-9]/d; /^$/d' >&2
  block=$(xorriso -indev "$iso" -find /config.area -exec report_lba 2>/dev/null | awk -F , '/^File data/ {print $2 + 0}')
  iso_area_offset=$((${block:?} * 2048))
}

# place FILE OFFSET: writes standard input there.
place() { dd status=none conv=notrunc oflag=seek_bytes bs=1M of="$1" seek="$2"; }

# sector NUMBER: as GRUB stores one that is below 65,536.
sector() { printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8)) 0 0 0 0 0 0)"; }

# What grub-install would do, which needs a block device.
install_grub() {
  local raw=$1 uuid=$2 version first=$((bios_start * 2048))
  version=$(basename "$root"/usr/lib/modules/*)
  mkdir -p "$root/boot/grub"
  cp --recursive --link "$root"/usr/lib/grub/{i386-pc,x86_64-efi} "$root/boot/grub/"
  # The first boot puts the config's in place of $arguments.
  cat >"$root/usr/lib/drover/grub.cfg" <<END
linux /boot/vmlinuz-$version root=UUID=$uuid ro $(own_arguments) \$arguments
initrd /boot/initrd.img-$version
boot
END
  cp "$root/usr/lib/drover/grub.cfg" "$root/boot/grub/"

  head --bytes 440 "$root/usr/lib/grub/i386-pc/boot.img" | place "$raw" 0
  inside "$root" grub-mkimage --format i386-pc --prefix '(,gpt4)/boot/grub' biosdisk part_gpt ext2 >"$work/core.img"
  place "$raw" $((first * 512)) <"$work/core.img"
  # Each of the first two sectors of code says where the next is.
  sector $first | place "$raw" $((0x5c))
  sector $((first + 1)) | place "$raw" $((first * 512 + 0x1f4))

  efi_partition "$work/efi.img" $((area_start - efi_start)) grubx64
  printf '%s\n' "search --fs-uuid --set=root $uuid" "set prefix=(\$root)/boot/grub" "configfile \$prefix/grub.cfg" >"$work/efi.cfg"
  mcopy -i "$work/efi.img" "$work/efi.cfg" ::EFI/debian/grub.cfg
  place "$raw" $((efi_start * MiB)) <"$work/efi.img"
}

make_disk() {
  local raw=$work/disk.raw uuid used root_mib journal_mib=64
  uuid=$(</proc/sys/kernel/random/uuid)
  echo "UUID=$uuid / ext4 defaults,x-systemd.growfs 0 1" >"$root/etc/fstab"
  used=$(du --summarize --block-size 1M "$root" | cut -f 1)
  # Inodes and the tables that growing needs take a thirtieth.
  root_mib=$((used + used / 30 + journal_mib + spare_mib))
  disk_bytes=$(((root_start + root_mib + 1) * MiB))
  truncate --size $disk_bytes "$raw"
  sfdisk --quiet "$raw" <<END
label: gpt
start=${bios_start}MiB, size=$((efi_start - bios_start))MiB, name=bios, type=21686148-6449-6E6F-744E-656564454649
start=${efi_start}MiB, size=$((area_start - efi_start))MiB, name=efi, type=uefi
start=${area_start}MiB, size=$((disk_area_bytes / MiB))MiB, name=config, type=8DA63339-0007-60C0-C436-083AC8230908
start=${root_start}MiB, size=${root_mib}MiB, name=root, type=linux
END
  install_grub "$raw" "$uuid"
  # This GRUB cannot read the features that a newer mke2fs turns on.
  mke2fs -q -t ext4 -L root -U "$uuid" -m 1 -J size=$journal_mib -O ^orphan_file,^metadata_csum_seed \
    -E offset=$((root_start * MiB)),nodiscard -d "$root" "$raw" ${root_mib}M
  rm -f "$disk" && zstd --quiet --threads=0 "$raw" -o "$disk"
}

# blob FILE TYPE: links a file into the artifact, and prints its descriptor.
blob() {
  local sum
  sum=$(sha256sum <"$1" | cut -c-64)
  ln "$1" "$output/oci/blobs/sha256/$sum"
  jq --null-input --arg mediaType "application/vnd.$2" --arg digest "sha256:$sum" --argjson size "$(stat --format %s "$1")" '$ARGS.named'
}

make_artifact() {
  local iso_layer disk_layer config
  rm -rf "$output"/{oci,release.json,manifest.json} && mkdir -p "$output/oci/blobs/sha256"
  iso_layer=$(blob "$iso" drover.host-image.discovery.v1.iso)
  disk_layer=$(blob "$disk" drover.host-image.disk.v1.raw+zstd)
  # kubeadm refuses a control plane with less than 2 CPUs or 1,700 MiB. The kubelet evicts when a disk is 85% full.
  jq --null-input --arg kubernetes "$kubernetes_version" --argjson iso "$iso_layer" --argjson disk "$disk_layer" "{
    version: 1, kubernetesVersion: \$kubernetes, architecture: \"x86_64\", bootModes: [\"UEFI\", \"legacy\"],
    needs: {
      controlPlaneCpus: 2, workerCpus: 1,
      controlPlaneMemoryBytes: $((1700 * MiB)), workerMemoryBytes: $((900 * MiB)), diskBytes: $((disk_bytes + 2048 * MiB))
    },
    iso: (\$iso | {digest, storedBytes: .size, bytes: .size, configArea: {offset: $iso_area_offset, bytes: $iso_area_bytes}}),
    disk: (\$disk | {digest, storedBytes: .size, bytes: $disk_bytes,
      configArea: {offset: $((area_start * MiB)), bytes: $disk_area_bytes}})
  }" >"$output/release.json"
  config=$(blob "$output/release.json" drover.host-image.config.v1+json)
  jq --null-input --argjson config "$config" '{schemaVersion: 2, mediaType: "application/vnd.oci.image.manifest.v1+json",
    artifactType: $config.mediaType, config: $config, layers: $ARGS.positional}' --jsonargs "$iso_layer" "$disk_layer" \
    >"$output/manifest.json"
  blob "$output/manifest.json" oci.image.manifest.v1+json | jq '{schemaVersion: 2, manifests: [.]}' >"$output/oci/index.json"
  rm "$output/manifest.json"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$output/oci/oci-layout"
}
