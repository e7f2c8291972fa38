generators:
  - common.yaml
