//! What the server refuses, an account's rights, and sizes beyond one Secret and one condition.

use serde_json::{Value, json};

use super::{catalog, extension, object, pin, records, until_gone, until_settled};
use crate::mock_registry::MockRegistry;
use crate::sample_bundle::Bundle;
use crate::support::{Kubectl, assert_has};

const GADGETS: &str = "clusterextension/gadgets";

pub fn the_server_refuses_what_upstream_refuses(kubectl: &Kubectl) {
    let catalog = |image: Value| {
        let spec = json!({"source": {"type": "Image", "image": image}});
        json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": {"name": "a"}, "spec": spec})
    };
    let mut mistyped = super::deployments::plain("a", json!({"type": "git", "http": {"url": "a"}}));
    let mut long = mistyped.clone();
    (mistyped["spec"]["installNamespace"], long["metadata"]["name"]) = (json!("a"), json!("a".repeat(53)));
    let (objects, complaints): (Vec<_>, Vec<_>) = [
        (catalog(json!({"ref": "127.0.0.1/untagged"})), "write REGISTRY/NAME:TAG"),
        (
            catalog(json!({"ref": format!("127.0.0.1/a@sha256:{:064}", 0), "pollIntervalMinutes": 1})),
            "takes no pollIntervalMinutes",
        ),
        (extension("a", "newest"), "write a version or a range"),
        (mistyped, "name the field that is set"),
        (long, "52"),
    ]
    .into_iter()
    .unzip();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    let refusals =
        kubectl.attempt(&format!("create --dry-run=server -f {}", file.path().display())).exited(1);
    assert_eq!(refusals.stdout, "");
    complaints.iter().for_each(|complaint| assert_has(&refusals.stderr, complaint));
}

/// Text that does not compress.
fn noise(seed: u64, length: usize) -> String {
    let states = std::iter::successors(Some(seed), |state| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    states.take(length).map(|state| char::from(b'#' + ((state >> 33) % 90) as u8)).collect()
}

fn schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

pub fn a_large_bundle_is_applied_as_its_account_and_long_findings_are_cut(
    kubectl: &Kubectl,
    registry: &MockRegistry,
) {
    let mut bundles = ["1.0.0", "2.0.0"].map(|version| Bundle::new("gadgets", version));
    for bundle in &mut bundles {
        let mut other = Bundle::new("gizmos", "1.0.0").crd;
        schema(&mut other)["description"] = noise(1, 700_000).into();
        schema(&mut bundle.crd)["description"] = noise(2, 700_000).into();
        bundle.others.push(other);
    }
    for number in 0..400 {
        schema(&mut bundles[0].crd)["properties"][format!("dropped{number:0100}")] =
            json!({"type": "string"});
    }
    let mut wanted = extension("gadgets", "1.0.0");
    wanted["spec"]["serviceAccount"] = json!({"name": "installer"});
    kubectl.create(&[catalog(registry, &bundles), wanted, object("v1", "ServiceAccount", "installer")]);
    kubectl.until_condition(
        GADGETS,
        "Progressing",
        "True",
        "\"system:serviceaccount:default:installer\" cannot",
    );
    kubectl.attempt("get crd/gadgets.example.com").exited(1);
    kubectl.run(
        "create clusterrolebinding installer --clusterrole cluster-admin --serviceaccount default:installer",
    );
    until_settled(kubectl, "gadgets", "1.0.0");
    let stored = kubectl.run(&format!(
        "-n drover-operators get {} -o jsonpath={{..chunk}}",
        records(kubectl, "gadgets").join(" ")
    ));
    assert!(stored.len() * 3 / 4 > 1 << 20, "{}", stored.len());

    pin(kubectl, "gadgets", "2.0.0");
    let findings = kubectl.until_condition(GADGETS, "Progressing", "False", "not safe for stored objects");
    assert!(findings.len() <= 32_768 && findings.contains("truncated"), "{}", findings.len());
    kubectl.patch(
        GADGETS,
        &json!({"spec": {"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}}}),
    );
    until_settled(kubectl, "gadgets", "2.0.0");
    assert_eq!(records(kubectl, "gadgets").len(), 3);

    // A prune may take the account first. Empty CRDs need no approval.
    kubectl
        .run(&format!("delete --wait=false clusterrolebinding/installer clustercatalog/gadgets {GADGETS}"));
    until_gone(kubectl, GADGETS);
    until_gone(kubectl, "crd/gizmos.example.com");
    assert_eq!(records(kubectl, "gadgets"), [""; 0]);
}
