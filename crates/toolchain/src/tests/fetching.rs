use std::error::Error as _;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures::future::try_join_all;

use super::fixture::{Fault, Fixture};
use crate::{DownloadError, Error, Tool};

async fn download_error(fixture: &Fixture) -> DownloadError {
    let outcome = fixture.toolchain.locate(Tool::Etcd).await;
    assert!(fixture.cached().is_empty());
    match outcome {
        Err(Error::Download { source, .. }) => source,
        other => panic!("expected a failed download, got {other:?}"),
    }
}

#[tokio::test]
async fn both_package_formats_yield_their_programs_and_nothing_else() {
    let fixture = Fixture::new().await;
    let tools = [Tool::KubeScheduler, Tool::Etcd, Tool::KubeApiserver];
    let paths = fixture.toolchain.locate_all(&tools).await.unwrap();
    for (tool, path) in tools.iter().zip(paths) {
        assert_eq!(fs::read_to_string(&path).unwrap(), tool.name());
        assert_ne!(fs::metadata(&path).unwrap().permissions().mode() & 0o100, 0);
        assert!(!path.with_file_name("unwanted").exists());
    }
    assert_eq!((fixture.mirror.requests(), fixture.cached().len()), (2, 2));
}

#[tokio::test]
async fn a_cached_package_is_not_fetched_again() {
    let fixture = Fixture::new().await;
    fixture.toolchain.locate(Tool::KubeApiserver).await.unwrap();
    assert!(fixture.toolchain.locate(Tool::KubeScheduler).await.unwrap().is_file());
    assert_eq!(fixture.mirror.requests(), 1);
}

#[tokio::test]
async fn concurrent_callers_fetch_once() {
    let fixture = Fixture::new().await;
    let paths = try_join_all((0..4).map(|_| fixture.toolchain.locate(Tool::Kubectl))).await.unwrap();
    assert!(paths.iter().all(|path| path.is_file()));
    assert_eq!(fixture.mirror.requests(), 1);
}

#[tokio::test]
async fn a_program_deleted_from_the_cache_is_fetched_again() {
    let fixture = Fixture::new().await;
    fs::remove_file(fixture.toolchain.locate(Tool::KubeScheduler).await.unwrap()).unwrap();
    assert!(fixture.toolchain.locate(Tool::KubeScheduler).await.unwrap().is_file());
}

#[tokio::test]
async fn a_package_with_the_wrong_hash_is_refused_without_a_retry() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Corrupt]);
    assert!(matches!(download_error(&fixture).await, DownloadError::WrongHash { .. }));
    assert_eq!(fixture.mirror.requests(), 1);
}

#[tokio::test]
async fn a_response_longer_than_the_package_is_refused() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Long]);
    assert!(matches!(download_error(&fixture).await, DownloadError::TooLong { .. }));
}

#[tokio::test]
async fn a_package_that_is_always_truncated_fails_after_three_attempts() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Short; 4]);
    assert!(matches!(download_error(&fixture).await, DownloadError::Truncated { .. }));
    assert_eq!(fixture.mirror.requests(), 3);
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Status(503), Fault::HangUp]);
    assert!(fixture.toolchain.locate(Tool::Etcd).await.unwrap().is_file());
}

#[tokio::test]
async fn a_refusal_names_the_address_and_the_status_but_not_the_password() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Status(404)]);
    let error = fixture.toolchain.locate(Tool::Etcd).await.unwrap_err();
    let text = format!("{error}: {} {error:?}", error.source().unwrap());
    assert!(text.contains("/forge/linux-64/etcd-") && text.contains("(404 Reason)"), "{text}");
    assert!(!text.contains("hunter2"), "{text}");
}

#[tokio::test]
async fn a_package_that_lacks_a_program_leaves_nothing_cached() {
    let mut fixture = Fixture::new().await;
    fixture.publish(Tool::KubeApiserver, &["kube-apiserver", "kube-scheduler"]);
    let error = fixture.toolchain.locate(Tool::KubeApiserver).await.unwrap_err();
    assert_eq!(error.source().unwrap().to_string(), "the package has no bin/kube-controller-manager");
    assert!(fixture.cached().is_empty());
}

#[tokio::test]
async fn a_cancelled_fetch_does_not_hinder_the_next() {
    let fixture = Fixture::new().await;
    fixture.mirror.fail_next(&[Fault::Stall]);
    tokio::select! {
        outcome = fixture.toolchain.locate(Tool::Etcd) => panic!("a stalled fetch ended: {outcome:?}"),
        () = fixture.mirror.stalled.notified() => {}
    }
    assert!(fixture.toolchain.locate(Tool::Etcd).await.unwrap().is_file());
}

#[tokio::test]
async fn what_a_killed_fetch_left_is_discarded() {
    let fixture = Fixture::new().await;
    let path = fixture.toolchain.locate(Tool::Etcd).await.unwrap();
    let directory = path.parent().unwrap();
    let partial = directory.with_extension("partial");
    fs::write(&path, "et").unwrap();
    fs::create_dir(&partial).unwrap();
    fs::rename(directory, partial.join("bin")).unwrap();

    assert_eq!(fs::read_to_string(fixture.toolchain.locate(Tool::Etcd).await.unwrap()).unwrap(), "etcd");
    assert_eq!(fixture.cached(), [directory]);
}
