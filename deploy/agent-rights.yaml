# What the node agent needs, as a DaemonSet or as a systemd unit. See docs/agent.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-config-reader
rules:
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigs]
  verbs: [get]
- apiGroups: [operator.openshift.io]
  resources: [machineconfigurations]
  resourceNames: [cluster]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drover-config-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-config-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
- {kind: ServiceAccount, name: drover-agent, namespace: kube-system}
