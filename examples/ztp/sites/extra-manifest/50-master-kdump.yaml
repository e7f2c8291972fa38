# A folder of this name, beside the kustomization, takes the place of the one in the ztp-site-generate image.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-master-kdump
  labels:
    machineconfiguration.openshift.io/role: master
spec:
  kernelArguments:
    - crashkernel=256M
