//! Whether a set replaces its stale machines, and within which bounds.

use std::time::Duration;

use drover_api::machine::MachineSet;
use drover_kubernetes::duration;
use drover_manifest::{FieldPath, Finding, nearest, printable};
use kube::ResourceExt;

use crate::amount::Amount;

pub(crate) const STRATEGY: &str = "drover.dev/update-strategy";
const MAX_SURGE: &str = "drover.dev/max-surge";
const MAX_UNAVAILABLE: &str = "drover.dev/max-unavailable";
const TIMEOUT: &str = "drover.dev/replacement-timeout";

const ON_DELETE: &str = "OnDelete";
const ROLLING: &str = "RollingUpdate";

/// Bare-metal instances of the clouds take a quarter of an hour to boot.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The limits of a rolling replacement, for the set's present size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub surge: usize,
    pub unavailable: usize,
    /// How long a new machine may take to become ready.
    pub timeout: Duration,
}

fn at(key: &str) -> FieldPath {
    FieldPath::of(&["metadata", "annotations", key])
}

/// `None` if the set has not opted in.
pub(crate) fn bounds(set: &MachineSet) -> Result<Option<Bounds>, Vec<Finding>> {
    let read = |key: &str| set.annotations().get(key).map(String::as_str);
    match read(STRATEGY) {
        None | Some(ON_DELETE) => return Ok(None),
        Some(ROLLING) => {}
        Some(other) => {
            return Err(vec![Finding::not_one_of(at(STRATEGY), "strategy", other, &[ON_DELETE, ROLLING])]);
        }
    }
    let fault = |key, text, what| Finding::error(at(key), format!("`{}` is not {what}", printable(text)));
    let amount = |key, default| {
        read(key).map_or(Ok(Amount::Count(default)), |text| {
            Amount::parse(text)
                .ok_or_else(|| fault(key, text, "a number of machines, or a percentage up to 100%"))
        })
    };
    let timeout = read(TIMEOUT).map_or(Ok(DEFAULT_TIMEOUT), |text| {
        let timeout = duration::parse(text).filter(|timeout| !timeout.is_zero());
        timeout.ok_or_else(|| fault(TIMEOUT, text, "a length of time, such as 45m"))
    });
    let size = usize::try_from(set.spec.replicas).unwrap_or_default();
    let bounds = match (amount(MAX_SURGE, 1), amount(MAX_UNAVAILABLE, 0), timeout) {
        (Ok(surge), Ok(unavailable), Ok(timeout)) => Bounds {
            surge: surge.rounded_up(size).min(size),
            unavailable: unavailable.rounded_down(size).min(size),
            timeout,
        },
        (surge, unavailable, timeout) => {
            return Err([surge.err(), unavailable.err(), timeout.err()].into_iter().flatten().collect());
        }
    };
    if size > 0 && bounds.surge + bounds.unavailable == 0 {
        let message = "no machine may be added and none may be unavailable, so none can be replaced";
        return Err(vec![
            Finding::error(at(MAX_SURGE), message).help(format!("raise this, or `{MAX_UNAVAILABLE}`")),
        ]);
    }
    Ok(Some(bounds))
}

pub(super) fn validate(set: &MachineSet) -> Vec<Finding> {
    let known = [STRATEGY, MAX_SURGE, MAX_UNAVAILABLE, TIMEOUT];
    let mut findings = bounds(set).err().unwrap_or_default();
    for key in set.annotations().keys() {
        let Some(name) = key.strip_prefix("drover.dev/") else { continue };
        if !known.contains(&key.as_str()) {
            let meant = nearest(name, known.iter().filter_map(|key| key.strip_prefix("drover.dev/")));
            findings.extend(meant.map(|meant| {
                Finding::warning(at(key), "this annotation means nothing")
                    .help(format!("did you mean `drover.dev/{meant}`?"))
            }));
        } else if !set.annotations().contains_key(STRATEGY) {
            let help = format!("add `{STRATEGY}: {ROLLING}`");
            findings.push(
                Finding::warning(at(key), "this bounds nothing, as the set replaces no machine").help(help),
            );
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn set(annotations: &Value) -> MachineSet {
        serde_json::from_value(json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 5}}))
            .unwrap()
    }

    #[test]
    fn a_surge_rounds_up_and_unavailability_down() {
        let read =
            |annotations| bounds(&set(&annotations)).unwrap().map(|each| (each.surge, each.unavailable));
        assert_eq!(read(json!({STRATEGY: ON_DELETE})), None);
        assert_eq!(read(json!({STRATEGY: ROLLING})), Some((1, 0)));
        assert_eq!(read(json!({STRATEGY: ROLLING, MAX_SURGE: "50%", MAX_UNAVAILABLE: "50%"})), Some((3, 2)));
    }

    #[test]
    fn every_fault_is_found_at_its_annotation() {
        for (annotations, expected) in [
            (json!({STRATEGY: "rolling"}), vec![(STRATEGY, true)]),
            (
                json!({STRATEGY: ROLLING, MAX_SURGE: "-1", TIMEOUT: "soon"}),
                vec![(MAX_SURGE, true), (TIMEOUT, true)],
            ),
            (json!({STRATEGY: ROLLING, MAX_SURGE: "0", MAX_UNAVAILABLE: "10%"}), vec![(MAX_SURGE, true)]),
            (json!({MAX_SURGE: "2"}), vec![(MAX_SURGE, false)]),
            (
                json!({"drover.dev/maxSurge": "2", "drover.dev/digest": ""}),
                vec![("drover.dev/maxSurge", false)],
            ),
        ] {
            let findings = validate(&set(&annotations));
            let found = findings.iter().map(|each| (each.field.last_key().unwrap(), each.is_error()));
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
