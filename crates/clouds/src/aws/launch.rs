//! Brings about exactly one instance.
//!
//! EC2 launches once for a client token, however often it is asked. A token is the machine's UID and the number of
//! an attempt, and the next number is used only when the last one's instance is known to be terminated.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_api::machine::Machine;
use drover_machines::ProviderError;
use jiff::Timestamp;
use kube::ResourceExt;

use super::client::{Client, unclear};
use super::config::Config;
use super::instances::{self, Ec2Instance, State};
use super::refusal::Failure;
use super::request::{self, CLUSTER_TAG, NAME_TAG};
use super::resolve::resolve;
use crate::context::{CLUSTER_MARK, MACHINE_MARK};
use crate::spec;

const CLUSTER_LABELS: [&str; 2] = [drover_machines::CLUSTER_LABEL, "sigs.k8s.io/cluster-api-cluster"];
const DEFAULT_USER_DATA: &str = "worker-user-data";

/// EC2's limit, before base64.
const MOST_USER_DATA: usize = 16 << 10;

/// EC2 lists a terminated instance for an hour, and remembers its token for a day. One call steps over this many.
const MOST_SPENT_TOKENS: u32 = 20;

/// The reasons for a termination that another launch would meet again or would defy. A bad KMS key gives the first two.
const FINAL_ENDINGS: [&str; 5] = [
    "Client.InternalError",
    "Client.InvalidKMSKey.InvalidState",
    "Client.InstanceInitiatedShutdown",
    "Client.InstanceTerminated",
    "Client.UserInitiatedShutdown",
];

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// With the token of this attempt.
    Launch(u32),
    /// A token counts only within a zone, so one that went to two zones has made two instances.
    Discard(&'a Ec2Instance),
    Finish(&'a Ec2Instance),
}

/// `pause` is the least time between two launches.
pub fn next_step<'a>(
    owned: &'a [Ec2Instance],
    machine: &Machine,
    now: Timestamp,
    pause: Duration,
) -> Result<Step<'a>, ProviderError> {
    let prefix = token_prefix(machine);
    let attempt = |instance: &Ec2Instance| instance.token.strip_prefix(&prefix)?.parse::<u32>().ok();
    if let Some(chief) = instances::chief(owned, machine) {
        let is_twin =
            |each: &&Ec2Instance| each.id != chief.id && !each.state.is_ending() && attempt(each).is_some();
        return match (owned.iter().find(is_twin), chief.state) {
            (Some(twin), _) => Ok(Step::Discard(twin)),
            (None, State::Running | State::Resting) => Ok(Step::Finish(chief)),
            (None, _) => {
                Err(ProviderError::Pending(format!("the instance {} is {}", chief.id, chief.state_name)))
            }
        };
    }
    if super::recorded_id(machine).is_some() {
        return Err(ProviderError::Unavailable("the instance in spec.providerID is not listed".into()));
    }
    // Of twins the older one counts, since the newer was discarded.
    let attempts = owned.iter().rev().filter_map(|each| Some((attempt(each)?, each)));
    let Some((number, last)) = attempts.max_by_key(|(number, _)| *number) else { return Ok(Step::Launch(0)) };
    let ending = passing_ending(last)?;
    if Duration::try_from(now.duration_since(last.launched)).unwrap_or_default() < pause {
        return Err(ProviderError::Unavailable(format!("{ending}; another will be launched")));
    }
    Ok(Step::Launch(number.saturating_add(1)))
}

/// How an instance ended, or the machine's failure if that was the doing of its own settings or of a person.
fn passing_ending(instance: &Ec2Instance) -> Result<String, ProviderError> {
    let (code, words) = &instance.reason;
    let words = if words.is_empty() { "EC2 gives no reason" } else { words };
    let ending = format!("the instance {} was terminated as it started: {words}", instance.id);
    if FINAL_ENDINGS.contains(&code.as_str()) { Err(ProviderError::Invalid(ending)) } else { Ok(ending) }
}

/// Asks for the instance, and gives its ID.
pub async fn run(
    client: &Client<'_>,
    machine: &Machine,
    first_attempt: u32,
) -> Result<String, ProviderError> {
    let config: Config = spec::of(machine)?;
    let marks = marks(machine, client.context.cluster_id().await?)?;
    let user_data = user_data(client, machine, &config).await?;
    let resolved = resolve(client, &config).await.map_err(Failure::of_launch)?;
    let query = request::run_instances(&config, &resolved, &marks).with_text("UserData", &user_data);
    for attempt in first_attempt..first_attempt.saturating_add(MOST_SPENT_TOKENS) {
        let token = format!("{}{attempt}", token_prefix(machine));
        let answer = match client.call(&query.clone().with("ClientToken", token)).await {
            Ok(answer) => answer,
            Err(failure) if failure.is(&["IdempotentInstanceTerminated"]) => continue,
            Err(failure) if failure.is(&["IdempotentParameterMismatch"]) => {
                let cause = ProviderError::from(failure);
                let wait = "an instance was launched with earlier settings, and is not listed yet";
                return Err(ProviderError::Unavailable(format!("{wait}: {cause}")));
            }
            Err(failure) => return Err(failure.of_launch()),
        };
        let instance = answer.items("instancesSet").first().and_then(Ec2Instance::read);
        let instance = instance.ok_or_else(|| unclear(&query, "the answer has no instance"))?;
        if instance.state != State::Terminated {
            return Ok(instance.id);
        }
        passing_ending(&instance)?;
    }
    Err(unclear(&query, &format!("{MOST_SPENT_TOKENS} instances in a row were terminated as they started")))
}

pub fn token_prefix(machine: &Machine) -> String {
    format!("drover-{}-", machine.uid().unwrap_or_default())
}

fn marks(machine: &Machine, cluster_id: String) -> Result<[(String, String); 4], ProviderError> {
    let lacks = |what: &str| ProviderError::Invalid(format!("the Machine has no {what}"));
    let cluster =
        CLUSTER_LABELS.iter().filter_map(|label| machine.labels().get(*label)).find(|name| !name.is_empty());
    let cluster = cluster.ok_or_else(|| lacks(&format!("label {}", CLUSTER_LABELS[0])))?;
    Ok([
        (NAME_TAG.into(), machine.name_any()),
        (format!("{CLUSTER_TAG}{cluster}"), "owned".into()),
        (CLUSTER_MARK.into(), cluster_id),
        (MACHINE_MARK.into(), machine.uid().filter(|uid| !uid.is_empty()).ok_or_else(|| lacks("UID"))?),
    ])
}

async fn user_data(client: &Client<'_>, machine: &Machine, config: &Config) -> Result<String, ProviderError> {
    let name = Some(config.user_data_secret.name.as_str()).filter(|name| !name.is_empty());
    let secret = client.context.secret(machine, name.unwrap_or(DEFAULT_USER_DATA)).await?;
    let bytes = secret.bytes("userData")?;
    if bytes.len() > MOST_USER_DATA {
        return Err(secret.fault(&format!("has more userData than EC2's {MOST_USER_DATA} bytes")));
    }
    Ok(BASE64_STANDARD.encode(bytes))
}
