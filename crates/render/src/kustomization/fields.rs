//! A kustomization's fields, and how much of a build each makes the real kustomize's business.

use drover_manifest::{FieldPath, Finding, Severity, printable};
use serde_json::Value;

const DONE_HERE: [&str; 6] = ["apiVersion", "kind", "metadata", "resources", "bases", "generators"];

/// These change what their own kustomization gives, and cannot rename anything that another refers to.
const SELF_CONTAINED: [&str; 7] =
    ["commonAnnotations", "commonLabels", "labels", "images", "imageTags", "replicas", "generatorOptions"];

/// These are self-contained too, unless names get a hash.
const HASHED: [&str; 2] = ["configMapGenerator", "secretGenerator"];

const FAR_REACHING: [&str; 19] = [
    "buildMetadata",
    "components",
    "configurations",
    "crds",
    "helmChartInflationGenerator",
    "helmCharts",
    "helmGlobals",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "openapi",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "sortOptions",
    "transformers",
    "validators",
    "vars",
];

/// How much of a build the real kustomize must see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// This kustomization and its bases. Its time grows with the square of their objects, so less is faster.
    Itself,
    /// The whole build.
    Everything,
}

/// A field and its key. kustomize reads keys in any case.
pub(crate) fn field<'a>(mapping: &'a Value, key: &str) -> Option<(&'a str, &'a Value)> {
    let mut fields = mapping.as_object()?.iter();
    fields
        .find(|(each, value)| each.eq_ignore_ascii_case(key) && !value.is_null())
        .map(|(key, value)| (key.as_str(), value))
}

/// Also finds the fields that kustomize would refuse.
pub(super) fn own_need(kustomization: &Value, findings: &mut Vec<Finding>) -> Need {
    let Some(fields) = kustomization.as_object() else {
        findings.push(Finding::error(
            FieldPath::default(),
            "a kustomization is a mapping, with keys such as `resources`",
        ));
        return Need::Nothing;
    };
    if fields.values().all(Value::is_null) {
        findings.push(
            Finding::error(FieldPath::default(), "this kustomization is empty")
                .help("if it is meant to give nothing, write `resources: []`"),
        );
    }
    if let Some(kind) =
        kustomization["kind"].as_str().filter(|kind| !["", "Kustomization", "Component"].contains(kind))
    {
        findings.push(Finding::not_one_of(
            FieldPath::of(&["kind"]),
            "kind",
            kind,
            &["Kustomization", "Component"],
        ));
    }
    let is_unhashed = |options: &Value| options["disableNameSuffixHash"] == true;
    let mut need = Need::Nothing;
    for (key, value) in fields {
        let is_among = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
        let known = || DONE_HERE.iter().chain(&SELF_CONTAINED).chain(&HASHED).chain(&FAR_REACHING).copied();
        if !is_among(&known().collect::<Vec<_>>()) {
            let mut finding = Finding::unknown_field(&FieldPath::default(), key, known());
            (finding.severity, finding.message) =
                (Severity::Error, format!("kustomize has no field `{}`", printable(key)));
            findings.push(finding);
        } else if fields.keys().any(|other| other < key && other.eq_ignore_ascii_case(key)) {
            findings
                .push(Finding::error(FieldPath::of(&[key]), "this field is set twice, in different cases"));
        }
        let items = value.as_array();
        let keeps_names = || {
            is_unhashed(&kustomization["generatorOptions"])
                || items.is_some_and(|items| items.iter().all(|item| is_unhashed(&item["options"])))
        };
        need = need.max(match () {
            () if is_among(&DONE_HERE) || value.is_null() || items.is_some_and(Vec::is_empty) => {
                Need::Nothing
            }
            () if is_among(&SELF_CONTAINED) || (is_among(&HASHED) && keeps_names()) => Need::Itself,
            () => Need::Everything,
        });
    }
    need
}
