//! Manifests as people, editors and other programs write them.
#![cfg(test)]

use std::fs;

use drover_manifest::{Diagnostics, FieldPath, Finding, Manifest, read_bytes, read_paths, schema, to_yaml};
use proptest::prelude::*;
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: v1\nkind: Thing\n";

fn read(bytes: impl AsRef<[u8]>) -> (Vec<Manifest>, Vec<String>) {
    let mut diagnostics = Diagnostics::default();
    let manifests = read_bytes("f.yaml", bytes.as_ref(), &mut diagnostics);
    diagnostics.render(false);
    (manifests, diagnostics.iter().map(ToString::to_string).collect())
}

fn data(yaml: &str) -> Value {
    let (manifests, faults) = read(format!("{HEAD}data: {yaml}\n"));
    assert_eq!(faults, [""; 0], "{yaml}");
    manifests[0].value()["data"].clone()
}

fn only_fault(bytes: impl AsRef<[u8]>) -> String {
    let (_, mut faults) = read(bytes);
    assert_eq!(faults.len(), 1, "{faults:?}");
    faults.remove(0)
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (yaml, expected) in [
        ("0644", json!(420)),
        ("0o644", json!(420)),
        ("644", json!(644)),
        ("'0644'", json!("0644")),
        ("08", json!(8)),
        ("-0x1F", json!(-31)),
        ("1_000", json!(1000)),
        ("1e3", json!(1000)),
        ("1.5", json!(1.5)),
        ("3.2.0", json!("3.2.0")),
        ("12:30:45", json!("12:30:45")),
        ("2024-01-02", json!("2024-01-02")),
        ("+inf", json!("+inf")),
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("yEs", json!("yEs")),
        ("~", json!(null)),
        ("!!str 12", json!("12")),
        ("!!int '12'", json!(12)),
        ("!!binary aGk=", json!("hi")),
        ("{on: 1, 0644: 2}", json!({"true": 1, "420": 2})),
    ] {
        assert_eq!(data(yaml), expected, "{yaml}");
    }
}

#[test]
fn merge_keys_apply_in_the_order_written() {
    let merged = data("[&a {p: 1, q: 1}, &b {p: 2, r: 2}, {<<: [*a, *b], q: 3}, {p: 9, <<: *a}]");
    assert_eq!(merged[2], json!({"p": 1, "q": 3, "r": 2}));
    assert_eq!(merged[3], json!({"p": 1, "q": 1}));
}

