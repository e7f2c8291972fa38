//! Writes a host's report into its Agent, and answers with the order that is open there.

use std::collections::BTreeMap;

use drover_api::Reference;
use drover_api::site::{Agent, AgentReport, AgentSpec, AgentStatus, InfraEnv};
use drover_host_protocol::{Order, Report, VERSION};
use drover_kubernetes::{Cluster, Error, Key, Step};
use drover_listener::Response;
use drover_manifest::printable;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::host::{HEARTBEAT, steps};
use crate::site::INFRA_ENV_LABEL;
use crate::stored::{self, Instruction, Record};

const POLL_SECONDS: u64 = 3;

/// A token must not be enough to fill the hub.
const MOST_AGENTS: usize = 1000;

const LONGEST_MESSAGE: usize = 2000;
const LONGEST_NAME: usize = 128;

struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        // A conflict is routine, and the host's next report settles it.
        let message = if error.is_stale() { String::new() } else { error.to_string() };
        Self(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

fn refuse<T>(status: StatusCode, message: &str) -> Result<T, Refusal> {
    Err(Refusal(status, message.to_owned()))
}

pub(super) async fn answer(cluster: &Cluster, infra_env: &Key, body: &[u8]) -> Response {
    match exchange(cluster, infra_env, body).await {
        Ok(order) => Response {
            status: StatusCode::OK,
            content_type: "application/json",
            body: json!(order).to_string(),
            summary: String::new(),
        },
        Err(Refusal(status, message)) => Response::text(status, message),
    }
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
}

async fn exchange(cluster: &Cluster, infra_env: &Key, body: &[u8]) -> Result<Order, Refusal> {
    let Ok(report) = serde_json::from_slice::<Report>(body) else {
        return refuse(StatusCode::BAD_REQUEST, "this is not a report");
    };
    let order = report.progress.as_ref().map_or("", |progress| &progress.order);
    let is_short =
        [&*report.boot, &*report.installation, order].iter().all(|name| name.len() <= LONGEST_NAME);
    if report.version > VERSION {
        return refuse(StatusCode::BAD_REQUEST, "the host image is newer than this hub");
    } else if !is_uuid(&report.host) || report.boot.is_empty() || !is_short {
        return refuse(StatusCode::BAD_REQUEST, "a report must name its host by a UUID, and its boot");
    }
    let key = Key { namespace: infra_env.namespace.clone(), name: report.host.clone() };
    let mut agent = match cluster.cache::<Agent>().get(&key) {
        Some(agent) => Agent::clone(&agent),
        None => register(cluster, infra_env, &report).await?,
    };
    if agent.labels().get(INFRA_ENV_LABEL) != Some(&infra_env.name) {
        return refuse(
            StatusCode::FORBIDDEN,
            "this host's Agent is another InfraEnv's; delete it to start again",
        );
    }
    let old = agent.status.clone().unwrap_or_default();
    let new = with_report(&old, &report, Timestamp::now());
    if new != old {
        agent.status = Some(new);
        cluster.update_status(&agent).await?;
    }

    let state = old.debug_info.map(|info| info.state_info).unwrap_or_default();
    let mut answer = Order { state, poll_seconds: POLL_SECONDS, ..Order::default() };
    if let Some(record) = old.installation.filter(|record| record.ordered_in == report.boot) {
        answer.id = steps::order_id(&record);
        if answer.id != order {
            let secret = stored::read(cluster, &Instruction::key(&key)).await?;
            let stored = secret.and_then(|secret| Instruction::from_secret(&secret).ok());
            let fitting = stored.filter(|own| own.id == answer.id && own.installation == report.installation);
            answer.task = fitting.map(|own| own.task);
        }
    }
    Ok(answer)
}

async fn register(cluster: &Cluster, key: &Key, report: &Report) -> Result<Agent, Refusal> {
    if report.inventory.is_none() {
        return refuse(
            StatusCode::NOT_FOUND,
            "this host's Agent is gone; boot the discovery ISO to start again",
        );
    } else if cluster.cache::<Agent>().list_in(&key.namespace).len() >= MOST_AGENTS {
        return refuse(StatusCode::FORBIDDEN, &format!("a namespace may have {MOST_AGENTS} Agents"));
    }
    let api = Api::<InfraEnv>::namespaced(cluster.client(), &key.namespace);
    let infra_env = api.get(&key.name).await.step(|| format!("read the InfraEnv {key}"))?;
    let named = infra_env.spec.cluster_ref.clone().unwrap_or_default();
    let cluster_deployment_name = Some(Reference { namespace: key.namespace.clone(), ..named });
    let mut agent = Agent::new(&report.host, AgentSpec { cluster_deployment_name, ..AgentSpec::default() });
    let asked =
        infra_env.spec.others.get("agentLabels").and_then(|labels| BTreeMap::deserialize(labels).ok());
    agent.metadata.labels = asked;
    agent.labels_mut().insert(INFRA_ENV_LABEL.to_owned(), key.name.clone());
    agent.metadata.namespace = Some(key.namespace.clone());
    agent.owner_references_mut().extend(infra_env.owner_ref(&()));
    let created =
        cluster.create(&agent).await?.ok_or(Refusal(StatusCode::SERVICE_UNAVAILABLE, String::new()))?;
    cluster.announce(&created, "Registered", "its host has booted the discovery ISO");
    Ok(created)
}

/// It is the same status unless the report has news, or the last one is a heartbeat old.
fn with_report(old: &AgentStatus, report: &Report, now: Timestamp) -> AgentStatus {
    let (last, progress) = (old.report.clone().unwrap_or_default(), report.progress.as_ref());
    let message = progress.map_or("", |own| &own.message[..own.message.floor_char_boundary(LONGEST_MESSAGE)]);
    let told = AgentReport {
        clock_offset_minutes: report.time.saturating_sub(now.as_second()) / 60,
        boot: report.boot.clone(),
        installation: report.installation.clone(),
        order: progress.map(|own| own.order.clone()).unwrap_or_default(),
        outcome: progress.map(|own| format!("{:?}", own.outcome)).unwrap_or_default(),
        message: printable(&message.split_whitespace().collect::<Vec<_>>().join(" ")),
        ..last.clone()
    };
    let inventory = report.inventory.as_ref().map(|own| json!(own)).or_else(|| old.inventory.clone());
    let is_fresh = last.time.as_ref().is_some_and(|time| now.duration_since(time.0) < HEARTBEAT);
    if is_fresh && told == last && inventory == old.inventory {
        return old.clone();
    }
    AgentStatus { report: Some(AgentReport { time: Some(Time(now)), ..told }), inventory, ..old.clone() }
}
