//! Provisioning that waits for approval, because the host may be in service.

use std::collections::BTreeMap;

use drover_api::application::{HeldObject, Hold};
use drover_api::site::BareMetalHost;
use drover_kubernetes::{conditions, holds};
use kube::ResourceExt;

use super::protection::{IN_SERVICE, Membership};

/// The condition that is True while a host is held.
pub(super) const CONDITION: &str = "ProvisioningHeld";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    InService,
    NoCluster,
}

impl Reason {
    /// Why a host may not be given its image, unless that has been approved.
    pub fn of(host: &BareMetalHost, membership: &Membership) -> Option<Self> {
        let in_service = host.annotations().contains_key(IN_SERVICE).then_some(Self::InService);
        let reason = in_service.or((*membership == Membership::Unknown).then_some(Self::NoCluster));
        reason.filter(|_| !holds::is_approved(host.annotations(), &digest(host)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::InService => "MayBeInService",
            Self::NoCluster => "NoClusterDeployment",
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::InService => {
                "it had an image or was powered on when first seen, or has been adopted, so it may be in service"
            }
            Self::NoCluster => {
                "its site has no ClusterDeployment yet, so it may be part of an installed cluster"
            }
        }
    }

    pub fn message(self, host: &BareMetalHost) -> String {
        format!(
            "{}. Its image, which may erase it, waits for `drover approve baremetalhost/{} -n {}` (digest {})",
            self.cause(),
            host.name_any(),
            host.namespace().unwrap_or_default(),
            digest(host),
        )
    }
}

/// An approval is for one image on one server, in one spell of service.
fn digest(host: &BareMetalHost) -> String {
    let parts = [
        ("uid", host.metadata.uid.as_ref()),
        ("image", host.spec.image.as_ref().map(|image| &image.url)),
        ("bmc", host.spec.bmc.as_ref().map(|bmc| &bmc.address)),
        ("since", host.annotations().get(IN_SERVICE)),
    ];
    let parts = parts.map(|(name, value)| format!("{name}={}", value.map_or("", String::as_str)));
    holds::digest(parts.iter().map(String::as_str))
}

/// What a host's status says is held, with the digest that approves the image that is in its spec now.
pub fn shown(host: &BareMetalHost) -> Option<Hold> {
    let held = conditions::holding(&host.status.as_ref()?.conditions, CONDITION)?;
    let reason =
        [Reason::InService, Reason::NoCluster].into_iter().find(|each| each.name() == held.reason)?;
    let object = HeldObject {
        group: "metal3.io".to_owned(),
        kind: "BareMetalHost".to_owned(),
        namespace: host.namespace().unwrap_or_default(),
        name: host.name_any(),
        reason: reason.cause().to_owned(),
    };
    let kinds = BTreeMap::from([(object.kind.clone(), 1)]);
    Some(Hold { digest: digest(host), total: 1, kinds, objects: vec![object] })
}
