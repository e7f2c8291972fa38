//! Turns a policy's objects into its `policy-templates`.

use std::collections::HashMap;

use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Map, Value, json};

use crate::config::{Entry, Options, Policy};
use crate::report::Report;
use crate::sources::{Group, Object};
use crate::{POLICY_API_VERSION, POLICY_GROUP, expanders, identity, numbered, text_at};

const RAW: &str = "object-templates-raw";
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

/// How an object goes into a policy.
enum Role {
    /// Inside a ConfigurationPolicy.
    Wrapped,
    /// Its text becomes a ConfigurationPolicy's whole list.
    Raw,
    /// As it is: it is a ConfigurationPolicy, an OperatorPolicy or the like.
    Policy,
    /// As it is, for Gatekeeper to enforce.
    Gatekeeper,
}

struct Builder<'a> {
    policy: &'a Policy,
    templates: Vec<Value>,
    /// The object templates that will share one ConfigurationPolicy, and the name given for it.
    consolidated: Vec<Value>,
    consolidated_name: Option<&'a str>,
    name_counts: HashMap<&'a str, usize>,
}

pub(crate) fn build<'a>(
    policy: &'a Policy,
    groups: Vec<Option<Group<'a>>>,
    report: &mut Report<'_>,
) -> Vec<Value> {
    let settings = &policy.settings;
    let is_empty = |group: &Option<Group<'_>>| group.as_ref().is_some_and(|group| group.objects.is_empty());
    if !groups.is_empty() && groups.iter().all(is_empty) {
        let finding = Finding::error(policy.at.key("manifests"), "this policy's manifests hold no object");
        report.add(finding.help("add one, or remove the policy"));
    }
    let mut builder = Builder {
        policy,
        templates: Vec::new(),
        consolidated: Vec::new(),
        consolidated_name: None,
        name_counts: HashMap::new(),
    };
    let mut watchers = Vec::new();
    for Group { entry, objects, .. } in groups.into_iter().flatten() {
        let expanded = expanders::expand(objects.iter().map(|object| &object.value), settings);
        watchers.extend(expanded.into_iter().map(|watcher| template(watcher, &entry.options)));
        objects.into_iter().for_each(|object| builder.add(object, entry, report));
    }
    let mut templates = builder.finish();
    templates.append(&mut watchers);
    if settings.order_manifests {
        chain(&mut templates);
    }
    templates
}

impl<'a> Builder<'a> {
    fn add(&mut self, mut object: Object, entry: &'a Entry, report: &mut Report<'_>) {
        let settings = &self.policy.settings;
        let role = set_enforcement(&mut object.value, &entry.options.gatekeeper_enforcement_action)
            .and_then(|()| role(&object.value, settings.inform_gatekeeper));
        match role {
            Err(finding) => object.report(finding, &entry.path, report),
            Ok(Role::Raw) => self.push(entry.name.as_deref(), &entry.options, RAW, object.value[RAW].take()),
            Ok(Role::Policy) => {
                // The hub puts it in each cluster's namespace.
                object.value["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
                self.templates.push(template(object.value, &entry.options));
            }
            Ok(Role::Gatekeeper) => {
                if let Some(finding) = set_severity(&mut object.value, &settings.options.severity) {
                    object.report(finding, &entry.path, report);
                }
                self.templates.push(template(object.value, &Options::default()));
            }
            Ok(Role::Wrapped) if settings.consolidate => {
                self.consolidated_name = self.consolidated_name.or(entry.name.as_deref());
                if let Some(name) = entry.name.as_deref().filter(|name| Some(*name) != self.consolidated_name)
                {
                    let message = format!(
                        "`{}` is ignored: consolidated manifests take the first name",
                        printable(name)
                    );
                    let help = "give the policy `consolidateManifests: false`, or remove this name";
                    report.add(Finding::warning(entry.at.key("name"), message).help(help));
                }
                self.consolidated.push(wrap(object.value, &entry.options));
            }
            Ok(Role::Wrapped) => {
                let list = vec![wrap(object.value, &entry.options)];
                self.push(entry.name.as_deref(), &entry.options, "object-templates", list.into());
            }
        }
    }

    fn finish(mut self) -> Vec<Value> {
        let list = std::mem::take(&mut self.consolidated);
        if !list.is_empty() {
            self.push(self.consolidated_name, &self.policy.settings.options, "object-templates", list.into());
        }
        self.templates
    }

    /// Adds a ConfigurationPolicy that has `contents` under `key`.
    fn push(&mut self, name: Option<&'a str>, options: &Options, key: &str, contents: Value) {
        let name = name.unwrap_or(&self.policy.name.text);
        let count = self.name_counts.entry(name).or_default();
        *count += 1;
        let mut definition = json!({
            "apiVersion": POLICY_API_VERSION,
            "kind": "ConfigurationPolicy",
            "metadata": { "name": numbered(name, *count) },
        });
        let annotations = &self.policy.settings.configuration_annotations;
        if !annotations.is_empty() {
            definition["metadata"]["annotations"] = json!(annotations);
        }
        let spec = [
            (key, Some(contents)),
            ("customMessage", options.custom_message.to_value()),
            ("evaluationInterval", options.evaluation_interval.to_value()),
            ("namespaceSelector", options.namespace_selector.to_value()),
            ("pruneObjectBehavior", given(&options.prune_object_behavior)),
            ("remediationAction", given(&options.remediation_action)),
            ("severity", given(&options.severity)),
        ];
        set_present(&mut definition["spec"], spec);
        self.templates.push(template(definition, options));
    }
}

fn given(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| text.into())
}

