//! One cluster's pass: make its copies on the hub, evaluate the rules that are due, and show the result on the cluster.

mod memory;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use drover_api::policy::{ClusterGroupUpgrade, Policy};
use drover_api::site::ManagedCluster;
use drover_kubernetes::spoke::{self, Credential};
use drover_kubernetes::{Cache, Cluster, Error, Key, Next, Step};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::memory::{Memory, fingerprint};
use super::evaluate::Evaluation;
use super::mirror::mirror;
use super::objects::{Failure, Objects};
use super::resolver::HubTemplates;
use super::{Shared, WRITES_AT_ONCE, attempt_all};
use crate::assignments::Assignments;
use crate::compliance::{self, Verdict};
use crate::configuration::{self, Rule, Veil};
use crate::template::Document;
use crate::{placement, replica, upgrade};

/// When a rule is tried again after no answer. It is longer than a cluster's rest after silence, so that a rule
/// which always hangs leaves the others their turn.
const AFTER_NO_ANSWER: Duration = Duration::from_secs(15);

/// For one rule. It is less than a pass may take.
const LONGEST_EVALUATION: Duration = Duration::from_secs(100);

pub(super) struct Governor<'a> {
    shared: &'a Shared,
    templates: HubTemplates<'a>,
    credentials: Arc<Cache<Secret>>,
    is_confined: bool,
    /// Taken for each write to the hub, and never while waiting for a managed cluster.
    turns: Semaphore,
    memories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Memory>>>>,
}

/// What the hub has made of one policy for one cluster.
struct Prepared {
    /// For each rule, what is evaluated, or why nothing can be. Unlike the stored copy, it may hold a Secret's value.
    rules: Vec<Result<Document, Verdict>>,
    is_upgrading: bool,
}

/// A cluster, and the way to it or why there is none.
struct Target<'a> {
    cluster: &'a ManagedCluster,
    objects: Result<Objects, String>,
}

impl<'a> Governor<'a> {
    pub fn new(shared: &'a Shared, credentials: Arc<Cache<Secret>>, is_confined: bool) -> Self {
        let (templates, turns) = (HubTemplates::new(shared), Semaphore::new(WRITES_AT_ONCE));
        Self { shared, templates, credentials, is_confined, turns, memories: Mutex::default() }
    }

    /// The queue starts a whole fleet's passes at once. Each is large and most end at once, so it is made when it is run.
    pub async fn pass(&self, key: Key) -> Result<Next, Error> {
        Box::pin(self.govern(key)).await
    }

    async fn govern(&self, key: Key) -> Result<Next, Error> {
        let (name, assignments) = (key.name.as_str(), self.shared.assignments());
        let withdrawn = self.withdraw(name, &assignments).await;
        let Some(cluster) = assignments.clusters.get(name) else {
            self.memories.lock().remove(name);
            return withdrawn.map(|()| Next::OnChange);
        };
        let (mut copies, prepared, mut outcome) = self.replicate(cluster, &assignments).await;

        let memory = self.memories.lock().entry(name.to_owned()).or_default().clone();
        let mut memory = memory.lock().await;
        let spoke = self.connect(cluster, &mut memory);
        let target = Target {
            cluster,
            objects: spoke.as_ref().map(|spoke| Objects::new(spoke, None)).map_err(String::clone),
        };
        let mut evaluated = HashSet::new();
        for (place, prepared) in prepared.iter().enumerate() {
            let (copy, mut verdicts) = (copies[place].clone(), Vec::new());
            for (index, (rule, document)) in
                copy.spec.policy_templates.iter().zip(&prepared.rules).enumerate()
            {
                verdicts.push(match (compliance::held_back(&copy, rule, &copies), document) {
                    (Some(verdict), _) => verdict,
                    (None, Err(verdict)) => verdict.clone(),
                    (None, Ok(document)) => {
                        let mark = fingerprint(&copy, index, document, prepared.is_upgrading);
                        evaluated.insert(mark);
                        self.verdict(&target, &copy, (mark, document), prepared.is_upgrading, &mut memory)
                            .await
                    }
                });
            }
            match self.report(&copy, &verdicts, memory.mirror_notice.clone()).await {
                Ok(Some(written)) => copies[place] = Arc::new(written),
                other => outcome = outcome.and(other.map(drop)),
            }
        }
        memory.end_round(&evaluated);
        // A copy that could not be written is missing from the list, and must not be taken for withdrawn.
        withdrawn.and(outcome)?;
        if let Some(spoke) = spoke.ok().filter(|_| memory.is_mirror_due(&copies)) {
            let outcome = mirror(&spoke, name, &copies).await;
            if memory.mirrored(&copies, outcome) {
                return Ok(Next::After(Duration::ZERO));
            }
        }
        Ok(Next::After(memory.until_due()))
    }

    /// Deletes the hub's copies of policies that no longer go to this cluster. What they made there stays.
    async fn withdraw(&self, name: &str, assignments: &Assignments) -> Result<(), Error> {
        let wanted: HashSet<_> = assignments.of(name).map(|own| replica::key(&own.root, name)).collect();
        let mut surplus = self.shared.hub.cache::<Policy>().list_in(name);
        surplus.retain(|copy| replica::is_ours(copy) && !wanted.contains(&Key::of(&**copy)));
        let _turn = self.turns.acquire().await;
        attempt_all(surplus.iter().map(|copy| self.shared.hub.delete(&**copy)).collect()).await
    }

