use drover_kubernetes::Health;
use drover_plan::{Census, Comparison, Effect};
use jiff::Timestamp;
use serde_json::Value;

use super::*;
use crate::pools::{MASTER, WORKER};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let (group, _) = KINDS.iter().find(|(_, each)| *each == kind).unwrap();
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn for_pool(kind: &str, name: &str, pool: &str, mut spec: Value) -> Value {
    let label = format!("pools.operator.machineconfiguration.openshift.io/{pool}");
    spec["machineConfigPoolSelector"] = json!({"matchLabels": {label: ""}});
    object(kind, name, spec)
}

fn kubelet(name: &str, settings: Value) -> Value {
    for_pool("KubeletConfig", name, WORKER, json!({"kubeletConfig": settings}))
}

fn runtime(settings: Value) -> Value {
    for_pool("ContainerRuntimeConfig", "a", WORKER, json!({"containerRuntimeConfig": settings}))
}

fn by_digest(rules: Value) -> Value {
    object("ImageDigestMirrorSet", "digests", json!({"imageDigestMirrors": rules}))
}

fn by_tag(rules: Value) -> Value {
    object("ImageTagMirrorSet", "tags", json!({"imageTagMirrors": rules}))
}

fn parsed(value: &Value) -> Source {
    Source::parse(value).unwrap().unwrap()
}

fn after(earlier: &Outcome, objects: &[Value]) -> Outcome {
    let existing = Vec::from_iter(earlier.configs.iter().map(|(config, _)| config));
    decide(&Vec::from_iter(objects.iter().map(parsed)), &pools::built_in().each_ref(), &existing)
}

fn outcome(objects: &[Value]) -> Outcome {
    after(&Outcome::default(), objects)
}

fn names(outcome: &Outcome) -> Vec<String> {
    let line =
        |(config, _): &(MachineConfig, _)| format!("{} {}", config.name_any(), origin(config).unwrap());
    outcome.configs.iter().map(line).collect()
}

/// The files of the worker pool's rendered config.
fn files(objects: &[Value]) -> Files {
    let outcome = outcome(objects);
    let sources =
        crate::render::sources(&pools::for_role(WORKER), outcome.configs.iter().map(|(config, _)| config));
    let rendered = crate::render::render(WORKER, &sources).config.unwrap();
    let model = crate::validate::parse(&rendered.spec, &mut Vec::new()).unwrap().model().unwrap();
    let files = model.storage.files.into_iter();
    files.map(|file| (file.path, String::from_utf8(file.contents.bytes().unwrap()).unwrap())).collect()
}

#[test]
fn a_kubelet_drop_in_has_the_known_settings_the_log_level_and_the_tls_profile() {
    let mut config =
        kubelet("a", json!({"maxPods": 9, "maxPod": 1, "clusterDNS": [], "cpuManagerPolicy": "static"}));
    config["spec"]["logLevel"] = 4.into();
    config["spec"]["tlsSecurityProfile"] = json!({"type": "Custom", "custom": {"ciphers": ["AES128-SHA", "TLS_AES_128_GCM_SHA256"], "minTLSVersion": "VersionTLS11"}});
    let files = files(&[config]);
    assert_eq!(
        serde_json::from_str::<Value>(&files["/etc/kubernetes/kubelet.conf.d/50-drover.conf"]).unwrap(),
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 9,
            "cpuManagerPolicy": "static", "logging": {"verbosity": 4},
            "tlsMinVersion": "VersionTLS11", "tlsCipherSuites": ["TLS_RSA_WITH_AES_128_CBC_SHA"],
        })
    );
    let unit = &files["/etc/systemd/system/kubelet.service.d/20-drover.conf"];
    assert!(unit.contains("cpu_manager_state") && !unit.contains("memory_manager_state"), "{unit}");
}

