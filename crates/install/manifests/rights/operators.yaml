# A bundle may bring any role, and any kind, so this amounts to cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-operators}
rules:
- {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
