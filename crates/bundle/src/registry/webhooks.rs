//! An operator's webhooks: their configurations, Services and certificates.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Install, joined};
use crate::Serving;
use crate::json::{edit_list, items, name, text, texts, without_nulls};
use crate::render::LONGEST_LABEL;

pub(super) const CONVERSION: &str = "ConversionWebhook";
pub(super) const MUTATING: &str = "MutatingAdmissionWebhook";
pub(super) const VALIDATING: &str = "ValidatingAdmissionWebhook";

const HTTPS_PORT: u64 = 443;
const SERVICE_SUFFIX: &str = "-service";

/// Where operators look for their certificate: the volume, its path, and the name of the two files in it.
const MOUNTS: [(&str, &str, &str); 2] = [
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
];

/// What an admission webhook takes from its definition as it is.
const COPIED: [&str; 7] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

pub(super) fn service_name(deployment: &str) -> String {
    let base = &deployment[..deployment.floor_char_boundary(LONGEST_LABEL - SERVICE_SUFFIX.len())];
    format!("{}{SERVICE_SUFFIX}", base.replace('.', "-"))
}

/// The certificate of a Deployment that serves any webhook.
pub(super) fn serving(install: Install<'_>, deployment: &str) -> Option<Serving> {
    let service = service_name(deployment);
    let is_server = install.webhooks().iter().any(|webhook| webhook["deploymentName"] == deployment);
    is_server.then(|| Serving {
        secret: joined(&service, "cert"),
        service,
        namespace: install.namespace.to_owned(),
    })
}

pub(super) fn certificates(install: Install<'_>) -> Vec<Serving> {
    install
        .strategy("deployments")
        .iter()
        .filter_map(|entry| serving(install, text(&entry["name"])))
        .collect()
}

/// The Service's port, and the pod's.
pub(super) fn ports(webhook: &Value) -> (u64, Value) {
    let port = webhook["containerPort"].as_u64().filter(|port| *port > 0).unwrap_or(HTTPS_PORT);
    (port, if webhook["targetPort"].is_null() { port.into() } else { webhook["targetPort"].clone() })
}

pub(super) fn services(install: Install<'_>) -> impl Iterator<Item = Value> {
    install.strategy("deployments").iter().filter_map(move |entry| {
        let serving = serving(install, text(&entry["name"]))?;
        let served = install.webhooks().iter().filter(|webhook| webhook["deploymentName"] == entry["name"]);
        let ports = BTreeMap::from_iter(served.map(ports)).into_iter();
        let ports =
            ports.map(|(port, target)| json!({"name": port.to_string(), "port": port, "targetPort": target}));
        Some(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": serving.service, "namespace": install.namespace},
            "spec": {"ports": Vec::from_iter(ports), "selector": entry["spec"]["selector"]["matchLabels"]},
        }))
    })
}

fn client_config(install: Install<'_>, webhook: &Value, default_path: Option<&str>) -> Value {
    json!({"service": without_nulls(json!({
        "name": service_name(text(&webhook["deploymentName"])),
        "namespace": install.namespace,
        "path": webhook["webhookPath"].as_str().or(default_path),
        "port": ports(webhook).0,
    }))})
}

pub(super) fn configurations(install: Install<'_>) -> impl Iterator<Item = Value> {
    install.webhooks().iter().filter(|definition| definition["type"] != CONVERSION).map(move |definition| {
        let name = text(&definition["generateName"]).trim_end_matches('-');
        let mut webhook = json!({"name": name, "clientConfig": client_config(install, definition, None)});
        COPIED.into_iter().for_each(|field| webhook[field] = definition[field].clone());
        if !install.watched.is_empty() {
            let term = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": install.watched});
            webhook["namespaceSelector"] = json!({"matchExpressions": [term]});
        }
        let is_mutating = definition["type"] == MUTATING;
        if is_mutating {
            webhook["reinvocationPolicy"] = definition["reinvocationPolicy"].clone();
        }
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": if is_mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" },
            "metadata": {"name": name},
            "webhooks": [without_nulls(webhook)],
        })
    })
}

/// A CRD with its conversion webhook, if it has one.
pub(super) fn converted(install: Install<'_>, mut crd: Value) -> Value {
    let converts =
        |each: &&Value| each["type"] == CONVERSION && texts(&each["conversionCRDs"]).contains(&name(&crd));
    if let Some(webhook) = install.webhooks().iter().find(converts) {
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {
            "clientConfig": client_config(install, webhook, Some("/")),
            "conversionReviewVersions": webhook["admissionReviewVersions"],
        }});
    }
    crd
}

/// Gives each container the certificate, in place of whatever the bundle mounts there.
pub(super) fn mount(pod: &mut Value, secret: &str) {
    let mounts = items(&pod["containers"]).iter().flat_map(|container| items(&container["volumeMounts"]));
    let displaced = mounts.filter(|mount| MOUNTS.iter().any(|(_, path, _)| mount["mountPath"] == *path));
    let displaced =
        displaced.map(|mount| mount["name"].clone()).chain(MOUNTS.map(|(volume, ..)| volume.into()));
    let displaced = Vec::from_iter(displaced);
    let replace = |list: &mut Value, ours: [Value; 2]| {
        edit_list(list, |list| {
            list.retain(|item| !displaced.contains(&item["name"]));
            list.extend(ours);
        });
    };
    let volumes = MOUNTS.map(|(volume, _, stem)| {
        let files =
            ["crt", "key"].map(|end| json!({"key": format!("tls.{end}"), "path": format!("{stem}.{end}")}));
        json!({"name": volume, "secret": {"secretName": secret, "items": files}})
    });
    replace(&mut pod["volumes"], volumes);
    for container in pod["containers"].as_array_mut().into_iter().flatten() {
        replace(
            &mut container["volumeMounts"],
            MOUNTS.map(|(name, path, _)| json!({"name": name, "mountPath": path})),
        );
    }
}
