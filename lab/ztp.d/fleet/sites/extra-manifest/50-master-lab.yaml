apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-master-lab
  labels: {machineconfiguration.openshift.io/role: master}
spec:
  # These spare an emulated processor what is dearest to it: reading a device's clock, and switching between programs.
  kernelArguments: [tsc=reliable, highres=off, preempt=none, mitigations=off]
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
