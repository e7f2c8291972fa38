//! `drover fips scan` on synthetic programs, and `drover version`. No cluster is needed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use drover_image::Digest;
use serde_json::{Value, json};

use crate::mock_registry::{Image, MockRegistry};
use crate::sample_bundle::Bundle;
use crate::support::{Scratch, assert_has};
use crate::synthetic::{Elf, bad_program, good_program, libcrypto_3};

const CAUSE: &str = "/usr/bin/proxy loads libcrypto.so.1.1, which the image lacks (it has libcrypto.so.3)";

fn bad_image() -> Image {
    let image = Image::default().program("usr/bin/proxy", bad_program());
    image.file("usr/lib64/libcrypto.so.3", libcrypto_3()).entrypoint(&["proxy"])
}

/// Each target's name and verdict.
fn verdicts(report: &Value) -> Value {
    let targets = report["targets"].as_array().unwrap().iter();
    targets.map(|target| (target["name"].as_str().unwrap(), target["verdict"].clone())).collect()
}

#[test]
fn an_image_gets_the_same_finding_as_a_layout_as_either_archive_and_from_a_registry() {
    let (scratch, registry, packed) = (Scratch::new(), MockRegistry::start(), bad_image().pack());
    let name = |bytes: &[u8]| format!("blobs/sha256/{}", Digest::of(bytes).hex());
    let index = json!({"manifests": [{"digest": Digest::of(&packed.manifest).to_string()}]}).to_string();
    let mut layout = vec![("index.json".to_owned(), index.as_bytes())];
    layout.extend(packed.blobs.iter().chain([&packed.manifest]).map(|blob| (name(blob), blob.as_slice())));
    layout.iter().for_each(|(name, bytes)| scratch.write(&format!("layout/{name}"), bytes));
    let archive = layout.iter().fold(Image::default(), |archive, (name, bytes)| archive.file(name, bytes));
    scratch.write("oci.tar", archive.layer());
    let [config, layer] = &packed.blobs;
    let saved = json!([{"Config": "config", "Layers": ["layer"]}]).to_string();
    let saved = Image::default().file("manifest.json", saved).file("config", config).file("layer", layer);
    scratch.write("docker.tar", saved.layer());

    let pushed = registry.push("proxy:1", &bad_image());
    for target in ["layout", "oci:layout", "oci.tar", "docker.tar", "docker-archive:docker.tar", &pushed] {
        let said = scratch.drover(&format!("fips scan {target}")).exited(1).stdout;
        assert_has(&said, &format!("{target}: fail\n"));
        assert_has(&said, &format!("won't start the image's own command: {CAUSE}\n"));
        assert_has(
            &said,
            "[ErrLibcryptoSoMissing]\n              fix: build the program on the same release",
        );
    }
    let log = scratch.drover("fips scan layout -o sarif").exited(1).json();
    let rules: Value =
        log["runs"][0]["results"].as_array().unwrap().iter().map(|it| it["ruleId"].clone()).collect();
    assert_eq!(rules, json!(["ErrLibcryptoSoMissing", "WouldNotStart"]));
}

#[test]
fn manifests_and_bundles_are_scanned_for_each_image_that_they_name() {
    let (scratch, registry) = (Scratch::new(), MockRegistry::start());
    let bad = registry.push("proxy:1", &bad_image());
    let good = registry.push("manager:1", &Image::default().program("manager", good_program()));
    let absent = registry.reference("operand:1");
    let containers =
        json!([{"name": "manager", "image": good, "command": ["/manager"]}, {"name": "proxy", "image": bad}]);
    let mut bundle = Bundle::new("widgets", "1.0.0");
    bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"] =
        containers.clone();
    bundle.csv["spec"]["relatedImages"] = json!([{"name": "operand", "image": absent}]);
    bundle.files().iter().for_each(|(name, text)| scratch.write(&format!("bundle/{name}"), text));
    scratch.write("bundle.tar", bundle.image().layer());

    for target in ["bundle", "bundle.tar", &registry.push("bundle:1", &bundle.image())] {
        let report = scratch.drover(&format!("fips scan {target} -o json")).exited(1).json();
        assert_eq!(
            verdicts(&report),
            json!({&good: "pass", &bad: "fail", &absent: "cannotTell"}),
            "{target}"
        );
    }
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": containers}});
    scratch.save("app/pod.yaml", &pod);
    scratch.save("chart/templates/pod.yaml", &pod);
    scratch.save("chart/Chart.yaml", &json!({"apiVersion": "v2", "name": "web", "version": "1.0.0"}));
    for target in ["app", "app/pod.yaml", "chart"] {
        let said = scratch.drover(&format!("fips scan {target}")).exited(1).stdout;
        assert_has(&said, "starts      container manager of Pod/web: /manager\n");
        assert_has(&said, &format!("won't start container proxy of Pod/web: {CAUSE}\n"));
    }
    scratch.write("rule.toml", "[[ignore]]\nerror = 'ErrLibcryptoSoMissing'\ndirs = ['/usr']");
    scratch.write("image.toml", format!("filter_images = ['{bad}']"));
    assert_has(&scratch.drover("fips scan app --exceptions rule.toml").exited(1).stdout, "won't start");
    scratch.drover("fips scan app --exceptions image.toml").exited(0);
}

