//! The source that `up` follows, as an Application.

mod earlier;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::application::{self, Application, LOCAL_SERVER, NAMESPACE, SKIP_ANNOTATION};
use drover_gitops::summary::{self, is_skipped};
use drover_gitops::{KEEP_LIVE_EDITS, shown_url};
use drover_kubernetes::apply::Applier;
use drover_kubernetes::{Cluster, Health, Step};
use drover_manifest::{counted, printable};
use drover_render::Options;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::summary::{SourceRow, list};
use crate::working_tree::{self, WorkingTree};

/// On the Application of an `up`: its source, as the user named it.
const LABEL: &str = "drover.dev/up-source";

const MANAGER: &str = "drover-up";
const POLL: Duration = Duration::from_millis(50);

/// Where in a git repository the source is.
#[derive(clap::Args)]
pub struct GitPlace {
    /// With a git URL: the branch, tag or commit [default: HEAD]
    #[arg(long, value_name = "REV", requires = "source")]
    revision: Option<String>,
    /// With a git URL: the directory in the repository [default: its root]
    #[arg(long, value_name = "DIR", requires = "source")]
    path: Option<String>,
}

impl GitPlace {
    /// As a command line gives it.
    pub fn flags(&self) -> String {
        let given = [("revision", &self.revision), ("path", &self.path)]
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        given.map(|(flag, value)| format!(" --{flag} {}", crate::terminal::quoted(value.as_ref()))).collect()
    }
}

pub struct Source {
    shown: String,
    spec: application::Source,
    pub tree: Option<Arc<WorkingTree>>,
}

impl Source {
    /// Reads a directory or file, and prints what is wrong with it. A repository is not fetched yet.
    pub fn open(path: &Path, place: &GitPlace, options: &Options) -> anyhow::Result<Self> {
        let text = path.to_string_lossy();
        let is_url = !path.exists() && text.split_once(':').is_some_and(|(start, _)| !start.contains('/'));
        let is_bare = path.join("HEAD").is_file() && path.join("objects").is_dir();
        let plugin = Some(application::Plugin { name: "drover".into(), ..Default::default() });
        let mut spec = application::Source { path: ".".into(), plugin, ..Default::default() };
        if is_url || is_bare {
            spec.repo_url =
                if is_bare { path.canonicalize()?.to_string_lossy().into_owned() } else { text.into_owned() };
            spec.path = place.path.clone().unwrap_or(spec.path);
            spec.target_revision = place.revision.clone().unwrap_or_default();
            return Ok(Self { shown: printable(&shown_url(&spec.repo_url)), spec, tree: None });
        }
        if place.path.is_some() || place.revision.is_some() {
            bail!(
                "--path and --revision are for a git URL; for a repository on this machine, write file:// and its absolute path"
            );
        }
        let tree = WorkingTree::open(path, options.clone())?;
        tree.check()?;
        spec.repo_url = format!("file://{}", tree.real.display());
        Ok(Self { shown: printable(&text), spec, tree: Some(Arc::new(tree)) })
    }

    /// Two sources never share an Application, so that trying another deletes nothing of the first.
    fn name(&self, others: &[Arc<Application>]) -> String {
        let is_it = |other: &&Arc<Application>| {
            let source = other.spec.source.as_ref();
            is_ups(other)
                && other.annotations().contains_key(working_tree::ANNOTATION) == self.tree.is_some()
                && source.is_some_and(|source| {
                    (&source.repo_url, &source.path) == (&self.spec.repo_url, &self.spec.path)
                })
        };
        let last = self
            .spec
            .repo_url
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .rsplit(['/', ':'])
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let words = last.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let base: String =
            ["up"].into_iter().chain(words).collect::<Vec<_>>().join("-").chars().take(40).collect();
        let base = base.trim_end_matches('-');
        let mut names =
            std::iter::once(base.to_owned()).chain((2..).map(|number| format!("{base}-{number}")));
        let free = || names.find(|name| others.iter().all(|other| other.name_any() != *name));
        others.iter().find(is_it).map(|found| found.name_any()).or_else(free).unwrap_or_default()
    }

