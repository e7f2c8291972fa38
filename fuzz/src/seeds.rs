//! First inputs, from the repository's examples and the strings in its tests.

use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_manifest::{Diagnostics, list_files, read_paths};
use serde_json::json;

type Seeds = io::Result<Vec<Vec<u8>>>;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// The string literals of Rust files, near enough.
fn literals(files: &[&str]) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for file in files {
        for line in fs::read_to_string(path(file))?.lines() {
            let raw =
                line.split("r#\"").skip(1).filter_map(|rest| Some(rest.split_once("\"#")?.0.to_owned()));
            let plain = line.match_indices('"').filter(|(at, _)| line[..*at].ends_with([' ', '(', '[']));
            let read = |at: usize| serde_json::Deserializer::from_str(&line[at..]).into_iter().next()?.ok();
            found.extend(raw.chain(plain.filter_map(|(at, _)| read(at))));
        }
    }
    Ok(found)
}

pub fn manifests() -> Seeds {
    let examples = list_files(&[path("examples")], &mut Diagnostics::default());
    let tests = literals(&["crates/manifest/tests/reading.rs", "crates/manifest/tests/editing.rs"])?;
    examples.iter().map(fs::read).chain(tests.into_iter().map(|text| Ok(text.into()))).collect()
}

/// Each config alone, and before itself and each other one.
pub fn configs() -> Seeds {
    let examples = read_paths(&[path("examples/fleet")], &mut Diagnostics::default());
    let mut configs: Vec<_> = examples.iter().map(|each| each.value()["spec"]["config"].clone()).collect();
    configs.retain(|config| config.is_object());
    let hash = json!({"hash": "sha256-3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d"});
    let remote = json!({"source": "https://a.test/", "httpHeaders": [{"name": "a", "value": "b"}]});
    let units = json!({"units": [{"name": "a.service", "mask": false, "dropins": [{"name": "b.conf", "contents": "[A]\nb=c"}]}]});
    let users = json!({"users": [{"name": "core", "sshAuthorizedKeys": ["a"], "groups": ["b"]}], "groups": [{"name": "b", "gid": 1}]});
    configs.extend([
        json!({"ignition": {"version": "2.2.0"}, "systemd": units, "passwd": users, "storage": {
            "files": [{"filesystem": "root", "path": "/a", "mode": 420, "append": false, "user": {"id": 1}, "contents": {"source": "data:,a"}}],
            "links": [{"filesystem": "root", "path": "/b", "target": "/a"}]}}),
        json!({"ignition": {"version": "3.5.0"}, "storage": {
            "files": [{"path": "/a", "contents": {"source": "data:,b", "verification": hash}, "append": [remote]}, {"path": "/c", "overwrite": true, "contents": remote}],
            "directories": [{"path": "/b", "group": {"name": "b"}}], "links": [{"path": "/d", "target": "a", "hard": true}]}}),
        json!({"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldExist": ["a"], "shouldNotExist": ["b"]}, "storage": {
            "disks": [{"device": "/dev/a", "partitions": [{"number": 1, "label": "a", "sizeMiB": 1}]}],
            "filesystems": [{"device": "/dev/a", "format": "xfs", "path": "/var"}]}}),
    ]);
    let pairs = configs.iter().flat_map(|first| configs.iter().map(move |second| format!("{first}{second}")));
    Ok(configs.iter().map(ToString::to_string).chain(pairs).map(Vec::from).collect())
}

pub fn data_urls() -> Seeds {
    let mut urls = literals(&["crates/ignition/src/data_url.rs", "crates/ignition/tests/configs.rs"])?;
    urls.retain(|text| text.starts_with("data:"));
    urls.push("data:;base64,H4sIAAAAAAAAA0sEAEO+t+gBAAAA".into());
    Ok(urls.into_iter().map(Vec::from).collect())
}

pub fn templates() -> Seeds {
    let texts = literals(&[
        "crates/template/tests/faults.rs",
        "crates/template/tests/language.rs",
        "crates/template/tests/sprig.rs",
    ])?;
    let whole = |text: String| if text.starts_with("{{") { text } else { format!("{{{{ {text} }}}}") };
    Ok(texts.into_iter().map(whole).map(Vec::from).collect())
}

/// The first name of each entry in the tables of functions.
pub fn function_names() -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for file in fs::read_dir(path("crates/template/src/functions"))? {
        let source = fs::read_to_string(file?.path())?;
        let entries =
            source.lines().filter_map(|line| line.strip_prefix("    (\"")?.split([' ', '"']).next());
        names.extend(entries.map(str::to_owned));
    }
    names.sort();
    Ok(names)
}

pub fn ranges() -> Seeds {
    let texts = literals(&["crates/repository/src/range.rs"])?;
    Ok(texts.into_iter().map(|text| (text + "\n1.2.3-rc.1").into()).collect())
}
