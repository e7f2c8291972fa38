use drover_api::site::ClusterInstance;
use drover_host_protocol::{Area, SEED_FILE, Seed};

use super::*;
use crate::blueprint::misfits;
use crate::ignition;

const OVERRIDES: &str = "agent-install.openshift.io/install-config-overrides";

/// A type and one number, which is all that the check looks for.
const KEY: &str = "AAAAB3NzaC1yc2EAAAABIw==";

#[track_caller]
fn assert_refused(outcome: Result<Blueprint, Vec<String>>, part: &str) {
    let faults = outcome.err().unwrap_or_default().join("; ");
    assert!(faults.contains(part) && faults.is_empty() == part.is_empty(), "{part:?} is not in {faults:?}");
}

#[test]
#[rustfmt::skip]
fn each_setting_of_a_cluster_is_honoured_or_refused_by_name() {
    let spec = |spec: Value| json!({"spec": spec});
    let networking = |own: Value| spec(json!({"networking": own}));
    let overrides = |own: Value| json!({"metadata": {"annotations": {OVERRIDES: own.to_string()}}});
    let three = |mut more: Value| {
        more["provisionRequirements"] = json!({"controlPlaneAgents": 3});
        spec(more)
    };
    let table = [
        (json!({}), ""),
        (three(json!({"apiVIP": "192.0.2.100", "ingressVIPs": ["192.0.2.101"]})), ""),
        (three(json!({"networking": {"userManagedNetworking": true}})), ""),
        (three(json!({})), "need apiVIPs"),
        (three(json!({"apiVIP": "198.51.100.1"})), "the VIP 198.51.100.1 is not in a machineNetwork"),
        (three(json!({"apiVIP": "192.0.2.100", "ingressVIP": "192.0.2.100"})), "both the API and ingress"),
        (three(json!({"apiVIP": "192.0.2.255"})), "the first or last address of 192.0.2.0/24"),
        (three(json!({"apiVIP": "near"})), "`near` is not an address"),
        (three(json!({"apiVIP": "192.0.2.100", "platformType": "None"})), "there are no VIPs"),
        (spec(json!({"provisionRequirements": {"controlPlaneAgents": 2}})), "must be 1, 3, 4 or 5"),
        (spec(json!({"diskEncryption": {"enableOn": "all"}})), "spec.diskEncryption"),
        (spec(json!({"diskEncryption": {"enableOn": "none"}})), ""),
        (json!({"metadata": {"annotations": {"drover.dev/unapplied-disk-encryption": "nbde"}}}), "its SiteConfig's diskEncryption"),
        (spec(json!({"sshPublicKey": format!("# Two\nssh-rsa {KEY} a\n\nno-pty ssh-rsa {KEY}")})), ""),
        (spec(json!({"sshPublicKey": format!("ssh-rsa {KEY}\nssh-rsa ...")})), "line 2 of spec.sshPublicKey is not a public SSH key"),
        (spec(json!({"sshPublicKey": format!("ssh-rsa {}", &KEY[..20])})), "line 1 of spec.sshPublicKey"),
        (spec(json!({"sshPublicKey": format!("ssh-ed25519 {KEY}")})), "line 1 of spec.sshPublicKey"),
        (spec(json!({"proxy": {"httpProxy": "http://proxy.example:99999"}})), "httpProxy is not"),
        (spec(json!({"proxy": {"noProxy": ".example, 192.0.2.0/24,[2001:db8::1],*"}})), ""),
        (spec(json!({"proxy": {"noProxy": "a.example b.example"}})), "noProxy is not"),
        (spec(json!({"proxy": {"httpProxy": "http://a:b@proxy.example:3128", "httpsProxy": "https://[2001:db8::1]/"}})), ""),
        (spec(json!({"proxy": {"httpsProxy": "proxy.example:3128"}})), "httpsProxy is not an http or https URL"),
        (spec(json!({"platformType": "VSphere"})), "platformType"),
        (networking(json!({"networkType": "OVNKubernetes"})), "drover.dev/own-network-for=OVNKubernetes"),
        (networking(json!({"networkType": "OpenShiftSDN"})), ""),
        (networking(json!({"networkType": "Calico"})), "needs extra manifests"),
        (networking(json!({"serviceNetwork": ["10.128.0.0/16"]})), "10.128.0.0/14 and 10.128.0.0/16 overlap"),
        (networking(json!({"serviceNetwork": ["fd02::/112"]})), "one range for each family"),
        (networking(json!({"serviceNetwork": ["172.16.0.0/12"]})), ""),
        (networking(json!({"serviceNetwork": ["172.0.0.0/11"]})), "a prefix from /12 to /28"),
        (networking(json!({"serviceNetwork": ["172.30.0.0/29"]})), "a prefix from /12 to /28"),
        (networking(json!({"serviceNetwork": ["fd02::/64"]})), "a prefix from /108 to /124"),
        (networking(json!({"serviceNetwork": ["172.30.0.1/16"]})), "has host bits; its range is 172.30.0.0/16"),
        (networking(json!({"serviceNetwork": ["172.30.0.0"]})), "is not a range"),
        (networking(json!({"clusterNetwork": [{"cidr": "10.128.0.0/14", "hostPrefix": 300}]})), "from 14 to 30"),
        (overrides(json!({"networking": {"networkType": "OVNKubernetes"}})), "does not have the networkType"),
        (overrides(json!({"capabilities": {"baselineCapabilitySet": "None"}, "fips": false})), ""),
        (overrides(json!({"networking": {"networkType": "OVNKubernets"}})), "`OVNKubernets` is unknown"),
        (overrides(json!({"fips": true})), "`fips`"),
        (overrides(json!({"cpuPartitioningMode": "AllNodes"})), "`cpuPartitioningMode`"),
        (overrides(json!([])), "is not a JSON object"),
    ];
    for (patch, part) in table {
        assert_refused(blueprint(&site(patch), ""), part);
    }
}

