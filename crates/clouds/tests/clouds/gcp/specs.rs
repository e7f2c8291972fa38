//! What a spec asks of the cloud, and the specs that are refused.

use drover_machines::Capacity;
use drover_manifest::FieldPath;
use drover_test_clouds::TestCloud;
use drover_test_clouds::gcp::ZONE;
use serde_json::{Value, json};

use super::{CLUSTER, Lab, assert_error, labelled, with};
use crate::suite;

fn findings(spec: &Value) -> Vec<String> {
    let all = drover_clouds::validate(spec, &FieldPath::default());
    all.iter()
        .map(|each| format!("{} {}", if each.is_error() { "error" } else { "warning" }, each.field))
        .collect()
}

#[tokio::test]
async fn a_full_spec_becomes_one_insert_and_is_described_as_openshift_does() {
    let lab = Lab::new();
    let key = json!({"kmsKey": {"name": "k", "keyRing": "r", "location": "global"}, "kmsKeyServiceAccount": "kms@a"});
    let fields = json!({
        "apiVersion": "gcpprovider.openshift.io/v1beta1",
        "machineType": "n2d-standard-4",
        "canIPForward": true,
        "labels": {"team": "a", "drover-machine": "mine"},
        "gcpMetadata": [{"key": "motd", "value": "\"}], &x=1\n"}, {"key": "empty", "value": null}],
        "disks": [{"boot": true, "autoDelete": true, "image": "lab-rhcos", "sizeGb": 128, "type": "pd-ssd", "encryptionKey": key}],
        "networkInterfaces": [
            {"projectID": "host-project", "network": "lab-network", "subnetwork": "lab-worker-subnet", "publicIP": true},
        ],
        "serviceAccounts": [{"email": "w@a", "scopes": ["s"]}],
        "gpus": [{"type": "nvidia-tesla-t4"}],
        "provisioningModel": "Spot",
        "onHostMaintenance": "Terminate",
        "shieldedInstanceConfig": {"secureBoot": "Enabled", "integrityMonitoring": "Disabled"},
        "confidentialCompute": "AMDEncryptedVirtualizationNestedPaging",
        "resourceManagerTags": [{"parentID": "1234", "key": "env", "value": "a b"}],
    });
    let machine = lab.create(lab.machine(1, fields)).await;
    let marks = json!({"drover-cluster": CLUSTER, "drover-machine": machine.metadata.uid, "kubernetes-io-cluster-lab": "owned"});
    let disk = json!({
        "boot": true,
        "autoDelete": true,
        "diskEncryptionKey": {
            "kmsKeyName": "projects/lab-project/locations/global/keyRings/r/cryptoKeys/k",
            "kmsKeyServiceAccount": "kms@a",
        },
        "initializeParams": {
            "diskName": "lab-worker-1-41ba217d56-0",
            "diskSizeGb": "128",
            "diskType": "zones/us-central1-a/diskTypes/pd-ssd",
            "sourceImage": "projects/lab-project/global/images/lab-rhcos",
            "labels": marks,
            "resourceManagerTags": {"1234/env": "a b"},
        },
    });
    let insert = json!({
        "name": "lab-worker-1",
        "machineType": "zones/us-central1-a/machineTypes/n2d-standard-4",
        "canIpForward": true,
        "deletionProtection": false,
        "labels": with(marks, json!({"team": "a"})),
        "tags": {"items": ["lab-worker"]},
        "params": {"resourceManagerTags": {"1234/env": "a b"}},
        "metadata": {"items": [
            {"key": "drover-target-pools", "value": "lab-api"},
            {"key": "empty", "value": ""},
            {"key": "motd", "value": "\"}], &x=1\n"},
            {"key": "user-data", "value": lab.cloud.secrets()["worker-user-data"]["userData"]},
        ]},
        "disks": [disk],
        "networkInterfaces": [{
            "network": "projects/host-project/global/networks/lab-network",
            "subnetwork": "projects/host-project/regions/us-central1/subnetworks/lab-worker-subnet",
            "accessConfigs": [{"type": "ONE_TO_ONE_NAT"}],
        }],
        "serviceAccounts": [{"email": "w@a", "scopes": ["s"]}],
        "guestAccelerators": [{"acceleratorType": "zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4", "acceleratorCount": 1}],
        "scheduling": {"provisioningModel": "SPOT", "onHostMaintenance": "TERMINATE", "automaticRestart": false},
        "shieldedInstanceConfig": {"enableSecureBoot": true, "enableVtpm": true, "enableIntegrityMonitoring": false},
        "confidentialInstanceConfig": {"enableConfidentialCompute": true, "confidentialInstanceType": "SEV_SNP"},
    });
    assert_eq!(lab.cloud.engine().inserts, [insert]);

    let found = lab.provider.find(&machine).await.unwrap().unwrap();
    let addresses: Vec<_> =
        found.addresses.iter().map(|each| format!("{} {}", each.type_, each.address)).collect();
    let expected = [
        "InternalIP 10.0.0.1",
        "ExternalIP 203.0.113.1",
        "InternalDNS lab-worker-1.us-central1-a.c.lab-project.internal",
        "InternalDNS lab-worker-1.c.lab-project.internal",
        "InternalDNS lab-worker-1",
    ];
    assert_eq!(addresses, expected);
    assert_eq!(found.provider_id, "gce://lab-project/us-central1-a/lab-worker-1");
    let labels = [found.instance_type, found.region, found.zone].map(Option::unwrap);
    assert_eq!(labels, ["n2d-standard-4", "us-central1", "us-central1-a"]);
    assert_eq!(
        found.provider_status,
        Some(json!({"instanceId": "lab-worker-1", "instanceState": "RUNNING"}))
    );
    assert!(found.is_interruptible);
}

