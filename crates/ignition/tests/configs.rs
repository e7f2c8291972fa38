//! Parsing, validation and merging, through the public functions.
#![cfg(test)]

use drover_ignition::{Config, Merged, merge};
use drover_manifest::FieldPath;
use proptest::prelude::*;
use serde_json::{Value, json};

const GZIPPED_HI: &str = "data:;base64,H4sIAAAAAAAAA8vIBACsKpPYAgAAAA==";

fn parse(version: &str, mut body: Value) -> (Option<Config>, Vec<String>) {
    body["ignition"]["version"] = version.into();
    let mut findings = Vec::new();
    let config = Config::parse(&body, &FieldPath::default(), &mut findings);
    (config, findings.iter().map(ToString::to_string).collect())
}

fn files(files: Value) -> Value {
    json!({"storage": {"files": files}})
}

fn units(units: Value) -> Value {
    json!({"systemd": {"units": units}})
}

fn merged(bodies: &[Value]) -> Merged {
    let configs: Vec<_> = bodies.iter().map(|body| parse("3.4.0", body.clone()).0.unwrap()).collect();
    merge(&["first", "second", "third"].into_iter().zip(&configs).collect::<Vec<_>>())
}

fn messages(merged: &Merged) -> Vec<(usize, &str)> {
    merged.findings.iter().map(|(index, finding)| (*index, finding.message.as_str())).collect()
}

#[test]
fn a_vast_path_or_name_is_cut_in_messages_and_compared_with_nothing() {
    let (path, name) = ("/a".repeat(50_000), "a".repeat(100_000) + ".service");
    let drop_ins = json!([{"name": "b.conf", "contents": ""}, {"name": "b.conf/c.conf", "contents": ""}]);
    for body in [
        files(json!([{"path": "/a"}, {"path": path, "append": [{"source": "b"}]}])),
        units(json!([{"name": name, "dropins": drop_ins}])),
    ] {
        let (config, findings) = parse("3.4.0", body);
        assert!(config.is_none());
        assert!(findings.iter().all(|finding| finding.len() < 5000 && !finding.contains("beneath")));
    }
}

#[test]
fn each_fault_is_refused_with_its_field() {
    let file = |extra: Value| files(json!([{"path": "/a", "contents": extra}]));
    for (body, expected) in [
        (files(json!([{"path": "etc/a"}])), "storage.files[0].path: path `etc/a` is not absolute"),
        (files(json!([{"path": "/etc/../a"}])), "is not in its simplest form"),
        (files(json!([{"mode": 420}])), "storage.files[0]: this item of `files` has no `path`"),
        (files(json!([{"path": "/a"}, {"path": "/a"}])), "storage.files[1].path: duplicate path `/a`"),
        (files(json!([{"path": "/a"}, {"path": "/a/b"}])), "file /a/b is beneath file /a"),
        (
            files(json!([{"path": "/a", "mode": "0644"}])),
            "must be a whole number, but it is text (remove the quotes)",
        ),
        (files(json!([{"path": "/a", "overwrite": true}])), "`overwrite` needs a source"),
        (files(json!([{"path": "/a", "user": {"id": 1, "name": "x"}}])), "both an id and a name"),
        (files(json!([{"path": "/a", "group": {"id": -1}}])), "out of range"),
        (files(json!([null])), "must be a mapping, but it is empty"),
        (
            file(json!({"source": "data:,a b"})),
            "/a: the data URL has a raw ' ' at offset 7 (write it as `%20`",
        ),
        (file(json!({"source": "hello"})), "not a URL that Ignition knows"),
        (file(json!({"source": "data:,a", "compression": "gzip"})), "does not unpack"),
        (file(json!({"source": "data:,a", "compression": "xz"})), "unknown compression `xz`"),
        (file(json!({"source": "data:,a", "verification": {"hash": "md5-00"}})), "`sha256-` or `sha512-`"),
        (
            file(json!({"source": "data:,a", "verification": {"hash": format!("sha256-{:064}", 0)}})),
            "do not match",
        ),
        (json!({"storage": {"links": [{"path": "/l"}]}}), "link /l has no `target`"),
        (json!({"storage": {"raid": [{"name": "r", "devices": ["/d"], "level": "7"}]}}), "unknown level `7`"),
        (units(json!([{"name": "kubelet"}])), "has no type"),
        (units(json!([{"name": "../a.service"}])), "is not a file name"),
        (units(json!([{"name": "a.service", "contents": "[Unit]\noops"}])), "line 2 of its contents"),
        (units(json!([{"name": "a.service", "dropins": [{"name": "x"}]}])), "would ignore drop-in `x`"),
    ] {
        let (config, findings) = parse("3.5.0", body);
        assert!(
            config.is_none() && findings.len() == 1 && findings[0].contains(expected),
            "{expected}: {findings:?}"
        );
    }
}