#[test]
fn each_fault_names_its_field_and_generates_nothing() {
    let with = |field: &str, value: Value| for_pool("KubeletConfig", "a", WORKER, json!({field: value}));
    let cases = [
        (kubelet("a", json!({"cgroupDriver": "systemd"})), "spec.kubeletConfig.cgroupDriver"),
        (kubelet("a", json!({"failSwapOn": false})), "spec.kubeletConfig.failSwapOn"),
        (
            kubelet("a", json!({"memorySwap": {"swapBehavior": "NoSwap"}})),
            "spec.kubeletConfig.memorySwap.swapBehavior",
        ),
        (kubelet("a", json!({"maxPods": "9"})), "spec.kubeletConfig.maxPods"),
        (kubelet("a", json!({"logging": 4})), "spec.kubeletConfig.logging"),
        (kubelet("a", json!({"systemReserved": {"cpu": 1}})), "spec.kubeletConfig.systemReserved.cpu"),
        (kubelet("a", json!({"syncFrequency": "1 minute"})), "spec.kubeletConfig.syncFrequency"),
        (with("kubeletConfig", json!([1])), "spec.kubeletConfig"),
        (with("logLevel", json!(11)), "spec.logLevel"),
        (with("tlsSecurityProfile", json!({"type": "New"})), "spec.tlsSecurityProfile.type"),
        (for_pool("KubeletConfig", "a", "absent", json!({})), "spec.machineConfigPoolSelector"),
        (
            for_pool("KubeletConfig", "a", MASTER, json!({"kubeletConfig": {"staticPodPath": ""}})),
            "spec.kubeletConfig.staticPodPath",
        ),
        (runtime(json!({"pidsLimit": 19})), "spec.containerRuntimeConfig.pidsLimit"),
        (runtime(json!({"logSizeMax": "8Ki"})), "spec.containerRuntimeConfig.logSizeMax"),
        (runtime(json!({"overlaySize": "big"})), "spec.containerRuntimeConfig.overlaySize"),
        (runtime(json!({"logLevel": "loud\"\n"})), "spec.containerRuntimeConfig.logLevel"),
        (
            runtime(json!({"additionalImageStores": [{"path": "/a,b"}]})),
            "spec.containerRuntimeConfig.additionalImageStores[0].path",
        ),
        (
            by_digest(json!([{"source": "../etc", "mirrors": ["b.example"]}])),
            "spec.imageDigestMirrors[0].source",
        ),
        (
            by_tag(json!([{"source": "a.example", "mirrors": ["b.example/c:1"]}])),
            "spec.imageTagMirrors[0].mirrors[0]",
        ),
    ];
    for (object, field) in cases {
        let outcome = outcome(&[object]);
        let errors = outcome.verdicts[0].findings.iter().filter(|finding| finding.is_error());
        assert_eq!(Vec::from_iter(errors.map(|finding| finding.field.to_string())), [field]);
        assert!(outcome.configs.is_empty(), "{field}");
    }
}

#[test]
fn an_object_keeps_its_name_a_newcomer_comes_last_and_a_failure_changes_nothing() {
    let [a, b, c] = ["a", "b", "c"].map(|name| kubelet(name, json!({"maxPods": 9})));
    let first = outcome(&[c.clone(), b.clone()]);
    assert_eq!(
        names(&first),
        ["99-worker-generated-kubelet KubeletConfig/b", "99-worker-generated-kubelet-1 KubeletConfig/c"]
    );
    assert!(first.verdicts[1].findings[0].message.contains("from the later KubeletConfig/c"));

    let second = after(&first, &[a.clone(), c]);
    assert_eq!(
        names(&second),
        ["99-worker-generated-kubelet-1 KubeletConfig/c", "99-worker-generated-kubelet-2 KubeletConfig/a"]
    );
    assert_eq!(second.stale, ["99-worker-generated-kubelet"]);

    let third = after(&first, &[a, b, for_pool("KubeletConfig", "c", "absent", json!({}))]);
    assert_eq!(
        names(&third),
        ["99-worker-generated-kubelet KubeletConfig/b", "99-worker-generated-kubelet-2 KubeletConfig/a"]
    );
    assert!(third.stale.is_empty());
}

