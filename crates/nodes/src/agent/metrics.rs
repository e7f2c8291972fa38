//! The agent's metrics, in Prometheus's text format. Those that begin with `mcd_` have upstream's names.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use crate::node_state::{Activity, NodeState};

/// Together these bound what a slow or talkative client can take from the agent.
const REQUEST_BYTES: u64 = 16 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(5);
const CLIENTS_AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Metrics {
    activity: Option<Activity>,
    is_rolled_back: bool,
    pub drifted_since: Option<Timestamp>,
    pub kubelet_failures: u64,
    pub failed_reboots: u64,
    pub failed_stagings: u64,
}

impl Metrics {
    pub fn show(&mut self, node: &NodeState) {
        (self.activity, self.is_rolled_back) = (node.activity, node.rolled_back.is_some());
    }

    fn text(&self) -> String {
        let state = format!("{{state=\"{}\"}}", self.activity.map_or("Unknown", Activity::as_str));
        let drift = self.drifted_since.map_or(0, |since| since.as_second().unsigned_abs());
        let metrics = [
            ("mcd_state", &*state, 1, "What the agent is doing."),
            ("mcd_config_drift", "", drift, "When drift was found, or 0."),
            ("mcd_kubelet_state", "", self.kubelet_failures, "Failed health checks in a row."),
            ("mcd_reboots_failed_total", "", self.failed_reboots, "Reboots that did not start."),
            ("mcd_pivot_errors_total", "", self.failed_stagings, "Failures to set up the next boot."),
            (
                "drover_config_rolled_back",
                "",
                self.is_rolled_back.into(),
                "1 if the desired config was undone.",
            ),
        ];
        let lines = metrics.map(|(name, labels, value, help)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name}{labels} {value}\n")
        });
        lines.concat()
    }
}

pub(super) async fn serve(listener: TcpListener, metrics: &Mutex<Metrics>) {
    let clients =
        futures::stream::unfold(listener, |listener| async { Some((listener.accept().await, listener)) });
    let serve = |client: io::Result<(TcpStream, _)>| async move {
        match client {
            Ok((stream, _)) => drop(timeout(REQUEST_TIME, answer(stream, metrics)).await),
            Err(_) => sleep(REQUEST_TIME).await,
        }
    };
    clients.for_each_concurrent(CLIENTS_AT_ONCE, serve).await;
}

async fn answer(mut stream: TcpStream, metrics: &Mutex<Metrics>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = match request.split([' ', '?']).take(2).eq(["GET", "/metrics"]) {
        true => ("200 OK", metrics.lock().text()),
        false => ("404 Not Found", String::new()),
    };
    let headers = format!("Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}", body.len());
    stream
        .write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}").as_bytes())
        .await
}
