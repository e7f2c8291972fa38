//! Differences that are safe to show.
//!
//! Secret values, password hashes and the contents of files that are not world-readable are hidden wherever they are,
//! in a way that still shows whether they changed. Other files' contents are decoded.

mod mask;

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_kubernetes::tracking;
use drover_manifest::emit::{self, Layout};
use serde_json::Value;
use similar::TextDiff;

use self::mask::Masker;
pub use self::mask::Private;

/// The annotation in which client-side apply keeps the object as it was given.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SET_BY_THE_SERVER: [&str; 6] =
    ["managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "selfLink"];

/// After this a diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

const CONTEXT_LINES: usize = 3;

/// A unified diff of two objects as YAML, with no file headers. It is empty if they agree.
pub fn objects(old: Option<&Value>, new: Option<&Value>) -> String {
    objects_hiding(old, new, &Private::default())
}

/// Like [`objects`], and also hides the files that other configs make private.
pub fn objects_hiding(old: Option<&Value>, new: Option<&Value>, private: &Private) -> String {
    let mut sides = [old, new].map(|side| side.cloned().map(essence));
    if sides[0] == sides[1] {
        return String::new();
    }
    let mut private = private.clone();
    sides.iter().flatten().for_each(|side| private.learn(side));
    let mut masker = Masker::new(&private);
    sides.iter_mut().flatten().for_each(|side| masker.mask(side));
    let [old, new] = sides.map(|side| side.map(|side| emit::to_string(&side, Layout::Kubernetes)));
    match old == new {
        true => "@@ only the encoding or layout of embedded text differs @@\n".to_owned(),
        false => lines(&old.unwrap_or_default(), &new.unwrap_or_default()),
    }
}

/// A unified diff of two versions of a world-readable file. `None` if either is not text.
pub fn files(old: &[u8], new: &[u8]) -> Option<String> {
    let mut sides = [Value::from(as_text(old)?), Value::from(as_text(new)?)];
    let mut private = Private::default();
    sides.iter().for_each(|side| private.learn(side));
    let mut masker = Masker::new(&private);
    sides.iter_mut().for_each(|side| masker.mask(side));
    Some(lines(sides[0].as_str()?, sides[1].as_str()?))
}

/// The fields in which two objects differ, such as `spec.cpu.reserved`. A list counts as one field.
pub fn fields(old: &Value, new: &Value) -> Vec<String> {
    let mut fields = Vec::new();
    each_difference([Some(old), Some(new)], "", &mut |field, _| fields.push(field.to_owned()));
    fields
}

pub(crate) fn each_difference(
    sides: [Option<&Value>; 2],
    field: &str,
    visit: &mut impl FnMut(&str, [Option<&Value>; 2]),
) {
    match sides {
        [old, new] if old == new => {}
        [Some(Value::Object(old)), Some(Value::Object(new))] => {
            let dot = if field.is_empty() { "" } else { "." };
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                each_difference([old.get(key), new.get(key)], &format!("{field}{dot}{key}"), visit);
            }
        }
        _ => visit(field, sides),
    }
}

/// An object as its author means it: without its status, and without what a server or a sync has added.
pub fn essence(mut object: Value) -> Value {
    let Some(fields) = object.as_object_mut() else { return object };
    fields.remove("status");
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !SET_BY_THE_SERVER.contains(&key.as_str()));
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            let marks = [LAST_APPLIED, tracking::OWNER, tracking::SOURCE, tracking::DIGEST];
            annotations.retain(|key, _| !marks.contains(&key.as_str()));
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }
    if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
        fold_string_data(&mut object);
    }
    object
}

