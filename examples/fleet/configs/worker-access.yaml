# A change to SSH keys needs no drain and no reboot.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-worker-access
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.5.0
    passwd:
      users:
        - name: core
          sshAuthorizedKeys:
            - ssh-ed25519 PUT-YOUR-PUBLIC-KEY-HERE
