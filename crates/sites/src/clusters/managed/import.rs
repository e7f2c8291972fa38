//! Trades an administrator's credential for one of the hub's own.
//!
//! The hub's is stored before the other is removed, so an import that is interrupted is only repeated.

use std::time::Duration;

use drover_api::site::{ClusterDeployment, ManagedCluster};
use drover_kubernetes::spoke::{self, Credential, Refusal};
use drover_kubernetes::{Error, Key, conditions};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::time::Instant;

use super::decide::{self, FAILED, FAILURES, IMPORTED, IMPORTED_FROM, Import, Source};
use super::remote::{self, Contact, Failure};
use super::{AUTO_IMPORT_SECRET, Controller};
use crate::clusters::installs::{admin_secret, missing_secret};
use crate::clusters::{key, outlines, read};

/// On the hub's credential: the name of its service account, binding and token on the cluster.
const ACCOUNT: &str = "drover.dev/account";
const ACCOUNT_PREFIX: &str = "drover-hub-";

/// The wait after a failed import doubles from the one to the other.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// A failed import. Writing its status brings another pass at once, which must not count as an attempt.
#[derive(Clone)]
pub struct Retry {
    fingerprint: String,
    failures: u32,
    due: Instant,
    cause: String,
}

impl Retry {
    pub fn wait(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }
}

