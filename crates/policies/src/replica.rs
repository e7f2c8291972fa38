//! A Policy's copy for one cluster.

use std::collections::BTreeMap;

use drover_api::policy::{Dependency, Policy};
use drover_kubernetes::{Key, tracking};
use kube::ResourceExt;

use crate::compliance::Compliance;

pub(crate) const GROUP: &str = "policy.open-cluster-management.io";
pub(crate) const ROOT_LABEL: &str = "policy.open-cluster-management.io/root-policy";

/// On a copy in the managed cluster itself, so that a drover which runs there leaves it alone.
pub(crate) const MIRROR_LABEL: &str = "drover.dev/copy-from-hub";

/// The UID and generation of the original that a copy was made from.
const SOURCE: &str = "drover.dev/root-version";

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A copy's name is also the value of a label.
const LONGEST_NAME: usize = 63;

/// Whether a Policy is an original, and not a cluster's copy.
pub fn is_root(policy: &Policy) -> bool {
    !policy.labels().contains_key(ROOT_LABEL)
}

/// Whether it is a copy that this hub keeps for one of its clusters.
pub(crate) fn is_ours(policy: &Policy) -> bool {
    !is_root(policy)
        && policy.annotations().contains_key(SOURCE)
        && !policy.labels().contains_key(MIRROR_LABEL)
}

pub(crate) fn enforces(action: &str) -> bool {
    action.eq_ignore_ascii_case("enforce")
}

pub(crate) fn key(root: &Policy, cluster: &str) -> Key {
    Key { namespace: cluster.to_owned(), name: name(root) }
}

fn name(root: &Policy) -> String {
    format!("{}.{}", root.namespace().unwrap_or_default(), root.name_any())
}

fn version(root: &Policy) -> String {
    format!("{}/{}", root.uid().unwrap_or_default(), root.metadata.generation.unwrap_or_default())
}

/// Why a policy can have no copies.
pub(crate) fn obstacle(root: &Policy) -> Option<String> {
    (name(root).len() > LONGEST_NAME).then(|| {
        format!(
            "it goes to no cluster, because its namespace and name together have over {} characters",
            LONGEST_NAME - 1
        )
    })
}

/// A copy's verdict, unless it is about an earlier version of the copy.
pub(crate) fn verdict(copy: &Policy) -> Option<Compliance> {
    let status =
        copy.status.as_ref().filter(|status| status.observed_generation == copy.metadata.generation)?;
    Compliance::parse(&status.compliant)
}

/// Likewise, unless it is about an earlier version of the original.
pub(crate) fn verdict_on(root: &Policy, copy: &Policy) -> Option<Compliance> {
    verdict(copy).filter(|_| copy.annotations().get(SOURCE) == Some(&version(root)))
}

/// The copy for a cluster, with its hub templates still to be resolved. `sets` has each PolicySet's members.
pub(crate) fn build(
    root: &Policy,
    cluster: &str,
    is_enforced: bool,
    sets: &BTreeMap<Key, Vec<String>>,
) -> Policy {
    let mut copy = Policy::new(&name(root), root.spec.clone());
    let kept = |all: &BTreeMap<String, String>| {
        let mut all = all.clone();
        all.retain(|key, _| match key.split_once('/') {
            Some((GROUP, _)) => true,
            Some(("drover.dev", _)) => false,
            _ => {
                root.spec.copy_policy_metadata != Some(false)
                    && ![tracking::OWNER, LAST_APPLIED].contains(&key.as_str())
            }
        });
        all
    };
    let (mut labels, mut annotations) = (kept(root.labels()), kept(root.annotations()));
    labels.insert(ROOT_LABEL.to_owned(), name(root));
    labels.extend(
        ["cluster-name", "cluster-namespace"].map(|key| (format!("{GROUP}/{key}"), cluster.to_owned())),
    );
    annotations.insert(SOURCE.to_owned(), version(root));
    annotations.insert("argocd.argoproj.io/compare-options".to_owned(), "IgnoreExtraneous".to_owned());
    copy.metadata.namespace = Some(cluster.to_owned());
    (copy.metadata.labels, copy.metadata.annotations) = (Some(labels), Some(annotations));
    if is_enforced && !enforces(&copy.spec.remediation_action) {
        "enforce".clone_into(&mut copy.spec.remediation_action);
    }
    let namespace = root.namespace().unwrap_or_default();
    let extra = copy.spec.policy_templates.iter_mut().map(|template| &mut template.extra_dependencies);
    for dependencies in extra.chain([&mut copy.spec.dependencies]) {
        *dependencies = dependencies.iter().flat_map(|each| on_copies(each, &namespace, sets)).collect();
    }
    copy
}

