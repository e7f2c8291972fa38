# `drover install` fills in the image and the arguments.
apiVersion: v1
kind: Namespace
metadata:
  name: drover-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: drover-controller, namespace: drover-system}
---
# Some clusters admit a critical pod only where a quota covers it.
apiVersion: v1
kind: ResourceQuota
metadata: {name: drover-critical-pods, namespace: drover-system}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: v1
kind: Service
metadata: {name: drover-metrics, namespace: drover-system}
spec:
  clusterIP: None
  selector: {app: drover-controller}
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
---
# For users to bind to their Prometheus.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-metrics-reader}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: drover-controller, namespace: drover-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: drover-controller}
  strategy:
    # An image that does not start takes no replica away.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: drover-controller}
    spec:
      serviceAccountName: drover-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      # It does not tolerate a cordon: an evicted standby would come straight back, and the drain would never end.
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      # A server can take longer to reboot than the usual five minutes, and only a controller lifts its cordon.
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 1800}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1800}
      affinity:
        podAntiAffinity:
          # Only preferred, so that both replicas run on a cluster of one node.
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: drover-controller}
              matchLabelKeys: [pod-template-hash]
      # The sandbox's first process then reaps what a killed git leaves behind.
      shareProcessNamespace: true
      enableServiceLinks: false
      securityContext:
        # The user is the image's, or the one that the cluster assigns.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        command: [drover, controller]
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: metadata.name}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
        - {name: HOME, value: /var/cache/drover}
        ports:
        - {name: health, containerPort: 8081}
        - {name: metrics, containerPort: 8443}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 20m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: cache, mountPath: /var/cache/drover}
        - {name: scratch, mountPath: /tmp}
      volumes:
      - {name: cache, emptyDir: {}}
      - {name: scratch, emptyDir: {}}
