//! What is sent for a spec, and what is reported of it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_machines::Capacity;
use drover_test_clouds::azure::{SUBSCRIPTION, ZONELESS_REGION};

use super::*;

fn reference(rest: &str) -> Value {
    json!({"id": path(rest)})
}

#[tokio::test]
async fn an_installers_spec_makes_a_vm_that_is_reported_as_upstream_reports_it() {
    let lab = Lab::new();
    let machine = lab.machine(1, json!({"tags": {"team": "a \"b\" & c", "Drover-Machine": "mine"}}));
    let instance = lab.create(&machine).await.unwrap();

    let tags = json!({
        "team": "a \"b\" & c",
        "kubernetes.io_cluster.lab": "owned",
        "drover-cluster": "0c105e72-0000-4000-8000-000000000001",
        "drover-machine": machine.metadata.uid,
    });
    for rest in EVERYTHING {
        assert_eq!(lab.resource(rest)["tags"], tags, "{rest}");
    }
    let mut vm = lab.sent(VM);
    assert!(vm["properties"]["osProfile"]["adminPassword"].take().is_string());
    let identity = path("ManagedIdentity/userAssignedIdentities/lab-identity");
    assert_eq!(vm["identity"], json!({"type": "UserAssigned", "userAssignedIdentities": {identity: {}}}));
    let user_data = STANDARD.encode(&lab.cloud.secrets()["worker-user-data"]["userData"]);
    let expected = json!({
        "hardwareProfile": {"vmSize": "Standard_D4s_v3"},
        "networkProfile": {"networkInterfaces": [{"id": path(NIC), "properties": {"primary": true}}]},
        "osProfile": {"computerName": "lab-worker-1", "adminUsername": "capi", "adminPassword": null, "customData": user_data},
        "storageProfile": {
            "imageReference": reference("Compute/galleries/gallery_lab/images/lab-gen2/versions/latest"),
            "osDisk": {
                "name": "lab-worker-1_OSDisk", "osType": "Linux", "diskSizeGB": 128, "createOption": "FromImage",
                "deleteOption": "Delete", "managedDisk": {"storageAccountType": "Premium_LRS"},
            },
            "dataDisks": [{
                "name": "lab-worker-1_data", "lun": 0, "diskSizeGB": 64, "createOption": "Empty",
                "deleteOption": "Delete", "managedDisk": {"storageAccountType": "Premium_LRS"},
            }],
        },
    });
    assert_eq!(vm["properties"], expected);

    let group = format!("/subscriptions/{}/resourceGroups/lab-rg", SUBSCRIPTION.to_lowercase());
    let id = format!("{group}/providers/Microsoft.{VM}");
    assert_eq!(instance.provider_id, format!("azure://{id}"));
    assert_eq!(instance.provider_status, Some(json!({"vmId": id, "vmState": "Running"})));
    let facts =
        [&instance.instance_type, &instance.region, &instance.zone].map(|fact| fact.as_deref().unwrap());
    assert_eq!((facts, instance.is_interruptible), (["Standard_D4s_v3", "centralus", "2"], false));
    let addresses: Vec<_> =
        instance.addresses.iter().map(|each| format!("{} {}", each.type_, each.address)).collect();
    let expected = [
        "Hostname lab-worker-1",
        "InternalDNS lab-worker-1",
        "InternalDNS lab-worker-1.internal.example",
        "InternalIP 10.0.128.5",
        "ExternalIP 203.0.113.1",
        "ExternalDNS lab-lab-worker-1.centralus.cloudapp.example",
    ];
    assert_eq!(addresses, expected);
    assert_eq!(lab.provider.find(&machine).await.unwrap(), Some(instance));
}

