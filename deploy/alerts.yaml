# Alerts on the metrics of `drover controller`, for the Prometheus Operator. See docs/monitoring.md.
#
# Each expression drops the labels of the pod, so that a change of leader does not make it another alert, and stays on
# one line, where a test finds the metrics that it names. Scrape with `honorLabels: true`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: drover
  namespace: drover-system
spec:
  groups:
    - name: drover
      rules:
        - alert: DroverDown
          expr: absent(drover_build_info)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of drover can be scraped.
            description: Nothing may be managing the fleet. Read the logs of the controller's pods.
        - alert: DroverHasNoLeader
          expr: max by (name) (leader_election_master_status and on (job, instance) drover_build_info) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Every replica of drover is standing by.
            description: None can claim the Lease {{ $labels.name }}. Their logs say why.
        - alert: DroverControllerFailing
          expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total[5m]) and on (job, instance) drover_build_info) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: One of drover's controllers keeps failing.
            description: Passes of {{ $labels.controller }} have been failing for half an hour. The leader's log says why.
        - alert: ClusterOperatorDown
          expr: max by (name) (cluster_operator_up) == 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: A subsystem is not available.
            description: Run `drover why clusteroperator/{{ $labels.name }}`.
        - alert: ClusterOperatorDegraded
          expr: max by (name) (cluster_operator_conditions{condition="Degraded"}) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Something in a subsystem needs help.
            description: Run `drover why clusteroperator/{{ $labels.name }}`.
    - name: drover-nodes
      rules:
        - alert: MachineConfigPoolDegraded
          expr: max by (pool) (drover_pool_health{health="Degraded"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A pool has a bad config, or nodes that have drifted or failed to update.
            description: Run `drover why mcp/{{ $labels.pool }}`.
        - alert: MachineConfigPoolStalled
          expr: max by (pool) (drover_pool_health{health="Progressing"}) == 1 unless max by (pool) (changes(mco_updated_machine_count[1h])) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A rollout has finished no node for an hour.
            description: Run `drover why mcp/{{ $labels.pool }}`.
        - alert: MCCDrainError
          expr: max by (node) (mcc_drain_err) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A drain has been blocked for an hour.
            description: Run `drover why node/{{ $labels.node }}`.
    - name: drover-machines
      rules:
        - alert: MachineWithNoRunningPhase
          expr: count by (namespace, name) (mapi_machine_created_timestamp_seconds{phase!~"Running|Deleting"})
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A Machine has not been running for an hour.
            description: Run `drover why -n {{ $labels.namespace }} machine/{{ $labels.name }}`.
        - alert: MachineNotYetDeleted
          expr: count by (namespace, name) (mapi_machine_created_timestamp_seconds{phase="Deleting"})
          for: 6h
          labels: {severity: warning}
          annotations:
            summary: A Machine has been deleting for six hours.
            description: Run `drover why -n {{ $labels.namespace }} machine/{{ $labels.name }}`.
        - alert: MachineSetShort
          expr: max by (namespace, name) (drover_machine_set_spec_replicas - mapi_machine_set_status_replicas_ready) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A MachineSet has had too few ready machines for an hour.
            description: Run `drover why -n {{ $labels.namespace }} machineset/{{ $labels.name }}`.
    - name: drover-applications
      rules:
        - alert: ApplicationNotSynced
          expr: count by (namespace, name) (argocd_app_info{sync_status="Unknown"} or argocd_app_info{sync_status="OutOfSync", autosync_enabled="true"})
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: An Application cannot be compared, or automated sync has not caught up.
            description: Run `drover why -n {{ $labels.namespace }} application/{{ $labels.name }}`.
        - alert: ApplicationDegraded
          expr: count by (namespace, name) (argocd_app_info{health_status="Degraded"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: An Application's objects are unhealthy.
            description: Run `drover why -n {{ $labels.namespace }} application/{{ $labels.name }}`.
        - alert: DeletionAwaitsApproval
          expr: max by (namespace, name) (drover_app_held_objects) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A sync would delete something precious, and waits for a person.
            description: "`drover app get -n {{ $labels.namespace }} {{ $labels.name }}` lists what is held."
    - name: drover-sites
      rules:
        - alert: BareMetalHostError
          expr: count by (namespace, host) (drover_host_info{error_type!=""})
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A host cannot be registered, inspected, provisioned or powered.
            description: Run `drover why -n {{ $labels.namespace }} bmh/{{ $labels.host }}`.
        - alert: ManagedClusterUnavailable
          expr: max by (managed_cluster_name) (acm_managed_cluster_status_condition{condition="ManagedClusterConditionAvailable", status="true"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The hub cannot reach a cluster.
            description: Run `drover why managedcluster/{{ $labels.managed_cluster_name }}`.
        - alert: PolicyViolated
          expr: max by (policy_namespace, policy) (policy_governance_info{type="root"}) == 1
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Some cluster does not comply with a policy.
            description: Run `drover why -n {{ $labels.policy_namespace }} policy/{{ $labels.policy }}`.
