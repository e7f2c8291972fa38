resources:
  - sites
  - policies