#[test]
fn the_eleventh_object_of_a_pool_and_one_whose_name_is_anothers_fail() {
    let eleven = outcome(&Vec::from_iter(('a'..='k').map(|name| kubelet(&name.to_string(), json!({})))));
    assert_eq!(eleven.verdicts.iter().position(Verdict::has_failed), Some(10));

    let mut by_hand = outcome(&[kubelet("a", json!({}))]);
    by_hand.configs[0].0.metadata.annotations = None;
    let clash = after(&by_hand, &[kubelet("a", json!({}))]);
    assert!(clash.verdicts[0].has_failed() && clash.configs.is_empty() && clash.stale.is_empty());
}

#[test]
fn runtime_settings_are_drop_ins_and_what_containerd_lacks_is_named() {
    let config = runtime(
        json!({"logLevel": "debug", "logSizeMax": "1Mi", "overlaySize": 5000, "defaultRuntime": "crun"}),
    );
    let expected = [
        ("/etc/containerd/conf.d/01-ctrcfg-logLevel.toml", "[debug]\nlevel = \"debug\"\n"),
        ("/etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime", "[crio.runtime]\ndefault_runtime = \"crun\"\n"),
        ("/etc/crio/crio.conf.d/01-ctrcfg-logLevel", "[crio.runtime]\nlog_level = \"debug\"\n"),
        ("/etc/crio/crio.conf.d/01-ctrcfg-logSizeMax", "[crio.runtime]\nlog_size_max = 1048576\n"),
        ("/etc/crio/crio.conf.d/01-ctrcfg-storage", "[crio]\nstorage_option = [\"overlay.size=5000\"]\n"),
    ];
    let lacks = parsed(&config).beyond_containerd();
    assert_eq!(files(&[config]), expected.map(|(path, text)| (path.to_owned(), text.to_owned())).into());
    assert_eq!(
        Vec::from_iter(lacks.iter().filter_map(|each| each.field.last_key())),
        ["logSizeMax", "overlaySize", "defaultRuntime"]
    );
}

#[test]
fn mirrors_of_one_source_keep_each_sets_order_even_if_the_sets_disagree() {
    let order = |lists: &[&[&str]]| {
        let rules = lists.iter().map(|mirrors| json!({"source": "s", "mirrors": mirrors})).collect();
        let text = files(&[by_digest(rules)])
            .remove("/etc/containers/registries.conf.d/99-drover-mirrors.conf")
            .unwrap();
        text.lines()
            .filter_map(|line| line.strip_prefix("location = "))
            .skip(1)
            .collect::<String>()
            .replace('"', "")
    };
    assert_eq!(order(&[&["c", "b"], &["b", "a"]]), "cba");
    assert_eq!(order(&[&["z", "y"], &["a"]]), "azy");
    assert_eq!(order(&[&["b", "a"], &["a", "b"]]), "ab");
    assert_eq!(order(&[&["s", "a", "a"]]), "sa");
}

