//! Hosts, whether they are written as BareMetalHosts or as the nodes of a ClusterInstance.

use std::collections::HashSet;

use drover_plan::{Cause, Comparison, Consequence, Effect, Labels, Object, State, When, items, labels, text};
use serde_json::Value;

use super::protections::Protections;
use super::{HOST, INSTANCE, cluster_name, is, is_reinstall};
use crate::host::REBOOT;
use crate::host::protection::{IN_SERVICE, PAUSED, Protection};

const FOR_AGENT: &str = "bmac.agent-install.openshift.io";

/// Upstream asks only the host itself, and a plan may be for either hub.
const ONLY_DROVER: &str = "its cluster is installed, so drover leaves it as it is; OpenShift's hub would";

pub(super) struct Host {
    /// With its namespace.
    pub name: String,
    pub cluster: String,
    /// What its node gets, with its role.
    pub node_labels: Labels,
    /// A BareMetalHost's spec, or a ClusterInstance's node.
    pub fields: Value,
    pub annotations: Labels,
    pub labels: Labels,
    /// Its ClusterInstance neither makes nor deletes its BareMetalHost.
    is_suppressed: bool,
}

impl Host {
    pub fn all_on(state: &State) -> impl Iterator<Item = Self> {
        [HOST, INSTANCE].into_iter().flat_map(|kind| state.of_kind(kind)).flat_map(Self::all_in)
    }

    pub fn all_in(object: &Object) -> Vec<Self> {
        let value = object.value();
        let with_role = |mut labels: Labels, role: &str| {
            labels.insert(format!("{}{role}", drover_kubernetes::node::ROLE_PREFIX), String::new());
            labels
        };
        if object.id().is(HOST.0, HOST.1) {
            let annotations = labels(&value["metadata"]["annotations"]);
            let prefix = format!("{FOR_AGENT}.node-label.");
            let own = annotations
                .iter()
                .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())));
            let role = annotations.get(&format!("{FOR_AGENT}/role"));
            let node_labels = role.map(|role| with_role(own.collect(), role)).unwrap_or_default();
            let (name, cluster) = (object.name(), object.id().namespace.to_string());
            return vec![Self {
                name,
                cluster,
                node_labels,
                fields: value["spec"].clone(),
                annotations,
                labels: labels(&value["metadata"]["labels"]),
                is_suppressed: false,
            }];
        }
        let is_pruned =
            |level: &Value| items(&level["pruneManifests"]).iter().any(|each| each["kind"] == HOST.1);
        let host = |node: &Value| {
            let extras = [&value["spec"], node].map(|level| labels(&level["extraAnnotations"][HOST.1]));
            Self {
                name: format!("{}/{}", cluster_name(&value), text(&node["hostName"])),
                cluster: cluster_name(&value).to_owned(),
                node_labels: with_role(
                    labels(&node["nodeLabels"]),
                    node["role"].as_str().unwrap_or("master"),
                ),
                fields: node.clone(),
                annotations: extras.into_iter().flatten().collect(),
                labels: Labels::new(),
                is_suppressed: [&value["spec"], node]
                    .iter()
                    .any(|level| items(&level["suppressedManifests"]).contains(&HOST.1.into())),
            }
        };
        items(&value["spec"]["nodes"])
            .iter()
            .filter(|node| !is_pruned(node) && !is_pruned(&value["spec"]))
            .map(host)
            .collect()
    }

    pub fn is_external(&self) -> bool {
        self.fields["externallyProvisioned"] == true
    }

    /// What stays the same when a host is renamed.
    fn hardware(&self) -> impl Iterator<Item = String> {
        let address = self.fields["bmcAddress"].as_str().unwrap_or(text(&self.fields["bmc"]["address"]));
        [text(&self.fields["bootMACAddress"]), address]
            .into_iter()
            .filter(|each| !each.is_empty())
            .map(str::to_lowercase)
    }

    fn say(&self, effect: Effect, summary: &str) -> Consequence {
        let is_paused = self.annotations.contains_key(PAUSED) && effect != Effect::Nothing;
        let summary =
            if is_paused { format!("once it is no longer paused: {summary}") } else { summary.to_owned() };
        Consequence::new(effect, "host", &self.name, summary)
    }

    /// The controller holds the image of a host that it has marked.
    fn wipe(&self, summary: &str, old: &Self) -> Consequence {
        let when = if old.annotations.contains_key(IN_SERVICE) { When::Approved } else { When::Synced };
        Consequence { when, ..self.say(Effect::Wipe, summary) }
    }

    fn removal(&self, protections: &[Protection], is_of_instance: bool) -> Consequence {
        // A ClusterInstance's default is the opposite of a BareMetalHost's.
        let cleans =
            self.fields["automatedCleaningMode"].as_str().map_or(!is_of_instance, |mode| mode != "disabled");
        match protections {
            [Protection::Installed(_)] => self.say(Effect::Detach, &format!("{ONLY_DROVER} deprovision it")),
            [] if !self.annotations.contains_key(IN_SERVICE) => self.say(
                Effect::Wipe,
                match cleans {
                    true => "deprovisioned, and its disks are erased",
                    false => "deprovisioned; its disks are not cleaned, and adding it again reinstalls it",
                },
            ),
            _ => self.say(Effect::Detach, "the hub forgets it, and leaves its disks alone"),
        }
    }

    fn addition(&self, protections: &[Protection], freed: &HashSet<String>) -> Consequence {
        match protections {
            [Protection::Installed(_)] => self.say(Effect::Nothing, &format!("{ONLY_DROVER} install it")),
            [_, ..] => self.say(Effect::Nothing, "registered, and left as it is"),
            [] if self.hardware().any(|each| freed.contains(&each)) => self
                .say(Effect::Wipe, "the hub has had this machine under another name, and installs it again"),
            [] => self.say(
                Effect::Create,
                "installed; drover holds a disk that is not blank, and OpenShift erases it",
            ),
        }
    }

    fn update(&self, old: &Self, protections: &[Protection]) -> Option<Consequence> {
        let is_new_request =
            |key: &&String| key.split('/').next() == Some(REBOOT) && !old.annotations.contains_key(*key);
        let reinstall = if old.is_external() && !self.is_external() {
            Some(Cause::new("spec.externallyProvisioned", "is no longer true"))
        } else {
            (old.fields["image"]["url"] != self.fields["image"]["url"])
                .then(|| Cause::new("spec.image", "changes"))
        };
        let power = if old.fields["online"] == true && self.fields["online"] != true {
            Some("powered off, with no drain")
        } else {
            self.annotations.keys().find(is_new_request).map(|_| "rebooted on request, with no drain")
        };
        Some(match (protections, reinstall, power) {
            ([Protection::Detached, ..], ..) => return None,
            ([], Some(cause), _) => {
                self.wipe("provisioned again, over what is on its disk", old).because([cause])
            }
            (.., Some(summary)) => self.say(Effect::Reboot, summary),
            ([Protection::Installed(_)], Some(cause), _) => {
                self.say(Effect::Nothing, &format!("{ONLY_DROVER} provision it again")).because([cause])
            }
            _ => return None,
        })
    }
}

