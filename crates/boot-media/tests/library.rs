//! The library, with images on disk and in a mock registry.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_boot_media::{Error, Library, refuse_by_name, sample};
use drover_host_protocol::RELEASE_TYPE;
use drover_image::Access;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

fn access() -> Access {
    Access { loopback_only: true, ..Access::default() }
}

fn blob(layout: &Path, digest: &str) -> PathBuf {
    layout.join("blobs").join(digest.replace(':', "/"))
}

fn count(directory: &Path) -> usize {
    fs::read_dir(directory).unwrap().count()
}

/// Serves a layout, and holds back the layer `slow` until its gate is closed.
struct MockRegistry {
    image: String,
    slow_requests: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
}

impl MockRegistry {
    async fn start(layout: &Path, slow: &str) -> Self {
        let index: Value = serde_json::from_slice(&fs::read(layout.join("index.json")).unwrap()).unwrap();
        let manifest = index["manifests"][0]["digest"].as_str().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let image = format!("{}/host:v1", listener.local_addr().unwrap());
        let mock = Self { image, slow_requests: Arc::default(), gate: Arc::new(Semaphore::new(0)) };
        let shared =
            (layout.to_owned(), slow.to_owned(), manifest, mock.slow_requests.clone(), mock.gate.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (layout, slow, manifest, requests, gate) = shared.clone();
                tokio::spawn(async move {
                    let (mut stream, mut head) = (BufReader::new(stream), String::new());
                    while stream.read_line(&mut head).await.unwrap() > 2 {}
                    let name = head.split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
                    if name == slow {
                        requests.fetch_add(1, Ordering::SeqCst);
                        drop(gate.acquire().await);
                    }
                    let body = fs::read(blob(&layout, if name == "v1" { &manifest } else { name }))
                        .unwrap_or_default();
                    let head = format!(
                        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                        body.len()
                    );
                    drop(stream.write_all(&[head.as_bytes(), &body].concat()).await);
                });
            }
        });
        mock
    }
}

async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), waiting).await.unwrap();
}

#[test]
fn a_release_payload_is_known_by_its_name_even_in_a_mirror() {
    let payloads = [
        "quay.example/openshift-release-dev/ocp-release:4.16.0-x86_64",
        "mirror.example:5000/lab/openshift/release-images:4.16.0",
        "mirror.example/ocp4/openshift4:4.16.0",
        "quay.example/openshift/okd:4.15",
        "quay.example/okd/scos-release:4.17",
        "ci.example/ocp/release:4.18",
    ];
    for image in payloads {
        let error = refuse_by_name(image).unwrap_err();
        let text = error.to_string();
        assert!(
            error.is_lasting() && text.contains("release payload") && text.contains("docs/host-image.md"),
            "{text}"
        );
    }
    for image in ["mirror.example/okd/drover-host:v1", "mirror.example/drover/release:v1", "oci:okd"] {
        refuse_by_name(image).unwrap();
    }
    let error = refuse_by_name("https://me:hunter2@mirror.example/host:v1").unwrap_err();
    assert!(error.is_lasting() && !error.to_string().contains("hunter2"), "{error}");
}

