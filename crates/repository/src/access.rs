//! Argo CD's repository settings, and which of them a URL gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_manifest::printable;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::Error;
use crate::address::{Address, Scheme};

const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
const KNOWN_HOSTS: &str = "argocd-ssh-known-hosts-cm";
const AUTHORITIES: &str = "argocd-tls-certs-cm";

const CREDENTIALS: [&str; 5] = ["username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData"];

/// Keys that ask for what is not supported, and what that is.
const REFUSED: [(&str, &str); 5] = [
    ("enableLfs", "Git LFS"),
    ("githubAppPrivateKey", "a GitHub App"),
    ("gcpServiceAccountKey", "a Google Cloud service account"),
    ("useAzureWorkloadIdentity", "an Azure workload identity"),
    ("azureServicePrincipalClientSecret", "an Azure service principal"),
];

/// What one project may use to reach repositories.
#[derive(Clone, Default)]
pub struct Access {
    project: String,
    /// The project's own come first.
    repositories: Vec<Entry>,
    templates: Vec<Entry>,
    known_hosts: String,
    /// Certificates, by host.
    authorities: BTreeMap<String, String>,
    /// Whether nothing beyond this machine may be dialled.
    is_confined: bool,
}

/// The login for one repository or server. What is not set is empty.
#[derive(Clone, Default)]
pub struct Login {
    /// For HTTP.
    pub username: String,
    /// For HTTP.
    pub password: String,
    /// A private key.
    pub ssh_key: String,
    /// The hosts' public keys, as ssh lists them.
    pub known_hosts: String,
    /// Whether the server's certificate or key goes unchecked.
    pub is_insecure: bool,
}

#[derive(Clone)]
struct Entry(Arc<Secret>);

/// A repository, and all that is used to reach it. What is not set is empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub address: Address,
    pub username: String,
    pub password: String,
    pub bearer_token: String,
    pub forces_basic: bool,
    pub ssh_key: String,
    pub client_certificate: String,
    pub client_key: String,
    pub is_insecure: bool,
    pub is_plain_http: bool,
    pub proxy: String,
    pub no_proxy: String,
    pub known_hosts: String,
    pub authority: String,
    pub is_confined: bool,
}

impl Access {
    /// Takes the Secrets whose `argocd.argoproj.io/secret-type` is `repository` or `repo-creds`, less those of other
    /// projects, and the ConfigMaps of known hosts and certificates. The rest are ignored.
    pub fn new(project: &str, secrets: &[Arc<Secret>], config_maps: &[Arc<ConfigMap>]) -> Self {
        let of_type = |wanted: &str| {
            let has_type = |secret: &&Arc<Secret>| {
                let label = secret.metadata.labels.as_ref().and_then(|labels| labels.get(TYPE_LABEL));
                label.is_some_and(|label| label == wanted)
            };
            let mut entries: Vec<_> = secrets.iter().filter(has_type).cloned().map(Entry).collect();
            entries.retain(|entry| ["", project].contains(&&*entry.text("project")));
            entries.sort_by_cached_key(|entry| (entry.text("project").is_empty(), entry.name()));
            entries
        };
        let data = |name| {
            let found = config_maps.iter().find(|each| each.metadata.name.as_deref() == Some(name));
            found.and_then(|found| found.data.clone()).unwrap_or_default()
        };
        Self {
            project: project.to_owned(),
            repositories: of_type("repository"),
            templates: of_type("repo-creds"),
            known_hosts: data(KNOWN_HOSTS).remove("ssh_known_hosts").unwrap_or_default(),
            authorities: data(AUTHORITIES),
            is_confined: false,
        }
    }

    /// For the git repository at `url` alone. With `is_confined`, neither it nor a submodule may be beyond loopback.
    pub fn to_one(url: &str, login: &Login, authorities: &str, is_confined: bool) -> Result<Self, Error> {
        let fields = [
            ("url", url),
            ("username", &login.username),
            ("password", &login.password),
            ("sshPrivateKey", &login.ssh_key),
            ("insecure", if login.is_insecure { "true" } else { "" }),
        ];
        let data = fields.map(|(key, text)| (key.to_owned(), ByteString(text.into())));
        let mut secret = Secret { data: Some(data.into()), ..Secret::default() };
        secret.metadata.name = Some("of this source".to_owned());
        Ok(Self {
            repositories: vec![Entry(Arc::new(secret))],
            known_hosts: login.known_hosts.clone(),
            authorities: [(Address::of_git(url)?.host().to_owned(), authorities.to_owned())].into(),
            is_confined,
            ..Self::default()
        })
    }

