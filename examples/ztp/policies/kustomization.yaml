generators:
  - common.yaml
resources:
  - namespace.yaml
