apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-machines}
rules:
- {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [machine.openshift.io], resources: [machinesets], verbs: [get, list, watch, patch]}
- {apiGroups: [machine.openshift.io], resources: [machinehealthchecks], verbs: [get, list, watch]}
- apiGroups: [machine.openshift.io]
  resources: [machines/status, machinesets/status, machinehealthchecks/status]
  verbs: [update]
# Some clusters ask for this before a Machine may block its set's deletion.
- {apiGroups: [machine.openshift.io], resources: [machinesets/finalizers], verbs: [update]}
- {apiGroups: [drover.dev], resources: [orphanedinstances], verbs: [get, list, watch, create, delete]}
- {apiGroups: [drover.dev], resources: [orphanedinstances/status], verbs: [update]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [openshift-machine-api], verbs: [get]}
# Drains.
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
# The certificates of its machines' kubelets.
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [patch]}
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving]
  verbs: [approve]
---
# Clouds' credentials, and user data.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-machines, namespace: openshift-machine-api}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [get]}
