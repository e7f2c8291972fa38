//! A hub that installs, and the repository that it follows.

use std::net::{SocketAddr, TcpListener};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::image::HostImage;
use crate::clusters::{application, namespace, secret};
use crate::install::log_in;
use crate::support::objects::{bmc_secret, config_map, file_config};
use crate::support::{Cluster, Kubectl, Repository, Running, drover, until};

/// What the extra manifests' MachineConfigs write, by role.
pub const ROLE_FILE: &str = "etc/role";

pub struct Hub {
    controller: Mutex<Option<Running>>,
    _gitops: Running,
    pub cluster: Cluster,
    pub socket: SocketAddr,
    pub image: HostImage,
    repository: Mutex<(Repository, Vec<String>)>,
}

impl Hub {
    pub fn start() -> Self {
        let (cluster, image, repository) = (Cluster::start(), HostImage::publish(), Repository::new(None));
        let socket = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        cluster.drover("install --crds-only --without nodes,machines,operators,status").exited(0);
        // Its role would hide any right that the installer lacks, so it runs apart.
        let mut gitops = drover(&cluster.path(""), "controller --only gitops --poll 1 --work-dir clones");
        let mut gitops = Running::start(&mut gitops, cluster.path("gitops.log"));
        let without = "--without gitops,nodes,machines,operators,status,webhook";
        cluster
            .drover(&format!(
                "install --image registry.example/drover:1 {without} -- --install-server {socket}"
            ))
            .exited(0);
        log_in(&cluster.kubectl, &cluster.path(""), "hub.kubeconfig", "-n drover-system drover-controller");

        repository.write(".drover.yaml", "extraManifests: extra\n");
        for role in ["master", "worker"] {
            let mut config = file_config(&format!("50-{role}"), &format!("/{ROLE_FILE}"), role);
            config["metadata"]["labels"]["machineconfiguration.openshift.io/role"] = role.into();
            repository.save(&format!("extra/{role}.yaml"), &[config]);
        }
        let image_set = |name: &str, image: &str| {
            let metadata =
                json!({"name": name, "annotations": {"drover.dev/own-network-for": "OVNKubernetes"}});
            json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterImageSet", "metadata": metadata, "spec": {"releaseImage": image}})
        };
        let payload = "registry.example/openshift-release-dev/ocp-release:4.17.0-x86_64";
        repository.save(
            "sites/images.yaml",
            &[image_set("host", &image.reference), image_set("openshift", payload)],
        );
        let mut setting = config_map("setting");
        setting["metadata"]["namespace"] = "default".into();
        setting["metadata"]["annotations"] = json!({"ran.openshift.io/ztp-deploy-wave": "1"});
        let spec = json!({"bindingRules": {"fleet": "edge"}, "sourceFiles": [{"fileName": "Setting.yaml", "policyName": "config"}]});
        let metadata = json!({"name": "edge", "namespace": "ztp-edge"});
        repository.save("policies/edge.yaml", &[json!({"apiVersion": "ran.openshift.io/v1", "kind": "PolicyGenTemplate", "metadata": metadata, "spec": spec})]);
        repository.save("policies/source-crs/Setting.yaml", &[setting]);
        repository.save("policies/namespace.yaml", &[namespace("ztp-edge")]);
        repository
            .write("policies/kustomization.yaml", "resources: [namespace.yaml]\ngenerators: [edge.yaml]\n");

        let applications = ["sites", "policies"].map(|name| application(name, &repository, name));
        gitops.until_it_says("running");
        let hub = Self {
            _gitops: gitops,
            controller: Mutex::default(),
            cluster,
            socket,
            image,
            repository: Mutex::new((repository, Vec::new())),
        };
        hub.commit(|_, _| {});
        hub.restart();
        hub.kubectl().create(&applications);
        hub
    }

    pub fn kubectl(&self) -> &Kubectl {
        &self.cluster.kubectl
    }

    /// With SIGKILL. It has only the rights that `install` has given it.
    pub fn restart(&self) {
        let mut controller = self.controller.lock();
        let said = controller.take().map(|old| old.output()).unwrap_or_default();
        assert!(!said.contains("forbidden"), "{said}");
        let flags = "--kubeconfig hub.kubeconfig --only hosts,clusters,policies";
        *controller = Some(self.cluster.controller(&format!("{flags} --install-server {}", self.socket)));
    }

    /// Commits a new site and gives it its Secrets, which git does not have.
    pub fn add(&self, name: &str, site: &Value) {
        let mut pull = secret(name, "pull", json!({".dockerconfigjson": r#"{"auths": {}}"#}));
        pull["type"] = "kubernetes.io/dockerconfigjson".into();
        self.kubectl().create(&[namespace(name), bmc_secret(name), pull]);
        self.change(name, site);
        until(|| self.has(&format!("-n {name} agentclusterinstall/{name}")), |has| *has);
    }

    pub fn change(&self, name: &str, site: &Value) {
        self.commit(|repository, files| {
            let file = format!("{name}.yaml");
            repository.save(&format!("sites/{file}"), std::slice::from_ref(site));
            files.retain(|listed| *listed != file);
            files.push(file);
        });
    }

    pub fn remove(&self, name: &str) {
        self.commit(|repository, files| {
            repository.remove(&format!("sites/{name}.yaml"));
            files.retain(|listed| *listed != format!("{name}.yaml"));
        });
    }

    pub fn has(&self, what: &str) -> bool {
        !self.kubectl().run(&format!("get {what} --ignore-not-found -o name")).is_empty()
    }

    /// Waits until a site's AgentClusterInstall says this of where it stands.
    #[track_caller]
    pub fn until_it_says(&self, site: &str, text: &str) -> String {
        self.kubectl().until_condition(
            &format!("-n {site} agentclusterinstall/{site}"),
            "Completed",
            "False",
            text,
        )
    }

    fn commit(&self, change: impl FnOnce(&Repository, &mut Vec<String>)) {
        let (repository, files) = &mut *self.repository.lock();
        change(repository, files);
        repository
            .save("sites/kustomization.yaml", &[json!({"resources": ["images.yaml"], "generators": files})]);
        repository.commit();
    }
}
