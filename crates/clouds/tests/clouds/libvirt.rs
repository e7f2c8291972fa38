//! The provider for libvirt. The tests here name only a socket that does not exist.

#[cfg(feature = "lab")]
mod lab;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use drover_clouds::{Hub, Settings, libvirt};
use drover_machines::{Capacity, Provider, ProviderError, contract};
use drover_manifest::FieldPath;
use serde_json::{Value, json};

use crate::suite::machine;

struct NoHub;

#[async_trait]
impl Hub for NoHub {
    async fn secret(&self, _: &str, _: &str) -> Result<Option<BTreeMap<String, Vec<u8>>>, ProviderError> {
        Ok(None)
    }

    async fn id(&self) -> Result<String, ProviderError> {
        Ok("cluster".into())
    }
}

fn provider(is_confined: bool) -> Arc<dyn Provider> {
    let providers =
        drover_clouds::providers(Arc::new(NoHub), Settings { is_confined, ..Settings::default() });
    providers.into_iter().find(|provider| provider.kind() == libvirt::KIND).unwrap()
}

/// With every field that the installer writes, and then these.
fn spec(changes: &Value) -> Value {
    let mut spec = json!({
        "apiVersion": "libvirtproviderconfig.k8s.io/v1alpha1",
        "kind": libvirt::KIND,
        "autostart": false,
        "cloudInit": null,
        "domainMemory": 8192,
        "domainVcpu": 4,
        "ignKey": "",
        "ignition": {"userDataSecret": "worker-user-data"},
        "networkInterfaceAddress": "192.0.2.0/24",
        "networkInterfaceHostname": "",
        "networkInterfaceName": "lab",
        "networkUUID": "",
        "uri": "qemu+unix:///system?socket=/nonexistent/libvirt-sock",
        "volume": {"baseVolumeID": "lab-base", "poolName": "lab", "volumeName": ""},
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    spec
}

#[test]
fn each_fault_in_a_spec_is_reported_at_its_field() {
    let volume =
        |key: &str, value: Value| json!({"volume": {"baseVolumeID": "b", "poolName": "p", key: value}});
    for (changes, expected) in [
        (json!({}), ""),
        (json!({"ignition": null, "ignKey": "/images/worker.ign", "networkInterfaceAddress": ""}), ""),
        (volume("volumeSize", json!(1_000_000)), ""),
        (json!({"domainMemory": 0, "domainVcpu": null}), "error domainMemory, error domainVcpu"),
        (json!({"domainMemory": "8Gi"}), "error domainMemory"),
        (json!({"domainVcpu": -1}), "error domainVcpu"),
        (json!({"uri": ""}), "error uri"),
        (json!({"volume": null}), "error volume.poolName, error volume.baseVolumeID"),
        (volume("volumeSize", json!("-1Gi")), "error volume.volumeSize"),
        (volume("volumeSize", json!("large")), "error volume.volumeSize"),
        (volume("volumeName", json!("a")), "error volume.volumeName"),
        (volume("size", json!(1)), "warning volume.size"),
        (json!({"networkInterfaceName": "a\nb"}), "error networkInterfaceName"),
        (json!({"networkInterfaceAddress": "192.0.2.12"}), "error networkInterfaceAddress"),
        (json!({"networkInterfaceAddress": "192.0.2.0/27"}), "error networkInterfaceAddress"),
        (json!({"networkInterfaceHostname": "a"}), "error networkInterfaceHostname"),
        (json!({"networkUUID": "a"}), "error networkUUID"),
        (json!({"ignition": null, "cloudInit": {"sshAccess": true}}), "error cloudInit, error ignition"),
        (json!({"ignition": {}}), "error ignition.userDataSecret"),
        (json!({"ignKey": "a"}), "warning ignKey"),
        (json!({"domainVCPU": 2}), "warning domainVCPU"),
    ] {
        let findings = drover_clouds::validate(&spec(&changes), &FieldPath::default());
        let found = findings
            .iter()
            .map(|each| format!("{} {}", if each.is_error() { "error" } else { "warning" }, each.field));
        assert_eq!(found.collect::<Vec<_>>().join(", "), expected, "{changes}");
    }
}

#[tokio::test]
async fn a_confined_process_declines_every_machine_and_runs_nothing() {
    let (confined, machine) = (provider(true), machine(1, spec(&json!({}))));
    let reason = confined.declines(&machine).unwrap();
    assert_eq!(confined.find(&machine).await, Err(ProviderError::Unavailable(reason)));
    assert_eq!(provider(false).declines(&machine), None);
}

#[tokio::test]
async fn a_machine_with_a_refused_uri_fails_and_can_be_deleted_unless_it_had_a_domain() {
    let provider = provider(false);
    for uri in [json!("qemu+ext:///system?command=/nonexistent"), json!(1)] {
        let mut machine = machine(1, spec(&json!({"uri": uri})));
        let outcome = provider.create(&machine).await;
        assert!(matches!(&outcome, Err(ProviderError::Invalid(said)) if said.contains("uri")), "{outcome:?}");
        assert_eq!(provider.scope(&machine), None);
        contract::delete(&*provider, &machine).await.unwrap();
        machine.spec.provider_id = Some("libvirt:///a".into());
        assert!(matches!(provider.find(&machine).await, Err(ProviderError::Unavailable(_))));
    }
}

#[tokio::test]
async fn the_capacity_is_read_from_a_valid_spec_without_asking_the_host() {
    let capacity = async |changes| provider(false).capacity(&machine(1, spec(&changes))).await;
    let expected = Capacity { cpus: 4, memory_mib: 8192, gpus: 0, architecture: None };
    assert_eq!(capacity(json!({})).await, Ok(Some(expected)));
    assert!(matches!(capacity(json!({"domainVcpu": 0})).await, Err(ProviderError::Invalid(_))));
}

#[tokio::test]
async fn a_host_that_cannot_be_reached_is_not_an_empty_host() {
    let (provider, machine) = (provider(false), machine(1, spec(&json!({}))));
    assert!(matches!(provider.find(&machine).await, Err(ProviderError::Unavailable(_))));
    assert!(matches!(provider.leftovers(&machine).await, Err(ProviderError::Unavailable(_))));
    assert!(matches!(provider.create(&machine).await, Err(ProviderError::Unavailable(_))));
}