/// Each ManagedCluster has its own, so that detaching from one hub leaves another's account alone.
pub fn account(managed: &ManagedCluster, stored: Option<&Secret>) -> String {
    let is_ours = |name: &&String| {
        name.strip_prefix(ACCOUNT_PREFIX)
            .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    stored.and_then(|stored| stored.annotations().get(ACCOUNT)).filter(is_ours).cloned().unwrap_or_else(
        || {
            let uid = managed.uid().unwrap_or_default();
            format!("{ACCOUNT_PREFIX}{}", uid.split('-').next().unwrap_or_default())
        },
    )
}

/// Where the import stands, and the hub's credential if it is new.
type Outcome = Result<(Import, Option<Secret>), Error>;

impl Controller<'_> {
    pub(super) async fn import(
        &self,
        managed: &mut ManagedCluster,
        stored: Option<(&Secret, &Contact)>,
    ) -> Outcome {
        let name = managed.name_any();
        let earlier = self.retries.lock().remove(&name);
        let offered = self.secret(&key(&name, AUTO_IMPORT_SECRET)).await?;
        let settled = |import| Ok((import, None));
        let secret = match (decide::source(managed, stored, offered.as_ref()), offered) {
            (Source::Disabled, _) => return settled(Import::Disabled),
            (Source::Spent, _) => return settled(Import::AsBefore),
            (Source::Used, Some(secret)) => return self.hub.delete(&secret).await.and(settled(Import::Done)),
            (Source::AutoImport, Some(secret)) => secret,
            (Source::Deployment, _) => {
                let deployments = self.hub.cache::<ClusterDeployment>().list_in(&name);
                let Some(admin) = deployments.iter().find_map(|each| admin_secret(each)) else {
                    return settled(Import::Lacking(format!(
                        "it waits for the Secret {name}/{AUTO_IMPORT_SECRET}, or for an installed ClusterDeployment"
                    )));
                };
                match self.secret(&admin).await? {
                    Some(secret) => secret,
                    None => return settled(Import::Lacking(missing_secret(&admin))),
                }
            }
            _ => return settled(Import::Done),
        };
        match earlier.filter(|earlier| earlier.fingerprint == decide::fingerprint(&secret)) {
            Some(earlier) if !earlier.wait().is_zero() => {
                self.retries.lock().insert(name, earlier.clone());
                settled(Import::Retrying(earlier.cause))
            }
            earlier => {
                let failures = earlier.map_or(0, |earlier| earlier.failures).max(decide::failures(&secret));
                self.attempt(managed, &secret, stored.map(|(stored, _)| stored), failures).await
            }
        }
    }

    async fn secret(&self, key: &Key) -> Result<Option<Secret>, Error> {
        match outlines::<Secret>(self.hub).get(key) {
            Some(_) => read(self.hub, key).await,
            None => Ok(None),
        }
    }

    async fn attempt(
        &self,
        managed: &mut ManagedCluster,
        secret: &Secret,
        stored: Option<&Secret>,
        failures: u32,
    ) -> Outcome {
        let is_offer = secret.name_any() == AUTO_IMPORT_SECRET;
        let limit = match decide::attempts(secret) {
            Ok(limit) => limit.filter(|_| is_offer),
            Err(cause) => return Ok((Import::Failed(cause), None)),
        };
        let account = account(managed, stored);
        let enrolled =
            async { remote::enrol(&decide::credential(secret)?, &account, self.is_confined).await };
        let import = match enrolled.await {
            Ok(credential) => {
                let made = self.store(&credential, account, secret, stored).await?;
                self.add_finalizer(managed).await?;
                if is_offer && !decide::is_kept(secret) {
                    self.hub.delete(secret).await?;
                }
                self.hub.announce(
                    managed,
                    "Imported",
                    &format!("imported with the Secret {}", Key::of(secret)),
                );
                return Ok((Import::Done, made));
            }
            Err(Failure::Refused(refusal)) => {
                let cause = format!("the kubeconfig in the Secret {} {refusal}", Key::of(secret));
                match refusal {
                    Refusal::Confined(_) => Import::Withheld(cause),
                    Refusal::Missing if is_offer => Import::Failed(cause + ", nor both `token` and `server`"),
                    _ => Import::Failed(cause),
                }
            }
            Err(failure) => {
                self.note_failure(managed, secret, &failure, failures.saturating_add(1), limit).await?
            }
        };
        Ok((import, None))
    }

    async fn store(
        &self,
        credential: &Credential,
        account: String,
        source: &Secret,
        stored: Option<&Secret>,
    ) -> Result<Option<Secret>, Error> {
        let metadata = ObjectMeta {
            name: Some(spoke::SECRET.to_owned()),
            namespace: source.namespace(),
            labels: Some([(spoke::LABEL.to_owned(), "true".to_owned())].into()),
            annotations: Some(
                [(ACCOUNT.into(), account), (IMPORTED_FROM.into(), decide::fingerprint(source))].into(),
            ),
            ..ObjectMeta::default()
        };
        let data = [(spoke::KEY.to_owned(), ByteString(credential.to_kubeconfig().to_string().into()))];
        let secret = Secret { metadata, data: Some(data.into()), ..Secret::default() };
        match stored {
            Some(stored) => self.hub.update(stored, json!(secret)).await.map(Some),
            None => self.hub.create(&secret).await,
        }
    }

    async fn note_failure(
        &self,
        managed: &mut ManagedCluster,
        secret: &Secret,
        failure: &Failure,
        failures: u32,
        limit: Option<u32>,
    ) -> Result<Import, Error> {
        let (fingerprint, source) = (decide::fingerprint(secret), Key::of(secret));
        let count = limit.map(|limit| format!(", attempt {failures} of {limit}")).unwrap_or_default();
        let cause = format!("with the Secret {source}{count}: {failure}");
        let is_last = limit.is_some_and(|limit| failures >= limit);
        if is_last {
            // The Secret is about to go, and no later pass could find this out again.
            let mut failed = managed.clone();
            let all = &mut failed.status.get_or_insert_default().conditions;
            conditions::set(all, IMPORTED, Some(false), FAILED, &cause, Timestamp::now());
            *managed = self.hub.update_status(&failed).await?;
            self.hub.warn(managed, "Failed", &format!("gave up the import {cause}"));
        } else {
            let wait = FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(LONGEST_RETRY);
            let (fingerprint, due) = (fingerprint.clone(), Instant::now() + wait);
            self.retries
                .lock()
                .insert(managed.name_any(), Retry { fingerprint, failures, due, cause: cause.clone() });
        }
        if is_last && !decide::is_kept(secret) {
            self.hub.delete(secret).await?;
        } else if limit.is_some() {
            let note = json!({"metadata": {"annotations": {FAILURES: format!("{fingerprint}:{failures}")}}});
            self.hub.update(secret, note).await?;
        }
        Ok(if is_last { Import::Failed(cause) } else { Import::Retrying(cause) })
    }
}
