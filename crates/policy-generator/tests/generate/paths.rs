//! Where manifests come from, and where they may not.

use std::os::unix::fs::symlink;
use std::sync::atomic::Ordering;

use serde_json::json;

use crate::repository::{CONFIG_MAP, Repository};

fn named(name: &str) -> String {
    CONFIG_MAP.replace("motd", name)
}

#[test]
fn a_directory_gives_its_yaml_files_in_order_or_its_kustomization() {
    let repository = Repository::with(&[
        ("plain/b.yml", &format!("---\n{}\n---\n{}", named("b"), named("c"))),
        ("plain/a.yaml", &named("a")),
        ("plain/empty.yaml", "# nothing"),
        ("plain/skipped.json", &named("skipped")),
        ("plain/deeper/skipped.yaml", &named("skipped")),
        ("base/a.yaml", &named("skipped")),
        ("base/kustomization.yml", ""),
    ]);
    let rendered = repository.policy("manifests: [{path: plain}, {path: base}]");
    assert_eq!(rendered.wrapped("/metadata/name"), json!(["a", "b", "c", "base"]));
}

#[test]
fn manifests_and_schemas_stay_below_the_kustomization() {
    let repository = Repository::with(&[("../above.yaml", CONFIG_MAP)]);
    symlink("../above.yaml", repository.path("link.yaml")).unwrap();
    let rendered = repository.policy(
        "manifests: [{path: ../above.yaml}, {path: link.yaml}, {path: .}, {path: ../..},
          {path: cm.yaml, openapi: {path: ../above.yaml}}]",
    );
    rendered.assert_errors(&[
        "leads out",
        "leads out",
        "own directory",
        "outside the repository",
        "leads out",
    ]);
}

#[test]
fn the_source_crs_folder_is_asked_only_for_what_the_repository_lacks() {
    let mut repository = Repository::with(&[
        ("source-crs/both.yaml", &named("own")),
        ("../reference/both.yaml", &named("reference")),
        ("../reference/ptp/only.yaml", &named("only")),
    ]);
    let (both, only) = ("{path: source-crs/both.yaml}", "{path: ./source-crs/ptp/only.yaml}");
    assert_eq!(repository.policy(&format!("manifests: [{both}]")).wrapped("/metadata/name"), json!(["own"]));
    repository.policy("manifests: [{path: source-crs/../both.yaml}]").assert_errors(&["does not exist"]);
    assert_eq!(repository.services.folder_requests.load(Ordering::SeqCst), 0);
    repository.policy(&format!("manifests: [{only}]")).assert_errors(&["give --source-crs"]);

    repository.services.source_crs = Some(repository.path("../reference"));
    let rendered = repository.policy(&format!("manifests: [{both}, {only}]"));
    assert_eq!(rendered.wrapped("/metadata/name"), json!(["own", "only"]));
    let misspelt = repository.policy("manifests: [{path: source-crs/ptp/onyl.yaml}]");
    misspelt.assert_errors(&["did you mean `only.yaml`?"]);
}
