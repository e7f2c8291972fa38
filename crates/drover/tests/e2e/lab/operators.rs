//! An operator's and a chart's whole life, from a real registry. There is no kubelet, so pods only seem to run.

use drover_bundle::Files;
use drover_manifest::{Diagnostics, Dialect, read_documents};
use serde_json::{Value, json};

use crate::mock_registry::Image;
use crate::sample_bundle::{Bundle, catalog};
use crate::support::server::{Request, Served, respond};
use crate::support::{Cluster, Distribution, Kubectl, condition, name, names, until};

/// Names the directory of somebody's real bundle, to use in place of our own.
const REAL_BUNDLE: &str = "LAB_BUNDLE";

const NEXT_VERSION: &str = "99.0.0";

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Version }}
data:
  greeting: {{ .Values.greeting }}
";

fn first_version() -> Files {
    std::env::var_os(REAL_BUNDLE).map_or_else(
        || {
            let mut bundle = Bundle::new("widgets", "1.0.0");
            bundle
                .others
                .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}));
            bundle.files().into_iter().map(|(path, text)| (path, text.into())).collect()
        },
        |directory| drover_bundle::read_path(directory.as_ref()).unwrap(),
    )
}

fn parsed(bytes: &[u8]) -> Value {
    read_documents("", bytes, Dialect::Kubectl, &mut Diagnostics::default()).remove(0).into_value()
}

/// The same bundle with other pods, one more field in each CRD, and no ConfigMap.
fn next_version(files: &Files, package: &str) -> Files {
    let change = |(path, bytes): (&String, &Vec<u8>)| {
        let mut object = parsed(bytes);
        match object["kind"].as_str() {
            Some("ConfigMap") => return None,
            Some("CustomResourceDefinition") => {
                for version in object["spec"]["versions"].as_array_mut().unwrap() {
                    version["schema"]["openAPIV3Schema"]["properties"]["added"] = json!({"type": "string"});
                }
            }
            Some("ClusterServiceVersion") => {
                object["metadata"]["name"] = format!("{package}.v{NEXT_VERSION}").into();
                object["metadata"]["annotations"]["edition"] = "next".into();
                object["spec"]["version"] = NEXT_VERSION.into();
            }
            _ => {}
        }
        Some((path.clone(), object.to_string().into_bytes()))
    };
    files.iter().filter_map(change).collect()
}

fn image(files: &Files) -> Image {
    files.iter().fold(Image::default(), |image, (path, bytes)| image.file(path, bytes))
}

/// Reports each pod as ready, as a kubelet would, until the extension has this version installed and is healthy.
fn until_installed(kubectl: &Kubectl, version: &str) {
    let ready = r#"{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}"#;
    let look = || {
        for pod in kubectl.list("pods -n tools").iter().filter(|pod| pod["status"]["phase"] != "Running") {
            // An upgrade may delete it meanwhile.
            kubectl.attempt(&format!("patch pod {} -n tools --subresource status -p {ready}", name(pod)));
        }
        kubectl.get("clusterextension operator")
    };
    until(look, |found| {
        found["status"]["install"]["bundle"]["version"] == version
            && condition(found, "Progressing")["reason"] == "Succeeded"
            && condition(found, "Healthy")["status"] == "True"
    });
}

#[test]
fn an_operator_and_a_chart_are_installed_upgraded_and_removed() {
    let (cluster, registry) = (Cluster::start(), Distribution::start());
    let kubectl = &cluster.kubectl;
    cluster.drover("install --crds-only").exited(0);
    // Argo CD's operator brings its own.
    kubectl.run("delete crd applications.argoproj.io appprojects.argoproj.io");
    kubectl.run("create namespace tools");
    kubectl.run("create namespace openshift-config");
    let _controller = cluster.controller("--only operators");
    operator(&cluster, &registry);
    chart(kubectl, &registry);
}

