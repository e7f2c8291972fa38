//! What a revision means.

use drover_repository::Access;
use serde_json::json;

use crate::server::Served;
use crate::support::{World, assert_fails, manifest};

#[test]
fn every_form_of_revision_resolves_to_its_commit_and_renders_it() {
    let world = World::new();
    let origin = world.origin("fleet", &[]);
    let commit = |name| (origin.commit(&[("a.yaml", &manifest(name))]), name);
    let one = commit("one");
    origin.git("tag v1.0.0");
    origin.git("tag app/v3.0.0");
    origin.git("tag both");
    let two = commit("two");
    origin.git("tag --annotate --message=m v1.10.0");
    origin.git("branch both");
    let three = commit("three");
    origin.git("tag v2.0.0-rc.1");
    origin.git("checkout --detach");
    let proposed = commit("proposed");
    origin.git("update-ref refs/pull/1/head HEAD");
    origin.git("checkout main");

    let served = Served::start(world.path(), None);
    for url in [served.url("fleet"), format!("file://{}", origin.0.display())] {
        for (revision, (id, name)) in [
            ("", &three),
            ("HEAD", &three),
            ("main", &three),
            ("v1.0.0", &one),
            ("v1.10.0", &two),
            ("both", &two),
            ("refs/tags/both", &one),
            ("1.*", &two),
            (">=1.0.0", &two),
            ("<1.2", &one),
            (&one.0[..7], &one),
            (&two.0.to_uppercase(), &two),
            ("refs/pull/1/head", &proposed),
        ] {
            let source = json!({"repoURL": url, "targetRevision": revision});
            assert_eq!(&world.resolve(&source, &Access::default()).unwrap(), id, "{revision}");
            assert_eq!(&world.names(source), name, "{revision}");
        }
    }
    assert_eq!(world.names(origin.source(json!({"targetRevision": "3.x", "tagPrefix": "app/"}))), "one");
    assert_eq!(world.names(origin.source(json!({"targetRevision": &proposed.0[..8]}))), "proposed");
}

#[test]
fn a_revision_that_is_not_there_is_an_error_and_never_an_option() {
    let world = World::new();
    let origin = world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    for revision in ["mian", "9.x", "abcdef0", &"a".repeat(40), "--all", "main~1", "main:a.yaml"] {
        let words = format!("no branch, tag or commit that matches `{revision}`");
        assert_fails(world.render(origin.source(json!({"targetRevision": revision}))), &words);
    }
    assert_fails(world.render(json!({"repoURL": world.path().join("absent")})), "cannot read");
}

#[test]
fn a_full_commit_id_and_an_exact_chart_version_resolve_with_no_server() {
    let (world, id) = (World::new(), "a".repeat(40));
    let url = Served::start(world.path(), None).url("gone");
    let resolve = |source| world.resolve(&source, &Access::default()).unwrap();
    assert_eq!(resolve(json!({"repoURL": url, "targetRevision": id})), id);
    assert_eq!(resolve(json!({"repoURL": url, "chart": "shop", "targetRevision": "1.2.3"})), "1.2.3");
}

#[test]
fn a_force_push_is_followed() {
    let world = World::new();
    let origin = world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    origin.commit(&[("b.yaml", &manifest("b"))]);
    origin.git("branch topic");
    assert_eq!(world.names(origin.source(json!({}))), "a b");
    origin.git("reset --hard HEAD~1");
    origin.git("branch --move topic topic/renamed");
    origin.commit(&[("c.yaml", &manifest("c"))]);
    assert_eq!(world.names(origin.source(json!({}))), "a c");
}
