resources:
  - namespace.yaml
generators:
  - common.yaml
