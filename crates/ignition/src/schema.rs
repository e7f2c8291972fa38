//! The fields of Ignition spec 3, when each arrived, and how each list merges.

use serde_json::Value;

pub(crate) enum Shape {
    Text,
    Flag,
    Integer,
    Object(&'static [Field]),
    List(&'static Shape, Identity),
}

/// What makes two items of a list the same item.
#[derive(Clone, Copy)]
pub(crate) enum Identity {
    /// Nothing: lists are concatenated.
    None,
    /// The text itself.
    Itself,
    /// One field.
    By(&'static str),
    /// The number, or the label if the number is left to the partitioner.
    Partition,
}

impl Identity {
    pub fn of(self, item: &Value) -> Option<String> {
        let key = match self {
            Self::None => return None,
            Self::Itself => item,
            Self::By(field) => &item[field],
            Self::Partition => match item["number"].as_i64().filter(|number| *number != 0) {
                Some(number) => return Some(format!("number {number}")),
                None => return item["label"].as_str().map(|label| format!("label {label}")),
            },
        };
        key.as_str().map(str::to_owned)
    }
}

pub(crate) struct Field {
    pub name: &'static str,
    pub shape: Shape,
    /// The first 3.x that has this field.
    pub since: u8,
    /// Lists that share a space cannot hold the same key: a link displaces a file at its path.
    pub space: &'static str,
}

pub(crate) const fn field(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, since: 0, space: name }
}

impl Field {
    const fn since(self, minor: u8) -> Self {
        Self { since: minor, ..self }
    }

    const fn sharing(self, space: &'static str) -> Self {
        Self { space, ..self }
    }
}

use Identity::By;
use Shape::{Flag, Integer, List, Object, Text};

pub(crate) const TEXT_SET: Shape = List(&Text, Identity::Itself);
const TEXT_SEQUENCE: Shape = List(&Text, Identity::None);
pub(crate) const OWNER: Shape = Object(&[field("id", Integer), field("name", Text)]);
pub(crate) const TIMEOUTS: Shape =
    Object(&[field("httpResponseHeaders", Integer), field("httpTotal", Integer)]);

pub(crate) const RESOURCE: Shape = Object(&[
    field("compression", Text),
    field("httpHeaders", List(&Object(&[field("name", Text), field("value", Text)]), By("name"))).since(1),
    field("source", Text),
    field("verification", Object(&[field("hash", Text)])),
]);

pub(crate) const SECURITY: Shape =
    Object(&[field("tls", Object(&[field("certificateAuthorities", List(&RESOURCE, By("source")))]))]);

const IGNITION: Shape = Object(&[
    field("config", Object(&[field("merge", List(&RESOURCE, By("source"))), field("replace", RESOURCE)])),
    field(
        "proxy",
        Object(&[field("httpProxy", Text), field("httpsProxy", Text), field("noProxy", TEXT_SET)]),
    )
    .since(1),
    field("security", SECURITY),
    field("timeouts", TIMEOUTS),
    field("version", Text),
]);

const USER: Shape = Object(&[
    field("gecos", Text),
    field("groups", TEXT_SET),
    field("homeDir", Text),
    field("name", Text),
    field("noCreateHome", Flag),
    field("noLogInit", Flag),
    field("noUserGroup", Flag),
    field("passwordHash", Text),
    field("primaryGroup", Text),
    field("shell", Text),
    field("shouldExist", Flag).since(2),
    field("sshAuthorizedKeys", TEXT_SET),
    field("system", Flag),
    field("uid", Integer),
]);

const GROUP: Shape = Object(&[
    field("gid", Integer),
    field("name", Text),
    field("passwordHash", Text),
    field("shouldExist", Flag).since(2),
    field("system", Flag),
]);

pub(crate) const PASSWD: Shape =
    Object(&[field("groups", List(&GROUP, By("name"))), field("users", List(&USER, By("name")))]);

/// A file, directory or link: the fields they share, then the given ones.
macro_rules! node {
    ($($own:expr),*) => {
        Object(&[field("path", Text), field("overwrite", Flag), field("user", OWNER), field("group", OWNER), $($own),*])
    };
}
pub(crate) use node;

const FILE: Shape = node![
    field("mode", Integer),
    field("contents", RESOURCE),
    field("append", List(&RESOURCE, Identity::None))
];
const DIRECTORY: Shape = node![field("mode", Integer)];
const LINK: Shape = node![field("hard", Flag), field("target", Text)];

const PARTITION: Shape = Object(&[
    field("guid", Text),
    field("label", Text),
    field("number", Integer),
    field("resize", Flag).since(2),
    field("shouldExist", Flag),
    field("sizeMiB", Integer),
    field("startMiB", Integer),
    field("typeGuid", Text),
    field("wipePartitionEntry", Flag),
]);

const DISK: Shape = Object(&[
    field("device", Text),
    field("partitions", List(&PARTITION, Identity::Partition)),
    field("wipeTable", Flag),
]);

const FILESYSTEM: Shape = Object(&[
    field("device", Text),
    field("format", Text),
    field("label", Text),
    field("mountOptions", TEXT_SEQUENCE).since(1),
    field("options", TEXT_SEQUENCE),
    field("path", Text),
    field("uuid", Text),
    field("wipeFilesystem", Flag),
]);

const TANG: Shape =
    Object(&[field("advertisement", Text).since(4), field("thumbprint", Text), field("url", Text)]);

const CLEVIS: Shape = Object(&[
    field("custom", Object(&[field("config", Text), field("needsNetwork", Flag), field("pin", Text)])),
    field("tang", List(&TANG, By("url"))),
    field("threshold", Integer),
    field("tpm2", Flag),
]);

const LUKS: Shape = Object(&[
    field("cex", Object(&[field("enabled", Flag)])).since(5),
    field("clevis", CLEVIS),
    field("device", Text),
    field("discard", Flag).since(4),
    field("keyFile", RESOURCE),
    field("label", Text),
    field("name", Text),
    field("openOptions", TEXT_SET).since(4),
    field("options", TEXT_SEQUENCE),
    field("uuid", Text),
    field("wipeVolume", Flag),
]);

pub(crate) const RAID: Shape = Object(&[
    field("devices", TEXT_SET),
    field("level", Text),
    field("name", Text),
    field("options", TEXT_SEQUENCE),
    field("spares", Integer),
]);

const STORAGE: Shape = Object(&[
    field("directories", List(&DIRECTORY, By("path"))).sharing("nodes"),
    field("disks", List(&DISK, By("device"))),
    field("files", List(&FILE, By("path"))).sharing("nodes"),
    field("filesystems", List(&FILESYSTEM, By("device"))),
    field("links", List(&LINK, By("path"))).sharing("nodes"),
    field("luks", List(&LUKS, By("name"))).since(2),
    field("raid", List(&RAID, By("name"))),
]);

pub(crate) const DROP_INS: Shape = List(&Object(&[field("contents", Text), field("name", Text)]), By("name"));

const UNIT: Shape = Object(&[
    field("contents", Text),
    field("dropins", DROP_INS),
    field("enabled", Flag),
    field("mask", Flag),
    field("name", Text),
]);

const KERNEL_ARGUMENTS: Shape = Object(&[
    field("shouldExist", TEXT_SET).sharing("arguments"),
    field("shouldNotExist", TEXT_SET).sharing("arguments"),
]);

pub(crate) const CONFIG: Shape = Object(&[
    field("ignition", IGNITION),
    field("kernelArguments", KERNEL_ARGUMENTS).since(3),
    field("passwd", PASSWD),
    field("storage", STORAGE),
    field("systemd", Object(&[field("units", List(&UNIT, By("name")))])),
]);

/// The items of a list that may be absent.
pub(crate) fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The items of a list that may be absent, which stays absent.
pub(crate) fn items_mut<'a>(
    config: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    config.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
