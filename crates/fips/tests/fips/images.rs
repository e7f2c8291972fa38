//! What an image gives its programs, through layers and links.

use serde_json::json;

use crate::build::Entry::{Executable, Link, Plain};
use crate::build::{Entry, directory, first_message, image, openssl_3, outcome, scan, write};
use crate::synthetic::{Elf, bad_program, good_program, libcrypto_1_1, libcrypto_3};

const MISSING: &str = "Fail LibcryptoSoMissing";

#[test]
fn a_libcrypto_counts_only_where_the_loader_would_find_it_in_a_directory_or_an_image() {
    let library = |path| Plain(path, libcrypto_1_1());
    let foreign = Elf { is_big_endian: true, ..Elf::library(&["FIPS_mode"]) }.bytes();
    let cache = Plain("etc/ld.so.cache", b"glibc-ld.so.cache1.1\0/opt/ssl/libcrypto.so.1.1\0".to_vec());
    let cases: [(Vec<Entry>, &str); 10] = [
        (vec![library("usr/lib64/libcrypto.so.1.1")], "Pass"),
        (vec![library("usr/lib/x86_64-linux-gnu/libcrypto.so.1.1")], "Pass"),
        (vec![library("opt/ssl/libcrypto.so.1.1"), Link("lib64", "/../../opt/ssl")], "Pass"),
        (vec![library("opt/ssl/libcrypto.so.1.1"), cache], "Pass"),
        (vec![library("opt/ssl/libcrypto.so.1.1")], MISSING),
        (vec![Link("lib/libcrypto.so.1.1", "libcrypto.so.1.1.1k")], MISSING),
        (vec![Link("lib/libcrypto.so.1.1", "libcrypto.so.1.1")], MISSING),
        (vec![Plain("lib/libcrypto.so.1.1", foreign)], MISSING),
        (vec![Plain("lib/libcrypto.so.1.1", Elf::library(&["SHA256"]).bytes())], "Fail FipsArtifactMissing"),
        (vec![Plain("lib/libcrypto.so.1.1", b"text".to_vec())], "CannotTell Unreadable"),
    ];
    for (index, (mut entries, expected)) in cases.into_iter().enumerate() {
        entries.push(Executable("usr/bin/app", bad_program()));
        assert_eq!(outcome(&scan(&directory(&entries))), expected, "directory {index}");
        assert_eq!(outcome(&scan(&image(&[entries], json!({})))), expected, "image {index}");
    }
}

#[test]
fn a_run_path_and_the_images_environment_lead_the_loader_elsewhere() {
    let program = Elf::default().needing("libcrypto.so.1.1");
    let files = |program: &Elf| {
        [vec![Plain("opt/lib/libcrypto.so.1.1", libcrypto_1_1()), Executable("opt/bin/app", program.bytes())]]
    };
    let led = Elf { run_path: Some("/nowhere:$ORIGIN/../lib"), ..program.clone() };
    assert_eq!(outcome(&scan(&image(&files(&program), json!({})))), MISSING);
    assert_eq!(outcome(&scan(&image(&files(&led), json!({})))), "Pass");
    assert_eq!(
        outcome(&scan(&image(&files(&program), json!({"Env": ["LD_LIBRARY_PATH=/opt/lib"]})))),
        "Pass"
    );
}

#[test]
fn a_missing_libcrypto_is_named_beside_the_one_that_the_image_has() {
    let target =
        scan(&directory(&[Plain("lib64/libcrypto.so.3", libcrypto_3()), Executable("app", bad_program())]));
    assert_eq!(
        first_message(&target),
        "loads libcrypto.so.1.1, which the image lacks (it has libcrypto.so.3)"
    );
}

#[test]
fn what_a_later_layer_hides_or_replaces_is_gone() {
    let program = Executable("bin/app", Elf::default().needing("libcrypto.so.3").bytes());
    let base =
        [openssl_3(), vec![program, Executable("old/tool", Elf::default().statically().bytes())]].concat();
    let hide = |path| Plain(path, Vec::new());
    for (layer, expected) in [
        (vec![], "Fail NotDynLinked"),
        (vec![hide(".wh.old")], "Pass"),
        (vec![Executable("old/tool", good_program())], "Pass"),
        (vec![hide(".wh.old"), hide("usr/lib64/ossl-modules/.wh.fips.so")], "Fail FipsArtifactMissing"),
        (vec![hide(".wh.old"), hide("usr/.wh..wh..opq")], MISSING),
    ] {
        assert_eq!(outcome(&scan(&image(&[base.clone(), layer], json!({})))), expected);
    }
}

#[test]
fn no_link_leads_out_of_a_root_directory() {
    let outside = tempfile::tempdir().unwrap();
    let stray = Executable("host/static", Elf::default().statically().bytes());
    let inside = [Executable("root/app", bad_program()), Link("root/lib64", "../host")];
    write(outside.path(), &[&[Plain("host/libcrypto.so.1.1", libcrypto_1_1()), stray][..], &inside].concat());
    std::os::unix::fs::symlink(outside.path().join("host"), outside.path().join("root/lib")).unwrap();
    let root = drover_fips::Root::of_directory(&outside.path().join("root")).unwrap();
    assert_eq!(outcome(&scan(&root)), MISSING);
}

#[test]
fn scripts_libraries_firmware_and_files_that_cannot_be_run_are_not_programs() {
    let bad = Elf::default().statically().bytes();
    let target = scan(&directory(&[
        Executable("script", b"#!/bin/sh\n".to_vec()),
        Executable("empty", Vec::new()),
        Executable("libz.so", Elf::library(&[]).bytes()),
        Executable("usr/lib/firmware/blob", bad.clone()),
        Plain("data", bad),
        Executable("\x1b[2Japp", good_program()),
    ]));
    assert_eq!(
        target.programs.iter().map(|program| program.path.contains('\x1b')).collect::<Vec<_>>(),
        [false]
    );
    assert_eq!(outcome(&target), "Pass");
}
