//! The rules for single entries of a config.

use drover_manifest::{FieldPath, Finding, printable};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Resource;
use crate::normalise::prune;
use crate::schema::items;
use crate::{mode, unit};

const UNIT_TYPES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];
const FILESYSTEM_FORMATS: [&str; 6] = ["ext4", "btrfs", "xfs", "swap", "vfat", "none"];
const RAID_LEVELS: [&str; 15] = [
    "linear", "raid0", "0", "stripe", "raid1", "1", "mirror", "raid4", "4", "raid5", "5", "raid6", "6",
    "raid10", "10",
];

/// Linux's limits on a path and on one name in it.
pub(crate) const PATH_BYTES: usize = 4095;
pub(crate) const NAME_BYTES: usize = 255;

type Rule = fn(&mut Entry<'_>);

pub(crate) fn entries(config: &Value, at: &FieldPath, findings: &mut Vec<Finding>) {
    let rules: [(&[&str], Rule); 10] = [
        (&["storage", "files"], file),
        (&["storage", "directories"], |directory| node(directory, 0o7777)),
        (&["storage", "links"], link),
        (&["storage", "disks"], disk),
        (&["storage", "filesystems"], filesystem),
        (&["storage", "luks"], luks),
        (&["storage", "raid"], raid),
        (&["systemd", "units"], systemd_unit),
        (&["ignition", "config", "merge"], |config| config.resource("the merged config")),
        (&["ignition", "security", "tls", "certificateAuthorities"], |authority| {
            authority.resource("the authority")
        }),
    ];
    let mut root = Entry { value: config, at: at.clone(), findings };
    for (keys, rule) in rules {
        root.child(keys).each(rule);
    }
    root.child(&["ignition", "config", "replace"]).resource("the replacing config");
}

/// One part of a config, and where findings about it go.
struct Entry<'a> {
    value: &'a Value,
    at: FieldPath,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Entry<'a> {
    fn child(&mut self, keys: &[&str]) -> Entry<'_> {
        let (value, at) =
            keys.iter().fold((self.value, self.at.clone()), |(value, at), key| (&value[key], at.key(key)));
        Entry { value, at, findings: self.findings }
    }

    fn each(&mut self, mut rule: impl FnMut(&mut Entry<'_>)) {
        for (index, value) in items(self.value).enumerate().filter(|(_, value)| value.is_object()) {
            rule(&mut Entry { value, at: self.at.index(index), findings: self.findings });
        }
    }

    fn text(&self, field: &str) -> Option<&'a str> {
        self.value[field].as_str()
    }

    /// The text of a field, fit for a message. It is cut, since a path is repeated in each fault below it.
    fn shown(&self, field: &str) -> String {
        let text = self.text(field).unwrap_or_default();
        let (start, rest) = text.split_at(text.floor_char_boundary(PATH_BYTES));
        printable(start) + if rest.is_empty() { "" } else { "..." }
    }

    fn error(&mut self, field: &str, message: String, help: impl Into<String>) {
        self.findings.push(Finding::error(self.at.key(field), message).help(help));
    }

    fn one_of(&mut self, field: &str, allowed: &[&str]) {
        if let Some(value) = self.text(field).filter(|value| !value.is_empty() && !allowed.contains(value)) {
            self.findings.push(Finding::not_one_of(self.at.key(field), field, value, allowed));
        }
    }

    fn require(&mut self, field: &str, owner: &str) {
        if self.value[field].is_null() || self.value[field] == "" {
            self.error(field, format!("{owner} has no `{field}`"), format!("add `{field}`"));
        }
    }

    fn path(&mut self, field: &str) {
        let Some(path) = self.text(field) else { return };
        let shown = self.shown(field);
        let (fault, help) = match path.strip_prefix('/') {
            None => ("is not absolute", format!("write `/{shown}`")),
            Some(_) if path.contains('\0') => ("has a NUL in it", "remove it".into()),
            Some(rest) if !rest.is_empty() && rest.split('/').any(|name| ["", ".", ".."].contains(&name)) => {
                ("is not in its simplest form", "write it without `..`, `.`, `//` or a final `/`".into())
            }
            Some(rest) if path.len() > PATH_BYTES || rest.split('/').any(|name| name.len() > NAME_BYTES) => {
                ("is too long", format!("Linux allows {PATH_BYTES} bytes, and {NAME_BYTES} in each name"))
            }
            Some(_) => return,
        };
        self.error(field, format!("{field} `{shown}` {fault}"), help);
    }

    fn resource(&mut self, subject: &str) {
        let mut value = self.value.clone();
        prune(&mut value);
        if let Ok(resource) = Resource::deserialize(&value) {
            self.findings.extend(resource.fault(subject, &self.at));
        }
    }
}

