apiVersion: v1
kind: List
items:
- apiVersion: config.openshift.io/v1
  kind: ClusterOperator
  metadata: {name: machine-config}
  status:
    conditions: [{type: Available, status: "True"}, {type: Degraded, status: "True", message: a pool is not ready}]
    relatedObjects: [{group: machineconfiguration.openshift.io, resource: machineconfigpools, name: worker}]
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfigPool
  metadata: {name: worker}
  spec: {nodeSelector: {matchLabels: {pool: worker}}, configuration: {name: old}}
  status:
    conditions:
    - {type: Degraded, status: "True", message: ""}
    - {type: NodeDegraded, status: "True", message: Node drifted is reporting}
- apiVersion: v1
  kind: Node
  metadata:
    name: drifted
    labels: {pool: worker}
    annotations:
      machineconfiguration.openshift.io/state: Degraded
      machineconfiguration.openshift.io/reason: >-
        unexpected on-disk state validating against old:
        mode mismatch for file: "/etc/bond"; expected: --w----r--; received: --w----r--
  status: &ready {conditions: [{type: Ready, status: "True"}]}
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfigPool
  metadata: {name: edge}
  spec: {nodeSelector: {matchLabels: {pool: edge}}, configuration: {name: new}}
  status: {conditions: [{type: Updating, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata:
    name: draining
    labels: {pool: edge}
    annotations:
      machineconfiguration.openshift.io/state: Working
      machineconfiguration.openshift.io/currentConfig: old
      machineconfiguration.openshift.io/desiredConfig: new
      machineconfiguration.openshift.io/desiredDrain: drain-new
      machineconfiguration.openshift.io/lastAppliedDrain: uncordon-old
  spec: {unschedulable: true}
  status: *ready
- apiVersion: v1
  kind: Node
  metadata:
    name: waiting
    labels: {pool: edge}
    annotations:
      machineconfiguration.openshift.io/state: Done
      machineconfiguration.openshift.io/currentConfig: old
      machineconfiguration.openshift.io/desiredConfig: old
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata: {name: db-0, namespace: shop, labels: {app: db}}
  spec: {nodeName: draining}
  status: *ready
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: db, namespace: shop}
  spec: {selector: {matchExpressions: [{key: app, operator: In, values: [db]}]}}
  status: {disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1}
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfigPool
  metadata: {name: typo}
  spec: {}
  status: {conditions: [{type: RenderDegraded, status: "True", message: 99-typo has no version}]}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: leaving, namespace: m, deletionTimestamp: "2030-01-01T00:00:00Z"}
  spec: {}
  status:
    phase: Deleting
    nodeRef: {name: draining}
    conditions: [{type: Drained, status: "False", reason: DrainError, message: could not drain}]
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata: {name: silent, namespace: m}
  spec: {replicas: 1}
  status: {replicas: 1}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    name: silent-1
    namespace: m
    ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: silent, uid: a}]
  spec: {}
  status: {phase: Running, nodeRef: {name: dead}}
- apiVersion: v1
  kind: Node
  metadata: {name: dead}
  status: {conditions: [{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}]}
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata: {name: undead, namespace: m, deletionTimestamp: "2030-01-01T00:00:00Z", finalizers: [foregroundDeletion]}
  spec: {replicas: 1}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    name: undead-2
    namespace: m
    creationTimestamp: "2030-01-01T00:05:00Z"
    ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: undead, uid: b}]
  spec: {}
  status: {phase: Running}
