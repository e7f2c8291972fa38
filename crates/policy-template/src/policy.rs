//! Gathers entries' objects into policies, and settles what the entries of one policy share.

use drover_manifest::{FieldPath, Finding, Severity, is_duration, printable};
use serde_json::{Value, json};

use crate::placement::{BINDING_SUFFIX, RULE_SUFFIX};
use crate::template::{Entry, Template};

const API_VERSION: &str = "policy.open-cluster-management.io/v1";

/// The annotation that orders policies in a rollout.
const WAVE: &str = "ran.openshift.io/ztp-deploy-wave";

/// A field that `spec` sets for all entries, and that an entry may set for itself.
struct Setting {
    keys: &'static [&'static str],
    default: &'static str,
    /// What ACM accepts, in any case. Empty for an interval.
    choices: &'static [&'static str],
}

const COMPLIANCE: Setting = Setting {
    keys: &["complianceType"],
    default: "musthave",
    choices: &["musthave", "mustonlyhave", "mustnothave"],
};

/// The settings of which a policy has one value.
const SHARED: [Setting; 3] = [
    Setting {
        keys: &["remediationAction"],
        default: "inform",
        choices: &["inform", "enforce", "informonly"],
    },
    Setting { keys: &["evaluationInterval", "compliant"], default: "10m", choices: &[] },
    Setting { keys: &["evaluationInterval", "noncompliant"], default: "10s", choices: &[] },
];

impl Setting {
    fn given<'a>(&self, fields: &'a Value) -> Option<&'a str> {
        self.keys.iter().fold(fields, |value, key| &value[key]).as_str()
    }

    fn inherited<'a>(&self, template: &Template<'a>) -> &'a str {
        self.given(template.spec).unwrap_or(self.default)
    }

    fn field(&self, parent: &FieldPath) -> FieldPath {
        self.keys.iter().fold(parent.clone(), |path, key| path.key(key))
    }

    fn fault(&self, fields: &Value, parent: &FieldPath) -> Option<Finding> {
        let text = self.given(fields)?;
        if self.choices.is_empty() {
            return (!["never", "watch"].contains(&text) && !is_duration(text)).then(|| {
                Finding::error(self.field(parent), format!("`{}` is not an interval", printable(text)))
                    .help("write a duration such as `45s` or `1h30m`, or `never`, or `watch`")
            });
        }
        // Upstream passes anything on, and leaves the refusal to the hub.
        (!self.choices.iter().any(|choice| choice.eq_ignore_ascii_case(text))).then(|| {
            let mut fault = Finding::not_one_of(self.field(parent), &self.keys.join("."), text, self.choices);
            fault.severity = Severity::Warning;
            fault
        })
    }
}

fn check_settings(fields: &Value, at: &FieldPath, findings: &mut Vec<Finding>) {
    findings.extend(SHARED.iter().chain([&COMPLIANCE]).filter_map(|setting| setting.fault(fields, at)));
}

/// A template's policies, in the order in which they are first named.
pub(crate) struct Policies<'a> {
    template: &'a Template<'a>,
    policies: Vec<Policy<'a>>,
}