#[test]
fn only_a_pass_exits_with_0_and_nothing_to_scan_is_no_pass() {
    let scratch = Scratch::new();
    scratch.write("root/good", good_program());
    fs::set_permissions(scratch.path("root/good"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("loads", bad_program());
    scratch.write("stripped", Elf::rust().bytes());
    scratch.write("library.so", libcrypto_3());
    scratch.write("empty/notes", "");
    scratch.write("root.tar", Image::default().program("good", good_program()).layer());
    scratch.write("wrong.toml", "[[ignore]]\nerror = 'ErrNotDynLink'\n");

    let said = scratch.drover("fips scan root").exited(0).stdout;
    assert_eq!(said, "root: pass\nScanned 1 program: 1 passed, 0 failed, 0 cannot tell.\n");
    assert_has(&scratch.drover("fips scan loads").exited(0).stdout, "only a scan of its image can check");
    scratch.drover("fips scan loads --strict").exited(1);
    let report = scratch.drover("fips scan root/good stripped -o json").exited(1).json();
    assert_eq!(verdicts(&report), json!({"root/good": "pass", "stripped": "cannotTell"}));
    for (words, complaint) in [
        ("empty", "has no program"),
        ("empty/notes", "is not a Linux program"),
        (
            "root.tar",
            "error: root.tar is neither an image nor a bundle; if it is a root file system, unpack it",
        ),
        ("library.so", "is a library"),
        ("root nowhere", "there is no nowhere"),
        ("root --exceptions wrong.toml", "wrong.toml:2:9"),
    ] {
        assert_has(&scratch.drover(&format!("fips scan {words}")).refusal(), complaint);
    }
}

#[test]
fn what_a_scan_leaves_open_is_shown_in_text_and_sarif() {
    let scratch = Scratch::new();
    let packed = Image::default().program("good", good_program()).program("run", "#!/bin/sh");
    let packed = packed.entrypoint(&["/run"]).pack();
    let entry = |bytes: &[u8], os: &str, architecture: &str| json!({"digest": Digest::of(bytes).to_string(), "platform": {"os": os, "architecture": architecture}});
    let platforms = [
        entry(b"a", "linux", "s390x"),
        entry(&packed.manifest, "linux", "amd64"),
        entry(b"b", "unknown", "unknown"),
    ];
    let index = json!({"manifests": platforms}).to_string().into_bytes();
    for blob in packed.blobs.iter().chain([&packed.manifest, &index]) {
        scratch.write(&format!("multi/blobs/sha256/{}", Digest::of(blob).hex()), blob);
    }
    scratch.write(
        "multi/index.json",
        json!({"manifests": [{"digest": Digest::of(&index).to_string()}]}).to_string(),
    );

    let said = scratch.drover("fips scan multi").exited(0).stdout;
    assert_has(&said, "note        only amd64 was scanned, and not linux/s390x\n");
    assert_has(&said, "warning     the image's own command: /run is a script");
    let target = &scratch.drover("fips scan multi -o json").exited(0).json()["targets"][0];
    assert_eq!(json!([target["architecture"], target["otherPlatforms"]]), json!(["amd64", ["linux/s390x"]]));
    let run = &scratch.drover("fips scan multi --strict -o sarif").exited(1).json()["runs"][0];
    assert_eq!(
        [&run["results"][0]["ruleId"], &run["results"][0]["level"]],
        ["ErrEntrypointIndirect", "warning"]
    );
    assert_has(&run["invocations"].to_string(), "only amd64 was scanned");

    let registry = MockRegistry::start();
    let empty = registry.push("empty:1", &Image::default().entrypoint(&["/app"]));
    let run = &scratch.drover(&format!("fips scan {empty} -o sarif")).exited(1).json()["runs"][0];
    let results = run["results"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(results.map(|result| json!([result["ruleId"], result["level"]]))),
        json!([["ErrNothingScanned", "error"], ["ErrEntrypointUnknown", "error"]])
    );
}

#[test]
fn version_says_which_module_tls_runs_in() {
    let (scratch, is_fips) = (Scratch::new(), cfg!(feature = "fips"));
    let report = scratch.drover("version -o json").exited(0).json();
    let module = if is_fips { "AWS-LC FIPS" } else { "AWS-LC" };
    let tls = json!({"module": module, "version": aws_lc_rs::awslc_version(), "fips": is_fips});
    assert_eq!(report, json!({"version": env!("CARGO_PKG_VERSION"), "tls": tls}));
    assert_eq!(scratch.drover("version").exited(0).stdout.contains("not in FIPS mode"), !is_fips);
}
