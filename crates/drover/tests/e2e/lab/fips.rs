//! `drover fips scan` on programs from real compilers.

use std::path::Path;
use std::process::Command;

use drover_toolchain::{Tool, Toolchain};
use serde_json::Value;

use crate::support::{DROVER, Scratch, assert_has, drover, run};

/// Each program's name, verdict and rules.
fn outcomes(report: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let programs = list(&report["targets"]).into_iter().flat_map(|target| list(&target["programs"]));
    let outcome = |program: Value| {
        let mut words = vec![program["path"].clone(), program["verdict"].clone()];
        words.extend(list(&program["findings"]).iter().map(|finding| finding["rule"].clone()));
        let words: Vec<_> =
            words.iter().map(|word| word.as_str().unwrap().rsplit('/').next().unwrap()).collect();
        words.join(" ")
    };
    programs.map(outcome).collect()
}

#[test]
fn compiled_programs_are_judged_by_how_they_were_built_and_by_their_roots_openssl() {
    let (scratch, script) =
        (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../lab/programs/build"));
    // Go cannot pass the scratch directory's awkward name to its C compiler, and its cache is worth keeping.
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    run(Command::new(script).arg(&built)).exited(0);
    run(Command::new("cp").arg("--recursive").arg(built).arg(scratch.path("root"))).exited(0);
    let scan = || outcomes(&scratch.drover("fips scan root -o json").exited(1).json());
    assert_eq!(
        scan(),
        [
            "c-dynamic pass",
            "c-openssl fail ErrLibcryptoSoMissing",
            "c-static fail ErrNotDynLinked",
            "go-cgo fail ErrGoMissingSymbols",
            "go-native pass",
            "go-native-latest fail ErrGoFIPSNotCertified",
            "go-no-cgo fail ErrGoNotCgoEnabled",
            "go-no-crypto pass",
            "go-openssl fail ErrLibcryptoSoMissing",
            "go-s390x fail ErrGoNotCgoEnabled",
            "go-s390x-no-crypto pass",
            "rust pass",
            "rust-stripped cannotTell ErrRustUnknownCrypto",
        ]
    );

    let of_openssl = || Vec::from_iter(scan().into_iter().filter(|outcome| outcome.contains("openssl")));
    let debians = run(Command::new("cc").arg("-print-file-name=libcrypto.so.3")).exited(0).stdout;
    scratch.write("root/usr/lib64/libcrypto.so.3", std::fs::read(debians.trim()).unwrap());
    assert_eq!(
        of_openssl(),
        ["c-openssl fail ErrFipsArtifactMissing", "go-openssl fail ErrFipsArtifactMissing"]
    );
    // Debian 12 has no provider, and the scan asks only whether the file is there.
    scratch.write("root/usr/lib64/ossl-modules/fips.so", "");
    assert_eq!(of_openssl(), ["c-openssl pass", "go-openssl pass"]);
}

#[tokio::test]
async fn conda_forges_programs_are_read_despite_their_damaged_first_section_or_their_age() {
    let tools = [Tool::Kubectl, Tool::KubeApiserver, Tool::Etcd];
    let paths = Toolchain::from_env().unwrap().locate_all(&tools).await.unwrap();
    let report = run(drover(Path::new("/"), "fips scan -o json").args(paths)).exited(1).json();
    let expected = [
        "kubectl fail ErrGoNotCgoEnabled",
        "kube-apiserver fail ErrGoNotCgoEnabled",
        "etcd fail ErrNotDynLinked",
    ];
    assert_eq!(outcomes(&report), expected);
}

#[test]
fn a_stripped_drover_is_found_to_carry_aws_lc_outside_its_fips_module() {
    let scratch = Scratch::new();
    run(Command::new("strip").arg("-o").arg(scratch.path("drover")).arg(DROVER)).exited(0);
    let said = scratch.drover("fips scan drover").exited(1).stdout;
    assert_has(&said, "drover (rust) carries cryptography outside any FIPS module: aws-lc-rs");
    assert!(!said.contains("ErrRustOwnModule"), "{said}");
}
