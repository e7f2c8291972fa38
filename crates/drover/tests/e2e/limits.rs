//! Input past each limit of a parser is refused by name, in a process whose memory is capped. Only catalogs need a cluster.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_image::Digest;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::mock_registry::{Image, MockRegistry};
use crate::support::objects::config;
use crate::support::{Cluster, Running, Scratch, assert_has, drover, run};
use crate::synthetic::good_program;

/// Below what any of the large inputs here would take if it were read whole.
const CAP_KIB: u64 = 768 << 10;

const HEAD: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

const SCAN: &str = "fips scan oci:image";
const EXTRACT: &str = "render generator.json --source-crs oci:image";

fn capped(directory: &Path, words: &str) -> Command {
    let plain = drover(directory, words);
    let mut capped = Command::new("sh");
    capped.args(["-c", &format!("ulimit -d {CAP_KIB} && exec \"$@\""), "sh"]);
    capped.arg(plain.get_program()).args(plain.get_args()).current_dir(directory);
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => capped.env(name, value),
            None => capped.env_remove(name),
        };
    }
    // Stacks count, so the number of cores must not.
    capped.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2");
    capped.env("DROVER_CACHE", directory.join("cache"));
    capped
}

#[track_caller]
fn assert_refused(scratch: &Scratch, words: &str, message: &str) {
    assert_has(&run(&mut capped(&scratch.path(""), words)).refusal(), message);
}

/// A file of 8 GiB that takes no room beyond its start.
fn write_vast(scratch: &Scratch, path: &str, start: &[u8]) {
    scratch.write(path, start);
    File::options().write(true).open(scratch.path(path)).unwrap().set_len(8 << 30).unwrap();
}

/// A layer that has the image's entries this many thousand times.
fn thousands(image: &Image, count: usize) -> Vec<u8> {
    const END_BYTES: usize = 1024;
    let layer = image.layer();
    gzip(&layer[..layer.len() - END_BYTES].repeat(1000)).repeat(count)
}

/// Stores a blob of `oci:image`, and describes it.
fn write_blob(scratch: &Scratch, bytes: &[u8]) -> Value {
    let digest = Digest::of(bytes);
    scratch.write(&format!("image/blobs/sha256/{}", digest.hex()), bytes);
    json!({"digest": digest.to_string()})
}

/// Makes `oci:image` of `count` such layers.
fn write_image(scratch: &Scratch, layer: &[u8], count: usize) {
    let manifest = json!({"layers": vec![write_blob(scratch, layer); count]}).to_string();
    let index = json!({"manifests": [write_blob(scratch, manifest.as_bytes())]});
    scratch.write("image/index.json", index.to_string());
}

