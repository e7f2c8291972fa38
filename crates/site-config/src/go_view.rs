//! A site as overrides and `.tmpl` files see it: by the names that its fields have in upstream's Go structs.

use std::sync::LazyLock;

use drover_manifest::{nearest, printable};
use drover_template::Value as Data;
use schemars::generate::Contract;
use serde_json::{Value, json};

use crate::model::{Cluster, Spec, schema_of};
use crate::objects::Subject;

/// It tells a struct, which has `properties`, from a map.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| schema_of::<Spec>(Contract::Serialize));

/// The names that are more than their key with a capital.
const IRREGULAR: [(&str, &str); 7] = [
    ("cpuPartitioningMode", "CPUPartitioning"),
    ("extramanifestonly", "ExtraManifestOnly"),
    ("file_system_format", "FileSystemFormat"),
    ("manifestsconfigmaprefs", "ManifestsConfigMapRefs"),
    ("mount_point", "MountPoint"),
    ("pcrList", "PCRList"),
    ("url", "URL"),
];

/// Why a placeholder has no value.
pub(crate) enum Unresolved {
    /// It does not start with `.Site.`, `.Cluster.` or `.Node.`.
    Malformed,
    /// It asks for a node in an object of the whole cluster.
    NoNode,
    /// No field has this name. The second is the nearest that one has.
    Unknown(String, Option<String>),
}

fn go_name(key: &str) -> String {
    match IRREGULAR.iter().find(|(each, _)| *each == key) {
        Some((_, name)) => (*name).to_owned(),
        None => key.chars().take(1).flat_map(char::to_uppercase).chain(key.chars().skip(1)).collect(),
    }
}

fn cluster_schema() -> &'static Value {
    &SCHEMA["properties"]["clusters"]["items"]
}

/// The values that the placeholders of one object stand for.
pub(crate) struct Placeholders {
    site: Value,
    cluster: Value,
    node: Option<Value>,
}

impl Placeholders {
    pub fn of(Subject { site, cluster, node }: Subject<'_>) -> Self {
        Self { site: json!(site.spec), cluster: json!(cluster), node: node.map(|node| json!(node)) }
    }

    /// The value of a path such as `.Node.BmcCredentialsName.Name`, or `None` if it is unset.
    pub fn get(&self, path: &str) -> Result<Option<Value>, Unresolved> {
        let names: Vec<_> = path.split('.').collect();
        let node = || {
            Ok((
                self.node.as_ref().ok_or(Unresolved::NoNode)?,
                &cluster_schema()["properties"]["nodes"]["items"],
            ))
        };
        let ((mut value, mut schema), rest) = match names.as_slice() {
            ["", "Node", rest @ ..]
            | ["", "Cluster", "Nodes", rest @ ..]
            | ["", "Site", "Clusters", "Nodes", rest @ ..]
                if !rest.is_empty() =>
            {
                (node()?, rest)
            }
            ["", "Cluster", rest @ ..] | ["", "Site", "Clusters", rest @ ..] if !rest.is_empty() => {
                ((&self.cluster, cluster_schema()), rest)
            }
            ["", "Site", rest @ ..] if !rest.is_empty() => ((&self.site, &*SCHEMA), rest),
            _ => return Err(Unresolved::Malformed),
        };
        for name in rest {
            let fields = || schema["properties"].as_object().into_iter().flatten();
            let Some((key, inner)) = fields().find(|(key, _)| go_name(key) == *name) else {
                let known: Vec<_> = fields().map(|(key, _)| go_name(key)).collect();
                let meant = nearest(name, known.iter().map(String::as_str)).map(str::to_owned);
                return Err(Unresolved::Unknown(printable(name), meant));
            };
            (value, schema) = (&value[key], inner);
        }
        Ok((!is_zero(value, schema)).then(|| value.clone()))
    }
}

/// As in Go, a list or a map that was written empty is not zero.
fn is_zero(value: &Value, schema: &Value) -> bool {
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(known)) => {
            fields.iter().all(|(key, field)| known.get(key).is_none_or(|inner| is_zero(field, inner)))
        }
        (Value::Object(_) | Value::Array(_), _) => false,
        (scalar, _) => scalar.is_null() || scalar == "" || scalar == false || scalar == 0,
    }
}

/// What a `.tmpl` file gets as `.Data`.
pub(crate) fn template_data(cluster: &Cluster) -> Data {
    convert(&json!(cluster), cluster_schema())
}

fn convert(value: &Value, schema: &Value) -> Data {
    match (value, schema["properties"].as_object(), schema["type"].as_str()) {
        (Value::Object(_), Some(known), _) => {
            let names: Vec<_> = known.keys().map(|key| go_name(key)).collect();
            let fields = known.iter().map(|(key, inner)| convert(&value[key], inner));
            Data::record(names.iter().map(String::as_str).zip(fields))
        }
        (Value::Array(items), ..) => Data::list(items.iter().map(|item| convert(item, &schema["items"]))),
        (Value::Null, _, Some("string")) => (&json!("")).into(),
        (Value::Null, _, Some("array")) => (&json!([])).into(),
        (Value::Null, None, Some("object")) => (&json!({})).into(),
        _ => value.into(),
    }
}
