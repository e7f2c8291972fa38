//! Logging in to a BMC, and following its links.

use reqwest::header::{ACCEPT, CONTENT_TYPE, ETAG, HeaderValue, IF_MATCH, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::{Value, json};

use crate::http::{self, Answer};
use crate::{Address, Connector, Error};

const ROOT: &str = "/redfish/v1/";
const TOKEN: &str = "x-auth-token";

/// 128 bits in hexadecimal.
const SHORTEST_KEY: usize = 32;

/// More of one kind than any server has. Each costs a request.
const MOST_MEMBERS: usize = 256;

/// A BMC's account.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    /// Its name.
    pub username: String,
    /// Its password.
    pub password: String,
}

enum Access {
    Basic,
    Session { token: HeaderValue, location: Option<String> },
}

/// One system's BMC. It logs in on first use, and again if its session has expired.
///
/// Keep it between uses: a BMC allows few sessions, and logs each.
pub struct Bmc {
    client: Client,
    pub(crate) address: Address,
    login: Login,
    access: Option<Access>,
}

impl Bmc {
    /// Nothing is dialled yet. Unless it `verifies`, any certificate is accepted.
    pub fn new(connector: &Connector, address: Address, login: Login, verifies: bool) -> Result<Self, Error> {
        let client = connector.client(verifies && address.origin.scheme() == "https")?;
        Ok(Self { client, address, login, access: None })
    }

    /// Ends its session, if it has one. Dropping it sends nothing, and leaves the session to expire.
    pub async fn log_out(self) -> Result<(), Error> {
        match &self.access {
            Some(Access::Session { location: Some(location), .. }) => {
                self.attempt(&Method::DELETE, location, None, None).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn get(&mut self, link: &str) -> Result<Value, Error> {
        let body = self.request(Method::GET, link, None, None).await?.body;
        if body.is_object() { Ok(body) } else { Err(not_redfish(link)) }
    }

    pub(crate) async fn post(&mut self, link: &str, body: Value) -> Result<(), Error> {
        self.request(Method::POST, link, Some(&body), None).await.map(drop)
    }

    /// Some BMCs take a change only with the resource's present tag.
    pub(crate) async fn patch(&mut self, link: &str, body: Value) -> Result<(), Error> {
        let tag = self.request(Method::GET, link, None, None).await?.headers.remove(ETAG);
        self.request(Method::PATCH, link, Some(&body), tag).await.map(drop)
    }

    /// Each resource in the collection that `reference` links to. One that is not served is empty.
    pub(crate) async fn members(&mut self, reference: &Value) -> Result<Vec<Value>, Error> {
        let Some(collection) = link(reference) else { return Ok(Vec::new()) };
        match self.get(collection).await {
            Err(error) if error.is_absence() => Ok(Vec::new()),
            collection => self.each(&collection?["Members"]).await,
        }
    }

    /// Each resource in a list of links.
    pub(crate) async fn each(&mut self, references: &Value) -> Result<Vec<Value>, Error> {
        let links = links(references);
        if links.len() > MOST_MEMBERS {
            return Err(Error::Unusable(format!("lists over {MOST_MEMBERS} resources of one kind")));
        }
        let mut found = Vec::new();
        for link in links {
            found.push(self.get(link).await?);
        }
        Ok(found)
    }

    async fn request(
        &mut self,
        method: Method,
        link: &str,
        body: Option<&Value>,
        tag: Option<HeaderValue>,
    ) -> Result<Answer, Error> {
        if self.access.is_some() {
            match self.attempt(&method, link, body, tag.as_ref()).await {
                // A refused password is not tried twice, since BMCs lock accounts.
                Err(Error::Login) if matches!(self.access, Some(Access::Session { .. })) => {
                    self.access = None
                }
                outcome => return outcome,
            }
        }
        self.access = Some(self.log_in().await?);
        self.attempt(&method, link, body, tag.as_ref()).await
    }

    /// By a session where the BMC has them, and otherwise with each request.
    async fn log_in(&self) -> Result<Access, Error> {
        let root = match self.attempt(&Method::GET, ROOT, None, None).await {
            Err(Error::Login) => return Ok(Access::Basic),
            root => root?.body,
        };
        if !root.is_object() {
            return Err(not_redfish(ROOT));
        }
        let Some(sessions) = link(&root["Links"]["Sessions"]) else { return Ok(Access::Basic) };
        let account = json!({"UserName": self.login.username, "Password": self.login.password});
        let mut headers = match self.attempt(&Method::POST, sessions, Some(&account), None).await {
            // A BMC may be out of sessions, or have them turned off.
            Err(Error::Refused { .. }) => return Ok(Access::Basic),
            answer => answer?.headers,
        };
        let Some(mut token) = headers.remove(TOKEN) else { return Ok(Access::Basic) };
        token.set_sensitive(true);
        let location = headers.get(LOCATION).and_then(|value| value.to_str().ok()).map(str::to_owned);
        Ok(Access::Session { token, location })
    }

    async fn attempt(
        &self,
        method: &Method,
        link: &str,
        body: Option<&Value>,
        tag: Option<&HeaderValue>,
    ) -> Result<Answer, Error> {
        let url = self.url(link)?;
        let request = format!("{method} {}", url.path());
        let mut builder = self.client.request(method.clone(), url).header(ACCEPT, "application/json");
        if let Some(body) = body {
            builder = builder.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        if let Some(tag) = tag {
            builder = builder.header(IF_MATCH, tag);
        }
        let (builder, token) = self.authorised(builder);
        // An image's query is often a key to it, and so is a long part of its path.
        let image = body.and_then(|body| body["Image"].as_str()).unwrap_or_default();
        let (path, query) = image.split_once('?').unwrap_or((image, ""));
        let keys = path.split('/').skip(3).filter(|part| part.len() >= SHORTEST_KEY);
        let secrets: Vec<_> = [&*self.login.password, token, query].into_iter().chain(keys).collect();
        http::send(builder, request, &secrets).await
    }

    fn authorised(&self, builder: RequestBuilder) -> (RequestBuilder, &str) {
        match &self.access {
            None => (builder, ""),
            Some(Access::Basic) => (builder.basic_auth(&self.login.username, Some(&self.login.password)), ""),
            Some(Access::Session { token, .. }) => {
                (builder.header(TOKEN, token), token.to_str().unwrap_or_default())
            }
        }
    }

    fn url(&self, link: &str) -> Result<Url, Error> {
        let origin = &self.address.origin;
        let url = origin.join(link).ok().filter(|url| url.origin() == origin.origin());
        url.ok_or_else(|| Error::Unusable("links to another server, which is not followed".to_owned()))
    }
}

fn not_redfish(link: &str) -> Error {
    Error::Unusable(format!("answered GET {link} with something other than Redfish"))
}

pub(crate) fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str()
}

pub(crate) fn links(references: &Value) -> Vec<&str> {
    references.as_array().into_iter().flatten().filter_map(link).collect()
}
