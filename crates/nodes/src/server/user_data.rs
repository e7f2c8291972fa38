//! Each pool's `POOL-user-data` Secret: its pointer config, and the record of its tokens.
//!
//! They are one object so that a token is never given out before it is accepted, and deleting it revokes them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::NAMESPACE;
use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::{Cache, Cluster, Error, Key, Next, Queue, Step};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::ignition;
use super::tokens::{self, Newer, Tokens};

const LABEL: &str = "drover.dev/user-data";
const ENDING: &str = "-user-data";

const POINTER: &str = "userData";
const TOKENS: &str = "tokens";

/// How often a Secret is looked at, so that a step of the clock cannot put a rotation off for long.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) struct UserData {
    pub url: String,
    /// The certificate, in PEM.
    pub authority: String,
    pub lifetime: Duration,
}

pub(super) fn key(pool: &str) -> Key {
    Key { namespace: NAMESPACE.to_owned(), name: format!("{pool}{ENDING}") }
}

fn api(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client(), NAMESPACE)
}

pub(super) fn watch(cluster: &Cluster) -> Arc<Cache<Secret>> {
    Cache::watching(api(cluster), LABEL)
}

fn field<'a>(secret: &'a Secret, name: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(name)).map_or(&[], |bytes| &bytes.0)
}

pub(super) fn tokens(secret: &Secret) -> Result<Tokens, Newer> {
    Tokens::parse(field(secret, TOKENS))
}

impl UserData {
    pub async fn keep(&self, cluster: &Cluster, secrets: Arc<Cache<Secret>>) {
        let queue = Queue::default();
        let (on_pool, on_secret) = (queue.clone(), queue.clone());
        cluster.cache::<MachineConfigPool>().on_change(move |pool| on_pool.add(Key::of(pool)));
        secrets.on_change(move |secret| {
            secret
                .name_any()
                .strip_suffix(ENDING)
                .into_iter()
                .for_each(|pool| on_secret.add(Key::named(pool)))
        });
        queue.run(1, |key| self.pass(cluster, &secrets, key)).await;
    }

    /// The Secret as it should be, and how long it can stay so. `fresh` is used if a new token is due.
    fn decide(
        &self,
        pool: &str,
        stored: &Secret,
        fresh: &str,
        now: Timestamp,
    ) -> Result<(Secret, Duration), Newer> {
        let (known, margin) = (tokens(stored)?, self.lifetime / 2);
        let pointer: Value = serde_json::from_slice(field(stored, POINTER)).unwrap_or_default();
        let current =
            ignition::token_in(&pointer).and_then(|token| Some((token, known.remaining(token, now)?)));
        let (token, left, known) = match current {
            Some((token, left)) if left > margin => (token, left, known),
            _ => (fresh, self.lifetime, known.with(fresh, now, self.lifetime)),
        };
        let data = [
            (POINTER, ignition::pointer(&self.url, &self.authority, pool, token)),
            (TOKENS, json!(known)),
            ("disableTemplating", json!(true)),
        ];
        let mut secret = stored.clone();
        let bytes =
            |(name, value): (&str, Value)| (name.to_owned(), ByteString(value.to_string().into_bytes()));
        secret.data.get_or_insert_default().extend(data.map(bytes));
        Ok((secret, left - margin))
    }

    async fn pass(&self, cluster: &Cluster, secrets: &Cache<Secret>, pool: Key) -> Result<Next, Error> {
        // The garbage collector takes the Secret of a pool that has gone.
        let owner = cluster.cache::<MachineConfigPool>().get(&pool);
        let Some(owner) = owner.filter(|pool| pool.metadata.deletion_timestamp.is_none()) else {
            return Ok(Next::OnChange);
        };
        let key = key(&pool.name);
        let give_up = |reason: &str| {
            cluster.warn(&*owner, "NoUserData", &format!("the Secret {key} is left as it is: {reason}"));
            Ok(Next::After(LONGEST_WAIT))
        };
        let stored = match secrets.get(&key) {
            Some(cached) => Some(Arc::unwrap_or_clone(cached)),
            None => api(cluster).get_opt(&key.name).await.step(|| format!("read secret/{}", key.name))?,
        };
        if stored.as_ref().is_some_and(|secret| !secret.labels().contains_key(LABEL)) {
            return give_up("drover did not make it, so this pool has no token");
        }
        let metadata = ObjectMeta {
            name: Some(key.name.clone()),
            namespace: Some(key.namespace.clone()),
            labels: Some(BTreeMap::from([(LABEL.to_owned(), String::new())])),
            owner_references: owner.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let empty = Secret { metadata, ..Secret::default() };
        let Some(fresh) = tokens::mint() else { return give_up("the system has no random numbers") };
        let (secret, lasts) =
            match self.decide(&pool.name, stored.as_ref().unwrap_or(&empty), &fresh, Timestamp::now()) {
                Ok(decided) => decided,
                Err(newer) => return give_up(&newer.to_string()),
            };
        match stored {
            Some(stored) if stored.data == secret.data => {}
            Some(stored) => secrets.record(cluster.update(&stored, json!({"data": secret.data})).await?),
            None => drop(cluster.create(&secret).await?),
        }
        Ok(Next::After(lasts.min(LONGEST_WAIT)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_at_half_its_life_and_stays_good_until_its_end() {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        let keeper =
            UserData { url: "https://a.example".into(), authority: "PEM".into(), lifetime: hours(24) };
        let mut secret = Secret::default();
        let steps = [
            (0, "0", 12, &["0"][..]),
            (11, "0", 1, &["0"]),
            (12, "12", 12, &["0", "12"]),
            (24, "24", 12, &["12", "24"]),
            (99, "99", 12, &["99"]),
        ];
        for (hour, given, wait, good) in steps {
            let (now, lasts);
            now = Timestamp::UNIX_EPOCH + hours(hour);
            (secret, lasts) = keeper.decide("worker", &secret, &hour.to_string(), now).unwrap();
            let pointer = serde_json::from_slice(field(&secret, POINTER)).unwrap();
            assert_eq!((ignition::token_in(&pointer), lasts), (Some(given), hours(wait)));
            let accepted = ["0", "11", "12", "24", "99"]
                .into_iter()
                .filter(|each| tokens(&secret).unwrap().accept(each, now));
            assert_eq!(Vec::from_iter(accepted), good, "at hour {hour}");
        }
    }
}
