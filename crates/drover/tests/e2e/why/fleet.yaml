apiVersion: v1
kind: List
items:
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: unreadable, namespace: git}
  spec: &here {project: default, destination: {server: "https://kubernetes.default.svc"}}
  status: {sync: {status: Unknown}, conditions: [{type: ComparisonError, message: no such branch}]}
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: refused, namespace: git}
  spec: *here
  status:
    sync: {status: OutOfSync}
    operationState:
      operation: {sync: {}}
      phase: Failed
      message: some objects failed
      syncResult: {resources: [{kind: ConfigMap, namespace: a, name: b, status: SyncFailed, message: denied by a webhook}]}
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: edited, namespace: git}
  spec: *here
  status: {sync: {status: OutOfSync}, resources: [{kind: ConfigMap, namespace: a, name: b, status: OutOfSync}]}
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: forgotten, namespace: git}
  spec: *here
  status:
    sync: {status: OutOfSync}
    resources: [{group: metal3.io, kind: BareMetalHost, namespace: east, name: a, status: OutOfSync, requiresPruning: true}]
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: holding, namespace: git}
  spec: *here
  status:
    sync: {status: OutOfSync}
    hold: {digest: a, total: 2, objects: [{kind: Namespace, name: east, reason: everything in it would be lost}]}
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: far, namespace: git}
  spec: {project: default, destination: {name: east}}
  status:
    sync: {status: Synced}
    health: {status: Degraded}
    resources: [{group: apps, kind: Deployment, namespace: a, name: b, health: {status: Degraded, message: missed its deadline}}]
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: sites, namespace: git}
  spec: *here
  status:
    sync: {status: Synced}
    health: {status: Progressing}
    resources: [{group: siteconfig.open-cluster-management.io, kind: ClusterInstance, namespace: west, name: west}]
- apiVersion: siteconfig.open-cluster-management.io/v1alpha1
  kind: ClusterInstance
  metadata: {name: west, namespace: west}
- apiVersion: cluster.open-cluster-management.io/v1
  kind: ManagedCluster
  metadata: {name: west}
- apiVersion: hive.openshift.io/v1
  kind: ClusterDeployment
  metadata: {name: west, namespace: west}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: a, namespace: west}
  status: {operationalStatus: error, errorType: registration error, errorMessage: it answers 401}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: a, namespace: north}
  status: {conditions: [{type: ProvisioningHeld, status: "True", message: it may be in service}]}
- apiVersion: policy.open-cluster-management.io/v1
  kind: Policy
  metadata: {name: time, namespace: rules}
  spec: &informs {disabled: false, remediationAction: inform, policy-templates: []}
  status:
    compliant: NonCompliant
    status:
    - {clustername: east, clusternamespace: east, compliant: NonCompliant}
    - {clustername: south, clusternamespace: south, compliant: NonCompliant}
- apiVersion: policy.open-cluster-management.io/v1
  kind: Policy
  metadata: {name: rules.time, namespace: east, labels: &copy {policy.open-cluster-management.io/root-policy: rules.time}}
  spec: *informs
  status: &violated
    compliant: NonCompliant
    details:
    - templateMeta: {name: time-config}
      compliant: NonCompliant
      history: [{message: "NonCompliant; violation - configmaps [chrony] not found"}]
- apiVersion: policy.open-cluster-management.io/v1
  kind: Policy
  metadata: {name: rules.time, namespace: south, labels: *copy}
  spec: *informs
  status: *violated
- apiVersion: ran.openshift.io/v1alpha1
  kind: ClusterGroupUpgrade
  metadata: {name: late, namespace: rules}
  status:
    conditions: [{type: Succeeded, status: "False", reason: TimedOut, message: it took too long}]
    managedPoliciesForUpgrade: [{name: time, namespace: rules}]
    clusters: [{name: east, state: timedout, currentPolicy: {name: time}}, {name: south, state: complete}]
