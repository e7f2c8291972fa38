//! The generated drop-ins, as the real kubelet, containerd and skopeo read them.
//!
//! Each runs as `nobody` in an empty network namespace, and only gets as far as reading its configuration.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::tree::{config_command, root_with};
use crate::support::settings::{digest_mirrors, kubelet_config, runtime_config};
use crate::support::{assert_has, run};

const NOBODY: u32 = 65534;

/// The programs are copied, since `nobody` may not be able to reach the checkout.
fn applied(host: &[(&str, &str)], objects: &[Value], programs: &[&str]) -> TempDir {
    let scratch = root_with(host);
    config_command(&scratch, "apply", &json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        .exited(0);
    for program in programs {
        let mut places = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|each| each.join(program))
            .collect::<Vec<_>>();
        places.retain(|place| place.is_file());
        fs::copy(places.first().expect(program), scratch.path().join(program)).unwrap();
    }
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o755)).unwrap();
    chown(scratch.path(), Some(NOBODY), None).unwrap();
    scratch
}

/// All that it prints.
fn confined(scratch: &TempDir, words: &str) -> String {
    let mut command = Command::new("unshare");
    command
        .args("--net setpriv --reuid nobody --regid nogroup --clear-groups".split(' '))
        .args(words.split_whitespace());
    command.current_dir(scratch.path()).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", scratch.path());
    let finished = run(&mut command);
    finished.stdout + &finished.stderr
}

#[test]
fn the_kubelet_lays_the_drop_in_over_its_own_config_with_the_flags_that_the_unit_gives_it() {
    let own = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 50\n\
               clusterDomain: own.example\nsystemReserved: {cpu: 1m}\n";
    let settings = json!({"maxPods": 9, "clusterDomain": "", "systemReserved": {"memory": "1Gi"}, "syncFrequency": "7s"});
    let mut config = kubelet_config("a", settings);
    config["spec"]["logLevel"] = 5.into();
    config["spec"]["tlsSecurityProfile"] = json!({"type": "Old"});
    let scratch = applied(&[("var/lib/kubelet/config.yaml", own)], &[config], &["kubelet"]);

    let unit = scratch.path().join("root/etc/systemd/system/kubelet.service.d/20-drover.conf");
    let unit = fs::read_to_string(unit).unwrap();
    let flags =
        unit.split('"').nth(1).unwrap().strip_prefix("KUBELET_CONFIG_ARGS=").unwrap().replace("=/", "=root/");
    let elsewhere =
        "--root-dir=state --cert-dir=certificates --volume-plugin-dir=plugins --kubeconfig=absent";
    let log = confined(&scratch, &format!("./kubelet {flags} {elsewhere}"));
    // It logs its configuration only at level 5, and only once that has passed validation.
    let (_, merged) = log.split_once("\"KubeletConfiguration\"").expect(&log);
    let merged: String = merged.split_whitespace().collect();
    let expected = [
        r#""MaxPods":9,"#,
        r#""ClusterDomain":"own.example""#,
        r#""SystemReserved":{"cpu":"1m","memory":"1Gi"}"#,
        r#""SyncFrequency":"7s""#,
        r#""TLSMinVersion":"VersionTLS10""#,
        "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    ];
    expected.into_iter().for_each(|part| assert_has(&merged, part));
    assert_has(&log, "invalid kubeconfig");
}

#[test]
fn containerd_imports_the_log_level_and_keeps_its_own_settings() {
    let scratch =
        applied(&[("etc/hostname", "a")], &[runtime_config(json!({"logLevel": "trace"}))], &["containerd"]);
    let imports = json!([scratch.path().join("root/etc/containerd/conf.d/*.toml")]);
    let own = format!(
        "version = 2\nimports = {imports}\n[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"own\"\n"
    );
    fs::write(scratch.path().join("config.toml"), own).unwrap();
    let dump = confined(&scratch, "./containerd --config config.toml config dump");
    ["level = \"trace\"", "version = 2", "sandbox_image = \"own\""]
        .into_iter()
        .for_each(|part| assert_has(&dump, part));
}

#[test]
fn containerd_and_cri_os_library_try_the_mirrors_in_order_and_never_a_blocked_registry() {
    let digests = digest_mirrors(json!([
        {"source": "127.0.0.1:1/team", "mirrors": ["127.0.0.1:8/copy/team", "127.0.0.1:7/team"]},
        {"source": "127.0.0.1:2", "mirrors": ["127.0.0.1:8"], "mirrorSourcePolicy": "NeverContactSource"},
        {"source": "*.example", "mirrors": ["127.0.0.1:8"]},
    ]));
    let rule = json!({"source": "127.0.0.1:3", "mirrors": ["127.0.0.1:9/tags", "127.0.0.1:7"], "mirrorSourcePolicy": "NeverContactSource"});
    let tags = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ImageTagMirrorSet", "metadata": {"name": "tags"},
        "spec": {"imageTagMirrors": [rule]},
    });
    let scratch = applied(&[("etc/containers/registries.conf", "")], &[digests, tags], &["ctr", "skopeo"]);
    fs::create_dir(scratch.path().join(".config")).unwrap();
    std::os::unix::fs::symlink("../root/etc/containers", scratch.path().join(".config/containers")).unwrap();

    let digest = format!("@sha256:{}", "0".repeat(64));
    let cases: [(_, _, &[&str]); 4] = [
        ("1/team/app", digest.as_str(), &["8/copy/team/app", "7/team/app", "1/team/app"]),
        ("1/team/app", ":1", &["1/team/app"]),
        ("2/app", &digest, &["8/app"]),
        ("3/app", ":1", &["9/tags/app", "7/app"]),
    ];
    for (image, version, expected) in cases {
        let image = format!("127.0.0.1:{image}{version}");
        let log = confined(
            &scratch,
            &format!(
                "./ctr --debug --address absent content fetch-object --hosts-dir root/etc/containerd/certs.d {image}"
            ),
        );
        let requests = log.lines().filter(|line| line.contains("msg=\"do request\""));
        let asked = requests.filter_map(|line| {
            Some(line.split_once("://127.0.0.1:")?.1.split_once("/manifests/")?.0.replace("/v2", ""))
        });
        assert_eq!(Vec::from_iter(asked), expected, "{log}");

        let log = confined(&scratch, &format!("./skopeo --debug inspect --no-creds docker://{image}"));
        let failures = log.lines().filter(|line| line.contains("pinging container registry"));
        let asked = failures
            .filter_map(|line| line.split_once("Accessing \\\"127.0.0.1:")?.1.split([':', '@']).next());
        assert_eq!(Vec::from_iter(asked), expected, "{log}");
    }
}
