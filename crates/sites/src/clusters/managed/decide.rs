//! Whether and from what a cluster is imported, and what its ManagedCluster then says.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use drover_api::site::{ClientConfig, ClusterClaim, ClusterTaint, ManagedCluster};
use drover_kubernetes::conditions::{find, holding, set};
use drover_kubernetes::holds;
use drover_kubernetes::spoke::{self, Credential, Refusal};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::remote::Contact;
use super::{AUTO_IMPORT_SECRET, AVAILABLE, JOINED};

const ACCEPTED: &str = "HubAcceptedManagedCluster";
pub const IMPORTED: &str = "ManagedClusterImportSucceeded";
pub const FAILED: &str = "ManagedClusterImportFailed";
const UNKNOWN: &str = "ManagedClusterLeaseUpdateStopped";

const DISABLED: &str = "import.open-cluster-management.io/disable-auto-import";
const KEEP: &str = "managedcluster-import-controller.open-cluster-management.io/keeping-auto-import-secret";
const RETRY: &str = "autoImportRetry";

/// On the hub's credential: the [`fingerprint`] of the Secret that it came from.
pub const IMPORTED_FROM: &str = "drover.dev/imported-from";

/// On an auto-import Secret: its [`fingerprint`], a colon, and how often it has failed.
pub const FAILURES: &str = "drover.dev/failed-imports";

const UNAVAILABLE: &str = "cluster.open-cluster-management.io/unavailable";
const UNREACHABLE: &str = "cluster.open-cluster-management.io/unreachable";

const LONGEST_LABEL: usize = 63;
const USUAL_LEASE: u64 = 60;

/// As upstream, so that a short outage takes no cluster out of its placements.
const LEASES_OF_GRACE: u32 = 5;

/// How often a cluster is asked about itself.
pub fn lease(managed: &ManagedCluster) -> Duration {
    let seconds = managed.spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    Duration::from_secs(seconds.filter(|seconds| *seconds > 0).unwrap_or(USUAL_LEASE))
}

/// Changes when a Secret is replaced or its data are edited.
pub fn fingerprint(secret: &Secret) -> String {
    holds::digest([json!([secret.uid(), secret.data]).to_string().as_str()])
}

pub fn is_kept(secret: &Secret) -> bool {
    secret.annotations().contains_key(KEEP)
}

pub fn failures(secret: &Secret) -> u32 {
    let noted = secret.annotations().get(FAILURES).and_then(|note| note.split_once(':'));
    noted.filter(|(of, _)| *of == fingerprint(secret)).and_then(|(_, count)| count.parse().ok()).unwrap_or(0)
}

fn field<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    Some(str::from_utf8(&secret.data.as_ref()?.get(key)?.0).unwrap_or_default().trim())
}

/// How many attempts an auto-import Secret allows, if there is a limit.
pub fn attempts(secret: &Secret) -> Result<Option<u32>, String> {
    let limit = field(secret, RETRY).map(|text| text.parse().map(|limit: u32| limit.max(1))).transpose();
    limit.map_err(|_| format!("`{RETRY}` in the Secret {AUTO_IMPORT_SECRET} is not a whole number"))
}

/// A Secret's kubeconfig, or its token and server, which name no authority to trust.
pub fn credential(secret: &Secret) -> Result<Credential, Refusal> {
    match (field(secret, spoke::KEY), field(secret, "server"), field(secret, "token")) {
        (None, Some(server), Some(token)) => Credential::from_parts(
            json!({"server": server, "insecure-skip-tls-verify": true}),
            json!({"token": token}),
        ),
        _ => Credential::of(secret),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The hub's credential stays as it is.
    Nothing,
    Disabled,
    AutoImport,
    /// The auto-import Secret has done its work, and is removed.
    Used,
    /// The auto-import Secret is kept, and has had its attempts.
    Spent,
    /// The admin kubeconfig of an installed ClusterDeployment, if there is one.
    Deployment,
}

/// `stored` is the hub's credential, with what came of using it.
pub fn source(
    managed: &ManagedCluster,
    stored: Option<(&Secret, &Contact)>,
    offered: Option<&Secret>,
) -> Source {
    let is_needed = stored.is_none_or(|(_, contact)| matches!(contact, Contact::Rejected(_)));
    let origin = stored.and_then(|(secret, _)| secret.annotations().get(IMPORTED_FROM));
    let is_spent =
        |secret| attempts(secret).is_ok_and(|limit| limit.is_some_and(|it| failures(secret) >= it));
    match offered {
        _ if managed.annotations().contains_key(DISABLED) => {
            if is_needed {
                Source::Disabled
            } else {
                Source::Nothing
            }
        }
        Some(secret) if !is_needed && origin == Some(&fingerprint(secret)) => {
            if is_kept(secret) {
                Source::Nothing
            } else {
                Source::Used
            }
        }
        Some(secret) if is_spent(secret) => Source::Spent,
        Some(_) => Source::AutoImport,
        None if is_needed => Source::Deployment,
        None => Source::Nothing,
    }
}

/// Where the import stands after a pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Import {
    /// Nothing new is known.
    #[default]
    AsBefore,
    Done,
    Disabled,
    /// No Secret has been offered. This is what would do.
    Lacking(String),
    /// The controller is confined.
    Withheld(String),
    Retrying(String),
    Failed(String),
}

#[derive(Default)]
pub struct Findings {
    pub import: Import,
    /// The hub's credential, if it has one that can be read.
    pub credential: Option<Credential>,
    /// Whether this pass has made it.
    pub is_new: bool,
    pub contact: Option<Contact>,
    /// For how long this process has had no good answer.
    pub silence: Duration,
}