#[test]
fn fields_that_the_version_does_not_know_are_dropped_with_a_warning() {
    let (config, findings) =
        parse("3.2.0", json!({"kernelArguments": {"shouldExist": ["a"]}, "storage": {"file": []}}));
    assert_eq!(config.unwrap().value(), &json!({"ignition": {"version": "3.5.0"}}));
    assert!(findings[0].contains("ignored before Ignition 3.3.0"), "{findings:?}");
    assert!(findings[1].contains("did you mean `files`?"), "{findings:?}");
}

#[test]
fn spec_2_converts_and_its_last_duplicate_wins() {
    let file = |source: &str| json!({"filesystem": "root", "path": "/a", "contents": {"source": source, "compression": ""}});
    let (config, findings) = parse(
        "2.2.0",
        json!({"networkd": {}, "storage": {"files": [file("data:,1"), file("data:,2")]}, "systemd": {"units": [
            {"name": "a.service", "dropins": [{"name": "1.conf", "contents": "#"}]},
            {"name": "a.service", "enable": true, "mask": false, "dropins": [{"name": "2.conf", "contents": "#"}]},
        ]}}),
    );
    assert_eq!(findings, [""; 0]);
    let config = config.unwrap();
    assert_eq!(
        config.value()["storage"]["files"],
        json!([{"path": "/a", "overwrite": true, "contents": {"source": "data:,2"}}])
    );
    let drop_ins = json!([{"name": "1.conf", "contents": "#"}, {"name": "2.conf", "contents": "#"}]);
    assert_eq!(
        config.value()["systemd"]["units"],
        json!([{"name": "a.service", "enabled": true, "dropins": drop_ins}])
    );
    assert!(parse("2.2.0", json!({"networkd": {"units": [{"name": "a.network"}]}})).0.is_none());
}

#[test]
fn a_new_source_inherits_the_mode_but_not_the_compression() {
    let packed = files(
        json!([{"path": "/a", "mode": 0o600, "contents": {"source": GZIPPED_HI, "compression": "gzip"}}]),
    );
    let contents =
        |merged: &Merged| merged.config.as_ref().unwrap().model().unwrap().storage.files[0].contents.bytes();
    assert_eq!(
        contents(&merged(&[packed.clone(), files(json!([{"path": "/a", "mode": 0o644}]))])).unwrap(),
        b"hi"
    );

    let result = merged(&[packed, files(json!([{"path": "/a", "contents": {"source": "data:,plain"}}]))]);
    assert_eq!(contents(&result).unwrap(), b"plain");
    assert_eq!(messages(&result), [(1, "file /a overrides the one in first")]);
    assert_eq!(result.config.unwrap().value()["storage"]["files"][0]["mode"], 0o600);
}

#[test]
fn a_link_displaces_a_file_and_keys_are_united() {
    let keys = |keys: Value| json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": keys}]}});
    let mut first = keys(json!(["a", "b"]));
    first["storage"] = json!({"files": [{"path": "/a", "contents": {"source": "data:,"}}]});
    let link = json!({"storage": {"links": [{"path": "/a", "target": "/b"}]}});
    let config = merged(&[first, link.clone(), keys(json!(["b", "c"]))]).config.unwrap();
    assert_eq!(config.value()["storage"], link["storage"]);
    assert_eq!(config.value()["passwd"], keys(json!(["a", "b", "c"]))["passwd"]);
}

#[test]
fn a_file_at_a_units_path_is_blamed_on_the_later_config() {
    let result = merged(&[
        units(json!([{"name": "a.service", "contents": "[Unit]"}])),
        files(json!([{"path": "/etc/systemd/system/a.service", "contents": {"source": "data:,"}}])),
    ]);
    assert!(result.config.is_none());
    let clash =
        "unit /etc/systemd/system/a.service clashes with file /etc/systemd/system/a.service (see also first)";
    assert_eq!(messages(&result), [(1, clash)]);
}

#[test]
fn a_file_with_no_source_is_empty_and_one_with_only_append_is_refused_by_name() {
    let empty = merged(&[files(json!([{"path": "/a"}]))]);
    assert_eq!(empty.config.unwrap().model().unwrap().storage.files[0].contents.bytes().unwrap(), b"");
    let appended = merged(&[files(json!([{"path": "/a", "append": [{"source": "data:,x"}]}]))]);
    assert!(appended.config.is_none());
    assert!(messages(&appended)[0].1.starts_with("file /a has `append` but no `contents`"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = [
        "files", "links", "units", "users", "path", "name", "contents", "source", "mode", "append",
        "dropins", "user", "id",
    ];
    let texts = ["", "/a", "/a/b", "a.service", "a.conf", "data:,x", "root"];
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Value::from),
        (-1..700).prop_map(Value::from),
        prop::sample::select(texts.to_vec()).prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        let entry = (prop::sample::select(keys.to_vec()), inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            prop::collection::vec(entry, 0..4).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_has_a_model(version in "2\\.2\\.0|3\\.5\\.0", file in any_json(), unit in any_json(), passwd in any_json()) {
        for body in [files(json!([file])), units(json!([unit])), json!({"passwd": passwd})] {
            if let Some(config) = parse(&version, body).0 {
                prop_assert!(config.model().is_ok());
            }
        }
    }
}
