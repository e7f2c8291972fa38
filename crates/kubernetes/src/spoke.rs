//! How the hub reaches another cluster. No agent runs there.
//!
//! A kubeconfig in a Secret is data that anyone with the namespace could have written, so it may run no
//! program and read no file of the hub's.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use crate::{Cluster, chain, is_loopback};

/// The Secret, in a ManagedCluster's namespace, that holds the hub's own credential for it.
pub const SECRET: &str = "drover-hub-kubeconfig";

/// A label that each such Secret has, so that they can be watched alone.
pub const LABEL: &str = "drover.dev/hub-credential";

/// Where a Secret keeps a kubeconfig.
pub const KEY: &str = "kubeconfig";

/// Long enough for a distant site, and short enough that its silence is soon known.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// No Secret holds more.
pub const LARGEST_KUBECONFIG: usize = 1 << 20;

/// Why a kubeconfig is not used. It completes "the kubeconfig ...", and never quotes a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The Secret has none.
    #[error("is missing: the Secret has no key `{KEY}`")]
    Missing,
    /// The parser's own message is left out, since it quotes the text.
    #[error("is not a kubeconfig in YAML or JSON, of at most 1 MiB")]
    Unreadable,
    /// It lacks this.
    #[error("has no {0}")]
    Incomplete(&'static str),
    /// It has this key.
    #[error("has `{0}`, which would run a program; give it a token or a client certificate")]
    RunsProgram(&'static str),
    /// It has this key.
    #[error(
        "has `{0}`, which names a local file; write a token inline, or embed certificates with `kubectl config view --minify --flatten`"
    )]
    NamesFile(&'static str),
    /// It leads to this host, and the controller is confined.
    #[error("leads to {0}, which is not on this machine, and `up` dials no other cluster without --live")]
    Confined(String),
    /// No client can be made from it.
    #[error("cannot be used: {0}")]
    Unusable(String),
}

/// One cluster and one user, known to run no program and to name no file.
#[derive(Clone)]
pub struct Credential {
    cluster: kube::config::Cluster,
    user: AuthInfo,
}

impl Credential {
    /// The kubeconfig in a Secret.
    pub fn of(secret: &Secret) -> Result<Self, Refusal> {
        Self::parse(&secret.data.as_ref().and_then(|data| data.get(KEY)).ok_or(Refusal::Missing)?.0)
    }

    /// The current context of a kubeconfig, or its only one. The rest is dropped.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= LARGEST_KUBECONFIG);
        let file = text.and_then(|text| Kubeconfig::from_yaml(text).ok()).ok_or(Refusal::Unreadable)?;
        let context = match (file.current_context.filter(|name| !name.is_empty()), &file.contexts[..]) {
            (None, [only]) => Some(only),
            (name, all) => all.iter().find(|each| Some(&each.name) == name.as_ref()),
        };
        let context = context.and_then(|named| named.context.as_ref());
        let context = context.ok_or(Refusal::Incomplete("current context"))?;
        let cluster = file.clusters.into_iter().find(|each| each.name == context.cluster);
        let user = file.auth_infos.into_iter().find(|each| Some(&each.name) == context.user.as_ref());
        Self::checked(
            cluster.and_then(|named| named.cluster).ok_or(Refusal::Incomplete("cluster for its context"))?,
            user.and_then(|named| named.auth_info).ok_or(Refusal::Incomplete("user for its context"))?,
        )
    }

    /// From the `cluster` and `user` entries of a kubeconfig.
    pub fn from_parts(cluster: Value, user: Value) -> Result<Self, Refusal> {
        let parts = serde_json::from_value(cluster).ok().zip(serde_json::from_value(user).ok());
        let (cluster, user) = parts.ok_or(Refusal::Unreadable)?;
        Self::checked(cluster, user)
    }

    fn checked(cluster: kube::config::Cluster, user: AuthInfo) -> Result<Self, Refusal> {
        let programs = [("exec", user.exec.is_some()), ("auth-provider", user.auth_provider.is_some())];
        if let Some((key, _)) = programs.into_iter().find(|(_, is_set)| *is_set) {
            return Err(Refusal::RunsProgram(key));
        }
        let files = [
            ("certificate-authority", &cluster.certificate_authority),
            ("client-certificate", &user.client_certificate),
            ("client-key", &user.client_key),
            ("tokenFile", &user.token_file),
        ];
        if let Some((key, _)) = files.into_iter().find(|(_, path)| path.is_some()) {
            return Err(Refusal::NamesFile(key));
        }
        let server = cluster.server.as_deref().and_then(|server| server.parse::<http::Uri>().ok());
        // The address is shown in status, so it may hold no password.
        let is_plain = |url: &http::Uri| {
            matches!(url.scheme_str(), Some("https" | "http"))
                && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        };
        if !server.is_some_and(|url| is_plain(&url)) {
            return Err(Refusal::Incomplete("server of the form https://HOST:PORT"));
        }
        Ok(Self { cluster, user })
    }

    /// The address of the API server.
    pub fn server(&self) -> &str {
        self.cluster.server.as_deref().unwrap_or_default()
    }

    /// The authorities that vouch for the server, in base64, or empty.
    pub fn authorities(&self) -> &str {
        self.cluster.certificate_authority_data.as_deref().unwrap_or_default()
    }

    /// Whether it checks that the server is the one meant.
    pub fn verifies_server(&self) -> bool {
        self.cluster.insecure_skip_tls_verify != Some(true) && self.server().starts_with("https:")
    }

    /// The same, trusting only these authorities, which are in base64.
    #[must_use]
    pub fn with_authorities(&self, authorities: &str) -> Self {
        let mut pinned = self.clone();
        pinned.cluster.certificate_authority_data = Some(authorities.to_owned());
        pinned.cluster.insecure_skip_tls_verify = None;
        pinned
    }

    /// The same way to the same cluster, as the bearer of a token.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            cluster: self.cluster.clone(),
            user: AuthInfo { token: Some(token.into()), ..AuthInfo::default() },
        }
    }

    /// As a kubeconfig, which is secret.
    pub fn to_kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "cluster",
            "contexts": [{"name": "cluster", "context": {"cluster": "cluster", "user": "user"}}],
            "clusters": [{"name": "cluster", "cluster": self.cluster}],
            "users": [{"name": "user", "user": self.user}],
        })
    }

    /// A client's settings. If `is_confined`, the server and any proxy must be on loopback.
    pub fn config(&self, is_confined: bool) -> Result<Config, Refusal> {
        let file: Kubeconfig =
            serde_json::from_value(self.to_kubeconfig()).map_err(|_| Refusal::Unreadable)?;
        let mut config = Config::try_from(file).map_err(|error| Refusal::Unusable(chain(&error)))?;
        // Like kubectl, never ask the environment's proxy for this machine.
        if is_loopback(&config.cluster_url) && self.cluster.proxy_url.as_deref().is_none_or(str::is_empty) {
            config.proxy_url = None;
        }
        let distant =
            std::iter::once(&config.cluster_url).chain(&config.proxy_url).find(|url| !is_loopback(url));
        match distant.filter(|_| is_confined) {
            Some(url) => Err(Refusal::Confined(url.host().unwrap_or_default().to_owned())),
            None => Ok(config),
        }
    }

    /// Prepares a client. Nothing is dialled yet. Put each request that is no watch through [`promptly`].
    pub fn connect(&self, is_confined: bool) -> Result<Cluster, Refusal> {
        Cluster::new(self.config(is_confined)?).map_err(|error| Refusal::Unusable(error.cause()))
    }
}

