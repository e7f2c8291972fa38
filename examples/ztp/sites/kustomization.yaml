generators:
  - edge-1.yaml
