//! What follows from a change, beyond the objects themselves.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::Serialize;

use crate::Object;

/// What happens, from the gravest to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// A host's disk is erased or overwritten.
    Wipe,
    /// Something goes that cannot be brought back by applying it again.
    Destroy,
    /// A cluster leaves its hub.
    Detach,
    /// What could not be read may be destroyed.
    MayDestroy,
    /// Nodes are drained and rebooted.
    Reboot,
    /// An operator that drover does not model may reboot nodes.
    MayReboot,
    /// Something that decides whether nodes reboot is unknown.
    CannotTell,
    /// The change cannot be made.
    Refused,
    /// Nodes are drained, and not rebooted.
    Drain,
    /// Services are reloaded or restarted.
    Reload,
    /// Files are written, and nothing is disturbed.
    Write,
    /// Machines, hosts or clusters come into being.
    Create,
    /// A policy reaches clusters.
    Bind,
    /// A policy no longer reaches clusters.
    Unbind,
    /// Only what is installed from now on gets the change.
    InstallOnly,
    /// Nothing happens, where one might expect something to.
    Nothing,
}

/// What a pipeline can stop for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Gate {
    /// Anything that reboots a node, or may.
    Reboot,
    /// Anything that drains one, as every reboot does.
    Drain,
    /// Any loss.
    Destroy,
    /// A change that cannot be made.
    Refused,
}

impl Gate {
    /// As `--fail-on` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reboot => "reboot",
            Self::Drain => "drain",
            Self::Destroy => "destroy",
            Self::Refused => "refused",
        }
    }
}

impl Effect {
    /// The gates that it trips.
    pub fn gates(self) -> &'static [Gate] {
        match self {
            Self::Wipe | Self::Destroy | Self::Detach | Self::MayDestroy => &[Gate::Destroy],
            Self::Reboot | Self::MayReboot | Self::CannotTell => &[Gate::Reboot, Gate::Drain],
            Self::Drain => &[Gate::Drain],
            Self::Refused => &[Gate::Refused],
            _ => &[],
        }
    }

    /// A word or two for a reader.
    pub fn label(self) -> &'static str {
        match self {
            Self::Wipe => "wipe",
            Self::Destroy => "destroy",
            Self::Detach => "detach",
            Self::MayDestroy => "may destroy",
            Self::Reboot => "reboot",
            Self::MayReboot => "may reboot",
            Self::CannotTell => "cannot tell",
            Self::Refused => "refused",
            Self::Drain => "drain",
            Self::Reload => "reload",
            Self::Write => "write",
            Self::Create => "create",
            Self::Bind => "bind",
            Self::Unbind => "unbind",
            Self::InstallOnly => "install only",
            Self::Nothing => "no effect",
        }
    }
}

/// What must happen first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum When {
    /// Nothing but the sync.
    #[default]
    Synced,
    /// A policy that only informs is enforced.
    Remediated,
    /// A hold is approved.
    Approved,
    /// A pool is unpaused.
    Unpaused,
    /// Someone syncs with pruning on.
    Pruned,
}

impl When {
    /// For a reader. Empty if nothing need happen.
    pub fn label(self) -> &'static str {
        match self {
            Self::Synced => "",
            Self::Remediated => "once remediated",
            Self::Approved => "once approved",
            Self::Unpaused => "once unpaused",
            Self::Pruned => "only if pruned",
        }
    }

    /// Pausing a pool and turning pruning off are how users keep a change from happening, so those trip no gate.
    pub fn is_expected(self) -> bool {
        self < Self::Unpaused
    }
}

/// One thing that is affected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Subject {
    /// Its name.
    pub name: String,
    /// How many of its [`Consequence::unit`] are affected, if that is known.
    pub count: Option<usize>,
    /// Their names, where those are known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

