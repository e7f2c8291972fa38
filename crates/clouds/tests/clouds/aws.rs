//! The provider for EC2.

mod balancers;
mod canned;
#[cfg(feature = "lab")]
mod lab;
mod mock;
mod validation;

use drover_api::machine::Machine;
use serde_json::{Value, json};

fn worker(fields: &Value) -> Machine {
    crate::suite::machine(1, changed(installer_spec(), fields))
}

/// As the installer writes one for a worker, with its empty values.
fn installer_spec() -> Value {
    let named = |name| json!({"filters": [{"name": "tag:Name", "values": [name]}]});
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "AWSMachineProviderConfig",
        "metadata": {"creationTimestamp": null},
        "ami": {"id": "ami-1"},
        "blockDevices": [
            {"ebs": {"encrypted": true, "iops": 0, "kmsKey": {"arn": ""}, "volumeSize": 120, "volumeType": "gp3"}},
        ],
        "capacityReservationId": "",
        "credentialsSecret": {"name": "aws-cloud-credentials"},
        "deviceIndex": 0,
        "iamInstanceProfile": {"id": "lab-worker-profile"},
        "instanceType": "m6i.xlarge",
        "metadataServiceOptions": {},
        "placement": {"availabilityZone": "us-east-1a", "region": "us-east-1"},
        "publicIp": null,
        "securityGroups": [named("lab-node"), named("lab-lb")],
        "subnet": named("lab-private"),
        "tags": [{"name": "kubernetes.io/cluster/lab", "value": "owned"}],
        "userDataSecret": {"name": "worker-user-data"},
    })
}

/// With some of its top fields replaced.
fn changed(mut spec: Value, fields: &Value) -> Value {
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    spec
}
