//! What a site's credentials fetch from the hub, over TLS that trusts only the authority in its seed.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_host_protocol::Seed;
use serde_json::Value;

use super::hub::Hub;
use super::image::AREA;
use crate::support::{name, run};

/// The ISO's URL and the seed of a site's first InfraEnv.
fn offer(hub: &Hub, site: &str) -> (String, Seed) {
    let infra_env = hub.kubectl().list(&format!("-n {site} infraenvs")).remove(0);
    let decode =
        |text: &str| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text).unwrap()).unwrap();
    let secret = hub.kubectl().get(&format!("-n {site} secret/{}-discovery", name(&infra_env)));
    let ignition: Value = decode(secret["data"]["record.json"].as_str().unwrap())["ignition"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let (_, seed) =
        ignition["storage"]["files"][0]["contents"]["source"].as_str().unwrap().split_once(',').unwrap();
    (
        infra_env["status"]["isoDownloadURL"].as_str().unwrap().to_owned(),
        serde_json::from_value(decode(seed)).unwrap(),
    )
}

pub fn open_only_their_own_site(hub: &Hub, own: &str, other: &str) {
    let ((iso, seed), (other_iso, other_seed)) = (offer(hub, own), offer(hub, other));
    let (authority, body) = (hub.cluster.path("authority.pem"), hub.cluster.path("body"));
    fs::write(&authority, &seed.authority).unwrap();
    let status = |url: &str, more: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--write-out",
            "%{http_code}",
            "--oauth2-bearer",
            &seed.token,
            url,
        ]);
        run(curl.args(more).arg("--cacert").arg(&authority).arg("--output").arg(&body)).exited(0).stdout
    };
    let disk = |seed: &Seed| format!("{}/disk/{}", seed.url, hub.image.disk.digest);
    let key = |iso: &str| iso.rsplit('/').nth(1).unwrap().to_owned();
    assert_eq!(status(&disk(&other_seed), &[]), "401");
    assert_eq!(status(&format!("{}/report", other_seed.url), &["--data", "{}"]), "401");
    assert_eq!(status(&other_iso.replace(&key(&other_iso), &key(&iso)), &[]), "401");
    assert_eq!(status(&disk(&seed), &["--head"]), "200");

    // A BMC reads in ranges, and this one starts before the config.
    assert_eq!(status(&iso, &["--range", &format!("{}-{}", AREA.offset - 2, AREA.offset + 1)]), "206");
    assert_eq!(fs::read(&body).unwrap(), b"\0\0{\"");
}
