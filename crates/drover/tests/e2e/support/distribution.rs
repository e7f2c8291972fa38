//! Docker's registry on loopback, behind TLS by an authority of its own and a login. `lab/run` puts it on `PATH`.

use std::process::Command;

use drover_image::Digest;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Certificate, Client, RequestBuilder, Url};
use serde_json::{Value, json};

use super::{Running, Scratch, eventually};
use crate::mock_registry::{Image, MANIFEST_TYPE, Packed};

const USER: &str = "reader";
const PASSWORD: &str = "open-sesame";

/// That login, as `htpasswd -B -C 4` writes it.
const HTPASSWD: &str = "reader:$2y$04$HMh6EkRMfoQVGEvf0CUr0.RTRX5FxZxPEikYx6MR32S0OY3lbAbx6";

pub struct Distribution {
    /// With its port.
    pub host: String,
    /// In PEM.
    pub authority: String,
    _server: Running,
    _scratch: Scratch,
}

impl Distribution {
    pub fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "lab");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();

        let scratch = Scratch::new();
        scratch.write("tls.crt", certificate.pem());
        scratch.write("tls.key", key.serialize_pem());
        scratch.write("htpasswd", HTPASSWD);
        let settings = json!({
            "version": "0.1",
            "storage": {"inmemory": {}},
            "auth": {"htpasswd": {"realm": "lab", "path": "htpasswd"}},
            "http": {"addr": "127.0.0.1:0", "tls": {"certificate": "tls.crt", "key": "tls.key"}},
        });
        scratch.write("settings.yaml", settings.to_string());
        let mut command = Command::new("docker-registry");
        command.current_dir(scratch.path("")).args(["serve", "settings.yaml"]);
        let server = Running::start(&mut command, scratch.path("registry.log"));
        let host = eventually(|| {
            let output = server.output();
            let host = output.split_once("listening on ").and_then(|(_, rest)| rest.split_once(", tls"));
            host.map(|(host, _)| host.to_owned()).ok_or(output)
        });
        Self { host, authority: authority.pem(), _server: server, _scratch: scratch }
    }

    /// A `.dockerconfigjson` with its login.
    pub fn login(&self) -> Value {
        json!({"auths": {&self.host: {"username": USER, "password": PASSWORD}}})
    }

    /// Puts an image under `NAME:TAG`, and gives its whole reference by digest.
    pub fn push(&self, tagged: &str, image: &Image) -> String {
        let ((name, tag), Packed { manifest, blobs }) = (tagged.split_once(':').unwrap(), image.pack());
        let root = Certificate::from_pem(self.authority.as_bytes()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let send = |request: RequestBuilder| {
            let request = request.basic_auth(USER, Some(PASSWORD));
            runtime.block_on(async { request.send().await }).unwrap().error_for_status().unwrap()
        };
        let (repository, digest) = (format!("https://{}/v2/{name}", self.host), Digest::of(&manifest));
        for blob in blobs {
            let upload = send(client.post(format!("{repository}/blobs/uploads/")));
            let mut url: Url = upload.headers()[LOCATION].to_str().unwrap().parse().unwrap();
            url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
            send(client.put(url).body(blob));
        }
        send(
            client
                .put(format!("{repository}/manifests/{tag}"))
                .header(CONTENT_TYPE, MANIFEST_TYPE)
                .body(manifest),
        );
        format!("{}/{name}@{digest}", self.host)
    }
}
