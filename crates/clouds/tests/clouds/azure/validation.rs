//! What `drover check` says of a spec.

use drover_manifest::FieldPath;

use super::*;

#[test]
fn each_fault_is_reported_at_its_field() {
    let disk =
        |changes| changed(json!({"nameSuffix": "a", "diskSizeGB": 4, "deletionPolicy": "Delete"}), changes);
    let encrypted = json!({"diskSizeGB": 1, "managedDisk": {"securityProfile": {"securityEncryptionType": "DiskWithVMGuestState"}}});
    let confidential = json!({"securityType": "ConfidentialVM", "confidentialVM": {"uefiSettings": {"secureBoot": "Enabled"}}});
    let table: Vec<(Value, &[&str])> = vec![
        (json!({}), &[]),
        (json!({"publicIP": "yes"}), &["publicIP"]),
        (json!({"natRule": -1}), &["natRule"]),
        (
            json!({"vmSzie": "a", "dataDisks": [disk(json!({"iops": 1}))]}),
            &["warning dataDisks[0].iops", "warning vmSzie"],
        ),
        (json!({"apiVersion": "v1"}), &["warning apiVersion"]),
        (json!({"natRule": 0, "publicLoadBalancer": ""}), &["warning natRule"]),
        (json!({"vnet": ""}), &["vnet"]),
        (json!({"applicationSecurityGroups": ["a", "b/c"]}), &["applicationSecurityGroups[1]"]),
        (json!({"availabilitySet": "a"}), &["availabilitySet"]),
        (json!({"sshPublicKey": "ssh-rsa AAAA"}), &["sshPublicKey"]),
        (json!({"capacityReservationGroupID": "a"}), &["capacityReservationGroupID"]),
        (json!({"spotVMOptions": {"maxPrice": -1}}), &[]),
        (json!({"spotVMOptions": {"maxPrice": "NaN"}}), &["spotVMOptions.maxPrice"]),
        (json!({"image": {}}), &["image"]),
        (json!({"image": {"publisher": "a", "offer": "b"}}), &["image.sku", "image.version"]),
        (json!({"image": {"resourceID": "/a", "offer": "b"}}), &["image.offer"]),
        (json!({"osDisk": {"osType": "Plan9"}}), &["osDisk.diskSizeGB", "osDisk.osType"]),
        (
            json!({"osDisk": {"diskSizeGB": 1, "diskSettings": {"ephemeralStorageLocation": "Local"}}}),
            &["osDisk.cachingType"],
        ),
        (
            json!({"dataDisks": [disk(json!({})), disk(json!({}))]}),
            &["dataDisks[1].lun", "dataDisks[1].nameSuffix"],
        ),
        (json!({"dataDisks": [disk(json!({"nameSuffix": "OSDisk"}))]}), &["dataDisks[0].nameSuffix"]),
        (json!({"dataDisks": [disk(json!({"deletionPolicy": ""}))]}), &["dataDisks[0].deletionPolicy"]),
        (json!({"osDisk": encrypted}), &["osDisk.managedDisk.securityProfile.securityEncryptionType"]),
        (
            json!({"osDisk": encrypted, "securityProfile": {"encryptionAtHost": true, "settings": confidential}}),
            &[
                "securityProfile.encryptionAtHost",
                "securityProfile.settings.confidentialVM.uefiSettings.virtualizedTrustedPlatformModule",
            ],
        ),
        (
            json!({"securityProfile": {"settings": {"securityType": "TrustedLaunch"}}}),
            &["securityProfile.settings.trustedLaunch"],
        ),
        (json!({"diagnostics": {"boot": {}}}), &["diagnostics.boot.storageAccountType"]),
        (
            json!({"tags": {"A": "", "a": "", "drover-cluster": "x"}}),
            &["tags.a", "warning tags.drover-cluster"],
        ),
    ];
    let base = azure::start().provider_spec();
    for (changes, expected) in table {
        let findings = drover_clouds::validate(&changed(base.clone(), changes.clone()), &FieldPath::of(&[]));
        let places = findings
            .iter()
            .map(|each| format!("{}{}", if each.is_error() { "" } else { "warning " }, each.field));
        let mut places: Vec<_> = places.collect();
        places.sort();
        assert_eq!(places, expected, "{changes}");
    }
}
