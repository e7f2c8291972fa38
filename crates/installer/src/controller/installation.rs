//! A pass for a cluster that is not installed yet.

use drover_api::site::{Agent, AgentInstallation, AgentStatus, BareMetalHost, InstallStep};
use drover_kubernetes::{Error, Key};
use drover_manifest::listed;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::inputs::Inputs;
use super::orders::Campaign;
use super::{LATER, Pass, Stop, outlines};
use crate::decide::{self, Going, Nodes, Observed, Verdict};
use crate::host::{Host, binding, media};
use crate::site::INFRA_ENV_LABEL;
use crate::spoke::Spoke;
use crate::status::{self, Offer, Standing};
use crate::stored::{self, Installation, Member, Record};
use crate::{keys, roster};

const HOSTS_SHOWN: usize = 5;

impl Pass<'_> {
    pub(super) async fn install(&mut self) -> Result<Standing, Stop> {
        let site = self.site.clone();
        let begun = self.begun(!site.agents.is_empty()).await?.map(|(_, begun)| begun);
        self.has_begun = begun.is_some();
        let admin = site.admin_secret();
        if begun.is_none() && outlines::<Secret>(&self.hub.cluster).get(&self.key(&admin)).is_some() {
            return Err(Stop::Refused(format!(
                "the Secret {admin} exists, so the cluster may be running; `drover adopt` brings it in, and deleting \
                 the Secret lets it be installed"
            )));
        }
        let inputs = self.inputs(begun.as_ref().map(|own| (&*own.source, &own.image))).await?;
        let (hosts, now) = (Host::all(&site), Timestamp::now());
        self.bind(&hosts).await?;
        let candidacies =
            roster::assess(&hosts, &inputs.blueprint, &inputs.image.release, begun.is_some(), now);
        let is_member = |host: &Host<'_>| {
            begun.iter().flat_map(|own| &own.members).any(|each| each.agent == host.agent.name_any())
        };
        for (host, candidacy) in hosts.iter().zip(&candidacies).filter(|(host, _)| !is_member(host)) {
            self.write_status(host.agent, status::of_candidate(host, candidacy, now)).await?;
        }
        let Some(begun) = begun else {
            self.steer(site.free_hosts(), &hosts, &[]).await?;
            return match roster::members(&site, &hosts, &candidacies, &inputs.blueprint) {
                Err(shortfall) => Ok(Standing::Short(shortfall)),
                Ok(_) if site.install.spec.hold_installation => Ok(Standing::OnHold),
                Ok(members) => self.begin(inputs, members, now).await,
            };
        };

        let spoke = Spoke::connect(&begun.admin_kubeconfig, self.hub.is_confined);
        let members: Vec<_> = (begun.members.iter())
            .map(|member| (member.clone(), hosts.iter().find(|host| host.agent.name_any() == member.agent)))
            .collect();
        let has_joined =
            |host: &&Host<'_>| host.installation().is_some_and(|own| own.step >= InstallStep::Joined);
        let nodes = match &spoke {
            Ok(spoke) if members.iter().all(|(_, host)| host.as_ref().is_some_and(has_joined)) => {
                spoke.nodes().await
            }
            Ok(_) => Err("it waits for the other nodes".to_owned()),
            Err(cause) => Err(cause.clone()),
        };
        let campaign = Campaign {
            inputs: &inputs,
            plan: &begun.plan,
            keys: &begun.keys,
            spoke: &spoke,
            members: &members,
        };
        let verdicts = self.advance(&begun.id, &campaign, &nodes, now).await?;
        self.steer(site.free_hosts(), &hosts, &verdicts).await?;
        if verdicts.len() == members.len()
            && verdicts.iter().all(|(_, own)| own.record.step == InstallStep::Done)
        {
            self.declare_installed(&begun).await?;
            return Err(Stop::Changed);
        }
        Ok(standing(&members, &verdicts))
    }

    /// The cache may lag behind the start of an installation, so where that matters the API server is asked.
    pub(super) async fn begun(&self, is_sure: bool) -> Result<Option<(Secret, Installation)>, Stop> {
        let key = Installation::key(&Key::of(&*self.site.install));
        if !is_sure && outlines::<Secret>(&self.hub.cluster).get(&key).is_none() {
            return Ok(None);
        }
        let Some(secret) = stored::read(&self.hub.cluster, &key).await? else { return Ok(None) };
        let begun = Installation::from_secret(&secret).map_err(Stop::Refused)?;
        match secret
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == self.site.install.metadata.uid.as_ref())
        {
            true => Ok(Some((secret, begun))),
            false => Err(Stop::Lacking(format!(
                "the Secret {} is another installation's, and must go first",
                key.name
            ))),
        }
    }

    async fn begin(&self, inputs: Inputs, members: Vec<Member>, now: Timestamp) -> Result<Standing, Stop> {
        let Inputs { blueprint, source, image, .. } = inputs;
        let mut plan = blueprint.networks.plan;
        if let Some(address) =
            members.first().and_then(|first| first.addresses.first()).filter(|_| plan.endpoint.is_empty())
        {
            plan.endpoint = address.to_string();
        }
        let made = keys::generate(&plan, now);
        let (keys, admin_kubeconfig) =
            made.map_err(|error| Stop::Lacking(format!("its keys cannot be made: {error}")))?;
        // A disk must not be written for a cluster that the hub may never reach.
        Spoke::connect(&admin_kubeconfig, self.hub.is_confined).map_err(Stop::Lacking)?;
        let id = keys::random_uuid().map_err(Stop::Lacking)?;
        let begun = Installation { id, source, image, plan, members, keys, admin_kubeconfig };
        if stored::write(&self.hub.cluster, None, &begun.to_secret(&self.site.install)).await? {
            self.hub.cluster.announce(
                &*self.site.install,
                "InstallationStarted",
                "all its hosts are ready, so it begins",
            );
        }
        Err(Stop::Changed)
    }

    pub(super) async fn bind(&mut self, hosts: &[Host<'_>]) -> Result<(), Stop> {
        let mut outcome = Ok(());
        for host in hosts {
            self.look_again(LATER);
            if let Some(patch) = binding::patch(host, hosts) {
                self.hub.cluster.update(host.agent, patch).await?;
                outcome = Err(Stop::Changed);
            }
        }
        outcome
    }

    /// Takes each member that has an Agent one step on, and gives the verdicts by the Agents' names.
    pub(super) async fn advance(
        &mut self,
        id: &str,
        campaign: &Campaign<'_>,
        nodes: &Nodes,
        now: Timestamp,
    ) -> Result<Vec<(String, Verdict)>, Stop> {
        let least_disk_bytes = campaign.inputs.image.release.needs.disk_bytes;
        let observed = Observed {
            id,
            members: campaign.members,
            nodes,
            least_disk_bytes,
            listening_since: self.listening_since,
        };
        let mut verdicts = Vec::new();
        for (at, ((member, host), verdict)) in
            campaign.members.iter().zip(decide::decide(&observed, now)).enumerate()
        {
            let Some((host, mut verdict)) = host.zip(verdict) else { continue };
            self.order(campaign, member, host, &mut verdict, now).await?;
            let place = (member.is_control_plane, at == 0 && member.is_control_plane);
            self.write_status(host.agent, status::of_member(host, &verdict, place, now)).await?;
            if verdict.going == Going::Waiting {
                self.keep_looking(verdict.record.since.as_ref());
            }
            verdicts.push((member.agent.clone(), verdict));
        }
        Ok(verdicts)
    }

    pub(super) async fn write_status(&self, agent: &Agent, status: AgentStatus) -> Result<(), Error> {
        if agent.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let stage = |status: &AgentStatus| Some(status.progress.as_ref()?.current_stage.clone());
        let reached =
            stage(&status).filter(|new| agent.status.as_ref().and_then(stage).as_ref() != Some(new));
        self.hub.cluster.update_status(&Agent { status: Some(status), ..agent.clone() }).await?;
        reached.into_iter().for_each(|reached| self.hub.cluster.announce(agent, "StageReached", &reached));
        Ok(())
    }

    pub(super) async fn steer(
        &self,
        metals: impl Iterator<Item = &BareMetalHost>,
        hosts: &[Host<'_>],
        verdicts: &[(String, Verdict)],
    ) -> Result<(), Error> {
        for metal in metals {
            let offer = metal.labels().get(INFRA_ENV_LABEL).and_then(|name| self.offers.get(name));
            let Some(Offer::Iso(url)) = offer else { continue };
            let is_own =
                |agent: &str| hosts.iter().any(|host| host.is(metal) && host.agent.name_any() == agent);
            let record: Option<&AgentInstallation> =
                verdicts.iter().find(|(agent, _)| is_own(agent)).map(|(_, own)| &own.record);
            if let Some(patch) =
                media::steer(metal, record, url, self.site.deployment.spec.installed, Timestamp::now())
            {
                self.hub.cluster.update(metal, patch).await?;
            }
        }
        Ok(())
    }
}

/// It tells of the hosts that have failed, or else of those that are furthest behind first.
fn standing(members: &[(Member, Option<&Host<'_>>)], verdicts: &[(String, Verdict)]) -> Standing {
    let of = |member: &Member| verdicts.iter().find(|(agent, _)| *agent == member.agent).map(|(_, own)| own);
    let has_failed = verdicts.iter().any(|(_, own)| own.going == Going::Failed);
    let mut shown: Vec<_> = members.iter().map(|(member, _)| (member, of(member))).collect();
    shown.retain(|(_, own)| {
        own.is_none_or(|own| {
            own.record.step != InstallStep::Done && (own.going == Going::Failed) == has_failed
        })
    });
    shown.sort_by_key(|(_, own)| own.map(|own| own.record.step));
    let gone = "its Agent is gone, so it must boot the discovery ISO again";
    let told = shown
        .iter()
        .map(|(member, own)| format!("host {}: {}", member.hostname, own.map_or(gone, |own| &own.message)));
    let sum: u32 = verdicts.iter().map(|(_, own)| status::stage(own.record.step).1).sum();
    match (has_failed, listed(told, HOSTS_SHOWN)) {
        (true, message) => Standing::Failed(message),
        (false, message) => {
            Standing::Installing(sum / u32::try_from(members.len().max(1)).unwrap_or(u32::MAX), message)
        }
    }
}
