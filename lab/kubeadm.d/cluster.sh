# shellcheck shell=bash disable=SC2154 # container.sh sets the variables.
# Runs `kubeadm init` on one node, and pushes the release's image to a registry on that node's loopback.

image=127.0.0.1:5000/drover:lab
export KUBECONFIG=$root/etc/kubernetes/admin.conf

diagnose() {
  kubectl get pods,mcp --all-namespaces --request-timeout 5s
  kubectl get events --all-namespaces --request-timeout 5s --field-selector type=Warning
  tail -n 20 "$root"/var/log/pods/*_{drover,kube-proxy}*/*/*.log
}

beside_node() { ip netns exec node "$@"; }

# Each has its program, and the node's iptables with what that loads.
make_images() {
  local tree=$SCRATCH/component name
  mkdir "$tree"
  # shellcheck disable=SC2016 # The inner shell expands them.
  chroot "$root" sh -ec 'set -- /usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*
    cd /; ldd "$@" | grep -o "/[^ :]*" | cut -c2- | sort -u | tar --create --dereference --files-from -' | tar --extract --directory "$tree"
  for name in iptables{,-save,-restore}; do ln -s xtables-nft-multi "$tree/usr/sbin/$name"; done
  for name in kube-{apiserver,controller-manager,proxy,scheduler}; do
    install -D --target-directory "$tree/usr/local/bin" "$(command -v "$name")"
    image "$name:v1.34.3" "$tree" '[]'
    rm "$tree/usr/local/bin/$name"
  done
}

build_node() {
  # Unpacking and deleting its images would take a disk far longer.
  mount --mkdir -t tmpfs tmpfs "$root"
  make_root
  cp --recursive lab/kubeadm.d/root/. "$root"
  install "$(command -v kubeadm)" "$root/usr/local/bin/"
  cat lab/kubeadm.d/kubeadm.yaml "$root/etc/kubernetes/kubelet.yaml" | put /root/kubeadm.yaml
  rm "$root/etc/kubernetes/kubelet.yaml"
  put /etc/hosts <<<"127.0.0.1 localhost"$'\n'"$address lab"
  make_images
  # Without these, nothing on the node could dial a Service, and no pod would hear from the neighbour.
  ip -n node route add default via "$server"
  ip route add 198.51.100.0/24 via "$address"
}

push_image() {
  cat >"$SCRATCH/registry.yaml" <<EOF
{version: 0.1, log: {level: warn}, http: {addr: "${image%/*}"}, storage: {filesystem: {rootdirectory: "$SCRATCH/registry"}}}
EOF
  beside_node "$target/lab/bin/docker-registry" serve "$SCRATCH/registry.yaml" &>"$SCRATCH/registry.log" &
  eventually beside_node curl --fail "http://${image%/*}/v2/"
  check beside_node skopeo copy --quiet --dest-tls-verify=false --digestfile "$SCRATCH/digest" \
    "oci-archive:$(echo "$SCRATCH"/dist/*.oci.tar)" "docker://$image"
}

say "kubeadm makes a cluster of one node"
etcd --data-dir /run/etcd --{listen,advertise}-client-urls="http://$server:2379" &>"$SCRATCH/etcd.log" &
build_node
start_node
push_image
on_node kubeadm init --config /root/kubeadm.yaml &>"$SCRATCH/kubeadm.log" || fail "kubeadm init"
