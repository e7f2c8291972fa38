# shellcheck shell=bash
# Starts a control plane, and makes and runs VMs, inside the namespaces that lab/vm has made.

# qemu shows the VM this namespace's loopback at this address.
gateway=10.0.2.2 root=$SCRATCH/root disk=$SCRATCH/disk console=$SCRATCH/console.log
export KUBECONFIG=$SCRATCH/state/kubeconfig KUBECACHEDIR=$SCRATCH/cache
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

say() { echo "--- [${SECONDS}s] $*"; }
kubectl() { "$DROVER" kubectl --state "$SCRATCH/state" "$@"; }

fail() {
  echo "failed: $*" >&2
  tail -n 60 "$SCRATCH/up.log" "$console" >&2
  kubectl get nodes --request-timeout 5s -o 'jsonpath={..annotations}' >&2
  exit 1
}

# eventually COMMAND...: an emulated boot on a busy machine takes minutes.
eventually() {
  local end=$((SECONDS + ${TEST_PATIENCE:-900}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || fail "gave up waiting for: $*"
    sleep 3
  done
}

# put PATH: writes standard input to a file of the VM's.
put() { install -D --mode 644 /dev/stdin "$root$1"; }

# unit NAME COMMAND: an enabled service.
unit() {
  put "/usr/lib/systemd/system/$1" <<<"[Service]"$'\n'"ExecStart=$2"$'\nStandardOutput=journal+console'
  ln -s "../$1" "$root/usr/lib/systemd/system/multi-user.target.wants/"
}

# make_root NAME: a root with the agent, which says on the console how it has booted.
make_root() {
  rm -rf "$root" && cp -a "$BASE" "$root"
  strip -o "$root/usr/local/bin/drover" "$DROVER"
  put /etc/hostname <<<"$1"
  put /etc/machine-id <<<0123456789abcdef0123456789abcdef
  put /etc/systemd/network/vm.network <<<$'[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24'
  put /usr/lib/version <<<v1
  put /usr/lib/stand-in/healthz <<<ok
  put /usr/lib/report <<'END'
echo "booted $(cat /usr/lib/version) with $(cat /proc/cmdline) ."
END
  unit report.service '/bin/sh /usr/lib/report'
  unit kubelet.service '/bin/busybox httpd -f -p 127.0.0.1:10248 -h /usr/lib/stand-in'
  put /etc/systemd/system/drover-agent.service <deploy/drover-agent.service
  put /etc/systemd/system/drover-agent.service.d/console.conf <<<$'[Service]\nStandardOutput=journal+console'
  put /etc/default/drover-agent <<<'DROVER_AGENT_ARGS=--health-deadline=90'
  systemctl --quiet --root "$root" enable drover-agent
  kubectl config view --raw --flatten -o json | jq --arg gateway $gateway \
    '.clusters[0].cluster |= (.server |= sub("127.0.0.1"; $gateway)) + {"tls-server-name": "localhost"}' |
    put /etc/kubernetes/kubelet.conf
}

# make_disk DIRECTORY: one partition, with GRUB before it.
make_disk() {
  rm -f "$disk" && truncate --size 4G "$disk"
  sfdisk --quiet "$disk" <<<'start=2048,type=83,bootable'
  mke2fs -q -t ext4 -L root -E offset=1048576 -d "$1" "$disk" 4095M
  dd status=none conv=notrunc of="$disk" if="$BASE/boot/grub/i386-pc/boot.img" bs=440 count=1
  dd status=none conv=notrunc of="$disk" if="$BASE/boot/grub/core.img" bs=512 seek=1
}

# Ends when the VM reboots or powers off.
boot() {
  nice -n 19 qemu-system-x86_64 -accel tcg -cpu qemu64 -m 1024 -nodefaults -display none -no-reboot -device virtio-rng-pci \
    -chardev "file,id=console,path=$console,append=on" -serial chardev:console -pidfile "$SCRATCH/qemu.pid" \
    -drive "file=$disk,format=raw,if=virtio,cache=unsafe" -netdev user,id=net -device virtio-net-pci,netdev=net,romfile= "$@"
}

# start NAME OPTION...: the first boot has these options of qemu's. This shell stands in for the kubelet's heartbeat.
start() {
  node=$1 && shift
  : >"$console"
  jq -n --arg name "$node" '{apiVersion: "v1", kind: "Node", metadata: {$name, labels: {"node-role.kubernetes.io/worker": ""}}}' |
    kubectl create -f - >/dev/null
  while kubectl patch "node/$node" --subresource status --type merge --patch \
    "{\"status\": {\"conditions\": [{\"type\": \"Ready\", \"status\": \"True\", \"lastHeartbeatTime\": \"$(date -u +%FT%TZ)\"}]}}"; do
    sleep 15
  done >/dev/null 2>&1 &
  (boot "$@" && while boot; do :; done) &
  machine=$!
}

stop() {
  kill "$machine" "$(<"$SCRATCH/qemu.pid")"
  kubectl delete "node/$node" >/dev/null
}

ip link set lo up
"$DROVER" up --state "$SCRATCH/state" --config-server 127.0.0.1:22623 --config-server-url "https://$gateway:22623" \
  >"$SCRATCH/up.log" 2>&1 &
eventually kubectl get secret worker-user-data --namespace openshift-machine-api
