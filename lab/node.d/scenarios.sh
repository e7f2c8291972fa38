# shellcheck shell=bash disable=SC2034,SC2154 # container.sh sets the variables, and reads `pool`.
# What an administrator does with a node, in order. Each scenario starts where the last one ended.

pool=worker

pool_status() { kubectl get mcp/worker -o 'jsonpath={.status.conditions[?(@.status=="True")].message}'; }
running_pod() { kubectl get pods --field-selector status.phase=Running -o name; }
state() { jq -r "$1" "$root/var/lib/drover/state.json"; }

# Its fields come from standard input.
disruption_policy() {
  kubectl apply --server-side -f - >/dev/null <<EOF
apiVersion: operator.openshift.io/v1
kind: MachineConfiguration
metadata: {name: cluster}
spec:
  nodeDisruptionPolicy:
$(cat)
EOF
}

greeting() {
  apply greeting "$(ignition "
    storage: {files: [{path: /etc/greeting, contents: {source: 'data:,$1'}}, {path: /etc/test, mode: 420, contents: {source: 'data:,a'}}]},
    passwd: {users: [{name: root, passwordHash: '\$6\$lab\$hash', sshAuthorizedKeys: ['$(<"$root/root/key.pub")']}]},
    systemd: {units: [{name: greeter.service, enabled: true, contents:
      \"[Service]\\nExecStart=sh -c 'cp /etc/greeting /run/greeted; exec sleep 1d'\\n[Install]\\nWantedBy=multi-user.target\"}]}")"
}

# A cluster of one node is not drained, so this one has a second, which is only an object.
kubectl create -f - >/dev/null <<EOF
apiVersion: v1
kind: Node
metadata: {name: mock, labels: {node-role.kubernetes.io/control-plane: ""}}
spec: {taints: [{key: mock, effect: NoSchedule}]}
status: {conditions: [{type: Ready, status: "True"}]}
EOF
kubectl apply -f deploy/agent-rights.yaml >/dev/null
kubectl create deployment work --image registry.example/idle:0 >/dev/null
on_node ssh-keygen -q -t ed25519 -N "" -f /root/key
eventually has pod/work running_pod

say "enrolling a node writes, drains and reboots nothing"
boot=$(boot_id) pod=$(running_pod) before=$(files)
on_node systemctl start drover-agent
eventually is_settled
diff <(echo "$before") <(files) || fail "files have changed"
check has "is not the root of the running system" on_node sh -c 'drover agent --node lab --root /tmp --manage-host 2>&1'

say "what the host cannot do is refused before any drain"
retarget apply beyond "{kernelArguments: [nosmt]}"
eventually has "\`kernelArguments\` needs update-grub" pool_status
retarget apply beyond "$(ignition "passwd: {users: [{name: core, sshAuthorizedKeys: [key]}]}")"
eventually has "the host has no user \`core\`" pool_status
retarget kubectl delete machineconfig/beyond
eventually is_settled
check is "$boot" boot_id
check is "$pod" running_pod

say "a config drains real pods, reboots, and starts a real unit; it is kept though the API server is away"
on_node systemctl --quiet enable drover-agent
retarget greeting hello
eventually is Rebooting annotation state
ip route add blackhole "$address"
check is true cordon
check is "" running_pod
eventually is "$(pool_target) null" state '"\(.installed.name) \(.installed.progress.trial)"'
ip route delete blackhole "$address"
eventually is_settled
eventually has pod/work running_pod
check is_not "$boot" boot_id
check is hello on_node cat /run/greeted
check grep "^root:.6.lab.hash:" "$root/etc/shadow"
check on_node ssh -q -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=no 127.0.0.1 true

say "a policy may restart the agent's own unit"
disruption_policy <<EOF
    units: [{name: drover-agent.service, actions: [{type: Restart, restart: {serviceName: drover-agent.service}}]}]
EOF
boot=$(boot_id)
retarget apply niceness "$(ignition 'systemd: {units: [{name: drover-agent.service, dropins:
  [{name: nice.conf, contents: "[Service]\nNice=1"}]}]}')"
eventually is_settled
check has " 1" on_node sh -c "cut -d ' ' -f 18,19 /proc/\$(systemctl show --value --property MainPID drover-agent)/stat"
check is "$boot" boot_id

say "as a DaemonSet, the agent restarts the unit for a change that the policy covers, with no reboot"
on_node systemctl --quiet disable --now drover-agent
# The cluster has no proxy for Services.
sed -e 's/--manage-host/&, --health-deadline, "30"/' \
  -e "s/^\( *\)env:/&\n\1- {name: KUBERNETES_SERVICE_HOST, value: $server}\n\1- {name: KUBERNETES_SERVICE_PORT, value: '6443'}/" \
  deploy/agent-daemonset.yaml | kubectl apply -f - >/dev/null
disruption_policy <<EOF
    files: [{path: /etc/greeting, actions: [{type: Restart, restart: {serviceName: greeter.service}}]}]
    units: [{name: greeter.service, actions: [{type: Restart, restart: {serviceName: greeter.service}}]}]
EOF
boot=$(boot_id) pod=$(running_pod)
retarget greeting again
eventually is_settled
check is again on_node cat /run/greeted
check is "$boot" boot_id
check is "$pod" running_pod
check has 'mcd_state{state="Done"} 1' on_node busybox wget -qO- http://127.0.0.1:8797/metrics

say "a restart that fails is rolled back at once, with no reboot"
retarget apply refusing "$(ignition 'systemd: {units: [{name: greeter.service, dropins:
  [{name: refuse.conf, contents: "[Service]\nExecStartPre=false"}]}]}')"
eventually has "cannot restart greeter.service" pool_status
check on_node systemctl is-active greeter
retarget kubectl delete machineconfig/refusing
eventually is_settled

say "a sticky bit is named, and the drift mode repairs it"
on_node chmod 1644 /etc/test
eventually has "/etc/test: mode is 1644 (rw-r--r-T), expected 0644 (rw-r--r--): the sticky bit is set" pool_status
kubectl annotate mcp/worker drover.dev/drift=repair >/dev/null
eventually is_settled
check is 644 on_node stat --format %a /etc/test
check is "$boot" boot_id

say "a config that breaks the kubelet is rolled back, with no agent running"
good=$(pool_target)
retarget apply broken "$(ignition 'systemd: {units: [{name: kubelet.service, dropins:
  [{name: broken.conf, contents: "[Service]\nExecStart=\nExecStart=/usr/local/bin/kubelet --no-such-flag"}]}]}')"
eventually has "rolled back from $(pool_target) to $good: the host was not healthy after 30 s" pool_status
annotation reason
check has "rolling back" on_node journalctl --unit drover-guard
check test ! -e "$root/etc/systemd/system/kubelet.service.d"
eventually has pod/work running_pod

say "deleting it frees the node, with no further reboot"
boot=$(boot_id)
retarget kubectl delete machineconfig/broken
eventually is_settled
check is "$boot" boot_id
