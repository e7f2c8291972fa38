# shellcheck shell=bash
# A network, a registry, a blank VM and its BMC, inside the namespaces that lab/ztp has made.

# shellcheck disable=SC2034 # `fill` reads some.
hub=192.0.2.1 address=192.0.2.10 mac=02:00:00:00:00:01 system=5d1b7c0e-3a52-4c8e-9f10-6b7a2e4d9c01
registry=127.0.0.1:5000 bmc=127.0.0.1:8000 rack=$SCRATCH/rack
export KUBECONFIG=$SCRATCH/state/kubeconfig KUBECACHEDIR=$SCRATCH/cache PATH=$TOOLS/bin:$PATH
export LIBVIRT_DEFAULT_URI="qemu+unix:///session?socket=/run/rack/libvirt/libvirt-sock"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

say() { echo "--- [${SECONDS}s] $*"; }

fail() {
  echo "failed: $*" >&2
  tail -n 40 "$SCRATCH/up.log" "$rack/console.log" >&2 || true
  "$DROVER" status >&2 || true
  exit 1
}

# fill FILE: prints it with each @NAME@ replaced by that variable.
fill() {
  local text name
  text=$(<"$1")
  while [[ $text =~ @([A-Za-z_]+)@ ]]; do
    name=${BASH_REMATCH[1]}
    text=${text//@$name@/"${!name}"}
  done
  echo "$text"
}

hold() {
  touch "$SCRATCH/hold"
  echo "everything runs on until $SCRATCH/hold is removed" >&2
  while [[ -e $SCRATCH/hold ]]; do sleep 2; done
}

# eventually COMMAND...: each stage of an emulated install on a busy machine takes many minutes.
eventually() {
  local end=$((SECONDS + ${TEST_PATIENCE:-1800}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || fail "gave up waiting for: $*"
    sleep 5
  done
}

# qemu shows the VM this namespace's loopback as the hub, and passes on what comes to the VM's address.
start_network() {
  mount -t tmpfs tmpfs /run
  ip link set lo up
  ip address add $hub/32 dev lo
  ip route add local $address dev lo src $hub
  # It knows no name. With no answer at all, the VM would ask without end.
  dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --local=/#/ --bind-interfaces \
    --listen-address=127.0.0.1 &
}

start_registry() {
  jq -n --arg addr $registry --arg rootdirectory "$SCRATCH/registry" \
    '{version: "0.1", storage: {filesystem: {$rootdirectory}}, http: {$addr}}' >"$SCRATCH/registry.yaml"
  docker-registry serve "$SCRATCH/registry.yaml" &>"$SCRATCH/registry.log" &
  eventually curl --fail "http://$registry/v2/"
  skopeo --insecure-policy copy --quiet --dest-tls-verify=false "oci:$HOST_IMAGE/oci" "docker://$registry/host-image:lab"
}

# The daemon is an ordinary user's, who is shown its files under /run since the checkout may be private.
start_libvirt() {
  # A BIOS boots only its first disk.
  local loader='' other_disk=vdc
  mkdir -p "$rack"/{pool,.config/libvirt} /run/{rack,qemu}
  mount --bind "$rack" /run/rack
  mount --bind "$TOOLS/qemu" /run/qemu
  printf '%s\n' 'stdio_handler = "file"' 'security_driver = "none"' >"$rack/.config/libvirt/qemu.conf"
  truncate --size 12G "$rack/other.raw"
  truncate --size 12G "$rack/root.raw"
  chown -R nobody: "$rack"
  HOME=/run/rack XDG_RUNTIME_DIR=/run/rack PATH=/run/qemu/usr/bin:/usr/sbin:/usr/bin \
    setpriv --reuid nobody --regid nogroup --clear-groups libvirtd &>"$SCRATCH/libvirtd.log" &
  eventually virsh pool-create-as default dir --target /run/rack/pool
  # shellcheck disable=SC2034 # `fill` reads them.
  if [[ $FIRMWARE == UEFI ]]; then
    other_disk=vda
    loader="<loader readonly='yes' type='pflash'>/usr/share/OVMF/OVMF_CODE.fd</loader>"
  fi
  fill lab/ztp.d/server.xml >"$SCRATCH/server.xml"
  virsh --quiet define "$SCRATCH/server.xml"
}

start_bmc() {
  cat >"$SCRATCH/sushy.conf" <<END
SUSHY_EMULATOR_STATE_DIR = "$SCRATCH/sushy"
SUSHY_EMULATOR_VMEDIA_VERIFY_SSL = False
SUSHY_EMULATOR_BOOT_LOADER_MAP = {"UEFI": {"x86_64": "/usr/share/OVMF/OVMF_CODE.fd"}, "Legacy": {"x86_64": None}}
END
  # Debian's binding to libvirt, and none of its other modules.
  mkdir "$SCRATCH/python"
  ln -s /usr/lib/python3/dist-packages/libvirt* "$SCRATCH/python/"
  PYTHONPATH=$SCRATCH/python TMPDIR=$SCRATCH sushy-emulator --interface "${bmc%:*}" --port "${bmc#*:}" \
    --config "$SCRATCH/sushy.conf" --libvirt-uri "$LIBVIRT_DEFAULT_URI" &>"$SCRATCH/sushy.log" &
  eventually curl --fail "http://$bmc/redfish/v1/Systems/$system"
}

write_tools() {
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$SCRATCH/key"
  install /dev/stdin "$SCRATCH/ssh" <<END
#!/bin/sh
exec ssh -F none -p 2222 -i '$SCRATCH/key' -o BatchMode=yes -o LogLevel=error -o StrictHostKeyChecking=no \\
  -o UserKnownHostsFile=/dev/null core@$address "\$@"
END
  install /dev/stdin "$SCRATCH/enter" <<END
#!/bin/sh
export KUBECONFIG='$KUBECONFIG' LIBVIRT_DEFAULT_URI='$LIBVIRT_DEFAULT_URI' PATH='$PATH'
exec nsenter --target "\$(cat '$SCRATCH/pid')" --net --mount --wd="\$PWD" "\$@"
END
}

if [[ -n $KEEP ]]; then trap '(($? == 0)) || hold' EXIT; fi
say "a registry has the host image, and a blank VM has a BMC"
write_tools
start_network
start_registry
start_libvirt
start_bmc
