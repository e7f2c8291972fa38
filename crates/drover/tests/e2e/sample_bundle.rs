//! A small registry+v1 bundle, and catalogs of such bundles.

use serde_json::{Value, json};

use crate::mock_registry::Image;

/// An operator with one Deployment, `PACKAGE-operator`, and one CRD, `PACKAGE.example.com`.
#[derive(Clone)]
pub struct Bundle {
    pub package: String,
    pub csv: Value,
    pub crd: Value,
    pub others: Vec<Value>,
}

impl Bundle {
    /// `package` is a plural such as `widgets`, whose kind is then `Widget`.
    pub fn new(package: &str, version: &str) -> Self {
        let (operator, plural) = (format!("{package}-operator"), format!("{package}.example.com"));
        let kind = package[..1].to_uppercase() + package[1..].trim_end_matches('s');
        let labels = json!({"app": operator});
        // Nothing listens on that port, so a scan that strays there stays on this machine.
        let image = format!("127.0.0.1:1/{package}:{}", version.replace('+', "_"));
        let pod =
            json!({"serviceAccountName": operator, "containers": [{"name": "manager", "image": image}]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let permission = |group: &str, resource: &str| {
            let rule =
                json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]});
            json!([{"serviceAccountName": operator, "rules": [rule]}])
        };
        let modes = ["OwnNamespace", "SingleNamespace", "AllNamespaces"]
            .map(|mode| json!({"type": mode, "supported": true}));
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": bundle_name(package, version)},
            "spec": {
                "version": version,
                "installModes": modes,
                "customresourcedefinitions": {"owned": [{"name": plural, "version": "v1", "kind": kind}]},
                "install": {"strategy": "deployment", "spec": {
                    "deployments": [{"name": operator, "spec": spec}],
                    "permissions": permission("", "configmaps"),
                    "clusterPermissions": permission("example.com", package),
                }},
            },
        });
        let fields = json!({"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": plural},
            "spec": {
                "group": "example.com",
                "scope": "Namespaced",
                "names": {"plural": package, "kind": kind},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        Self { package: package.to_owned(), csv, crd, others: Vec::new() }
    }

    /// Adds the validating webhook `PACKAGE.example.com`. No pod answers it, so its failures are ignored.
    pub fn with_webhook(mut self) -> Self {
        let package = &self.package;
        self.csv["spec"]["webhookdefinitions"] = json!([{
            "type": "ValidatingAdmissionWebhook",
            "generateName": format!("{package}.example.com"),
            "deploymentName": format!("{package}-operator"),
            "containerPort": 443,
            "targetPort": 9443,
            "webhookPath": "/validate",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [package]}],
        }]);
        self
    }

    /// Each file's path and text.
    pub fn files(&self) -> Vec<(String, String)> {
        let annotations =
            json!({"annotations": {"operators.operatorframework.io.bundle.package.v1": self.package}});
        let objects = [&self.csv, &self.crd].into_iter().chain(&self.others).enumerate();
        let manifests =
            objects.map(|(index, object)| (format!("manifests/{index}.yaml"), format!("{object:#}")));
        manifests.chain([("metadata/annotations.yaml".to_owned(), annotations.to_string())]).collect()
    }

    pub fn image(&self) -> Image {
        let image =
            Image::default().label("operators.operatorframework.io.bundle.mediatype.v1", "registry+v1");
        self.files().iter().fold(image, |image, (path, text)| image.file(path, text))
    }
}

fn bundle_name(package: &str, version: &str) -> String {
    format!("{package}.v{}", version.replace('+', "-"))
}

/// A catalog of one package, given each version and its bundle's image. In `stable`, each replaces the one before.
pub fn catalog(package: &str, versions: &[(&str, &str)]) -> Image {
    let names = Vec::from_iter(versions.iter().map(|(version, _)| bundle_name(package, version)));
    let entries = names
        .iter()
        .enumerate()
        .map(|(index, name)| json!({"name": name, "replaces": names[..index].last()}));
    let mut documents = vec![
        json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": Vec::from_iter(entries)}),
    ];
    documents.extend(versions.iter().zip(&names).map(|((version, image), name)| {
        let property = json!({"type": "olm.package", "value": {"packageName": package, "version": version}});
        json!({"schema": "olm.bundle", "package": package, "name": name, "image": image, "properties": [property]})
    }));
    let text: String = documents.iter().map(|document| format!("{document}\n")).collect();
    let image = Image::default().label("operators.operatorframework.io.index.configs.v1", "/configs");
    image.file(&format!("configs/{package}/catalog.json"), text)
}
