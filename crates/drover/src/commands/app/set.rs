//! `drover app set`: changes to an Application's spec.

use anyhow::bail;
use clap::ValueEnum;
use drover_api::application::ApplicationSpec;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Place, show};
use crate::commands::Outcome;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Policy {
    #[value(alias = "manual")]
    None,
    #[value(aliases = ["auto", "automatic"])]
    Automated,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The Application
    name: String,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Changes {
    /// Whether each new revision is synced. `none` also forgets the next three settings
    #[arg(long, value_name = "POLICY")]
    sync_policy: Option<Policy>,
    /// Let automated sync delete what has left the repository
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_prune: Option<bool>,
    /// Let automated sync undo changes made in the cluster
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    self_heal: Option<bool>,
    /// Let automated sync follow a repository that gives no objects
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_empty: Option<bool>,
    /// Add an option such as CreateNamespace=true, or remove one that follows a `!`
    #[arg(long, value_name = "OPTION")]
    sync_option: Vec<String>,
    /// How often a failed sync is tried again; a negative number is for ever
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    sync_retry_limit: Option<i64>,
    /// The repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The directory in it
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// The branch, tag or commit
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
    /// The AppProject
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The destination's API server
    #[arg(long, value_name = "URL", conflicts_with = "dest_name")]
    dest_server: Option<String>,
    /// The destination's name
    #[arg(long, value_name = "NAME")]
    dest_name: Option<String>,
    /// The namespace of objects that name none
    #[arg(long, value_name = "NAME")]
    dest_namespace: Option<String>,
}

pub async fn run(Arguments { name, changes, place }: Arguments) -> anyhow::Result<Outcome> {
    let mut handle = place.open(&name).await?;
    handle.patch(json!({"spec": changes.patch(&handle.application.spec)?})).await?;
    let (name, spec) = (handle.application.name_any(), &handle.application.spec);
    let is_dormant = spec.automated().is_none()
        && [changes.auto_prune, changes.self_heal, changes.allow_empty].contains(&Some(true));
    let note = if is_dormant { "; that setting takes effect with --sync-policy automated" } else { "" };
    tracing::info!("application/{name}: changed, and its sync policy is {}{note}", show::policy(spec));
    Ok(Outcome::Success)
}

impl Changes {
    /// A merge patch of the spec.
    fn patch(&self, spec: &ApplicationSpec) -> anyhow::Result<Value> {
        let mut patch = json!({});
        let settings =
            [("prune", self.auto_prune), ("selfHeal", self.self_heal), ("allowEmpty", self.allow_empty)];
        let settings: Vec<_> = settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        match self.sync_policy {
            Some(Policy::None) if !settings.is_empty() => {
                bail!("--sync-policy none would forget the other settings; give them afterwards")
            }
            Some(Policy::None) => patch["syncPolicy"]["automated"] = Value::Null,
            Some(Policy::Automated) => patch["syncPolicy"]["automated"]["enabled"] = Value::Null,
            // A setting alone must not turn automated sync on.
            None if !settings.is_empty() && spec.automated().is_none() => {
                patch["syncPolicy"]["automated"]["enabled"] = false.into()
            }
            None => {}
        }
        settings.into_iter().for_each(|(key, value)| patch["syncPolicy"]["automated"][key] = value.into());
        if !self.sync_option.is_empty() {
            let mut options: Vec<_> = spec.options().collect();
            for option in &self.sync_option {
                let key = |option: &str| option.trim_start_matches('!').split('=').next().map(str::to_owned);
                options.retain(|each| key(each) != key(option));
                options.extend(Some(option.as_str()).filter(|option| !option.starts_with('!')));
            }
            patch["syncPolicy"]["syncOptions"] = options.into();
        }
        self.sync_retry_limit
            .into_iter()
            .for_each(|limit| patch["syncPolicy"]["retry"]["limit"] = limit.into());
        for (key, value) in
            [("repoURL", &self.repo), ("path", &self.path), ("targetRevision", &self.revision)]
        {
            match value {
                Some(_) if !spec.sources.is_empty() => {
                    bail!("it has several sources; change them with `kubectl edit`")
                }
                Some(value) => patch["source"][key] = value.as_str().into(),
                None => {}
            }
        }
        if self.dest_server.is_some() || self.dest_name.is_some() {
            patch["destination"] = json!({"server": self.dest_server, "name": self.dest_name});
        }
        self.dest_namespace
            .iter()
            .for_each(|namespace| patch["destination"]["namespace"] = namespace.as_str().into());
        self.project.iter().for_each(|project| patch["project"] = project.as_str().into());
        Ok(patch)
    }
}
