//! EC2, Elastic Load Balancing and STS for tests: moto, behind a proxy that adds what moto lacks.
//!
//! `moto_server` must be on the `PATH`.

mod errors;
mod moto;
mod parameters;
mod proxy;
mod signature;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::moto::Moto;
pub use self::moto::{Api, Form, texts};
use self::proxy::Proxy;
use crate::server::{Request, Response, Server, form};
use crate::{CLUSTER_NAME, Fault, TestCloud, Weather};

/// The only one that requests may be signed for.
pub const REGION: &str = "us-east-1";

/// What STS takes as proof of identity.
pub const WEB_IDENTITY_TOKEN: &str = "a.web-identity.token";

const KEY_ID: &str = "AKIALABLABLABLABLAB1";
const SECRET_KEY: &str = "a/dummy+secret/key";

/// An account with a network, an image, an instance profile and two load balancers.
pub struct Aws {
    server: Server,
    proxy: Arc<Mutex<Proxy>>,
    weather: Weather,
    target_groups: Vec<String>,
}

/// Starts moto, which takes a few seconds.
pub fn start() -> Aws {
    let moto = Moto::start();
    let target_groups = furnish(&moto);
    let (proxy, weather) = (Arc::new(Mutex::new(Proxy::new(moto))), Weather::default());
    let (shared, sky) = (proxy.clone(), weather.clone());
    Aws {
        server: Server::start(move |request| answer(&shared, &sky, &request)),
        proxy,
        weather,
        target_groups,
    }
}

fn answer(proxy: &Mutex<Proxy>, weather: &Weather, request: &Request) -> Option<Response> {
    let form: Form = form(&String::from_utf8_lossy(&request.body)).into_iter().collect();
    let Some((api, action)) =
        form.get("Version").and_then(|version| Api::of(version)).zip(form.get("Action"))
    else {
        return Some(errors::refusal(
            Api::Ec2,
            400,
            "InvalidAction",
            "The action or its version is not known.",
        ));
    };
    let change = Some(action.as_str()).filter(|action| api != Api::Sts && !action.starts_with("Describe"));
    match weather.pass(change, || proxy.lock().serve(api, request, &form, weather.lag())) {
        Ok(response) => Some(response),
        Err(Fault::Fails) => Some(errors::failure(api)),
        Err(Fault::Throttled) => Some(errors::throttling(api)),
        Err(Fault::Unanswered) => None,
    }
}

/// Makes what an installer would, and gives the target groups.
fn furnish(moto: &Moto) -> Vec<String> {
    let make = |api, action, parameters: &str, id| texts(&moto.call(api, action, parameters), id).remove(0);
    let named = |kind, name| {
        let tag = "TagSpecification.1.Tag.1";
        format!("TagSpecification.1.ResourceType={kind}&{tag}.Key=Name&{tag}.Value={name}")
    };
    let vpc = make(Api::Ec2, "CreateVpc", "CidrBlock=10.0.0.0/16", "vpcId");
    let domain = "DhcpConfiguration.1.Key=domain-name&DhcpConfiguration.1.Value.1=lab.example";
    let options = make(Api::Ec2, "CreateDhcpOptions", domain, "dhcpOptionsId");
    moto.call(Api::Ec2, "AssociateDhcpOptions", &format!("VpcId={vpc}&DhcpOptionsId={options}"));
    let [subnet, _] = [("a", 0), ("b", 16)].map(|(zone, block)| {
        let place = format!("VpcId={vpc}&CidrBlock=10.0.{block}.0/20&AvailabilityZone={REGION}{zone}");
        let parameters = format!("{place}&{}", named("subnet", "lab-private"));
        texts(&moto.call(Api::Ec2, "CreateSubnet", &parameters), "subnetId").remove(0)
    });
    let group =
        format!("VpcId={vpc}&GroupName=node&GroupDescription=node&{}", named("security-group", "lab-node"));
    moto.call(Api::Ec2, "CreateSecurityGroup", &group);
    moto.call(Api::Ec2, "RegisterImage", "Name=lab-coreos-1");
    moto.call(Api::Iam, "CreateInstanceProfile", "InstanceProfileName=lab-worker-profile");

    let listener = ["Protocol=tcp", "LoadBalancerPort=80", "InstancePort=80"].join("&Listeners.member.1.");
    let classic =
        format!("LoadBalancerName=lab-classic&Subnets.member.1={subnet}&Listeners.member.1.{listener}");
    moto.call(Api::Elb, "CreateLoadBalancer", &classic);
    let network = format!("Name=lab-int&Type=network&Subnets.member.1={subnet}");
    let balancer = make(Api::ElbV2, "CreateLoadBalancer", &network, "LoadBalancerArn");
    let groups = [("ip", 6443), ("instance", 22623)].map(|(kind, port)| {
        let group = format!("Name=lab-{kind}&Protocol=TCP&Port={port}&VpcId={vpc}&TargetType={kind}");
        let group = texts(&moto.call(Api::ElbV2, "CreateTargetGroup", &group), "TargetGroupArn").remove(0);
        let action =
            format!("DefaultActions.member.1.Type=forward&DefaultActions.member.1.TargetGroupArn={group}");
        moto.call(
            Api::ElbV2,
            "CreateListener",
            &format!("LoadBalancerArn={balancer}&Protocol=TCP&Port={port}&{action}"),
        );
        group
    });
    groups.into()
}