#[tokio::test]
async fn an_interface_joins_its_groups_and_the_pools_of_each_family() {
    let lab = Lab::new();
    let changes = json!({
        "subnet": "dual", "internalLoadBalancer": "lab-internal", "natRule": 0,
        "securityGroup": "lab-nsg", "applicationSecurityGroups": ["lab-asg"],
    });
    let instance = lab.create(&lab.machine(1, changes)).await.unwrap();
    let nic = &lab.sent(NIC)["properties"];
    assert_eq!(nic["enableAcceleratedNetworking"], true);
    assert_eq!(nic["networkSecurityGroup"], reference("Network/networkSecurityGroups/lab-nsg"));
    for (index, suffix) in ["", "-v6"].into_iter().enumerate() {
        let properties = &nic["ipConfigurations"][index]["properties"];
        let pool =
            |name| reference(&format!("Network/loadBalancers/{name}/backendAddressPools/{name}{suffix}"));
        assert_eq!(properties["loadBalancerBackendAddressPools"], json!([pool("lab"), pool("lab-internal")]));
        assert_eq!(
            properties["applicationSecurityGroups"][0],
            reference("Network/applicationSecurityGroups/lab-asg")
        );
    }
    let rules = &nic["ipConfigurations"][0]["properties"]["loadBalancerInboundNatRules"];
    assert_eq!(rules, &json!([reference("Network/loadBalancers/lab/inboundNatRules/ssh")]));
    assert!(instance.addresses.iter().any(|each| each.address.starts_with("fd00::")));
}

#[tokio::test]
async fn each_option_reaches_its_field_of_the_vm() {
    let keys = reference("Compute/diskEncryptionSets/lab-keys");
    let reserved = reference("Compute/capacityReservationGroups/lab-reserved");
    let firmware =
        json!({"uefiSettings": {"secureBoot": "Disabled", "virtualizedTrustedPlatformModule": "Enabled"}});
    let uefi = json!({"secureBootEnabled": false, "vTpmEnabled": true});
    let encryption = json!({"securityEncryptionType": "VMGuestStateOnly", "diskEncryptionSet": keys});
    let ultra = json!({"storageAccountType": "UltraSSD_LRS", "diskEncryptionSet": keys});
    let customer = json!({"storageAccountURI": "https://logs.example/"});
    let first = json!({
        "spotVMOptions": {"maxPrice": "250m"},
        "sshPublicKey": STANDARD.encode("ssh-rsa AAAA me"),
        "image": {"publisher": "vendor", "offer": "os", "sku": "paid", "version": "1", "type": "MarketplaceWithPlan"},
        "osDisk": {"diskSizeGB": 30, "cachingType": "ReadOnly", "diskSettings": {"ephemeralStorageLocation": "Local"}},
        "securityProfile": {"encryptionAtHost": true, "settings": {"securityType": "TrustedLaunch", "trustedLaunch": firmware}},
        "diagnostics": {"boot": {"storageAccountType": "CustomerManaged", "customerManaged": customer}},
    });
    let first_fields = json!({
        "/plan": {"publisher": "vendor", "product": "os", "name": "paid"},
        "/properties/priority": "Spot",
        "/properties/evictionPolicy": "Delete",
        "/properties/billingProfile/maxPrice": 0.25,
        "/properties/osProfile/adminPassword": null,
        "/properties/osProfile/linuxConfiguration/ssh/publicKeys/0/keyData": "ssh-rsa AAAA me",
        "/properties/storageProfile/osDisk/diffDiskSettings/option": "Local",
        "/properties/storageProfile/osDisk/caching": "ReadOnly",
        "/properties/securityProfile": {"encryptionAtHost": true, "securityType": "TrustedLaunch", "uefiSettings": uefi},
        "/properties/diagnosticsProfile/bootDiagnostics": {"enabled": true, "storageUri": "https://logs.example/"},
    });
    let second = json!({
        "osDisk": {"osType": "Windows", "diskSizeGB": 128, "managedDisk": {"securityProfile": encryption}},
        "dataDisks": [{"nameSuffix": "fast", "diskSizeGB": 4, "lun": 7, "deletionPolicy": "Delete", "managedDisk": ultra}],
        "securityProfile": {"settings": {"securityType": "ConfidentialVM", "confidentialVM": firmware}},
        "diagnostics": {"boot": {"storageAccountType": "AzureManaged"}},
        "capacityReservationGroupID": reserved["id"],
    });
    let second_fields = json!({
        "/properties/osProfile/windowsConfiguration/additionalUnattendContent/1/settingName": "FirstLogonCommands",
        "/properties/storageProfile/osDisk/managedDisk/securityProfile": encryption,
        "/properties/storageProfile/dataDisks/0/managedDisk": ultra,
        "/properties/additionalCapabilities/ultraSSDEnabled": true,
        "/properties/securityProfile": {"securityType": "ConfidentialVM", "uefiSettings": uefi},
        "/properties/diagnosticsProfile/bootDiagnostics": {"enabled": true},
        "/properties/capacityReservation/capacityReservationGroup": reserved,
    });
    let defaults = json!({
        "apiVersion": "azureproviderconfig.openshift.io/v1beta1", "credentialsSecret": null, "userDataSecret": null,
        "vmSize": "", "location": "", "resourceGroup": "", "vnet": "", "subnet": "", "natRule": null,
    });
    let default_fields =
        json!({"/location": "centralus", "/properties/hardwareProfile/vmSize": "Standard_D4s_V3"});
    for (changes, fields) in [(first, first_fields), (second, second_fields), (defaults, default_fields)] {
        let lab = Lab::new();
        let machine = lab.machine(1, changes.clone());
        let instance = lab.create(&machine).await.unwrap();
        assert_eq!(instance.is_interruptible, changes["spotVMOptions"].is_object());
        let sent = lab.sent(VM);
        for (pointer, value) in fields.as_object().unwrap() {
            assert_eq!(sent.pointer(pointer).unwrap_or(&Value::Null), value, "{pointer}");
        }
        lab.delete_all_with(&machine).await;
    }
}