/// A request that fails after [`ANSWER_TIMEOUT`]. A client's own read timeout would also end quiet watches.
pub async fn promptly<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let silence = || kube::Error::Service(format!("no answer in {} s", ANSWER_TIMEOUT.as_secs()).into());
    tokio::time::timeout(ANSWER_TIMEOUT, request).await.unwrap_or_else(|_| Err(silence()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: &str = "server: 'https://127.0.0.1:1'";

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "contexts: [{{name: a, context: {{cluster: b, user: c}}}}]\n\
             clusters: [{{name: b, cluster: {{{cluster}}}}}]\n\
             users: [{{name: unused, user: {{exec: {{command: x}}}}}}, {{name: c, user: {{{user}}}}}]"
        )
    }

    #[test]
    fn a_kubeconfig_runs_no_program_names_no_file_and_stays_on_loopback_if_confined() {
        let here = |more: &str| format!("{HERE}, {more}");
        let no_server = Refusal::Incomplete("server of the form https://HOST:PORT");
        let cases = [
            (kubeconfig(HERE, "exec: {command: x}"), Refusal::RunsProgram("exec")),
            (kubeconfig(HERE, "auth-provider: {name: gcp}"), Refusal::RunsProgram("auth-provider")),
            (kubeconfig(HERE, "tokenFile: a"), Refusal::NamesFile("tokenFile")),
            (kubeconfig(HERE, "client-key: a"), Refusal::NamesFile("client-key")),
            (kubeconfig(HERE, "client-certificate: a"), Refusal::NamesFile("client-certificate")),
            (kubeconfig(&here("certificate-authority: a"), ""), Refusal::NamesFile("certificate-authority")),
            (kubeconfig("server: 'https://a.example'", ""), Refusal::Confined("a.example".into())),
            (kubeconfig(&here("proxy-url: 'http://b.example'"), ""), Refusal::Confined("b.example".into())),
            (kubeconfig("server: 'https://a:b@127.0.0.1'", ""), no_server.clone()),
            (kubeconfig("", ""), no_server),
            (kubeconfig(HERE, "") + "\ncurrent-context: other", Refusal::Incomplete("current context")),
            ("token: [hunter2".into(), Refusal::Unreadable),
        ];
        for (text, refusal) in cases {
            let config = Credential::parse(text.as_bytes()).and_then(|credential| credential.config(true));
            assert_eq!(config.err(), Some(refusal), "{text}");
        }
    }

    #[test]
    fn a_credential_with_a_new_token_keeps_nothing_of_the_old_users() {
        let admin = Credential::parse(kubeconfig(HERE, "username: old").as_bytes()).unwrap();
        let text = admin.with_token("new").to_kubeconfig().to_string();
        assert!(text.contains("new") && !text.contains("old") && !text.contains("exec"), "{text}");
        assert_eq!(Credential::parse(text.as_bytes()).unwrap().config(true).unwrap().proxy_url, None);
    }
}
