//! `drover adopt`: brings a running cluster into git and under the hub, with no reinstall.
//!
//! The edits are made and proved on a copy of the repository. Only then is anything written.

mod draft;
mod hub;
mod identity;
mod overrides;
mod site;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use drover_kubernetes::Id;
use drover_kubernetes::spoke::{Credential, LARGEST_KUBECONFIG};
use drover_manifest::is_subdomain;
use drover_plan::{Consequence, Effect, Report, output, text};
use drover_render::shown;
use serde::Serialize;
use serde_json::Value;

use self::draft::{Draft, Edit};
use self::hub::{Hub, Write};
use self::site::Site;
use super::{Format, Outcome, plan};
use crate::connection::Target;
use crate::gitops::Rendering;
use crate::terminal::{self, tamed};

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name, as its SiteConfig or ClusterInstance has it
    name: String,
    /// An administrator's kubeconfig for that cluster, with its credentials embedded
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: PathBuf,
    /// The checkout, or a directory of it, that has the site's file
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The site's file, where more than one describes the cluster
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,
    /// Check everything and show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on even if the cluster's domain, address or nodes are not the site's
    #[arg(long)]
    skip_identity_check: bool,
    /// How the report is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    target: Target,
}

/// The JSON of `adopt`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Adoption {
    cluster: String,
    server: String,
    /// Why it is taken for the site's cluster.
    identity: String,
    dry_run: bool,
    files: Vec<Edit>,
    hub: Vec<Write>,
    plan: Report,
    /// Why it is not safe. With any of these, nothing is changed.
    objections: Vec<String>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let name = &arguments.name;
    ensure!(is_subdomain(name) && !name.contains('.'), "`{}` is not the name of a cluster", tamed(name));
    let credential = read_credential(&arguments.cluster_kubeconfig)?;
    let mut draft = Draft::of(&arguments.repo, arguments.rendering.options(), &arguments.cluster_kubeconfig)?;
    let mut site = Site::find(&draft, name, &arguments.repo, arguments.site.as_deref())?;
    site.enlist(&mut draft)?;
    let before = site.objects(&draft)?;

    let hub = Hub::read(arguments.target.open().await?, name).await?;
    let facts = identity::Facts::ask(&credential).await?;
    let verdict = match (facts.judge(&site.description(), &hub.known), hub.other_name(&facts).await?) {
        (Ok(evidence), Some(other)) => Err(format!("{evidence}, but the hub already manages it as {other}")),
        (verdict, _) => verdict,
    };
    let identity = match verdict {
        Ok(evidence) => evidence,
        Err(doubt) if arguments.skip_identity_check => format!("not checked: {doubt}"),
        Err(doubt) => {
            let advice = "check the kubeconfig, or give --skip-identity-check";
            return Err(anyhow!(
                "this is not the cluster that the site describes: {}; {advice}",
                tamed(&doubt)
            ));
        }
    };
    ensure!(facts.id != hub.id, "that kubeconfig leads to the hub itself");

    let record = hub.record.clone().unwrap_or_else(|| facts.record(name));
    overrides::write(&mut site, &before.effective, &record, &mut draft)?;
    let after = site.objects(&draft)?;
    terminal::tell(&after.warnings);
    let mut plan = plan::against_cluster(&after.synced, &hub.cluster).await?;
    plan.path = draft.shown(&site.file);
    let secret = after.effective.iter().filter(|each| is(each, DEPLOYMENT)).find_map(admin_secret);
    let mut objections = objections(&after.effective, &plan);
    objections
        .extend(secret.is_none().then(|| "no installed ClusterDeployment names an admin Secret".to_owned()));
    let secrets = hub.writes(secret.unwrap_or_default(), &credential).await?;

    let adoption = Adoption {
        cluster: name.clone(),
        server: credential.server().to_owned(),
        identity,
        dry_run: arguments.dry_run,
        files: draft.edits(),
        hub: secrets,
        plan,
        objections,
    };
    if adoption.objections.is_empty() && !arguments.dry_run {
        hub.carry_out(&adoption.hub).await?;
        draft.save()?;
    }
    match arguments.output {
        Format::Text => terminal::print(&adoption.text()),
        Format::Json => terminal::print_json(&adoption),
    }?;
    Ok(Outcome::finding_if(!adoption.objections.is_empty()))
}