struct Policy<'a> {
    name: String,
    /// What entries have chosen for each of [`SHARED`].
    chosen: [Option<&'a str>; 3],
    /// The wave, and the file that set it.
    wave: Option<(String, &'a str)>,
    object_templates: Vec<Value>,
    /// Its first entry's file, if that has no objects.
    empty_start: Option<&'a str>,
}

impl<'a> Policies<'a> {
    pub fn new(template: &'a Template<'a>) -> Self {
        Self { template, policies: Vec::new() }
    }

    /// Adds an entry to its policy. `objects` is `None` if its file could not be used.
    pub fn add(&mut self, entry: &Entry<'a>, objects: Option<Vec<Value>>, findings: &mut Vec<Finding>) {
        let template = self.template;
        if self.policies.is_empty() {
            check_settings(template.spec, &FieldPath::of(&["spec"]), findings);
        }
        check_settings(entry.fields, &entry.at, findings);
        let is_empty = objects.as_ref().is_some_and(Vec::is_empty);
        if is_empty {
            findings
                .push(Finding::warning(entry.file_field(), format!("{} has no objects", entry.shown_file())));
        }
        let objects = objects.unwrap_or_default();
        let name = format!("{}-{}", template.name, entry.policy_name);
        if let Some(policy) = self.policies.iter_mut().find(|policy| policy.name == name) {
            return policy.add(template, entry, objects, findings);
        }

        let field = entry.at.key("policyName");
        findings.extend(template.length_fault(&name, field.clone()));
        if [RULE_SUFFIX, BINDING_SUFFIX].contains(&entry.policy_name) {
            let message = format!("`{}` is the name of this template's placement", printable(&name));
            findings.push(Finding::error(field, message).help("choose another `policyName`"));
        }
        let mut policy =
            Policy { name, chosen: [None; 3], wave: None, object_templates: Vec::new(), empty_start: None };
        policy.add(template, entry, objects, findings);
        policy.empty_start = is_empty.then_some(entry.file_name);
        self.policies.push(policy);
    }

    pub fn names(&self) -> Vec<&str> {
        self.policies.iter().map(|policy| policy.name.as_str()).collect()
    }

    pub fn into_objects(self) -> impl Iterator<Item = Value> {
        self.policies.into_iter().map(|policy| policy.into_object(self.template))
    }
}

impl<'a> Policy<'a> {
    fn add(
        &mut self,
        template: &Template<'a>,
        entry: &Entry<'a>,
        objects: Vec<Value>,
        findings: &mut Vec<Finding>,
    ) {
        if let Some(file) = self.empty_start.take() {
            let message = format!("this policy starts with {}, which has no objects", printable(file));
            findings
                .push(Finding::error(entry.at.key("policyName"), message).help("remove that file's entry"));
        }
        self.choose(template, entry, findings);
        let compliance = COMPLIANCE.given(entry.fields).unwrap_or_else(|| COMPLIANCE.inherited(template));
        for mut object in objects {
            findings.extend(take_wave(&mut object).and_then(|wave| self.join_wave(wave, entry)));
            let mut object_template = json!({"complianceType": compliance});
            object_template["objectDefinition"] = object;
            self.object_templates.push(object_template);
        }
    }

    /// An entry may override the template's value, but not another entry's override.
    fn choose(&mut self, template: &Template<'a>, entry: &Entry<'a>, findings: &mut Vec<Finding>) {
        for (setting, chosen) in SHARED.iter().zip(&mut self.chosen) {
            let Some(given) = setting.given(entry.fields) else { continue };
            let Some(earlier) = chosen.filter(|earlier| *earlier != given) else {
                *chosen = Some(given);
                continue;
            };
            let (field, policy) = (setting.field(&entry.at), printable(&self.name));
            let (old, new) = (printable(earlier), printable(given));
            let fault = if earlier == setting.inherited(template) {
                *chosen = Some(given);
                Finding::warning(
                    field,
                    format!("`{new}` applies to all of {policy}, even to an entry that says `{old}`"),
                )
            } else {
                Finding::error(
                    field,
                    format!("`{new}` conflicts with `{old}`, which an earlier entry set for {policy}"),
                )
            };
            findings.push(fault.help("use one value, or give this entry another `policyName`"));
        }
    }

    fn join_wave(&mut self, wave: Value, entry: &Entry<'a>) -> Option<Finding> {
        let Value::String(wave) = wave else {
            let message = format!("the wave in {} is not text, so it is ignored", entry.shown_file());
            return Some(
                Finding::warning(entry.file_field(), message).help(format!("put `{WAVE}` in quotes there")),
            );
        };
        let (earlier, file) = self.wave.get_or_insert_with(|| (wave.clone(), entry.file_name));
        (*earlier != wave).then(|| {
            let is_overridden = entry.fields["metadata"]["annotations"].get(WAVE).is_some();
            let field = if is_overridden {
                entry.at.key("metadata").key("annotations").key(WAVE)
            } else {
                entry.file_field()
            };
            let message = format!(
                "{} is in wave `{}`, but {} has put {} in wave `{}`",
                entry.shown_file(),
                printable(&wave),
                printable(file),
                printable(&self.name),
                printable(earlier),
            );
            Finding::error(field, message).help(format!(
                "give this entry another `policyName`, or set `{WAVE}` in its `metadata.annotations`"
            ))
        })
    }

    fn into_object(self, template: &Template<'a>) -> Value {
        let [remediation, compliant, noncompliant] = std::array::from_fn(|index| {
            self.chosen[index].unwrap_or_else(|| SHARED[index].inherited(template))
        });
        let mut policy = json!({
            "apiVersion": API_VERSION,
            "kind": "Policy",
            "metadata": {"name": self.name, "namespace": template.namespace, "annotations": {
                "policy.open-cluster-management.io/categories": "CM Configuration Management",
                "policy.open-cluster-management.io/controls": "CM-2 Baseline Configuration",
                "policy.open-cluster-management.io/standards": "NIST SP 800-53",
            }},
            "spec": {"disabled": false, "remediationAction": remediation, "policy-templates": [{"objectDefinition": {
                "apiVersion": API_VERSION,
                "kind": "ConfigurationPolicy",
                "metadata": {"name": format!("{}-config", self.name)},
                "spec": {
                    "evaluationInterval": {"compliant": compliant, "noncompliant": noncompliant},
                    "namespaceSelector": {"exclude": ["kube-*"], "include": ["*"]},
                    "remediationAction": remediation,
                    "severity": "low",
                },
            }}]},
        });
        // Moved in afterwards, since `json!` would copy them.
        policy["spec"]["policy-templates"][0]["objectDefinition"]["spec"]["object-templates"] =
            self.object_templates.into();
        if let Some((wave, _)) = self.wave {
            policy["metadata"]["annotations"][WAVE] = wave.into();
        }
        policy
    }
}

/// Removes an object's wave, and its annotations if no others are left.
fn take_wave(object: &mut Value) -> Option<Value> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    let Value::Object(mut annotations) = metadata.remove("annotations")? else { return None };
    let wave = annotations.remove(WAVE);
    if !annotations.is_empty() {
        metadata.insert("annotations".to_owned(), annotations.into());
    }
    wave
}