    /// Gives the copies that are stored, what was prepared for each, and whether any could not be stored.
    async fn replicate(
        &self,
        cluster: &ManagedCluster,
        assignments: &Assignments,
    ) -> (Vec<Arc<Policy>>, Vec<Prepared>, Result<(), Error>) {
        let (name, upgrades) = (cluster.name_any(), self.shared.hub.cache::<ClusterGroupUpgrade>().list());
        let upgrading: Vec<_> = upgrades.iter().flat_map(|each| upgrade::enforced(each, &name)).collect();
        let (mut copies, mut prepared, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        for own in assignments.of(&name) {
            let is_upgrading = upgrading.contains(&Key::of(&*own.root));
            let mut copy =
                replica::build(&own.root, &name, own.is_overridden || is_upgrading, &assignments.sets);
            let mut rules = Vec::new();
            for rule in &mut copy.spec.policy_templates {
                let resolved = self.templates.resolve(&own.root, &rule.object_definition, cluster).await;
                if let Some(document) = resolved.as_ref().ok().filter(|document| !document.is_sensitive) {
                    rule.object_definition.clone_from(&document.value);
                }
                rules.push(resolved.map_err(|failure| match failure.words(false) {
                    Ok(fault) => Verdict::faulty(&format!("on the hub, {fault}")),
                    Err(unknown) => Verdict::unknown(&format!("on the hub, {unknown}")),
                }));
            }
            match self.store(copy).await {
                Ok(stored) => {
                    copies.push(stored);
                    prepared.push(Prepared { rules, is_upgrading });
                }
                Err(error) => outcome = Err(error),
            }
        }
        (copies, prepared, outcome)
    }

    async fn store(&self, wanted: Policy) -> Result<Arc<Policy>, Error> {
        let (hub, key) = (&self.shared.hub, Key::of(&wanted));
        let (cache, api) = (hub.cache::<Policy>(), Api::<Policy>::namespaced(hub.client(), &key.namespace));
        let _turn = self.turns.acquire().await;
        let stored = match cache.get(&key) {
            Some(stored) => stored,
            None => match hub.create(&wanted).await? {
                Some(created) => return Ok(Arc::new(created)),
                None => Arc::new(api.get(&key.name).await.step(|| format!("read policy/{key}"))?),
            },
        };
        let Some(updated) = replica::updated(&stored, &wanted) else { return Ok(stored) };
        let written = api
            .replace(&key.name, &PostParams::default(), &updated)
            .await
            .step(|| format!("update policy/{key}"))?;
        cache.record(written.clone());
        Ok(Arc::new(written))
    }

    /// Dials nothing. A cluster that is known to be away is not tried at all.
    fn connect(&self, cluster: &ManagedCluster, memory: &mut Memory) -> Result<Cluster, String> {
        let key = Key { namespace: cluster.name_any(), name: spoke::SECRET.to_owned() };
        let secret = self
            .credentials
            .get(&key)
            .ok_or("the hub has no credential for the cluster, which is yet to be imported")?;
        let spoke = memory.connection(&secret, || Credential::of(&secret)?.connect(self.is_confined));
        let spoke = spoke.map_err(|refusal| format!("the hub's kubeconfig for the cluster {refusal}"))?;
        if placement::is_available(cluster) {
            Ok(spoke)
        } else {
            Err("the cluster is not available".to_owned())
        }
    }

    async fn verdict(
        &self,
        target: &Target<'_>,
        copy: &Policy,
        (mark, document): (u64, &Document),
        is_upgrading: bool,
        memory: &mut Memory,
    ) -> Verdict {
        let objects = match &target.objects {
            Ok(objects) => objects,
            Err(cause) => {
                memory.forget_verdicts();
                return Verdict::unknown(cause);
            }
        };
        if let Some(standing) = memory.standing(mark) {
            return standing;
        }
        let rule = match Rule::read(document, &copy.spec.remediation_action) {
            Ok(rule) => rule,
            Err(fault) => return Verdict::faulty(&fault),
        };
        let claims = placement::claims(target.cluster);
        let veil = Veil::new(copy.spec.policy_templates.iter().map(|rule| &rule.object_definition));
        let mut evaluation =
            Evaluation { rule: &rule, objects, claims, is_upgrading, deeds: Vec::new(), veil };
        let too_long = || Failure::Unanswered(format!("it takes over {} s", LONGEST_EVALUATION.as_secs()));
        let outcome = tokio::time::timeout(LONGEST_EVALUATION, evaluation.run()).await;
        let verdict = match outcome.unwrap_or_else(|_| Err(too_long())) {
            Ok(findings) => Verdict::of(findings),
            Err(Failure::Unreachable(cause)) => memory.fall_silent(&cause),
            Err(Failure::Unanswered(cause)) => Verdict::unknown(&cause),
            Err(fault) => Verdict::faulty(&fault.to_string()),
        };
        if !evaluation.deeds.is_empty() {
            self.shared.hub.announce(
                copy,
                "Enforced",
                &format!("on {}, {}", target.cluster.name_any(), evaluation.deeds.join("; ")),
            );
        }
        let lasts =
            if verdict.compliance.is_some() { rule.interval(verdict.compliance) } else { AFTER_NO_ANSWER };
        memory.remember(mark, verdict.clone(), lasts);
        verdict
    }

    /// Gives the copy as it then is, if its status had to change.
    async fn report(
        &self,
        copy: &Policy,
        verdicts: &[Verdict],
        notice: Option<String>,
    ) -> Result<Option<Policy>, Error> {
        let notices = copy
            .spec
            .policy_templates
            .iter()
            .flat_map(|rule| configuration::notices(&rule.object_definition));
        let status =
            Some(compliance::copy_status(copy, verdicts, notices.chain(notice).collect(), Timestamp::now()));
        if copy.status == status {
            return Ok(None);
        }
        let _turn = self.turns.acquire().await;
        self.shared.hub.update_status(&Policy { status, ..copy.clone() }).await.map(Some)
    }
}
