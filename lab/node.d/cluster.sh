# shellcheck shell=bash
# Starts a control plane and one node, inside the namespaces that lab/node has made.

server=192.0.2.1 address=192.0.2.11 root=$SCRATCH/root pki=$SCRATCH/pki
export KUBECONFIG=$SCRATCH/super-admin.conf KUBECACHEDIR=$SCRATCH/cache
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

say() { echo "--- [${SECONDS}s] $*"; }

fail() {
  echo "failed: $*" >&2
  tail -n 20 "$SCRATCH"/{controller,node}.log >&2
  journalctl --directory "$root/var/log/journal" --no-pager --lines 60 --unit 'drover*' --unit kubelet >&2
  kubectl get node/lab --request-timeout 5s -o 'jsonpath={.metadata.annotations}' >&2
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

# Runs a command on the node, and fails while it is down.
on_node() {
  local init
  init=$(pgrep --parent "$(<"$SCRATCH/nspawn.pid")" --exact systemd) || return
  nsenter --target "$init" --all env --ignore-environment PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

# put PATH: writes standard input to a file of the node's.
put() { install -D --mode 644 /dev/stdin "$root$1"; }

# image NAME DIRECTORY ENTRYPOINT: leaves an archive for the node to import.
image() {
  local work=$SCRATCH/image-$1
  mkdir -p "$work" "$root/images"
  tar --create --file "$work/layer.tar" --directory "$2" .
  jq -n --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -c-64)" --arg cpu "$(dpkg --print-architecture)" \
    --argjson start "$3" '{os: "linux", architecture: $cpu, config: {Entrypoint: $start, Env: ["PATH=/bin"]},
      rootfs: {type: "layers", diff_ids: [$layer]}}' >"$work/config.json"
  jq -n --arg tag "registry.example/$1:0" '[{Config: "config.json", RepoTags: [$tag], Layers: ["layer.tar"]}]' >"$work/manifest.json"
  tar --create --file "$root/images/$1.tar" --directory "$work" manifest.json config.json layer.tar
}

start_control_plane() {
  mount -t tmpfs tmpfs /run
  ip link set lo up
  ip netns add node
  ip link add to-node type veth peer name eth0 netns node
  ip address add $server/24 dev to-node
  ip link set to-node up
  ip -n node -batch - <<<"link set lo up"$'\n'"address add $address/24 dev eth0"$'\n'"link set eth0 up"
  cat >"$SCRATCH/kubeadm.yaml" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $server}
nodeRegistration: {name: lab, criSocket: "unix://$SCRATCH/none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
certificatesDir: $pki
encryptionAlgorithm: ECDSA-P256
EOF
  kubeadm init phase certs all --config "$SCRATCH/kubeadm.yaml" >/dev/null
  kubeadm init phase kubeconfig all --config "$SCRATCH/kubeadm.yaml" --kubeconfig-dir "$SCRATCH" >/dev/null
  etcd --data-dir /run/etcd &>"$SCRATCH/etcd.log" &
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=$server --advertise-address=$server \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" --client-ca-file="$pki/ca.crt" \
    --service-account-key-file="$pki/sa.pub" --service-account-signing-key-file="$pki/sa.key" \
    --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 --allow-privileged \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --disable-admission-plugins=TaintNodesByCondition &>"$SCRATCH/apiserver.log" &
}

start_controllers() {
  eventually kubectl get --raw /readyz
  kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port=0 --leader-elect=false --root-ca-file="$pki/ca.crt" \
    --controllers=daemonset,deployment,replicaset,serviceaccount,root-ca-cert-publisher &>"$SCRATCH/manager.log" &
  kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port=0 --leader-elect=false &>"$SCRATCH/scheduler.log" &
  "$DROVER" install --crds-only >/dev/null
  "$DROVER" controller --only nodes &>"$SCRATCH/controller.log" &
}

build_node() {
  cp --archive "$BASE" "$root"
  cp --recursive lab/node.d/root/. "$root"
  install "$(command -v kubelet)" "$root/usr/local/bin/"
  strip -o "$root/usr/local/bin/drover" "$DROVER"
  put /etc/kubernetes/kubelet.conf <"$SCRATCH/kubelet.conf"
  put /etc/systemd/system/drover-agent.service <deploy/drover-agent.service
  put /etc/default/drover-agent <<<"DROVER_AGENT_ARGS=--health-deadline 120"
  put /etc/hostname <<<lab
  put /etc/resolv.conf </dev/null
  systemctl --quiet --root "$root" enable kubelet.service shared-kernel.service
  systemctl --quiet --root "$root" mask apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service

  install -D "$root/bin/busybox" "$SCRATCH/idle/bin/busybox"
  image idle "$SCRATCH/idle" '["busybox", "sh", "-c", "trap exit TERM; busybox sleep 1d & wait"]'
  install -D "$root/usr/local/bin/drover" "$SCRATCH/drover/bin/drover"
  ldd "$DROVER" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory "$SCRATCH/drover"
  image drover "$SCRATCH/drover" '[]'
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
  done
}

say "a control plane and a node start"
start_control_plane
build_node
start_controllers
power_node &>"$SCRATCH/node.log" &
for name in idle drover; do eventually on_node ctr --namespace k8s.io images import "/images/$name.tar"; done
eventually kubectl wait node/lab --for condition=Ready --timeout 0
