//! A `moto_server` of the test's own.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::NamedTempFile;

use super::{KEY_ID, REGION};
use crate::server::form;

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// A request's parameters.
pub type Form = BTreeMap<String, String>;

/// One of AWS's query APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// EC2.
    Ec2,
    /// Classic load balancers.
    Elb,
    /// Network load balancers.
    ElbV2,
    /// IAM.
    Iam,
    /// STS.
    Sts,
}

const APIS: [(Api, &str, &str); 5] = [
    (Api::Ec2, "ec2", "2016-11-15"),
    (Api::Elb, "elasticloadbalancing", "2012-06-01"),
    (Api::ElbV2, "elasticloadbalancing", "2015-12-01"),
    (Api::Iam, "iam", "2010-05-08"),
    (Api::Sts, "sts", "2011-06-15"),
];

impl Api {
    pub(super) fn of(version: &str) -> Option<Self> {
        APIS.into_iter().find(|(.., each)| *each == version).map(|(api, ..)| api)
    }

    pub(super) fn name_and_version(self) -> (&'static str, &'static str) {
        APIS.into_iter().find(|(api, ..)| *api == self).map(|(_, name, version)| (name, version)).unwrap()
    }
}

pub struct Moto {
    process: Child,
    address: String,
    log: NamedTempFile,
}

impl Moto {
    pub fn start() -> Self {
        let log = NamedTempFile::new().unwrap();
        let process = Command::new("moto_server")
            .args(["--host", "127.0.0.1", "--port", "0"])
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .env("MOTO_ENABLE_AMI_VALIDATION", "true")
            .env("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "true")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.reopen().unwrap())
            .spawn()
            .expect("moto_server is on the PATH");
        let (mut moto, deadline) = (Self { process, address: String::new(), log }, Instant::now() + PATIENCE);
        loop {
            let said = fs::read_to_string(moto.log.path()).unwrap();
            if let Some((address, _)) =
                said.split_once("Running on http://").and_then(|(_, rest)| rest.split_once('\n'))
            {
                address.clone_into(&mut moto.address);
                return moto;
            }
            let is_starting = moto.process.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(is_starting, "moto_server did not start: {said}");
            thread::sleep(POLL);
        }
    }

    /// The status and the body. moto picks its service and region by the signature's scope, and checks no more of it.
    pub fn send(&self, api: Api, form: &Form) -> (u16, String) {
        let pair = |(name, value): (&String, &String)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        let body = form.iter().map(pair).collect::<Vec<_>>().join("&");
        let scope = format!("{KEY_ID}/20260101/{REGION}/{}/aws4_request", api.name_and_version().0);
        let request = format!(
            "POST / HTTP/1.0\r\nHost: {}\r\nContent-Type: application/x-www-form-urlencoded\r\n\
             Authorization: AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0\r\n\
             Content-Length: {}\r\n\r\n{body}",
            self.address,
            body.len()
        );
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    pub fn stop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }

    /// A request that must succeed.
    pub fn call(&self, api: Api, action: &str, parameters: &str) -> String {
        let all = format!("Action={action}&Version={}&{parameters}", api.name_and_version().1);
        let (status, body) = self.send(api, &form(&all).into_iter().collect());
        assert_eq!(status, 200, "{action}: {body}");
        body
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.stop();
    }
}

/// What is inside each element of a name, as it is written.
pub fn texts(xml: &str, name: &str) -> Vec<String> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&start)
        .skip(1)
        .filter_map(|rest| rest.split_once(&end))
        .map(|(text, _)| text.to_owned())
        .collect()
}
