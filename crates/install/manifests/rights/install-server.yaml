# Only for a controller that is given --install-server. The role of sites has the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-install-server}
rules:
# Some API servers let only those who may delete an object change its owners.
- {apiGroups: [agent-install.openshift.io], resources: [agents], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [agent-install.openshift.io], resources: [agents/status], verbs: [update]}
