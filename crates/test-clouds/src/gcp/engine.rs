//! The mock's resources, its operations, and the methods that read them or change load balancers.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::shapes::{self, check, invalid};
use super::{PROJECT, REGION, ZONE, error};
use crate::Weather;
use crate::server::{Request, Response, form};

const LINK_BASE: &str = "https://www.googleapis.com/compute/v1/";
const ZONES: [&str; 2] = ["us-central1-a", "us-central1-b"];

/// Small, so that every list has pages.
const PAGE: usize = 2;

pub(super) type Outcome = Result<Value, Response>;

/// What an operation does as it ends. An error is its status, code and message.
pub(super) type Effect = Box<dyn FnOnce(&mut Engine) -> Result<(), (u16, String, String)> + Send>;

/// A mock of Compute Engine.
#[derive(Default)]
pub struct Engine {
    /// Everything, operations too, by its path from `projects` on.
    pub resources: BTreeMap<String, Value>,
    /// The body of each insert of an instance that began an operation.
    pub inserts: Vec<Value>,
    /// The status, code and message with which those that end from now on fail, leaving their disks.
    pub insert_failure: Option<(u16, String, String)>,
    /// Whether those failures leave the instance too, stopped.
    pub keeps_failed_instances: bool,
    /// Answers that are given to any request whose method and path, with a space between, hold their text.
    pub overrides: Vec<(String, Response)>,
    running: Vec<(String, Instant, Effect)>,
    weather: Weather,
}

impl Engine {
    pub(super) fn new(weather: Weather) -> Self {
        let mut engine = Self { weather, ..Self::default() };
        engine.put(&format!("projects/{PROJECT}/global/images/lab-rhcos"), json!({}));
        for project in [PROJECT, "host-project"] {
            engine.put(&format!("projects/{project}/global/networks/lab-network"), json!({}));
            engine.put(
                &format!("projects/{project}/regions/us-central1/subnetworks/lab-worker-subnet"),
                json!({}),
            );
        }
        ZONES.into_iter().for_each(|zone| engine.offer_machine_types(zone));
        engine.put(&format!("{REGION}/targetPools/lab-api"), json!({}));
        let group = format!("{ZONE}/instanceGroups/lab-master-us-central1-a");
        engine.put(&group, json!({}));
        let service =
            json!({"fingerprint": "0", "backends": [{"group": link(&group), "balancingMode": "CONNECTION"}]});
        engine.put(&format!("{REGION}/backendServices/lab-api-internal"), service);
        engine
    }

    /// Adds a resource, with its name and link.
    pub fn put(&mut self, path: &str, mut resource: Value) {
        (resource["name"], resource["selfLink"]) = (last(path).into(), link(path).into());
        self.resources.insert(path.to_owned(), resource);
    }

