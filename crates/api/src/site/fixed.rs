//! The fields that an update may not change. The CRDs enforce this table, and `plan` predicts from it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ValidationRule,
};

use crate::schemas::roots;

/// Fields of one kind's `spec` that cannot be set, changed or removed after some moment.
pub struct FixedFields {
    /// Its API group and kind.
    pub kind: (&'static str, &'static str),
    /// The moment.
    pub since: Since,
    /// The fields.
    pub fields: &'static [&'static str],
}

/// When fields become fixed.
#[derive(Clone, Copy)]
pub enum Since {
    /// When the object is created.
    Creation,
    /// When its `spec.installed` is true.
    Installed,
    /// When its condition of this type is True.
    Condition(&'static str),
}

const DEPLOYMENT: (&str, &str) = ("hive.openshift.io", "ClusterDeployment");

/// Those of every site kind but BareMetalHost.
pub const FIXED_FIELDS: [FixedFields; 5] = [
    FixedFields {
        kind: DEPLOYMENT,
        since: Since::Creation,
        fields: &["baseDomain", "clusterInstallRef", "clusterName", "platform"],
    },
    FixedFields { kind: DEPLOYMENT, since: Since::Installed, fields: &["clusterMetadata", "installed"] },
    FixedFields {
        kind: ("extensions.hive.openshift.io", "AgentClusterInstall"),
        since: Since::Condition("Completed"),
        fields: &[
            "apiVIP",
            "apiVIPs",
            "imageSetRef",
            "ingressVIP",
            "ingressVIPs",
            "networking",
            "proxy",
            "sshPublicKey",
        ],
    },
    FixedFields {
        kind: ("agent-install.openshift.io", "InfraEnv"),
        since: Since::Creation,
        fields: &["clusterRef"],
    },
    FixedFields {
        kind: ("siteconfig.open-cluster-management.io", "ClusterInstance"),
        since: Since::Condition("Provisioned"),
        fields: &[
            "apiVIPs",
            "baseDomain",
            "clusterName",
            "clusterNetwork",
            "cpuPartitioningMode",
            "ingressVIPs",
            "machineNetwork",
            "networkType",
            "serviceNetwork",
            "sshPublicKey",
        ],
    },
];

impl Since {
    /// Completes "it cannot change ...".
    pub fn words(self) -> &'static str {
        match self {
            Self::Creation => "once the object exists",
            Self::Installed | Self::Condition(_) => "once the cluster is installed",
        }
    }

    fn has_come(self) -> String {
        match self {
            Self::Creation => "true".to_owned(),
            Self::Installed => "has(oldSelf.spec.installed) && oldSelf.spec.installed".to_owned(),
            Self::Condition(kind) => format!(
                "has(oldSelf.status) && has(oldSelf.status.conditions) && \
                 oldSelf.status.conditions.exists(c, c.type == '{kind}' && c.status == 'True')"
            ),
        }
    }
}

/// The rules stand at the root, since one on a field does not see that field come or go.
pub(crate) fn with_fixed_fields(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let rule = |since: Since, field: &str| {
        let (old, new) = (format!("oldSelf.spec.{field}"), format!("self.spec.{field}"));
        let is_kept = format!("has(self.spec) && (has({old}) ? has({new}) && {new} == {old} : !has({new}))");
        ValidationRule {
            rule: format!("!has(oldSelf.spec) || ({is_kept}) || !({})", since.has_come()),
            message: Some(format!("{field} is immutable {}", since.words())),
            field_path: Some(format!(".spec.{field}")),
            ..ValidationRule::default()
        }
    };
    let own = FIXED_FIELDS.iter().filter(|each| each.kind == (&*crd.spec.group, &*crd.spec.names.kind));
    let rules: Vec<_> =
        own.flat_map(|each| each.fields.iter().map(|field| rule(each.since, field))).collect();
    for root in roots(&mut crd).filter(|_| !rules.is_empty()) {
        root.x_kubernetes_validations.get_or_insert_default().extend(rules.clone());
    }
    crd
}
