apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-master-lab
  labels: {machineconfiguration.openshift.io/role: master}
spec:
  # Under emulation, any other clock and the mitigations take half of the processor.
  kernelArguments: [tsc=reliable, mitigations=off]
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/greeting
          contents: {source: "data:,hello%20from%20git"}
    systemd:
      units:
        - name: greet.service
          enabled: true
          contents: |
            [Service]
            ExecStart=/bin/sh -c 'echo "booted with $$(cat /etc/greeting) and $$(cat /proc/cmdline) ."'
            StandardOutput=journal+console
            [Install]
            WantedBy=multi-user.target
