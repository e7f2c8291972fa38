//! Signs and sends requests to one region, and reads their answers.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use drover_machines::ProviderError;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Url};

use super::account::domain;
use super::query::{Api, Query};
use super::refusal::{Failure, Refusal};
use super::xml::Element;
use crate::Context;
use crate::http::{Answer, MOST_PAGES, quoted};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

pub struct Client<'a> {
    pub context: &'a Context,
    pub region: String,
    /// None for the request that fetches them.
    pub keys: Option<Credentials>,
}

impl Client<'_> {
    pub async fn call(&self, query: &Query) -> Result<Element, Failure> {
        let request = self.request(query).ok_or_else(|| unclear(query, "the request cannot be signed"))?;
        let answer = self.context.http.send(request, query.action).await?;
        let document = Element::parse(&answer.body);
        if !answer.is_success() {
            return Err(Failure::Refused(self.refusal(query, &answer, &document.unwrap_or_default())));
        }
        let document = document.filter(|root| root.name.strip_suffix("Response") == Some(query.action));
        Ok(document.ok_or_else(|| unclear(query, "the answer is not this API's XML"))?)
    }

    /// Carries out a request that has nothing to do if it gets one of these codes.
    pub async fn call_unless(&self, query: &Query, codes: &[&str]) -> Result<(), ProviderError> {
        match self.call(query).await {
            Err(failure) if !failure.is(codes) => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// The items of a list, from every page. A page may be empty and yet not the last.
    pub async fn list(&self, query: &Query, name: &str) -> Result<Vec<Element>, Failure> {
        let (within, next, parameter) = match query.api {
            Api::Ec2 => (String::new(), "nextToken", "NextToken"),
            _ => (format!("{}Result/", query.action), "NextMarker", "Marker"),
        };
        let (mut items, mut token) = (Vec::new(), String::new());
        for _ in 0..MOST_PAGES {
            let page = self.call(&query.clone().with_text(parameter, &token)).await?;
            token = page.text(&format!("{within}{next}")).to_owned();
            let listed = page.into_items(&format!("{within}{name}"));
            items.extend(listed.ok_or_else(|| unclear(query, &format!("the answer has no {name}")))?);
            if token.is_empty() {
                return Ok(items);
            }
        }
        Err(unclear(query, &format!("the listing has over {MOST_PAGES} pages")).into())
    }

    fn request(&self, query: &Query) -> Option<Request> {
        let usual = || format!("https://{}.{}.{}", query.api.name(), self.region, domain(&self.region));
        let url =
            self.context.endpoint(query.api.service()).cloned().or_else(|| Url::parse(&usual()).ok())?;
        let (mut request, body) = (Request::new(Method::POST, url.clone()), query.body());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(FORM));
        if let Some(keys) = &self.keys {
            let identity = keys.clone().into();
            let parameters = SigningParams::builder()
                .identity(&identity)
                .region(&self.region)
                .name(query.api.name())
                .time(SystemTime::now())
                .settings(SigningSettings::default());
            let (headers, payload) = ([("content-type", FORM)], SignableBody::Bytes(body.as_bytes()));
            let signable = SignableRequest::new("POST", url.as_str(), headers.into_iter(), payload).ok()?;
            let (signed, _) = sign(signable, &parameters.build().ok()?.into()).ok()?.into_parts();
            for header in signed.into_parts().0 {
                let mut value = HeaderValue::from_str(header.value()).ok()?;
                value.set_sensitive(true);
                request.headers_mut().insert(header.name(), value);
            }
        }
        *request.body_mut() = Some(body.into());
        Some(request)
    }

    /// A complaint may repeat the request: one about the signature has the session's token in it.
    fn refusal(&self, query: &Query, answer: &Answer, document: &Element) -> Refusal {
        let error = document.at("Errors/Error").or(document.at("Error")).unwrap_or(document);
        let keys = self.keys.as_ref();
        let secrets = [
            keys.map(Credentials::access_key_id),
            keys.and_then(Credentials::session_token),
            query.parameter("WebIdentityToken"),
            query.parameter("UserData"),
        ];
        let secrets = secrets.into_iter().flatten().filter(|secret| !secret.is_empty());
        let message =
            secrets.fold(error.text("Message").to_owned(), |text, secret| text.replace(secret, "***"));
        Refusal {
            action: query.action,
            status: answer.status,
            code: quoted(error.text("Code")),
            message: quoted(&message),
            retry_after: answer.retry_after(),
        }
    }
}

pub fn unclear(query: &Query, complaint: &str) -> ProviderError {
    ProviderError::Unavailable(format!("{}: {complaint}", query.action))
}