#[tokio::test]
async fn where_there_are_no_zones_a_machine_set_shares_an_availability_set_until_its_last_machine_goes() {
    const SET: &str = "Compute/availabilitySets/lab_workers-as";
    let lab = Lab::new();
    let [first, second, zoned] =
        [(1, ZONELESS_REGION), (2, ZONELESS_REGION), (3, "centralus")].map(|(number, region)| {
            let mut machine = lab.machine(number, json!({"zone": "", "location": region}));
            let labels = machine.metadata.labels.as_mut().unwrap();
            labels.insert("machine.openshift.io/cluster-api-machineset".into(), "workers".into());
            machine
        });
    assert_eq!(lab.create(&zoned).await.unwrap().zone, None);
    assert!(lab.resource(SET).is_null());
    for machine in [&first, &second] {
        assert_eq!(lab.create(machine).await.unwrap().zone.as_deref(), Some("1"));
    }
    assert_eq!(lab.sent(SET)["properties"]["platformFaultDomainCount"], 3);
    lab.delete(&zoned).await;
    lab.delete(&first).await;
    assert!(lab.resource(SET).is_object());
    lab.delete_all_with(&second).await;

    lab.cloud.edit(&path(SET), |_| {});
    let named = lab.machine(1, json!({"zone": "", "availabilitySet": "lab_workers-as"}));
    for machine in [&named, &first] {
        lab.create(machine).await.unwrap();
        assert_eq!(lab.sent(VM)["properties"]["availabilitySet"], reference(SET));
        lab.delete(machine).await;
    }
    assert_eq!(lab.cloud.inventory(), ["availability-set lab_workers-as"]);
}

#[tokio::test]
async fn capacity_is_what_the_region_lists_for_the_size() {
    let lab = Lab::new();
    let capacity = async |changes: Value| lab.provider.capacity(&lab.machine(0, changes)).await;
    let table = [
        ("", 4, 16384, 0, Some("amd64")),
        ("Standard_B2s", 2, 4096, 0, None),
        ("standard_m8-2ms", 2, 224_000, 0, Some("amd64")),
        ("Standard_NC6s_v3", 6, 114_688, 1, Some("amd64")),
        ("Standard_D2ps_v5", 2, 8192, 0, Some("arm64")),
    ];
    for (size, cpus, memory_mib, gpus, architecture) in table {
        let expected = Capacity { cpus, memory_mib, gpus, architecture: architecture.map(str::to_owned) };
        assert_eq!(capacity(json!({"vmSize": size, "location": ""})).await, Ok(Some(expected)));
    }
    for changes in [json!({"vmSize": "Standard_None"}), json!({"location": "x' or 'y"})] {
        assert!(matches!(capacity(changes).await, Err(ProviderError::Invalid(_))));
    }
}

#[tokio::test]
async fn encryption_at_host_that_is_off_is_not_sent() {
    let lab = Lab::new();
    lab.create(&lab.machine(1, json!({"securityProfile": {"encryptionAtHost": false}}))).await.unwrap();
    assert_eq!(lab.sent(VM)["properties"].get("securityProfile"), None);
}
