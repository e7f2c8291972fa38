//! Reads objects of any kind with as few requests as the caller's rights allow.

use std::collections::{BTreeSet, HashMap};

use drover_kubernetes::{Error, Id, Step};
use drover_manifest::is_subdomain;
use drover_plan::predict::{Defaults, is_built_in};
use drover_plan::text;
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::Client;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde_json::Value;

use super::KindName;

/// A page of sites' ConfigMaps is then about 25 MB.
const PAGE: u32 = 500;

const REQUESTS_AT_ONCE: usize = 16;

/// Up to this many namespaces are listed one by one, which spares reading every Secret of a large cluster.
const FEW_NAMESPACES: usize = 16;

pub struct Reader {
    client: Client,
    groups: Vec<APIGroup>,
    resources: HashMap<String, Vec<APIResource>>,
    defaults: HashMap<String, Defaults>,
}

/// How a kind is served. Every part is the server's own text.
pub struct Served {
    api_version: String,
    kind: String,
    plural: String,
    pub is_namespaced: bool,
}

/// How far a kind could be read.
#[derive(Default)]
pub struct Reading {
    /// Whether every object of the kind was seen.
    pub is_whole: bool,
    /// The wanted objects that may or may not exist.
    pub forbidden: Vec<Id>,
}

impl Served {
    fn route(&self, namespace: &str) -> Request {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let place = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Request::new(format!("/{root}/{}{place}/{}", self.api_version, self.plural))
    }
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

impl Reader {
    pub async fn new(client: Client) -> Result<Self, Error> {
        let groups = client.list_api_groups().await.step(|| "ask the cluster what it serves".into())?.groups;
        Ok(Self { client, groups, resources: HashMap::new(), defaults: HashMap::new() })
    }

    /// `None` if the cluster has no such kind. It is read in the `wanted` API version, if that is served.
    pub async fn find(
        &mut self,
        (group, kind): &KindName,
        wanted: Option<&str>,
    ) -> Result<Option<Served>, Error> {
        let listed = self.groups.iter().filter(|each| each.name == *group).flat_map(|each| &each.versions);
        let mut versions: Vec<_> = listed
            .map(|each| each.group_version.clone())
            .chain(group.is_empty().then(|| "v1".to_owned()))
            .collect();
        versions.sort_by_key(|version| Some(version.as_str()) != wanted);
        for api_version in versions {
            if !self.resources.contains_key(&api_version) {
                let list = match group.is_empty() {
                    true => self.client.list_core_api_resources(&api_version).await,
                    false => self.client.list_api_group_resources(&api_version).await,
                };
                self.resources.insert(
                    api_version.clone(),
                    list.step(|| format!("ask the cluster about {api_version}"))?.resources,
                );
            }
            let mut resources = self.resources.get(&api_version).into_iter().flatten();
            if let Some(found) = resources.find(|each| each.kind == *kind && !each.name.contains('/')) {
                return Ok(Some(Served {
                    api_version,
                    kind: kind.clone(),
                    plural: found.name.clone(),
                    is_namespaced: found.namespaced,
                }));
            }
        }
        Ok(None)
    }

    /// The defaults of a custom kind. Without its schema a default may show as a change, which errs on the safe side.
    pub async fn defaults(&mut self, served: &Served) -> Defaults {
        let Some((group, version)) =
            served.api_version.split_once('/').filter(|(group, _)| !is_built_in(group))
        else {
            return Defaults::default();
        };
        if !self.defaults.contains_key(&served.api_version) {
            let mut defaults = Defaults::default();
            if let Ok(schema) = self.get(Request::new(format!("/openapi/v3/apis/{group}")), version).await {
                defaults.learn(&schema["components"]);
            }
            self.defaults.insert(served.api_version.clone(), defaults);
        }
        self.defaults.get(&served.api_version).cloned().unwrap_or_default()
    }

    /// Gives `meet` at least the `wanted` objects that exist, and every object if it `needs_all` and may have them.
    ///
    /// Where the whole cluster may not be listed it tries each namespace, and where that may not be, each object.
    pub async fn read(
        &self,
        served: &Served,
        wanted: &BTreeSet<Id>,
        needs_all: bool,
        meet: &mut dyn FnMut(Value),
    ) -> Result<Reading, Error> {
        // These become parts of URLs, and a server has no object with any other name.
        let is_plain = |id: &&Id| {
            (id.namespace.is_empty() || is_subdomain(&id.namespace))
                && !id.name.contains(['/', '%'])
                && !id.name.trim_matches('.').is_empty()
        };
        let wanted = wanted.iter().filter(is_plain);
        let namespaces: BTreeSet<_> =
            wanted.clone().map(|id| &*id.namespace).filter(|name| !name.is_empty()).collect();
        let is_wide = needs_all || !served.is_namespaced || namespaces.len() > FEW_NAMESPACES;
        if is_wide && self.list(served, "", meet).await? {
            return Ok(Reading { is_whole: true, forbidden: Vec::new() });
        }
        let list = async |namespace| {
            let mut objects = Vec::new();
            let is_allowed = self.list(served, namespace, &mut |object| objects.push(object)).await?;
            Ok::<_, Error>((namespace, is_allowed, objects))
        };
        let (mut lists, mut listed) =
            (stream::iter(namespaces).map(list).buffered(REQUESTS_AT_ONCE), BTreeSet::new());
        while let Some((namespace, is_allowed, objects)) = lists.next().await.transpose()? {
            listed.extend(is_allowed.then_some(namespace));
            objects.into_iter().for_each(&mut *meet);
        }
        let get = async |id: &Id| (id.clone(), self.get(served.route(&id.namespace), &id.name).await);
        let mut gets = stream::iter(wanted.filter(|id| !listed.contains(&*id.namespace)))
            .map(get)
            .buffered(REQUESTS_AT_ONCE);
        let mut reading = Reading::default();
        while let Some((id, found)) = gets.next().await {
            match found {
                Err(error) if has_code(&error, 403) => reading.forbidden.push(id),
                Err(error) if has_code(&error, 404) => {}
                found => {
                    meet(found.step(|| format!("read {}", drover_manifest::printable(&id.to_string())))?)
                }
            }
        }
        Ok(reading)
    }

    /// Says whether that is allowed.
    async fn list(
        &self,
        served: &Served,
        namespace: &str,
        meet: &mut dyn FnMut(Value),
    ) -> Result<bool, Error> {
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = async {
                self.client
                    .request::<Value>(
                        served.route(namespace).list(&params).map_err(kube::Error::BuildRequest)?,
                    )
                    .await
            };
            let mut page = match page.await {
                Err(error) if has_code(&error, 403) && params.continue_token.is_none() => return Ok(false),
                page => page.step(|| format!("list {}", served.plural))?,
            };
            for item in page
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                // The items of Kubernetes' own lists lack these.
                item.insert("apiVersion".to_owned(), served.api_version.as_str().into());
                item.insert("kind".to_owned(), served.kind.as_str().into());
                meet(std::mem::take(item).into());
            }
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(true),
                token => params = params.continue_token(token),
            }
        }
    }

    async fn get(&self, route: Request, name: &str) -> kube::Result<Value> {
        let escape = |byte: u8| {
            if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        let name: String = name.bytes().map(escape).collect();
        self.client.request(route.get(&name, &GetParams::default()).map_err(kube::Error::BuildRequest)?).await
    }
}