fn set_present<'a>(mapping: &mut Value, fields: impl IntoIterator<Item = (&'a str, Option<Value>)>) {
    for (key, value) in fields.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        mapping[key] = value;
    }
}

/// An item of `policy-templates`.
fn template(definition: Value, options: &Options) -> Value {
    let dependencies = options.extra_dependencies();
    let mut template = Value::Null;
    let fields = [
        ("objectDefinition", Some(definition)),
        ("extraDependencies", (!dependencies.is_empty()).then(|| dependencies.into())),
        ("ignorePending", options.ignore_pending.then_some(Value::Bool(true))),
    ];
    set_present(&mut template, fields);
    template
}

/// An item of `object-templates`.
fn wrap(object: Value, options: &Options) -> Value {
    let mut wrapped = expanders::template(&options.compliance_type, object);
    let fields = [
        ("metadataComplianceType", given(&options.metadata_compliance_type)),
        ("objectSelector", options.object_selector.to_value()),
        ("recordDiff", given(&options.record_diff)),
        ("recreateOption", given(&options.recreate_option)),
    ];
    set_present(&mut wrapped, fields);
    wrapped
}

/// Makes each template wait for the one before it.
fn chain(templates: &mut [Value]) {
    let mut previous: Option<Value> = None;
    for template in templates {
        set_present(template, [("extraDependencies", previous.take())]);
        let [api_version, kind, name] = identity(&template["objectDefinition"]);
        previous = (!name.is_empty()).then(
            || json!([{ "apiVersion": api_version, "compliance": "Compliant", "kind": kind, "name": name }]),
        );
    }
}

fn role(object: &Value, inform_gatekeeper: bool) -> Result<Role, Finding> {
    if object[RAW].is_string() {
        return Ok(Role::Raw);
    }
    if object.get(RAW).is_some() && object.get("kind").is_none() {
        return Err(
            wrong_type(&FieldPath::of(&[RAW]), "string", &object[RAW]).help(format!("write `{RAW}: |`"))
        );
    }
    let require = |keys: &[&str]| {
        let at = FieldPath::of(keys);
        keys.iter().fold(object, |value, key| &value[key]).as_str().ok_or_else(|| {
            let help = "add it, or keep this file out of the policy's manifests";
            Finding::error(at.clone(), format!("this object has no `{at}` that is text")).help(help)
        })
    };
    let (api_version, kind) = (require(&["apiVersion"])?, require(&["kind"])?);
    let is_gatekeeper = api_version.starts_with(CONSTRAINTS)
        || (api_version.starts_with("templates.gatekeeper.sh") && kind == "ConstraintTemplate");
    let role = match kind.strip_suffix("Policy").filter(|_| api_version.starts_with(POLICY_GROUP)) {
        Some("") => {
            let finding = Finding::error(FieldPath::of(&["kind"]), "a Policy cannot go inside a policy");
            return Err(finding.help("list its file under the kustomization's `resources`"));
        }
        Some(_) => Role::Policy,
        None if is_gatekeeper && !inform_gatekeeper => Role::Gatekeeper,
        None => return Ok(Role::Wrapped),
    };
    require(&["metadata", "name"]).map(|_| role)
}

fn set_enforcement(object: &mut Value, action: &str) -> Result<(), Finding> {
    if action.is_empty() || !text_at(object, "/apiVersion").starts_with(CONSTRAINTS) {
        return Ok(());
    }
    if let Some(spec) = object.get("spec").filter(|spec| !spec.is_object()) {
        return Err(wrong_type(&FieldPath::of(&["spec"]), "object", spec));
    }
    object["spec"]["enforcementAction"] = action.into();
    Ok(())
}

/// Annotates an object that has a name. As upstream, drops the other annotations unless all are text.
fn set_severity(object: &mut Value, severity: &str) -> Option<Finding> {
    let annotations = &mut object["metadata"]["annotations"];
    let as_text = |(key, value): (&String, &Value)| {
        Some((key.clone(), value.as_str().or(value.is_null().then_some(""))?.into()))
    };
    let kept: Option<Map<_, _>> = annotations.as_object().and_then(|all| all.iter().map(as_text).collect());
    let is_loss = kept.is_none() && !annotations.is_null();
    *annotations = kept.unwrap_or_default().into();
    annotations[format!("{POLICY_GROUP}/severity")] = severity.into();
    is_loss.then(|| {
        let message = "all these annotations are dropped, because one is not text";
        Finding::warning(FieldPath::of(&["metadata", "annotations"]), message).help("put its value in quotes")
    })
}
