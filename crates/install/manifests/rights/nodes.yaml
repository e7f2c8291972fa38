apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-nodes}
rules:
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigs]
  verbs: [list, watch, create, update, patch, delete]
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigpools]
  verbs: [list, watch, create, patch]
- apiGroups: [machineconfiguration.openshift.io]
  resources: [kubeletconfigs, containerruntimeconfigs]
  verbs: [list, watch, patch]
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigpools/status, kubeletconfigs/status, containerruntimeconfigs/status]
  verbs: [update]
- {apiGroups: [operator.openshift.io], resources: [machineconfigurations], verbs: [list, watch, create]}
- {apiGroups: [operator.openshift.io], resources: [machineconfigurations/status], verbs: [update]}
- {apiGroups: [operator.openshift.io], resources: [imagecontentsourcepolicies], verbs: [list, watch]}
- {apiGroups: [config.openshift.io], resources: [imagedigestmirrorsets, imagetagmirrorsets], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
# Drains.
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
---
# Rollouts wait while a sync holds a Lease here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-nodes, namespace: kube-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
