//! The five kinds that generate MachineConfigs, as one type.

use drover_api::mirrors::{ImageContentSourcePolicy, ImageDigestMirrorSet, ImageTagMirrorSet, Mirrors};
use drover_api::node_settings::{ContainerRuntimeConfig, KubeletConfig};
use drover_kubernetes::selector::Selector;
use drover_manifest::{FieldPath, Finding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::{Value, from_value, json};

use super::mirrors::{self, Pull, Rule};
use super::{Files, MIRROR_SETS, containerd, kubelet, runtime, selector_field};

/// Their groups and kinds.
pub const KINDS: [(&str, &str); 5] = [
    ("machineconfiguration.openshift.io", "KubeletConfig"),
    ("machineconfiguration.openshift.io", "ContainerRuntimeConfig"),
    ("config.openshift.io", "ImageDigestMirrorSet"),
    ("config.openshift.io", "ImageTagMirrorSet"),
    ("operator.openshift.io", "ImageContentSourcePolicy"),
];

/// An object that generates MachineConfigs.
#[derive(Clone, Debug)]
pub enum Source {
    /// Settings of the kubelet.
    Kubelet(KubeletConfig),
    /// Settings of the container runtime.
    Runtime(ContainerRuntimeConfig),
    /// Mirrors for pulls by digest.
    DigestMirrors(ImageDigestMirrorSet),
    /// Mirrors for pulls by tag.
    TagMirrors(ImageTagMirrorSet),
    /// The older form of mirrors for pulls by digest.
    ContentPolicy(ImageContentSourcePolicy),
}

impl Source {
    /// Reads an object. `None` if it is not of one of the [`KINDS`].
    pub fn parse(value: &Value) -> Option<Result<Self, serde_json::Error>> {
        let index = KINDS.iter().position(|(_, kind)| value["kind"] == *kind)?;
        let mut value = value.clone();
        if value["spec"].is_null() {
            value["spec"] = json!({});
        }
        Some(match index {
            0 => from_value(value).map(Self::Kubelet),
            1 => from_value(value).map(Self::Runtime),
            2 => from_value(value).map(Self::DigestMirrors),
            3 => from_value(value).map(Self::TagMirrors),
            _ => from_value(value).map(Self::ContentPolicy),
        })
    }

    /// Its kind.
    pub fn kind(&self) -> &'static str {
        let index = match self {
            Self::Kubelet(_) => 0,
            Self::Runtime(_) => 1,
            Self::DigestMirrors(_) => 2,
            Self::TagMirrors(_) => 3,
            Self::ContentPolicy(_) => 4,
        };
        KINDS[index].1
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Every fault that it has on its own.
    pub fn validate(&self) -> Vec<Finding> {
        let mut findings = match self {
            Self::Kubelet(config) => kubelet::validate(&config.spec),
            Self::Runtime(config) => runtime::validate(&config.spec.container_runtime_config),
            _ => self.mirror_rules().iter().flat_map(Rule::validate).collect(),
        };
        if let Some(Some(selector)) = self.pool_selector()
            && let Err(fault) = Selector::new(selector)
        {
            let field = selector_field().key("matchExpressions").index(fault.index);
            findings.push(Finding::error(field, fault.to_string()));
        }
        findings
    }

    /// Apart from [`Source::validate`], because these are no fault in a manifest for OpenShift.
    pub(super) fn without_effect(&self) -> Vec<Finding> {
        if let Self::Kubelet(config) = self { kubelet::without_effect(&config.spec) } else { Vec::new() }
    }

    pub(super) fn beyond_containerd(&self) -> Vec<Finding> {
        match self {
            Self::Runtime(config) => runtime::beyond_containerd(&config.spec.container_runtime_config),
            _ => self.mirror_rules().iter().filter_map(containerd::shortfall).collect(),
        }
    }

    pub(super) fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Kubelet(object) => object.meta(),
            Self::Runtime(object) => object.meta(),
            Self::DigestMirrors(object) => object.meta(),
            Self::TagMirrors(object) => object.meta(),
            Self::ContentPolicy(object) => object.meta(),
        }
    }

    pub(super) fn title(&self) -> String {
        format!("{}/{}", self.kind(), self.name())
    }

    /// What its configs say that they were generated from.
    pub(super) fn origin(&self) -> String {
        if self.topic() == mirrors::TOPIC { MIRROR_SETS.to_owned() } else { self.title() }
    }

    /// The word for it in its configs' names.
    pub(super) fn topic(&self) -> &'static str {
        match self {
            Self::Kubelet(_) => kubelet::TOPIC,
            Self::Runtime(_) => runtime::TOPIC,
            _ => mirrors::TOPIC,
        }
    }

    pub(super) fn as_owner(&self) -> Option<OwnerReference> {
        match self {
            Self::Kubelet(config) => config.controller_owner_ref(&()),
            Self::Runtime(config) => config.controller_owner_ref(&()),
            _ => None,
        }
    }

    pub(super) fn pool_selector(&self) -> Option<&Option<LabelSelector>> {
        match self {
            Self::Kubelet(config) => Some(&config.spec.machine_config_pool_selector),
            Self::Runtime(config) => Some(&config.spec.machine_config_pool_selector),
            _ => None,
        }
    }

    pub(super) fn files(&self) -> Files {
        match self {
            Self::Kubelet(config) => kubelet::files(&config.spec),
            Self::Runtime(config) => runtime::files(&config.spec.container_runtime_config),
            _ => mirrors::files(&self.mirror_rules()),
        }
    }

    pub(super) fn mirror_rules(&self) -> Vec<Rule> {
        let (field, pull, entries) = match self {
            Self::Kubelet(_) | Self::Runtime(_) => return Vec::new(),
            Self::DigestMirrors(set) => {
                ("imageDigestMirrors", Pull::Digest, set.spec.image_digest_mirrors.clone())
            }
            Self::TagMirrors(set) => ("imageTagMirrors", Pull::Tag, set.spec.image_tag_mirrors.clone()),
            Self::ContentPolicy(policy) => {
                let entries = policy.spec.repository_digest_mirrors.iter().flatten().cloned();
                let entries = entries.map(|each| Mirrors {
                    source: each.source,
                    mirrors: each.mirrors,
                    mirror_source_policy: None,
                });
                ("repositoryDigestMirrors", Pull::Digest, Some(entries.collect()))
            }
        };
        let rule = |(index, entry): (usize, Mirrors)| Rule {
            at: FieldPath::of(&["spec", field]).index(index),
            pull,
            is_blocked: entry.mirror_source_policy.as_deref() == Some("NeverContactSource"),
            source: entry.source,
            mirrors: entry.mirrors.unwrap_or_default(),
        };
        entries.into_iter().flatten().enumerate().map(rule).collect()
    }
}
