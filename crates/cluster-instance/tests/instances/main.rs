//! ClusterInstances from YAML to objects.
#![cfg(test)]

mod built_in;
mod templates;
mod validation;

use drover_manifest::{Diagnostics, Manifest, read_bytes};
use serde_json::Value;

const WAVE: &str = "siteconfig.open-cluster-management.io/sync-wave";

/// A valid instance, with lines added to its `spec` and to its one node.
fn instance(cluster: &[&str], node: &[&str]) -> String {
    let indented =
        |lines: &[&str], by: usize| String::from_iter(lines.iter().map(|line| format!("{:by$}{line}\n", "")));
    format!(
        "apiVersion: siteconfig.open-cluster-management.io/v1alpha1
kind: ClusterInstance
metadata: {{name: site, namespace: sites}}
spec:
  clusterName: edge
  baseDomain: example.test
  clusterImageSetNameRef: release
  pullSecretRef: {{name: pull}}
  templateRefs: [{{name: ai-cluster-templates-v1, namespace: hub}}]
{}  nodes:
  - hostName: one
    bmcAddress: redfish://bmc.test/1
    bmcCredentialsName: {{name: bmc}}
    bootMACAddress: 02:00:00:00:00:0a
    templateRefs: [{{name: ai-node-templates-v1, namespace: hub}}]
{}",
        indented(cluster, 2),
        indented(node, 4)
    )
}

fn read(yaml: &str) -> Vec<Manifest> {
    let mut diagnostics = Diagnostics::default();
    let manifests = read_bytes("site.yaml", yaml.as_bytes(), &mut diagnostics);
    assert_eq!(diagnostics.render(false), "");
    manifests
}

struct Expanded {
    objects: Vec<Value>,
    said: Vec<String>,
}

fn expand(yaml: &str) -> Expanded {
    expand_with(yaml, None)
}

/// Expands the first document, with the others as its ConfigMaps.
fn expand_with(yaml: &str, release: Option<&str>) -> Expanded {
    let (manifests, mut diagnostics) = (read(yaml), Diagnostics::default());
    let find = |namespace: &str, name: &str| {
        manifests
            .iter()
            .find(|each| (each.namespace(), each.name()) == (Some(namespace), Some(name)))
            .cloned()
    };
    let objects =
        drover_cluster_instance::expand_with_release(&manifests[0], release, &find, &mut diagnostics);
    Expanded { objects, said: diagnostics.iter().map(ToString::to_string).collect() }
}

impl Expanded {
    fn kinds(&self) -> String {
        Vec::from_iter(self.objects.iter().map(|object| object["kind"].as_str().unwrap())).join(" ")
    }

    fn get(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).expect(kind)
    }

    /// Asserts that there is one diagnostic for each phrase, in order.
    #[track_caller]
    fn says(&self, phrases: &[&str]) {
        let agrees = self.said.iter().zip(phrases).all(|(said, phrase)| said.contains(phrase));
        assert!(agrees && self.said.len() == phrases.len(), "{:#?}", self.said);
    }
}
