//! `check`, across a whole tree.

use serde_json::{Value, json};

use crate::support::objects::{config, file_config, machine_set, site};
use crate::support::{Scratch, assert_has, drover, run};

/// Each fault as `severity file:line message`.
fn faults(scratch: &Scratch, code: i32) -> Vec<String> {
    let report = scratch.drover("check -o json .").exited(code).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |each: &Value| {
        format!(
            "{} {}:{} {}",
            text(&each["severity"]),
            text(&each["file"]),
            each["line"],
            text(&each["message"])
        )
    };
    report["diagnostics"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn sites_clash_across_kustomizations_but_not_with_themselves_and_strict_makes_that_an_error() {
    let scratch = Scratch::repository();
    for (region, site) in [("east", site("a", 0xa1)), ("west", site("b", 2))] {
        scratch.save(&format!("{region}/site.yaml"), &site);
        scratch.write(&format!("{region}/kustomization.yaml"), "generators: [site.yaml]");
    }
    ["blue", "green"]
        .iter()
        .for_each(|each| scratch.write(&format!("{each}/kustomization.yaml"), "resources: [../east]"));
    scratch.write("ci/pipeline.yaml", "steps: [{run: {{ not even YAML }}]");
    scratch.save("east/retired.yaml", &site("a", 0xa1));
    let clean = scratch.drover("check --strict .").exited(0);
    assert_eq!(
        (clean.stdout.as_str(), clean.stderr.as_str()),
        ("Checked 4 kustomizations and 24 objects: 0 errors and 0 warnings.\n", "")
    );

    let mut copy = site("a", 0xa1);
    let cluster = &mut copy["spec"]["clusters"][0];
    cluster["serviceNetwork"] = json!(["192.0.0.0/16"]);
    cluster["nodes"][0]["bootMACAddress"] = "02:00:00:00:00:A1".into();
    cluster["nodes"][0]["bmcAddress"] = "idrac-virtualmedia+https://127.0.0.1/redfish/v1/Systems/161/".into();
    scratch.save("west/site.yaml", &copy);
    let found = faults(&scratch, 0);
    assert_eq!(found.len(), 4, "{found:#?}");
    let parts = [
        "overlaps the machineNetwork 192.0.2.0/24",
        "cluster name a is also at",
        "boot MAC address",
        "BMC address",
    ];
    for (fault, part) in found.iter().zip(parts) {
        ["warning west/site.yaml:", part].iter().for_each(|part| assert_has(fault, part));
    }
    assert_has(&scratch.drover("check --strict .").refusal(), "found 4 errors and 0 warnings");
}

#[test]
fn a_machine_config_is_validated_once_in_its_own_file_however_it_is_embedded() {
    let scratch = Scratch::repository();
    let slip = |name| config(name, json!({"storage": {"files": [{"path": "/etc/a", "mode": 644}]}}));
    scratch.save("sites/extra-manifest/slip.yaml", &slip("extra"));
    scratch.write("sites/sites.yaml", format!("---\n{}\n---\n{}", site("a", 1), site("b", 2)));
    scratch.write("sites/kustomization.yaml", "generators: [sites.yaml]");
    scratch.save("loose.yaml", &slip("loose"));
    scratch.save("patched/config.yaml", &slip("patched"));
    scratch.write("patched/kustomization.yaml", "resources: [config.yaml]\ncommonAnnotations: {a: b}");

    let mut templated = file_config("templated", "/etc/a", "");
    templated["spec"]["config"]["storage"]["files"][0]["contents"]["source"] =
        "data:,{{hub .ManagedClusterName hub}}".into();
    let templates = [slip("wrapped"), templated].map(|config| json!({"objectDefinition": config}));
    let policy = json!({"apiVersion": "policy.open-cluster-management.io/v1", "kind": "ConfigurationPolicy", "metadata": {"name": "p"}, "spec": {"object-templates": templates}});
    scratch.save("policies/policy.yaml", &policy);
    scratch.write("policies/kustomization.yaml", "resources: [policy.yaml]");

    scratch.drover("render sites patched policies").exited(0);
    let mut found = faults(&scratch, 2);
    found.sort();
    assert!(found.iter().all(|fault| fault.contains("mode 644 is decimal")), "{found:#?}");
    let places: Vec<_> = found.iter().map(|fault| fault.split(' ').nth(1).unwrap()).collect();
    assert_eq!(
        places,
        [
            "loose.yaml:13",
            "patched/config.yaml:13",
            "policies/policy.yaml:20",
            "sites/extra-manifest/slip.yaml:13"
        ]
    );
}

#[test]
fn sets_and_health_checks_are_validated_as_they_are_built_whoever_provides_their_machines() {
    let (scratch, mut set) = (Scratch::repository(), machine_set("worker", 1));
    let mut check =
        json!({"apiVersion": set["apiVersion"], "kind": "MachineHealthCheck", "metadata": {"name": "a"}});
    check["spec"] = json!({"selector": set["spec"]["selector"], "maxUnhealthy": "half"});
    scratch.save("check.yaml", &check);
    set["metadata"]["annotations"] = json!({"drover.dev/update-strategy": "Rolling"});
    set["spec"]["template"]["spec"]["providerSpec"]["value"] = json!({"kind": "VSphereMachineProviderSpec"});
    scratch.save("sets/set.yaml", &set);
    set["spec"] = json!({"replicas": 2});
    scratch.save("sets/patch.yaml", &set);
    scratch.write("sets/kustomization.yaml", "resources: [set.yaml]\npatches: [{path: patch.yaml}]");

    let mut found = faults(&scratch, 2);
    found.sort_by_key(|fault| fault.contains("strategy"));
    assert_eq!(found.len(), 2, "{found:#?}");
    assert_has(&found[0], "`maxUnhealthy` must be");
    assert_has(&found[1], "unknown strategy `Rolling`");
}

#[test]
fn the_example_repository_has_no_fault() {
    let checkout = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    assert_has(&run(&mut drover(&checkout, "check --strict examples/ztp")).exited(0).stdout, "12 objects");
}

#[test]
fn reference_folders_are_not_checked_and_what_would_leave_a_site_short_is() {
    let scratch = Scratch::repository();
    let gaps = config("gaps", json!({"storage": {"files": [{"path": "$path"}]}}));
    scratch.save("reference/Generic.yaml", &gaps);
    scratch.save("out/workload/03-workload-partitioning.yaml", &gaps);
    assert_has(&scratch.drover("check --strict .").refusal(), "nothing here to check");

    let mut careless = site("Edge_1", 1);
    careless["spec"]["clusters"][0]["nodes"][0]["bmcAddress"].take();
    scratch.save("sites/careless.yaml", &careless);
    scratch.write("sites/emptied.yaml", "");
    scratch.write("sites/kustomization.yaml", "generators: [careless.yaml, emptied.yaml]");
    let found = faults(&scratch, 0);
    assert_eq!(found.len(), 3, "{found:#?}");
    found
        .iter()
        .zip(["refuse this name", "no bmcAddress", "emptied.yaml has nothing in it"])
        .for_each(|(fault, part)| assert_has(fault, part));
}
