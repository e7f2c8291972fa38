//! Hosts, whether they are written as BareMetalHosts or as the nodes of a ClusterInstance.

use std::collections::HashSet;

use drover_plan::{Cause, Comparison, Consequence, Effect, Labels, Object, State, items, labels, text};
use serde_json::Value;

use super::{HOST, INSTANCE, cluster_name, is, is_reinstall};

const FOR_AGENT: &str = "bmac.agent-install.openshift.io";
const DETACHED: &str = "baremetalhost.metal3.io/detached";
const REBOOT: &str = "reboot.metal3.io";

pub(super) struct Host {
    /// With its namespace.
    pub name: String,
    pub cluster: String,
    /// What its node gets, with its role.
    pub node_labels: Labels,
    /// A BareMetalHost's spec, or a ClusterInstance's node.
    pub fields: Value,
    pub annotations: Labels,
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
            return vec![Self { name, cluster, node_labels, fields: value["spec"].clone(), annotations }];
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
            }
        };
        items(&value["spec"]["nodes"])
            .iter()
            .filter(|node| !is_pruned(node) && !is_pruned(&value["spec"]))
            .map(host)
            .collect()
    }

    fn is_external(&self) -> bool {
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
        Consequence::new(effect, "host", &self.name, summary)
    }

    fn removal(&self, is_of_instance: bool) -> Consequence {
        // A ClusterInstance's default is the opposite of a BareMetalHost's.
        let cleans =
            self.fields["automatedCleaningMode"].as_str().map_or(!is_of_instance, |mode| mode != "disabled");
        match () {
            () if self.annotations.contains_key(DETACHED) || self.is_external() => {
                self.say(Effect::Detach, "the hub forgets it, and leaves its disks alone")
            }
            () if cleans => self.say(Effect::Wipe, "deprovisioned, and its disks are erased"),
            () => self.say(
                Effect::Wipe,
                "deprovisioned; its disks are not cleaned, and adding it again reinstalls it",
            ),
        }
    }

    fn update(&self, old: &Self) -> Option<Consequence> {
        let reinstall = |field, how| {
            self.say(Effect::Wipe, "provisioned again, over what is on its disk")
                .because([Cause::new(field, how)])
        };
        let is_new_request =
            |key: &&String| key.split('/').next() == Some(REBOOT) && !old.annotations.contains_key(*key);
        if old.is_external() && !self.is_external() {
            Some(reinstall("spec.externallyProvisioned", "is no longer true"))
        } else if old.fields["image"]["url"].is_string()
            && old.fields["image"]["url"] != self.fields["image"]["url"]
            && !self.is_external()
        {
            Some(reinstall("spec.image", "changes"))
        } else if old.fields["online"] == true && self.fields["online"] != true {
            Some(self.say(Effect::Reboot, "powered off, with no drain"))
        } else {
            self.annotations
                .keys()
                .find(is_new_request)
                .map(|_| self.say(Effect::Reboot, "rebooted on request, with no drain"))
        }
    }
}

pub(super) fn of(comparison: &Comparison) -> Vec<Consequence> {
    let (mut found, mut added, mut freed) = (Vec::new(), Vec::new(), HashSet::new());
    for change in comparison.changes.iter().filter(|change| is(change, HOST) || is(change, INSTANCE)) {
        let [old, new] =
            [&change.old, &change.new].map(|side| side.as_ref().map(Host::all_in).unwrap_or_default());
        for host in old.iter().filter(|host| !new.iter().any(|each| each.name == host.name)) {
            found.push(host.removal(is(change, INSTANCE)));
            freed.extend(host.hardware());
        }
        let is_reinstalled = is(change, INSTANCE) && is_reinstall(change);
        for host in new {
            match old.iter().find(|each| each.name == host.name) {
                None => added.push(host),
                Some(_) if is_reinstalled => {
                    found.push(
                        host.say(Effect::Wipe, "reinstalled")
                            .because([Cause::new("spec.reinstall.generation", "changes")]),
                    );
                }
                Some(old) => found.extend(host.update(old)),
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
    for host in added {
        found.push(match () {
            () if host.is_external() || host.annotations.contains_key(DETACHED) => {
                host.say(Effect::Nothing, "registered, and left as it is")
            }
            () if host.hardware().any(|each| freed.contains(&each)) => host
                .say(Effect::Wipe, "the hub has had this machine under another name, and installs it again"),
            () => host.say(Effect::Create, "installed, over whatever is on its disk"),
        });
    }
    let firmware = comparison
        .changes_to((HOST.0, "HostFirmwareSettings"))
        .filter(|change| change.old.is_some() && change.new.is_some());
    found.extend(firmware.map(|change| {
        Consequence::on(&change.object, Effect::MayReboot, "firmware settings take a reboot to apply")
    }));
    found
}
