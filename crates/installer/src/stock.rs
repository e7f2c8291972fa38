//! Keeps on this replica's disk the host images that InfraEnvs are served from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use drover_boot_media::{HostImage, Library};
use drover_image::{Access, PullSecret};
use drover_kubernetes::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::Hub;
use crate::stored::{self, Discovery, Record};

/// A download goes on by itself after this long, and is asked about again.
const TURN: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(10);

/// The next site will probably want the same image.
const KEPT_UNUSED: Duration = Duration::from_hours(24);

pub(crate) struct Stock {
    pub library: Library,
    /// Why each image's last download failed.
    failures: Mutex<HashMap<String, String>>,
}

impl Stock {
    pub fn new(library: Library) -> Self {
        Self { library, failures: Mutex::default() }
    }

    /// Why an image cannot be served yet, if it cannot.
    pub fn lack(&self, image: &HostImage) -> Option<String> {
        let is_here =
            [&image.release.iso, &image.release.disk].iter().all(|each| self.library.file(each).is_some());
        (!is_here).then(|| match self.failures.lock().get(&image.pinned) {
            Some(failure) => format!("its host image cannot be downloaded yet: {failure}"),
            None => "its host image is being downloaded".to_owned(),
        })
    }
}

/// A pull secret's contents, or why there are none.
pub(crate) async fn pull_secret(hub: &Hub, key: &Key) -> Result<Vec<u8>, String> {
    let secret = stored::read(&hub.cluster, key).await.map_err(|error| error.to_string())?;
    let json = secret.and_then(|secret| secret.data?.remove(".dockerconfigjson"));
    json.map(|json| json.0)
        .ok_or_else(|| format!("there is no pull secret {} with a .dockerconfigjson", key.name))
}

pub(crate) async fn access(hub: &Hub, secret: &Key) -> Result<Access, String> {
    let pull_secrets = vec![PullSecret { name: secret.to_string(), json: pull_secret(hub, secret).await? }];
    Ok(Access { pull_secrets, loopback_only: hub.is_confined, ..Access::default() })
}

pub(crate) async fn keep(hub: &Hub) {
    let (changed, started) = (Arc::new(Notify::new()), Instant::now());
    let on_change = changed.clone();
    hub.discoveries.on_change(move |_| on_change.notify_one());
    let mut last_needed = HashMap::new();
    loop {
        let mut is_lacking = false;
        for (image, secrets) in needed(hub).into_values() {
            last_needed.extend(
                [&image.release.iso, &image.release.disk].map(|each| (each.digest.clone(), Instant::now())),
            );
            if hub.stock.lack(&image).is_some() {
                // One site's broken login must not keep the image from the others.
                fetch(
                    hub,
                    &image,
                    &secrets[(started.elapsed().as_secs() / RETRY.as_secs()) as usize % secrets.len()],
                )
                .await;
                is_lacking |= hub.stock.lack(&image).is_some();
            }
        }
        last_needed.retain(|_, needed| needed.elapsed() < KEPT_UNUSED);
        if started.elapsed() > KEPT_UNUSED && hub.discoveries.is_current() {
            hub.stock.library.keep_only(&BTreeSet::from_iter(last_needed.keys().cloned()));
        }
        drop(timeout(if is_lacking { RETRY } else { KEPT_UNUSED / 24 }, changed.notified()).await);
        // Thousands of sites may arrive at once, and each round reads them all.
        tokio::time::sleep(TURN / 4).await;
    }
}

/// Each image, with the pull secrets of the sites that want it.
fn needed(hub: &Hub) -> BTreeMap<String, (HostImage, Vec<Key>)> {
    let mut needed = BTreeMap::new();
    for secret in hub.discoveries.list() {
        let Ok(Discovery { image, pull_secret, .. }) = Discovery::from_secret(&secret) else { continue };
        let (_, secrets) = needed.entry(image.pinned.clone()).or_insert_with(|| (image, Vec::new()));
        secrets.push(Key { name: pull_secret, ..Key::of(&*secret) });
    }
    needed
}

async fn fetch(hub: &Hub, image: &HostImage, secret: &Key) {
    let download = async {
        hub.stock.library.fetch(image, access(hub, secret).await?).await.map_err(|error| error.to_string())
    };
    match timeout(TURN, download).await {
        Ok(Err(failure)) => drop(hub.stock.failures.lock().insert(image.pinned.clone(), failure)),
        Ok(Ok(())) => drop(hub.stock.failures.lock().remove(&image.pinned)),
        Err(_) => {}
    }
}
