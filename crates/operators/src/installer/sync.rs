//! Makes the cluster agree with a revision, and sees how its workloads are doing.

use std::collections::{BTreeSet, HashMap};

use drover_bundle::{Issued, Serving};
use drover_kubernetes::{Cluster, Error, Health, Id};
use drover_manifest::listed;
use drover_plan::text;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::content::{Content, secret_of};
use super::live::Live;
use crate::Settings;
use crate::owner::{Owner, digest};
use crate::place::{Extent, Place, Write, code};

/// How many objects a message names.
pub(crate) const NAMED: usize = 5;

/// An object that could not be applied.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub message: String,
    /// Whether trying again would change nothing.
    pub is_refusal: bool,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { is_refusal: is_refusal(&error), message: error.to_string() }
    }
}

impl Fault {
    /// The server may quote the value that it refuses, which for a Secret must not reach a status.
    pub fn of(place: &Place, error: Error) -> Self {
        let is_telling = place.id().is("", "Secret") && is_refusal(&error) && code(&error) != 403;
        let message =
            format!("cannot apply {place}: the server finds it invalid, or a change that it does not allow");
        if is_telling { Self { message, is_refusal: true } } else { error.into() }
    }
}

fn is_refusal(error: &Error) -> bool {
    // The server answers 500 to an object that does not fit its kind's schema.
    [400, 403, 413, 422].contains(&code(error))
        || error.cause().contains("failed to create typed patch object")
}

/// How a revision stands in the cluster.
#[derive(Clone, Debug)]
pub(crate) struct Synced {
    pub fault: Option<Fault>,
    /// That of the worst workload, with the root cause.
    pub health: Health,
    pub message: String,
    /// Whether Kubernetes itself has given a rollout up.
    pub has_failed: bool,
    /// What had drifted.
    pub repaired: Vec<Place>,
    pub renew_at: Option<Timestamp>,
}

/// For each object, the edition of it that was last applied, and the fingerprint that it then had.
pub(crate) type Applied = HashMap<Id, (String, String)>;

pub(crate) struct Sync<'a> {
    pub cluster: &'a Cluster,
    pub owner: &'a Owner,
    pub applied: &'a mut Applied,
    /// A repair goes on past an object that fails. An attempt does not.
    pub is_repair: bool,
    pub repaired: Vec<Place>,
}

