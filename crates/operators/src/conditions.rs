//! Writes the conditions that the kinds share.

use drover_api::application::Hold;
use drover_api::operator::Condition;
use drover_kubernetes::Health;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::fips::Standing;
use crate::installer::report::{Progress, Report};
use crate::obstacle::{Obstacle, Reason};

pub(crate) const PROGRESSING: &str = "Progressing";
pub(crate) const INSTALLED: &str = "Installed";
pub(crate) const HEALTHY: &str = "Healthy";
pub(crate) const SUCCEEDED: &str = "Succeeded";
pub(crate) const ROLLING_OUT: &str = "RollingOut";
const FIPS: &str = "FIPSCompatible";

/// An object's conditions, as of one generation.
pub(crate) struct Conditions<'a> {
    pub all: &'a mut Vec<Condition>,
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// Keeps the transition time unless the status changes. `None` is Unknown.
    pub fn set(&mut self, kind: &str, holds: Option<bool>, reason: &str, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let old = self.all.iter_mut().find(|old| old.type_ == kind);
        let since =
            old.as_ref().filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
        let condition = Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: drover_bundle::fit(message),
            observed_generation: self.generation,
            last_transition_time: since.unwrap_or(Time(self.now)),
        };
        match old {
            Some(old) => *old = condition,
            None => self.all.push(condition),
        }
    }

    /// The condition of this kind, if it speaks of this generation.
    pub fn current(&self, kind: &str) -> Option<&Condition> {
        self.all.iter().find(|each| each.type_ == kind && each.observed_generation == self.generation)
    }

    pub fn working(&mut self, message: &str) {
        self.set(PROGRESSING, Some(true), ROLLING_OUT, message);
    }

    pub fn stopped(&mut self, obstacle: &Obstacle) {
        let Obstacle { reason, message, .. } = obstacle;
        self.set(PROGRESSING, Some(*reason == Reason::Retrying), &format!("{reason:?}"), message);
    }

    /// Sets Progressing, Healthy, FIPSCompatible and the hold.
    pub fn report(&mut self, report: &Report, hold: &mut Option<Hold>) {
        match &report.health {
            (Health::Healthy | Health::Paused, _) => {
                self.set(HEALTHY, Some(true), HEALTHY, "its workloads are ready")
            }
            (Health::Progressing, message) => self.set(HEALTHY, None, ROLLING_OUT, message),
            (Health::Degraded, message) => self.set(HEALTHY, Some(false), "Unhealthy", message),
        }
        match &report.progress {
            Progress::Unknown if self.current(PROGRESSING).is_some() => return,
            Progress::Unknown => self.working("looking for its bundle"),
            Progress::Settled => self.set(PROGRESSING, Some(true), SUCCEEDED, "it has what it asks for"),
            Progress::CutOff(obstacle) => {
                let message = format!("it stays installed, but cannot be upgraded: {}", obstacle.message);
                self.set(PROGRESSING, Some(true), SUCCEEDED, &message);
            }
            Progress::Working(message) => self.working(message),
            Progress::Stopped(obstacle) | Progress::Held(obstacle, ..) => self.stopped(obstacle),
        }
        hold.clone_from(&report.hold);
        let Some(assurance) = &report.fips else { return self.all.retain(|each| each.type_ != FIPS) };
        let holds =
            (assurance.standing != Standing::CannotTell).then_some(assurance.standing == Standing::Starts);
        self.set(FIPS, holds, &format!("{:?}", assurance.standing), &assurance.message);
    }
}
