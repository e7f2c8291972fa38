# Only for a controller that is given --install-server. The role of sites has the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-install-server}
rules:
- {apiGroups: [agent-install.openshift.io], resources: [agents], verbs: [list, watch, create, patch]}
- {apiGroups: [agent-install.openshift.io], resources: [agents/status], verbs: [update]}
