//! YAML and JSON: reading, diagnostics, writing and editing.

use drover_manifest::emit::{self, Layout};
use drover_manifest::{Diagnostics, Dialect, Editor, FieldPath, Finding, is_duration, read_documents};
use serde_json::{Value, json};

/// Every diagnostic can be shown, and what is written reads back unchanged.
pub fn read_and_write(input: &[u8]) {
    let (dialect, layout) = match input.len() % 4 {
        0 => (Dialect::Kubectl, Layout::Kubernetes),
        1 => (Dialect::Kubectl, Layout::Generator),
        2 => (Dialect::Kustomize, Layout::Kubernetes),
        _ => (Dialect::Kustomize, Layout::Generator),
    };
    let mut diagnostics = Diagnostics::default();
    for document in read_documents("a.json", input, dialect, &mut diagnostics) {
        let mut last = FieldPath::default();
        FieldPath::default().walk(document.value(), &mut |field, value| {
            value.as_str().map(is_duration);
            last = field.clone();
        });
        diagnostics.push(document.diagnose(Finding::warning(last, "the last field")));
        if document.value().is_object() {
            let text = emit::to_string(document.value(), layout);
            let mut faults = Diagnostics::default();
            let again = read_documents("b.yaml", text.as_bytes(), dialect, &mut faults);
            let is_same = matches!(&again[..], [only] if is_alike(only.value(), document.value()));
            assert!(is_same, "{} was written as {text:?}\n{}", document.value(), faults.render(false));
        }
        document.into_objects(&mut diagnostics);
    }
    for diagnostic in diagnostics.iter().take(3) {
        let shown = diagnostic.render(false) + &diagnostic.to_string();
        assert!(!shown.contains(['\u{1b}', '\r']), "{shown:?} could steer a terminal");
    }
}

/// As in Go, 1.0 is written as 1.
fn is_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            let (one, other) = (one.as_f64().unwrap(), other.as_f64().unwrap());
            // serde_json may read the last digit of a number otherwise than Rust does.
            (one - other).abs() <= one.abs() * 1e-15
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_alike(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys()) && one.iter().all(|(key, value)| is_alike(value, &other[key]))
        }
        _ => one == other,
    }
}

/// An edit is made, or is refused and leaves the text as it was.
pub fn edit(input: &[u8]) {
    let Ok(editor) = Editor::new("a.yaml", input) else { return };
    let Some(document) = editor.documents().first() else { return };
    let mut fields = Vec::new();
    FieldPath::default().walk(document.value(), &mut |field, _| fields.push(field.clone()));
    let field = &fields[input.len() % fields.len()];
    for (field, value) in
        [(field.clone(), json!("a")), (field.clone(), json!({"b": 1})), (field.key("c"), json!(1))]
    {
        let mut edited = editor.clone();
        match edited.set(0, &field, &value) {
            Ok(()) => assert_eq!(field.find(edited.documents()[0].value()), &value),
            Err(_) => assert_eq!(edited.contents(), editor.contents()),
        }
    }
    let _ = editor.clone().push(0, field, "d");
}
