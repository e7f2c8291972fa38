# shellcheck shell=sh
ln -sf /dev/null /dev/kmsg
for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
  mount -o remount,bind,rw /sys/fs/cgroup/$controller
done

# The kubelet insists on these values. It is shown read-only copies, and the real ones stay as they are.
mkdir -p /run/sysctl-view
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  copy=/run/sysctl-view/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$copy"
  mount --bind -o ro "$copy" "/proc/sys/${setting%=*}"
done

# These belong to the node's own network namespace.
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
