//! Seeded Ignition configs for one host, which stay clear of the differences that docs/config-server.md lists.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::tree::root_with;

const UNIT: &str = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";

const HOST: [(&str, &str); 8] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:1200:1300::/srv:/bin/sh\n"),
    ("etc/group", "root:x:0:\nweb:x:1300:\n"),
    ("etc/selinux/config", "SELINUXTYPE=none\n"),
    ("etc/file0", "the host's\n"),
    ("etc/file1", "the host's\n"),
    ("etc/directory0/file0", "the host's\n"),
    ("srv/file2", "the host's\n"),
    ("usr/lib/systemd/system/unit0.service", UNIT),
];

/// `/opt` is an absolute link, as on ostree.
const PARENTS: [&str; 7] = [
    "/etc",
    "/srv",
    "/opt",
    "/etc/directory0",
    "/etc/directory1",
    "/etc/directory1/directory0",
    "/new/deep é",
];

const ZIPPED: &str = "data:;base64,H4sIAAAAAAACA6vKLChITeECAKwAOscHAAAA";

pub fn host() -> TempDir {
    let scratch = root_with(&HOST);
    std::fs::create_dir(scratch.path().join("root/usr/opt")).unwrap();
    symlink("/usr/opt", scratch.path().join("root/opt")).unwrap();
    symlink("file1", scratch.path().join("root/etc/file3")).unwrap();
    scratch
}

/// A config without its version.
pub fn config(seed: u64) -> Value {
    let rng = &mut Rng::with_seed(seed);
    let files = nodes(rng, "file", |rng, file| {
        (file["overwrite"], file["contents"]) = (true.into(), contents(rng));
        file["mode"] = json!(rng.choice([None, Some(0o400), Some(0o600), Some(0o664), Some(0o755)]));
        file["append"] = (0..rng.u8(..5).saturating_sub(2)).map(|_| contents(rng)).collect();
    });
    let directories = nodes(rng, "directory", |rng, directory| {
        directory["mode"] = json!(rng.choice([None, Some(0o700), Some(0o775)]));
    });
    let links = nodes(rng, "link", |rng, link| match files.get(rng.usize(..8)) {
        Some(file) if rng.bool() => {
            *link = json!({"path": link["path"], "target": file["path"], "hard": true})
        }
        _ => {
            link["target"] = json!(rng.choice(["/etc/file0", "../absent", "file1", "/"]));
            for owner in ["user", "group"] {
                link[owner] = json!({"id": rng.choice([0, 77])});
            }
        }
    });
    let units: Vec<_> = (0..rng.u8(..4)).map(|number| unit(rng, number)).collect();
    json!({"storage": {"files": files, "directories": directories, "links": links}, "systemd": {"units": units}})
}

fn nodes(rng: &mut Rng, name: &str, mut fill: impl FnMut(&mut Rng, &mut Value)) -> Vec<Value> {
    let mut nodes = BTreeMap::new();
    for _ in 0..rng.u8(..8) {
        let path = format!("{}/{name}{}", rng.choice(PARENTS).unwrap(), rng.u8(..4));
        let mut owner =
            || rng.choice([Value::Null, json!({"id": 0}), json!({"id": 77}), json!({"name": "web"})]);
        let mut node = json!({"path": path, "user": owner(), "group": owner()});
        fill(rng, &mut node);
        nodes.insert(path, node);
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    rng.shuffle(&mut nodes);
    nodes
}

fn contents(rng: &mut Rng) -> Value {
    let text: String =
        (0..rng.u8(..20)).map(|_| rng.choice(['a', '+', ' ', '\n', '%', '#', 'é', '\0']).unwrap()).collect();
    let escaped = text
        .bytes()
        .map(|byte| if b"a+".contains(&byte) { char::from(byte).into() } else { format!("%{byte:02X}") });
    match rng.u8(..5) {
        0 => json!({"compression": "gzip", "source": ZIPPED}),
        1 | 2 => {
            json!({"source": format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(&text))})
        }
        _ => json!({"source": format!("data:,{}", escaped.collect::<String>())}),
    }
}

/// Number 0 is the host's own.
fn unit(rng: &mut Rng, number: u8) -> Value {
    let name = format!("unit{number}.service");
    let drop_in =
        |index| json!({"name": format!("{index}.conf"), "contents": rng.choice(["", "[Service]\nNice=5\n"])});
    let drop_ins: Vec<_> = (0..number).map(drop_in).collect();
    if rng.u8(..4) == 0 {
        return json!({"name": name, "mask": true, "dropins": drop_ins});
    }
    let contents = (number > 0 || rng.bool()).then_some(UNIT);
    json!({"name": name, "contents": contents, "dropins": drop_ins, "enabled": rng.bool().then_some(true)})
}
