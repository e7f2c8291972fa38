//! The paths that a config declares, and the pairs of them that cannot both exist.

use std::collections::HashMap;
use std::fmt;

use drover_manifest::{FieldPath, Finding, printable};
use serde_json::Value;

use crate::schema::items;
use crate::unit;
use crate::validate::{NAME_BYTES, PATH_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    File,
    Directory,
    Link,
    Unit,
    DropIn,
}

/// A path that a config declares.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub kind: Kind,
    pub path: String,
    pub field: FieldPath,
}

impl Claim {
    pub fn is_systemd(&self) -> bool {
        matches!(self.kind, Kind::Unit | Kind::DropIn)
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::File => "file",
            Kind::Directory => "directory",
            Kind::Link => "link",
            Kind::Unit => "unit",
            Kind::DropIn => "drop-in",
        };
        write!(f, "{kind} {}", printable(&self.path))
    }
}

/// Paths and names that are too long are left out: they are refused anyway, and comparing them is costly.
pub(crate) fn claims(config: &Value, at: &FieldPath) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (list, kind) in [("files", Kind::File), ("directories", Kind::Directory), ("links", Kind::Link)] {
        for (index, node) in items(&config["storage"][list]).enumerate() {
            let field = at.key("storage").key(list).index(index).key("path");
            let path = node["path"].as_str().filter(|path| path.len() <= PATH_BYTES);
            claims.extend(path.map(|path| Claim { kind, path: path.to_owned(), field }));
        }
    }
    for (index, unit) in items(&config["systemd"]["units"]).enumerate() {
        let at = at.key("systemd").key("units").index(index);
        let Some(name) = short_name(unit) else { continue };
        let path = format!("{}/{name}", unit::DIRECTORY);
        for (index, drop_in) in
            items(&unit["dropins"]).enumerate().filter(|(_, each)| each["contents"].is_string())
        {
            let Some(name) = short_name(drop_in) else { continue };
            let path = format!("{path}.d/{name}");
            claims.push(Claim {
                kind: Kind::DropIn,
                path,
                field: at.key("dropins").index(index).key("name"),
            });
        }
        if unit["contents"].as_str().is_some_and(|contents| !contents.is_empty()) {
            claims.push(Claim { kind: Kind::Unit, path, field: at.key("name") });
        }
    }
    claims
}

fn short_name(unit: &Value) -> Option<&str> {
    Some(unit["name"].as_str().unwrap_or_default()).filter(|name| name.len() <= NAME_BYTES)
}

/// `inner` is at the same path as `outer`, or beneath it although it is no directory.
#[derive(Clone, Copy)]
pub(crate) struct Conflict<'a> {
    pub outer: &'a Claim,
    pub inner: &'a Claim,
}

impl Conflict<'_> {
    pub fn finding(&self, blamed: &Claim) -> Finding {
        let Self { outer, inner } = self;
        let (message, help) = match outer.kind {
            _ if outer.path == inner.path => (
                format!("{inner} clashes with {outer}"),
                "declare it under `systemd.units` or `storage`, not both",
            ),
            Kind::Link => (format!("{inner} is beneath {outer}"), "use the path that the link leads to"),
            _ => (format!("{inner} is beneath {outer}"), "only a directory can hold other entries"),
        };
        Finding::error(blamed.field.clone(), message).help(help)
    }
}

pub(crate) fn conflicts(claims: &[Claim]) -> Vec<Conflict<'_>> {
    let by_path: HashMap<&str, &Claim> =
        claims.iter().rev().map(|claim| (claim.path.as_str(), claim)).collect();
    let conflict = |inner: &'_ Claim| {
        let same = by_path.get(inner.path.as_str()).filter(|outer| outer.is_systemd() != inner.is_systemd());
        let ancestors = inner.path.match_indices('/').filter_map(|(end, _)| by_path.get(&inner.path[..end]));
        // Units may go through a link, as when a drop-in directory is shared.
        let mut blocking = ancestors.filter(|outer| {
            outer.kind != Kind::Directory && !(outer.kind == Kind::Link && inner.is_systemd())
        });
        same.or_else(|| blocking.next()).copied()
    };
    claims.iter().filter_map(|inner| Some(Conflict { outer: conflict(inner)?, inner })).collect()
}
