apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-sites}
rules:
- {apiGroups: [siteconfig.open-cluster-management.io], resources: [clusterinstances], verbs: [list, watch, patch]}
- {apiGroups: [siteconfig.open-cluster-management.io], resources: [clusterinstances/status], verbs: [update]}
- {apiGroups: [hive.openshift.io], resources: [clusterimagesets], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch, create]}
# What a ClusterInstance's templates may make. Each site has a namespace of its own.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: &manage [get, list, watch, create, patch, delete]
- {apiGroups: [agent-install.openshift.io], resources: [infraenvs, nmstateconfigs], verbs: *manage}
- {apiGroups: [agent.open-cluster-management.io], resources: [klusterletaddonconfigs], verbs: *manage}
- {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: *manage}
- {apiGroups: [extensions.hive.openshift.io], resources: [agentclusterinstalls, imageclusterinstalls], verbs: *manage}
- {apiGroups: [hive.openshift.io], resources: [clusterdeployments], verbs: *manage}
- {apiGroups: [hypershift.openshift.io], resources: [hostedclusters, nodepools], verbs: *manage}
- {apiGroups: [metal3.io], resources: [baremetalhosts, hostfirmwaresettings], verbs: *manage}
# Their statuses.
- {apiGroups: [agent-install.openshift.io], resources: [infraenvs/status], verbs: [update]}
- {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters/status], verbs: [update]}
- apiGroups: [extensions.hive.openshift.io]
  resources: [agentclusterinstalls/status, imageclusterinstalls/status]
  verbs: [update]
- {apiGroups: [hive.openshift.io], resources: [clusterdeployments/status], verbs: [update]}
- {apiGroups: [hypershift.openshift.io], resources: [hostedclusters/status, nodepools/status], verbs: [update]}
- {apiGroups: [metal3.io], resources: [baremetalhosts/status, hostfirmwaresettings/status], verbs: [update]}