/// A dependency on originals, as dependencies on their copies.
pub(crate) fn on_copies(
    dependency: &Dependency,
    home: &str,
    sets: &BTreeMap<Key, Vec<String>>,
) -> Vec<Dependency> {
    let namespace = if dependency.namespace.is_empty() { home } else { &dependency.namespace };
    let on_copy = |name: &String| Dependency {
        api_version: format!("{GROUP}/v1"),
        kind: "Policy".to_owned(),
        namespace: String::new(),
        name: format!("{namespace}.{name}"),
        ..dependency.clone()
    };
    let names_copy = dependency.namespace.is_empty() && dependency.name.contains('.');
    let set = sets.get(&Key { namespace: namespace.to_owned(), name: dependency.name.clone() });
    match (dependency.kind.as_str(), set) {
        ("Policy", _) if !names_copy => vec![on_copy(&dependency.name)],
        ("PolicySet", Some(members)) => members.iter().map(on_copy).collect(),
        _ => vec![dependency.clone()],
    }
}

/// `stored`, with what `wanted` has for content. `None` if it has that already.
pub(crate) fn updated(stored: &Policy, wanted: &Policy) -> Option<Policy> {
    let mut updated = Policy { spec: wanted.spec.clone(), ..stored.clone() };
    updated.metadata.labels.clone_from(&wanted.metadata.labels);
    updated.metadata.annotations.clone_from(&wanted.metadata.annotations);
    (updated != *stored).then_some(updated)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{self, policy};

    #[test]
    fn a_copy_is_named_for_its_original_and_belongs_to_no_application() {
        let metadata = json!({"labels": {"team": "a"}, "annotations": {"wave": "1", tracking::OWNER: "x", tracking::DIGEST: "y"}});
        let copy = build(&policy("p", json!({"metadata": metadata})), "east", true, &BTreeMap::new());
        assert_eq!(
            (Key::of(&copy).to_string().as_str(), copy.spec.remediation_action.as_str()),
            ("east/ztp.p", "enforce")
        );
        assert_eq!(
            Vec::from_iter(copy.annotations().keys()),
            ["argocd.argoproj.io/compare-options", SOURCE, "wave"]
        );
        assert!(is_ours(&copy) && copy.labels().contains_key("team"));
        let bare = policy("p", json!({"metadata": metadata, "spec": {"copyPolicyMetadata": false}}));
        assert!(!build(&bare, "east", false, &BTreeMap::new()).labels().contains_key("team"));
        assert!(obstacle(&policy(&"p".repeat(59), json!({}))).is_none());
        assert!(obstacle(&policy(&"p".repeat(60), json!({}))).is_some());
    }

    #[test]
    fn a_copy_depends_on_copies() {
        let on = |kind, namespace, name| json!({"apiVersion": "", "kind": kind, "namespace": namespace, "name": name, "compliance": "Compliant"});
        let all = [
            on("Policy", "", "a"),
            on("Policy", "x", "b"),
            on("Policy", "", "y.c"),
            on("PolicySet", "", "set"),
            on("ConfigurationPolicy", "", "e"),
        ];
        let sets = [(testing::key("set"), vec!["d".to_owned()])].into();
        let copy = build(&policy("p", json!({"spec": {"dependencies": all}})), "east", false, &sets);
        assert_eq!(
            Vec::from_iter(copy.spec.dependencies.iter().map(|each| &each.name)),
            ["ztp.a", "x.b", "y.c", "ztp.d", "e"]
        );
    }

    #[test]
    fn a_verdict_on_an_earlier_version_is_no_verdict() {
        let root = |generation: i64| policy("p", json!({"metadata": {"generation": generation}}));
        let mut copy = build(&root(1), "east", false, &BTreeMap::new());
        copy.status =
            serde_json::from_value(json!({"compliant": "Compliant", "observedGeneration": 4})).unwrap();
        for (original, own, expected) in [(1, 4, Some(Compliance::Compliant)), (2, 4, None), (1, 5, None)] {
            copy.metadata.generation = Some(own);
            assert_eq!(verdict_on(&root(original), &copy), expected);
        }
    }
}
