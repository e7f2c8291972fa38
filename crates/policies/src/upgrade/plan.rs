//! An upgrade before it starts: its clusters, its policies, its batches, and what it waits for.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Reference;
use drover_api::policy::Policy;
use drover_kubernetes::{Key, conditions};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{PROGRESSING, Run, STARTED, SUCCEEDED, first, key};
use crate::{replica, selection};

/// In the order in which they are passed. `oc get` shows the last that an upgrade has.
const STAGES: [&str; 3] = ["ClustersSelected", "Validated", PROGRESSING];

/// A reason and a message.
type Obstacle = (&'static str, String);

impl Run<'_> {
    /// Works the plan out afresh, and starts it if nothing stands in the way.
    pub(super) fn start(&mut self) -> bool {
        let clusters = match self.prepare() {
            Ok(clusters) => clusters,
            Err((stage, (reason, message))) => {
                self.decision.status.conditions.retain(|each| STAGES[..=stage].contains(&each.kind.as_str()));
                self.set(STAGES[stage], false, reason, &message);
                return false;
            }
        };
        let planned: BTreeSet<_> = self.decision.status.remediation_plan.concat().into_iter().collect();
        if let Some(marks) =
            self.upgrade.spec.actions.as_ref().and_then(|actions| actions.before_enable.as_ref())
        {
            self.decision.marks.extend(planned.iter().map(|cluster| (cluster.clone(), marks.clone())));
        }
        clusters
            .iter()
            .filter(|cluster| !planned.contains(*cluster))
            .for_each(|cluster| self.complete(cluster));
        self.progress().started_at = Some(Time(self.observed.now));
        self.begin_batch(1);
        true
    }

    fn prepare(&mut self) -> Result<Vec<String>, (usize, Obstacle)> {
        let clusters = self.clusters().map_err(|message| (0, ("ClusterNotFound", message)))?;
        let message = format!("it has {}", drover_manifest::counted(clusters.len(), "cluster"));
        self.set(STAGES[0], true, "ClusterSelectionCompleted", &message);
        let policies = self.policies(&clusters).map_err(|obstacle| (1, obstacle))?;
        self.set(STAGES[1], true, "ValidationCompleted", "its policies are bound to its clusters");
        let is_met = |policy: &&Reference| clusters.iter().all(|cluster| self.is_met(cluster, policy));
        let met = policies.iter().filter(is_met).map(|policy| policy.name.clone()).collect();
        self.decision.status.managed_policies_compliant_before_upgrade = met;
        self.decision.status.managed_policies_for_upgrade = policies;
        self.plan_batches(&clusters);
        self.hindrance().map_or(Ok(clusters), |obstacle| Err((2, obstacle)))
    }

    /// Those that it names, in its order, and then those that it selects, by name.
    fn clusters(&self) -> Result<Vec<String>, String> {
        let (spec, all) = (&self.upgrade.spec, &self.observed.assignments.clusters);
        if let Some(absent) = spec.clusters.iter().find(|name| !all.contains_key(*name)) {
            return Err(format!("{absent} is not a ManagedCluster"));
        }
        let pairs = spec.cluster_selector.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let selectors = pairs.map(|(key, value)| json!({"matchLabels": {key: value}}));
        let selectors = selectors.chain(spec.cluster_label_selectors.iter().map(|each| json!(each)));
        let selectors: Option<Vec<_>> = selectors.map(|each| selection::parse(&each)).collect();
        let selectors = selectors.ok_or("one of its clusterLabelSelectors is not valid")?;
        if spec.clusters.is_empty() && selectors.is_empty() {
            return Err("it has no clusters, clusterSelector or clusterLabelSelectors".to_owned());
        }
        let selected = all
            .iter()
            .filter(|(_, cluster)| selectors.iter().any(|by| selection::picks(by, cluster.labels())));
        let mut seen = BTreeSet::new();
        let names = spec.clusters.iter().chain(selected.map(|(name, _)| name));
        let names: Vec<_> = names.filter(|name| seen.insert(*name)).cloned().collect();
        match spec.remediation_strategy.canaries.iter().find(|canary| !seen.contains(canary)) {
            Some(canary) => Err(format!("the canary {canary} is not among its clusters")),
            None => Ok(names),
        }
    }

    /// Those that only inform. One that enforces needs no upgrade.
    fn policies(&self, clusters: &[String]) -> Result<Vec<Reference>, Obstacle> {
        let (spec, assignments) = (&self.upgrade.spec, self.observed.assignments);
        let unsupported = [
            (spec.pre_caching == Some(true), "preCaching"),
            (spec.backup == Some(true), "backup"),
            (!spec.manifest_work_templates.is_empty(), "manifestWorkTemplates"),
        ];
        if let Some((_, field)) = unsupported.into_iter().find(|(is_set, _)| *is_set) {
            return Err((
                "NotSupported",
                format!("drover does not do {field}, and will not start without it"),
            ));
        }
        let mut bound = BTreeMap::<_, BTreeMap<_, &Policy>>::new();
        for own in clusters.iter().flat_map(|cluster| assignments.of(cluster)) {
            bound
                .entry(own.root.name_any())
                .or_default()
                .insert(own.root.namespace().unwrap_or_default(), &own.root);
        }
        let mut roots = Vec::new();
        for name in &spec.managed_policies {
            let found = Vec::from_iter(bound.get(name).into_iter().flat_map(BTreeMap::values).copied());
            match found[..] {
                [] => {
                    return Err((
                        "NotAllManagedPoliciesExist",
                        format!("no policy {name} is bound to any of its clusters"),
                    ));
                }
                [root] => roots.extend((!replica::enforces(&root.spec.remediation_action)).then_some(root)),
                _ => {
                    return Err((
                        "AmbiguousManagedPoliciesNames",
                        format!("several namespaces have a policy {name}"),
                    ));
                }
            }
        }
        for (place, root) in roots.iter().enumerate() {
            let namespace = root.namespace().unwrap_or_default();
            let needed = root.spec.dependencies.iter().filter(|each| each.compliance == "Compliant");
            let needed: Vec<_> =
                needed.flat_map(|each| replica::on_copies(each, &namespace, &assignments.sets)).collect();
            let is_needed =
                |later: &&&Policy| needed.iter().any(|each| each.name == replica::key(later, "").name);
            if let Some(later) = roots[place + 1..].iter().find(is_needed) {
                // The reason is spelled as upstream spells it.
                let message =
                    format!("{} depends on {}, which comes after it", root.name_any(), later.name_any());
                return Err(("UnresolvableDenpendency", message));
            }
        }
        let reference = |Key { namespace, name }| Reference { name, namespace, ..Reference::default() };
        Ok(roots.into_iter().map(Key::of).map(reference).collect())
    }

    fn plan_batches(&mut self, clusters: &[String]) {
        let strategy = &self.upgrade.spec.remediation_strategy;
        let size = usize::try_from(strategy.max_concurrency).ok().filter(|size| *size > 0);
        let size = size.unwrap_or(usize::MAX).min(clusters.len());
        let mut seen = BTreeSet::new();
        let mut needing = |all: &[String]| -> Vec<String> {
            all.iter().filter(|name| seen.insert((*name).clone()) && !self.is_done(name)).cloned().collect()
        };
        let (canaries, rest) = (needing(&strategy.canaries), needing(clusters));
        let status = &mut self.decision.status;
        status.remediation_plan =
            canaries.chunks(1).chain(rest.chunks(size.max(1))).map(<[_]>::to_vec).collect();
        status.computed_max_concurrency = i64::try_from(size).ok();
    }

    fn hindrance(&self) -> Option<Obstacle> {
        if self.upgrade.spec.enable == Some(false) {
            return Some(("NotEnabled", "spec.enable is false".to_owned()));
        }
        if let Some(doubt) = first::doubt(self.upgrade, &self.observed.assignments.clusters) {
            return Some(("NotStarted", doubt));
        }
        if self
            .upgrade
            .annotations()
            .get(STARTED)
            .is_some_and(|uid| Some(uid) != self.upgrade.meta().uid.as_ref())
        {
            let advice = format!("remove the annotation {STARTED} to run it again");
            return Some(("NotStarted", format!("it is a copy of an upgrade that has run; {advice}")));
        }
        self.upgrade.spec.blocking_crs.iter().find_map(|reference| {
            let mut other = key(reference);
            if other.namespace.is_empty() {
                other.namespace = self.upgrade.namespace().unwrap_or_default();
            }
            let Some(found) = (self.observed.upgrade)(&other) else {
                return Some(("MissingBlockingCR", format!("it waits for {other}, which does not exist")));
            };
            let success =
                found.status.as_ref().and_then(|status| conditions::holding(&status.conditions, SUCCEEDED));
            success.is_none().then(|| ("IncompleteBlockingCR", format!("it waits for {other} to succeed")))
        })
    }
}
