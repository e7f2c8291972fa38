//! The tags that say whose a resource is.

use std::collections::BTreeMap;

use super::resource::Resource;
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

/// On a data disk that outlives its machine, so that no other spec can have it deleted.
pub const KEEP_MARK: &str = "drover-keep";

/// Before the cluster's name, in the tag by which OpenShift's installer destroys a cluster.
const OWNED_PREFIX: &str = "kubernetes.io_cluster.";

pub type Tags = BTreeMap<String, String>;

pub fn is_reserved(name: &str) -> bool {
    [CLUSTER_MARK, MACHINE_MARK, KEEP_MARK].iter().any(|mark| mark.eq_ignore_ascii_case(name))
}

/// For what machines share: the user's tags, upstream's, and the cluster's mark.
pub fn shared(users: &Tags, cluster_name: Option<&str>, cluster_id: &str) -> Tags {
    let mut tags = users.clone();
    tags.retain(|name, _| !is_reserved(name));
    if let Some(name) = cluster_name {
        set(&mut tags, &format!("{OWNED_PREFIX}{name}"), "owned");
    }
    set(&mut tags, CLUSTER_MARK, cluster_id);
    tags
}

/// Replaces the tag in whatever case it has.
pub fn set(tags: &mut Tags, name: &str, value: &str) {
    tags.retain(|each, _| !each.eq_ignore_ascii_case(name));
    tags.insert(name.to_owned(), value.to_owned());
}

/// The names of the clusters that have upstream's tag on a resource.
pub fn owners(resource: &Resource) -> impl Iterator<Item = &str> {
    let owned = resource.tags.iter().flatten().filter(|(_, value)| *value == "owned");
    owned.filter_map(|(name, _)| name.strip_prefix(OWNED_PREFIX))
}
