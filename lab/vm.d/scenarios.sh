# shellcheck shell=bash disable=SC2154 # machine.sh sets the variables.
# What only a VM can show. Each argument names a scenario.

target() { kubectl get mcp/worker -o 'jsonpath={.spec.configuration.name}'; }
has_left() { [[ $(target) != "$1" ]]; }
annotation() { kubectl get "node/$node" -o "jsonpath={.metadata.annotations.machineconfiguration\.openshift\.io/$1}"; }
runs() { [[ $(annotation state) == "$1" && $(annotation currentConfig) == "$2" ]]; }

# configure NAME SPEC: waits until the pool has a new target.
configure() {
  local before
  before=$(target)
  jq -n --arg name "$1" "{apiVersion: \"machineconfiguration.openshift.io/v1\", kind: \"MachineConfig\", spec: $2,
    metadata: {\$name, labels: {\"machineconfiguration.openshift.io/role\": \"worker\"}}}" | kubectl apply -f - >/dev/null
  eventually has_left "$before"
}

# has_booted COUNT PATTERN: so many times, and the last time like this.
has_booted() {
  local boots
  boots=$(grep --text --only-matching 'booted [a-z0-9]* with .* \.' "$console")
  [[ $(wc -l <<<"$boots") == "$1" && $(tail -n 1 <<<"$boots") =~ $2 ]] || fail "expected boot $1 to match $2, in: $boots"
}

grub_scenario() {
  say "Ignition fetches a first boot from the config server, and the agent has nothing to reboot for"
  configure first '{config: {ignition: {version: "3.2.0"},
    storage: {files: [{path: "/etc/greeting", contents: {source: "data:,hello%20from%20the%20pool%0A"}}]},
    systemd: {units: [{name: "greet.service", enabled: true, contents:
      "[Service]\nExecStart=/bin/cat /etc/greeting\nStandardOutput=journal+console\n[Install]\nWantedBy=multi-user.target\n"}]}}}'
  kubectl get secret worker-user-data --namespace openshift-machine-api -o 'jsonpath={.data.userData}' |
    base64 --decode >"$SCRATCH/worker.ign"
  make_root grub
  put /etc/fstab <<<'LABEL=root / ext4 defaults 0 0'
  put /etc/default/grub <<<$'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="rw console=ttyS0 quiet"'
  # update-grub fills it.
  put /boot/grub/grub.cfg </dev/null
  make_disk "$root"
  start grub -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -fw_cfg "name=opt/com.coreos/config,file=$SCRATCH/worker.ign" \
    -append 'root=LABEL=root rw console=ttyS0 quiet ignition.firstboot ignition.platform.id=qemu rd.neednet=1 ip=dhcp'
  eventually runs Done "$(target)"
  grep --quiet 'hello from the pool' "$console" || fail "the config's unit has not run"
  has_booted 1 ignition.firstboot

  say "kernel arguments reach /proc/cmdline, in order and with repeats"
  configure arguments '{kernelArguments: ["lab=2", "pages=8", "lab=1", "pages=8"]}'
  eventually runs Done "$(target)"
  has_booted 2 'quiet lab=2 pages=8 lab=1 pages=8 \.'
  stop
}

ostree_scenario() {
  local system=$SCRATCH/system kernel good
  local -x OSTREE_SYSROOT_DEBUG=mutable-deployments
  commit() {
    put /usr/lib/version <<<"$1"
    ostree commit --repo="$system/ostree/repo" --fsync=false --branch="$1" "$root" >/dev/null
  }
  say "a host that boots from ostree joins the pool"
  make_root ostree
  mkdir "$system"
  ostree admin init-fs "$system" && ostree admin --sysroot="$system" os-init lab >/dev/null
  ostree config --repo="$system/ostree/repo" set sysroot.bootloader syslinux
  ostree config --repo="$system/ostree/repo" set core.fsync false
  kernel=$(echo "$root"/usr/lib/modules/*)
  mv "$root"/boot/vmlinuz-* "$kernel/vmlinuz" && mv "$root"/boot/initrd.img-* "$kernel/initramfs.img"
  mv "$root/usr/local" "$system/ostree/deploy/lab/var/usrlocal" && ln -s ../var/usrlocal "$root/usr/local"
  mv "$root/boot/grub" "$system/boot/"
  # With a policy in the tree, deploying needs bubblewrap.
  rm -rf "${root:?}"/{etc/selinux,boot/*,dev/*,var/*,vmlinuz*,initrd.img*}
  mv "$root/etc" "$root/usr/etc" && mkdir "$root/sysroot" && ln -s sysroot/ostree "$root/ostree"
  commit v1 && commit v2
  rm "$root/usr/lib/stand-in/healthz" && commit broken
  mkdir "$system"/boot/{syslinux,loader.0} && ln -s loader.0 "$system/boot/loader" && touch "$system/boot/loader/syslinux.cfg"
  ln -s ../loader/syslinux.cfg "$system/boot/syslinux/"
  ostree admin --sysroot="$system" deploy --os=lab --karg={root=LABEL=root,rw,console=ttyS0,quiet} v1 >/dev/null
  printf '%s\n' 'syslinux_source -s /boot/syslinux/syslinux.cfg' boot >"$system/boot/grub/grub.cfg"
  make_disk "$system"
  start ostree
  eventually runs Done "$(target)"
  has_booted 1 'booted v1'

  say "osImageURL and a kernel argument bring another deployment"
  configure image '{osImageURL: "v2", kernelArguments: ["lab=good"]}'
  good=$(target)
  eventually runs Done "$good"
  has_booted 2 'booted v2 .*lab=good'

  say "an image with an unhealthy kubelet is rolled back, with its kernel argument"
  configure image '{osImageURL: "broken", kernelArguments: ["lab=bad"]}'
  eventually runs Degraded "$good"
  [[ $(annotation reason) == 'rolled back'* ]] || fail "the node is degraded for another reason"
  has_booted 4 'booted v2 .*lab=good'
  [[ $(grep --text --count 'booted .*lab=bad' "$console") == 1 ]] || fail "the bad argument has outlived its image"
  stop
}

for scenario; do
  "${scenario}_scenario"
  before=$(target)
  kubectl delete machineconfigs --selector machineconfiguration.openshift.io/role=worker >/dev/null
  eventually has_left "$before"
done
