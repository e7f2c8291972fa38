//! Go templates and sprig's functions.

use std::sync::LazyLock;

use drover_template::{Template, Value, limits};
use serde_json::json;

/// Arguments at the edges of their types.
const ARGUMENTS: &str = r#"0 1 -1 2 5 7 9223372036854775807 -9223372036854775808 1e308 -0.5 true nil $ .list .map .text
    "" "é" "aé€😀b" "A_b-Cß" "\x20a\x20é\x20" "\n" "/" "../a." "%" "%é" "1.2.3" "%[2]*.*v%q" "(.)|$1" "a://é@[:1/%zz?#"
    "{\"a\":[1e999]}" "NaN" (list) (dict) (float64"NaN")"#;

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| crate::seeds::function_names().unwrap());

/// The output is within its limit, and a fault can be shown at its place.
pub fn text(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    // Such a loop would spend most of a run on reaching the limit of steps.
    let is_long =
        text.contains("range") && input.windows(3).any(|each| each.iter().all(u8::is_ascii_hexdigit));
    let data = json!({"list": [1, "é", null, [2.5]], "map": {"a": {"b": true}, "": ""}, "text": "a b"});
    let run =
        |template: Template| if is_long { Ok(String::new()) } else { template.render(&Value::from(&data)) };
    match Template::parse(text).and_then(run) {
        Ok(output) => assert!(output.len() <= limits::LONGEST_TEXT),
        Err(fault) => {
            assert!(fault.range.start <= fault.range.end && fault.range.end <= text.len(), "{fault:?}");
            assert!(!fault.message.contains(['\u{1b}', '\r']), "{fault:?} could steer a terminal");
            fault.in_file("a", text).render(false);
        }
    }
}

/// The input picks a function and its arguments, and the rest of it is one more text to pick.
pub fn functions(input: &[u8]) {
    let Some((&[function, count, a, b, c, d], rest)) = input.split_first_chunk() else { return };
    let own = json!(String::from_utf8_lossy(rest)).to_string();
    let pool: Vec<_> = ARGUMENTS.split_whitespace().collect();
    let pick = |index: u8| pool.get(usize::from(index) % (pool.len() * 3 / 2)).copied().unwrap_or(&own);
    let arguments = [a, b, c, d].map(pick)[..usize::from(count) % 5].join(" ").replace("64\"", "64 \"");
    text(format!("{{{{ {} {arguments} }}}}", NAMES[usize::from(function) % NAMES.len()]).as_bytes());
}