    /// Instance groups are left out: they belong to the cluster, and not to a machine.
    pub(super) fn inventory(&self) -> Vec<String> {
        let named = |kind: &str, link: &Value| format!("{kind} {}", last(text(link)));
        let all = |collection: &'static str| {
            self.resources.iter().filter(move |(path, _)| path.contains(collection))
        };
        let instances = all("/instances/").map(|(_, each)| named("instance", &each["name"]));
        let disks = all("/disks/").map(|(_, each)| named("disk", &each["name"]));
        let entries = all("/targetPools/").flat_map(|(_, pool)| items(&pool["instances"]));
        instances.chain(disks).chain(entries.map(|link| named("pool-entry", link))).collect()
    }

    pub(super) fn settle(&mut self) {
        let lag = self.weather.lag();
        let due: Vec<_> = self.running.extract_if(.., |(_, begun, _)| begun.elapsed() >= lag).collect();
        for (path, _, effect) in due {
            let outcome = effect(self);
            let operation = self.resources.get_mut(&path).unwrap();
            operation["status"] = "DONE".into();
            if let Err((status, code, message)) = outcome {
                operation["httpErrorStatusCode"] = status.into();
                operation["error"] = json!({"errors": [{"code": code, "message": message}]});
            }
        }
    }

    pub(super) fn answer(&mut self, request: &Request, path: &str) -> Response {
        self.settle();
        let line = format!("{} {path}", request.method);
        match self.overrides.iter().find(|(part, _)| line.contains(part)) {
            Some((_, response)) => response.clone(),
            None => {
                self.route(request, path).map_or_else(|refusal| refusal, |body| Response::json(200, &body))
            }
        }
    }

    fn route(&mut self, request: &Request, path: &str) -> Outcome {
        let segments: Vec<_> = path.split('/').collect();
        let (scope, rest) = match segments[..] {
            ["projects", PROJECT, "aggregated", "instances"] if request.method == "GET" => {
                return self.aggregate(request);
            }
            ["projects", PROJECT, "zones"] if request.method == "GET" => {
                return page(request, ZONES.map(|name| json!({"name": name})).into());
            }
            ["projects", PROJECT, "zones", zone, ..] if !ZONES.contains(&zone) => {
                return Err(invalid("zone", &format!("'{zone}'. Unknown zone.")));
            }
            ["projects", PROJECT, "zones" | "regions", _, ref rest @ ..] => (segments[..4].join("/"), rest),
            _ => return Err(not_found(&segments[..segments.len().min(2)].join("/"))),
        };
        let parent = path.rsplit_once('/').unwrap().0;
        match (request.method.as_str(), rest) {
            ("GET", ["operations" | "disks"]) => page(request, self.under(&format!("{path}/"))),
            ("GET", ["instances" | "targetPools" | "backendServices" | "machineTypes", _]) => {
                only_parameters(request, &[])?;
                self.get(path)
            }
            ("POST", ["instanceGroups", _, "listInstances"]) => {
                check(&request.json(), &json!({"instanceState": "ALL|RUNNING"}), "resource")?;
                let group = self.get(parent)?;
                page(
                    request,
                    items(&group["instances"]).iter().map(|link| json!({"instance": link})).collect(),
                )
            }
            _ => self.change(request, path, &scope, rest),
        }
    }

    fn change(&mut self, request: &Request, path: &str, scope: &str, rest: &[&str]) -> Outcome {
        only_parameters(request, &["requestId"])?;
        let id = request.parameter("requestId");
        if let Some(id) = &id {
            if !shapes::is_uuid(id) {
                return Err(invalid("requestId", "It must be a UUID."));
            }
            if let Some(earlier) = self.resources.values().find(|each| each["clientOperationId"] == *id) {
                return Ok(earlier.clone());
            }
        }
        if !request.body.is_empty() && request.header("content-type") != "application/json" {
            return Err(error(400, "parseError", "This API does not support this content type."));
        }
        let (body, parent) = (request.json(), path.rsplit_once('/').unwrap().0);
        let child = format!("{path}/{}", text(&body["name"]));
        let (target, effect) = match (request.method.as_str(), rest) {
            ("POST", ["instances"]) => (child.as_str(), self.insert_instance(scope, &child, body)?),
            ("DELETE", ["instances", _]) => (path, self.delete_instance(path)?),
            ("DELETE", ["disks", _]) => (path, self.delete_disk(path)?),
            ("POST", ["instanceGroups"]) => (child.as_str(), self.insert_group(&child, body)?),
            ("POST", ["targetPools", _, "addInstance"] | ["instanceGroups", _, "addInstances"]) => {
                (parent, self.set_membership(parent, &body, true)?)
            }
            ("POST", ["targetPools", _, "removeInstance"] | ["instanceGroups", _, "removeInstances"]) => {
                (parent, self.set_membership(parent, &body, false)?)
            }
            ("PATCH", ["backendServices", _]) => (path, self.patch_service(path, body)?),
            _ => return Err(error(400, "badRequest", "The mock has no such method.")),
        };
        let mut operation =
            json!({"kind": "compute#operation", "status": "RUNNING", "targetLink": link(target)});
        if let Some(id) = id {
            operation["clientOperationId"] = id.into();
        }
        // Names are in no order of time, so neither is the list.
        let path = format!("{scope}/operations/operation-{:016x}", fastrand::u64(..));
        self.put(&path, operation);
        self.running.push((path.clone(), Instant::now(), effect));
        self.get(&path)
    }

    fn insert_group(&self, path: &str, body: Value) -> Result<Effect, Response> {
        check(&body, &json!({"name": "name", "description": "text"}), "resource")?;
        self.require_free(path)?;
        Ok(effect(path, |engine, path| {
            if !engine.resources.contains_key(path) {
                engine.put(path, body);
            }
        }))
    }

    fn set_membership(&self, path: &str, body: &Value, is_joining: bool) -> Result<Effect, Response> {
        check(body, &shapes::members(), "resource")?;
        let member = body["instances"][0]["instance"].clone();
        let is_member = items(&self.get(path)?["instances"]).contains(&member);
        if path.contains("/instanceGroups/") {
            self.get(path_of(&member))?;
            if is_member == is_joining {
                let reason = if is_member { "memberAlreadyExists" } else { "memberNotFound" };
                return Err(error(400, reason, "The instance's membership is already so."));
            }
        }
        Ok(effect(path, move |engine, path| {
            engine.edit_list(path, "instances", |members| {
                members.retain(|each| *each != member);
                members.extend(is_joining.then_some(member));
            });
        }))
    }

    fn patch_service(&mut self, path: &str, body: Value) -> Result<Effect, Response> {
        check(&body, &shapes::backend_service(), "resource")?;
        if self.get(path)?["fingerprint"] != body["fingerprint"] {
            return Err(error(412, "conditionNotMet", "Invalid fingerprint."));
        }
        items(&body["backends"]).iter().try_for_each(|each| self.get(path_of(&each["group"])).map(drop))?;
        self.resources.get_mut(path).unwrap()["fingerprint"] = format!("{:016x}", fastrand::u64(..)).into();
        Ok(effect(path, move |engine, path| {
            engine.edit_list(path, "backends", |backends| *backends = items(&body["backends"]).to_vec());
        }))
    }

    fn aggregate(&self, request: &Request) -> Outcome {
        let in_zone = |zone| self.under(&format!("projects/{PROJECT}/zones/{zone}/instances/"));
        let mut page = page(request, ZONES.into_iter().flat_map(in_zone).collect())?;
        let by_zone = ZONES.map(|zone| {
            let here: Vec<_> =
                items(&page["items"]).iter().filter(|each| last(text(&each["zone"])) == zone).collect();
            let none = json!({"warning": {"code": "NO_RESULTS_ON_PAGE"}});
            (format!("zones/{zone}"), if here.is_empty() { none } else { json!({"instances": here}) })
        });
        page["items"] = by_zone.into_iter().collect();
        Ok(page)
    }

    fn under(&self, prefix: &str) -> Vec<Value> {
        self.resources
            .iter()
            .filter(|(path, _)| path.starts_with(prefix))
            .map(|(_, each)| each.clone())
            .collect()
    }

    pub(super) fn get(&self, path: &str) -> Outcome {
        self.resources.get(path).cloned().ok_or_else(|| not_found(path))
    }

    pub(super) fn require_free(&self, path: &str) -> Result<(), Response> {
        if self.resources.contains_key(path) {
            return Err(error(409, "alreadyExists", &format!("The resource '{path}' already exists")));
        }
        Ok(())
    }

    /// As in the API, an empty list is left out.
    pub(super) fn edit_list(&mut self, path: &str, field: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let Some(resource) = self.resources.get_mut(path).and_then(Value::as_object_mut) else { return };
        let mut list = items(&resource.remove(field).unwrap_or_default()).to_vec();
        edit(&mut list);
        if !list.is_empty() {
            resource.insert(field.to_owned(), list.into());
        }
    }
}

