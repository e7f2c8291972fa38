# The node agent as a DaemonSet. Apply agent-rights.yaml too, and put in an image that has drover on its PATH.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drover-agent
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-agent
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drover-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-agent}
subjects:
- {kind: ServiceAccount, name: drover-agent, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: drover-agent
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: drover-agent}
  template:
    metadata:
      labels: {app: drover-agent}
    spec:
      serviceAccountName: drover-agent
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - operator: Exists
      hostNetwork: true
      hostPID: true
      containers:
      - name: agent
        image: registry.example/drover:0
        command: [drover, agent, --root, /host, --manage-host, --metrics-address, "127.0.0.1:8797"]
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        securityContext: {privileged: true, runAsUser: 0}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        volumeMounts:
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
      - name: host
        hostPath: {path: /}
