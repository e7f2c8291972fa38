//! The next step of each host of an installation that has begun.

use std::collections::BTreeMap;

use drover_api::site::{AgentInstallation, InstallStep};
use drover_host_protocol::Disk;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::host::steps::{self, MOST_FAILURES, RETRY};
use crate::host::{Host, disk, media};
use crate::roster;
use crate::stored::Member;

/// After this long in one step, a message says since when.
const STALL: SignedDuration = SignedDuration::from_mins(20);

/// Each of the cluster's nodes, with why it is not ready if it is not; or why they are not known.
pub(crate) type Nodes = Result<BTreeMap<String, Option<String>>, String>;

pub(crate) struct Observed<'a> {
    /// What the names of its hosts' installations begin with.
    pub id: &'a str,
    /// In the order of joining, each with its host unless its Agent is gone.
    pub members: &'a [(Member, Option<&'a Host<'a>>)],
    pub nodes: &'a Nodes,
    pub least_disk_bytes: u64,
    pub listening_since: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Job {
    Write(Box<Disk>),
    Reboot,
    Init,
    Join,
    Manage,
    Finish,
}

/// How a host's installation is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Going {
    /// Its next report will bring news.
    On,
    /// It waits for time to pass or for the cluster, so it must be looked at again.
    Waiting,
    /// Its disk waits for an approval.
    Held,
    Failed,
}

#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub record: AgentInstallation,
    /// An order to give, which `record` does not count yet.
    pub job: Option<Job>,
    pub going: Going,
    pub message: String,
}

/// The name of a host's installation. A new Agent for the same host gets another, and so starts afresh.
pub(crate) fn installation_id(cluster: &str, host: &Host<'_>) -> String {
    format!("{cluster}-{}", host.agent.uid().unwrap_or_default().split('-').next().unwrap_or_default())
}

/// One for each member that has a host.
pub(crate) fn decide(observed: &Observed<'_>, now: Timestamp) -> Vec<Option<Verdict>> {
    let records: Vec<_> = observed
        .members
        .iter()
        .map(|(member, host)| Some(current(observed, member, (*host)?, now)))
        .collect();
    let reached: Vec<_> =
        records.iter().map(|own| own.as_ref().map_or(InstallStep::Write, |own| own.step)).collect();
    let one = |(at, record): (usize, Option<AgentInstallation>)| {
        let (mut record, host) = (record?, observed.members[at].1?);
        let turn = Turn { observed, reached: &reached, at, host };
        let want = turn.want(&mut record, now);
        Some(settle(record, want, host, now))
    };
    records.into_iter().enumerate().map(one).collect()
}

fn current(observed: &Observed<'_>, member: &Member, host: &Host<'_>, now: Timestamp) -> AgentInstallation {
    let id = installation_id(observed.id, host);
    let mut record = host.installation().filter(|own| own.id == id).cloned().unwrap_or_else(|| {
        let addresses = member.addresses.iter().map(ToString::to_string).collect();
        let mut new =
            AgentInstallation { id, hostname: member.hostname.clone(), addresses, ..Default::default() };
        steps::enter(&mut new, InstallStep::Write, now);
        new
    });
    steps::advance(&mut record, host, observed.listening_since, now);
    record
}

enum Want {
    Job(Job, &'static str),
    Rest(Going, String),
}

struct Turn<'a> {
    observed: &'a Observed<'a>,
    reached: &'a [InstallStep],
    at: usize,
    host: &'a Host<'a>,
}

