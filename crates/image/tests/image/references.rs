//! The spellings of an image.

use std::path::Path;

use drover_image::{Digest, InvalidReference, Reference};

#[test]
fn a_registrys_reference_is_shown_in_full() {
    let digest = Digest::of(b"");
    let pinned = format!("Registry.example:5000/a/b_c:V1.0@{digest}");
    for (text, shown) in [
        ("registry.example/team/app:v4.17", "registry.example/team/app:v4.17"),
        ("docker://localhost/app", "localhost/app:latest"),
        ("docker://busybox:1", "docker.io/library/busybox:1"),
        ("[::1]:5000/app:1", "[::1]:5000/app:1"),
        (&pinned, &pinned.replace("Registry", "registry")),
    ] {
        let reference: Reference = text.parse().unwrap();
        assert_eq!(
            (reference.to_string().as_str(), reference.is_remote(), reference.path()),
            (shown, true, None)
        );
    }
}

#[test]
fn a_local_reference_has_a_path_that_can_be_rebased() {
    for (text, path, rebased) in [
        ("oci:images/ztp:v1", "images/ztp", "oci:/repo/images/ztp:v1"),
        ("oci-archive:/ztp.tar", "/ztp.tar", "oci-archive:/ztp.tar"),
        ("docker-archive:ztp.tar:app:v1", "ztp.tar", "docker-archive:/repo/ztp.tar:app:v1"),
    ] {
        let reference: Reference = text.parse().unwrap();
        assert_eq!((reference.is_remote(), reference.path()), (false, Some(Path::new(path))));
        assert_eq!(reference.relative_to(Path::new("/repo")).to_string(), rebased);
    }
}

#[test]
fn a_directory_or_a_malformed_name_is_not_an_image() {
    for (text, fault) in [
        ("source-crs", InvalidReference::Incomplete),
        ("../ztp/source-crs", InvalidReference::Incomplete),
        ("v4.17/source-crs", InvalidReference::Incomplete),
        ("team/app:v1", InvalidReference::Incomplete),
        ("oci:", InvalidReference::Incomplete),
        ("https://registry.example/app:v1", InvalidReference::Registry),
        ("user:password@registry.example/app:v1", InvalidReference::Registry),
        ("registry.example/App:v1", InvalidReference::Repository),
        ("registry.example/a/../b:v1", InvalidReference::Repository),
        ("registry.example/app:v1?x", InvalidReference::Tag),
        ("registry.example/app@sha256:abc", InvalidReference::Digest),
    ] {
        assert_eq!(text.parse::<Reference>(), Err(fault), "{text}");
    }
}
