//! Applying configs to real directories.
#![cfg(test)]

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use drover_api::machine_config::MachineConfigSpec;
use drover_nodes::disk::{Activation, Disk, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

const WANTED: &str = "[Install]\nWantedBy=multi-user.target\n";

struct Host {
    /// The root is inside this, so that an escape would have somewhere to land.
    outside: TempDir,
    disk: Disk,
}

impl Host {
    fn with(files: &[(&str, &str)]) -> Self {
        let outside = TempDir::new().unwrap();
        let root = outside.path().join("root");
        fs::create_dir_all(root.join("var/lib")).unwrap();
        for (path, contents) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            match contents.strip_prefix("-> ") {
                Some(target) => symlink(target, root.join(path)).unwrap(),
                None => fs::write(root.join(path), contents).unwrap(),
            }
        }
        Self { disk: Disk::owned_by_caller(&root).unwrap(), outside }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.outside.path().join("root").join(path)
    }

    fn read(&self, path: &str) -> String {
        let link = fs::read_link(self.at(path)).map(|target| format!("-> {}", target.display()));
        link.or_else(|_| fs::read_to_string(self.at(path))).unwrap_or_else(|_| "missing".to_owned())
    }

    fn try_apply(&self, config: Value) -> Result<(), Error> {
        let spec = spec(config);
        self.disk.apply(&self.disk.plan("test", &spec)?, None)?;
        assert_eq!(self.disk.verify(&spec)?.differences, []);
        assert_eq!(self.disk.plan("test", &spec)?.changes, []);
        Ok(())
    }

    fn apply(&self, config: Value) {
        self.try_apply(config).unwrap();
    }

    fn drift(&self) -> Vec<String> {
        self.disk.drift(&self.disk.installed().unwrap().unwrap()).iter().map(ToString::to_string).collect()
    }

    /// Everything in and around the root, except drover's own record.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        fn walk(directory: &Path, tree: &mut BTreeMap<PathBuf, (u32, Vec<u8>)>) {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                if path.ends_with("var/lib/drover") {
                    continue;
                } else if found.is_dir() {
                    walk(&path, tree);
                }
                let link = fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes());
                tree.insert(
                    path.clone(),
                    (found.mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()),
                );
            }
        }
        let mut tree = BTreeMap::new();
        walk(self.outside.path(), &mut tree);
        tree
    }
}

fn spec(mut config: Value) -> MachineConfigSpec {
    config["ignition"] = json!({"version": "3.5.0"});
    MachineConfigSpec { config: Some(config), ..MachineConfigSpec::default() }
}

fn file(path: &str, text: &str) -> Value {
    json!({"path": path, "contents": {"source": format!("data:,{text}")}})
}

fn files(files: &[(&str, &str)]) -> Value {
    json!({"storage": {"files": files.iter().map(|(path, text)| file(path, text)).collect::<Vec<_>>()}})
}

fn units(units: Value) -> Value {
    json!({"systemd": {"units": units}})
}

#[test]
fn the_hosts_own_file_comes_back_and_a_new_one_goes_however_often_they_were_changed() {
    let host = Host::with(&[("etc/own", "original")]);
    fs::set_permissions(host.at("etc/own"), Permissions::from_mode(0o640)).unwrap();
    let before = host.tree();
    for version in ["first", "second"] {
        host.apply(files(&[("/etc/own", version), ("/etc/new.d/deep/new", version)]));
        assert_eq!([host.read("etc/own"), host.read("etc/new.d/deep/new")], [version; 2]);
    }
    host.apply(json!({}));
    assert_eq!(host.tree(), before);
    assert_eq!(fs::read_dir(host.at("var/lib/drover/copies")).unwrap().count(), 0);
}

#[test]
fn a_directory_that_someone_has_put_files_in_outlives_its_config() {
    let host = Host::with(&[]);
    host.apply(json!({"storage": {"directories": [{"path": "/data"}]}}));
    fs::write(host.at("data/precious"), "mine").unwrap();
    host.disk.apply(&host.disk.plan("none", &spec(json!({}))).unwrap(), None).unwrap();
    assert_eq!(host.read("data/precious"), "mine");
}

#[test]
fn every_obstacle_is_named_before_anything_is_written() {
    let host = Host::with(&[("etc/a", "a file"), ("etc/dir/kept", ""), ("alias", "-> var/lib")]);
    let before = host.tree();
    let paths =
        ["/etc/fine", "/etc/a/b", "/etc/dir", "/alias/drover/state.json", "/run/machine-config-daemon-force"];
    let Err(Error::Refused(reasons)) = host.try_apply(files(&paths.map(|path| (path, "x")))) else {
        panic!()
    };
    assert_eq!(reasons.len(), 4, "{reasons:?}");
    assert!(reasons.contains(&"/etc/a/b: /etc/a is not a directory on this host".to_owned()));
    assert_eq!(host.tree(), before);
}

