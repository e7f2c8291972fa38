use serde_json::json;

use crate::{WAVE, expand, expand_with, instance};

const NETWORK: &str =
    "nodeNetwork: {config: {a: 1}, interfaces: [{name: e0, macAddress: 02:00:00:00:00:0a}]}";

#[test]
fn objects_come_by_wave_then_kind_with_defaults_and_their_owner() {
    let site = expand(&instance(&[], &[NETWORK, "rootDeviceHints: {rotational: false, model: ''}"]));
    site.says(&[]);
    assert_eq!(
        site.kinds(),
        "AgentClusterInstall ClusterDeployment InfraEnv NMStateConfig KlusterletAddonConfig ManagedCluster BareMetalHost"
    );
    let host = site.get("BareMetalHost");
    assert_eq!(host["metadata"]["annotations"][WAVE], "3");
    assert_eq!(host["metadata"]["annotations"]["bmac.agent-install.openshift.io/role"], "master");
    assert_eq!(host["metadata"]["labels"]["siteconfig.open-cluster-management.io/owned-by"], "sites_site");
    assert_eq!(
        host["spec"],
        json!({
            "architecture": "x86_64", "automatedCleaningMode": "disabled", "bootMode": "UEFI", "online": true,
            "bmc": {"address": "redfish://bmc.test/1", "credentialsName": "bmc", "disableCertificateVerification": true},
            "bootMACAddress": "02:00:00:00:00:0a", "rootDeviceHints": {"rotational": false},
        })
    );
}

#[test]
fn a_host_reference_moves_the_nodes_objects() {
    let site = expand(&instance(
        &["cpuArchitecture: multi"],
        &[NETWORK, "hostRef: {name: spare, namespace: stock}"],
    ));
    for kind in ["BareMetalHost", "InfraEnv", "NMStateConfig"] {
        let metadata = &site.get(kind)["metadata"];
        assert_eq!(json!([metadata["namespace"], metadata["name"]]), json!(["stock", "spare"]));
    }
    assert_eq!(site.get("InfraEnv")["spec"].get("cpuArchitecture"), None);
}

#[test]
fn a_replaced_network_type_and_tang_servers_with_no_type_are_warned_of() {
    let overrides = r#"installConfigOverrides: '{"networking": {"networkType": "Calico"}}'"#;
    expand(&instance(&[overrides], &[])).says(&["is replaced by OVNKubernetes"]);
    let tang = "diskEncryption: {tang: [{url: 'http://tang.example'}]}";
    expand(&instance(&[tang], &[])).says(&["ignore `diskEncryption`"]);
}

#[test]
fn install_overrides_gain_the_network_type_and_partitioning() {
    let cases: [(&[&str], _); 3] = [
        (&[], Some(r#"{"networking":{"networkType":"OVNKubernetes"}}"#)),
        (
            &[r#"installConfigOverrides: '{"z": 1}'"#],
            Some(r#"{"networking":{"networkType":"OVNKubernetes"},"z": 1}"#),
        ),
        (
            &[r#"installConfigOverrides: '{"networking": {"a": 1}}'"#, "cpuPartitioningMode: AllNodes"],
            Some(r#"{"cpuPartitioningMode":"AllNodes","networking":{"a":1,"networkType":"OVNKubernetes"}}"#),
        ),
    ];
    for (lines, expected) in cases {
        let site = expand(&instance(lines, &[]));
        let annotations = &site.get("AgentClusterInstall")["metadata"]["annotations"];
        assert_eq!(annotations["agent-install.openshift.io/install-config-overrides"].as_str(), expected);
    }
    expand(&instance(&["installConfigOverrides: '{}'"], &[]))
        .says(&["cannot be joined with the network type"]);
}

#[test]
fn a_nodes_extras_replace_the_clusters_and_never_the_templates() {
    let cluster = ["extraLabels: {BareMetalHost: {a: x}, InfraEnv: {b: x}, ManagedCluster: {cloud: mine}}"];
    let site = expand(&instance(&cluster, &["extraLabels: {BareMetalHost: {c: x}}"]));
    let label = |kind, key: &str| site.get(kind)["metadata"]["labels"][key].as_str();
    assert_eq!([label("BareMetalHost", "a"), label("BareMetalHost", "c")], [None, Some("x")]);
    assert_eq!([label("InfraEnv", "b"), label("ManagedCluster", "cloud")], [Some("x"), Some("auto-detect")]);
    site.says(&["`cloud` is ignored"]);
}

#[test]
fn suppressed_and_pruned_kinds_are_left_out_and_a_miss_is_reported() {
    let site = expand(&instance(
        &[
            "suppressedManifests: [InfraEnv, BaremetalHost]",
            "pruneManifests: [{apiVersion: hive.openshift.io/v1, kind: ClusterDeployment}]",
        ],
        &["pruneManifests: [{apiVersion: v1, kind: BareMetalHost}]"],
    ));
    assert_eq!(site.kinds(), "AgentClusterInstall KlusterletAddonConfig ManagedCluster BareMetalHost");
    site.says(&["did you mean `BareMetalHost`?", "its `apiVersion` is `metal3.io/v1alpha1`"]);
}

#[test]
fn text_that_the_operator_mangles_or_ignores_is_reported() {
    let site = expand(&instance(&[r#"sshPublicKey: "key1\nkey2""#, "diskEncryption: {type: tpm2}"], &[]));
    assert_eq!(site.get("InfraEnv")["spec"]["sshAuthorizedKey"], "key1 key2");
    site.says(&["only one key works", "ignore `diskEncryption`"]);
    let site = expand(&instance(&[], &[r#"installerArgs: '["it''s"]'"#]));
    site.says(&["write each `'` twice"]);
    assert_eq!(site.kinds(), "");
}

#[test]
fn an_image_based_install_keeps_its_network_in_a_secret() {
    let site = expand(&instance(&[], &[NETWORK]).replace("ai-", "ibi-"));
    assert_eq!(
        site.kinds(),
        "BareMetalHost ClusterDeployment ImageClusterInstall Secret KlusterletAddonConfig ManagedCluster"
    );
    assert_eq!(site.get("Secret")["data"]["nmstate"], "YTogMQ==\n");
    assert_eq!(site.get("BareMetalHost")["spec"]["preprovisioningNetworkDataName"], "one");
}

#[test]
fn a_hosted_cluster_needs_its_release_image() {
    let yaml = instance(&["clusterType: HostedControlPlane"], &["role: worker"]).replace("ai-", "hcp-");
    expand(&yaml).says(&["put the ClusterImageSet"]);
    let site = expand_with(&yaml, Some("registry.test/release:1"));
    assert_eq!(
        site.kinds(),
        "HostedCluster InfraEnv Secret KlusterletAddonConfig ManagedCluster NodePool BareMetalHost"
    );
    assert_eq!(site.get("NodePool")["spec"]["release"]["image"], "registry.test/release:1");
}