impl Turn<'_> {
    fn want(&self, record: &mut AgentInstallation, now: Timestamp) -> Want {
        let (members, running) = (self.observed.members, &self.host.report.installation);
        let is_first = self.at == 0 && members[0].0.is_control_plane;
        let waiting = |message: String| Want::Rest(Going::Waiting, message);
        let behind = |step, is_awaited: &dyn Fn(usize) -> bool| {
            let at = (0..members.len()).find(|at| is_awaited(*at) && self.reached[*at] < step)?;
            Some(Want::Rest(Going::On, format!("it waits for {}", members[at].0.hostname)))
        };
        let (next, job) = match record.step {
            InstallStep::Done => return Want::Rest(Going::On, "it is installed".to_owned()),
            _ if !running.is_empty() && *running != record.id => {
                return waiting(
                    "it has booted the system of another installation; correct its boot order".into(),
                );
            }
            // It would start a second cluster with the same keys and address.
            step if is_first
                && step < InstallStep::Joined
                && self.reached[1..].iter().any(|own| *own >= InstallStep::Joined) =>
            {
                let cause = "other hosts have joined the cluster that it once started, so the installation must start afresh";
                return Want::Rest(Going::Failed, cause.to_owned());
            }
            _ if running.is_empty()
                && let Some(restraint) = self.host.restraint() =>
            {
                return Want::Rest(Going::On, restraint.to_owned());
            }
            InstallStep::Write => return self.write(record),
            _ if running.is_empty() => return self.restart(),
            InstallStep::Boot | InstallStep::Enter if is_first => {
                return Want::Job(Job::Init, "it is starting the cluster");
            }
            // etcd takes in one member at a time.
            InstallStep::Boot | InstallStep::Enter => {
                let earlier =
                    behind(InstallStep::Joined, &|at| at < self.at && members[at].0.is_control_plane);
                return earlier.unwrap_or(Want::Job(Job::Join, "it is joining the cluster"));
            }
            InstallStep::Manage => (InstallStep::Manage, Job::Manage),
            InstallStep::Joined if is_first => match behind(InstallStep::Joined, &|_| true) {
                Some(wait) => return wait,
                None => (InstallStep::Manage, Job::Manage),
            },
            InstallStep::Joined | InstallStep::Managed => {
                let first = behind(InstallStep::Managed, &|at| at == 0 && members[0].0.is_control_plane);
                match first.or_else(|| self.unready(&record.hostname).map(waiting)) {
                    Some(wait) => return wait,
                    None => (InstallStep::Finish, Job::Finish),
                }
            }
            InstallStep::Finish => (InstallStep::Finish, Job::Finish),
        };
        if next != record.step {
            steps::enter(record, next, now);
        }
        let deed = if job == Job::Manage { "it is installing node configuration" } else { "it is finishing" };
        Want::Job(job, deed)
    }

    fn write(&self, record: &mut AgentInstallation) -> Want {
        const DEED: &str = "it is writing its disk";
        let is_open = !record.ordered_in.is_empty();
        // Until it has been ordered to, or once it has given up, it may still be told of another disk.
        let begun = if record.orders > 0 && record.failures < MOST_FAILURES { &*record.disk } else { "" };
        let chosen = match disk::choose(self.host, self.observed.least_disk_bytes, begun) {
            Ok(chosen) => chosen,
            Err(_) if is_open => return Want::Rest(Going::On, DEED.to_owned()),
            Err(cause) => return Want::Rest(Going::Waiting, cause),
        };
        record.disk.clone_from(&chosen.id);
        match disk::hold(self.host.agent, chosen).filter(|_| !is_open) {
            Some(hold) => Want::Rest(Going::Held, hold),
            None => Want::Job(Job::Write(chosen.clone().into()), DEED),
        }
    }

    fn restart(&self) -> Want {
        let Some(metal) = self.host.metal.filter(|metal| media::is_inserted(metal)) else {
            return Want::Job(Job::Reboot, "it is starting from its disk");
        };
        let state = Some(drover_sites::host::assess(metal).1).filter(|state| !state.is_empty());
        let state = state.map(|state| format!(": {state}")).unwrap_or_default();
        Want::Rest(Going::On, format!("its BMC has yet to eject the discovery ISO{state}"))
    }

    fn unready(&self, name: &str) -> Option<String> {
        match self.observed.nodes.as_ref().map(|nodes| nodes.get(name)) {
            Ok(Some(cause)) => cause.as_ref().map(|cause| format!("its node is not ready: {cause}")),
            Ok(None) => Some("its node has not registered".to_owned()),
            Err(cause) => Some(cause.clone()),
        }
    }
}

fn settle(record: AgentInstallation, want: Want, host: &Host<'_>, now: Timestamp) -> Verdict {
    let (report, failure, tries) = (&host.report, &record.failure, record.failures);
    let (job, going, mut message) = match want {
        Want::Rest(going, message) => (None, going, message),
        Want::Job(..) if tries >= MOST_FAILURES => {
            let (name, namespace) = (host.agent.name_any(), host.agent.namespace().unwrap_or_default());
            let retry =
                format!("kubectl -n {namespace} annotate --overwrite agent/{name} {RETRY}={}", record.orders);
            (None, Going::Failed, format!("it has failed {tries} times: {failure}. `{retry}` tries again"))
        }
        Want::Job(_, deed) if !record.ordered_in.is_empty() => {
            let is_told = report.order == steps::order_id(&record) && !report.message.is_empty();
            (None, Going::On, if is_told { format!("{deed}: {}", report.message) } else { deed.to_owned() })
        }
        Want::Job(..) if steps::is_resting(&record, now) => {
            (None, Going::Waiting, format!("it will try again after a failure: {failure}"))
        }
        Want::Job(job, deed) => (Some(job), Going::On, deed.to_owned()),
    };
    let since = record.since.as_ref().map_or(now, |since| since.0);
    if record.step != InstallStep::Done && going != Going::Failed {
        if !host.is_connected(now) {
            let advice =
                if record.step == InstallStep::Write { roster::how_to_boot(host) } else { String::new() };
            message = format!("{message}, but {}{advice}", roster::silence(host));
        } else if now.duration_since(since) > STALL && going != Going::Held {
            message = format!("{message} (at this step since {})", since.strftime("%FT%TZ"));
        }
    }
    Verdict { record, job, going, message }
}