    pub(crate) fn project(&self) -> &str {
        &self.project
    }

    /// The URL of the repository whose Secret has this `name`.
    pub(crate) fn url_named(&self, name: &str) -> Option<String> {
        self.repositories.iter().find(|entry| entry.text("name") == name).map(|entry| entry.text("url"))
    }

    pub(crate) fn remote(&self, address: Address) -> Result<Remote, Error> {
        if self.is_confined && !address.is_loopback() {
            return Err(Error::NotLoopback { host: printable(address.host()) });
        }
        let path = address.normal_path();
        let is_same = |other: String| other.trim_end_matches('/') == path.trim_end_matches('/');
        let own = self.repositories.iter().find(|entry| entry.path_at(&address).is_some_and(is_same));
        let prefixes = self.templates.iter().filter_map(|entry| Some((entry.path_at(&address)?, entry)));
        let template = prefixes
            .filter(|(prefix, _)| path.starts_with(prefix))
            .min_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()))
            .filter(|_| own.is_none_or(|own| CREDENTIALS.iter().all(|key| own.text(key).is_empty())));
        let entries: Vec<_> = own.into_iter().chain(template.map(|(_, entry)| entry)).collect();
        entries.iter().try_for_each(|entry| entry.check(&address))?;

        let text = |key| {
            entries.iter().map(|entry| entry.text(key)).find(|text| !text.is_empty()).unwrap_or_default()
        };
        let is_set = |key| ["1", "t", "true"].contains(&&*text(key).to_lowercase());
        let (username, password) = match (text("username"), text("password")) {
            (_, password) if password.is_empty() || !address.password.is_empty() => {
                (address.user.clone(), address.password.clone())
            }
            // Servers that take a token for a password still want some name.
            (username, password) if username.is_empty() => ("x-access-token".to_owned(), password),
            login => login,
        };
        Ok(Remote {
            username,
            password,
            bearer_token: text("bearerToken"),
            forces_basic: is_set("forceHttpBasicAuth"),
            ssh_key: text("sshPrivateKey"),
            client_certificate: text("tlsClientCertData"),
            client_key: text("tlsClientCertKey"),
            is_insecure: is_set("insecure") || is_set("insecureIgnoreHostKey"),
            is_plain_http: is_set("insecureOCIForceHttp"),
            proxy: text("proxy"),
            no_proxy: text("noProxy"),
            known_hosts: self.known_hosts.clone(),
            authority: self.authorities.get(address.host()).cloned().unwrap_or_default(),
            is_confined: self.is_confined,
            address,
        })
    }
}

impl Entry {
    fn name(&self) -> String {
        self.0.metadata.name.clone().unwrap_or_default()
    }

    /// Without the line break that `echo | base64` leaves.
    fn text(&self, key: &str) -> String {
        let bytes = self.0.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0);
        String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned()
    }

    /// Its path, if it is for the same server. A prefix of a host's name is another host.
    fn path_at(&self, address: &Address) -> Option<String> {
        let own = Address::parse(&self.text("url")).ok()?;
        (own.scheme == address.scheme && own.authority == address.authority).then(|| own.normal_path())
    }

    fn check(&self, address: &Address) -> Result<(), Error> {
        let refuse = |cause| Err(Error::Secret { name: printable(&self.name()), cause });
        let is_asked = |key| !["", "0", "f", "false"].contains(&&*self.text(key).to_lowercase());
        if let Some((key, what)) = REFUSED.iter().find(|(key, _)| is_asked(key)) {
            return refuse(format!("`{key}` asks for {what}, which is not supported"));
        }
        if address.scheme == Scheme::Ssh && is_asked("proxy") {
            return refuse("`proxy` is not supported for ssh".into());
        }
        let mut lines = ["username", "password", "bearerToken", "proxy", "noProxy"].into_iter();
        match lines.find(|key| self.text(key).contains(char::is_control)) {
            Some(key) => refuse(format!("`{key}` has a control character")),
            None => Ok(()),
        }
    }
}