    fn application(&self, name: &str) -> serde_json::Value {
        let mut annotations = json!({LABEL: self.shown, KEEP_LIVE_EDITS: "true", SKIP_ANNOTATION: "false"});
        self.tree
            .iter()
            .for_each(|tree| annotations[working_tree::ANNOTATION] = tree.real.to_string_lossy().into());
        let retry = json!({"limit": -1, "backoff": {"duration": "2s", "factor": 1}});
        let options = ["PrunePropagationPolicy=background", "SkipDryRunOnMissingResource=true"];
        json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name, "namespace": NAMESPACE, "annotations": annotations},
            "spec": {
                "project": "default",
                "source": self.spec,
                "destination": {"server": LOCAL_SERVER, "namespace": "default"},
                "syncPolicy": {"automated": {"prune": true}, "syncOptions": options, "retry": retry},
            },
            // Each start brings the whole cluster back to the source.
            "operation": {"sync": {"prune": true}, "initiatedBy": {"automated": true}, "retry": retry},
        })
    }
}

/// Whether it is, or once was, the source of an `up`.
pub fn is_ups(application: &Application) -> bool {
    application.annotations().contains_key(LABEL)
}

/// Makes this the only source that is followed, and gives its Application's name. Whatever earlier ones applied stays.
pub async fn install(
    cluster: &Cluster,
    state: &Path,
    source: Option<&Source>,
) -> anyhow::Result<Option<String>> {
    let mut applications = list::<Application>(cluster).await?;
    applications.retain(|application| application.namespace().as_deref() == Some(NAMESPACE));
    let name = source.map(|source| source.name(&applications));
    for former in
        applications.iter().filter(|each| is_ups(each) && !is_skipped(each) && each.metadata.name != name)
    {
        cluster.update(&**former, json!({"metadata": {"annotations": {SKIP_ANNOTATION: "true"}}})).await?;
    }
    let mut applier = Applier::new(cluster.clone(), MANAGER);
    if let Some((source, name)) = source.zip(name.as_deref()) {
        applier.apply(&source.application(name)).await?;
        if let Some(tree) = &source.tree {
            earlier::take_over(cluster, &mut applier, state, &tree.real, name)
                .await
                .context("cannot take over what an earlier drover applied")?;
        }
    }
    Ok(name)
}

/// Waits until the first sync has ended, or can go no further without the controllers.
pub async fn until_applied(cluster: &Cluster, name: &str) -> anyhow::Result<()> {
    let api = Api::<Application>::namespaced(cluster.client(), NAMESPACE);
    let (cache, key) = (
        cluster.cache::<Application>(),
        drover_kubernetes::Key { namespace: NAMESPACE.into(), name: name.into() },
    );
    // The cache alone could still show the last run's sync.
    while cache.get(&key).is_some_and(|cached| summary::is_applying(&cached))
        || api
            .get_opt(name)
            .await
            .step(|| format!("read application/{name}"))?
            .is_some_and(|found| summary::is_applying(&found))
    {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Workloads are not waited for, and neither a live edit nor a hold is a fault.
pub fn row(application: &Application) -> Option<SourceRow> {
    let path = application.annotations().get(LABEL).filter(|_| !is_skipped(application))?.clone();
    let status = &application.status;
    let (total, left) = status
        .inventory
        .as_ref()
        .map_or((0, 0), |inventory| (inventory.total as usize, inventory.requires_pruning as usize));
    let verdict = match summary::progress(application) {
        _ if summary::is_refused_as_empty(application) => (
            Health::Healthy,
            format!(
                "It is empty, so {} will stay until you delete them with kubectl",
                counted(left, "object")
            ),
        ),
        (Health::Paused, message) => {
            (Health::Healthy, if status.hold.is_some() { message } else { String::new() })
        }
        verdict => verdict,
    };
    Some(SourceRow { path, objects: total.saturating_sub(left), verdict: verdict.into() })
}
