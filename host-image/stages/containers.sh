# shellcheck shell=bash disable=SC2154 # build sets the variables.
# Kubernetes' programs, and container images made of them, unpacked in containerd's store.

# No registry can have this name, so nothing else is ever pulled in their place.
repository=host-image.invalid/kubernetes
user=0
host_programs=(kubeadm kubectl kubelet)
cluster_programs=(etcd kube-apiserver kube-controller-manager kube-proxy kube-scheduler)

make_programs() {
  hash micromamba || refuse "install micromamba, or give --programs"
  micromamba create --quiet --yes --prefix "$work/conda" --override-channels --channel conda-forge --no-deps \
    kubernetes-{client,node,server}=1.34.3 coredns=1.8.4 >&2
  mkdir "$1/bin"
  cp "$work"/conda/bin/{coredns,kubeadm,kubectl,kubelet,kube-{apiserver,controller-manager,proxy,scheduler}} "$1/bin/"
  # The etcd of conda-forge and of bookworm lack the health checks that kubeadm uses.
  mmdebstrap --quiet --variant=extract --include=etcd-server trixie "$work/trixie"
  cp "$work/trixie/usr/bin/etcd" "$1/bin/"
}

is_older() { [[ $1 != "$2" ]] && printf '%s\n' "$1" "$2" | sort --version-sort --check=quiet; }

# Sets the versions. That of CoreDNS is empty if there is none.
check_programs() {
  local name
  for name in "${host_programs[@]}" "${cluster_programs[@]}"; do
    [[ -x $programs/$name ]] || refuse "$programs has no $name"
  done
  kubernetes_version=$("$programs/kubeadm" version --output short)
  etcd_version=$("$programs/etcd" --version | sed --quiet 's/^etcd Version: //p')
  dns_version=''
  if [[ -x $programs/coredns ]]; then dns_version=v$("$programs/coredns" -version | sed --quiet 's/^CoreDNS-//p'); fi
  if is_older "$kubernetes_version" v1.33; then refuse "Kubernetes is $kubernetes_version, and must be 1.33 or later"; fi
  if is_older "$etcd_version" 3.5.11; then refuse "etcd is $etcd_version, and kubeadm's health checks need 3.5.11 or later"; fi
  pause_image=$("$programs/kubeadm" config images list --kubernetes-version "$kubernetes_version" --image-repository $repository |
    grep /pause:)
}

# borrow LAYER PATH...: copies files of Debian's into a layer, with the libraries that they load.
borrow() {
  local layer=$work/layers/$1
  mkdir -p "$layer" && shift
  # shellcheck disable=SC2016 # The inner shell expands them.
  inside "$base/root" sh -c 'ldd $(find "$@" -type f) 2>/dev/null | grep -o "[[:space:]]/[^ ]*" | cut -c2- | sort -u' sh "$@" |
    inside "$base/root" tar --create --dereference --absolute-names --files-from - | tar --extract --directory "$layer" 2>/dev/null
  tar --create --directory "$base/root" "${@#/}" | tar --extract --directory "$layer"
}

# program_layer NAME FILE: a layer of that name, with the file under it on the PATH.
program_layer() { install -D "$2" "$work/layers/$1/usr/local/bin/$1"; }