fn operator(cluster: &Cluster, registry: &Distribution) {
    let (kubectl, first) = (&cluster.kubectl, first_version());
    let annotations = parsed(&first["metadata/annotations.yaml"])["annotations"].take();
    let package = annotations["operators.operatorframework.io.bundle.package.v1"].as_str().unwrap();
    let csv = first
        .values()
        .map(|bytes| parsed(bytes))
        .find(|each| each["kind"] == "ClusterServiceVersion")
        .unwrap();
    let version = csv["spec"]["version"].as_str().unwrap();
    // Each version's image, and a file of the objects that `bundle render` says it has.
    let [(old, old_objects), (new, new_objects)] = [("old", &first), ("new", &next_version(&first, package))]
        .map(|(tag, files)| {
            std::fs::write(cluster.path("bundle.tar"), image(files).layer()).unwrap();
            let rendered = cluster.drover("bundle render bundle.tar -n tools -o json").exited(0);
            std::fs::write(cluster.path(&format!("{tag}.json")), &rendered.stdout).unwrap();
            (
                registry.push(&format!("bundle:{tag}"), &image(files)),
                rendered.json()["items"].as_array().unwrap().clone(),
            )
        });
    let live = |tag: &str| {
        kubectl.run(&format!("get -n tools -f {tag}.json --ignore-not-found -o name")).lines().count()
    };

    registry.push("catalog:1", &catalog(package, &[(version, &old), (NEXT_VERSION, &new)]));
    let source = json!({"type": "Image", "image": {"ref": format!("{}/catalog:1", registry.host)}});
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "olm.operatorframework.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    kubectl.create(&[object("ClusterCatalog", "lab", json!({"source": source}))]);
    let setting = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "openshift-config"}});
    let (mut authority, mut login) =
        (setting("ConfigMap", "user-ca-bundle"), setting("Secret", "pull-secret"));
    authority["data"] = json!({"ca-bundle.crt": registry.authority});
    login["stringData"] = json!({".dockerconfigjson": registry.login().to_string()});
    for (complaint, cure) in [("UnknownIssuer", authority), ("wants a login", login)] {
        kubectl.until_condition("clustercatalog lab", "Progressing", "True", complaint);
        kubectl.create(&[cure]);
    }

    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": package, "version": version}});
    kubectl.create(&[object(
        "ClusterExtension",
        "operator",
        json!({"namespace": "tools", "source": source}),
    )]);
    until_installed(kubectl, version);
    assert_eq!(live("old"), old_objects.len());

    kubectl.patch("clusterextension operator", &json!({"spec": {"source": {"catalog": {"version": null}}}}));
    until_installed(kubectl, NEXT_VERSION);
    assert_eq!(live("new"), new_objects.len());
    // The roles are named after the version, so only what both versions have is left of the old one.
    let shared = old_objects
        .iter()
        .filter(|old| new_objects.iter().any(|new| new["kind"] == old["kind"] && name(new) == name(old)));
    let shared = shared.count();
    assert!(shared < old_objects.len());
    until(|| live("old"), |count| *count == shared);
    let crd = kubectl.get(&format!("crd {}", name(&new_objects[0])));
    assert_eq!(
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["added"]["type"],
        "string"
    );
    assert_eq!(
        kubectl.list("deployments -n tools")[0]["spec"]["template"]["metadata"]["annotations"]["edition"],
        "next"
    );

    kubectl.run("delete clusterextension operator --wait=false");
    until(|| (live("new"), kubectl.list("clusterextensions").len()), |left| *left == (0, 0));
}

fn chart(kubectl: &Kubectl, registry: &Distribution) {
    let packaged = |version: &str| {
        let about = format!("apiVersion: v2\nname: greeter\nversion: {version}\n");
        let login = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {word: 'a{{ randAlphaNum 16 }}'}\n";
        let chart = Image::default().file("greeter/Chart.yaml", about);
        chart.file("greeter/templates/map.yaml", TEMPLATE).file("greeter/templates/login.yaml", login)
    };
    let [old, new] = ["1.0.0", "2.0.0"].map(|version| {
        json!({"type": "image", "image": {"ref": registry.push(&format!("greeter:{version}"), &packaged(version))}})
    });
    let until_made = |expected: &[&str]| {
        let look = || kubectl.list("configmaps -n tools -l core.rukpak.io/owner-name=hello");
        until(look, |maps| names(maps) == expected)
    };
    kubectl.create(&[json!({
        "apiVersion": "core.rukpak.io/v1alpha2",
        "kind": "BundleDeployment",
        "metadata": {"name": "hello"},
        "spec": {
            "provisionerClassName": "core-rukpak-io-helm",
            "installNamespace": "tools",
            "source": old,
            "config": {"values": "greeting: good morning"},
        },
    })]);
    assert_eq!(until_made(&["hello-1.0.0"])[0]["data"]["greeting"], "good morning");
    kubectl.patch(
        "bundledeployment hello",
        &json!({"spec": {"source": new, "config": {"values": "greeting: good night"}}}),
    );
    kubectl.until_condition(
        "bundledeployment hello",
        "Progressing",
        "False",
        "new values for Secret tools/login",
    );
    kubectl.run("annotate bundledeployment hello drover.dev/renew-secrets=true");
    assert_eq!(until_made(&["hello-2.0.0"])[0]["data"]["greeting"], "good night");

    let archive = packaged("3.0.0").layer();
    let server = Served::with(move |stream| {
        Request::read(&stream).and_then(|_| respond(&stream, "200 OK", "", &archive))
    });
    let source = json!({"type": "http", "image": null, "http": {"url": server.url("greeter.tar")}});
    kubectl.patch("bundledeployment hello", &json!({"spec": {"source": source}}));
    until_made(&["hello-3.0.0"]);

    kubectl.run("delete bundledeployment hello --wait=false");
    until_made(&[]);
    until(|| kubectl.list("bundledeployments"), Vec::is_empty);
}