/// One that cannot fail, on the resource at `path`.
pub(super) fn effect(path: &str, act: impl FnOnce(&mut Engine, &str) + Send + 'static) -> Effect {
    let path = path.to_owned();
    Box::new(move |engine| {
        act(engine, &path);
        Ok(())
    })
}

/// It takes filters of the form `field.field="text"`.
fn page(request: &Request, mut all: Vec<Value>) -> Outcome {
    only_parameters(request, &["filter", "pageToken"])?;
    if let Some(filter) = request.parameter("filter") {
        let malformed = || invalid("filter", "Invalid list filter expression.");
        let (field, literal) = filter.split_once('=').ok_or_else(malformed)?;
        let wanted: String = serde_json::from_str(literal).map_err(|_| malformed())?;
        all.retain(|each| *field.split('.').fold(each, |value, key| &value[key]) == wanted);
    }
    let token = request.parameter("pageToken").unwrap_or_else(|| "from+/=0".to_owned());
    let start = token.strip_prefix("from+/=").and_then(|start| start.parse::<usize>().ok());
    let start = start.ok_or_else(|| invalid("pageToken", "It was never given out."))?;
    let mut page = json!({});
    if start < all.len() {
        page["items"] = all.iter().skip(start).take(PAGE).cloned().collect();
    }
    if start + PAGE < all.len() {
        page["nextPageToken"] = format!("from+/={}", start + PAGE).into();
    }
    Ok(page)
}

fn only_parameters(request: &Request, known: &[&str]) -> Result<(), Response> {
    let unknown = form(&request.query).into_iter().find(|(name, _)| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |(name, _)| Err(invalid(&name, "Unknown parameter.")))
}

fn not_found(path: &str) -> Response {
    error(404, "notFound", &format!("The resource '{path}' was not found"))
}

pub(super) fn link(path: &str) -> String {
    format!("{LINK_BASE}{path}")
}

pub(super) fn path_of(link: &Value) -> &str {
    text(link).trim_start_matches(LINK_BASE)
}

pub(super) fn last(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
