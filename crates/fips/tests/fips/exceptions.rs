//! Exceptions, and how they show in a report.

use drover_fips::{Exceptions, Kind, Report, Target};
use serde_json::json;

use crate::build::Entry::{Executable, Link, Plain};
use crate::build::{directory, image, outcome, scan};
use crate::synthetic::{Elf, good_program};

fn scanned(text: &str) -> Target {
    let files = vec![
        Executable("usr/bin/a tool", Elf::default().statically().bytes()),
        Executable("app", good_program()),
        Plain("usr/lib/system-release", b"Some Linux release 9.4\n".to_vec()),
        Link("etc/redhat-release", "../usr/lib/system-release"),
    ];
    let mut exceptions = Exceptions::default();
    exceptions.add(text).unwrap();
    image(&[files], json!({"Labels": {"com.redhat.component": "ours"}})).scan(
        "image",
        Kind::Image,
        &exceptions,
    )
}

#[test]
fn an_exception_covers_only_its_rule_its_files_and_its_component() {
    let (excused, failed) = ("Pass NotDynLinked", "Fail NotDynLinked");
    for (table, error, place, expected) in [
        ("ignore", "ErrNotDynLinked", "files = ['/usr/bin/a tool']", excused),
        ("ignore", "ErrNotDynLinked", "dirs = ['/usr/']", excused),
        ("payload.ours.ignore", "ErrNotDynLinked", "dirs = ['/usr']", excused),
        ("rpm.tools.ignore", "ErrNotDynLinked", "dirs = ['/usr']", excused),
        ("payload.theirs.ignore", "ErrNotDynLinked", "dirs = ['/usr']", failed),
        ("ignore", "ErrGoNotGoExperiment", "dirs = ['/usr']", failed),
        ("ignore", "ErrNotDynLinked", "dirs = ['/us', '']", failed),
        ("ignore", "ErrNotDynLinked", "files = ['/usr/bin']", failed),
    ] {
        let text = format!("[[{table}]]\nerror = '{error}'\n{place}");
        assert_eq!(outcome(&scanned(&text)), expected, "{text}");
    }
    assert_eq!(outcome(&scanned("filter_files = ['/usr/bin/a tool']")), "Pass");
    assert_eq!(outcome(&scanned("filter_dirs = ['/']")), "CannotTell NothingScanned");
}

#[test]
fn the_distribution_is_checked_only_against_a_list_that_is_given() {
    let accepting =
        |name| outcome(&scanned(&format!("filter_dirs = ['/usr']\ncertified_distributions = ['{name}']")));
    assert_eq!(accepting("Some Linux release 9"), "Pass");
    assert_eq!(accepting("Some Linux release 8"), "Fail OSNotCertified");
}

#[test]
fn glibcs_static_ldconfig_needs_no_exception() {
    let root = directory(&[Executable("usr/sbin/ldconfig", Elf::default().statically().bytes())]);
    assert_eq!(outcome(&scan(&root)), "Pass NotDynLinked");
}

#[test]
fn a_misspelled_rule_or_key_is_refused_with_its_place() {
    for (text, part, message) in [
        ("[[ignore]]\nerror = 'ErrNotDynLink'", "'ErrNotDynLink'", "did you mean `ErrNotDynLinked`?"),
        ("filter_file = []", "filter_file", "unknown field `filter_file`"),
    ] {
        let error = Exceptions::default().add(text).unwrap_err();
        assert!(error.message.contains(message), "{error}");
        assert_eq!(&text[error.place], part);
    }
}

#[test]
fn sarif_gives_each_finding_its_rule_and_place_and_marks_an_excepted_one() {
    let targets = vec![
        scanned(""),
        scanned("[[ignore]]\nerror = 'ErrNotDynLinked'\ndirs = ['/']"),
        Target::unread("x", "y"),
    ];
    let log = Report::new(targets).to_sarif();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let brief = |result: &serde_json::Value| {
        let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
        json!([result["ruleId"], result["level"], uri, result["suppressions"].is_array()])
    };
    assert_eq!(
        results.iter().map(brief).collect::<Vec<_>>(),
        [
            json!(["ErrNotDynLinked", "error", "usr/bin/a%20tool", false]),
            json!(["ErrNotDynLinked", "error", "usr/bin/a%20tool", true]),
            json!(["ErrUnreadable", "error", "x", false]),
        ]
    );
}
