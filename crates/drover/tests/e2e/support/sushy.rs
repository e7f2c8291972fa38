//! sushy-tools' Redfish emulator on loopback, with one fake server. `lab/run` puts it on `PATH`.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use super::server::Served;
use super::{Running, Scratch, eventually};

const SYSTEM: &str = "11111111-2222-4333-8444-555555555555";

/// It takes any login. Its power changes up to 11 s after it is asked to.
pub struct Sushy {
    socket: SocketAddr,
    emulator: Running,
    images: Served,
    _scratch: Scratch,
}

impl Sushy {
    /// The address of its server's one interface.
    pub const MAC: &str = "02:00:00:00:00:01";

    pub fn powered(is_on: bool) -> Self {
        let scratch = Scratch::new();
        let power = if is_on { "On" } else { "Off" };
        let systems =
            json!([{"uuid": SYSTEM, "name": "node", "power_state": power, "nics": [{"mac": Self::MAC}]}]);
        let state = json!(scratch.path("state"));
        // Its flag for the port takes 0 for no port at all.
        let settings = format!(
            "SUSHY_EMULATOR_LISTEN_PORT = 0\nSUSHY_EMULATOR_STATE_DIR = {state}\nSUSHY_EMULATOR_FAKE_SYSTEMS = {systems}\n"
        );
        scratch.write("settings.py", settings);
        scratch.write("images/boot.iso", "Not a real image.");
        scratch.write("downloads/empty", "");
        let mut command = Command::new("sushy-emulator");
        command.args(["--interface", "127.0.0.1", "--fake", "--config"]).arg(scratch.path("settings.py"));
        command.env("TMPDIR", scratch.path("downloads")).env("no_proxy", "*").env("PYTHONUNBUFFERED", "1");
        let mut emulator = Running::start(&mut command, scratch.path("sushy.log"));
        emulator.until_it_says("Running on");
        let socket = eventually(|| {
            let output = emulator.output();
            let socket = output
                .split_once("Running on http://")
                .and_then(|(_, rest)| rest.split_once('\n')?.0.parse().ok());
            socket.ok_or(output)
        });
        Self { socket, emulator, images: Served::start(&scratch.path("images"), None), _scratch: scratch }
    }

    /// For `spec.bmc.address`.
    pub fn address(&self) -> String {
        format!("redfish-virtualmedia+http://{}/redfish/v1/Systems/{SYSTEM}", self.socket)
    }

    /// The URL of an image that it can fetch if the name is `boot.iso`.
    pub fn image(&self, name: &str) -> String {
        self.images.url(name)
    }

    /// Its request log: each method and path, with the system's own path cut from the front.
    pub fn requests(&self) -> Vec<String> {
        let request = |line: &str| {
            let (start, path) = line.split_once(" HTTP/1.1")?.0.rsplit_once(' ')?;
            // The method follows a quote, and perhaps a colour.
            let method = start.rsplit(|c: char| !c.is_ascii_uppercase()).next()?;
            Some(
                format!("{method} {}", path.trim_start_matches(&format!("/redfish/v1/Systems/{SYSTEM}")))
                    .trim()
                    .to_owned(),
            )
        };
        self.emulator.output().lines().filter_map(request).collect()
    }

    pub fn writes(&self) -> Vec<String> {
        self.requests().into_iter().filter(|request| !request.starts_with("GET")).collect()
    }

    /// The system, or a resource below it. This is logged like any request.
    pub fn get(&self, below: &str) -> Value {
        let url = format!("http://{}/redfish/v1/Systems/{SYSTEM}{below}", self.socket);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let answer = async { client.get(url).send().await?.bytes().await };
        serde_json::from_slice(&tokio::runtime::Runtime::new().unwrap().block_on(answer).unwrap()).unwrap()
    }
}
