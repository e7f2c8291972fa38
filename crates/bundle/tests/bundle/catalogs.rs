//! Reading file-based catalogs, and choosing from them.

use std::fs;

use drover_bundle::{Catalog, Installed, Offer, Query, Resolved, resolve};
use serde_json::{Value, json};

use crate::assert_has;

fn read(files: &[(&str, &str)]) -> Result<Catalog, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Catalog::read(directory.path()).map_err(|error| error.to_string())
}

/// Each bundle of the package `app` is called by its version.
fn bundle(version: &str) -> Value {
    let property = json!({"type": "olm.package", "value": {"version": version}});
    json!({"schema": "olm.bundle", "package": "app", "name": version, "image": "image", "properties": [property]})
}

fn catalog(versions: &str, others: &[Value]) -> Catalog {
    let documents = versions.split_whitespace().map(bundle).chain(others.iter().cloned());
    read(&[("catalog.json", &documents.map(|document| document.to_string()).collect::<String>())]).unwrap()
}

fn deprecations(subjects: &[(&str, &str)]) -> Value {
    let entry = |(kind, name): &(&str, &str)| json!({"reference": {"schema": format!("olm.{kind}"), "name": name}, "message": kind});
    json!({"schema": "olm.deprecations", "package": "app", "entries": Vec::from_iter(subjects.iter().map(entry))})
}

fn choose(catalog: &Catalog, channels: &str, version: &str, installed: &str) -> Result<Resolved, String> {
    let channels = Vec::from_iter(channels.split_whitespace().map(str::to_owned));
    let installed = Some(Installed { name: installed.into(), version: installed.into() })
        .filter(|_| !installed.is_empty());
    let query = Query {
        package: "app",
        channels: &channels,
        version,
        installed: installed.as_ref(),
        is_self_certified: false,
    };
    resolve(&query, &[Offer { name: "only", priority: 0, catalog }]).map_err(|error| error.to_string())
}

#[test]
fn channels_ranges_and_edges_each_narrow_the_choice() {
    let channel = |name: &str, entries: Value| json!({"schema": "olm.channel", "package": "app", "name": name, "entries": entries});
    let stable = json!([
        {"name": "1.0.0"},
        {"name": "1.1.0", "replaces": "1.0.0"},
        {"name": "1.2.0", "replaces": "1.1.0", "skips": ["0.9.0"]},
        {"name": "2.0.0", "replaces": "1.2.0", "skipRange": "<2"},
    ]);
    let fast = json!([{"name": "3.0.0-rc.1", "skipRange": ">=1.1.0 <3.0.0"}]);
    let catalog =
        catalog("1.0.0 1.1.0 1.2.0 2.0.0 3.0.0-rc.1", &[channel("stable", stable), channel("fast", fast)]);
    for (channels, range, installed, expected) in [
        ("", "", "", Ok("3.0.0-rc.1")),
        ("", ">=1", "", Ok("2.0.0")),
        ("stable", "", "", Ok("2.0.0")),
        ("", "~1.1", "", Ok("1.1.0")),
        ("", "", "1.0.0", Ok("1.1.0")),
        ("", "", "1.1.0", Ok("3.0.0-rc.1")),
        ("", "", "1.5.0-20240101", Ok("3.0.0-rc.1")),
        ("stable", "", "1.1.0", Ok("1.2.0")),
        ("stable", "", "0.9.0", Ok("1.2.0")),
        ("stable", "", "2.0.0", Ok("2.0.0")),
        ("", "1.1.0", "1.1.0", Ok("1.1.0")),
        ("", "2.0.0", "1.0.0", Err("no upgrade leads from the installed 1.0.0 to 2.0.0")),
        ("", "1.0.0", "1.1.0", Err("SelfCertified")),
        ("stable", "4.x", "", Err("the versions are 2.0.0, 1.2.0, 1.1.0, 1.0.0")),
        ("stabel", "", "", Err("in channels [stabel]: the channels are fast, stable")),
        ("", "newest", "", Err("`newest` is not a version or a range")),
    ] {
        let outcome = choose(&catalog, channels, range, installed);
        match expected {
            Ok(version) => assert_eq!(outcome.unwrap().version, version, "{channels} {range} {installed}"),
            Err(fault) => assert_has(&outcome.unwrap_err(), fault),
        }
    }
    let (installed, offers) = (
        Installed { name: "2.0.0".into(), version: "2.0.0".into() },
        [Offer { name: "a", priority: 0, catalog: &catalog }],
    );
    let query = Query {
        package: "app",
        version: "1.0.0",
        installed: Some(&installed),
        is_self_certified: true,
        channels: &[],
    };
    assert_eq!(resolve(&query, &offers).unwrap().version, "1.0.0");
    assert_has(
        &resolve(&Query { package: "ap", ..query }, &offers).unwrap_err().to_string(),
        "did you mean `app`?",
    );
}

#[test]
fn build_metadata_orders_releases_and_pins_one() {
    let catalog = catalog("1.2.0 1.2.0+1 1.2.0+10 1.2.0+2", &[]);
    for (range, expected) in [
        ("", "1.2.0+10"),
        ("1.2.0", "1.2.0+10"),
        ("<=1.2.0", "1.2.0+10"),
        ("1.2.0+1", "1.2.0+1"),
        ("= v1.2.0+2", "1.2.0+2"),
    ] {
        assert_eq!(choose(&catalog, "", range, "").unwrap().version, expected);
    }
    assert_eq!(choose(&catalog, "", "", "1.2.0+1").unwrap().version, "1.2.0+1");
    assert!(choose(&catalog, "", "1.2.0+3", "").is_err());
}