fn node(node: &mut Entry<'_>, highest_mode: u32) {
    let path = node.shown("path");
    node.path("path");
    if let Some(mode) = node.value["mode"].as_i64() {
        node.findings.extend(mode::check(mode, highest_mode, &path, node.at.key("mode")));
    }
    for field in ["user", "group"] {
        let Some(id) = node.value[field]["id"].as_i64() else { continue };
        if node.value[field]["name"].as_str().is_some_and(|name| !name.is_empty()) {
            node.error(field, format!("{path}: `{field}` has both an id and a name"), "keep one");
        } else if !(0..i64::from(u32::MAX)).contains(&id) {
            node.error(
                field,
                format!("{path}: {field} id {id} is out of range"),
                "ids are from 0 to 4294967294",
            );
        }
    }
}

fn file(file: &mut Entry<'_>) {
    node(file, 0o777);
    let path = file.shown("path");
    if file.value["overwrite"] == true && file.value["contents"]["source"].is_null() {
        let help = "add `contents.source`; `data:,` is an empty file";
        file.error("overwrite", format!("{path}: `overwrite` needs a source"), help);
    }
    file.child(&["contents"]).resource(&path);
    file.child(&["append"]).each(|fragment| fragment.resource(&path));
}

fn link(link: &mut Entry<'_>) {
    node(link, 0);
    link.require("target", &format!("link {}", link.shown("path")));
    if link.value["hard"] == true {
        link.path("target");
    } else if link.text("target").is_some_and(|target| target.contains('\0') || target.len() > PATH_BYTES) {
        link.error(
            "target",
            "this target is not a path".into(),
            format!("use up to {PATH_BYTES} bytes and no NUL"),
        );
    }
}

fn systemd_unit(unit: &mut Entry<'_>) {
    let Some(name) = unit.text("name") else { return };
    let shown = unit.shown("name");
    if !name.rsplit_once('.').is_some_and(|(stem, suffix)| !stem.is_empty() && UNIT_TYPES.contains(&suffix)) {
        let help = format!("end it in .{}", UNIT_TYPES.join(", ."));
        unit.error("name", format!("unit `{shown}` has no type at the end of its name"), help);
    }
    unit_file(unit, "unit");
    let contents = unit.text("contents").unwrap_or_default();
    let lacks_install =
        unit::parse(contents).is_ok_and(|all| all.iter().all(|setting| setting.section != "Install"));
    if unit.value["enabled"] == true && !contents.is_empty() && lacks_install {
        let message =
            format!("unit `{shown}` is enabled, but has no [Install] section, so nothing will start it");
        unit.findings
            .push(Finding::warning(unit.at.key("enabled"), message).help("add `WantedBy=multi-user.target`"));
    }
    unit.child(&["dropins"]).each(|drop_in| {
        if drop_in.text("name").is_some_and(|name| !name.ends_with(".conf")) {
            let name = drop_in.shown("name");
            drop_in.error("name", format!("systemd would ignore drop-in `{name}`"), "end its name in .conf");
        }
        unit_file(drop_in, "drop-in");
    });
}

fn unit_file(file: &mut Entry<'_>, kind: &str) {
    let name = file.shown("name");
    if file.text("name").is_some_and(|name| name.contains(['/', '\0']) || name.len() > NAME_BYTES) {
        file.error(
            "name",
            format!("{kind} `{name}` is not a file name"),
            "give the name without a directory",
        );
    }
    if let Err(fault) = unit::parse(file.text("contents").unwrap_or_default()) {
        file.error("contents", format!("{kind} `{name}`: {fault}"), "end a line with `\\` to continue it");
    }
}

fn disk(disk: &mut Entry<'_>) {
    const LABEL_CHARACTERS: usize = 36;
    disk.path("device");
    disk.child(&["partitions"]).each(|partition| {
        match partition.text("label") {
            None if partition.value["number"].as_i64().unwrap_or(0) == 0 => {
                partition.error("number", "this partition has no number and no label".into(), "add one");
            }
            Some(label) if label.len() > LABEL_CHARACTERS || label.contains(':') => {
                let help = format!("use up to {LABEL_CHARACTERS} characters and no colon");
                partition.error("label", "this is not a partition label".into(), help);
            }
            _ => {}
        }
        for field in ["guid", "typeGuid"] {
            if partition.text(field).is_some_and(|guid| !guid.is_empty() && !is_guid(guid)) {
                partition.error(
                    field,
                    format!("`{field}` is not a GUID"),
                    "write hexadecimal digits as 8-4-4-4-12",
                );
            }
        }
    });
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn filesystem(filesystem: &mut Entry<'_>) {
    filesystem.path("device");
    filesystem.one_of("format", &FILESYSTEM_FORMATS);
    if filesystem.text("path").is_some_and(|path| !path.is_empty()) {
        filesystem.path("path");
        filesystem.require("format", "this file system");
    }
}

fn luks(volume: &mut Entry<'_>) {
    volume.require("device", "this LUKS volume");
    volume.path("device");
    volume.child(&["keyFile"]).resource("the key file");
    volume.child(&["clevis", "tang"]).each(|server| server.require("thumbprint", "this Tang server"));
}

fn raid(array: &mut Entry<'_>) {
    array.require("level", "this RAID array");
    array.require("devices", "this RAID array");
    array.one_of("level", &RAID_LEVELS);
}
