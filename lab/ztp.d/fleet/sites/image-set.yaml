apiVersion: hive.openshift.io/v1
kind: ClusterImageSet
metadata:
  name: lab
  annotations: {drover.dev/own-network-for: OVNKubernetes}
spec:
  releaseImage: "@registry@/host-image:lab"
