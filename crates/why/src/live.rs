//! Answers a question from a cluster. Every request is a GET.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_kubernetes::{Cluster, Step};
use drover_manifest::is_subdomain;
use futures::{StreamExt, stream};
use kube::Client;
use kube::api::{ListParams, LogParams};
use kube::core::{Request, Status};
use serde_json::Value;

use crate::json::text;
use crate::kinds::Kind;
use crate::snapshot::{COPIED, Listing, Log};
use crate::{Error, Question, Report, Snapshot, Subsystems, explain};

const PAGE: u32 = 500;
const REQUESTS_AT_ONCE: usize = 8;

/// For each request. An API server that is in trouble is what the user came to hear about.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Beyond this, one list of the whole cluster is cheaper than one for each namespace.
const MOST_NAMESPACES: usize = 16;

/// Each is a connection to a kubelet, and a broken image may be in thousands of pods.
const MOST_LOGS: usize = 40;

const LOG_LINES: i64 = 200;
const LOG_BYTES: i64 = 1 << 20;

/// Reads what the question leads to, and explains it.
pub async fn answer(
    cluster: &Cluster,
    question: &Question,
    subsystems: &dyn Subsystems,
) -> Result<Report, Error> {
    let server = Server::discover(cluster.client()).await?;
    let (mut snapshot, mut tried, mut whole) = (Snapshot::default(), BTreeSet::new(), BTreeSet::new());
    loop {
        let answer = explain(question, &snapshot, subsystems);
        let mut lists = snapshot.asked_lists.take();
        lists.retain(|listing| !tried.contains(listing) && !whole.contains(listing.kind));
        let lists = widened(lists, &tried);
        // Logs wait for the last round, when it is known which pods matter.
        let asked_logs = snapshot.asked_logs.take();
        let room = if lists.is_empty() { MOST_LOGS.saturating_sub(snapshot.logs.len()) } else { 0 };
        if lists.is_empty() && (asked_logs.is_empty() || room == 0) {
            let unread = (!asked_logs.is_empty()).then(|| format!("only {MOST_LOGS} logs were read"));
            return answer
                .map(|report| Report { gaps: report.gaps.into_iter().chain(unread).collect(), ..report });
        }
        let mut listed =
            stream::iter(lists).map(async |each| (server.list(&each).await, each)).buffered(REQUESTS_AT_ONCE);
        while let Some((outcome, listing)) = listed.next().await {
            match outcome {
                Ok(objects) => {
                    objects.into_iter().for_each(|object| snapshot.add(object));
                    snapshot.listed.insert(listing.clone());
                    whole.extend(listing.namespace.is_none().then_some(listing.kind));
                }
                Err(error) => snapshot.gaps.push(gap(&error)),
            }
            tried.insert(listing);
        }
        let logs = stream::iter(asked_logs).take(room);
        let mut read = logs.map(async |log| (server.log(&log).await, log)).buffered(REQUESTS_AT_ONCE);
        while let Some((outcome, log)) = read.next().await {
            let text = outcome.map_err(|error| snapshot.gaps.push(gap(&error))).unwrap_or_default();
            snapshot.logs.insert(log, text);
        }
    }
}

/// Replaces a kind's namespaces by the whole cluster where that is wanted too, or cheaper, and was not refused.
fn widened(mut lists: BTreeSet<Listing>, tried: &BTreeSet<Listing>) -> BTreeSet<Listing> {
    for kind in BTreeSet::from_iter(lists.iter().map(|listing| listing.kind)) {
        let everywhere = Listing { kind, namespace: None };
        let is_many = lists.iter().filter(|listing| listing.kind == kind).count() > MOST_NAMESPACES;
        if (is_many || lists.contains(&everywhere)) && !tried.contains(&everywhere) {
            lists.retain(|listing| listing.kind != kind);
            lists.insert(everywhere);
        }
    }
    lists
}

