//! How a pool's configs become one.
#![cfg(test)]

use drover_api::machine_config::{MachineConfig, ROLE_LABEL};
use drover_nodes::pools;
use drover_nodes::render::{self, Rendering};
use kube::ResourceExt;
use serde_json::{Value, json};

fn config(name: &str, role: &str, spec: Value) -> MachineConfig {
    serde_json::from_value(json!({"metadata": {"name": name, "labels": {ROLE_LABEL: role}}, "spec": spec}))
        .unwrap()
}

fn file(source: &str) -> Value {
    let files = json!([{"path": "/etc/a", "contents": {"source": source}}]);
    json!({"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": files}}})
}

fn merged(configs: &[MachineConfig]) -> Rendering {
    render::render("worker", &configs.iter().collect::<Vec<_>>())
}

#[test]
fn a_custom_pools_config_beats_the_workers_whatever_its_name_and_the_override_is_reported() {
    let rendering =
        merged(&[config("01", "infra", file("data:,infra")), config("99", "worker", file("data:,worker"))]);
    let spec = json!(rendering.config.unwrap().spec);
    assert_eq!(spec["config"]["storage"]["files"][0]["contents"]["source"], "data:,infra");
    let [(name, finding)] = rendering.findings.as_slice() else { panic!("{:?}", rendering.findings) };
    assert_eq!((name.as_str(), finding.message.as_str()), ("01", "file /etc/a overrides the one in 99"));
}

#[test]
fn kernel_arguments_keep_their_order_and_repeats_and_a_default_undoes_nothing() {
    let pages = |size: &str| json!([format!("hugepagesz={size}"), "hugepages=8"]);
    let spec = merged(&[
        config(
            "b",
            "worker",
            json!({"kernelArguments": pages("2M"), "kernelType": "default", "fips": false}),
        ),
        config(
            "a",
            "worker",
            json!({"kernelArguments": pages("1G"), "kernelType": "realtime", "fips": true}),
        ),
    ]);
    let spec = spec.config.unwrap().spec;
    assert_eq!(
        spec.kernel_arguments.unwrap(),
        ["hugepagesz=1G", "hugepages=8", "hugepagesz=2M", "hugepages=8"]
    );
    assert_eq!((spec.kernel_type.as_deref(), spec.fips), (Some("realtime"), Some(true)));
}

/// A new name for the same configs would start a rollout in every cluster that upgrades.
#[test]
fn the_name_depends_on_the_result_alone_and_is_the_same_in_every_release() {
    let name = |config| merged(&[config]).config.unwrap().name_any();
    assert_eq!(
        name(config("a", "worker", file("data:,x"))),
        "rendered-worker-ce0679ac9756d71105cf6969ab4692a3"
    );
    assert_eq!(name(config("b", "worker", file("data:,x"))), name(config("a", "worker", file("data:,x"))));
    assert_ne!(name(config("a", "worker", file("data:,y"))), name(config("a", "worker", file("data:,x"))));
}

#[test]
fn a_rendered_config_is_never_a_source_and_renders_to_itself() {
    let mut rendered = merged(&[config("a", "worker", file("data:,x"))]).config.unwrap();
    assert_eq!(merged(std::slice::from_ref(&rendered)).config.unwrap().name_any(), rendered.name_any());
    rendered.labels_mut().insert(ROLE_LABEL.into(), "worker".into());
    assert!(render::sources(&pools::for_role("worker"), [&rendered]).is_empty());
}

#[test]
fn faults_that_need_two_configs_or_the_whole_name_a_config() {
    let kernel = [
        config("a", "worker", json!({"extensions": ["kernel-devel"]})),
        config("b", "worker", json!({"kernelType": "realtime"})),
    ];
    let huge = [
        config("a", "worker", file(&format!("data:,{}", "x".repeat(3 << 19)))),
        config("b", "worker", json!({})),
    ];
    for (configs, fault) in [(kernel, "needs the default kernel"), (huge, "that can be stored")] {
        let rendering = merged(&configs);
        assert!(rendering.config.is_none());
        assert!(
            matches!(&rendering.findings[..], [(name, finding)] if name == "a" && finding.message.contains(fault))
        );
    }
}
