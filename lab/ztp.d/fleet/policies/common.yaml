apiVersion: ran.openshift.io/v1
kind: PolicyGenTemplate
metadata: {name: common, namespace: ztp-common}
spec:
  bindingRules: {common: "true"}
  sourceFiles:
    - {fileName: Setting.yaml, policyName: config}
