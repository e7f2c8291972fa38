//! Input past each limit of a parser is refused by name, in a process whose memory is capped. No cluster is needed.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_image::Digest;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::mock_registry::Image;
use crate::support::objects::config;
use crate::support::{Scratch, assert_has, drover, run};

/// Below what any of the large inputs here would take if it were read whole.
const CAP_KIB: u64 = 768 << 10;

const HEAD: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

#[track_caller]
fn assert_refused(scratch: &Scratch, words: &str, message: &str) {
    let plain = drover(&scratch.path(""), words);
    let mut capped = Command::new("sh");
    capped.args(["-c", &format!("ulimit -d {CAP_KIB} && exec \"$@\""), "sh"]);
    capped.arg(plain.get_program()).args(plain.get_args()).current_dir(scratch.path(""));
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => capped.env(name, value),
            None => capped.env_remove(name),
        };
    }
    // Stacks count, so the number of cores must not.
    capped.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2");
    assert_has(&run(&mut capped).refusal(), message);
}

/// A file of 8 GiB that takes no room.
fn write_vast(scratch: &Scratch, path: &str) {
    scratch.write(path, "");
    File::create(scratch.path(path)).unwrap().set_len(8 << 30).unwrap();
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
    write_vast(&scratch, "vast.yaml");
    assert_refused(&scratch, "check vast.yaml", "larger than the limit of 64 MiB");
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
fn an_ignition_config_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(gibibyte_of_zeros()));
    let packed = json!({"path": "/a", "contents": {"compression": "gzip", "source": source}});
    let drop_ins: Value = (0..5000).map(|n| json!({"name": format!("{n}.conf"), "contents": ""})).collect();
    let unit = json!({"name": "a".repeat(200_000) + ".service", "dropins": drop_ins});
    for (ignition, message) in [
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
    let blob = |bytes: &[u8]| {
        scratch.write(&format!("image/blobs/sha256/{}", Digest::of(bytes).hex()), bytes);
        json!({"digest": Digest::of(bytes).to_string()})
    };
    let vast_name = [gzip(&tar_header(EntryType::GNULongName, 1 << 30)), gibibyte_of_zeros()].concat();
    for (layer, count, message) in [
        (Vec::new(), 1001, "1000 layers"),
        (tar_header(EntryType::Regular, 65 << 30), 1, "68719476736 bytes in one layer's files"),
        (vast_name, 1, "1048576 bytes in one entry's headers"),
        (Image::default().file(&("a/".repeat(200) + "a"), "").layer(), 1, "200 names in one path"),
        (Image::default().link("a", &"b/../".repeat(1000)).layer(), 1, "4095 bytes in one link's target"),
    ] {
        let manifest = json!({"layers": vec![blob(&layer); count]}).to_string();
        scratch.write("image/index.json", json!({"manifests": [blob(manifest.as_bytes())]}).to_string());
        assert_refused(&scratch, "fips scan oci:image", &format!("over the limit of {message}"));
    }
    write_vast(&scratch, "image/index.json");
    assert_refused(&scratch, "fips scan oci:image", "over the limit of 16777216 bytes in one document");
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
}
