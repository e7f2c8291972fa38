//! A mock of AWS that gives canned answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_machines::Provider;
use drover_test_clouds::aws::Form;
use drover_test_clouds::server::{Request, Response, Server, form};
use drover_test_clouds::{TestCloud, Weather};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{changed, installer_spec};
use crate::suite;

pub const UID: &str = "00000001-1234-4abc-8def-0123456789ab";

const IMAGE: &str = "<imagesSet>
    <item><imageId>ami-0</imageId><imageState>available</imageState><creationDate>2020-01-01T00:00:00.000Z</creationDate></item>
    <item><imageId>ami-1</imageId><imageState>available</imageState><creationDate>2021-01-01T00:00:00.000Z</creationDate>
      <rootDeviceName>/dev/xvda</rootDeviceName><blockDeviceMapping><item><deviceName>/dev/xvdz</deviceName>
      <ebs><volumeSize>9</volumeSize><deleteOnTermination>false</deleteOnTermination></ebs></item></blockDeviceMapping></item>
    <item><imageId>ami-2</imageId><imageState>pending</imageState><creationDate>2022-01-01T00:00:00.000Z</creationDate></item>
    </imagesSet>";

pub struct Mock {
    server: Server,
    pub requests: Arc<Mutex<Vec<(Form, Request)>>>,
    weather: Weather,
}

impl Mock {
    /// Where `special` has no answer, the account has no instance and all that a launch needs.
    pub fn start(special: impl Fn(&str, &Form) -> Option<(u16, String)> + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        let server = Server::start(move |request| {
            let form: Form = form(&String::from_utf8_lossy(&request.body)).into_iter().collect();
            let action = form["Action"].as_str();
            let (status, body) = special(action, &form).unwrap_or_else(|| ok(action, &usual(action)));
            seen.lock().push((form, request));
            Some(Response { status, headers: Vec::new(), body: body.into_bytes() })
        });
        Self { server, requests, weather: Weather::default() }
    }

    pub fn requests(&self, action: &str) -> Vec<Form> {
        self.requests
            .lock()
            .iter()
            .map(|(form, _)| form.clone())
            .filter(|form| form["Action"] == action)
            .collect()
    }

    pub fn provider_with(&self, credentials: &Value) -> Arc<dyn Provider> {
        let mut secrets = self.secrets();
        secrets.insert("aws-cloud-credentials".into(), serde_json::from_value(credentials.clone()).unwrap());
        suite::provider_with(self, "cluster", secrets, suite::settings(self))
    }
}

impl TestCloud for Mock {
    fn endpoints(&self) -> Vec<String> {
        ["ec2", "elb", "sts"].map(|service| format!("{service}={}", self.server.url())).into()
    }

    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>> {
        let keys = json!({"aws_access_key_id": "AKIA1", "aws_secret_access_key": "dummy"});
        let secrets = json!({"aws-cloud-credentials": keys, "worker-user-data": {"userData": "{}\n"}});
        serde_json::from_value(secrets).unwrap()
    }

    fn provider_spec(&self) -> Value {
        installer_spec()
    }

    fn refused_spec(&self) -> (Value, &'static str) {
        (changed(installer_spec(), &json!({"ami": {}})), "needs an id")
    }

    fn inventory(&self) -> Vec<String> {
        self.requests("RunInstances").iter().map(|form| format!("instance {}", form["ClientToken"])).collect()
    }

    fn weather(&self) -> &Weather {
        &self.weather
    }
}

fn usual(action: &str) -> String {
    let subnet = |id| format!("<item><subnetId>{id}</subnetId><availabilityZone>z</availabilityZone></item>");
    match action {
        "DescribeInstances" => "<reservationSet/>".into(),
        "DescribeImages" => IMAGE.into(),
        "DescribeSubnets" => format!("<subnetSet>{}{}</subnetSet>", subnet("subnet-2"), subnet("subnet-1")),
        "DescribeSecurityGroups" => {
            "<securityGroupInfo><item><groupId>sg-1</groupId></item></securityGroupInfo>".into()
        }
        "DescribeAvailabilityZones" => {
            "<availabilityZoneInfo><item><zoneType>wavelength-zone</zoneType></item></availabilityZoneInfo>"
                .into()
        }
        "RunInstances" => instances("i-1", "pending"),
        _ => String::new(),
    }
}

pub fn ok(action: &str, inner: &str) -> (u16, String) {
    (200, format!("<{action}Response>{inner}</{action}Response>"))
}

pub fn error(status: u16, code: &str, message: &str) -> (u16, String) {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    (status, format!("<Response><Errors>{error}</Errors></Response>"))
}

fn instances(id: &str, state: &str) -> String {
    format!(
        "<instancesSet><item><instanceId>{id}</instanceId><instanceState><name>{state}</name></instanceState>
         <placement><availabilityZone>us-east-1a</availabilityZone></placement><clientToken>drover-{UID}-0</clientToken>
         <tagSet><item><key>drover-machine</key><value>{UID}</value></item></tagSet></item></instancesSet>"
    )
}

pub fn listing(id: &str, state: &str) -> (u16, String) {
    ok(
        "DescribeInstances",
        &format!("<reservationSet><item>{}</item></reservationSet>", instances(id, state)),
    )
}
