//! The commands that need no cluster.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::objects::{config, file, file_config};
use crate::support::{Finished, Scratch, assert_has, drover, run};

const MOTD: &str = "\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: motd
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/motd
          mode: 0644
          overwrite: true
          contents:
            source: data:,hello
    systemd:
      units:
        - name: cafe.service
          contents: |
            [Unit]
            Description=Café
";

fn render(bytes: impl AsRef<[u8]>) -> Finished {
    let scratch = Scratch::new();
    scratch.write("in.yaml", bytes);
    scratch.drover("config render --pool worker in.yaml")
}

#[test]
fn a_manifest_renders_alike_however_it_was_saved() {
    let expected = render(MOTD).exited(0).stdout;
    assert_has(&expected, "Description=Café");
    let windows = format!("\u{feff}{}", MOTD.replace('\n', "\r\n"));
    let indented: String = MOTD.lines().map(|line| format!("    {line}\n")).collect();
    let forms = [
        windows.clone().into_bytes(),
        MOTD.replace("name: motd", "name: \"motd\"#tight").replace("3.2.0", "'3.2.0'#too").into_bytes(),
        format!("# A comment\n{MOTD}").replace('\n', "\r").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("# A comment\n---\n---\n{MOTD}...\n").into_bytes(),
        format!("apiVersion: v1\nkind: List\nitems:\n  -\n{indented}").into_bytes(),
        MOTD.replace("0644", "420").replace("true", "yes").into_bytes(),
        MOTD.replace("mode: 0644", "<<: &defaults {mode: 0o644}").into_bytes(),
    ];
    for form in forms {
        let rendered = render(form).exited(0);
        assert_eq!((rendered.stdout, rendered.stderr), (expected.clone(), String::new()));
    }
}

#[test]
fn every_fault_is_shown_at_once_with_its_place_its_line_and_its_fix() {
    let faults =
        render(MOTD.replace("0644", "644").replace(",hello", ",hello world").replace(".service", ""))
            .refusal();
    for part in ["in.yaml:14:17", "mode: 644", "0644", "in.yaml:17:21", "%20", "in.yaml:20:17", "3 errors"] {
        assert_has(&faults, part);
    }
}

#[test]
fn a_look_alike_mode_and_a_misspelt_field_are_warnings() {
    let text = MOTD.replace("0644", "400") + "  kernelArgument: [nosmt]\n";
    let warnings = render(text).exited(0).stderr;
    for part in ["in.yaml:14:17", "0400", "in.yaml:24:", "did you mean `kernelArguments`?"] {
        assert_has(&warnings, part);
    }
}

#[test]
fn apply_writes_verify_explains_and_a_later_apply_restores_what_was_replaced() {
    let scratch = Scratch::new();
    scratch.write("root/etc/motd", "original");
    let files = [file("/etc/motd", "managed"), file("/etc/new", "new")];
    scratch.write("both.json", config("a", json!({"storage": {"files": files}})).to_string());
    scratch.write("other.json", file_config("a", "/etc/other", "").to_string());

    let planned = scratch.drover("config apply --root root --dry-run -o json both.json").exited(0).json();
    assert_eq!(planned["changes"].as_array().unwrap().len(), 2);
    assert!(scratch.read("root/etc/new").is_none() && !scratch.path("root/var").exists());
    assert_has(&scratch.drover("config verify --root root both.json").exited(1).stdout, "2 differences");

    let applied = scratch.drover("config apply --root root -o json both.json").exited(0).json();
    assert_eq!(applied["changes"], planned["changes"]);
    scratch.drover("config verify --root root both.json").exited(0);
    assert_has(&scratch.drover("config apply --root root both.json").exited(0).stdout, "nothing to change");

    fs::set_permissions(scratch.path("root/etc/new"), Permissions::from_mode(0o1644)).unwrap();
    let differences = scratch.drover("config verify --root root both.json").exited(1).stdout;
    assert_has(
        &differences,
        "/etc/new: mode is 1644 (rw-r--r-T), expected 0644 (rw-r--r--): the sticky bit is set\n",
    );

    scratch.drover("config apply --root root other.json").exited(0);
    assert_eq!(
        (scratch.read("root/etc/motd").unwrap(), scratch.read("root/etc/new")),
        ("original".into(), None)
    );
}

#[test]
fn a_slip_on_the_command_line_never_reads_as_a_wish_to_remove_every_config() {
    let scratch = Scratch::new();
    scratch.write("a.json", file_config("a", "/etc/a", "kept").to_string());
    scratch.write("empty.yaml", "");
    scratch.write("root/etc/motd", "");
    scratch.drover("config apply --root root a.json").exited(0);
    for (words, cause) in [
        ("a.json", "--root"),
        ("--root absent a.json", "absent"),
        ("--root root b.json", "b.json"),
        ("--root root empty.yaml", "no MachineConfig"),
        ("--root root --pool wroker a.json", "the roles are worker"),
    ] {
        assert_has(&scratch.drover(&format!("config apply {words}")).refusal(), cause);
        assert_eq!(scratch.read("root/etc/a").unwrap(), "kept");
    }
}

#[test]
fn init_writes_the_example_and_never_overwrites() {
    let scratch = Scratch::new();
    scratch.drover("init fleet").exited(0);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fleet");
    let render =
        |path: &str| run(drover(&scratch.path(""), "config render --pool infra").arg(path)).exited(0).stdout;
    assert_eq!(render("fleet"), render(example));

    scratch.write("fleet/pools.yaml", "mine");
    assert_has(&scratch.drover("init fleet").refusal(), "fleet");
    assert_eq!(scratch.read("fleet/pools.yaml").unwrap(), "mine");
}

#[test]
fn a_directory_that_holds_someone_elses_file_is_neither_removed_nor_said_to_be() {
    let scratch = Scratch::new();
    scratch.write(
        "with.json",
        config("a", json!({"storage": {"directories": [{"path": "/data"}]}})).to_string(),
    );
    scratch.write("without.json", config("a", json!({})).to_string());
    scratch.write("root/etc/motd", "");
    scratch.drover("config apply --root root with.json").exited(0);
    scratch.write("root/data/theirs", "kept");
    assert_has(
        &scratch.drover("config apply --root root without.json").exited(0).stdout,
        "nothing to change",
    );
    assert_eq!(scratch.read("root/data/theirs").unwrap(), "kept");
}

#[test]
fn a_slip_in_the_role_label_is_a_warning() {
    for (from, to, meant) in [("role: worker", "role: wroker", "`worker`"), ("/role:", "/roles:", "io/role`")]
    {
        let scratch = Scratch::new();
        scratch.write("in.yaml", MOTD.replace(from, to));
        assert_has(&scratch.drover("check in.yaml").exited(0).stderr, meant);
    }
}
