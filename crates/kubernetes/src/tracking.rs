//! The marks that an Application leaves on its objects, and those that objects carry for it.

use std::collections::BTreeMap;

use crate::Id;

/// Names an object's Application. It is Argo CD's own, so either can take over from the other.
pub const OWNER: &str = "argocd.argoproj.io/tracking-id";

/// The file that an object comes from, relative to its repository.
pub const SOURCE: &str = "drover.dev/source-file";

/// A digest of the object as its repository gave it.
pub const DIGEST: &str = "drover.dev/digest";

/// An object's own sync options, separated by commas.
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// What [`OWNER`] holds. It names the object too, so a controller's copy of the annotation claims nothing.
///
/// `destination` is the Application's namespace for objects, which stands in where an object has none.
pub fn mark(application: &str, id: &Id, destination: &str) -> String {
    let namespace = if id.namespace.is_empty() { destination } else { &id.namespace };
    format!("{application}:{}/{}:{namespace}/{}", id.group, id.kind, id.name)
}

/// The Application that has marked this very object.
pub fn owner<'a>(id: &Id, annotations: &'a BTreeMap<String, String>) -> Option<&'a str> {
    let (application, rest) = annotations.get(OWNER)?.split_once(':')?;
    let (kind, place) = rest.split_once(':')?;
    let (namespace, name) = place.split_once('/')?;
    let is_it = kind.split_once('/') == Some((&id.group, &id.kind))
        && *name == *id.name
        && (id.namespace.is_empty() || *namespace == *id.namespace);
    is_it.then_some(application)
}

/// The value of `key` among options such as `Prune=false,Replace=true`. The last one counts.
pub fn option<'a>(options: impl IntoIterator<Item = &'a str>, key: &str) -> Option<&'a str> {
    let pairs = options.into_iter().flat_map(|list| list.split(',')).filter_map(|each| each.split_once('='));
    pairs.filter(|(name, _)| name.trim() == key).map(|(_, value)| value.trim()).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_that_was_copied_to_another_object_claims_nothing() {
        let (deployment, role) =
            (Id::new("apps", "Deployment", "a", "web"), Id::new("rbac", "ClusterRole", "", "x:y"));
        let marked = |id| BTreeMap::from([(OWNER.to_owned(), mark("shop", id, "b"))]);
        assert_eq!(owner(&deployment, &marked(&deployment)), Some("shop"));
        assert_eq!(owner(&role, &marked(&role)), Some("shop"));
        for copy in [Id::new("apps", "ReplicaSet", "a", "web"), Id::new("apps", "Deployment", "b", "web")] {
            assert_eq!(owner(&copy, &marked(&deployment)), None);
        }
    }
}
