//! Turns a job into an order, after doing in the cluster what must come before it.

use std::collections::BTreeMap;

use drover_api::site::AgentInstallation;
use drover_host_protocol::{ClusterPlan, Disk, Installed, Membership, Task, Write};
use drover_kubernetes::{Error, Key};
use jiff::Timestamp;
use kube::ResourceExt;

use super::Pass;
use super::inputs::Inputs;
use crate::decide::{Going, Job, Verdict};
use crate::host::{Host, steps};
use crate::spoke::Spoke;
use crate::stored::{self, Instruction, Member, Record};
use crate::{ignition, keys, seed, stock};

/// Hosts that are being installed together: a new cluster's, or workers for one that runs.
pub(super) struct Campaign<'a> {
    pub inputs: &'a Inputs,
    pub plan: &'a ClusterPlan,
    pub keys: &'a BTreeMap<String, String>,
    pub spoke: &'a Result<Spoke, String>,
    pub members: &'a [(Member, Option<&'a Host<'a>>)],
}

impl Campaign<'_> {
    fn spoke(&self) -> Result<&Spoke, String> {
        self.spoke.as_ref().map_err(Clone::clone)
    }

    fn membership(&self, member: &Member, token: String) -> Box<Membership> {
        let mut keys = self.keys.clone();
        keys.retain(|file, _| member.is_control_plane || file == keys::AUTHORITY);
        let Member { hostname: name, is_control_plane, addresses, .. } = member.clone();
        Box::new(Membership { cluster: self.plan.clone(), name, is_control_plane, addresses, keys, token })
    }

    async fn label(&self, member: &Member, host: &Host<'_>) -> Result<(), String> {
        let takes_work = !member.is_control_plane || self.inputs.blueprint.are_control_planes_schedulable;
        self.spoke()?.label(member, &host.agent.spec.node_labels, takes_work).await
    }
}

impl Pass<'_> {
    /// Stores the verdict's job, and counts it in the record. It is open only once that record has been written.
    pub(super) async fn order(
        &self,
        campaign: &Campaign<'_>,
        member: &Member,
        host: &Host<'_>,
        verdict: &mut Verdict,
        now: Timestamp,
    ) -> Result<(), Error> {
        let Some(job) = verdict.job.take() else { return Ok(()) };
        let (cluster, mut record) = (&self.hub.cluster, verdict.record.clone());
        steps::open_order(&mut record, host, job == Job::Reboot);
        let old = stored::read(cluster, &Instruction::key(&Key::of(host.agent))).await?;
        let task = match old.as_ref().filter(|old| !stored::is_ours(*old)) {
            Some(other) => Err(format!("the Secret {} is in the way", other.name_any())),
            None => self.task(job, campaign, (member, host), &record, now).await,
        };
        let obstacle = match task {
            Ok(task) => {
                let new = Instruction {
                    id: steps::order_id(&record),
                    installation: host.report.installation.clone(),
                    task,
                };
                match stored::write(cluster, old.as_ref(), &new.to_secret(host.agent)).await? {
                    true => {
                        verdict.record = record;
                        return Ok(());
                    }
                    false => "its order is being stored".to_owned(),
                }
            }
            Err(obstacle) => obstacle,
        };
        (verdict.going, verdict.message) = (Going::Waiting, obstacle);
        Ok(())
    }

    async fn task(
        &self,
        job: Job,
        campaign: &Campaign<'_>,
        (member, host): (&Member, &Host<'_>),
        record: &AgentInstallation,
        now: Timestamp,
    ) -> Result<Task, String> {
        Ok(match job {
            Job::Write(disk) => {
                Task::Write(self.write(*disk, campaign, (member, host), record).await?.into())
            }
            Job::Reboot => Task::Reboot,
            Job::Init => Task::Init(campaign.membership(member, String::new())),
            Job::Join => Task::Join(campaign.membership(member, campaign.spoke()?.token(now).await?)),
            // Were an agent to start first, it would find its node in no pool, or its pool without its configs.
            Job::Manage => {
                for (member, host) in
                    campaign.members.iter().filter_map(|(member, host)| Some((member, (*host)?)))
                {
                    campaign.label(member, host).await?;
                }
                campaign.spoke()?.apply(&campaign.inputs.blueprint.manifests).await?;
                Task::Manage
            }
            Job::Finish => {
                campaign.label(member, host).await?;
                Task::Finish
            }
        })
    }

    async fn write(
        &self,
        disk: Disk,
        campaign: &Campaign<'_>,
        (member, host): (&Member, &Host<'_>),
        record: &AgentInstallation,
    ) -> Result<Write, String> {
        let Inputs { blueprint, image, seeds, .. } = campaign.inputs;
        let infra_env = self.site.infra_env_of(host.agent);
        let seed = infra_env.and_then(|own| seeds.get(&own.name_any())).ok_or("its InfraEnv is gone")?;
        let pull_secret = match &self.site.deployment.spec.pull_secret_ref {
            Some(named) => {
                String::from_utf8_lossy(&stock::pull_secret(self.hub, &self.key(&named.name)).await?)
                    .into_owned()
            }
            None => String::new(),
        };
        let (installation, hostname) = (record.id.clone(), member.hostname.clone());
        let installed = Installed {
            host: host.agent.name_any(),
            installation: installation.clone(),
            hostname,
            pull_secret,
        };
        let seed = seed::for_disk(seed.clone(), &self.site, campaign.plan, &host.inventory, installed);
        let (boot, image) = (blueprint.boot(member.is_control_plane), image.release.disk.clone());
        let config = ignition::assemble(Some(boot), &host.agent.spec.ignition_config_overrides, &seed)?;
        Ok(Write { disk, ignition: ignition::fitted(config, image.config_area)?, image, installation })
    }
}
