resources:
  - image-set.yaml
