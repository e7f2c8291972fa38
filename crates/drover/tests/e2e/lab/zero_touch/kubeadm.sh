#!/bin/sh
# A stand-in for kubeadm: the real one, without the phases that need containers, a real kubelet or a second etcd.
set -eu
server=$(dirname "$0")/..
echo "$1" >>"$server/kubeadm.calls"
case $1 in
init) skipped=addon ;;
join) skipped=check-etcd,etcd-join,kubelet-wait-bootstrap,control-plane-join/etcd ;;
esac
# It ends with its host, as it would at a cut of power.
setpriv --pdeathsig KILL "$server/bin/real-kubeadm" "$@" --skip-phases "preflight,wait-control-plane,$skipped"
if rm "$server/kubeadm.fails" 2>/dev/null; then
  echo "error: an injected failure, with the token abcdef.0123456789abcdef" >&2
  exit 1
fi
