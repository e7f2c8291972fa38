//! Keeps names that a template may have made from a Secret out of what is said of a rule.

use drover_plan::text;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::template::{Document, mentions};

const STAND_IN: &str = "(withheld)";

/// What findings and errors repeat of an object.
const REPEATED: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

pub(crate) struct Veil<'a> {
    /// The rules as anyone who can read the verdict can read them.
    public: Vec<&'a Value>,
    hidden: Vec<String>,
}

impl<'a> Veil<'a> {
    pub fn new(public: impl IntoIterator<Item = &'a Value>) -> Self {
        Self { public: public.into_iter().collect(), hidden: Vec::new() }
    }

    /// Notes an object whose templates are resolved. `found` are names that came from the cluster.
    pub fn note(&mut self, object: &Document, found: &[&str]) {
        let words = REPEATED.iter().filter_map(|place| object.value.pointer(place)).map(text);
        for word in words.filter(|word| object.is_sensitive && !word.is_empty() && !found.contains(word)) {
            if !self.public.iter().any(|rule| mentions(rule, word)) {
                // An API server quotes a name in its complaints.
                let quoted = Value::from(word).to_string();
                self.hidden.extend([word.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            }
        }
        self.hidden.sort_by(|left, right| right.len().cmp(&left.len()).then(left.cmp(right)));
        self.hidden.dedup();
    }

    pub fn cover(&self, said: &str) -> String {
        if self.hidden.is_empty() {
            return said.to_owned();
        }
        // A failed request gives its path.
        let decoded = percent_decode_str(said).decode_utf8_lossy().into_owned();
        self.hidden.iter().fold(decoded, |said, word| without(&said, word))
    }
}

/// Only whole words go, since gaps in other words would spell a short one out.
fn without(said: &str, word: &str) -> String {
    let (mut kept, mut done) = (String::new(), 0);
    for (start, _) in said.match_indices(word) {
        let (before, after) = (&said[..start], &said[start + word.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            kept.extend([&said[done..start], STAND_IN]);
            done = start + word.len();
        }
    }
    kept + &said[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_is_withheld_only_if_a_secret_was_read_and_the_rule_does_not_spell_it() {
        let rule =
            json!({"kind": "ConfigMap", "metadata": {"namespace": "barn", "name": "{{ a template }}"}});
        let said = |name: &str, is_sensitive, found: &[&str], said: &str| {
            let value = json!({"kind": "ConfigMap", "metadata": {"namespace": "barn", "name": name}});
            let mut veil = Veil::new([&rule]);
            veil.note(&Document { value, is_sensitive }, found);
            veil.cover(said)
        };
        let plain = "configmaps [ou] in namespace barn not found";
        assert_eq!(said("ou", true, &[], plain), "configmaps [(withheld)] in namespace barn not found");
        assert_eq!([said("ou", false, &[], plain), said("ou", true, &["ou"], plain)], [plain; 2]);
        assert_eq!(said("a \"b", true, &[], r#"/a%20%22b: "a \"b""#), r#"/(withheld): "(withheld)""#);
    }
}
