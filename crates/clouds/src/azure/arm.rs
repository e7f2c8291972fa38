//! Requests to Azure Resource Manager.

use drover_machines::ProviderError;
use drover_manifest::printable;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, IF_NONE_MATCH};
use reqwest::{Method, Request, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::id::{self, Group, Id, Kind};
use super::login::{Identity, Logins};
use super::marks::Tags;
use super::monitors::Monitors;
use super::refusal::{self, Purpose};
use super::resource::Resource;
use crate::http::{Answer, MOST_PAGES};
use crate::spec::without_nulls;
use crate::{Context, Service};

const PUBLIC_CLOUD: &str = "https://management.azure.com";
const MONITOR: &str = "azure-asyncoperation";
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// The API, as one identity.
pub struct Arm<'a> {
    pub context: &'a Context,
    pub logins: &'a Logins,
    pub monitors: &'a Monitors,
    pub identity: Identity,
}

/// What a look at a disk shows. The role that OpenShift asks for may delete disks, but not read or tag them.
pub enum Sight {
    Found(Box<Resource>),
    Absent,
    Barred,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

impl Arm<'_> {
    /// A VM comes with its instance view.
    pub async fn get(&self, id: &Id) -> Result<Option<Resource>, ProviderError> {
        let mut url = self.url(&id.segments(), id.kind)?;
        if id.kind == id::VM {
            url.query_pairs_mut().append_pair("$expand", "instanceView");
        }
        self.read(url, &format!("reading {id}")).await
    }

    pub async fn disk(&self, id: &Id) -> Result<Sight, ProviderError> {
        let what = format!("reading {id}");
        let answer = self.send(Request::new(Method::GET, self.url(&id.segments(), id.kind)?), &what).await?;
        if refusal::is_barred(&answer) {
            return Ok(Sight::Barred);
        }
        Ok(content(&answer, &what)?.map_or(Sight::Absent, Sight::Found))
    }

    /// For what a spec names. One that is missing may yet be made, or become visible.
    pub async fn require(&self, id: &Id) -> Result<Resource, ProviderError> {
        self.get(id).await?.ok_or_else(|| missing(&id.to_string(), &id.group))
    }

    pub async fn subnet(&self, vnet: &Id, name: &str) -> Result<Resource, ProviderError> {
        let url = self.url(&[vnet.segments(), vec!["subnets", name]].concat(), vnet.kind)?;
        let subnet = format!("the subnet {} of {vnet}", printable(name));
        self.read(url, &format!("reading {subnet}")).await?.ok_or_else(|| missing(&subnet, &vnet.group))
    }

    pub async fn list(&self, group: &Group, kind: Kind) -> Result<Vec<Resource>, ProviderError> {
        let what = format!("listing each {} in {}", kind.noun, printable(&group.name));
        self.pages(self.url(&group.collection(kind), kind)?, &what).await
    }

    /// What a region offers. The location must be a name, since it goes into a filter.
    pub async fn skus(&self, subscription: &str, location: &str) -> Result<Vec<Value>, ProviderError> {
        let path = ["subscriptions", subscription, "providers", id::SKU.namespace, id::SKU.collection];
        let mut url = self.url(&path, id::SKU)?;
        url.query_pairs_mut().append_pair("$filter", &format!("location eq '{location}'"));
        self.pages(url, &format!("listing each {} in {location}", id::SKU.noun)).await
    }

