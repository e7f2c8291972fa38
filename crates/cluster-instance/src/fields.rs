//! Every field of a ClusterInstance's `spec`, in the order in which `toJson` prints them.

use crate::shape::Shape::{
    self, Boolean, Choice, Int32, List, Map, NetworkState, Optional, Size, Struct, Text,
};
use crate::shape::{optional, required};

pub(crate) const SPEC: Shape = Struct(&[
    required("clusterName", "ClusterName", Text),
    required("pullSecretRef", "PullSecretRef", LOCAL_REFERENCE),
    required("clusterImageSetNameRef", "ClusterImageSetNameRef", Text),
    optional("sshPublicKey", "SSHPublicKey", Text),
    required("baseDomain", "BaseDomain", Text),
    optional("apiVIPs", "ApiVIPs", TEXTS),
    optional("ingressVIPs", "IngressVIPs", TEXTS),
    optional("holdInstallation", "HoldInstallation", Boolean),
    optional("additionalNTPSources", "AdditionalNTPSources", TEXTS),
    optional("machineNetwork", "MachineNetwork", NETWORKS),
    optional("clusterNetwork", "ClusterNetwork", POD_NETWORKS),
    optional("serviceNetwork", "ServiceNetwork", NETWORKS),
    optional("networkType", "NetworkType", Choice(&["OpenShiftSDN", "OVNKubernetes"])).or("OVNKubernetes"),
    optional("platformType", "PlatformType", PLATFORM),
    optional("extraAnnotations", "ExtraAnnotations", BY_KIND),
    optional("extraLabels", "ExtraLabels", BY_KIND),
    optional("installConfigOverrides", "InstallConfigOverrides", Text),
    optional("ignitionConfigOverride", "IgnitionConfigOverride", Text),
    optional("diskEncryption", "DiskEncryption", Optional(&DISK_ENCRYPTION)),
    optional("proxy", "Proxy", Optional(&PROXY)),
    optional("extraManifestsRefs", "ExtraManifestsRefs", List(&LOCAL_REFERENCE)),
    optional("suppressedManifests", "SuppressedManifests", TEXTS),
    optional("pruneManifests", "PruneManifests", KINDS),
    optional("cpuPartitioningMode", "CPUPartitioning", Choice(&["None", "AllNodes"])).or("None"),
    optional("cpuArchitecture", "CPUArchitecture", Choice(&["x86_64", "aarch64", "multi"])).or("x86_64"),
    optional("clusterType", "ClusterType", CLUSTER_TYPE),
    required("templateRefs", "TemplateRefs", List(&REFERENCE)),
    optional("caBundleRef", "CaBundleRef", Optional(&LOCAL_REFERENCE)),
    required("nodes", "Nodes", List(&NODE)),
    optional("reinstall", "Reinstall", Optional(&REINSTALL)),
]);

pub(crate) const NODE: Shape = Struct(&[
    required("bmcAddress", "BmcAddress", Text),
    required("bmcCredentialsName", "BmcCredentialsName", Struct(&[required("name", "Name", Text)])),
    required("bootMACAddress", "BootMACAddress", Text),
    optional("automatedCleaningMode", "AutomatedCleaningMode", CLEANING_MODE).or("disabled"),
    optional("rootDeviceHints", "RootDeviceHints", Optional(&ROOT_DEVICE_HINTS)),
    optional("nodeNetwork", "NodeNetwork", Optional(&NODE_NETWORK)),
    optional("nodeLabels", "NodeLabels", Map(&Text)),
    required("hostName", "HostName", Text),
    optional("hostRef", "HostRef", Optional(&REFERENCE)),
    optional("cpuArchitecture", "CPUArchitecture", Choice(&["x86_64", "aarch64"])),
    optional("bootMode", "BootMode", Choice(&["UEFI", "UEFISecureBoot", "legacy"])).or("UEFI"),
    optional("installerArgs", "InstallerArgs", Text),
    optional("ignitionConfigOverride", "IgnitionConfigOverride", Text),
    optional("role", "Role", Choice(&["master", "worker", "arbiter"])).or("master"),
    optional("extraAnnotations", "ExtraAnnotations", BY_KIND),
    optional("extraLabels", "ExtraLabels", BY_KIND),
    optional("suppressedManifests", "SuppressedManifests", TEXTS),
    optional("pruneManifests", "PruneManifests", KINDS),
    optional("ironicInspect", "IronicInspect", Choice(&["", "disabled"])),
    required("templateRefs", "TemplateRefs", List(&REFERENCE)),
]);

const TEXTS: Shape = List(&Text);

const BY_KIND: Shape = Map(&Map(&Text));

const PLATFORM: Shape = Choice(&["", "BareMetal", "None", "VSphere", "Nutanix", "External"]);

const CLUSTER_TYPE: Shape =
    Choice(&["SNO", "HighlyAvailable", "HostedControlPlane", "HighlyAvailableArbiter"]);

const CLEANING_MODE: Shape = Choice(&["metadata", "disabled"]);

const LOCAL_REFERENCE: Shape = Struct(&[optional("name", "Name", Text)]);

const REFERENCE: Shape = Struct(&[required("name", "Name", Text), required("namespace", "Namespace", Text)]);

const KINDS: Shape =
    List(&Struct(&[required("apiVersion", "APIVersion", Text), required("kind", "Kind", Text)]));

const NETWORKS: Shape = List(&Struct(&[required("cidr", "CIDR", Text)]));

const POD_NETWORKS: Shape =
    List(&Struct(&[required("cidr", "CIDR", Text), optional("hostPrefix", "HostPrefix", Int32)]));

const TANG_SERVER: Shape =
    Struct(&[optional("url", "URL", Text), optional("thumbprint", "Thumbprint", Text)]);

const DISK_ENCRYPTION: Shape =
    Struct(&[optional("type", "Type", Text).or("none"), optional("tang", "Tang", List(&TANG_SERVER))]);

const PROXY: Shape = Struct(&[
    optional("httpProxy", "HTTPProxy", Text),
    optional("httpsProxy", "HTTPSProxy", Text),
    optional("noProxy", "NoProxy", Text),
]);

const REINSTALL: Shape = Struct(&[
    required("generation", "Generation", Text),
    required("preservationMode", "PreservationMode", Choice(&["None", "All", "ClusterIdentity"])).or("None"),
]);

const ROOT_DEVICE_HINTS: Shape = Struct(&[
    optional("deviceName", "DeviceName", Text),
    optional("hctl", "HCTL", Text),
    optional("model", "Model", Text),
    optional("vendor", "Vendor", Text),
    optional("serialNumber", "SerialNumber", Text),
    optional("minSizeGigabytes", "MinSizeGigabytes", Size),
    optional("wwn", "WWN", Text),
    optional("wwnWithExtension", "WWNWithExtension", Text),
    optional("wwnVendorExtension", "WWNVendorExtension", Text),
    optional("rotational", "Rotational", Optional(&Boolean)),
]);

const INTERFACE: Shape =
    Struct(&[required("name", "Name", Text), required("macAddress", "MacAddress", Text)]);

const NODE_NETWORK: Shape = Struct(&[
    optional("interfaces", "Interfaces", List(&INTERFACE)),
    optional("config", "NetConfig", NetworkState),
]);
