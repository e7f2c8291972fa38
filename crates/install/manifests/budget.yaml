# The leader never evicts itself, and while it is ready this always lets it evict the standby.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: drover-controller, namespace: drover-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: drover-controller}
