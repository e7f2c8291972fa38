//! The rules for one program, in an image whose OpenSSL is in order.

use std::io::Write;

use drover_fips::Target;
use serde_json::json;

use crate::build::{Entry, directory, first_message, openssl_3, outcome, scan};
use crate::synthetic::{Elf, FIRST_BACKEND, NATIVE, SECOND_BACKEND};

const SHA: &[&str] = &["crypto/sha256.New"];
const OPENSSL: &[&str] = &["crypto/sha256.New", "_cgo_topofstack", SECOND_BACKEND];

fn scanned(program: &Elf) -> Target {
    let target = scan(&directory(&[openssl_3(), vec![Entry::Executable("app", program.bytes())]].concat()));
    assert_eq!(target.programs.len(), 1);
    target
}

#[track_caller]
fn assert_outcomes(cases: &[(Elf, &str)]) {
    for (index, (program, expected)) in cases.iter().enumerate() {
        assert_eq!(outcome(&scanned(program)), *expected, "case {index}");
    }
}

#[test]
fn a_go_program_without_its_own_module_must_be_able_to_reach_openssl() {
    let fixed = |libraries| Elf::openssl_go("go1.21.9", FIRST_BACKEND).strings(libraries);
    assert_outcomes(&[
        (Elf::go("go1.22.5", &["CGO_ENABLED=0"], &["main.main"]).statically(), "Pass"),
        (Elf::go("go1.22.5", &["CGO_ENABLED=0"], SHA).statically(), "Fail GoNotCgoEnabled"),
        (Elf::go("go1.22.5", &["CGO_ENABLED=1"], SHA), "Fail GoNoCgoInit"),
        (Elf::go("go1.22.5", &["CGO_ENABLED=1"], SHA).symbols(&["x_cgo_init"]), "Fail GoMissingSymbols"),
        (Elf::openssl_go("go1.22.5 (Red Hat 1.22.5-1.el9) X:strictfipsruntime", SECOND_BACKEND), "Pass"),
        (Elf::openssl_go("go1.22rc1", SECOND_BACKEND).statically(), "Fail NotDynLinked"),
        (fixed(&["libcrypto.so.3"]), "Pass"),
        (fixed(&["libcrypto.so.1.1"]), "Fail LibcryptoSoMissing"),
        (fixed(&["libcrypto.so.3", "libcrypto.so.10"]), "Fail LibcryptoMany"),
        (fixed(&["libc.so.6"]), "Fail LibcryptoMissing"),
    ]);
}

#[test]
fn tags_matter_only_where_the_experiment_is_set_and_is_not_strict() {
    let built = |settings: &[&str]| Elf::go("go1.23.1", &[&["CGO_ENABLED=1"], settings].concat(), OPENSSL);
    assert_outcomes(&[
        (built(&["-tags=netgo"]), "Pass"),
        (built(&["GOEXPERIMENT=loopvar,strictfipsruntime"]), "Pass"),
        (built(&["GOEXPERIMENT=loopvar"]), "Pass GoNoTags"),
        (built(&["GOEXPERIMENT=loopvar", "-tags=netgo"]), "Pass GoMissingTag"),
        (built(&["GOEXPERIMENT=loopvar", "-tags=netgo,strictfipsruntime"]), "Pass"),
        (built(&["GOEXPERIMENT=loopvar", "-tags=\"a b,no_openssl\""]), "Fail GoInvalidTag"),
    ]);
}

#[test]
fn a_go_program_with_its_own_module_needs_no_cgo_but_a_frozen_module_that_is_on() {
    let built = |version, settings| Elf::go(version, settings, SHA).statically();
    assert_outcomes(&[
        (built("go1.24.4", NATIVE), "Pass"),
        (built("go1.26.3", NATIVE), "Pass"),
        (built("devel go1.27-0123abc", NATIVE), "Pass"),
        (built("go1.23.9", NATIVE), "Fail GoNotCgoEnabled"),
        (built("go1.26.3", &["GOFIPS140=v1.0.0"]), "Fail GoNotCgoEnabled"),
        (built("go1.27.0", &["GOFIPS140=v1.0.0"]), "Fail GoFIPSNotEnabled"),
        (built("go1.26.3", &["GOFIPS140=latest", "DefaultGODEBUG=fips140=on"]), "Fail GoFIPSNotCertified"),
        (built("go1.26.3", &["DefaultGODEBUG=a=1,fips140=only"]), "Fail GoFIPSNotCertified"),
    ]);
}

