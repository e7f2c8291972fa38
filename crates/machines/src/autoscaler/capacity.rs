//! The annotations that say what a set's next machine would offer.

use std::collections::BTreeMap;

use drover_api::machine::MachineSet;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::Capacity;

pub(super) const CPU: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
pub(super) const MEMORY: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";
pub(super) const GPUS: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-count";
const GPU_TYPE: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-type";
pub(super) const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
pub(super) const OLD_CPU: &str = "machine.openshift.io/vCPU";
pub(super) const OLD_MEMORY: &str = "machine.openshift.io/memoryMb";
pub(super) const OLD_GPUS: &str = "machine.openshift.io/GPU";

/// The annotations that drover wrote, as JSON. One that has any other value is the user's.
const WRITTEN: &str = "drover.dev/capacity";

const ARCHITECTURE: &str = "kubernetes.io/arch";

/// The patch that brings a set's annotations up to date, if they are not.
pub(super) fn patch(set: &MachineSet, capacity: Option<&Capacity>) -> Option<Value> {
    let present = set.annotations();
    let written: BTreeMap<String, String> =
        present.get(WRITTEN).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let users = |key: &str| present.get(key).filter(|value| written.get(key) != Some(value));

    let mut wanted = BTreeMap::new();
    for (key, old_key, unit, offered) in [
        (CPU, OLD_CPU, "", capacity.map(|each| u64::from(each.cpus))),
        (MEMORY, OLD_MEMORY, "Mi", capacity.map(|each| each.memory_mib)),
        (GPUS, OLD_GPUS, "", capacity.map(|each| u64::from(each.gpus))),
    ] {
        // Autoscalers differ in which spelling they read, so neither may contradict the user's.
        if users(key).is_none() {
            let number = users(old_key).map_or(offered, |text| text.parse().ok());
            wanted.extend(number.map(|number| (key, format!("{number}{unit}"))));
            wanted.extend(number.map(|number| (old_key, number.to_string())));
        }
    }
    if wanted.get(GPUS).is_some_and(|count| count != "0") {
        wanted.insert(GPU_TYPE, "nvidia.com/gpu".to_owned());
    }
    if !set.spec.template.spec.metadata.labels.contains_key(ARCHITECTURE) {
        let architecture = capacity.and_then(|each| each.architecture.as_ref());
        wanted.extend(architecture.map(|name| (LABELS, format!("{ARCHITECTURE}={name}"))));
    }
    wanted.retain(|key, _| users(key).is_none());

    let own = [CPU, MEMORY, GPUS, GPU_TYPE, LABELS, OLD_CPU, OLD_MEMORY, OLD_GPUS];
    let own = own.into_iter().filter(|key| users(key).is_none()).map(|key| (key, wanted.get(key).cloned()));
    let record = (!wanted.is_empty()).then(|| json!(wanted).to_string());
    let changes = own.chain([(WRITTEN, record)]).filter(|(key, value)| present.get(*key) != value.as_ref());
    let changes = BTreeMap::from_iter(changes);
    (!changes.is_empty()).then(|| json!({"metadata": {"annotations": changes}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(cpus: u32, gpus: u32) -> Option<Capacity> {
        Some(Capacity { cpus, memory_mib: 1024, gpus, architecture: Some("arm64".into()) })
    }

    /// Applies the patch, and checks that one is enough.
    fn settle(set: &mut MachineSet, capacity: Option<Capacity>) {
        let changes = patch(set, capacity.as_ref()).unwrap();
        for (key, value) in changes["metadata"]["annotations"].as_object().unwrap() {
            set.annotations_mut().remove(key);
            set.annotations_mut().extend(value.as_str().map(|text| (key.clone(), text.to_owned())));
        }
        assert_eq!(patch(set, capacity.as_ref()), None);
    }

    fn read<'a, const N: usize>(set: &'a MachineSet, keys: [&str; N]) -> [&'a str; N] {
        keys.map(|key| set.annotations().get(key).map_or("-", String::as_str))
    }

    #[test]
    fn both_spellings_follow_the_providers_answer_and_go_when_it_has_none() {
        let mut set = MachineSet::default();
        assert_eq!(patch(&set, None), None);
        settle(&mut set, offer(2, 1));
        assert_eq!(read(&set, [CPU, OLD_CPU, MEMORY, OLD_MEMORY]), ["2", "2", "1024Mi", "1024"]);
        assert_eq!(
            read(&set, [OLD_GPUS, GPU_TYPE, LABELS]),
            ["1", "nvidia.com/gpu", "kubernetes.io/arch=arm64"]
        );
        settle(&mut set, offer(4, 0));
        assert_eq!(read(&set, [CPU, OLD_CPU, GPUS, GPU_TYPE]), ["4", "4", "0", "-"]);
        settle(&mut set, None);
        assert!(set.annotations().is_empty());
    }

    #[test]
    fn a_users_value_is_never_overwritten_or_contradicted() {
        let mut set = MachineSet::default();
        settle(&mut set, offer(2, 0));
        let own = [(CPU, "1500m"), (OLD_MEMORY, "512"), (LABELS, "a=b")];
        set.annotations_mut().extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        for capacity in [offer(4, 0), None] {
            settle(&mut set, capacity);
            assert_eq!(
                read(&set, [CPU, OLD_CPU, MEMORY, OLD_MEMORY, LABELS]),
                ["1500m", "-", "512Mi", "512", "a=b"]
            );
        }
    }
}
