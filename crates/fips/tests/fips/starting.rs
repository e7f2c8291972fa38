//! Whether a container would start, which is narrower than whether its image passes.

use drover_fips::{Launch, Start};
use serde_json::json;

use crate::build::Entry::{Executable, Link, Plain};
use crate::build::{directory, image, openssl_3};
use crate::synthetic::{
    Elf, FIRST_BACKEND, SECOND_BACKEND, bad_program, good_program, libcrypto_1_1, libcrypto_3,
};

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn command(text: &str) -> Launch {
    Launch { command: words(text), ..Launch::default() }
}

/// Y for yes, N for no, and ? where it cannot tell.
fn letter(start: &Start) -> char {
    match start {
        Start::Starts { .. } => 'Y',
        Start::WouldNotStart { .. } => 'N',
        Start::CannotTell { .. } => '?',
    }
}

#[test]
fn only_a_program_that_insists_on_an_openssl_which_its_image_lacks_would_not_start() {
    let images = [
        vec![],
        openssl_3(),
        vec![Plain("lib/libcrypto.so.3", libcrypto_3())],
        vec![Plain("lib/libcrypto.so.1.1", libcrypto_1_1())],
        vec![Plain("lib/libcrypto.so.1.1", Elf::library(&["FIPS_mode"]).bytes())],
    ];
    let fixed = Elf::openssl_go("go1.21.9", FIRST_BACKEND).strings(&["libcrypto.so.1.1"]);
    let plain = |functions| Elf::go("go1.22.5", &["CGO_ENABLED=0"], functions).statically();
    let refusal = ["FIPS mode is enabled, but this binary is not compiled with FIPS compliant mode enabled"];
    for (index, (program, expected)) in [
        (bad_program(), "NNNY?"),
        (good_program(), "YYYYY"),
        (fixed.bytes(), "YYYYY"),
        (Elf::openssl_go("go1.22.5", SECOND_BACKEND).bytes(), "NYNY?"),
        (plain(&["crypto/sha256.New"]).bytes(), "YYYYY"),
        (plain(&["crypto/sha256.New"]).strings(&refusal).bytes(), "YYYYY"),
        (
            plain(&["crypto/internal/backend.strictFIPSNonCompliantBinaryCheck"]).strings(&refusal).bytes(),
            "NNNNN",
        ),
        (Elf::openssl_go("go1.22.5", "crypto/unknown.load").strict().bytes(), "?????"),
        (Elf::default().statically().bytes(), "YYYYY"),
        (Elf::default().needing("libcrypto.so.3").bytes(), "NY?NN"),
        (Elf { lacks_section_headers: true, ..Elf::default() }.bytes(), "?????"),
        (bad_program()[..300].to_vec(), "?????"),
        (b"#!/bin/sh\nexec app".to_vec(), "?????"),
    ]
    .into_iter()
    .enumerate()
    {
        let start = |files: &Vec<_>| {
            letter(
                &directory(&[files.clone(), vec![Executable("app", program.clone())]].concat())
                    .start(&command("/app")),
            )
        };
        assert_eq!(images.iter().map(start).collect::<String>(), expected, "program {index}");
    }
}

#[test]
fn the_program_is_the_one_that_a_runtime_would_run() {
    let files = [vec![
        Executable("usr/bin/proxy", bad_program()),
        Executable("opt/proxy", good_program()),
        Plain("first/proxy", Vec::new()),
        Executable("usr/bin/bash", Elf::default().bytes()),
        Link("bin", "usr/bin"),
    ]];
    let config = json!({"Entrypoint": ["proxy"], "Cmd": ["/opt/proxy"], "Env": ["PATH=/first:/bin"], "WorkingDir": "/opt"});
    let (with_entrypoint, without) = (image(&files, config), image(&files, json!({"Cmd": ["proxy"]})));
    let arguments = Launch { args: words("/opt/proxy"), ..Launch::default() };
    for (root, launch, expected) in [
        (&with_entrypoint, Launch::default(), 'N'),
        (&with_entrypoint, arguments.clone(), 'N'),
        (&with_entrypoint, command("./proxy --flag"), 'Y'),
        (&with_entrypoint, Launch { working_dir: "/bin".to_owned(), ..command("./proxy") }, 'N'),
        (
            &with_entrypoint,
            Launch { env: vec![("PATH".to_owned(), "/opt".to_owned())], ..Launch::default() },
            'Y',
        ),
        (&with_entrypoint, command("bash -c proxy"), '?'),
        (&with_entrypoint, command("/mounted/proxy"), '?'),
        (&without, Launch::default(), 'N'),
        (&without, arguments, 'Y'),
        (&image(&files, json!({})), Launch::default(), '?'),
    ] {
        assert_eq!(letter(&root.start(&launch)), expected, "{launch:?}");
    }
    let sentence = with_entrypoint.start(&Launch::default()).to_string();
    let start =
        "would not start in FIPS mode: /usr/bin/proxy loads libcrypto.so.1.1, which the image lacks; build ";
    assert!(sentence.starts_with(start), "{sentence}");
}

#[test]
fn a_containers_environment_can_choose_another_library_or_put_the_answer_in_doubt() {
    let program = Executable("app", Elf::openssl_go("go1.22.5", SECOND_BACKEND).bytes());
    let with = |name: &str, value: &str| Launch {
        env: vec![(name.to_owned(), value.to_owned())],
        ..command("/app")
    };
    let whole = directory(&[openssl_3(), vec![program.clone()]].concat());
    assert_eq!(letter(&whole.start(&with("GO_OPENSSL_VERSION_OVERRIDE", "libcrypto.so.3"))), 'Y');
    assert_eq!(letter(&whole.start(&with("GO_OPENSSL_VERSION_OVERRIDE", "libcrypto.so.1.1"))), 'N');
    assert_eq!(letter(&whole.start(&with("OPENSSL_MODULES", "/nowhere"))), 'N');
    assert_eq!(letter(&directory(&[program]).start(&with("GOLANG_FIPS", "0"))), '?');
}
