# lab/kubeadm adds the kubelet's settings, which are lab/node's.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  imagePullPolicy: Never
  # conda-forge's etcd is older than kubeadm asks for.
  ignorePreflightErrors: [ExternalEtcdVersion]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
imageRepository: registry.example
encryptionAlgorithm: ECDSA-P256
etcd:
  external: {endpoints: ["http://192.0.2.1:2379"]}
networking: {podSubnet: 198.51.100.0/24, serviceSubnet: 203.0.113.0/24}
dns: {disabled: true}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
# With these zeroes, it leaves the connection tracking of the kernel that the node shares as it is.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
---
