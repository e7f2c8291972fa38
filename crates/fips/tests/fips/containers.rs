//! What a container's command and environment do to its image's verdict.

use drover_fips::{Exceptions, Kind, Launch, Root};
use serde_json::json;

use crate::build::Entry::{Executable, Link, Plain};
use crate::build::{image, outcome, scan};
use crate::synthetic::{Elf, good_program};

fn judged(root: &Root, launch: &Launch, excepted: &str) -> String {
    let mut exceptions = Exceptions::default();
    exceptions.add(excepted).unwrap();
    let mut target = root.scan("image", Kind::Image, &exceptions);
    target.add_container(root.container("container", launch, &exceptions));
    outcome(&target)
}

#[test]
fn an_image_with_no_program_is_no_pass_and_a_catalog_says_that_its_bundles_were_not_scanned() {
    let catalog = json!({"Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}});
    for (layers, config, expected) in [
        (vec![], json!({}), "CannotTell NothingScanned"),
        (vec![vec![Executable("app", b"#!/bin/sh".to_vec())]], json!({}), "CannotTell NothingScanned"),
        (vec![], catalog.clone(), "CannotTell NothingScanned BundlesUnchecked"),
        (vec![vec![Executable("opm", good_program())]], catalog, "Pass BundlesUnchecked"),
    ] {
        assert_eq!(outcome(&scan(&image(&layers, config))), expected);
    }
}

#[test]
fn a_command_that_may_not_run_is_no_pass_and_one_that_runs_another_is_a_warning() {
    let loaded_by = |loader| Elf { loader: Some(loader), ..Elf::default() }.bytes();
    let files = vec![
        Executable("good", good_program()),
        Plain("plain", good_program()),
        Executable("script", b"#!/bin/sh".to_vec()),
        Executable("tini", Elf::default().bytes()),
        Executable("s390x", Elf { is_big_endian: true, ..Elf::default() }.bytes()),
        Executable("glibc", loaded_by("/lib64/ld.so")),
        Executable("musl", loaded_by("/lib/ld-musl.so")),
        Executable("usr/lib64/ld.so", Elf::library(&[]).bytes()),
        Link("lib64", "usr/lib64"),
    ];
    let root = image(&[files], json!({}));
    let launch = |command: &str| Launch { command: vec![command.to_owned()], ..Launch::default() };
    let (unknown, indirect) = ("CannotTell EntrypointUnknown", "Pass EntrypointIndirect");
    for (command, expected, words) in [
        ("/good", "Pass", "starts in"),
        ("/glibc", "Pass", "starts in"),
        ("/absent", unknown, "has no /absent"),
        ("/plain", unknown, "not an executable"),
        ("/s390x", unknown, "built for s390x, and the image for amd64"),
        ("/musl", unknown, "the loader /lib/ld-musl.so"),
        ("/script", indirect, "is a script"),
        ("/tini", indirect, "starts another"),
    ] {
        assert_eq!(judged(&root, &launch(command), ""), expected, "{command}");
        assert!(root.start(&launch(command)).to_string().contains(words), "{command}");
    }
    let mounted = "[[ignore]]\nerror = 'ErrEntrypointUnknown'\ndirs = ['/mounted']";
    assert_eq!(judged(&root, &launch("/mounted/app"), mounted), "Pass EntrypointUnknown");
    assert_eq!(judged(&root, &launch("/absent"), mounted), unknown);

    let damaged = vec![Executable("good", good_program()), Executable("cut", good_program()[..300].to_vec())];
    assert_eq!(judged(&image(&[damaged], json!({})), &launch("/cut"), "filter_files = ['/cut']"), unknown);
}

#[test]
fn godebug_in_an_image_or_a_container_can_turn_gos_module_off() {
    let off = "Fail GoFIPSTurnedOff";
    for (program, value, expected) in [
        (good_program(), "fips140=off", off),
        (good_program(), "fips140=on,http2client=0,fips140=off", off),
        (good_program(), "fips140=", off),
        (good_program(), "fips140=off,fips140=only", "Pass"),
        (good_program(), "http2client=0", "Pass"),
        (Elf::default().bytes(), "fips140=off", "Pass"),
    ] {
        let files = [vec![Executable("app", program)]];
        let setting = image(&files, json!({"Cmd": ["/app"], "Env": [format!("GODEBUG={value}")]}));
        assert_eq!(judged(&setting, &Launch::default(), ""), expected, "image with {value}");
        let launch = Launch { env: vec![("GODEBUG".to_owned(), value.to_owned())], ..Launch::default() };
        assert_eq!(judged(&image(&files, json!({"Cmd": ["/app"]})), &launch, ""), expected, "{value}");
    }
}
