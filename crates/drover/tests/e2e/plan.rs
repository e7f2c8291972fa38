//! `drover plan` with no cluster: against a directory, and against a git revision.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::objects::{config_map, file_config, machine_set, site};
use crate::support::{Scratch, assert_has, run};

/// A plan's objects, as `action Kind name`.
pub fn objects(plan: &Value) -> Vec<String> {
    let line = |each: &Value| ["action", "kind", "name"].map(|key| each[key].as_str().unwrap()).join(" ");
    plan["objects"].as_array().unwrap().iter().map(line).collect()
}

/// A plan's consequences, as `effect name=count clusters when`, less the parts that they lack.
pub fn consequences(plan: &Value) -> Vec<String> {
    let line = |each: &Value| {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let subject = |subject: &Value| {
            text(&subject["name"])
                + &subject["count"].as_u64().map(|count| format!("={count}")).unwrap_or_default()
        };
        let mut words = vec![text(&each["effect"])];
        words.extend(each["subjects"].as_array().unwrap().iter().map(subject));
        words.extend(each["clusters"].as_array().unwrap().iter().map(|name| format!("@{}", text(name))));
        words.extend((each["when"] != "synced").then(|| text(&each["when"])));
        words.join(" ")
    };
    plan["consequences"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn plan(scratch: &Scratch, words: &str) -> Value {
    scratch.drover(&format!("plan -o json {words}")).exited(0).json()
}

#[track_caller]
fn git(scratch: &Scratch, words: &str) -> String {
    let mut command = Command::new("git");
    command
        .current_dir(scratch.path(""))
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE");
    run(command.args(["-c", "user.name=a", "-c", "user.email=a@example"]).args(words.split(' ')))
        .exited(0)
        .stdout
}

fn commit(scratch: &Scratch) {
    for words in ["init -q", "add -A", "commit -qm change"] {
        git(scratch, words);
    }
}

fn labelled_site(name: &str, number: u8, group: &str) -> Value {
    let mut site = site(name, number);
    site["spec"]["clusters"][0]["clusterLabels"] = json!({"group": group});
    site
}

fn list_sites(scratch: &Scratch, names: &[&str]) {
    let files: Vec<_> = names.iter().map(|name| format!("{name}.yaml")).collect();
    scratch.save("sites/kustomization.yaml", &json!({"generators": files}));
}

/// Three committed sites, and a policy for two of them.
fn hub() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(".drover.yaml", "sourceCrs: reference\n");
    scratch.save("reference/extra-manifest/motd.yaml", &file_config("motd", "/etc/motd", "hello\n"));
    for (number, (name, group)) in (1..).zip([("east", "du"), ("north", "du"), ("west", "cu")]) {
        scratch.save(&format!("sites/{name}.yaml"), &labelled_site(name, number, group));
    }
    list_sites(&scratch, &["east", "north", "west"]);
    save_policy(&scratch, "one\n", "0-1");
    commit(&scratch);
    scratch
}

fn save_policy(scratch: &Scratch, chrony: &str, cpus: &str) {
    let mut config = file_config("chrony", "/etc/chrony.conf", chrony);
    config["metadata"]["labels"]["machineconfiguration.openshift.io/role"] = "master".into();
    scratch.save("reference/Chrony.yaml", &config);
    let spec = json!({"cpu": {"reserved": cpus}, "nodeSelector": {"node-role.kubernetes.io/master": ""}});
    let profile = json!({"apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile", "metadata": {"name": "cpus"}, "spec": spec});
    scratch.save("reference/Profile.yaml", &profile);
    let files = ["Chrony.yaml", "Profile.yaml"].map(|file| json!({"fileName": file, "policyName": "config"}));
    let (metadata, spec) = (
        json!({"name": "du", "namespace": "ztp"}),
        json!({"bindingRules": {"group": "du"}, "sourceFiles": files}),
    );
    scratch.save("policies/du.yaml", &json!({"apiVersion": "ran.openshift.io/v1", "kind": "PolicyGenTemplate", "metadata": metadata, "spec": spec}));
}

#[test]
fn a_plan_names_the_pool_the_file_and_the_config_and_fails_only_on_what_it_is_told_to() {
    let scratch = Scratch::new();
    for (side, server, replicas) in [("old", "a", 3), ("new", "b", 4)] {
        scratch.save(&format!("{side}/set.yaml"), &machine_set("worker", replicas));
        scratch.save(
            &format!("{side}/ntp.yaml"),
            &file_config("50-ntp", "/etc/chrony.conf", &format!("server {server}\nrtcsync\n")),
        );
    }
    let text = scratch.drover("plan new --from old --fail-on destroy").exited(0).stdout;
    let expected = "\
Consequences
  REBOOT  pool worker (3 nodes): drain and reboot, 1 at a time
      /etc/chrony.conf changes, by MachineConfig 50-ntp in new/ntp.yaml
          @@ -1,2 +1,2 @@
          -server a
          +server b
           rtcsync
  CREATE  MachineSet openshift-machine-api/worker (1 machine): grows from 3 to 4

Objects: 2 changed
Impact:  reboot 3 nodes, create 1 machine
";
    assert_has(&text, expected);
    let markdown =
        scratch.drover("plan new --from old -o markdown --fail-on destroy,reboot").exited(1).stdout;
    ["This change fails `--fail-on reboot`", "- **REBOOT** pool `worker` (3 nodes)", "    +server b\n"]
        .iter()
        .for_each(|part| assert_has(&markdown, part));
    let back =
        scratch.drover("plan old --from new -o json --fail-on refused --fail-on destroy").exited(1).json();
    assert_eq!(back["failedOn"], json!(["destroy"]));
    assert_has(
        &scratch.drover("plan old --from old --fail-on reboot").exited(0).stdout,
        "Objects: no changes",
    );
}

#[test]
fn no_output_shows_a_secret() {
    let scratch = Scratch::new();
    for (side, password) in [("old", "hunter2"), ("new", "swordfish")] {
        let mut config = file_config("token", "/etc/token", "");
        config["spec"]["config"]["storage"]["files"][0] =
            json!({"path": "/etc/token", "mode": 0o600, "contents": {"source": format!("data:,{password}")}});
        scratch.save(&format!("{side}/a.yaml"), &config);
        // This one inherits the mode.
        config["metadata"]["name"] = "token-override".into();
        config["spec"]["config"]["storage"]["files"][0]["mode"].take();
        scratch.save(&format!("{side}/b.yaml"), &config);
        scratch.save(&format!("{side}/c.yaml"), &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": side}, "data": {"a": password}}));
        let metadata = json!({"name": "slips", "password": password});
        scratch.save(&format!("{side}/d.yaml"), &json!({"apiVersion": "v1", "kind": "secret", "metadata": metadata, "stringdata": {"a": password}}));
    }
    for format in ["text", "json", "markdown"] {
        let text = scratch.drover(&format!("plan new --from old --diffs all -o {format}")).exited(0).stdout;
        assert!(
            text.contains("(hidden, changed)") && !text.contains("hunter2") && !text.contains("swordfish"),
            "{text}"
        );
    }
}

#[test]
fn a_renamed_host_a_lost_bmc_secret_and_a_move_between_paths_are_not_planned_as_harmless() {
    let scratch = Scratch::new();
    let host = |name: &str| {
        let spec = json!({"bmc": {"address": "redfish://192.0.2.1", "credentialsName": "bmc"}});
        json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name, "namespace": "east"}, "spec": spec})
    };
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc", "namespace": "east"}});
    for (file, object) in [
        ("old/a/host", host("first")),
        ("old/a/secret", secret.clone()),
        ("old/b/map", config_map("a")),
        ("renamed/host", host("second")),
        ("renamed/secret", secret),
        ("moved/a/map", config_map("a")),
        ("moved/b/host", host("first")),
    ] {
        scratch.save(&format!("{file}.yaml"), &object);
    }
    assert_eq!(
        consequences(&plan(&scratch, "renamed --from old/a")),
        ["wipe east/second", "wipe east/first approved"]
    );
    let moved = plan(&scratch, "moved/a moved/b --from old");
    assert_eq!(consequences(&moved), ["detach east/first"]);
    assert_has(&moved["notes"].to_string(), "From one PATH to another: 2 objects");
}

