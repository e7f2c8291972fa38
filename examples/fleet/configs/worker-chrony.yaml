# Replaces a file that the host has. Delete this config, and the host's own comes back.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-worker-chrony
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.5.0
    storage:
      files:
        - path: /etc/chrony.conf
          mode: 0644
          contents:
            source: data:,pool%20time.example%20iburst%0Amakestep%201.0%203%0Artcsync%0A
    systemd:
      units:
        - name: chronyd.service
          enabled: true
