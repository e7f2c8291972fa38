//! Where source files come from, and what is said of a bad one.

use std::sync::atomic::Ordering;

use drover_manifest::Diagnostic;

use crate::repository::{Repository, THING};

fn with_reference() -> Repository {
    let mut repository = Repository::with(&[("Own.yaml", THING)]);
    repository.write("image/Own.yaml", &THING.replace("one", "hidden"));
    repository.write("image/network/Shipped.yaml", &THING.replace("one", "shipped"));
    repository.folder = Ok(Some(repository.path("image")));
    repository
}

#[test]
fn the_repositorys_own_file_wins_and_the_folder_is_asked_for_only_when_needed() {
    let repository = with_reference();
    assert_eq!(
        repository.generate(&["sourceFiles: [{fileName: /Own.yaml}]"]).quietly()[0]["metadata"]["name"],
        "one"
    );
    assert_eq!(repository.times_asked.load(Ordering::Relaxed), 0);
    let objects = repository
        .generate(&["sourceFiles: [{fileName: network/Shipped.yaml}, {fileName: Own.yaml}]"])
        .quietly();
    assert_eq!([0, 1].map(|index| &objects[index]["metadata"]["name"]), ["shipped", "one"]);
}

#[test]
fn a_missing_file_suggests_the_nearest_name_in_any_directory() {
    with_reference().generate(&["sourceFiles:", "- fileName: Shiped.yml", "- fileName: Unheard.yaml"]).saying(&[
        "Error t.yaml:6:15: `Shiped.yml` is in neither git/source-crs nor image (did you mean `network/Shipped.yaml`?",
        "Error t.yaml:7:15: `Unheard.yaml` is in neither git/source-crs nor image (add it to git/source-crs,",
    ]);
}

#[test]
fn a_folder_that_is_unnamed_or_cannot_be_had_is_an_error() {
    let mut repository = Repository::with(&[]);
    repository.generate(&["sourceFiles: [{fileName: a.yaml}]"]).saying(&[
        "Error t.yaml:5:28: `a.yaml` is not in git/source-crs, and no source-crs folder has been named (give --source-crs",
    ]);
    repository.folder = Err(Diagnostic::error("the pull failed"));
    repository
        .generate(&["sourceFiles: [{fileName: a.yaml}, {fileName: b.yaml}]"])
        .saying(&["Error the pull failed"]);
}

#[test]
fn a_file_may_be_anywhere_in_the_repository_but_not_outside_it() {
    let repository = Repository::with(&[]);
    repository.write("git/beside.yaml", THING);
    repository.write("outside.yaml", THING);
    assert_eq!(
        repository.generate(&["sourceFiles: [{fileName: ../beside.yaml}]"]).quietly()[0]["kind"],
        "Thing"
    );
    repository
        .generate(&["sourceFiles: [{fileName: ../../outside.yaml}]"])
        .saying(&["Error t.yaml:5:28: git/source-crs/../../outside.yaml is outside the repository"]);
}

#[test]
fn an_unusable_source_file_is_refused() {
    for (source, entry, message) in [
        ("a: [", "", "Error git/source-crs/a.yaml:1:"),
        ("a: 1\na: 2", "", "Error git/source-crs/a.yaml:2:1: `a` is set twice"),
        ("- a", "", "Error t.yaml:5:28: git/source-crs/a.yaml has a document that is not a mapping"),
        ("kind: Thing", "metadata: {name: a}", "Error t.yaml:5:28: git/source-crs/a.yaml has no `metadata`"),
        ("kind: Thing", "", "Error t.yaml:5:28: a.yaml has an object without a `kind` or a `metadata.name`"),
        ("# nothing", "", "Error t.yaml:5:28: a.yaml has no objects"),
    ] {
        let spec = format!("sourceFiles: [{{fileName: a.yaml, {entry}}}]");
        Repository::with(&[("a.yaml", source)]).generate(&[&spec]).saying(&[message]);
    }
}

#[test]
fn an_empty_file_is_a_warning_unless_it_starts_a_policy_that_has_more() {
    let repository = Repository::with(&[("a.yaml", THING), ("e.yaml", "")]);
    let [full, empty] = ["a", "e"].map(|name| format!("- {{fileName: {name}.yaml, policyName: p}}"));
    repository
        .generate(&["sourceFiles:", &full, &empty])
        .saying(&["Warning t.yaml:7:16: e.yaml has no objects"]);
    repository
        .generate(&["sourceFiles:", &empty, &full])
        .saying(&["Warning t.yaml:6:16", "Error t.yaml:7:36: this policy starts with e.yaml"]);
    repository.generate(&["mcp: a"]).saying(&["Warning t.yaml:4:1: there are no `sourceFiles`"]);
}
