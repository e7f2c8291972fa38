//! Operators under `up`, from a mock registry, on a simulated node. The scenarios share one control plane.

mod deployments;
mod fips;
mod life;
mod limits;

use serde_json::{Value, json};

use crate::mock_registry::MockRegistry;
use crate::sample_bundle::{self, Bundle};
use crate::support::objects::machine_set;
use crate::support::{Fleet, Kubectl, assert_has, until};

const EXTENSIONS: &str = "olm.operatorframework.io/v1/clusterextensions";

#[test]
fn operators_are_installed_repaired_upgraded_held_and_removed() {
    let (registry, mut fleet) = (MockRegistry::start(), Fleet::prepare());
    fleet.save("fleet.json", &[machine_set("workers", 1)]);
    life::an_extension_in_the_source_goes_through_its_whole_life(&mut fleet, &registry);
    limits::the_server_refuses_what_upstream_refuses(&fleet.kubectl);
    limits::a_large_bundle_is_applied_as_its_account_and_long_findings_are_cut(&fleet.kubectl, &registry);
    deployments::anothers_object_is_not_taken_and_a_dropped_crd_is_held(&fleet);
    deployments::a_bundle_comes_from_git_or_through_a_mirror(&fleet.kubectl, &registry);
    // Last, since it puts the whole cluster in FIPS mode.
    fips::a_sidecar_that_would_not_start_is_held_before_any_pod_exists(&fleet, &registry);
}

/// Pushes the bundles, each replacing the one before, and gives a ClusterCatalog of them.
fn catalog(registry: &MockRegistry, bundles: &[Bundle]) -> Value {
    let package = &bundles[0].package;
    let versions = bundles.iter().map(|bundle| bundle.csv["spec"]["version"].as_str().unwrap());
    let push = |(version, bundle): (&str, &Bundle)| {
        registry.push(&format!("{package}-bundle:{version}"), &bundle.image())
    };
    let images: Vec<_> = versions.clone().zip(bundles).map(push).collect();
    let entries: Vec<_> = versions.zip(images.iter().map(String::as_str)).collect();
    let tag = format!("{package}-catalog:latest");
    registry.push(&tag, &sample_bundle::catalog(package, &entries));
    json!({
        "apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": {"name": package},
        "spec": {"source": {"type": "Image", "image": {"ref": registry.reference(&tag)}}},
    })
}

fn extension(package: &str, version: &str) -> Value {
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": package, "version": version}});
    json!({
        "apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtension", "metadata": {"name": package},
        "spec": {"namespace": "default", "source": source},
    })
}

fn pin(kubectl: &Kubectl, package: &str, version: &str) {
    kubectl.patch(
        &format!("clusterextension/{package}"),
        &json!({"spec": {"source": {"catalog": {"version": version}}}}),
    );
}

/// The spec of a bundle's one Deployment.
fn workload(bundle: &mut Bundle) -> &mut Value {
    &mut bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}})
}

/// Waits until this version is installed and healthy, and nothing is left to do.
#[track_caller]
fn until_settled(kubectl: &Kubectl, package: &str, version: &str) {
    until(
        || kubectl.get(&format!("clusterextension/{package}")),
        |found| {
            let health = drover_operators::health::assess(found).unwrap().0;
            found["status"]["install"]["bundle"]["version"] == version
                && health == drover_kubernetes::Health::Healthy
        },
    );
}

#[track_caller]
fn until_gone(kubectl: &Kubectl, what: &str) {
    assert_has(
        &until(|| kubectl.attempt(&format!("get {what}")), |got| got.code == Some(1)).stderr,
        "NotFound",
    );
}

/// The names of the Secrets in which an owner's revisions are stored.
fn records(kubectl: &Kubectl, name: &str) -> Vec<String> {
    let all = kubectl.run("-n drover-operators get secrets -o name");
    all.lines().filter(|line| line.contains(name)).map(str::to_owned).collect()
}
