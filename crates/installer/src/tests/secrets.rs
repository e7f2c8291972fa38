use drover_host_protocol::{ClusterPlan, Task};
use drover_kubernetes::Key;
use drover_kubernetes::spoke::Credential;
use drover_listener::Request;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::*;
use crate::keys;
use crate::server::{Route, admit};
use crate::stored::{Discovery, Installation, Instruction, Record};

/// The records as their first version stores them.
fn sample<R: Record>(version: u32) -> Result<R, String> {
    let mut record = include_str!("records-1.json").parse::<Value>().unwrap()[R::NAME].take();
    record["version"] = version.into();
    let data = [("record.json".to_owned(), ByteString(record.to_string().into_bytes()))];
    let labelled: Arc<Secret> =
        object("a", json!({}), json!({"metadata": {"labels": {"drover.dev/installer": R::NAME}}}));
    R::from_secret(&Secret { data: Some(data.into()), ..Secret::clone(&labelled) })
}

#[test]
fn stored_records_open_and_a_newer_one_or_a_strangers_secret_is_refused() {
    let discovery = sample::<Discovery>(1).ok().unwrap();
    assert!(
        Discovery::from_secret(&discovery.to_secret(&site(json!({})).infra_envs[0])).ok() == Some(discovery)
    );
    assert_eq!(sample::<Installation>(1).ok().unwrap().members[0].hostname, "node1");
    assert!(matches!(sample::<Instruction>(1).ok().unwrap().task, Task::Join(own) if own.name == "node1"));
    assert!(sample::<Discovery>(2).err().unwrap().contains("a newer drover"));
    assert!(Discovery::from_secret(&Secret::default()).err().unwrap().contains("drover did not make it"));
}

#[test]
fn a_sites_token_and_key_open_only_its_own_routes() {
    let of = |site: &str| Discovery {
        token: format!("{site}-token"),
        download_key: format!("{site}-key"),
        ..sample(1).ok().unwrap()
    };
    let find = |key: &Key| {
        (["east", "west"].contains(&&*key.namespace) && key.name == "a").then(|| of(&key.namespace))
    };
    let ask = |method: &str, path: &str, token: &str| {
        let (method, authorization) = (method.to_owned(), format!("Bearer {token}"));
        let path = format!("/sites/{}", path.replace("FILE", &of("east").file_name()));
        let outcome = admit(&Request { method, path, authorization, ..Request::default() }, find);
        outcome.map(|(.., route)| route).map_err(|refusal| refusal.status.as_u16())
    };
    let table = [
        ("GET", "east/a/iso/east-key/FILE", "", Ok(Route::Iso)),
        ("HEAD", "east/a/iso/east-key/2/FILE", "", Ok(Route::Iso)),
        ("GET", "east/a/disk/sha256:d", "east-token", Ok(Route::Disk)),
        ("POST", "east/a/report", "east-token", Ok(Route::Report)),
        ("GET", "west/a/iso/east-key/FILE", "east-token", Err(401)),
        ("GET", "west/a/disk/sha256:d", "east-token", Err(401)),
        ("POST", "west/a/report", "east-token", Err(401)),
        ("POST", "north/a/report", "east-token", Err(401)),
        ("POST", "east/a/report", "east-key", Err(401)),
        ("POST", "east/a/report", "", Err(401)),
        ("GET", "east/a/iso//FILE", "east-token", Err(401)),
        ("GET", "east/a/../../west/a/disk/sha256:d", "east-token", Err(404)),
        ("GET", "east/a/disk/sha256:other", "east-token", Err(404)),
        ("GET", "east/a/iso/east-key/old.iso", "", Err(404)),
    ];
    for (method, path, token, expected) in table {
        assert_eq!(ask(method, path, token), expected, "{method} {path} {token}");
    }
}

#[test]
fn a_new_cluster_has_kubeadms_files_and_a_kubeconfig_that_checks_its_server() {
    let plan = ClusterPlan { name: "east".into(), endpoint: "2001:db8::1".into(), ..ClusterPlan::default() };
    let (files, kubeconfig) = keys::generate(&plan, NOW).unwrap();
    let names = "ca.crt ca.key etcd/ca.crt etcd/ca.key front-proxy-ca.crt front-proxy-ca.key sa.key sa.pub";
    assert_eq!(Vec::from_iter(files.into_keys()).join(" "), names);
    let admin = Credential::parse(kubeconfig.as_bytes()).ok().unwrap();
    assert!(admin.verifies_server() && admin.server() == "https://[2001:db8::1]:6443");
}
