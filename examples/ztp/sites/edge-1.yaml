apiVersion: ran.openshift.io/v1
kind: SiteConfig
metadata:
  name: edge-1
  namespace: edge-1
spec:
  baseDomain: example.com
  pullSecretRef:
    name: pull-secret
  clusterImageSetNameRef: openshift-4.17
  clusters:
    - clusterName: edge-1
      clusterLabels:
        common: "true"
      machineNetwork:
        - cidr: 192.0.2.0/24
      clusterNetwork:
        - cidr: 10.128.0.0/14
          hostPrefix: 23
      serviceNetwork:
        - 172.30.0.0/16
      nodes:
        - hostName: edge-1.example.com
          bmcAddress: redfish-virtualmedia://bmc.edge-1.example.com/redfish/v1/Systems/1
          bmcCredentialsName:
            name: edge-1-bmc
          bootMACAddress: "02:00:00:00:00:01"
