use crate::{expand, instance};

#[test]
fn every_fault_is_reported_at_once() {
    let yaml = instance(
        &[
            "apiVIPs: [a, b, c]",
            "ignitionConfigOverride: '{'",
            "reinstall: {generation: Two}",
            "holdInstalation: true",
        ],
        &["bootMode: uefi", "nodeLabels: {a: true}", "nodeNetwork: {interfaces: []}"],
    );
    let site = expand(&yaml.replace("  baseDomain: example.test\n", "").replace("00:0a", "0a"));
    site.says(&[
        "`spec.baseDomain` is required",
        "did you mean `holdInstallation`?",
        "did you mean `UEFI`?",
        "put it in quotes",
        "site.yaml:10:27: ClusterInstance site: `spec.ignitionConfigOverride` is not JSON",
        "more than two addresses",
        "not a valid name",
        "bootMACAddress`",
        "`spec.nodes[0].nodeNetwork.interfaces` is empty",
    ]);
    assert_eq!(site.kinds(), "");
}

#[test]
fn roles_must_suit_the_cluster_type() {
    let cases = [
        ("SNO", "worker", "exactly one master"),
        ("HighlyAvailable", "worker", "needs a master"),
        ("HighlyAvailable", "arbiter", "needs `clusterType: HighlyAvailableArbiter`"),
        ("HighlyAvailableArbiter", "master", "two masters and an arbiter"),
        ("HostedControlPlane", "master", "only workers"),
    ];
    for (cluster_type, role, rule) in cases {
        expand(&instance(&[&format!("clusterType: {cluster_type}")], &[&format!("role: {role}")]))
            .says(&[rule]);
    }
}

#[test]
fn each_level_needs_templates_that_are_meant_for_it() {
    let yaml = instance(&[], &[]);
    expand(&yaml.replace("{name: ai-node-templates-v1, namespace: hub}", "")).says(&["names no templates"]);
    expand(&yaml.replace("ai-cluster", "ai-node")).says(&["is for nodes"]);
}

#[test]
fn a_spec_of_the_wrong_shape_is_an_error() {
    let head = "apiVersion: siteconfig.open-cluster-management.io/v1alpha1\nkind: ClusterInstance\nmetadata: {name: a}";
    expand(head).says(&["`spec` is required"]);
    expand(&format!("{head}\nspec: [1]")).says(&["`spec` must be a mapping"]);
    expand(&instance(&[], &[]).replace("  nodes:\n", "  nodes:\n  - 1\n"))
        .says(&["`spec.nodes[0]` must be a mapping"]);
}