impl Aws {
    /// Acts as someone else in the account, straight on moto. `parameters` is written as a query is.
    pub fn call(&self, api: Api, action: &str, parameters: &str) -> String {
        self.proxy.lock().moto.call(api, action, parameters)
    }

    /// The requests for an action that were well formed and well signed.
    pub fn requests(&self, action: &str) -> Vec<Form> {
        self.proxy.lock().requests.iter().filter(|form| form["Action"] == action).cloned().collect()
    }

    /// Has the next instance terminated as it starts, with a reason such as `Server.InternalError`.
    pub fn doom_next_launch(&self, reason: &'static str) {
        self.proxy.lock().doom = Some(reason);
    }

    /// Drops terminated instances from listings, as EC2 does after an hour. Their tokens stay spent.
    pub fn forget_terminated(&self) {
        self.proxy.lock().forget_terminated();
    }
}

/// The server's thread shares moto, and the test's process may end before that thread lets go of it.
impl Drop for Aws {
    fn drop(&mut self) {
        self.proxy.lock().moto.stop();
    }
}

impl TestCloud for Aws {
    fn endpoints(&self) -> Vec<String> {
        ["ec2", "elb", "sts"].map(|service| format!("{service}={}", self.server.url())).into()
    }

    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>> {
        let secrets = json!({
            "aws-cloud-credentials": {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET_KEY},
            "worker-user-data": {"userData": r#"{"ignition":{"version":"3.2.0"}}"#},
        });
        serde_json::from_value(secrets).unwrap()
    }

    fn provider_spec(&self) -> Value {
        let filters = |name, value| json!({"filters": [{"name": name, "values": [value]}]});
        let image = [("name", "lab-coreos-*"), ("owner-id", "123456789012")];
        json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "AWSMachineProviderConfig",
            "ami": {"filters": image.map(|(name, value)| json!({"name": name, "values": [value]}))},
            "instanceType": "m6i.xlarge",
            "placement": {"region": REGION, "availabilityZone": format!("{REGION}a")},
            "subnet": filters("tag:Name", "lab-private"),
            "securityGroups": [filters("tag:Name", "lab-node"), filters("tag:Name", "lab-lb")],
            "iamInstanceProfile": {"id": "lab-worker-profile"},
            "publicIp": true,
            "blockDevices": [
                {"ebs": {"encrypted": true, "iops": 0, "kmsKey": {"arn": ""}, "volumeSize": 120, "volumeType": "gp3"}},
                {"deviceName": "/dev/xvdb", "ebs": {"volumeSize": 50}},
            ],
            "loadBalancers": [{"name": "lab-int", "type": "network"}, {"name": "lab-classic", "type": "classic"}],
            "tags": [{"name": format!("kubernetes.io/cluster/{CLUSTER_NAME}"), "value": "owned"}],
            "credentialsSecret": {"name": "aws-cloud-credentials"},
            "userDataSecret": {"name": "worker-user-data"},
        })
    }

    fn refused_spec(&self) -> (Value, &'static str) {
        let mut spec = self.provider_spec();
        spec["instanceType"] = "m0.imaginary".into();
        (spec, "'m0.imaginary' does not exist")
    }

    fn inventory(&self) -> Vec<String> {
        let names = self.proxy.lock().instance_names();
        let mut all: Vec<_> = names.iter().map(|name| format!("instance {name}")).collect();
        let mut add = |kind: &str, api, action, parameters: &str, id| {
            all.extend(
                texts(&self.call(api, action, parameters), id).iter().map(|id| format!("{kind} {id}")),
            );
        };
        add("disk", Api::Ec2, "DescribeVolumes", "", "volumeId");
        add("nic", Api::Ec2, "DescribeNetworkInterfaces", "", "networkInterfaceId");
        add("member", Api::Elb, "DescribeLoadBalancers", "", "InstanceId");
        for group in &self.target_groups {
            add("target", Api::ElbV2, "DescribeTargetHealth", &format!("TargetGroupArn={group}"), "Id");
        }
        // An attached volume is named again in its attachment.
        all.dedup_by(|a, b| a == b && a.starts_with("disk "));
        all
    }

    fn weather(&self) -> &Weather {
        &self.weather
    }
}