    /// This would overwrite a resource of the same name, so the caller must have looked. Only for a VM can
    /// Azure be told not to.
    pub async fn put(&self, id: &Id, body: &Value) -> Result<(), ProviderError> {
        let mut request = self.with_body(Method::PUT, id, body)?;
        if id.kind == id::VM {
            request.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        let answer = self.change(request, id).await?;
        require_success(&answer, &doing(&Method::PUT, id), Purpose::Making)
    }

    /// Starts to replace a disk's tags. False if the role does not allow that.
    pub async fn tag(&self, id: &Id, tags: &Tags) -> Result<bool, ProviderError> {
        let answer = self.change(self.with_body(Method::PATCH, id, &json!({"tags": tags}))?, id).await?;
        if refusal::is_barred(&answer) {
            return Ok(false);
        }
        require_success(&answer, &doing(&Method::PATCH, id), Purpose::Other).map(|()| true)
    }

    /// True if it is gone, and false if Azure is at work on that.
    pub async fn delete(&self, id: &Id) -> Result<bool, ProviderError> {
        let answer =
            self.change(Request::new(Method::DELETE, self.url(&id.segments(), id.kind)?), id).await?;
        if !refusal::is_absence(&answer) {
            require_success(&answer, &doing(&Method::DELETE, id), Purpose::Other)?;
        }
        Ok(answer.status != 202 && answer.header(MONITOR).is_none())
    }

    /// Why the last such change failed after it was accepted, if it did and that can be learnt. Ask before the
    /// change is made again. The error is never a permanent one, since it may be a namesake's.
    pub async fn failure(&self, method: Method, id: &Id) -> Option<ProviderError> {
        let what = doing(&method, id);
        let status: Value = self.read(self.monitors.get(method, id)?, &what).await.ok()??;
        let error = &status["error"];
        let code = error["code"].as_str().unwrap_or("Failed");
        (status["status"] == "Failed")
            .then(|| refusal::of_code(&what, code, &refusal::words_of(error), Purpose::Other))
    }

    async fn change(&self, request: Request, id: &Id) -> Result<Answer, ProviderError> {
        let method = request.method().clone();
        let answer = self.send(request, &doing(&method, id)).await?;
        if answer.is_success() {
            self.monitors.set(method, id, answer.header(MONITOR).and_then(|link| self.followable(link)));
        }
        Ok(answer)
    }

    async fn pages<T: DeserializeOwned>(&self, mut url: Url, what: &str) -> Result<Vec<T>, ProviderError> {
        let failed = |why: &str| ProviderError::Unavailable(format!("{what}: {why}"));
        let mut all = Vec::new();
        for number in 0..MOST_PAGES {
            let Some(page) = self.read::<Page<T>>(url, what).await? else {
                return if number == 0 { Ok(all) } else { Err(failed("a page is missing")) };
            };
            all.extend(page.value);
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(all) };
            url = self.followable(&link).ok_or_else(|| failed("the next page is on another host"))?;
        }
        Err(failed(&format!("there are over {MOST_PAGES} pages")))
    }

    async fn read<T: DeserializeOwned>(&self, url: Url, what: &str) -> Result<Option<T>, ProviderError> {
        content(&self.send(Request::new(Method::GET, url), what).await?, what)
    }

    async fn send(&self, mut request: Request, what: &str) -> Result<Answer, ProviderError> {
        let bearer =
            self.logins.bearer(&self.identity, &request.url().origin().ascii_serialization()).await?;
        request.headers_mut().extend([(AUTHORIZATION, bearer), (ACCEPT, JSON)]);
        let answer = self.context.http.send(request, what).await?;
        if answer.status == 401 {
            self.logins.forget(&self.identity);
        }
        Ok(answer)
    }

    /// A null in the body stands for what is not set.
    fn with_body(&self, method: Method, id: &Id, body: &Value) -> Result<Request, ProviderError> {
        let mut request = Request::new(method, self.url(&id.segments(), id.kind)?);
        request.headers_mut().insert(CONTENT_TYPE, JSON);
        *request.body_mut() = Some(without_nulls(body).to_string().into());
        Ok(request)
    }

    fn url(&self, segments: &[&str], kind: Kind) -> Result<Url, ProviderError> {
        if let Some(bad) = segments.iter().find(|segment| !id::is_name(segment)) {
            return Err(ProviderError::Unavailable(format!("`{}` is no name in Azure", printable(bad))));
        }
        let unusable = || ProviderError::Unavailable("the endpoint azure cannot have a path".to_owned());
        let mut url = self.endpoint().ok_or_else(unusable)?;
        url.path_segments_mut().map_err(|()| unusable())?.pop_if_empty().extend(segments);
        url.query_pairs_mut().append_pair("api-version", kind.version);
        Ok(url)
    }

    /// A token goes to no other host, whatever an answer says.
    fn followable(&self, link: &str) -> Option<Url> {
        let origin = self.endpoint()?.origin();
        Url::parse(link).ok().filter(|url| url.origin() == origin)
    }

    fn endpoint(&self) -> Option<Url> {
        self.context.endpoint(Service::Azure).cloned().or_else(|| Url::parse(PUBLIC_CLOUD).ok())
    }
}

fn content<T: DeserializeOwned>(answer: &Answer, what: &str) -> Result<Option<T>, ProviderError> {
    if refusal::is_absence(answer) {
        return Ok(None);
    }
    require_success(answer, what, Purpose::Other)?;
    let unread = |_| ProviderError::Unavailable(format!("{what}: the answer is not what Azure would give"));
    serde_json::from_slice(&answer.body).map(Some).map_err(unread)
}

fn require_success(answer: &Answer, what: &str, purpose: Purpose) -> Result<(), ProviderError> {
    if answer.is_success() { Ok(()) } else { Err(refusal::of_answer(what, answer, purpose)) }
}

fn doing(method: &Method, id: &Id) -> String {
    match *method {
        Method::PUT => format!("creating {id}"),
        Method::PATCH => format!("tagging {id}"),
        _ => format!("deleting {id}"),
    }
}

fn missing(what: &str, group: &Group) -> ProviderError {
    ProviderError::Unavailable(format!("{what} is not in the resource group {}", printable(&group.name)))
}
