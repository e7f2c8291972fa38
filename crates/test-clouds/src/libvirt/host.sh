#!/bin/sh
# host.sh DIRECTORY: the first process of new network, mount and process namespaces. It runs libvirtd as `nobody`, with
# its socket in DIRECTORY/run/libvirt. When its input ends so does it, and the kernel then ends all the rest.
set -eu
[ $$ = 1 ] || { echo "host.sh runs only in namespaces of its own" >&2; exit 1; }
cd "${1:?}"
qemu=$(realpath "$(command -v qemu-system-x86_64)")

# Until /run is covered, mount would keep its records in the machine's own.
for directory in /run /var/lib /dev/net; do mount --no-mtab -t tmpfs tmpfs $directory; done
# libvirt sets no sysctl that it cannot see.
mount -t tmpfs -o ro tmpfs /proc/sys/net
mknod -m 666 /dev/net/tun c 10 200
# The guests are emulated on every machine alike.
install -m 0 /dev/null /run/no-kvm
[ ! -e /dev/kvm ] || mount --bind /run/no-kvm /dev/kvm
ip link set lo up

# Short paths, which fit in a socket's address and which that user can reach.
mkdir -p /run/home /run/qemu/usr /run/etc/qemu /var/lib/libvirt/dnsmasq
mkdir -p .config/libvirt pool run/libvirt/dnsmasq/lib
mount --bind . /run/home
mount --bind "${qemu%/bin/*}" /run/qemu/usr
# The helper that records leases knows only the system's place for them.
mount --bind run/libvirt/dnsmasq/lib /var/lib/libvirt/dnsmasq

# Nothing leaves this namespace, so it needs no firewall.
mkdir /run/sbin
cp /usr/sbin/libvirtd /usr/sbin/dnsmasq /run/sbin/
for program in iptables ip6tables ebtables; do ln -s /bin/true /run/sbin/$program; done
mount --bind /run/sbin /usr/sbin

# qemu's helper is meant to be setuid. This copy exists only in these namespaces.
install -m 4755 /run/qemu/usr/lib/qemu/qemu-bridge-helper /run/qemu/bridge-helper
echo "allow all" >/run/etc/qemu/bridge.conf
mount -t overlay -o lowerdir=/run/etc:/etc overlay /etc
cat >.config/libvirt/qemu.conf <<END
stdio_handler = "file"
security_driver = "none"
bridge_helper = "/run/qemu/bridge-helper"
END
chown -hR nobody:nogroup .

# These let it make a bridge and serve DHCP.
network=+net_admin,+net_raw,+net_bind_service
setpriv --reuid nobody --regid nogroup --clear-groups --inh-caps $network --ambient-caps $network \
  env -i -C /run/home HOME=/run/home XDG_RUNTIME_DIR=/run/home/run PATH=/run/qemu/usr/bin:/usr/sbin:/usr/bin \
  libvirtd &
# While the shell waits for a program, it also reaps the orphans that qemu leaves.
cat >/dev/null
exit
