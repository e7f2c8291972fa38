//! The provider against a real libvirtd.

use std::process::Command;
use std::time::{Duration, Instant};

use drover_api::machine::Machine;
use drover_machines::{Provider, ProviderError, contract};
use drover_test_clouds::TestCloud;
use drover_test_clouds::libvirt::{self, BASE_VOLUME, Libvirt, POOL_PATH, USER_DATA};
use serde_json::json;

use crate::suite::{self, machine};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(250);

const FOREIGN_UUID: &str = "f0000000-0000-4000-8000-000000000001";

#[tokio::test]
async fn the_suite_passes() {
    suite::passes(&libvirt::start()).await;
}

#[tokio::test]
async fn a_domain_is_made_as_its_spec_says_and_has_addresses_once_it_has_a_lease() {
    let cloud = libvirt::start();
    let (provider, machine) = (suite::provider(&cloud), machine(1, cloud.provider_spec()));
    let uid = machine.metadata.uid.clone().unwrap();
    let made = provider.create(&machine).await.unwrap();
    assert_eq!((made.provider_id.as_str(), made.state.as_str()), (&*format!("libvirt:///{uid}"), "Running"));
    assert_eq!(made.provider_status.as_ref().unwrap()["instanceID"], *uid);
    assert_eq!(provider.find(&machine).await.unwrap(), Some(made));

    let ignition = volume_of(&machine, "ignition");
    assert_eq!(std::fs::read_to_string(cloud.volume(&ignition)).unwrap(), USER_DATA);
    let root = volume_of(&machine, "qcow2");
    let described = cloud.virsh(&format!("dumpxml {uid}; dominfo {uid}; vol-dumpxml {root} default"));
    for part in [
        "<memory unit='KiB'>16384<",
        "drover-cluster=\"0c105e72-",
        &format!("drover-machine=\"{uid}\""),
        &format!("<entry name='opt/com.coreos/config' file='{POOL_PATH}/{ignition}'/>"),
        &format!("<path>{POOL_PATH}/{BASE_VOLUME}</path>"),
        "<capacity unit='bytes'>1073741824<",
        "Autostart:      enable",
    ] {
        assert!(described.contains(part), "{part} is not in {described}");
    }
    assert_documents_fit_schemas(&cloud);

    // The blank disk asks for no address, but the network card's firmware does.
    let xml = cloud.virsh(&format!("dumpxml --inactive {uid}")).replace("dev='hd'", "dev='network'");
    cloud.virsh(&format!("destroy {uid}; define {}; start {uid}", cloud.file(&xml).display()));
    let deadline = Instant::now() + PATIENCE;
    let addresses = loop {
        let addresses = provider.find(&machine).await.unwrap().unwrap().addresses;
        if !addresses.is_empty() {
            break addresses;
        }
        assert!(Instant::now() < deadline, "no lease");
        tokio::time::sleep(POLL).await;
    };
    let addresses: Vec<_> = addresses.iter().map(|each| format!("{} {}", each.type_, each.address)).collect();
    assert_eq!(addresses, ["InternalIP 192.0.2.51", "Hostname lab-worker-1", "InternalDNS lab-worker-1"]);
    cloud.virsh(&format!("destroy {uid}"));
    assert_eq!(provider.find(&machine).await.unwrap().unwrap().state, "Shutoff");

    assert_no_failure_hides(&cloud, async || Ok(provider.find(&machine).await?.is_some())).await;
    cloud.virsh(&format!("undefine {uid}"));
    assert_no_failure_hides(&cloud, async || Ok(provider.leftovers(&machine).await?.len() == 3)).await;
    contract::delete(&*provider, &machine).await.unwrap();
    assert_eq!(cloud.inventory(), [""; 0]);
}

#[tokio::test]
async fn only_what_is_a_machines_own_is_replaced_or_deleted() {
    let cloud = libvirt::start();
    let provider = &*suite::provider(&cloud);
    an_interrupted_creation_goes_on_with_the_present_user_data(&cloud, provider).await;
    what_is_missing_is_awaited_and_what_cannot_work_fails(&cloud, provider).await;
    odd_names_stay_text_and_a_shared_config_is_kept(&cloud, provider).await;
    upstreams_domain_is_left_alone_until_its_machine_is_taken_over(&cloud, provider).await;
    assert_documents_fit_schemas(&cloud);
    a_domain_whose_network_was_removed_is_found_and_deleted(&cloud, provider).await;
}