/// One reason for a consequence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    /// A path, a field or a message.
    pub what: String,
    /// The rest of the sentence, in drover's own words.
    pub how: String,
    /// The objects that bring it about.
    pub from: Vec<String>,
    /// A masked unified diff.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl Cause {
    /// A cause with no origin and no diff.
    pub fn new(what: impl Into<String>, how: impl Into<String>) -> Self {
        Self { what: what.into(), how: how.into(), ..Self::default() }
    }

    /// Adds an object that brings it about.
    #[must_use]
    pub fn from(mut self, object: &Object) -> Self {
        let place = object.source().map(|source| format!(" in {source}")).unwrap_or_default();
        self.from.push(format!("{}{place}", object.id()));
        self
    }

    /// Adds a diff, which must be masked.
    #[must_use]
    pub fn showing(self, diff: String) -> Self {
        Self { diff, ..self }
    }
}

/// One effect on one or more things of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Consequence {
    /// What happens.
    pub effect: Effect,
    /// What must happen first.
    pub when: When,
    /// What the subjects are, such as `pool`. It is never a user's text.
    pub kind: String,
    /// Whom it happens to.
    pub subjects: Vec<Subject>,
    /// What the subjects' counts are of, such as `node`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<&'static str>,
    /// What happens to each subject. It names none of them, so that like consequences can be grouped.
    pub summary: String,
    /// The managed clusters where it happens.
    pub clusters: BTreeSet<String>,
    /// Why.
    pub causes: Vec<Cause>,
    /// YAML that would make it milder, under a comment that says where it goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
}

impl Consequence {
    /// An effect on one subject.
    pub fn new(effect: Effect, kind: &str, name: impl Into<String>, summary: impl Into<String>) -> Self {
        let (subjects, summary) = (vec![Subject { name: name.into(), ..Subject::default() }], summary.into());
        let (when, unit, clusters, causes, suggestion) = Default::default();
        Self { effect, when, kind: kind.to_owned(), subjects, unit, summary, clusters, causes, suggestion }
    }

    /// An effect on an object.
    pub fn on(object: &Object, effect: Effect, summary: impl Into<String>) -> Self {
        Self::new(effect, &object.id().kind, object.name(), summary)
    }

    /// Says how many nodes or machines of its subject are affected, and which.
    #[must_use]
    pub fn counting(mut self, unit: &'static str, count: Option<usize>, members: Vec<String>) -> Self {
        self.unit = Some(unit);
        if let Some(subject) = self.subjects.last_mut() {
            (subject.count, subject.members) = (count, members);
        }
        self
    }

    /// Adds causes.
    #[must_use]
    pub fn because(mut self, causes: impl IntoIterator<Item = Cause>) -> Self {
        self.causes.extend(causes);
        self
    }

    /// The sum of its subjects' counts, if all are known.
    pub fn total(&self) -> Option<usize> {
        self.subjects.iter().map(|subject| subject.count).sum()
    }

    /// Joins those that differ only in their subjects and clusters, and puts the gravest first.
    pub(crate) fn grouped(all: Vec<Self>) -> Vec<Self> {
        let (mut groups, mut places) = (Vec::<Self>::new(), HashMap::default());
        for each in all {
            let sort = (each.effect, each.when, each.unit, each.total().is_some());
            let key =
                (sort, each.kind.clone(), each.summary.clone(), each.causes.clone(), each.suggestion.clone());
            let place = *places.entry(key).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(group) => {
                    group.subjects.extend(each.subjects);
                    group.clusters.extend(each.clusters);
                }
                None => groups.push(each),
            }
        }
        for group in &mut groups {
            group.subjects.sort_by(|left, right| left.name.cmp(&right.name));
            group.subjects.dedup_by(|later, first| {
                let is_same = later.name == first.name;
                if is_same {
                    first.count = first.count.zip(later.count).map(|(first, later)| first + later);
                    first.members.append(&mut later.members);
                }
                is_same
            });
        }
        groups.sort_by_key(|group| (!group.when.is_expected(), group.effect, group.when));
        groups
    }
}
