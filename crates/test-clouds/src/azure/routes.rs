//! What Resource Manager does for every type of resource.

use serde_json::{Value, json};

use super::fixtures::{self, GROUP, NETWORK_GROUP, REGION, SUBSCRIPTION, ZONELESS_REGION};
use super::store::{Outcome, Store, Work, refusal, require, text};
use super::{compute, network, shapes};
use crate::server::{Request, Response, form};

const PAGE: usize = 2;

/// Each collection's namespace and version, and the one parameter that a read of it may add.
const COLLECTIONS: [(&str, &str, &str, &str); 9] = [
    ("virtualMachines", "Microsoft.Compute", "2024-03-01", "$expand"),
    ("availabilitySets", "Microsoft.Compute", "2024-03-01", ""),
    ("disks", "Microsoft.Compute", "2023-10-02", ""),
    ("skus", "Microsoft.Compute", "2021-07-01", "$filter"),
    ("networkInterfaces", "Microsoft.Network", "2024-03-01", ""),
    ("publicIPAddresses", "Microsoft.Network", "2024-03-01", ""),
    ("virtualNetworks", "Microsoft.Network", "2024-03-01", ""),
    ("loadBalancers", "Microsoft.Network", "2024-03-01", ""),
    ("operations", "Microsoft.Resources", "2024-03-01", ""),
];

pub fn answer(store: &mut Store, request: &Request) -> Outcome<Response> {
    let segments: Vec<_> = request.path.split('/').collect();
    let unknown = || refusal(400, "NoRegisteredProviderFound", "The mock has no such path.");
    let ["", "subscriptions", subscription, rest @ ..] = &segments[..] else { return Err(unknown()) };
    require(
        subscription.eq_ignore_ascii_case(SUBSCRIPTION),
        404,
        "SubscriptionNotFound",
        "No such subscription.",
    )?;
    let rest = match rest {
        ["resourceGroups", group, rest @ ..] => {
            let exists = [GROUP, NETWORK_GROUP].iter().any(|each| each.eq_ignore_ascii_case(group));
            require(exists, 404, "ResourceGroupNotFound", "No such resource group.")?;
            rest
        }
        rest => rest,
    };
    let ["providers", namespace, collection, names @ ..] = rest else { return Err(unknown()) };
    let known = COLLECTIONS.into_iter().find(|each| (each.0, each.1) == (*collection, *namespace));
    let (collection, _, version, extra) = known.ok_or_else(unknown)?;
    let has_version = request.parameter("api-version").as_deref() == Some(version);
    require(has_version, 400, "InvalidApiVersionParameter", "The mock has no such version.")?;
    let is_known = |name: &str| {
        name == "api-version" || (request.method == "GET" && ["$skiptoken", extra].contains(&name))
    };
    require(
        form(&request.query).iter().all(|(name, _)| is_known(name)),
        400,
        "UnsupportedQuery",
        "Bad parameter.",
    )?;

    match (request.method.as_str(), collection, names) {
        ("GET", "operations", [number]) => {
            let operation = number.parse().ok().and_then(|number: usize| store.operations.get(number));
            Ok(Response::json(200, &operation.ok_or_else(unknown)?.status))
        }
        ("GET", "skus", []) => {
            let is_wanted =
                |region: &&str| request.parameter("$filter") == Some(format!("location eq '{region}'"));
            Ok(page(
                request,
                [REGION, ZONELESS_REGION].into_iter().filter(is_wanted).flat_map(fixtures::skus),
            ))
        }
        ("GET", _, []) => {
            let paths = store.all(collection).map(|body| text(&body["id"]));
            let is_inside = |path: &&str| path.to_lowercase().starts_with(&request.path.to_lowercase());
            let shown = paths.filter(is_inside).filter(|path| store.is_visible(path));
            Ok(page(request, shown.map(|path| view(store, request, collection, path))))
        }
        ("GET", ..) => {
            require(store.is_visible(&request.path), 404, "ResourceNotFound", "No such resource.")?;
            Ok(Response::json(200, &view(store, request, collection, &request.path)))
        }
        ("PUT", _, [_]) => put(store, request, collection),
        ("PATCH", "disks", [_]) => {
            let tags = body(request, &shapes::disk_update())?["tags"].take();
            require(store.get(&request.path).is_some(), 404, "ResourceNotFound", "No such disk.")?;
            require_idle(store, &request.path)?;
            let number = store.begin(&request.path, Work::Tag(tags));
            Ok(monitored(Response::json(202, &Value::Null), request, number))
        }
        ("DELETE", _, [_]) => delete(store, request, collection),
        _ => Err(unknown()),
    }
}