#[test]
#[rustfmt::skip]
fn what_an_infra_env_would_give_its_hosts_is_checked_before_any_boot() {
    let bundle = "# Ours\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let table = [
        (json!({"additionalTrustBundle": bundle, "additionalNTPSources": ["NTP.example., 192.0.2.1,"]}), ""),
        (json!({"additionalNTPSources": ["192.0.2.300"]}), "cannot be a time server"),
        (json!({"ignitionConfigOverride": "{"}), "infraenv/east: "),
        (json!({"additionalTrustBundle": "junk"}), "infraenv/east: spec.additionalTrustBundle is not certificates"),
        (json!({"additionalNTPSources": ["a b"]}), "`a b` cannot be a time server"),
        (json!({"sshAuthorizedKey": "not a key"}), "line 1 of spec.sshAuthorizedKey"),
        (json!({"proxy": {"httpProxy": "proxy.example 3128"}}), "infraenv/east: spec.proxy.httpProxy"),
    ];
    for (spec, part) in table {
        let infra_env = object("east", json!({"spec": {"pullSecretRef": {"name": "pull"}}}), json!({"spec": spec}));
        assert_refused(blueprint(&Site { infra_envs: vec![infra_env], ..site(json!({})) }, ""), part);
    }
}

#[test]
fn an_instance_that_asks_for_encryption_is_not_installed_without_it() {
    let refusal = "spec.diskEncryption of clusterinstance/east";
    let table = [
        (json!({"type": "none", "tang": []}), ""),
        (json!({"type": "tpm2"}), refusal),
        (json!({"tang": [{"url": "http://tang.example"}]}), refusal),
    ];
    for (asked, part) in table {
        let mut instance = ClusterInstance::new("east", Default::default());
        instance.spec.disk_encryption = serde_json::from_value(asked).unwrap();
        assert_refused(blueprint(&Site { instances: vec![instance.into()], ..site(json!({})) }, ""), part);
    }
}

