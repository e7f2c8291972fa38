use std::time::Duration;

use super::fixture::Fixture;
use crate::{Error, Tool};

const SERVERS: [Tool; 3] = [Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler];

/// Why `PATH` cannot supply `tool`.
async fn rejection(fixture: &mut Fixture, tool: Tool) -> String {
    fixture.toolchain.settings.runs_packages = false;
    match fixture.toolchain.locate(tool).await {
        Err(Error::UnsupportedPlatform { rejected, .. }) => rejected.join("\n"),
        other => panic!("expected a rejection, got {other:?}"),
    }
}

#[tokio::test]
async fn suitable_programs_on_path_need_neither_a_cache_nor_a_supported_platform() {
    let mut fixture = Fixture::new().await;
    fixture.toolchain.settings.cache = None;
    fixture.toolchain.settings.runs_packages = false;
    let expected = SERVERS.map(|tool| fixture.put_on_path("bin", tool, "echo Kubernetes v1.33.0"));
    assert_eq!(fixture.toolchain.locate_all(&SERVERS).await.unwrap(), expected);
}

#[tokio::test]
async fn an_unsuitable_program_does_not_hide_a_suitable_one_later_on_path() {
    let mut fixture = Fixture::new().await;
    fixture.put_on_path("old", Tool::Kubectl, "echo Client Version: v1.32.4");
    let expected = fixture.put_on_path("new", Tool::Kubectl, "echo Client Version: v1.35.0");
    assert_eq!(fixture.toolchain.locate(Tool::Kubectl).await.unwrap(), expected);
}

#[tokio::test]
async fn an_unsuitable_program_is_replaced_by_the_pinned_one() {
    let mut fixture = Fixture::new().await;
    fixture.put_on_path("bin", Tool::Etcd, "echo etcd Version: 3.3.25");
    assert!(fixture.toolchain.locate(Tool::Etcd).await.unwrap().starts_with(&fixture.cached()[0]));
}

#[tokio::test]
async fn each_kind_of_unsuitable_program_is_explained() {
    for (script, expected) in [
        ("echo Client Version: v1.36.0", "kubectl is version 1.36, not 1.33 to 1.35"),
        ("echo hello", "kubectl reported no version"),
        ("echo broken >&2; exit 3", "kubectl failed to report its version (exit status: 3): broken"),
    ] {
        let mut fixture = Fixture::new().await;
        fixture.put_on_path("bin", Tool::Kubectl, script);
        let rejection = rejection(&mut fixture, Tool::Kubectl).await;
        assert!(rejection.ends_with(expected), "{rejection}");
    }
}

#[tokio::test]
async fn a_program_that_hangs_is_given_up_on() {
    let mut fixture = Fixture::new().await;
    fixture.toolchain.settings.probe_timeout = Duration::from_millis(10);
    fixture.put_on_path("bin", Tool::Etcd, "exec tail -f /dev/null");
    assert!(rejection(&mut fixture, Tool::Etcd).await.ends_with("did not report its version within 10ms"));
}

#[tokio::test]
async fn servers_of_different_minor_versions_are_not_mixed() {
    let mut fixture = Fixture::new().await;
    for (tool, minor) in SERVERS.into_iter().zip([34, 34, 33]) {
        fixture.put_on_path("bin", tool, &format!("echo Kubernetes v1.{minor}.0"));
    }
    assert!(rejection(&mut fixture, Tool::KubeApiserver).await.contains("mixes versions"));
}

#[tokio::test]
async fn a_lone_server_on_path_is_not_mixed_with_fetched_ones() {
    let mut fixture = Fixture::new().await;
    fixture.put_on_path("bin", Tool::KubeApiserver, "echo Kubernetes v1.34.3");
    assert!(fixture.toolchain.locate(Tool::KubeApiserver).await.unwrap().starts_with(&fixture.cached()[0]));
}

#[tokio::test]
async fn an_unsupported_platform_is_told_everything_to_put_on_path() {
    let mut fixture = Fixture::new().await;
    fixture.toolchain.settings.runs_packages = false;
    let etcd = fixture.put_on_path("bin", Tool::Etcd, "echo etcd Version: 3.3.25");
    let error = fixture.toolchain.locate_all(&[Tool::Etcd, Tool::KubeScheduler]).await.unwrap_err();
    assert_eq!(
        error.to_string().lines().map(str::trim).collect::<Vec<_>>(),
        [
            "drover can fetch programs only for x86-64 Linux with glibc; put these on PATH:",
            "etcd (3.4 or a later 3.x)",
            "kube-apiserver, kube-controller-manager, kube-scheduler \
             (1.33 or a later 1.x, in one directory and of one minor version)",
            &format!("not suitable: {} is version 3.3, not 3.4 or a later 3.x", etcd.display()),
        ]
    );
    assert_eq!(fixture.mirror.requests(), 0);
}