# [user=ID] image NAME ENTRYPOINT LAYER...: adds an image to the archive that `import_images` reads.
image() {
  local name=$1 start=$2 archive=$work/archive layer sums=() config
  shift 2 && mkdir -p "$archive"
  for layer; do
    [[ -e $archive/$layer.tar ]] ||
      tar --create --sort=name --mtime=@0 --file "$archive/$layer.tar" --directory "$work/layers/$layer" .
    sums+=("sha256:$(sha256sum <"$archive/$layer.tar" | cut -c-64)")
  done
  config=${name##*/} && config=${config%:*}.json
  jq --null-input --argjson start "$start" --arg user "$user" '{os: "linux", architecture: "amd64",
    config: {User: $user, Entrypoint: $start, Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"]},
    rootfs: {type: "layers", diff_ids: $ARGS.positional}}' --args "${sums[@]}" >"$archive/$config"
  jq --null-input --arg name "$name" --arg config "$config" \
    '{Config: $config, RepoTags: [$name], Layers: [$ARGS.positional[] + ".tar"]}' --args "$@" >>"$work/images.json"
}

# import_images ROOT: its own containerd unpacks them, so that no host has to. The packed layers are then dropped.
import_images() {
  jq --slurp . "$work/images.json" >"$work/archive/manifest.json"
  # shellcheck disable=SC2016 # The inner shell expands them.
  tar --create --directory "$work/archive" . | inside "$1" bash -euc '
    printf "%s\n" "version = 2" "disabled_plugins = [\"io.containerd.grpc.v1.cri\"]" >/run/containerd.toml
    containerd --config /run/containerd.toml </dev/null 2>/run/containerd.log &
    trap "tail /run/containerd.log >&2" ERR
    export CONTAINERD_NAMESPACE=k8s.io
    until [[ -S /run/containerd/containerd.sock ]]; do kill -0 $! && sleep 0.2 || false; done
    ctr images import --snapshotter overlayfs - >/dev/null
    ctr content list | awk "/containerd.io\/uncompressed/ {print \$1}" | xargs ctr content delete >/dev/null
    # Files go at the next collection, which this waits for.
    ctr leases delete --sync "$(ctr leases create)" >/dev/null
    kill $! && wait'
  rm -r "$work"/{archive,images.json,layers}
}

dns_image() {
  local name=$repository/coredns:$dns_version
  program_layer coredns "$programs/coredns"
  if is_older "$dns_version" v1.10; then
    # kubeadm's Corefile turns off caching for the cluster's names, in words that this CoreDNS refuses.
    borrow shell /usr/bin/dash /usr/bin/sed
    # shellcheck disable=SC2016 # The container's shell expands it.
    image "$name" '["dash", "-c",
      "sed \"/^ *disable /d\" \"$2\" >/dev/shm/Corefile && exec coredns -conf /dev/shm/Corefile", "coredns"]' libc shell coredns
  else
    image "$name" '["coredns"]' libc coredns
  fi
}

libc_layer() { borrow libc /usr/lib/x86_64-linux-gnu/lib{gcc_s.so.1,m.so.6,pthread.so.0,resolv.so.2} && mkdir -m 1777 "$work/layers/libc/tmp"; }

make_cluster() {
  local name
  libc_layer
  for name in "${cluster_programs[@]}"; do program_layer "$name" "$programs/$name"; done
  for name in kube-{apiserver,controller-manager,scheduler}; do
    image "$repository/$name:$kubernetes_version" '[]' libc "$name"
  done
  image "$repository/etcd:$etcd_version" '[]' libc etcd
  borrow iptables /usr/sbin/{xtables-nft-multi,conntrack} /usr/lib/x86_64-linux-gnu/xtables
  for name in ip{,6}tables{,-save,-restore}; do ln --symbolic xtables-nft-multi "$work/layers/iptables/usr/sbin/$name"; done
  image "$repository/kube-proxy:$kubernetes_version" '[]' libc iptables kube-proxy
  program_layer pause "$base/root/usr/bin/catatonit"
  image "$pause_image" '["pause", "-P"]' pause
  if [[ -n $dns_version ]]; then dns_image; fi

  copy_root "$base/root" "$work/importer"
  import_images "$work/importer"
  mv "$work/importer/var/lib/containerd" "$1/"
  mkdir "$1/bin"
  for name in "${host_programs[@]}"; do install "$programs/$name" "$1/bin/"; done
}

# The installed system's root.
assemble_root() {
  local store=$root/var/lib/containerd version drover_image
  copy_root "$system/root" "$root"
  ln "$cluster"/bin/* "$root/usr/local/bin/"
  rm -rf "$store" && cp --archive --link "$cluster/containerd" "$store"
  (cd "$cluster/containerd" && find . -maxdepth 2 -name '*.db' -exec cp --remove-destination {} "$store/{}" \;)
  sed --in-place "s|@PAUSE@|$pause_image|" "$root/etc/containerd/config.toml"

  strip -o "$root/usr/local/bin/drover" "$binary"
  version=$(inside "$root" drover version --output json | jq --raw-output .version) || refuse "$binary does not run on Debian 12"
  drover_image=$repository/drover:$version
  libc_layer
  program_layer drover "$root/usr/local/bin/drover"
  # The kubelet refuses to run the controller as root.
  user=65532:65532 image "$drover_image" '["drover"]' libc drover
  import_images "$root"
  # The disk then holds it once.
  ln --force "$store"/*.overlayfs/snapshots/*/fs/usr/local/bin/drover "$root/usr/local/bin/drover"

  mkdir -p "$root/usr/lib/drover"
  jq --null-input --arg kubernetesVersion "$kubernetes_version" --arg imageRepository $repository --arg etcdTag "$etcd_version" \
    --arg dnsTag "$dns_version" --arg droverImage "$drover_image" '$ARGS.named + {ignorePreflightErrors: []}' \
    >"$root/usr/lib/drover/image.json"
}