#[test]
fn node_configuration_is_not_taken_for_a_named_network_plugin() {
    let config =
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: a}}";
    let plugin = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}}";
    let refusal = "needs extra manifests";
    for (kind, manifests, part) in
        [("Calico", config, refusal), ("Calico", plugin, ""), ("None", config, ""), ("None", "", refusal)]
    {
        let site = site(json!({"spec": {"networking": {"networkType": kind}}}));
        assert_refused(blueprint(&site, manifests), part);
    }
}

#[test]
#[rustfmt::skip]
fn hosts_and_extra_manifests_are_checked_before_any_boot() {
    let config = |spec: Value| {
        json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": {"name": "a"}, "spec": spec}).to_string()
    };
    let storage = |storage: Value| json!({"ignition": {"version": "3.2.0"}, "storage": storage});
    let asking = |key: &str, value: String| json!({"metadata": {"annotations": {format!("bmac.agent-install.openshift.io/{key}"): value}}});
    let overriding = |own: Value| asking("ignition-config-overrides", storage(own).to_string());
    let table = [
        (json!({}), config(json!({"kernelType": "default", "kernelArguments": ["a"]})), ""),
        (json!({}), config(json!({"kernelType": "realtime"})), "cannot honour `kernelType`"),
        (json!({}), config(json!({"fips": "yes"})), "configmap/extra/a.yaml:1:"),
        (json!({}), "a: [".to_owned(), "configmap/extra/a.yaml"),
        (json!({"spec": {"bootMACAddress": ""}}), String::new(), "bootMACAddress must be set"),
        (asking("hostname", "Node_1".into()), String::new(), "cannot be a node's name"),
        (asking("role", "arbiter".into()), String::new(), "neither master nor worker"),
        (asking("installer-args", r#"["--save-partlabel", "a"]"#.into()), String::new(), "installer-args"),
        (asking("ignition-config-overrides", "{".into()), String::new(), "it is not JSON"),
        (overriding(json!({"disks": [{"device": "/dev/sdb", "wipeTable": true}]})), String::new(), "`storage.disks`"),
        (overriding(json!({"files": [{"path": "/a", "contents": {"source": "https://example.com/a"}}]})), String::new(), "must be a data: URL"),
        (overriding(json!({"files": [{"path": "/a", "contents": {"source": "data:,a"}}]})), String::new(), ""),
    ];
    for (patch, manifests, part) in table {
        let site = Site { hosts: vec![metal(1, patch)], ..site(json!({})) };
        assert_refused(blueprint(&site, &manifests), part);
    }
    let twins = Site { hosts: vec![metal(1, json!({})), metal(2, json!({"spec": {"bootMACAddress": "02-00-00-00-00-01"}}))], ..site(json!({})) };
    assert_refused(blueprint(&twins, ""), "another host has its bootMACAddress");
    let legacy = Site { hosts: vec![metal(1, json!({"spec": {"bootMode": "legacy"}}))], ..site(json!({})) };
    assert_eq!(misfits(&legacy, &release()), ["baremetalhost/node1: its bootMode is legacy, and the host image boots in UEFI"]);
}

#[test]
fn a_first_boot_has_its_kernel_arguments_in_order_and_a_seed_that_no_override_replaces() {
    let manifest =
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: a},
        spec: {kernelArguments: [pages=8, size=1G, pages=8]}}";
    let blueprint = blueprint(&site(json!({})), manifest).unwrap();
    let file = json!({"path": SEED_FILE, "mode": 0o644, "contents": {"source": "data:,other"}});
    let overrides = json!({"ignition": {"version": "3.1.0"}, "storage": {"files": [file]}}).to_string();
    let text = ignition::assemble(Some(blueprint.boot(true)), &overrides, &Seed::default()).unwrap();
    let config: Value = text.parse().unwrap();
    assert_eq!(config["ignition"]["version"], "3.3.0");
    assert_eq!(config["kernelArguments"]["shouldExist"], json!(["pages=8 size=1G pages=8"]));
    assert_eq!(config["storage"]["files"][0]["mode"], 0o600);
    assert!(!text.contains("other"));
    assert!(ignition::fitted(text, Area { offset: 0, bytes: 100 }).unwrap_err().ends_with("and 100 fit"));
}
