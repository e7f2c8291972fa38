//! Mirror sets, merged, as a drop-in for CRI-O and the other users of `registries.conf`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use drover_manifest::{FieldPath, Finding, printable};

use super::{Files, containerd};

pub(super) const TOPIC: &str = "registries";

const DROP_IN: &str = "/etc/containers/registries.conf.d/99-drover-mirrors.conf";

/// An image's whole name has no more, and a registry's name is also a directory's.
const LONGEST_SCOPE_BYTES: usize = 255;

/// How an image is named when it is pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pull {
    Digest,
    Tag,
}

/// One source's mirrors.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    /// Where it is in its object.
    pub at: FieldPath,
    pub pull: Pull,
    pub source: String,
    pub mirrors: Vec<String>,
    /// Whether the source itself is never tried.
    pub is_blocked: bool,
}

impl Rule {
    pub fn validate(&self) -> Vec<Finding> {
        let fault = |field, scope: &str| {
            Finding::error(field, format!("`{}` is not a registry or a repository", printable(scope)))
                .help("write HOST[:PORT][/PATH], with no scheme, tag or digest")
        };
        let is_wildcard = self.source.strip_prefix("*.").is_some_and(is_host);
        let source =
            (!is_wildcard && !is_scope(&self.source)).then(|| fault(self.at.key("source"), &self.source));
        let mirrors = self.mirrors.iter().enumerate().filter(|(_, mirror)| !is_scope(mirror));
        source
            .into_iter()
            .chain(mirrors.map(|(index, mirror)| fault(self.at.key("mirrors").index(index), mirror)))
            .collect()
    }

    /// A rule without one is passed over, whatever its policy.
    pub fn has_a_mirror(&self) -> bool {
        self.mirrors.iter().any(|mirror| *mirror != self.source)
    }
}

/// Whether `text` has only letters, digits and `inner`, which is not at either end.
fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |each: char| each.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|each| is_plain(each) || inner.contains(each))
}

fn is_host(host: &str) -> bool {
    host.split('.').all(|label| is_word(label, "-"))
}

fn is_scope(scope: &str) -> bool {
    let mut parts = scope.split('/');
    let registry = parts.next().unwrap_or_default();
    let (host, port) = registry.split_once(':').unwrap_or((registry, "1"));
    scope.len() <= LONGEST_SCOPE_BYTES
        && is_host(host)
        && !port.is_empty()
        && port.bytes().all(|digit| digit.is_ascii_digit())
        && parts.all(|part| is_word(part, "._-") && !part.contains(char::is_uppercase))
}

/// Nothing, if there is no mirror.
pub(super) fn files(rules: &[Rule]) -> Files {
    let merged = merge(rules);
    let mut files = containerd::files(&merged);
    let mut text = String::new();
    for rules in merged.chunk_by(|left, right| left.source == right.source) {
        let source = &rules[0].source;
        let key = if source.starts_with('*') { "prefix" } else { "location" };
        text += &format!("[[registry]]\n{key} = \"{source}\"\n");
        if rules.iter().any(|rule| rule.is_blocked) {
            text += "blocked = true\n";
        }
        for rule in rules {
            let only = if rule.pull == Pull::Digest { "digest-only" } else { "tag-only" };
            for mirror in &rule.mirrors {
                text += &format!(
                    "\n[[registry.mirror]]\nlocation = \"{mirror}\"\npull-from-mirror = \"{only}\"\n"
                );
            }
        }
        text.push('\n');
    }
    files.extend(text.pop().map(|_| (DROP_IN.to_owned(), text)));
    files
}

/// One rule for each source and way of pulling, in the order of those.
fn merge(rules: &[Rule]) -> Vec<Rule> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for rule in rules.iter().filter(|rule| rule.has_a_mirror()) {
        groups.entry((&rule.source, rule.pull)).or_default().push(rule);
    }
    let merged = |group: Vec<&Rule>| Rule {
        mirrors: in_agreed_order(&group),
        is_blocked: group.iter().any(|rule| rule.is_blocked),
        ..group[0].clone()
    };
    groups.into_values().map(merged).collect()
}

/// An order that keeps each rule's own. Names decide what the rules leave open or disagree on.
fn in_agreed_order(rules: &[&Rule]) -> Vec<String> {
    let source = &rules[0].source;
    let mut followers = BTreeMap::<&String, BTreeSet<&String>>::new();
    let mut waiting = BTreeMap::<&String, usize>::new();
    for rule in rules {
        let chain: Vec<_> =
            rule.mirrors.iter().chain((!rule.mirrors.contains(source)).then_some(source)).collect();
        waiting.entry(chain[0]).or_default();
        for pair in chain.windows(2) {
            *waiting.entry(pair[1]).or_default() +=
                usize::from(followers.entry(pair[0]).or_default().insert(pair[1]));
        }
    }
    let mut ready: VecDeque<_> =
        waiting.iter().filter(|(_, count)| **count == 0).map(|(name, _)| *name).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_front().or_else(|| waiting.keys().next().copied()) {
        waiting.remove(next);
        order.push(next.clone());
        for follower in followers.remove(next).unwrap_or_default() {
            if let Some(count) = waiting.get_mut(follower) {
                *count -= 1;
                ready.extend((*count == 0).then_some(follower));
            }
        }
    }
    // The runtime tries the source last anyway.
    order.pop_if(|last| last == source);
    order
}
