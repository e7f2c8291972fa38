# Only for the infra pool, on top of the worker configs.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 70-infra-ingress
  labels:
    machineconfiguration.openshift.io/role: infra
spec:
  config:
    ignition:
      version: 3.5.0
    storage:
      files:
        - path: /etc/sysctl.d/70-ingress.conf
          mode: 0644
          contents:
            source: data:,net.core.somaxconn%20%3D%2016384%0A
  kernelArguments:
    - transparent_hugepage=never