fn gap(error: &drover_kubernetes::Error) -> String {
    match error.status().is_some_and(|status| status.code == 403) {
        true => error.to_string().replace(&error.cause(), "it is forbidden"),
        false => error.to_string(),
    }
}

struct Server {
    client: Client,
    /// The `apiVersion`s of each group, the preferred one first.
    versions: BTreeMap<String, Vec<String>>,
}

impl Server {
    async fn discover(client: Client) -> Result<Self, drover_kubernetes::Error> {
        let groups =
            in_time(client.list_api_groups()).await.step(|| "ask the API server for its kinds".into())?;
        let versions = groups.groups.into_iter().map(|group| {
            (group.name, group.versions.into_iter().map(|version| version.group_version).collect())
        });
        Ok(Self { client, versions: versions.chain([(String::new(), vec!["v1".to_owned()])]).collect() })
    }

    /// A kind that is served in no version has no objects.
    async fn list(&self, listing: &Listing) -> Result<Vec<Value>, drover_kubernetes::Error> {
        let within = listing.namespace.as_deref();
        // The namespace comes from some object's fields, and becomes part of a URL.
        let Some(kind) = Kind::named(listing.kind).filter(|_| within.is_none_or(is_subdomain)) else {
            return Ok(Vec::new());
        };
        for version in self.versions.get(kind.group).into_iter().flatten() {
            match self.pages(kind, version, within).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                outcome => {
                    let place = within.map(|within| format!(" in {within}")).unwrap_or_default();
                    return outcome.step(|| format!("list {}{place}", kind.plural()));
                }
            }
        }
        Ok(Vec::new())
    }

    async fn pages(&self, kind: &Kind, version: &str, within: Option<&str>) -> kube::Result<Vec<Value>> {
        let root = if kind.group.is_empty() { "api" } else { "apis" };
        let place = within.map(|within| format!("/namespaces/{within}")).unwrap_or_default();
        let route = Request::new(format!("/{root}/{version}{place}/{}", kind.plural()));
        let mut parameters = match kind.name {
            "Event" => ListParams::default().fields("type=Warning"),
            "ClusterServiceVersion" => ListParams::default().labels(&format!("!{COPIED}")),
            _ => ListParams::default(),
        }
        .limit(PAGE);
        let mut all = Vec::new();
        loop {
            let request = route.list(&parameters).map_err(kube::Error::BuildRequest)?;
            let mut page: Value = in_time(self.client.request(request)).await?;
            let objects = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            for mut object in objects.into_iter().flatten().filter(Value::is_object) {
                // The API server leaves these out of the items of its own kinds.
                (object["apiVersion"], object["kind"]) = (version.into(), kind.name.into());
                object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("managedFields"));
                all.push(object);
            }
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(all),
                token => parameters = parameters.continue_token(token),
            }
        }
    }

    async fn log(&self, log: &Log) -> Result<String, drover_kubernetes::Error> {
        let Log { namespace, pod, container, is_previous } = log;
        let parameters = LogParams {
            container: Some(container.clone()),
            previous: *is_previous,
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        let request = Request::new(format!("/api/v1/namespaces/{namespace}/pods")).logs(pod, &parameters);
        let read = async { self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
        in_time(read).await.step(|| format!("read the log of {container} in pod {namespace}/{pod}"))
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let silence = || Status::failure("the API server did not answer in time", "Timeout").with_code(504);
    tokio::time::timeout(TIMEOUT, request).await.unwrap_or_else(|_| Err(kube::Error::Api(silence().boxed())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_namespaces_become_one_list_unless_that_has_been_refused() {
        let within = |count| {
            BTreeSet::from_iter(
                (0..count).map(|n: usize| Listing { kind: "Pod", namespace: Some(n.to_string()) }),
            )
        };
        let everywhere = BTreeSet::from([Listing { kind: "Pod", namespace: None }]);
        assert_eq!(widened(within(2), &BTreeSet::new()), within(2));
        assert_eq!(widened(within(17), &BTreeSet::new()), everywhere);
        assert_eq!(widened(within(17), &everywhere), within(17));
    }
}
