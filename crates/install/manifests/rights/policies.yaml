apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-policies}
rules:
- apiGroups: [policy.open-cluster-management.io]
  resources: [policies]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [policy.open-cluster-management.io]
  resources: [configurationpolicies, placementbindings, policysets]
  verbs: [list, watch]
- apiGroups: [policy.open-cluster-management.io]
  resources: [policies/status, configurationpolicies/status, policysets/status]
  verbs: [update]
- {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: [get, list, watch, patch]}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets, managedclustersetbindings, placements]
  verbs: [list, watch]
- {apiGroups: [cluster.open-cluster-management.io], resources: [placementdecisions], verbs: [list, watch, create, delete]}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets/status, managedclustersetbindings/status, placements/status, placementdecisions/status]
  verbs: [update]
- {apiGroups: [apps.open-cluster-management.io], resources: [placementrules], verbs: [list, watch]}
- {apiGroups: [apps.open-cluster-management.io], resources: [placementrules/status], verbs: [update]}
- {apiGroups: [ran.openshift.io], resources: [clustergroupupgrades], verbs: [list, watch, create, patch]}
- {apiGroups: [ran.openshift.io], resources: [clustergroupupgrades/status], verbs: [update]}
# A new site's first upgrade, and the namespace that it is in.
- {apiGroups: [hive.openshift.io], resources: [clusterdeployments], verbs: [list, watch]}
- {apiGroups: [extensions.hive.openshift.io], resources: [agentclusterinstalls, imageclusterinstalls], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [create]}
# Clusters' credentials, and what hub templates read.
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
