//! What is found wrong with a spec offline.

use drover_manifest::FieldPath;
use serde_json::{Value, json};

use super::{changed, installer_spec};

/// The fields with errors, or else those with warnings.
fn faults(fields: &Value, are_errors: bool) -> Vec<String> {
    let findings = drover_clouds::validate(&changed(installer_spec(), fields), &FieldPath::of(&[]));
    assert!(findings.iter().all(|each| each.is_error() == are_errors), "{findings:?}");
    findings.iter().map(|each| each.field.to_string()).collect()
}

#[test]
fn the_installers_spec_is_faultless_in_both_api_versions() {
    for version in ["machine.openshift.io/v1beta1", "awsproviderconfig.openshift.io/v1beta1"] {
        assert_eq!(faults(&json!({"apiVersion": version}), true), [""; 0]);
    }
}

#[test]
fn a_bad_or_unsupported_field_is_an_error_at_its_place() {
    let reservation = "cr-0123456789abcdef0";
    let host = json!({"affinity": "DedicatedHost", "dedicatedHost": {"allocationStrategy": "Dynamic"}});
    for (field, fields) in [
        ("ami", json!({"ami": {}})),
        ("ami.arn", json!({"ami": {"arn": "arn:aws:x"}})),
        ("instanceType", json!({"instanceType": 5})),
        ("deviceIndex", json!({"deviceIndex": -1})),
        ("securityGroups", json!({"securityGroups": []})),
        ("subnet.filters[0].values", json!({"subnet": {"filters": [{"name": "vpc-id"}]}})),
        ("iamInstanceProfile.filters", json!({"iamInstanceProfile": {"filters": [{"name": "a"}]}})),
        ("credentialsSecret.name", json!({"credentialsSecret": {"name": "../other"}})),
        ("placement.region", json!({"placement": {"region": "a.example/us-east-1"}})),
        (
            "placement.availabilityZone",
            json!({"placement": {"region": "us-east-1", "availabilityZone": "us-east-2a"}}),
        ),
        (
            "placement.host.dedicatedHost.allocationStrategy",
            json!({"placement": {"region": "us-east-1", "tenancy": "host", "host": host}}),
        ),
        ("placementGroupPartition", json!({"placementGroupPartition": 2})),
        ("networkInterfaceType", json!({"networkInterfaceType": "efa"})),
        ("loadBalancers[0].type", json!({"loadBalancers": [{"name": "a", "type": "application"}]})),
        ("loadBalancers[0].name", json!({"loadBalancers": [{"name": "a&b", "type": "network"}]})),
        ("capacityReservationId", json!({"marketType": "CapacityBlock"})),
        ("capacityReservationId", json!({"capacityReservationId": "cr-1"})),
        ("capacityReservationId", json!({"capacityReservationId": reservation, "spotMarketOptions": {}})),
        ("spotMarketOptions", json!({"marketType": "OnDemand", "spotMarketOptions": {}})),
        ("spotMarketOptions.maxPrice", json!({"spotMarketOptions": {"maxPrice": "cheap"}})),
        ("tags[0].name", json!({"tags": [{"name": "aws:own", "value": ""}]})),
        ("blockDevices[1].deviceName", json!({"blockDevices": [{"ebs": {}}, {"ebs": {}}]})),
        ("blockDevices[0].ebs", json!({"blockDevices": [{"deviceName": "/dev/xvdb"}]})),
    ] {
        assert_eq!(faults(&fields, true), [field], "{fields}");
    }
}

#[test]
fn what_has_no_effect_or_is_risky_is_a_warning() {
    let volume = |ebs| json!({"blockDevices": [{"ebs": ebs}]});
    for (field, fields) in [
        ("instanceTyp", json!({"instanceTyp": "m5.large"})),
        ("blockDevices[0].ebs.size", volume(json!({"size": 1}))),
        ("blockDevices[0].ebs.iops", volume(json!({"iops": 100, "volumeType": "gp2"}))),
        ("blockDevices[0].ebs.deleteOnTermination", volume(json!({"deleteOnTermination": false}))),
        ("tags[0].name", json!({"tags": [{"name": "drover-machine", "value": "mine"}]})),
        ("ami.filters", json!({"ami": {"filters": [{"name": "name", "values": ["coreos-*"]}]}})),
        ("subnet", json!({"subnet": {}})),
        ("subnet.arn", json!({"subnet": {"id": "subnet-1", "arn": "arn:aws:x"}})),
    ] {
        assert_eq!(faults(&fields, false), [field], "{fields}");
    }
}