/// What makes `EXTRACT` look in the image.
fn write_generator(scratch: &Scratch) {
    let generator = json!({
        "apiVersion": "ran.openshift.io/v1", "kind": "PolicyGenTemplate", "metadata": {"name": "a", "namespace": "a"},
        "spec": {"sourceFiles": [{"fileName": "a.yaml"}]},
    });
    scratch.write("generator.json", generator.to_string());
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

fn gibibyte_of_zeros() -> Vec<u8> {
    gzip(&vec![0; 1 << 20]).repeat(1024)
}

fn tar_header(kind: EntryType, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.set_path("manifests/a").unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[test]
fn a_manifest_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    write_vast(&scratch, "vast.yaml", b"");
    for command in ["check", "why --from", "fips scan"] {
        assert_refused(&scratch, &format!("{command} vast.yaml"), "larger than the limit of 64 MiB");
    }
    assert_refused(&scratch, "adopt a --repo . --cluster-kubeconfig vast.yaml", "of at most 1 MiB");
    let aliases: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let list = format!("apiVersion: {}\nkind: AList\nitems: [{}]", "v".repeat(100_000), "{},".repeat(10_000));
    for (file, text, message) in [
        ("deep.yaml", format!("{HEAD}a: {}", "[".repeat(100_000)), "the limit of 100 levels"),
        ("deep.json", "{\"a\":".repeat(100_000), "the limit of 100 levels"),
        ("aliases.yaml", format!("{HEAD}a0: &a0 {{a: b}}\n{aliases}"), "the limit of 128 MiB"),
        ("list.yaml", list, "the limit of 512 bytes"),
    ] {
        scratch.write(file, text);
        assert_refused(&scratch, &format!("check {file}"), message);
    }
}

#[test]
fn a_flags_file_past_its_limit_is_refused() {
    let scratch = Scratch::new();
    write_vast(&scratch, "vast", b"");
    scratch.write("program", good_program());
    scratch.write("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    for (words, mebibytes) in [
        ("fips scan program --exceptions vast", 1),
        ("bundle render chart --namespace a --values vast", 4),
        ("status --kubeconfig vast", 64),
        ("status --kubeconfig /dev/zero", 64),
    ] {
        assert_refused(&scratch, words, &format!("it is larger than the limit of {mebibytes} MiB"));
    }
    let refusal = run(capped(&scratch.path(""), "status").env("KUBECONFIG", "vast")).refusal();
    assert_has(&refusal, "cannot read the kubeconfig vast: it is larger than the limit of 64 MiB");
}

#[test]
fn a_kustomization_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    write_vast(&scratch, "vast/kustomization.yaml", b"");
    assert_refused(&scratch, "render vast", "larger than the limit of 64 MiB");
    for level in 0..=64 {
        scratch.write(&format!("{level}/kustomization.yaml"), format!("resources: [../{}]", level + 1));
    }
    assert_refused(&scratch, "render 0", "bases are limited to 64 levels");

    let write = |name: String, bases: String| {
        scratch.write(&format!("diamonds/{name}/kustomization.yaml"), format!("resources: [{bases}]"));
    };
    for level in 0..30 {
        write(level.to_string(), format!("../{level}a, ../{level}b"));
        for side in ["a", "b"] {
            write(format!("{level}{side}"), format!("../{}", level + 1));
        }
    }
    write("30".into(), String::new());
    for words in ["render diamonds/0", "render diamonds"] {
        assert_refused(&scratch, words, "a base counts once for each route to it");
    }
}

#[test]
fn an_ignition_config_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(gibibyte_of_zeros()));
    let packed = json!({"path": "/a", "contents": {"compression": "gzip", "source": source}});
    let drop_ins: Value = (0..5000).map(|n| json!({"name": format!("{n}.conf"), "contents": ""})).collect();
    let unit = json!({"name": "a".repeat(200_000) + ".service", "dropins": drop_ins});
    let long = json!({"path": "/a", "contents": {"source": format!("data:,{}", "a".repeat(2 << 20))}});
    for (ignition, message) in [
        (json!({"storage": {"files": [long]}}), "that can be stored"),
        (json!({"storage": {"files": [packed]}}), "unpacks to more than the limit of 64 MiB"),
        (json!({"storage": {"files": [{"path": "/a".repeat(300_000)}]}}), "Linux allows 4095 bytes"),
        (json!({"systemd": {"units": [unit]}}), "is not a file name"),
    ] {
        scratch.write("a.json", config("a", ignition).to_string());
        assert_refused(&scratch, "config render --pool worker a.json", message);
    }
}