impl Sync<'_> {
    /// `edition` names the content.
    pub async fn run(
        mut self,
        content: &Content,
        edition: &str,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<Synced, Error> {
        let places: Vec<_> = content.parts.iter().map(|part| part.place.clone()).collect();
        let mut found = Live::read(self.cluster, &places).await?;
        let (mut fault, mut certificates) = (None, Vec::new());
        for serving in &content.certificates {
            match self.certify(serving, now).await {
                Ok(issued) => certificates.push((serving, issued)),
                Err(failure) => fault = fault.or(Some(failure)),
            }
        }
        // An authority whose certificate was not stored must not be announced.
        let parts = if fault.is_none() { &content.parts[..] } else { &[] };
        let authorities: Vec<_> = certificates.iter().map(|(_, issued)| &issued.ca_bundle).collect();
        let edition = digest(&json!([edition, authorities]));
        for (part, live) in parts.iter().zip(&mut found) {
            let object = || {
                let mut object = part.object.clone();
                for (serving, issued) in &certificates {
                    serving.inject(issued, std::slice::from_mut(&mut object));
                }
                object
            };
            if let Err(failure) = self.ensure(&part.place, live, &edition, object).await {
                fault = fault.or(Some(failure));
                if !self.is_repair {
                    break;
                }
            }
        }
        let workloads = places.iter().zip(&found).filter(|(place, _)| place.is_workload());
        let ailing: Vec<_> =
            workloads.filter_map(|(place, live)| Ailing::of(place, live.as_ref(), settings)).collect();
        let (health, message) = diagnosis(&ailing, &pods(self.cluster, &ailing).await?);
        let has_failed = ailing.iter().any(|each| each.health == Health::Degraded);
        let renew_at = certificates.iter().map(|(_, issued)| issued.renew_at).min();
        Ok(Synced { fault, health, message, has_failed, repaired: self.repaired, renew_at })
    }

    async fn certify(&mut self, serving: &Serving, now: Timestamp) -> Result<Issued, Fault> {
        let place = secret_of(serving);
        let stored = place.read(self.cluster, Extent::Whole).await?;
        let issued = (serving.issue(stored.as_ref(), now))
            .map_err(|error| Fault { message: error.to_string(), is_refusal: false })?;
        self.ensure(&place, &mut stored.map(Live), &digest(&issued.secret), || issued.secret.clone()).await?;
        Ok(issued)
    }

    /// Applies an object, unless it is as it was left. `live` is brought up to date.
    async fn ensure(
        &mut self,
        place: &Place,
        live: &mut Option<Live>,
        edition: &str,
        object: impl FnOnce() -> Value,
    ) -> Result<(), Fault> {
        if let Some(message) = live.as_ref().and_then(|live| live.conflict(place, self.owner)) {
            return Err(Fault { message, is_refusal: true });
        }
        let before = live.as_ref().map(Live::fingerprint);
        let last =
            self.applied.get(&place.id()).filter(|(last, _)| last == edition).map(|(_, left)| left.clone());
        if before.is_some() && before == last {
            return Ok(());
        }
        let mut object = object();
        // Objects may already use what a failed upgrade added, and a narrower schema would erase that from them.
        if self.is_repair
            && place.is_crd()
            && let Some(whole) = place.read(self.cluster, Extent::Whole).await?
            && !drover_bundle::unsafe_changes(&whole, &object).is_empty()
        {
            object["spec"]["versions"] = whole["spec"]["versions"].clone();
        }
        self.owner.claim(&mut object);
        if let Some(live) = live {
            object["metadata"]["uid"] = json!(live.uid());
        }
        let write = if live.is_some() { Write::Force } else { Write::Create };
        let written = place.apply(self.cluster, self.owner, &object, write).await;
        *live = Some(Live(written.map_err(|error| Fault::of(place, error))?));
        let after = live.as_ref().map(Live::fingerprint);
        if self.is_repair && after != before && (last.is_some() || before.is_none()) {
            self.repaired.push(place.clone());
        }
        self.applied.extend(after.map(|after| (place.id(), (edition.to_owned(), after))));
        Ok(())
    }
}

/// A workload that is not as its spec asks.
struct Ailing<'a> {
    place: &'a Place,
    object: Option<&'a Value>,
    health: Health,
    message: String,
}

impl<'a> Ailing<'a> {
    fn of(place: &'a Place, live: Option<&'a Live>, settings: &Settings) -> Option<Self> {
        let object = live.map(|live| &live.0);
        let (health, message) = match object {
            Some(object) => (settings.rollout)(object)?,
            None => (Health::Progressing, "it does not exist yet".to_owned()),
        };
        (health > Health::Paused).then_some(Self { place, object, health, message })
    }
}

async fn pods(cluster: &Cluster, ailing: &[Ailing<'_>]) -> Result<Vec<Value>, Error> {
    let (mut pods, mut searches) = (Vec::new(), BTreeSet::new());
    for (place, object) in ailing.iter().filter_map(|each| Some((each.place, each.object?))) {
        if place.kind == "Pod" {
            pods.push(object.clone());
            continue;
        }
        let labels = object["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let labels: Vec<_> = labels.map(|(key, value)| format!("{key}={}", text(value))).collect();
        searches.insert((&place.namespace, labels.join(",")));
    }
    for (namespace, labels) in searches {
        pods.extend(
            Place::core("Pod", namespace, "")
                .list(cluster, Extent::Whole, &labels)
                .await?
                .unwrap_or_default(),
        );
    }
    Ok(pods)
}

/// The cause comes first, since a table shows only the start of a message.
fn diagnosis(ailing: &[Ailing<'_>], pods: &[Value]) -> (Health, String) {
    let workloads: Vec<_> = ailing.iter().filter_map(|each| each.object).collect();
    let causes = drover_workload::causes(&workloads, pods);
    let worst = ailing.iter().map(|each| each.health).max().unwrap_or(Health::Healthy);
    let health = if causes.iter().any(|cause| cause.fault.is_stuck()) { Health::Degraded } else { worst };
    let states = listed(ailing.iter().map(|each| format!("{}: {}", each.place, each.message)), NAMED);
    (health, drover_workload::summary(&causes).map_or(states.clone(), |cause| format!("{cause}; {states}")))
}
