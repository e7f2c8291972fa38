//! What the installer knows of the object that it installs for.

use std::collections::BTreeMap;

use drover_kubernetes::{Kind, holds};
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::{Value, json};

/// On an installed object: its owner, as `KIND/NAME`. Setting it by hand gives the object to that owner.
pub const INSTALLED_BY: &str = "drover.dev/installed-by";

/// On an owner, with `true`: CRDs that it no longer needs are left in the cluster, with their objects.
pub const KEEP_CRDS: &str = "drover.dev/keep-crds";

/// On an owner: a new value lets an upgrade that was rolled back start again.
pub const RETRY: &str = "drover.dev/retry";

/// On an owner, with `true`: an upgrade may replace what its chart makes up for a Secret.
pub(crate) const RENEW_SECRETS: &str = "drover.dev/renew-secrets";

/// Whether an annotation that guards against a loss is on. A slip in its value must not turn it off.
pub(crate) fn is_on(value: &str) -> bool {
    !value.is_empty() && !value.eq_ignore_ascii_case("false")
}

/// The label of every installed object, by which they are watched.
pub(crate) const INSTALLED: &str = "drover.dev/installed";

const DEADLINE: SignedDuration = SignedDuration::from_mins(10);
const LABEL_LENGTH: usize = 63;
const MANAGER_LENGTH: usize = 128;

/// A ClusterExtension or a BundleDeployment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owner {
    pub group: String,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
    /// Where objects go that name no namespace.
    pub namespace: String,
    /// The service account whose rights they are applied with.
    pub account: Option<String>,
    pub checks_crds: bool,
    /// How long an upgrade has to become healthy.
    pub deadline: SignedDuration,
    /// A digest of the part of its spec that chooses and shapes a bundle.
    pub asked: String,
    pub is_deleted: bool,
    pub is_orphaning: bool,
}

impl Owner {
    pub fn new<K: Kind>(object: &K, namespace: &str, asked: &Value) -> Self {
        Self {
            group: K::group(&()).into_owned(),
            api_version: K::api_version(&()).into_owned(),
            kind: K::kind(&()).into_owned(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            annotations: object.annotations().clone(),
            namespace: namespace.to_owned(),
            account: None,
            checks_crds: true,
            deadline: DEADLINE,
            asked: digest(asked),
            is_deleted: object.meta().deletion_timestamp.is_some(),
            is_orphaning: object.finalizers().iter().any(|each| each == "orphan"),
        }
    }

    /// The value of [`INSTALLED_BY`].
    pub fn mark(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    /// As kubectl would name it.
    pub fn title(&self) -> String {
        self.mark().to_lowercase()
    }

    /// Each owner has its own, so that the server refuses the second of two that create one object.
    pub fn manager(&self) -> String {
        format!("drover/{}", self.title()).chars().take(MANAGER_LENGTH).collect()
    }

    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    pub fn approves(&self, digest: &str) -> bool {
        holds::is_approved(&self.annotations, digest)
    }

    /// Marks an object as this owner's. There is no ownerReference, which would delete it past any hold.
    pub fn claim(&self, object: &mut Value) {
        let mut labels = json!({INSTALLED: "true", format!("{}/owner-kind", self.group): self.kind});
        if self.name.len() <= LABEL_LENGTH {
            labels[format!("{}/owner-name", self.group)] = json!(self.name);
        }
        let marks = json!({"metadata": {"labels": labels, "annotations": {INSTALLED_BY: self.mark()}}});
        drover_plan::overlay(object, &marks);
    }
}

/// Stored revisions are compared by these, so changing how one is made would reinstall everything.
pub(crate) fn digest(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    holds::digest([value.to_string().as_str()])
}
