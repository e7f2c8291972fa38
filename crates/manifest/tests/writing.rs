//! What is written reads back unchanged, and is laid out as Go's libraries lay it out.
#![cfg(test)]

use drover_manifest::emit::{self, Layout};
use drover_manifest::{Diagnostics, Dialect, read_documents};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn read(text: &str, dialect: Dialect) -> Value {
    let mut diagnostics = Diagnostics::default();
    let document = read_documents("a.yaml", text.as_bytes(), dialect, &mut diagnostics).pop();
    assert_eq!(diagnostics.error_count(), 0, "{}", diagnostics.render(false));
    document.unwrap().into_value()
}

fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = prop::sample::select(&[
        " ",
        "  ",
        "\n",
        "\t",
        "\r",
        ":",
        "#",
        "-",
        "---",
        "...",
        "?",
        "'",
        "\"",
        "\\",
        "|",
        "<<",
        "&",
        "{",
        ",",
        "~",
        "0",
        "7",
        ".",
        "e",
        "_",
        "yes",
        "null",
        "2024-01-02",
        "é",
        "😀",
        "\u{85}",
        "\u{a0}",
        "\u{feff}",
        "\0",
        "word",
        "a rather long run of ordinary words",
    ]);
    prop::collection::vec(pieces, 0..12).prop_map(|pieces| pieces.concat())
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![6 => awkward_text().prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from), 1 => Just(json!(1.5e-7)), 1 => Just(Value::Null)];
    scalar.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((awkward_text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_value_reads_back_unchanged_in_every_layout_and_dialect(value in any_value()) {
        let document = json!({"root": value});
        for layout in [Layout::Kubernetes, Layout::Generator] {
            let text = emit::to_string(&document, layout);
            for dialect in [Dialect::Kubectl, Dialect::Kustomize] {
                prop_assert_eq!(&read(&text, dialect), &document, "{}", text);
            }
        }
        let mut text = String::new();
        emit::write_json(&document, 0, &mut text);
        prop_assert_eq!(text, serde_json::to_string_pretty(&document).unwrap());
    }
}

#[test]
fn the_layouts_differ_in_their_indentation() {
    let value = json!({"a10": [{"b": {"c": "x\ny\n"}}], "a9": "yes"});
    assert_eq!(
        emit::to_string(&value, Layout::Kubernetes),
        "a9: \"yes\"\na10:\n- b:\n    c: |\n      x\n      y\n"
    );
    assert_eq!(
        emit::to_string(&value, Layout::Generator),
        "a9: \"yes\"\na10:\n    - b:\n        c: |\n            x\n            y\n"
    );
}

#[test]
fn kustomize_reads_old_booleans_as_text_dates_as_times_and_lets_own_keys_beat_merged_ones() {
    let text = "a: yes\nb: 2024-01-02\nc: own\n<<: {c: merged}";
    assert_eq!(read(text, Dialect::Kubectl), json!({"a": true, "b": "2024-01-02", "c": "merged"}));
    assert_eq!(read(text, Dialect::Kustomize), json!({"a": "yes", "b": "2024-01-02T00:00:00Z", "c": "own"}));
}
