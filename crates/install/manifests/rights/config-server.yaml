# Only for a controller that is given --config-server.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-config-server}
rules:
- {apiGroups: [""], resources: [namespaces], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-config-server, namespace: openshift-machine-config-operator}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [machine-config-server-ca], verbs: [get]}
---
# Each pool's user data.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-config-server, namespace: openshift-machine-api}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
