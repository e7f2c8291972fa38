//! `drover install`: puts drover in an existing cluster, or upgrades it there.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, CommandFactory, ValueEnum};
use drover_image::Reference;
use drover_install::{Component, Settings};
use drover_kubernetes::{Cluster, Step};
use drover_manifest::emit::{self, Layout};
use drover_manifest::is_subdomain;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use super::uninstall::{Removing, tell_of};
use super::{ObjectFormat, Outcome};
use crate::connection::Connection;
use crate::subsystems::{self, Part, Subsystem};
use crate::{terminal, webhook};

#[derive(Args)]
pub struct Arguments {
    /// An image of this version of drover; none is published, and docs/install.md says how to build one
    #[arg(long, value_name = "IMAGE", value_parser = image, required_unless_present = "crds_only")]
    image: Option<String>,
    /// A Secret to pull it with, which must be in drover-system and in kube-system
    #[arg(long, value_name = "NAME", value_parser = secret_name)]
    image_pull_secret: Option<String>,
    /// Leave these out, separated by commas, and remove them from an earlier installation
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    without: Vec<Component>,
    /// Install or upgrade the CRDs, and nothing else
    #[arg(long, conflicts_with_all = ["image", "image_pull_secret", "controller", "force"])]
    crds_only: bool,
    /// Print the objects, and talk to no cluster
    #[arg(long)]
    print: bool,
    /// How the objects are printed; JSON is one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", requires = "print")]
    output: ObjectFormat,
    #[command(flatten)]
    removing: Removing,
    #[command(flatten)]
    connection: Connection,
    /// More arguments for `drover controller`
    #[arg(last = true, value_name = "ARGUMENT")]
    controller: Vec<String>,
}

fn image(text: &str) -> anyhow::Result<String> {
    Reference::of_container(text)?;
    Ok(text.to_owned())
}

fn secret_name(text: &str) -> anyhow::Result<String> {
    ensure!(is_subdomain(text), "no Secret can have this name");
    Ok(text.to_owned())
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let gitops_namespace = arguments.check()?;
    let is_wanted = |subsystem: &Subsystem| !arguments.without.contains(&subsystem.component());
    let wanted = Vec::from_iter(Subsystem::ALL.into_iter().filter(is_wanted));
    if arguments.print {
        return print(&arguments, &wanted);
    }
    let cluster = arguments.connection.open().await?;
    let free =
        Vec::from_iter(subsystems::unclaimed(&cluster, &wanted).await?.into_iter().map(|(each, _)| each));
    let (settings, mut crds) = (arguments.settings(&free)?, Vec::new());
    for subsystem in &free {
        for crd in subsystem.install(&cluster).await? {
            terminal::print(&format!("installed {}\n", crd.name_any()))?;
            crds.push(crd);
        }
    }
    let Some(mut settings) = settings.map(|settings| validating(settings, crds)) else {
        return Ok(Outcome::Success);
    };
    // There, a budget could only keep `kubectl drain` from ending.
    if has_one_node(&cluster).await? {
        settings.components.remove(&Component::Budget);
    }
    drover_install::install(&cluster, &settings, arguments.removing.removal(), &mut tell_of).await?;
    for subsystem in free {
        subsystem.create_built_ins(&cluster, &gitops_namespace).await?;
    }
    terminal::tell(
        "\nWait for it with: kubectl -n drover-system rollout status deployment/drover-controller\n",
    );
    Ok(Outcome::Success)
}