#[test]
fn the_real_function_table_is_found_after_a_stray_header_in_either_byte_order() {
    for (is_big_endian, lacks_section_headers) in [(false, false), (true, false), (true, true)] {
        let program = Elf { is_big_endian, lacks_section_headers, ..Elf::go("go1.24.4", &[], SHA) };
        let strays = [program.table(&[]), program.table(&["stray", "names"])].concat();
        let program = Elf { before_table: Some(strays), ..program };
        assert_eq!(outcome(&scanned(&program)), "Fail GoNotCgoEnabled");
    }
}

#[test]
fn a_go_program_whose_tables_yield_nothing_is_never_taken_to_use_no_crypto() {
    let program = Elf::go("go1.24.4", &[], SHA);
    assert_outcomes(&[
        (Elf { functions: Some(Vec::new()), ..program.clone() }, "CannotTell Unreadable"),
        (Elf { functions: None, ..program.clone() }, "CannotTell Unreadable"),
        (Elf { sections: Vec::new(), ..program }, "CannotTell Unreadable"),
        (Elf::go("unknown", &[], SHA), "CannotTell Unreadable"),
    ]);
}

#[test]
fn any_other_program_must_be_dynamic_and_find_the_libcrypto_that_it_links() {
    assert_outcomes(&[
        (Elf::default(), "Pass"),
        (Elf::default().statically(), "Fail NotDynLinked"),
        (Elf::default().needing("libcrypto.so.3"), "Pass"),
        (Elf::default().needing("libcrypto.so.1.1"), "Fail LibcryptoSoMissing"),
    ]);
}

/// A stripped program, as `cargo auditable` builds it.
fn audited(crates: &[&str]) -> Elf {
    let mut packages: Vec<_> = crates.iter().map(|name| json!({"name": name})).collect();
    packages.push(json!({"name": "sha2", "kind": "build"}));
    let mut list = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    list.write_all(json!({"packages": packages}).to_string().as_bytes()).unwrap();
    Elf::rust().section(".dep-v0", &list.finish().unwrap())
}

#[test]
fn a_rust_program_fails_with_the_name_of_the_cryptography_that_it_carries() {
    for (program, name) in [
        (Elf::rust().symbols(&["ring_core_0_17_14__sha256_block_data_order"]), "ring"),
        (Elf::rust().symbols(&["aws_lc_0_48_0_SHA256"]), "aws-lc-rs"),
        (Elf::rust().symbols(&["_ZN7aes_gcm7encrypt17h0123E"]), "aes-gcm"),
        (Elf::rust().symbols(&["_RNvCs1a2B_4sha28compress"]), "sha2"),
        (Elf::rust().strings(&["/root/.cargo/registry/src/index/md-5-0.10.6/src/lib.rs"]), "md-5"),
        (Elf::rust().strings(&["/build/vendor/rsa/src/key.rs"]), "rsa"),
        (audited(&["rustls", "ring"]), "ring"),
        (audited(&["openssl", "openssl-sys"]), "a copy of OpenSSL"),
    ] {
        let target = scanned(&program);
        assert_eq!(outcome(&target), "Fail RustOwnCrypto", "{name}");
        assert!(first_message(&target).ends_with(&format!(": {name}")), "{}", first_message(&target));
    }
}

#[test]
fn a_rust_program_passes_only_if_its_symbols_or_crates_show_that_it_carries_none() {
    let symbols = ["_ZN4core3fmt5write17h0123E", "_ZN6string_core_4ring17h0123E", "_ZN7ringbuf3new17h0123E"];
    let module = Elf::rust().strings(&["/x/aws-lc-rs-1.20.0/src/lib.rs"]);
    let module = module.section(".text", b"\0FIPS integrity test\0");
    assert_outcomes(&[
        (Elf::rust().symbols(&symbols), "Pass"),
        (Elf::rust().symbols(&symbols).statically(), "Fail NotDynLinked"),
        (audited(&["rustls", "openssl"]).needing("libcrypto.so.3"), "Pass"),
        (Elf::rust().strings(&["/app/ring/src/main.rs"]), "CannotTell RustUnknownCrypto"),
        (Elf::rust().section(".dep-v0", b"damaged"), "CannotTell RustUnknownCrypto"),
        (audited(&["aws-lc-rs", "aws-lc-sys", "aws-lc-fips-sys"]), "CannotTell RustOwnModule"),
        (module.clone(), "CannotTell RustOwnModule RustUnknownCrypto"),
        (module.symbols(&["_ZN4sha23newE"]), "Fail RustOwnModule RustOwnCrypto"),
    ]);
}