#[test]
fn a_template_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let named = json!({"name": "a", "namespace": "a"});
    let node = json!({
        "hostName": "a", "bmcAddress": "redfish-virtualmedia://127.0.0.1/a", "bmcCredentialsName": {"name": "a"},
        "bootMACAddress": "02:00:00:00:00:01",
        "templateRefs": [{"name": "ai-node-templates-v1", "namespace": "open-cluster-management"}],
    });
    let instance = json!({
        "apiVersion": "siteconfig.open-cluster-management.io/v1alpha1", "kind": "ClusterInstance", "metadata": named,
        "spec": {
            "clusterName": "a", "baseDomain": "example", "pullSecretRef": {"name": "a"}, "clusterImageSetNameRef": "a",
            "templateRefs": [named], "nodes": [node],
        },
    });
    for (template, message) in [
        ("{{if 1}}".repeat(10_000).as_str(), "nested more than 100 levels"),
        (r#"{{define "t"}}{{template "t"}}{{end}}{{template "t"}}"#, "more than 300 deep"),
        (r#"{{$a := repeat 9000000 "a"}}{{range 999}}{{$_ := hasPrefix "b" $a}}{{end}}"#, "50000000 steps"),
        (r#"{{range 999}}{{repeat 9000000 "a"}}{{end}}"#, "larger than 16 MiB"),
        (r#"{{printf "%x" (repeat 16000000 "a")}}"#, "larger than 16 MiB"),
    ] {
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named, "data": {"A": template}});
        scratch.write("a.json", format!("{map}{instance}"));
        assert_refused(&scratch, "render --expand a.json", message);
    }
}

#[test]
fn an_image_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    write_generator(&scratch);
    let vast_name = [gzip(&tar_header(EntryType::GNULongName, 1 << 30)), gibibyte_of_zeros()].concat();
    for (layer, count, message) in [
        (Vec::new(), 1001, "1000 layers"),
        (tar_header(EntryType::Regular, 65 << 30), 1, "68719476736 bytes in one layer's files"),
        (vast_name, 1, "1048576 bytes in one entry's headers"),
        (Image::default().file(&("a/".repeat(200) + "a"), "").layer(), 1, "200 names in one path"),
        (Image::default().link("a", &"b/../".repeat(1000)).layer(), 1, "4095 bytes in one link's target"),
    ] {
        write_image(&scratch, &layer, count);
        for words in [SCAN, EXTRACT] {
            assert_refused(&scratch, words, &format!("over the limit of {message}"));
        }
    }
    for _ in 0..9 {
        let inner = write_blob(&scratch, scratch.read("image/index.json").unwrap().as_bytes());
        scratch.write("image/index.json", json!({"manifests": [inner]}).to_string());
    }
    assert_refused(&scratch, SCAN, "over the limit of 8 nested indexes");
    write_vast(&scratch, "image/index.json", b"");
    assert_refused(&scratch, SCAN, "over the limit of 16777216 bytes in one document");
}

#[test]
fn an_image_with_too_many_files_to_extract_is_refused() {
    let scratch = Scratch::new();
    write_generator(&scratch);
    write_image(&scratch, &thousands(&Image::default().file("home/ztp/a", ""), 101), 1);
    assert_refused(&scratch, EXTRACT, "over the limit of 100000 files to extract");
}

#[test]
fn an_image_whose_names_would_fill_the_memory_is_refused() {
    let (scratch, mut layer) = (Scratch::new(), tar::Builder::new(Vec::new()));
    let mut header = Header::new_gnu();
    header.set_size(0);
    header.set_entry_type(EntryType::Symlink);
    layer.append_link(&mut header, "a", "b".repeat(4095)).unwrap();
    // Each hard link takes a copy of that target, for one header.
    header.set_entry_type(EntryType::Link);
    (0..64_000).for_each(|n| layer.append_link(&mut header, n.to_string(), "a").unwrap());
    write_image(&scratch, &layer.into_inner().unwrap(), 1);
    assert_refused(&scratch, SCAN, "over the limit of 268435456 bytes of file names");
}

