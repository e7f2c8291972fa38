//! Layouts and archives, and the cache.

use std::fs;

use drover_image::{Digest, Fault, cached_directory};
use serde_json::json;

use crate::build::{Content, Home, files, gzip, tar};

fn archive(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

/// What `docker save` writes for an image whose configuration promises the layer `promised`.
fn saved(promised: &[u8], layer: Vec<u8>) -> Vec<u8> {
    let manifest =
        json!([{"Config": "c.json", "Layers": ["1/layer.tar"], "RepoTags": ["registry.example/app:v1"]}]);
    let configuration = json!({"rootfs": {"diff_ids": [Digest::of(promised).to_string()]}});
    archive(&[
        ("1/layer.tar".to_owned(), layer),
        ("c.json".to_owned(), configuration.to_string().into()),
        ("manifest.json".to_owned(), manifest.to_string().into()),
    ])
}

#[test]
fn a_layout_of_several_images_needs_a_tag() {
    let (home, mut content) = (Home::new(), Content::versioned("1"));
    content.publish("registry.example/app:v2", "2");
    let layout = home.layout(&content);
    assert_eq!(home.extract(&format!("{layout}:v1")), ["version=1"]);
    assert_eq!(home.extract(&format!("{layout}:v2")), ["version=2"]);
    assert!(home.refusal(&layout).ends_with("add `:TAG` (its tags: registry.example/app:v2, v1)"));
    assert!(home.refusal(&format!("{layout}:2")).contains("it has no tag `2`"));
}

#[test]
fn an_oci_archive_is_read_whether_or_not_it_is_compressed() {
    let bytes = archive(&Content::versioned("1").layout());
    for bytes in [gzip(&bytes), bytes] {
        let home = Home::new();
        assert_eq!(home.extract(&format!("oci-archive:{}", home.write("image", bytes))), ["version=1"]);
    }
}

#[test]
fn a_docker_archives_layers_are_checked_against_its_configuration() {
    let layer = tar(&["app/a=1"]);
    let read = |stored| {
        let home = Home::new();
        let file = home.write("image", saved(&layer, stored));
        home.directory(&format!("docker-archive:{file}:app:v1")).map(|directory| files(&directory))
    };
    assert_eq!(read(layer.clone()).unwrap(), ["a=1"]);
    assert_eq!(read(gzip(&layer)).unwrap(), ["a=1"]);
    assert!(
        matches!(read(tar(&["app/a=2"])).unwrap_err().fault, Fault::Mismatch(digest) if digest == Digest::of(&layer))
    );
}

#[test]
fn an_archive_of_the_other_format_is_explained() {
    let home = Home::new();
    let file = home.write("image", saved(b"", Vec::new()));
    assert!(
        home.refusal(&format!("oci-archive:{file}")).contains("the archive has no index.json; check whether")
    );
}

#[test]
fn a_digest_cannot_name_a_path() {
    let (home, mut content) = (Home::new(), Content::default());
    content.tags.insert("v1".to_owned(), "sha256:../../index.json".to_owned());
    assert!(home.refusal(&home.layout(&content)).contains("index.json is not valid, at line 1"));
}

#[test]
fn damaged_content_is_refused_and_leaves_nothing_in_the_cache() {
    for damaged in Content::versioned("1").blobs.keys() {
        let (home, mut content) = (Home::new(), Content::versioned("1"));
        content.blobs.get_mut(damaged).unwrap()[20] ^= 1;
        assert!(
            home.refusal(&home.layout(&content))
                .contains(&format!("the content of {damaged} does not match"))
        );
        assert_eq!(home.extract(&home.layout(&Content::versioned("1"))), ["version=1"]);
    }
}

#[test]
fn what_a_killed_extraction_left_is_cleared() {
    let home = Home::new();
    let layout = home.layout(&Content::versioned("1"));
    let directory = home.directory(&layout).unwrap();
    let partial = directory.with_extension("partial");
    fs::create_dir(&partial).unwrap();
    fs::write(directory.join("stray"), "").unwrap();
    fs::rename(&directory, partial.join("result")).unwrap();
    assert_eq!(home.extract(&layout), ["version=1"]);
    assert!(!partial.exists());
}

#[tokio::test]
async fn a_task_gets_the_same_directory() {
    let home = Home::new();
    let layout = home.layout(&Content::versioned("1"));
    let directory = cached_directory(&layout.parse().unwrap(), "app/", &home.path("cache")).await.unwrap();
    assert_eq!(files(&directory), ["version=1"]);
    assert_eq!(directory, home.directory(&layout).unwrap());
}
