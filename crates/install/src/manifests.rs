//! The objects of an installation, but for its CRDs.

use std::collections::BTreeSet;

use drover_manifest::{Diagnostics, Manifest, read_bytes};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::Component;
use crate::installed::{MARK, rank};

/// Where the controller runs.
pub const NAMESPACE: &str = "drover-system";

/// The name of the controller's Deployment and service account, and its pods' label `app`.
pub(crate) const CONTROLLER: &str = "drover-controller";

/// On the controller's pods: the subsystems that they run, separated by commas.
pub(crate) const RUNS: &str = "drover.dev/subsystems";

/// The probes, the Services and the volumes go by these.
const FLAGS: [&str; 5] = [
    "--leader-elect",
    "--health-address=0.0.0.0:8081",
    "--metrics-address=0.0.0.0:8443",
    "--log-format=json",
    "--work-dir=/var/cache/drover/work",
];
const WEBHOOK_FLAG: &str = "--webhook-address=0.0.0.0:9443";

/// What an installation is made from.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// An image with drover on its `PATH`.
    pub image: String,
    /// The name of a Secret to pull it with, in each namespace that has pods.
    pub pull_secret: Option<String>,
    /// All that is not left out.
    pub components: BTreeSet<Component>,
    /// For `drover controller`. A flag among them replaces the installation's own of that name.
    pub arguments: Vec<String>,
    /// The kinds that the webhook is asked about.
    pub validated: Vec<CustomResourceDefinition>,
}

impl Settings {
    /// All that follows `drover controller`.
    pub fn controller_arguments(&self) -> Vec<&str> {
        let own =
            FLAGS.into_iter().chain(self.components.contains(&Component::Webhook).then_some(WEBHOOK_FLAG));
        own.filter(|flag| !self.has_flag(flag)).chain(self.arguments.iter().map(String::as_str)).collect()
    }

    /// Whether its user has given this flag.
    pub fn has_flag(&self, flag: &str) -> bool {
        self.arguments.iter().any(|given| name_of(given) == name_of(flag))
    }
}

fn name_of(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

/// Every object, in an order in which each can be applied.
pub fn manifests(settings: &Settings) -> Vec<Value> {
    let mut rights = vec![include_str!("../manifests/rights/controller.yaml")];
    let mut others = vec![include_str!("../manifests/controller.yaml")];
    for component in &settings.components {
        match component {
            Component::Nodes => {
                rights.push(include_str!("../manifests/rights/nodes.yaml"));
                others.push(include_str!("../manifests/agent-rights.yaml"));
            }
            Component::Machines => rights.push(include_str!("../manifests/rights/machines.yaml")),
            Component::Gitops => rights.push(include_str!("../manifests/rights/gitops.yaml")),
            Component::Sites => rights.push(include_str!("../manifests/rights/sites.yaml")),
            Component::Policies => rights.push(include_str!("../manifests/rights/policies.yaml")),
            Component::Operators => rights.push(include_str!("../manifests/rights/operators.yaml")),
            Component::Status => rights.push(include_str!("../manifests/rights/status.yaml")),
            Component::Agent => others.push(include_str!("../manifests/agent-daemonset.yaml")),
            Component::Budget => others.push(include_str!("../manifests/budget.yaml")),
            Component::Webhook => {
                rights.push(include_str!("../manifests/rights/webhook.yaml"));
                others.push(include_str!("../manifests/webhook.yaml"));
            }
        }
    }
    if settings.has_flag("--config-server") {
        rights.push(include_str!("../manifests/rights/config-server.yaml"));
    }
    if settings.has_flag("--install-server") {
        rights.push(include_str!("../manifests/rights/install-server.yaml"));
    }
    let roles = rights.into_iter().flat_map(read).flat_map(|role| [binding(&role), role]);
    let mut objects: Vec<_> = others.into_iter().flat_map(read).chain(roles).collect();
    for object in &mut objects {
        object["metadata"]["labels"][MARK] = object["metadata"]["name"].clone();
        match object["kind"].as_str() {
            Some("Deployment") => complete_controller(&mut object["spec"]["template"], settings),
            Some("DaemonSet") => give_image(&mut object["spec"]["template"], settings),
            Some("ValidatingWebhookConfiguration") => {
                object["webhooks"][0]["rules"] = settings.validated.iter().map(rule).collect();
            }
            _ => {}
        }
    }
    objects.extend(shared_namespaces(&objects));
    objects.sort_by_key(rank);
    objects
}

/// Has a sync keep the CRDs and namespaces among these, since users' objects would go with them.
pub fn for_git(mut objects: Vec<Value>) -> Vec<Value> {
    for object in &mut objects {
        let is_crd = object["kind"] == "CustomResourceDefinition";
        if is_crd {
            object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "drover".into();
        }
        if is_crd || object["kind"] == "Namespace" {
            object["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] =
                "Prune=false,Delete=false".into();
        }
    }
    objects
}

/// A test reads each of the texts, so their diagnostics can be dropped.
fn read(text: &str) -> Vec<Value> {
    read_bytes("", text.as_bytes(), &mut Diagnostics::default())
        .into_iter()
        .map(Manifest::into_value)
        .collect()
}

fn binding(role: &Value) -> Value {
    json!({
        "apiVersion": role["apiVersion"],
        "kind": if role["kind"] == "Role" { "RoleBinding" } else { "ClusterRoleBinding" },
        "metadata": role["metadata"],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": CONTROLLER, "namespace": NAMESPACE}],
    })
}

/// Those that hold a role of ours among users' own objects.
fn shared_namespaces(objects: &[Value]) -> Vec<Value> {
    let names: BTreeSet<_> =
        objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str()).collect();
    let shared = names.into_iter().filter(|name| ![NAMESPACE, "kube-system"].contains(name));
    shared.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).collect()
}

