//! Who may read a repository, and what is sent to its server.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;

use drover_repository::Access;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use crate::server::{Request, Served, Site, respond};
use crate::support::{World, assert_fails, config_map, login, manifest, names, secret, succeed, write};

const PASSWORD: &str = "it's $(a) secret";

#[test]
fn one_projects_credentials_do_not_open_the_cache_to_another() {
    let world = World::new();
    let commit = world.origin("fleet", &[("a.yaml", &manifest("a"))]).git("rev-parse HEAD");
    let served = Served::start(world.path(), Some(("me", PASSWORD)));
    let url = served.url("fleet");
    let secrets = [secret(&[("url", &url), ("username", "me"), ("password", PASSWORD), ("project", "ours")])];
    for revision in ["main", &commit, &commit[..8]] {
        let sources = [json!({"repoURL": url, "targetRevision": revision})];
        assert_eq!(names(&world.render_with(&sources, &Access::new("ours", &secrets, &[])).unwrap()), "a");
        assert_fails(world.render_with(&sources, &Access::new("theirs", &secrets, &[])), "asks for a login");
        assert_fails(world.render_with(&sources, &login(&url, "wrong")), "Authentication failed");
    }
    let search = Command::new("grep").args(["-rF", "secret"]).arg(world.cached("")).output().unwrap();
    assert_eq!(search.status.code(), Some(1), "{search:?}");
}

#[test]
fn a_login_in_the_url_is_used_and_never_shown() {
    let world = World::new();
    world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    let served = Served::start(world.path(), Some(("me", "p@ss")));
    let source = |login: &str| json!({"repoURL": served.url("fleet").replace("//", &format!("//{login}@"))});
    assert_eq!(world.names(source("me:p%40ss")), "a");
    for login in ["me:hunter2", "hunter2"] {
        let error = world.render(source(login)).unwrap_err();
        assert!(error.contains(&served.url("fleet")) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn credentials_do_not_follow_a_redirect_to_another_server() {
    let world = World::new();
    world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    let other = Served::start(world.path(), Some(("me", PASSWORD)));
    let elsewhere = other.url("");
    let moved = Served::with(move |mut stream| {
        let location = format!("Location: {elsewhere}{}\r\n", &Request::read(&mut stream)?.target[1..]);
        respond(stream, "302 Found", &location, b"")
    });
    let url = moved.url("fleet");
    assert_fails(world.render_with(&[json!({"repoURL": url})], &login(&url, PASSWORD)), "asks for a login");
    let access = Access::new("", &[secret(&[("url", &url), ("bearerToken", "token")])], &[]);
    assert_fails(world.render_with(&[json!({"repoURL": url})], &access), "302");
}

#[test]
fn a_bearer_token_is_sent_through_the_secrets_proxy() {
    let world = World::new();
    world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    let site = Site { directory: world.path().into(), authorization: Some("Bearer token".into()) };
    let (served, proxy) = (
        Served::with(move |stream| site.answer(stream)),
        Served::with(|mut stream| {
            Request::read(&mut stream).and_then(|_| respond(stream, "418 Proxy", "", b""))
        }),
    );
    let (url, proxy) = (served.url("fleet"), proxy.url(""));
    let render = |no_proxy| {
        let secret =
            secret(&[("url", &url), ("bearerToken", "token"), ("proxy", &proxy), ("noProxy", no_proxy)]);
        world.render_with(&[json!({"repoURL": url})], &Access::new("", &[secret], &[]))
    };
    assert_fails(render(""), "418");
    assert_eq!(names(&render("127.0.0.1").unwrap()), "a");
}

/// A server that wants a client's certificate, and what it takes to reach it.
pub struct Secured {
    pub served: Served,
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Secured {
    pub fn start(world: &World) -> Self {
        let mut settings = CertificateParams::default();
        settings.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        settings.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(settings, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
        let (config, site) =
            (Arc::new(config.unwrap()), Site { directory: world.path().into(), authorization: None });
        let served = Served::with(move |stream| {
            site.answer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream))
        });
        Self { served, authority: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() }
    }

    pub fn url(&self, name: &str) -> String {
        self.served.url(name).replace("http:", "https:")
    }

    pub fn access(&self, url: &str, is_trusted: bool, insecure: &str) -> Access {
        let fields = [
            ("url", url),
            ("tlsClientCertData", &self.certificate),
            ("tlsClientCertKey", &self.key),
            ("insecure", insecure),
        ];
        let trusted = is_trusted.then(|| config_map("argocd-tls-certs-cm", "127.0.0.1", &self.authority));
        Access::new("", &[secret(&fields)], trusted.as_slice())
    }
}

#[test]
fn https_needs_a_known_authority_and_sends_the_clients_certificate() {
    let world = World::new();
    world.origin("fleet", &[("a.yaml", &manifest("a"))]);
    let secured = Secured::start(&world);
    let url = secured.url("fleet");
    let render = |access| world.render_with(&[json!({"repoURL": url})], &access);
    assert_eq!(names(&render(secured.access(&url, true, "false")).unwrap()), "a");
    assert_eq!(names(&render(secured.access(&url, false, "true")).unwrap()), "a");
    assert_fails(render(secured.access(&url, false, "false")), "certificate");
    assert_fails(render(secured.access("https://127.0.0.1/another", true, "false")), "cannot read");
}

/// The environment can be changed only for another process, so this test runs itself again.
#[test]
fn the_users_own_configuration_reaches_a_server_but_changes_no_file_and_runs_no_hook() {
    let world = World::new();
    if let Ok(url) = std::env::var("FLEET") {
        assert_eq!(world.names(json!({"repoURL": url})), "a");
        assert_eq!(std::fs::read_to_string(world.cached("tree-0/files/a.yaml")).unwrap(), manifest("a"));
        return;
    }
    world.origin("fleet", &[("a.yaml", &manifest("a")), (".gitattributes", "*.yaml filter=shout")]);
    let (served, home) = (Served::start(world.path(), Some(("me", "own"))), world.path().join("home"));
    let (url, hooks) = (served.url(""), home.join("hooks"));
    let config = format!(
        "[core]\nautocrlf = true\nhooksPath = {}\n[filter \"shout\"]\nsmudge = tr a-z A-Z\n\
         [url \"{url}\"]\ninsteadOf = {url}short/\n[credential]\nhelper = store\n",
        hooks.display()
    );
    write(&home.join(".gitconfig"), &config);
    write(&home.join(".git-credentials"), &url.replace("//", "//me:own@"));
    write(&hooks.join("reference-transaction"), "#!/bin/sh\nexit 1\n");
    std::fs::set_permissions(hooks.join("reference-transaction"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.arg("the_users_own_configuration").env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    again
        .env("HOME", home)
        .env("GIT_DIR", world.path().join("absent"))
        .env("FLEET", served.url("short/fleet"));
    assert!(succeed(&mut again).contains("1 passed"));
}
