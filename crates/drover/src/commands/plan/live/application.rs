//! What an Application, drover's or Argo CD's, says about the objects that it syncs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use drover_api::application::{Application, LOCAL_SERVER, NAMESPACE};
use drover_gitops::ignore::Rules;
use drover_kubernetes::holds::Limits;
use drover_kubernetes::{Cluster, Id, Step, tracking};
use drover_manifest::{is_subdomain, printable};
use kube::{Api, ResourceExt};

use super::KindName;
use crate::commands::plan::sync::{Sides, Terms};

/// What Argo CD calls the cluster that it runs in.
const LOCAL_NAME: &str = "in-cluster";

#[derive(Default)]
pub struct Owner {
    /// Where objects go that name no namespace.
    pub namespace: String,
    pub ignored: Rules,
    pub respects_ignored: bool,
    /// Whether an object that the source has not changed is left as it is.
    pub keeps_live_edits: bool,
    /// What its objects are marked with.
    mark: String,
    /// The kinds to search for that mark. drover's status cannot list every object.
    marked: BTreeSet<KindName>,
    /// The objects that Argo CD's status lists.
    listed: BTreeSet<Id>,
}

impl Owner {
    pub fn nobody(namespace: Option<&str>) -> Self {
        Self {
            namespace: namespace.filter(|name| !name.is_empty()).unwrap_or("default").to_owned(),
            ..Self::default()
        }
    }

    /// Also tells `sides` how the Application prunes.
    pub async fn read(cluster: &Cluster, name: &str, sides: &mut Sides) -> anyhow::Result<Self> {
        let (namespace, name) = name.split_once('/').unwrap_or((NAMESPACE, name));
        ensure!(
            is_subdomain(namespace) && is_subdomain(name),
            "--app takes an Application's NAME, or NAMESPACE/NAME"
        );
        let title = format!("Application {namespace}/{name}");
        let application = Api::<Application>::namespaced(cluster.client(), namespace)
            .get(name)
            .await
            .step(|| format!("read the {title}"))?;
        let Application { spec, status, .. } = &application;
        let destination = if spec.destination.server.is_empty() {
            &spec.destination.name
        } else {
            &spec.destination.server
        };
        if ![LOCAL_SERVER, LOCAL_NAME].contains(&destination.trim_end_matches('/')) {
            // A server's address may have a password in it.
            let shown = printable(destination.rsplit('@').next().unwrap_or_default());
            bail!(
                "the {title} syncs to another cluster, {shown}; give that cluster's --kubeconfig with no --app, or use --from"
            );
        }

        let is_off = match spec.automated() {
            None => Some("the Application is synced by hand, and prunes only with --prune"),
            Some(automated) if automated.prune != Some(true) => Some("the Application does not prune"),
            Some(automated) if sides.planned == 0 && automated.allow_empty != Some(true) => {
                Some("the source is empty, and the Application has no allowEmpty")
            }
            Some(_) => None,
        };
        let limits = Limits::of(application.annotations()).with_context(|| title.clone())?;
        sides.terms = Terms { limits, options: spec.options().map(str::to_owned).collect(), is_off };
        sides.against = format!("the live {title}");
        sides.deletions_known = status.inventory.is_some() || !status.resources.is_empty();
        sides.notes.extend(
            (!sides.deletions_known)
                .then(|| "Deletions are unknown: the Application's status lists no objects yet.".to_owned()),
        );
        if spec.all_sources().len() > 1
            || spec.all_sources().iter().any(|source| source.kustomize.is_some() || source.helm.is_some())
        {
            sides.notes.push("The Application has several sources, or settings for kustomize or Helm. PATH is planned as it is, without them.".to_owned());
        }

        let listed = status.resources.iter().filter(|each| !each.hook && status.inventory.is_none());
        Ok(Self {
            ignored: Rules::new(&spec.ignore_differences).with_context(|| title.clone())?,
            respects_ignored: tracking::option(spec.options(), "RespectIgnoreDifferences") == Some("true"),
            keeps_live_edits: drover_gitops::summary::keeps_live_edits(&application)
                && spec.automated().is_some_and(|policy| policy.self_heal != Some(true)),
            mark: if namespace == NAMESPACE { name.to_owned() } else { format!("{namespace}_{name}") },
            marked: status
                .inventory
                .iter()
                .flat_map(|inventory| &inventory.kinds)
                .map(|each| (each.group.clone(), each.kind.clone()))
                .collect(),
            listed: listed
                .map(|each| Id::new(&each.group, &each.kind, &each.namespace, &each.name))
                .collect(),
            ..Self::nobody(Some(&spec.destination.namespace))
        })
    }

    /// The kinds that it has objects of, perhaps with repeats.
    pub fn kinds(&self) -> impl Iterator<Item = KindName> {
        self.marked
            .iter()
            .cloned()
            .chain(self.listed.iter().map(|id| (id.group.to_string(), id.kind.to_string())))
    }

    /// Its objects of a kind that are known by name.
    pub fn known(&self, (group, kind): &KindName) -> impl Iterator<Item = &Id> {
        self.listed.iter().filter(|id| id.is(group, kind))
    }

    /// Whether its objects of a kind can only be found by listing them all.
    pub fn searches(&self, kind: &KindName) -> bool {
        self.marked.contains(kind)
    }

    pub fn has(&self, id: &Id, annotations: &BTreeMap<String, String>) -> bool {
        self.listed.contains(id)
            || (!self.marked.is_empty() && tracking::owner(id, annotations) == Some(&self.mark))
    }
}
