# A repository may hold any object, roles included, so this amounts to cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-gitops}
rules:
- {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
