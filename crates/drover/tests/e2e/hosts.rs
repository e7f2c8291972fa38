//! BareMetalHosts, against mock BMCs.

mod adoption;
mod client;
mod life;

use serde_json::{Value, json};

use crate::support::objects::bmc_secret;
use crate::support::{Cluster, Kubectl, MockBmc, Running, until};

/// A cluster with the host controller.
pub struct Hub {
    controller: Option<Running>,
    pub cluster: Cluster,
}

impl Hub {
    pub fn start() -> Self {
        let mut hub = Self { controller: None, cluster: Cluster::start() };
        hub.cluster.drover("install --crds-only").exited(0);
        hub.restart();
        hub
    }

    fn restart(&mut self) {
        self.controller = None;
        self.controller = Some(self.cluster.controller("--only hosts"));
    }

    pub fn kubectl(&self) -> &Kubectl {
        &self.cluster.kubectl
    }

    /// Creates a namespace, the Secret of its BMCs, and then these.
    pub fn site(&self, name: &str, objects: &[Value]) {
        self.kubectl().create(&[&[namespace(name), bmc_secret(name)], objects].concat());
    }

    /// Waits until a host, given as `-n NAMESPACE bmh/NAME`, has a status that passes a test.
    #[track_caller]
    pub fn until(&self, host: &str, test: impl Fn(&Value) -> bool) -> Value {
        until(|| self.kubectl().get(host)["status"].take(), test)
    }

    #[track_caller]
    pub fn until_state(&self, host: &str, state: &str) -> Value {
        self.until(host, |status| status["provisioning"]["state"] == state)
    }

    #[track_caller]
    pub fn until_error(&self, host: &str, kind: &str, part: &str) -> Value {
        self.until(host, |status| {
            status["errorType"] == kind
                && status["errorMessage"].as_str().is_some_and(|text| text.contains(part))
        })
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A spec with an image. Its URL is the mock's own, though nothing fetches it.
fn image(bmc: &MockBmc, name: &str) -> Value {
    json!({"image": {"url": format!("{}/{name}.iso", bmc.url()), "format": "live-iso"}})
}