#[tokio::test]
async fn the_least_spec_gets_openshifts_defaults_even_for_windows_and_the_longest_name() {
    let cloud = drover_test_clouds::gcp::start();
    let mut secrets = cloud.secrets();
    let script = "<powershell>Start</powershell>\n<persist>true</persist>\n";
    secrets.insert("worker-user-data".into(), [("userData".into(), script.into())].into());
    let lab =
        Lab { provider: suite::provider_with(&cloud, CLUSTER, secrets, suite::settings(&cloud)), cloud };
    let spec = json!({
        "kind": "GCPMachineProviderSpec",
        "region": "us-central1",
        "zone": "us-central1-a",
        "disks": [{"boot": true, "image": "projects/lab-project/global/images/lab-rhcos"}],
        "preemptible": true,
    });
    assert_eq!(findings(&spec), ["warning disks[0].autoDelete", "warning serviceAccounts"]);
    let mut machine = labelled(suite::machine(1, spec), "os-id", "Windows");
    machine.metadata.name = Some("w".repeat(63));
    lab.create(machine).await;
    let insert = lab.cloud.engine().inserts[0].clone();
    assert_eq!(insert["machineType"], "zones/us-central1-a/machineTypes/n1-standard-4");
    assert_eq!(insert["tags"]["items"], json!(["lab-worker"]));
    assert_eq!(
        insert["metadata"]["items"],
        json!([{"key": "sysprep-specialize-script-ps1", "value": "Start"}])
    );
    assert_eq!(
        insert["scheduling"],
        json!({"preemptible": true, "onHostMaintenance": "TERMINATE", "automaticRestart": false})
    );
    assert_eq!(insert.get("shieldedInstanceConfig"), None);
}

#[tokio::test]
async fn capacity_comes_from_the_machine_type_and_the_specs_gpus() {
    let lab = Lab::new();
    let cards = json!([{"guestAcceleratorType": "nvidia-tesla-a100", "guestAcceleratorCount": 2}]);
    for (name, offer) in [
        ("a2-highgpu-2g", json!({"guestCpus": 24, "memoryMb": 174_080, "accelerators": cards})),
        ("c4a-standard-1", json!({"guestCpus": 1, "memoryMb": 4096})),
    ] {
        lab.cloud.engine().put(&format!("{ZONE}/machineTypes/{name}"), offer);
    }
    let capacity = async |fields| {
        let mut like = lab.machine(0, fields);
        (like.metadata.name, like.metadata.uid, like.metadata.labels) = (None, None, None);
        lab.provider.capacity(&like).await
    };
    let cases = [
        (json!({}), 4, 16384, 0, "amd64"),
        (json!({"machineType": "", "gpus": [{"type": "nvidia-tesla-t4"}]}), 4, 15360, 1, "amd64"),
        (json!({"machineType": "t2a-standard-4"}), 4, 16384, 0, "arm64"),
        (json!({"machineType": "c4a-standard-1"}), 1, 4096, 0, "arm64"),
        (json!({"machineType": "a2-highgpu-2g"}), 24, 174_080, 2, "amd64"),
    ];
    for (fields, cpus, memory_mib, gpus, architecture) in cases {
        let expected = Capacity { cpus, memory_mib, gpus, architecture: Some(architecture.into()) };
        assert_eq!(capacity(fields).await, Ok(Some(expected)));
    }
    assert_error(&capacity(json!({"machineType": "n9-huge"})).await.unwrap_err(), "Invalid", "notFound");
    assert_error(&capacity(json!({"machineType": "../a"})).await.unwrap_err(), "Invalid", "is not a name");
}