#[test]
fn a_write_that_fails_halfway_is_undone_whole() {
    let host = Host::with(&[("etc/own", "original")]);
    host.apply(files(&[("/etc/old", "old")]));
    let plan = host
        .disk
        .plan("new", &spec(files(&[("/etc/made/a", ""), ("/etc/own", "new"), ("/etc/z/b", "")])))
        .unwrap();
    fs::write(host.at("etc/z"), "put in the way after the plan was made").unwrap();
    let before = host.tree();

    let failure = host.disk.apply(&plan, None).unwrap_err();
    assert!(matches!(failure, Error::Undone(_)), "{failure}");
    assert_eq!((host.tree(), host.drift()), (before, vec![]));
    assert_eq!(host.disk.installed().unwrap().unwrap().name, "test");
}

#[test]
fn two_paths_that_are_one_file_on_this_host_are_refused() {
    let host = Host::with(&[("usr/lib/keep", ""), ("lib", "-> usr/lib")]);
    let before = host.tree();
    assert!(matches!(host.try_apply(files(&[("/lib/x", "1"), ("/usr/lib/x", "2")])), Err(Error::Undone(_))));
    assert_eq!(host.tree(), before);
}

#[test]
fn no_link_leads_out_of_the_root() {
    let host = Host::with(&[("up", "-> ../../.."), ("last", "-> ../victim")]);
    let victim = host.outside.path().join("victim");
    fs::write(&victim, "untouched").unwrap();
    let twin = host.outside.path().strip_prefix("/").unwrap();
    fs::create_dir_all(host.at("").join(twin)).unwrap();
    symlink(host.outside.path(), host.at("absolute")).unwrap();

    host.apply(files(&[("/up/victim", "1"), ("/absolute/victim", "2"), ("/last", "3")]));
    assert_eq!(
        ["victim", twin.join("victim").to_str().unwrap(), "last"].map(|path| host.read(path)),
        ["1", "2", "3"]
    );
    host.apply(json!({"storage": {"links": [{"path": "/hard", "target": "/last", "hard": true}], "files": [file("/last", "3")]}}));
    assert_eq!(
        (fs::read_to_string(&victim).unwrap().as_str(), victim.metadata().unwrap().nlink()),
        ("untouched", 1)
    );
}

#[test]
fn every_difference_is_reported_at_once_without_contents_and_undoing_them_heals() {
    let host = Host::with(&[]);
    let mut config = files(&[("/both", "a%0Asecret%0A"), ("/gone", ""), ("/swapped", "")]);
    config["storage"]["links"] = json!([{"path": "/link", "target": "/a"}]);
    host.apply(config.clone());
    fs::write(host.at("both"), "a\nSECRET\n").unwrap();
    fs::set_permissions(host.at("both"), Permissions::from_mode(0o1644)).unwrap();
    ["gone", "swapped", "link"].iter().for_each(|path| fs::remove_file(host.at(path)).unwrap());
    fs::create_dir(host.at("swapped")).unwrap();
    symlink("/a ", host.at("link")).unwrap();

    let expected = [
        "/both: mode is 1644 (rw-r--r-T), expected 0644 (rw-r--r--): the sticky bit is set",
        "/both: contents differ from line 2: the size is unchanged at 9 bytes",
        "/gone: is missing, expected a file",
        "/link: links to /a\\u{20}, expected /a",
        "/swapped: is a directory, expected a file",
    ];
    assert_eq!(host.drift(), expected);
    host.apply(config);
    assert_eq!(host.drift(), [""; 0]);
}

#[test]
fn a_masked_unit_is_usable_again_once_unmasked_and_an_emptied_drop_in_stops_applying() {
    let host = Host::with(&[("etc/systemd/system/theirs.service", "-> /dev/null")]);
    let config = |mask: bool, drop_in: &str| {
        let own = json!({"name": "a.service", "contents": WANTED, "mask": mask, "dropins": [{"name": "b.conf", "contents": drop_in}]});
        units(json!([own, {"name": "theirs.service", "mask": mask}]))
    };
    let read = || {
        ["a.service", "a.service.d/b.conf", "theirs.service"]
            .map(|name| host.read(&format!("etc/systemd/system/{name}")))
    };
    host.apply(config(true, "[Unit]\n"));
    assert_eq!(read(), ["-> /dev/null", "[Unit]\n", "-> /dev/null"]);
    host.apply(config(false, ""));
    assert_eq!(read(), [WANTED, "", "missing"]);
}

