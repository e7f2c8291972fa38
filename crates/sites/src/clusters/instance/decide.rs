//! What a ClusterInstance applies, deletes and holds, and what its status says.

use std::collections::HashMap;

use drover_api::Reference;
use drover_api::application::{HeldObject, Hold};
use drover_api::site::{ClusterDeployment, ClusterInstance, ClusterInstanceStatus, RenderedManifest};
use drover_kubernetes::apply::Applied;
use drover_kubernetes::conditions::{find, set};
use drover_kubernetes::holds::{self, Leaving, Limits, Reason};
use drover_kubernetes::{Id, tracking};
use drover_manifest::some_of;
use drover_plan::text;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::render::{Fault, Stage};
use super::{DELETED, OWNED_BY, owner_label};
use crate::clusters::installs::{INSTALLED, STOPPED, UNSUPPORTED};

const PAUSED: &str = "clusterinstance.siteconfig.open-cluster-management.io/paused";
const WAVE: &str = "siteconfig.open-cluster-management.io/sync-wave";
const REINSTALL: &str = "ReinstallRequestProcessed";

/// Objects that one message names.
const MOST_NAMED: usize = 5;

/// An object of a site's kind in the cluster's namespace, whoever made it.
#[derive(Clone)]
pub struct Existing {
    pub id: Id,
    pub api_version: String,
    pub metadata: ObjectMeta,
}

impl Existing {
    fn owner(&self) -> Option<&String> {
        self.metadata.labels.as_ref()?.get(OWNED_BY)
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Hosts go while their ClusterDeployment still says that they are in service, and their Secrets go last.
    fn turn(&self) -> u8 {
        match &*self.id.kind {
            "BareMetalHost" | "ManagedCluster" | "NodePool" => 0,
            "ConfigMap" | "Secret" => 2,
            _ => 1,
        }
    }
}

pub struct Observed<'a> {
    pub instance: &'a ClusterInstance,
    /// Empty for an instance that is being deleted.
    pub rendered: Result<Vec<Value>, Fault>,
    pub existing: Vec<Existing>,
    pub deployment: Option<&'a ClusterDeployment>,
    /// Its namespace is being deleted, which takes along all that a hold could save.
    pub is_doomed: bool,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// In order.
    pub apply: Vec<Value>,
    /// To be deleted once `status` is written, since that remembers the approval.
    pub delete: Vec<Applied>,
    pub status: ClusterInstanceStatus,
    /// It is being deleted, and its objects are gone.
    pub is_finished: bool,
}

pub fn decide(seen: &Observed<'_>, now: Timestamp) -> Decision {
    let instance = seen.instance;
    let mut decision =
        Decision { status: instance.status.clone().unwrap_or_default(), ..Decision::default() };
    if instance.annotations().contains_key(PAUSED) && !seen.is_doomed {
        let note = json!({"timeSet": Time(now), "reason": format!("it has the annotation {PAUSED}")});
        decision.status.others.entry("paused".to_owned()).or_insert(note);
        return decision;
    }
    decision.status.others.remove("paused");
    decision.status.observed_generation = instance.metadata.generation;
    if instance.metadata.deletion_timestamp.is_some() {
        decision.is_finished = remove(seen, &[], &mut decision, now);
        return decision;
    }
    report_install(seen, &mut decision.status, now);
    let outcome = seen.rendered.as_ref().map_err(Fault::clone).and_then(|objects| {
        decision.apply = to_apply(seen, objects)?;
        decision.status.manifests_rendered = objects.iter().map(listed).collect();
        remove(seen, objects, &mut decision, now);
        Ok(())
    });
    report_stages(outcome.err(), &mut decision.status, now);
    decision
}

