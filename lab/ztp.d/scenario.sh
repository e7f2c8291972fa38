# shellcheck shell=bash disable=SC2154 # rack.sh sets the variables.
# From a commit to a managed cluster, and then to another hub.

# shellcheck disable=SC2034 # `fill` reads the key.
repository=$SCRATCH/fleet public_key=$(<"$SCRATCH/key.pub")
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_NAME=lab GIT_{AUTHOR,COMMITTER}_EMAIL=lab@example.com

spoke() { kubectl --kubeconfig "$SCRATCH/edge.kubeconfig" "$@"; }
on_node() { "$SCRATCH/ssh" "$@"; }
check() { "$@" >/dev/null || fail "$*"; }
commit() { git -C "$repository" add --all && git -C "$repository" commit --quiet --message "$1"; }
field() { kubectl get "${@:2}" --output "jsonpath={$1}"; }

# is VALUE COMMAND...
is() { [[ $("${@:2}") == "$1" ]]; }

start_hub() {
  "$DROVER" up --live --state "$SCRATCH/state" --install-server 0.0.0.0:8443 --install-server-url "https://$hub:8443" \
    &>>"$SCRATCH/up.log" &
  up=$!
  eventually kubectl get appproject/default --namespace openshift-gitops
  kubectl create --filename "$repository/applications.yaml" >/dev/null
  eventually kubectl get clusterimageset/lab
  eventually kubectl get policy/common-config --namespace ztp-common
}

# They never go in git.
give_secrets() {
  kubectl create namespace edge --dry-run=client --output yaml | kubectl apply --server-side --filename -
  kubectl create secret generic bmc --namespace edge --from-literal username=lab --from-literal password=lab
  kubectl create secret generic pull --namespace edge --type kubernetes.io/dockerconfigjson \
    --from-literal '.dockerconfigjson={"auths": {"registry.example": {"auth": "bGFiOmxhYg=="}}}'
} >/dev/null

# Prints each new state of the install, until it has ended.
follow_install() {
  local last='' now end=0
  until is true field .spec.installed --namespace edge clusterdeployment/edge 2>/dev/null; do
    now=$(kubectl get --namespace edge agentclusterinstalls,agents --output json |
      jq --raw-output '[.items[].status | .progress.currentStage // .debugInfo.stateInfo // empty] | join(" / ")') || now=$last
    if [[ $now != "$last" || $end == 0 ]]; then
      last=$now end=$((SECONDS + ${TEST_PATIENCE:-1800}))
      [[ -z $now ]] || say "  $now"
    fi
    ((SECONDS < end)) || fail "the install stands still"
    ! is True field '.status.conditions[?(@.type=="Failed")].status' --namespace edge agentclusterinstall/edge 2>/dev/null ||
      fail "the install has failed"
    sleep 10
  done
}

until_managed() {
  local condition
  for condition in ManagedClusterJoined ManagedClusterConditionAvailable; do
    eventually kubectl wait managedcluster/edge --for "condition=$condition" --timeout 0
  done
  eventually is edge=Compliant field '.status.status[0].clustername}={.status.compliant' --namespace ztp-common policy/common-config
  eventually spoke wait node/edge.example --for condition=Ready --timeout 0
}

boots() { grep --text --only-matching 'booted with .* \.' "$rack/console.log"; }
link_has() { on_node ip -details -json address show "$1" | jq --raw-output ".[0] | $2"; }
boot_id() { on_node cat /proc/sys/kernel/random/boot_id; }
bmc_changes() { grep --count --extended-regexp '(POST|PATCH|DELETE) /redfish' "$SCRATCH/sushy.log"; }

say "a hub follows a repository that lists no site"
(cd lab/ztp.d/fleet && find . -type f) | while read -r file; do
  fill "lab/ztp.d/fleet/$file" | install -D --mode 644 /dev/stdin "$repository/$file"
done
mv "$repository/sites/edge.yaml" "$SCRATCH/"
git init --quiet "$repository"
commit "Start the fleet"
start_hub
give_secrets

say "a SiteConfig is committed"
committed=$SECONDS
mv "$SCRATCH/edge.yaml" "$repository/sites/"
printf '%s\n' generators: '  - edge.yaml' >>"$repository/sites/kustomization.yaml"
commit "Add edge"
follow_install
field .data.kubeconfig --namespace edge secret/edge-admin-kubeconfig | base64 --decode >"$SCRATCH/edge.kubeconfig"
until_managed
eventually kubectl wait --namespace ztp-install clustergroupupgrade/edge --for condition=Succeeded --timeout 0
eventually kubectl get managedcluster/edge --output 'jsonpath={.metadata.labels.ztp-done}' --allow-missing-template-keys=false
check is git spoke get configmap/setting --namespace default --output 'jsonpath={.data.from}'
say "the cluster is Ready, Joined, Available and Compliant, $((SECONDS - committed)) s after the commit"

say "its pods run, and its agent has taken over the MachineConfig with no reboot"
eventually spoke wait pods --all --all-namespaces --for condition=Ready --timeout 0
eventually is 1 spoke get mcp/master --output 'jsonpath={.status.updatedMachineCount}'
[[ $(boots) == 'booted with hello from git and '*' quiet tsc=reliable highres=off preempt=none mitigations=off .' && $(boots | wc -l) == 1 ]] ||
  fail "expected one boot, with the file and the argument, in: $(boots)"

say "the host is as the site asks, and keeps nothing of the hub's"
check is "$address" spoke get node/edge.example --output 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}'
check is 'active-backup 140' link_has bond0 '.linkinfo.info_data | "\(.mode) \(.miimon)"'
check is 'bond0 100 2001:db8::10' link_has bond0.100 '"\(.link) \(.linkinfo.info_data.id) \(.addr_info[0].local)"'
check is 0 stat --format %b "$rack/other.raw"
read -r offset bytes < <(jq --raw-output '.disk.configArea | "\(.offset) \(.bytes)"' "$HOST_IMAGE/release.json")
check cmp --bytes "$bytes" --ignore-initial "$offset:0" "$rack/root.raw" /dev/zero
check on_node sudo test ! -e /etc/drover/host.json
check test "$(on_node findmnt --bytes --noheadings --output SIZE /)" -gt $((11 << 30))
check is "$([[ $FIRMWARE == UEFI ]] && echo /sys/firmware/efi)" on_node find /sys/firmware -maxdepth 1 -name efi
check is false jq .Inserted <(curl --silent "http://$bmc/redfish/v1/Systems/$system/VirtualMedia/Cd")

say "the hub is wiped, and a new one adopts the cluster"
first_boot=$(boot_id) changes=$(bmc_changes)
kill $up
wait $up || true
rm -r "$SCRATCH/state"
sed --in-place '/^generators:/,$d' "$repository/sites/kustomization.yaml"
commit "Hold edge back from the new hub"
start_hub
# With these it could reach the BMC, so only the adoption keeps it away.
give_secrets
check "$DROVER" adopt edge --cluster-kubeconfig "$SCRATCH/edge.kubeconfig" --repo "$repository"
commit "Adopt edge"
until_managed
eventually kubectl wait --namespace edge baremetalhost/edge.example --for jsonpath='{.status.operationalStatus}=detached' --timeout 0
check is "$first_boot" boot_id
check is "$changes" bmc_changes
say "its boot ID is still $first_boot"
