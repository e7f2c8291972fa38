//! What makes a registry+v1 bundle unfit to install.

use std::collections::{BTreeMap, BTreeSet};

use drover_manifest::{FieldPath, Finding, Manifest, is_subdomain, printable};
use serde_json::{Value, json};

use super::rbac::RULE_LISTS;
use super::webhooks::{self, CONVERSION, MUTATING, VALIDATING};
use super::{CLUSTER_WIDE, CRD, Install, NAMESPACED};
use crate::json::{items, name, text, texts};

const ALL_NAMESPACES: &str = "AllNamespaces";

/// The parts of a ClusterServiceVersion that are read or written to. The API server checks the rest of a Deployment.
pub(super) fn shape() -> Value {
    let object = |required: &[&str], fields: Value| json!({"type": "object", "required": required, "properties": fields});
    let list = |item: &Value| json!({"type": "array", "items": item});
    let (text, mapping) = (json!({"type": "string"}), json!({"type": "object"}));
    let labels = json!({"type": "object", "additionalProperties": text});
    let metadata = object(&[], json!({"annotations": labels, "labels": labels}));
    let named = list(&object(&["name"], json!({"name": text})));

    let container =
        object(&["name"], json!({"env": named, "envFrom": list(&mapping), "volumeMounts": named}));
    let pod = json!({"containers": list(&container), "volumes": named, "tolerations": list(&mapping), "affinity": mapping});
    let template = object(&["spec"], json!({"metadata": metadata, "spec": object(&["containers"], pod)}));
    let selector = object(&[], json!({"matchLabels": labels}));
    let spec = object(&["selector", "template"], json!({"selector": selector, "template": template}));
    let deployment = object(&["name", "spec"], json!({"name": text, "label": labels, "spec": spec}));

    let rule =
        object(&[], RULE_LISTS.into_iter().chain(["verbs"]).map(|field| (field, list(&text))).collect());
    let permissions = list(&object(&[], json!({"serviceAccountName": text, "rules": list(&rule)})));
    let strategy = json!({"deployments": list(&deployment), "permissions": permissions, "clusterPermissions": permissions});
    let webhook = json!({
        "admissionReviewVersions": list(&text),
        "containerPort": {"type": "integer", "minimum": 0},
        "conversionCRDs": list(&text),
        "deploymentName": text,
        "generateName": text,
        "rules": list(&rule),
        "targetPort": {"x-kubernetes-int-or-string": true},
        "type": {"type": "string", "enum": [CONVERSION, MUTATING, VALIDATING]},
        "webhookPath": text,
    });
    let spec = json!({
        "apiservicedefinitions": object(&[], json!({"owned": list(&mapping)})),
        "customresourcedefinitions": object(&[], json!({"owned": named, "required": named})),
        "install": object(&["spec"], json!({"spec": object(&["deployments"], strategy)})),
        "installModes": list(&object(&["type"], json!({"type": text, "supported": {"type": "boolean"}}))),
        "version": text,
        "webhookdefinitions": list(&object(&["type", "generateName", "deploymentName", "admissionReviewVersions"], webhook)),
    });
    object(&["spec"], json!({"metadata": metadata, "spec": object(&["install", "installModes"], spec)}))
}

/// The fault of an object other than the ClusterServiceVersion.
pub(super) fn object(manifest: &Manifest) -> Option<Finding> {
    let fault = |field, message: &str| Finding::error(FieldPath::of(&[field]), message);
    match manifest.kind() {
        CRD if manifest.api_version() != "apiextensions.k8s.io/v1" => {
            Some(fault("apiVersion", "only apiextensions.k8s.io/v1 is served since Kubernetes 1.22"))
        }
        CRD if !manifest.value()["spec"].is_object() => Some(fault("spec", "`spec` must be a mapping")),
        kind if kind == CRD || NAMESPACED.contains(&kind) || CLUSTER_WIDE.contains(&kind) => None,
        _ => {
            let help = format!("its kinds are CRDs, {}, {}", NAMESPACED.join(", "), CLUSTER_WIDE.join(", "));
            Some(fault("kind", "a registry+v1 bundle may not hold this kind").help(help))
        }
    }
}

/// What is wrong with a ClusterServiceVersion of the right shape. `crds` are the bundle's, if all are known.
pub(super) fn version(install: Install<'_>, crds: Option<&[Value]>) -> Vec<Finding> {
    let (spec, at) = (&install.csv["spec"], FieldPath::of(&["spec"]));
    let mut findings = Vec::from_iter(install_mode(install));
    if !items(&spec["apiservicedefinitions"]["owned"]).is_empty() {
        let message = "an operator that serves an aggregated API is not supported, as in OLM v1";
        findings.push(Finding::error(at.key("apiservicedefinitions").key("owned"), message));
    }
    let definitions = at.key("customresourcedefinitions");
    if !items(&spec["customresourcedefinitions"]["required"]).is_empty() {
        findings
            .push(Finding::warning(definitions.key("required"), "it needs CRDs that another bundle brings"));
    }
    for (index, owned) in owned(install).into_iter().enumerate() {
        if crds.is_some_and(|crds| crds.iter().all(|crd| name(crd) != owned)) {
            let message = format!("it owns the CRD {}, which the bundle lacks", printable(owned));
            findings.push(Finding::error(definitions.key("owned").index(index).key("name"), message));
        }
    }
    let mut deployments = BTreeSet::new();
    for (index, deployment) in install.strategy("deployments").iter().enumerate() {
        let field = at.key("install").key("spec").key("deployments").index(index).key("name");
        let name = text(&deployment["name"]);
        if !is_subdomain(name) {
            findings
                .push(Finding::error(field, format!("`{}` cannot be a Deployment's name", printable(name))));
        } else if !deployments.insert(name) {
            findings.push(Finding::error(field, format!("two Deployments are called {name}")));
        }
    }
    findings.extend(definitions_of_webhooks(install));
    findings
}

