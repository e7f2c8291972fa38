//! Converts spec 2.2, which OpenShift used before 4.6, to spec 3.

use std::collections::HashSet;

use drover_manifest::{FieldPath, Finding};
use serde_json::{Value, json};

use crate::normalise::normalise;
use crate::schema::Identity::{self, By};
use crate::schema::Shape::{self, Flag, Integer, List, Object, Text};
use crate::schema::{
    DROP_INS, OWNER, PASSWD, RAID, RESOURCE, SECURITY, TIMEOUTS, field, items, items_mut, node,
};

pub(crate) const VERSION: &str = "2.2.0";

const FILE: Shape = node![
    field("filesystem", Text),
    field("mode", Integer),
    field("contents", RESOURCE),
    field("append", Flag)
];
const DIRECTORY: Shape = node![field("filesystem", Text), field("mode", Integer)];
const LINK: Shape = node![field("filesystem", Text), field("hard", Flag), field("target", Text)];

const UNIT: Shape = Object(&[
    field("contents", Text),
    field("dropins", DROP_INS),
    field("enable", Flag),
    field("enabled", Flag),
    field("mask", Flag),
    field("name", Text),
]);

const REFERENCES: Shape =
    Object(&[field("append", List(&RESOURCE, By("source"))), field("replace", RESOURCE)]);

/// A list that has no faithful form in spec 3, and is refused unless it is empty.
const REFUSED: Shape = List(&Object(&[]), Identity::None);

const STORAGE: Shape = Object(&[
    field("directories", List(&DIRECTORY, By("path"))),
    field("disks", REFUSED),
    field("files", List(&FILE, By("path"))),
    field("filesystems", REFUSED),
    field("links", List(&LINK, By("path"))),
    field("raid", List(&RAID, By("name"))),
]);

const IGNITION: Shape = Object(&[
    field("config", REFERENCES),
    field("security", SECURITY),
    field("timeouts", TIMEOUTS),
    field("version", Text),
]);

pub(crate) const CONFIG: Shape = Object(&[
    field("ignition", IGNITION),
    field("networkd", Object(&[field("units", REFUSED)])),
    field("passwd", PASSWD),
    field("storage", STORAGE),
    field("systemd", Object(&[field("units", List(&UNIT, By("name")))])),
]);

/// The same config in spec 3, with every item still at its index.
pub(crate) fn convert(raw: &Value, at: &FieldPath, findings: &mut Vec<Finding>) -> Value {
    for [section, list] in [["networkd", "units"], ["storage", "disks"], ["storage", "filesystems"]] {
        if items(&raw[section][list]).next().is_some() {
            let message = format!("`{section}.{list}` cannot be converted from Ignition {VERSION}");
            findings.push(
                Finding::error(at.key(section).key(list), message).help("rewrite this config in spec 3"),
            );
            return json!({});
        }
    }
    let mut config = normalise(raw, &CONFIG, 0, at, findings);
    drop_empty_text(&mut config);
    if let Some(references) = config.pointer_mut("/ignition/config") {
        references["merge"] = references["append"].take();
    }
    for list in ["files", "directories", "links"] {
        for (index, node) in items_mut(&mut config, &format!("/storage/{list}")).enumerate() {
            if node["filesystem"].take() != "root" {
                let field = at.key("storage").key(list).index(index).key("filesystem");
                findings
                    .push(Finding::error(field, format!("Ignition {VERSION} needs `filesystem: root` here")));
            }
        }
    }
    items_mut(&mut config, "/storage/files").for_each(convert_file);
    items_mut(&mut config, "/systemd/units").for_each(convert_unit);
    config
}

fn convert_file(file: &mut Value) {
    if file["contents"]["source"].is_null() {
        file["contents"]["source"] = "data:,".into();
    }
    if file["append"].take() == true {
        file["append"] = json!([file["contents"].take()]);
        file["overwrite"] = false.into();
    } else if file["overwrite"].is_null() {
        file["overwrite"] = true.into();
    }
}

fn convert_unit(unit: &mut Value) {
    if unit["enable"].take() == true && unit["enabled"].is_null() {
        unit["enabled"] = true.into();
    }
    if unit["mask"] == false {
        unit["mask"].take();
    }
}

/// Spec 2 cannot tell empty text from none, while in spec 3 empty text overrides an earlier config's.
fn drop_empty_text(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| field != "");
            fields.values_mut().for_each(drop_empty_text);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_empty_text),
        _ => {}
    }
}

/// Spec 2 allows duplicates. The last file or unit wins; drop-ins and SSH keys are united.
pub(crate) fn keep_last_duplicates(config: &mut Value) {
    keep_last(config.pointer_mut("/storage/files"), By("path"), None);
    keep_last(config.pointer_mut("/systemd/units"), By("name"), Some("dropins"));
    keep_last(config.pointer_mut("/passwd/users"), By("name"), Some("sshAuthorizedKeys"));
    for unit in items_mut(config, "/systemd/units") {
        keep_last(unit.get_mut("dropins"), By("name"), None);
    }
    for user in items_mut(config, "/passwd/users") {
        keep_last(user.get_mut("sshAuthorizedKeys"), Identity::Itself, None);
    }
}

fn keep_last(list: Option<&mut Value>, identity: Identity, united: Option<&str>) {
    let Some(list) = list.and_then(Value::as_array_mut) else { return };
    let mut kept: Vec<Value> = Vec::new();
    let mut seen = HashSet::new();
    for item in list.drain(..).rev() {
        let key = identity.of(&item);
        if key.is_none() || seen.insert(key.clone()) {
            kept.push(item);
        } else if let Some(field) = united
            && let Some(later) = kept.iter_mut().find(|later| identity.of(later) == key)
        {
            later[field] = items(&item[field]).chain(items(&later[field])).cloned().collect();
        }
    }
    list.extend(kept.into_iter().rev());
}
