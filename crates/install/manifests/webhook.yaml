apiVersion: v1
kind: Service
metadata: {name: drover-webhook, namespace: drover-system}
spec:
  selector: {app: drover-controller}
  ports:
  - {name: webhook, port: 443, targetPort: 9443}
---
# `drover install` fills in the rules, and the controller the authority to trust.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: drover-webhook}
webhooks:
- name: check.drover.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  # An outage of drover's must not lock a cluster. The controllers validate again.
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service: {name: drover-webhook, namespace: drover-system, path: /validate}
  matchConditions:
  # Its configs are large and its Machines many, and both are made from what has been validated.
  - name: not-generated-by-the-controller
    expression: >-
      request.userInfo.username != 'system:serviceaccount:drover-system:drover-controller' ||
      !(request.resource.resource == 'machines' || (has(object.metadata.annotations) &&
      'machineconfiguration.openshift.io/generated-by-controller-version' in object.metadata.annotations))