fn to_apply(seen: &Observed<'_>, objects: &[Value]) -> Result<Vec<Value>, Fault> {
    let existing: HashMap<_, _> = seen.existing.iter().map(|each| (&each.id, each)).collect();
    let own = owner_label(seen.instance);
    let taken = objects.iter().map(Id::of).filter_map(|id| {
        let owner = existing.get(&id)?.owner().filter(|owner| **owner != own)?;
        Some(format!("the {id} belongs to another ClusterInstance, {}", owner.replacen('_', "/", 1)))
    });
    Fault::unless_empty(Stage::RenderedTemplatesValidated, taken)?;
    let is_installed = seen.deployment.is_some_and(|deployment| deployment.spec.installed);
    let changed = |object: &Value| {
        let digest = holds::digest([object.to_string().as_str()]);
        let is_current = existing.get(&Id::of(object)).is_some_and(|found| {
            // An install that is over is a record, and a later release in the spec must not rewrite it.
            let is_record = is_installed && found.id.kind.ends_with("ClusterInstall");
            let applied = found.metadata.annotations.as_ref().and_then(|all| all.get(tracking::DIGEST));
            is_record || applied == Some(&digest)
        });
        let mut object = (!is_current).then(|| object.clone())?;
        object["metadata"]["annotations"][tracking::DIGEST] = digest.into();
        Some(object)
    };
    Ok(objects.iter().filter_map(changed).collect())
}

fn is_suppressed(instance: &ClusterInstance, id: &Id) -> bool {
    let names_it = |kinds: &[String]| kinds.iter().any(|kind| *kind == *id.kind);
    names_it(&instance.spec.suppressed_manifests)
        || instance.spec.nodes.iter().any(|node| {
            let host = node.host_ref.as_ref().map_or(&node.host_name, |reference| &reference.name);
            names_it(&node.suppressed_manifests) && id.name.contains(host)
        })
}

/// Deals with the instance's objects that are not `staying`, and says whether there are none.
fn remove(seen: &Observed<'_>, staying: &[Value], decision: &mut Decision, now: Timestamp) -> bool {
    let (instance, status) = (seen.instance, &mut decision.status);
    let (own, staying) = (owner_label(instance), Vec::from_iter(staying.iter().map(Id::of)));
    let is_leaving = |each: &&Existing| {
        each.owner() == Some(&own) && !staying.contains(&each.id) && !is_suppressed(instance, &each.id)
    };
    let leaving: Vec<_> = seen.existing.iter().filter(is_leaving).collect();
    status.released.retain(|uid| leaving.iter().any(|each| each.uid() == uid));
    status.hold = None;
    let is_open = |each: &&Existing| {
        each.metadata.deletion_timestamp.is_none() && !status.released.iter().any(|uid| uid == each.uid())
    };
    let open: Vec<_> = leaving.iter().copied().filter(is_open).collect();
    if let Some(hold) = hold(instance, &open, staying.len()).filter(|_| !seen.is_doomed) {
        let whole = instance.metadata.deletion_timestamp.as_ref().and(instance.metadata.uid.as_deref());
        let approves = |digest: &str| holds::is_approved(instance.annotations(), digest);
        if !approves(&hold.digest) && !whole.is_some_and(|uid| approves(&holds::digest([uid]))) {
            let named =
                hold.objects.iter().map(|each| format!("{} {} ({})", each.kind, each.name, each.reason));
            let message = format!(
                "deleting these waits for `drover approve clusterinstance/{} -n {}`: {}",
                instance.name_any(),
                instance.namespace().unwrap_or_default(),
                some_of(named, MOST_NAMED)
            );
            set(&mut status.conditions, DELETED, Some(false), "Held", &message, now);
            status.hold = Some(hold);
            return false;
        }
        status.released.extend(open.iter().map(|each| each.uid().to_owned()));
    }
    let Some(turn) = leaving.iter().map(|each| each.turn()).min() else {
        status.conditions.retain(|condition| condition.kind != DELETED);
        return true;
    };
    let due = leaving.iter().filter(|each| each.turn() == turn);
    let message =
        format!("waiting for these to go: {}", some_of(due.clone().map(|each| &each.id), MOST_NAMED));
    set(&mut status.conditions, DELETED, Some(false), "InProgress", &message, now);
    decision.delete.extend(due.filter(|each| each.metadata.deletion_timestamp.is_none()).map(|each| {
        Applied {
            api_version: each.api_version.clone(),
            kind: each.id.kind.to_string(),
            namespace: each.metadata.namespace.clone(),
            name: each.id.name.to_string(),
            uid: each.uid().to_owned(),
        }
    }));
    false
}

