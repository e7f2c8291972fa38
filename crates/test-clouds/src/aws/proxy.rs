//! What moto lacks: signatures, client tokens, small pages, and instances that take time to show, start and end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::errors::{bad_signature, refusal};
use super::moto::Moto;
use super::{Api, Form, KEY_ID, SECRET_KEY, WEB_IDENTITY_TOKEN, parameters, signature, texts};
use crate::server::{Request, Response};

const PAGE: &str = "2";
const MOST_TOKEN: usize = 64;
const RESERVATION: &str = "<item><reservationId>";

pub struct Proxy {
    pub moto: Moto,
    pub requests: Vec<Form>,
    pub doom: Option<&'static str>,
    keys: signature::Keys,
    /// By the instance's ID.
    launches: BTreeMap<String, Launch>,
}

struct Launch {
    request: Form,
    answer: String,
    began: Instant,
    ended: Option<Instant>,
    doom: Option<&'static str>,
    is_forgotten: bool,
}

impl Launch {
    /// The state that it is in, where moto may be ahead.
    fn state(&self, lag: Duration) -> Option<(u8, &'static str)> {
        match self.ended {
            Some(ended) if ended.elapsed() < lag => Some((32, "shutting-down")),
            Some(_) => Some((48, "terminated")),
            None => (self.began.elapsed() < lag).then_some((0, "pending")),
        }
    }

    /// It shows a little before it runs.
    fn is_listed(&self, lag: Duration) -> bool {
        !self.is_forgotten && self.began.elapsed() >= lag * 3 / 4
    }

    fn present(&self, xml: &str, lag: Duration) -> String {
        let replace = |xml: &str, name: &str, inner: &str| {
            let old = texts(xml, name).pop().unwrap_or_default();
            xml.replace(&format!("<{name}>{old}</{name}>"), &format!("<{name}>{inner}</{name}>"))
        };
        let mut xml = xml.to_owned();
        if let Some((code, name)) = self.state(lag) {
            xml = replace(&xml, "instanceState", &format!("<code>{code}</code><name>{name}</name>"));
        }
        if let Some(code) = self.doom {
            xml = replace(
                &xml,
                "stateReason",
                &format!("<code>{code}</code><message>{code}: doomed</message>"),
            );
        }
        xml
    }
}

impl Proxy {
    pub fn new(moto: Moto) -> Self {
        let keys = [(KEY_ID.to_owned(), (SECRET_KEY.to_owned(), String::new()))].into();
        Self { moto, requests: Vec::new(), doom: None, keys, launches: BTreeMap::new() }
    }

    pub fn serve(&mut self, api: Api, request: &Request, form: &Form, lag: Duration) -> Response {
        if api != Api::Sts && !signature::is_valid(request, api.name_and_version().0, &self.keys) {
            return bad_signature(api);
        }
        if let Some(name) = parameters::unknown(api, form) {
            return refusal(api, 400, "UnknownParameter", &format!("The parameter {name} is not recognized"));
        }
        self.requests.push(form.clone());
        let body = match form["Action"].as_str() {
            "AssumeRoleWithWebIdentity" => self.assume_role(form),
            "DescribeInstances" => self.describe(form, lag),
            "RunInstances" => self.launch(form, lag),
            "TerminateInstances" => self.terminate(form, lag),
            "RegisterTargets"
            | "RegisterInstancesWithLoadBalancer"
            | "DeregisterInstancesFromLoadBalancer" => self.balance(api, form, lag),
            _ => self.forward(api, form),
        };
        body.map_or_else(|refusal| refusal, |body| response(200, body))
    }

    pub fn forget_terminated(&mut self) {
        self.launches.values_mut().for_each(|launch| launch.is_forgotten = launch.ended.is_some());
    }

    /// Of those that are not terminated.
    pub fn instance_names(&self) -> Vec<String> {
        let listing = self.moto.call(Api::Ec2, "DescribeInstances", "MaxResults=1000");
        let living =
            listing.split(RESERVATION).skip(1).filter(|each| !each.contains("<name>terminated</name>"));
        let name = |each: &str| texts(each.split_once("<key>Name</key>")?.1, "value").into_iter().next();
        living.map(|each| name(each).unwrap_or_default()).collect()
    }

    fn forward(&self, api: Api, form: &Form) -> Result<String, Response> {
        let (status, body) = self.moto.send(api, form);
        if status == 200 { Ok(body) } else { Err(response(status, body)) }
    }

