//! What a SiteConfig's fields do to its objects.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use drover_generator::{Context, Files, Folder, Services};
use drover_manifest::{Diagnostics, read_bytes};
use drover_site_config::Generator;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A fake renderer, to which no folder has been named.
struct NoFolders;

impl Services for NoFolders {
    fn folder(&self, _: Folder) -> Result<Option<PathBuf>, Diagnostics> {
        Ok(None)
    }

    fn build(&self, _: &Path) -> Result<Vec<Value>, Diagnostics> {
        unreachable!()
    }

    fn kustomize(&self, _: &[(&str, &[u8])]) -> Result<Vec<Value>, String> {
        unreachable!()
    }
}

struct Outcome {
    objects: Vec<Value>,
    /// Each as `Severity: message`.
    faults: Vec<String>,
}

impl Outcome {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    fn installed(&self) -> Vec<&str> {
        self.all("ConfigMap")[0]["data"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    fn extra(&self, name: &str) -> Value {
        let text = self.all("ConfigMap")[0]["data"][name].as_str().unwrap();
        read_bytes(name, text.as_bytes(), &mut Diagnostics::default()).remove(0).into_value()
    }

    #[track_caller]
    fn says(self, faults: &[&str]) -> Self {
        let is_right = self.faults.len() == faults.len()
            && self.faults.iter().zip(faults).all(|(found, part)| found.contains(part));
        assert!(is_right, "{:#?}", self.faults);
        self
    }
}

/// Renders a site of one single-node cluster, with more fields for its spec and its cluster.
fn render(version: &str, spec: Value, cluster: Value, files: &[(&str, &str)]) -> Outcome {
    let directory = TempDir::new().unwrap();
    for (path, text) in [("extra-manifest/.keep", "")].iter().chain(files) {
        fs::create_dir_all(directory.path().join(path).parent().unwrap()).unwrap();
        fs::write(directory.path().join(path), text).unwrap();
    }
    let over = |mut base: Value, more: Value| {
        base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        base
    };
    let cluster = over(json!({"clusterName": "c", "nodes": [{"hostName": "n"}]}), cluster);
    let spec = over(
        json!({"baseDomain": "d", "pullSecretRef": {"name": "p"}, "clusterImageSetNameRef": "i", "clusters": [cluster]}),
        spec,
    );
    let site = json!({"apiVersion": format!("ran.openshift.io/{version}"), "kind": "SiteConfig", "metadata": {"name": "s"}, "spec": spec});
    let mut diagnostics = Diagnostics::default();
    let manifest = read_bytes("site.json", site.to_string().as_bytes(), &mut diagnostics).remove(0);
    let context = Context { directory: directory.path(), files: &Files::default(), services: &NoFolders };
    let objects = Generator::default().generate(&manifest, &context, &mut diagnostics);
    diagnostics.dedup();
    Outcome {
        objects,
        faults: diagnostics
            .iter()
            .map(|each| format!("{:?}: {}", each.severity, each.message.replace("SiteConfig s: ", "")))
            .collect(),
    }
}

fn cluster(fields: Value, files: &[(&str, &str)]) -> Outcome {
    render("v1", Value::Null, fields, files)
}

fn config(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: MachineConfig\nmetadata: {{name: {name}, labels: {{machineconfiguration.openshift.io/role: master}}}}\nspec: {spec}"
    )
}

fn overriding(kind: &str, metadata: &str, wave: u8, rest: &str) -> String {
    format!(
        "kind: {kind}\nmetadata: {{{metadata}, annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}}}\n{rest}"
    )
}

#[test]
fn workers_count_only_beside_several_masters_so_that_a_single_node_can_grow() {
    let requirements = |roles: &[&str]| {
        let nodes: Vec<_> =
            roles.iter().enumerate().map(|(index, role)| json!({"hostName": index, "role": role})).collect();
        cluster(json!({"nodes": nodes}), &[]).says(&[]).all("AgentClusterInstall")[0]["spec"]["provisionRequirements"].clone()
    };
    assert_eq!(requirements(&["master", "worker"]), json!({"controlPlaneAgents": 1}));
    assert_eq!(
        requirements(&["master", "master", "master", "worker"]),
        json!({"controlPlaneAgents": 3, "workerAgents": 1})
    );
}

#[test]
fn the_install_config_joins_the_network_type_the_partitioning_and_the_users_own() {
    for (own, mode, expected) in [
        ("", "None", r#"{"networking":{"networkType":"OVNKubernetes"}}"#),
        (r#"{ "fips": true }"#, "", r#"{"networking":{"networkType":"OVNKubernetes"}, "fips": true }"#),
        (
            r#"{"networking":{"networkType":"x","a":"<"}}"#,
            "AllNodes",
            r#"{"cpuPartitioningMode":"AllNodes","networking":{"a":"\u003c","networkType":"OVNKubernetes"}}"#,
        ),
    ] {
        let warnings = Vec::from_iter(own.contains("networkType").then_some("is replaced by OVNKubernetes"));
        let outcome =
            cluster(json!({"installConfigOverrides": own, "cpuPartitioningMode": mode}), &[]).says(&warnings);
        let annotations = &outcome.all("AgentClusterInstall")[0]["metadata"]["annotations"];
        assert_eq!(annotations["agent-install.openshift.io/install-config-overrides"], expected);
    }
}

#[test]
fn the_nearest_annotations_and_bios_profile_win_and_a_suppressed_kind_is_left_out() {
    let add = |value| json!({"add": {"BareMetalHost": {"from": value, "argocd.argoproj.io/sync-wave": "9"}}});
    let nodes = json!([
        {"hostName": "own", "crAnnotations": add("node"), "biosConfigRef": {"filePath": "node.profile"}, "nodeLabels": {"a/b": null}, "ironicInspect": "disabled"},
        {"hostName": "inherits", "role": "worker"},
        {"hostName": "none", "role": "worker", "crSuppression": ["BareMetalHost", "HostFirmwareSettings"]},
    ]);
    let spec = json!({"crAnnotations": add("site"), "biosConfigRef": {"filePath": "site.profile"}});
    let files = [("node.profile", "Speed: 4.10"), ("site.profile", "Turbo: yes")];
    let outcome =
        render("v1", spec, json!({"nodes": nodes, "crSuppression": ["InfraEnv"]}), &files).says(&[]);
    let annotation = |key: &str| {
        outcome
            .all("BareMetalHost")
            .iter()
            .map(|host| host["metadata"]["annotations"][key].clone())
            .collect::<Value>()
    };
    assert_eq!(annotation("from"), json!(["node", "site"]));
    assert_eq!(annotation("argocd.argoproj.io/sync-wave"), json!(["3", "3"]));
    assert_eq!(annotation("inspect.metal3.io"), json!(["disabled", null]));
    assert_eq!(annotation("bmac.agent-install.openshift.io.node-label.a/b"), json!(["", null]));
    let settings: Value =
        outcome.all("HostFirmwareSettings").iter().map(|each| each["spec"]["settings"].clone()).collect();
    assert_eq!(settings, json!([{"Speed": "4.10"}, {"Turbo": "yes"}]));
    assert!(outcome.all("InfraEnv").is_empty());
}

#[test]
fn version_2_adds_the_sites_config_map_and_lists_its_manifests() {
    let fields = json!({"siteConfigMap": {"data": {"vlan": 7}}, "clusterLabels": {"accelerated-ztp": "full", "common": true}});
    let outcome = render("v2", Value::Null, fields.clone(), &[]).says(&[]);
    let map = outcome.all("ConfigMap")[1];
    assert_eq!(
        json!([map["metadata"]["namespace"], map["metadata"]["name"], map["data"]]),
        json!(["ztp-site", "ztp-site-c", {"vlan": "7"}])
    );
    assert_eq!(
        outcome.all("AgentClusterInstall")[0]["spec"]["manifestsConfigMapRefs"],
        json!([{"name": "c"}, {"name": "c-aztp"}])
    );
    let labels =
        json!({"accelerated-ztp": "full", "common": "true", "cloud": "auto-detect", "vendor": "auto-detect"});
    assert_eq!(outcome.all("ManagedCluster")[0]["metadata"]["labels"], labels);
    assert_eq!(cluster(fields, &[]).says(&["Warning: `siteConfigMap` is ignored"]).all("ConfigMap").len(), 1);
}

#[test]
fn a_placeholder_takes_its_fields_value_or_leaves_its_key_out() {
    let body = "spec: {a: '{{ .Cluster.ClusterNetwork }}', b: '{{.Cluster.NumMasters}}', unset: '{{ .Cluster.Proxy }}', \
                empty: '{{ .Cluster.ApiVIPs }}', slip: '{{ .Site.Basedomain }}', text: 'a-{{ .Site.BaseDomain }}'}";
    let template = overriding("InfraEnv", "name: c, namespace: '{{ .Cluster.ClusterName }}'", 1, body);
    let fields =
        json!({"crTemplates": {"InfraEnv": "o.yaml"}, "clusterNetwork": [{"cidr": "x"}], "apiVIPs": []});
    let outcome = cluster(fields, &[("o.yaml", &template)]).says(&["no `Basedomain`", "left as it is"]);
    let expected = json!({"a": [{"cidr": "x", "hostPrefix": 0}], "b": 1, "empty": [], "text": "a-{{ .Site.BaseDomain }}"});
    assert_eq!(outcome.all("InfraEnv")[0]["spec"], expected);
}

#[test]
fn an_override_may_be_for_one_of_several_hosts_but_not_for_none() {
    let fields = json!({"crTemplates": {"BareMetalHost": "o.yaml"}, "nodes": [{"hostName": "a"}, {"hostName": "b", "role": "worker"}]});
    let host = |name: &str| {
        overriding("BareMetalHost", &format!("name: {name}, namespace: c"), 3, "spec: {own: true}")
    };
    for (name, expected) in [("a", json!([true, null])), ("b", json!([null, true]))] {
        let outcome = cluster(fields.clone(), &[("o.yaml", &host(name))]).says(&[]);
        assert_eq!(
            outcome.all("BareMetalHost").iter().map(|host| host["spec"]["own"].clone()).collect::<Value>(),
            expected
        );
    }
    cluster(fields.clone(), &[("o.yaml", &host("z"))]).says(&["there is only c/a, c/b"]);
    cluster(fields.clone(), &[("o.yaml", "kind: InfraEnv")]).says(&["does not start with a BareMetalHost"]);
    cluster(fields.clone(), &[("o.yaml", "kind: BareMetalHost\nmetadata: {name: a, namespace: c}")])
        .says(&["no sync-wave"]);
    cluster(fields, &[]).says(&["o.yaml does not exist"]);
}

#[test]
fn later_search_paths_win_empty_files_are_ignored_and_filters_name_real_files() {
    let (first, second) = (config("first", "{}"), config("second", "{}"));
    let files = [("a/x.yaml", &*first), ("a/y.yaml", &first), ("a/empty.yaml", ""), ("b/x.yaml", &second)];
    let with = |filter: Value| {
        cluster(json!({"extraManifests": {"searchPaths": ["a", "b"], "filter": filter}}), &files)
    };
    let outcome = with(Value::Null).says(&[]);
    assert_eq!(outcome.installed(), ["x.yaml", "y.yaml"]);
    assert_eq!(outcome.extra("x.yaml")["metadata"]["name"], "second");
    assert_eq!(with(json!({"exclude": ["x.yaml"]})).says(&[]).installed(), ["y.yaml"]);
    assert_eq!(
        with(json!({"inclusionDefault": "Exclude", "include": ["x.yaml"]})).says(&[]).installed(),
        ["x.yaml"]
    );
    with(json!({"exclude": ["x.yml"], "include": ["y.yaml"]}))
        .says(&["takes no list", "no extra manifest x.yml"]);
    cluster(json!({"extraManifestPath": "b"}), &[("extra-manifest/x.yaml", &first), files[3]])
        .says(&["name of a default manifest"]);
}

#[test]
fn a_template_runs_for_each_role_on_gos_field_names_and_its_faults_are_placed() {
    let template = "{{ range .Data.Nodes }}{{ if eq .Role $.Role }}{{ range .DiskPartition }}{{ range .Partitions }}\n\
                    apiVersion: v1\nkind: A\nunit: {{ .MountFileName }}\nlabel: {{ .Label }}\n{{ end }}{{ end }}{{ end }}{{ end }}";
    let disk = json!([{"device": "/dev/sda", "partitions": [{"mount_point": "/var//a-b/", "size": 1, "start": 25000}]}]);
    let nodes =
        json!({"nodes": [{"hostName": "a", "diskPartition": disk}, {"hostName": "b", "role": "worker"}]});
    let outcome = cluster(nodes.clone(), &[("extra-manifest/disk.yaml.tmpl", template)]).says(&[]);
    assert_eq!(outcome.installed(), ["master-disk.yaml"]);
    let extra = outcome.extra("master-disk.yaml");
    assert_eq!(json!([extra["unit"], extra["label"]]), json!([r"var-a\x2db.mount", "var-a-b"]));
    cluster(nodes, &[("extra-manifest/disk.yaml.tmpl", "{{ .Data.Clustername }}")]).says(&["Clustername"]);
}

#[test]
fn a_cpuset_fills_in_the_workload_partitioning_config() {
    let frame = "apiVersion: v1\nkind: A\nparts: [$mcp, $crio, $k8s]";
    let files = [
        ("extra-manifest/workload/03-workload-partitioning.yaml", frame),
        ("extra-manifest/workload/crio.conf", "c$cpuset"),
        ("extra-manifest/workload/kubelet.conf", "k$cpuset"),
    ];
    let fields = json!({"nodes": [{"hostName": "n", "cpuset": "0,1"}]});
    let extra = cluster(fields.clone(), &files).says(&[]).extra("03-master-workload-partitioning.yaml");
    assert_eq!(extra["parts"], json!(["master", "YzAsMQ==", "azAsMQ=="]));
    cluster(fields, &[]).says(&["`cpuset` has no effect"]);
}

#[test]
fn merging_takes_the_defaults_of_a_role_and_leaves_the_users_own_apart() {
    let a = config(
        "a",
        "{kernelArguments: [x, z], config: {ignition: {version: 3.1.0}, systemd: {units: [{name: a.service, enabled: false}]}}}",
    );
    let b = config("b", "{kernelArguments: [z, w], fips: true}");
    let files = [("extra-manifest/2.yaml", &*a), ("extra-manifest/1.yaml", &b), ("own/own.yaml", &b)];
    let outcome = cluster(json!({"mergeDefaultMachineConfigs": true, "extraManifestPath": "own"}), &files)
        .says(&["the merge drops this"]);
    assert_eq!(outcome.installed(), ["own.yaml", "predefined-extra-manifests-master.yaml"]);
    let config = json!({"ignition": {"version": "3.2.0"}, "systemd": {"units": [{"name": "a.service"}]}});
    let spec =
        json!({"config": config, "fips": true, "kernelArguments": ["x", "z", "w"], "kernelType": "default"});
    assert_eq!(outcome.extra("predefined-extra-manifests-master.yaml")["spec"], spec);
}

#[test]
fn encryption_that_no_manifest_brings_is_warned_of_and_marked_for_the_hub() {
    let mark = |outcome: Outcome| {
        outcome.all("AgentClusterInstall")[0]["metadata"]["annotations"]["drover.dev/unapplied-disk-encryption"].clone()
    };
    let fields = json!({"diskEncryption": {"type": "tpm2"}});
    assert_eq!(
        mark(cluster(fields.clone(), &[]).says(&["Warning: no extra manifest encrypts a disk"])),
        "tpm2"
    );
    let misspelt = cluster(json!({"diskEncryption": {"type": "NBDE"}}), &[]);
    assert_eq!(mark(misspelt.says(&["so no disk is encrypted"])), "NBDE");
    let untyped = cluster(json!({"diskEncryption": {"tang": [{"url": "http://tang.example"}]}}), &[]);
    assert_eq!(mark(untyped.says(&["no extra manifest encrypts"])), "nbde");
    let config =
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: luks},
        spec: {config: {ignition: {version: 3.2.0}, storage: {luks: [{name: root, device: /dev/sda4}]}}}}";
    assert_eq!(mark(cluster(fields, &[("extra-manifest/luks.yaml", config)]).says(&[])), Value::Null);
}

#[test]
fn a_network_type_in_the_overrides_that_is_the_clusters_own_needs_no_warning() {
    let overrides = r#"{"networking": {"networkType": "Calico"}}"#;
    cluster(json!({"installConfigOverrides": overrides, "networkType": "Calico"}), &[]).says(&[]);
}

#[test]
fn what_upstream_refuses_is_an_error_and_what_it_ignores_is_a_warning() {
    let node = |field: &str, value: Value| json!({"nodes": [{"hostName": "n", field: value}]});
    for (fields, fault) in [
        (node("role", json!("worker")), "Error: this cluster has no node with the role"),
        (node("ironicInspect", json!("off")), "Error: unknown ironicInspect"),
        (node("crTemplates", json!({"Host": "x"})), "Error: unknown kind for a node"),
        (
            node("diskPartition", json!([{"partitions": [{"mount_point": "/a", "size": 1, "start": 1}]}])),
            "Error: `start` must be",
        ),
        (json!({"installConfigOverrides": "{"}), "Error: `installConfigOverrides` is not JSON"),
        (json!({"nodes": "n"}), "Error: `spec.clusters[0].nodes` must be a list"),
        (node("installerArgs", json!("--a")), "Warning: `installerArgs` is not JSON"),
        (node("bootMacAddress", json!("")), "Warning: unknown field `bootMacAddress`"),
        (json!({"crSuppression": ["BareMetalHost"]}), "Warning: `BareMetalHost` has no effect"),
        (json!({"diskEncryption": {"type": "tpm"}}), "so no disk is encrypted"),
    ] {
        cluster(fields, &[]).says(&[fault]);
    }
}
