//! BMCs' Secrets, which outlive their hosts even when a whole namespace is deleted.

use std::sync::Arc;

use drover_api::Reference;
use drover_api::site::{BareMetalHost, Credentials};
use drover_kubernetes::{Cache, Cluster, Error, Key, Next, Queue, Step};
use drover_redfish::Login;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::outline::{Outline, outlines};

const FINALIZER: &str = "baremetalhost.metal3.io/secret";

/// Only Secrets with this label are watched whole, so the others' values are never in memory.
const LABEL: (&str, &str) = ("environment.metal3.io", "baremetal");

const RELEASES_AT_ONCE: usize = 4;

/// The longest name of an object.
const NAME_BYTES: usize = 253;

pub(super) struct Secrets {
    cluster: Cluster,
    pub cache: Arc<Cache<Secret>>,
    outlines: Arc<Cache<Outline<Secret>>>,
}

/// The Secret that a host names.
pub(super) fn of(host: &BareMetalHost) -> Option<Key> {
    let name = &host.spec.bmc.as_ref()?.credentials_name;
    Some(Key { namespace: host.namespace()?, name: name.clone() })
}

/// The hosts that name a Secret.
pub(super) fn users(hosts: &Cache<BareMetalHost>, secret: &Key) -> Vec<Key> {
    let near = hosts.list_in(&secret.namespace);
    near.iter().filter(|host| of(host).as_ref() == Some(secret)).map(|host| Key::of(&**host)).collect()
}

/// Whether a user's text can be a name in a request's path.
pub(super) fn is_name(text: &str) -> bool {
    text.len() <= NAME_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

impl Secrets {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cache: Cache::watching(cluster.all(), &format!("{}={}", LABEL.0, LABEL.1)),
            outlines: outlines(cluster),
            cluster: cluster.clone(),
        }
    }

    /// Reads a Secret, and keeps it from going before its host. The inner error is for the host's status.
    pub async fn claim(
        &self,
        host: &BareMetalHost,
        key: &Key,
    ) -> Result<Result<(Credentials, Login), String>, Error> {
        if !is_name(&key.name) {
            return Ok(Err("spec.bmc.credentialsName must be the name of a Secret".to_owned()));
        }
        let found = match self.cache.get(key) {
            // A fleet that waits for its Secrets would otherwise ask for each at every poll.
            None if only_waits(host, key)
                && self.outlines.is_current()
                && self.outlines.get(key).is_none() =>
            {
                None
            }
            None => {
                let api = Api::namespaced(self.cluster.client(), &key.namespace);
                api.get_opt(&key.name).await.step(|| format!("read secret/{}", key.name))?.map(Arc::new)
            }
            cached => cached,
        };
        let Some(mut secret) = found else {
            return Ok(Err(missing(key)));
        };
        let mut finalizers = secret.finalizers().to_vec();
        // None can be added to an object that is being deleted.
        if secret.metadata.deletion_timestamp.is_none() && !is_claimed(&secret) {
            finalizers.push(FINALIZER.to_owned());
        }
        if finalizers != secret.finalizers()
            || secret.labels().get(LABEL.0).is_none_or(|value| value != LABEL.1)
        {
            let patch = json!({"metadata": {"finalizers": finalizers, "labels": {LABEL.0: LABEL.1}}});
            secret = Arc::new(self.cluster.update(&*secret, patch).await?);
            self.cache.record(Secret::clone(&secret));
        }
        let reference =
            Reference { name: key.name.clone(), namespace: key.namespace.clone(), ..Reference::default() };
        let credentials = Credentials {
            credentials: Some(reference),
            credentials_version: secret.resource_version().unwrap_or_default(),
            ..Credentials::default()
        };
        Ok(login(&secret).map(|login| (credentials, login)))
    }

    /// Whether a host's Secret is no longer the one that its BMC was last offered.
    pub fn has_changed(&self, host: &BareMetalHost) -> bool {
        let tried = host
            .status
            .as_ref()
            .and_then(|status| Some(&status.tried_credentials.as_ref()?.credentials_version));
        let secret = of(host).and_then(|key| self.cache.get(&key));
        secret.is_some_and(|secret| secret.metadata.resource_version.as_ref() != tried)
    }

    /// Takes the finalizer from each Secret that no host names. It never returns.
    ///
    /// This is apart from a host's own deletion, since hosts may share a Secret, or change theirs.
    pub async fn release_unused(&self) {
        let (queue, hosts) = (Queue::default(), self.cluster.cache::<BareMetalHost>());
        let (on_host, on_secret) = (queue.clone(), queue.clone());
        hosts.on_change(move |host| of(host).into_iter().for_each(|key| on_host.add(key)));
        self.cache.on_change(move |secret| on_secret.add(Key::of(secret)));
        queue.run(RELEASES_AT_ONCE, |key| self.release(key)).await;
    }

    async fn release(&self, key: Key) -> Result<Next, Error> {
        let is_used = !users(&self.cluster.cache(), &key).is_empty();
        if let Some(secret) = self.cache.get(&key).filter(|secret| !is_used && is_claimed(secret)) {
            let others: Vec<_> = secret.finalizers().iter().filter(|each| *each != FINALIZER).collect();
            self.cluster.update(&*secret, json!({"metadata": {"finalizers": others}})).await?;
        }
        Ok(Next::OnChange)
    }
}

fn missing(secret: &Key) -> String {
    format!("the BMC's Secret {secret} does not exist")
}

/// Whether nothing new follows from the Secret's absence, so that a cache may vouch for it.
fn only_waits(host: &BareMetalHost, secret: &Key) -> bool {
    host.metadata.deletion_timestamp.is_none()
        && host.status.as_ref().is_some_and(|status| status.error_message == missing(secret))
}

fn is_claimed(secret: &Secret) -> bool {
    secret.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

fn login(secret: &Secret) -> Result<Login, String> {
    let field = |name: &str| {
        let bytes = secret.data.as_ref().and_then(|data| data.get(name));
        // `echo PASSWORD | base64` leaves a line break.
        let text = bytes.and_then(|bytes| str::from_utf8(&bytes.0).ok()).map(str::trim);
        let text = text.filter(|text| !text.is_empty()).map(str::to_owned);
        text.ok_or_else(|| format!("the BMC's Secret {} has no text under `{name}`", Key::of(secret)))
    };
    Ok(Login { username: field("username")?, password: field("password")? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_api_server_is_believed_that_a_secret_is_newly_missing_or_missing_at_a_deletion() {
        let (own, other) = (Key::named("own"), Key::named("other"));
        for (told, deleted, expected) in [
            (missing(&own), None, true),
            (missing(&own), Some("2020-01-01T00:00:00Z"), false),
            (missing(&other), None, false),
            (String::new(), None, false),
        ] {
            let host = json!({"metadata": {"deletionTimestamp": deleted}, "spec": {"online": true}, "status": {"errorMessage": told}});
            assert_eq!(only_waits(&serde_json::from_value(host).unwrap(), &own), expected, "{told}");
        }
    }
}
