//! Which hosts a cluster is made of, and whether they are all ready.

use drover_host_protocol::Release;
use drover_manifest::listed;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::blueprint::Blueprint;
use crate::host::checks::{self, Check};
use crate::host::steps::RETRY;
use crate::host::{Host, disk, media};
use crate::site::{MASTER, Site, WORKER};
use crate::stored::Member;

const SHOWN: usize = 5;

/// A host that has not begun.
#[derive(Clone, Debug)]
pub(crate) struct Candidacy {
    pub is_control_plane: bool,
    pub checks: Vec<Check>,
    pub disk: String,
    pub readiness: Readiness,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Readiness {
    Silent(String),
    Unfit(String),
    Unapproved,
    Held(String),
    Ready(Member),
}

impl Readiness {
    pub fn message(&self) -> &str {
        match self {
            Self::Silent(message) | Self::Unfit(message) | Self::Held(message) => message,
            Self::Unapproved => "it is not approved; if it is yours, set spec.approved",
            Self::Ready(_) => "it is ready to be installed",
        }
    }
}

/// Why an installation cannot start: upstream's reason, and a message.
pub(crate) type Shortfall = (&'static str, String);

/// One for each host, in order. Those with no role fill the control plane, unless the cluster has one already.
pub(crate) fn assess(
    hosts: &[Host<'_>],
    blueprint: &Blueprint,
    release: &Release,
    has_control_plane: bool,
    now: Timestamp,
) -> Vec<Candidacy> {
    let named =
        hosts.iter().filter(|host| host.agent.spec.approved && host.agent.spec.role == MASTER).count();
    let mut vacancies = if has_control_plane { 0 } else { blueprint.control_planes.saturating_sub(named) };
    let one = |host: &Host<'_>| {
        let spec = &host.agent.spec;
        let fills = ![MASTER, WORKER].contains(&&*spec.role) && spec.approved && vacancies > 0;
        vacancies -= usize::from(fills);
        let is_control_plane = fills || spec.role == MASTER;
        let checks = checks::run(host, is_control_plane, hosts, blueprint, release);
        let failures = checks.iter().filter_map(|check| check.failure.as_ref());
        let chosen = disk::choose(host, release.needs.disk_bytes, "").ok();
        let readiness = match chosen.and_then(|chosen| disk::hold(host.agent, chosen)) {
            _ if let Some(restraint) = host.restraint() => Readiness::Unfit(restraint.to_owned()),
            _ if !host.is_connected(now) => Readiness::Silent(silence(host) + &how_to_boot(host)),
            _ if !host.report.installation.is_empty() => Readiness::Unfit(
                "it runs the system of an earlier installation, and not the discovery ISO".to_owned(),
            ),
            _ if failures.clone().next().is_some() => Readiness::Unfit(listed(failures, SHOWN)),
            _ if is_control_plane && has_control_plane => {
                Readiness::Unfit("only workers can be added once the installation has begun".to_owned())
            }
            _ if !spec.approved => Readiness::Unapproved,
            Some(hold) => Readiness::Held(hold),
            None => Readiness::Ready(Member {
                agent: host.agent.name_any(),
                is_control_plane,
                hostname: host.hostname().to_owned(),
                addresses: checks::addresses(host, &blueprint.networks).unwrap_or_default(),
            }),
        };
        Candidacy {
            is_control_plane,
            checks,
            disk: chosen.map(|disk| disk.id.clone()).unwrap_or_default(),
            readiness,
        }
    };
    hosts.iter().map(one).collect()
}

pub(crate) fn silence(host: &Host<'_>) -> String {
    match &host.report.time {
        Some(time) => format!("it has not reported since {}", time.0.strftime("%FT%TZ")),
        None => "it has not reported yet".to_owned(),
    }
}

/// What to add to the news that a host with no system on its disk is silent.
pub(crate) fn how_to_boot(host: &Host<'_>) -> String {
    let advice =
        |_| format!("; a new value of the annotation {RETRY} on its BareMetalHost boots the ISO again");
    host.metal.filter(|metal| media::has_bmc(metal)).map(advice).unwrap_or_default()
}

/// The cluster's hosts, with the control plane first, if it can be installed now.
pub(crate) fn members(
    site: &Site,
    hosts: &[Host<'_>],
    candidacies: &[Candidacy],
    blueprint: &Blueprint,
) -> Result<Vec<Member>, Shortfall> {
    let (mut members, mut unready, mut unapproved) = (Vec::new(), Vec::new(), Vec::new());
    for (host, candidacy) in hosts.iter().zip(candidacies) {
        let told = format!("{}: {}", host.title(), candidacy.readiness.message());
        match &candidacy.readiness {
            Readiness::Ready(member) => members.push(member.clone()),
            _ if host.agent.spec.approved => unready.push(told),
            _ => unapproved.push(told),
        }
    }
    members.sort_by_key(|member| !member.is_control_plane);
    let control_planes = members.iter().filter(|member| member.is_control_plane).count();
    let (workers, wanted) = (members.len() - control_planes, (blueprint.control_planes, blueprint.workers));
    if !unready.is_empty() {
        return Err(("ClusterNotReady", listed(unready, SHOWN)));
    }
    if control_planes == wanted.0 && workers >= wanted.1 {
        return Ok(members);
    }
    let count = format!(
        "{control_planes} of {} control-plane hosts and {workers} of {} workers are ready",
        wanted.0, wanted.1
    );
    let reason = if unapproved.is_empty() { "InsufficientAgents" } else { "UnapprovedAgents" };
    Err((reason, listed([count].into_iter().chain(unapproved).chain(absent(site, hosts)), SHOWN)))
}

/// Why each BareMetalHost that has no Agent has none.
pub(crate) fn absent<'a>(site: &'a Site, hosts: &'a [Host<'_>]) -> impl Iterator<Item = String> + 'a {
    site.hosts.iter().filter(|metal| !hosts.iter().any(|host| host.is(metal))).map(|metal| {
        let state = metal.status.as_ref().and_then(|status| status.provisioning.as_ref());
        let cause = match drover_sites::host::assess(metal).1 {
            _ if metal.spec.externally_provisioned => "it is externally provisioned".to_owned(),
            _ if media::has_other_image(metal) => "its spec.image is not its InfraEnv's".to_owned(),
            own if !own.is_empty() => own,
            _ if !media::has_bmc(metal) => "it has no BMC, so boot it from its InfraEnv's ISO".to_owned(),
            _ if !metal.spec.online => "it is not online".to_owned(),
            _ if state.is_some_and(|own| own.state == "provisioned") => {
                "it was started from the discovery ISO, and nothing with its bootMACAddress has reported; \
                 if that lasts, its console says why"
                    .to_owned()
            }
            _ => "it awaits its image".to_owned(),
        };
        format!("host {}: {cause}", metal.name_any())
    })
}
