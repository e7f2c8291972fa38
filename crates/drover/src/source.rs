//! Keeps the manifests in a directory applied as they are edited.

mod inventory;

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::machine_config::MachineConfig;
use drover_kubernetes::apply::{Applied, Applier};
use drover_kubernetes::{Cluster, Health, Step};
use drover_manifest::{Diagnostics, FieldPath, Finding, Severity, counted, list_files, printable};
use drover_nodes::{pools, render};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use self::inventory::Inventory;
use crate::input::{Input, Object, Scope};
use crate::subsystems::GITOPS_NAMESPACE;
use crate::summary::{SourceRow, Verdict};
use crate::terminal;

/// An edit is taken once two looks in a row agree, so that a half-saved file or checkout is not.
const POLL: Duration = Duration::from_millis(250);

/// The wait before trying again what the cluster refused, or looking again at what is held.
const RETRY: Duration = Duration::from_secs(2);

/// The ConfigMap through which `status`, in another process, learns how the source is doing.
const REPORT: &str = "drover-source";

/// Faults that the report spells out.
const MOST_NAMED: usize = 10;

/// Each file, with what changes whenever it is written or replaced.
type Fingerprint = Vec<(PathBuf, Option<(u64, u64, i64, i64)>)>;

/// A source whose manifests have no errors.
pub struct Source {
    path: PathBuf,
    fingerprint: Fingerprint,
    objects: Vec<Object>,
}

impl Source {
    /// Reads a source, and prints what is wrong with it.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let name = path.to_string_lossy();
        if !path.exists() && (name.contains("://") || name.starts_with("git@")) {
            bail!("the source must be a directory or a file; clone the repository, and give its checkout");
        }
        if path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_dir() && !found.is_file()) {
            bail!("the source must be a directory or a file, since it is read again whenever it changes");
        }
        let (fingerprint, input) = (fingerprint(path), read(path));
        terminal::report(&input.diagnostics)?;
        Ok(Self { path: path.to_owned(), fingerprint, objects: input.objects })
    }
}

fn read(path: &Path) -> Input {
    let mut input = Input::read(&[path.to_owned()], Scope::Everything);
    for object in input.objects.iter().filter(|object| object.manifest.group() == "kustomize.config.k8s.io") {
        let fault = Finding::error(FieldPath::of(&["kind"]), "`up` does not run kustomize");
        input
            .diagnostics
            .push(object.manifest.diagnose(fault.help("give it a file with the output of `drover render`")));
    }
    let names: Vec<_> = input.pools.iter().map(|pool| pool.name_any()).collect();
    for name in names.iter().map(String::as_str).chain([pools::MASTER, pools::WORKER]) {
        input.render(name, Some(&input.pool(name)));
    }
    let all: Vec<_> = names
        .iter()
        .map(String::as_str)
        .chain([pools::MASTER, pools::WORKER])
        .map(|name| input.pool(name))
        .collect();
    let is_stray = |config: &&MachineConfig| {
        !config.labels().is_empty()
            && !render::is_rendered(config)
            && all.iter().all(|pool| render::sources(pool, [*config]).is_empty())
    };
    let strays: Vec<_> =
        input.configs.iter().filter(is_stray).map(|config| config.metadata.name.as_deref()).collect();
    for object in input
        .objects
        .iter()
        .filter(|each| each.manifest.kind() == "MachineConfig" && strays.contains(&each.manifest.name()))
    {
        let message = "no built-in pool and no pool in the source picks it, so it reaches no node";
        input.diagnostics.push(
            object.manifest.diagnose(Finding::warning(FieldPath::of(&["metadata", "labels"]), message)),
        );
    }
    input
}

fn fingerprint(path: &Path) -> Fingerprint {
    let stamp = |file: &Path| {
        file.metadata().ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
    };
    let files = list_files(&[path.to_owned()], &mut Diagnostics::default());
    files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
}

/// How the source of the `up` behind this cluster is doing, if there is one.
pub async fn read_report(cluster: &Cluster) -> anyhow::Result<Option<SourceRow>> {
    let found = Api::<ConfigMap>::namespaced(cluster.client(), GITOPS_NAMESPACE).get_opt(REPORT).await;
    match found.step(|| "read the source's report".into()) {
        // On another's cluster, the user need not have this right.
        Err(error) if error.is_refusal() => Ok(None),
        found => Ok(found?.and_then(|map| serde_json::from_str(map.data?.get("report")?).ok())),
    }
}

/// Keeps one source applied.
pub struct Sync {
    applier: Applier,
    source: Option<(Source, Inventory)>,
    /// What this run has applied, by its text. Only what is edited is applied again.
    applied: HashMap<String, Applied>,
    report: watch::Sender<Option<SourceRow>>,
}

impl Sync {
    /// Applies the source for the first time. With no source, whatever an earlier one applied stays.
    pub async fn start(cluster: Cluster, state: &Path, source: Option<Source>) -> anyhow::Result<Self> {
        let source = source
            .map(|source| Inventory::open(state, &source.path).map(|inventory| (source, inventory)))
            .transpose()?;
        let (applier, report) = (Applier::new(cluster, "drover-up"), watch::Sender::new(None));
        let mut sync = Self { applier, source, applied: HashMap::new(), report };
        let verdict = sync.apply().await;
        sync.publish(verdict, true).await?;
        Ok(sync)
    }