const HOST: (&str, &str) = ("metal3.io", "BareMetalHost");
const DEPLOYMENT: (&str, &str) = ("hive.openshift.io", "ClusterDeployment");

fn is(object: &Value, (group, kind): (&str, &str)) -> bool {
    Id::of(object).is(group, kind)
}

/// The Secret that a ClusterDeployment names, if it says that its cluster is installed.
fn admin_secret(deployment: &Value) -> Option<&str> {
    let name = text(&deployment["spec"]["clusterMetadata"]["adminKubeconfigSecretRef"]["name"]);
    (deployment["spec"]["installed"] == true && is_subdomain(name)).then_some(name)
}

fn is_protected(host: &Value) -> bool {
    host["spec"]["externallyProvisioned"] == true
}

fn read_credential(path: &Path) -> anyhow::Result<Credential> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_KUBECONFIG as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", shown(path)))?;
    // PowerShell writes UTF-16. A diagnostic would quote the file, so `parse` is left to refuse it.
    let bytes = drover_manifest::decode("", &bytes).map_or(bytes, String::into_bytes);
    Credential::parse(&bytes).map_err(|refusal| anyhow!("the kubeconfig {} {refusal}", shown(path)))
}

/// All that stands against the claim that a sync leaves the cluster running as it is.
fn objections(objects: &[Value], plan: &Report) -> Vec<String> {
    let exposed = objects.iter().filter(|each| is(each, HOST) && !is_protected(each));
    let exposed = exposed.map(|host| format!("{} is not externallyProvisioned", Id::of(host)));
    let is_harmful = |each: &&Consequence| {
        !each.effect.gates().is_empty() || (each.effect == Effect::Create && each.kind == "host")
    };
    let told = plan.consequences.iter().filter(is_harmful).map(|each| {
        let names: Vec<_> = each.subjects.iter().map(|subject| subject.name.as_str()).collect();
        format!("{} {}: {}", each.kind, names.join(", "), each.summary)
    });
    exposed.chain(told).collect()
}

impl Adoption {
    fn text(&self) -> String {
        let mut lines = vec![format!("{} answers at {}: {}.", self.cluster, self.server, self.identity)];
        for edit in &self.files {
            lines.extend([String::new(), format!("{} {}", edit.action, edit.path)]);
            lines.extend(edit.diff.lines().map(|line| format!("  {line}")));
        }
        lines.extend((!self.hub.is_empty()).then(String::new));
        lines.extend(self.hub.iter().map(|write| format!("{} {} on the hub", write.action, write.object)));
        let head: String = lines.iter().map(|line| tamed(line) + "\n").collect();
        let plan = output::terminal(&self.plan, terminal::takes_colour(&io::stdout()));
        let proof = "No reinstall: the cluster is marked installed, and each host externally provisioned.";
        let verdict = match () {
            () if !self.objections.is_empty() => {
                let causes: String =
                    self.objections.iter().map(|each| format!("  {}\n", tamed(each))).collect();
                format!("Nothing was changed, because a sync would not leave the cluster as it is:\n{causes}")
            }
            () if self.files.is_empty() && self.hub.is_empty() => {
                format!("{proof}\nThere was nothing to change.\n")
            }
            () if self.dry_run => format!("{proof}\nThis was a dry run, so nothing was changed.\n"),
            () if self.files.is_empty() => format!("{proof}\nThe repository needed no change.\n"),
            () => format!("{proof}\nCommit these files together, and push. Sync and pruning may stay on.\n"),
        };
        format!("{head}\n{plan}\n{verdict}")
    }
}
