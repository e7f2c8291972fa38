//! Requests to Compute Engine's API, version 1.

use std::fmt;

use drover_machines::ProviderError;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::credentials::{Credentials, Tokens};
use super::refusal::Refusal;
use crate::http::MOST_PAGES;
use crate::{Context, Service};

const USUAL_ENDPOINT: &str = "https://compute.googleapis.com";
const VERSION: [&str; 2] = ["compute", "v1"];

/// Links begin so, whichever endpoint serves them.
const LINK_BASE: &str = "https://www.googleapis.com/compute/v1";

/// A resource, a collection or a method, from `projects` on.
#[derive(Clone)]
pub(super) struct Path(Vec<String>);

/// The API, as one set of credentials sees it.
pub(super) struct Compute<'a> {
    context: &'a Context,
    tokens: &'a Tokens,
    credentials: Credentials,
}

impl Path {
    pub fn of(segments: &[&str]) -> Self {
        Self(Vec::new()).join(segments)
    }

    pub fn join(&self, segments: &[&str]) -> Self {
        Self(self.0.iter().map(String::as_str).chain(segments.iter().copied()).map(str::to_owned).collect())
    }

    pub fn link(&self) -> String {
        format!("{LINK_BASE}/{self}")
    }

    /// Whether a link leads here, on whichever host.
    pub fn is(&self, link: &Value) -> bool {
        link.as_str().is_some_and(|link| link.ends_with(&format!("/{self}")))
    }

    pub fn is_regional(&self) -> bool {
        self.0.get(2).is_some_and(|scope| scope == "regions")
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("/"))
    }
}

impl<'a> Compute<'a> {
    pub fn new(context: &'a Context, tokens: &'a Tokens, credentials: Credentials) -> Self {
        Self { context, tokens, credentials }
    }

    /// The project that the credentials name.
    pub fn project(&self) -> Option<&str> {
        self.credentials.project.as_deref()
    }

    /// `None` only if Compute Engine itself says that there is no such resource.
    pub async fn get<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, Refusal> {
        match self.call(Method::GET, path, &[], None).await {
            Err(refusal) if refusal.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// All of a collection, plain or aggregated, in which a field has a value.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &Path,
        (field, value): (&str, &str),
    ) -> Result<Vec<T>, Refusal> {
        let filter = format!("{field}={}", json!(value));
        self.pages(Method::GET, path, &[("filter", &filter)], None).await
    }

    /// The items of every page.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Vec<T>, Refusal> {
        let (mut items, mut token) = (Vec::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let query: Vec<_> =
                query.iter().copied().chain(token.as_deref().map(|token| ("pageToken", token))).collect();
            let page: Value = self.call(method.clone(), path, &query, body).await?;
            if page["unreachables"].as_array().is_some_and(|zones| !zones.is_empty()) {
                return Err(Refusal::unusable("some zones did not answer"));
            }
            for item in items_of(&page, path) {
                items.push(
                    T::deserialize(item).map_err(|_| Refusal::unusable("an item has the wrong shape"))?,
                );
            }
            token = page["nextPageToken"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
            if token.is_none() {
                return Ok(items);
            }
        }
        Err(Refusal::unusable(&format!("the list has over {MOST_PAGES} pages")))
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<T, Refusal> {
        let mut request = Request::new(method, self.url(path, query)?);
        request
            .headers_mut()
            .insert(AUTHORIZATION, self.tokens.bearer(self.context, &self.credentials).await?);
        if let Some(body) = body {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(body.to_string().into());
        }
        let answer = self.context.http.send(request, "no answer from Compute Engine").await?;
        if answer.status == 401 {
            self.tokens.forget(&self.credentials);
        }
        if !answer.is_success() {
            return Err(Refusal::of(&answer));
        }
        // The parser's own words could quote an instance's user data.
        serde_json::from_slice(&answer.body).map_err(|_| Refusal::unusable("the answer has the wrong shape"))
    }

    fn url(&self, path: &Path, query: &[(&str, &str)]) -> Result<Url, ProviderError> {
        let unusable = || ProviderError::Unavailable("the endpoint gcp cannot take a path".into());
        let base = self.context.endpoint(Service::Gcp).map_or(USUAL_ENDPOINT, Url::as_str);
        let base = base.trim_end_matches('/').trim_end_matches("/compute/v1");
        let mut url = Url::parse(base).map_err(|_| unusable())?;
        url.path_segments_mut().map_err(|()| unusable())?.pop_if_empty().extend(VERSION).extend(&path.0);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }
}

/// An aggregated list has its items by zone, under the collection's name.
fn items_of<'a>(page: &'a Value, path: &Path) -> Vec<&'a Value> {
    let collection = path.0.last().map_or("", String::as_str);
    match &page["items"] {
        Value::Object(zones) => zones.values().flat_map(|zone| entries(&zone[collection])).collect(),
        items => entries(items).iter().collect(),
    }
}

/// The API leaves an empty list out.
pub(super) fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The name at the end of a link.
pub(super) fn last_segment(link: &str) -> &str {
    link.rsplit_once('/').map_or(link, |(_, name)| name)
}