impl Remote {
    pub fn has_credentials(&self) -> bool {
        [&self.password, &self.bearer_token, &self.ssh_key, &self.client_key]
            .iter()
            .any(|each| !each.is_empty())
    }

    /// The login, as basic authentication has it.
    pub fn basic(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))
    }

    /// The variables that send a program through the Secret's proxy.
    pub fn proxy_variables(&self) -> Vec<(&'static str, &str)> {
        let proxies =
            ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &*self.proxy));
        let exceptions = ["no_proxy", "NO_PROXY"].map(|name| (name, &*self.no_proxy));
        proxies.into_iter().chain(exceptions).filter(|_| !self.proxy.is_empty()).collect()
    }

    /// A program's words without any credential, since a server may repeat what it was sent.
    pub fn censored(&self, text: &str) -> String {
        let proxy_login = self.proxy.rsplit_once('@').map_or("", |(login, _)| login);
        // A name with no password is often a token.
        let is_token = self.password.is_empty() && self.address.scheme != Scheme::Ssh;
        let login = if is_token { &self.username } else { &self.password };
        let basic = if login.is_empty() { String::new() } else { self.basic() };
        let secrets = [&basic, login, &self.bearer_token, proxy_login];
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(kind: &str, fields: &[(&str, &str)]) -> Arc<Secret> {
        let data = fields.iter().map(|(key, value)| (key.to_string(), ByteString(value.as_bytes().into())));
        let mut secret = Secret { data: Some(data.collect()), ..Secret::default() };
        secret.metadata.name = Some("login".into());
        secret.metadata.labels = Some([(TYPE_LABEL.into(), kind.into())].into());
        Arc::new(secret)
    }

    #[test]
    fn a_url_gets_its_projects_secret_then_a_shared_one_then_the_longest_prefix() {
        let secrets = [
            secret("repository", &[("url", "https://h/org/a"), ("password", "shared\n")]),
            secret("repository", &[("url", "https://H/org/A.git"), ("password", "own"), ("project", "p")]),
            secret("repository", &[("url", "https://h/org/b"), ("insecure", "true")]),
            secret("repo-creds", &[("url", "https://h"), ("password", "host")]),
            secret("repo-creds", &[("url", "https://h/org"), ("password", "org")]),
            secret("repo-creds", &[("url", "git@h:org"), ("password", "ssh")]),
            secret("cluster", &[("url", "https://other/a"), ("password", "cluster")]),
        ];
        for (project, url, password) in [
            ("p", "https://h/org/a/", "own"),
            ("q", "https://h/org/a.git", "shared"),
            ("q", "https://h/org/b", "org"),
            ("q", "https://h/else/c", "host"),
            ("q", "ssh://git@h/org/c", "ssh"),
            ("q", "https://me:url@h/org/a", "url"),
            ("q", "http://h/org/a", ""),
            ("q", "https://h.example/org/a", ""),
            ("q", "https://h:8443/org/a", ""),
            ("q", "https://other/a", ""),
        ] {
            let remote = Access::new(project, &secrets, &[]).remote(Address::of_git(url).unwrap()).unwrap();
            assert_eq!(remote.password, password, "{project} {url}");
        }
    }

    #[test]
    fn one_repositorys_login_goes_to_no_other_and_confinement_covers_them_all() {
        let login = Login { password: "own".into(), ..Login::default() };
        let access = Access::to_one("http://127.0.0.1:1/a", &login, "", true).unwrap();
        let password = |url| access.remote(Address::of_git(url).unwrap()).map(|remote| remote.password);
        assert_eq!(password("http://127.0.0.1:1/a").unwrap(), "own");
        assert_eq!(password("http://localhost:1/b").unwrap(), "");
        assert!(matches!(password("git@h.example:a"), Err(Error::NotLoopback { .. })));
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        for (key, what) in REFUSED {
            let access =
                Access::new("", &[secret("repository", &[("url", "https://h/a"), (key, "true")])], &[]);
            let error = access.remote(Address::of_git("https://h/a").unwrap()).err().unwrap().to_string();
            assert!(error.contains("Secret login") && error.contains(key) && error.contains(what), "{error}");
        }
    }
}
