//! The FIPS gate. The programs are synthetic, and only the cluster's MachineConfig is in FIPS mode.

use serde_json::json;

use super::{catalog, extension, pin, until_settled, workload};
use crate::mock_registry::{Image, MockRegistry};
use crate::sample_bundle::Bundle;
use crate::support::objects::config;
use crate::support::{Fleet, assert_has};
use crate::synthetic;

const PROVISIONERS: &str = "clusterextension/provisioners";

pub fn a_sidecar_that_would_not_start_is_held_before_any_pod_exists(fleet: &Fleet, registry: &MockRegistry) {
    let kubectl = &fleet.kubectl;
    let push = |tag: &str, path: &str, program: Vec<u8>| {
        let image = Image::default().program("usr/lib64/libcrypto.so.3", synthetic::libcrypto_3());
        registry.push(tag, &image.program(path, program).entrypoint(&[path]))
    };
    let manager = push("manager:1", "/manager", synthetic::good_program());
    let bad = push("proxy:bad", "/usr/bin/kube-rbac-proxy", synthetic::bad_program());
    let good = push("proxy:good", "/usr/bin/kube-rbac-proxy", synthetic::good_program());
    let bundles = [("1.0.0", &bad), ("1.0.1", &good), ("1.0.2", &bad)].map(|(version, proxy)| {
        let mut bundle = Bundle::new("provisioners", version);
        workload(&mut bundle)["template"]["spec"]["containers"] =
            json!([{"name": "manager", "image": manager}, {"name": "kube-rbac-proxy", "image": proxy}]);
        bundle
    });
    // It is in no pool, so that no node is rebooted for it.
    let mut fips = config("99-fips", json!({}));
    (fips["spec"]["fips"], fips["metadata"]["labels"]) = (json!(true), json!({}));
    kubectl.create(&[fips, catalog(registry, &bundles), extension("provisioners", "1.0.0")]);

    let message =
        kubectl.until_condition(PROVISIONERS, "Progressing", "False", "would not start in FIPS mode");
    for part in [
        "container kube-rbac-proxy",
        &bad,
        "libcrypto.so.1.1",
        "drover approve clusterextension/provisioners",
    ] {
        assert_has(&message, part);
    }
    assert!(!message.contains(&manager), "{message}");
    kubectl.until_condition(PROVISIONERS, "FIPSCompatible", "False", "kube-rbac-proxy");
    let present = kubectl.run("-n default get pods,deployments,crds -o name");
    assert!(!present.contains("provisioners"), "{present}");

    pin(kubectl, "provisioners", "1.0.1");
    until_settled(kubectl, "provisioners", "1.0.1");
    kubectl.until_condition(PROVISIONERS, "FIPSCompatible", "True", "2 containers");

    let images = || kubectl.run("-n default get deployment/provisioners-operator -o jsonpath={..image}");
    pin(kubectl, "provisioners", "1.0.2");
    kubectl.until_condition(PROVISIONERS, "Progressing", "False", "provisioners.v1.0.2 is not installed");
    assert_has(&images(), &good);
    assert_has(
        &fleet.drover("approve clusterextension/provisioners").exited(0).stderr,
        "approved the install",
    );
    until_settled(kubectl, "provisioners", "1.0.2");
    assert_has(&images(), &bad);
    kubectl.until_condition(PROVISIONERS, "FIPSCompatible", "False", "kube-rbac-proxy");
}