fn put(store: &mut Store, request: &Request, collection: &str) -> Outcome<Response> {
    let path = request.path.as_str();
    let status = if store.get(path).is_some() { 200 } else { 201 };
    match collection {
        "virtualMachines" => compute::put_vm(store, request, body(request, &shapes::vm())?)?,
        "networkInterfaces" => network::put_nic(store, path, body(request, &shapes::nic())?)?,
        "publicIPAddresses" => network::put_address(store, path, body(request, &shapes::address())?)?,
        "availabilitySets" => {
            store.put(path, body(request, &shapes::availability_set())?);
            return Ok(Response::json(200, &view(store, request, collection, path)));
        }
        _ => return Err(refusal(403, "AuthorizationFailed", "The mock makes none of these.")),
    }
    let number = store.begin(path, Work::Make);
    Ok(monitored(Response::json(status, &view(store, request, collection, path)), request, number))
}

fn delete(store: &mut Store, request: &Request, collection: &str) -> Outcome<Response> {
    let path = request.path.as_str();
    let Some(found) = store.get(path) else { return Ok(Response::json(204, &Value::Null)) };
    if found["properties"]["provisioningState"] == "Deleting" {
        return Ok(Response::json(202, &Value::Null));
    }
    let is_on_vm = store.user_of(path, "virtualMachines").is_some();
    match collection {
        "virtualMachines" => {}
        "networkInterfaces" | "publicIPAddresses" => network::require_deletable(store, path)?,
        "disks" | "availabilitySets" => require(!is_on_vm, 409, "OperationNotAllowed", "A VM uses this.")?,
        _ => return Err(refusal(403, "AuthorizationFailed", "The mock deletes none of these.")),
    }
    if collection == "availabilitySets" {
        store.remove(path);
        return Ok(Response::json(200, &Value::Null));
    }
    let number = store.begin(path, Work::Delete);
    Ok(monitored(Response::json(202, &Value::Null), request, number))
}

pub fn require_idle(store: &Store, path: &str) -> Outcome<()> {
    require(!store.is_busy(path), 409, "AnotherOperationInProgress", "An operation on this has not ended.")
}

fn body(request: &Request, shape: &Value) -> Outcome<Value> {
    require(request.header("content-type") == "application/json", 415, "UnsupportedMediaType", "Send JSON.")?;
    let body = request.json();
    shapes::check(&body, shape, "body")?;
    let is_served =
        body.get("location").is_none_or(|region| [REGION, ZONELESS_REGION].contains(&text(region)));
    require(is_served, 400, "LocationNotAvailableForResourceType", "No such region.")?;
    let mut names: Vec<_> =
        body["tags"].as_object().into_iter().flatten().map(|(name, _)| name.to_lowercase()).collect();
    names.sort();
    let are_tags = names.len() <= 50 && names.windows(2).all(|pair| pair[0] != pair[1]);
    require(are_tags, 400, "InvalidTag", "There are too many tags, or two of one name.")?;
    Ok(body)
}

/// A resource with what Azure works out on each read.
fn view(store: &Store, request: &Request, collection: &str, path: &str) -> Value {
    let mut body = store.get(path).unwrap().clone();
    let vms: Vec<_> = store.users_of(path, "virtualMachines").map(|vm| json!({"id": vm["id"]})).collect();
    match (collection, vms.first()) {
        ("disks", Some(vm)) => body["managedBy"] = vm["id"].clone(),
        ("networkInterfaces", Some(vm)) => body["properties"]["virtualMachine"] = vm.clone(),
        ("availabilitySets", _) => body["properties"]["virtualMachines"] = vms.into(),
        ("publicIPAddresses", _) => {
            if let Some(nic) = store.user_of(path, "networkInterfaces") {
                let name = text(&nic["properties"]["ipConfigurations"][0]["name"]);
                let id = format!("{}/ipConfigurations/{name}", text(&nic["id"]));
                body["properties"]["ipConfiguration"] = json!({"id": id});
            }
        }
        ("virtualMachines", _) if request.parameter("$expand").as_deref() != Some("instanceView") => {
            body["properties"].as_object_mut().unwrap().remove("instanceView");
        }
        _ => {}
    }
    body
}

fn page(request: &Request, all: impl Iterator<Item = Value>) -> Response {
    let skipped = request.parameter("$skiptoken").map_or(0, |token| token.parse().unwrap());
    let mut rest = all.skip(skipped);
    let mut body = json!({"value": rest.by_ref().take(PAGE).collect::<Vec<_>>()});
    if rest.next().is_some() {
        let query = request.query.split("&$skiptoken").next().unwrap();
        let link = format!(
            "http://{}{}?{query}&$skiptoken={}",
            request.header("host"),
            request.path,
            skipped + PAGE
        );
        body["nextLink"] = link.into();
    }
    Response::json(200, &body)
}

/// A monitor's address is opaque to clients, so the mock has one place for all of them.
fn monitored(response: Response, request: &Request, number: usize) -> Response {
    let path = format!("/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Resources/operations/{number}");
    response.with(
        "Azure-AsyncOperation",
        &format!("http://{}{path}?api-version=2024-03-01", request.header("host")),
    )
}
