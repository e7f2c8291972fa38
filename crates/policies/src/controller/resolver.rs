//! Runs templates, and fetches what they look up.

use std::collections::HashMap;
use std::sync::Arc;

use drover_api::policy::Policy;
use drover_api::site::ManagedCluster;
use drover_kubernetes::{Cache, Key, spoke};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Shared;
use super::objects::{Failure, Objects};
use crate::template::{self, Answers, Document, Fence, Query, Side, Stop};

/// Different lookups in one object. Each costs a request, and another run of its templates.
const MOST_LOOKUPS: usize = 500;

/// The ConfigMaps and Secrets of one namespace, which are watched because every cluster's templates read them.
struct Values(Arc<Cache<ConfigMap>>, Arc<Cache<Secret>>);

/// The hub's side of templates.
pub(super) struct HubTemplates<'a> {
    shared: &'a Shared,
    values: Mutex<HashMap<String, Arc<Values>>>,
}

pub(super) struct Resolver<'a> {
    objects: &'a Objects,
    confinement: Option<(Fence, Arc<Values>)>,
    answers: Arc<Answers>,
}

impl<'a> HubTemplates<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, values: Mutex::default() }
    }

    /// One rule of a policy, with what the hub fills in for a cluster.
    pub async fn resolve(
        &self,
        root: &Policy,
        definition: &Value,
        cluster: &ManagedCluster,
    ) -> Result<Document, Failure> {
        let (namespace, annotations) = (root.namespace().unwrap_or_default(), json!(root.annotations()));
        let is_disabled = crate::compliance::disables_templates(&annotations);
        let policy_metadata = json!({"name": root.name_any(), "namespace": namespace, "labels": root.labels(), "annotations": annotations});
        let side =
            Side::Hub { cluster: cluster.name_any(), labels: cluster.labels().clone(), policy_metadata };
        let document = Document { value: definition.clone(), is_sensitive: false };
        if is_disabled || !side.has_template(definition) {
            return Ok(document);
        }
        let mut objects = Objects::new(&self.shared.hub, None);
        let account = root.spec.hub_template_options.as_ref().map(|options| &options.service_account_name);
        let confinement = match account.filter(|name| !name.is_empty()) {
            Some(name) => {
                let found =
                    objects.get(&objects.served("v1", "ServiceAccount").await?, &namespace, name).await?;
                found.ok_or_else(|| {
                    Failure::Faulty(format!("there is no ServiceAccount {name} in {namespace}"))
                })?;
                objects =
                    Objects::new(&self.shared.hub, Some(format!("system:serviceaccount:{namespace}:{name}")));
                None
            }
            None => Some((
                Fence { namespace: namespace.clone(), cluster: cluster.name_any() },
                self.values(&namespace),
            )),
        };
        let resolved = Resolver { confinement, ..Resolver::new(&objects) }.resolve(document, side).await?;
        resolved.ok_or_else(|| Failure::Faulty("a hub template cannot skip an object".to_owned()))
    }

    fn values(&self, namespace: &str) -> Arc<Values> {
        let start = || {
            let client = self.shared.hub.client();
            let maps = Cache::watching(Api::namespaced(client.clone(), namespace), "");
            let values = Values(maps, Cache::watching(Api::namespaced(client, namespace), ""));
            let (queue, clusters) = (self.shared.clusters.clone(), self.shared.hub.cache::<ManagedCluster>());
            let wake = move || clusters.list().iter().for_each(|cluster| queue.add(Key::of(&**cluster)));
            let wake_too = wake.clone();
            values.0.on_change(move |_| wake());
            values.1.on_change(move |_| wake_too());
            Arc::new(values)
        };
        self.values.lock().entry(namespace.to_owned()).or_insert_with(start).clone()
    }
}

impl<'a> Resolver<'a> {
    /// One that may read whatever `objects` may.
    pub fn new(objects: &'a Objects) -> Self {
        Self { objects, confinement: None, answers: Arc::default() }
    }

    /// `None` if a template skips the object.
    pub async fn resolve(&mut self, document: Document, side: Side) -> Result<Option<Document>, Failure> {
        if !side.has_template(&document.value) {
            return Ok(Some(document));
        }
        let given = Arc::new((document, side));
        for _ in 0..=MOST_LOOKUPS {
            let (given, answers) = (given.clone(), self.answers.clone());
            // A template may take seconds, for which no other cluster should wait.
            let run =
                tokio::task::spawn_blocking(move || template::resolve(&given.0, &given.1, &answers)).await;
            let query =
                match run.map_err(|_| Failure::Unanswered("its templates were interrupted".to_owned()))? {
                    Ok(resolved) => return Ok(Some(resolved)),
                    Err(Stop::Skipped) => return Ok(None),
                    Err(Stop::Fault(fault)) => return Err(Failure::Faulty(fault)),
                    Err(Stop::Needs(query)) => query,
                };
            let answer = match self.fetch(&query).await {
                Ok(found) => Ok(found),
                Err(failure) => Err(failure.words(false)?),
            };
            Arc::make_mut(&mut self.answers).insert(query, answer);
        }
        Err(Failure::Faulty(format!("its templates make more than {MOST_LOOKUPS} different lookups")))
    }

    async fn fetch(&self, query: &Query) -> Result<Option<Value>, Failure> {
        let is_value = query.api_version == "v1" && ["ConfigMap", "Secret"].contains(&query.kind.as_str());
        if let Some((fence, values)) =
            self.confinement.as_ref().filter(|_| is_value && !query.name.is_empty())
        {
            return values.get(fence.confine(query, true).map_err(Failure::Faulty)?).await;
        }
        let served = self.objects.served(&query.api_version, &query.kind).await?;
        let query = match &self.confinement {
            Some((fence, _)) => fence.confine(query, served.is_namespaced).map_err(Failure::Faulty)?,
            None => query.clone(),
        };
        match (query.name.is_empty(), served.is_namespaced && query.namespace.is_empty()) {
            (true, _) => Ok(Some(
                json!({"items": self.objects.list(&served, &query.namespace, &query.selector).await?}),
            )),
            (false, true) => Err(Failure::Faulty(format!("a {} needs a namespace", query.kind))),
            (false, false) => self.objects.get(&served, &query.namespace, &query.name).await,
        }
    }
}

impl Values {
    async fn get(&self, Query { kind, namespace, name, .. }: Query) -> Result<Option<Value>, Failure> {
        let listed = tokio::time::timeout(spoke::ANSWER_TIMEOUT, async {
            tokio::join!(self.0.listed(), self.1.listed())
        });
        listed
            .await
            .map_err(|_| Failure::Unanswered(format!("the hub has not listed the namespace {namespace}")))?;
        let key = Key { namespace, name };
        Ok(match kind.as_str() {
            "Secret" => self.1.get(&key).map(|found| json!(*found)),
            _ => self.0.get(&key).map(|found| json!(*found)),
        })
    }
}
