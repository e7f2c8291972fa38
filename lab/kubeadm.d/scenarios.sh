# shellcheck shell=bash disable=SC2034,SC2154 # container.sh and cluster.sh set the variables, and read `pool`.
# An installation's life on a cluster that it has never seen. Each scenario starts where the last one ended.

pool=master

ours() { kubectl --namespace drover-system "$@"; }
replicas() { ours get pods -o "jsonpath={.items[*].$1}"; }
is_ready() { kubectl wait pods --all --all-namespaces --for condition=Ready --timeout 0; }
has_pods() { (($(kubectl get pods --all-namespaces -o name | wc -l) == $1)) && is_ready; }

# The node keeps the taint that kubeadm gave it.
workload() {
  kubectl create deployment "$1" --image registry.example/idle:0 --dry-run=client -o json |
    jq '.spec.template.spec.tolerations = [{key: "node-role.kubernetes.io/control-plane"}]' | kubectl create -f - >/dev/null
}

# All that was there before drover.
surroundings() {
  boot_id
  kubectl get node/lab -o json | jq '.spec, .metadata.labels'
  kubectl get pods --all-namespaces --selector 'app notin (drover-agent, drover-controller)' -o json |
    jq --compact-output '.items[] | [.metadata.name, .metadata.uid, (.status.containerStatuses[] | .containerID, .restartCount)]'
  on_node systemctl show --property InvocationID containerd kubelet
  files
}

is_undisturbed() { diff <(echo "$before") <(surroundings) >&2; }

# scrape ADDRESS TOKEN: ends with the answer's status. The certificate is self-signed.
scrape() { beside_node curl --silent --insecure --write-out '%{http_code}' --oauth2-bearer "$2" "https://$1:8443/metrics"; }

has_one_leader() {
  local each
  for each in $(replicas status.podIP); do scrape "$each" "$token"; done | grep '^leader_election_master_status' |
    cut -d ' ' -f 2 | sort | xargs | grep --line-regexp '0 1'
}

# Only the scrapes that were meant to fail have drawn a warning.
has_quiet_logs() {
  ours logs --selector app=drover-controller --tail -1 |
    jq --slurp --exit-status 'length > 0 and all(.level == "info" or (.message | startswith("metrics: refused")))'
}

is_refused() {
  local answer
  ! answer=$(kubectl create --dry-run=server -f - 2>&1 <<EOF
{apiVersion: $prefix/v1, kind: MachineConfig, metadata: {name: bad}, spec: $(ignition 'storage: {files: [{path: relative}]}')}
EOF
  ) && [[ $answer == *'admission webhook "check.drover.dev" denied the request'*relative* ]]
}

# With the control plane's three and kube-proxy, that makes five pods. drover adds three.
workload work
eventually has_pods 5
eventually has "$(kubectl get service/kubernetes -o 'jsonpath={.spec.clusterIP}')" on_node iptables-save

say "the kubelet pulls the image, and installing disturbs nothing"
before=$(surroundings)
check "$DROVER" install --image "$image"
eventually has_pods 8
eventually is_settled
check is_undisturbed
pulled=${image%:*}@$(<"$SCRATCH/digest")
check is "$pulled $pulled" replicas 'status.containerStatuses[0].imageID'

say "one of two replicas leads, and metrics need a token with the right"
kubectl create serviceaccount scraper >/dev/null
kubectl create clusterrolebinding scraper --clusterrole drover-metrics-reader --serviceaccount default:scraper >/dev/null
token=$(kubectl create token scraper)
eventually has_one_leader
read -r replica _ <<<"$(replicas status.podIP)"
check has 401 scrape "$replica" unknown
check has 403 scrape "$replica" "$(kubectl create token default)"

say "the webhook refuses a bad config through its Service"
eventually is_refused

say "the image's git syncs a repository under a read-only root, and its ssh and authorities are there"
git init --quiet --initial-branch main "$SCRATCH/fleet"
echo '{apiVersion: v1, kind: ConfigMap, metadata: {name: synced}}' >"$SCRATCH/fleet/map.yaml"
git -C "$SCRATCH/fleet" add --all
git -C "$SCRATCH/fleet" -c user.name=lab -c user.email=lab@example commit --quiet --no-gpg-sign --message lab
git -C "$SCRATCH/fleet" update-server-info
"$base/bin/busybox" httpd -f -p "$server:80" -h "$SCRATCH/fleet" &
kubectl create -f - >/dev/null <<EOF
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: fleet, namespace: openshift-gitops, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: "http://$server/.git", targetRevision: main, path: .}
  destination: {server: "https://kubernetes.default.svc", namespace: default}
  syncPolicy: {automated: {}}
EOF
eventually kubectl get configmap/synced
check ours exec deployment/drover-controller -- \
  sh -ec 'ssh -TG host.example | grep -q "^user drover"; test -s /etc/ssl/certs/ca-certificates.crt; test ! -w /'
check is "0 0" replicas 'status.containerStatuses[0].restartCount'
check has_quiet_logs

say "a config reboots the node that the controller runs on, and the controller comes back and finishes"
boot=$(boot_id) pods=$(replicas metadata.uid)
retarget apply greeting "$(ignition "storage: {files: [{path: /etc/greeting, contents: {source: 'data:,hello'}}]}")"
config=$(pool_target)
eventually is_not "$boot" boot_id
eventually is "$config" kubectl get mcp/master -o 'jsonpath={.status.configuration.name}'
eventually is_settled
boot=$(boot_id)
eventually is "$boot" kubectl get node/lab -o 'jsonpath={.status.nodeInfo.bootID}'
check is hello on_node cat /etc/greeting
check is 2 on_node sh -c 'journalctl --quiet --list-boots | wc -l'
eventually has_pods 8
eventually has_one_leader
check is "$pods" replicas metadata.uid
check is "1 1" replicas 'status.containerStatuses[0].restartCount'
eventually is_refused

say "uninstalling disturbs nothing, and leaves a cluster that works"
before=$(surroundings)
check "$DROVER" uninstall
eventually has_pods 5
check is_undisturbed
check kubectl get configmap/synced
check kubectl delete --timeout 60s --namespace openshift-gitops application/fleet
check kubectl delete --timeout 60s mcp/master
workload later
eventually has_pods 6
