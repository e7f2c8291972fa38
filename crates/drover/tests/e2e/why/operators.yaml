apiVersion: v1
kind: List
items:
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: down, namespace: a}
  status: {state: AtLatestKnown, installedCSV: down.v1, currentCSV: down.v1, conditions: []}
- apiVersion: operators.coreos.com/v1alpha1
  kind: ClusterServiceVersion
  metadata: {name: down.v1, namespace: a}
  spec: {install: {spec: {deployments: [{name: down}]}}}
  status: {phase: Failed, reason: InstallCheckFailed, message: install timeout}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: down, namespace: a}
  spec: {replicas: 1, selector: {matchLabels: {app: down}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: down-1, namespace: a, labels: {app: down}}
  spec: {containers: [{name: manager, resources: {limits: {memory: 50Mi}}}]}
  status:
    containerStatuses:
    - name: manager
      state: {waiting: {reason: CrashLoopBackOff}}
      lastState: {terminated: {exitCode: 137, reason: OOMKilled}}
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: manual, namespace: a}
  spec: {installPlanApproval: Manual}
  status:
    state: UpgradePending
    installPlanRef: {name: manual}
    conditions: [{type: InstallPlanPending, status: "True", reason: RequiresApproval}]
- apiVersion: operators.coreos.com/v1alpha1
  kind: InstallPlan
  metadata: {name: manual, namespace: a}
  spec: {clusterServiceVersionNames: [manual.v1]}
  status: {phase: RequiresApproval}
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: cut-off, namespace: a}
  spec: {source: another, sourceNamespace: market}
  status:
    catalogHealth: [{catalogSourceRef: {name: index, namespace: market}, healthy: true}]
    conditions: [{type: ResolutionFailed, status: "True", reason: ErrorPreventedResolution, message: no connection}]
- apiVersion: operators.coreos.com/v1alpha1
  kind: CatalogSource
  metadata: {name: index, namespace: market}
  status: {connectionState: {lastObservedState: TRANSIENT_FAILURE}}
- apiVersion: v1
  kind: Pod
  metadata: {name: index-1, namespace: market, labels: {olm.catalogSource: index}}
  status:
    phase: Pending
    containerStatuses:
    - name: registry-server
      image: registry.example/index
      state: {waiting: {reason: ImagePullBackOff, message: Back-off pulling image "registry.example/index"}}
- apiVersion: v1
  kind: Event
  metadata: {name: pull, namespace: market}
  involvedObject: {kind: Pod, name: index-1, fieldPath: "spec.containers{registry-server}"}
  type: Warning
  reason: Failed
  message: 'Failed to pull image "registry.example/index": manifest unknown'
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: misspelled, namespace: a}
  status:
    conditions: [{type: ResolutionFailed, status: "True", reason: ConstraintsNotSatisfiable, message: no such package}]
- apiVersion: operators.coreos.com/v1alpha1
  kind: ClusterServiceVersion
  metadata: {name: needy.v1, namespace: a}
  status:
    phase: Pending
    reason: RequirementsNotMet
    requirementStatus:
    - {kind: ServiceAccount, name: needy, status: Present}
    - {kind: CustomResourceDefinition, name: widgets.example.com, status: NotPresent, message: it is absent}
- apiVersion: operators.coreos.com/v1alpha1
  kind: InstallPlan
  metadata: {name: failed, namespace: a}
  status: {phase: Failed, conditions: [{type: Installed, status: "False", message: unpacking timed out}]}
- apiVersion: olm.operatorframework.io/v1
  kind: ClusterExtension
  metadata: {name: stale}
  status: {conditions: [{type: Progressing, status: "True", reason: Retrying, message: a catalog is not served}]}
- apiVersion: olm.operatorframework.io/v1
  kind: ClusterCatalog
  metadata: {name: index}
  status: {conditions: [{type: Progressing, status: "True", reason: Retrying, message: no such tag}]}
- apiVersion: olm.operatorframework.io/v1
  kind: ClusterExtension
  metadata: {name: unsafe}
  status: {conditions: [{type: Progressing, status: "False", reason: Blocked, message: a field was removed}]}
- apiVersion: core.rukpak.io/v1alpha2
  kind: BundleDeployment
  metadata: {name: held}
  status:
    hold: {digest: a, total: 1}
    conditions:
    - {type: Progressing, status: "False", reason: Blocked, message: its proxy would not start in FIPS mode}
    - {type: FIPSCompatible, status: "False"}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: refused, namespace: a}
  spec: {replicas: 1}
  status: {observedGeneration: 1}
- apiVersion: v1
  kind: Event
  metadata: {name: quota, namespace: a}
  involvedObject: {kind: StatefulSet, name: refused}
  type: Warning
  reason: FailedCreate
  message: 'pods "refused-0" is forbidden: exceeded quota'
- apiVersion: v1
  kind: Pod
  metadata: {name: unbound, namespace: a}
  spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}
  status: {phase: Pending}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: a}
  status: {phase: Pending}
- apiVersion: v1
  kind: Event
  metadata: {name: claim, namespace: a}
  involvedObject: {kind: PersistentVolumeClaim, name: data}
  type: Warning
  message: no such class
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: gone, namespace: a}
  status:
    state: AtLatestKnown
    installedCSV: gone.v1
    conditions: []
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: stuck, namespace: a}
  status:
    state: AtLatestKnown
    installedCSV: sound.v1
    conditions: [{type: BundleUnpackFailed, status: "True", message: DeadlineExceeded}]
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: stillborn, namespace: a}
  status:
    conditions: [{type: BundleUnpackFailed, status: "True", message: DeadlineExceeded}]
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: flapping, namespace: a}
  status:
    state: AtLatestKnown
    installedCSV: flapping.v1
    conditions: []
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: stranded, namespace: a}
  spec: {source: index, sourceNamespace: market}
  status:
    state: AtLatestKnown
    installedCSV: sound.v1
    conditions: []
- apiVersion: operators.coreos.com/v1alpha1
  kind: ClusterServiceVersion
  metadata: {name: sound.v1, namespace: a}
  status: {phase: Succeeded}
- apiVersion: operators.coreos.com/v1alpha1
  kind: ClusterServiceVersion
  metadata: {name: flapping.v1, namespace: a}
  spec: {install: {spec: {deployments: [{name: down}]}}}
  status: {phase: Succeeded}
