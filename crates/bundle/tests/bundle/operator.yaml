apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: widgets.v1.0.0
  annotations: {certified: false, origin: bundle}
spec:
  version: 1.0.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned: [{name: widgets.example.com}]
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: operator
          rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
      deployments:
        - name: operator
          label: {tier: control}
          spec:
            selector: {matchLabels: {app: widgets}}
            template:
              metadata: {labels: {app: widgets}, annotations: {origin: template}}
              spec:
                affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}}
                volumes: [{name: own-cert, secret: {secretName: absent}}, {name: data, emptyDir: {}}]
                initContainers: [{name: prepare, image: "registry.example/prepare:1", command: [sh]}]
                containers:
                  - name: manager
                    image: registry.example/manager:1
                    env: [{name: LEVEL, value: info}, {name: RELATED_IMAGE_A, value: "registry.example/a:1"}]
                    volumeMounts: [{name: own-cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]
  webhookdefinitions:
    - type: MutatingAdmissionWebhook
      generateName: mutate.example.com
      deploymentName: operator
      targetPort: 9443
      admissionReviewVersions: [v1]
      rules: [{apiGroups: [example.com], resources: [widgets]}]
    - type: ConversionWebhook
      generateName: convert.example.com
      deploymentName: operator
      containerPort: 8443
      admissionReviewVersions: [v1]
      conversionCRDs: [widgets.example.com]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com, creationTimestamp: null}
spec: {group: example.com}
status: {storedVersions: []}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: placeholder}
imagePullSecrets: [{name: own}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: alerts}
spec: {summary: "{{ $labels.pod }} is down {{"}