#[test]
fn encodings_and_line_endings_give_the_same_objects() {
    let text = format!("{HEAD}data: |\n  größe 日本\n  two\n---\n# nothing\n---\n{HEAD}");
    let values = |bytes: &[u8]| read(bytes).0.iter().map(|each| each.value().clone()).collect::<Vec<_>>();
    let expected = values(text.as_bytes());
    assert_eq!(expected.len(), 2);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [
        windows.as_bytes().to_vec(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace("---\n", "---\n\u{feff}").into_bytes(),
        format!("%YAML 1.1\n---\n{text}...\n").into_bytes(),
    ] {
        assert_eq!(values(&bytes), expected);
    }
}

#[test]
fn lists_are_flattened_and_json_objects_may_follow_each_other() {
    let (manifests, faults) = read(
        "{\"apiVersion\":\"v1\",\"kind\":\"PodList\",\"items\":[{\"note\":\"\\ud83d\\ude00\"}]}\n\t\
         {\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[{\"apiVersion\":\"v1\",\"kind\":\"Node\"}]}",
    );
    assert_eq!(faults, [""; 0]);
    assert_eq!(manifests.iter().map(Manifest::kind).collect::<Vec<_>>(), ["Pod", "Node"]);
    assert_eq!(manifests[0].value()["note"], "😀");
}

#[test]
fn findings_point_at_their_field_in_yaml_and_json() {
    let field = FieldPath::of(&["data"]).index(1).key("b");
    for (text, place) in [
        (format!("{HEAD}---\n{HEAD}data:\n- é\n- {{é: 1, b: 2}}\n"), "f.yaml:8:13"),
        (
            "{\"apiVersion\": \"v1\", \"kind\": \"A\",\n \"data\": [\"\\\"\", {\"b\": 2}]}".to_owned(),
            "f.yaml:2:23",
        ),
    ] {
        let diagnostic = read(text).0.pop().unwrap().diagnose(Finding::error(field.clone(), "bad"));
        assert_eq!(diagnostic.location().unwrap(), place);
        assert!(diagnostic.render(false).contains(place));
    }
}

#[test]
fn a_broken_document_hides_no_fault_in_the_next() {
    let (manifests, faults) = read(format!("{HEAD}a: [1\n---\nkind: Thing\n---\n{HEAD}a: 1\na: 2\n"));
    assert_eq!(manifests[0].value()["a"], 2);
    assert_eq!(faults.len(), 3, "{faults:?}");
    for expected in
        ["invalid YAML", "f.yaml:5:1: this object has no `apiVersion`", "f.yaml:10:1: `a` is set twice"]
    {
        assert!(faults.iter().any(|fault| fault.contains(expected)), "{faults:?}");
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_with_their_place() {
    assert!(only_fault(b"a: 1\nb: gr\xf6\n").starts_with("f.yaml:2:6: the next byte is not valid UTF-8"));
    assert!(only_fault(format!("{HEAD}\0a: 1")).starts_with("f.yaml:3:1: a control character"));
}

#[test]
fn the_limits_stop_bombs_but_not_honest_input() {
    let mut bomb = format!("{HEAD}a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    bomb.extend((1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))));
    assert!(only_fault(bomb).contains("aliases expand beyond"));
    assert!(only_fault(format!("{HEAD}a: {}{}", "[".repeat(150), "]".repeat(150))).contains("100 levels"));
    assert!(only_fault(format!("{{\"a\": {}{}}}", "[".repeat(110), "]".repeat(110))).contains("100 levels"));
    let mut tower = format!("{HEAD}a0: &a0 []\n");
    tower.extend((1..150).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)));
    assert!(only_fault(tower).contains("100 levels"));
    assert!(only_fault(format!("{HEAD}a: &a [*a]")).contains("inside its own anchor"));

    assert_eq!(data(&format!("[&a {{k: v}}{}]", ", *a".repeat(5000)))[5000], json!({"k": "v"}));
    assert_eq!(read(format!("{HEAD}---\n").repeat(5000)).0.len(), 5000);
}

#[test]
fn nesting_past_the_parsers_own_limits_is_called_nesting() {
    for (name, text) in [("a.yaml", "[".repeat(1000)), ("a.json", "{\"a\":".repeat(1000))] {
        let mut diagnostics = Diagnostics::default();
        read_bytes(name, text.as_bytes(), &mut diagnostics);
        assert!(diagnostics.render(false).contains("100 levels"), "{name}");
    }
}

#[test]
fn a_list_cannot_copy_a_vast_type_into_each_item() {
    let list = format!("apiVersion: {}\nkind: AList\nitems: [{{}}, {{}}]", "v".repeat(600));
    assert!(only_fault(list).contains("over the limit of 512 bytes"));
}

#[test]
fn a_number_ends_where_the_next_json_value_starts() {
    let (manifests, faults) = read(r#"{"apiVersion":"v1","kind":"A"}1{"apiVersion":"v1","kind":"B"}"#);
    assert_eq!(faults.len(), 1, "{faults:?}");
    assert_eq!(manifests[1].typed(&FieldPath::of(&["kind"])), Some("\"B\""));
}

#[test]
fn directories_are_read_at_any_depth_without_hidden_files_or_loops() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::create_dir(path("sub")).unwrap();
    for name in ["b.yml", "a.yaml", "sub/c.YAML", ".hidden.yaml", "a.yaml~", "notes.txt"] {
        fs::write(path(name), format!("{HEAD}metadata: {{name: {name}}}")).unwrap();
    }
    std::os::unix::fs::symlink("..", path("sub/loop")).unwrap();
    std::os::unix::fs::symlink("gone", path("dangling.yaml")).unwrap();
    let mut diagnostics = Diagnostics::default();
    let manifests = read_paths(&[path(""), path("a.yaml")], &mut diagnostics);
    assert_eq!(
        manifests.iter().filter_map(Manifest::name).collect::<Vec<_>>(),
        ["a.yaml", "b.yml", "sub/c.YAML"]
    );
    assert_eq!(diagnostics.error_count(), 1);
    assert!(diagnostics.render(false).contains("dangling.yaml"));
}

#[test]
fn a_schema_names_wrong_types_and_suggests_fields() {
    let schema = json!({"type": "object", "required": ["name"], "properties": {
        "name": {"type": "string"},
        "replicas": {"type": "integer", "minimum": 0},
        "policy": {"type": "string", "enum": ["Oldest", "Newest"]},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    }});
    let value = json!({"replica": 1, "replicas": -1, "policy": "oldest", "labels": {"ssd": true}});
    let findings: Vec<_> =
        schema::check(&value, &schema, &FieldPath::default()).iter().map(ToString::to_string).collect();
    assert_eq!(
        findings,
        [
            "name: `name` is required",
            "labels.ssd: `labels.ssd` must be text, but it is read as true (put it in quotes)",
            "policy: unknown policy `oldest` (did you mean `Oldest`? (the choices are Oldest, Newest))",
            "replica: unknown field `replica` is ignored (did you mean `replicas`?)",
            "replicas: `replicas` must be from 0 to 2147483647",
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_input_is_read_or_refused_with_a_place(text in "[-a1é:&*<\\[\\]{}\"'|>#!?, \t\r\n\u{feff}]{0,40}") {
        let (_, faults) = read(&text);
        prop_assert!(faults.iter().all(|fault| fault.starts_with("f.yaml:")));
    }

    #[test]
    fn written_text_reads_back_unchanged(text in "[-+0-9._:exyno#é \t\r\n]{0,12}|(\\PC{0,90}\n ?){0,3}") {
        let object = json!({"apiVersion": "v1", "kind": "Thing", "data": [text], "last": text});
        let (manifests, _) = read(to_yaml(&object).unwrap());
        prop_assert_eq!(manifests[0].value(), &object);
    }
}
