apiVersion: ran.openshift.io/v1
kind: SiteConfig
metadata: {name: edge, namespace: edge}
spec:
  baseDomain: example
  pullSecretRef: {name: pull}
  clusterImageSetNameRef: lab
  sshPublicKey: "@public_key@"
  clusters:
    - clusterName: edge
      networkType: OVNKubernetes
      clusterLabels: {common: "true"}
      machineNetwork:
        - cidr: 192.0.2.0/24
      clusterNetwork:
        - {cidr: 10.128.0.0/14, hostPrefix: 23}
      serviceNetwork:
        - 172.30.0.0/16
      nodes:
        - hostName: edge.example
          role: master
          bmcAddress: "redfish-virtualmedia+http://@bmc@/redfish/v1/Systems/@system@"
          bmcCredentialsName: {name: bmc}
          bootMACAddress: "@mac@"
          bootMode: "@FIRMWARE@"
          rootDeviceHints: {serialNumber: chosen}
          nodeNetwork:
            interfaces:
              - {name: eno1, macAddress: "@mac@"}
            config:
              interfaces:
                - {name: eno1, type: ethernet, state: up}
                - name: bond0
                  type: bond
                  state: up
                  link-aggregation: {mode: active-backup, port: [eno1], options: {miimon: 140}}
                  ipv4:
                    enabled: true
                    address:
                      - {ip: "@address@", prefix-length: 24}
                  ipv6: {enabled: false}
                - name: bond0.100
                  type: vlan
                  state: up
                  vlan: {base-iface: bond0, id: 100}
                  ipv6:
                    enabled: true
                    address:
                      - {ip: "2001:db8::10", prefix-length: 64}
              dns-resolver:
                config:
                  server: ["@hub@"]
              routes:
                config:
                  - {destination: 0.0.0.0/0, next-hop-address: "@hub@", next-hop-interface: bond0}
