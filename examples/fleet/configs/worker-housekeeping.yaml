# A change to a unit drains and reboots each node in turn.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 60-worker-housekeeping
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.5.0
    systemd:
      units:
        - name: prune-images.service
          contents: |
            [Unit]
            Description=Remove unused container images

            [Service]
            Type=oneshot
            ExecStart=/usr/bin/crictl rmi --prune
        - name: prune-images.timer
          enabled: true
          contents: |
            [Timer]
            OnCalendar=weekly
            RandomizedDelaySec=6h

            [Install]
            WantedBy=timers.target
        - name: kubelet.service
          dropins:
            - name: 20-logging.conf
              contents: |
                [Service]
                Environment=KUBELET_LOG_LEVEL=2
