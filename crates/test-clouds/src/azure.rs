//! A mock of Azure Resource Manager and of Entra's token endpoint.
//!
//! Its paths, versions and fields follow the API's description. That has no error codes and no order of
//! events. The codes that the provider acts on follow Microsoft's guides and users' reports; the rest is a guess.

mod compute;
mod fixtures;
mod login;
mod network;
mod routes;
mod shapes;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::fixtures::{ASSERTION, CLIENT_SECRET, GROUP, SUBSCRIPTION, ZONELESS_REGION, path};
use self::store::{Store, refusal};
use crate::server::{Request, Response, Server};
use crate::{Fault, TestCloud, Weather};

/// The mock, with a network, load balancers and images in it.
pub struct MockAzure {
    server: Server,
    shared: Arc<Mutex<Shared>>,
    weather: Weather,
}

#[derive(Default)]
struct Shared {
    store: Store,
    tokens: login::Tokens,
    requests: Vec<Request>,
    /// Each with the method, and the part of a path, that it is for.
    canned: Vec<(String, String, Response)>,
    barred_disk_methods: &'static [&'static str],
}

/// Starts it on loopback.
pub fn start() -> MockAzure {
    let shared = Arc::new(Mutex::new(Shared::default()));
    fixtures::install(&mut shared.lock().store);
    let weather = Weather::default();
    let (state, sky) = (shared.clone(), weather.clone());
    let server = Server::start(move |request| {
        let is_change = request.method != "GET" && !login::is_for(&request);
        let change = is_change.then(|| format!("{} {}", request.method, request.path));
        let lag = sky.lag();
        let answer = || {
            let mut shared = state.lock();
            shared.store.lag = lag;
            shared.answer(&request)
        };
        match sky.pass(change.as_deref(), answer) {
            Ok(response) => Some(response),
            Err(Fault::Fails) => Some(refusal(500, "InternalServerError", "Something went wrong.")),
            Err(Fault::Throttled) => {
                Some(refusal(429, "TooManyRequests", "Slow down.").with("Retry-After", "1"))
            }
            Err(Fault::Unanswered) => None,
        }
    });
    MockAzure { server, shared, weather }
}

impl Shared {
    fn answer(&mut self, request: &Request) -> Response {
        self.store.settle();
        self.requests.push(request.clone());
        let is_due = |(method, part, _): &(String, String, _)| {
            *method == request.method && request.path.contains(part)
        };
        if let Some(index) = self.canned.iter().position(is_due) {
            self.canned.remove(index).2
        } else if login::is_for(request) {
            self.tokens.grant(request)
        } else if !self.tokens.admits(request) {
            refusal(401, "InvalidAuthenticationToken", "The token is not valid.")
        } else if request.path.contains("/disks/")
            && self.barred_disk_methods.contains(&request.method.as_str())
        {
            refusal(403, "AuthorizationFailed", "The role does not allow this.")
        } else {
            routes::answer(&mut self.store, request).unwrap_or_else(|refusal| refusal)
        }
    }
}

impl MockAzure {
    /// All that it has carried out or refused, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }

    /// The resource at a [`path`], or null.
    pub fn resource(&self, path: &str) -> Value {
        self.shared.lock().store.get(path).cloned().unwrap_or_default()
    }

    /// Changes a resource, or makes one, as someone else would.
    pub fn edit(&self, path: &str, edit: impl FnOnce(&mut Value)) {
        let store = &mut self.shared.lock().store;
        if store.get(path).is_none() {
            store.plant(path, json!({}));
        }
        edit(store.body(path));
    }

    /// Answers the next request of this method, with this in its path, and does not carry it out.
    pub fn answer_next(&self, method: &str, part: &str, response: Response) {
        self.shared.lock().canned.push((method.to_owned(), part.to_owned(), response));
    }

    /// Has the next operation on the resource at a [`path`] fail with this code, after it was accepted.
    pub fn fail_next(&self, path: &str, code: &str) {
        self.shared.lock().store.doomed.push((path.to_lowercase(), code.to_owned()));
    }

    /// Takes these methods on disks out of the identity's role.
    pub fn bar_on_disks(&self, methods: &'static [&'static str]) {
        self.shared.lock().barred_disk_methods = methods;
    }

    /// Turns down every token that it has given out.
    pub fn revoke_tokens(&self) {
        self.shared.lock().tokens.revoke();
    }
}

impl TestCloud for MockAzure {
    fn endpoints(&self) -> Vec<String> {
        ["azure", "azure-login"].map(|service| format!("{service}={}", self.server.url())).into()
    }

    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>> {
        fixtures::secrets()
    }

    fn provider_spec(&self) -> Value {
        fixtures::provider_spec()
    }

    fn refused_spec(&self) -> (Value, &'static str) {
        let mut spec = self.provider_spec();
        spec["image"] =
            json!({"publisher": fixtures::VENDOR, "offer": "os", "sku": "paid", "version": "latest"});
        (spec, "VMMarketplaceInvalidInput")
    }

    fn inventory(&self) -> Vec<String> {
        let store = &mut self.shared.lock().store;
        store.settle();
        let kinds = [
            ("virtualMachines", "instance"),
            ("disks", "disk"),
            ("networkInterfaces", "nic"),
            ("publicIPAddresses", "address"),
            ("availabilitySets", "availability-set"),
        ];
        let named = |(collection, kind): (&str, &str)| {
            let names = store.all(collection).map(|body| format!("{kind} {}", store::text(&body["name"])));
            names.collect::<Vec<_>>()
        };
        kinds.into_iter().flat_map(named).collect()
    }

    fn weather(&self) -> &Weather {
        &self.weather
    }
}
