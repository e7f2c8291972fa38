//! The health of the three kinds, from their status. It reads upstream's objects too.

use drover_kubernetes::Health;
use drover_plan::{Kind, items, text};
use serde_json::Value;

use crate::conditions::{HEALTHY, INSTALLED, PROGRESSING, ROLLING_OUT, SUCCEEDED};

pub(crate) const CATALOG: Kind = ("olm.operatorframework.io", "ClusterCatalog");
pub(crate) const EXTENSION: Kind = ("olm.operatorframework.io", "ClusterExtension");
pub(crate) const DEPLOYMENT: Kind = ("core.rukpak.io", "BundleDeployment");

/// Whether [`assess`] knows this kind.
pub fn assesses(group: &str, kind: &str) -> bool {
    [CATALOG, EXTENSION, DEPLOYMENT].contains(&(group, kind))
}

/// How an object is doing, and if it is not healthy, why.
pub fn assess(object: &Value) -> Option<(Health, String)> {
    let id = drover_kubernetes::Id::of(object);
    if !assesses(&id.group, &id.kind) {
        return None;
    }
    let (metadata, all) = (&object["metadata"], items(&object["status"]["conditions"]));
    let is_current =
        |each: &&Value| each.get("observedGeneration").is_none_or(|seen| *seen == metadata["generation"]);
    let conditions: Vec<_> = all.iter().filter(is_current).collect();
    if !conditions.iter().any(|each| [PROGRESSING, INSTALLED, "Unpacked"].contains(&text(&each["type"]))) {
        return Some(match object["spec"]["provisionerClassName"].as_str() {
            Some(name) if crate::deployment::format_of(name).is_none() => {
                (Health::Paused, format!("it waits for the provisioner {name}, which is not drover's"))
            }
            _ => (Health::Progressing, "its controller has not seen the latest change".to_owned()),
        });
    }
    let says_progress = conditions.iter().any(|each| each["type"] == PROGRESSING);
    let verdicts = conditions.iter().filter_map(|each| {
        let health = match ["type", "status", "reason"].map(|field| text(&each[field])) {
            [PROGRESSING, _, SUCCEEDED] => return None,
            [PROGRESSING, _, "Confined"] => Health::Paused,
            [PROGRESSING, _, ROLLING_OUT] => Health::Progressing,
            [PROGRESSING, ..] | [HEALTHY, "False", _] => Health::Degraded,
            [HEALTHY, "Unknown", _]
                if conditions.iter().any(|each| each["type"] == INSTALLED && each["status"] == "True") =>
            {
                Health::Progressing
            }
            // rukpak has no Progressing.
            [INSTALLED | "Unpacked" | "HasValidBundle", "False", reason] if !says_progress => {
                if reason.ends_with("Failed") { Health::Degraded } else { Health::Progressing }
            }
            _ => return None,
        };
        Some((health, each["type"] == PROGRESSING, text(&each["message"])))
    });
    Some(match verdicts.max() {
        Some((health, _, message)) => (health, message.to_owned()),
        None if !metadata["deletionTimestamp"].is_null() => {
            (Health::Progressing, "it is being deleted".to_owned())
        }
        None => (Health::Healthy, String::new()),
    })
}

#[cfg(test)]
mod tests {
    use drover_api::operator::{ClusterExtension, MESSAGE_BYTES};
    use serde_json::json;

    use super::*;
    use crate::controller::Installing;
    use crate::installer::ledger::Ledger;
    use crate::installer::removal::Removal;
    use crate::installer::report::{Progress, Report};
    use crate::obstacle::{Obstacle, Reason};
    use crate::testing::{at, owner, revision, synced};

    fn reported(ledger: &Ledger, course: Progress, workloads: Health) -> Value {
        let synced = ledger.target().map(|_| synced(workloads));
        let mut extension = ClusterExtension::default();
        extension.report(
            &Report::new(&owner(), ledger, course, synced.as_ref(), &Removal::default()),
            None,
            at(0),
        );
        json!(extension)
    }

    fn installed() -> Ledger {
        Ledger { installed: Some(revision("old")), ..Ledger::default() }
    }

    #[test]
    fn an_extension_is_degraded_only_by_what_needs_a_person() {
        let (mut upgrading, gone) = (installed(), Obstacle::retrying("no catalog"));
        upgrading.begin(revision("new"), std::iter::empty(), at(0));
        let confined = Obstacle { reason: Reason::Confined, ..gone.clone() };
        for (ledger, course, workloads, expected) in [
            (installed(), Progress::Settled, Health::Healthy, Health::Healthy),
            (installed(), Progress::Settled, Health::Progressing, Health::Progressing),
            (installed(), Progress::Settled, Health::Degraded, Health::Degraded),
            (installed(), Progress::CutOff(gone.clone()), Health::Healthy, Health::Healthy),
            (installed(), Progress::Stopped(gone), Health::Healthy, Health::Degraded),
            (upgrading, Progress::Settled, Health::Degraded, Health::Progressing),
            (Ledger::default(), Progress::Unknown, Health::Healthy, Health::Progressing),
            (Ledger::default(), Progress::Stopped(confined), Health::Healthy, Health::Paused),
        ] {
            let object = reported(&ledger, course, workloads);
            assert_eq!(assess(&object).unwrap().0, expected, "{object:#}");
        }
    }

    #[test]
    fn a_status_from_before_the_latest_change_is_not_healthy() {
        let mut object = reported(&installed(), Progress::Settled, Health::Healthy);
        object["metadata"]["generation"] = json!(2);
        object["status"]["conditions"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|each| each["observedGeneration"] = json!(1));
        assert_eq!(assess(&object).unwrap().0, Health::Progressing);
    }

    #[test]
    fn a_long_message_is_cut_to_fit() {
        let object =
            reported(&installed(), Progress::Stopped(Obstacle::blocked("é".repeat(30_000))), Health::Healthy);
        assert!((MESSAGE_BYTES / 2..=MESSAGE_BYTES).contains(&assess(&object).unwrap().1.len()));
    }
}
