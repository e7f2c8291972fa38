//! BundleDeployments, and their sources.

use serde_json::{Value, json};

use super::{object, records, until_gone};
use crate::mock_registry::MockRegistry;
use crate::sample_bundle::Bundle;
use crate::support::{Fleet, Kubectl, Repository, assert_has};

pub fn plain(name: &str, source: Value) -> Value {
    let spec = json!({"installNamespace": "default", "provisionerClassName": "core-rukpak-io-plain", "source": source});
    json!({"apiVersion": "core.rukpak.io/v1alpha2", "kind": "BundleDeployment", "metadata": {"name": name}, "spec": spec})
}

pub fn anothers_object_is_not_taken_and_a_dropped_crd_is_held(fleet: &Fleet) {
    let (kubectl, sprockets) = (&fleet.kubectl, "bundledeployment/sprockets");
    let (mut ours, mut theirs) =
        (object("v1", "ConfigMap", "settings"), object("v1", "ConfigMap", "settings"));
    (ours["data"], theirs["data"]) = (json!({"from": "the bundle"}), json!({"from": "someone"}));
    let mut files = object("v1", "ConfigMap", "sprockets");
    files["metadata"]["namespace"] = json!("rukpak-system");
    files["data"] = json!({
        "crd.yaml": Bundle::new("sprockets", "1.0.0").crd.to_string(),
        "own.yaml": object("example.com/v1", "Sprocket", "bundled").to_string(),
        "settings.yaml": ours.to_string(),
    });
    let source = json!({"type": "configMaps", "configMaps": [{"configMap": {"name": "sprockets"}, "path": "manifests"}]});
    kubectl.create(&[theirs, files, plain("sprockets", source)]);
    kubectl.until_condition(sprockets, "Installed", "False", "ConfigMap default/settings exists already");
    let from = || kubectl.get("-n default configmap/settings")["data"]["from"].take();
    assert_eq!(from(), "someone");
    kubectl.attempt("get crd/sprockets.example.com").exited(1);
    kubectl.run("-n default annotate configmap/settings drover.dev/installed-by=BundleDeployment/sprockets");
    kubectl.until_condition(sprockets, "Healthy", "True", "");
    assert_eq!(from(), "the bundle");

    kubectl.create(&[object("example.com/v1", "Sprocket", "precious")]);
    kubectl.patch(
        "-n rukpak-system configmap/sprockets",
        &json!({"data": {"crd.yaml": null, "own.yaml": null}}),
    );
    kubectl.until_condition(sprockets, "Progressing", "False", "1 object would be lost: default/precious");
    assert_eq!(kubectl.run("-n default get sprockets -o name"), "sprocket.example.com/precious\n");
    assert_has(&fleet.drover("approve bd/sprockets --digest 0").refusal(), "has changed");
    fleet.drover("approve bundledeployment/sprockets").exited(0);
    until_gone(kubectl, "crd/sprockets.example.com");

    kubectl.run(&format!("delete --wait=false --cascade=orphan {sprockets}"));
    crate::support::until(|| records(kubectl, "sprockets"), Vec::is_empty);
    assert_eq!(from(), "the bundle");
}

pub fn a_bundle_comes_from_git_or_through_a_mirror(kubectl: &Kubectl, registry: &MockRegistry) {
    let repository = Repository::new(Some(("reader", "sesame")));
    repository.write("bundle/manifests/a.yaml", &object("v1", "ConfigMap", "from-git").to_string());
    let commit = repository.commit();
    let git = json!({
        "repository": repository.url(), "directory": "bundle", "ref": {"branch": "main"},
        "auth": {"secret": {"name": "login"}},
    });
    kubectl.run("-n rukpak-system create secret generic login --from-literal username=reader --from-literal password=sesame");

    // The registry has the image only under the mirror's name.
    let mut mirrors = object("config.openshift.io/v1", "ImageTagMirrorSet", "a");
    let [far, near] = ["far", "near"].map(|name| registry.reference(name));
    mirrors["spec"] = json!({"imageTagMirrors": [{"source": far, "mirrors": [near]}]});
    registry.push("near/cogs:1", &Bundle::new("cogs", "1.0.0").image());
    let mut mirrored =
        plain("cogs", json!({"type": "image", "image": {"ref": registry.reference("far/cogs:1")}}));
    mirrored["spec"]["provisionerClassName"] = json!("core-rukpak-io-registry");

    kubectl.create(&[mirrors, mirrored, plain("git", json!({"type": "git", "git": git}))]);
    kubectl.until_condition("bundledeployment/git", "Installed", "True", "");
    assert_eq!(
        kubectl.get("bundledeployment/git")["status"]["resolvedSource"]["git"]["ref"],
        json!({"commit": commit})
    );
    kubectl.until_condition("bundledeployment/cogs", "Healthy", "True", "");
    kubectl.run("-n default get configmap/from-git deployment/cogs-operator");
}
