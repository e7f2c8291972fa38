//! Walks from objects to what they depend on, and joins the causes that it finds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_kubernetes::Health;
use drover_workload::is_spent;
use serde_json::Value;

use crate::json::{is_deleted, items, owners, text};
use crate::kinds::Kind;
use crate::readings::{Reading, Scene};
use crate::{Cause, Class, Error, Finding, Question, Report, Snapshot, Subject, Subsystems, Symptom};

/// Real chains have under ten links, but Applications can nest without end.
const DEEPEST: usize = 24;

/// Answers a question from what the snapshot has.
pub fn explain(
    question: &Question,
    snapshot: &Snapshot,
    subsystems: &dyn Subsystems,
) -> Result<Report, Error> {
    let asked = question.subjects(snapshot)?;
    let mut walk = Walk {
        scene: Scene { snapshot, subsystems },
        visited: BTreeMap::new(),
        path: Vec::new(),
        findings: Vec::new(),
        places: BTreeMap::new(),
        gaps: snapshot.gaps.clone(),
    };
    for subject in &asked {
        if !question.is_general() || snapshot.get(subject).is_some_and(|object| walk.is_news(object)) {
            walk.visit(subject);
        }
    }
    let reached: HashSet<_> = walk.visited.values().flat_map(|visit| &visit.leads).collect();
    let is_top = |subject: &&Subject| {
        question.is_named() || (walk.health(subject) != Health::Healthy && !reached.contains(subject))
    };
    let symptoms =
        asked.iter().filter(is_top).filter_map(|top| walk.tree(top, 0, &mut HashSet::new())).collect();
    let worst = walk.visited.values().map(|visit| visit.health).max().unwrap_or(Health::Healthy);
    let health = (worst != Health::Healthy || walk.gaps.is_empty()).then_some(worst);
    let gaps = std::mem::take(&mut walk.gaps);
    Ok(Report { health, examined: asked.len(), causes: walk.into_findings(), symptoms, gaps })
}

struct Visit {
    health: Health,
    message: String,
    /// The unhealthy ones only.
    leads: Vec<Subject>,
    /// The findings that it has or leads to.
    findings: BTreeSet<usize>,
}

struct Walk<'a> {
    scene: Scene<'a>,
    visited: BTreeMap<Subject, Visit>,
    /// The visits under way. A lead back to one of them is dropped, so no chain is a circle.
    path: Vec<Subject>,
    findings: Vec<Finding>,
    places: BTreeMap<(Class, String, String, String), usize>,
    gaps: Vec<String>,
}

