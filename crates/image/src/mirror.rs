//! Where else an image is kept, as OpenShift's mirror sets say.

use serde_json::Value;

use crate::error::shown;
use crate::{Fault, Remote};

/// The field of each kind that lists its rules, and whether they serve tags.
const LISTS: [(&str, bool); 3] =
    [("imageDigestMirrors", false), ("repositoryDigestMirrors", false), ("imageTagMirrors", true)];

/// One rule of a mirror set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirror {
    /// A host, a host and the start of repositories' names, or `*.DOMAIN`.
    pub source: String,
    /// What may replace it, in order.
    pub mirrors: Vec<String>,
    /// Whether the mirrors are trusted to say what a tag means.
    pub serves_tags: bool,
    /// Whether the source itself is never contacted.
    pub blocks_source: bool,
}

impl Mirror {
    /// The rules of an ImageDigestMirrorSet, an ImageTagMirrorSet or an ImageContentSourcePolicy.
    pub fn of(object: &Value) -> Vec<Self> {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let rules = LISTS.into_iter().flat_map(|(list, serves_tags)| {
            items(&object["spec"][list]).filter_map(move |rule| {
                Some(Self {
                    source: text(&rule["source"])?,
                    mirrors: items(&rule["mirrors"]).filter_map(|mirror| text(&mirror)).collect(),
                    serves_tags,
                    blocks_source: rule["mirrorSourcePolicy"] == "NeverContactSource",
                })
            })
        });
        rules.filter(|rule| !rule.mirrors.is_empty()).collect()
    }

    /// What is left of `name` after the part that this rule covers.
    fn rest<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.source.strip_prefix('*') {
            Some(domain) => {
                let (host, rest) = name.split_at(name.find('/')?);
                host.ends_with(domain).then_some(rest)
            }
            None => name.strip_prefix(&self.source).filter(|rest| rest.is_empty() || rest.starts_with('/')),
        }
    }
}

/// The places to try, in order. Only the most specific source applies.
pub(crate) fn places(rules: &[Mirror], remote: &Remote) -> Result<Vec<Remote>, Fault> {
    let name = remote.name();
    let mut covering: Vec<_> = rules.iter().filter_map(|rule| Some((rule, rule.rest(&name)?))).collect();
    let longest = covering.iter().map(|(rule, _)| rule.source.len()).max();
    covering.retain(|(rule, _)| Some(rule.source.len()) == longest);
    // A digest is verified, so any mirror will do, and a tag that was resolved at one is then found there.
    covering.sort_by_key(|(rule, _)| rule.serves_tags);
    let mut places = Vec::new();
    for (rule, rest) in covering.iter().filter(|(rule, _)| rule.serves_tags || remote.digest.is_some()) {
        for mirror in &rule.mirrors {
            let invalid =
                |cause| Fault::Invalid(format!("the mirror `{}` is not valid: {cause}", shown(mirror)));
            let place = remote.renamed(&format!("{mirror}{rest}")).map_err(invalid)?;
            places.extend((!places.contains(&place)).then_some(place));
        }
    }
    if !covering.iter().any(|(rule, _)| rule.blocks_source) && !places.contains(remote) {
        places.push(remote.clone());
    }
    let blocked =
        || Fault::Invalid("its registry is never contacted, and its mirrors serve only digests".to_owned());
    (!places.is_empty()).then_some(places).ok_or_else(blocked)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Digest, Reference};

    #[test]
    fn the_most_specific_source_applies_and_only_tag_mirrors_serve_tags() {
        let rules = Mirror::of(&json!({"spec": {
            "imageDigestMirrors": [
                {"source": "a.example", "mirrors": ["m.example/all"]},
                {"source": "a.example/team", "mirrors": ["m.example/t", "n.example"]},
                {"source": "*.b.example", "mirrors": ["m.example/b"], "mirrorSourcePolicy": "NeverContactSource"},
            ],
            "imageTagMirrors": [{"source": "a.example/team", "mirrors": ["tags.example"]}],
        }}));
        for (image, expected) in [
            ("a.example/teams/x@", "m.example/all/teams/x a.example/teams/x"),
            ("a.example/teams/x:1", "a.example/teams/x"),
            ("a.example/team/x@", "m.example/t/x n.example/x tags.example/x a.example/team/x"),
            ("a.example/team/x:1", "tags.example/x a.example/team/x"),
            ("a.example:5000/x@", "a.example:5000/x"),
            ("eu.b.example/x@", "m.example/b/x"),
            ("eu.b.example/x:1", ""),
            ("b.example/x@", "b.example/x"),
        ] {
            let text = image.replace('@', &format!("@{}", Digest::of(b"")));
            let Ok(Reference::Remote(remote)) = text.parse() else { panic!("{text}") };
            let names = Vec::from_iter(places(&rules, &remote).unwrap_or_default().iter().map(Remote::name));
            assert_eq!(names.join(" "), expected, "{image}");
        }
    }
}