#[test]
fn containerd_gets_only_the_mirrors_that_it_can_use_safely_and_the_rest_are_named() {
    let digests = by_digest(json!([
        {"source": "a.example/team", "mirrors": ["m.example/copy/team"]},
        {"source": "b.example/team", "mirrors": ["m.example/other"]},
        {"source": "*.example", "mirrors": ["m.example"]},
        {"source": "c.example/team", "mirrors": ["m.example/team"], "mirrorSourcePolicy": "NeverContactSource"},
    ]));
    let tags = by_tag(json!([{"source": "d.example/team", "mirrors": ["m.example/team"]}]));
    let sets = [digests, tags];
    let mut files = files(&sets);
    files.retain(|path, _| path.contains("containerd"));
    assert_eq!(
        Vec::from_iter(files.keys().map(|path| path.split('/').nth(4).unwrap())),
        ["a.example", "c.example"]
    );
    assert_eq!(
        files["/etc/containerd/certs.d/a.example/hosts.toml"],
        "[host.\"https://m.example/v2/copy\"]\ncapabilities = [\"pull\"]\noverride_path = true\n"
    );
    let named = outcome(&sets).verdicts.into_iter().flat_map(|verdict| verdict.on_containerd);
    assert_eq!(
        Vec::from_iter(named.map(|finding| finding.field.to_string())),
        [
            "spec.imageDigestMirrors[1].mirrors[0]",
            "spec.imageDigestMirrors[2].source",
            "spec.imageDigestMirrors[3].mirrorSourcePolicy",
            "spec.imageTagMirrors[0].source",
        ]
    );
}

#[test]
fn one_bad_mirror_set_leaves_all_mirrors_as_they_are_and_the_last_to_go_takes_the_configs() {
    let good = by_digest(json!([{"source": "a.example", "mirrors": ["m.example"]}]));
    let first = outcome(std::slice::from_ref(&good));
    assert_eq!(
        names(&first),
        ["99-master-generated-registries mirror sets", "99-worker-generated-registries mirror sets"]
    );
    let second = after(&first, &[good, by_tag(json!([{"source": "https://a.example"}]))]);
    assert!(second.configs.is_empty() && second.stale.is_empty());
    assert_eq!(after(&first, &[by_digest(json!([]))]).stale.len(), 2);
}

#[test]
fn a_status_ends_with_success_or_failure_and_gives_the_health() {
    let mut config = kubelet("a", json!({"maxPods": "9"}));
    assert_eq!(assess(&parsed(&config), []).0, Health::Progressing);
    for (pods, conditions, health) in [
        (json!("9"), ["Accepted=False", "Failure=True"], Health::Degraded),
        (json!(9), ["Accepted=True", "Success=True"], Health::Healthy),
    ] {
        config["spec"]["kubeletConfig"]["maxPods"] = pods;
        let verdict = outcome(std::slice::from_ref(&config)).verdicts.remove(0);
        let status = status::next(&parsed(&config), &verdict, Timestamp::UNIX_EPOCH).unwrap();
        let found = status.conditions.iter().flatten().map(|each| format!("{}={}", each.kind, each.status));
        assert_eq!(Vec::from_iter(found), conditions);
        config["status"] = json!(status);
        assert_eq!(assess(&parsed(&config), []).0, health);
        assert_eq!(status::next(&parsed(&config), &verdict, Timestamp::MAX), None);
    }
}

#[test]
fn a_plan_costs_the_generated_files_and_says_may_reboot_where_it_cannot_tell() {
    let effects = |old: &[Value], new: &[Value]| {
        let found = crate::consequences::of(&Comparison::of(old, new), &Census::default());
        Vec::from_iter(found.into_iter().map(|each| each.effect))
    };
    let pods = |count: u32| kubelet("a", json!({"maxPods": count}));
    let later = kubelet("b", json!({"maxPods": 1}));
    assert_eq!(effects(&[pods(8)], &[pods(9)]), [Effect::Reboot]);
    assert_eq!(effects(&[pods(8)], &[]), [Effect::Reboot]);
    assert_eq!(effects(&[pods(8), later.clone()], &[pods(9), later]), [Effect::Nothing]);
    assert_eq!(
        effects(&[pods(8)], &[kubelet("a", json!({"maxPods": "9"}))]),
        [Effect::Refused, Effect::MayReboot]
    );
    assert_eq!(effects(&[], &[for_pool("KubeletConfig", "a", "elsewhere", json!({}))]), [Effect::MayReboot]);
    assert_eq!(
        effects(&[], &[by_digest(json!([{"source": "a.example", "mirrors": ["m.example"]}]))]),
        [Effect::Drain; 2]
    );
}
