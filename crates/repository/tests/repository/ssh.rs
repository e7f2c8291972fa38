//! ssh, against the real sshd. It needs root, for sshd's separation of privileges.

use std::fs;
use std::os::fd::OwnedFd;
use std::process::Command;

use drover_repository::Access;
use serde_json::json;

use crate::server::Served;
use crate::support::{World, assert_fails, config_map, manifest, names, secret, succeed, write};

#[test]
fn ssh_needs_the_secrets_key_and_a_known_host() {
    let world = World::new();
    let origin = world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    let [(_, host), (key, _), (wrong_key, stranger)] = ["host", "user", "stranger"].map(|name| {
        let file = world.path().join(name);
        succeed(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&file));
        (fs::read_to_string(&file).unwrap(), fs::read_to_string(file.with_extension("pub")).unwrap())
    });
    let (keys, config) = (world.path().display(), world.path().join("sshd_config"));
    let settings = "StrictModes no\nUsePAM yes\nAuthenticationMethods publickey";
    write(&config, &format!("HostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\n{settings}\n"));
    // One sshd for each connection, which ends with it.
    let served = Served::with(move |stream| {
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-f"]).arg(&config).stdin(OwnedFd::from(stream.try_clone()?));
        sshd.stdout(OwnedFd::from(stream)).status().map(drop)
    });
    let address = served.url("").replace("http://", "").replace('/', "");
    let url = format!("ssh://root@{address}{}", origin.0.display());
    let render = |key: &str, known: &str, insecure| {
        let hosts = format!("[{} {known}", address.replace(':', "]:"));
        let access = Access::new(
            "",
            &[secret(&[("url", &url), ("sshPrivateKey", key), ("insecure", insecure)])],
            &[config_map(
                "argocd-ssh-known-hosts-cm",
                "ssh_known_hosts",
                if known.is_empty() { "" } else { &hosts },
            )],
        );
        world.render_with(&[json!({"repoURL": url})], &access)
    };
    assert_eq!(names(&render(&key, &host, "false").unwrap()), "a");
    assert_eq!(names(&render(&key, &stranger, "true").unwrap()), "a");
    assert_fails(render(&key, "", "false"), "Host key verification failed");
    assert_fails(render(&key, &stranger, "false"), "Host key verification failed");
    assert_fails(render(&wrong_key, &host, "false"), "Permission denied");
}
