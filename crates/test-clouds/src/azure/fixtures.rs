//! What the mock's subscription has before any machine, as an installer would have left it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::store::Store;

/// Its one subscription.
pub const SUBSCRIPTION: &str = "5AB5C21B-0000-4000-8000-00000000000A";
/// The resource group for machines.
pub const GROUP: &str = "Lab-RG";
/// The one client secret that it accepts.
pub const CLIENT_SECRET: &str = "mock~secret&with=marks+in%it";
/// The one federated token that it accepts.
pub const ASSERTION: &str = "mock.federated.token";
/// A region without availability zones.
pub const ZONELESS_REGION: &str = "northcentralus";

pub const REGION: &str = "centralus";
pub const NETWORK_GROUP: &str = "lab-network-rg";
pub const TENANT: &str = "7e4a4700-0000-4000-8000-00000000000b";
pub const CLIENT: &str = "c11e4700-0000-4000-8000-00000000000c";

/// Each with its capabilities.
pub const SIZES: [(&str, &str); 5] = [
    ("Standard_D4s_v3", "vCPUs=4 vCPUsAvailable=4 MemoryGB=16 CpuArchitectureType=x64"),
    ("Standard_B2s", "vCPUs=2 MemoryGB=4"),
    ("Standard_M8-2ms", "vCPUs=8 vCPUsAvailable=2 MemoryGB=218.75 CpuArchitectureType=x64"),
    ("Standard_NC6s_v3", "vCPUs=6 MemoryGB=112 GPUs=1 CpuArchitectureType=x64"),
    ("Standard_D2ps_v5", "vCPUs=2 MemoryGB=8 CpuArchitectureType=Arm64"),
];

/// The publisher whose images need a purchase plan.
pub const VENDOR: &str = "vendor";

/// The ID of a resource in [`GROUP`], from what follows `Microsoft.`, such as `Compute/disks/a`.
pub fn path(rest: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers/Microsoft.{rest}")
}

pub fn install(store: &mut Store) {
    let subnets = path("Network/virtualNetworks/lab-vnet/subnets").replace(GROUP, NETWORK_GROUP);
    store.plant(&format!("{subnets}/lab-worker-subnet"), json!({"addressPrefix": "10.0.128.0/17"}));
    store.plant(&format!("{subnets}/dual"), json!({"addressPrefixes": ["10.0.0.0/17", "fd00::/64"]}));
    for name in ["lab", "lab-internal"] {
        let balancer = path(&format!("Network/loadBalancers/{name}"));
        let mut part = |collection: &str, name: &str| {
            let id = format!("{balancer}/{collection}/{name}");
            store.plant(&id, json!({}));
            json!({"id": id, "name": name})
        };
        let pools = [part("backendAddressPools", name), part("backendAddressPools", &format!("{name}-v6"))];
        let rules = [part("inboundNatRules", "ssh")];
        store.plant(&balancer, json!({"backendAddressPools": pools, "inboundNatRules": rules}));
    }
    for rest in [
        "Network/networkSecurityGroups/lab-nsg",
        "Network/applicationSecurityGroups/lab-asg",
        "ManagedIdentity/userAssignedIdentities/lab-identity",
        "Compute/galleries/gallery_lab/images/lab-gen2/versions/latest",
        "Compute/diskEncryptionSets/lab-keys",
        "Compute/capacityReservationGroups/lab-reserved",
    ] {
        store.plant(&path(rest), json!({}));
    }
}

pub fn skus(region: &str) -> Vec<Value> {
    let zones: &[&str] = if region == REGION { &["1", "2", "3"] } else { &[] };
    let places = json!([{"location": region, "zones": zones}]);
    let sizes = SIZES.map(|(name, facts)| {
        let facts = facts.split(' ').filter_map(|fact| fact.split_once('='));
        let facts: Vec<_> = facts.map(|(name, value)| json!({"name": name, "value": value})).collect();
        json!({"resourceType": "virtualMachines", "name": name, "locationInfo": places, "capabilities": facts})
    });
    let capabilities = json!([{"name": "MaximumPlatformFaultDomainCount", "value": "3"}]);
    let aligned =
        json!({"resourceType": "availabilitySets", "name": "Aligned", "capabilities": capabilities});
    sizes.into_iter().chain([aligned]).collect()
}

pub fn secrets() -> BTreeMap<String, BTreeMap<String, String>> {
    let secrets = json!({
        "azure-cloud-credentials": {
            "azure_subscription_id": SUBSCRIPTION,
            "azure_tenant_id": TENANT,
            "azure_client_id": CLIENT,
            "azure_client_secret": CLIENT_SECRET,
            "azure_region": REGION,
            "azure_resourcegroup": GROUP,
            "azure_resource_prefix": crate::CLUSTER_NAME,
        },
        "worker-user-data": {"userData": r#"{"ignition":{"version":"3.2.0"}}"#},
    });
    serde_json::from_value(secrets).unwrap()
}

pub fn provider_spec() -> Value {
    let image =
        format!("/resourceGroups/{GROUP}/providers/Microsoft.Compute/galleries/gallery_lab/images/lab-gen2");
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "AzureMachineProviderSpec",
        "metadata": {"creationTimestamp": null},
        "credentialsSecret": {"name": "azure-cloud-credentials", "namespace": "openshift-machine-api"},
        "userDataSecret": {"name": "worker-user-data"},
        "location": REGION,
        "zone": "2",
        "resourceGroup": GROUP,
        "vmSize": SIZES[0].0,
        "image": {"publisher": "", "offer": "", "sku": "", "version": "", "resourceID": image + "/versions/latest"},
        "osDisk": {
            "osType": "Linux",
            "diskSizeGB": 128,
            "diskSettings": {},
            "managedDisk": {"storageAccountType": "Premium_LRS", "securityProfile": {"diskEncryptionSet": {}}},
        },
        "dataDisks": [{"nameSuffix": "data", "diskSizeGB": 64, "lun": 0, "deletionPolicy": "Delete"}],
        "managedIdentity": "lab-identity",
        "networkResourceGroup": NETWORK_GROUP,
        "vnet": "lab-vnet",
        "subnet": "lab-worker-subnet",
        "publicIP": true,
        "publicLoadBalancer": "lab",
        "acceleratedNetworking": true,
        "securityProfile": {"settings": {}},
        "diagnostics": {},
    })
}
