//! Edits that keep a file's comments and layout.
#![cfg(test)]

use drover_manifest::{Editor, FieldPath};
use serde_json::json;

fn edited(text: &str, edit: impl Fn(&mut Editor) -> Result<(), drover_manifest::Diagnostic>) -> String {
    let mut editor = Editor::new("a.yaml", text.as_bytes()).unwrap();
    edit(&mut editor).unwrap_or_else(|fault| panic!("{fault} in {text}"));
    let once = editor.contents();
    edit(&mut editor).unwrap();
    assert_eq!(editor.contents(), once, "a second edit must change nothing");
    once
}

#[test]
fn a_field_is_set_in_the_style_of_its_place_and_the_rest_stays() {
    let cases = [
        ("- x: 1 # one\n\n# two\n- y: 2\n", "- x: 1 # one\n  a:\n    b: c\n\n# two\n- y: 2\n"),
        ("- x:\n  - 1\n\n  -\n    2\n", "- x:\n  - 1\n\n  -\n    2\n  a:\n    b: c\n"),
        (
            "-   x: |\n      é\n      # text\n---\nz: 1",
            "-   x: |\n      é\n      # text\n    a:\n      b: c\n---\nz: 1",
        ),
        ("- a:\n      x: 1", "- a:\n      x: 1\n      b: c"),
        ("- a:\n    b: 'old'  # why\n", "- a:\n    b: c  # why\n"),
        ("- a: # none yet\n  x: 1\n", "- a: # none yet\n    b: c\n  x: 1\n"),
        ("- a: ~\n", "- a:\n    b: c\n"),
        ("- a: {}\n", "- a: {\"b\": \"c\"}\n"),
        ("- {x: 1}\n", "- {\"a\": {\"b\":\"c\"}, x: 1}\n"),
        ("\u{feff}- x: 1\r\n", "\u{feff}- x: 1\r\n  a:\r\n    b: c\r\n"),
    ];
    let field = FieldPath::default().index(0).key("a").key("b");
    for (old, new) in cases {
        assert_eq!(edited(old, |editor| editor.set(0, &field, &json!("c"))), new);
    }
}

#[test]
fn an_item_joins_a_list_of_any_style() {
    let cases = [
        ("list:\n# all\n  - x-1 # one\n#  - new\n", "list:\n# all\n  - x-1 # one\n  - new\n#  - new\n"),
        ("list:\n- 'x'\nz: 1\n", "list:\n- 'x'\n- new\nz: 1\n"),
        ("list:\n#  - new\n", "list:\n  - new\n#  - new\n"),
        ("list: [x, ]\n", "list: [x, \"new\", ]\n"),
        ("list: []\n", "list: [\"new\"]\n"),
        ("z: 1\n", "z: 1\nlist:\n- new\n"),
        ("{\"list\": null}", "{\"list\": [\"new\"]}"),
        ("x: &x {z: 1}\n<<: *x\n", "x: &x {z: 1}\n<<: *x\nlist:\n- new\n"),
    ];
    for (old, new) in cases {
        assert_eq!(edited(old, |editor| editor.push(0, &FieldPath::of(&["list"]), "new")), new);
    }
}

#[test]
fn an_edit_that_would_change_anything_else_is_refused_with_its_place() {
    for text in
        ["a: &shared\n  x: 1\nz: *shared\n", "z: &shared\n  x: 1\na: *shared\n", "a: text\n", "a: [1]\n"]
    {
        let mut editor = Editor::new("a.yaml", text.as_bytes()).unwrap();
        let fault = editor.set(0, &FieldPath::of(&["a", "b"]), &json!("c")).unwrap_err().to_string();
        assert!(fault.starts_with("a.yaml:") && fault.contains("by hand"), "{fault}");
        assert_eq!(editor.contents(), text);
    }
    assert!(Editor::new("a.yaml", b"\xff\xfea\0:\0 \x001\0").is_err());
}

#[test]
fn a_second_byte_order_mark_shifts_no_place() {
    let mut editor = Editor::new("a.yaml", "\u{feff}\u{feff}a: b\n".as_bytes()).unwrap();
    editor.set(0, &FieldPath::of(&["a"]), &json!("c")).unwrap();
    assert_eq!(editor.contents(), "\u{feff}\u{feff}a: c\n");
}
