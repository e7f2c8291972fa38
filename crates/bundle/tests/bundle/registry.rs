//! From registry+v1 and plain bundles to objects.

use drover_bundle::{Fetcher, Files, Format, Rendered, Target, containers, related_images};
use serde_json::{Value, json};

use crate::assert_has;

const OPERATOR: &str = include_str!("operator.yaml");
const ANNOTATIONS: &str = "annotations: {operators.operatorframework.io.bundle.package.v1: widgets}";

fn files(manifests: &str) -> Files {
    let files = [("manifests/all.yaml", manifests), ("metadata/annotations.yaml", ANNOTATIONS)];
    files.map(|(path, text)| (path.to_owned(), text.into())).into()
}

fn target() -> Target {
    Target { namespace: "tools".into(), ..Target::default() }
}

fn render(files: &Files, target: &Target) -> Result<Rendered, String> {
    Fetcher::new("unused".into()).render(Format::of(files), files, target).map_err(|error| error.to_string())
}

pub fn rendered() -> Rendered {
    render(&files(OPERATOR), &target()).unwrap()
}

#[track_caller]
pub fn only<'a>(rendered: &'a Rendered, kind: &str) -> &'a Value {
    let found = Vec::from_iter(rendered.objects.iter().filter(|object| object["kind"] == kind));
    assert_eq!(found.len(), 1, "{kind}");
    found[0]
}

#[test]
fn a_bundles_own_objects_are_placed_and_otherwise_unchanged() {
    let rendered = rendered();
    assert_eq!([&rendered.name, &rendered.version], ["widgets.v1.0.0", "1.0.0"]);
    assert_eq!(only(&rendered, "PrometheusRule")["spec"]["summary"], "{{ $labels.pod }} is down {{");
    let account = only(&rendered, "ServiceAccount");
    assert_eq!(
        [&account["metadata"]["namespace"], &account["imagePullSecrets"][0]["name"]],
        ["tools", "own"]
    );
    assert_eq!(only(&rendered, "CustomResourceDefinition").get("status"), None);
    assert_eq!(
        only(&rendered, "Deployment")["spec"]["template"]["metadata"]["annotations"],
        json!({"certified": "false", "origin": "template", "olm.operatorNamespace": "tools", "olm.targetNamespaces": ""})
    );
}

#[test]
fn webhooks_get_a_service_and_their_certificate_replaces_the_bundles_own() {
    let rendered = rendered();
    assert_eq!(
        only(&rendered, "Service")["spec"],
        json!({"selector": {"app": "widgets"}, "ports": [
            {"name": "443", "port": 443, "targetPort": 9443},
            {"name": "8443", "port": 8443, "targetPort": 8443},
        ]})
    );
    assert_eq!(
        only(&rendered, "CustomResourceDefinition")["spec"]["conversion"]["webhook"]["clientConfig"],
        json!({"service": {"name": "operator-service", "namespace": "tools", "path": "/", "port": 8443}})
    );
    let volumes = only(&rendered, "Deployment")["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(volumes.iter().map(|each| &each["name"])),
        ["data", "webhook-cert", "apiservice-cert"]
    );
    assert_eq!(volumes[1]["secret"]["secretName"], rendered.certificates[0].secret);
}

#[test]
fn rights_and_webhooks_reach_only_the_namespaces_that_the_install_modes_allow() {
    let (start, end) = (OPERATOR.find("    - type: Conversion").unwrap(), OPERATOR.find("---").unwrap());
    let admission_only = [&OPERATOR[..start], &OPERATOR[end..]].concat();
    for (modes, watched, expected) in [
        ("AllNamespaces", "", Ok("")),
        ("OwnNamespace", "", Err("AllNamespaces")),
        ("OwnNamespace", "tools", Ok("tools")),
        ("OwnNamespace", "a", Err("SingleNamespace")),
        ("SingleNamespace", "a a", Ok("a")),
        ("SingleNamespace", "tools", Err("OwnNamespace")),
        ("SingleNamespace", "a b", Err("MultiNamespace")),
        ("MultiNamespace", "b a", Ok("a b")),
        ("MultiNamespace", "a tools", Err("OwnNamespace")),
    ] {
        let watch_namespaces = watched.split_whitespace().map(str::to_owned).collect();
        let outcome = render(
            &files(&admission_only.replace("AllNamespaces", modes)),
            &Target { watch_namespaces, ..target() },
        );
        let Ok(expected) = expected else {
            assert_has(&outcome.unwrap_err(), &format!("needs the install mode {}", expected.unwrap_err()));
            continue;
        };
        let (rendered, expected) = (outcome.unwrap(), Vec::from_iter(expected.split_whitespace()));
        let of_kind =
            |kind: &'static str| rendered.objects.iter().filter(move |object| object["kind"] == kind);
        assert_eq!(
            json!(Vec::from_iter(of_kind("RoleBinding").map(|each| &each["metadata"]["namespace"]))),
            json!(expected)
        );
        assert_eq!(of_kind("ClusterRoleBinding").count(), usize::from(expected.is_empty()));
        let selector = &only(&rendered, "MutatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"];
        assert_eq!(
            selector["matchExpressions"][0]["values"],
            json!((!expected.is_empty()).then_some(expected))
        );
    }
}