/// The ManagedCluster as it should now be.
pub fn updated(managed: &ManagedCluster, found: &Findings, now: Timestamp) -> ManagedCluster {
    let mut new = managed.clone();
    new.labels_mut().entry("name".to_owned()).or_insert_with(|| managed.name_any());
    if let Some(Contact::Answered(_, claims)) = &found.contact {
        new.labels_mut().extend(openshift_labels(claims));
    }
    let status = new.status.get_or_insert_default();
    let all = &mut status.conditions;
    let denial = "spec.hubAcceptsClient is not true, so the hub does not contact it";
    match managed.spec.hub_accepts_client {
        true => set(all, ACCEPTED, Some(true), "HubClusterAdminAccepted", "the hub accepts it", now),
        false => set(all, ACCEPTED, Some(false), "HubClusterAdminDenied", denial, now),
    }

    // A Secret that has had its attempts is gone, and its failure is still the last word.
    let has_failed = find(all, IMPORTED).is_some_and(|old| old.reason == FAILED);
    let (waiting, off) = ("ManagedClusterWaitForImporting", format!("it has the annotation {DISABLED}"));
    let done = match found.credential.as_ref().is_none_or(Credential::verifies_server) {
        true => "the hub has a credential of its own",
        false => "the hub has a credential of its own, and does not verify the server's certificate",
    };
    match &found.import {
        Import::AsBefore => {}
        Import::Lacking(_) if has_failed => {}
        Import::Done => set(all, IMPORTED, Some(true), "ManagedClusterImported", done, now),
        Import::Disabled => set(all, IMPORTED, Some(false), waiting, &off, now),
        Import::Lacking(cause) | Import::Withheld(cause) => {
            set(all, IMPORTED, Some(false), waiting, cause, now)
        }
        Import::Retrying(cause) => set(all, IMPORTED, Some(false), "ManagedClusterImporting", cause, now),
        Import::Failed(cause) => set(all, IMPORTED, Some(false), FAILED, cause, now),
    }

    let is_forgiven = holding(all, AVAILABLE).is_some() && found.silence < lease(managed) * LEASES_OF_GRACE;
    match &found.contact {
        Some(Contact::Answered(version, claims)) => {
            set(all, JOINED, Some(true), JOINED, "it has answered the hub", now);
            set(all, AVAILABLE, Some(true), "ManagedClusterAvailable", "its API server answers", now);
            status.version.get_or_insert_default().kubernetes.clone_from(version);
            let claim = |(name, value): (&&str, &String)| ClusterClaim {
                name: (*name).to_owned(),
                value: value.clone(),
                ..ClusterClaim::default()
            };
            status.cluster_claims = claims.iter().map(claim).collect();
        }
        Some(Contact::Silent(_) | Contact::Unwell(_)) if is_forgiven => {}
        Some(Contact::Unwell(cause)) => {
            set(all, AVAILABLE, Some(false), "ManagedClusterKubeAPIServerUnavailable", cause, now);
        }
        Some(Contact::Silent(cause) | Contact::Rejected(cause)) => {
            set(all, AVAILABLE, None, UNKNOWN, cause, now)
        }
        None if holding(all, JOINED).is_some() => {
            let cause =
                if managed.spec.hub_accepts_client { "the hub has no credential for it" } else { denial };
            set(all, AVAILABLE, None, UNKNOWN, cause, now);
        }
        None => {}
    }
    taint(&mut new, now);

    let configs = &mut new.spec.managed_cluster_client_configs;
    if let Some(credential) = &found.credential
        && (configs.is_empty()
            || (found.is_new && configs.iter().all(|each| each.url != credential.server())))
    {
        let (url, ca_bundle) = (credential.server().to_owned(), credential.authorities().to_owned());
        *configs = vec![ClientConfig { url, ca_bundle, ..ClientConfig::default() }];
    }
    new
}

/// The labels that Placements pick releases by. Those that a site's generator sets are left to git.
fn openshift_labels(claims: &BTreeMap<&str, String>) -> impl Iterator<Item = (String, String)> {
    let claim = |name| claims.get(name).map_or("", String::as_str);
    let version = claim("version.openshift.io");
    let start = |parts| version.split('.').take(parts).collect::<Vec<_>>().join(".");
    let labels = [
        ("clusterID", claim("id.openshift.io").to_owned()),
        ("openshiftVersion", version.to_owned()),
        ("openshiftVersion-major", start(1)),
        ("openshiftVersion-major-minor", start(2)),
    ];
    let fits = |value: &str| {
        value.len() <= LONGEST_LABEL
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && value.starts_with(char::is_alphanumeric)
            && value.ends_with(char::is_alphanumeric)
    };
    labels.into_iter().filter(move |(_, value)| fits(value)).map(|(key, value)| (key.to_owned(), value))
}

fn taint(managed: &mut ManagedCluster, now: Timestamp) {
    let available = managed.status.as_ref().and_then(|status| find(&status.conditions, AVAILABLE));
    let wanted = match available.map(|condition| condition.status.as_str()) {
        Some("False") => Some(UNAVAILABLE),
        Some("Unknown") => Some(UNREACHABLE),
        Some(_) => None,
        None => return,
    };
    let taints = &mut managed.spec.taints;
    taints.retain(|each| Some(&*each.key) == wanted || ![UNAVAILABLE, UNREACHABLE].contains(&&*each.key));
    if let Some(key) = wanted.filter(|key| taints.iter().all(|each| each.key != *key)) {
        let (key, effect) = (key.to_owned(), "NoSelect".to_owned());
        taints.push(ClusterTaint { key, effect, time_added: Some(Time(now)), ..ClusterTaint::default() });
    }
}
