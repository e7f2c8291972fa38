//! What is kept of a catalog's documents.

use drover_manifest::printable;
use semver::{BuildMetadata, Version};
use serde_json::Value;

use crate::json::{items, text};
use crate::registry::DEPENDENCIES;

/// Roughly what one item takes in memory, apart from its text.
const ITEM_BYTES: usize = 128;

/// More than any real name has.
const SHOWN_BYTES: usize = 300;

#[derive(Clone)]
pub(super) enum Entry {
    Package,
    Channel(String, Vec<Edge>),
    Bundle(String, Bundle),
    Deprecations(Vec<(Deprecated, String)>),
}

/// A bundle's place in a channel.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub bundle: String,
    /// The bundles that it replaces or skips.
    pub follows: Vec<String>,
    pub skip_range: String,
}

#[derive(Clone, Debug)]
pub(super) struct Bundle {
    /// Build metadata is its release, and counts in the order.
    pub version: Version,
    pub image: String,
    /// The type of the first property by which it depends on another.
    pub dependency: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deprecated {
    Package,
    Channel(String),
    Bundle(String),
}

/// A name for a message. It could be as long as its document.
pub(super) fn brief(name: &str) -> String {
    let start = &name[..name.floor_char_boundary(SHOWN_BYTES)];
    printable(start) + if start.len() < name.len() { "..." } else { "" }
}

fn required(owner: &Value, field: &str) -> Result<String, String> {
    let found = owner[field].as_str().filter(|text| !text.is_empty());
    found.map(str::to_owned).ok_or_else(|| format!("`{field}` is missing, or is not text"))
}

fn optional(value: &Value, field: &str) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        _ => Err(format!("`{field}` must be text")),
    }
}

fn list<'a>(owner: &'a Value, field: &str) -> Result<&'a [Value], String> {
    let is_list = owner[field].is_array() || owner[field].is_null();
    is_list.then(|| items(&owner[field])).ok_or_else(|| format!("`{field}` must be a list"))
}

impl Entry {
    /// A document's package and what is kept of it. Schemas of others' making give nothing.
    pub fn of(document: &Value) -> Result<Option<(String, Self)>, String> {
        let schema = required(document, "schema")?;
        let read = || {
            let entry = match schema.as_str() {
                "olm.package" => return Ok(Some((required(document, "name")?, Self::Package))),
                "olm.channel" => {
                    let edges = list(document, "entries")?.iter().map(edge).collect::<Result<_, _>>()?;
                    Self::Channel(required(document, "name")?, edges)
                }
                "olm.bundle" => Self::Bundle(required(document, "name")?, bundle(document)?),
                "olm.deprecations" => Self::Deprecations(
                    list(document, "entries")?.iter().map(notice).collect::<Result<_, _>>()?,
                ),
                _ => return Ok(None),
            };
            Ok(Some((required(document, "package")?, entry)))
        };
        let subject = || brief(format!("{schema} {}", text(&document["name"])).trim());
        read().map_err(|fault: String| format!("{}: {fault}", subject()))
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let sum = |texts: &mut dyn Iterator<Item = &String>| {
            texts.map(|text| ITEM_BYTES + text.len()).sum::<usize>()
        };
        ITEM_BYTES
            + match self {
                Self::Package => 0,
                Self::Channel(name, edges) => {
                    let texts = edges
                        .iter()
                        .flat_map(|edge| edge.follows.iter().chain([&edge.bundle, &edge.skip_range]));
                    sum(&mut texts.chain([name]))
                }
                Self::Bundle(name, bundle) => {
                    sum(&mut [name, &bundle.image, &bundle.version.to_string()].into_iter())
                }
                Self::Deprecations(notices) => {
                    sum(&mut notices.iter().flat_map(|(subject, message)| match subject {
                        Deprecated::Package => vec![message],
                        Deprecated::Channel(name) | Deprecated::Bundle(name) => vec![name, message],
                    }))
                }
            }
    }
}

fn edge(entry: &Value) -> Result<Edge, String> {
    let skips = list(entry, "skips")?.iter().map(|skipped| optional(skipped, "skips"));
    let follows = skips.chain([optional(&entry["replaces"], "replaces")]).filter_map(Result::transpose);
    Ok(Edge {
        bundle: required(entry, "name")?,
        follows: follows.collect::<Result<_, _>>()?,
        skip_range: optional(&entry["skipRange"], "skipRange")?.unwrap_or_default(),
    })
}

fn bundle(document: &Value) -> Result<Bundle, String> {
    let properties = list(document, "properties")?;
    let own = properties
        .iter()
        .find(|each| each["type"] == "olm.package")
        .ok_or("it has no olm.package property")?;
    let written = required(&own["value"], "version")?;
    let mut version =
        Version::parse(&written).map_err(|_| format!("`{}` is not a version", brief(&written)))?;
    if let Some(release) = optional(&own["value"]["release"], "release")? {
        version.build =
            BuildMetadata::new(&release).map_err(|_| format!("`{}` is not a release", brief(&release)))?;
    }
    let dependency =
        DEPENDENCIES.into_iter().find(|kind| properties.iter().any(|each| each["type"] == *kind));
    Ok(Bundle { version, image: optional(&document["image"], "image")?.unwrap_or_default(), dependency })
}

fn notice(entry: &Value) -> Result<(Deprecated, String), String> {
    let reference = &entry["reference"];
    let subject = match text(&reference["schema"]) {
        "olm.package" => Deprecated::Package,
        "olm.channel" => Deprecated::Channel(required(reference, "name")?),
        "olm.bundle" => Deprecated::Bundle(required(reference, "name")?),
        _ => return Err("a reference's schema must be olm.package, olm.channel or olm.bundle".to_owned()),
    };
    Ok((subject, text(&entry["message"]).trim().to_owned()))
}