#[test]
fn the_hosts_units_are_enabled_and_disabled_and_go_back_to_how_they_were() {
    let wants = |name: &str| format!("etc/systemd/system/multi-user.target.wants/{name}");
    let host = Host::with(&[
        ("usr/lib/systemd/system/off@.service", WANTED),
        ("usr/lib/systemd/system/on.service", WANTED),
        (&wants("on.service"), "-> /usr/lib/systemd/system/on.service"),
    ]);
    let before = host.tree();
    let states = [("off@1.service", true), ("on.service", false), ("absent.service", true)];
    host.apply(units(states.map(|(name, enabled)| json!({"name": name, "enabled": enabled})).into()));
    assert_eq!(host.read(&wants("off@1.service")), "-> /usr/lib/systemd/system/off@.service");
    assert_eq!(host.read(&wants("on.service")), "missing");
    assert_eq!(host.read("etc/systemd/system-preset/20-drover.preset"), "enable absent.service\n");
    host.apply(json!({}));
    assert_eq!(host.tree(), before);
}

#[test]
fn keys_go_privately_in_the_users_own_home() {
    let host = Host::with(&[("etc/passwd", "core:x:1000:1000::/var/home/core:/bin/sh\n")]);
    host.apply(json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["one", "two\n"]}]}}));
    let keys = "var/home/core/.ssh/authorized_keys.d/ignition";
    assert_eq!(host.read(keys), "one\ntwo\n");
    assert_eq!(
        [keys, "var/home/core/.ssh"].map(|path| host.at(path).metadata().unwrap().mode() & 0o7777),
        [0o600, 0o700]
    );
}

#[test]
fn state_of_version_1_opens_whole_and_a_newer_one_is_left_alone() {
    let copy = "var/lib/drover/copies/0682c5f2076f099c34cfdd15a9e063849ed437a49677e6fcc5b4198c76575be5";
    let caller = fs::metadata(TempDir::new().unwrap()).unwrap();
    let state = include_str!("state-v1.json")
        .replace("1234", &caller.uid().to_string())
        .replace("5678", &caller.gid().to_string());
    let host = Host::with(&[
        ("var/lib/drover/state.json", &state),
        (copy, "original"),
        ("etc/own", ""),
        ("etc/made/link", "-> own"),
    ]);
    let activation = host.disk.installed().unwrap().unwrap().activation;
    assert_eq!(activation, Some(Activation::Reboot { boot_id: "first".into(), failures: 0 }));
    host.apply(json!({}));
    assert_eq!((host.read("etc/own").as_str(), host.at("etc/made").exists()), ("original", false));

    fs::write(host.at("var/lib/drover/state.json"), r#"{"version": 2}"#).unwrap();
    assert!(host.try_apply(json!({})).unwrap_err().to_string().contains("it has version 2"));
}

fn any_config() -> impl Strategy<Value = Value> {
    let path = prop::sample::select(&[
        "/a", "/a/b", "/a/b/c", "/own", "/own/x", "/dir", "/dir/own", "/link", "/link/y",
    ]);
    prop::collection::btree_map(path, (0..5, 0..3u32), 0..4).prop_map(|entries| {
        let mut storage = json!({"files": [], "directories": [], "links": []});
        for (path, (kind, variant)) in entries {
            let (list, entry) = match kind {
                0 => ("directories", json!({"path": path, "mode": 0o750 + variant, "overwrite": true})),
                1 => (
                    "links",
                    json!({"path": path, "target": (["/dir", "own", "/nowhere"][variant as usize])}),
                ),
                2 => ("links", json!({"path": path, "target": "/dir/own", "hard": true})),
                _ => ("files", file(path, &variant.to_string())),
            };
            storage[list].as_array_mut().unwrap().push(entry);
        }
        json!({"storage": storage})
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_series_of_configs_is_applied_or_changes_nothing_and_leaves_no_trace(configs in prop::collection::vec(any_config(), 1..6)) {
        let host = Host::with(&[("own", "one"), ("dir/own", "two"), ("link", "-> dir")]);
        let pristine = host.tree();
        for config in configs {
            let before = host.tree();
            if host.try_apply(config).is_err() {
                prop_assert_eq!(host.tree(), before);
            }
        }
        host.apply(json!({}));
        prop_assert_eq!(host.tree(), pristine);
    }
}
