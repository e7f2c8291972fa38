//! The keys that a credentials Secret holds, or that STS gives for the role which it names.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aws_credential_types::Credentials;
use drover_machines::ProviderError;
use parking_lot::Mutex;

use super::client::{Client, unclear};
use super::query::{Api, Query};
use crate::{Context, Secret};

/// A session lasts an hour. Renewing it well before then also replaces one that was revoked.
const SESSION_USE: Duration = Duration::from_secs(15 * 60);

/// Each would run a program, call a metadata address, or sign as someone other than was meant.
const REFUSED_SETTINGS: [&str; 5] =
    ["credential_process", "credential_source", "source_profile", "sso_session", "sso_start_url"];

enum Source {
    Keys(Credentials),
    Role(Role),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Role {
    arn: String,
    session_name: String,
    token_file: String,
}

/// By region and role.
#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<(String, Role), (Instant, Credentials)>>);

impl Sessions {
    pub async fn keys(
        &self,
        context: &Context,
        secret: &Secret,
        region: &str,
    ) -> Result<Credentials, ProviderError> {
        let key = match source(secret)? {
            Source::Keys(keys) => return Ok(keys),
            Source::Role(role) => (region.to_owned(), role),
        };
        if let Some(keys) = self.fresh(&key, Instant::now()) {
            return Ok(keys);
        }
        let keys = assume(context, region, &key.1).await?;
        self.0.lock().insert(key, (Instant::now(), keys.clone()));
        Ok(keys)
    }

    fn fresh(&self, key: &(String, Role), now: Instant) -> Option<Credentials> {
        let mut sessions = self.0.lock();
        sessions.retain(|_, (began, _)| now.duration_since(*began) < SESSION_USE);
        sessions.get(key).map(|(_, keys)| keys.clone())
    }
}

pub fn are_in(secret: &Secret) -> bool {
    source(secret).is_ok()
}

async fn assume(context: &Context, region: &str, role: &Role) -> Result<Credentials, ProviderError> {
    let query = Query::new(Api::Sts, "AssumeRoleWithWebIdentity")
        .with("RoleArn", &role.arn)
        .with("RoleSessionName", &role.session_name)
        .with("WebIdentityToken", context.token(&role.token_file).await?);
    let answer = Client { context, region: region.to_owned(), keys: None }.call(&query).await?;
    let field = |name| answer.text(&format!("AssumeRoleWithWebIdentityResult/Credentials/{name}")).trim();
    let keys = keys(field("AccessKeyId"), field("SecretAccessKey"), Some(field("SessionToken")));
    keys.ok_or_else(|| unclear(&query, "the answer has no keys"))
}

/// The file comes first, as upstream has it.
fn source(secret: &Secret) -> Result<Source, ProviderError> {
    let profile = secret.optional("credentials").map(default_profile);
    let setting = |name: &str| match &profile {
        Some(profile) => profile.get(name).copied(),
        None => secret.optional(name),
    };
    if let Some(name) = REFUSED_SETTINGS.into_iter().find(|name| setting(name).is_some()) {
        return Err(secret.fault(&format!("sets {name}, which is not supported")));
    }
    if let Some(arn) = setting("role_arn") {
        let token_file = setting("web_identity_token_file")
            .ok_or_else(|| secret.fault("sets role_arn without web_identity_token_file"))?;
        let session_name = setting("role_session_name").unwrap_or("drover").into();
        return Ok(Source::Role(Role { arn: arn.into(), session_name, token_file: token_file.into() }));
    }
    let place = if profile.is_some() { " in the [default] profile of its credentials" } else { "" };
    let required = |name| setting(name).ok_or_else(|| secret.fault(&format!("has no {name}{place}")));
    let keys = keys(
        required("aws_access_key_id")?,
        required("aws_secret_access_key")?,
        setting("aws_session_token"),
    );
    keys.map(Source::Keys).ok_or_else(|| secret.fault("has a key with a space or a character beyond ASCII"))
}

/// `None` if they could not go in a header.
fn keys(id: &str, secret: &str, token: Option<&str>) -> Option<Credentials> {
    let is_plain = |text: &str| !text.is_empty() && text.bytes().all(|each| each.is_ascii_graphic());
    let are_plain = [id, secret].into_iter().chain(token).all(is_plain);
    are_plain.then(|| Credentials::new(id, secret, token.map(str::to_owned), None, "drover"))
}

fn default_profile(file: &str) -> BTreeMap<String, &str> {
    let (mut settings, mut is_default) = (BTreeMap::new(), false);
    for line in file.lines().map(without_comment) {
        if let Some(section) = line.strip_prefix('[') {
            is_default = matches!(section.trim_end_matches(']').trim(), "default" | "profile default");
        } else if let Some((name, value)) = line.split_once('=').filter(|_| is_default) {
            settings.insert(name.trim().to_lowercase(), value.trim().trim_matches('"'));
        }
    }
    settings.retain(|_, value| !value.is_empty());
    settings
}

fn without_comment(line: &str) -> &str {
    let begins_word = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    let comment = line.match_indices(['#', ';']).map(|(at, _)| at).find(begins_word);
    line[..comment.unwrap_or(line.len())].trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_renewed_long_before_its_hour_is_over() {
        let role = Role { arn: "arn".into(), session_name: "drover".into(), token_file: "token".into() };
        let (key, sessions, began) = (("us-east-1".to_owned(), role), Sessions::default(), Instant::now());
        sessions.0.lock().insert(key.clone(), (began, keys("id", "secret", Some("token")).unwrap()));
        let is_kept =
            |minutes: u64| sessions.fresh(&key, began + Duration::from_secs(minutes * 60)).is_some();
        assert_eq!([0, 14, 15].map(is_kept), [true, true, false]);
    }
}
