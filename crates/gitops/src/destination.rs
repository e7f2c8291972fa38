//! Finds the cluster that a destination names, through Argo CD's cluster Secrets.

use std::sync::Arc;

use drover_api::application::{Destination, LOCAL_SERVER};
use drover_kubernetes::spoke::Credential;
use k8s_openapi::api::core::v1::Secret;
use kube::{Config, ResourceExt};
use serde_json::{Value, json};

use crate::Error;

/// The label that says what one of Argo CD's Secrets is for.
pub const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

const LOCAL_NAME: &str = "in-cluster";

/// A cluster that Applications may write to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Known {
    pub server: String,
    pub name: String,
    /// The only project that may use it, or empty.
    pub project: String,
    /// The only namespaces that may be written to, or empty.
    namespaces: Vec<String>,
    takes_cluster_resources: bool,
    secret: String,
    config: String,
}

impl Known {
    fn of(secret: &Secret) -> Self {
        let field = |key: &str| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |value| &value.0);
            String::from_utf8_lossy(bytes).trim().to_owned()
        };
        Self {
            server: field("server").trim_end_matches('/').to_owned(),
            name: field("name"),
            project: field("project"),
            namespaces: field("namespaces")
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect(),
            takes_cluster_resources: field("clusterResources") == "true",
            secret: secret.name_any(),
            config: field("config"),
        }
    }

    /// A destination that is not known is an error. It never falls back on the local cluster.
    pub fn find(destination: &Destination, secrets: &[Arc<Secret>]) -> Result<Self, Error> {
        let is_cluster =
            |secret: &&Arc<Secret>| secret.labels().get(SECRET_TYPE).is_some_and(|kind| kind == "cluster");
        let mut known: Vec<_> = secrets.iter().filter(is_cluster).map(|secret| Self::of(secret)).collect();
        if !known.iter().any(Self::is_local) {
            known.push(Self {
                server: LOCAL_SERVER.into(),
                name: LOCAL_NAME.into(),
                ..Self::of(&Secret::default())
            });
        }
        let (what, wanted) = match (destination.server.trim_end_matches('/'), destination.name.as_str()) {
            ("", "") => return Err(Error::Spec("the destination has neither a server nor a name".into())),
            (server, "") => ("server", server),
            ("", name) => ("name", name),
            _ => return Err(Error::Spec("the destination has both a server and a name; give one".into())),
        };
        known.retain(|each| wanted == if what == "name" { &each.name } else { &each.server });
        if known.iter().any(|each| each.server != known[0].server) {
            return Err(Error::Spec(format!("more than one cluster has the name {wanted}")));
        }
        let unknown =
            || Error::Spec(format!("no Secret labelled {SECRET_TYPE}=cluster has the {what} {wanted}"));
        known.into_iter().next().ok_or_else(unknown)
    }

    pub fn is_local(&self) -> bool {
        self.server == LOCAL_SERVER
    }

    /// An empty namespace stands for the objects that have none.
    pub fn permits(&self, namespace: &str) -> bool {
        self.namespaces.is_empty()
            || if namespace.is_empty() {
                self.takes_cluster_resources
            } else {
                self.namespaces.iter().any(|each| each == namespace)
            }
    }

    /// How to reach it. The Secret can name no program and no file.
    pub fn client_config(&self, is_confined: bool) -> Result<Config, Error> {
        let refuse = |cause: &str| Error::Spec(format!("the cluster Secret {} {cause}", self.secret));
        let config = match self.config.as_str() {
            "" => json!({}),
            text => serde_json::from_str::<Value>(text)
                .ok()
                .filter(Value::is_object)
                .ok_or_else(|| refuse("has a `config` that is not a JSON object"))?,
        };
        if let Some(key) =
            ["execProviderConfig", "awsAuthConfig"].into_iter().find(|key| !config[key].is_null())
        {
            return Err(refuse(&format!(
                "has `{key}`, which would run a program; give it a token or a client certificate"
            )));
        }
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let (tls, proxy) = (&config["tlsClientConfig"], text(&config["proxyUrl"]));
        let cluster = json!({
            "server": self.server,
            "certificate-authority-data": text(&tls["caData"]),
            "insecure-skip-tls-verify": tls["insecure"] == true,
            "tls-server-name": text(&tls["serverName"]),
            "proxy-url": proxy,
        });
        let user = json!({
            "token": text(&config["bearerToken"]),
            "username": text(&config["username"]),
            "password": text(&config["password"]),
            "client-certificate-data": text(&tls["certData"]),
            "client-key-data": text(&tls["keyData"]),
        });
        Credential::from_parts(cluster, user)
            .and_then(|credential| credential.config(is_confined))
            .map_err(|refusal| refuse(&refusal.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    fn secret(name: &str, server: &str, config: &Value) -> Arc<Secret> {
        let [name, server, config] =
            [name, server, &config.to_string()].map(|text| BASE64_STANDARD.encode(text));
        let metadata = json!({"name": "a", "labels": {SECRET_TYPE: "cluster"}});
        Arc::new(
            serde_json::from_value(
                json!({"metadata": metadata, "data": {"name": name, "server": server, "config": config}}),
            )
            .unwrap(),
        )
    }

    fn find(server: &str, name: &str, secrets: &[Arc<Secret>]) -> Result<Known, String> {
        let destination = Destination { server: server.into(), name: name.into(), namespace: String::new() };
        Known::find(&destination, secrets).map_err(|error| error.to_string())
    }

    #[test]
    fn only_the_local_clusters_own_names_lead_to_it() {
        let secrets = [
            secret("east", "https://east.example/", &json!({})),
            secret("twin", "https://a.example", &json!({})),
            secret("twin", "https://b.example", &json!({})),
        ];
        assert!(
            [(LOCAL_SERVER, ""), ("", LOCAL_NAME)]
                .iter()
                .all(|(server, name)| find(server, name, &secrets).unwrap().is_local())
        );
        assert!(find("", "east", &secrets) == find("https://east.example", "", &secrets));
        for (server, name, cause) in [
            ("", "", "neither"),
            ("", "west", "no Secret"),
            ("https://west.example", "", "no Secret"),
            (LOCAL_SERVER, "east", "both"),
            ("", "twin", "more than one"),
        ] {
            assert!(find(server, name, &secrets).err().unwrap().contains(cause), "{server} {name}");
        }
    }

    #[test]
    fn a_secret_runs_no_program_and_a_confined_controller_stays_on_loopback() {
        let cases = [
            (
                "https://127.0.0.1:1",
                json!({"execProviderConfig": {"command": "true"}}),
                "would run a program",
            ),
            ("https://east.example", json!({}), "--live"),
            ("https://127.0.0.1:1", json!({"proxyUrl": "http://proxy.example"}), "--live"),
            ("https://127.0.0.1:1", json!("token"), "not a JSON object"),
        ];
        for (server, config, cause) in cases {
            let known = find("", "east", &[secret("east", server, &config)]).unwrap();
            assert!(known.client_config(true).unwrap_err().to_string().contains(cause), "{config}");
        }
    }
}