pub(super) fn of(comparison: &Comparison) -> Vec<Consequence> {
    let (mut found, mut added, mut freed) = (Vec::new(), Vec::new(), HashSet::new());
    let [before, after] = [&comparison.old, &comparison.new].map(Protections::on);
    for change in comparison.changes.iter().filter(|change| is(change, HOST) || is(change, INSTANCE)) {
        let [old, new] =
            [&change.old, &change.new].map(|side| side.as_ref().map(Host::all_in).unwrap_or_default());
        for host in
            old.iter().filter(|host| !host.is_suppressed && !new.iter().any(|each| each.name == host.name))
        {
            found.push(host.removal(&before.of(host), is(change, INSTANCE)));
            freed.extend(host.hardware());
        }
        let is_reinstalled = is(change, INSTANCE) && is_reinstall(change);
        for host in new.into_iter().filter(|host| !host.is_suppressed) {
            match old.iter().find(|each| each.name == host.name) {
                None => added.push(host),
                Some(_) if is_reinstalled => {
                    found.push(
                        host.say(Effect::Wipe, "reinstalled")
                            .because([Cause::new("spec.reinstall.generation", "changes")]),
                    );
                }
                Some(old) => found.extend(host.update(old, &after.of(&host))),
            }
        }
    }
    if !added.is_empty() {
        // The former name may stay, as when its deletion is held.
        let names: HashSet<_> = added.iter().map(|host| &host.name).collect();
        for other in Host::all_on(&comparison.old).filter(|other| !names.contains(&other.name)) {
            freed.extend(other.hardware());
        }
    }
    found.extend(added.iter().map(|host| host.addition(&after.of(host), &freed)));
    let firmware = comparison
        .changes_to((HOST.0, "HostFirmwareSettings"))
        .filter(|change| change.old.is_some() && change.new.is_some());
    found.extend(firmware.map(|change| {
        Consequence::on(&change.object, Effect::MayReboot, "firmware settings take a reboot to apply")
    }));
    found
}
