//! What a project lets its Applications do.

pub(crate) mod glob;
#[cfg(test)]
mod tests;
mod windows;

use drover_api::project::{AppProject, KindPattern};
use drover_kubernetes::Id;
use regex::Regex;

use self::glob::Syntax;
pub use self::windows::window_refusal;

/// Whether its Applications may read this repository.
///
/// As in Argo CD, a pattern that starts with `!` forbids what it matches and permits everything else.
pub fn permits_source(project: &AppProject, url: &str) -> bool {
    let url = normalised(url);
    let mut is_permitted = false;
    for pattern in &project.spec.source_repos {
        match pattern.strip_prefix('!').map(normalised) {
            Some(forbidden) if Syntax::Url.matches(&forbidden, &url) => return false,
            Some(_) => is_permitted = true,
            None => is_permitted |= pattern.trim() == "*" || Syntax::Url.matches(&normalised(pattern), &url),
        }
    }
    is_permitted
}

/// One spelling for a repository, whatever its case, its `.git` and its way of naming ssh.
fn normalised(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = url.strip_suffix(".git").unwrap_or(&url);
    match (url.strip_prefix("ssh://"), url.rsplit_once('@')) {
        (Some(rest), _) => rest.to_owned(),
        (None, Some((user, _))) if !user.contains(['/', ':']) => url.replacen(':', "/", 1),
        _ => url.to_owned(),
    }
}

/// Whether they may write to this namespace of the cluster with this address and name.
///
/// `permitOnlyProjectScopedClusters` is left to the caller, which has the cluster's Secret.
pub fn permits_destination(project: &AppProject, server: &str, name: &str, namespace: &str) -> bool {
    let accepts = |pattern: &str, text: &str| match pattern.strip_prefix('!') {
        Some(forbidden) => !Syntax::Name.matches(forbidden, text),
        None => Syntax::Name.matches(pattern, text),
    };
    let mut is_permitted = false;
    for entry in &project.spec.destinations {
        let by_name = !name.is_empty() && accepts(&entry.name, name);
        let by_server = !server.is_empty() && accepts(&entry.server, server);
        let by_namespace = accepts(&entry.namespace, namespace);
        if (by_name || by_server) && by_namespace {
            is_permitted = true;
        } else if (!by_name && entry.name.starts_with('!'))
            || (!by_server && entry.server.starts_with('!') && by_namespace)
            || (!by_namespace && entry.namespace.starts_with('!') && by_server)
        {
            return false;
        }
    }
    is_permitted
}

/// Whether they may have this object, which is cluster-scoped if it has no namespace.
pub fn permits_kind(project: &AppProject, id: &Id) -> bool {
    let (spec, is_cluster_scoped) = (&project.spec, id.namespace.is_empty());
    let is_in = |list: &[KindPattern]| {
        list.iter().any(|entry| {
            Syntax::Path.matches(&entry.kind, &id.kind)
                && Syntax::Path.matches(&entry.group, &id.group)
                && (!is_cluster_scoped
                    || entry.name.is_empty()
                    || Syntax::Path.matches(&entry.name, &id.name))
        })
    };
    if is_cluster_scoped {
        is_in(&spec.cluster_resource_whitelist) && !is_in(&spec.cluster_resource_blacklist)
    } else {
        spec.namespace_resource_whitelist.as_deref().is_none_or(is_in)
            && !is_in(&spec.namespace_resource_blacklist)
    }
}

/// Whether an Application in this namespace may use the project. One beside the project always may.
pub fn permits_namespace(project: &AppProject, application_namespace: &str) -> bool {
    project.metadata.namespace.as_deref() == Some(application_namespace)
        || project.spec.source_namespaces.iter().any(|pattern| {
            match pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
                Some(expression) => {
                    Regex::new(expression).is_ok_and(|regex| regex.is_match(application_namespace))
                }
                None => Syntax::Name.matches(pattern, application_namespace),
            }
        })
}

/// The first field that sets a limit which drover cannot enforce.
pub fn unenforceable(project: &AppProject) -> Option<&'static str> {
    let spec = &project.spec;
    [
        ("signatureKeys", !spec.signature_keys.is_empty()),
        ("sourceIntegrity", spec.source_integrity.is_some()),
        ("destinationServiceAccounts", !spec.destination_service_accounts.is_empty()),
    ]
    .into_iter()
    .find_map(|(field, is_set)| is_set.then_some(field))
}