/// It names no subresource and no deletion, so the webhook never hears of those.
fn rule(crd: &CustomResourceDefinition) -> Value {
    json!({
        "apiGroups": [crd.spec.group],
        "apiVersions": Vec::from_iter(crd.spec.versions.iter().take(1).map(|version| &version.name)),
        "resources": [crd.spec.names.plural],
        "operations": ["CREATE", "UPDATE"],
        "scope": crd.spec.scope,
    })
}

fn give_image(template: &mut Value, settings: &Settings) {
    template["spec"]["containers"][0]["image"] = settings.image.as_str().into();
    if let Some(name) = &settings.pull_secret {
        template["spec"]["imagePullSecrets"] = json!([{"name": name}]);
    }
}

fn complete_controller(template: &mut Value, settings: &Settings) {
    give_image(template, settings);
    let subsystems = settings.components.iter().filter(|component| component.has_controllers());
    template["metadata"]["annotations"][RUNS] =
        Vec::from_iter(subsystems.map(Component::to_string)).join(",").into();
    // The kubelet would replace `$(NAME)` by a variable.
    template["spec"]["containers"][0]["args"] =
        settings.controller_arguments().into_iter().map(|argument| argument.replace('$', "$$")).collect();
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::installed::KINDS;

    fn settings(components: &[Component], arguments: &[&str]) -> Settings {
        Settings {
            image: "registry.example/drover:1".to_owned(),
            components: components.iter().copied().collect(),
            arguments: arguments.iter().map(|argument| (*argument).to_owned()).collect(),
            ..Settings::default()
        }
    }

    fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
        objects.iter().filter(move |object| object["kind"] == kind)
    }

    #[test]
    fn every_manifest_is_read_without_a_fault() {
        let mut diagnostics = Diagnostics::default();
        let objects = drover_manifest::read_paths(&["manifests".into()], &mut diagnostics);
        assert_eq!(diagnostics.render(false), "");
        assert!(objects.iter().any(|object| object.kind() == "DaemonSet"));
    }

    #[test]
    fn uninstall_can_find_every_object_but_the_namespaces() {
        for object in manifests(&settings(Component::value_variants(), &["--config-server=[::]:22623"])) {
            let name = object["metadata"]["name"].as_str().unwrap();
            let is_found = KINDS.iter().any(|kind| object["kind"] == kind().kind)
                && object["metadata"]["labels"][MARK] == name;
            assert_eq!(is_found, object["kind"] != "Namespace", "{object}");
        }
    }

    #[test]
    fn only_gitops_and_operators_have_a_wildcard() {
        let objects = manifests(&settings(Component::value_variants(), &["--config-server", "[::]:22623"]));
        let wild = objects.iter().filter(|object| object["rules"].to_string().contains('*'));
        assert_eq!(
            Vec::from_iter(wild.map(|role| &role["metadata"]["name"])),
            ["drover-gitops", "drover-operators"]
        );
    }

    #[test]
    fn the_agents_policy_is_in_force_before_its_account_has_any_right() {
        let objects = manifests(&settings(&[Component::Nodes, Component::Agent], &[]));
        let place = |kind| objects.iter().position(|object| object["kind"] == kind).unwrap();
        assert!(place("ValidatingAdmissionPolicyBinding") < place("ClusterRoleBinding"));
    }

    #[test]
    fn a_users_flag_replaces_ours_and_stays_text() {
        let objects =
            manifests(&settings(&[Component::Nodes], &["--log-format", "text", "--source-crs=$(HOME)"]));
        let controller = of_kind(&objects, "Deployment").next().unwrap();
        let arguments = controller["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
        assert!(arguments.ends_with(r#""--log-format","text","--source-crs=$$(HOME)"]"#), "{arguments}");
        assert!(arguments.contains("--leader-elect") && !arguments.contains("json"), "{arguments}");
    }

    #[test]
    fn only_a_config_server_brings_its_rights_and_their_namespaces() {
        let namespaces = |arguments| {
            let objects = manifests(&settings(&[Component::Nodes], arguments));
            of_kind(&objects, "Namespace").count()
        };
        assert_eq!([namespaces(&[]), namespaces(&["--config-server", "[::]:22623"])], [1, 3]);
    }
}
