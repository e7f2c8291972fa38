apiVersion: v1
kind: ConfigMap
metadata:
  name: setting
  namespace: default
  annotations: {ran.openshift.io/ztp-deploy-wave: "1"}
data: {from: git}
