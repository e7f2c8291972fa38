# shellcheck shell=bash
# Runs the Deployment's command as a kubelet would: in the image, as its user, with a read-only root and only the
# service account's token. lab/release gives it namespaces of its own, which end with it.

root=$SCRATCH/root account=$SCRATCH/root/run/secrets/kubernetes.io/serviceaccount
export KUBECONFIG=$SCRATCH/state/kubeconfig
kubectl() { DROVER_STATE=$SCRATCH/state "$DROVER" kubectl "$@"; }

eventually() {
  local end=$((SECONDS + ${TEST_PATIENCE:-300}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "gave up waiting for: $*"; tail -n 20 "$SCRATCH"/*.log; exit 1; } >&2
    sleep 1
  done
}

in_pod() {
  chroot --userspec "$IMAGE_USER" "$root" env --ignore-environment PATH=/usr/local/bin:/usr/bin HOME=/var/cache/drover \
    POD_NAME=lab POD_NAMESPACE=drover-system KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT="${server##*:}" "$@"
}

ip link set lo up
"$DROVER" up --state "$SCRATCH/state" &>"$SCRATCH/up.log" &
eventually grep "What to try next" "$SCRATCH/up.log"
"$DROVER" install --image registry.example/drover:0 &>"$SCRATCH/install.log"

server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
mkdir -p "$account"
kubectl config view --raw -o 'jsonpath={.clusters[0].cluster.certificate-authority-data}' | base64 --decode >"$account/ca.crt"
kubectl -n drover-system create token drover-controller >"$account/token"
printf drover-system >"$account/namespace"
install -D /dev/null "$root/dev/null"
mount --bind -o ro "$root" "$root"
mount --bind /dev/null "$root/dev/null"
mount -t proc -o ro proc "$root/proc"
for volume in tmp var/cache/drover; do mount -t tmpfs tmpfs "$root/$volume"; done

mapfile -t words < <(kubectl -n drover-system get deploy/drover-controller -o json |
  jq --raw-output '.spec.template.spec.containers[0] | .command[], .args[]')
in_pod "${words[@]}" &>"$SCRATCH/controller.log" &
eventually grep "running nodes, machines, gitops" "$SCRATCH/controller.log"
for probe in healthz readyz; do eventually curl --fail --noproxy '*' "http://127.0.0.1:8081/$probe"; done
eventually kubectl -n drover-system get lease/drover secret/drover-webhook
in_pod sh -ec 'git init --quiet ~/clone; ssh -TG host.example | grep -q "^user drover"; test -s /etc/ssl/certs/ca-certificates.crt'
if grep -i warn "$SCRATCH/controller.log"; then exit 1; fi
