//! A checkout is always the whole of its commit, and nothing else.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;

use crate::support::{World, assert_fails, manifest, write};

#[test]
fn a_commit_rewrites_only_the_files_that_it_changes() {
    let world = World::new();
    let origin = world.origin("fleet", &[("a.yaml", &manifest("a")), ("b.yaml", &manifest("b"))]);
    assert_eq!(world.names(origin.source(json!({}))), "a b");
    // While it is open, a new file cannot get its number.
    let kept = fs::File::open(world.cached("tree-0/files/a.yaml")).unwrap();
    origin.commit(&[("b.yaml", &manifest("c"))]);
    assert_eq!(world.names(origin.source(json!({}))), "a c");
    assert_eq!(kept.metadata().unwrap().ino(), world.cached("tree-0/files/a.yaml").metadata().unwrap().ino());
}

#[test]
fn applications_at_different_revisions_never_see_each_others_files() {
    let world = World::new();
    let origin = world.origin("fleet", &[]);
    let commit = |n| {
        origin.commit(&[("a.yaml", &manifest(&format!("a{n}"))), ("b.yaml", &manifest(&format!("b{n}")))])
    };
    let sources: Vec<_> = (0..4).map(|n| origin.source(json!({"targetRevision": commit(n)}))).collect();
    std::thread::scope(|scope| {
        for (n, source) in sources.iter().enumerate() {
            let world = &world;
            scope.spawn(move || {
                (0..5).for_each(|_| assert_eq!(world.names(source.clone()), format!("a{n} b{n}")))
            });
        }
    });
}

#[test]
fn whatever_a_killed_process_leaves_the_next_render_is_whole() {
    let world = World::new();
    let origin = world.origin("fleet", &[("a.yaml", &manifest("a")), ("b.yaml", &manifest("b"))]);
    assert_eq!(world.names(origin.source(json!({}))), "a b");
    let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).unwrap();
    let object = |name: &str| {
        let id = origin.git(&format!("rev-parse {name}"));
        format!("mirror/objects/{}/{}", &id[..2], &id[2..])
    };
    let stray = manifest("stray");
    let harms: [(&[&str], &[_]); 9] = [
        (&[&object("HEAD:a.yaml"), "tree-0"], &[]),
        (&[&object("HEAD^{tree}")], &[]),
        (&["tree-0/files/a.yaml"], &[("tree-0/files/b.yaml", ""), ("tree-0/files/stray.yaml", &stray)]),
        (&["tree-0/files/a.yaml"], &[("tree-0/index.lock", "")]),
        (&["tree-0/index"], &[("tree-0/files/stray.yaml", &stray)]),
        (&["tree-0/files"], &[]),
        (&[], &[("tree-0/index", "half")]),
        (&["mirror/HEAD"], &[]),
        (&["mirror"], &[]),
    ];
    for (removed, written) in harms {
        removed.iter().for_each(|path| remove(&world.cached(path)));
        written.iter().for_each(|(path, text)| write(&world.cached(path), text));
        assert_eq!(world.names(origin.source(json!({}))), "a b", "{removed:?} {written:?}");
    }
    write(&world.cached("mirror/refs/heads/main.lock"), "");
    origin.commit(&[("c.yaml", &manifest("c"))]);
    assert_eq!(world.names(origin.source(json!({}))), "a b c");
}

#[test]
fn a_path_that_is_missing_or_leads_out_is_an_error() {
    let world = World::new();
    write(&world.path().join("outside/a.yaml"), &manifest("outside"));
    let outside = format!("-> {}", world.path().join("outside").display());
    let origin = world.origin(
        "fleet",
        &[
            ("out", &outside),
            ("linked/a.yaml", &format!("{outside}/a.yaml")),
            ("based/kustomization.yaml", "resources: [../../../mirror]"),
            ("kustomization.yaml", "configMapGenerator: [{name: a, files: [.git/config]}]"),
        ],
    );
    for (path, words) in [
        ("absent", "the path `absent` does not exist in commit"),
        ("kustomization.yaml", "is not a directory"),
        ("/linked", "must be relative"),
        ("..", "outside the repository"),
        ("out", "out is outside the repository"),
        ("linked", "linked/a.yaml is outside the repository"),
        ("based", "outside the repository"),
        (".git", "does not exist"),
        (".", ".git/config does not exist"),
    ] {
        assert_fails(world.render(origin.source(json!({"path": path}))), words);
    }
}
