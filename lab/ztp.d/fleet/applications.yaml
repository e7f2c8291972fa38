apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: clusters, namespace: openshift-gitops}
spec:
  project: default
  source: {repoURL: "file://@repository@", path: sites}
  destination: {server: "https://kubernetes.default.svc", namespace: default}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: policies, namespace: openshift-gitops}
spec:
  project: default
  source: {repoURL: "file://@repository@", path: policies}
  destination: {server: "https://kubernetes.default.svc", namespace: default}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