#[test]
fn each_fault_is_refused_with_its_place() {
    for (before, after, line, fault) in [
        ("kind: PrometheusRule", "kind: DaemonSet", 60, "may not hold this kind"),
        ("apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1", 48, "only apiextensions.k8s.io/v1"),
        (
            "owned: [{name: widgets",
            "owned: [{name: gadgets",
            11,
            "gadgets.example.com, which the bundle lacks",
        ),
        ("- name: operator", "- name: Operator", 19, "cannot be a Deployment's name"),
        ("deploymentName: operator", "deploymentName: other", 37, "has no Deployment other"),
        ("apiGroups: [example.com]", "apiGroups: ['*']", 40, "may not intercept the group `*`"),
        ("containerPort: 8443", "containerPort: 443", 41, "another webhook has port 443"),
        ("true}", "true}\n    - {type: OwnNamespace, supported: true}", 42, "may support only AllNamespaces"),
        ("type: Mutating", "type: Mutatin", 35, "did you mean `MutatingAdmissionWebhook`"),
        ("verbs: [get]", "verbs: get", 17, "must be a list"),
        ("  version: 1.0.0", "  apiservicedefinitions: {owned: [{}]}", 7, "aggregated API"),
        ("{name: alerts}", "[alerts]", 61, "must be a mapping"),
    ] {
        let refusal = render(&files(&OPERATOR.replacen(before, after, 1)), &target()).unwrap_err();
        assert_has(&refusal, fault);
        assert_has(&refusal, &format!("manifests/all.yaml:{line}:"));
    }
}

#[test]
fn no_value_of_the_wrong_type_anywhere_causes_a_panic() {
    fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
        let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
        let items =
            value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
        fields.chain(items).for_each(|(step, inner)| pointers(inner, format!("{at}/{step}"), found));
        found.push(at);
    }
    let objects = drover_manifest::read_bytes("", OPERATOR.as_bytes(), &mut Default::default());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.iter().map(|each| each.value()))});
    let config = json!({"annotations": {"a": "b"}, "affinity": {}, "env": [{"name": "A"}], "volumes": [{"name": "a"}]});
    let (target, mut places, mut refusals) =
        (Target { deployment_config: config, ..target() }, Vec::new(), 0);
    pointers(&list, String::new(), &mut places);
    for (place, wrong) in
        places.iter().flat_map(|place| [json!(null), json!("é"), json!([1])].map(|each| (place, each)))
    {
        let mut damaged = list.clone();
        *damaged.pointer_mut(place).unwrap() = wrong;
        refusals += usize::from(render(&files(&damaged.to_string()), &target).is_err());
    }
    assert!(refusals > places.len());
}

#[test]
fn a_configuration_changes_the_deployment_and_a_misspelled_one_is_refused() {
    let mut target = target();
    let env = json!([{"name": "LEVEL", "value": "debug"}, {"name": "NEW"}]);
    let config = json!({"env": env, "nodeSelector": {"a": "b"}, "affinity": {"nodeAffinity": {}}, "annotations": {"origin": "admin"}});
    target.configure(&json!({"deploymentConfig": config})).unwrap();
    let rendered = render(&files(OPERATOR), &target).unwrap();
    let deployment = only(&rendered, "Deployment");
    let template = &deployment["spec"]["template"];
    let variables = &template["spec"]["containers"][0]["env"];
    assert_eq!([&variables[0], &variables[2]], [&env[0], &env[1]]);
    assert_eq!(
        (template["spec"].get("affinity"), &template["spec"]["nodeSelector"]),
        (None, &config["nodeSelector"])
    );
    assert_eq!(
        [deployment, template].map(|each| &each["metadata"]["annotations"]["origin"]),
        ["admin", "template"]
    );
    let refusal = target.configure(&json!({"watchNamespaces": "a"})).unwrap_err().to_string();
    assert_has(&refusal, "unknown field `watchNamespaces` (did you mean `watchNamespace`?)");
}

#[test]
fn properties_reach_the_pods_and_a_dependency_is_warned_of() {
    let mut files = files(OPERATOR);
    files
        .insert("metadata/properties.yaml".into(), "properties: [{type: olm.gvk.required, value: 1}]".into());
    let rendered = render(&files, &target()).unwrap();
    let annotations = &only(&rendered, "Deployment")["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(annotations["olm.properties"], r#"[{"type":"olm.gvk.required","value":1}]"#);
    assert_has(&rendered.warnings.render(false), "depends on others");
}

#[test]
fn a_plain_bundle_is_its_manifests_each_once_and_is_never_empty() {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: '{{ x }}'}}";
    let plain = |paths: &[&str]| {
        render(&paths.iter().map(|path| (path.to_string(), map.into())).collect(), &target())
    };
    let objects = plain(&["manifests/a", "manifests/.swap", "README"]).unwrap().objects;
    assert_eq!(
        objects,
        [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "{{ x }}"}})
        ]
    );
    assert_has(&plain(&["manifests/a", "manifests/b"]).unwrap_err(), "it is also at manifests/a:1:");
    assert_has(&plain(&["manifests/deeper/a"]).unwrap_err(), "is in a subdirectory");
    assert_has(&plain(&["a.yaml"]).unwrap_err(), "has no objects in manifests");
}

#[test]
fn every_container_and_related_image_is_listed() {
    let mut objects = rendered().objects;
    let template = json!({"spec": {"template": {"spec": {"containers": [{"name": "job", "image": "j"}]}}}});
    objects
        .push(json!({"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"jobTemplate": template}}));
    let listed = containers(&objects)
        .into_iter()
        .map(|each| format!("{} {} {} {}", each.workload, each.name, each.image, each.is_init));
    assert_eq!(
        Vec::from_iter(listed),
        [
            "operator prepare registry.example/prepare:1 true",
            "operator manager registry.example/manager:1 false",
            "nightly job j false"
        ]
    );
    assert_eq!(related_images(&objects), ["registry.example/a:1"]);
}