fn owned(install: Install<'_>) -> Vec<&str> {
    items(&install.csv["spec"]["customresourcedefinitions"]["owned"])
        .iter()
        .map(|crd| text(&crd["name"]))
        .collect()
}

fn supported_modes(install: Install<'_>) -> Vec<&str> {
    let modes = items(&install.csv["spec"]["installModes"]).iter().filter(|mode| mode["supported"] == true);
    Vec::from_iter(BTreeSet::from_iter(modes.map(|mode| text(&mode["type"]))))
}

fn install_mode(install: Install<'_>) -> Option<Finding> {
    let supported = supported_modes(install);
    let own = install.watched.contains(&install.namespace).then_some(("OwnNamespace", "its own namespace"));
    let general = match install.watched {
        [] => Some((ALL_NAMESPACES, "all namespaces")),
        [_] if own.is_some() => None,
        [_] => Some(("SingleNamespace", "another namespace")),
        _ => Some(("MultiNamespace", "several namespaces")),
    };
    let (mode, what) = general.into_iter().chain(own).find(|(mode, _)| !supported.contains(mode))?;
    let modes = if supported.is_empty() { "no mode".to_owned() } else { printable(&supported.join(", ")) };
    let message =
        format!("it cannot watch {what}: that needs the install mode {mode}, and it supports {modes}");
    let finding = Finding::error(FieldPath::of(&["spec", "installModes"]), message);
    Some(finding.help("choose what it watches with `watchNamespace`, or --watch-namespace"))
}

fn definitions_of_webhooks(install: Install<'_>) -> Vec<Finding> {
    let (mut findings, mut names, mut converted) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut routes = BTreeMap::new();
    for (index, webhook) in install.webhooks().iter().enumerate() {
        let at = FieldPath::of(&["spec", "webhookdefinitions"]).index(index);
        let mut refuse = |field: &str, message: String| findings.push(Finding::error(at.key(field), message));
        let (name, deployment) =
            (text(&webhook["generateName"]).trim_end_matches('-'), text(&webhook["deploymentName"]));
        if !is_subdomain(name) {
            refuse("generateName", format!("`{}` cannot be a webhook's name", printable(name)));
        } else if !names.insert((text(&webhook["type"]), name)) {
            refuse("generateName", format!("two webhooks of one type are called {name}"));
        }
        if install.strategy("deployments").iter().all(|each| each["name"] != deployment) {
            refuse("deploymentName", format!("the bundle has no Deployment {}", printable(deployment)));
        }
        let (port, target) = webhooks::ports(webhook);
        let route = (deployment, target);
        if *routes.entry((webhooks::service_name(deployment), port)).or_insert(route.clone()) != route {
            refuse(
                "type",
                format!("another webhook has port {port} of the same Service, and sends it elsewhere"),
            );
        }
        if webhook["type"] != CONVERSION {
            items(&webhook["rules"]).iter().filter_map(forbidden).for_each(|fault| refuse("rules", fault));
            continue;
        }
        if supported_modes(install) != [ALL_NAMESPACES] {
            refuse(
                "type",
                format!("an operator with a conversion webhook may support only {ALL_NAMESPACES}"),
            );
        }
        for crd in texts(&webhook["conversionCRDs"]) {
            if !owned(install).contains(&crd) {
                refuse("conversionCRDs", format!("the bundle does not own the CRD {}", printable(crd)));
            } else if !converted.insert(crd) {
                refuse("conversionCRDs", format!("two webhooks convert the CRD {}", printable(crd)));
            }
        }
    }
    findings
}

/// A webhook that is down must not be able to block its own removal.
fn forbidden(rule: &Value) -> Option<String> {
    let guards_webhooks = texts(&rule["resources"]).iter().any(|resource| {
        let resource = resource.to_lowercase();
        ["*", "mutatingwebhookconfiguration", "validatingwebhookconfiguration"]
            .contains(&resource.trim_end_matches('s'))
    });
    texts(&rule["apiGroups"]).into_iter().find_map(|group| match group {
        "*" | "olm.operatorframework.io" => Some(format!("a webhook may not intercept the group `{group}`")),
        "admissionregistration.k8s.io" if guards_webhooks => {
            Some("a webhook may not intercept webhooks".to_owned())
        }
        _ => None,
    })
}
