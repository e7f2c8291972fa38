# shellcheck shell=bash
# A node in a systemd-nspawn container, for lab/node and lab/kubeadm.

target=${CARGO_TARGET_DIR:-$PWD/target}
export DROVER=${DROVER:-$target/debug/drover}
base=$target/lab/node-root server=192.0.2.1 address=192.0.2.11

say() { echo "--- [${SECONDS}s] $*"; }

# prepare_container [--prepare]: installs the tools, and caches a node's root under target/lab.
prepare_container() {
  local packages=(systemd systemd-sysv dbus iproute2 iptables containerd containernetworking-plugins busybox-static openssh-server)
  ((EUID == 0)) || { echo "$0 needs root, for packages, namespaces and cgroups" >&2; exit 2; }
  [[ -d /sys/fs/cgroup/memory ]] || { echo "$0 needs cgroup v1" >&2; exit 2; }
  [[ -x $DROVER || ${1:-} == --prepare ]] || { echo "there is no $DROVER; run cargo build" >&2; exit 2; }

  lab/packages binutils debootstrap iproute2 jq systemd-container
  PATH=$target/lab/node-tools/bin:$PATH
  hash etcd kube-{apiserver,controller-manager,proxy,scheduler} kubeadm kubectl kubelet 2>/dev/null ||
    micromamba create --quiet --yes --prefix "$target/lab/node-tools" --channel conda-forge etcd=3.4.16 \
      kubernetes-{client,node,server}=1.34.3
  [[ ! -d $base ]] || return 0
  rm -rf "$base.new" && mkdir -p "$base.new"
  unshare --mount debootstrap --variant=minbase --include="$(IFS=,; echo "${packages[*]}")" bookworm "$base.new" >/dev/null
  rm -rf "$base.new"/var/cache/apt/archives/*.deb "$base.new"/usr/share/{doc,locale,man}
  mv "$base.new" "$base"
}

# Makes SCRATCH, and a cgroup in each hierarchy for the node's own to stay beneath. They go when the script ends.
make_room() {
  local controller own parent
  groups=()
  SCRATCH=$(mktemp -d)
  trap clean_up EXIT
  while IFS=: read -r _ controller own; do
    controller=${controller#name=}
    parent=/sys/fs/cgroup/${controller:-unified}${own%/}
    [[ -d $parent ]] || continue
    mkdir "$parent/drover-lab-$$"
    groups+=("$parent/drover-lab-$$")
    if [[ $controller == cpuset ]]; then cp "$parent"/cpuset.{cpus,mems} "${groups[-1]}"; fi
  done </proc/self/cgroup
}

clean_up() {
  local group
  for group in "${groups[@]}"; do find "$group" -depth -type d -exec rmdir {} +; done
  rm -rf "$SCRATCH"
}

# What a kubelet or kube-proxy would set in the kernel that the node shares, if it were let.
shared_settings() {
  grep --with-filename . /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}} \
    /proc/sys/net/netfilter/nf_conntrack_{max,buckets} 2>&1 || true
}

# isolated DIRECTORY: runs its cluster.sh and scenarios.sh. When the first process of these namespaces ends, so does every
# other, and with them every mount and interface.
isolated() {
  local before
  before=$(shared_settings)
  # shellcheck disable=SC2016 # The inner shell expands them.
  SCRATCH=$SCRATCH CGROUPS=${groups[*]} unshare --net --mount --pid --fork --kill-child --mount-proc bash -euo pipefail -c \
    'SECONDS=$2; source lab/node.d/container.sh; make_network; source "$1/cluster.sh"; source "$1/scenarios.sh"' "$0" "$1" $SECONDS
  diff <(echo "$before") <(shared_settings)
}

# The rest is for use inside those namespaces, where cluster.sh defines `diagnose`.

fail() {
  echo "failed: $*" >&2
  set +e
  {
    tail -n 20 "$SCRATCH"/*.log | cut -c-400
    journalctl --directory "$root/var/log/journal" --no-pager --lines 60 --unit 'drover*' --unit kubelet
    kubectl get node/lab --request-timeout 5s -o 'jsonpath={.metadata.annotations}'
    diagnose
  } >&2
  exit 1
}

# eventually COMMAND...: only a hang takes this long.
eventually() {
  local end=$((SECONDS + ${TEST_PATIENCE:-300}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || fail "gave up waiting for: $*"
    sleep 1
  done
}

check() { "$@" >/dev/null || fail "$*"; }
is() { [[ $("${@:2}") == "$1" ]]; }
is_not() { [[ $("${@:2}") != "$1" ]]; }
has() { [[ $("${@:2}") == *"$1"* ]]; }

# Runs a command on the node, and fails while it is down.
on_node() {
  local init
  init=$(pgrep --parent "$(<"$SCRATCH/nspawn.pid")" --exact systemd) || return
  nsenter --target "$init" --all env --ignore-environment PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

# put PATH: writes standard input to a file of the node's.
put() { install -D --mode 644 /dev/stdin "$root$1"; }

# image NAME:TAG DIRECTORY ENTRYPOINT: leaves an archive for the node to import.
image() {
  local work=$SCRATCH/image
  mkdir -p "$work" "$root/images"
  tar --create --file "$work/layer.tar" --directory "$2" .
  jq -n --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -c-64)" --arg cpu "$(dpkg --print-architecture)" \
    --argjson start "$3" '{os: "linux", architecture: $cpu, config: {Entrypoint: $start, Env: ["PATH=/bin:/usr/local/bin:/usr/sbin"]},
      rootfs: {type: "layers", diff_ids: [$layer]}}' >"$work/config.json"
  jq -n --arg tag "registry.example/$1" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$work/manifest.json"
  tar --create --file "$root/images/${1%:*}.tar" --directory "$work" manifest.json config.json layer.tar
}

# The node has one neighbour, which has no way out.
make_network() {
  root=$SCRATCH/root
  export KUBECACHEDIR=$SCRATCH/cache
  unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
  mount -t tmpfs tmpfs /run
  ip link set lo up
  ip netns add node
  ip link add to-node type veth peer name eth0 netns node
  ip address add $server/24 dev to-node
  ip link set to-node up
  ip -n node -batch - <<<"link set lo up"$'\n'"address add $address/24 dev eth0"$'\n'"link set eth0 up"
}

make_root() {
  cp --archive "$base/." "$root"
  cp --recursive lab/node.d/root/. "$root"
  install "$(command -v kubelet)" "$root/usr/local/bin/"
  put /etc/hostname <<<lab
  put /etc/resolv.conf </dev/null
  systemctl --quiet --root "$root" enable kubelet.service shared-kernel.service
  systemctl --quiet --root "$root" mask apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service
  install -D "$root/bin/busybox" "$SCRATCH/idle/bin/busybox"
  image idle:0 "$SCRATCH/idle" '["busybox", "sh", "-c", "trap exit TERM; busybox sleep 1d & wait"]'
}

# nspawn ends with 133 when its container reboots.
power_node() {
  local status=133 group
  for group in $CGROUPS; do echo 0 >"$group/cgroup.procs"; done
  while ((status == 133)); do
    systemd-nspawn --boot --directory "$root" --machine lab --register=no --keep-unit --network-namespace-path=/run/netns/node \
      --resolv-conf=off --timezone=off --link-journal=no --console=read-only \
      --capability=CAP_NET_ADMIN --system-call-filter='@keyring bpf' &
    echo $! >"$SCRATCH/nspawn.pid"
    status=0
    wait $! || status=$?
    # A real reboot leaves no cgroups. The kubelet would spend seconds on each, before it started any pod.
    for group in $CGROUPS; do find "$group" -mindepth 1 -depth -type d -exec rmdir {} + || true; done
  done
}

start_node() {
  local archive
  power_node &>"$SCRATCH/node.log" &
  for archive in "$root"/images/*; do eventually on_node ctr --namespace k8s.io images import "${archive#"$root"}"; done
  rm -r "$root/images"
}

# These read the node, and the pool that `pool` names.

prefix=machineconfiguration.openshift.io

annotation() { kubectl get node/lab -o json | jq -r --arg key "$prefix/$1" '.metadata.annotations[$key]'; }
boot_id() { on_node cat /proc/sys/kernel/random/boot_id; }
cordon() { kubectl get node/lab -o 'jsonpath={.spec.unschedulable}'; }
files() { find "$root"/etc "$root"/usr/local -printf '%p %T@\n' | sort; }
pool_target() { kubectl get "mcp/${pool:?}" -o 'jsonpath={.spec.configuration.name}'; }

is_settled() {
  is "$(pool_target)" annotation currentConfig && is Done annotation state && is "" cordon &&
    kubectl wait "mcp/$pool" --for condition=Updated --timeout 0
}

# retarget COMMAND...: makes a change, and waits until the pool has a new config.
retarget() {
  local before
  before=$(pool_target)
  "$@" >/dev/null
  eventually is_not "$before" pool_target
}

# apply NAME SPEC
apply() {
  kubectl apply -f - <<EOF
{apiVersion: $prefix/v1, kind: MachineConfig, metadata: {name: $1, labels: {$prefix/role: $pool}}, spec: $2}
EOF
}

ignition() { echo "{config: {ignition: {version: 3.1.0}, $1}}"; }