async fn a_domain_whose_network_was_removed_is_found_and_deleted(cloud: &Libvirt, provider: &dyn Provider) {
    let machine = machine(5, cloud.provider_spec());
    let made = provider.create(&machine).await.unwrap();
    cloud.virsh("net-destroy lab; net-undefine lab");
    assert_eq!(provider.find(&machine).await.unwrap(), Some(made));
    contract::delete(provider, &machine).await.unwrap();
    let left = cloud.virsh("list --all --name; vol-list default");
    assert!(!left.contains("lab-worker-5"), "{left}");
}

fn volume_of(machine: &Machine, extension: &str) -> String {
    let (name, uid) = (machine.metadata.name.as_ref().unwrap(), machine.metadata.uid.as_ref().unwrap());
    format!("{name}_{uid}.{extension}")
}

fn assert_documents_fit_schemas(cloud: &Libvirt) {
    for (root, schema) in [("<domain", "domain"), ("<volume", "storagevol")] {
        let documents = cloud.documents().into_iter().filter(|each| each.starts_with(root));
        let files: Vec<_> = documents.map(|each| cloud.file(&each)).collect();
        assert!(!files.is_empty());
        let schema = format!("/usr/share/libvirt/schemas/{schema}.rng");
        let output =
            Command::new("xmllint").args(["--noout", "--relaxng", &schema]).args(files).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Fails each of the calls that `look` makes, in turn.
async fn assert_no_failure_hides(cloud: &Libvirt, look: impl AsyncFn() -> Result<bool, ProviderError>) {
    for calls in 0.. {
        cloud.fail_after(calls);
        let outcome = look().await;
        assert!(matches!(outcome, Ok(true) | Err(ProviderError::Unavailable(_))), "{calls}: {outcome:?}");
        if !cloud.has_failed() {
            assert!(calls > 10 && outcome.is_ok(), "{calls}: {outcome:?}");
            break;
        }
    }
}

async fn an_interrupted_creation_goes_on_with_the_present_user_data(
    cloud: &Libvirt,
    provider: &dyn Provider,
) {
    let machine = machine(1, cloud.provider_spec());
    let ignition = volume_of(&machine, "ignition");
    cloud.virsh(&format!("vol-create-as default {ignition} 4096 --format raw; net-destroy lab"));
    let outcome = provider.create(&machine).await;
    assert!(
        matches!(&outcome, Err(ProviderError::Unavailable(said)) if said.contains("not active")),
        "{outcome:?}"
    );
    assert_eq!(std::fs::read_to_string(cloud.volume(&ignition)).unwrap(), USER_DATA);
    std::fs::write(cloud.volume(&ignition), vec![0; USER_DATA.len()]).unwrap();
    cloud.virsh("net-start lab");
    provider.create(&machine).await.unwrap();
    assert_eq!(std::fs::read_to_string(cloud.volume(&ignition)).unwrap(), USER_DATA);
    assert_eq!(cloud.inventory().len(), 4);

    let mut edited = machine.clone();
    let spec = edited.spec.provider_spec.value.as_mut().unwrap();
    (spec["volume"], spec["networkInterfaceName"]) = (json!("no mapping"), json!("other"));
    contract::delete(provider, &edited).await.unwrap();
    assert_eq!(cloud.inventory(), [""; 0]);
}

async fn what_is_missing_is_awaited_and_what_cannot_work_fails(cloud: &Libvirt, provider: &dyn Provider) {
    for (pointer, value, is_final, words) in [
        ("/volume/poolName", json!("absent"), false, "no pool absent"),
        ("/volume/baseVolumeID", json!("absent"), false, "absent"),
        ("/networkInterfaceName", json!("absent"), false, "no network absent"),
        ("/networkInterfaceAddress", json!("198.51.100.0/24"), false, "has the subnet 192.0.2.0/24"),
        ("/ignition/userDataSecret", json!("absent"), false, "does not exist"),
        ("/domainVcpu", json!(1000), true, "unsupported configuration"),
        ("/domainMemory", json!("much"), true, "domainMemory"),
    ] {
        let mut spec = cloud.provider_spec();
        *spec.pointer_mut(pointer).unwrap() = value;
        let machine = machine(2, spec);
        let error = provider.create(&machine).await.unwrap_err();
        let outcome = (matches!(error, ProviderError::Invalid(_)), error.to_string().contains(words));
        assert_eq!(outcome, (is_final, true), "{pointer}: {error}");
        contract::delete(provider, &machine).await.unwrap();
    }
    assert_eq!(cloud.inventory(), [""; 0]);
}

async fn odd_names_stay_text_and_a_shared_config_is_kept(cloud: &Libvirt, provider: &dyn Provider) {
    let odd = "--a'; echo <b> & c";
    std::fs::write(cloud.volume(odd), vec![0; 4096]).unwrap();
    cloud.virsh("pool-refresh default; vol-create-as default shared.ign 2 --format raw");
    let before = cloud.inventory();
    let mut spec = cloud.provider_spec();
    (spec["ignition"], spec["ignKey"]) = (json!(null), json!(format!("{POOL_PATH}/shared.ign")));
    (spec["volume"]["baseVolumeID"], spec["volume"]["volumeSize"]) = (odd.into(), "1Ki".into());
    let mut machine = machine(3, spec);
    machine.metadata.name = Some("1".into());
    provider.create(&machine).await.unwrap();
    let root = cloud.virsh(&format!("vol-dumpxml {} default", volume_of(&machine, "qcow2")));
    assert!(root.contains("<capacity unit='bytes'>4096<"), "{root}");
    contract::delete(provider, &machine).await.unwrap();
    assert_eq!(cloud.inventory(), before);
}

async fn upstreams_domain_is_left_alone_until_its_machine_is_taken_over(
    cloud: &Libvirt,
    provider: &dyn Provider,
) {
    cloud.virsh("vol-create-as default lab-worker-4_cloud-init 1 --format raw");
    let unrelated = cloud.inventory();
    let domain = cloud.file(&format!(
        "<domain type='qemu' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
           <name>lab-worker-4</name><uuid>{FOREIGN_UUID}</uuid><memory>16384</memory><os><type>hvm</type></os>
           <devices>
             <disk type='file'><source file='{POOL_PATH}/lab-worker-4'/><target dev='vda'/></disk>
             <interface type='network'><mac address='02:00:00:00:00:04'/><source network='lab'/></interface>
           </devices>
           <qemu:commandline>
             <qemu:arg value='-fw_cfg'/>
             <qemu:arg value='name=opt/com.coreos/config,file={POOL_PATH}/lab-worker-4.ignition'/>
           </qemu:commandline>
         </domain>"
    ));
    cloud.virsh(&format!(
        "vol-create-as default lab-worker-4 1; vol-create-as default lab-worker-4.ignition 1; define {}; \
         net-update lab add ip-dhcp-host \"<host mac='02:00:00:00:00:04' name='lab-worker-4' ip='192.0.2.60'/>\"",
        domain.display()
    ));
    let before = cloud.inventory();
    let mut machine = machine(4, cloud.provider_spec());
    let outcome = provider.create(&machine).await;
    let is_refused =
        matches!(&outcome, Err(ProviderError::Unavailable(said)) if said.contains("not this Machine's"));
    assert!(is_refused, "{outcome:?}");
    contract::delete(provider, &machine).await.unwrap();
    assert_eq!(provider.survey(&machine).await.unwrap(), []);
    assert_eq!(cloud.inventory(), before);

    machine.status = serde_json::from_value(json!({"providerStatus": {"instanceID": FOREIGN_UUID}})).unwrap();
    assert_eq!(provider.create(&machine).await.unwrap().provider_id, format!("libvirt:///{FOREIGN_UUID}"));
    assert_eq!(cloud.inventory(), before);
    contract::delete(provider, &machine).await.unwrap();
    assert_eq!(cloud.inventory(), unrelated);
}