/// As the API server does. A Secret that it would refuse is left as it is.
fn fold_string_data(secret: &mut Value) {
    let encoded =
        |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.encode(value.as_str()?)));
    let entries: Option<Vec<_>> =
        secret["stringData"].as_object().and_then(|all| all.iter().map(encoded).collect());
    if let Some(entries) = entries.filter(|_| secret["data"].is_null() || secret["data"].is_object()) {
        entries.into_iter().for_each(|(key, value)| secret["data"][key] = value.into());
        secret.as_object_mut().map(|fields| fields.remove("stringData"));
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

fn lines(old: &str, new: &str) -> String {
    // Only a line feed ends a line, so that every line of the result starts with its sign.
    let [old, new] = [old, new].map(|text| text.replace('\r', "\\r"));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old.as_str(), new.as_str());
    diff.unified_diff().context_radius(CONTEXT_LINES).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(secret: &str, mode: Value) -> Value {
        let file =
            json!({"path": "/etc/token", "mode": mode, "contents": {"source": format!("data:,{secret}%0A")}});
        json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}})
    }

    fn yaml(value: &Value) -> String {
        emit::to_string(value, Layout::Generator)
    }

    #[test]
    fn what_a_server_or_a_sync_adds_is_no_difference() {
        let written = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": "v"}});
        let annotations = json!({LAST_APPLIED: "{}", tracking::OWNER: "x", tracking::DIGEST: "y"});
        let metadata = json!({"name": "a", "uid": "1", "generation": 2, "annotations": annotations});
        let live = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": "dg=="}, "status": 1});
        assert_eq!(objects(Some(&live), Some(&written)), "");
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_is_and_its_change_still_shows() {
        fn secret(value: &str) -> Value {
            json!({"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"password": value}})
        }
        let places: [fn(&str) -> Value; 12] = [
            secret,
            |value| json!({"kind": "Secret", "data": value}),
            |value| json!({"kind": "Policy", "spec": {"object-templates": [{"objectDefinition": secret(value)}]}}),
            |value| json!({"kind": "ConfigMap", "data": {"a.yaml": format!("a: b\n---\n{}", yaml(&secret(value)))}}),
            |value| json!({"raw": format!("{{{{ range . }}}}\n- kind: Secret\n  data: {{a: {value}}}\n{{{{ end }}}}")}),
            |value| json!({"kind": "MachineConfig", "spec": {"config": config(value, json!(0o600))}}),
            |value| json!({"kind": "MachineConfig", "spec": {"config": config(value, json!("0644"))}}),
            |value| json!({"data": {"a.yaml": yaml(&json!({"spec": {"config": config(value, json!(0o640))}}))}}),
            |value| json!({"spec": {"ignitionConfigOverride": config(value, json!(0o400)).to_string()}}),
            |value| json!({"passwd": {"users": [{"name": "core", "passwordHash": value}]}}),
            |value| json!({"ignition": {"config": {"merge": [{"source": format!("data:,{value}")}]}}}),
            |value| {
                let mut config = config(value, json!(0o644));
                config["storage"]["directories"] = json!([{"path": "/etc", "mode": 0o700}]);
                config
            },
        ];
        for place in places {
            let (old, new) = (place("hunter2"), place("swordfish"));
            let changed = objects(Some(&old), Some(&new));
            assert!(changed.contains("(hidden)") && changed.contains("(hidden, changed)"), "{changed}");
            for shown in [changed, objects(None, Some(&new)), objects(Some(&old), None)] {
                assert!(!shown.contains("hunter2") && !shown.contains("swordfish"), "{shown}");
            }
        }
    }

    #[test]
    fn a_secret_that_stays_is_not_marked_as_changed() {
        let secret = |second: &str| json!({"kind": "Secret", "data": {"a": "same", "b": second}});
        let expected = "@@ -1,4 +1,4 @@\n data:\n   a: (hidden)\n-  b: (hidden)\n+  b: (hidden, changed)\n kind: Secret\n";
        assert_eq!(objects(Some(&secret("one")), Some(&secret("two"))), expected);
    }

    #[test]
    fn a_readable_file_is_decoded_unless_it_is_private_on_the_other_side_or_in_another_config() {
        let (old, new) = (config("one", json!(0o644)), config("two", json!(0o644)));
        let shown = objects(Some(&old), Some(&new));
        assert!(shown.contains("inline: |\n-        one\n+        two\n"), "{shown}");
        assert!(!objects(Some(&old), Some(&config("one", json!(0o600)))).contains("one"));
        let mut private = Private::default();
        private.learn(&config("", json!(0o600)));
        assert!(!objects_hiding(None, Some(&old), &private).contains("one"));
    }

    #[test]
    fn a_change_of_encoding_alone_is_still_a_difference() {
        let shown = objects(Some(&config("a", Value::Null)), Some(&config("%61", Value::Null)));
        assert!(shown.contains("only the encoding"), "{shown}");
    }
}
