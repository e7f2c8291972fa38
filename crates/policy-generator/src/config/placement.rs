//! A `placement` field, in today's spelling or in that of the releases which had PlacementRules.

use drover_manifest::{FieldPath, Finding};
use serde_json::{Map, Value};

use super::fields::{Fields, Placed};
use crate::placement::selector;

/// The fields that upstream has removed, and what replaces each.
const REMOVED: [(&str, &str); 4] = [
    ("clusterSelectors", "labelSelector"),
    ("clusterSelector", "labelSelector"),
    ("placementRulePath", "placementPath"),
    ("placementRuleName", "placementName"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    /// The name to give a generated placement. It is not inherited.
    pub name: Option<Placed>,
    pub choice: Option<Choice>,
    /// The selector fields that are written as `{}`, which upstream tells from absent ones.
    pub empty_selectors: Vec<&'static str>,
    /// Whether any removed field is there, even an empty one.
    pub has_removed_field: bool,
}

/// The one field that says which clusters are meant.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub key: &'static str,
    pub at: FieldPath,
    pub target: Target,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// A placement is generated from this selector, as it was written.
    Selector(Map<String, Value>),
    /// The placement in this file is used.
    Path(Placed),
    /// A placement of this name exists already.
    Name(String),
}

impl Choice {
    pub fn is_rule(&self) -> bool {
        REMOVED.iter().any(|(key, _)| *key == self.key)
    }
}

impl Placement {
    /// Reads the `placement` of `owner`.
    pub(super) fn read(owner: &Fields<'_>, inherited: &Self) -> Self {
        let mut placement = owner.mapping("placement", Self::read_own);
        placement.choice = placement.choice.or_else(|| inherited.choice.clone());
        placement
    }

    fn read_own(fields: &Fields<'_>) -> Self {
        let mut placement = Self { name: fields.name("name"), ..Self::default() };
        let mut targets = Vec::new();
        for key in ["labelSelector", "clusterSelectors", "clusterSelector"] {
            match fields.open_mapping(key) {
                Some(terms) if terms.is_empty() => placement.empty_selectors.push(key),
                Some(terms) => {
                    selector::faults(&terms, &fields.at.key(key))
                        .into_iter()
                        .for_each(|fault| fields.add(fault));
                    targets.push((key, Target::Selector(terms)));
                }
                None => {}
            }
        }
        for key in ["placementPath", "placementRulePath"] {
            targets.extend(fields.placed(key).map(|path| (key, Target::Path(path))));
        }
        for key in ["placementName", "placementRuleName"] {
            targets.extend(fields.name(key).map(|name| (key, Target::Name(name.text))));
        }
        for (key, target) in targets {
            let at = fields.at.key(key);
            match &placement.choice {
                Some(first) => {
                    let message = format!("a placement cannot have both `{}` and `{key}`", first.key);
                    fields.add(Finding::error(at, message).help("keep one of them"));
                }
                None => placement.choice = Some(Choice { key, at, target }),
            }
        }
        for (key, replacement) in REMOVED.into_iter().filter(|(key, _)| fields.has(key)) {
            placement.has_removed_field = true;
            let message =
                format!("`{key}` is for PlacementRules, which the upstream generator no longer supports");
            let help =
                format!("use `{replacement}`, and bind a ManagedClusterSet to the policies' namespace");
            fields.add(Finding::warning(fields.at.key(key), message).help(help));
        }
        placement
    }
}