    fn assume_role(&mut self, form: &Form) -> Result<String, Response> {
        if form.get("WebIdentityToken").is_none_or(|token| token != WEB_IDENTITY_TOKEN) {
            return Err(refusal(Api::Sts, 400, "InvalidIdentityToken", "The token could not be validated."));
        }
        let body = self.forward(Api::Sts, form)?;
        let field = |name| texts(&body, name).remove(0);
        self.keys.insert(field("AccessKeyId"), (field("SecretAccessKey"), field("SessionToken")));
        Ok(body)
    }

    fn describe(&self, form: &Form, lag: Duration) -> Result<String, Response> {
        let mut form = form.clone();
        form.entry("MaxResults".into()).and_modify(|size| *size = PAGE.into());
        let body = self.forward(Api::Ec2, &form)?;
        let Some(all) = texts(&body, "reservationSet").pop() else { return Ok(body) };
        let shown = all.split(RESERVATION).skip(1).filter_map(|rest| {
            let reservation = format!("{RESERVATION}{rest}");
            match self.launches.get(&texts(rest, "instanceId")[0]) {
                Some(launch) => launch.is_listed(lag).then(|| launch.present(&reservation, lag)),
                None => Some(reservation),
            }
        });
        Ok(body.replace(&all, &shown.collect::<String>()))
    }

    /// A token counts within one zone, and each zone here has one subnet.
    fn launch(&mut self, form: &Form, lag: Duration) -> Result<String, Response> {
        if form.get("ClientToken").is_some_and(|token| token.len() > MOST_TOKEN || !token.is_ascii()) {
            return Err(refusal(Api::Ec2, 400, "InvalidParameterValue", "The client token is not valid."));
        }
        let is_repeat = |earlier: &&Launch| {
            let is_same = |name: &&str| earlier.request.get(*name) == form.get(*name);
            form.contains_key("ClientToken")
                && ["ClientToken", "NetworkInterface.1.SubnetId"].iter().all(is_same)
        };
        if let Some(earlier) = self.launches.values().find(is_repeat) {
            if earlier.request == *form && matches!(earlier.state(lag), Some((_, "terminated"))) {
                let spent = "The client token is that of a terminated instance.";
                return Err(refusal(Api::Ec2, 400, "IdempotentInstanceTerminated", spent));
            }
            let mismatch = "The arguments differ from those of the earlier request with this token.";
            let answer = (earlier.request == *form).then(|| earlier.present(&earlier.answer, lag));
            return answer.ok_or_else(|| refusal(Api::Ec2, 400, "IdempotentParameterMismatch", mismatch));
        }
        let answer = self.forward(Api::Ec2, form)?;
        let (id, doom, began) = (texts(&answer, "instanceId").remove(0), self.doom.take(), Instant::now());
        let ended = doom.map(|_| {
            self.moto.call(Api::Ec2, "TerminateInstances", &format!("InstanceId.1={id}"));
            began
        });
        let launch =
            Launch { request: form.clone(), answer: answer.clone(), began, ended, doom, is_forgotten: false };
        self.launches.insert(id, launch);
        Ok(answer)
    }

    fn terminate(&mut self, form: &Form, lag: Duration) -> Result<String, Response> {
        let id = form.get("InstanceId.1").map_or("", String::as_str);
        if self.launches.get(id).is_some_and(|launch| !launch.is_listed(lag)) {
            let message = format!("The instance ID '{id}' does not exist");
            return Err(refusal(Api::Ec2, 400, "InvalidInstanceID.NotFound", &message));
        }
        let body = self.forward(Api::Ec2, form)?;
        if let Some(launch) = self.launches.get_mut(id) {
            launch.ended.get_or_insert_with(Instant::now);
        }
        Ok(body)
    }

    /// Only a running instance may join. moto crashes on a classic load balancer that does not exist.
    fn balance(&self, api: Api, form: &Form, lag: Duration) -> Result<String, Response> {
        if let Some(name) = form.get("LoadBalancerName")
            && !texts(&self.moto.call(api, "DescribeLoadBalancers", ""), "LoadBalancerName").contains(name)
        {
            return Err(refusal(api, 400, "LoadBalancerNotFound", "There is no such load balancer."));
        }
        let is_unready =
            |id: &String| self.launches.get(id).is_some_and(|launch| launch.state(lag).is_some());
        if form["Action"].starts_with("Register") && form.values().any(is_unready) {
            let code = if api == Api::Elb { "InvalidInstance" } else { "InvalidTarget" };
            return Err(refusal(api, 400, code, "The instance is not running."));
        }
        self.forward(api, form)
    }
}

fn response(status: u16, body: String) -> Response {
    Response { status, headers: Vec::new(), body: body.into_bytes() }
}
