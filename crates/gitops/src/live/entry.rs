//! What is remembered of one live object.

use std::sync::Arc;

use drover_kubernetes::{Id, tracking};
use kube::api::ObjectMeta;

use super::MANAGER;
use crate::health::Assessment;
use crate::marks::{Marks, RUN};
use crate::text::{Digest, hash_of};

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub uid: Box<str>,
    pub version: u128,
    /// Changes with anything that a repository could set, and where the server allows, not with status.
    pub stamp: u64,
    pub is_terminating: bool,
    pub health: Option<Assessment>,
    pub owned: Option<Box<Owned>>,
}

/// The marks that an Application has left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owned {
    pub application: Arc<str>,
    pub file: Option<Box<str>>,
    pub digest: Option<Digest>,
    /// Sums up which fields the server counts as ours. Whoever changes or removes one takes it from us.
    pub fields: u64,
    pub marks: Marks,
    pub run: Option<Box<str>>,
}

impl Entry {
    pub fn new(id: &Id, metadata: &ObjectMeta, health: Option<Assessment>) -> Self {
        let version =
            metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default();
        let owned = metadata.annotations.as_ref().and_then(|annotations| {
            let annotation = |key: &str| annotations.get(key).map(String::as_str);
            Some(Box::new(Owned {
                application: tracking::owner(id, annotations)?.into(),
                file: annotation(tracking::SOURCE).map(Into::into),
                digest: annotation(tracking::DIGEST).and_then(|text| hex::decode(text).ok()?.try_into().ok()),
                fields: own_fields(metadata),
                marks: Marks::of(annotation, &mut Vec::new()),
                run: annotation(RUN).map(Into::into),
            }))
        });
        let ObjectMeta { uid, generation, labels, annotations, finalizers, .. } = metadata;
        let spec = generation.map_or(version, |generation| generation.unsigned_abs().into());
        Self {
            uid: uid.as_deref().unwrap_or_default().into(),
            version,
            stamp: hash_of((uid, spec, labels, annotations, finalizers)),
            is_terminating: metadata.deletion_timestamp.is_some(),
            health,
            owned,
        }
    }

    /// Its marks, if they are this Application's.
    pub fn of(&self, application: &str) -> Option<&Owned> {
        self.owned.as_deref().filter(|owned| *owned.application == *application)
    }

    /// Whether no comparison could tell the two apart.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.stamp, self.is_terminating, &self.health, &self.owned)
            == (other.stamp, other.is_terminating, &other.health, &other.owned)
    }
}

fn own_fields(metadata: &ObjectMeta) -> u64 {
    let ours =
        metadata.managed_fields.iter().flatten().filter(|entry| entry.manager.as_deref() == Some(MANAGER));
    hash_of(
        ours.map(|entry| (&entry.operation, entry.fields_v1.as_ref().map(|fields| &fields.0)))
            .collect::<Vec<_>>(),
    )
}