#[test]
fn a_scan_refuses_too_many_programs_and_cannot_tell_of_one_with_a_vast_table() {
    /// After the file's header and the first segment's, in the dynamic segment's.
    const DYNAMIC_SIZE_OFFSET: usize = 64 + 56 + 32;
    let scratch = Scratch::new();
    write_image(&scratch, &thousands(&Image::default().program("a", b"\x7fELF"), 101), 1);
    assert_refused(&scratch, SCAN, "over the limit of 100000 programs");

    let mut program = good_program();
    program[DYNAMIC_SIZE_OFFSET..][..8].copy_from_slice(&(4_u64 << 30).to_le_bytes());
    write_vast(&scratch, "program", &program);
    let report = run(&mut capped(&scratch.path(""), "fips scan program")).exited(1).stdout;
    assert_has(&report, "cannot tell program cannot be read: one of its tables is over the limit");
}

#[test]
fn a_bundle_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let vast = |kind| [gzip(&tar_header(kind, 1 << 30)), gibibyte_of_zeros()].concat();
    for (archive, message) in [
        (vast(EntryType::Regular), "over the limit of 256 MiB"),
        (vast(EntryType::GNULongName), "over the limit of 256 MiB"),
        (tar_header(EntryType::Regular, 0).repeat(20_001), "over the limit of 20000 files"),
    ] {
        scratch.write("bundle.tar", archive);
        assert_refused(&scratch, "bundle render --namespace a bundle.tar", message);
    }
    write_vast(&scratch, "bundle/manifests/a", b"");
    assert_refused(&scratch, "bundle render --namespace a bundle", "over the limit of 256 MiB");
    for (layer, message) in [
        (vast(EntryType::Regular), "over the limit of 256 MiB"),
        (thousands(&Image::default().file("manifests/a", ""), 21), "over the limit of 20000 files"),
    ] {
        write_image(&scratch, &layer, 1);
        assert_refused(&scratch, "bundle render --namespace a oci:image", message);
    }
}

#[test]
fn a_catalog_past_a_limit_is_refused_and_its_controller_goes_on() {
    let (registry, cluster) = (MockRegistry::start(), Cluster::start());
    cluster.drover("install --crds-only").exited(0);
    let mut command = capped(&cluster.path(""), "controller --only operators --work-dir work");
    let mut controller = Running::start(&mut command, cluster.path("controller.log"));
    controller.until_it_says("running");

    let empty = Image::default().label("operators.operatorframework.io.index.configs.v1", "/configs");
    let one_file = |text: String| empty.clone().file("configs/a", text);
    let entry = json!({"name": "a", "skips": vec!["a"; 100_000]});
    let channel = json!({"schema": "olm.channel", "package": "a", "name": "a", "entries": [entry]});
    let many_files = (0..=100_000).fold(empty.clone(), |image, n| image.file(&format!("configs/{n}"), ""));
    // Small mappings take the most memory for their text.
    let mappings = |count| format!("a: [{}]", "{a},".repeat(count));
    let rules = empty.clone().file("configs/.indexignore", "a\n".repeat(4 << 20));
    for (name, image, progressing, message) in [
        ("document", one_file("a".repeat(65 << 20)), "False", "a document is over the limit of 64 MiB"),
        (
            "values",
            one_file(format!("{{\"a\":[{}", "{\"\":0},".repeat(2 << 20))),
            "False",
            "500000 lines and",
        ),
        ("inside", one_file(mappings(249_990)), "False", "`schema` is missing"),
        ("rules", rules, "False", ".indexignore files are over the limit of 1 MiB"),
        (
            "index",
            one_file(channel.to_string().repeat(11)),
            "True",
            "catalog's index is over the limit of 128",
        ),
        ("files", many_files, "True", "over the limit of 100000 files"),
    ] {
        let reference = registry.push(&format!("{name}:latest"), &image);
        cluster.kubectl.create(&[json!({
            "apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": {"name": name},
            "spec": {"source": {"type": "Image", "image": {"ref": reference}}},
        })]);
        cluster.kubectl.until_condition(
            &format!("clustercatalog/{name}"),
            "Progressing",
            progressing,
            message,
        );
        // Otherwise it would be read again beside the next.
        cluster.kubectl.run(&format!("delete clustercatalog/{name}"));
    }
}
