//! Projects, destinations, and Applications that get in each other's way.

use serde_json::{Value, json};

use super::{App, argo_secret, namespace, with};
use crate::support::objects::config_map;
use crate::support::{Cluster, assert_has, until};

#[test]
fn a_projects_limits_on_sources_destinations_kinds_and_times_are_enforced() {
    let app = App::prepare("limited");
    app.repository.save(
        "all.yaml",
        &[
            config_map("a"),
            with(config_map("b"), json!({"metadata": {"namespace": "default"}})),
            namespace("limited"),
        ],
    );
    let commit = app.create(json!({"project": "limited", "syncPolicy": {"automated": {}}}));
    app.until_notice("InvalidSpecError", "there is no AppProject limited");
    let metadata = json!({"name": "limited", "namespace": "openshift-gitops"});
    app.kubectl().create(&[json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata, "spec": {"sourceRepos": ["https://git.example/*"]}})]);
    let allow =
        |spec: Value| app.kubectl().patch("-n openshift-gitops appproject/limited", &json!({"spec": spec}));
    let to = |pattern: &str| json!({"destinations": [{"server": "*", "namespace": pattern}]});
    let always = json!([{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}]);
    let steps = [
        ("does not allow the repository", json!({"sourceRepos": ["*"]})),
        ("does not allow the destination", to("limit*")),
        ("does not allow the namespace default", to("*")),
        (
            "Namespace limited: the project limited does not allow its kind",
            json!({"clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}], "syncWindows": always}),
        ),
    ];
    for (refusal, remedy) in steps {
        app.until_notice("InvalidSpecError", refusal);
        assert_has(&app.drover("app sync @").exited(1).stderr, refusal);
        app.kubectl().attempt("get namespace/limited").exited(1);
        allow(remedy);
    }
    app.until_notice("SyncWindowWarning", "");
    assert_eq!(app.maps(), [""; 0]);
    allow(json!({"syncWindows": null}));
    app.until_synced(&commit);

    let elsewhere = with(app.manifest(json!({})), json!({"metadata": {"namespace": "limited"}}));
    app.kubectl().create(&[elsewhere]);
    until(
        || app.get("application/limited")["status"]["conditions"].to_string(),
        |conditions| conditions.contains("sourceNamespaces"),
    );
}

#[test]
fn a_destination_is_found_through_its_secret_and_an_unknown_one_is_never_the_local_cluster() {
    let (other, app) = (Cluster::start(), App::prepare("remote"));
    app.repository.save("all.yaml", &[config_map("a")]);
    let commit = app.create(json!({"destination": {"server": null, "name": "east"}, "syncPolicy": {"automated": {"selfHeal": true}}}));
    app.until_notice("InvalidSpecError", "has the name east");

    let kubeconfig = other.kubectl.attempt("config view --raw -o json").exited(0).json();
    let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let tls = json!({"caData": cluster["certificate-authority-data"], "certData": user["client-certificate-data"], "keyData": user["client-key-data"]});
    let fields = json!({"name": "east", "server": cluster["server"], "config": json!({"tlsClientConfig": tls}).to_string()});
    app.kubectl().create(&[argo_secret("east", "cluster", fields)]);
    app.until_synced(&commit);
    app.drover(&format!("app set @ --dest-server {}", cluster["server"].as_str().unwrap())).exited(0);
    other.kubectl.run("-n remote delete configmap/a");
    until(|| other.kubectl.attempt("-n remote get configmap/a").code, |code| *code == Some(0));
    app.kubectl().attempt("get namespace/remote").exited(1);

    drop(other);
    app.until_notice("ComparisonError", "cannot watch configmaps");
    assert_eq!(app.status()["sync"]["status"], "Unknown");
}

#[test]
fn an_object_can_move_between_applications_and_they_do_not_fight_over_it() {
    let healing =
        json!({"destination": {"namespace": "first"}, "syncPolicy": {"automated": {"selfHeal": true}}});
    let first = App::of("first", &[config_map("own"), config_map("shared")], healing.clone());
    let uid = first.get("configmap/shared")["metadata"]["uid"].take();
    let second = App::of("second", &[config_map("shared")], healing);
    first.until_notice("SharedResourceWarning", "ConfigMap first/shared belongs to the Application second");
    assert_eq!(second.drover("app get @ --refresh -o json").json()["status"]["sync"]["status"], "Synced");
    first.repository.save("all.yaml", &[config_map("own")]);
    first.until_synced(&first.push());
    assert_eq!(first.get("configmap/shared")["metadata"]["uid"], uid);
}