#[test]
fn a_deprecated_bundle_is_a_last_resort_and_comes_with_its_notices() {
    let channel =
        json!({"schema": "olm.channel", "package": "app", "name": "old", "entries": [{"name": "2.0.0"}]});
    let catalog = catalog(
        "1.0.0 2.0.0",
        &[channel, deprecations(&[("package", ""), ("channel", "old"), ("bundle", "2.0.0")])],
    );
    let chosen = choose(&catalog, "", "", "").unwrap();
    assert_eq!((&*chosen.version, chosen.deprecations.bundle), ("1.0.0", None));
    let notices = choose(&catalog, "old", "", "").unwrap().deprecations;
    assert_eq!(
        [notices.package.unwrap(), notices.channels.concat(), notices.bundle.unwrap()],
        ["package", "channel", "bundle"]
    );
}

#[test]
fn the_highest_priority_wins_over_a_newer_version_and_a_tie_is_refused() {
    let (old, new, deprecated) = (
        catalog("1.0.0", &[]),
        catalog("2.0.0", &[]),
        catalog("3.0.0", &[deprecations(&[("bundle", "3.0.0")])]),
    );
    let choose = |priority| {
        let offers = [("old", priority, &old), ("new", 0, &new), ("deprecated", 9, &deprecated)];
        let offers = offers.map(|(name, priority, catalog)| Offer { name, priority, catalog });
        resolve(&Query { package: "app", ..Query::default() }, &offers).map(|chosen| chosen.catalog)
    };
    assert_eq!([choose(1).unwrap(), choose(-1).unwrap()], ["old", "new"]);
    assert_has(&choose(0).unwrap_err().to_string(), "multiple catalogs with the same priority: new, old");
}

#[test]
fn a_bundle_that_depends_on_another_is_refused_and_not_passed_over() {
    let mut needy = bundle("2.0.0");
    needy["properties"].as_array_mut().unwrap().push(json!({"type": "olm.package.required", "value": "any"}));
    assert_has(
        &choose(&catalog("1.0.0", &[needy]), "", "", "").unwrap_err(),
        "by the property olm.package.required",
    );
}

#[test]
fn yaml_and_json_are_read_at_any_depth_less_what_is_ignored() {
    let yaml = format!(
        "# Generated.\r\n---\r\nschema: olm.package\r\nname: other\r\n--- {}\n---\nschema: own\nentries: 1",
        bundle("1.0.0")
    );
    let catalog = read(&[
        ("a/b/index", &yaml),
        ("c.json", &format!("\u{feff}\n{:#}\n{}", bundle("2.0.0"), bundle("3.0.0"))),
        ("empty.yaml", ""),
        (".indexignore", "# Prose.\n*.md\nobjects/\n"),
        ("a/README.md", "Not: a: catalog"),
        ("a/objects/csv.json", "{}"),
        ("d/.indexignore", "**/*\n!*.md"),
        ("d/OWNERS", "- someone"),
        ("d/kept.md", &bundle("4.0.0").to_string()),
    ]);
    assert_eq!(catalog.map(|catalog| (catalog.packages(), catalog.bundles())), Ok((2, 4)));
}

#[test]
fn a_faulty_catalog_is_refused_with_the_place() {
    let good = bundle("1.0.0").to_string();
    for (text, fault) in [
        (format!("{good}\n{{\"schema\": "), "f: EOF while parsing a value at line 2"),
        (format!("{good} {}", bundle("1.0")), "f, document 2: olm.bundle 1.0: `1.0` is not a version"),
        (format!("{good} {good}"), "f: the package app has the bundle 1.0.0 twice"),
        ("schema: a\n---\nschema: b\n---\nschema: c\nd: e: f\n".into(), "f:6:"),
        ("schema: a\n---\nname: b\n".into(), "f:2:1: `schema` is missing"),
        ("{schema: olm.channel".into(), "f: key must be a string at line 1"),
        ("schema: olm.channel\nentries: {}".into(), "`entries` must be a list"),
        ("{\"a\":".repeat(1000), "recursion limit"),
    ] {
        assert_has(&read(&[("f", &text)]).unwrap_err(), fault);
    }
    assert_has(&read(&[]).unwrap_err(), "missing or empty");
}

#[test]
fn the_limit_on_values_is_for_each_document_and_not_for_an_ignored_file() {
    let document = |count| format!("{{\"schema\":\"own\",\"a\":[{}0]}}", "0,".repeat(count));
    assert!(read(&[("f", &document(300_000).repeat(2))]).is_ok());
    for text in [document(500_000), "- 0\n".repeat(250_001)] {
        assert_has(
            &read(&[("f", &text)]).unwrap_err(),
            "f: a document is over the limit of 500000 lines and",
        );
        assert!(read(&[("f", &text), (".indexignore", "f")]).is_ok());
    }
}

#[test]
fn too_many_rules_are_refused_and_not_cut_short() {
    let half = "#".repeat(512 << 10);
    assert!(read(&[(".indexignore", &half), ("a/.indexignore", &half)]).is_ok());
    let fault = read(&[(".indexignore", &half), ("a/.indexignore", &format!("{half}#"))]).unwrap_err();
    assert_has(&fault, "a/.indexignore: the catalog's .indexignore files are over the limit of 1 MiB");
}

#[test]
fn a_message_has_only_the_start_of_a_vast_name() {
    let fault = read(&[("f", &bundle(&"v".repeat(100_000)).to_string())]).unwrap_err();
    assert_has(&fault, "v...` is not a version");
    assert!(fault.len() < 1000);
}
