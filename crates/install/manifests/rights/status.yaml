apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-status}
rules:
- apiGroups: [config.openshift.io]
  resources: [clusteroperators, clusterversions]
  verbs: [list, watch, create]
- apiGroups: [config.openshift.io]
  resources: [clusteroperators/status, clusterversions/status]
  verbs: [update]
