//! Mirrors as containerd's `hosts.toml` files.
//!
//! containerd knows mirrors only of whole registries, and can only put a prefix before a repository's name. A digest
//! proves its image, so a mirror by digest may safely be asked for more than its source. One by tag may not.

use std::collections::BTreeMap;

use drover_manifest::Finding;

use super::Files;
use super::mirrors::{Pull, Rule};

/// A mirror, as one of the whole registry.
struct Host {
    url: String,
    resolves_tags: bool,
}

fn split(scope: &str) -> (&str, &str) {
    scope.split_at(scope.find('/').unwrap_or(scope.len()))
}

/// `None` if containerd cannot use this mirror.
fn url(rule: &Rule, mirror: &str) -> Option<String> {
    let ((registry, repository), (host, path)) = (split(&rule.source), split(mirror));
    let is_possible = !registry.starts_with('*') && (rule.pull == Pull::Digest || repository.is_empty());
    let prefix = path.strip_suffix(repository).filter(|_| is_possible)?;
    let host = if host == "docker.io" { "registry-1.docker.io" } else { host };
    Some(format!("https://{host}/v2{prefix}"))
}

/// What containerd does not do of a rule.
pub(super) fn shortfall(rule: &Rule) -> Option<Finding> {
    let (registry, repository) = split(&rule.source);
    let unusable = rule.mirrors.iter().position(|mirror| url(rule, mirror).is_none());
    let (field, message) = match unusable {
        _ if !rule.has_a_mirror() => return None,
        _ if registry.starts_with('*') => {
            (rule.at.key("source"), "containerd ignores a source with a wildcard")
        }
        Some(_) if rule.pull == Pull::Tag => {
            (rule.at.key("source"), "containerd ignores mirrors by tag, unless they are of a whole registry")
        }
        _ if rule.is_blocked && !repository.is_empty() && unusable.is_none() => (
            rule.at.key("mirrorSourcePolicy"),
            "containerd still contacts the source, unless that is a whole registry",
        ),
        _ => (
            rule.at.key("mirrors").index(unusable?),
            "containerd ignores a mirror whose path does not end with the source's",
        ),
    };
    Some(Finding::warning(field, message))
}

/// `rules` are merged, and in the order of their sources.
pub(super) fn files(rules: &[Rule]) -> Files {
    let mut registries = BTreeMap::<&str, (Vec<Host>, bool)>::new();
    for rule in rules {
        let (registry, repository) = split(&rule.source);
        for url in rule.mirrors.iter().filter_map(|mirror| url(rule, mirror)) {
            let (hosts, is_blocked) = registries.entry(registry).or_default();
            *is_blocked |= rule.is_blocked && repository.is_empty();
            let resolves_tags = rule.pull == Pull::Tag;
            match hosts.iter_mut().find(|host| host.url == url) {
                Some(host) => host.resolves_tags |= resolves_tags,
                None => hosts.push(Host { url, resolves_tags }),
            }
        }
    }
    let file = |(registry, (mut hosts, is_blocked)): (&str, (Vec<Host>, bool))| {
        // The `server` is tried last, and is the registry itself unless the file names another.
        let last = hosts
            .pop_if(|_| is_blocked)
            .map(|host| format!("server = \"{}\"\n{}", host.url, settings(&host)));
        let tables = hosts.iter().map(|host| format!("[host.\"{}\"]\n{}", host.url, settings(host)));
        // containerd 1.6 passes over a file with no `host` table.
        let tables = tables.chain(hosts.is_empty().then(|| "[host]\n".to_owned()));
        (
            format!("/etc/containerd/certs.d/{registry}/hosts.toml"),
            Vec::from_iter(last.into_iter().chain(tables)).join("\n"),
        )
    };
    registries.into_iter().map(file).collect()
}

fn settings(host: &Host) -> String {
    let capabilities = if host.resolves_tags { r#""pull", "resolve""# } else { r#""pull""# };
    format!("capabilities = [{capabilities}]\noverride_path = true\n")
}
