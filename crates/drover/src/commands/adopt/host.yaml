# Adopted while it was running. This keeps the host from being installed again.
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: "{{ .Node.HostName }}"
  namespace: "{{ .Cluster.ClusterName }}"
  labels:
    infraenvs.agent-install.openshift.io: "{{ .Cluster.ClusterName }}"
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    bmac.agent-install.openshift.io.node-label: "{{ .Node.NodeLabels }}"
    bmac.agent-install.openshift.io/hostname: "{{ .Node.HostName }}"
    bmac.agent-install.openshift.io/ignition-config-overrides: "{{ .Node.IgnitionConfigOverride }}"
    bmac.agent-install.openshift.io/installer-args: "{{ .Node.InstallerArgs }}"
    bmac.agent-install.openshift.io/role: "{{ .Node.Role }}"
    inspect.metal3.io: "{{ .Node.IronicInspect }}"
spec:
  bmc:
    address: "{{ .Node.BmcAddress }}"
    credentialsName: "{{ .Node.BmcCredentialsName.Name }}"
    disableCertificateVerification: true
  bootMACAddress: "{{ .Node.BootMACAddress }}"
  bootMode: "{{ .Node.BootMode }}"
  rootDeviceHints: "{{ .Node.RootDeviceHints }}"
  userData: "{{ .Node.UserData }}"
