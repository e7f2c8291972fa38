# shellcheck shell=bash disable=SC2154 # container.sh sets the variables.
# Starts a control plane and one node, inside the namespaces that lab/node has made.

pki=$SCRATCH/pki
export KUBECONFIG=$SCRATCH/super-admin.conf

diagnose() { kubectl get pods --all-namespaces --request-timeout 5s; }

start_control_plane() {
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
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address="$server" --advertise-address="$server" \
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
  make_root
  strip -o "$root/usr/local/bin/drover" "$DROVER"
  put /etc/kubernetes/kubelet.conf <"$SCRATCH/kubelet.conf"
  put /etc/systemd/system/drover-agent.service <deploy/drover-agent.service
  put /etc/default/drover-agent <<<"DROVER_AGENT_ARGS=--health-deadline 120"

  install -D "$root/usr/local/bin/drover" "$SCRATCH/drover/bin/drover"
  ldd "$DROVER" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory "$SCRATCH/drover"
  image drover:0 "$SCRATCH/drover" '[]'
}

say "a control plane and a node start"
start_control_plane
build_node
start_controllers
start_node
eventually kubectl wait node/lab --for condition=Ready --timeout 0
