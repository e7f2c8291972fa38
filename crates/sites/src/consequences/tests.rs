use serde_json::json;

use super::*;

fn object((group, kind): Kind, name: &str, spec: Value) -> Value {
    let version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "east"}, "spec": spec})
}

fn instance(hosts: &[&str], mut spec: Value) -> Value {
    spec["nodes"] = hosts.iter().map(|name| json!({"hostName": name, "bootMACAddress": name})).collect();
    object(INSTANCE, "east", spec)
}

#[test]
fn each_change_to_a_site_has_its_effect() {
    let host = |name, spec| vec![object(HOST, name, spec)];
    let (external, mac) = (json!({"externallyProvisioned": true}), json!({"bootMACAddress": "a"}));
    let one = |kind, spec| vec![object(kind, "east", spec)];
    let manifests = |text: &str| {
        let mut map = object(("", "ConfigMap"), "extra", Value::Null);
        map["data"] = json!({"a.yaml": text});
        vec![map, object(INSTALL, "east", json!({"manifestsConfigMapRef": {"name": "extra"}}))]
    };
    let site = |hosts: &[&str], spec| vec![instance(hosts, spec)];
    let reinstall = json!({"baseDomain": "b", "reinstall": {"generation": "2"}});
    let table: Vec<(Vec<Value>, Vec<Value>, &[&str])> = vec![
        (host("a", json!({})), vec![], &["wipe east/a"]),
        (host("a", external.clone()), vec![], &["detach east/a"]),
        (vec![], host("a", json!({})), &["create east/a"]),
        (vec![], host("a", external.clone()), &["no effect east/a"]),
        (host("a", external), host("a", json!({})), &["wipe east/a"]),
        (host("a", mac.clone()), host("b", mac.clone()), &["wipe east/a", "wipe east/b"]),
        (host("a", mac), host("a", json!({"bootMACAddress": "b"})), &["refused east/a"]),
        (host("a", json!({"online": true})), host("a", json!({"online": false})), &["reboot east/a"]),
        (host("a", json!({})), host("a", json!({"rootDeviceHints": {"wwn": "1"}})), &["install only east/a"]),
        (one(MANAGED, json!({})), vec![], &["detach east"]),
        (one(MANAGED, json!({"hubAcceptsClient": true})), one(MANAGED, json!({})), &["detach east"]),
        (one(DEPLOYMENT, json!({})), vec![], &["destroy east"]),
        (
            one(DEPLOYMENT, json!({"baseDomain": "a"})),
            one(DEPLOYMENT, json!({"baseDomain": "b"})),
            &["refused east/east"],
        ),
        (manifests("one"), manifests("two"), &["install only east"]),
        (manifests("one")[..1].to_vec(), manifests("two")[..1].to_vec(), &[]),
        (site(&["a"], json!({})), vec![], &["wipe east/a", "detach east"]),
        (site(&["a", "b"], json!({})), site(&["a", "c"], json!({})), &["wipe east/b", "create east/c"]),
        (
            site(&["a"], json!({"baseDomain": "a"})),
            site(&["a"], json!({"baseDomain": "b"})),
            &["refused east/east"],
        ),
        (
            site(&["a"], json!({"baseDomain": "a"})),
            site(&["a"], reinstall),
            &["wipe east/a", "refused east/east"],
        ),
        (site(&["a"], json!({})), site(&["a"], json!({"networkType": "OVNKubernetes"})), &[]),
        (site(&["a"], json!({"sshPublicKey": "a"})), site(&["a"], json!({})), &["refused east/east"]),
        (one(DEPLOYMENT, json!({})), one(DEPLOYMENT, json!({"installed": true, "clusterMetadata": {}})), &[]),
        (one(DEPLOYMENT, json!({"installed": true})), one(DEPLOYMENT, json!({})), &["refused east/east"]),
        (site(&["a"], json!({})), site(&["a"], json!({"suppressedManifests": [HOST.1]})), &[]),
        (vec![], site(&["a"], json!({"suppressedManifests": [HOST.1]})), &["create east"]),
    ];
    for (old, new, expected) in table {
        let found = of(&Comparison::of(&old, &new));
        let told: Vec<_> =
            found.iter().map(|each| format!("{} {}", each.effect.label(), each.subjects[0].name)).collect();
        assert_eq!(told, expected, "{}\n{}", json!(old), json!(new));
    }
}

#[test]
fn what_the_controller_protects_is_not_planned_as_a_wipe() {
    let host = |annotation: &str, spec| {
        let mut host = object(HOST, "a", spec);
        host["metadata"]["annotations"] = json!({annotation: ""});
        host
    };
    let (plain, image) = (host("note", json!({})), json!({"image": {"url": "a"}}));
    let [installed, pending] = [true, false].map(|is| object(DEPLOYMENT, "east", json!({"installed": is})));
    let (detached, marked) = (crate::host::protection::DETACHED, crate::host::protection::IN_SERVICE);
    let external = host("note", json!({"externallyProvisioned": true}));
    let table = [
        (&installed, Some(plain.clone()), None, "detach"),
        (&pending, Some(plain.clone()), None, "wipe"),
        (&pending, Some(host(marked, json!({}))), None, "detach"),
        (&pending, Some(host(crate::host::protection::PAUSED, json!({}))), None, "wipe"),
        (&installed, None, Some(plain.clone()), "no effect"),
        (&pending, None, Some(plain.clone()), "create"),
        (&installed, Some(external), Some(plain.clone()), "no effect"),
        (&installed, Some(plain.clone()), Some(host("note", image.clone())), "no effect"),
        (&pending, Some(plain), Some(host("note", image.clone())), "wipe"),
        (&pending, Some(host(marked, json!({}))), Some(host(marked, image.clone())), "wipe once approved"),
        (&pending, Some(host(detached, json!({"online": true}))), Some(host(detached, image)), ""),
    ];
    for (deployment, old, new, expected) in table {
        let [old, new] = [old, new].map(|side| Vec::from_iter(side.into_iter().chain([deployment.clone()])));
        let found = of(&Comparison::of(&old, &new));
        let told: String =
            found.iter().map(|each| format!("{} {}", each.effect.label(), each.when.label())).collect();
        assert_eq!(told.trim(), expected, "{}\n{}", json!(old), json!(new));
    }
}

#[test]
fn an_instance_gives_its_cluster_labels_and_nodes_and_takes_labels_away() {
    let mut managed = object(MANAGED, "east", json!({}));
    managed["metadata"]["labels"] = json!({"ztp-done": "", "old": ""});
    let side = |key: &str| {
        [managed.clone(), instance(&["a", "b"], json!({"extraLabels": {"ManagedCluster": {key: ""}}}))]
    };
    let [_, new] = clusters(&Comparison::of(&side("old"), &side("new")));
    assert_eq!(Vec::from_iter(new["east"].labels.keys()), ["name", "new", "vendor", "ztp-done"]);
    assert_eq!(new["east"].nodes.len(), 2);
}