#[test]
fn a_config_whose_kind_or_name_a_server_would_refuse_is_an_error() {
    let scratch = Scratch::new();
    scratch.save("old/a.yaml", &file_config("a", "/etc/a", ""));
    let mut misspelt = file_config("a", "/etc/a", "");
    misspelt["kind"] = "machineconfig".into();
    scratch.save("new/a.yaml", &misspelt);
    assert_has(&scratch.drover("plan new --from old").refusal(), "did you mean `MachineConfig`?");
    scratch.save("new/a.yaml", &file_config("Not so", "/etc/a", ""));
    for words in ["plan new --from old", "check new"] {
        assert_has(&scratch.drover(words).exited(2).stderr, "this is not a valid name");
    }
}

#[test]
fn a_revision_is_read_without_a_hook_or_a_filter_and_leaves_the_checkout_alone() {
    let scratch = Scratch::new();
    scratch.write(".gitattributes", "*.yaml filter=trap export-ignore\n");
    scratch.save("shared/a.yaml", &config_map("a"));
    scratch.save("gone/b.yaml", &config_map("b"));
    fs::create_dir(scratch.path("kept")).unwrap();
    std::os::unix::fs::symlink("../shared/a.yaml", scratch.path("kept/link.yaml")).unwrap();
    commit(&scratch);
    git(&scratch, "config filter.trap.smudge ./trap");
    for script in ["trap", ".git/hooks/post-checkout"] {
        scratch.write(script, "#!/bin/sh\ntouch \"$(git rev-parse --git-dir)/sprung\"\n");
        fs::set_permissions(scratch.path(script), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::remove_dir_all(scratch.path("gone")).unwrap();
    scratch.save("added/c.yaml", &config_map("c"));
    let index = fs::read(scratch.path(".git/index")).unwrap();

    let all = plan(&scratch, "kept gone added --from HEAD");
    assert_eq!(objects(&all), ["delete ConfigMap b", "create ConfigMap c"]);
    assert_eq!(all["objects"][0]["source"], "gone/b.yaml");
    assert_eq!(objects(&plan(&scratch, "gone --from HEAD")), ["delete ConfigMap b"]);
    assert_eq!(objects(&plan(&scratch, "added --from HEAD")), ["create ConfigMap c"]);
    assert_eq!((fs::read(scratch.path(".git/index")).unwrap(), scratch.read(".git/sprung")), (index, None));
    assert_has(&scratch.drover("plan typo --from HEAD").refusal(), "typo does not exist, here or in HEAD");
    assert_has(&scratch.drover("plan kept --from=--output=x").refusal(), "neither a directory nor a commit");
}

#[test]
fn a_site_that_leaves_is_held_whole_and_still_fails_the_gate() {
    let scratch = hub();
    list_sites(&scratch, &["east", "north"]);
    let removal = scratch.drover("plan sites --from HEAD -o json --fail-on destroy").exited(1).json();
    assert!(
        objects(&removal).iter().all(|line| line.starts_with("hold "))
            && objects(&removal).contains(&"hold ConfigMap west".into())
    );
    for expected in ["wipe west/west.example approved", "detach west approved"] {
        assert!(consequences(&removal).contains(&expected.into()), "{:#?}", consequences(&removal));
    }
}

#[test]
fn a_change_to_what_sites_share_reaches_sites_whose_files_are_the_same() {
    let scratch = hub();
    let annotations = json!({"argocd.argoproj.io/sync-wave": "2"});
    let metadata = json!({"name": "{{ .Cluster.ClusterName }}", "namespace": "{{ .Cluster.ClusterName }}", "annotations": annotations});
    let add_ons = |is_on: bool| json!({"apiVersion": "agent.open-cluster-management.io/v1", "kind": "KlusterletAddonConfig", "metadata": metadata, "spec": {"on": is_on}});
    let mut east = labelled_site("east", 1, "du");
    east["spec"]["crTemplates"] = json!({"KlusterletAddonConfig": "../overrides/add-ons.yaml"});
    scratch.save("sites/east.yaml", &east);
    scratch.save("overrides/add-ons.yaml", &add_ons(false));
    commit(&scratch);
    assert_eq!(objects(&plan(&scratch, "sites --from HEAD")), [""; 0]);
    scratch.save("overrides/add-ons.yaml", &add_ons(true));
    assert_eq!(objects(&plan(&scratch, "sites --from HEAD")), ["update KlusterletAddonConfig east"]);
    commit(&scratch);

    let edits: [&dyn Fn(); 4] = [
        &|| {
            scratch.save("reference/extra-manifest/motd.yaml", &file_config("motd", "/etc/motd", "goodbye\n"))
        },
        &|| scratch.save("reference/extra-manifest/more.yaml", &file_config("more", "/etc/more", "")),
        &|| fs::remove_file(scratch.path("reference/extra-manifest/more.yaml")).unwrap(),
        &|| scratch.save("sites/extra-manifest/own.yaml", &file_config("own", "/etc/own", "")),
    ];
    for edit in edits {
        edit();
        for flags in ["", "--extra-manifests reference/extra-manifest"] {
            let plan = plan(&scratch, &format!("sites --from HEAD --fail-on reboot {flags}"));
            assert_eq!(consequences(&plan), ["installOnly east north west"]);
            assert_eq!(plan["objects"][2]["sameAs"], 0);
        }
        commit(&scratch);
    }

    fs::remove_dir_all(scratch.path("sites/extra-manifest")).unwrap();
    commit(&scratch);
    scratch.save("later/motd.yaml", &file_config("motd", "/etc/motd", "later\n"));
    scratch.write(".drover.yaml", "extraManifests: later\n");
    let text = scratch.drover("plan sites --from HEAD").exited(0).stdout;
    ["~ 3 ConfigMaps: east/east, north/north, west/west", "goodbye\n", "install-time only"]
        .iter()
        .for_each(|part| assert_has(&text, part));
}

#[test]
fn a_policy_reboots_the_clusters_that_it_is_bound_to_and_those_that_a_label_binds() {
    let scratch = hub();
    save_policy(&scratch, "two\n", "0-1");
    let expected = ["reboot master=2 @east @north remediated", "bind ztp/du-config @east @north"];
    for paths in ["sites policies", "."] {
        assert_eq!(consequences(&plan(&scratch, &format!("{paths} --from HEAD"))), expected);
    }
    let alone = scratch.drover("plan policies --from HEAD --fail-on reboot").exited(1).stdout;
    ["pool master (node count unknown)", "picked by group in (du)", "+two"]
        .iter()
        .for_each(|part| assert_has(&alone, part));

    save_policy(&scratch, "one\n", "0-3");
    let profile = scratch.drover("plan . --from HEAD -o json --fail-on reboot").exited(1).json();
    assert_eq!(consequences(&profile)[0], "mayReboot cpus=2 @east @north remediated");

    save_policy(&scratch, "one\n", "0-1");
    scratch.save("sites/west.yaml", &labelled_site("west", 3, "du"));
    let expected =
        ["reboot master=1 @west remediated", "mayReboot cpus=1 @west remediated", "bind ztp/du-config @west"];
    assert_eq!(consequences(&plan(&scratch, ". --from HEAD")), expected);
}

#[test]
fn a_broken_new_side_is_refused_and_a_broken_old_one_is_planned_around() {
    let scratch = hub();
    scratch.write("sites/east.yaml", "apiVersion: ran.openshift.io/v1\nkind: SiteConfig\nmetadata: [\n");
    assert_has(&scratch.drover("plan sites --from HEAD").refusal(), "sites/east.yaml:");
    commit(&scratch);

    scratch.save("sites/east.yaml", &labelled_site("east", 1, "du"));
    scratch.save("sites/south.yaml", &site("south", 4));
    list_sites(&scratch, &["east", "north", "south", "west"]);
    let repair = scratch.drover("plan sites --from HEAD -o json --fail-on destroy,reboot").exited(0);
    ["warning: on the old side", ":sites/east.yaml:"]
        .iter()
        .for_each(|part| assert_has(&repair.stderr, part));
    let clusters: Vec<_> =
        objects(&repair.json()).into_iter().filter(|line| line.contains("ManagedCluster")).collect();
    assert_eq!(clusters, ["create ManagedCluster south", "unknown ManagedCluster east"]);
    assert_eq!(repair.json()["deletionsKnown"], false);
}
