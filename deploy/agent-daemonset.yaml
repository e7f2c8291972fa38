# The node agent as a DaemonSet, as `drover install` applies it. To do that by hand, apply agent-rights.yaml too, and
# put in an image that has drover on its PATH.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drover-agent
  namespace: kube-system
---
# A role cannot say "its own node". The API server puts the node's name in each pod's token, and this goes by that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drover-agent
spec:
  failurePolicy: Fail
  # An apply replaces this whole, so without its defaults it would conflict with another manager's same text.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, events], scope: "*"}
  matchConditions:
  - name: is-the-agent
    expression: request.userInfo.username == 'system:serviceaccount:kube-system:drover-agent'
  variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  - name: isEvent
    expression: request.resource.resource == 'events'
  - name: new
    expression: dyn(object)
  - name: old
    expression: dyn(oldObject)
  - name: after
    expression: variables.new.metadata.?annotations.orValue({})
  - name: before
    expression: variables.old.metadata.?annotations.orValue({})
  - name: current
    expression: "'machineconfiguration.openshift.io/currentConfig'"
  - name: desired
    expression: "'machineconfiguration.openshift.io/desiredConfig'"
  - name: own
    expression: >-
      [variables.current, variables.desired, 'machineconfiguration.openshift.io/state',
      'machineconfiguration.openshift.io/reason', 'machineconfiguration.openshift.io/desiredDrain',
      'drover.dev/rolled-back-from']
  validations:
  - message: the agent's token must be bound to a pod or a node
    reason: Forbidden
    expression: variables.node != ''
  - message: an agent may tell only of its own Node
    reason: Forbidden
    expression: >-
      !variables.isEvent || (request.namespace == 'default' &&
      variables.new.involvedObject.?kind.orValue('') == 'Node' &&
      variables.new.involvedObject.?name.orValue('') == variables.node)
  - message: an agent may change only its own Node
    reason: Forbidden
    expression: variables.isEvent || request.name == variables.node
  - message: an agent may change only annotations
    reason: Forbidden
    expression: >-
      variables.isEvent || (variables.new.?spec == variables.old.?spec &&
      variables.new.metadata.?labels == variables.old.metadata.?labels &&
      variables.new.metadata.?finalizers == variables.old.metadata.?finalizers &&
      variables.new.metadata.?generateName == variables.old.metadata.?generateName &&
      variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences)
  - message: an agent may change only its own annotations
    reason: Forbidden
    expression: >-
      variables.isEvent || (variables.before.all(key, key in variables.own || key in variables.after) &&
      variables.after.all(key, key in variables.own || variables.before[?key] == variables.after[?key]))
  # It is the controller's, and an agent that could set it would skip the queue of a rollout.
  - message: an agent may set the desired config only where there is none, and only to the current one
    reason: Forbidden
    expression: >-
      variables.isEvent || variables.after[?variables.desired].orValue('') ==
      variables.before[?variables.desired].orValue('') ||
      (variables.before[?variables.desired].orValue('') == '' &&
      variables.after[?variables.desired] == variables.after[?variables.current])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-agent
spec:
  policyName: drover-agent
  validationActions: [Deny]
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
            fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}
        securityContext: {privileged: true, runAsUser: 0}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        volumeMounts:
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
      - name: host
        hostPath: {path: /}
