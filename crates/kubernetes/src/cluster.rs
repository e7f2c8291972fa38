//! One connection to an API server, and the caches that all controllers share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::client::ClientBuilder;
use kube::core::Request;
use kube::runtime::watcher;
use kube::{Api, Client, Config, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::fence::Fenced;
use crate::{Cache, Error, Step};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An event is a headline. The whole story is in the object's status.
const EVENT_BYTES: usize = 1024;

/// A resource type that is known at compile time.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// A connection to one cluster. Clones share it, and share one cache for each kind.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    is_on_loopback: bool,
    caches: Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>,
}

impl Cluster {
    /// Prepares a client. Nothing is dialled yet.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        // The client's own retries would hide a disruption budget's refusal, which is a 429, for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let is_on_loopback = is_loopback(&config.cluster_url);
        let builder = ClientBuilder::try_from(config).step(|| "set up a client".into())?;
        let client = builder.with_layer(&tower::layer::layer_fn(Fenced)).build();
        Ok(Self { client, is_on_loopback, caches: Arc::default() })
    }

    /// Whether its API server is on this machine.
    pub fn is_on_loopback(&self) -> bool {
        self.is_on_loopback
    }

    /// The underlying client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Requests for a kind without a namespace, or across all namespaces.
    pub fn all<K: Kind>(&self) -> Api<K> {
        Api::all(self.client())
    }

    /// The cache of a kind, which is started on first use.
    pub fn cache<K: Kind>(&self) -> Arc<Cache<K>> {
        self.started().unwrap_or_else(|| {
            let mut caches = self.caches.lock();
            let cache =
                caches.entry(TypeId::of::<K>()).or_insert_with(|| Cache::<K>::watching(self.all(), ""));
            cache.clone().downcast().unwrap_or_else(|_| Cache::watching(self.all(), ""))
        })
    }

    /// Has [`Cluster::cache`] hold only the object of this name, from now on.
    pub fn watch_only<K: Kind>(&self, name: &str) {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        self.caches.lock().insert(TypeId::of::<K>(), Cache::<K>::start(self.all(), config));
    }

    /// The cache of a kind, if anything has started it.
    pub fn started<K: Kind>(&self) -> Option<Arc<Cache<K>>> {
        self.caches.lock().get(&TypeId::of::<K>())?.clone().downcast().ok()
    }

    /// Creates an object, and gives `None` if its name is taken.
    pub async fn create<K: Kind>(&self, object: &K) -> Result<Option<K>, Error> {
        let request = body(object).and_then(|body| built(route(object).create(&PostParams::default(), body)));
        match async { self.client.request(request?).await }.await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
            outcome => outcome.map(Some).step(|| format!("create {}", describe(object))),
        }
    }

    /// Applies a merge patch, unless the object has changed since `seen` was read.
    pub async fn update<K: Kind>(&self, seen: &K, mut patch: Value) -> Result<K, Error> {
        patch["metadata"]["resourceVersion"] = seen.resource_version().into();
        let request =
            built(route(seen).patch(&seen.name_any(), &PatchParams::default(), &Patch::Merge(patch)));
        self.recorded(async { self.client.request(request?).await }.await)
            .step(|| format!("update {}", describe(seen)))
    }

    /// Writes an object's status, unless the object has changed since it was read.
    pub async fn update_status<K: Kind>(&self, object: &K) -> Result<K, Error> {
        let request = body(object).and_then(|body| {
            built(route(object).replace_subresource(
                "status",
                &object.name_any(),
                &PostParams::default(),
                body,
            ))
        });
        let outcome = async { self.client.request(request?).await }.await;
        self.recorded(outcome).step(|| format!("update the status of {}", describe(object)))
    }

    /// Deletes this very object, and never a later one of the same name. It is no fault if it is gone.
    pub async fn delete<K: Kind>(&self, object: &K) -> Result<(), Error> {
        let same = Preconditions { uid: object.uid(), resource_version: None };
        let request =
            built(route(object).delete(&object.name_any(), &DeleteParams::default().preconditions(same)));
        match async { self.client.request_text(request?).await }
            .await
            .step(|| format!("delete {}", describe(object)))
        {
            Err(error) if !error.is_stale() => Err(error),
            _ => Ok(()),
        }
    }

    fn recorded<K: Kind>(&self, outcome: kube::Result<K>) -> kube::Result<K> {
        if let (Ok(written), Some(cache)) = (&outcome, self.started::<K>()) {
            cache.record(written.clone());
        }
        outcome
    }

    /// Tells the log, and `kubectl describe`, that something happened to an object.
    pub fn announce<K: Kind>(&self, object: &K, reason: &str, message: &str) {
        tracing::info!("{}: {message}", describe(object));
        self.publish(object, "Normal", reason, message);
    }

    /// Like [`Cluster::announce`], for something that needs attention.
    pub fn warn<K: Kind>(&self, object: &K, reason: &str, message: &str) {
        tracing::warn!("{}: {message}", describe(object));
        self.publish(object, "Warning", reason, message);
    }

    /// Events are best effort, and must never hold a controller up.
    fn publish<K: Kind>(&self, object: &K, severity: &str, reason: &str, message: &str) {
        let now = Timestamp::now();
        let namespace = object.namespace().unwrap_or_else(|| "default".to_owned());
        let name =
            format!("{}.{:x}", object.uid().unwrap_or_else(|| "drover".to_owned()), now.as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name), namespace: Some(namespace), ..ObjectMeta::default() },
            involved_object: object.object_ref(&()),
            type_: Some(severity.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message[..message.floor_char_boundary(EVENT_BYTES)].to_owned()),
            source: Some(EventSource { component: Some("drover".to_owned()), host: None }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Event::default()
        };
        let cluster = self.clone();
        tokio::spawn(
            async move { cluster.create(&event).await.inspect_err(|error| tracing::debug!("{error}")) },
        );
    }
}

/// Whether an address is this machine's, as far as its text shows.
pub fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn route<K: Kind>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}

fn body(object: &impl Serialize) -> kube::Result<Vec<u8>> {
    serde_json::to_vec(object).map_err(kube::Error::SerdeError)
}

fn built<T>(request: Result<T, kube::core::request::Error>) -> kube::Result<T> {
    request.map_err(kube::Error::BuildRequest)
}

/// `node/a`, as kubectl would name it.
fn describe<K: Kind>(object: &K) -> String {
    format!("{}/{}", K::kind(&()).to_lowercase(), object.name_any())
}
