//! A pass for a cluster that is installed, which has work only if workers are to be added.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::site::{BareMetalHost, InstallStep};
use drover_host_protocol::ClusterPlan;
use drover_kubernetes::Key;
use drover_kubernetes::spoke::Credential;
use drover_manifest::listed;
use jiff::Timestamp;
use kube::ResourceExt;

use super::orders::Campaign;
use super::{LATER, Pass, Stop};
use crate::host::{Host, media};
use crate::roster::{self, Readiness};
use crate::site::{Site, WORKER, for_agent};
use crate::spoke::Spoke;
use crate::status::{self, Offer, Standing};
use crate::stored::{Discovery, Member, Record};
use crate::{decide, keys};

pub(super) const NO_IMAGE: &str = "its cluster is installed, so no image is made";

/// On an InfraEnv: keeps its ISO on offer, for workers that have no BareMetalHost.
const ADDING_HOSTS: &str = "drover.dev/adding-hosts";

/// What the names of their installations begin with.
const ADDED: &str = "added";

const HOSTS_SHOWN: usize = 5;

fn is_done(host: &Host<'_>) -> bool {
    host.installation().is_some_and(|own| own.step == InstallStep::Done)
}

/// A host with no name cannot be told from the cluster's nodes.
fn may_be_new(metal: &BareMetalHost) -> bool {
    for_agent(metal, "role") == WORKER && !for_agent(metal, "hostname").is_empty()
}

impl Pass<'_> {
    pub(super) async fn extend(&mut self) -> Result<Standing, Stop> {
        let mut site = self.site.clone();
        let hosts = Host::all(&self.site);
        for host in hosts.iter().filter(|host| is_done(host)) {
            self.release(host).await?;
        }
        self.forget_keys().await?;
        let is_installed = |metal: &BareMetalHost| hosts.iter().any(|host| is_done(host) && host.is(metal));
        let new = site.free_hosts().filter(|metal| may_be_new(metal) && !is_installed(metal));
        site.hosts = new.map(|metal| metal.clone().into()).collect();
        site.agents
            .retain(|agent| hosts.iter().any(|host| !is_done(host) && std::ptr::eq(host.agent, &**agent)));
        let is_asked = site
            .infra_envs
            .iter()
            .any(|each| each.annotations().get(ADDING_HOSTS).is_some_and(|own| own == "true"));
        if site.hosts.is_empty() && !is_asked && !site.agents.iter().any(|agent| agent.spec.approved) {
            return self.rest().await;
        }
        self.image_set()?;

        let secret = self.read(&site.admin_secret()).await?;
        let admin = Credential::of(&secret)
            .map_err(|refusal| Stop::Lacking(format!("its admin kubeconfig {refusal}")))?;
        let spoke = Spoke::connect(&admin.to_kubeconfig().to_string(), self.hub.is_confined);
        self.look_again(LATER);
        let nodes = spoke
            .as_ref()
            .map_err(Clone::clone)
            .map_err(Stop::Lacking)?
            .nodes()
            .await
            .map_err(Stop::Lacking)?;
        let has_begun = |host: &Host<'_>| {
            host.installation().is_some_and(|own| own.id == decide::installation_id(ADDED, host))
        };
        let under_way: Vec<_> = Host::all(&site)
            .iter()
            .filter(|host| has_begun(host))
            .map(|host| host.hostname().to_owned())
            .collect();
        let is_node = |name: &str| nodes.contains_key(name) && !under_way.iter().any(|own| own == name);
        for metal in site.hosts.iter().filter(|metal| is_node(for_agent(metal, "hostname"))) {
            if let Some(patch) = media::close(metal) {
                self.hub.cluster.update(&**metal, patch).await?;
            }
        }
        site.hosts.retain(|metal| !is_node(for_agent(metal, "hostname")));
        if site.hosts.is_empty() && !is_asked && under_way.is_empty() {
            self.again = None;
            return self.rest().await;
        }

        self.site = site.clone();
        let inputs = self.inputs(None).await?;
        let (hosts, now) = (Host::all(&site), Timestamp::now());
        self.bind(&hosts).await?;
        let (mut members, mut told) = (Vec::new(), Vec::new());
        for (host, mut candidacy) in
            hosts.iter().zip(roster::assess(&hosts, &inputs.blueprint, &inputs.image.release, true, now))
        {
            if is_node(host.hostname()) {
                candidacy.readiness =
                    Readiness::Unfit(format!("the cluster has a node {} already", host.hostname()));
            }
            match (host.installation().filter(|_| has_begun(host)), &candidacy.readiness) {
                (Some(own), _) => {
                    let addresses = own.addresses.iter().filter_map(|text| text.parse().ok()).collect();
                    let (agent, hostname) = (host.agent.name_any(), own.hostname.clone());
                    members
                        .push((Member { agent, is_control_plane: false, hostname, addresses }, Some(host)));
                }
                (None, Readiness::Ready(member)) if !site.install.spec.hold_installation => {
                    members.push((member.clone(), Some(host)))
                }
                (None, readiness) => {
                    told.push(format!("{}: {}", host.title(), readiness.message()));
                    self.write_status(host.agent, status::of_candidate(host, &candidacy, now)).await?;
                }
            }
        }
        let (plan, keys) = joining(&admin, inputs.blueprint.networks.plan.clone()).map_err(Stop::Lacking)?;
        let campaign =
            Campaign { inputs: &inputs, plan: &plan, keys: &keys, spoke: &spoke, members: &members };
        let verdicts = self.advance(ADDED, &campaign, &Ok(nodes), now).await?;
        self.steer(site.free_hosts(), &hosts, &verdicts).await?;
        told.extend(verdicts.iter().map(|(_, own)| format!("host {}: {}", own.record.hostname, own.message)));
        told.extend(roster::absent(&site, &hosts));
        Ok(Standing::Installed(
            (!told.is_empty()).then(|| format!("adding workers: {}", listed(told, HOSTS_SHOWN))),
        ))
    }

    /// With nothing to install, the site's tokens are revoked.
    async fn rest(&mut self) -> Result<Standing, Stop> {
        let Site { infra_envs, .. } = &self.site;
        for infra_env in infra_envs {
            self.remove(&Discovery::key(&Key::of(&**infra_env))).await?;
        }
        self.offer_all(&Offer::NotNeeded(NO_IMAGE.to_owned()));
        Ok(Standing::Installed(None))
    }
}

/// A worker reaches the cluster, and trusts it, as the admin kubeconfig does.
fn joining(admin: &Credential, plan: ClusterPlan) -> Result<(ClusterPlan, BTreeMap<String, String>), String> {
    let server = admin.server().parse::<http::Uri>().ok();
    let endpoint =
        server.as_ref().and_then(http::Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
    let authority =
        BASE64_STANDARD.decode(admin.authorities()).ok().and_then(|pem| String::from_utf8(pem).ok());
    let found = endpoint.zip(authority.filter(|pem| !pem.is_empty()));
    let (endpoint, authority) =
        found.ok_or("its admin kubeconfig must have the cluster's address and authority")?;
    Ok((ClusterPlan { endpoint, ..plan }, [(keys::AUTHORITY.to_owned(), authority)].into()))
}