/// If anything is held then all is, so that putting the spec back leaves the site as it was.
fn hold(instance: &ClusterInstance, open: &[&Existing], staying: usize) -> Option<Hold> {
    let leaving: Vec<_> =
        open.iter().map(|each| Leaving { id: &each.id, source: None, asks: false }).collect();
    let reasons = holds::decide(&leaving, staying, Limits::of(instance.annotations()).unwrap_or_default());
    reasons.iter().flatten().next()?;
    let mut held: Vec<_> = reasons
        .into_iter()
        .zip(open)
        .map(|(reason, each)| (reason.unwrap_or(Reason::Belongs), &each.id))
        .collect();
    held.sort();
    // With the generation, an approval does not cover the same objects if they return and leave again.
    let generation = instance.metadata.generation.unwrap_or_default().to_string();
    let digest = holds::digest(open.iter().map(|each| each.uid()).chain([generation.as_str()]));
    let mut hold = Hold { digest, total: held.len() as u32, ..Hold::default() };
    for (reason, id) in held {
        let [group, kind, namespace, name] =
            [&id.group, &id.kind, &id.namespace, &id.name].map(|part| part.to_string());
        *hold.kinds.entry(kind.clone()).or_default() += 1;
        hold.objects.push(HeldObject { group, kind, namespace, name, reason: reason.to_string() });
    }
    Some(hold)
}

fn listed(object: &Value) -> RenderedManifest {
    let id = Id::of(object);
    RenderedManifest {
        api_group: text(&object["apiVersion"]).to_owned(),
        kind: id.kind.to_string(),
        namespace: id.namespace.to_string(),
        name: id.name.to_string(),
        sync_wave: Some(text(&object["metadata"]["annotations"][WAVE]).parse().unwrap_or_default()),
        status: "rendered".to_owned(),
        ..RenderedManifest::default()
    }
}

/// Only `spec.installed` counts, so a hub that was restored with no status knows as much as the old one.
fn report_install(seen: &Observed<'_>, status: &mut ClusterInstanceStatus, now: Timestamp) {
    status.cluster_deployment_ref =
        seen.deployment.map(|deployment| Reference { name: deployment.name_any(), ..Reference::default() });
    let all = &mut status.conditions;
    let is_installed = seen.deployment.is_some_and(|deployment| deployment.spec.installed);
    let told = seen.deployment.and_then(|own| find(&own.status.as_ref()?.conditions, "Provisioned"));
    let (reason, message) = match told {
        _ if is_installed => ("Completed", INSTALLED),
        Some(told) if told.reason == UNSUPPORTED => (UNSUPPORTED, &*told.message),
        Some(told) if told.reason == STOPPED => ("Failed", &*told.message),
        Some(told) => ("InProgress", &*told.message),
        None => ("InProgress", "no ClusterDeployment has reported on it"),
    };
    set(all, "Provisioned", Some(is_installed), reason, message, now);
    match seen.instance.spec.reinstall {
        Some(_) => set(all, REINSTALL, Some(false), UNSUPPORTED, "reinstalling is not supported yet", now),
        None => all.retain(|condition| condition.kind != REINSTALL),
    }
}

fn report_stages(fault: Option<Fault>, status: &mut ClusterInstanceStatus, now: Timestamp) {
    for stage in [
        Stage::ClusterInstanceValidated,
        Stage::RenderedTemplates,
        Stage::RenderedTemplatesValidated,
        Stage::RenderedTemplatesApplied,
    ] {
        let (holds, reason, message) = match fault.as_ref().filter(|fault| fault.stage <= stage) {
            None => (Some(true), "Completed", ""),
            Some(fault) if fault.stage == stage => (Some(false), "Failed", fault.message.as_str()),
            Some(_) => (None, "Unknown", "an earlier step has failed"),
        };
        set(&mut status.conditions, &format!("{stage:?}"), holds, reason, message, now);
    }
}