impl Arguments {
    /// Refuses what the controller would, before it can crash a pod. It gives the namespace of GitOps.
    fn check(&self) -> anyhow::Result<String> {
        let lacks = |component| self.without.contains(&component);
        ensure!(
            self.crds_only || lacks(Component::Policies) || !lacks(Component::Sites),
            "policies go to the clusters that sites import; leave out both, or neither"
        );
        let settings = Settings { arguments: self.controller.clone(), ..Settings::default() };
        ensure!(
            !settings.has_flag("--only"),
            "choose the controller's subsystems with --without, and not --only"
        );
        for flag in ["--leader-elect-namespace", "--leader-elect-resource-name"] {
            ensure!(
                !settings.has_flag(flag),
                "the controller's role covers only its own Lease, so {flag} cannot be given"
            );
        }
        let words = ["drover", "controller"].into_iter().chain(settings.controller_arguments());
        let parsed = crate::Arguments::command().try_get_matches_from(words).map_err(|refusal| {
            let text = refusal.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("the controller would refuse its arguments: {cause}")
        })?;
        let given = parsed.subcommand_matches("controller").context("there is no controller")?;
        for (server, needed, name) in
            [("config", Component::Nodes, "nodes"), ("install", Component::Sites, "sites")]
        {
            let Some(&address) = given.get_one::<SocketAddr>(&format!("{server}_server")) else { continue };
            ensure!(!lacks(needed), "the {server} server needs {name}, which is left out");
            let url = given.get_one::<String>(&format!("{server}_server_url"));
            drover_authority::advertised(address, url.map(String::as_str)).map_err(|cause| {
                anyhow!("--{server}-server-url: the {server} server could not start: {cause}")
            })?;
        }
        given.get_one("gitops_namespace").cloned().context("the namespace of GitOps has no default")
    }

    /// `None` if only CRDs are wanted.
    fn settings(&self, subsystems: &[Subsystem]) -> anyhow::Result<Option<Settings>> {
        let Some(image) = self.image.clone() else { return Ok(None) };
        let parts = Part::ALL.into_iter().filter(|part| subsystems.contains(&part.subsystem()));
        let parts =
            Vec::from_iter(parts.filter_map(|part| Some(part.to_possible_value()?.get_name().to_owned())));
        ensure!(!parts.is_empty(), "every subsystem is left out, so there is nothing to install");

        let mut components: BTreeSet<_> = subsystems.iter().map(|subsystem| subsystem.component()).collect();
        let agent = subsystems.contains(&Subsystem::Nodes).then_some(Component::Agent);
        components.extend(agent.into_iter().chain([Component::Budget, Component::Webhook]));
        components.retain(|component| !self.without.contains(component));
        let arguments = [&[format!("--only={}", parts.join(","))], &self.controller[..]].concat();
        let pull_secret = self.image_pull_secret.clone();
        Ok(Some(Settings { image, pull_secret, components, arguments, validated: Vec::new() }))
    }
}

/// The webhook is asked only about kinds whose CRDs are drover's, and is left out where there are none.
fn validating(mut settings: Settings, crds: Vec<Crd>) -> Settings {
    settings.validated = webhook::validation().among(crds);
    if settings.validated.is_empty() {
        settings.components.remove(&Component::Webhook);
    }
    settings
}

async fn has_one_node(cluster: &Cluster) -> anyhow::Result<bool> {
    let nodes = cluster.all::<Node>().list_metadata(&ListParams::default().limit(2)).await;
    Ok(nodes.step(|| "count the nodes".into())?.items.len() == 1)
}

fn print(arguments: &Arguments, subsystems: &[Subsystem]) -> anyhow::Result<Outcome> {
    let crds = Vec::from_iter(subsystems.iter().flat_map(|subsystem| subsystem.crds()));
    let settings = arguments.settings(subsystems)?.map(|settings| validating(settings, crds.clone()));
    let rest = settings.iter().flat_map(drover_install::manifests);
    let objects = drover_install::for_git(crds.iter().map(|crd| json!(crd)).chain(rest).collect());
    terminal::tell("No cluster was asked whose these CRDs are: leave out any subsystem that is another's.\n");
    match arguments.output {
        ObjectFormat::Json => {
            terminal::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?
        }
        ObjectFormat::Yaml => {
            let documents = objects.iter().map(|object| emit::to_string(object, Layout::Kubernetes));
            terminal::print(&Vec::from_iter(documents).join("---\n"))?;
        }
    }
    Ok(Outcome::Success)
}