#[test]
fn each_fault_is_found_at_its_field() {
    let usual = drover_test_clouds::gcp::start().provider_spec();
    assert_eq!(findings(&usual), [""; 0]);
    let disk = |fields| json!({"disks": [with(usual["disks"][0].clone(), fields)]});
    let cases = [
        (json!({"zone": "europe-west1-b"}), "error zone"),
        (json!({"region": ""}), "error region"),
        (json!({"projectID": "../other"}), "error projectID"),
        (json!({"projectID": "1234"}), "error projectID"),
        (json!({"machineType": 4}), "error machineType"),
        (json!({"disks": []}), "error disks"),
        (disk(json!({"image": ""})), "error disks[0].image"),
        (disk(json!({"sizeGb": 8})), "error disks[0].sizeGb"),
        (disk(json!({"sizeGB": 80})), "warning disks[0].sizeGB"),
        (
            disk(json!({"encryptionKey": {"kmsKeyServiceAccount": "a"}})),
            "error disks[0].encryptionKey.kmsKey",
        ),
        (json!({"networkInterfaces": [{"network": "a"}]}), "error networkInterfaces[0].subnetwork"),
        (json!({"targetPools": ["a/../b?c"]}), "error targetPools[0]"),
        (json!({"labels": {"team": "A"}}), "error labels.team"),
        (json!({"gcpMetadata": [{"key": "a"}, {"key": "a"}]}), "error gcpMetadata[1].key"),
        (json!({"serviceAccounts": [{"email": "a"}]}), "error serviceAccounts[0].scopes"),
        (json!({"credentialsSecret": {}}), "error credentialsSecret.name"),
        (json!({"provisioningModel": "spot"}), "error provisioningModel"),
        (json!({"provisioningModel": "Spot", "preemptible": true}), "error provisioningModel"),
        (json!({"preemptible": true, "restartPolicy": "Always"}), "error restartPolicy"),
        (json!({"gpus": [{"type": "a"}], "onHostMaintenance": "Migrate"}), "error onHostMaintenance"),
        (json!({"confidentialCompute": "Enabled"}), "error onHostMaintenance"),
        (
            json!({"shieldedInstanceConfig": {"virtualizedTrustedPlatformModule": "Disabled"}}),
            "error shieldedInstanceConfig.integrityMonitoring",
        ),
        (
            json!({"resourceManagerTags": [{"parentID": "1", "key": "a/b", "value": "c"}]}),
            "error resourceManagerTags[0].key",
        ),
    ];
    for (fields, finding) in cases {
        assert_eq!(findings(&with(usual.clone(), fields)), [finding]);
    }
}

#[tokio::test]
async fn a_machine_that_can_never_have_an_instance_fails_and_can_be_deleted() {
    let lab = Lab::new();
    let named = |name: &str| {
        let mut machine = lab.machine(1, json!({}));
        machine.metadata.name = Some(name.to_owned());
        machine
    };
    let cases = [
        (lab.machine(1, json!({"zone": "us-central1-z"})), "Unknown zone"),
        (lab.machine(1, json!({"projectID": "no-project"})), "'projects/no-project' was not found"),
        (lab.machine(1, json!({"zone": "a/../b"})), "is not a name"),
        (lab.machine(1, json!({"disks": "many", "credentialsSecret": {"name": "missing"}})), "disks"),
        (lab.machine(1, json!({"machineType": "n9-huge"})), "resource.machineType"),
        (labelled(lab.machine(1, json!({})), "cluster-api-cluster", ""), "needs the label"),
        (named("1234"), "cannot name an instance"),
        (named("a\" OR name=\"b"), "cannot name an instance"),
    ];
    for (machine, words) in cases {
        assert_eq!(lab.provider.find(&machine).await, Ok(None));
        assert_error(&lab.failure(&machine).await, "Invalid", words);
        lab.delete(&machine).await;
    }
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn a_spec_that_was_spoilt_after_the_creation_hides_no_instance() {
    let lab = Lab::new();
    let mut machine = lab.machine(1, json!({"zone": "us-central1-b", "projectID": "other", "disks": 3}));
    machine.spec.provider_id = lab.create(lab.machine(1, json!({}))).await.spec.provider_id;
    lab.delete(&machine).await;
    assert_eq!(lab.cloud.inventory(), [""; 0]);
}
