# What the controller needs, whichever subsystems it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-controller}
rules:
- {apiGroups: [""], resources: [events], verbs: [create]}
# To tell its own kinds from another's.
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
# Its UID is the cluster's identity.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
# To check who asks for metrics.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: drover-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover], verbs: [get, update]}