    pub fn reports(&self) -> watch::Receiver<Option<SourceRow>> {
        self.report.subscribe()
    }

    /// Follows edits for ever. One with errors changes nothing in the cluster.
    pub async fn run(mut self) {
        let (mut last_seen, mut retry_at, mut faults) = (Fingerprint::new(), Instant::now() + RETRY, None);
        while let Some((source, _)) = &mut self.source {
            sleep(POLL).await;
            let seen = tokio::task::block_in_place(|| fingerprint(&source.path));
            let is_still = std::mem::replace(&mut last_seen, seen) == last_seen;
            let has_loose_ends =
                self.report.borrow().as_ref().is_some_and(|row| !row.verdict.message.is_empty());
            if is_still && last_seen != source.fingerprint {
                let input = tokio::task::block_in_place(|| read(&source.path));
                if fingerprint(&source.path) != last_seen {
                    continue;
                }
                terminal::print_diagnostics(&input.diagnostics);
                let errors = input.diagnostics.iter().filter(|each| each.severity == Severity::Error);
                faults = Some(errors.map(ToString::to_string).collect::<Vec<_>>())
                    .filter(|errors| !errors.is_empty());
                source.fingerprint.clone_from(&last_seen);
                if faults.is_none() {
                    source.objects = input.objects;
                }
            } else if !has_loose_ends || retry_at > Instant::now() {
                continue;
            }
            let verdict = match &faults {
                Some(errors) => verdict(Health::Degraded, "The last edit was not applied", errors),
                None => self.apply().await,
            };
            if let Err(error) = self.publish(verdict, false).await {
                tracing::warn!("{error:#}");
            }
            retry_at = Instant::now() + RETRY;
        }
        std::future::pending().await
    }

    /// Nothing is deleted unless everything was applied.
    async fn apply(&mut self) -> Verdict {
        let Some((source, inventory)) = &mut self.source else { return verdict(Health::Healthy, "", &[]) };
        let mut objects: Vec<_> = source.objects.iter().collect();
        objects.sort_by_key(|object| match object.manifest.kind() {
            "Namespace" | "CustomResourceDefinition" => 0,
            // A new machine should find its pool and its configs there.
            "MachineSet" | "Machine" => 2,
            _ => 1,
        });
        let (mut current, mut failures, mut written) = (HashMap::new(), Vec::new(), 0);
        for object in objects {
            let text = object.value.to_string();
            let outcome = match self.applied.remove(&text) {
                Some(applied) => Ok(applied),
                None => self.applier.apply(&object.value).await.inspect(|_| written += 1),
            };
            match outcome {
                Ok(applied) => drop(current.insert(text, applied)),
                Err(error) => failures.push(format!("{}: {error}", object.manifest.location())),
            }
        }
        self.applied = current;
        if written > 0 {
            tracing::info!(
                "applied {} from {}",
                counted(written, "object"),
                printable(&source.path.to_string_lossy())
            );
        }
        let tidy = async {
            let wanted: Vec<_> = self.applied.values().cloned().collect();
            inventory.add(&wanted)?;
            let held = if failures.is_empty() {
                inventory.prune(&mut self.applier, &wanted).await?
            } else {
                Vec::new()
            };
            anyhow::Ok(held)
        };
        match tidy.await {
            _ if !failures.is_empty() => {
                verdict(Health::Degraded, "The cluster refused part of it", &failures)
            }
            Ok(held) => verdict(
                Health::Healthy,
                "These have left it, and stay until you delete them with kubectl",
                &held,
            ),
            Err(error) => {
                verdict(Health::Degraded, "What has left it was not deleted", &[format!("{error:#}")])
            }
        }
    }

    async fn publish(&mut self, verdict: Verdict, is_first: bool) -> anyhow::Result<()> {
        let row = self.source.as_ref().map(|(source, _)| SourceRow {
            path: printable(&source.path.to_string_lossy()),
            objects: source.objects.len(),
            verdict,
        });
        if !is_first && *self.report.borrow() == row {
            return Ok(());
        }
        let data = BTreeMap::from([("report", json!(row).to_string())]);
        let metadata = json!({"name": REPORT, "namespace": GITOPS_NAMESPACE});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        row.iter()
            .filter(|row| !row.verdict.message.is_empty())
            .for_each(|row| tracing::warn!("{}: {}", row.path, row.verdict.message));
        self.report.send_replace(row);
        self.applier.apply(&map).await.map(drop).context("cannot record how the source is doing")
    }
}

/// The message is empty if there are no details.
fn verdict(health: Health, heading: &str, details: &[String]) -> Verdict {
    let more = (details.len() > MOST_NAMED).then(|| format!("and {} more", details.len() - MOST_NAMED));
    let lines: Vec<_> = [heading.to_owned()]
        .into_iter()
        .chain(details.iter().take(MOST_NAMED).cloned())
        .chain(more)
        .collect();
    Verdict { health, message: if details.is_empty() { String::new() } else { lines.join("; ") } }
}
