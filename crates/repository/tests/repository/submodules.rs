//! Submodules are checked out with their repository.

use drover_repository::Access;
use serde_json::json;

use crate::server::Served;
use crate::support::{Origin, World, assert_fails, login, manifest, names, places, secret};

fn link(outer: &Origin, path: &str, url: &str, inner: &Origin) {
    outer.git(&format!("update-index --add --cacheinfo 160000,{},{path}", inner.git("rev-parse HEAD")));
    outer.commit(&[(".gitmodules", &format!("[submodule \"a.b\"]\npath = {path}\nurl = {url}\n"))]);
}

#[test]
fn submodules_follow_their_commits_at_any_depth() {
    let world = World::new();
    let [fleet, crs, deep] =
        ["fleet", "crs", "deep"].map(|name| world.origin(name, &[("a.yaml", &manifest(name))]));
    let served = Served::start(world.path(), None);
    link(&crs, "deep", &served.url("deep"), &deep);
    link(&fleet, "vendor/crs", "../crs", &crs);
    crs.commit(&[("a.yaml", &manifest("later"))]);
    let source = json!({"repoURL": served.url("fleet"), "directory": {"recurse": true}});
    let output = world.render(source.clone()).unwrap();
    assert_eq!(names(&output), "fleet crs deep");
    assert_eq!(places(&output), ["a.yaml:4", "vendor/crs/a.yaml:4", "vendor/crs/deep/a.yaml:4"]);

    link(&fleet, "vendor/crs", "../crs", &crs);
    assert_eq!(world.names(source.clone()), "fleet later deep");
    link(&fleet, "vendor/crs", "../crs\nupdate = none", &crs);
    assert_eq!(world.names(source), "fleet");
    assert_fails(
        world.render(json!({"repoURL": served.url("fleet"), "path": "vendor/crs"})),
        "does not exist",
    );
}

#[test]
fn a_submodule_needs_credentials_of_its_own_even_once_it_is_cached() {
    let world = World::new();
    let [fleet, crs] = ["fleet", "crs"].map(|name| world.origin(name, &[("a.yaml", &manifest(name))]));
    link(&fleet, "crs", "../crs", &crs);
    let served = Served::start(world.path(), Some(("me", "secret")));
    let sources = [json!({"repoURL": served.url("fleet"), "path": "crs"})];
    let both = ["fleet", "crs"]
        .map(|name| secret(&[("url", &served.url(name)), ("username", "me"), ("password", "secret")]));
    assert_eq!(names(&world.render_with(&sources, &Access::new("", &both, &[])).unwrap()), "crs");
    assert_fails(
        world.render_with(&sources, &login(&served.url("fleet"), "secret")),
        "the submodule crs: cannot read",
    );
}

#[test]
fn only_a_local_repository_may_have_a_local_submodule() {
    let world = World::new();
    let [fleet, crs] = ["fleet", "crs"].map(|name| world.origin(name, &[("a.yaml", &manifest(name))]));
    link(&fleet, "crs", crs.0.to_str().unwrap(), &crs);
    assert_eq!(world.names(fleet.source(json!({"path": "crs"}))), "crs");
    let served = Served::start(world.path(), None);
    assert_fails(world.render(json!({"repoURL": served.url("fleet")})), "may not be on this machine");
}
