# Hollow machines are simulated hosts. Each becomes a real Node, with its files in .drover/nodes/NAME/.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker
  namespace: openshift-machine-api
spec:
  replicas: 3
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: worker
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machineset: worker
    spec:
      providerSpec:
        value:
          apiVersion: drover.dev/v1alpha1
          kind: HollowMachineProviderConfig
          zone: local-a
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: infra
  namespace: openshift-machine-api
spec:
  replicas: 2
  deletePolicy: Oldest
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: infra
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machineset: infra
    spec:
      # These go on the node, and the label puts it in the infra pool.
      metadata:
        labels:
          node-role.kubernetes.io/infra: ""
      taints:
        - key: node-role.kubernetes.io/infra
          effect: NoSchedule
      providerSpec:
        value:
          apiVersion: drover.dev/v1alpha1
          kind: HollowMachineProviderConfig
          zone: local-b