#[tokio::test]
async fn what_is_not_a_sound_host_image_is_refused_for_good() {
    let layout = tempfile::tempdir().unwrap();
    let (library, image) =
        (Library::new(layout.path().join("library")), format!("oci:{}", layout.path().display()));
    let labelled = json!({"config": {"Labels": {"io.openshift.release": "4.16.0"}}});
    let container = "application/vnd.oci.image.config.v1+json";
    let cases = [
        (container, "", labelled, "release payload"),
        (container, "", json!({}), "is not a host image"),
        (RELEASE_TYPE, "", json!({"version": 2}), "needs a newer drover"),
        (RELEASE_TYPE, "", json!({"version": 1}), "missing field"),
        (RELEASE_TYPE, "/kubernetesVersion", json!("v1\n"), "kubernetesVersion is not"),
        (RELEASE_TYPE, "/iso/digest", json!("../../file"), "iso.digest is not"),
        (RELEASE_TYPE, "/iso/configArea/offset", json!(u64::MAX), "iso.configArea ends outside"),
        (RELEASE_TYPE, "/disk/configArea/offset", json!(4096), "the disk's first MiB"),
        (RELEASE_TYPE, "/disk/configArea/bytes", json!(0), "disk.configArea is empty"),
        (RELEASE_TYPE, "/disk/storedBytes", json!(1), "not the size of its layer"),
        (RELEASE_TYPE, "/disk/bytes", json!(u64::MAX), "less than disk.bytes; disk.bytes is 0, or over"),
    ];
    for (config_type, pointer, value, expected) in cases {
        sample::write_with(layout.path(), config_type, |config| {
            *config.pointer_mut(pointer).unwrap() = value
        })
        .unwrap();
        let error = library.clone().with_local_images().inspect(&image, access()).await.unwrap_err();
        assert!(error.is_lasting() && error.to_string().contains(expected), "{error}");
    }
    sample::write(layout.path()).unwrap();
    let inspected = library.clone().with_local_images().inspect(&image, access()).await.unwrap();
    assert!(matches!(library.inspect(&image, access()).await, Err(Error::Local)));
    assert!(matches!(library.fetch(&inspected, access()).await, Err(Error::Local)));
}

#[tokio::test]
async fn a_damaged_layer_leaves_nothing_behind_and_can_be_fetched_again() {
    let (layout, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let release = sample::write(layout.path()).unwrap();
    let library = Library::new(store.path().to_owned()).with_local_images();
    let image = library.inspect(&format!("oci:{}", layout.path().display()), access()).await.unwrap();
    let iso = sample::iso();
    for damaged in [[b"X", &iso[1..]].concat(), iso[1..].to_vec(), [&iso[..], b"X"].concat()] {
        fs::write(blob(layout.path(), &release.iso.digest), damaged).unwrap();
        assert!(!library.fetch(&image, access()).await.unwrap_err().is_lasting());
        assert_eq!((library.file(&release.iso), count(store.path())), (None, 1));
    }
    sample::write(layout.path()).unwrap();
    library.fetch(&image, access()).await.unwrap();
    let disk = fs::File::open(library.file(&release.disk).unwrap()).unwrap();
    assert!(zstd::decode_all(disk).unwrap() == sample::disk());

    drop(layout);
    library.fetch(&image, access()).await.unwrap();
    let (partial, foreign) =
        (library.file(&release.iso).unwrap().with_extension("a1"), store.path().join("notes"));
    [&partial, &foreign].into_iter().for_each(|file| fs::write(file, "").unwrap());
    library.keep_only(&BTreeSet::from([release.iso.digest.clone()]));
    assert!(library.file(&release.iso).is_some() && foreign.exists());
    assert_eq!(count(store.path()), 2);
}

#[tokio::test]
async fn callers_share_one_download_which_outlives_them_and_a_clean_up() {
    let (layout, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let release = sample::write(layout.path()).unwrap();
    let registry = MockRegistry::start(layout.path(), &release.iso.digest).await;
    let library = Library::new(store.path().join("media"));
    let image = library.inspect(&registry.image, access()).await.unwrap();
    assert!(image.pinned.contains("/host@sha256:") && image.release == release, "{image:?}");
    for _ in 0..3 {
        tokio::select! {
            biased;
            outcome = library.fetch(&image, access()) => panic!("{outcome:?}"),
            () = until(|| registry.slow_requests.load(Ordering::SeqCst) > 0) => {}
        }
    }
    library.keep_only(&BTreeSet::new());
    registry.gate.close();
    until(|| library.file(&release.iso).is_some()).await;
    library.fetch(&image, access()).await.unwrap();
    assert!(fs::read(library.file(&release.iso).unwrap()).unwrap() == sample::iso());
    assert_eq!(registry.slow_requests.load(Ordering::SeqCst), 1);
}