impl Walk<'_> {
    fn health(&self, subject: &Subject) -> Health {
        self.visited.get(subject).map_or(Health::Healthy, |visit| visit.health)
    }

    fn read(&self, object: &Value) -> Option<Reading> {
        Some(Kind::of(object)?.read?(&self.scene, object))
    }

    /// A sound cluster always has replaced pods, running jobs, unused claims and superseded plans.
    fn is_news(&self, object: &Value) -> bool {
        match text(&object["kind"]) {
            "Pod" if is_spent(object) => owners(object).is_empty() && !is_deleted(object),
            "Pod" => {
                !owners(object).iter().any(|owner| owner["kind"] == "Job")
                    || object["status"]["phase"] != "Failed"
            }
            "Job" | "PersistentVolumeClaim" | "InstallPlan" => {
                self.read(object).is_some_and(|reading| reading.health == Health::Degraded)
            }
            _ => true,
        }
    }

    fn visit(&mut self, subject: &Subject) {
        if self.visited.contains_key(subject) || self.path.contains(subject) || self.path.len() >= DEEPEST {
            return;
        }
        let Some(object) = self.scene.snapshot.get(subject) else { return };
        let Some(mut reading) = self.read(object) else { return };
        self.gaps.extend(reading.gap.take().map(|gap| format!("{subject} {gap}")));
        self.path.push(subject.clone());
        let mut seen = HashSet::new();
        let mut leads = std::mem::take(&mut reading.leads);
        leads.retain(|lead| {
            self.visit(lead);
            self.health(lead) != Health::Healthy && seen.insert(lead.clone())
        });
        self.path.pop();
        let mut findings: BTreeSet<_> = leads
            .iter()
            .filter_map(|lead| self.visited.get(lead))
            .flat_map(|visit| &visit.findings)
            .copied()
            .collect();
        // Something that is merely on its way does not explain a failure.
        let explains = |at: &usize| {
            let Finding { cause, health, .. } = &self.findings[*at];
            cause.class != Class::Reported || *health >= reading.health || reading.health != Health::Degraded
        };
        if reading.health != Health::Healthy && reading.causes.is_empty() && !findings.iter().any(explains) {
            reading.causes.push(reported(subject, object, &reading));
        }
        let Reading { mut health, mut message, causes, .. } = reading;
        findings.extend(causes.into_iter().map(|cause| self.record(cause, subject, health)));
        if health == Health::Healthy {
            health = leads.iter().map(|lead| self.health(lead)).fold(health, Health::max);
            if health != Health::Healthy && message.is_empty() {
                "it reports no fault itself".clone_into(&mut message);
            }
        }
        self.visited.insert(subject.clone(), Visit { health, message, leads, findings });
    }

    fn record(&mut self, cause: Cause, subject: &Subject, health: Health) -> usize {
        let at = *self.places.entry(cause.key()).or_insert(self.findings.len());
        match self.findings.get_mut(at) {
            Some(finding) => {
                finding.cause.absorb(cause);
                finding.health = finding.health.max(health);
                finding.objects.push(subject.clone());
            }
            None => self.findings.push(Finding {
                cause,
                health,
                objects: vec![subject.clone()],
                affects: Vec::new(),
            }),
        }
        at
    }

    fn tree<'a>(
        &'a self,
        subject: &'a Subject,
        depth: usize,
        shown: &mut HashSet<&'a Subject>,
    ) -> Option<Symptom> {
        let visit = self.visited.get(subject).filter(|_| depth < DEEPEST && shown.insert(subject))?;
        let mut because =
            Vec::from_iter(visit.leads.iter().filter_map(|lead| self.tree(lead, depth + 1, shown)));
        because.sort_by_key(|symptom| Reverse(symptom.health));
        Some(Symptom {
            subject: subject.clone(),
            health: visit.health,
            message: visit.message.clone(),
            because,
        })
    }

    fn into_findings(mut self) -> Vec<Finding> {
        for (subject, visit) in &self.visited {
            visit.findings.iter().for_each(|at| self.findings[*at].affects.push(subject.clone()));
        }
        for Finding { objects, affects, .. } in &mut self.findings {
            objects.dedup();
            let own: HashSet<_> = objects.iter().collect();
            affects.retain(|subject| !own.contains(subject));
            affects.sort_by_cached_key(|subject| Kind::rank(subject.kind));
        }
        self.findings.sort_by_key(|each| {
            let is_vague = each.cause.class == Class::Reported;
            (
                is_vague && each.health != Health::Degraded,
                Reverse((each.health, each.objects.len() + each.affects.len())),
            )
        });
        self.findings
    }
}

/// The cause of an object that nothing else explains.
fn reported(subject: &Subject, object: &Value, reading: &Reading) -> Cause {
    let finalizers = Vec::from_iter(items(&object["metadata"]["finalizers"]).iter().map(text)).join(", ");
    let state = match reading.health {
        _ if is_deleted(object) && !finalizers.is_empty() => {
            format!("is being deleted, and waits for {finalizers}")
        }
        Health::Degraded => "is degraded".to_owned(),
        Health::Paused => "is paused".to_owned(),
        Health::Healthy | Health::Progressing => "is still on its way".to_owned(),
    };
    let look = format!("`kubectl describe {}` has its events.", subject.arguments());
    let next = format!("{} {look}", reading.advice);
    Cause::new(Class::Reported, format!("the {} {state}", subject.kind), &*reading.message, next.trim_start())
}
