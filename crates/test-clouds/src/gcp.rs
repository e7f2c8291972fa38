//! A mock of Compute Engine and of Google's token services, written from their discovery documents.

mod engine;
mod instances;
mod login;
mod shapes;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

pub use self::engine::Engine;
pub use self::login::{Login, SUBJECT_TOKEN};
use crate::server::{Request, Response, Server};
use crate::{Fault, TestCloud, Weather};

/// The one project that holds instances.
pub const PROJECT: &str = "lab-project";

/// The path of the zone that [`TestCloud::provider_spec`] names. There is also a `us-central1-b`.
pub const ZONE: &str = "projects/lab-project/zones/us-central1-a";

/// The path of their region.
pub const REGION: &str = "projects/lab-project/regions/us-central1";

/// It serves until it is dropped.
pub struct MockGcp {
    server: Server,
    engine: Arc<Mutex<Engine>>,
    login: Arc<Mutex<Login>>,
    weather: Weather,
}

/// A project as OpenShift's installer leaves it, but with no instances.
pub fn start() -> MockGcp {
    let weather = Weather::default();
    let (engine, login) =
        (Arc::new(Mutex::new(Engine::new(weather.clone()))), Arc::<Mutex<Login>>::default());
    let shared = (engine.clone(), login.clone(), weather.clone());
    let server = Server::start(move |request| answer(&request, &shared.0, &shared.1, &shared.2));
    MockGcp { server, engine, login, weather }
}

fn answer(
    request: &Request,
    engine: &Mutex<Engine>,
    login: &Mutex<Login>,
    weather: &Weather,
) -> Option<Response> {
    let path = request.path.strip_prefix("/compute/v1/");
    let changed = path.filter(|path| request.method != "GET" && !path.ends_with("/listInstances"));
    let change = changed.map(|path| format!("{} {path}", request.method));
    let outcome = weather.pass(change.as_deref(), || match path {
        None => login.lock().answer(request),
        Some(_) if !login.lock().admits(request) => error(401, "authError", "Invalid Credentials"),
        Some(path) => engine.lock().answer(request, path),
    });
    match outcome {
        Ok(response) => Some(response),
        Err(Fault::Fails) => Some(error(503, "backendError", "Internal error. Please try again.")),
        Err(Fault::Throttled) if path.is_some() => {
            Some(error(403, "rateLimitExceeded", "Rate Limit Exceeded"))
        }
        Err(Fault::Throttled) => Some(error(429, "rateLimitExceeded", "Rate Limit Exceeded")),
        Err(Fault::Unanswered) => None,
    }
}

/// An error in the form that Compute Engine gives it.
pub fn error(status: u16, reason: &str, message: &str) -> Response {
    let errors = json!([{"domain": "global", "reason": reason, "message": message}]);
    Response::json(status, &json!({"error": {"code": status, "message": message, "errors": errors}}))
}

impl MockGcp {
    /// Compute Engine, once the operations that are due have ended. Requests wait while it is held.
    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        let mut engine = self.engine.lock();
        engine.settle();
        engine
    }

    /// The token services.
    pub fn login(&self) -> MutexGuard<'_, Login> {
        self.login.lock()
    }

    /// A `service_account.json` with a key.
    pub fn key(&self) -> Value {
        login::key(&self.server.url())
    }

    /// One for workload identity, which works if the file holds [`SUBJECT_TOKEN`].
    pub fn external_account(&self, token_file: &str) -> Value {
        login::external_account(&self.server.url(), token_file)
    }
}

impl TestCloud for MockGcp {
    fn endpoints(&self) -> Vec<String> {
        vec![format!("gcp={}", self.server.url()), format!("gcp-login={}/token", self.server.url())]
    }

    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>> {
        let secret =
            |name: &str, key: &str, value: Value| (name.into(), [(key.into(), value.to_string())].into());
        BTreeMap::from([
            secret("gcp-cloud-credentials", "service_account.json", self.key()),
            secret("worker-user-data", "userData", json!({"ignition": {"version": "3.2.0"}})),
        ])
    }

    fn provider_spec(&self) -> Value {
        json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "GCPMachineProviderSpec",
            "metadata": {"creationTimestamp": null},
            "credentialsSecret": {"name": "gcp-cloud-credentials"},
            "userDataSecret": {"name": "worker-user-data"},
            "projectID": PROJECT,
            "region": "us-central1",
            "zone": "us-central1-a",
            "machineType": "n2-standard-4",
            "canIPForward": false,
            "deletionProtection": false,
            "disks": [
                {"autoDelete": true, "boot": true, "image": "lab-rhcos", "labels": null, "sizeGb": 128, "type": "pd-ssd"},
                {"autoDelete": true, "boot": false, "image": "", "sizeGb": 200, "type": "pd-balanced"},
            ],
            "networkInterfaces": [{"network": "lab-network", "subnetwork": "lab-worker-subnet", "publicIP": true}],
            "serviceAccounts": [{"email": "lab-w@lab-project.iam.gserviceaccount.com", "scopes": [login::SCOPE]}],
            "shieldedInstanceConfig": {},
            "tags": ["lab-worker"],
            "targetPools": ["lab-api"],
        })
    }

    fn refused_spec(&self) -> (Value, &'static str) {
        let mut spec = self.provider_spec();
        spec["machineType"] = instances::ARM_TYPE.into();
        (spec, instances::WRONG_ARCHITECTURE)
    }

    fn inventory(&self) -> Vec<String> {
        self.engine().inventory()
    }

    fn weather(&self) -> &Weather {
        &self.weather
    }
}
